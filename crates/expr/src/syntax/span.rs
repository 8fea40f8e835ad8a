//! Where in its source text an expression stands.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// A range of bytes in a shared source text.
#[derive(Clone, PartialEq, Eq)]
pub struct Span {
    source: Arc<str>,
    range: Range<usize>,
}

impl Span {
    pub(super) fn new(source: &Arc<str>, range: Range<usize>) -> Self {
        Self { source: source.clone(), range }
    }

    /// The whole text that was parsed.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The bytes of [`source`](Self::source) that the span covers.
    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    /// The text that the span covers.
    pub fn text(&self) -> &str {
        &self.source[self.range()]
    }

    /// Where the span starts, in characters from 1.
    pub fn column(&self) -> usize {
        self.source[..self.range.start].chars().count() + 1
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.range.fmt(f)
    }
}
