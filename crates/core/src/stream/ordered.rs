//! The part of an operator that must see the rows in order.

use std::sync::Arc;

use parking_lot::Mutex;

use super::feed::Feed;
use super::morsel::{Content, Morsel, NotYet, Numbering, Pull, Source};
use crate::error::Result;

/// What one item turns into. It is advanced as workers ask, so it may be long.
pub type Items<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

/// `items`, which cannot fail.
pub fn items<T: 'static>(items: impl IntoIterator<Item = T, IntoIter: Send + 'static>) -> Items<T> {
    Box::new(items.into_iter().map(Ok))
}

/// State that a stream's items visit one at a time, in order. See [`Stream::ordered`](super::Stream::ordered).
///
/// Only one worker can be here, so it should do little: what needs nothing from earlier rows belongs in a `map`
/// before or after it.
pub trait Ordered<T>: Send + 'static {
    /// What it passes on.
    type Output: Send + 'static;

    /// Takes the next item.
    fn push(&mut self, item: T) -> Result<Items<Self::Output>>;

    /// Gives up what it has held back, once there are no more items.
    fn finish(&mut self) -> Result<Items<Self::Output>> {
        Ok(items(None))
    }

    /// Whether it wants no more items, so that reading can stop.
    fn is_satisfied(&self) -> bool {
        false
    }
}

impl<T, U: Send + 'static, F: FnMut(T) -> Result<Items<U>> + Send + 'static> Ordered<T> for F {
    type Output = U;

    fn push(&mut self, item: T) -> Result<Items<U>> {
        self(item)
    }
}

/// Runs an [`Ordered`]: whichever worker finds the next item parked takes the turn.
pub(super) struct Sequencer<T, U> {
    feed: Arc<Feed<T>>,
    turn: Mutex<Turn<T, U>>,
}

struct Turn<T, U> {
    /// Gone once it has finished.
    state: Option<Box<dyn Ordered<T, Output = U>>>,
    /// What it has made and no worker has taken yet.
    made: Items<U>,
    numbering: Numbering,
}

impl<T: Send + 'static, U: Send + 'static> Sequencer<T, U> {
    pub fn new(feed: Arc<Feed<T>>, state: Box<dyn Ordered<T, Output = U>>, made: Items<U>) -> Self {
        Self { feed, turn: Turn { state: Some(state), made, numbering: Numbering::default() }.into() }
    }

    /// The next morsel, unless its input has not come or another worker has the turn.
    fn take_turn(&self) -> Option<Morsel<U>> {
        let mut turn = self.turn.try_lock().filter(|turn| !turn.numbering.has_ended())?;
        let content = self.feed.context().serially(|| turn.advance(&self.feed))?;
        if content.is_final() {
            turn.state = None;
            turn.made = items(None);
            self.feed.close();
        }
        Some(turn.numbering.next(content))
    }
}

impl<T: Send + 'static, U: Send + 'static> Turn<T, U> {
    fn advance(&mut self, feed: &Feed<T>) -> Option<Content<U>> {
        loop {
            if let Some(made) = self.made.next() {
                return Some(made.into());
            }
            // Drops what the used-up iterator still holds.
            self.made = items(None);
            let Some(state) = &mut self.state else { return Some(Content::End) };
            let next = if state.is_satisfied() { Content::End } else { feed.pop()? };
            let made = match next {
                Content::Item(item) => state.push(item),
                Content::Empty => continue,
                Content::End => self.state.take()?.finish(),
                Content::Failed(error) => Err(error),
            };
            match made {
                Ok(made) => self.made = made,
                Err(error) => return Some(Content::Failed(error)),
            }
        }
    }
}

impl<T: Send + 'static, U: Send + 'static> Source<U> for Sequencer<T, U> {
    fn pull(&self) -> Pull<U> {
        if let Some(morsel) = self.take_turn() {
            return Ok(morsel);
        }
        self.feed.fill()?;
        self.take_turn().ok_or(NotYet::Working)
    }
}
