//! One value of any type, outside a column.

use std::fmt;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::*;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};

use crate::original::Subtype;
use crate::size::stored_bytes;
use crate::spelling::{self, Moment};
use crate::types::{self, Kind, TimeForm};

/// A literal, or one cell of a column.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// No value.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// A float.
    Float(f64),
    /// The exact number `digits` / 10^`scale`.
    Decimal {
        /// At most 38 digits.
        digits: i128,
        /// How many of them follow the point.
        scale: i8,
    },
    /// Text.
    Text(String),
    /// Days since 1970-01-01.
    Date(i32),
    /// Microseconds since 1970-01-01 00:00.
    DateTime(i64),
    /// Microseconds since 1970-01-01 00:00 in UTC.
    Instant(i64),
    /// Microseconds since midnight.
    Time(i64),
    /// The members of a list.
    List(ArrayRef),
    /// A record, as an array of one row.
    Record(StructArray),
    /// A value of any other type, such as bytes or a datetime in nanoseconds, as an array of one row.
    Other(ArrayRef),
}

impl Value {
    /// The value in `row` of `array`; null past its end.
    pub fn from_array(array: &dyn Array, row: usize) -> Self {
        if row >= array.len() || array.is_null(row) {
            return Self::Null;
        }
        match Kind::of(array.data_type()) {
            Kind::Null => Self::Null,
            Kind::Bool => Self::Bool(array.as_boolean().value(row)),
            Kind::Int => Self::Int(array.as_primitive::<Int64Type>().value(row)),
            Kind::Float => Self::Float(array.as_primitive::<Float64Type>().value(row)),
            Kind::Decimal(scale) => Self::Decimal { digits: array.as_primitive::<Decimal128Type>().value(row), scale },
            Kind::Text => types::text_at(array, row).into(),
            Kind::Date => Self::Date(array.as_primitive::<Date32Type>().value(row)),
            Kind::DateTime | Kind::Time if TimeForm::of(array.data_type()).has_nanos => {
                Self::Other(array.slice(row, 1))
            }
            Kind::DateTime => match types::moment_at(array, row) {
                Moment { micros, is_instant: true, .. } => Self::Instant(micros),
                Moment { micros, .. } => Self::DateTime(micros),
            },
            Kind::Time => Self::Time(types::moment_at(array, row).micros),
            Kind::List => Self::List(array.as_list::<i32>().value(row)),
            Kind::Record => Self::Record(array.as_struct().slice(row, 1)),
            Kind::Other => Self::Other(array.slice(row, 1)),
        }
    }

    /// A column that holds this value `len` times.
    ///
    /// # Panics
    /// If the column would pass Arrow's limit of 2 GiB of text, or as many list members, in one array.
    pub fn to_array(&self, len: usize) -> ArrayRef {
        let repeat = |row: &dyn Array| take(row, &UInt32Array::from_value(0, len), None).expect("the column fits");
        match self {
            Self::Null => Arc::new(NullArray::new(len)),
            Self::Bool(value) => Arc::new(BooleanArray::from(vec![*value; len])),
            Self::Int(value) => Arc::new(Int64Array::from_value(*value, len)),
            Self::Float(value) => Arc::new(Float64Array::from_value(*value, len)),
            Self::Decimal { digits, .. } => {
                Arc::new(Decimal128Array::from_value(*digits, len).with_data_type(self.data_type()))
            }
            Self::Text(text) => Arc::new(StringArray::new_repeated(text, len)),
            Self::Date(days) => Arc::new(Date32Array::from_value(*days, len)),
            Self::DateTime(micros) => Arc::new(TimestampMicrosecondArray::from_value(*micros, len)),
            Self::Instant(micros) => {
                Arc::new(TimestampMicrosecondArray::from_value(*micros, len).with_data_type(self.data_type()))
            }
            Self::Time(micros) => Arc::new(Time64MicrosecondArray::from_value(*micros, len)),
            Self::List(members) => {
                let offsets = OffsetBuffer::from_lengths([members.len()]);
                let list = ListArray::new(types::member_field(members.data_type()), offsets, members.clone(), None);
                if len == 1 { Arc::new(list) } else { repeat(&list) }
            }
            Self::Record(record) => repeat(record),
            Self::Other(row) => repeat(row),
        }
    }

    /// The type of the column that [`to_array`](Self::to_array) gives.
    pub fn data_type(&self) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Bool(_) => DataType::Boolean,
            Self::Int(_) => DataType::Int64,
            Self::Float(_) => DataType::Float64,
            Self::Decimal { scale, .. } => types::decimal(*scale),
            Self::Text(_) => DataType::Utf8,
            Self::Date(_) => DataType::Date32,
            Self::DateTime(_) => types::DATETIME,
            Self::Instant(_) => TimeForm::INSTANT.datetime(),
            Self::Time(_) => types::TIME,
            Self::List(members) => types::list(members.data_type()),
            Self::Record(record) => record.data_type().clone(),
            Self::Other(row) => row.data_type().clone(),
        }
    }

    /// Whether this is null.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Whether a condition with this value holds: only null and `false` do not.
    pub fn is_true(&self) -> bool {
        !matches!(self, Self::Null | Self::Bool(false))
    }

    /// The integer that this number equals, if there is one.
    pub fn as_int(&self) -> Option<i64> {
        let number = match *self {
            Self::Int(value) => return Some(value),
            Self::Float(value) => types::Decimal::from_float(value)?,
            _ => self.as_exact()?,
        };
        number.exactly(0)?.try_into().ok()
    }

    /// An integer or a decimal, as a decimal.
    pub(crate) fn as_exact(&self) -> Option<types::Decimal> {
        match *self {
            Self::Int(value) => Some(types::Decimal { digits: value.into(), scale: 0 }),
            Self::Decimal { digits, scale } => Some(types::Decimal { digits, scale }),
            _ => None,
        }
    }

    /// The bytes of its text, members or fields, without those of a larger array that it may be a slice of.
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::List(array) | Self::Other(array) => stored_bytes(array, 0..array.len()),
            Self::Record(record) => stored_bytes(record, 0..record.len()),
            _ => 0,
        }
    }

    /// The float nearest to this number.
    pub fn as_float(&self) -> Option<f64> {
        match *self {
            Self::Int(value) => Some(value as f64),
            Self::Float(value) => Some(value),
            Self::Decimal { digits, scale } => Some(types::Decimal { digits, scale }.to_float()),
            _ => None,
        }
    }

    /// The date and time of a datetime, to the nanosecond. Those of an instant are in UTC.
    pub fn as_datetime(&self) -> Option<NaiveDateTime> {
        let row = (Kind::of(&self.data_type()) == Kind::DateTime).then(|| self.to_array(1))?;
        let Moment { micros, nanos, .. } = types::moment_at(&row, 0);
        DateTime::from_timestamp_micros(micros)?.naive_utc().checked_add_signed(TimeDelta::nanoseconds(nanos.into()))
    }

    /// The date, datetime or time that `text` spells in the standard way, in the narrowest form that holds it.
    pub fn parse_temporal(text: &str) -> Option<Self> {
        let bytes = text.as_bytes();
        let data_type = (spelling::parse_date(bytes).map(|_| DataType::Date32))
            .or_else(|| Some(Moment::parse(bytes)?.form().datetime()))
            .or_else(|| Some(Moment::parse_time(bytes)?.form().time()))?;
        Some(Self::from_array(&types::cast_exact(&Self::from(text).to_array(1), &data_type).ok()?, 0))
    }

    /// The text, if this is text.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The member `name`, if this is a record that has one.
    pub fn member(&self, name: &str) -> Option<Value> {
        let Self::Record(record) = self else { return None };
        let (index, field) = record.fields().find(name)?;
        Some(Subtype::of(field).detach(Self::from_array(record.column(index), 0)))
    }
}

/// Spells the value as text files do, except that null shows as `null`.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_null() {
            return f.pad("null");
        }
        let mut text = Vec::new();
        spelling::write_value(&mut text, &self.to_array(1), 0);
        f.pad(&String::from_utf8_lossy(&text))
    }
}

macro_rules! value_from {
    ($($source:ty => |$value:ident| $converted:expr),* $(,)?) => {$(
        impl From<$source> for Value {
            fn from($value: $source) -> Self {
                $converted
            }
        }

        impl From<$source> for crate::Expr {
            fn from(value: $source) -> Self {
                crate::lit(value)
            }
        }
    )*};
}

value_from! {
    bool => |value| Self::Bool(value),
    i32 => |value| Self::Int(value.into()),
    i64 => |value| Self::Int(value),
    f64 => |value| Self::Float(value),
    &str => |text| Self::Text(text.into()),
    String => |text| Self::Text(text),
    NaiveDate => |date| Self::Date(Date32Type::from_naive_date(date)),
    NaiveDateTime => |moment| Self::DateTime(moment.and_utc().timestamp_micros()),
    DateTime<Utc> => |instant| Self::Instant(instant.timestamp_micros()),
    NaiveTime => |time| Self::Time(NaiveDate::default().and_time(time).and_utc().timestamp_micros()),
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
