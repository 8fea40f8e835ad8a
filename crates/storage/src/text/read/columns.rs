//! Parsing one field of all the rows of a chunk, straight into an Arrow array.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, BooleanBufferBuilder, NullArray};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use cursorx_core::Result;
use cursorx_core::internal::{primitive_array, text_array};
use cursorx_expr::infer::numbers::{long_float, short_float, short_scaled};
use cursorx_expr::infer::{self, NullWords, Numbers, Reading};
use cursorx_expr::spelling;

use super::lanes::{self, Lane};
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
        // A stated null word may look like a value, so with those every field takes the long way.
        macro_rules! primitive {
            ($method:ident($($shortcut:expr),*), $full:expr) => {{
                let (values, nulls) = if has_plain_nulls { self.$method($($shortcut),*, $full) } else { self.values(|_, _| None, $full) };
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
            Reading::Int(numbers) => primitive!(by_lanes(lanes::Int, lanes::Int.alone()), |text| numbers.int(text)),
            Reading::Float(numbers @ Numbers { point, .. }) => {
                let quick = |text: &[u8], len| {
                    if len <= 16 { short_float(text, len, *point) } else { None }
                        .or_else(|| long_float(text, len, *point))
                };
                primitive!(by_lanes(lanes::Float(*point), quick), |text| numbers.float(text))
            }
            Reading::Decimal(numbers, scale) => {
                primitive!(values(|text, len| short_scaled(text, len, numbers.point, *scale as usize)), |text| numbers
                    .scaled(text, *scale))
            }
            Reading::Date(None) => primitive!(by_lanes(lanes::Date, lanes::Date.alone()), spelling::parse_date),
            Reading::DateTime(None, form) => {
                let parse = |text: &[u8]| infer::datetime(None, *form, text);
                primitive!(values(|text, len| infer::datetime(None, *form, &text[..len])), parse)
            }
            Reading::Date(patterns) => primitive!(values(|_, _| None), |text| infer::date(patterns.as_ref(), text)),
            Reading::DateTime(patterns, form) => {
                primitive!(values(|_, _| None), |text| infer::datetime(patterns.as_ref(), *form, text))
            }
            Reading::Time(patterns, form) => {
                primitive!(values(|_, _| None), |text| infer::time(patterns.as_ref(), *form, text))
            }
        }
    }

    /// As [`values`](Self::values), with `lane` tried first unless the first few fields are too long for it.
    #[inline(always)]
    fn by_lanes<T: Copy + Default>(
        &mut self,
        lane: impl Lane<T>,
        quick: impl Fn(&[u8], usize) -> Option<T>,
        full: impl Fn(&[u8]) -> Option<T>,
    ) -> (Vec<T>, Option<NullBuffer>) {
        let (cells @ Cells { text, index }, column) = (self.cells, self.column);
        if index
            .column(text, column)
            .take(16)
            .filter(|cell| !cell.is_empty() && !lane.read(lanes::Field::at(text, cell.clone())).1)
            .count()
            > 8
        {
            return self.values(quick, full);
        }
        let mut missing = Missing { valid: None, rows: index.rows };
        let values = lanes::parse(cells, column, lane, |row| {
            self.value(row, index.cell(text, row, column), &quick, &full, &mut missing)
        });
        (values, missing.finish())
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
        let values = index
            .column(text, self.column)
            .enumerate()
            .map(|(row, cell)| self.value(row, cell, &quick, &full, &mut missing));
        (values.collect(), missing.finish())
    }

    #[inline(always)]
    fn value<T: Default>(
        &mut self,
        row: usize,
        cell: Range<usize>,
        quick: &impl Fn(&[u8], usize) -> Option<T>,
        full: &impl Fn(&[u8]) -> Option<T>,
        missing: &mut Missing,
    ) -> T {
        let text = self.cells.text;
        if cell.is_empty() {
            missing.note(row);
            return T::default();
        }
        // Some programs quote every field.
        let bare = without_quotes(text, cell, self.cells.index.has_quotes);
        quick(&text[bare.start..], bare.len())
            .unwrap_or_else(|| self.unusual(row, text[bare].trim_ascii(), full, missing))
    }

    #[inline(never)]
    fn unusual<T: Default>(
        &mut self,
        row: usize,
        bare: &[u8],
        full: &impl Fn(&[u8]) -> Option<T>,
        missing: &mut Missing,
    ) -> T {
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
        let Cells { text, index } = self.cells;
        let mut starts = vec![0; index.rows];
        let mut offsets = vec![0; index.rows + 1];
        let mut end = 0;
        let mut longest = 0;
        let mut any_empty = false;
        let mut any_quoted = false;
        for ((cell, start), offset) in index.column(text, self.column).zip(&mut starts).zip(&mut offsets[1..]) {
            let bare = without_quotes(text, cell.clone(), index.has_quotes);
            any_empty |= cell.start == cell.end;
            any_quoted |= bare.start != cell.start;
            end += bare.end - bare.start;
            *start = bare.start as u32;
            *offset = end as i32;
            longest = longest.max(bare.end - bare.start);
        }
        let mut bytes = match longest {
            ..=8 => copy_values::<8>(text, &starts, &offsets),
            9..=32 => copy_values::<32>(text, &starts, &offsets),
            _ => copy_values::<64>(text, &starts, &offsets),
        };
        if any_quoted && index.has_escapes {
            undouble_quotes(&mut bytes, &mut offsets, |row| {
                starts[row] as usize != index.cell(text, row, self.column).start
            });
        }
        let has_words = self.null_words.stated.is_some();
        let is_value = |row| {
            let cell = index.cell(text, row, self.column);
            !(cell.is_empty() || has_words && self.null_words.contains(text[cell].trim_ascii()))
        };
        let nulls = (any_empty || has_words).then(|| BooleanBuffer::collect_bool(index.rows, is_value).into());
        Ok(Arc::new(text_array(offsets, bytes, nulls)?))
    }
}

#[inline(always)]
fn without_quotes(text: &[u8], cell: Range<usize>, may_have_them: bool) -> Range<usize> {
    let quotes = usize::from(may_have_them && text[cell.start] == b'"' && cell.end > cell.start + 1);
    cell.start + quotes..cell.end - quotes
}

/// The values that lie at `starts`, one after another. One copy of `STEP` bytes is quicker than an exact one, and the text is padded for it.
fn copy_values<const STEP: usize>(text: &[u8], starts: &[u32], offsets: &[i32]) -> Vec<u8> {
    let total = offsets[starts.len()] as usize;
    let mut bytes = vec![0; total + STEP];
    for (&from, to) in starts.iter().zip(offsets.windows(2)) {
        let (from, len, to) = (from as usize, (to[1] - to[0]) as usize, to[0] as usize);
        if len <= STEP {
            bytes[to..to + STEP].copy_from_slice(&text[from..from + STEP]);
        } else {
            bytes[to..to + len].copy_from_slice(&text[from..from + len]);
        }
    }
    bytes.truncate(total);
    bytes
}

/// Turns each pair of quotes into one, in place, in the values that were quoted.
fn undouble_quotes(bytes: &mut Vec<u8>, offsets: &mut [i32], was_quoted: impl Fn(usize) -> bool) {
    // Everything before `read` is done, and `removed` bytes of it are gone. So are the offsets up to `row`.
    let (mut read, mut removed, mut row) = (0, 0, 0);
    while let Some(quote) = memchr::memchr(b'"', &bytes[read..]).map(|found| read + found) {
        while offsets[row + 1] as usize <= quote {
            row += 1;
            offsets[row] -= removed as i32;
        }
        bytes.copy_within(read..=quote, read - removed);
        let is_pair = usize::from(was_quoted(row) && quote + 1 < offsets[row + 1] as usize);
        read = quote + 1 + is_pair;
        removed += is_pair;
    }
    offsets[row + 1..].iter_mut().for_each(|offset| *offset -= removed as i32);
    bytes.copy_within(read.., read - removed);
    bytes.truncate(bytes.len() - removed);
}

impl Cells<'_> {
    /// The first row whose value in `column` starts as a number or a date does.
    pub fn first_numeral(&self, column: usize) -> Option<usize> {
        let start = |cell: Range<usize>| self.text[cell].iter().find(|byte| !b"\" +-.($".contains(byte));
        self.index.column(self.text, column).position(|cell| start(cell).is_some_and(u8::is_ascii_digit))
    }

    /// The value at `row` and `column`, for messages.
    pub fn show(&self, row: usize, column: usize) -> String {
        let cell = self.index.cell(self.text, row, column);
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
