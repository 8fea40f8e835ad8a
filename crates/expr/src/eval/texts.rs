//! Loops over the bytes and offsets of a whole text column.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, StringArray};
use arrow::buffer::{BooleanBuffer, OffsetBuffer};
use fearless_simd::{Level, dispatch};

use super::operand::Values;
use super::{Rows, loops, text_column};
use crate::Result;

/// The bytes of all rows, without those that a slice leaves out.
fn content(texts: &StringArray) -> &[u8] {
    &texts.value_data()[texts.offsets().first() as usize..texts.offsets().last() as usize]
}

pub(crate) fn is_ascii(texts: &StringArray) -> bool {
    is_all_ascii(content(texts))
}

pub(super) fn is_all_ascii(bytes: &[u8]) -> bool {
    // Testing once a block lets the bytes within it be merged as vectors.
    const BLOCK: usize = 4096;
    dispatch!(Level::new(), _ => {
        for block in bytes.chunks(BLOCK) {
            let mut merged = 0;
            for byte in block {
                merged |= byte;
            }
            if !merged.is_ascii() {
                return false;
            }
        }
        true
    })
}

/// The number of characters in each row.
pub(crate) fn char_counts(texts: &StringArray) -> Vec<i64> {
    let offsets = texts.value_offsets();
    let mut counts = vec![0; texts.len()];
    let (starts, ends) = (Values::Column(offsets), Values::Column(&offsets[1..]));
    if is_ascii(texts) {
        dispatch!(Level::new(), _ => loops::zip_into(&mut counts, starts, ends, |count, start, end| *count = i64::from(end - start)));
        return counts;
    }
    // A bit marks each byte that starts a character, so the characters before any offset are a count of bits.
    let marks = loops::bitmap_of(content(texts), |byte| byte.cast_signed() >= -0x40);
    dispatch!(Level::new(), _ => {
        let mut total = 0;
        let mut words = Vec::with_capacity(marks.len() / 64 + 1);
        for word in marks.bit_chunks().iter_padded().chain([0]) {
            words.push((total, word));
            total += word.count_ones();
        }
        let mut before_row = 0;
        for (count, end) in counts.iter_mut().zip(&offsets[1..]) {
            let end = (end - offsets[0]) as usize;
            let (before_word, word) = words[end / 64];
            let before_end = before_word + (word & ((1 << (end % 64)) - 1)).count_ones();
            *count = i64::from(before_end - before_row);
            before_row = before_end;
        }
    });
    counts
}

/// The rows of whose length in bytes `holds` is true.
pub(crate) fn with_length(texts: &StringArray, holds: impl Fn(i32) -> bool) -> BooleanBuffer {
    let offsets = texts.value_offsets();
    let starts = Values::Column(&offsets[..texts.len()]);
    loops::bitmap(starts, Values::Column(&offsets[1..]), texts.len(), |start, end| holds(end - start))
}

/// A column whose rows are the `span`s of `bytes`.
pub(crate) fn gather(bytes: &[u8], rows: Rows, span: impl Fn(usize) -> Range<usize>) -> Result<ArrayRef> {
    // Copying a fixed number of bytes needs no call. Those too many are overwritten by the next row.
    const STRIDE: usize = 32;
    let mut starts = vec![0_u32; rows.len];
    let mut offsets = vec![0; rows.len + 1];
    let mut total = 0;
    for (row, (start, end)) in starts.iter_mut().zip(&mut offsets[1..]).enumerate() {
        let span = if rows.is_valid(row) { span(row) } else { 0..0 };
        total += span.end - span.start;
        *start = span.start as u32;
        *end = total as i32;
    }
    rows.limit.check(total)?;
    let mut out = vec![0; total + STRIDE];
    for (start, ends) in starts.iter().zip(offsets.windows(2)) {
        let from = &bytes[*start as usize..];
        let to = &mut out[ends[0] as usize..];
        let len = (ends[1] - ends[0]) as usize;
        if let Some(chunk) = from.first_chunk::<STRIDE>() {
            to[..STRIDE].copy_from_slice(chunk);
        }
        if len > STRIDE || from.len() < STRIDE {
            to[..len].copy_from_slice(&from[..len]);
        }
    }
    out.truncate(total);
    text_column(OffsetBuffer::new(offsets.into()), out, rows.nulls)
}

/// Appends a piece that is often empty or one byte, for which a call of `memcpy` would be most of the work.
#[inline]
pub(crate) fn append(out: &mut Vec<u8>, piece: &[u8]) {
    match piece {
        [] => {}
        [byte] => out.push(*byte),
        _ => out.extend_from_slice(piece),
    }
}

/// Constant text to compare with many others. Its first eight bytes are one integer, which settles nearly every row.
pub(crate) struct Literal {
    bytes: Box<[u8]>,
    head: u64,
    mask: u64,
}

impl Literal {
    pub(crate) fn new(bytes: &[u8]) -> Self {
        let len = bytes.len().min(8);
        let mut head = [0; 8];
        let mut mask = [0; 8];
        head[..len].copy_from_slice(&bytes[..len]);
        mask[..len].fill(0xff);
        Self { bytes: bytes.into(), head: u64::from_ne_bytes(head), mask: u64::from_ne_bytes(mask) }
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline(always)]
    pub(crate) fn starts(&self, text: &[u8]) -> bool {
        let Some(head) = text.first_chunk() else { return text.starts_with(&self.bytes) };
        let starts_alike = u64::from_ne_bytes(*head) & self.mask == self.head;
        if self.len() <= 8 { starts_alike } else { starts_alike && text.starts_with(&self.bytes) }
    }

    /// The rows that equal the literal.
    pub(crate) fn equal_rows(&self, texts: &StringArray) -> BooleanBuffer {
        self.starting_rows(texts, with_length(texts, |len| len == self.len() as i32))
    }

    /// The rows that are `wanted` of the literal. Most are told from it by their first eight bytes, as one number.
    pub(crate) fn ordered_rows(&self, texts: &StringArray, wanted: Ordering) -> BooleanBuffer {
        let (offsets, bytes, ours) = (texts.value_offsets(), texts.value_data(), self.head.to_be());
        BooleanBuffer::collect_bool(texts.len(), |row| {
            let (text, len) = (&bytes[offsets[row] as usize..], (offsets[row + 1] - offsets[row]) as usize);
            let rest = u64::MAX.unbounded_shr(8 * len.min(8) as u32);
            match text.first_chunk().map(|&head| u64::from_be_bytes(head) & !rest) {
                Some(head) if head != ours => head.cmp(&ours) == wanted,
                _ => text[..len].cmp(&self.bytes) == wanted,
            }
        })
    }

    /// Those among `rows`, which are all long enough, that start with the literal.
    pub(crate) fn starting_rows(&self, texts: &StringArray, rows: BooleanBuffer) -> BooleanBuffer {
        let (offsets, bytes) = (texts.value_offsets(), texts.value_data());
        if self.len() == 0 { rows } else { loops::retain(&rows, |row| self.starts(&bytes[offsets[row] as usize..])) }
    }

    /// Those among `rows`, which are all long enough, that end with the literal.
    pub(crate) fn ending_rows(&self, texts: &StringArray, rows: BooleanBuffer) -> BooleanBuffer {
        let (ends, bytes) = (&texts.value_offsets()[1..], texts.value_data());
        if self.len() == 0 {
            rows
        } else {
            loops::retain(&rows, |row| self.starts(&bytes[ends[row] as usize - self.len()..]))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_are_ordered_against_a_literal_as_their_bytes_are() {
        let ends = ["", "\0", "a", "b", "é"];
        let all: Vec<_> =
            ["", "aaaaaaa", "aaaaaaaa"].iter().flat_map(|start| ends.map(|end| format!("{start}{end}"))).collect();
        let texts = StringArray::from_iter_values(&all);
        for (literal, wanted) in
            all.iter().flat_map(|text| [Ordering::Less, Ordering::Greater].map(|wanted| (text, wanted)))
        {
            let found = Literal::new(literal.as_bytes()).ordered_rows(&texts, wanted);
            assert!(found.iter().eq(all.iter().map(|text| text.cmp(literal) == wanted)), "{literal:?}");
        }
    }
}
