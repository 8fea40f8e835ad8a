//! The accumulator under `variance`, `stdev` and `corr`.
//!
//! A group keeps its mean and its sum of squared deviations, which Welford's method updates by a row and Chan's by
//! another state. Both lose digits in proportion to the mean over the spread, so values are first measured from an
//! *origin*, the first that the group met.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, StructArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Float64Type};
use fearless_simd::{Level, dispatch};

use super::{Accumulator, Groups};
use crate::batch::{any_null, nullable_field};
use crate::encoding::{native_values, prefetch};
use crate::error::Result;

/// How many rows ahead a group's moments are requested.
const LOOKAHEAD: usize = 16;

/// What is made of the moments.
#[derive(Clone, Copy)]
pub(super) enum Statistic {
    /// Of numbers with `scale` decimal places.
    Spread {
        scale: i8,
        is_of_population: bool,
        is_root: bool,
    },
    Correlation,
}

impl Statistic {
    /// Its value for each of `states`: null where there are too few rows, or for a correlation no spread.
    pub fn of(self, states: &ArrayRef) -> ArrayRef {
        Arc::new(match self {
            Self::Spread { scale, is_of_population, is_root } => {
                let unit = 10f64.powi(scale.into());
                let spread = |Moments { count, axes: [axis], .. }: Moments<1>| {
                    let freedom = if is_of_population { count } else { count - 1.0 };
                    let variance = axis.squares / freedom / (unit * unit);
                    (freedom > 0.0).then(|| if is_root { variance.sqrt() } else { variance })
                };
                Moments::read(states).map(spread).collect::<Float64Array>()
            }
            Self::Correlation => {
                let correlation = |Moments { products, axes: [x, y], .. }: Moments<2>| {
                    // One root is exact more often, but the product under it may be out of range.
                    let both = x.squares * y.squares;
                    let most = if both.is_normal() { both.sqrt() } else { x.squares.sqrt() * y.squares.sqrt() };
                    (most != 0.0).then(|| (products / most).clamp(-1.0, 1.0))
                };
                Moments::read(states).map(correlation).collect()
            }
        })
    }
}

/// The moments of `N` columns of numbers, over the rows where none is null.
pub(super) fn moments<const N: usize>() -> Box<dyn Accumulator> {
    Box::new(Vec::<Moments<N>>::new())
}

#[derive(Clone, Copy)]
struct Moments<const N: usize> {
    count: f64,
    /// The sum of the first column's deviations times the last one's.
    products: f64,
    axes: [Axis; N],
}

#[derive(Clone, Copy)]
struct Axis {
    origin: f64,
    /// Measured from the origin.
    mean: f64,
    squares: f64,
}

impl<const N: usize> Moments<N> {
    const EMPTY: Self = Self { count: 0.0, products: 0.0, axes: [Axis { origin: 0.0, mean: 0.0, squares: 0.0 }; N] };

    #[inline(always)]
    fn add(&mut self, row: [impl Number; N]) {
        if self.count == 0.0 {
            self.axes.iter_mut().zip(row).for_each(|(axis, number)| axis.origin = number.minus(0.0));
        }
        self.count += 1.0;
        let weight = 1.0 / self.count;
        let (mut before, mut after) = ([0.0; N], [0.0; N]);
        for (at, axis) in self.axes.iter_mut().enumerate() {
            let value = row[at].minus(axis.origin);
            before[at] = value - axis.mean;
            axis.mean += before[at] * weight;
            after[at] = value - axis.mean;
            axis.squares += before[at] * after[at];
        }
        self.products += before[0] * after[N - 1];
    }

    /// Adds each row of `columns` that is not among the `nulls` to the moments of its group.
    fn add_all<T: Number>(all: &mut [Self], ids: &[u32], columns: [&[T]; N], nulls: Option<NullBuffer>) {
        let columns = columns.map(|column| &column[..ids.len()]);
        for (row, &id) in ids.iter().enumerate() {
            if let Some(&later) = ids.get(row + LOOKAHEAD) {
                prefetch(all.as_ptr().wrapping_add(later as usize));
            }
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                all[id as usize].add(std::array::from_fn(|at| columns[at][row]));
            }
        }
    }

    fn merge(&mut self, other: Self) {
        if self.count == 0.0 {
            *self = other;
        } else if other.count > 0.0 {
            let share = other.count / (self.count + other.count);
            let weight = self.count * share;
            let mut gaps = [0.0; N];
            for ((ours, theirs), gap) in self.axes.iter_mut().zip(other.axes).zip(&mut gaps) {
                *gap = (theirs.origin - ours.origin) + (theirs.mean - ours.mean);
                ours.mean += *gap * share;
                ours.squares += theirs.squares + *gap * *gap * weight;
            }
            self.products += other.products + gaps[0] * gaps[N - 1] * weight;
            self.count += other.count;
        }
    }

    /// A record of floats for each of `all`.
    fn write(all: &[Self]) -> ArrayRef {
        let column = |get: &dyn Fn(&Self) -> f64| Arc::new(Float64Array::from_iter_values(all.iter().map(get))) as _;
        let mut columns: Vec<ArrayRef> = vec![column(&|one| one.count), column(&|one| one.products)];
        for at in 0..N {
            columns.push(column(&|one| one.axes[at].origin));
            columns.push(column(&|one| one.axes[at].mean));
            columns.push(column(&|one| one.axes[at].squares));
        }
        let fields = (0..columns.len()).map(|at| nullable_field(at.to_string(), DataType::Float64));
        Arc::new(StructArray::new(fields.collect(), columns, None))
    }

    /// The reverse of [`write`](Self::write).
    fn read(states: &ArrayRef) -> impl Iterator<Item = Self> {
        let columns = states.as_struct().columns().iter();
        let columns: Vec<_> = columns.map(|column| column.as_primitive::<Float64Type>().values()).collect();
        (0..states.len()).map(move |row| {
            let get = |at: usize| columns[at][row];
            let axis = |at: usize| Axis { origin: get(2 + 3 * at), mean: get(3 + 3 * at), squares: get(4 + 3 * at) };
            Self { count: get(0), products: get(1), axes: std::array::from_fn(axis) }
        })
    }
}

trait Number: Copy {
    fn minus(self, origin: f64) -> f64;
}

impl Number for f64 {
    fn minus(self, origin: f64) -> f64 {
        self - origin
    }
}

impl Number for Split {
    fn minus(self, origin: f64) -> f64 {
        (self.high - origin) + self.low
    }
}

/// The numbers of `column`, if it is quick to tell that floats hold them exactly.
fn as_floats(column: &dyn Array) -> Option<ScalarBuffer<f64>> {
    match column.data_type() {
        DataType::Float64 => Some(native_values(column)),
        DataType::Int64 => dispatch!(Level::new(), _ => {
            let integers = native_values::<i64>(column);
            let are_narrow = integers.iter().fold(true, |all, &value| all & (i64::from(value as i32) == value));
            are_narrow.then(|| integers.iter().map(|&value| f64::from(value as i32)).collect())
        }),
        _ => None,
    }
}

/// A number as the sum of two floats, so that an exact one keeps its last digits until the origin is taken off.
#[derive(Clone, Copy)]
struct Split {
    high: f64,
    low: f64,
}

impl Split {
    /// The numbers of `column`. A decimal counts as its digits.
    fn all(column: &dyn Array) -> Vec<Self> {
        let of_int = |value: i64| Self { high: (value >> 32 << 32) as f64, low: f64::from(value as u32) };
        let of_wide = |value: i128| {
            let high = value as f64;
            Self { high, low: value.wrapping_sub(high as i128) as f64 }
        };
        match column.data_type() {
            DataType::Int64 => native_values(column).iter().copied().map(of_int).collect(),
            DataType::Float64 => native_values(column).iter().map(|&high| Self { high, low: 0.0 }).collect(),
            _ => {
                let of_digits = |&digits: &i128| i64::try_from(digits).map_or_else(|_| of_wide(digits), of_int);
                native_values(column).iter().map(of_digits).collect()
            }
        }
    }
}

impl<const N: usize> Accumulator for Vec<Moments<N>> {
    fn update(&mut self, groups: Groups<'_>, inputs: &[ArrayRef], _: u64) -> Result<()> {
        self.resize(groups.count, Moments::EMPTY);
        let nulls = any_null(inputs);
        if let Some(floats) = inputs.iter().map(|column| as_floats(column)).collect::<Option<Vec<_>>>() {
            Moments::add_all(self, groups.ids, std::array::from_fn(|at| &floats[at][..]), nulls);
        } else {
            let columns: [_; N] = std::array::from_fn(|at| Split::all(&inputs[at]));
            Moments::add_all(self, groups.ids, columns.each_ref().map(Vec::as_slice), nulls);
        }
        Ok(())
    }

    fn merge(&mut self, groups: Groups<'_>, states: &ArrayRef) -> Result<()> {
        self.resize(groups.count, Moments::EMPTY);
        groups.ids.iter().zip(Moments::read(states)).for_each(|(&id, other)| self[id as usize].merge(other));
        Ok(())
    }

    fn take(&mut self, count: usize) -> Result<ArrayRef> {
        self.resize(count, Moments::EMPTY);
        Ok(Moments::write(&std::mem::take(self)))
    }

    fn memory(&self) -> usize {
        size_of::<Moments<N>>() * self.capacity()
    }
}
