//! The first phase: from rows to keys and states.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use arrow::array::{ArrayRef, BooleanArray, Int32Array, RecordBatch};
use cursorx_core::engine::{Reservation, Stream, Task};
use cursorx_core::internal::{Block, GroupTable, Groups, Partial, Pool, Share, equal_runs, keys_at};
use cursorx_core::{Context, Result};
use cursorx_expr::bitmap_of;
use parking_lot::RwLock;

use super::combine::combine;
use super::middles::{Held, Values, select_middles};
use super::partitions::Partitions;
use super::states::{Reduced, Slice, States, Update};
use super::{Records, Role};
use crate::sort::Sorter;

/// A table this large still fits the second-level cache, so whether to go on is first asked here.
const FIRST_REVIEW: usize = 8192;

/// Filling a larger table with rows that mostly miss is slower than passing them on, however much room there is.
const LARGEST_BEFORE_SORT: usize = 64 << 20;
const LARGEST_BEFORE_PARTITIONS: usize = 12 << 20;

/// A table that did not pay is left out for this many batches, and for twice as many each further time.
const FIRST_PAUSE: usize = 32;

pub(super) struct Collecting {
    context: Context,
    records: Arc<Records>,
    sorter: Sorter,
    /// For each layer that goes there and not to the sorter, until they are reduced.
    partitions: Vec<RwLock<Option<Partitions>>>,
    /// The memory of all workers' values for medians.
    held_bytes: AtomicUsize,
    /// For each worker, a table for each layer.
    tables: Pool<Vec<Table>>,
}

/// Reduces one layer's rows before they go on, for as long as enough of them meet.
struct Table {
    groups: GroupTable,
    states: States,
    reservation: Reservation,
    /// How many groups it must have for its next review.
    next_review: usize,
    /// Batches for which it is still left out, and for how many it will be next time.
    paused: usize,
    next_pause: usize,
    /// A median's values, for as long as every worker's fit.
    held: Option<Held>,
}

impl Table {
    fn memory(&self) -> usize {
        self.groups.memory() + self.states.memory()
    }

    /// What should become of it, judging by its `latest` batch.
    ///
    /// If a share h of that batch's groups were known, there are about 1/h times as many in all as were known, and those
    /// might yet fit in `room`.
    fn review(&mut self, latest: Latest<'_>, room: usize) -> Verdict {
        let groups = self.groups.groups();
        if groups < self.next_review || latest.known == 0 {
            return Verdict::Grow;
        }
        self.next_review = 2 * groups;
        let mut is_met = vec![false; groups];
        latest.ids.iter().for_each(|&id| is_met[id as usize] = true);
        let met_again = is_met[..latest.known].iter().filter(|&&is_met| is_met).count();
        let met = met_again + groups - latest.known;
        let known_bytes = latest.known * ((self.memory() - self.groups.index_memory()) / groups);
        // The first estimates are rough, and giving up too soon costs more than going on a little longer.
        let doubt = if groups < 8 * FIRST_REVIEW { 2 } else { 1 };
        if 2 * met_again > met || known_bytes * met <= met_again * doubt * room {
            Verdict::Grow
        } else if 3 * met < 2 * latest.lookups {
            Verdict::StartAfresh
        } else {
            Verdict::Pause
        }
    }
}

/// The batch that a table has just taken in.
struct Latest<'a> {
    /// Each row's group, and how many groups there were before.
    ids: &'a [u32],
    known: usize,
    lookups: usize,
}

enum Verdict {
    Grow,
    /// Rows meet those near them, for which a table that stays in cache is enough.
    StartAfresh,
    /// Too few rows meet.
    Pause,
}

impl Collecting {
    pub fn new(context: &Context, records: Arc<Records>, any_order: bool) -> Self {
        let is_partitioned = |role: &Role| match role {
            Role::States => any_order && !records.has_median && records.group_parts > 0,
            Role::Distinct { .. } => true,
            Role::Median { .. } => false,
        };
        let layers = records.layers.iter().enumerate();
        Self {
            context: context.clone(),
            sorter: Sorter::new(context, None),
            partitions: layers
                .map(|(number, layer)| {
                    is_partitioned(&layer.role).then(|| Partitions::new(context, &records, number)).into()
                })
                .collect(),
            held_bytes: AtomicUsize::new(0),
            tables: Pool::default(),
            records,
        }
    }

    fn new_tables(&self) -> Vec<Table> {
        let table = |(number, layer): (usize, &super::Layer)| Table {
            groups: layer.group_table(),
            states: States::new(&self.records, number),
            reservation: self.context.reservation(),
            next_review: FIRST_REVIEW,
            paused: 0,
            next_pause: FIRST_PAUSE,
            held: layer.word_codecs().map(|codecs| Held::new(&self.context, codecs)),
        };
        self.records.layers.iter().enumerate().map(table).collect()
    }

    fn send(&self, layer: usize, block: Block) -> Result<()> {
        match &*self.partitions[layer].read() {
            Some(partitions) => partitions.push(block),
            None => self.sorter.push(block),
        }
    }

    /// Sends rows on without a table: each is a group of its own, unless they come in runs.
    fn pass_on(&self, layer: usize, keys: &[ArrayRef], rows: usize, update: Update<'_>) -> Result<()> {
        let super::Layer { codec, payload, .. } = &self.records.layers[layer];
        let mut states = States::new(&self.records, layer);
        let keys = if let Some(runs) = equal_runs(keys, rows) {
            states.update(runs.groups(), update)?;
            keys_at(codec, keys, runs.firsts)?
        } else {
            states.update(Groups { ids: &(0..rows as u32).collect::<Vec<_>>(), count: rows }, update)?;
            codec.encode(keys, rows)?
        };
        let payload = payload.encode(&states.take(keys.len())?, keys.len())?;
        self.send(layer, Block::of(keys, payload))
    }

    /// The parts of a layer's keys: those of the `group`, the layer's number, and any `values`.
    fn layer_keys(&self, layer: usize, group: &[ArrayRef], values: Option<&ArrayRef>, rows: usize) -> Vec<ArrayRef> {
        let is_numbered = self.records.layers[layer].is_numbered;
        let number = is_numbered.then(|| Arc::new(Int32Array::from_value(layer as i32, rows)) as ArrayRef);
        group.iter().cloned().chain(number).chain(values.cloned()).collect()
    }

    /// Gives up holding a median's values, and reduces them like any other layer's.
    fn release(&self, table: &mut Table, layer: usize) -> Result<()> {
        let Some((held, codecs)) = table.held.take().zip(self.records.layers[layer].word_codecs()) else {
            return Ok(());
        };
        held.release(codecs, |Values { keys, values }| {
            let keys = self.layer_keys(layer, &keys, Some(&values), values.len());
            self.absorb(table, layer, &keys, values.len(), Update::Values)
        })
    }

    /// Sends the sorter the middle values of each median that all `workers` still hold.
    fn select_middles(&self, workers: &mut [Vec<Table>]) -> Result<()> {
        for layer in 0..self.records.layers.len() {
            if let Some(codecs) = self.records.layers[layer].word_codecs()
                && workers.iter().all(|tables| tables[layer].held.is_some())
            {
                let all = workers.iter_mut().filter_map(|tables| tables[layer].held.take()).collect();
                select_middles(&self.context, codecs, all, |Values { keys, values }, weights| {
                    let keys = self.layer_keys(layer, &keys, Some(&values), values.len());
                    self.pass_on(layer, &keys, values.len(), Update::Weights(&weights))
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
        rows: usize,
        update: Update<'_>,
    ) -> Result<()> {
        if table.paused > 0 {
            table.paused -= 1;
            return self.pass_on(layer, keys, rows, update);
        }
        let layers = &self.records.layers;
        let room = (self.sorter.room() / self.context.threads() / layers.len()).min(1 << 30);
        let (known, earlier_lookups) = (table.groups.groups(), table.groups.lookups());
        let ids = table.groups.assign(&layers[layer].codec, keys, rows, room / 4)?;
        table.states.update(Groups { ids: &ids, count: table.groups.groups() }, update)?;

        // Growing a vector, and turning states into columns, take more for a moment.
        let reserved = table.memory() * 4 / 3;
        let is_partitioned = self.partitions[layer].read().is_some();
        let largest = if is_partitioned { LARGEST_BEFORE_PARTITIONS } else { LARGEST_BEFORE_SORT };
        let latest = Latest { ids: &ids, known, lookups: table.groups.lookups() - earlier_lookups };
        match table.review(latest, room.min(largest)) {
            Verdict::Grow if table.memory() <= room && table.reservation.try_resize_sparingly(reserved)? => {
                return Ok(());
            }
            Verdict::Grow | Verdict::StartAfresh => {}
            Verdict::Pause => {
                table.paused = table.next_pause;
                table.next_pause = (2 * table.next_pause).min(64 * FIRST_PAUSE);
            }
        }
        self.flush(table, layer)
    }

    /// Sends the table's groups on and empties it.
    fn flush(&self, table: &mut Table, layer: usize) -> Result<()> {
        let own = &self.records.layers[layer];
        let keys = std::mem::replace(&mut table.groups, own.group_table()).into_keys();
        let reservation = std::mem::replace(&mut table.reservation, self.context.reservation());
        table.next_review = FIRST_REVIEW;
        let mut slices = Reduced::new(keys, &mut table.states, reservation)?.slices(self.context.batch_bytes());
        slices.try_for_each(|slice| self.send(layer, slice.to_block(&own.payload)?))
    }

    pub fn push(&self, batch: &RecordBatch, task: Task) -> Result<()> {
        let (records, rows) = (&*self.records, batch.num_rows());
        let keys = records.aggregation.key_columns(batch, task)?;
        let inputs = records.aggregation.input_columns(batch, task)?;
        let skipped = usize::from(records.fed_layer != Some(0));
        let push = |(layer, table): (usize, &mut Table)| {
            let values = records.layers[layer].values.map(|input| &inputs[input]);
            let (Some(held), Some(codecs), Some(values)) =
                (&mut table.held, records.layers[layer].word_codecs(), values)
            else {
                let update = if records.fed_layer == Some(layer) {
                    Update::Rows(&inputs, task.position)
                } else {
                    Update::Values
                };
                return self.absorb(table, layer, &self.layer_keys(layer, &keys, values, rows), rows, update);
            };
            // They take the place of the runs as well as of a table, but leave a quarter of the budget free.
            let is_tight = self.context.free_memory() < self.context.share(Share::Morsels);
            let fits = held.add(codecs, &keys, values, &self.held_bytes, self.sorter.room() / 2 * 3)?;
            if fits && !is_tight { Ok(()) } else { self.release(table, layer) }
        };
        self.tables.with(|| self.new_tables(), |tables| tables.iter_mut().enumerate().skip(skipped).try_for_each(push))
    }

    /// The results, once all rows have been pushed.
    pub fn finish(self: Arc<Self>) -> Result<Stream> {
        let mut steps = vec![self.clone().flush_all()];
        for (layer, own) in self.records.layers.iter().enumerate() {
            if let Role::Distinct { count } = own.role {
                steps.extend([self.clone().count_distinct(layer, count), self.clone().flush_all()]);
            }
        }
        Ok(Stream::chain(&self.context.clone(), steps, 1).then(move || self.results()))
    }

    /// The work of sending on all that the tables hold by the time it starts.
    fn flush_all(self: Arc<Self>) -> Stream<()> {
        Stream::deferred(&self.context.clone(), move || {
            let mut workers = self.tables.take_all();
            self.select_middles(&mut workers)?;
            let tables = workers.into_iter().flat_map(|tables| tables.into_iter().enumerate()).map(Ok);
            Ok(Stream::from_iter(&self.context, tables).map_items(move |(layer, mut table)| {
                self.release(&mut table, layer).and_then(|()| self.flush(&mut table, layer))
            }))
        })
    }

    /// The distinct keys of a `layer` that went to partitions.
    fn reduce(&self, layer: usize) -> Result<Stream<Slice>> {
        let partitions = self.partitions[layer].write().take().expect("the layer is partitioned");
        partitions.reduce(self.records.clone(), layer, self.sorter.room())
    }

    /// The work of giving each distinct key of an `icount`'s `layer` to the accumulator at `count`, in layer 0.
    fn count_distinct(self: Arc<Self>, layer: usize, count: usize) -> Stream<()> {
        Stream::deferred(&self.context.clone(), move || {
            Ok(self.reduce(layer)?.map_items(move |slice| {
                let (records, keys) = (&*self.records, slice.keys());
                let codec = &records.layers[layer].codec;
                let markers: Vec<u8> = match records.group_parts {
                    0 => keys.iter().map(|key| key.bytes()[0]).collect(),
                    parts => keys.iter().map(|&key| key.bytes()[codec.prefix_len(key, parts)]).collect(),
                };
                let has_value = BooleanArray::new(bitmap_of(&markers, |marker| marker != 0), None);
                let groups = self.layer_keys(0, &records.groups_of(&keys, layer)?, None, keys.len());
                let update = Update::Distinct(count, &has_value, &slice.states());
                self.tables
                    .with(|| self.new_tables(), |tables| self.absorb(&mut tables[0], 0, &groups, keys.len(), update))
            }))
        })
    }

    fn results(&self) -> Result<Stream> {
        let records = self.records.clone();
        // A few groups are sorted all the same, so that they come in one order on every run.
        let few = self.partitions[0].read().as_ref().map_or(Some(Vec::new()), Partitions::take_if_few);
        let Some(few) = few else {
            return Ok(records.aggregation.clone().results(self.reduce(0)?.map_items(move |slice| {
                let keys = slice.keys();
                Ok(Partial { keys: records.groups_of(&keys, 0)?, states: slice.states(), runs: keys.len() })
            })));
        };
        few.into_iter().try_for_each(|block| self.sorter.push(block))?;
        Ok(combine(records, self.sorter.finish()?))
    }
}
