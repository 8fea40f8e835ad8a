//! Records and lists: building them, taking them apart, and evaluating on their members.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{concat, interleave, nullif, take};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, UInt32Type};

use super::{Cost, Limit, Node, Operand, Rows, Slot, mismatch, unify};
use crate::original::Subtype;
use crate::size::stored_bytes;
use crate::{Error, ErrorKind, Result, types};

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
        let rows = Rows::of(lists);
        let lists = lists.as_list::<i32>();
        let mut len = 0;
        let offsets = rows.offsets(1, |row| {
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
    pub(crate) fn spread(&self, column: &ArrayRef, limit: Limit) -> Result<ArrayRef> {
        let sizes = self.offsets.lengths().enumerate();
        limit.check_sum(sizes.map(|(row, len)| stored_bytes(column, row..row + 1).saturating_mul(len)))?;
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

#[inline]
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
    Node::computed(Cost::Low, [&record.clone()], data_type.clone(), move |frame| {
        member_column(record.array(frame)?.as_struct(), index)
    })
}

pub(super) fn record(fields: &Fields, members: Vec<Node>) -> Node {
    let fields = fields.clone();
    Node::computed(Cost::Low, &members.clone(), types::logical(&DataType::Struct(fields.clone())), move |frame| {
        let columns = members.iter().map(|member| member.array(frame)).collect::<Result<Vec<_>>>()?;
        let as_stored =
            |(field, column): (&FieldRef, &ArrayRef)| Field::clone(field).with_data_type(column.data_type().clone());
        let fields = fields.iter().zip(&columns).map(as_stored).collect();
        Ok(Arc::new(StructArray::try_new_with_length(fields, columns, None, frame.len)?))
    })
}

/// `[a,b,…]`.
pub(crate) fn list(members: Vec<Node>) -> Result<Node> {
    let (members, member_type) = unify("[…]", members)?;
    Ok(Node::computed(Cost::High, &members.clone(), types::list(&member_type), move |frame| {
        // Each member is found by a pair of indices, which may take more room than the member itself.
        frame.limit().check((members.len() * size_of::<(usize, usize)>()).saturating_mul(frame.len))?;
        let offsets = OffsetBuffer::from_repeated_length(members.len(), frame.len);
        let members = members.iter().map(|member| member.operand(frame)).collect::<Result<Vec<_>>>()?;
        let size = |member: &Operand| {
            let copies = if member.is_scalar() { frame.len } else { 1 };
            stored_bytes(&member.array, 0..member.array.len()).saturating_mul(copies)
        };
        frame.limit().check_sum(members.iter().map(size))?;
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
    Node::strict(Cost::High, [count], types::list(&DataType::Int64), move |[count], rows| {
        let count = count.ints();
        let members = |row| usize::try_from(count(row)).unwrap_or(0);
        let total = rows.valid().map(members).fold(0, usize::saturating_add);
        let bytes = total.saturating_mul(size_of::<i64>());
        if total > MAX_COUNTED {
            let hint = format!("n.(x) makes at most {MAX_COUNTED} members");
            return Err(Error::new(ErrorKind::TooLarge { bytes }).with_hint(hint));
        }
        rows.limit.check(bytes)?;
        let mut len = 0;
        let offsets = rows.offsets(size_of::<i64>(), |row| {
            len += members(row);
            Ok(len)
        })?;
        Members { values: Members::positions(&offsets), offsets, nulls: rows.nulls }.into_list()
    })
}

/// `body` for each member of `list`; it finds the member and its position in `slots`.
pub(super) fn map(list: Node, slots: [Slot; 2], body: Node) -> Node {
    let operands = [list.clone(), body.clone()];
    let node = Node::computed(Cost::High, &operands, types::list(body.data_type()), move |frame| {
        let members = Members::of(&list.array(frame)?)?;
        // A constant body reads nothing, and so is checked by no kernel.
        frame.limit().check(body.data_type().primitive_width().unwrap_or(1) * members.values.len())?;
        let mut inner = frame.narrow(&body, members.values.len(), |column, limit| members.spread(column, limit))?;
        inner.set(slots[0], members.values.clone());
        if body.reads().contains(&slots[1]) {
            inner.check_numbers(&DataType::Int64)?;
            let positions = inner.hold(|| Ok(Members::positions(&members.offsets)))?;
            inner.set(slots[1], positions);
        }
        Members { values: body.plain_array(&inner)?, ..members }.into_list()
    });
    node.providing(&slots)
}

/// The member at `position`, from 1, or from the end if negative; null where there is none.
pub(crate) fn index(list: Node, position: Node) -> Result<Node> {
    let (data_type, subtype) = (member_type("(i)", &list)?, list.subtype);
    let member = Node::strict(Cost::High, [list, position.integer("(i)")?], data_type, |[list, position], rows| {
        let lists = list.array.as_list::<i32>();
        let position = position.ints();
        let limit = rows.limit;
        let places = rows.values::<UInt32Type>(|row| {
            let mut members = range(lists.offsets(), list.index(row));
            let skipped = usize::try_from(position(row).unsigned_abs().checked_sub(1)?).ok()?;
            let place = if position(row) > 0 { members.nth(skipped) } else { members.nth_back(skipped) };
            place.map(|place| place as u32)
        })?;
        pick(lists.values(), &places, limit)
    });
    Ok(member.of_subtype(subtype))
}

/// The keys and the values of each map, as two lists.
pub(crate) fn keys_and_values(maps: &Node, entries: &Fields) -> [Node; 2] {
    [0, 1].map(|side| {
        let member_type = types::canonical(entries[side].data_type());
        let lists = Node::strict(Cost::High, [maps.clone()], types::list(&member_type), move |[maps], rows| {
            let maps = maps.array.as_map();
            let values = types::cast_exact(maps.entries().column(side), &member_type)?;
            Members { offsets: maps.offsets().clone(), values, nulls: rows.nulls }.into_list()
        });
        lists.of_subtype(Subtype::of(&entries[side]))
    })
}

/// The `values` at `places`, which may all be null when there are no values.
pub(crate) fn pick(values: &ArrayRef, places: &ArrayRef, limit: Limit) -> Result<ArrayRef> {
    if values.is_empty() {
        return Ok(new_null_array(values.data_type(), places.len()));
    }
    limit.take(values, places.as_primitive::<UInt32Type>())
}
