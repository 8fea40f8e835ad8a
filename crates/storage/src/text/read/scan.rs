//! The fast scanner: an index of where each field ends, 64 bytes a step.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

use super::splitter::Syntax;

/// Zeros that follow the text of a chunk, so that it can be read in whole blocks and words.
pub(super) const PADDING: usize = 64;

/// Where the fields of some rows lie in their text.
#[derive(Default)]
pub(super) struct Index {
    /// A leading zero, then for each field of each row the position after its separator or newline. It may hold more.
    pub bounds: Vec<u32>,
    pub width: usize,
    pub rows: usize,
    /// How many bytes and lines of the chunk the rows took. The rest is a row that is still inside quotes.
    pub consumed: usize,
    pub lines: u64,
    pub has_quotes: bool,
    /// Whether some quoted field holds a doubled quote.
    pub has_escapes: bool,
    /// Whether some row ends in a carriage return before its newline.
    pub has_returns: bool,
}

impl Index {
    /// The text of `row`, with its newline.
    pub fn row(&self, row: usize) -> Range<usize> {
        self.bounds[row * self.width] as usize..self.bounds[(row + 1) * self.width] as usize
    }

    /// Where the field at `row` and `column` lies, quotes included.
    #[inline(always)]
    pub fn cell(&self, text: &[u8], row: usize, column: usize) -> Range<usize> {
        self.between(text, &self.bounds[row * self.width + column..][..2], column)
    }

    /// The same for each row.
    #[inline(always)]
    pub fn column<'a>(
        &'a self,
        text: &'a [u8],
        column: usize,
    ) -> impl ExactSizeIterator<Item = Range<usize>> + Clone + 'a {
        let bounds = self.bounds.get(column..=self.rows * self.width).unwrap_or_default();
        (0..self.rows).map(move |row| self.between(text, &bounds[row * self.width..][..2], column))
    }

    #[inline(always)]
    fn between(&self, text: &[u8], bounds: &[u32], column: usize) -> Range<usize> {
        let (start, end) = (bounds[0] as usize, bounds[1] as usize - 1);
        let may_end_in_return = self.has_returns && column + 1 == self.width;
        start..end - usize::from(may_end_in_return && end > start && text[end - 1] == b'\r')
    }
}

/// The value of a field as it stands in the text: `None` if it is empty and not quoted.
pub(super) fn unquote(field: &[u8]) -> Option<Cow<'_, [u8]>> {
    let [b'"', inner @ .., b'"'] = field else { return (!field.is_empty()).then_some(field.into()) };
    if !inner.contains(&b'"') {
        return Some(inner.into());
    }
    let mut after_quote = false;
    let once = inner.iter().filter(|&&byte| {
        after_quote = byte == b'"' && !after_quote;
        byte != b'"' || after_quote
    });
    Some(once.copied().collect())
}

/// Whether [`scan`] can index `text`, which it has then done, and it is UTF-8.
pub(super) fn is_regular(text: &[u8], syntax: &Syntax, index: &mut Index) -> bool {
    syntax.is_standard_for(text)
        && matches!(syntax.separator[..], [separator] if scan(text, separator, index))
        && simdutf8::basic::from_utf8(text).is_ok()
}

/// Indexes `text`, which is whole lines and then [`PADDING`]. False if some row is not regular: one with another
/// number of fields than `index.width`, or with text after a closing quote.
fn scan(text: &[u8], separator: u8, index: &mut Index) -> bool {
    let len = text.len() - PADDING;
    let found = dispatch!(Level::new(), simd => find_bounds(simd, &text[..len.next_multiple_of(64)], separator, &mut index.bounds));
    let rows = found.rows;
    let width = index.width;
    // Bounds after the last row's can only be those of a row that is still open.
    if found.has_text_after_quote || found.bounds < rows * width {
        return false;
    }
    let mut is_regular = true;
    let mut has_returns = false;
    for &end in index.bounds[..=rows * width].iter().step_by(width).skip(1) {
        is_regular &= text[end as usize - 1] == b'\n';
        has_returns |= text[(end as usize).saturating_sub(2)] == b'\r';
    }
    index.consumed = index.bounds[rows * width] as usize;
    let open_lines = memchr::memchr_iter(b'\n', &text[index.consumed..len]).count();
    index.rows = rows;
    index.lines = (found.lines - open_lines) as u64;
    index.has_returns = has_returns;
    index.has_quotes = found.has_quotes;
    index.has_escapes = found.has_escapes;
    is_regular
}

#[derive(Default)]
struct Found {
    bounds: usize,
    /// Newlines outside quotes, and all newlines.
    rows: usize,
    lines: usize,
    has_quotes: bool,
    has_escapes: bool,
    has_text_after_quote: bool,
}

#[inline(always)]
fn find_bounds<S: Simd>(simd: S, text: &[u8], separator: u8, bounds: &mut Vec<u32>) -> Found {
    const STRETCH: usize = 4096;
    let mut found = Found::default();
    // What the previous block hands on: all ones inside quotes, and a bit each for its last byte.
    let (mut in_quotes, mut after_bound, mut after_closing, mut after_return) = (0u64, 1, 0, 0);
    let (mut escapes, mut trailers) = (0, 0);
    let mut count = 1;
    for (stretch, base) in text.chunks(STRETCH).zip((1..).step_by(STRETCH)) {
        if bounds.len() < count + STRETCH + 64 {
            bounds.resize(count + 2 * STRETCH, 0);
        }
        let bounds = &mut bounds[..];
        for (block, base) in stretch.as_chunks::<64>().0.iter().zip((base..).step_by(64)) {
            let block = u8x64::load_array_ref(simd, block);
            let (separators, newlines, mut quotes) = (
                block.simd_eq(separator).to_bitmask(),
                block.simd_eq(b'\n').to_bitmask(),
                block.simd_eq(b'"').to_bitmask(),
            );
            let mut quoted = 0;
            // Once a chunk has shown quotes, taking this branch every time is cheaper than mispredicting it.
            found.has_quotes |= quotes != 0;
            if found.has_quotes {
                let follows_bound = (separators | newlines) << 1 | after_bound;
                let (opening, closing, follows_closing) = loop {
                    quoted = prefix_xor(quotes) ^ in_quotes;
                    let (opening, closing) = (quotes & quoted, quotes & !quoted);
                    let follows_closing = closing << 1 | after_closing;
                    // A quote in the middle of an unquoted field is a plain character. Only the first is known to be such.
                    match opening & !(follows_bound | follows_closing) {
                        0 => break (opening, closing, follows_closing),
                        plain => quotes ^= plain & plain.wrapping_neg(),
                    }
                };
                escapes |= opening & follows_closing;
                let returns = follows_closing & block.simd_eq(b'\r').to_bitmask();
                trailers |= follows_closing & !(separators | newlines | quotes | returns)
                    | (returns << 1 | after_return) & !newlines;
                after_return = returns >> 63;
                (in_quotes, after_closing) = (((quoted as i64) >> 63) as u64, closing >> 63);
            }
            after_bound = (separators | newlines) >> 63;
            found.lines += newlines.count_ones() as usize;
            found.rows += (newlines & !quoted).count_ones() as usize;
            let ends = (separators | newlines) & !quoted;
            write_positions(simd, ends, base, bounds[count..].first_chunk_mut().expect("there is room for a stretch"));
            count += ends.count_ones() as usize;
        }
    }
    bounds.resize(bounds.len().max(1), 0);
    Found { bounds: count - 1, has_escapes: escapes != 0, has_text_after_quote: trailers != 0, ..found }
}

/// Each bit becomes the parity of the bits up to it: set from an opening quote up to its closing one.
#[inline(always)]
fn prefix_xor(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ bits << shift)
}

/// Writes `base` plus the position of each set bit. It writes in fixed steps, so more than that may be overwritten.
#[inline(always)]
fn write_positions<S: Simd>(simd: S, mut bits: u64, base: u32, out: &mut [u32; 64]) {
    let count = bits.count_ones() as usize;
    #[cfg(target_arch = "x86_64")]
    if simd.level().as_avx512().is_some() {
        let positions = u8x64::from_fn(simd, |lane| lane as u8)
            .compress(fearless_simd::mask8x64::from_bitmask(simd, bits))
            .to_array();
        for step in 0..4 {
            (16 * step..16 * step + 16).for_each(|at| out[at] = base + u32::from(positions[at]));
            if count <= 16 * step + 16 {
                break;
            }
        }
        return;
    }
    let _ = simd;
    for (step, out) in out.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        for slot in out {
            *slot = base + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
        if count <= 8 * step + 8 {
            break;
        }
    }
}
