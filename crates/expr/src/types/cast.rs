//! Conversions of whole columns.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{cast, take};
use arrow::datatypes::*;
use arrow::util::display::array_value_to_string;

use super::{Decimal, Kind, canonical, is_text};
use crate::eval::{Limit, Members, Rows, digits, member_column};
use crate::spelling::{self, MICROS_PER_DAY};
use crate::{Error, ErrorKind, Result};

/// Converts `array` to the type `to` without loss, or fails with the first value that would change.
///
/// Text is parsed and written as in [`spelling`]. A float counts as the shortest decimal that reads back as it. Records
/// are matched by the names of their members, and a timestamp with a zone becomes its time in UTC.
pub fn cast_exact(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let from = array.data_type();
    match (from, to) {
        _ if from == to => Ok(array.clone()),
        _ if array.logical_null_count() == array.len() => Ok(new_null_array(to, array.len())),
        (DataType::Dictionary(..), _) if is_text(from) => cast_exact(&Limit::NONE.plain(array)?, to),
        (DataType::Dictionary(..), _) => {
            let dictionary = array.as_any_dictionary();
            cast_exact(&take(dictionary.values(), dictionary.keys(), None)?, to)
        }
        (_, DataType::Dictionary(_, values)) => Ok(cast(&cast_exact(array, values)?, to)?),
        (DataType::Timestamp(unit, Some(_)), _) => cast_exact(&retyped(array, &DataType::Timestamp(*unit, None))?, to),
        (_, DataType::Timestamp(unit, Some(_))) => retyped(&cast_exact(array, &DataType::Timestamp(*unit, None))?, to),
        (DataType::LargeList(member), _) => cast_exact(&cast(array, &DataType::List(member.clone()))?, to),
        (_, DataType::LargeList(member)) => Ok(cast(&cast_exact(array, &DataType::List(member.clone()))?, to)?),
        (DataType::List(_), DataType::List(member)) => {
            let Members { offsets, values, nulls } = Members::of(array)?;
            Ok(Arc::new(ListArray::try_new(member.clone(), offsets, cast_exact(&values, member.data_type())?, nulls)?))
        }
        (DataType::Struct(_), DataType::Struct(members)) => cast_record(array.as_struct(), members),
        _ if Kind::of(from) == Kind::Other || Kind::of(to) == Kind::Other => cast_foreign(array, to),
        _ => cast_scalars(array, to),
    }
}

/// The nearest floats to a column of numbers.
pub(crate) fn to_float(array: &ArrayRef) -> Result<ArrayRef> {
    let floats: Float64Array = match Kind::of(array.data_type()) {
        Kind::Int => array.as_primitive::<Int64Type>().unary(|value| value as f64),
        Kind::Decimal(scale) => {
            array.as_primitive::<Decimal128Type>().unary(|digits| Decimal { digits, scale }.to_float())
        }
        _ => return cast_exact(array, &DataType::Float64),
    };
    Ok(Arc::new(floats))
}

/// Any column, spelled as text.
pub(crate) fn to_text(array: &ArrayRef, limit: Limit) -> Result<ArrayRef> {
    if Kind::of(array.data_type()) == Kind::Text {
        return limit.plain(array);
    }
    limit.check_decoded(array)?;
    Rows::of(array).within(limit).texts(|row, out| spelling::write_value(out, array, row))
}

fn retyped(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(make_array(array.to_data().into_builder().data_type(to.clone()).build()?))
}

fn lossy(array: &dyn Array, row: usize, to: &DataType) -> Error {
    let mut value = Vec::new();
    match Kind::of(array.data_type()) {
        // The usual spelling of a foreign value starts with the very cast that has just failed.
        Kind::Other => value.extend(array_value_to_string(array, row).unwrap_or_default().bytes()),
        _ => spelling::write_json(&mut value, array, row),
    }
    ErrorKind::Conversion { value: String::from_utf8_lossy(&value).into(), to: to.clone() }.into()
}

fn cast_record(record: &StructArray, members: &Fields) -> Result<ArrayRef> {
    let mismatch = || Error::wrong_types("cast", [record.data_type(), &DataType::Struct(members.clone())]);
    if record.num_columns() != members.len() {
        return Err(mismatch());
    }
    let cast_member = |member: &FieldRef| {
        let (index, _) = record.fields().find(member.name()).ok_or_else(mismatch)?;
        cast_exact(&member_column(record, index)?, member.data_type())
    };
    let columns = members.iter().map(cast_member).collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new_with_length(members.clone(), columns, record.nulls().cloned(), record.len())?))
}

/// Arrow converts between a foreign type and its canonical one; the way back shows whether a value changed.
fn cast_foreign(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let from = array.data_type();
    let is_widening = canonical(from) == *to;
    let is_binary = |data_type: &DataType| {
        use DataType::*;
        matches!(data_type, Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
    };
    if is_widening && !from.is_temporal() {
        return Ok(cast(array, to)?);
    }
    if is_widening || canonical(to) == *from || (is_binary(from) && is_binary(to)) {
        let converted = cast(array, to)?;
        let changed = distinct(array, &cast(&converted, from)?)?;
        return changed.values().set_indices().next().map_or(Ok(converted), |row| Err(lossy(array, row, to)));
    }
    let step = if canonical(from) == *from { canonical(to) } else { canonical(from) };
    if Kind::of(&step) == Kind::Other || step == *to {
        return Err(Error::wrong_types("cast", [from, to]));
    }
    cast_exact(&cast_exact(array, &step)?, to)
}

fn cast_scalars(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let column = Column { array, to };
    let to_date = |micros: i64| (micros % MICROS_PER_DAY == 0).then_some((micros / MICROS_PER_DAY) as i32);
    match (Kind::of(array.data_type()), Kind::of(to)) {
        (_, Kind::Null) => Err(lossy(array, Rows::of(array).valid().next().unwrap_or(0), to)),
        (Kind::List | Kind::Record, _) => Err(Error::wrong_types("cast", [array.data_type(), to])),
        (_, Kind::Text) => to_text(array, Limit::NONE),
        (Kind::Int, Kind::Float) => {
            column.map::<Int64Type, Float64Type>(|int| (int as f64 as i128 == int.into()).then_some(int as f64))
        }
        (Kind::Decimal(scale), Kind::Float) => column.map::<Decimal128Type, Float64Type>(|digits| {
            let number = Decimal { digits, scale };
            Some(number.to_float()).filter(|float| number.compare_float(*float).is_eq())
        }),
        (Kind::Text, Kind::Float) => column.parse::<Float64Type>(spelling::parse_float),
        (from, Kind::Int) if from.is_number() || from == Kind::Text => {
            column.exact_numbers::<Int64Type>(|number| number.exactly(0)?.try_into().ok())
        }
        (Kind::Int | Kind::Decimal(_), Kind::Decimal(scale)) if let Some(rescaled) = digits::rescale(array, scale) => {
            Ok(rescaled)
        }
        (from, Kind::Decimal(scale)) if from.is_number() || from == Kind::Text => {
            column.exact_numbers::<Decimal128Type>(|number| number.exactly(scale))
        }
        (Kind::Date, Kind::DateTime) => {
            column.map::<Date32Type, TimestampMicrosecondType>(|days| i64::from(days).checked_mul(MICROS_PER_DAY))
        }
        (Kind::DateTime, Kind::Date) => column.map::<TimestampMicrosecondType, Date32Type>(to_date),
        (Kind::Text, Kind::Date) => column.parse::<Date32Type>(|text| to_date(spelling::parse_datetime(text)?)),
        (Kind::Text, Kind::DateTime) => column.parse::<TimestampMicrosecondType>(spelling::parse_datetime),
        (Kind::Text, Kind::Time) => column.parse::<Time64MicrosecondType>(spelling::parse_time),
        (Kind::Text, Kind::Bool) => {
            let parse = |row, text: &str| spelling::parse_bool(text.as_bytes()).ok_or_else(|| lossy(array, row, to));
            let texts = array.as_string::<i32>().iter().enumerate();
            let flags = texts.map(|(row, text)| text.map(|text| parse(row, text)).transpose());
            Ok(Arc::new(flags.collect::<Result<BooleanArray>>()?))
        }
        _ => Err(Error::wrong_types("cast", [array.data_type(), to])),
    }
}

/// A column on its way to a primitive type. Each conversion gives `None` for a value that it would change.
struct Column<'a> {
    array: &'a ArrayRef,
    to: &'a DataType,
}

impl Column<'_> {
    fn rows<T: ArrowPrimitiveType>(&self, convert: impl Fn(usize) -> Option<T::Native>) -> Result<ArrayRef> {
        Rows::of(self.array)
            .try_values::<T>(self.to, |row| convert(row).map(Some).ok_or_else(|| lossy(self.array, row, self.to)))
    }

    fn map<F: ArrowPrimitiveType, T: ArrowPrimitiveType>(
        &self,
        convert: impl Fn(F::Native) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        let values = self.array.as_primitive::<F>().values();
        self.rows::<T>(|row| convert(values[row]))
    }

    fn parse<T: ArrowPrimitiveType>(&self, parse: impl Fn(&[u8]) -> Option<T::Native>) -> Result<ArrayRef> {
        let texts = self.array.as_string::<i32>();
        self.rows::<T>(|row| parse(texts.value(row).as_bytes()))
    }

    fn exact_numbers<T: ArrowPrimitiveType>(&self, convert: impl Fn(Decimal) -> Option<T::Native>) -> Result<ArrayRef> {
        match Kind::of(self.array.data_type()) {
            Kind::Int => self.map::<Int64Type, T>(|int| convert(Decimal { digits: int.into(), scale: 0 })),
            Kind::Float => self.map::<Float64Type, T>(|float| convert(Decimal::from_float(float)?)),
            Kind::Decimal(scale) => self.map::<Decimal128Type, T>(|digits| convert(Decimal { digits, scale })),
            _ => self.parse::<T>(|text| {
                spelling::parse_decimal(text).and_then(|(digits, scale)| convert(Decimal { digits, scale }))
            }),
        }
    }
}
