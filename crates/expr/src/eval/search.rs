//! Splits texts at a word. A constant one is found in all rows by one pass, with no search to set up for each part.

use arrow::array::{AsArray, StringArray};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

use super::texts::Literal;
use super::{Operand, nested};

/// Each likely place is compared in full, which for a longer word could take quadratic time.
const MAX_WORD: usize = 64;

const BLOCK: usize = 64;

/// Where a word starts in the bytes of a column. Places may overlap, and may run on into the next row.
struct Places {
    /// A bit for each byte from `base` on.
    marks: Vec<u64>,
    base: usize,
    word_len: usize,
}

impl Places {
    /// `None` for a word that is empty or long.
    fn of(word: &[u8], texts: &StringArray) -> Option<Self> {
        let last = word.len().checked_sub(1).filter(|last| *last < MAX_WORD)?;
        let base = texts.offsets().first() as usize;
        let bytes = &texts.value_data()[base..texts.offsets().last() as usize];
        let literal = Literal::new(word);
        let mut marks = vec![0_u64; bytes.len().div_ceil(BLOCK)];
        let blocks = bytes.len().saturating_sub(last) / BLOCK;
        // Three of the word's bytes, far apart, leave few places that do not hold all of it.
        let middle = last / 2;
        let from = |offset: usize| bytes.get(offset..).unwrap_or_default().as_chunks::<BLOCK>().0;
        dispatch!(Level::new(), simd => {
            let [a, b, c] = [0, middle, last].map(|probe| word[probe]);
            let probed = from(0).iter().zip(from(middle)).zip(from(last));
            for (block, (marks, ((firsts, middles), lasts))) in marks.iter_mut().zip(probed).enumerate() {
                let mut likely = (u8x64::simd_from(simd, *firsts).simd_eq(a)
                    & u8x64::simd_from(simd, *middles).simd_eq(b)
                    & u8x64::simd_from(simd, *lasts).simd_eq(c))
                .to_bitmask();
                *marks = likely;
                while last > 2 && likely != 0 {
                    let bit = likely.trailing_zeros() as usize;
                    *marks ^= u64::from(!literal.starts(&bytes[block * BLOCK + bit..])) << bit;
                    likely &= likely - 1;
                }
            }
        });
        for at in blocks * BLOCK..bytes.len().saturating_sub(last) {
            marks[at / BLOCK] |= u64::from(literal.starts(&bytes[at..])) << (at % BLOCK);
        }
        Some(Self { marks, base, word_len: word.len() })
    }

    /// The first place at which the word lies wholly from `start` to `end`.
    #[inline]
    fn first(&self, start: usize, end: usize) -> Option<usize> {
        let start = start - self.base;
        let last = (end - self.base).checked_sub(self.word_len).filter(|last| *last >= start)?;
        let at = match self.marks[start / BLOCK] >> (start % BLOCK) {
            0 => {
                let next = start / BLOCK + 1;
                let block = next + self.marks[next..last / BLOCK + 1].iter().position(|marks| *marks != 0)?;
                block * BLOCK + self.marks[block].trailing_zeros() as usize
            }
            ahead => start + ahead.trailing_zeros() as usize,
        };
        (at <= last).then_some(self.base + at)
    }
}

/// Cuts the text of each row at its separator.
pub(crate) struct Splitter<'a> {
    text: &'a Operand,
    texts: &'a StringArray,
    /// Those of a constant separator.
    places: Option<Places>,
}

impl<'a> Splitter<'a> {
    pub(crate) fn new(text: &'a Operand, separator: &Operand) -> Self {
        let texts = text.array.as_string();
        let places = separator.is_scalar().then(|| Places::of(separator.texts()(0).as_bytes(), texts)).flatten();
        Self { text, texts, places }
    }

    /// Visits the parts of `row`, of which there is at least one. `separator` is the row's own, and is not empty.
    #[inline]
    pub(crate) fn split(&self, row: usize, separator: &str, mut visit: impl FnMut(&[u8])) {
        let row = self.text.index(row);
        let Some(places) = &self.places else {
            return self.texts.value(row).split(separator).for_each(|part| visit(part.as_bytes()));
        };
        let bytes = self.texts.value_data();
        let mut rest = nested::range(self.texts.value_offsets(), row);
        while let Some(at) = places.first(rest.start, rest.end) {
            visit(&bytes[rest.start..at]);
            rest.start = at + separator.len();
        }
        visit(&bytes[rest]);
    }
}
