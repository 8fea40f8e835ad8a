//! Rows on their way: the driver, and the few ways in which operators are put together.
//!
//! Workers pull morsels from the end of a [`Stream`] at the same time, and each takes its own through every step while
//! it is in cache. An operator only says which of its parts are [parallel](Stream::map) and which
//! [ordered](Stream::ordered). Order, the size of batches, errors and cancelling are the driver's.

mod driver;
mod feed;
mod morsel;
mod ordered;
mod phases;
mod pool;
mod processor;
mod reader;
mod sized;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::RecordBatch;
use parking_lot::Mutex;

use self::driver::drive;
pub use self::driver::{Crew, on_workers};
pub use self::feed::Feed;
pub use self::morsel::{Content, Morsel, NotYet, Numbering, Pull, Source};
use self::ordered::Sequencer;
pub use self::ordered::{Items, Ordered, items};
pub use self::phases::Gatherer;
use self::phases::{Breaker, Chain};
pub use self::pool::Pool;
pub use self::reader::Reader;
use self::sized::Sizer;
pub use self::sized::{Divisible, Task};
use crate::context::Context;
use crate::error::Result;

/// Items, usually batches, that are made on several threads at once and have one order. Nothing runs until it is read.
pub struct Stream<T = RecordBatch> {
    context: Context,
    /// `None` only while it is dropped.
    source: Option<Box<dyn Source<T>>>,
    is_small: bool,
}

impl<T: Send + 'static> Stream<T> {
    /// The morsels of `source`.
    #[doc(hidden)]
    pub fn new(context: &Context, source: impl Source<T> + 'static) -> Self {
        Self { context: context.clone(), source: Some(Box::new(source)), is_small: false }
    }

    /// The `items`, up to the first error. Workers advance them one at a time, so slow work belongs in a later step.
    #[allow(clippy::should_implement_trait)]
    pub fn from_iter(context: &Context, items: impl IntoIterator<Item = Result<T>, IntoIter: Send + 'static>) -> Self {
        let items: Items<T> = Box::new(items.into_iter());
        let is_small = items.size_hint().1.is_some_and(|most| most <= 1);
        let state = Mutex::new((items, Numbering::default()));
        let timed = context.clone();
        let pull = move || {
            let (rest, numbering) = &mut *state.lock();
            if numbering.has_ended() {
                return Err(NotYet::Waiting);
            }
            let content = timed.serially(|| rest.next()).map_or(Content::End, Content::from);
            if content.is_final() {
                *rest = self::items(None);
            }
            Ok(numbering.next(content))
        };
        Self::new(context, pull).small_if(is_small)
    }

    /// The items of the stream that `make` gives, which is called only once the first is asked for.
    pub fn deferred(context: &Context, make: impl FnOnce() -> Result<Self> + Send + 'static) -> Self {
        Stream::from_iter(context, []).then(make).small_if(false)
    }

    /// The items of each of `streams` in turn, with up to `at_once` of them under way.
    pub fn chain(context: &Context, streams: Vec<Self>, at_once: usize) -> Self {
        Self::chain_lazily(context, streams, at_once)
    }

    /// The same, for more `streams` than should exist at once. They are made one at a time: see [`deferred`](Self::deferred).
    pub fn chain_lazily(
        context: &Context,
        streams: impl IntoIterator<Item = Self, IntoIter: Send + 'static>,
        at_once: usize,
    ) -> Self {
        Self::new(context, Chain::new(Box::new(streams.into_iter()), at_once))
    }

    /// The items that were `held` back, and then what is left in `feed`.
    fn resume(held: Items<T>, feed: Arc<Feed<T>>) -> Self {
        let context = feed.context().clone();
        Self::new(&context, Sequencer::new(feed, Box::new(|item| Ok(items([item]))), held))
    }

    /// Says whether there is too little work to be worth a second thread.
    pub fn small_if(mut self, is_small: bool) -> Self {
        self.is_small = is_small;
        self
    }

    /// The job it belongs to.
    pub fn context(&self) -> &Context {
        &self.context
    }

    pub(crate) fn is_small(&self) -> bool {
        self.is_small
    }

    fn workers(&self) -> usize {
        if self.is_small { 1 } else { self.context.threads() }
    }

    /// Makes it, and every step that is added from now on, work for `context`.
    pub(crate) fn within(mut self, context: &Context) -> Self {
        self.context = context.clone();
        self
    }

    /// See [`Source::pull`].
    #[doc(hidden)]
    pub fn pull(&self) -> Pull<T> {
        deeper(|| self.source.as_ref().ok_or(NotYet::Waiting)?.pull())
    }

    /// The morsels of the source that `step` makes of this stream.
    #[doc(hidden)]
    pub fn through<U: Send + 'static, S: Source<U> + 'static>(self, step: impl FnOnce(Self) -> S) -> Stream<U> {
        let (context, is_small) = (self.context.clone(), self.is_small);
        Stream::new(&context, step(self)).small_if(is_small)
    }

    /// Passes each item through `work`, on several threads at once. It is for work that makes no rows larger.
    pub fn map_items<U: Send + 'static>(self, work: impl Fn(T) -> Result<U> + Send + Sync + 'static) -> Stream<U> {
        self.through(|input| {
            move || {
                let Morsel { span, content } = input.pull()?;
                Ok(Morsel { span, content: content.and_then(|item| work(item).into()) })
            }
        })
    }

    /// Passes each item through `work`, one at a time and in order.
    pub fn in_order<U: Send + 'static>(self, mut work: impl FnMut(T) -> Result<U> + Send + 'static) -> Stream<U> {
        self.ordered(move |item| Ok(items([work(item)?])))
    }

    /// As [`in_order`](Self::in_order), for `state` that may hold items back, make many of one, or stop early.
    pub fn ordered<S: Ordered<T>>(self, state: S) -> Stream<S::Output> {
        self.through(|input| Sequencer::new(Arc::new(Feed::new(input)), Box::new(state), items(None)))
    }

    /// Gives the items to `gatherer`, and then goes on with the stream that it makes.
    pub fn gather<G: Gatherer<T>>(self, gatherer: G) -> Stream<G::Output> {
        self.through(|input| Breaker::new(input, Box::new(gatherer)))
    }

    /// Runs it to its end on all threads, and gives `take` its items in order.
    pub fn for_each(self, mut take: impl FnMut(T) -> Result<()> + Send) -> Result<()> {
        self.while_wanted(|item| take(item).map(|()| true))
    }

    /// As [`for_each`](Self::for_each), for as long as `take` says that it wants more.
    pub fn while_wanted(self, mut take: impl FnMut(T) -> Result<bool> + Send) -> Result<()> {
        let workers = self.workers();
        drive(&Feed::new(self), workers, &mut take).map(drop)
    }
}

impl<T: Divisible> Stream<T> {
    /// Passes the rows through `work`, on several threads at once, and never more of them than fit. See [`Task`].
    pub fn map<U: Send + 'static>(self, work: impl Fn(&T, Task) -> Result<U> + Send + Sync + 'static) -> Stream<U> {
        self.through(|input| Sizer::new(input, Box::new(work), None))
    }

    /// As [`map`](Self::map). The batches that `work` makes are measured, so it gets fewer rows if it widens them.
    pub fn map_batches(self, work: impl Fn(&T, Task) -> Result<RecordBatch> + Send + Sync + 'static) -> Stream {
        self.through(|input| Sizer::new(input, Box::new(work), Some(RecordBatch::bytes)))
    }
}

impl Stream<()> {
    /// Once all of this work is done, goes on with the stream that `next` makes.
    pub fn then<U: Send + 'static>(self, next: impl FnOnce() -> Result<Stream<U>> + Send + 'static) -> Stream<U> {
        self.gather(next)
    }
}

impl<T> Stream<Items<T>>
where
    T: Send + 'static,
{
    /// The items of each item.
    pub fn flatten(self) -> Stream<T> {
        self.ordered(Ok)
    }
}

impl<T, F: Fn() -> Pull<T> + Send + Sync> Source<T> for F {
    fn pull(&self) -> Pull<T> {
        self()
    }
}

impl<T> Drop for Stream<T> {
    fn drop(&mut self) {
        deeper(|| self.source = None);
    }
}

/// Runs one level of a recursion over a stream or a plan, which may be thousands of verbs deep.
pub(crate) fn deeper<R>(level: impl FnOnce() -> R) -> R {
    /// More than the deepest kernel uses in a debug build.
    const RED_ZONE: usize = 384 << 10;
    const SEGMENT: usize = 4 << 20;
    stacker::maybe_grow(RED_ZONE, SEGMENT, level)
}
