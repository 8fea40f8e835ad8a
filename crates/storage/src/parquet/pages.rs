//! The bodies of the pages that we write: plain values or dictionary keys, after their definition levels.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{ArrowNativeType, DataType, Decimal128Type, TimeUnit};
use cursorx_core::Result;
use cursorx_core::internal::{native_values, primitive_array};

use super::bits;
use crate::stored::{distinct, distinct_texts};

/// A dictionary pays if each of its values stands for this many rows.
const ROWS_PER_VALUE: usize = 4;

/// How the values of a flat column lie in a page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Physical {
    Bool,
    Bits32,
    Bits64,
    /// Sixteen bytes, big-endian.
    Decimal,
    Text,
}

impl Physical {
    /// `None` for the types that we leave to the `parquet` crate.
    pub fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        Some(match data_type {
            Boolean => Self::Bool,
            Null | Date32 => Self::Bits32,
            Int64 | Float64 | Timestamp(TimeUnit::Microsecond, _) | Time64(TimeUnit::Microsecond) => Self::Bits64,
            Decimal128(38, _) => Self::Decimal,
            Utf8 => Self::Text,
            _ => return None,
        })
    }

    /// The distinct `values`, none of which is null, and each one's place among them, if a dictionary pays.
    pub fn dictionary(self, values: &ArrayRef) -> Result<Option<(ArrayRef, Vec<u16>)>> {
        fn of<T: ArrowNativeType + Eq + std::hash::Hash>(
            values: &ArrayRef,
            most: usize,
        ) -> Result<Option<(ArrayRef, Vec<u16>)>> {
            let Some((found, places)) = distinct(native_values::<T>(values).iter().copied(), most) else {
                return Ok(None);
            };
            Ok(Some((primitive_array(values.data_type(), found, None)?, places)))
        }
        let most = values.len().div_ceil(ROWS_PER_VALUE);
        match self {
            _ if values.is_empty() => Ok(None),
            Self::Bool => Ok(None),
            Self::Bits32 => of::<i32>(values, most),
            Self::Bits64 => of::<i64>(values, most),
            Self::Decimal => of::<i128>(values, most),
            Self::Text => Ok(distinct_texts(values.as_string(), most)),
        }
    }

    /// Writes `values`, none of which is null, in the plain encoding.
    pub fn put_plain(self, out: &mut Vec<u8>, values: &Arc<dyn Array>) {
        match self {
            _ if values.is_empty() => {}
            Self::Bool => out.extend_from_slice(&values.as_boolean().values().sliced()[..values.len().div_ceil(8)]),
            Self::Bits32 => out.extend_from_slice(native_values::<i32>(values).inner()),
            Self::Bits64 => out.extend_from_slice(native_values::<i64>(values).inner()),
            Self::Decimal => out.extend(
                values.as_primitive::<Decimal128Type>().values().iter().flat_map(|digits| digits.to_be_bytes()),
            ),
            Self::Text => {
                for text in values.as_string::<i32>().iter().flatten() {
                    out.extend_from_slice(&(text.len() as u32).to_le_bytes());
                    out.extend_from_slice(text.as_bytes());
                }
            }
        }
    }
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
