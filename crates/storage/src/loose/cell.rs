//! Values that bring their own types, and the columns that hold them without loss.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, ListArray, NullArray, PrimitiveArray, StringArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Fields, Float64Type, Int64Type, Time64MicrosecondType,
    TimestampMicrosecondType,
};
use cursorx_expr::{spelling, types};

pub(super) const MICROS_PER_DAY: i64 = 86_400_000_000;

/// Lists and records go no deeper, so that no walk overflows the stack.
pub(super) const MAX_DEPTH: usize = 48;

#[derive(Clone, Debug, Default)]
pub(crate) enum Cell<'a> {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// Digits and scale.
    Decimal(i128, i8),
    Text(Cow<'a, str>),
    Date(i32),
    DateTime(i64),
    Time(i64),
    Bytes(&'a [u8]),
    List(Vec<Cell<'a>>),
    Record(Vec<(Cow<'a, str>, Cell<'a>)>),
}

impl Cell<'_> {
    /// The float that is this number, or that is spelled as it.
    pub fn float(&self) -> Option<f64> {
        match *self {
            Self::Float(float) => Some(float),
            Self::Int(int) => (int as f64 as i128 == int.into()).then_some(int as f64),
            Self::Decimal(digits, _) if digits.unsigned_abs() < 10u128.pow(f64::DIGITS) => {
                spelling::parse_float(&self.spelled(false))
            }
            _ => None,
        }
    }

    /// The digits and scale of this number; of a float, as it is spelled.
    pub fn exact(&self) -> Option<(i128, i8)> {
        match *self {
            Self::Int(int) => Some((int.into(), 0)),
            Self::Decimal(digits, scale) => Some((digits, scale)),
            Self::Float(_) => spelling::parse_decimal(&self.spelled(false)),
            _ => None,
        }
    }

    /// As text files spell it, or as JSON does.
    pub fn spelled(&self, as_json: bool) -> Vec<u8> {
        let mut out = Vec::with_capacity(64);
        let quoted = |text: &[u8]| {
            let mut out = Vec::new();
            spelling::write_json_text(&mut out, &String::from_utf8_lossy(text));
            out
        };
        let joined = |open: &[u8], parts: Vec<Vec<u8>>, close: &[u8]| [open, &parts.join(&b','), close].concat();
        match self {
            Self::Null => out.extend(b"null"),
            Self::Bool(flag) => out.extend(flag.to_string().bytes()),
            Self::Int(int) => spelling::write_int(&mut out, *int),
            Self::Float(float) => spelling::write_float(&mut out, *float),
            Self::Decimal(digits, scale) => spelling::write_decimal(&mut out, *digits, *scale),
            Self::List(members) => {
                out = joined(b"[", members.iter().map(|member| member.spelled(true)).collect(), b"]")
            }
            Self::Record(members) => {
                let member = |(name, member): &(Cow<'_, str>, Cell<'_>)| {
                    [quoted(name.as_bytes()), member.spelled(true)].join(&b':')
                };
                out = joined(b"{", members.iter().map(member).collect(), b"}");
            }
            _ if as_json => out = quoted(&self.spelled(false)),
            Self::Text(text) => out.extend(text.bytes()),
            Self::Date(days) => spelling::write_date(&mut out, *days),
            Self::DateTime(micros) => spelling::write_datetime(&mut out, *micros),
            Self::Time(micros) => spelling::write_time(&mut out, *micros),
            Self::Bytes(bytes) => spelling::write_value(&mut out, &BinaryArray::from_vec(vec![bytes]), 0),
        }
        out
    }
}

/// The `cells` as a column of `data_type`, or the place of the first that it cannot hold.
pub(super) fn column(cells: &[&Cell<'_>], data_type: &DataType) -> Result<ArrayRef, usize> {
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
        DataType::Timestamp(..) => primitive::<TimestampMicrosecondType>(cells, data_type, |cell| match *cell {
            Cell::Date(days) => i64::from(days).checked_mul(MICROS_PER_DAY),
            Cell::DateTime(micros) => Some(micros),
            _ => None,
        })?,
        DataType::Time64(_) => primitive::<Time64MicrosecondType>(cells, data_type, |cell| {
            if let Cell::Time(micros) = cell { Some(*micros) } else { None }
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
            let members = column(&lists.iter().flatten().copied().flatten().collect::<Vec<_>>(), member.data_type());
            let members = members.map_err(|at| offsets.partition_point(|&start| start as usize <= at) - 1)?;
            Arc::new(ListArray::new(member.clone(), offsets, members, Some(validity(&lists))))
        }
        DataType::Struct(members) => records(cells, members)?,
        _ => Arc::new(NullArray::new(convert::<(), Vec<_>>(cells, |_| None)?.len())),
    })
}

fn records(cells: &[&Cell<'_>], fields: &Fields) -> Result<ArrayRef, usize> {
    let records: Vec<_> = convert(cells, |cell| match cell {
        Cell::Record(members) if members.iter().all(|(name, _)| fields.find(name).is_some()) => Some(members),
        _ => None,
    })?;
    let null = Cell::Null;
    let columns = fields.iter().map(|field| {
        let members = records
            .iter()
            .map(|record| record.and_then(|members| members.iter().find(|(name, _)| name == field.name())));
        column(&members.map(|member| member.map_or(&null, |(_, cell)| cell)).collect::<Vec<_>>(), field.data_type())
    });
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
