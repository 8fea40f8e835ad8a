//! The arrays that hold cells without loss.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, ListArray, NullArray, PrimitiveArray, StringArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Fields, Float64Type, Int64Type};
use cursorx_expr::infer::Cell;
use cursorx_expr::spelling::{MICROS_PER_DAY, Moment};
use cursorx_expr::types::{self, TimeForm};
use foldhash::HashMap;

/// The `cells` as an array of `data_type`, or the place of the first that it cannot hold.
pub(super) fn array(cells: &[&Cell<'_>], data_type: &DataType) -> Result<ArrayRef, usize> {
    Ok(match data_type {
        DataType::Boolean => {
            Arc::new(convert::<_, BooleanArray>(
                cells,
                |cell| if let Cell::Bool(flag) = cell { Some(*flag) } else { None },
            )?)
        }
        DataType::Int64 => {
            primitive::<Int64Type>(cells, data_type, |cell| if let Cell::Int(int) = cell { Some(*int) } else { None })?
        }
        DataType::Float64 => primitive::<Float64Type>(cells, data_type, |cell| cell.float())?,
        DataType::Decimal128(_, to) => primitive::<Decimal128Type>(cells, data_type, |cell| {
            let (digits, scale) = cell.exact()?;
            let digits = digits.checked_mul(10i128.pow(u32::try_from(to - scale).ok()?))?;
            (digits.unsigned_abs() < 10u128.pow(types::MAX_DIGITS as u32)).then_some(digits)
        })?,
        DataType::Date32 => {
            primitive::<Date32Type>(
                cells,
                data_type,
                |cell| if let Cell::Date(days) = cell { Some(*days) } else { None },
            )?
        }
        DataType::Timestamp(..) => ticks(cells, data_type, |cell| match *cell {
            Cell::Date(days) => i64::from(days).checked_mul(MICROS_PER_DAY).map(Moment::from),
            Cell::DateTime(micros) => Some(micros.into()),
            Cell::Moment(moment, _) => Some(moment),
            _ => None,
        })?,
        DataType::Time64(_) => ticks(cells, data_type, |cell| match *cell {
            Cell::Time(micros) => Some(micros.into()),
            Cell::FineTime(time) => Some(time),
            _ => None,
        })?,
        DataType::Binary => {
            Arc::new(convert::<_, BinaryArray>(
                cells,
                |cell| if let Cell::Bytes(bytes) = cell { Some(*bytes) } else { None },
            )?)
        }
        DataType::Utf8 => Arc::new(convert::<_, StringArray>(cells, |cell| match cell {
            Cell::Text(text) => Some(Cow::Borrowed(text.as_ref())),
            other => String::from_utf8(other.spelled(false)).ok().map(Cow::Owned),
        })?),
        DataType::List(member) => {
            let lists: Vec<_> =
                convert(cells, |cell| if let Cell::List(members) = cell { Some(members) } else { None })?;
            let offsets = OffsetBuffer::<i32>::from_lengths(lists.iter().map(|list| list.map_or(0, Vec::len)));
            let members = array(&lists.iter().flatten().copied().flatten().collect::<Vec<_>>(), member.data_type());
            let members = members.map_err(|at| offsets.partition_point(|&start| start as usize <= at) - 1)?;
            Arc::new(ListArray::new(member.clone(), offsets, members, Some(validity(&lists))))
        }
        DataType::Struct(members) => records(cells, members)?,
        _ => Arc::new(NullArray::new(convert::<(), Vec<_>>(cells, |_| None)?.len())),
    })
}

fn records(cells: &[&Cell<'_>], fields: &Fields) -> Result<ArrayRef, usize> {
    let records: Vec<_> = convert(cells, |cell| if let Cell::Record(members) = cell { Some(members) } else { None })?;
    let places: HashMap<&str, usize> = fields.iter().map(|field| &field.name()[..]).zip(0..).collect();
    let mut columns = vec![vec![&Cell::Null; cells.len()]; fields.len()];
    for (row, members) in records.iter().enumerate() {
        for (name, member) in members.iter().copied().flatten() {
            columns[*places.get(&name[..]).ok_or(row)?][row] = member;
        }
    }
    let columns = columns.iter().zip(fields).map(|(cells, field)| array(cells, field.data_type()));
    Ok(Arc::new(StructArray::new(fields.clone(), columns.collect::<Result<_, _>>()?, Some(validity(&records)))))
}

fn validity<T>(values: &[Option<T>]) -> NullBuffer {
    values.iter().map(Option::is_some).collect()
}

fn primitive<T: ArrowPrimitiveType>(
    cells: &[&Cell<'_>],
    data_type: &DataType,
    value: impl Fn(&Cell<'_>) -> Option<T::Native>,
) -> Result<ArrayRef, usize> {
    Ok(Arc::new(PrimitiveArray::<T>::from_iter(convert::<_, Vec<_>>(cells, value)?).with_data_type(data_type.clone())))
}

fn ticks(
    cells: &[&Cell<'_>],
    data_type: &DataType,
    moment: impl Fn(&Cell<'_>) -> Option<Moment>,
) -> Result<ArrayRef, usize> {
    let form = TimeForm::of(data_type);
    Ok(types::from_ticks(convert(cells, |cell| form.ticks(moment(cell)?))?, data_type))
}

/// The `value` of each cell that is not null, or the place of the first that has none.
fn convert<'a, 'b, T, C: FromIterator<Option<T>>>(
    cells: &[&'a Cell<'b>],
    value: impl Fn(&'a Cell<'b>) -> Option<T>,
) -> Result<C, usize> {
    let values = cells
        .iter()
        .enumerate()
        .map(|(at, cell)| if let Cell::Null = cell { Ok(None) } else { value(cell).map(Some).ok_or(at) });
    // Arrow's arrays want to know their lengths beforehand.
    Ok(values.collect::<Result<Vec<_>, _>>()?.into_iter().collect())
}
