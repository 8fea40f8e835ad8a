//! The first phase: from rows to keys and states.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch};
use cursorx_core::engine::{Reservation, Stream, Task};
use cursorx_core::internal::{
    Accumulator, Block, GroupTable, Groups, Pool, Rows, Share, Texts, column_bytes, counter, rows_per_batch,
};
use cursorx_core::{Context, Result};
use foldhash::fast::RandomState;

use super::Records;
use super::middles::{Held, Values, select_middles};
use crate::align::Cut;
use crate::sort::Sorter;

/// A table this large still fits the second-level cache, so whether to go on is first asked here.
const FIRST_REVIEW: usize = 8192;

/// Filling a larger table with rows that mostly miss is slower than sorting them, however much room there is.
const LARGEST_HOPEFUL: usize = 64 << 20;

/// A table that did not pay is left out for this many batches, and for twice as many each further time.
const FIRST_PAUSE: usize = 32;

pub(super) struct Collecting {
    context: Context,
    records: Arc<Records>,
    hasher: RandomState,
    sorter: Sorter,
    /// For each worker, a table for each layer.
    tables: Pool<Vec<Table>>,
}

/// Reduces one layer's rows before they are sorted, for as long as enough of them meet.
struct Table {
    groups: GroupTable,
    states: States,
    reservation: Reservation,
    /// The groups there were at the last review, and the rows since.
    reviewed: usize,
    rows: usize,
    /// Batches for which it is still left out, and for how many it will be next time.
    paused: usize,
    next_pause: usize,
    /// A median's values, for as long as every worker's fit.
    held: Option<Held>,
}

struct States {
    accumulators: Vec<Box<dyn Accumulator>>,
    weights: Box<dyn Accumulator>,
}

impl States {
    fn new(records: &Records) -> Self {
        Self { accumulators: records.aggregation.accumulators(), weights: counter() }
    }

    fn update(
        &mut self,
        records: &Records,
        layer: usize,
        groups: Groups<'_>,
        inputs: &[ArrayRef],
        position: u64,
    ) -> Result<()> {
        match layer {
            0 => records.aggregation.update(&mut self.accumulators, groups, inputs, position),
            _ => self.weights.update(groups, &[], position),
        }
    }

    fn take(&mut self, records: &Records, count: usize) -> Result<Vec<ArrayRef>> {
        let weights = records.is_weighted.then(|| self.weights.take(count));
        self.weights = counter();
        records.aggregation.fed_by_rows().map(|at| self.accumulators[at].take(count)).chain(weights).collect()
    }
}

impl Table {
    fn memory(&self) -> usize {
        self.groups.memory()
            + self
                .states
                .accumulators
                .iter()
                .chain([&self.states.weights])
                .map(|accumulator| accumulator.memory())
                .sum::<usize>()
    }

    /// Whether it should go on, judging by how many rows found their group since it was last asked.
    ///
    /// If a share h of them did, there are about 1/h times as many groups in all as there were meanwhile, and those might yet fit in `room`.
    fn still_pays(&mut self, room: usize) -> bool {
        let groups = self.groups.groups();
        if groups < FIRST_REVIEW.max(2 * self.reviewed) {
            return true;
        }
        let hit_rate = 1.0 - (groups - self.reviewed) as f64 / self.rows as f64;
        let (meanwhile, group_bytes) =
            ((self.reviewed + groups) / 2, (self.memory() - self.groups.index_memory()) / groups);
        (self.reviewed, self.rows) = (groups, 0);
        // The first estimates are rough, and giving up too soon costs more than going on a little longer.
        let doubt = if groups < 8 * FIRST_REVIEW { 3 } else { 1 };
        hit_rate > 0.5 || (meanwhile * group_bytes) as f64 <= hit_rate * (doubt * room.min(LARGEST_HOPEFUL)) as f64
    }
}

impl Collecting {
    pub fn new(context: &Context, records: Arc<Records>) -> Self {
        Self {
            context: context.clone(),
            records,
            hasher: RandomState::default(),
            sorter: Sorter::new(context, None),
            tables: Pool::default(),
        }
    }

    fn new_tables(&self) -> Vec<Table> {
        let table = |layer: &super::Layer| Table {
            groups: self.records.group_table(layer),
            states: States::new(&self.records),
            reservation: self.context.reservation(),
            reviewed: 0,
            rows: 0,
            paused: 0,
            next_pause: FIRST_PAUSE,
            held: layer.middles.as_ref().map(|codecs| Held::new(&self.context, codecs)),
        };
        self.records.layers.iter().map(table).collect()
    }

    fn hashes(&self, keys: &[ArrayRef], rows: usize) -> ArrayRef {
        let mut hashes = vec![0i32; rows];
        for texts in keys.iter().filter_map(|key| Texts::of(key)) {
            hashes
                .iter_mut()
                .enumerate()
                .for_each(|(row, hash)| *hash = (self.hasher.hash_one((*hash, texts.get(row))) >> 42) as i32);
        }
        Arc::new(Int32Array::from(hashes))
    }

    /// Sends each row to the sorter as a group of its own, whose states `update` sets.
    fn pass_on(
        &self,
        layer: usize,
        keys: &[ArrayRef],
        rows: usize,
        update: impl FnOnce(&mut States, Groups<'_>) -> Result<()>,
    ) -> Result<()> {
        let (records, ids) = (&*self.records, (0..rows as u32).collect::<Vec<_>>());
        let mut states = States::new(records);
        update(&mut states, Groups { ids: &ids, count: rows })?;
        let payload = records.payload.encode(&states.take(records, rows)?, rows)?;
        self.sorter.push(Block::of(records.layers[layer].codec.encode(keys, rows)?, payload))
    }

    /// The parts of a layer's keys: those of the `group`, the layer's number, and any `values`.
    fn layer_keys(&self, layer: usize, group: &[ArrayRef], values: Option<&ArrayRef>, rows: usize) -> Vec<ArrayRef> {
        let number =
            (self.records.layers.len() > 1).then(|| Arc::new(Int32Array::from_value(layer as i32, rows)) as ArrayRef);
        group.iter().cloned().chain(number).chain(values.cloned()).collect()
    }

    /// Gives up holding a median's values, and reduces them like any other layer's.
    fn release(&self, table: &mut Table, layer: usize) -> Result<()> {
        let Some((held, codecs)) = table.held.take().zip(self.records.layers[layer].middles.as_ref()) else {
            return Ok(());
        };
        held.release(codecs, |Values { keys, values }| {
            self.absorb(table, layer, &self.layer_keys(layer, &keys, Some(&values), values.len()), &[], values.len(), 0)
        })
    }

    /// Sends the sorter the middle values of each median that all `workers` still hold.
    fn select_middles(&self, workers: &mut [Vec<Table>]) -> Result<()> {
        for (layer, codecs) in
            self.records.layers.iter().enumerate().filter_map(|(at, layer)| Some((at, layer.middles.as_ref()?)))
        {
            if workers.iter().all(|tables| tables[layer].held.is_some()) {
                let all = workers.iter_mut().filter_map(|tables| tables[layer].held.take()).collect();
                select_middles(&self.context, codecs, all, |Values { keys, values }, weights| {
                    let keys = self.layer_keys(layer, &keys, Some(&values), values.len());
                    self.pass_on(layer, &keys, values.len(), |states, groups| states.weights.merge(groups, &weights))
                })?;
            }
        }
        Ok(())
    }

    fn absorb(
        &self,
        table: &mut Table,
        layer: usize,
        keys: &[ArrayRef],
        inputs: &[ArrayRef],
        rows: usize,
        position: u64,
    ) -> Result<()> {
        let (records, codec) = (&*self.records, &self.records.layers[layer].codec);
        if table.paused > 0 {
            table.paused -= 1;
            return self
                .pass_on(layer, keys, rows, |states, groups| states.update(records, layer, groups, inputs, position));
        }
        let room = (self.sorter.room() / self.context.threads() / records.layers.len()).min(1 << 30);
        let ids = table.groups.assign(codec, keys, rows, room / 4)?;
        table.states.update(records, layer, Groups { ids: &ids, count: table.groups.groups() }, inputs, position)?;
        table.rows += rows;

        // Growing a vector, and turning states into columns, take more for a moment.
        let reserved = table.memory() * 4 / 3;
        if !table.still_pays(room) {
            (table.paused, table.next_pause) = (table.next_pause, (2 * table.next_pause).min(64 * FIRST_PAUSE));
        } else if table.memory() <= room && table.reservation.try_resize(reserved)? {
            return Ok(());
        }
        self.flush(table, layer)
    }

    /// Sends the table's groups to the sorter and empties it.
    fn flush(&self, table: &mut Table, layer: usize) -> Result<()> {
        let keys: Rows =
            std::mem::replace(&mut table.groups, self.records.group_table(&self.records.layers[layer])).into_keys();
        let states = table.states.take(&self.records, keys.len())?;
        let bytes = keys.memory() + states.iter().map(|state| column_bytes(state)).sum::<usize>();
        let step = rows_per_batch(self.context.batch_bytes(), bytes / keys.len().max(1));
        for start in (0..keys.len()).step_by(step) {
            let range = start..keys.len().min(start + step);
            let mut some_keys = Vec::new();
            keys.list_into(range.clone(), &mut some_keys);
            let some_states: Vec<_> = states.iter().map(|state| state.slice(start, range.len())).collect();
            self.sorter.push(Block::of(
                Rows::gather(&some_keys, keys.width()),
                self.records.payload.encode(&some_states, range.len())?,
            ))?;
        }
        (table.reviewed, table.rows) = (0, 0);
        table.reservation.resize_if_free(0);
        Ok(())
    }

    pub fn push(&self, batch: &RecordBatch, task: Task) -> Result<()> {
        let (records, rows) = (&*self.records, batch.num_rows());
        let (mut keys, inputs) =
            (records.aggregation.key_columns(batch, task)?, records.aggregation.input_columns(batch, task)?);
        if records.is_hashed {
            keys.insert(0, self.hashes(&keys, rows));
        }
        self.tables.with(
            || self.new_tables(),
            |tables| {
                tables.iter_mut().enumerate().try_for_each(|(layer, table)| {
                    let values = records.layers[layer].values.map(|(input, _)| &inputs[input]);
                    let (Some(held), Some(codecs), Some(values)) =
                        (&mut table.held, &records.layers[layer].middles, values)
                    else {
                        return self.absorb(
                            table,
                            layer,
                            &self.layer_keys(layer, &keys, values, rows),
                            &inputs,
                            rows,
                            task.position,
                        );
                    };
                    // They take the place of the runs as well as of a table, but leave a quarter of the budget free.
                    let is_tight = self.context.free_memory() < self.context.share(Share::Morsels);
                    let room = self.sorter.room() / self.context.threads() / 2 * 3;
                    if held.add(codecs, &keys, values, room)? && !is_tight {
                        Ok(())
                    } else {
                        self.release(table, layer)
                    }
                })
            },
        )
    }

    /// Sends the sorter what the tables still hold, and gives its ranges.
    pub fn finish(self: Arc<Self>) -> Result<Stream<Cut<Rows>>> {
        let mut workers = self.tables.take_all();
        self.select_middles(&mut workers)?;
        let tables = workers.into_iter().flat_map(|tables| tables.into_iter().enumerate()).map(Ok);
        let this = self.clone();
        let flushed = Stream::from_iter(&self.context, tables).map_items(move |(layer, mut table)| {
            this.release(&mut table, layer).and_then(|()| this.flush(&mut table, layer))
        });
        Ok(flushed.then(move || self.sorter.finish()))
    }
}
