//! Streams that follow one another.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Stream;
use super::feed::Feed;
use super::morsel::{Content, NotYet, Numbering, Pull, Source};
use super::ordered::items;
use crate::error::Result;

/// Takes a stream's items in order, and then says what rows come of them. See [`Stream::gather`].
pub trait Gatherer<T>: Send + 'static {
    /// The items of the stream that follows.
    type Output: Send + 'static;

    /// Takes the next item, and tells whether it wants more.
    fn push(&mut self, item: T) -> Result<bool>;

    /// The stream that follows. If it wanted no more, it is given the `rest`.
    fn finish(self: Box<Self>, rest: Option<Stream<T>>) -> Result<Stream<Self::Output>>;
}

impl<U: Send + 'static, F: FnOnce() -> Result<Stream<U>> + Send + 'static> Gatherer<()> for F {
    type Output = U;

    fn push(&mut self, (): ()) -> Result<bool> {
        Ok(true)
    }

    fn finish(self: Box<Self>, _: Option<Stream<()>>) -> Result<Stream<U>> {
        self()
    }
}

/// A pipeline breaker: pulls work on its input until the gatherer has finished, and from then on come from what it made.
pub(super) struct Breaker<T, U> {
    feed: Arc<Feed<T>>,
    gatherer: Mutex<Option<Box<dyn Gatherer<T, Output = U>>>>,
    output: OnceLock<Stream<U>>,
}

impl<T: Send + 'static, U: Send + 'static> Breaker<T, U> {
    pub fn new(input: Stream<T>, gatherer: Box<dyn Gatherer<T, Output = U>>) -> Self {
        Self { feed: Arc::new(Feed::new(input)), gatherer: Some(gatherer).into(), output: OnceLock::new() }
    }

    /// Gives the gatherer what has come. If that finishes it, returns the stream that follows.
    fn advance(&self, gatherer: &mut Option<Box<dyn Gatherer<T, Output = U>>>) -> Option<Result<Stream<U>>> {
        let taking = gatherer.as_mut()?;
        let rest = loop {
            let wants_more = match self.feed.pop()? {
                Content::Item(item) => taking.push(item),
                Content::Empty => continue,
                Content::End => break Ok(None),
                Content::Failed(error) => Err(error),
            };
            match wants_more {
                Ok(true) => {}
                Ok(false) => break Ok(Some(Stream::resume(items(None), self.feed.clone()))),
                Err(error) => break Err(error),
            }
        };
        let gatherer = gatherer.take()?;
        Some(rest.and_then(|rest| gatherer.finish(rest)))
    }
}

impl<T: Send + 'static, U: Send + 'static> Source<U> for Breaker<T, U> {
    fn pull(&self) -> Pull<U> {
        let context = self.feed.context();
        if self.output.get().is_none()
            && let Some(mut gatherer) = self.gatherer.try_lock()
            && let Some(output) = context.serially(|| self.advance(&mut gatherer))
        {
            self.output.get_or_init(|| output.unwrap_or_else(|error| Stream::from_iter(context, [Err(error)])));
        }
        match self.output.get() {
            Some(output) => output.pull(),
            None => self.feed.fill().and(Err(NotYet::Working)),
        }
    }
}

/// One stream after another. Workers move on to the next while others finish the one before, so many small files are
/// read in parallel.
pub(super) struct Chain<T> {
    state: Mutex<Links<T>>,
    /// How many streams may be under way at once.
    lookahead: usize,
}

type Streams<T> = Box<dyn Iterator<Item = Stream<T>> + Send>;

struct Links<T> {
    under_way: VecDeque<Arc<Feed<T>>>,
    later: std::iter::Fuse<Streams<T>>,
    numbering: Numbering,
}

impl<T: Send + 'static> Chain<T> {
    pub fn new(streams: Streams<T>, lookahead: usize) -> Self {
        let links = Links { under_way: VecDeque::new(), later: streams.fuse(), numbering: Numbering::default() };
        Self { state: links.into(), lookahead: lookahead.max(1) }
    }

    /// The next morsel if it is here, and otherwise the feeds to work on.
    fn next(&self) -> Result<super::morsel::Morsel<T>, Vec<Arc<Feed<T>>>> {
        let Links { under_way, later, numbering } = &mut *self.state.lock();
        while !numbering.has_ended() {
            let room = self.lookahead - under_way.len();
            under_way.extend(later.take(room).map(|stream| Arc::new(Feed::new(stream))));
            match under_way.front().map(|feed| feed.pop()) {
                None => return Ok(numbering.next(Content::End)),
                Some(Some(Content::End)) => drop(under_way.pop_front()),
                Some(Some(content)) => return Ok(numbering.next(content)),
                Some(None) => return Err(under_way.iter().cloned().collect()),
            }
        }
        Err(Vec::new())
    }
}

impl<T: Send + 'static> Source<T> for Chain<T> {
    fn pull(&self) -> Pull<T> {
        self.next().or_else(|feeds| {
            feeds.iter().find(|feed| feed.fill() != Err(NotYet::Waiting)).ok_or(NotYet::Waiting)?;
            self.next().or(Err(NotYet::Working))
        })
    }
}
