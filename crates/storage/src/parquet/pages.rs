//! The bodies of the pages that we write: plain values or dictionary keys, after their definition levels.

use std::sync::Arc;

use arrow::array::{Array, AsArray, StringArray};
use arrow::datatypes::{DataType, Decimal128Type, TimeUnit};
use cursorx_core::internal::native_values;
use parquet::basic::Type;
use parquet::schema::types::ColumnDescriptor;

use super::bits;

/// How the values of a flat column lie in a page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Physical {
    Bool,
    Bits32,
    Bits64,
    /// So many bytes, big-endian.
    Decimal(usize),
    Text,
}

impl Physical {
    /// That of a type in a ctx. `None` for those that we leave to the `parquet` crate, which its format fixes.
    pub fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        Some(match data_type {
            Boolean => Self::Bool,
            Null | Date32 => Self::Bits32,
            Int64 | Float64 | Timestamp(TimeUnit::Microsecond, _) | Time64(TimeUnit::Microsecond) => Self::Bits64,
            Decimal128(38, _) => Self::Decimal(size_of::<i128>()),
            Utf8 => Self::Text,
            _ => return None,
        })
    }

    /// That of a `column` of `data_type` in a plain Parquet file.
    pub fn of_column(column: &ColumnDescriptor, data_type: &DataType) -> Option<Self> {
        match (column.physical_type(), data_type) {
            _ if data_type.is_nested() => None,
            (_, DataType::Decimal256(..)) => None,
            (Type::INT32 | Type::FLOAT, _) => Some(Self::Bits32),
            (Type::INT64, _) => Some(Self::Bits64),
            (_, DataType::Decimal128(..)) => Some(Self::Decimal(column.type_length() as usize)),
            _ => Self::of(data_type),
        }
    }

    /// Writes `values`, none of which is null, in the plain encoding.
    pub fn put_plain(self, out: &mut Vec<u8>, values: &Arc<dyn Array>) {
        match self {
            _ if values.is_empty() => {}
            Self::Bool => out.extend_from_slice(&values.as_boolean().values().sliced()[..values.len().div_ceil(8)]),
            Self::Bits32 => out.extend_from_slice(native_values::<i32>(values).inner()),
            Self::Bits64 => out.extend_from_slice(native_values::<i64>(values).inner()),
            Self::Decimal(16) => out.extend(
                values.as_primitive::<Decimal128Type>().values().iter().flat_map(|digits| digits.to_be_bytes()),
            ),
            Self::Decimal(width) => {
                for digits in values.as_primitive::<Decimal128Type>().values() {
                    out.extend_from_slice(&digits.to_be_bytes()[size_of::<i128>() - width..]);
                }
            }
            Self::Text => put_texts(out, values.as_string()),
        }
    }
}

fn put_texts(out: &mut Vec<u8>, texts: &StringArray) {
    /// A copy of this fixed size needs no call, and covers most values.
    const SHORT: usize = 32;
    let (offsets, bytes) = (texts.value_offsets(), texts.value_data());
    let mut at = out.len();
    out.resize(at + size_of::<u32>() * texts.len() + (offsets[texts.len()] - offsets[0]) as usize + SHORT, 0);
    for &[start, end] in offsets.array_windows() {
        let (text, len) = (&bytes[start as usize..], (end - start) as usize);
        let (length, room) = out[at..].split_at_mut(size_of::<u32>());
        length.copy_from_slice(&(len as u32).to_le_bytes());
        match text.first_chunk::<SHORT>().filter(|_| len <= SHORT) {
            Some(padded) => room[..SHORT].copy_from_slice(padded),
            None => room[..len].copy_from_slice(&text[..len]),
        }
        at += size_of::<u32>() + len;
    }
    out.truncate(at);
}

/// Writes which of the `rows` are not null, after the length of that.
pub(super) fn put_levels(out: &mut Vec<u8>, rows: &dyn Array) {
    let mut levels = Vec::new();
    match rows.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
        None => bits::put_ones(&mut levels, rows.len()),
        Some(nulls) => {
            bits::put_packed_header(&mut levels, rows.len());
            levels.extend_from_slice(&nulls.inner().sliced()[..rows.len().div_ceil(8)]);
        }
    }
    out.extend((levels.len() as u32).to_le_bytes().iter().chain(&levels));
}

/// The bits that a key into a dictionary of so many `values` takes.
pub(super) fn key_width(values: usize) -> u8 {
    values.max(2).next_power_of_two().ilog2() as u8
}

pub(super) fn put_keys(out: &mut Vec<u8>, keys: &[u16], dictionary_values: usize) {
    out.push(key_width(dictionary_values));
    bits::put_packed_header(out, keys.len());
    bits::pack(out, keys, key_width(dictionary_values));
}
