//! Records and lists: building them, taking them apart, and evaluating on their members.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{concat, interleave, nullif, take};
use arrow::datatypes::{DataType, Fields};

use super::{Cost, Node, Operand, Rows, Slot, mismatch, unify};
use crate::{Error, Result, types};

/// The most members that `n.(x)` makes for one batch; they are all in memory at once.
const MAX_COUNTED: usize = 1 << 24;

/// A list column whose values are exactly the members of its rows: none is sliced away or lies under a null.
pub(crate) struct Members {
    pub(crate) offsets: OffsetBuffer<i32>,
    pub(crate) values: ArrayRef,
    pub(crate) nulls: Option<NullBuffer>,
}

impl Members {
    pub(crate) fn of(lists: &dyn Array) -> Result<Self> {
        let (rows, lists) = (Rows::of(lists), lists.as_list::<i32>());
        let mut len = 0;
        let offsets = rows.offsets(lists.data_type(), |row| {
            len += range(lists.offsets(), row).len();
            Ok(len)
        })?;
        let values = if lists.offsets().has_non_empty_nulls(lists.nulls()) {
            let kept = rows.valid().flat_map(|row| range(lists.offsets(), row)).map(|index| index as u32);
            take(lists.values(), &UInt32Array::from_iter_values(kept), None)?
        } else {
            lists.values().slice(lists.offsets()[0] as usize, len)
        };
        Ok(Self { offsets, values, nulls: rows.nulls })
    }

    /// Where the members of `row` are in the values.
    pub(crate) fn range(&self, row: usize) -> Range<usize> {
        range(&self.offsets, row)
    }

    /// For each member, its row's value in `column`.
    pub(crate) fn spread(&self, column: &ArrayRef) -> Result<ArrayRef> {
        let rows = self.offsets.lengths().zip(0..).flat_map(|(len, row)| std::iter::repeat_n(row, len));
        Ok(take(column, &UInt32Array::from_iter_values(rows), None)?)
    }

    pub(crate) fn into_list(self) -> Result<ArrayRef> {
        let field = types::member_field(self.values.data_type());
        Ok(Arc::new(ListArray::try_new(field, self.offsets, self.values, self.nulls)?))
    }

    /// The place of each member in its list, from 1.
    fn positions(offsets: &OffsetBuffer<i32>) -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(offsets.lengths().flat_map(|len| 1..=len as i64)))
    }
}

pub(crate) fn range(offsets: &[i32], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

/// Member `index` of each record, and null where the record is.
pub fn member_column(records: &StructArray, index: usize) -> Result<ArrayRef> {
    let column = records.column(index);
    match records.nulls() {
        Some(nulls) if nulls.null_count() > 0 && !column.data_type().is_null() => {
            Ok(nullif(column, &BooleanArray::new(!nulls.inner(), None))?)
        }
        _ => Ok(column.clone()),
    }
}

/// The type of the members of `list`, which must be a list or null.
pub(crate) fn member_type(operation: &str, list: &Node) -> Result<DataType> {
    match list.data_type() {
        DataType::List(member) => Ok(member.data_type().clone()),
        DataType::Null => Ok(DataType::Null),
        _ => Err(mismatch(operation, [list])),
    }
}

pub(super) fn member(record: Node, index: usize, data_type: &DataType) -> Node {
    Node::strict(Cost::Low, [record], data_type.clone(), move |[record], _| {
        member_column(record.array.as_struct(), index)
    })
}

pub(super) fn record(fields: &Fields, members: Vec<Node>) -> Node {
    let fields = fields.clone();
    Node::computed(Cost::Low, &members.clone(), DataType::Struct(fields.clone()), move |frame| {
        let columns = members.iter().map(|member| member.array(frame)).collect::<Result<_>>()?;
        Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, None, frame.len)?))
    })
}

/// `[a,b,…]`.
pub(crate) fn list(members: Vec<Node>) -> Result<Node> {
    let (members, member_type) = unify("[…]", members)?;
    Ok(Node::computed(Cost::High, &members.clone(), types::list(&member_type), move |frame| {
        let offsets = OffsetBuffer::try_from_repeated_length(members.len(), frame.len);
        let offsets = offsets.map_err(|_| Error::overflow(&types::list(&member_type)))?;
        let members = members.iter().map(|member| member.operand(frame)).collect::<Result<Vec<_>>>()?;
        let arrays: Vec<_> = members.iter().map(|member| member.array.as_ref()).collect();
        let places =
            |row| members.iter().enumerate().map(move |(index, member): (_, &Operand)| (index, member.index(row)));
        let values = match frame.len {
            _ if arrays.is_empty() => new_empty_array(&member_type),
            1 => concat(&arrays)?,
            len => interleave(&arrays, &(0..len).flat_map(places).collect::<Vec<_>>())?,
        };
        Members { offsets, values, nulls: None }.into_list()
    }))
}

/// The list 1 to `count`.
pub(super) fn count_up(count: Node) -> Node {
    let data_type = types::list(&DataType::Int64);
    Node::strict(Cost::High, [count], data_type.clone(), move |[count], rows| {
        let (count, mut len) = (count.ints(), 0_usize);
        let offsets = rows.offsets(&data_type, |row| {
            len = len.saturating_add(count(row).try_into().unwrap_or(0));
            let too_many =
                || Error::overflow(&data_type).with_hint(format!("n.(x) makes at most {MAX_COUNTED} members"));
            if len <= MAX_COUNTED { Ok(len) } else { Err(too_many()) }
        })?;
        Members { values: Members::positions(&offsets), offsets, nulls: rows.nulls }.into_list()
    })
}

/// `body` for each member of `list`; it finds the member and its position in `slots`.
pub(super) fn map(list: Node, slots: [Slot; 2], body: Node) -> Node {
    let operands = [list.clone(), body.clone()];
    let node = Node::computed(Cost::High, &operands, types::list(body.data_type()), move |frame| {
        let members = Members::of(&list.array(frame)?)?;
        let mut inner = frame.narrow(&body, members.values.len(), |column| members.spread(column))?;
        inner.set(slots[0], members.values.clone());
        inner.set(slots[1], Members::positions(&members.offsets));
        Members { values: body.array(&inner)?, ..members }.into_list()
    });
    node.providing(&slots)
}

/// The member at `position`, from 1, or from the end if negative; null where there is none.
pub(crate) fn index(list: Node, position: Node) -> Result<Node> {
    let data_type = member_type("(i)", &list)?;
    Ok(Node::strict(Cost::High, [list, position.integer("(i)")?], data_type, |[list, position], rows| {
        let (lists, position) = (list.array.as_list::<i32>(), position.ints());
        let places = rows.values::<arrow::datatypes::UInt32Type>(|row| {
            let mut members = range(lists.offsets(), list.index(row));
            let skipped = usize::try_from(position(row).unsigned_abs().checked_sub(1)?).ok()?;
            let place = if position(row) > 0 { members.nth(skipped) } else { members.nth_back(skipped) };
            place.map(|place| place as u32)
        })?;
        pick(lists.values(), &places)
    }))
}

/// The `values` at `places`, which may all be null when there are no values.
pub(crate) fn pick(values: &ArrayRef, places: &ArrayRef) -> Result<ArrayRef> {
    Ok(if values.is_empty() { new_null_array(values.data_type(), places.len()) } else { take(values, places, None)? })
}
