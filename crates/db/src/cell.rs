//! One value as a database gives it, and the types that can hold it unchanged.

use std::borrow::Cow;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use cursorx_core::Value;
use cursorx_expr::spelling::{Moment, parse_date, parse_decimal};
use cursorx_expr::types::{MAX_DIGITS, TimeForm};

/// Integers up to this size are floats too.
const EXACT_IN_A_FLOAT: u64 = 1 << f64::MANTISSA_DIGITS;

#[derive(Clone, Debug)]
pub(crate) enum Cell<'a> {
    Null,
    /// Also a boolean, as 0 or 1.
    Int(i64),
    Float(f64),
    Text(Cow<'a, str>),
    /// Text that is not UTF-8, which no type holds.
    BadText,
    Bytes(Cow<'a, [u8]>),
    Date(i32),
    /// A datetime or a time, in microseconds.
    Micros(i64),
}

impl Cell<'_> {
    pub(crate) fn into_owned(self) -> Cell<'static> {
        match self {
            Self::Null => Cell::Null,
            Self::BadText => Cell::BadText,
            Self::Int(value) => Cell::Int(value),
            Self::Float(value) => Cell::Float(value),
            Self::Text(text) => Cell::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Cell::Bytes(bytes.into_owned().into()),
            Self::Date(days) => Cell::Date(days),
            Self::Micros(micros) => Cell::Micros(micros),
        }
    }

    /// About how many bytes it takes in a batch.
    pub(crate) fn size(&self) -> usize {
        size_of::<i64>() + self.len()
    }

    /// The bytes of a text or a blob.
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            _ => 0,
        }
    }

    pub(crate) fn fits(&self, data_type: &DataType) -> bool {
        match data_type {
            _ if matches!(self, Self::Null) => true,
            DataType::Boolean => self.boolean().is_some(),
            DataType::Int64 => self.int().is_some(),
            DataType::Float64 => self.float().is_some(),
            DataType::Decimal128(_, scale) => self.decimal(*scale).is_some(),
            DataType::Date32 => self.date().is_some(),
            DataType::Timestamp(..) | DataType::Time64(_) => self.ticks(data_type).is_some(),
            DataType::Utf8 => self.text().is_some(),
            DataType::Binary => self.bytes().is_some(),
            _ => false,
        }
    }

    pub(crate) fn boolean(&self) -> Option<bool> {
        self.int().filter(|value| matches!(value, 0 | 1)).map(|value| value == 1)
    }

    pub(crate) fn int(&self) -> Option<i64> {
        if let Self::Int(value) = self { Some(*value) } else { None }
    }

    pub(crate) fn float(&self) -> Option<f64> {
        match *self {
            Self::Int(value) if value.unsigned_abs() <= EXACT_IN_A_FLOAT => Some(value as f64),
            Self::Float(value) => Some(value),
            _ => None,
        }
    }

    /// The digits at `scale`. A float counts as the shortest decimal that reads back as it.
    pub(crate) fn decimal(&self, scale: i8) -> Option<i128> {
        let (digits, own_scale) =
            self.int().map(|value| (value.into(), 0)).or_else(|| parse_decimal(self.text()?.as_bytes()))?;
        let factor = 10_i128.checked_pow(scale.checked_sub(own_scale)?.try_into().ok()?)?;
        digits.checked_mul(factor).filter(|digits| digits.unsigned_abs() < 10_u128.pow(MAX_DIGITS as u32))
    }

    pub(crate) fn date(&self) -> Option<i32> {
        if let Self::Date(days) = self { Some(*days) } else { self.parsed(parse_date) }
    }

    /// Its number in a column of datetimes or times of `data_type`.
    pub(crate) fn ticks(&self, data_type: &DataType) -> Option<i64> {
        let parse = if matches!(data_type, DataType::Time64(_)) { Moment::parse_time } else { Moment::parse };
        let moment = if let Self::Micros(micros) = self { Moment::from(*micros) } else { self.parsed(parse)? };
        TimeForm::of(data_type).ticks(moment)
    }

    pub(crate) fn text(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Text(text) => Some(Cow::Borrowed(text)),
            Self::Int(value) => Some(value.to_string().into()),
            Self::Float(value) => Some(value.to_string().into()),
            _ => None,
        }
    }

    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    fn parsed<T>(&self, parse: fn(&[u8]) -> Option<T>) -> Option<T> {
        if let Self::Text(text) = self { parse(text.as_bytes()) } else { None }
    }
}

/// The bytes of `value`, if it is binary.
pub(crate) fn blob_of(value: &Value) -> Option<&[u8]> {
    let Value::Other(row) = value else { return None };
    match row.data_type() {
        DataType::Binary => Some(row.as_binary::<i32>().value(0)),
        DataType::LargeBinary => Some(row.as_binary::<i64>().value(0)),
        DataType::BinaryView => Some(row.as_binary_view().value(0)),
        DataType::FixedSizeBinary(_) => Some(row.as_fixed_size_binary().value(0)),
        _ => None,
    }
}
