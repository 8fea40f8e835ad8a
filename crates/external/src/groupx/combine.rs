//! The second phase: from sorted keys and states to groups.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::datatypes::Int64Type;
use cursorx_core::Result;
use cursorx_core::internal::{Accumulator, Partial, Row, Rows, RunIds, Start, Stream, close_runs};

use super::{Records, Role};
use crate::align::Cut;
use crate::sort::Listing;

/// A layer's number is a marker and four bytes.
const LAYER_BYTES: usize = 5;

/// The groups in the sorter's `ranges`.
pub(super) fn combine(records: Arc<Records>, ranges: Stream<Cut<Rows>>) -> Stream {
    let shared = records.clone();
    let mut ranges = ranges.map_items(move |cut| Range::new(&shared, &cut));
    if records.has_median {
        let shared = records.clone();
        let mut progress = vec![Progress::default(); records.layers.len()];
        ranges = ranges.in_order(move |mut range| {
            range.find_middles(&shared, &mut progress);
            Ok(range)
        });
    }
    let (aggregation, is_total) = (records.aggregation.clone(), records.group_parts == 0);
    close_runs(aggregation, ranges.map_items(move |range| range.finish(&records)), is_total)
}

/// How far a median has got in the current group.
#[derive(Clone, Default)]
struct Progress {
    values: i64,
    passed: i64,
}

/// One range, sorted, on its way to being groups.
struct Range {
    /// The keys in order, if there is a median.
    keys: Option<Rows>,
    payload: Vec<ArrayRef>,
    starts: BooleanBuffer,
    /// Each key's layer, and whether it ends in a value that is not null. Empty without a median.
    layers: Vec<(usize, bool)>,
    runs: RunIds,
    group_keys: Vec<ArrayRef>,
    /// `None` if each row is a group already.
    accumulators: Option<Vec<Box<dyn Accumulator>>>,
    /// A layer, an accumulator of its median, and the rows whose values are for that.
    middles: Vec<(usize, usize, Vec<usize>)>,
}

impl Range {
    /// Does all that needs nothing from earlier ranges.
    fn new(records: &Records, cut: &Cut<Rows>) -> Result<Self> {
        let (listing, previous_key) = (Listing::of_range(cut), cut.previous_key.as_deref());
        let keys = listing.ordered_keys();
        let (starts, layers) = examine(records, &keys, previous_key);
        let payload = records.layers[0].payload.decode(&listing.payload())?;
        let (runs, aggregation) = (RunIds::new(&starts), &records.aggregation);
        let mut accumulators = None;
        if runs.firsts.len() < keys.len() || records.has_median {
            let accumulators = accumulators.insert(aggregation.accumulators());
            for (at, states) in aggregation.partial_states().zip(&payload) {
                accumulators[at].merge(runs.groups(), states)?;
            }
        }
        let firsts: Vec<_> = runs.firsts.iter().map(|&row| keys[row as usize]).collect();
        let group_keys = records.groups_of(&firsts, 0)?;
        let keys = records.has_median.then(|| Rows::gather(&keys, None));
        Ok(Self { keys, payload, starts, layers, runs, group_keys, accumulators, middles: Vec::new() })
    }

    /// Finds the rows that hold each median's middle values, given how far each layer's has got.
    fn find_middles(&mut self, records: &Records, progress: &mut [Progress]) {
        let numbers = |at: usize| self.payload[at].as_primitive::<Int64Type>().values();
        for (number, (layer, progress)) in records.layers.iter().zip(progress).enumerate() {
            let Role::Median { count, middles, .. } = layer.role else { continue };
            let counts = numbers(records.aggregation.partial_states().take_while(|&at| at < count).count());
            let weights = numbers(self.payload.len() - 1);
            let mut found = [Vec::new(), Vec::new()];
            // Layer 0 comes first, so a group's count is complete before its values go by.
            for (row, starts) in self.starts.iter().enumerate() {
                if starts {
                    *progress = Progress::default();
                }
                progress.values += counts[row];
                let ranks = progress.passed
                    ..progress.passed + if self.layers[row] == (number, true) { weights[row] } else { 0 };
                for (found, middle) in found.iter_mut().zip([(progress.values - 1) / 2, progress.values / 2]) {
                    found.extend(ranks.contains(&middle).then_some(row));
                }
                progress.passed = ranks.end;
            }
            self.middles.extend(middles.into_iter().zip(found).map(|(at, rows)| (number, at, rows)));
        }
    }

    fn finish(self, records: &Records) -> Result<(Partial, Start)> {
        let runs = self.runs.firsts.len();
        let mut states = self.payload;
        if let Some(mut accumulators) = self.accumulators {
            for ((layer, at, rows), keys) in self.middles.iter().zip(self.keys.iter().cycle()) {
                let values = values_at(records, *layer, keys, rows)?;
                accumulators[*at].update(self.runs.groups(), &[values.clone(), values], 0)?;
            }
            states = accumulators.iter_mut().map(|accumulator| accumulator.take(runs)).collect::<Result<_>>()?;
        }
        Ok((Partial { keys: self.group_keys, states, runs }, Start::IsNew(self.starts.iter().next() != Some(false))))
    }
}

/// Which `keys` start a group, and with a median each one's layer and whether it ends in a value.
fn examine<'a>(
    records: &Records,
    keys: &[Row<'a>],
    previous_key: Option<&[u8]>,
) -> (BooleanBuffer, Vec<(usize, bool)>) {
    let group_of = |key: Row<'a>| key.slice(0..records.layers[0].codec.prefix_len(key, records.group_parts));
    let starts_anew =
        |first: Row<'a>| previous_key.is_none_or(|previous| !previous.starts_with(group_of(first).bytes()));
    let mut layers = Vec::new();
    let starts = if !records.has_median {
        BooleanBuffer::collect_bool(keys.len(), |row| {
            if row == 0 { starts_anew(keys[0]) } else { keys[row] != keys[row - 1] }
        })
    } else {
        let mut group = None::<Row<'a>>;
        BooleanBuffer::collect_bool(keys.len(), |row| {
            let key = keys[row];
            let same = group.filter(|group| group.len() <= key.len() && key.slice(0..group.len()) == *group);
            let at = group.insert(same.unwrap_or_else(|| group_of(key))).len();
            let layer = (key.word(at) >> 24) as u16;
            layers.push((usize::from(layer), key.word(at + LAYER_BYTES) >> 56 != 0));
            if row == 0 { starts_anew(key) } else { same.is_none() }
        })
    };
    (starts, layers)
}

/// A column that has the value of the `layer`'s keys at `rows`, and nulls elsewhere.
fn values_at(records: &Records, layer: usize, keys: &Rows, rows: &[usize]) -> Result<ArrayRef> {
    let mut wanted = vec![false; records.group_parts + 1];
    wanted.push(true);
    let values =
        records.layers[layer].codec.decode(&rows.iter().map(|&row| keys.row(row)).collect::<Vec<_>>(), &wanted)?;
    if rows.is_empty() {
        return Ok(new_null_array(values[0].data_type(), keys.len()));
    }
    let mut places = vec![None; keys.len()];
    rows.iter().zip(0..).for_each(|(&row, place)| places[row] = Some(place));
    Ok(take(&values[0], &UInt32Array::from(places), None)?)
}
