//! Parsing one field of all the rows of a chunk, straight into an Arrow array.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, BooleanBufferBuilder, NullArray};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use cursorx_core::Result;
use cursorx_core::encoding::{primitive_array, text_array};
use cursorx_expr::spelling;

use super::numbers::{short_float, short_int, short_scaled};
use super::reading::{self, NullWords, Reading};
use super::scan::{Index, PADDING, unquote};

/// The rows of a chunk: their padded text and its index.
#[derive(Clone, Copy)]
pub(super) struct Cells<'a> {
    pub text: &'a [u8],
    pub index: &'a Index,
}

/// One column being parsed.
pub(super) struct Parser<'a> {
    pub cells: Cells<'a>,
    pub column: usize,
    pub null_words: &'a NullWords,
    /// Gets the rows whose values cannot be read. They come out as nulls.
    pub bad_rows: &'a mut Vec<usize>,
}

/// The rows without a value, which are rare enough to be noted one by one.
struct Missing {
    valid: Option<BooleanBufferBuilder>,
    rows: usize,
}

impl Missing {
    #[inline]
    fn note(&mut self, row: usize) {
        let all_valid = || {
            let mut valid = BooleanBufferBuilder::new(self.rows);
            valid.append_n(self.rows, true);
            valid
        };
        self.valid.get_or_insert_with(all_valid).set_bit(row, false);
    }

    fn finish(self) -> Option<NullBuffer> {
        self.valid.map(|mut valid| valid.finish().into())
    }
}

impl Parser<'_> {
    pub fn parse(mut self, how: &Reading) -> Result<ArrayRef> {
        let data_type = how.data_type();
        let has_plain_nulls = self.null_words.stated.is_none();
        macro_rules! primitive {
            ($quick:expr, $full:expr) => {{
                let (values, nulls) =
                    if has_plain_nulls { self.values($quick, $full) } else { self.values(|_, _| None, $full) };
                primitive_array(&data_type, values, nulls)
            }};
        }
        match how {
            Reading::Text => self.texts(),
            Reading::Null => {
                let cells = self.cells.index.column(self.cells.text, self.column).enumerate();
                let is_word =
                    |cell: &Range<usize>| !has_plain_nulls && self.null_words.contains(&self.cells.text[cell.clone()]);
                self.bad_rows.extend(cells.filter(|(_, cell)| !cell.is_empty() && !is_word(cell)).map(|(row, _)| row));
                Ok(Arc::new(NullArray::new(self.cells.index.rows)))
            }
            Reading::Bool => {
                let (values, nulls) = self.values(|text, len| spelling::parse_bool(&text[..len]), spelling::parse_bool);
                Ok(Arc::new(BooleanArray::new(values.into(), nulls)))
            }
            Reading::Int(numbers) => primitive!(short_int, |text| numbers.int(text)),
            Reading::Float(numbers) => {
                primitive!(|text, len| short_float(text, len, numbers.point), |text| numbers.float(text))
            }
            Reading::Decimal(numbers, scale) => {
                primitive!(|text, len| short_scaled(text, len, numbers.point, *scale as usize), |text| numbers
                    .scaled(text, *scale))
            }
            Reading::Date(None) => primitive!(|text, len| spelling::parse_date(&text[..len]), spelling::parse_date),
            Reading::DateTime(None) => {
                primitive!(|text, len| spelling::parse_datetime(&text[..len]), spelling::parse_datetime)
            }
            Reading::Date(patterns) => primitive!(|_, _| None, |text| reading::date(patterns.as_ref(), text)),
            Reading::DateTime(patterns) => primitive!(|_, _| None, |text| reading::datetime(patterns.as_ref(), text)),
            Reading::Time(patterns) => primitive!(|_, _| None, |text| reading::time(patterns.as_ref(), text)),
        }
    }

    /// `quick` is given the text from a field's start on and its length, and may pass. `full` is given the bare value.
    #[inline(always)]
    fn values<T: Default>(
        &mut self,
        quick: impl Fn(&[u8], usize) -> Option<T>,
        full: impl Fn(&[u8]) -> Option<T>,
    ) -> (Vec<T>, Option<NullBuffer>) {
        let Cells { text, index } = self.cells;
        let mut missing = Missing { valid: None, rows: index.rows };
        let values = index.column(text, self.column).enumerate().map(|(row, cell)| {
            quick(&text[cell.start..], cell.len())
                .unwrap_or_else(|| self.unusual(row, &text[cell], &full, &mut missing))
        });
        (values.collect(), missing.finish())
    }

    #[inline(never)]
    fn unusual<T: Default>(
        &mut self,
        row: usize,
        field: &[u8],
        full: &impl Fn(&[u8]) -> Option<T>,
        missing: &mut Missing,
    ) -> T {
        let bare = if let [b'"', inner @ .., b'"'] = field { inner } else { field }.trim_ascii();
        if !bare.is_empty() && !self.null_words.contains(bare) {
            match full(bare) {
                Some(value) => return value,
                None => self.bad_rows.push(row),
            }
        }
        missing.note(row);
        T::default()
    }

    fn texts(self) -> Result<ArrayRef> {
        const STEP: usize = 32;
        let Cells { text, index } = self.cells;
        let (cells, mut missing) = (index.column(text, self.column), Missing { valid: None, rows: index.rows });
        let mut bytes = vec![0; cells.clone().map(|cell| cell.len()).sum::<usize>() + STEP];
        let (mut end, has_words) = (0, self.null_words.stated.is_some());
        let ends = cells.enumerate().map(|(row, mut cell)| {
            let is_quoted =
                index.has_quotes && cell.len() > 1 && text[cell.start] == b'"' && text[cell.end - 1] == b'"';
            if cell.is_empty() || has_words && self.null_words.contains(&text[cell.clone()]) {
                missing.note(row);
                return end as i32;
            } else if index.has_escapes && is_quoted {
                let value = unquote(&text[cell]).unwrap_or_default();
                bytes[end..end + value.len()].copy_from_slice(&value);
                end += value.len();
                return end as i32;
            }
            cell = cell.start + usize::from(is_quoted)..cell.end - usize::from(is_quoted);
            // One wide copy is quicker than an exact one, and both buffers are padded for it.
            if cell.len() <= STEP {
                bytes[end..end + STEP].copy_from_slice(&text[cell.start..cell.start + STEP]);
            } else {
                bytes[end..end + cell.len()].copy_from_slice(&text[cell.clone()]);
            }
            end += cell.len();
            end as i32
        });
        let mut offsets = Vec::with_capacity(index.rows + 1);
        offsets.push(0);
        offsets.extend(ends);
        bytes.truncate(end);
        Ok(Arc::new(text_array(offsets, bytes, missing.finish())?))
    }
}

impl Cells<'_> {
    /// The value at `row` and `column`, for messages.
    pub fn show(&self, row: usize, column: usize) -> String {
        let cell = self.index.column(self.text, column).nth(row).unwrap_or_default();
        String::from_utf8_lossy(&unquote(&self.text[cell]).unwrap_or_default()).chars().take(80).collect()
    }
}

/// Each row's own text, ending in a bare newline. The text starts at `start` in `buffer`, which is not copied if it can be helped.
pub(super) fn raw_lines(buffer: Vec<u8>, start: usize, index: &Index) -> ArrayRef {
    let ends = index.bounds[..=index.rows * index.width].iter().step_by(index.width);
    let (offsets, bytes): (Vec<i32>, _) = if index.has_returns {
        let mut bytes = Vec::with_capacity(index.consumed + PADDING);
        let ends = (0..index.rows).map(|row| {
            let line = &buffer[start..][index.row(row)];
            bytes.extend_from_slice(line.strip_suffix(b"\r\n").unwrap_or(&line[..line.len() - 1]));
            bytes.push(b'\n');
            bytes.len() as i32
        });
        let offsets = std::iter::once(0).chain(ends).collect();
        bytes.extend([0; PADDING]);
        (offsets, Buffer::from(bytes))
    } else {
        (ends.map(|&end| end as i32).collect(), Buffer::from(buffer).slice(start))
    };
    Arc::new(BinaryArray::new(OffsetBuffer::new(offsets.into()), bytes, None))
}
