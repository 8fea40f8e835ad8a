//! The Arrow types that expressions compute on, and the rules by which they meet.
//!
//! | Name | Arrow type |
//! |---|---|
//! | null, boolean | `Null`, `Boolean` |
//! | integer, float, decimal | `Int64`, `Float64`, `Decimal128(38, scale)` |
//! | date, datetime, time | `Date32`, [`DATETIME`], [`TIME`]; the latter two in any [`TimeForm`] |
//! | text | `Utf8` or `Dictionary(Int32, Utf8)` |
//! | list, record | `List`, `Struct` |
//!
//! A column of any other type passes through expressions untouched; [`canonical`] says what to compute it as.

mod cast;
mod decimal;
mod time;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef, Int32Type, TimeUnit};

pub use crate::eval::member_column;
pub use cast::cast_exact;
pub(crate) use cast::{retyped, to_float, to_text};
pub(crate) use decimal::{Decimal, Rounding, power_of_ten};
pub use decimal::{divide_decimal, quotient_scale};
pub use time::{TimeForm, from_ticks};
pub(crate) use time::{moment_at, ticks};

use crate::{Provenance, Result, original};

/// Microseconds since 1970-01-01 00:00, in no zone.
pub const DATETIME: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// Microseconds since midnight.
pub const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);

/// How many digits a decimal holds, and so also its greatest scale.
pub const MAX_DIGITS: i8 = 38;

/// A decimal with `scale` digits after the point.
pub fn decimal(scale: i8) -> DataType {
    DataType::Decimal128(MAX_DIGITS as u8, scale)
}

/// A list of `member`s.
pub fn list(member: &DataType) -> DataType {
    DataType::List(member_field(member))
}

pub(crate) fn member_field(member: &DataType) -> FieldRef {
    Arc::new(Field::new_list_field(member.clone(), true))
}

/// A type as the language sees it, in a form that is easy to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Null,
    Bool,
    Int,
    Float,
    Decimal(i8),
    Date,
    DateTime,
    Time,
    Text,
    List,
    Record,
    Other,
}

impl Kind {
    #[inline]
    pub(crate) fn of(data_type: &DataType) -> Self {
        match data_type {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Bool,
            DataType::Int64 => Self::Int,
            DataType::Float64 => Self::Float,
            DataType::Decimal128(38, scale @ 0..=MAX_DIGITS) => Self::Decimal(*scale),
            DataType::Date32 => Self::Date,
            DataType::Timestamp(TimeUnit::Microsecond | TimeUnit::Nanosecond, _) => Self::DateTime,
            DataType::Time64(TimeUnit::Microsecond | TimeUnit::Nanosecond) => Self::Time,
            DataType::Utf8 => Self::Text,
            DataType::Dictionary(keys, values) if **keys == DataType::Int32 && **values == DataType::Utf8 => Self::Text,
            DataType::List(_) => Self::List,
            DataType::Struct(_) => Self::Record,
            _ => Self::Other,
        }
    }

    pub(crate) fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Float | Self::Decimal(_))
    }

    pub(crate) fn is_temporal(self) -> bool {
        matches!(self, Self::Date | Self::DateTime | Self::Time)
    }

    /// The digits after the point of an exact number.
    pub(crate) fn scale(self) -> i8 {
        if let Self::Decimal(scale) = self { scale } else { 0 }
    }
}

/// What messages call the type: "text", "integer", "date" and so on.
pub fn name(data_type: &DataType) -> String {
    let name = match Kind::of(data_type) {
        Kind::Null => "null",
        Kind::Bool => "boolean",
        Kind::Int => "integer",
        Kind::Float => "float",
        Kind::Decimal(_) => "decimal",
        Kind::Date => "date",
        Kind::DateTime if TimeForm::of(data_type).is_instant => "instant",
        Kind::DateTime => "datetime",
        Kind::Time => "time",
        Kind::Text => "text",
        Kind::List => "list",
        Kind::Record => "record",
        Kind::Other => return data_type.to_string(),
    };
    name.into()
}

/// Whether the type is an integer, a float or a decimal.
pub fn is_number(data_type: &DataType) -> bool {
    Kind::of(data_type).is_number()
}

/// Whether the type is text, plain or as a dictionary.
pub fn is_text(data_type: &DataType) -> bool {
    Kind::of(data_type) == Kind::Text
}

/// The type with plain text in place of every text dictionary, at any depth.
pub fn logical(data_type: &DataType) -> DataType {
    if is_text(data_type) { DataType::Utf8 } else { map_member_types(data_type, logical) }
}

/// The array as its [`logical`] type.
pub fn plain(array: &ArrayRef) -> Result<ArrayRef> {
    cast_exact(array, &logical(array.data_type()))
}

/// The [`logical`] type that holds values of both `a` and `b`, if there is one.
///
/// Null fits all. A float wins over other numbers, a decimal over an integer, the wider scale over the narrower, a
/// datetime over a date, an instant over a plain datetime, and nanoseconds over microseconds. Lists meet by their members, and records by the names of theirs, in the order of `a`.
pub fn common(a: &DataType, b: &DataType) -> Option<DataType> {
    let widen = |field: &Field, other: &Field| {
        let data_type = common(field.data_type(), other.data_type())?;
        let nullable = field.is_nullable() || other.is_nullable();
        let provenance = Provenance::of(field).union(Provenance::of(other));
        let widened = provenance.mark(field.clone().with_data_type(data_type).with_nullable(nullable));
        Some(Arc::new(original::united(widened, field, other)))
    };
    let form = || TimeForm::of(a).union(TimeForm::of(b));
    match (a, b) {
        (DataType::Null, other) | (other, DataType::Null) => Some(logical(other)),
        (DataType::List(a), DataType::List(b)) => widen(a, b).map(DataType::List),
        (DataType::Map(a, is_sorted), DataType::Map(b, is_also_sorted)) => {
            widen(a, b).map(|entries| DataType::Map(entries, *is_sorted && *is_also_sorted))
        }
        (DataType::Struct(a), DataType::Struct(b)) if a.len() == b.len() => {
            a.iter().map(|field| widen(field, b.find(field.name())?.1)).collect::<Option<_>>().map(DataType::Struct)
        }
        _ if a == b => Some(logical(a)),
        _ => match (Kind::of(a), Kind::of(b)) {
            (Kind::Text, Kind::Text) => Some(DataType::Utf8),
            (Kind::Date | Kind::DateTime, Kind::Date | Kind::DateTime) => Some(form().datetime()),
            (Kind::Time, Kind::Time) => Some(form().time()),
            (a, b) if !a.is_number() || !b.is_number() => None,
            (Kind::Float, _) | (_, Kind::Float) => Some(DataType::Float64),
            (a, b) => Some(decimal(a.scale().max(b.scale()))),
        },
    }
}

/// The type that a column of a foreign Arrow type is computed as, or the type itself if there is none.
pub fn canonical(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Int8 | Int16 | Int32 | UInt8 | UInt16 | UInt32 => Int64,
        UInt64 => decimal(0),
        Float16 | Float32 => Float64,
        Decimal32(digits, scale) | Decimal64(digits, scale) | Decimal128(digits, scale) | Decimal256(digits, scale)
            if i16::from(*digits) - i16::from(*scale.min(&0)) <= MAX_DIGITS.into() && *scale <= MAX_DIGITS =>
        {
            decimal(*scale.max(&0))
        }
        LargeUtf8 | Utf8View => Utf8,
        LargeBinary | BinaryView => Binary,
        Date64 => Date32,
        Timestamp(..) => TimeForm::of(data_type).datetime(),
        Time32(_) | Time64(_) => TimeForm::of(data_type).time(),
        Dictionary(_, values) if !is_text(data_type) => canonical(values),
        RunEndEncoded(_, values) => canonical(values.data_type()),
        _ if let Some(member) = list_member(data_type) => map_member_types(&List(member.clone()), canonical),
        _ => map_member_types(data_type, canonical),
    }
}

/// The field of the members, if this is one of Arrow's kinds of list.
pub(crate) fn list_member(data_type: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match data_type {
        List(member) | LargeList(member) | ListView(member) | LargeListView(member) => Some(member),
        FixedSizeList(member, _) => Some(member),
        _ => None,
    }
}

/// The type of a list, record or map with each of its members replaced by `map`. Any other type stays as it is.
pub fn map_members(data_type: &DataType, map: &dyn Fn(&Field) -> Field) -> DataType {
    use DataType::*;
    let map = |member: &FieldRef| Arc::new(map(member));
    match data_type {
        List(member) => List(map(member)),
        LargeList(member) => LargeList(map(member)),
        ListView(member) => ListView(map(member)),
        LargeListView(member) => LargeListView(map(member)),
        FixedSizeList(member, len) => FixedSizeList(map(member), *len),
        Map(entries, is_sorted) => Map(map(entries), *is_sorted),
        Struct(members) => Struct(members.iter().map(map).collect()),
        other => other.clone(),
    }
}

fn map_member_types(data_type: &DataType, map: fn(&DataType) -> DataType) -> DataType {
    map_members(data_type, &|member| member.clone().with_data_type(map(member.data_type())))
}

/// The value in `row` of a text column in either form.
#[inline]
pub(crate) fn text_at(array: &dyn Array, row: usize) -> Option<&str> {
    let (texts, row) = match array.as_string_opt::<i32>() {
        Some(texts) => (texts, row),
        None => {
            let dictionary = array.as_dictionary::<Int32Type>();
            (dictionary.values().as_string(), dictionary.key(row)?)
        }
    };
    texts.is_valid(row).then(|| texts.value(row))
}
