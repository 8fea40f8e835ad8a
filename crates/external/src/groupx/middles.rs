//! A median's pre-aggregation. While all its values fit in memory, they need no sort: each group's two middle values
//! are selected, and stand for the values on their sides.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, ArrayRef, Int64Array, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use cursorx_core::engine::Reservation;
use cursorx_core::internal::{GroupTable, KeyCodec, KeyPart, KeyTable, Row, Rows};
use cursorx_core::{Context, Result};

use super::selection::{COPIED_ONE_IN, Words, middles};

/// What selecting adds to each group: its place in a second table, and its middles.
const GROUP_BYTES: usize = 64;

/// The longest key that is held as a word: the marker of a value, which is 1, and eight bytes.
const WORD_KEY: usize = 9;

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
    batches: Vec<Words>,
    batch_bytes: usize,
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
            batch_bytes: 0,
            reservation: context.reservation(),
        }
    }

    /// Adds some rows. False if that takes more than is free, or brings the `total` of all workers past `room`.
    pub fn add(
        &mut self,
        codecs: &Codecs,
        keys: &[ArrayRef],
        values: &ArrayRef,
        total: &AtomicUsize,
        room: usize,
    ) -> Result<bool> {
        let mut words = codecs.value.words(values)?;
        let mut ids = self.groups.assign(&codecs.group, keys, values.len(), room / 32)?;
        if let Some(nulls) = values.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
            (ids, words) = nulls.valid_indices().map(|row| (ids[row], words[row])).unzip();
        }
        words.shrink_to_fit();
        ids.shrink_to_fit();
        let batch = Words { ids: if keys.is_empty() { Vec::new() } else { ids }, words };
        self.batch_bytes += memory(&batch);
        self.batches.push(batch);
        let bytes = self.batch_bytes + GROUP_BYTES * self.groups.groups() + self.groups.memory();
        let more = bytes.saturating_sub(self.reservation.bytes());
        Ok(total.fetch_add(more, Relaxed) + more <= room && self.reservation.resize_if_free(bytes))
    }

    /// Gives the rows back to `take_in`.
    pub fn release(self, codecs: &Codecs, mut take_in: impl FnMut(Values) -> Result<()>) -> Result<()> {
        let Self { groups, batches, mut reservation, .. } = self;
        let keys = codecs.keys(&groups.into_keys().list())?;
        for batch in batches.into_iter().filter(|batch| !batch.words.is_empty()) {
            reservation.shrink(memory(&batch));
            let Words { ids, words } = batch;
            let ids = UInt32Array::from(ids);
            let keys = keys.iter().map(|key| take(key, &ids, None)).collect::<Result<_, _>>()?;
            take_in(Values { keys, values: codecs.values(&words)? })?;
        }
        Ok(())
    }
}

/// What holding `batch` takes, with its part in selecting.
fn memory(batch: &Words) -> usize {
    let words = size_of_val(&batch.words[..]);
    2 * size_of::<Words>() + size_of_val(&batch.ids[..]) + words + words / COPIED_ONE_IN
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
        batches.extend(held.batches.into_iter().map(|mut batch| {
            batch.ids.iter_mut().for_each(|id| *id = shared_ids[*id as usize]);
            batch
        }));
        reservations.push((held.reservation, held.batch_bytes));
    }
    let groups = middles(context, &mut batches, keys.len());
    drop(batches);
    reservations.iter_mut().for_each(|(reservation, batch_bytes)| reservation.shrink(*batch_bytes));

    let keys = keys.into_keys();
    let sides = groups.iter().enumerate().filter(|(_, group)| group.count > 0).map(|(id, group)| {
        let (key, count) = (keys.row(id), group.count as i64);
        [(key, (group.lower, count - count / 2)), (key, (group.upper, count / 2))]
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
