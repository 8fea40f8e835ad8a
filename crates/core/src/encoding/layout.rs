//! Space for rows that are filled in a column at a time.

use arrow::buffer::OffsetBuffer;

use super::{PADDING, Rows, Texts};
use crate::error::{Error, Result};

/// Zeroed rows of known lengths.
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
    pub fn new(rows: usize, fixed: usize, texts: &[Texts<'_>]) -> Result<Self> {
        if texts.is_empty() {
            return Ok(Self {
                bytes: vec![0; rows * fixed + PADDING],
                rows,
                places: Places::Fixed { width: fixed, at: 0 },
            });
        }
        let mut next = vec![fixed; rows];
        texts.iter().for_each(|texts| texts.add_lengths(&mut next));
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

    /// Writes one of the text columns: `write` fills the start of the space it is given, and says how much.
    #[inline(always)]
    pub fn put_varying(&mut self, mut write: impl FnMut(usize, &mut [u8]) -> usize) {
        let Places::Varying { next, .. } = &mut self.places else { unreachable!("the layout has no text column") };
        for (row, place) in next.iter_mut().enumerate() {
            *place += write(row, &mut self.bytes[*place..]);
        }
    }

    pub fn finish(self) -> Rows {
        match self.places {
            Places::Fixed { width, .. } => Rows::fixed(self.bytes.into(), width, self.rows),
            Places::Varying { offsets, .. } => Rows::varying(self.bytes.into(), OffsetBuffer::new(offsets.into())),
        }
    }
}

/// Copies `from` to `to`, which has its length, passing the bytes through `map` up to eight at a time.
///
/// Overlapping words cover any length with no call and few branches. `map` must treat each byte alone.
#[inline(always)]
pub(super) fn copy_mapped(from: &[u8], to: &mut [u8], map: impl Fn(u64) -> u64) {
    #[inline(always)]
    fn piece<const N: usize>(from: &[u8], to: &mut [u8], at: usize, map: &impl Fn(u64) -> u64) {
        let mut word = [0; 8];
        word[..N].copy_from_slice(&from[at..at + N]);
        to[at..at + N].copy_from_slice(&map(u64::from_le_bytes(word)).to_le_bytes()[..N]);
    }
    let len = from.len();
    match len {
        0 => {}
        1..4 => [0, len / 2, len - 1].into_iter().for_each(|at| piece::<1>(from, to, at, &map)),
        4..8 => [0, len - 4].into_iter().for_each(|at| piece::<4>(from, to, at, &map)),
        8..=16 => [0, len - 8].into_iter().for_each(|at| piece::<8>(from, to, at, &map)),
        _ => {
            for at in (0..len - 16).step_by(16).chain([len - 16]) {
                piece::<8>(from, to, at, &map);
                piece::<8>(from, to, at + 8, &map);
            }
        }
    }
}
