//! `+ - * / \ %` and negation.

use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Float64Type, Int64Type};

use super::{Cost, Node, Operand, digits, loops, mismatch};
use crate::BinaryOp::{self, Add, Div, IntDiv, Mul, Rem, Sub};
use crate::spelling::MICROS_PER_DAY;
use crate::types::{self, Decimal, Kind, MAX_DIGITS, Rounding};
use crate::{Error, ErrorKind, Result, Value};

pub(crate) fn bind(op: BinaryOp, left: Node, right: Node) -> Result<Node> {
    let (left, right) = decimal_constants(left, right);
    Ok(match (left.kind(), op, right.kind()) {
        (Kind::Null, ..) | (.., Kind::Null) => Node::null(&DataType::Null),
        (Kind::Text, Add, Kind::Text) => join_texts(left, right),
        (Kind::Date | Kind::DateTime, Add | Sub, Kind::Int) => move_days(left, right, if op == Add { 1 } else { -1 }),
        (Kind::Int, Add, Kind::Date | Kind::DateTime) => move_days(right, left, 1),
        (Kind::Date, Sub, Kind::Date) => Node::strict(Cost::Low, [left, right], DataType::Int64, |dates, rows| {
            let days_between = |a, b| (i64::from(a) - i64::from(b), false);
            loops::checked::<Date32Type, Date32Type, Int64Type>(&dates, rows, &DataType::Int64, days_between)
        }),
        (a, Sub, b) if a.is_temporal() && b.is_temporal() => {
            let hint = "interval@s(a,b) counts the seconds from a to b, and interval(a,b) the days";
            return Err(mismatch("-", [&left, &right]).with_hint(hint));
        }
        (a, _, b) if !a.is_number() || !b.is_number() => return Err(mismatch(op.symbol(), [&left, &right])),
        (Kind::Int, Div, Kind::Int) => floats(op, left, right),
        (Kind::Int, _, Kind::Int) => integers(op, left, right),
        (_, IntDiv, _) => divide_whole_parts(left, right),
        (Kind::Float, ..) | (.., Kind::Float) => floats(op, left, right),
        (_, Div, _) => divide_decimals(left, right),
        _ => decimals(op, left, right)?,
    })
}

pub(crate) fn negate(x: Node) -> Result<Node> {
    match x.kind() {
        Kind::Null | Kind::Int | Kind::Float | Kind::Decimal(_) => bind(Mul, x, Node::literal(-1)),
        _ => Err(mismatch("-", [&x])),
    }
}

/// The operands, with a float constant beside a decimal read as a decimal.
pub(super) fn decimal_constants(left: Node, right: Node) -> (Node, Node) {
    match (left.kind(), right.kind()) {
        (Kind::Decimal(_), Kind::Float) => (left, right.beside_decimal()),
        (Kind::Float, Kind::Decimal(_)) => (left.beside_decimal(), right),
        _ => (left, right),
    }
}

fn join_texts(left: Node, right: Node) -> Node {
    Node::strict(Cost::Fallible, [left, right], DataType::Utf8, |[left, right], rows| {
        let bytes = left.text_bytes(rows.len).saturating_add(right.text_bytes(rows.len));
        let (left, right) = (left.texts(), right.texts());
        rows.sized_texts(bytes, |row, out| {
            out.extend_from_slice(left(row).as_bytes());
            out.extend_from_slice(right(row).as_bytes());
        })
    })
}

/// A date or datetime moved by `days` times `direction`, which is 1 or -1.
pub(crate) fn move_days(moment: Node, days: Node, direction: i64) -> Node {
    if moment.kind() == Kind::DateTime {
        return move_micros(moment, days, direction * MICROS_PER_DAY);
    }
    Node::strict(Cost::Checked, [moment, days], DataType::Date32, move |operands, rows| {
        loops::checked::<Date32Type, Int64Type, Date32Type>(&operands, rows, &DataType::Date32, |date, days| {
            // A sum that wraps around is also far outside the range of a date.
            let moved = i64::from(date).wrapping_add(if direction < 0 { days.wrapping_neg() } else { days });
            (moved as i32, i64::from(moved as i32) != moved)
        })
    })
}

/// A datetime moved by `count` times `unit` microseconds.
pub(crate) fn move_micros(moment: Node, count: Node, unit: i64) -> Node {
    let (data_type, unit) = (moment.data_type().clone(), unit * moment.time_form().ticks_per_micro());
    Node::strict(Cost::Fallible, [moment, count], data_type.clone(), move |[moment, count], rows| {
        let (moment, count) = (moment.ticks(), count.ints());
        rows.checked_ticks(&data_type, |row| moment(row).checked_add(count(row).checked_mul(unit)?))
    })
}

fn floats(op: BinaryOp, left: Node, right: Node) -> Node {
    let operands = [left, right].map(|operand| operand.convert(&DataType::Float64));
    Node::strict(Cost::Low, operands, DataType::Float64, move |operands, rows| {
        Ok(match op {
            // Each loop is compiled for its own operator.
            Add => loops::floats(operands, rows, |a, b| float_op(Add, a, b)),
            Sub => loops::floats(operands, rows, |a, b| float_op(Sub, a, b)),
            Mul => loops::floats(operands, rows, |a, b| float_op(Mul, a, b)),
            Div => loops::floats(operands, rows, |a, b| float_op(Div, a, b)),
            _ => loops::floats(operands, rows, |a, b| float_op(Rem, a, b)),
        })
    })
}

#[inline(always)]
pub(super) fn float_op(op: BinaryOp, a: f64, b: f64) -> f64 {
    match op {
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        Div => a / b,
        _ => a % b,
    }
}

fn integers(op: BinaryOp, left: Node, right: Node) -> Node {
    const INT: &DataType = &DataType::Int64;
    type I = Int64Type;
    let is_safe_divisor = matches!(op, IntDiv | Rem) && matches!(right.value(), Some(Value::Int(1..)));
    let cost = match op {
        _ if is_safe_divisor => Cost::Low,
        IntDiv | Rem => Cost::Fallible,
        _ => Cost::Checked,
    };
    Node::strict(cost, [left, right], DataType::Int64, move |operands, rows| match op {
        Add => loops::checked::<I, I, I>(&operands, rows, INT, |a, b| integer_op(Add, a, b)),
        Sub => loops::checked::<I, I, I>(&operands, rows, INT, |a, b| integer_op(Sub, a, b)),
        Mul => loops::checked::<I, I, I>(&operands, rows, INT, |a, b| integer_op(Mul, a, b)),
        _ => {
            let [dividend, divisor] = operands.each_ref().map(Operand::ints);
            rows.try_values::<I>(INT, |row| divide_integers(op, dividend(row), divisor(row)).map(Some))
        }
    })
}

/// `+ - *` with wrapping, and whether it overflowed.
#[inline(always)]
pub(super) fn integer_op(op: BinaryOp, a: i64, b: i64) -> (i64, bool) {
    match op {
        // Unlike `overflowing_add`, these tests of the sign bits vectorise.
        Add => {
            let sum = a.wrapping_add(b);
            (sum, (a ^ sum) & (b ^ sum) < 0)
        }
        Sub => {
            let difference = a.wrapping_sub(b);
            (difference, (a ^ b) & (a ^ difference) < 0)
        }
        _ => a.overflowing_mul(b),
    }
}

/// `\` or `%`.
#[inline(always)]
pub(super) fn divide_integers(op: BinaryOp, dividend: i64, divisor: i64) -> Result<i64> {
    match op {
        _ if divisor == 0 => Err(ErrorKind::DivisionByZero.into()),
        Rem => Ok(dividend.wrapping_rem(divisor)),
        _ => dividend.checked_div(divisor).ok_or_else(|| Error::overflow(&DataType::Int64)),
    }
}

/// `\` on numbers that are not both integers.
fn divide_whole_parts(left: Node, right: Node) -> Node {
    let operands = [left, right].map(whole_part);
    Node::strict(Cost::Fallible, operands, DataType::Int64, |[dividend, divisor], rows| {
        let (dividend, divisor) = (dividend.decimals(), divisor.decimals());
        rows.try_values::<Int64Type>(&DataType::Int64, |row| {
            let quotient = dividend(row).digits.checked_div(divisor(row).digits).ok_or(ErrorKind::DivisionByZero)?;
            quotient.try_into().map(Some).map_err(|_| Error::overflow(&DataType::Int64))
        })
    })
}

/// A number without its fraction, as a decimal.
fn whole_part(x: Node) -> Node {
    Node::strict(Cost::Fallible, [x], types::decimal(0), |[x], rows| {
        if x.kind() == Kind::Float {
            let x = x.values::<Float64Type>();
            rows.checked::<Decimal128Type>(&types::decimal(0), |row| Decimal::from_float(x(row).trunc())?.exactly(0))
        } else {
            let x = x.decimals();
            rows.checked::<Decimal128Type>(&types::decimal(0), |row| x(row).rounded(0, Rounding::TowardZero))
        }
    })
}

/// `+ - * %` on decimals, or on a decimal and an integer.
fn decimals(op: BinaryOp, left: Node, right: Node) -> Result<Node> {
    type D = Decimal128Type;
    let scales = [left.kind().scale(), right.kind().scale()];
    let scale = if op == Mul { scales[0] + scales[1] } else { scales[0].max(scales[1]) };
    if scale > MAX_DIGITS {
        let hint = "the product has more than 38 places; round the factors first";
        return Err(Error::overflow(&types::decimal(MAX_DIGITS)).with_hint(hint));
    }
    let operands = [left, right].map(|operand| {
        let scale = if op == Mul { operand.kind().scale() } else { scale };
        operand.convert(&types::decimal(scale))
    });
    let data_type = types::decimal(scale);
    let cost = if op == Rem { Cost::Fallible } else { Cost::Checked };
    Ok(Node::strict(cost, operands, data_type.clone(), move |operands, rows| {
        if op != Rem
            && let Some(column) = digits::calculate(op, &operands, &rows, scale)
        {
            return Ok(column);
        }
        let bounded = |(digits, overflowed): (i128, bool)| (digits, overflowed || !Decimal::fits(digits));
        match op {
            Add => loops::checked::<D, D, D>(&operands, rows, &data_type, |a, b| bounded(a.overflowing_add(b))),
            Sub => loops::checked::<D, D, D>(&operands, rows, &data_type, |a, b| bounded(a.overflowing_sub(b))),
            Mul => loops::checked::<D, D, D>(&operands, rows, &data_type, |a, b| match (a.try_into(), b.try_into()) {
                // One machine multiplication, whose product always fits.
                (Ok::<i64, _>(a), Ok::<i64, _>(b)) => (i128::from(a) * i128::from(b), false),
                _ => bounded(a.overflowing_mul(b)),
            }),
            _ => {
                let (dividend, divisor) = (operands[0].values::<D>(), operands[1].values::<D>());
                rows.try_values::<D>(&data_type, |row| {
                    Ok(Some(dividend(row).checked_rem(divisor(row)).ok_or(ErrorKind::DivisionByZero)?))
                })
            }
        }
    }))
}

fn divide_decimals(left: Node, right: Node) -> Node {
    let at_scale = |scale| {
        Node::strict(Cost::Fallible, [left.clone(), right.clone()], types::decimal(scale), move |[a, b], rows| {
            let (a, b) = (a.decimals(), b.decimals());
            rows.try_values::<Decimal128Type>(&types::decimal(scale), |row| {
                let (a, b) = (a(row), b(row));
                types::divide_decimal((a.digits, a.scale), (b.digits, b.scale), scale).map(Some)
            })
        })
    };
    // A column has one scale for all its rows, but a constant can give up the places that do not fit.
    let scale = types::quotient_scale(left.kind().scale());
    (0..=scale).rev().find_map(|scale| at_scale(scale).folded().ok()).unwrap_or_else(|| at_scale(scale))
}
