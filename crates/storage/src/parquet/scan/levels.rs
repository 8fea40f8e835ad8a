//! Which rows of a page hold a value, from the definition levels of a flat column.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use cursorx_core::Context;
use cursorx_core::internal::{Reservation, set_places};
use cursorx_expr::bitmap_of;
use fearless_simd::{Level, dispatch};

use super::buffers::{PAGES, Padded};
use super::hybrid::{Run, Runs};
use super::selection::Selection;
use crate::parquet::fault::{Decoded, Fault};

/// The rows of a page that has nulls. Only the other rows' values are stored.
pub(super) struct Validity {
    bits: BooleanBuffer,
    /// Each 64 of the bits, and how many are set before them.
    words: Vec<(u64, u32)>,
    _reservation: Reservation,
}

impl Validity {
    /// Decodes the `levels` of so many `rows`. `None` if no row is null.
    pub fn decode(levels: Padded<'_>, rows: usize, context: &Context) -> Decoded<Option<Self>> {
        let mut runs = Runs::new(1)?;
        let mut next = runs.next_run(levels)?;
        if matches!(next, (Run::Repeated(1), len) if len >= rows) {
            return Ok(None);
        }
        let reservation = context.reserve(rows.div_ceil(64) * (8 + size_of::<(u64, u32)>()), PAGES)?;
        let mut bits = BooleanBufferBuilder::new(rows);
        loop {
            let len = next.1.min(rows - bits.len());
            match next.0 {
                Run::Repeated(level @ 0..=1) => bits.append_n(len, level == 1),
                Run::Repeated(_) => return Err(Fault::Damaged("a definition level is too high")),
                Run::Packed(start) => bits.append_packed_range(0..len, &levels.bytes()[start..]),
            }
            if bits.len() == rows {
                break;
            }
            next = runs.next_run(levels)?;
        }
        let bits = bits.finish();
        let mut count = 0;
        let counted = |word: u64| {
            count += word.count_ones();
            (word, count - word.count_ones())
        };
        let words = bits.bit_chunks().iter().chain([bits.bit_chunks().remainder_bits()]).map(counted).collect();
        Ok((count as usize != rows).then_some(Self { bits, words, _reservation: reservation }))
    }

    /// How many values the rows before `row` hold.
    #[inline(always)]
    fn rank(&self, row: usize) -> u32 {
        let (word, before) = self.words[row / 64];
        before + (word & ((1 << (row % 64)) - 1)).count_ones()
    }

    /// Which of these `rows` are null.
    pub fn nulls(&self, rows: &Selection) -> NullBuffer {
        NullBuffer::new(match rows {
            Selection::Range(range) => self.bits.slice(range.start, range.len()),
            Selection::Sparse(rows) => {
                let words = &self.words[..];
                bitmap_of(rows, |row| words[row as usize / 64].0 >> (row % 64) & 1 == 1)
            }
        })
    }

    /// Where the values of these `rows`, which have these `nulls`, are among those that are stored.
    pub fn values(&self, rows: &Selection, nulls: &NullBuffer) -> Selection {
        match rows {
            Selection::Range(range) => Selection::Range(self.rank(range.start) as usize..self.rank(range.end) as usize),
            Selection::Sparse(rows) => {
                let mut places = set_places(nulls.inner());
                dispatch!(Level::new(), _ => {
                    for place in &mut places {
                        *place = self.rank(rows[*place as usize] as usize);
                    }
                });
                Selection::Sparse(places.into())
            }
        }
    }
}

/// Puts the `values` in the rows that are not null, and zero in the others.
pub(super) fn spread<T: Copy + Default>(values: Vec<T>, nulls: Option<&NullBuffer>) -> Vec<T> {
    let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) else { return values };
    let mut rows = vec![T::default(); nulls.len()];
    set_places(nulls.inner()).into_iter().zip(values).for_each(|(row, value)| rows[row as usize] = value);
    rows
}
