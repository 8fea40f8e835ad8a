//! Accumulators whose state is one number for each group.

use std::marker::PhantomData;
use std::ops::BitOr;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Int64Type, i256};
use fearless_simd::{Level, dispatch};

use super::text_extreme::text_extreme;
use crate::batch::set_places;
use crate::encoding::{float_rank, native_values, primitive_array};
use crate::error::Result;

/// How a state of 128 bits is held.
const WIDE: DataType = DataType::Decimal128(38, 0);

/// Up to this many groups, a SIMD comparison for each is quicker than one addition for each row.
const COMPARED_GROUPS: usize = 8;

/// The group of each row in a batch.
#[derive(Clone, Copy)]
pub struct Groups<'a> {
    /// Each row's group.
    pub ids: &'a [u32],
    /// How many groups there are now. Those that are new all occur in `ids`.
    pub count: usize,
}

/// Keeps one state for each group.
pub trait Accumulator: Send {
    /// Takes in rows. `position` plus a row's index orders all rows of the stream.
    fn update(&mut self, groups: Groups<'_>, inputs: &[ArrayRef], position: u64) -> Result<()>;

    /// Takes in states that [`take`](Self::take) gave.
    fn merge(&mut self, groups: Groups<'_>, states: &ArrayRef) -> Result<()>;

    /// Gives up the states of `count` groups, which need not have been seen, and starts afresh.
    fn take(&mut self, count: usize) -> Result<ArrayRef>;

    /// The memory that it has allocated.
    fn memory(&self) -> usize;
}

/// Counts the rows where its input, if it has one, is neither null nor false.
pub fn counter() -> Box<dyn Accumulator> {
    Box::new(Count(Vec::new()))
}

struct Count(Vec<i64>);

impl Accumulator for Count {
    fn update(&mut self, groups: Groups<'_>, inputs: &[ArrayRef], _: u64) -> Result<()> {
        self.0.resize(groups.count, 0);
        let counts = &mut self.0[..];
        match (inputs.first().and_then(|input| truths(input)), counts) {
            (None, [only]) => *only += groups.ids.len() as i64,
            (None, counts) if counts.len() <= COMPARED_GROUPS => dispatch!(Level::new(), _ => {
                for (count, group) in counts.iter_mut().zip(0..) {
                    *count += i64::from(groups.ids.iter().map(|&id| u32::from(id == group)).sum::<u32>());
                }
            }),
            (None, counts) => fold_into(counts, groups.ids, groups.ids, 0, |_| 1, i64::wrapping_add),
            (Some(truths), [only]) => *only += truths.count_set_bits() as i64,
            (Some(truths), counts) => {
                set_places(&truths).into_iter().for_each(|row| counts[groups.ids[row as usize] as usize] += 1);
            }
        }
        Ok(())
    }

    fn merge(&mut self, groups: Groups<'_>, states: &ArrayRef) -> Result<()> {
        self.0.resize(groups.count, 0);
        let states = states.as_primitive::<Int64Type>().values();
        groups.ids.iter().zip(states).for_each(|(&id, count)| self.0[id as usize] += count);
        Ok(())
    }

    fn take(&mut self, count: usize) -> Result<ArrayRef> {
        self.0.resize(count, 0);
        Ok(Arc::new(Int64Array::from(std::mem::take(&mut self.0))))
    }

    fn memory(&self) -> usize {
        8 * self.0.capacity()
    }
}

/// Combines each of `values` into the state of its group, in no particular order.
fn fold_into<T: Copy, State: Copy>(
    states: &mut [State],
    ids: &[u32],
    values: &[T],
    identity: State,
    lift: impl Fn(T) -> State,
    combine: impl Fn(State, State) -> State,
) {
    /// Rows in the order of their groups come in runs, which are looked for in stretches of this length.
    const STRETCH: usize = 512;
    let is_run = |ids: &[u32]| ids[0] == ids[ids.len() - 1] && ids.iter().fold(true, |all, &id| all & (id == ids[0]));
    if states.len() == 1 || !ids.chunks(STRETCH).take(4).any(is_run) {
        return scatter_into(states, ids, values, identity, &lift, &combine);
    }
    for (ids, values) in ids.chunks(STRETCH).zip(values.chunks(STRETCH)) {
        if is_run(ids) {
            let state = &mut states[ids[0] as usize];
            *state = values.iter().fold(*state, |state, &value| combine(state, lift(value)));
        } else {
            scatter_into(states, ids, values, identity, &lift, &combine);
        }
    }
}

/// As [`fold_into`], for groups in any order.
fn scatter_into<T: Copy, State: Copy>(
    states: &mut [State],
    ids: &[u32],
    values: &[T],
    identity: State,
    lift: impl Fn(T) -> State,
    combine: impl Fn(State, State) -> State,
) {
    // Among few groups, a row would often wait for the row before to store the same state. So neighbours get copies.
    const COPIES: usize = 4;
    const FEW: usize = 64;
    let mut done = 0;
    if states.len() <= FEW && ids.len() >= 4 * COPIES * FEW {
        let (mut copies, rows) = ([[identity; COPIES]; FEW], values.as_chunks::<COPIES>().0);
        let take_in = |state: &mut State, value: T| *state = combine(*state, lift(value));
        if states.len() == 1 {
            dispatch!(Level::new(), _ => {
                let mut own = [identity; COPIES];
                for values in rows {
                    (0..COPIES).for_each(|at| take_in(&mut own[at], values[at]));
                }
                copies[0] = own;
            });
        } else {
            for (ids, values) in ids.as_chunks::<COPIES>().0.iter().zip(rows) {
                (0..COPIES).for_each(|at| take_in(&mut copies[ids[at] as usize % FEW][at], values[at]));
            }
        }
        states.iter_mut().zip(copies).for_each(|(state, own)| *state = own.into_iter().fold(*state, &combine));
        done = COPIES * rows.len();
    }
    let mut take_in = |id: u32, value: T| states[id as usize] = combine(states[id as usize], lift(value));
    let ((eights, rest), values) = (ids[done..].as_chunks::<8>(), values[done..ids.len()].as_chunks::<8>());
    eights.iter().zip(values.0).for_each(|(&ids, values)| (0..8).for_each(|at| take_in(ids[at], values[at])));
    rest.iter().zip(values.1).for_each(|(&id, &value)| take_in(id, value));
}

/// The rows that count, unless all do.
fn truths(column: &dyn Array) -> Option<BooleanBuffer> {
    let valid = column.logical_nulls().filter(|nulls| nulls.null_count() > 0).map(NullBuffer::into_inner);
    match (column.as_boolean_opt(), valid) {
        (Some(column), Some(valid)) => Some(column.values() & &valid),
        (Some(column), None) => Some(column.values().clone()),
        (None, valid) => valid,
    }
}

/// The sum of a column of numbers. Exact ones are summed in twice their width, which cannot overflow on the way.
pub(super) fn sum(input: &DataType) -> Box<dyn Accumulator> {
    match input {
        DataType::Int64 => exact_sum::<i64, _>(WIDE, |value| value, i128::wrapping_add),
        DataType::Decimal128(..) => {
            exact_sum::<i128, _>(DataType::Decimal256(76, 0), i256::from_i128, i256::wrapping_add)
        }
        _ => Fold::boxed(DataType::Float64, 0.0, |value: f64| value, |sum, value| sum + value),
    }
}

fn exact_sum<Input: ArrowNativeType + Into<i128> + BitOr<Output = Input>, State: ArrowNativeType>(
    state_type: DataType,
    widen: impl Fn(i128) -> State + Copy + Send + 'static,
    add: impl Fn(State, State) -> State + Copy + Send + 'static,
) -> Box<dyn Accumulator> {
    let wide = Fold::new(state_type, widen(0), move |value: Input| widen(value.into()), add);
    Box::new(ExactSum { narrow: Vec::new(), reach: 0, widen, wide })
}

/// Sums in 64 bits for as long as that is sure not to overflow, which is quicker and takes less of the cache.
struct ExactSum<Widen, Wide> {
    /// What is yet to be added to the wide sums.
    narrow: Vec<i64>,
    /// No narrow sum is further from zero.
    reach: i64,
    widen: Widen,
    wide: Wide,
}

impl<Input, State, Widen, Lift, Add> ExactSum<Widen, Fold<Input, State, Lift, Add>>
where
    State: Copy,
    Widen: Fn(i128) -> State,
    Add: Fn(State, State) -> State,
{
    /// The wide sums, brought up to date.
    fn carry(&mut self) -> &mut Fold<Input, State, Lift, Add> {
        let (mut narrow, wide) = (std::mem::take(&mut self.narrow).into_iter(), &mut self.wide);
        let widen = |sum: i64| (self.widen)(sum.into());
        wide.states.iter_mut().zip(&mut narrow).for_each(|(state, sum)| *state = (wide.combine)(*state, widen(sum)));
        wide.states.extend(narrow.map(widen));
        self.reach = 0;
        wide
    }
}

impl<Input, State, Widen, Lift, Add> Accumulator for ExactSum<Widen, Fold<Input, State, Lift, Add>>
where
    Input: ArrowNativeType + Into<i128> + BitOr<Output = Input>,
    State: ArrowNativeType,
    Widen: Fn(i128) -> State + Send,
    Lift: Fn(Input) -> State + Copy + Send + 'static,
    Add: Fn(State, State) -> State + Copy + Send + 'static,
{
    fn update(&mut self, groups: Groups<'_>, inputs: &[ArrayRef], position: u64) -> Result<()> {
        let values = native_values::<Input>(&inputs[0]);
        // Carrying visits every group, so narrow sums must last for at least as many rows.
        let lasts = |reach: &i64| reach.checked_mul((1 + groups.count / values.len().max(1)) as i64).is_some();
        let has_all_values = inputs[0].null_count() == 0 && self.wide.seen.is_empty();
        let Some(reach) = has_all_values.then(|| reach_of_sum(&values)).flatten().filter(lasts) else {
            return self.carry().update(groups, inputs, position);
        };
        if self.reach.checked_add(reach).is_none() {
            self.carry();
        }
        self.reach += reach;
        self.narrow.resize(groups.count, 0);
        fold_into(&mut self.narrow, groups.ids, &values, 0, |value| value.into() as i64, i64::wrapping_add);
        Ok(())
    }

    fn merge(&mut self, groups: Groups<'_>, states: &ArrayRef) -> Result<()> {
        self.carry().merge(groups, states)
    }

    fn take(&mut self, count: usize) -> Result<ArrayRef> {
        self.carry().take(count)
    }

    /// The wide sums count before they exist, since they are made when memory is short.
    fn memory(&self) -> usize {
        self.wide.memory().max(size_of::<State>() * self.narrow.len()) + 8 * self.narrow.capacity()
    }
}

/// A bound on how far from zero any sum of some of the `values` is, if that fits 64 bits.
fn reach_of_sum<T: ArrowNativeType + Into<i128> + BitOr<Output = T>>(values: &[T]) -> Option<i64> {
    // The bits that are not copies of the sign, in any value. Without negative ones, those are simply all its bits.
    let all = dispatch!(Level::new(), _ => values.iter().fold(T::default(), |any, &value| any | value)).into();
    let significant = |value: i128| value ^ (value >> 127);
    let any = if all >= 0 { all } else { values.iter().fold(0, |any, &value| any | significant(value.into())) };
    let any = u64::try_from(any).ok()?;
    any.checked_add(1)?.checked_mul(values.len() as u64)?.try_into().ok()
}

/// The least or `largest` value of a column of text or of a fixed width, if it is one.
pub(super) fn extreme(input: &DataType, largest: bool) -> Option<Box<dyn Accumulator>> {
    fn ordered<T: ArrowNativeType + Ord>(input: &DataType, largest: bool, least: T, most: T) -> Box<dyn Accumulator> {
        match largest {
            true => Fold::boxed(input.clone(), least, |value: T| value, T::max),
            false => Fold::boxed(input.clone(), most, |value: T| value, T::min),
        }
    }
    // The sign of zero breaks a tie, so that the answer does not depend on which came first.
    let rank = |value: f64| (float_rank(value), value.is_sign_positive());
    Some(match input {
        DataType::Utf8 => text_extreme(largest),
        DataType::Date32 => ordered(input, largest, i32::MIN, i32::MAX),
        DataType::Int64 | DataType::Timestamp(..) | DataType::Time64(_) => ordered(input, largest, i64::MIN, i64::MAX),
        DataType::Decimal128(..) => ordered(input, largest, i128::MIN, i128::MAX),
        DataType::Float64 if largest => Fold::boxed(
            input.clone(),
            f64::NEG_INFINITY,
            |value: f64| value,
            move |a, b| if b < a || rank(b) < rank(a) { a } else { b },
        ),
        DataType::Float64 => Fold::boxed(
            input.clone(),
            f64::NAN,
            |value: f64| value,
            move |a, b| if b > a || rank(b) > rank(a) { a } else { b },
        ),
        _ => return None,
    })
}

/// The first or `latest` value of a column of 32- or 64-bit values, if it is one. The state is the row's position above its value.
pub(super) fn end_value(input: &DataType, latest: bool) -> Option<Box<dyn Accumulator>> {
    struct EndValue {
        states: Box<dyn Accumulator>,
        latest: bool,
    }
    impl Accumulator for EndValue {
        fn update(&mut self, groups: Groups<'_>, inputs: &[ArrayRef], position: u64) -> Result<()> {
            let nulls = inputs[0].nulls().filter(|nulls| nulls.null_count() > 0);
            let rows =
                nulls.map_or_else(|| run_ends(groups.ids, self.latest), |_| (0..groups.ids.len() as u32).collect());
            let placed = |row: u32, value: i64| i128::from(position + u64::from(row)) << 64 | i128::from(value as u64);
            let states = if *inputs[0].data_type() == DataType::Date32 {
                let days = native_values::<i32>(&inputs[0]);
                rows.iter().map(|&row| placed(row, days[row as usize].into())).collect()
            } else {
                let values = native_values::<i64>(&inputs[0]);
                rows.iter().map(|&row| placed(row, values[row as usize])).collect()
            };
            let ids: Vec<_> = rows.iter().map(|&row| groups.ids[row as usize]).collect();
            self.merge(Groups { ids: &ids, ..groups }, &primitive_array::<i128>(&WIDE, states, nulls.cloned())?)
        }

        fn merge(&mut self, groups: Groups<'_>, states: &ArrayRef) -> Result<()> {
            self.states.merge(groups, states)
        }

        fn take(&mut self, count: usize) -> Result<ArrayRef> {
            self.states.take(count)
        }

        fn memory(&self) -> usize {
            self.states.memory()
        }
    }
    let fits = matches!(
        input,
        DataType::Date32 | DataType::Int64 | DataType::Float64 | DataType::Timestamp(..) | DataType::Time64(_)
    );
    Some(Box::new(EndValue { states: extreme(&WIDE, latest).filter(|_| fits)?, latest }))
}

/// The first or `latest` row of each run of equal `ids`.
fn run_ends(ids: &[u32], latest: bool) -> Vec<u32> {
    let mut rows = vec![0; ids.len()];
    let mut count = 0;
    for (row, id) in ids.iter().enumerate() {
        rows[count] = row as u32;
        count += usize::from(ids.get(if latest { row + 1 } else { row.wrapping_sub(1) }) != Some(id));
    }
    rows.truncate(count);
    rows
}

/// Folds the values that are not null; a group without any has a null state.
struct Fold<Input, State, Lift, Combine> {
    state_type: DataType,
    identity: State,
    lift: Lift,
    combine: Combine,
    states: Vec<State>,
    /// Whether each group has had a value. Empty for as long as all have.
    seen: Vec<bool>,
    input: PhantomData<fn(Input)>,
}

impl<Input, State, Lift, Combine> Fold<Input, State, Lift, Combine>
where
    Input: ArrowNativeType,
    State: ArrowNativeType,
    Lift: Fn(Input) -> State + Copy + Send + 'static,
    Combine: Fn(State, State) -> State + Copy + Send + 'static,
{
    fn boxed(state_type: DataType, identity: State, lift: Lift, combine: Combine) -> Box<dyn Accumulator> {
        Box::new(Self::new(state_type, identity, lift, combine))
    }

    fn new(state_type: DataType, identity: State, lift: Lift, combine: Combine) -> Self {
        Self { state_type, identity, lift, combine, states: Vec::new(), seen: Vec::new(), input: PhantomData }
    }

    /// Makes room for `count` groups, and starts to track which have had a value.
    fn track(&mut self, count: usize) {
        self.seen.resize(self.states.len(), true);
        self.seen.resize(count, false);
        self.states.resize(count, self.identity);
    }

    fn fold<T: ArrowNativeType>(&mut self, groups: Groups<'_>, column: &dyn Array, lift: impl Fn(T) -> State) {
        let (values, combine) = (native_values::<T>(column), self.combine);
        let nulls = column.nulls().filter(|nulls| nulls.null_count() > 0);
        if nulls.is_none() && self.seen.is_empty() {
            self.states.resize(groups.count, self.identity);
            return fold_into(&mut self.states, groups.ids, &values, self.identity, lift, combine);
        }
        self.track(groups.count);
        let (states, seen) = (&mut self.states[..], &mut self.seen[..]);
        let take_in = |row: usize| {
            let id = groups.ids[row] as usize;
            (states[id], seen[id]) = (combine(states[id], lift(values[row])), true);
        };
        match nulls {
            Some(nulls) => set_places(nulls.inner()).into_iter().map(|row| row as usize).for_each(take_in),
            None => (0..values.len()).for_each(take_in),
        }
    }
}

impl<Input, State, Lift, Combine> Accumulator for Fold<Input, State, Lift, Combine>
where
    Input: ArrowNativeType,
    State: ArrowNativeType,
    Lift: Fn(Input) -> State + Copy + Send + 'static,
    Combine: Fn(State, State) -> State + Copy + Send + 'static,
{
    fn update(&mut self, groups: Groups<'_>, inputs: &[ArrayRef], _: u64) -> Result<()> {
        self.fold(groups, &inputs[0], self.lift);
        Ok(())
    }

    fn merge(&mut self, groups: Groups<'_>, states: &ArrayRef) -> Result<()> {
        self.fold(groups, states, |state: State| state);
        Ok(())
    }

    fn take(&mut self, count: usize) -> Result<ArrayRef> {
        if count > self.states.len() {
            self.track(count);
        }
        let seen = std::mem::take(&mut self.seen);
        primitive_array(&self.state_type, std::mem::take(&mut self.states), seen.contains(&false).then(|| seen.into()))
    }

    fn memory(&self) -> usize {
        size_of::<State>() * self.states.capacity() + self.seen.capacity()
    }
}
