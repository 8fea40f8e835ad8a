//! A median's pre-aggregation. While all its values fit in memory, they need no sort: each group's two middle values
//! are selected, and stand for the values on their sides.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use cursorx_core::engine::Reservation;
use cursorx_core::internal::GroupTable;
use cursorx_core::internal::on_workers;
use cursorx_core::internal::{KeyCodec, KeyPart, KeyTable, Row, Rows};
use cursorx_core::{Context, Result};
use parking_lot::Mutex;

/// A group's number and a value, and that value again once it lies with its group's.
const ROW_BYTES: usize = 4 + 8 + 8;

/// What selecting adds to each group: its place in a second table, and the bounds of its values.
const GROUP_BYTES: usize = 64;

/// The longest key that is held as a word: the marker of a value, which is 1, and eight bytes.
const WORD_KEY: usize = 9;

/// A worker selects in so many pieces of the groups, which evens out their sizes.
const PIECES_PER_WORKER: usize = 16;

/// Keys of groups, and values as words that are in the same order.
pub(super) struct Codecs {
    group: KeyCodec,
    group_parts: usize,
    value: KeyCodec,
}

/// Some rows of a median's layer.
pub(super) struct Values {
    pub keys: Vec<ArrayRef>,
    pub values: ArrayRef,
}

/// One worker's values that are not null, by batch.
pub(super) struct Held {
    groups: GroupTable,
    batches: Vec<(Vec<u32>, Vec<u64>)>,
    rows: usize,
    reservation: Reservation,
}

impl Codecs {
    /// `None` if a `value` does not fit a word.
    pub fn new(group: &[DataType], value: &DataType) -> Result<Option<Self>> {
        let (group_parts, group) = (group.len(), KeyCodec::new(group.iter().map(KeyPart::rising))?);
        let value = KeyCodec::new([KeyPart::rising(value)])?;
        Ok(value.width().is_some_and(|width| width <= WORD_KEY).then_some(Self { group, group_parts, value }))
    }

    fn keys(&self, groups: &[Row<'_>]) -> Result<Vec<ArrayRef>> {
        self.group.decode(groups, &vec![true; self.group_parts])
    }

    fn values(&self, words: &[u64]) -> Result<ArrayRef> {
        let key = |word: &u64| {
            *(1 << 120 | u128::from(*word) << 56).to_be_bytes().first_chunk::<WORD_KEY>().expect("it has 16")
        };
        let keys =
            Rows::fixed(words.iter().map(key).collect::<Vec<_>>().into_flattened().into(), WORD_KEY, words.len());
        Ok(self.value.decode(&keys.list(), &[true])?.remove(0))
    }
}

impl Held {
    pub fn new(context: &Context, codecs: &Codecs) -> Self {
        Self {
            groups: GroupTable::new(&codecs.group, 0),
            batches: Vec::new(),
            rows: 0,
            reservation: context.reservation(),
        }
    }

    /// Adds some rows. False if it now takes more than `room`, or than is free.
    pub fn add(&mut self, codecs: &Codecs, keys: &[ArrayRef], values: &ArrayRef, room: usize) -> Result<bool> {
        let (rows, mut words) = (values.len(), Vec::new());
        let mut ids = self.groups.assign(&codecs.group, keys, rows, room / 8)?;
        codecs.value.encode(std::slice::from_ref(values), rows)?.map_into(0..rows, &mut words, |key| key.word(1));
        if let Some(nulls) = values.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
            (ids, words) = nulls.valid_indices().map(|row| (ids[row], words[row])).unzip();
        }
        self.rows += ids.len();
        self.batches.push((ids, words));
        let bytes =
            ROW_BYTES * self.rows + GROUP_BYTES * (self.groups.groups() + self.batches.len()) + self.groups.memory();
        Ok(bytes <= room && self.reservation.resize_if_free(bytes))
    }

    /// Gives the rows back to `take_in`.
    pub fn release(self, codecs: &Codecs, mut take_in: impl FnMut(Values) -> Result<()>) -> Result<()> {
        let Self { groups, batches, mut reservation, .. } = self;
        let keys = codecs.keys(&groups.into_keys().list())?;
        for (ids, words) in batches.into_iter().filter(|(ids, _)| !ids.is_empty()) {
            reservation.resize_if_free(reservation.bytes().saturating_sub(ROW_BYTES * ids.len()));
            let ids = UInt32Array::from(ids);
            let keys = keys.iter().map(|key| take(key, &ids, None)).collect::<Result<_, _>>()?;
            take_in(Values { keys, values: codecs.values(&words)? })?;
        }
        Ok(())
    }
}

/// Gives `take_in` the middle values of each group in `all`, and how many values each stands for.
pub(super) fn select_middles(
    context: &Context,
    codecs: &Codecs,
    all: Vec<Held>,
    mut take_in: impl FnMut(Values, ArrayRef) -> Result<()>,
) -> Result<()> {
    let (mut keys, mut batches, mut reservations) = (KeyTable::new(codecs.group.width(), 0), Vec::new(), Vec::new());
    for held in all {
        let shared_ids = keys.insert(&held.groups.into_keys());
        batches.extend(held.batches.into_iter().map(|(mut ids, words)| {
            ids.iter_mut().for_each(|id| *id = shared_ids[*id as usize]);
            (ids, words)
        }));
        reservations.push(held.reservation);
    }
    let (mut words, counts) = by_group(batches, keys.len());
    let mut rest = &mut words[..];
    let mut groups: Vec<_> = counts.iter().filter_map(|&count| rest.split_off_mut(..count)).collect();
    let pieces = Mutex::new(groups.chunks_mut((counts.len() / PIECES_PER_WORKER / context.threads()).max(1)));
    on_workers(context.workers().min(counts.len()), || {
        while let Some(piece) = { pieces.lock().next() } {
            piece.iter_mut().for_each(|words| move_middles_to_ends(words));
        }
    });

    let keys = keys.into_keys();
    let sides = groups.iter().enumerate().filter_map(|(id, words)| {
        let (key, lower) = (keys.row(id), words.len().div_ceil(2));
        Some([(key, (*words.first()?, lower as i64)), (key, (*words.last()?, (words.len() - lower) as i64))])
    });
    let (mut sides, step) =
        (sides.flatten().peekable(), context.batch_bytes() / (keys.memory() / keys.len().max(1) + GROUP_BYTES));
    while sides.peek().is_some() {
        let (keys, (words, weights)): (Vec<_>, (Vec<_>, Vec<_>)) = sides.by_ref().take(step.max(1)).unzip();
        take_in(
            Values { keys: codecs.keys(&keys)?, values: codecs.values(&words)? },
            Arc::new(Int64Array::from(weights)),
        )?;
    }
    Ok(())
}

/// The words of one group after another, and how many each has.
fn by_group(batches: Vec<(Vec<u32>, Vec<u64>)>, groups: usize) -> (Vec<u64>, Vec<usize>) {
    let (mut counts, mut total) = (vec![0; groups], 0);
    batches.iter().flat_map(|(ids, _)| ids).for_each(|&id| counts[id as usize] += 1);
    let mut places = counts.clone();
    places.iter_mut().for_each(|place| total += std::mem::replace(place, total));
    let mut all = vec![0; total];
    for (id, word) in batches.into_iter().flat_map(|(ids, words)| ids.into_iter().zip(words)) {
        all[places[id as usize]] = word;
        places[id as usize] += 1;
    }
    (all, counts)
}

fn move_middles_to_ends(words: &mut [u64]) {
    let Some(last) = words.len().checked_sub(1) else { return };
    let (_, &mut lower, above) = words.select_nth_unstable(last / 2);
    let upper = above.iter().copied().min().filter(|_| last % 2 == 1).unwrap_or(lower);
    (words[0], words[last]) = (lower, upper);
}
