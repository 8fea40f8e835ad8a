//! Putting morsels back in order.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Stream;
use super::morsel::{Content, Morsel, NotYet};
use crate::context::Context;

/// A stream that any worker [fills](Self::fill) and that is [popped](Self::pop) in order.
///
/// A morsel that comes early is parked, and its worker goes on to other work.
pub struct Feed<T> {
    context: Context,
    state: Mutex<State<T>>,
}

struct State<T> {
    /// Gone once the final morsel has been popped, which frees all that lies upstream.
    input: Option<Arc<Stream<T>>>,
    /// By the start of their spans.
    parked: BTreeMap<u64, Morsel<T>>,
    /// How many of those hold an item or an error, and so count against the limit.
    held: usize,
    has_failure: bool,
    /// Where the next morsel in order starts.
    next: u64,
    /// How many workers are making a morsel for it.
    pulling: usize,
}

impl<T: Send + 'static> Feed<T> {
    /// A feed at the start of `input`.
    pub fn new(input: Stream<T>) -> Self {
        let context = input.context().clone();
        let input = Some(Arc::new(input));
        let state = State { input, parked: BTreeMap::new(), held: 0, has_failure: false, next: 0, pulling: 0 };
        Self { context, state: state.into() }
    }

    /// The job it belongs to.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Makes one more morsel and parks it, unless enough are parked.
    pub fn fill(&self) -> Result<(), NotYet> {
        let input = {
            let mut state = self.state.lock();
            // Items of no size are mere receipts, so a slow morsel need not hold up those behind it.
            let is_full = state.has_failure || size_of::<T>() > 0 && state.held > self.context.workers();
            // If nobody is making the morsel that is due, it lies upstream, and only a pull can bring it.
            let is_due_coming = state.pulling > 0 || state.parked.contains_key(&state.next);
            let input = state.input.clone().filter(|_| !(is_full && is_due_coming)).ok_or(NotYet::Waiting)?;
            state.pulling += 1;
            input
        };
        let pulled = input.pull();
        let mut state = self.state.lock();
        state.pulling -= 1;
        let morsel = pulled?;
        if state.input.is_some() {
            state.held += usize::from(matches!(morsel.content, Content::Item(_)));
            state.has_failure |= matches!(morsel.content, Content::Failed(_));
            state.parked.insert(morsel.span.start, morsel);
        }
        Ok(())
    }

    /// What comes next in order, if it is here. It is never `Empty`.
    pub fn pop(&self) -> Option<Content<T>> {
        let mut state = self.state.lock();
        loop {
            let due = state.next;
            let Morsel { span, content } = state.parked.remove(&due)?;
            state.next = span.end;
            match content {
                Content::Empty => continue,
                Content::Item(_) => state.held -= 1,
                Content::End | Content::Failed(_) => {
                    drop(state);
                    self.close();
                }
            }
            return Some(content);
        }
    }

    /// How many morsels are parked or on their way.
    pub fn outstanding(&self) -> usize {
        let state = self.state.lock();
        state.held + state.pulling
    }

    /// Gives up the rest of the stream.
    pub fn close(&self) {
        let mut state = self.state.lock();
        let rest = (state.input.take(), std::mem::take(&mut state.parked));
        drop(state);
        drop(rest);
    }
}
