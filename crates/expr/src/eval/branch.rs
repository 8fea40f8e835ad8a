//! `&& || !` and choices, whose operands must raise no error in the rows that do not reach them.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};

use super::operand::Values;
use super::{Cost, Limit, Node, Operand, booleans, digits, loops, unify};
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
            Kind::Decimal(_) => Ok(self.blend_decimals()),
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
        let mut blended = vec![T::Native::default(); self.open.len()];
        self.blend_into(&mut blended, Operand::typed::<T>);
        self.blended::<T>(blended.into())
    }

    fn blend_decimals(&self) -> ArrayRef {
        let (blended, ()) = digits::filled(self.open.len(), |out| self.blend_into(out, digits::words));
        self.blended::<Decimal128Type>(blended.into())
    }

    /// `out` starts as zeros, so a part that is all zeros, as in `if(c,x,0)`, is there already.
    fn blend_into<T: Copy + Default + PartialEq>(&self, out: &mut [T], typed: impl Fn(&Operand) -> Values<T>) {
        for (part, rows) in &self.parts {
            match typed(part) {
                // Floats are left out, since -0.0 equals zero.
                Values::Scalar(value) if value == T::default() && part.kind() != Kind::Float => {}
                values => loops::blend(out, rows, values),
            }
        }
    }

    fn blended<T: ArrowPrimitiveType>(&self, values: ScalarBuffer<T::Native>) -> ArrayRef {
        let len = self.open.len();
        let mut valid = BooleanBuffer::new_unset(len);
        self.parts.iter().for_each(|(part, rows)| valid |= &(rows & &part.validity(len)));
        let nulls = valid.has_false().then(|| valid.into());
        Arc::new(PrimitiveArray::<T>::new(values, nulls).with_data_type(self.parts[0].0.array.data_type().clone()))
    }
}
