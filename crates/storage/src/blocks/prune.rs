//! Proving, from the bounds of their values, that some parts of a file hold no row that passes a filter.

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::is_null;
use arrow::datatypes::{DataType, Schema};
use cursorx_core::internal::{KeyCodec, KeyPart};
use cursorx_core::{Expr, Result, Value, col, lit};
use cursorx_expr::original::Subtype;
use cursorx_expr::{BinaryOp, Call, ExprKind, types};

/// What is known of one column in each part of a file. NaN is above all numbers, as in comparisons.
#[derive(Clone)]
pub(crate) struct Bounds {
    /// No value is less. Null where that is not known.
    pub min: ArrayRef,
    /// No value is greater. Null where that is not known.
    pub max: ArrayRef,
    pub subtype: Subtype,
    pub may_have_nulls: BooleanBuffer,
    pub may_have_values: BooleanBuffer,
}

/// Which of so many `parts` may hold a row that passes all the `filters`, given the `bounds` of a field by its name.
pub(crate) fn may_match(
    filters: &[Expr],
    parts: usize,
    bounds: &dyn Fn(&str) -> Result<Option<Bounds>>,
) -> Result<BooleanBuffer> {
    let judge = Judge { parts, bounds };
    filters.iter().try_fold(BooleanBuffer::new_set(parts), |kept, filter| Ok(&kept & &judge.filter(filter)?))
}

struct Judge<'a> {
    parts: usize,
    bounds: &'a dyn Fn(&str) -> Result<Option<Bounds>>,
}

impl Judge<'_> {
    fn filter(&self, filter: &Expr) -> Result<BooleanBuffer> {
        let verdict = match &filter.kind {
            ExprKind::Binary(BinaryOp::And, left, right) => Some(&self.filter(left)? & &self.filter(right)?),
            ExprKind::Binary(BinaryOp::Or, left, right) => Some(&self.filter(left)? | &self.filter(right)?),
            ExprKind::Binary(op, left, right) => match self.comparison(left, *op, right)? {
                None => self.comparison(right, mirrored(*op), left)?,
                verdict => verdict,
            },
            ExprKind::Call(call) => self.call(call)?,
            _ => None,
        };
        Ok(verdict.unwrap_or_else(|| BooleanBuffer::new_set(self.parts)))
    }

    fn call(&self, call: &Call) -> Result<Option<BooleanBuffer>> {
        Ok(match (call.name.as_str(), &operands(call)[..]) {
            // Options only leave out an end, so what lies between both ends is still a superset.
            ("between", [field, low, high]) if call.options.chars().all(|letter| "lr".contains(letter)) => {
                let side = |op, end| {
                    if constant(end) == Some(Value::Null) { Ok(None) } else { self.comparison(field, op, end) }
                };
                side(BinaryOp::Ge, low)?.zip(side(BinaryOp::Le, high)?).map(|(above, below)| &above & &below)
            }
            ("contain", [list, field]) if call.options.is_empty() => match self.operands(field, list)? {
                Some((bounds, Value::List(members))) => bounds.may_hold_any(&members),
                _ => None,
            },
            _ => None,
        })
    }

    fn comparison(&self, field: &Expr, op: BinaryOp, other: &Expr) -> Result<Option<BooleanBuffer>> {
        Ok(self.operands(field, other)?.and_then(|(bounds, value)| bounds.may_compare(op, value)))
    }

    fn operands(&self, field: &Expr, other: &Expr) -> Result<Option<(Bounds, Value)>> {
        let ExprKind::Name(name) = &field.kind else { return Ok(None) };
        let Some(value) = constant(other) else { return Ok(None) };
        let Some(bounds) = (self.bounds)(name)? else { return Ok(None) };
        let value = match value {
            Value::List(members) => Value::List(bounds.subtype.read(&members)),
            value => Value::from_array(&bounds.subtype.read(&value.to_array(1)), 0),
        };
        Ok(Some((bounds, value)))
    }
}

/// The field that must hold one of some constants for a row to pass `filter`, and those constants.
#[cfg(feature = "parquet")]
pub(crate) fn required_values(filter: &Expr) -> Option<(&str, ArrayRef)> {
    fn name(expr: &Expr) -> Option<&str> {
        if let ExprKind::Name(name) = &expr.kind { Some(name) } else { None }
    }
    match &filter.kind {
        ExprKind::Binary(BinaryOp::Eq, left, right) => {
            let (field, other) = if name(left).is_some() { (left, right) } else { (right, left) };
            Some((name(field)?, constant(other)?.to_array(1)))
        }
        ExprKind::Call(call) if call.name == "contain" && call.options.is_empty() => match operands(call)[..] {
            [list, field] if let Value::List(members) = constant(list)? => Some((name(field)?, members)),
            _ => None,
        },
        _ => None,
    }
}

fn operands(call: &Call) -> Vec<&Expr> {
    call.receiver.as_deref().into_iter().chain(call.args.exprs()).collect()
}

fn constant(expr: &Expr) -> Option<Value> {
    expr.bind(&Schema::empty()).ok()?.constant()
}

/// The operator that means the same with its operands swapped.
fn mirrored(op: BinaryOp) -> BinaryOp {
    match op {
        BinaryOp::Lt => BinaryOp::Gt,
        BinaryOp::Le => BinaryOp::Ge,
        BinaryOp::Gt => BinaryOp::Lt,
        BinaryOp::Ge => BinaryOp::Le,
        other => other,
    }
}

impl Bounds {
    fn may_compare(&self, op: BinaryOp, value: Value) -> Option<BooleanBuffer> {
        use BinaryOp::*;
        let may_hold = |bound: &ArrayRef, op| {
            let batch = RecordBatch::try_from_iter([("bound", bound.clone())]).ok()?;
            let holds = col("bound").binary(op, lit(value.clone())).bind(batch.schema_ref()).ok()?.test(&batch).ok()?;
            Some(&(&holds | is_null(bound).ok()?.values()) & &self.may_have_values)
        };
        match (op, &value) {
            (Eq, Value::Null) => Some(self.may_have_nulls.clone()),
            (Ne, Value::Null) => Some(self.may_have_values.clone()),
            // Text that is compared with a date is read as one, which is not the order of its bounds.
            _ if types::is_text(self.min.data_type()) && value.as_str().is_none() => None,
            (Lt | Le, _) => may_hold(&self.min, op),
            (Gt | Ge, _) => may_hold(&self.max, op),
            (Eq, _) => Some(&may_hold(&self.min, Le)? & &may_hold(&self.max, Ge)?),
            (Ne, _) => Some(&(&may_hold(&self.min, Lt)? | &may_hold(&self.max, Gt)?) | &self.may_have_nulls),
            _ => None,
        }
    }

    fn may_hold_any(&self, members: &ArrayRef) -> Option<BooleanBuffer> {
        let (from, to) = (members.data_type(), self.min.data_type());
        let converts = match from {
            DataType::Int64 => types::is_number(to),
            DataType::Utf8 => to.is_temporal(),
            _ => *from == DataType::Null,
        };
        let members = (from == to || converts).then(|| types::cast_exact(members, to).ok())??;
        let codec = KeyCodec::new([KeyPart::rising(to)]).ok()?;
        let encode = |values: &ArrayRef| codec.encode(std::slice::from_ref(values), values.len()).ok();
        let (keys, min, max) = (encode(&members)?, encode(&self.min)?, encode(&self.max)?);
        let mut keys = keys.list();
        keys.sort_unstable();
        // Null is the least key, which is what an unknown minimum has to be.
        let (nulls, unknown_max) = (members.logical_null_count(), is_null(&self.max).ok()?);
        let keys = &keys[nulls..];
        Some(BooleanBuffer::collect_bool(self.min.len(), |part| {
            let first = keys.get(keys.partition_point(|key| *key < min.row(part)));
            let has_member = first.is_some_and(|key| unknown_max.value(part) || *key <= max.row(part));
            has_member && self.may_have_values.value(part) || nulls > 0 && self.may_have_nulls.value(part)
        }))
    }
}
