//! Decimals as pairs of 64-bit words, which vectorise where 128-bit integers do not.
//!
//! Nearly all decimals fit in one word. Arithmetic is done on the low words alone, while the bits that the operands
//! use are gathered; one test of those at the end proves that no row overflowed, or sends the column to the exact loop.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array};
use arrow::buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer};
use arrow::datatypes::{Decimal128Type, Int64Type};
use fearless_simd::{Level, dispatch};

use super::operand::Values;
use super::{Operand, Rows, loops};
use crate::BinaryOp;
use crate::types::{self, Kind, power_of_ten};

/// An `i128` as it lies in memory.
pub(super) type Words = [i64; 2];

const LOW: usize = cfg!(target_endian = "big") as usize;
const HIGH: usize = 1 - LOW;

#[inline(always)]
fn widen(value: i64) -> Words {
    let mut words = [value >> 63; 2];
    words[LOW] = value;
    words
}

/// The values of a decimal operand.
pub(super) fn words(operand: &Operand) -> Values<'_, Words> {
    let words = operand.array.as_primitive::<Decimal128Type>().values().inner().typed_data().as_chunks().0;
    if operand.is_scalar() { Values::Scalar(words[0]) } else { Values::Column(words) }
}

/// The digits that `fill` writes for `len` rows, and what it returns.
pub(super) fn filled<R>(len: usize, fill: impl FnOnce(&mut [Words]) -> R) -> (Buffer, R) {
    let mut digits = MutableBuffer::from(vec![0_i128; len]);
    let result = fill(digits.typed_data_mut().as_chunks_mut().0);
    (digits.into(), result)
}

fn column(digits: Buffer, nulls: Option<NullBuffer>, scale: i8) -> ArrayRef {
    Arc::new(Decimal128Array::new(digits.into(), nulls).with_data_type(types::decimal(scale)))
}

/// `+ - *` on the digits of two decimals, unless a value is too large for one word to be sure of the result.
pub(super) fn calculate(op: BinaryOp, [left, right]: &[Operand; 2], rows: &Rows, scale: i8) -> Option<ArrayRef> {
    let (left, right) = (words(left), words(right));
    let (digits, [a, b]) = filled(rows.len, |out| match op {
        BinaryOp::Add => on_low_words(out, left, right, |words| words, i64::wrapping_add),
        BinaryOp::Sub => on_low_words(out, left, right, |words| words, i64::wrapping_sub),
        _ => on_low_words(out, left, right, |words| words, i64::wrapping_mul),
    });
    let bits = if op == BinaryOp::Mul { a + b } else { a.max(b) + 1 };
    fits(bits).then(|| column(digits, rows.nulls.clone(), scale))
}

/// Integers or decimals at a `scale` that is no less than their own, if one word surely holds each.
pub(crate) fn rescale(numbers: &ArrayRef, scale: i8) -> Option<ArrayRef> {
    let operand = Operand::column(numbers.clone());
    let shift = Some(scale - operand.kind().scale()).filter(|shift| *shift >= 0)?;
    let factor = Values::Scalar(widen(power_of_ten(shift).try_into().ok()?));
    let (digits, [a, b]) = filled(numbers.len(), |out| match operand.kind() {
        Kind::Int => on_low_words(out, operand.typed::<Int64Type>(), factor, widen, i64::wrapping_mul),
        _ => on_low_words(out, words(&operand), factor, |words| words, i64::wrapping_mul),
    });
    fits(a + b).then(|| column(digits, numbers.nulls().cloned(), scale))
}

/// Whether every number from -2^`bits` to 2^`bits` is an `i64`.
fn fits(bits: u32) -> bool {
    bits < i64::BITS - 1
}

/// Applies `op`, and gives for each operand an n such that all its values lie from -2^n to 2^n, or else 64.
fn on_low_words<A: Copy>(
    out: &mut [Words],
    left: Values<A>,
    right: Values<Words>,
    to_words: impl Fn(A) -> Words,
    op: impl Fn(i64, i64) -> i64,
) -> [u32; 2] {
    dispatch!(Level::new(), _ => {
        let mut used = [0; 2];
        let mut beyond = 0;
        loops::zip_into(out, left, right, |out, a, b| {
            let a = to_words(a);
            *out = widen(op(a[LOW], b[LOW]));
            for (used, words) in used.iter_mut().zip([a, b]) {
                let sign = words[LOW] >> 63;
                *used |= words[LOW] ^ sign;
                beyond |= words[HIGH] ^ sign;
            }
        });
        used.map(|used: i64| if beyond == 0 { i64::BITS - used.leading_zeros() } else { i64::BITS })
    })
}

/// The rows in which two decimals of one scale are equal.
pub(super) fn equal(left: &Operand, right: &Operand, len: usize) -> BooleanBuffer {
    loops::bitmap(words(left), words(right), len, |a, b| (a[LOW] ^ b[LOW]) | (a[HIGH] ^ b[HIGH]) == 0)
}

/// The rows in which `left` is less than `right`, of the same scale.
pub(super) fn less(left: &Operand, right: &Operand, len: usize) -> BooleanBuffer {
    loops::bitmap(words(left), words(right), len, |a, b| {
        (a[HIGH] < b[HIGH]) | ((a[HIGH] == b[HIGH]) & (a[LOW].cast_unsigned() < b[LOW].cast_unsigned()))
    })
}
