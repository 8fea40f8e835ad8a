//! Printing a batch as delimited text or as JSON.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::TimeUnit;
use arrow::datatypes::{DataType, Fields, Schema};
use cursorx_core::internal::LINE;
use cursorx_core::internal::{Texts, native_values};
use cursorx_core::{Error, Result};
use cursorx_expr::types::TimeForm;
use cursorx_expr::{spelling, types};

pub(super) enum Printer {
    Delimited(Style),
    JsonLines,
    /// Objects with [`BETWEEN_OBJECTS`] between them, and nothing around.
    JsonArray,
}

pub(super) const BETWEEN_OBJECTS: &[u8] = b",\n";

/// How delimited text is spelled.
pub(super) struct Style {
    pub separator: Vec<u8>,
    pub is_crlf: bool,
    pub has_decimal_comma: bool,
}

impl Style {
    pub fn newline(&self) -> &'static [u8] {
        if self.is_crlf { b"\r\n" } else { b"\n" }
    }
}

/// The names and types of the columns of delimited text: a record's members are `F.G`.
pub(crate) fn columns(schema: &Schema) -> Vec<(String, &DataType)> {
    fn add<'a>(fields: &'a Fields, prefix: &str, columns: &mut Vec<(String, &'a DataType)>) {
        for field in fields {
            match field.data_type() {
                DataType::Struct(members) => add(members, &format!("{prefix}{}.", field.name()), columns),
                other => columns.push((format!("{prefix}{}", field.name()), other)),
            }
        }
    }
    let mut columns = Vec::new();
    add(schema.fields(), "", &mut columns);
    columns
}

/// Adds `column` to `columns`, or its members if it holds records.
pub(crate) fn flatten(column: &ArrayRef, columns: &mut Vec<ArrayRef>) -> Result<()> {
    let Some(record) = column.as_struct_opt() else {
        columns.push(column.clone());
        return Ok(());
    };
    (0..record.num_columns()).try_for_each(|at| flatten(&types::member_column(record, at)?, columns))
}

/// Writes `text` between quotes, with its own doubled.
pub(crate) fn write_quoted(out: &mut Vec<u8>, text: &[u8]) {
    let mut start = 0;
    out.push(b'"');
    for quote in memchr::memchr_iter(b'"', text) {
        out.extend_from_slice(&text[start..=quote]);
        start = quote;
    }
    out.extend_from_slice(&text[start..]);
    out.push(b'"');
}

/// Whether any of `text` could be taken for the end of a field. Any byte of a longer separator counts, lest two values spell it together.
fn has_special(text: &[u8], separator: &[u8]) -> bool {
    let quote = if keeps_quotes_plain(separator) { b'\n' } else { b'"' };
    let is_special =
        |byte: u8, separator: u8| (byte == separator) | (byte == quote) | (byte == b'\n') | (byte == b'\r');
    text.starts_with(b"\"")
        || separator.iter().any(|&separator| text.iter().fold(false, |any, &byte| any | is_special(byte, separator)))
}

/// Whether a quote inside a value is written as it is. Many readers of tab files know no quoting, and none needs it there.
fn keeps_quotes_plain(separator: &[u8]) -> bool {
    separator == b"\t"
}

fn write_text(out: &mut Vec<u8>, text: &[u8], separator: &[u8]) {
    if text.is_empty() || has_special(text, separator) { write_quoted(out, text) } else { out.extend_from_slice(text) }
}

/// A column, ready to be printed a row at a time.
enum Cells<'a> {
    Int(ScalarBuffer<i64>),
    Float(ScalarBuffer<f64>),
    Decimal(ScalarBuffer<i128>, i8),
    Date(ScalarBuffer<i32>),
    DateTime(ScalarBuffer<i64>, TimeForm),
    /// With the values that need quotes, if any do.
    Text(Texts<'a>, Vec<bool>),
    /// Raw lines, which stand for the first fields.
    Lines(Texts<'a>),
    WithDecimalComma(&'a dyn Array),
    Other(&'a dyn Array),
}

impl<'a> Cells<'a> {
    fn of(column: &'a dyn Array, style: &Style) -> Self {
        let separator = &style.separator[..];
        // A separator that numbers or dates may hold sends them the slow way, through a check of their text.
        let is_safe = separator.iter().all(|byte| !byte.is_ascii_alphanumeric() && !b"+-.: ".contains(byte));
        match (column.data_type(), Texts::of(column)) {
            (data_type, Some(texts)) if types::is_text(data_type) => {
                Self::Text(texts, needing_quotes(column, separator))
            }
            (data_type, _) if style.has_decimal_comma && data_type.is_numeric() => Self::WithDecimalComma(column),
            (DataType::Int64, _) if is_safe => Self::Int(native_values(column)),
            (DataType::Float64, _) if is_safe => Self::Float(native_values(column)),
            (DataType::Decimal128(_, scale), _) if is_safe => Self::Decimal(native_values(column), *scale),
            (DataType::Date32, _) if is_safe => Self::Date(native_values(column)),
            (data_type @ DataType::Timestamp(TimeUnit::Microsecond | TimeUnit::Nanosecond, _), _) if is_safe => {
                Self::DateTime(native_values(column), TimeForm::of(data_type))
            }
            _ => Self::Other(column),
        }
    }

    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>, row: usize, separator: &[u8]) {
        match self {
            Self::Int(values) => spelling::write_int(out, values[row]),
            Self::Float(values) => spelling::write_float(out, values[row]),
            Self::Decimal(values, scale) => spelling::write_decimal(out, values[row], *scale),
            Self::Date(values) => spelling::write_date(out, values[row]),
            Self::DateTime(values, form) => form.moment(values[row]).write(out),
            Self::Text(texts, quoted) => {
                let (text, len) = texts.get_padded(row).unwrap_or_default();
                match text.first_chunk::<32>() {
                    _ if len == 0 || quoted.get(row) == Some(&true) => write_quoted(out, &text[..len]),
                    // One wide copy is quicker than an exact one.
                    Some(wide) if len <= wide.len() => {
                        out.extend_from_slice(wide);
                        out.truncate(out.len() - wide.len() + len);
                    }
                    _ => out.extend_from_slice(&text[..len]),
                }
            }
            Self::Lines(lines) => {
                out.extend_from_slice(lines.get(row).and_then(<[u8]>::split_last).map_or(&[], |(_, line)| line))
            }
            Self::WithDecimalComma(column) | Self::Other(column) => {
                let start = out.len();
                spelling::write_value(out, *column, row);
                if matches!(self, Self::WithDecimalComma(_)) {
                    out[start..].iter_mut().filter(|byte| **byte == b'.').for_each(|point| *point = b',');
                }
                if has_special(&out[start..], separator) {
                    let text = out.split_off(start);
                    write_quoted(out, &text);
                }
            }
        }
    }
}

/// Which values of a text column hold a special byte; empty if none does. One search goes over all their bytes.
fn needing_quotes(column: &dyn Array, separator: &[u8]) -> Vec<bool> {
    let Some(plain) = column.as_string_opt::<i32>() else {
        let texts = Texts::of(column);
        let dictionary = column.as_any_dictionary().values();
        if dictionary.len() <= column.len() && needing_quotes(dictionary, separator).is_empty() {
            return Vec::new();
        }
        return (0..column.len())
            .map(|row| texts.and_then(|texts| texts.get(row)).is_some_and(|text| has_special(text, separator)))
            .collect();
    };
    let (offsets, mut quoted) = (plain.value_offsets(), Vec::new());
    let (start, end) = (offsets[0] as usize, offsets[column.len()] as usize);
    let text = &plain.value_data()[start..end];
    let mut mark = |found: &mut dyn Iterator<Item = usize>| {
        let mut row = 0;
        for at in found {
            quoted.resize(column.len(), false);
            while offsets[row + 1] as usize <= start + at {
                row += 1;
            }
            quoted[row] = true;
        }
    };
    let starts_value = |at: usize| offsets.binary_search(&((start + at) as i32)).is_ok();
    let is_plain = |at: usize| text[at] == b'"' && keeps_quotes_plain(separator) && !starts_value(at);
    mark(&mut memchr::memchr3_iter(b'"', b'\n', b'\r', text).filter(|&at| !is_plain(at)));
    separator.iter().for_each(|&byte| mark(&mut memchr::memchr_iter(byte, text)));
    quoted
}

impl Printer {
    pub fn print_header(&self, names: &[String], out: &mut Vec<u8>) {
        let Self::Delimited(style @ Style { separator, .. }) = self else { return };
        for (at, name) in names.iter().enumerate() {
            write_text(out, name.as_bytes(), separator);
            out.extend_from_slice(if at + 1 == names.len() { style.newline() } else { separator });
        }
    }

    /// The text of `batch`: in `out`, or its own raw lines if they are all that it has.
    pub fn print(&self, batch: &RecordBatch, buffer: impl FnOnce() -> Vec<u8>) -> Result<Buffer> {
        let Self::Delimited(style @ Style { separator, .. }) = self else {
            let mut out = buffer();
            if matches!(self, Self::JsonLines) {
                print_json(batch, b"\n", &mut out);
            } else {
                print_json(batch, BETWEEN_OBJECTS, &mut out);
                out.truncate(out.len().saturating_sub(BETWEEN_OBJECTS.len()));
            }
            return Ok(out.into());
        };
        let has_lines = batch.schema_ref().fields().last().is_some_and(|field| field.name() == LINE);
        let (own, lines) = batch.columns().split_at(batch.num_columns() - usize::from(has_lines));
        let mut columns = Vec::new();
        own.iter().try_for_each(|column| flatten(column, &mut columns))?;
        if let ([], [lines]) = (&columns[..], lines) {
            let lines = lines.as_binary::<i32>();
            let [start, end] = [0, lines.len()].map(|row| lines.value_offsets()[row] as usize);
            return Ok(lines.values().slice_with_length(start, end - start));
        } else if columns.is_empty() && batch.num_rows() > 0 {
            return Err(Error::usage("rows without fields cannot be written as text"));
        }
        let lines = lines.iter().filter_map(|lines| Some((Cells::Lines(Texts::of(lines)?), None)));
        let nulls = |column: &ArrayRef| column.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let cells: Vec<(Cells<'_>, Option<NullBuffer>)> =
            lines.chain(columns.iter().map(|column| (Cells::of(column, style), nulls(column)))).collect();
        let mut text = buffer();
        let out = &mut text;
        for row in 0..batch.num_rows() {
            for (cells, nulls) in &cells {
                if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                    cells.write(out, row, separator);
                }
                match separator[..] {
                    [byte] => out.push(byte),
                    _ => out.extend_from_slice(separator),
                }
            }
            out.truncate(out.len() - separator.len());
            if style.is_crlf {
                out.push(b'\r');
            }
            out.push(b'\n');
        }
        Ok(text.into())
    }
}

fn print_json(batch: &RecordBatch, after_each: &[u8], out: &mut Vec<u8>) {
    let keys = batch.schema_ref().fields().iter().enumerate().map(|(at, field)| {
        let mut key = if at == 0 { Vec::new() } else { vec![b','] };
        spelling::write_json_text(&mut key, field.name());
        key.push(b':');
        key
    });
    let keys: Vec<_> = keys.collect();
    for row in 0..batch.num_rows() {
        out.push(b'{');
        for (key, column) in keys.iter().zip(batch.columns()) {
            out.extend_from_slice(key);
            spelling::write_json(out, column, row);
        }
        out.push(b'}');
        out.extend_from_slice(after_each);
    }
}
