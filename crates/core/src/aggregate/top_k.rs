//! The accumulator under `top`, `maxp`, `minp`, `first`, `last` and extremes of any type: a group's n best rows.
//!
//! A row is kept as an entry: its rank (a key that ends in the row's position, so that no two tie),
//! its payload, and the rank's length. Entries compare as bytes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int64Array, ListArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::DataType;

use super::heaps::{Heaps, entries};
use super::{Accumulator, Groups};
use crate::batch::nullable_field;
use crate::encoding::{KeyCodec, KeyPart, PADDING, PayloadCodec, Rows};
use crate::error::{Error, Result};

/// How rows are ranked and what is kept of them. The inputs are the ranking keys and then the value.
pub(super) struct Ranking {
    rank: KeyCodec,
    payload: PayloadCodec,
    value_type: DataType,
    keep: usize,
    skips_nulls: bool,
}

impl Ranking {
    /// Among rows that tie on `keys` the earliest wins, or the `latest`. With `skips_nulls`, rows whose first input is null are left out.
    pub fn new(
        keys: Vec<KeyPart>,
        latest: bool,
        value_type: &DataType,
        keep: usize,
        skips_nulls: bool,
    ) -> Result<Arc<Self>> {
        let position = KeyPart { descending: latest, ..KeyPart::rising(&DataType::Int64) };
        let rank = KeyCodec::new(keys.into_iter().chain([position]))?;
        let payload = PayloadCodec::new(&[nullable_field("", value_type.clone())].into())?;
        Ok(Arc::new(Self { rank, payload, value_type: cursorx_expr::types::logical(value_type), keep, skips_nulls }))
    }

    pub fn accumulator(self: &Arc<Self>) -> Box<dyn Accumulator> {
        Box::new(TopK { ranking: self.clone(), heaps: Heaps::new(self.keep), contender: Vec::new() })
    }

    /// Each group's values, best first.
    pub fn lists(&self, states: &ArrayRef) -> Result<ListArray> {
        let (mut bytes, mut offsets, mut lengths) = (Vec::new(), vec![0], Vec::new());
        for state in states.as_binary::<i32>().iter().map(Option::unwrap_or_default) {
            let before = offsets.len();
            for entry in entries(state) {
                let (body, rank_len) = entry.split_last_chunk().expect("an entry ends in a length");
                bytes.extend_from_slice(&body[u32::from_le_bytes(*rank_len) as usize..]);
                offsets.push(bytes.len() as i32);
            }
            lengths.push(offsets.len() - before);
        }
        bytes.extend([0; PADDING]);
        let values = self.payload.decode(&Rows::varying(bytes.into(), OffsetBuffer::new(offsets.into())))?.remove(0);
        Ok(ListArray::try_new(
            nullable_field("item", self.value_type.clone()),
            OffsetBuffer::from_lengths(lengths),
            values,
            None,
        )?)
    }

    /// Each group's best value, or null.
    pub fn singles(&self, states: &ArrayRef) -> Result<ArrayRef> {
        let lists = self.lists(states)?;
        if lists.values().len() == lists.len() && self.keep == 1 {
            return Ok(lists.values().clone());
        } else if lists.values().is_empty() {
            return Ok(arrow::array::new_null_array(&self.value_type, lists.len()));
        }
        let firsts = lists.value_offsets().windows(2).map(|bounds| (bounds[0] < bounds[1]).then_some(bounds[0] as u32));
        Ok(take(lists.values(), &firsts.collect::<UInt32Array>(), None)?)
    }
}

struct TopK {
    ranking: Arc<Ranking>,
    heaps: Heaps,
    /// Scratch: each group's best row in the current batch.
    contender: Vec<u32>,
}

const NO_ROW: u32 = u32::MAX;

impl TopK {
    /// The rows that may enter their group's best, so that only their values are encoded.
    fn contenders(&mut self, groups: Groups<'_>, ranks: &Rows, eligible: impl Iterator<Item = usize>) -> Vec<u32> {
        let ranks = ranks.list();
        let mut rows: Vec<u32> = eligible.map(|row| row as u32).collect();
        if self.ranking.keep == 1 && groups.count < rows.len() {
            self.contender.resize(groups.count, NO_ROW);
            for &row in &rows {
                let best = &mut self.contender[groups.ids[row as usize] as usize];
                if *best == NO_ROW || ranks[row as usize] < ranks[*best as usize] {
                    *best = row;
                }
            }
            rows.retain(|&row| self.contender[groups.ids[row as usize] as usize] == row);
            rows.iter().for_each(|&row| self.contender[groups.ids[row as usize] as usize] = NO_ROW);
        }
        self.heaps.warm(rows.iter().map(|&row| groups.ids[row as usize] as usize));
        rows.retain(|&row| self.heaps.admits(groups.ids[row as usize] as usize, ranks[row as usize].bytes()));
        rows
    }
}

impl Accumulator for TopK {
    fn update(&mut self, groups: Groups<'_>, inputs: &[ArrayRef], position: u64) -> Result<()> {
        self.heaps.resize(groups.count);
        let (count, (value, keys)) = (groups.ids.len(), inputs.split_last().expect("the value is an input"));
        let positions = Arc::new(Int64Array::from_iter_values((0..count as i64).map(|row| position as i64 + row)));
        let ranks = self.ranking.rank.encode(&[keys, &[positions as ArrayRef]].concat(), count)?;
        let rows = match inputs[0].logical_nulls().filter(|_| self.ranking.skips_nulls) {
            Some(nulls) => self.contenders(groups, &ranks, nulls.valid_indices()),
            None => self.contenders(groups, &ranks, 0..count),
        };
        let rows = UInt32Array::from(rows);
        let values = if rows.len() == count { value.clone() } else { take(value, &rows, None)? };
        let payloads = self.ranking.payload.encode(&[values], rows.len())?;
        for (at, &row) in rows.values().iter().enumerate() {
            let (id, rank) = (groups.ids[row as usize] as usize, ranks.row(row as usize).bytes());
            if self.heaps.admits(id, rank) {
                self.heaps.insert(id, &[rank, payloads.row(at).bytes(), &(rank.len() as u32).to_le_bytes()]);
            }
        }
        Ok(())
    }

    fn merge(&mut self, groups: Groups<'_>, states: &ArrayRef) -> Result<()> {
        self.heaps.resize(groups.count);
        for (&id, state) in groups.ids.iter().zip(states.as_binary::<i32>()) {
            for entry in entries(state.unwrap_or_default()) {
                if !self.heaps.admits(id as usize, entry) {
                    break;
                }
                self.heaps.insert(id as usize, &[entry]);
            }
        }
        Ok(())
    }

    fn take(&mut self, count: usize) -> Result<ArrayRef> {
        self.heaps.resize(count);
        self.contender = Vec::new();
        let (bytes, lengths) = std::mem::replace(&mut self.heaps, Heaps::new(self.ranking.keep)).into_states();
        i32::try_from(bytes.len()).map_err(|_| Error::usage("the rows kept by top take more than 2 GiB"))?;
        Ok(Arc::new(BinaryArray::try_new(OffsetBuffer::from_lengths(lengths), bytes.into(), None)?))
    }

    fn memory(&self) -> usize {
        4 * self.contender.capacity() + self.heaps.memory()
    }
}
