//! Plain text values, each of which follows its length.

use arrow::array::StringArray;
use arrow::buffer::NullBuffer;
use cursorx_core::internal::text_array;
use fearless_simd::{Level, dispatch};

use super::body::Body;
use super::buffers::{PADDING, Padded};
use super::selection::Selection;
use crate::parquet::fault::{Decoded, Fault};

const LENGTH_BYTES: usize = size_of::<u32>();

/// A position among the values of a page, which only moves forward.
pub(super) struct TextCursor {
    /// The value that starts at byte `at`.
    index: usize,
    at: usize,
    average_len: usize,
    /// Whether all values may have that length, as codes and identifiers often do.
    is_uniform: bool,
}

/// Values on their way to an array.
struct Texts {
    offsets: Vec<i32>,
    bytes: Vec<u8>,
}

impl TextCursor {
    /// For about `count` values that fill the bytes `start..end` of a page.
    pub fn new(start: usize, end: usize, count: usize) -> Self {
        let average_len = (end.saturating_sub(start) / count.max(1)).saturating_sub(LENGTH_BYTES);
        let is_uniform = end.saturating_sub(start) == count * (LENGTH_BYTES + average_len);
        Self { index: 0, at: start, average_len, is_uniform }
    }

    /// The `wanted` values, spread over rows with these `nulls`. It stops early, after at least one row, once it has
    /// `max_bytes`.
    pub fn read(
        &mut self,
        body: &mut Body,
        wanted: &Selection,
        nulls: Option<NullBuffer>,
        max_bytes: usize,
    ) -> Decoded<StringArray> {
        let expected = wanted.len().saturating_mul(self.average_len + self.average_len / 4 + 1).min(max_bytes);
        let mut texts =
            Texts { offsets: Vec::with_capacity(wanted.len() + 1), bytes: Vec::with_capacity(expected + PADDING) };
        texts.offsets.push(0);
        let mut needed = LENGTH_BYTES;
        while texts.len() < wanted.len() && texts.bytes.len() <= max_bytes {
            let stored = body.at(self.at, needed)?;
            let rest = wanted.slice(texts.len()..wanted.len());
            // A copy of a fixed size has no branches to mispredict. This one covers most values.
            needed = dispatch!(Level::new(), _ => match self.average_len {
                ..20 => self.copy::<32>(stored, &rest, max_bytes, &mut texts),
                20..40 => self.copy::<64>(stored, &rest, max_bytes, &mut texts),
                _ => self.copy::<PADDING>(stored, &rest, max_bytes, &mut texts),
            });
        }
        if i32::try_from(texts.bytes.len()).is_err() {
            return Err(Fault::Damaged("a text is longer than 2 GiB"));
        }
        texts.finish(nulls)
    }

    /// Copies the `wanted` values that lie wholly in `stored`. Gives the bytes that it takes to go on.
    #[inline(always)]
    fn copy<const BLOCK: usize>(
        &mut self,
        stored: Padded<'_>,
        wanted: &Selection,
        max_bytes: usize,
        texts: &mut Texts,
    ) -> usize {
        match wanted {
            Selection::Range(range)
                if self.is_uniform && range.start == self.index && stored.len() >= LENGTH_BYTES + self.average_len =>
            {
                self.copy_uniform::<BLOCK>(stored, range.len(), max_bytes, texts)
            }
            Selection::Range(range) => self.copy_each::<BLOCK>(stored, range.clone(), max_bytes, texts),
            Selection::Sparse(places) => {
                self.copy_each::<BLOCK>(stored, places.iter().map(|&place| place as usize), max_bytes, texts)
            }
        }
    }

    /// Copies up to `count` values, if they all have the average length. None then waits for the length before it.
    #[inline(always)]
    fn copy_uniform<const BLOCK: usize>(
        &mut self,
        stored: Padded<'_>,
        count: usize,
        max_bytes: usize,
        texts: &mut Texts,
    ) -> usize {
        let len = self.average_len;
        let stride = LENGTH_BYTES + len;
        let start = texts.bytes.len();
        let count = count.min(stored.len() / stride).min((max_bytes - start) / len.max(1) + 1);
        let stored = stored.with_padding();
        self.is_uniform = len <= BLOCK;
        if self.is_uniform {
            texts.bytes.resize(start + count * len + BLOCK, 0);
            let out = &mut texts.bytes[start..];
            let mut is_uniform = true;
            for index in 0..count {
                let value = &stored[index * stride..][..LENGTH_BYTES + BLOCK];
                is_uniform &= value[..LENGTH_BYTES] == (len as u32).to_le_bytes();
                out[index * len..][..BLOCK].copy_from_slice(&value[LENGTH_BYTES..]);
            }
            self.is_uniform = is_uniform;
        }
        let count = if self.is_uniform { count } else { 0 };
        texts.bytes.truncate(start + count * len);
        texts.offsets.extend((1..count + 1).map(|index| (start + index * len) as i32));
        self.index += count;
        self.at += count * stride;
        LENGTH_BYTES
    }

    #[inline(always)]
    fn copy_each<const BLOCK: usize>(
        &mut self,
        stored: Padded<'_>,
        wanted: impl Iterator<Item = usize>,
        max_bytes: usize,
        texts: &mut Texts,
    ) -> usize {
        // As locals, these stay in registers.
        let mut offsets = std::mem::take(&mut texts.offsets);
        let mut bytes = std::mem::take(&mut texts.bytes);
        let mut index = self.index;
        let mut rest = stored.with_padding();
        let mut needed = LENGTH_BYTES;
        'wanted: for place in wanted {
            while index <= place {
                let Some((len, value)) = rest.split_first_chunk().filter(|_| rest.len() >= LENGTH_BYTES + PADDING)
                else {
                    break 'wanted;
                };
                let len = u32::from_le_bytes(*len) as usize;
                if len + PADDING > value.len() {
                    needed += len;
                    break 'wanted;
                }
                if index == place {
                    let end = bytes.len() + len;
                    if len <= BLOCK {
                        bytes.extend_from_slice(&value[..BLOCK]);
                        bytes.truncate(end);
                    } else {
                        bytes.extend_from_slice(&value[..len]);
                    }
                    offsets.push(end as i32);
                }
                rest = &value[len..];
                index += 1;
            }
            if bytes.len() > max_bytes {
                break;
            }
        }
        *texts = Texts { offsets, bytes };
        self.index = index;
        self.at += stored.with_padding().len() - rest.len();
        needed
    }
}

impl Texts {
    fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The rows with these `nulls`, up to the first whose value is not here.
    fn finish(self, nulls: Option<NullBuffer>) -> Decoded<StringArray> {
        let (offsets, nulls) = match nulls {
            None => (self.offsets, None),
            Some(nulls) => {
                let is_complete = self.len() == nulls.len() - nulls.null_count();
                let cut = if is_complete { None } else { nulls.valid_indices().nth(self.len()) };
                let nulls = nulls.slice(0, cut.unwrap_or(nulls.len()));
                let mut values = 0;
                let ends = nulls.iter().map(|is_valid| {
                    values += usize::from(is_valid);
                    self.offsets[values]
                });
                (std::iter::once(0).chain(ends).collect(), Some(nulls))
            }
        };
        text_array(offsets, self.bytes, nulls).map_err(|_| Fault::Damaged("its text is not valid UTF-8"))
    }
}
