//! Space for rows that are filled in a column at a time.

use arrow::buffer::OffsetBuffer;

use super::{PADDING, Rows, Texts};
use crate::error::{Error, Result};

const WORD: usize = size_of::<u64>();

/// Rows of known lengths.
pub(super) struct Layout {
    pub bytes: Vec<u8>,
    rows: usize,
    places: Places,
}

/// Where the next column goes in each row.
enum Places {
    Fixed { width: usize, at: usize },
    Varying { offsets: Vec<i32>, next: Vec<usize> },
}

impl Layout {
    /// Each row gets `fixed` bytes and the lengths of its `texts`.
    pub fn new<'a>(rows: usize, fixed: usize, texts: impl ExactSizeIterator<Item = Texts<'a>>) -> Result<Self> {
        if texts.len() == 0 {
            return Ok(Self {
                bytes: vec![0; rows * fixed + PADDING],
                rows,
                places: Places::Fixed { width: fixed, at: 0 },
            });
        }
        let mut next = vec![fixed; rows];
        texts.for_each(|texts| texts.add_lengths(&mut next));
        let mut total = 0;
        for place in &mut next {
            total += std::mem::replace(place, total);
        }
        let end = i32::try_from(total).map_err(|_| Error::usage("a batch of rows is larger than 2 GiB"))?;
        let offsets = next.iter().map(|&start| start as i32).chain([end]).collect();
        Ok(Self { bytes: vec![0; total + PADDING], rows, places: Places::Varying { offsets, next } })
    }

    /// Writes one column of `N` bytes a row.
    #[inline(always)]
    pub fn put<const N: usize>(&mut self, values: impl Iterator<Item = [u8; N]>) {
        self.put_pairs(values.map(|value| ([], value)));
    }

    /// Writes two columns in one pass.
    #[inline(always)]
    pub fn put_pairs<const M: usize, const N: usize>(&mut self, values: impl Iterator<Item = ([u8; M], [u8; N])>) {
        let write = |space: &mut [u8], (first, second): ([u8; M], [u8; N])| {
            space[..M].copy_from_slice(&first);
            space[M..].copy_from_slice(&second);
        };
        match &mut self.places {
            Places::Fixed { width, at } => {
                let start = std::mem::replace(at, *at + M + N);
                let rows = self.bytes.chunks_exact_mut(*width);
                rows.zip(values).for_each(|(row, pair)| write(&mut row[start..start + M + N], pair));
            }
            Places::Varying { next, .. } => {
                for (place, pair) in next.iter_mut().zip(values) {
                    write(&mut self.bytes[*place..*place + M + N], pair);
                    *place += M + N;
                }
            }
        }
    }

    /// Copies the values of all `texts`, passing their bytes through `map`. Each has so many bytes of other columns
    /// between it and the text before. This comes before any other writing, since it spoils what follows a text.
    #[inline(always)]
    pub fn copy_texts<T: Copy>(&mut self, texts: &[(usize, Texts<'_>, T)], map: impl Fn(u64, T) -> u64) {
        let Places::Varying { next, .. } = &self.places else { return };
        let bytes = &mut self.bytes[..];
        if let [(gap, only, own)] = *texts {
            return only.for_each_padded(
                next.len(),
                #[inline(always)]
                move |row, from, len| copy_padded(from, len, &mut bytes[next[row] + gap..], |word| map(word, own)),
            );
        }
        for (row, &start) in next.iter().enumerate() {
            let mut place = start;
            for (gap, texts, own) in texts {
                let (from, len) = texts.get_padded(row).unwrap_or((&[0; PADDING], 0));
                copy_padded(from, len, &mut bytes[place + gap..], |word| map(word, *own));
                place += gap + len;
            }
        }
    }

    /// Moves past a column of `texts` that have been copied.
    pub fn skip(&mut self, texts: &Texts<'_>) {
        if let Places::Varying { next, .. } = &mut self.places {
            texts.add_lengths(next);
        }
    }

    pub fn finish(self) -> Rows {
        match self.places {
            Places::Fixed { width, .. } => Rows::fixed(self.bytes.into(), width, self.rows),
            Places::Varying { offsets, .. } => Rows::varying(self.bytes.into(), OffsetBuffer::new(offsets.into())),
        }
    }
}

/// Copies `len` bytes through `map`, in whole blocks, so that most texts take no call and no unpredictable branch.
///
/// Up to [`PADDING`] bytes after them in `to` are overwritten. `from` needs no padding, but is slower without. `map`
/// gets little-endian words, and no byte may depend on a later one.
#[inline(always)]
pub(super) fn copy_padded(from: &[u8], len: usize, to: &mut [u8], map: impl Fn(u64) -> u64) {
    let mut at = 0;
    while let Some(block) = from.get(at..at + PADDING) {
        let words = to[at..at + PADDING].as_chunks_mut::<WORD>().0;
        let (from, mut mapped) = (block.as_chunks::<WORD>().0, [[0; WORD]; PADDING / WORD]);
        for index in 0..mapped.len() {
            mapped[index] = map(u64::from_le_bytes(from[index])).to_le_bytes();
        }
        words.copy_from_slice(&mapped);
        at += PADDING;
        if at >= len {
            return;
        }
    }
    copy_rest(&from[at..len], &mut to[at..], map);
}

#[cold]
fn copy_rest(from: &[u8], to: &mut [u8], map: impl Fn(u64) -> u64) {
    to.iter_mut().zip(from).for_each(|(to, &byte)| *to = map(byte.into()) as u8);
}

/// Back to back, the padded bytes that `source` gives for each of the rows between `offsets`, through `map`.
#[inline(always)]
pub(super) fn gather_texts<'a>(
    offsets: &[i32],
    mut source: impl FnMut(usize, usize) -> &'a [u8],
    map: impl Fn(u64) -> u64 + Copy,
) -> Vec<u8> {
    let total = offsets[offsets.len() - 1] as usize;
    let mut bytes = vec![0; total + PADDING];
    for (row, &[start, end]) in offsets.array_windows().enumerate() {
        let len = (end - start) as usize;
        copy_padded(source(row, len), len, &mut bytes[start as usize..], map);
    }
    bytes.truncate(total);
    bytes
}
