//! Key bytes for numbers.

use std::cmp::Ordering;

use arrow::datatypes::i256;
use cursorx_expr::spelling;

/// A float's place in key order: zeros are equal, and every NaN is one key above infinity.
#[inline]
pub(crate) fn float_rank(value: f64) -> i64 {
    let bits = if value.is_nan() { f64::NAN } else { value + 0.0 }.to_bits() as i64;
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

pub(super) fn float_of_rank(rank: i64) -> f64 {
    f64::from_bits((rank ^ ((rank >> 63) as u64 >> 1) as i64) as u64)
}

pub(super) const MIXED_WIDTH: usize = 8 + 1 + 32;

/// A key that floats share with exact numbers: the nearest float, the side of it that the number is on, and the number.
pub(super) fn mixed_float(value: f64) -> [u8; MIXED_WIDTH] {
    mixed(value, Ordering::Equal, i256::ZERO)
}

/// The same key for `digits / 10^scale`, among numbers of at most `widest_scale`.
///
/// A float stands for its exact value if that is whole, and otherwise for its shortest spelling.
pub(super) fn mixed_exact(digits: i128, scale: i8, widest_scale: i8) -> [u8; MIXED_WIDTH] {
    let widen = |digits, scale: i8| {
        i256::from_i128(digits).wrapping_mul(i256::from_i128(10).wrapping_pow((widest_scale - scale).max(0) as u32))
    };
    let exact = widen(digits, scale);
    let mut text = Vec::new();
    let nearest = if scale == 0 {
        digits as f64
    } else {
        spelling::write_decimal(&mut text, digits, scale);
        spelling::parse_float(&text).unwrap_or(f64::NAN)
    };
    let meaning = if nearest.fract() == 0.0 {
        widen(nearest as i128, 0)
    } else {
        text.clear();
        spelling::write_float(&mut text, nearest);
        spelling::parse_decimal(&text).map_or(exact, |(digits, scale)| widen(digits, scale))
    };
    let side = exact.cmp(&meaning);
    mixed(nearest, side, if side.is_eq() { i256::ZERO } else { exact })
}

fn mixed(nearest: f64, side: Ordering, exact: i256) -> [u8; MIXED_WIDTH] {
    let mut key = [0; MIXED_WIDTH];
    key[..8].copy_from_slice(&(float_rank(nearest) ^ i64::MIN).to_be_bytes());
    key[8] = (side as i8 + 1) as u8;
    key[9..].copy_from_slice(&(exact ^ i256::MIN).to_be_bytes());
    key
}
