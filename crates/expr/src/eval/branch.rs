//! `&& || !` and choices, whose operands must raise no error in the rows that do not reach them.

use arrow::array::*;
use arrow::buffer::BooleanBuffer;
use arrow::compute::FilterBuilder;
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
        let settled = left.test(frame)?;
        Ok(booleans(&settled | &right.test_where(frame, &!&settled)?))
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
                choice.settle(value.operand_where(frame, &rows)?, rows);
            }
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
                choice.settle(value, rows);
            }
        }
        choice.settle(null.clone(), choice.open.clone());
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
        let values = self.array(&narrow)?;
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
        choice.settle(chosen, rows);
        choice.settle(other, choice.open.clone());
        choice.finish(limit)
    }

    fn settle(&mut self, values: Operand, rows: BooleanBuffer) {
        if rows.has_true() {
            self.open ^= &rows;
            self.parts.push((values, rows));
        }
    }

    /// Every row must be settled.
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
        let (mut blended, mut valid) = (vec![T::Native::default(); len], BooleanBuffer::new_unset(len));
        for (values, rows) in &self.parts {
            loops::blend(&mut blended, rows, values.lane::<T>());
            valid |= &(rows & &values.validity(len));
        }
        let nulls = valid.has_false().then(|| valid.into());
        Rows::new(len, nulls).column::<T>(self.parts[0].0.array.data_type(), blended)
    }
}
