//! The states of one layer's groups: while they accumulate, and once they are columns.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use cursorx_core::Result;
use cursorx_core::engine::Reservation;
use cursorx_core::internal::{
    Accumulator, Aggregation, Block, Groups, PayloadCodec, Row, Rows, column_bytes, counter, rows_per_batch,
};

use super::Records;

/// What a layer's states are given.
#[derive(Clone, Copy)]
pub(super) enum Update<'a> {
    /// The aggregates' inputs, and the position of their first row.
    Rows(&'a [ArrayRef], u64),
    /// Rows that the accumulator at this place counts where they are true, and any states that came with them.
    Distinct(usize, &'a BooleanArray, &'a [ArrayRef]),
    /// A median's values, which each stand for one row.
    Values,
    /// A median's values, and how many rows each stands for.
    Weights(&'a ArrayRef),
}

pub(super) struct States {
    aggregation: Arc<Aggregation>,
    accumulators: Vec<Box<dyn Accumulator>>,
    /// The places of the accumulators that make the payload.
    carried: Vec<usize>,
}

impl States {
    pub fn new(records: &Records, layer: usize) -> Self {
        let aggregation = records.aggregation.clone();
        if !records.layers[layer].has_states {
            return Self { aggregation, accumulators: Vec::new(), carried: Vec::new() };
        }
        let mut accumulators = aggregation.accumulators();
        let weights = records.has_median.then_some(accumulators.len());
        let carried = aggregation.partial_states().chain(weights).collect();
        accumulators.push(counter());
        Self { aggregation, accumulators, carried }
    }

    pub fn memory(&self) -> usize {
        self.accumulators.iter().map(|accumulator| accumulator.memory()).sum()
    }

    pub fn update(&mut self, groups: Groups<'_>, update: Update<'_>) -> Result<()> {
        let Some((weights, accumulators)) = self.accumulators.split_last_mut() else { return Ok(()) };
        match update {
            Update::Rows(inputs, position) => self.aggregation.update(accumulators, groups, inputs, position),
            Update::Distinct(at, counts, states) => {
                accumulators[at].update(groups, &[Arc::new(counts.clone())], 0)?;
                self.merge(groups, states)
            }
            Update::Values => weights.update(groups, &[], 0),
            Update::Weights(counts) => weights.merge(groups, counts),
        }
    }

    /// Takes in the columns that [`take`](Self::take) gave.
    pub fn merge(&mut self, groups: Groups<'_>, columns: &[ArrayRef]) -> Result<()> {
        self.carried.iter().zip(columns).try_for_each(|(&at, column)| self.accumulators[at].merge(groups, column))
    }

    /// Gives up the payload's columns for `count` groups, and starts afresh.
    pub fn take(&mut self, count: usize) -> Result<Vec<ArrayRef>> {
        self.carried.iter().map(|&at| self.accumulators[at].take(count)).collect()
    }
}

/// What a table held.
pub(super) struct Reduced {
    keys: Rows,
    states: Vec<ArrayRef>,
    _reservation: Reservation,
}

/// About a batch of a table's groups.
pub(super) struct Slice {
    of: Arc<Reduced>,
    range: Range<usize>,
}

impl Reduced {
    pub fn new(keys: Rows, states: &mut States, reservation: Reservation) -> Result<Self> {
        Ok(Self { states: states.take(keys.len())?, keys, _reservation: reservation })
    }

    /// Its groups. The memory is returned once the last slice is dropped.
    pub fn slices(self, batch_bytes: usize) -> impl Iterator<Item = Slice> + Send + use<> {
        let count = self.keys.len();
        let bytes = self.keys.memory() + self.states.iter().map(|state| column_bytes(state)).sum::<usize>();
        let step = rows_per_batch(batch_bytes, bytes / count.max(1));
        let all = Arc::new(self);
        (0..count).step_by(step).map(move |start| Slice { of: all.clone(), range: start..count.min(start + step) })
    }
}

impl Slice {
    pub fn keys(&self) -> Vec<Row<'_>> {
        let mut keys = Vec::new();
        self.of.keys.list_into(self.range.clone(), &mut keys);
        keys
    }

    pub fn states(&self) -> Vec<ArrayRef> {
        self.of.states.iter().map(|state| state.slice(self.range.start, self.range.len())).collect()
    }

    pub fn to_block(&self, payload: &PayloadCodec) -> Result<Block> {
        let keys = Rows::gather(&self.keys(), self.of.keys.width());
        Ok(Block::of(keys, payload.encode(&self.states(), self.range.len())?))
    }
}
