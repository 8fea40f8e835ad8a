//! Operators on single values, for callers that have no batch.

use std::cmp::Ordering;

use super::arithmetic::{divide_integers, float_op, integer_op};
use super::compare::{floats_equal, floats_less};
use crate::BinaryOp::{self, *};
use crate::Value;

/// Longer texts are joined by the kernel, which keeps a limit on memory.
const SHORT_TEXT: usize = 4096;

impl BinaryOp {
    /// The operator on two plain values, by the same step that its kernel takes for each row, but with no arrays.
    ///
    /// `None` stands for an error, or for types that need more than that one step. Binding then gives the answer.
    pub fn apply(self, left: &Value, right: &Value) -> Option<Value> {
        match self {
            Add | Sub | Mul | Div | IntDiv | Rem => calculate(self, left, right),
            Eq => order(left, right).map(|order| order.is_eq().into()),
            Ne => order(left, right).map(|order| order.is_ne().into()),
            Lt => order(left, right).map(|order| order.is_lt().into()),
            Le => order(left, right).map(|order| order.is_le().into()),
            Gt => order(left, right).map(|order| order.is_gt().into()),
            Ge => order(left, right).map(|order| order.is_ge().into()),
            And | Or => None,
        }
    }
}

fn calculate(op: BinaryOp, left: &Value, right: &Value) -> Option<Value> {
    match (left, op, right) {
        (Value::Int(a), Add | Sub | Mul, Value::Int(b)) => {
            let (result, overflowed) = integer_op(op, *a, *b);
            (!overflowed).then_some(result.into())
        }
        (Value::Int(a), IntDiv | Rem, Value::Int(b)) => divide_integers(op, *a, *b).ok().map(Value::Int),
        (Value::Text(a), Add, Value::Text(b)) if a.len() + b.len() <= SHORT_TEXT => Some([&a[..], b].concat().into()),
        (_, IntDiv, _) => None,
        (Value::Int(_) | Value::Float(_), _, Value::Int(_) | Value::Float(_)) => {
            Some(float_op(op, left.as_float()?, right.as_float()?).into())
        }
        _ => None,
    }
}

fn order(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Int(a), Value::Int(b))
        | (Value::DateTime(a), Value::DateTime(b))
        | (Value::Instant(a), Value::Instant(b))
        | (Value::Time(a), Value::Time(b)) => Some(a.cmp(b)),
        (Value::Date(a), Value::Date(b)) => Some(a.cmp(b)),
        (Value::Text(a), Value::Text(b)) => Some(a.cmp(b)),
        (Value::Float(a), Value::Float(b)) if floats_equal(*a, *b) => Some(Ordering::Equal),
        (Value::Float(a), Value::Float(b)) => {
            Some(if floats_less(*a, *b) { Ordering::Less } else { Ordering::Greater })
        }
        (Value::Int(_), Value::Float(b)) => Some(left.as_exact()?.compare_float(*b)),
        (Value::Float(a), Value::Int(_)) => Some(right.as_exact()?.compare_float(*a).reverse()),
        _ => Some(left.as_exact()?.compare(right.as_exact()?)),
    }
}
