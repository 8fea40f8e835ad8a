//! The accumulator under `min` and `max` of text, which compares it where it lies.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::NullBuffer;

use super::{Accumulator, Groups};
use crate::encoding::{Texts, prefetch, text_array};
use crate::error::{Error, Result};

/// How many rows ahead a group's text is requested. Its place is requested twice as far ahead.
const LOOKAHEAD: usize = 8;

/// Keeps the least or `largest` text of each group.
pub(super) fn text_extreme(largest: bool) -> Box<dyn Accumulator> {
    let better = if largest { Ordering::Greater } else { Ordering::Less };
    Box::new(TextExtreme { better, arena: Vec::new(), spans: Vec::new(), live: 0 })
}

struct TextExtreme {
    better: Ordering,
    /// A text takes the place of the one that it beats if it fits there, and otherwise goes to the end.
    arena: Vec<u8>,
    spans: Vec<Span>,
    /// The bytes of the arena that are in use.
    live: usize,
}

#[derive(Clone, Copy, Default)]
struct Span {
    start: usize,
    len: u32,
    is_set: bool,
}

impl Span {
    fn text(self, arena: &[u8]) -> &[u8] {
        &arena[self.start..][..self.len as usize]
    }
}

impl TextExtreme {
    #[inline]
    fn offer(&mut self, id: usize, text: &[u8]) {
        let best = self.spans[id];
        if best.is_set && text.cmp(best.text(&self.arena)) != self.better {
            return;
        }
        let mut start = best.start;
        if text.len() <= best.len as usize {
            self.arena[start..][..text.len()].copy_from_slice(text);
        } else {
            start = self.arena.len();
            self.arena.extend_from_slice(text);
        }
        self.spans[id] = Span { start, len: text.len() as u32, is_set: true };
        self.live = self.live + text.len() - best.len as usize;
    }

    /// Leaves only the texts in use, in the order of their groups.
    fn compact(&mut self) {
        let old = std::mem::replace(&mut self.arena, Vec::with_capacity(self.live));
        for span in &mut self.spans {
            let text = span.text(&old);
            span.start = self.arena.len();
            self.arena.extend_from_slice(text);
        }
    }
}

impl Accumulator for TextExtreme {
    fn update(&mut self, groups: Groups<'_>, inputs: &[ArrayRef], _: u64) -> Result<()> {
        self.merge(groups, &inputs[0])
    }

    fn merge(&mut self, groups: Groups<'_>, states: &ArrayRef) -> Result<()> {
        self.spans.resize(groups.count, Span::default());
        let texts = Texts::of(states).expect("the column is text");
        for (row, &id) in groups.ids.iter().enumerate() {
            if let Some(&later) = groups.ids.get(row + 2 * LOOKAHEAD) {
                prefetch(&self.spans[later as usize]);
                prefetch(self.arena.as_ptr().wrapping_add(self.spans[groups.ids[row + LOOKAHEAD] as usize].start));
            }
            if let Some(text) = texts.get(row) {
                self.offer(id as usize, text);
            }
        }
        if self.arena.len() > 2 * self.live + self.spans.len() {
            self.compact();
        }
        Ok(())
    }

    fn take(&mut self, count: usize) -> Result<ArrayRef> {
        self.spans.resize(count, Span::default());
        self.compact();
        let end = i32::try_from(std::mem::take(&mut self.live))
            .map_err(|_| Error::usage("the texts kept by min or max take more than 2 GiB"))?;
        let spans = std::mem::take(&mut self.spans);
        let offsets = spans.iter().map(|span| span.start as i32).chain([end]).collect();
        let nulls = Some(spans.iter().map(|span| span.is_set).collect::<NullBuffer>());
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        Ok(Arc::new(text_array(offsets, std::mem::take(&mut self.arena), nulls)?))
    }

    fn memory(&self) -> usize {
        self.arena.capacity() + size_of::<Span>() * self.spans.capacity()
    }
}
