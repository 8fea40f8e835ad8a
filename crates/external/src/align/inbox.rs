//! The rows that have come from one of the aligner's inputs and have not been cut yet.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use cursorx_core::Error;
use cursorx_core::internal::{Block, Content, Feed, Row};

/// What listing and ordering add to each row of a range.
const ROW_OVERHEAD: usize = 16;

pub(super) struct Inbox<P> {
    blocks: VecDeque<Arc<Block<P>>>,
    /// The first row of the first block.
    start: usize,
    pub rows: usize,
    pub bytes: usize,
    /// Whether the input has no rows but these.
    pub is_complete: bool,
    /// The error that follows these rows. It waits until more are needed.
    pub failure: Option<Error>,
}

impl<P: Send + Sync + 'static> Inbox<P> {
    pub fn new() -> Self {
        Self { blocks: VecDeque::new(), start: 0, rows: 0, bytes: 0, is_complete: false, failure: None }
    }

    /// Takes what has come in order.
    pub fn receive(&mut self, feed: &Feed<Block<P>>) {
        while let Some(content) = feed.pop() {
            match content {
                Content::Item(block) if !block.keys.is_empty() => {
                    self.rows += block.keys.len();
                    self.bytes += block.bytes;
                    self.blocks.push_back(Arc::new(block));
                }
                Content::Item(_) | Content::Empty => {}
                Content::End => self.is_complete = true,
                Content::Failed(error) => self.failure = Some(error),
            }
        }
    }

    /// Whether it has no more than a step's rows, room for another block, and more to come.
    pub fn is_short(&self, step: usize) -> bool {
        self.rows <= step && self.blocks.len() < 2 && !self.is_complete && self.failure.is_none()
    }

    /// How many rows are left of its first block.
    pub fn first_block_rows(&self) -> usize {
        self.blocks.front().map_or(0, |block| block.keys.len() - self.start)
    }

    /// The first `count` rows, block by block.
    pub fn parts(&self, mut count: usize) -> impl Iterator<Item = (&Arc<Block<P>>, Range<usize>)> {
        let mut start = self.start;
        self.blocks.iter().map_while(move |block| {
            let rows = std::mem::take(&mut start)..block.keys.len();
            let rows = rows.start..rows.start + rows.len().min(count);
            count -= rows.len();
            (!rows.is_empty()).then_some((block, rows))
        })
    }

    pub fn key(&self, index: usize) -> Row<'_> {
        let (block, rows) = self.parts(index + 1).last().expect("the row is buffered");
        block.keys.row(rows.end - 1)
    }

    /// How many of the first `most` rows have keys that are `before` some point.
    pub fn count(&self, most: usize, before: impl Fn(Row<'_>) -> bool) -> usize {
        self.parts(most).map(|(block, rows)| block.keys.partition_point(rows.clone(), &before) - rows.start).sum()
    }

    pub fn bytes_of(&self, count: usize) -> usize {
        self.parts(count).map(|(block, rows)| rows.len() * (block.bytes / block.keys.len() + ROW_OVERHEAD)).sum()
    }

    pub fn discard(&mut self, count: usize) {
        self.start += count;
        self.rows -= count;
        while let Some(used) = self.blocks.pop_front_if(|block| block.keys.len() <= self.start) {
            self.start -= used.keys.len();
            self.bytes -= used.bytes;
        }
    }
}
