//! Conversions of whole columns.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{CastOptions, cast, cast_with_options, take};
use arrow::datatypes::*;
use arrow::util::display::array_value_to_string;

use super::{Decimal, Kind, TimeForm, canonical, is_text, list_member, ticks};
use crate::eval::{Limit, Members, Rows, digits, member_column};
use crate::spelling::{self, MICROS_PER_DAY, Moment};
use crate::{Error, ErrorKind, Result};

/// Converts `array` to the type `to` without loss, or fails with the first value that would change.
///
/// Text is parsed and written as in [`spelling`]. A float counts as the shortest decimal that reads back as it. Records
/// are matched by the names of their members, a plain datetime counts as the instant that it is in UTC, and 16 bytes
/// count as the text of a UUID.
pub fn cast_exact(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let from = array.data_type();
    match (from, to) {
        _ if from == to => Ok(array.clone()),
        _ if array.logical_null_count() == array.len() => Ok(new_null_array(to, array.len())),
        (DataType::RunEndEncoded(_, values), _) => cast_exact(&cast(array, values.data_type())?, to),
        (_, DataType::RunEndEncoded(_, values)) => Ok(cast(&cast_exact(array, values.data_type())?, to)?),
        (DataType::Dictionary(..), _) if is_text(from) => cast_exact(&Limit::NONE.plain(array)?, to),
        (DataType::Dictionary(..), _) => {
            let dictionary = array.as_any_dictionary();
            cast_exact(&take(dictionary.values(), dictionary.keys(), None)?, to)
        }
        (_, DataType::Dictionary(_, values)) => Ok(cast(&cast_exact(array, values)?, to)?),
        (DataType::Timestamp(own, _), DataType::Timestamp(unit, _))
        | (DataType::Time64(own), DataType::Time64(unit)) => Column { array, to }.rescale(*own, *unit),
        (DataType::Float64, DataType::Float32) => Column { array, to }.map::<Float64Type, Float32Type>(|float| {
            let narrow = float as f32;
            (f64::from(narrow) == float || float.is_nan() || spelling::shortest_widening(narrow) == float)
                .then_some(narrow)
        }),
        (DataType::FixedSizeBinary(16), DataType::Utf8) => spell_uuids(array.as_fixed_size_binary()),
        (DataType::Utf8, DataType::FixedSizeBinary(16)) => parse_uuids(array, to),
        (DataType::Map(..), DataType::Map(entries, is_sorted)) => {
            let (_, offsets, pairs, nulls, _) = array.as_map().clone().into_parts();
            let pairs = cast_exact(&(Arc::new(pairs) as _), entries.data_type())?.as_struct().clone();
            Ok(Arc::new(MapArray::try_new(entries.clone(), offsets, pairs, nulls, *is_sorted)?))
        }
        (DataType::List(_), DataType::List(member)) => {
            let Members { offsets, values, nulls } = Members::of(array)?;
            Ok(Arc::new(ListArray::try_new(member.clone(), offsets, cast_exact(&values, member.data_type())?, nulls)?))
        }
        _ if let Some(member) = other_list_member(from) => {
            cast_exact(&cast(array, &DataType::List(member.clone()))?, to)
        }
        _ if let Some(member) = other_list_member(to) => {
            // A list of the wrong length is then an error, and not null.
            let strict = CastOptions { safe: false, ..CastOptions::default() };
            Ok(cast_with_options(&cast_exact(array, &DataType::List(member.clone()))?, to, &strict)?)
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

/// The same buffers under another type.
pub(crate) fn retyped(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(make_array(array.to_data().into_builder().data_type(to.clone()).build()?))
}

fn lossy(array: &dyn Array, row: usize, to: &DataType) -> Error {
    let mut value = Vec::new();
    match Kind::of(array.data_type()) {
        // Arrow would look the zone up.
        Kind::Other if let DataType::Timestamp(unit, Some(_)) = array.data_type() => {
            let plain = retyped(array, &DataType::Timestamp(*unit, None));
            return plain.map_or_else(|error| error, |plain| lossy(&plain, row, to));
        }
        // The usual spelling of a foreign value starts with the very cast that has just failed.
        Kind::Other => value.extend(array_value_to_string(array, row).unwrap_or_default().bytes()),
        _ => spelling::write_json(&mut value, array, row),
    }
    ErrorKind::Conversion { value: String::from_utf8_lossy(&value).into(), to: to.clone() }.into()
}

/// The field of the members of any kind of list but the usual one.
fn other_list_member(data_type: &DataType) -> Option<&FieldRef> {
    list_member(data_type).filter(|_| Kind::of(data_type) != Kind::List)
}

fn spell_uuids(uuids: &FixedSizeBinaryArray) -> Result<ArrayRef> {
    let values = uuids.value_data().as_chunks().0;
    Rows::of(uuids).sized_texts(uuids.len() * spelling::UUID_LEN, |row, out| spelling::write_uuid(out, &values[row]))
}

fn parse_uuids(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let (texts, mut uuids) = (array.as_string::<i32>(), vec![[0; 16]; array.len()]);
    for row in Rows::of(array).valid() {
        uuids[row] = spelling::parse_uuid(texts.value(row).as_bytes()).ok_or_else(|| lossy(array, row, to))?;
    }
    Ok(Arc::new(FixedSizeBinaryArray::try_new(16, uuids.into_flattened().into(), array.nulls().cloned())?))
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
    let is_other_layout = matches!(from, DataType::Utf8 | DataType::Binary) && canonical(to) == *from;
    if is_widening && !from.is_temporal() || is_other_layout {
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
    let to_date = |moment: Moment| {
        (moment.micros % MICROS_PER_DAY == 0 && moment.nanos == 0).then_some((moment.micros / MICROS_PER_DAY) as i32)
    };
    let form = TimeForm::of(to);
    let to_ticks = |moment: Moment| form.ticks(Moment { is_instant: false, ..moment });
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
            let days = array.as_primitive::<Date32Type>().values();
            column.ticks(|row| i64::from(days[row]).checked_mul(MICROS_PER_DAY * form.ticks_per_micro()))
        }
        (Kind::DateTime, Kind::Date) => {
            let (values, own) = (ticks(array), TimeForm::of(array.data_type()));
            column.rows::<Date32Type>(|row| to_date(own.moment(values[row])))
        }
        (Kind::Text, Kind::Date) => column.parse::<Date32Type>(|text| to_date(Moment::parse(text)?)),
        (Kind::Text, kind @ (Kind::DateTime | Kind::Time)) => {
            let parse = if kind == Kind::Time { Moment::parse_time } else { Moment::parse };
            let texts = array.as_string::<i32>();
            column.ticks(|row| to_ticks(parse(texts.value(row).as_bytes())?))
        }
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
    /// Converts to any type of 64-bit ticks.
    fn ticks(&self, convert: impl Fn(usize) -> Option<i64>) -> Result<ArrayRef> {
        Rows::of(self.array)
            .try_ticks(self.to, |row| convert(row).map(Some).ok_or_else(|| lossy(self.array, row, self.to)))
    }

    /// Converts timestamps, or times, from one unit to another.
    fn rescale(&self, from: TimeUnit, to: TimeUnit) -> Result<ArrayRef> {
        // Each factor has a loop of its own, which then needs no division.
        fn by<const FACTOR: i64>(column: &Column<'_>, is_finer: bool) -> Result<ArrayRef> {
            let values = ticks(column.array);
            match is_finer {
                true => column.ticks(|row| values[row].checked_mul(FACTOR)),
                false => column.ticks(|row| (values[row] % FACTOR == 0).then(|| values[row] / FACTOR)),
            }
        }
        match (from as u8).abs_diff(to as u8) {
            0 => retyped(self.array, self.to),
            1 => by::<1_000>(self, to > from),
            2 => by::<1_000_000>(self, to > from),
            _ => by::<1_000_000_000>(self, to > from),
        }
    }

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
