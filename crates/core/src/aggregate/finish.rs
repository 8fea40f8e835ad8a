//! From the states of accumulators to the values of aggregates.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, NullArray};
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Float64Type, Int64Type, i256};
use cursorx_expr::types;

use super::moments::Statistic;
use super::top_k::Ranking;
use super::top_words::WordRanking;
use crate::encoding::primitive_array;
use crate::error::{Error, Result};

/// Makes one aggregate's column. The numbers are places among the states.
#[derive(Clone)]
pub(super) enum Finish {
    Null,
    State(usize),
    /// An exact sum, narrowed to this type.
    Sum(usize, DataType),
    Average {
        sum: usize,
        count: usize,
        of: DataType,
    },
    /// The low half of the state, as this type.
    EndValue(usize, DataType),
    Single(usize, Arc<Ranking>),
    List(usize, Arc<Ranking>),
    WordList(usize, WordRanking),
    Statistic(usize, Statistic),
    /// The mean of the two middle numbers.
    Midway(Box<[Finish; 2]>),
}

impl Finish {
    pub fn apply(&self, states: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        Ok(match self {
            Self::Null => Arc::new(NullArray::new(rows)),
            Self::State(at) => states[*at].clone(),
            Self::Sum(at, DataType::Int64) => {
                let sums = states[*at].as_primitive::<Decimal128Type>();
                if sums.values().iter().any(|&sum| i64::try_from(sum).is_err()) {
                    return Err(Error::overflow(&DataType::Int64));
                }
                Arc::new(Int64Array::new(sums.values().iter().map(|&sum| sum as i64).collect(), sums.nulls().cloned()))
            }
            Self::Sum(at, decimal) => {
                let sums = states[*at].as_primitive::<Decimal256Type>();
                sums.values().iter().try_for_each(|&sum| narrow(sum).map(drop))?;
                let narrowed = sums.values().iter().map(|sum| sum.as_i128()).collect();
                primitive_array(decimal, narrowed, sums.nulls().cloned())?
            }
            Self::Average { sum, count, of } => {
                let (sums, counts) = (&states[*sum], states[*count].as_primitive::<Int64Type>().values());
                let floats = |sums: &mut dyn Iterator<Item = f64>| {
                    let means = sums.zip(counts).map(|(sum, &count)| sum / count as f64).collect();
                    Arc::new(Float64Array::new(means, states[*sum].nulls().cloned()))
                };
                match of {
                    DataType::Int64 => {
                        floats(&mut sums.as_primitive::<Decimal128Type>().values().iter().map(|&sum| sum as f64))
                    }
                    DataType::Decimal128(_, scale) => {
                        let totals = sums.as_primitive::<Decimal256Type>().values().iter().zip(counts);
                        let places = types::quotient_scale(*scale);
                        let means = totals.map(|(&sum, &count)| mean(sum, count.max(1), places - scale));
                        primitive_array(&types::decimal(places), means.collect::<Result<_>>()?, sums.nulls().cloned())?
                    }
                    _ => floats(&mut sums.as_primitive::<Float64Type>().values().iter().copied()),
                }
            }
            Self::EndValue(at, of) => {
                let (placed, nulls) =
                    (states[*at].as_primitive::<Decimal128Type>().values().iter(), states[*at].nulls().cloned());
                match of {
                    DataType::Date32 => primitive_array(of, placed.map(|&state| state as i32).collect(), nulls)?,
                    _ => primitive_array(of, placed.map(|&state| state as i64).collect(), nulls)?,
                }
            }
            Self::Single(at, ranking) => ranking.singles(&states[*at])?,
            Self::List(at, ranking) => Arc::new(ranking.lists(&states[*at])?),
            Self::WordList(at, ranking) => ranking.lists(&states[*at])?,
            Self::Statistic(at, statistic) => statistic.of(&states[*at]),
            Self::Midway(middles) => midway(&middles[0].apply(states, rows)?, &middles[1].apply(states, rows)?)?,
        })
    }
}

#[inline]
fn narrow(value: i256) -> Result<i128> {
    value
        .to_i128()
        .filter(|value| value.unsigned_abs() < 10u128.pow(38))
        .ok_or_else(|| Error::overflow(&types::decimal(0)))
}

/// `sum / count` with `more` places, halves going away from zero.
fn mean(sum: i256, count: i64, more: i8) -> Result<i128> {
    let (count, two) = (i256::from_i128(count.into()), i256::from_i128(2));
    let twice = sum
        .checked_mul(two * i256::from_i128(10i128.pow(more as u32)))
        .ok_or_else(|| Error::overflow(&types::decimal(0)))?;
    narrow((twice + count * sum.signum()) / (two * count))
}

fn midway(lower: &ArrayRef, upper: &ArrayRef) -> Result<ArrayRef> {
    fn pairs<T: arrow::datatypes::ArrowPrimitiveType>(
        lower: &ArrayRef,
        upper: &ArrayRef,
    ) -> Vec<(T::Native, T::Native)> {
        let both = lower.as_primitive::<T>().iter().zip(upper.as_primitive::<T>());
        both.map(|(lower, upper)| (lower.unwrap_or_default(), upper.unwrap_or_default())).collect()
    }
    let nulls = lower.nulls().cloned();
    match lower.data_type() {
        DataType::Int64 => {
            let means =
                pairs::<Int64Type>(lower, upper).into_iter().map(|(a, b)| (i128::from(a) + i128::from(b)) as f64 / 2.0);
            primitive_array(&DataType::Float64, means.collect(), nulls)
        }
        DataType::Decimal128(_, scale) => {
            let places = (scale + 1).min(38);
            let sums =
                pairs::<Decimal128Type>(lower, upper).into_iter().map(|(a, b)| i256::from_i128(a) + i256::from_i128(b));
            primitive_array(
                &types::decimal(places),
                sums.map(|sum| mean(sum, 2, places - scale)).collect::<Result<_>>()?,
                nulls,
            )
        }
        _ => primitive_array(
            &DataType::Float64,
            pairs::<Float64Type>(lower, upper).into_iter().map(|(a, b)| a.midpoint(b)).collect(),
            nulls,
        ),
    }
}
