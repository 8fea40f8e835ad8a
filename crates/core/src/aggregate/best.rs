//! The reducer under `top`, `maxp`, `minp`, `first`, `last` and the extremes of text: a group's n best rows.
//!
//! A row is kept as an entry: its rank (a key that ends in the row's position, so that no two tie),
//! its payload, and the rank's length. Entries compare as bytes. A state is its entries in order, each after its length.

use std::collections::BinaryHeap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int64Array, ListArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::DataType;

use super::{Groups, Reducer};
use crate::encoding::{KeyCodec, KeyPart, PADDING, PayloadCodec, Rows};
use crate::engine::nullable_field;
use crate::{Error, Result};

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

    pub fn reducer(self: &Arc<Self>) -> Box<dyn Reducer> {
        Box::new(Best { ranking: self.clone(), kept: Kept::new(self.keep), contender: Vec::new() })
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

fn entries(mut state: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (len, rest) = state.split_first_chunk()?;
        let entry;
        (entry, state) = rest.split_at(u32::from_le_bytes(*len) as usize);
        Some(entry)
    })
}

struct Best {
    ranking: Arc<Ranking>,
    kept: Kept,
    /// Scratch: each group's best row in the current batch.
    contender: Vec<u32>,
}

const NO_ROW: u32 = u32::MAX;

impl Best {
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
        self.kept.warm(rows.iter().map(|&row| groups.ids[row as usize] as usize));
        rows.retain(|&row| self.kept.admits(groups.ids[row as usize] as usize, ranks[row as usize].bytes()));
        rows
    }
}

impl Reducer for Best {
    fn update(&mut self, groups: Groups<'_>, inputs: &[ArrayRef], position: u64) -> Result<()> {
        self.kept.resize(groups.count);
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
            if self.kept.admits(id, rank) {
                self.kept.insert(id, &[rank, payloads.row(at).bytes(), &(rank.len() as u32).to_le_bytes()]);
            }
        }
        Ok(())
    }

    fn merge(&mut self, groups: Groups<'_>, states: &ArrayRef) -> Result<()> {
        self.kept.resize(groups.count);
        for (&id, state) in groups.ids.iter().zip(states.as_binary::<i32>()) {
            for entry in entries(state.unwrap_or_default()) {
                if !self.kept.admits(id as usize, entry) {
                    break;
                }
                self.kept.insert(id as usize, &[entry]);
            }
        }
        Ok(())
    }

    fn take(&mut self, count: usize) -> Result<ArrayRef> {
        self.kept.resize(count);
        self.contender = Vec::new();
        let (mut bytes, mut lengths) = (Vec::new(), Vec::with_capacity(count));
        let mut put = |entries: &mut dyn Iterator<Item = &[u8]>| {
            let before = bytes.len();
            for entry in entries {
                bytes.extend((entry.len() as u32).to_le_bytes());
                bytes.extend_from_slice(entry);
            }
            lengths.push(bytes.len() - before);
        };
        match std::mem::replace(&mut self.kept, Kept::new(self.ranking.keep)) {
            Kept::One { arena, spans, .. } => {
                spans
                    .into_iter()
                    .for_each(|(start, len)| put(&mut (len > 0).then(|| &arena[start..start + len]).into_iter()));
            }
            Kept::Many { heaps, .. } => {
                heaps.into_iter().for_each(|heap| put(&mut heap.into_sorted_vec().iter().map(|entry| &entry[..])))
            }
        }
        i32::try_from(bytes.len()).map_err(|_| Error::usage("the rows kept by top take more than 2 GiB"))?;
        Ok(Arc::new(BinaryArray::try_new(OffsetBuffer::from_lengths(lengths), bytes.into(), None)?))
    }

    fn memory(&self) -> usize {
        4 * self.contender.capacity()
            + match &self.kept {
                Kept::One { arena, spans, .. } => arena.capacity() + 16 * spans.capacity(),
                Kept::Many { heaps, bytes, .. } => 24 * heaps.capacity() + bytes,
            }
    }
}

/// What a heap's pointer and the allocator add to each entry.
const ENTRY_OVERHEAD: usize = 48;

enum Kept {
    /// Each group's start and length in `arena`, of which `live` bytes are in use.
    One {
        arena: Vec<u8>,
        spans: Vec<(usize, usize)>,
        live: usize,
    },
    Many {
        heaps: Vec<BinaryHeap<Box<[u8]>>>,
        keep: usize,
        bytes: usize,
    },
}

impl Kept {
    fn new(keep: usize) -> Self {
        match keep {
            1 => Self::One { arena: Vec::new(), spans: Vec::new(), live: 0 },
            _ => Self::Many { heaps: Vec::new(), keep, bytes: 0 },
        }
    }

    fn resize(&mut self, count: usize) {
        match self {
            Self::One { spans, .. } => spans.resize(count, (0, 0)),
            Self::Many { heaps, .. } => heaps.resize_with(count, BinaryHeap::new),
        }
    }

    /// Loads the entries to beat for some groups, in a loop whose cache misses overlap as those of the comparisons cannot.
    fn warm(&self, ids: impl Iterator<Item = usize>) {
        std::hint::black_box(match self {
            Self::One { arena, spans, .. } => ids.fold(0, |any, id| any | arena.get(spans[id].0).unwrap_or(&0)),
            Self::Many { heaps, .. } => ids.fold(0, |any, id| any | heaps[id].peek().map_or(0, |worst| worst[0])),
        });
    }

    /// Whether a row whose entry starts with `rank` belongs among the group's best.
    #[inline]
    fn admits(&self, id: usize, rank: &[u8]) -> bool {
        match self {
            Self::One { arena, spans, .. } => spans[id].1 == 0 || rank < &arena[spans[id].0..][..spans[id].1],
            Self::Many { heaps, keep, .. } => {
                heaps[id].len() < *keep || heaps[id].peek().is_some_and(|worst| rank < &worst[..])
            }
        }
    }

    /// Adds the entry made of `parts`, in place of the group's worst if it is full.
    fn insert(&mut self, id: usize, parts: &[&[u8]]) {
        let len = parts.iter().map(|part| part.len()).sum();
        match self {
            Self::One { arena, spans, live } => {
                *live = *live + len - spans[id].1;
                if len > spans[id].1 {
                    spans[id].0 = arena.len();
                    arena.resize(arena.len() + len, 0);
                }
                spans[id].1 = len;
                parts.iter().fold(spans[id].0, |at, part| {
                    arena[at..at + part.len()].copy_from_slice(part);
                    at + part.len()
                });
                if arena.len() > 2 * *live + spans.len() {
                    let old = std::mem::replace(arena, Vec::with_capacity(*live));
                    for (start, len) in spans {
                        let from = std::mem::replace(start, arena.len());
                        arena.extend_from_slice(&old[from..from + *len]);
                    }
                }
            }
            Self::Many { heaps, keep, bytes } => {
                if heaps[id].len() == *keep {
                    *bytes -= heaps[id].pop().map_or(0, |worst| worst.len() + ENTRY_OVERHEAD);
                }
                heaps[id].push(parts.concat().into());
                *bytes += len + ENTRY_OVERHEAD;
            }
        }
    }
}
