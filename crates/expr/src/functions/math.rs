//! Functions of numbers.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};

use super::CallSite;
use crate::Result;
use crate::eval::{Cost, Node, loops, mismatch};
use crate::types::{self, Decimal, Kind, MAX_DIGITS, Rounding, power_of_ten};

/// `round`, `floor` and `ceil`, which keep the type. A decimal also loses the places that were rounded away.
pub(super) fn round(site: &mut CallSite, rounding: Rounding) -> Result<Node> {
    let ([x], places) = site.with_optional()?;
    let places = places.map_or(Ok(0), |places| site.places(&places, -MAX_DIGITS))?;
    let round_exact = move |number: Decimal| match places {
        0.. => number.rounded(places, rounding),
        // Too many digits to drop at once leave only the sign, which is all that rounding then needs.
        _ if number.scale - places > MAX_DIGITS && rounding == Rounding::Nearest => Some(0),
        _ => Decimal { digits: number.rounded(places, rounding)?, scale: places }.rounded(0, rounding),
    };
    Ok(match x.kind() {
        Kind::Null => x,
        kind @ (Kind::Int | Kind::Decimal(_)) if places >= kind.scale() => x,
        Kind::Int => Node::strict(Cost::Fallible, [x], DataType::Int64, move |[x], rows| {
            let x = x.decimals();
            rows.checked::<Int64Type>(&DataType::Int64, |row| round_exact(x(row))?.try_into().ok())
        }),
        Kind::Decimal(_) => Node::strict(Cost::Fallible, [x], types::decimal(places.max(0)), move |[x], rows| {
            let x = x.decimals();
            rows.checked::<Decimal128Type>(&types::decimal(places.max(0)), |row| round_exact(x(row)))
        }),
        Kind::Float => map_floats(x, move |value| round_float(value, places, rounding)),
        _ => return Err(mismatch(site.name(), [&x])),
    })
}

/// Rounds a float as it is spelled: 2.675 is a half, although its binary value is slightly less.
#[inline]
fn round_float(value: f64, places: i8, rounding: Rounding) -> f64 {
    let power = power_of_ten(places.abs()) as f64;
    let unscaled = |units: f64| if places < 0 { units * power } else { units / power };
    let magnitude = value.abs();
    let units = if places < 0 { magnitude / power } else { magnitude * power };
    if !(..2f64.powi(52)).contains(&units) {
        return value;
    }
    // Scaling rounds, so the boundaries are scaled back and compared with the value itself.
    let nearest = (units + 0.5) as i64 as f64;
    let inner = if unscaled(nearest) > magnitude { nearest - 1.0 } else { nearest };
    let moves_outward = match rounding {
        Rounding::Nearest => magnitude >= unscaled(inner + 0.5),
        Rounding::Floor => value < 0.0,
        Rounding::Ceiling => value > 0.0,
        Rounding::TowardZero => false,
    };
    let is_exact = unscaled(inner) == magnitude;
    // Adding zero turns -0.0 into 0.0.
    unscaled(inner + f64::from(moves_outward && !is_exact)).copysign(value) + 0.0
}

pub(super) fn abs(site: &mut CallSite) -> Result<Node> {
    let [x] = site.exactly()?;
    Ok(match x.kind() {
        Kind::Null => x,
        Kind::Float => map_floats(x, f64::abs),
        Kind::Int => Node::strict(Cost::Fallible, [x], DataType::Int64, |[x], rows| {
            let x = x.ints();
            rows.checked::<Int64Type>(&DataType::Int64, |row| x(row).checked_abs())
        }),
        Kind::Decimal(scale) => Node::strict(Cost::Fallible, [x], types::decimal(scale), move |[x], rows| {
            let x = x.values::<Decimal128Type>();
            rows.checked::<Decimal128Type>(&types::decimal(scale), |row| x(row).checked_abs())
        }),
        _ => return Err(mismatch("abs", [&x])),
    })
}

pub(super) fn of_float(site: &mut CallSite, function: fn(f64) -> f64) -> Result<Node> {
    let [x] = site.exactly()?;
    Ok(map_floats(x.float(site.name())?, function))
}

pub(super) fn power(site: &mut CallSite) -> Result<Node> {
    let ([base], exponent) = site.with_optional()?;
    let operands = [base.float("power")?, exponent.unwrap_or_else(|| Node::literal(2)).float("power")?];
    Ok(Node::strict(Cost::High, operands, DataType::Float64, |values, rows| Ok(loops::floats(values, rows, f64::powf))))
}

fn map_floats(x: Node, map: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Node {
    Node::strict(Cost::Low, [x], DataType::Float64, move |[x], _| {
        Ok(Arc::new(x.array.as_primitive::<Float64Type>().unary::<_, Float64Type>(&map)))
    })
}
