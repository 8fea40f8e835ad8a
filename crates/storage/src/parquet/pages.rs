//! The bodies of the pages that we write: plain values or dictionary keys, after their definition levels.

use std::sync::Arc;

use arrow::array::{Array, AsArray, StringArray};
use arrow::datatypes::{DataType, Decimal128Type, TimeUnit};
use cursorx_core::internal::native_values;

use super::bits;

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
