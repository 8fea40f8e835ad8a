//! The tight loops under arithmetic and comparison, in shapes that the compiler vectorises.
//!
//! They run over null rows too, and each is compiled for the widest vectors that the processor has.

use std::array;
use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray, Float64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Float64Type};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, i8x64};

use super::operand::Values;
use super::{Operand, Rows};
use crate::{Error, Result};

/// The rows in a word of a bitmap.
const WORD: usize = 64;

impl<T: Copy> Values<'_, T> {
    #[inline(always)]
    fn get(self, row: usize) -> T {
        match self {
            Values::Column(values) => values[row],
            Values::Scalar(value) => value,
        }
    }
}

/// Calls `step` with each element of `out` and the operands' values in its row.
#[inline(always)]
pub(super) fn zip_into<A: Copy, B: Copy, O>(
    out: &mut [O],
    left: Values<A>,
    right: Values<B>,
    mut step: impl FnMut(&mut O, A, B),
) {
    match (left, right) {
        (Values::Column(a), Values::Column(b)) => {
            out.iter_mut().zip(a).zip(b).for_each(|((out, a), b)| step(out, *a, *b))
        }
        (Values::Column(a), Values::Scalar(b)) => out.iter_mut().zip(a).for_each(|(out, a)| step(out, *a, b)),
        (Values::Scalar(a), Values::Column(b)) => out.iter_mut().zip(b).for_each(|(out, b)| step(out, a, *b)),
        (Values::Scalar(a), Values::Scalar(b)) => out.iter_mut().for_each(|out| step(out, a, b)),
    }
}

/// Applies `op`, which also says whether it overflowed. Only then are the rows searched for one that is not null.
pub(crate) fn checked<A: ArrowPrimitiveType, B: ArrowPrimitiveType, O: ArrowPrimitiveType>(
    [left, right]: &[Operand; 2],
    rows: Rows,
    data_type: &DataType,
    op: impl Fn(A::Native, B::Native) -> (O::Native, bool),
) -> Result<ArrayRef> {
    let (left, right) = (left.typed::<A>(), right.typed::<B>());
    let mut values = vec![O::Native::default(); rows.len];
    let any_overflowed = dispatch!(Level::new(), _ => {
        let mut any_overflowed = false;
        zip_into(&mut values, left, right, |out, a, b| {
            let (value, overflowed) = op(a, b);
            *out = value;
            any_overflowed |= overflowed;
        });
        any_overflowed
    });
    if any_overflowed && rows.valid().any(|row| op(left.get(row), right.get(row)).1) {
        return Err(Error::overflow(data_type));
    }
    Ok(rows.column::<O>(data_type, values))
}

/// Applies `op`, over the values of an operand that nothing else holds if there is one.
pub(crate) fn floats([left, right]: [Operand; 2], rows: Rows, op: impl Fn(f64, f64) -> f64) -> ArrayRef {
    let unused = Values::Scalar(());
    let values = match into_floats(left) {
        Ok(mut values) => {
            let right = right.typed::<Float64Type>();
            dispatch!(Level::new(), _ => zip_into(&mut values, unused, right, |a, (), b| *a = op(*a, b)));
            values
        }
        Err(left) => match (left.typed::<Float64Type>(), into_floats(right)) {
            (left, Ok(mut values)) => {
                dispatch!(Level::new(), _ => zip_into(&mut values, left, unused, |b, a, ()| *b = op(a, *b)));
                values
            }
            (left, Err(right)) => {
                let mut values = vec![0.0; rows.len];
                let right = right.typed::<Float64Type>();
                dispatch!(Level::new(), _ => zip_into(&mut values, left, right, |out, a, b| *out = op(a, b)));
                values
            }
        },
    };
    rows.column::<Float64Type>(&DataType::Float64, values)
}

/// The values of a float column that is a temporary, else the operand back, without its nulls.
fn into_floats(operand: Operand) -> Result<Vec<f64>, Operand> {
    if operand.is_scalar() {
        return Err(operand);
    }
    let values = operand.array.as_primitive::<Float64Type>().values().clone();
    drop(operand);
    values.into_inner().into_vec().map_err(|shared| Operand::column(Arc::new(Float64Array::new(shared.into(), None))))
}

/// The rows in which `holds` is true of the two values.
pub(crate) fn bitmap<T: Copy>(
    left: Values<T>,
    right: Values<T>,
    len: usize,
    holds: impl Fn(T, T) -> bool,
) -> BooleanBuffer {
    let mut words = vec![0_u64; len.div_ceil(WORD)];
    dispatch!(Level::new(), simd => {
        let out = words.iter_mut();
        match (left, right) {
            (Values::Column(a), Values::Column(b)) => {
                for ((word, a), b) in out.zip(a.as_chunks::<WORD>().0).zip(b.as_chunks::<WORD>().0) {
                    *word = pack(simd, |bit| holds(a[bit], b[bit]));
                }
            }
            (Values::Column(a), Values::Scalar(b)) => {
                for (word, a) in out.zip(a.as_chunks::<WORD>().0) {
                    *word = pack(simd, |bit| holds(a[bit], b));
                }
            }
            (Values::Scalar(a), Values::Column(b)) => {
                for (word, b) in out.zip(b.as_chunks::<WORD>().0) {
                    *word = pack(simd, |bit| holds(a, b[bit]));
                }
            }
            (Values::Scalar(a), Values::Scalar(b)) => out.for_each(|word| *word = pack(simd, |_| holds(a, b))),
        }
    });
    for row in len / WORD * WORD..len {
        words[row / WORD] |= u64::from(holds(left.get(row), right.get(row))) << (row % WORD);
    }
    words.iter_mut().for_each(|word| *word = word.to_le());
    BooleanBuffer::new(words.into(), 0, len)
}

/// The rows in which `holds` is true of the value.
pub fn bitmap_of<T: Copy + Default>(values: &[T], holds: impl Fn(T) -> bool) -> BooleanBuffer {
    bitmap(Values::Column(values), Values::Scalar(T::default()), values.len(), |value, _| holds(value))
}

/// The rows in which `holds` is true of the two values. There are as many on either side.
pub fn bitmap_of_pairs<T: Copy>(left: &[T], right: &[T], holds: impl Fn(T, T) -> bool) -> BooleanBuffer {
    bitmap(Values::Column(left), Values::Column(right), left.len(), holds)
}

/// Compilers narrow comparisons to bytes well, and one instruction turns those into bits.
#[inline(always)]
fn pack<S: Simd>(simd: S, bit: impl Fn(usize) -> bool) -> u64 {
    let mut bytes = [0; WORD];
    for (index, byte) in bytes.iter_mut().enumerate() {
        *byte = -i8::from(bit(index));
    }
    i8x64::simd_from(simd, bytes).simd_lt(0).to_bitmask()
}

/// Those among `rows` of which `holds` is true.
pub(crate) fn retain(rows: &BooleanBuffer, mut holds: impl FnMut(usize) -> bool) -> BooleanBuffer {
    let retain_word = |(index, word): (usize, u64)| {
        let mut kept = 0;
        if word == u64::MAX {
            (0..WORD).for_each(|bit| kept |= u64::from(holds(index * WORD + bit)) << bit);
            return kept.to_le();
        }
        let mut rest = word;
        while rest != 0 {
            let bit = rest.trailing_zeros() as usize;
            kept |= u64::from(holds(index * WORD + bit)) << bit;
            rest &= rest - 1;
        }
        kept.to_le()
    };
    let words: Vec<u64> = rows.bit_chunks().iter_padded().enumerate().map(retain_word).collect();
    BooleanBuffer::new(words.into(), 0, rows.len())
}

/// `map` of each value.
pub(crate) fn map<T: Copy, O: Copy + Default>(values: &[T], map: impl Fn(T) -> O) -> Vec<O> {
    let mut out = vec![O::default(); values.len()];
    let values = Values::Column(values);
    dispatch!(Level::new(), _ => zip_into(&mut out, values, Values::Scalar(()), |out, value, ()| *out = map(value)));
    out
}

/// Overwrites the rows of `out` that are set in `rows` with those of `values`, without a branch for each.
pub(crate) fn blend<T: Copy>(out: &mut [T], rows: &BooleanBuffer, values: Values<T>) {
    let bits: [u64; WORD] = array::from_fn(|index| 1 << index);
    let chunks = rows.bit_chunks();
    dispatch!(Level::new(), _ => {
        for (index, (out, word)) in out.chunks_mut(WORD).zip(chunks.iter_padded()).enumerate() {
            let values = match values {
                Values::Column(values) => Values::Column(&values[index * WORD..]),
                scalar => scalar,
            };
            zip_into(out, values, Values::Column(&bits), |out, value, bit| {
                *out = std::hint::select_unpredictable(word & bit != 0, value, *out);
            });
        }
    });
}
