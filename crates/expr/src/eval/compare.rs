//! `== != < <= > >=`. All six reduce to "equal" and "less", by swapping the operands and negating the result.
//!
//! Numbers compare exactly across types. NaN equals NaN and is above all numbers, and -0.0 equals 0.0.

use std::cmp::Ordering;

use arrow::array::{Array, ArrowPrimitiveType, AsArray, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::*;

use super::arithmetic::decimal_constants;
use super::operand::Values;
use super::texts::Literal;
use super::{Cost, Node, Operand, Rows, booleans, digits, foreign, loops, member_column, mismatch};
use crate::types::{self, DATETIME, Kind, TimeForm};
use crate::{BinaryOp, Result, Value};

pub(crate) fn bind(op: BinaryOp, left: Node, right: Node) -> Result<Node> {
    let is_equality = matches!(op, BinaryOp::Eq | BinaryOp::Ne);
    if left.is_null() || right.is_null() {
        let other = if left.is_null() { right } else { left };
        return Ok(if is_equality { null_test(other, op == BinaryOp::Eq) } else { Node::literal(false) });
    }
    // Such text may be matched as it is spelled, but it has no order and equals no date.
    let is_misused = |text: &Node, other: &Node| {
        text.text_kind.is_lookalike() && (!is_equality || other.clone().read_as_temporal().kind().is_temporal())
    };
    if is_misused(&left, &right) || is_misused(&right, &left) {
        return Err(mismatch(op.symbol(), [&left, &right]));
    }
    let is_unordered = |x: &Node, other: &Node| match (x.kind(), other.kind()) {
        (Kind::List | Kind::Record, _) => true,
        (Kind::Other, Kind::Text) => !foreign::is_ordered_as_spelled(x.data_type()),
        (Kind::Other, _) => !foreign::is_ordered(x.data_type()),
        _ => false,
    };
    if !is_equality && (is_unordered(&left, &right) || is_unordered(&right, &left)) {
        return Err(mismatch(op.symbol(), [&left, &right]));
    }
    let [left, right] = align(op.symbol(), left, right)?;
    let is_nested = matches!(left.kind(), Kind::List | Kind::Record);
    // Members of different types are converted as they are compared.
    let cost = match is_nested {
        true if left.data_type() == right.data_type() => Cost::High,
        true => Cost::Fallible,
        false => Cost::Low,
    };
    Ok(Node::apply(cost, [left, right], DataType::Boolean, move |operands, frame| {
        let [left, right] = &operands;
        let len = frame.len;
        if is_nested {
            operands.iter().try_for_each(|operand| frame.limit().check_decoded(&operand.array))?;
        }
        let holds = match op {
            BinaryOp::Eq => return equal(left, right, len).map(booleans),
            BinaryOp::Ne => return Ok(booleans(!&equal(left, right, len)?)),
            BinaryOp::Lt => less(left, right, len)?,
            BinaryOp::Gt => less(right, left, len)?,
            BinaryOp::Le => !&less(right, left, len)?,
            _ => !&less(left, right, len)?,
        };
        Ok(booleans(Rows::valid_in(&operands, len).only_valid(holds)))
    }))
}

/// Whether `x` is null, or whether it is not. Any type can be asked.
fn null_test(x: Node, wants_null: bool) -> Node {
    Node::computed(Cost::Low, [&x.clone()], DataType::Boolean, move |frame| {
        let valid = x.stored(frame)?.validity(frame.len);
        Ok(booleans(if wants_null { !&valid } else { valid }))
    })
}

/// Checks that the operands can be compared, and gives them one type where that changes no answer.
pub(crate) fn align(operation: &str, left: Node, right: Node) -> Result<[Node; 2]> {
    let adapted = |x: &Node, other: &Node| foreign::beside(x.clone().beside_subtype(other), other);
    let (left, right) = decimal_constants(adapted(&left, &right), adapted(&right, &left));
    let left = read_beside(left, &right);
    let right = read_beside(right, &left);
    if types::common(left.data_type(), right.data_type()).is_none() {
        return Err(mismatch(operation, [&left, &right]));
    }
    // Rounding an integer to a float cannot carry it past a float below 2^53.
    let is_small_float = |x: &Node| matches!(x.value(), Some(Value::Float(float)) if float.abs() < 2f64.powi(53));
    Ok(if left.kind() == right.kind() && left.time_form().has_nanos == right.time_form().has_nanos {
        [left, right]
    } else if let Some(right) = right.exact_constant(left.data_type()) {
        [left, right]
    } else if let Some(left) = left.exact_constant(right.data_type()) {
        [left, right]
    } else if left.kind().is_temporal() {
        [left, right].map(|x| if x.kind() == Kind::Date { x.convert(&DATETIME) } else { x })
    } else if is_small_float(&left) && right.kind() == Kind::Int || is_small_float(&right) && left.kind() == Kind::Int {
        [left.convert(&DataType::Float64), right.convert(&DataType::Float64)]
    } else {
        [left, right]
    })
}

/// Text beside a date, datetime or time is read as one. Text that is none fails only in a row that reaches it.
fn read_beside(text: Node, other: &Node) -> Node {
    if text.kind() != Kind::Text || !other.kind().is_temporal() {
        return text;
    }
    let form =
        if text.as_constant().is_some() { text.clone().read_as_temporal().time_form() } else { other.time_form() };
    text.convert(&if other.kind() == Kind::Time { form.time() } else { form.datetime() })
}

/// The rows in which the operands are equal or both null.
pub(crate) fn equal(left: &Operand, right: &Operand, len: usize) -> Result<BooleanBuffer> {
    let same = relation(Ordering::Equal, left, right, len)?;
    Ok(match (left.nulls(len), right.nulls(len)) {
        (None, None) => same,
        (Some(nulls), None) | (None, Some(nulls)) => &same & nulls.inner(),
        (Some(a), Some(b)) => &(&same & &(a.inner() & b.inner())) | &!&(a.inner() | b.inner()),
    })
}

/// The rows in which `left` is less than `right`; anything where either is null.
pub(crate) fn less(left: &Operand, right: &Operand, len: usize) -> Result<BooleanBuffer> {
    relation(Ordering::Less, left, right, len)
}

/// The rows in which the operands stand in the order `wanted`, which is `Equal` or `Less`.
fn relation(wanted: Ordering, left: &Operand, right: &Operand, len: usize) -> Result<BooleanBuffer> {
    let pair = Pair { wanted, left, right, len };
    Ok(match (left.kind(), right.kind()) {
        (Kind::Null, _) | (_, Kind::Null) => BooleanBuffer::new_unset(len),
        (Kind::Int, Kind::Int) => pair.ordered::<Int64Type>(),
        (Kind::Date, Kind::Date) => pair.ordered::<Date32Type>(),
        (Kind::DateTime, Kind::DateTime) | (Kind::Time, Kind::Time) => pair.moments(),
        (Kind::Decimal(a), Kind::Decimal(b)) if a == b => pair.decimals(),
        (Kind::Float, Kind::Float) => pair.floats(),
        (Kind::Float, _) => {
            let (left, right) = (left.values::<Float64Type>(), right.decimals());
            pair.by_row(|row| right(row).compare_float(left(row)).reverse())
        }
        (_, Kind::Float) => {
            let (left, right) = (left.decimals(), right.values::<Float64Type>());
            pair.by_row(|row| left(row).compare_float(right(row)))
        }
        (Kind::Int | Kind::Decimal(_), _) if let Some([left, right]) = at_one_scale(left, right) => {
            Pair { left: &left, right: &right, ..pair }.decimals()
        }
        (Kind::Int | Kind::Decimal(_), _) => {
            let (left, right) = (left.decimals(), right.decimals());
            pair.by_row(|row| left(row).compare(right(row)))
        }
        (Kind::Date | Kind::DateTime, _) => {
            let widen = |x: &Operand| match x.kind() {
                Kind::Date => x.try_map(|array| types::cast_exact(array, &DATETIME)),
                _ => Ok(x.clone()),
            };
            Pair { left: &widen(left)?, right: &widen(right)?, ..pair }.moments()
        }
        (Kind::Text, _) => {
            Pair { left: &left.try_map(types::plain)?, right: &right.try_map(types::plain)?, ..pair }.texts()
        }
        (Kind::Record, _) => pair.equal_records()?,
        (Kind::List, _) => pair.equal_lists()?,
        (Kind::Bool | Kind::Time | Kind::Other, _) => {
            let compare = make_comparator(&left.array, &right.array, SortOptions::default())?;
            pair.by_row(|row| compare(left.index(row), right.index(row)))
        }
    })
}

/// Exact numbers as decimals of the greater scale, if that is quick.
fn at_one_scale(left: &Operand, right: &Operand) -> Option<[Operand; 2]> {
    let scale = left.kind().scale().max(right.kind().scale());
    let rescale = |x: &Operand| match x.kind() == Kind::Decimal(scale) {
        true => Some(x.clone()),
        false => digits::rescale(&x.array, scale).map(|array| x.with_array(array)),
    };
    Some([rescale(left)?, rescale(right)?])
}

#[derive(Clone, Copy)]
struct Pair<'a> {
    wanted: Ordering,
    left: &'a Operand,
    right: &'a Operand,
    len: usize,
}

impl Pair<'_> {
    fn by_row(self, order: impl Fn(usize) -> Ordering) -> BooleanBuffer {
        BooleanBuffer::collect_bool(self.len, |row| order(row) == self.wanted)
    }

    fn ordered<T: ArrowPrimitiveType>(self) -> BooleanBuffer {
        self.by_value(self.left.typed::<T>(), self.right.typed::<T>())
    }

    fn moments(self) -> BooleanBuffer {
        let has_nanos = |x: &Operand| TimeForm::of(x.array.data_type()).has_nanos;
        if has_nanos(self.left) != has_nanos(self.right) {
            let (left, right) = (self.left.moments(), self.right.moments());
            return self.by_row(|row| left(row).total_nanos().cmp(&right(row).total_nanos()));
        }
        let ticks = [self.left, self.right].map(|x| types::ticks(&x.array));
        let values = |at: usize, x: &Operand| {
            if x.is_scalar() { Values::Scalar(ticks[at][0]) } else { Values::Column(&ticks[at]) }
        };
        self.by_value(values(0, self.left), values(1, self.right))
    }

    fn by_value<T: Copy + PartialOrd>(self, left: Values<T>, right: Values<T>) -> BooleanBuffer {
        match self.wanted {
            Ordering::Equal => loops::bitmap(left, right, self.len, |a, b| a == b),
            _ => loops::bitmap(left, right, self.len, |a, b| a < b),
        }
    }

    fn decimals(self) -> BooleanBuffer {
        match self.wanted {
            Ordering::Equal => digits::equal(self.left, self.right, self.len),
            _ => digits::less(self.left, self.right, self.len),
        }
    }

    fn floats(self) -> BooleanBuffer {
        let (left, right) = (self.left.typed::<Float64Type>(), self.right.typed::<Float64Type>());
        match self.wanted {
            Ordering::Equal => loops::bitmap(left, right, self.len, floats_equal),
            _ => loops::bitmap(left, right, self.len, floats_less),
        }
    }

    fn texts(self) -> BooleanBuffer {
        let (left, right) = (self.left.texts(), self.right.texts());
        match self.wanted {
            Ordering::Equal if self.left.is_scalar() == self.right.is_scalar() => {
                BooleanBuffer::collect_bool(self.len, |row| left(row) == right(row))
            }
            Ordering::Equal if self.right.is_scalar() => {
                Literal::new(right(0).as_bytes()).equal_rows(self.left.array.as_string())
            }
            Ordering::Equal => Literal::new(left(0).as_bytes()).equal_rows(self.right.array.as_string()),
            _ if self.left.is_scalar() == self.right.is_scalar() => {
                BooleanBuffer::collect_bool(self.len, |row| left(row) < right(row))
            }
            _ if self.right.is_scalar() => {
                Literal::new(right(0).as_bytes()).ordered_rows(self.left.array.as_string(), Ordering::Less)
            }
            _ => Literal::new(left(0).as_bytes()).ordered_rows(self.right.array.as_string(), Ordering::Greater),
        }
    }

    fn equal_records(self) -> Result<BooleanBuffer> {
        let member = |record: &Operand, name: &str| {
            record.try_map(|array| {
                member_column(array.as_struct(), super::bound::find(array.as_struct().fields(), name)?.0)
            })
        };
        self.left.array.as_struct().fields().iter().try_fold(BooleanBuffer::new_set(self.len), |same, field| {
            Ok(&same & &equal(&member(self.left, field.name())?, &member(self.right, field.name())?, self.len)?)
        })
    }

    fn equal_lists(self) -> Result<BooleanBuffer> {
        let members = |list: &Operand, row| Operand::column(list.array.as_list::<i32>().value(list.index(row)));
        let equal_row = |row| {
            let (left, right) = (members(self.left, row), members(self.right, row));
            let len = left.array.len();
            Ok(len == right.array.len() && !equal(&left, &right, len)?.has_false())
        };
        (0..self.len).map(equal_row).collect()
    }
}

#[inline(always)]
pub(super) fn floats_equal(a: f64, b: f64) -> bool {
    (a == b) | (a.is_nan() & b.is_nan())
}

#[inline(always)]
pub(super) fn floats_less(a: f64, b: f64) -> bool {
    (a < b) | (!a.is_nan() & b.is_nan())
}
