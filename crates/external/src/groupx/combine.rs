//! The second phase: from sorted keys and states to groups.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::datatypes::Int64Type;
use cursorx_core::aggregate::{HolisticKind, Partial, Reducer, RunCloser, Runs};
use cursorx_core::encoding::Row;
use cursorx_core::engine::{Halt, Morsel, Source, Ticket, Turnstile};
use cursorx_core::{Context, Result};

use super::Records;
use crate::spill::{Listing, Merging};

/// A layer's number is a marker and four bytes.
const LAYER_BYTES: usize = 5;

pub(super) struct Combining {
    records: Arc<Records>,
    merging: Merging,
    is_small: bool,
    closer: RunCloser,
    /// For each layer, how far a median has got in the current group.
    progress: Vec<Turnstile<Progress>>,
}

#[derive(Default)]
struct Progress {
    values: i64,
    passed: i64,
}

/// One range, sorted.
struct Range<'a> {
    keys: Vec<Row<'a>>,
    previous_key: Option<&'a [u8]>,
    payload: Vec<ArrayRef>,
    starts: BooleanBuffer,
    /// Each key's layer, and whether it ends in a value that is not null. Empty without holistic aggregates.
    layers: Vec<(usize, bool)>,
}

impl Combining {
    pub fn new(context: &Context, records: Arc<Records>, merging: Merging) -> Self {
        let progress = records.layers.iter().map(|_| Turnstile::default()).collect();
        Self {
            closer: RunCloser::new(context, records.group_parts == 0),
            is_small: merging.is_small(context),
            records,
            merging,
            progress,
        }
    }

    fn combine(&self, listing: &Listing<'_>, previous_key: Option<&[u8]>, ticket: &Ticket<'_>) -> Result<RecordBatch> {
        let (records, aggregation) = (&*self.records, &self.records.aggregation);
        let range = self.examine(listing, previous_key)?;
        let runs = Runs::new(&range.starts);
        let count = runs.firsts.len();
        let states = if count == range.keys.len() && aggregation.holistic().is_empty() {
            range.payload.clone()
        } else {
            let mut reducers = aggregation.reducers();
            aggregation
                .fed_by_rows()
                .zip(&range.payload)
                .try_for_each(|(at, states)| reducers[at].merge(runs.groups(), states))?;
            (0..records.layers.len())
                .try_for_each(|layer| self.feed_values(layer, &range, &runs, &mut reducers, ticket))?;
            reducers.iter_mut().map(|reducer| reducer.take(count)).collect::<Result<_>>()?
        };
        let firsts: Vec<_> = runs.firsts.iter().map(|&row| range.keys[row as usize]).collect();
        let wanted: Vec<_> = (0..records.group_parts).map(|part| part > 0 || !records.is_hashed).collect();
        let keys = records.layers[0].codec.decode(&firsts, &wanted)?;
        self.closer.close(
            aggregation,
            Partial { keys, states, runs: count },
            range.starts.iter().next() == Some(false),
            ticket,
        )
    }

    fn examine<'a>(&self, listing: &'a Listing<'_>, previous_key: Option<&'a [u8]>) -> Result<Range<'a>> {
        let (records, keys) = (&*self.records, listing.ordered_keys());
        let group_of = |key: Row<'a>| key.slice(0..records.layers[0].codec.prefix_len(key, records.group_parts));
        let starts_anew =
            |first: Row<'a>| previous_key.is_none_or(|previous| !previous.starts_with(group_of(first).bytes()));
        let mut layers = Vec::new();
        let starts = if records.aggregation.holistic().is_empty() {
            BooleanBuffer::collect_bool(keys.len(), |row| {
                if row == 0 { starts_anew(keys[0]) } else { keys[row] != keys[row - 1] }
            })
        } else {
            let (mut group, layer_bytes) = (None::<Row<'a>>, if records.layers.len() > 1 { LAYER_BYTES } else { 0 });
            BooleanBuffer::collect_bool(keys.len(), |row| {
                let key = keys[row];
                let same = group.filter(|group| group.len() <= key.len() && key.slice(0..group.len()) == *group);
                let at = group.insert(same.unwrap_or_else(|| group_of(key))).len();
                let layer = if layer_bytes > 0 { (key.word(at) >> 24) as u16 } else { 0 };
                layers.push((usize::from(layer), key.word(at + layer_bytes) >> 56 != 0));
                if row == 0 { starts_anew(key) } else { same.is_none() }
            })
        };
        Ok(Range { keys, previous_key, payload: records.payload.decode(&listing.payload())?, starts, layers })
    }

    /// Gives the reducers of the layer's aggregate what they need of its sorted values.
    fn feed_values(
        &self,
        layer: usize,
        range: &Range<'_>,
        runs: &Runs,
        reducers: &mut [Box<dyn Reducer>],
        ticket: &Ticket<'_>,
    ) -> Result<()> {
        let (keys, has_value) = (&range.keys, |row: usize| range.layers[row] == (layer, true));
        match self.records.layers[layer].values {
            None => Ok(()),
            Some((_, HolisticKind::Distinct(at))) => {
                let differs = |row: usize| {
                    if row == 0 { range.previous_key != Some(keys[0].bytes()) } else { keys[row] != keys[row - 1] }
                };
                let is_new = BooleanBuffer::collect_bool(keys.len(), |row| has_value(row) && differs(row));
                reducers[at].update(runs.groups(), &[Arc::new(BooleanArray::new(is_new, None))], 0)
            }
            Some((input, HolisticKind::Median { count, middles })) => {
                let numbers = |at: usize| range.payload[at].as_primitive::<Int64Type>().values();
                let count = self.records.aggregation.fed_by_rows().take_while(|&at| at < count).count();
                let (counts, weights) = (numbers(count), numbers(range.payload.len() - 1));
                let mut found = [Vec::new(), Vec::new()];
                // Layer 0 comes first, so a group's count is complete before its values go by.
                self.progress[layer].pass(ticket, |progress| {
                    for (row, starts) in range.starts.iter().enumerate() {
                        if starts {
                            *progress = Progress::default();
                        }
                        progress.values += counts[row];
                        let ranks = progress.passed..progress.passed + if has_value(row) { weights[row] } else { 0 };
                        for (found, middle) in found.iter_mut().zip([(progress.values - 1) / 2, progress.values / 2]) {
                            found.extend(ranks.contains(&middle).then_some(row));
                        }
                        progress.passed = ranks.end;
                    }
                    Ok(())
                })?;
                middles.into_iter().zip(found).try_for_each(|(at, rows)| {
                    let values = self.values_at(layer, input, keys, &rows)?;
                    reducers[at].update(runs.groups(), &[values.clone(), values], ticket.position())
                })
            }
        }
    }

    /// A column that has the value of the keys at `rows`, and nulls elsewhere.
    fn values_at(&self, layer: usize, input: usize, keys: &[Row<'_>], rows: &[usize]) -> Result<ArrayRef> {
        if rows.is_empty() {
            return Ok(new_null_array(&self.records.aggregation.input_type(input), keys.len()));
        }
        let mut wanted = vec![false; self.records.group_parts + 1];
        wanted.push(true);
        let values =
            self.records.layers[layer].codec.decode(&rows.iter().map(|&row| keys[row]).collect::<Vec<_>>(), &wanted)?;
        let mut places = vec![None; keys.len()];
        rows.iter().zip(0..).for_each(|(&row, place)| places[row] = Some(place));
        Ok(take(&values[0], &UInt32Array::from(places), None)?)
    }
}

impl Source for Combining {
    fn pull(&self, halt: &Halt) -> Option<Morsel> {
        self.merging.pull(halt, |listing, previous_key, ticket| self.combine(listing, previous_key, ticket))
    }

    fn is_small(&self) -> bool {
        self.is_small
    }
}
