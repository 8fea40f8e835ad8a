//! Batches as the data of a `copy`.
//!
//! The binary format spares the server all parsing, but takes each value in exactly its column's type. So values are
//! first converted to those, without loss. If some column has a type that only the server knows, such as an enum or an
//! array, the whole load is in the text format.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, RecordBatch, StringArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float32Type, Float64Type, SchemaRef};
use bytes::BufMut;
use cursorx_core::internal::{conform, native_values};
use cursorx_core::{Error, Result, Value};
use cursorx_expr::spelling::{MICROS_PER_DAY, write_json, write_value};
use cursorx_expr::types::{self, cast_exact};

use super::values::{EPOCH_DAYS, Field};
use super::{arguments, oid};
use crate::load::{TargetTable, spelled};

/// The signature, no flags and no extension.
const BINARY_HEADER: &[u8] = b"PGCOPY\n\xFF\r\n\0\0\0\0\0\0\0\0\0";
const BINARY_TRAILER: &[u8] = &(-1_i16).to_be_bytes();

const NULL_LENGTH: i32 = -1;
const JSONB_VERSION: &[u8] = &[1];

/// A `numeric` has digits of this base, and this for a minus.
const NUMERIC_BASE: u128 = 10_000;
const NUMERIC_MINUS: u16 = 0x4000;

pub(super) struct Encoder {
    table: TargetTable,
    fields: SchemaRef,
    /// For each field its column, and the type in which that takes values. `None` leaves them to the server to parse.
    columns: Vec<(Field, Option<DataType>)>,
    is_binary: bool,
}

impl Encoder {
    pub fn new(table: &TargetTable, fields: SchemaRef, columns: Vec<Field>) -> Self {
        let types: Vec<_> =
            fields.fields().iter().zip(&columns).map(|(ours, to)| sent_type(ours.data_type(), to)).collect();
        let is_binary = types.iter().all(Option::is_some);
        Self { table: table.clone(), fields, columns: columns.into_iter().zip(types).collect(), is_binary }
    }

    pub fn format(&self) -> &'static str {
        if self.is_binary { "binary" } else { "text" }
    }

    /// The messages before the rows.
    pub fn start(&self) -> Vec<u8> {
        self.if_binary(BINARY_HEADER)
    }

    /// The messages after them.
    pub fn end(&self) -> Vec<u8> {
        self.if_binary(BINARY_TRAILER)
    }

    fn if_binary(&self, data: &[u8]) -> Vec<u8> {
        if self.is_binary { copy_data([&[0; MESSAGE_HEADER], data].concat()) } else { Vec::new() }
    }

    /// The message that holds the rows of `batch`.
    pub fn encode(&self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let batch = conform(batch, &self.fields)?;
        let converted = self.columns.iter().enumerate().map(|(at, (column, data_type))| {
            let values = batch.column(at);
            let converted = data_type.as_ref().map_or(Ok(values.clone()), |to| convert(values, to, column));
            converted.map_err(|error| self.table.misfit(self.fields.field(at).name(), error))
        });
        let arrays = converted.collect::<Result<Vec<_>>>()?;
        let mut out = Vec::with_capacity(2 * cursorx_core::internal::batch_bytes(&batch));
        out.put_bytes(0, MESSAGE_HEADER);
        if self.is_binary {
            self.put_binary(&mut out, &arrays, batch.num_rows())?;
        } else {
            self.put_text(&mut out, &arrays, batch.num_rows());
        }
        Ok(copy_data(out))
    }

    fn put_binary(&self, out: &mut Vec<u8>, arrays: &[ArrayRef], rows: usize) -> Result<()> {
        let columns = arrays.iter().zip(&self.columns).map(|(array, (column, _))| {
            let cells = Cells::new(array, column).map_err(|error| self.table.misfit(&column.name, error))?;
            Ok((cells, array.logical_nulls()))
        });
        let columns: Vec<(Cells<'_>, Option<NullBuffer>)> = columns.collect::<Result<_>>()?;
        for row in 0..rows {
            put(out, (columns.len() as i16).to_be_bytes());
            for (cells, nulls) in &columns {
                match nulls {
                    Some(nulls) if nulls.is_null(row) => put(out, NULL_LENGTH.to_be_bytes()),
                    _ => cells.put(out, row),
                }
            }
        }
        Ok(())
    }

    fn put_text(&self, out: &mut Vec<u8>, arrays: &[ArrayRef], rows: usize) {
        for row in 0..rows {
            for (array, (column, _)) in arrays.iter().zip(&self.columns) {
                match arguments::text(&Value::from_array(array, row), column.type_) {
                    Some(text) => text.bytes().for_each(|byte| put_escaped(out, byte)),
                    None => put(out, *br"\N"),
                }
                out.push(b'\t');
            }
            out.pop();
            out.push(b'\n');
        }
    }
}

/// The tag of a message and its length.
const MESSAGE_HEADER: usize = 5;

/// Fills in the header at the start of `message`.
fn copy_data(mut message: Vec<u8>) -> Vec<u8> {
    let len = (message.len() - 1) as u32;
    message[0] = b'd';
    message[1..MESSAGE_HEADER].copy_from_slice(&len.to_be_bytes());
    message
}

fn put_escaped(out: &mut Vec<u8>, byte: u8) {
    match byte {
        b'\\' => put(out, *br"\\"),
        b'\t' => put(out, *br"\t"),
        b'\n' => put(out, *br"\n"),
        b'\r' => put(out, *br"\r"),
        _ => out.push(byte),
    }
}

/// The type in which values of ours go to `column`, if we know its binary form.
fn sent_type(ours: &DataType, column: &Field) -> Option<DataType> {
    Some(match column.type_ {
        oid::BOOL => DataType::Boolean,
        oid::INT2 => DataType::Int16,
        oid::INT4 => DataType::Int32,
        oid::INT8 => DataType::Int64,
        oid::FLOAT4 => DataType::Float32,
        oid::FLOAT8 => DataType::Float64,
        oid::NUMERIC => match (column.scale(), types::canonical(ours)) {
            (Some(scale @ ..=types::MAX_DIGITS), _) | (_, DataType::Decimal128(_, scale)) => types::decimal(scale),
            (_, DataType::Int64 | DataType::Null) => types::decimal(0),
            _ => return None,
        },
        oid::DATE => DataType::Date32,
        oid::TIME => types::TIME,
        oid::TIMESTAMP | oid::TIMESTAMPTZ => types::DATETIME,
        oid::BYTEA => DataType::Binary,
        oid::TEXT | oid::VARCHAR | oid::BPCHAR | oid::JSON | oid::JSONB | oid::UUID => DataType::Utf8,
        _ => return None,
    })
}

/// `values` as the type `to`, for `column`. Only a column of floats may round them.
fn convert(values: &ArrayRef, to: &DataType, column: &Field) -> Result<ArrayRef> {
    let ours = types::canonical(values.data_type());
    Ok(match to {
        DataType::Utf8 if !types::is_text(&ours) => {
            spelled(values, if matches!(column.type_, oid::JSON | oid::JSONB) { write_json } else { write_value })
        }
        DataType::Float32 | DataType::Float64 if values.data_type() != to => {
            let floats = match cast_exact(values, &DataType::Float64) {
                Err(_) if ours.is_numeric() => cast(values, &DataType::Float64)?,
                exact => exact?,
            };
            if *to == DataType::Float32 { narrowed(&floats)? } else { floats }
        }
        DataType::Binary
            if matches!(ours, DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_)) =>
        {
            cast(values, to)?
        }
        _ => cast_exact(values, to)?,
    })
}

fn narrowed(floats: &ArrayRef) -> Result<ArrayRef> {
    let narrow = |float: f64| match float as f32 {
        real if real.is_infinite() && float.is_finite() => {
            Err(Error::usage(format!("{float:e} is too large for a real")))
        }
        real => Ok(real),
    };
    Ok(std::sync::Arc::new(floats.as_primitive::<Float64Type>().try_unary::<_, Float32Type, _>(narrow)?))
}

/// A converted column, ready to be written a row at a time.
enum Cells<'a> {
    Bool(&'a BooleanArray),
    Bytes2(ScalarBuffer<i16>),
    /// Integers, or the bits of floats.
    Bytes4(ScalarBuffer<i32>),
    Bytes8(ScalarBuffer<i64>),
    Date(ScalarBuffer<i32>),
    Timestamp(ScalarBuffer<i64>),
    Numeric(ScalarBuffer<i128>, i8),
    /// With what goes before each.
    Text(&'a StringArray, &'static [u8]),
    Bytea(&'a BinaryArray),
    Uuid(Vec<u128>),
}

impl<'a> Cells<'a> {
    fn new(array: &'a ArrayRef, column: &Field) -> Result<Self> {
        Ok(match array.data_type() {
            DataType::Boolean => Self::Bool(array.as_boolean()),
            DataType::Int16 => Self::Bytes2(native_values(array)),
            DataType::Int32 | DataType::Float32 => Self::Bytes4(native_values(array)),
            DataType::Date32 => Self::Date(native_values(array)),
            DataType::Timestamp(..) => Self::Timestamp(native_values(array)),
            DataType::Decimal128(_, scale) => Self::Numeric(native_values(array), *scale),
            DataType::Binary => Self::Bytea(array.as_binary()),
            DataType::Utf8 if column.type_ == oid::UUID => {
                let uuids = array.as_string::<i32>().iter().map(|text| text.map_or(Ok(0), parse_uuid));
                Self::Uuid(uuids.collect::<Result<_>>()?)
            }
            DataType::Utf8 => {
                Self::Text(array.as_string(), if column.type_ == oid::JSONB { JSONB_VERSION } else { &[] })
            }
            _ => Self::Bytes8(native_values(array)),
        })
    }

    /// Writes the length of the value in `row`, and the value.
    #[inline(always)]
    fn put(&self, out: &mut Vec<u8>, row: usize) {
        const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * MICROS_PER_DAY;
        match self {
            Self::Bool(values) => put_value(out, [u8::from(values.value(row))]),
            Self::Bytes2(values) => put_value(out, values[row].to_be_bytes()),
            Self::Bytes4(values) => put_value(out, values[row].to_be_bytes()),
            Self::Bytes8(values) => put_value(out, values[row].to_be_bytes()),
            // The least value would mean minus infinity. The server refuses the one above it, as it does all so far off.
            Self::Date(days) => put_value(out, days[row].saturating_sub(EPOCH_DAYS).max(i32::MIN + 1).to_be_bytes()),
            Self::Timestamp(micros) => {
                put_value(out, micros[row].saturating_sub(EPOCH_MICROS).max(i64::MIN + 1).to_be_bytes())
            }
            Self::Numeric(values, scale) => put_numeric(out, values[row], *scale as u32),
            Self::Text(texts, prefix) => put_bytes(out, prefix, texts.value(row).as_bytes()),
            Self::Bytea(values) => put_bytes(out, &[], values.value(row)),
            Self::Uuid(values) => put_value(out, values[row].to_be_bytes()),
        }
    }
}

fn parse_uuid(text: &str) -> Result<u128> {
    let digits =
        text.trim_matches(['{', '}']).chars().filter(|letter| *letter != '-').map(|letter| letter.to_digit(16));
    let uuid = digits.clone().try_fold(0, |uuid: u128, digit| Some(uuid << 4 | u128::from(digit?)));
    uuid.filter(|_| digits.count() == 32).ok_or_else(|| Error::usage(format!("{text:.80?} is not a UUID")))
}

#[inline(always)]
fn put<const N: usize>(out: &mut Vec<u8>, bytes: [u8; N]) {
    out.extend_from_slice(&bytes);
}

#[inline(always)]
fn put_value<const N: usize>(out: &mut Vec<u8>, value: [u8; N]) {
    put(out, (N as i32).to_be_bytes());
    put(out, value);
}

#[inline(always)]
fn put_bytes(out: &mut Vec<u8>, prefix: &[u8], bytes: &[u8]) {
    put(out, ((prefix.len() + bytes.len()) as i32).to_be_bytes());
    out.extend(prefix);
    out.extend_from_slice(bytes);
}

/// A `numeric` is its count of digits, the weight of the first, its sign, its scale and the digits, all of 16 bits.
fn put_numeric(out: &mut Vec<u8>, value: i128, scale: u32) {
    // From the least significant. The point lies between two digits, so the last is padded with zeros.
    let mut digits = [0_u16; 11];
    let mut count = 0;
    let mut rest = value.unsigned_abs();
    if !scale.is_multiple_of(4) {
        let last = 10_u128.pow(scale % 4);
        digits[0] = (rest % last * (NUMERIC_BASE / last)) as u16;
        count = 1;
        rest /= last;
    }
    while rest > 0 {
        digits[count] = (rest % NUMERIC_BASE) as u16;
        count += 1;
        rest /= NUMERIC_BASE;
    }
    let weight = count as i16 - scale.div_ceil(4) as i16 - 1;
    let header = [count as u16, weight as u16, if value < 0 { NUMERIC_MINUS } else { 0 }, scale as u16];
    put(out, (2 * (header.len() + count) as i32).to_be_bytes());
    header.iter().chain(digits[..count].iter().rev()).for_each(|word| put(out, word.to_be_bytes()));
}
