//! The types that a plain Parquet file is written with: those that its fields came with, as far as it has them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Field, Int32Type, Int64Type, TimeUnit};
use cursorx_core::Result;
use cursorx_core::internal::concat_columns;
use cursorx_expr::{original, types};

use super::annotations::is_interval;
use super::interval;
use super::pages::Physical;

/// `field` as the footer declares it. Parquet has no seconds, no dates in milliseconds, no runs and no negative scale.
pub(super) fn declared(field: &Field) -> Field {
    fn nearest(field: &Field) -> Field {
        use DataType::*;
        field.clone().with_data_type(match field.data_type() {
            Timestamp(TimeUnit::Second, zone) => Timestamp(TimeUnit::Millisecond, zone.clone()),
            Time32(TimeUnit::Second) => Time32(TimeUnit::Millisecond),
            Date64 => Date32,
            RunEndEncoded(..) => return nearest(&original::without_encodings(field)),
            Dictionary(_, values) if !matches!(types::canonical(values), Utf8 | Binary) => {
                return nearest(&original::without_encodings(field));
            }
            own @ (Decimal32(_, ..0) | Decimal64(_, ..0) | Decimal128(_, ..0) | Decimal256(_, ..0)) => {
                types::canonical(own)
            }
            other => types::map_members(other, &nearest),
        })
    }
    match original::restored(field) {
        own if is_interval(&own) && *own.data_type() == interval::record_type() => {
            own.with_data_type(interval::BYTES_TYPE)
        }
        own => nearest(&own),
    }
}

/// `field` as it is encoded: the plainest type that lies in the file as the [`declared`] one does.
pub(super) fn encoded(field: &Field) -> Field {
    fn plainest(field: &Field) -> Field {
        use DataType::*;
        field.clone().with_data_type(match field.data_type() {
            LargeUtf8 | Utf8View => Utf8,
            LargeBinary | BinaryView => Binary,
            &(Decimal32(digits, scale) | Decimal64(digits, scale)) => Decimal128(digits, scale),
            other => types::map_members(other, &plainest),
        })
    }
    plainest(&original::without_encodings(&declared(field)))
}

/// The `parts` of a column as one array of the type of its [`encoded`] `field`.
pub(super) fn column(field: &Field, parts: &[&ArrayRef]) -> Result<ArrayRef> {
    let is_record_of_interval = *field.data_type() == interval::BYTES_TYPE && parts[0].data_type().is_nested();
    let data_type = if is_record_of_interval { &interval::record_type() } else { field.data_type() };
    let whole = types::cast_exact(&concat_columns(data_type, parts.iter().copied())?, data_type)?;
    if is_record_of_interval { interval::to_bytes(whole.as_struct()) } else { Ok(whole) }
}

/// A `column` of an [`encoded`] type at the width of its `physical` values.
pub(super) fn at_physical_width(column: ArrayRef, physical: Physical) -> Result<ArrayRef> {
    Ok(match (column.as_primitive_opt::<Decimal128Type>(), physical) {
        (Some(digits), Physical::Bits32) => Arc::new(digits.unary::<_, Int32Type>(|digits| digits as i32)),
        (Some(digits), Physical::Bits64) => Arc::new(digits.unary::<_, Int64Type>(|digits| digits as i64)),
        _ if matches!(column.data_type().primitive_width(), Some(1 | 2)) => cast(&column, &DataType::Int32)?,
        _ => column,
    })
}
