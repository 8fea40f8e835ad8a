//! The pieces that a stream is made of.

use std::ops::Range;

use crate::error::{Error, Result};

/// The positions that a new morsel covers, which is more than it has rows.
const SPAN: u64 = 1 << 28;

/// One piece of a stream.
pub struct Morsel<T> {
    /// Its place. The spans of a stream's morsels follow each other from 0 without a gap, and cutting a morsel cuts its
    /// span, so order can be restored at any point without numbering anew.
    pub span: Range<u64>,
    /// What it holds.
    pub content: Content<T>,
}

/// What a morsel holds. Whatever lies beyond an `End` or a `Failed` does not count.
pub enum Content<T> {
    /// Some rows, in any form.
    Item(T),
    /// Nothing: its rows were dropped on the way.
    Empty,
    /// The stream's end.
    End,
    /// The error that stands in the place of some rows.
    Failed(Error),
}

/// Why a pull gave no morsel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotYet {
    /// It did some work towards one.
    Working,
    /// There is nothing to do until another worker has finished something.
    Waiting,
}

/// What comes of asking for a morsel.
pub type Pull<T> = Result<Morsel<T>, NotYet>;

/// Makes morsels for several workers at once.
pub trait Source<T>: Send + Sync {
    /// Does one bounded piece of work on the calling thread, and never waits for another worker's turn.
    ///
    /// It may say `Waiting` only while some other worker is at work in the stream, or after its end. It can be dropped
    /// between any two calls.
    fn pull(&self) -> Pull<T>;
}

impl<T> Content<T> {
    /// Whether nothing after it counts.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::End | Self::Failed(_))
    }

    /// Replaces an item by what `work` makes of it.
    pub fn and_then<U>(self, work: impl FnOnce(T) -> Content<U>) -> Content<U> {
        match self {
            Self::Item(item) => work(item),
            Self::Empty => Content::Empty,
            Self::End => Content::End,
            Self::Failed(error) => Content::Failed(error),
        }
    }
}

impl<T> From<Result<T>> for Content<T> {
    fn from(outcome: Result<T>) -> Self {
        outcome.map_or_else(Self::Failed, Self::Item)
    }
}

/// Gives a source's morsels their spans.
#[derive(Default)]
pub struct Numbering {
    next: u64,
    has_ended: bool,
}

impl Numbering {
    /// Whether the final morsel has been made.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// The next morsel.
    pub fn next<T>(&mut self, content: Content<T>) -> Morsel<T> {
        self.has_ended = content.is_final();
        self.next += SPAN;
        Morsel { span: self.next - SPAN..self.next, content }
    }
}
