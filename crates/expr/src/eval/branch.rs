//! `&& || !` and choices, whose operands must raise no error in the rows that do not reach them.

use arrow::array::*;
use arrow::buffer::BooleanBuffer;
use arrow::compute::{FilterBuilder, concat};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};

use super::limit::is_fixed;
use super::{Cost, Frame, Limit, Node, Operand, Rows, booleans, loops, unify};
use crate::Result;
use crate::types::Kind;

pub(crate) fn not(x: Node) -> Node {
    Node::computed(Cost::Low, [&x.clone()], DataType::Boolean, move |frame| Ok(booleans(!&x.test(frame)?)))
}

pub(crate) fn and(left: Node, right: Node) -> Node {
    Node::computed(Cost::Low, &[left.clone(), right.clone()], DataType::Boolean, move |frame| {
        right.test_where(frame, &left.test(frame)?).map(booleans)
    })
}

pub(crate) fn or(left: Node, right: Node) -> Node {
    Node::computed(Cost::Low, &[left.clone(), right.clone()], DataType::Boolean, move |frame| {
        let decided = left.test(frame)?;
        Ok(booleans(&decided | &right.test_where(frame, &!&decided)?))
    })
}

/// The value of the first arm whose condition holds, else `default`, else null.
pub(crate) fn choose(function: &str, arms: Vec<(Node, Node)>, default: Option<Node>) -> Result<Node> {
    let (mut conditions, mut values): (Vec<_>, Vec<_>) = arms.into_iter().unzip();
    conditions.push(Node::literal(true));
    values.push(default.unwrap_or_else(|| Node::null(&DataType::Null)));
    let (values, data_type) = unify(function, values)?;
    Ok(Node::computed(Cost::Low, &[&conditions[..], &values].concat(), data_type, move |frame| {
        let mut choice = Choice::new(frame.len);
        for (condition, value) in conditions.iter().zip(&values) {
            let rows = condition.test_where(frame, &choice.open)?;
            if rows.has_true() {
                choice.fill(value.operand_where(frame, &rows)?, rows);
            }
        }
        choice.finish(frame.limit())
    }))
}

/// The one of `values` at each row's `position`, from 1. The last is for the rows in which that is null.
pub(crate) fn choose_by_position(function: &str, position: Node, values: Vec<Node>) -> Result<Node> {
    let (values, data_type) = unify(function, values)?;
    let constants: Option<Vec<_>> = values.iter().map(|value| value.as_constant().map(AsRef::as_ref)).collect();
    let constants = constants.map(|constants: Vec<&dyn Array>| concat(&constants)).transpose()?;
    let operands: Vec<_> = values.iter().chain([&position]).cloned().collect();
    Ok(Node::computed(Cost::High, &operands, data_type, move |frame| {
        let positions = position.array(frame)?;
        let arm = |position: Option<i64>| position.unwrap_or(values.len() as i64) as u32 - 1;
        let arms = UInt32Array::from_iter_values(positions.as_primitive::<Int64Type>().iter().map(arm));
        if let Some(constants) = &constants {
            return frame.limit().take(constants, &arms);
        }
        // Only the arms that some row takes are evaluated.
        let mut choice = Choice::new(frame.len);
        while let Some(first) = choice.first_open() {
            let arm = arms.value(first);
            let rows = BooleanBuffer::collect_bool(frame.len, |row| arms.values()[row] == arm);
            choice.fill(values[arm as usize].operand_where(frame, &rows)?, rows);
        }
        choice.finish(frame.limit())
    }))
}

/// The first of `values` that `usable` accepts, else null.
pub(crate) fn first_usable(
    function: &str,
    values: Vec<Node>,
    usable: fn(&Operand, usize) -> BooleanBuffer,
) -> Result<Node> {
    let (values, data_type) = unify(function, values)?;
    let null = Operand::scalar(new_null_array(&data_type, 1));
    Ok(Node::computed(Cost::Low, &values.clone(), data_type, move |frame| {
        let mut choice = Choice::new(frame.len);
        for value in &values {
            if choice.open.has_true() {
                let value = value.operand_where(frame, &choice.open)?;
                let rows = &usable(&value, frame.len) & &choice.open;
                choice.fill(value, rows);
            }
        }
        choice.fill(null.clone(), choice.open.clone());
        choice.finish(frame.limit())
    }))
}

impl Node {
    /// The rows among `rows` in which the node is true.
    pub(crate) fn test_where(&self, frame: &Frame, rows: &BooleanBuffer) -> Result<BooleanBuffer> {
        if !rows.has_true() {
            return Ok(rows.clone());
        }
        let Some(narrow) = self.narrow(frame, rows)? else { return Ok(&self.test(frame)? & rows) };
        let mut holds = BooleanBufferBuilder::new(frame.len);
        holds.advance(frame.len);
        rows.set_indices().zip(&self.test(&narrow)?).for_each(|(row, is_true)| holds.set_bit(row, is_true));
        Ok(holds.finish())
    }

    /// The node's values in `rows`, of which there is at least one, and anything in the others.
    fn operand_where(&self, frame: &Frame, rows: &BooleanBuffer) -> Result<Operand> {
        let Some(narrow) = self.narrow(frame, rows)? else { return self.operand(frame) };
        let mut places = vec![0; frame.len];
        rows.set_indices().zip(0..).for_each(|(row, place)| places[row] = place);
        // The other rows are copies of the first value, unless that could be long.
        let nulls = (!is_fixed(self.data_type())).then(|| rows.clone().into());
        let places = UInt32Array::new(places.into(), nulls);
        let values = self.plain_array(&narrow)?;
        frame.hold(|| narrow.limit().take(&values, &places)).map(Operand::column)
    }

    /// The frame with only `rows`, unless the node may as well run on all of it.
    fn narrow(&self, frame: &Frame, rows: &BooleanBuffer) -> Result<Option<Frame>> {
        if self.cost() == Cost::Low || !rows.has_false() {
            return Ok(None);
        }
        let filter = FilterBuilder::new(&BooleanArray::new(rows.clone(), None)).build();
        frame.narrow(self, filter.count(), |column, _| Ok(filter.filter(column)?)).map(Some)
    }
}

/// A column that is put together from others of its type, each of which supplies some rows.
pub(crate) struct Choice {
    /// The rows that have no value yet.
    open: BooleanBuffer,
    parts: Vec<(Operand, BooleanBuffer)>,
}

impl Choice {
    fn new(len: usize) -> Self {
        Self { open: BooleanBuffer::new_set(len), parts: Vec::new() }
    }

    /// `chosen` in `rows`, and `other` in the rest.
    pub(crate) fn between(rows: BooleanBuffer, chosen: Operand, other: Operand, limit: Limit) -> Result<ArrayRef> {
        let mut choice = Self::new(rows.len());
        choice.fill(chosen, rows);
        choice.fill(other, choice.open.clone());
        choice.finish(limit)
    }

    fn first_open(&self) -> Option<usize> {
        self.open.set_indices().next()
    }

    fn fill(&mut self, values: Operand, rows: BooleanBuffer) {
        if rows.has_true() {
            self.open ^= &rows;
            self.parts.push((values, rows));
        }
    }

    /// Every row must be filled.
    fn finish(self, limit: Limit) -> Result<ArrayRef> {
        let len = self.open.len();
        let first = &self.parts[0].0;
        match first.kind() {
            _ if self.parts.len() == 1 => first.to_array(len, limit),
            Kind::Int => Ok(self.blend::<Int64Type>()),
            Kind::Float => Ok(self.blend::<Float64Type>()),
            Kind::Decimal(_) => Ok(self.blend::<Decimal128Type>()),
            _ => {
                let mut places = vec![(0, 0); len];
                for (part, (values, rows)) in self.parts.iter().enumerate() {
                    rows.set_indices().for_each(|row| places[row] = (part, values.index(row)));
                }
                let arrays: Vec<_> = self.parts.iter().map(|(values, _)| values.array.as_ref()).collect();
                limit.interleave(&arrays, &places)
            }
        }
    }

    fn blend<T: ArrowPrimitiveType>(&self) -> ArrayRef {
        let len = self.open.len();
        let mut blended = vec![T::Native::default(); len];
        let mut valid = BooleanBuffer::new_unset(len);
        for (values, rows) in &self.parts {
            loops::blend(&mut blended, rows, values.typed::<T>());
            valid |= &(rows & &values.validity(len));
        }
        let nulls = valid.has_false().then(|| valid.into());
        Rows::new(len, nulls).column::<T>(self.parts[0].0.array.data_type(), blended)
    }
}
