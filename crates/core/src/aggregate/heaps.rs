//! The n least entries of each group. A *state* is a group's entries in order, each after its length.

use std::collections::BinaryHeap;
use std::ops::Range;

/// Up to this many entries, shifting them within a state is quicker than allocating each for a heap.
const FEW: usize = 16;

/// What a heap's pointer and the allocator add to each entry.
const ENTRY_OVERHEAD: usize = 48;

const LENGTH_BYTES: usize = size_of::<u32>();

pub(super) fn entries(mut state: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (len, rest) = state.split_first_chunk()?;
        let entry;
        (entry, state) = rest.split_at(u32::from_le_bytes(*len) as usize);
        Some(entry)
    })
}

pub(super) struct Heaps {
    keep: usize,
    /// The bytes of all entries, with their overhead.
    live: usize,
    store: Store,
}

enum Store {
    /// Each group's state lies in `arena`. One that grows moves to the end.
    Few {
        arena: Vec<u8>,
        spans: Vec<Range<usize>>,
    },
    Many(Vec<BinaryHeap<Box<[u8]>>>),
}

impl Heaps {
    pub fn new(keep: usize) -> Self {
        let store =
            if keep <= FEW { Store::Few { arena: Vec::new(), spans: Vec::new() } } else { Store::Many(Vec::new()) };
        Self { keep, live: 0, store }
    }

    pub fn resize(&mut self, groups: usize) {
        match &mut self.store {
            Store::Few { spans, .. } => spans.resize(groups, 0..0),
            Store::Many(heaps) => heaps.resize_with(groups, BinaryHeap::new),
        }
    }

    pub fn memory(&self) -> usize {
        match &self.store {
            Store::Few { arena, spans } => arena.capacity() + size_of::<Range<usize>>() * spans.capacity(),
            Store::Many(heaps) => size_of::<Vec<u8>>() * heaps.capacity() + self.live,
        }
    }

    /// Loads the entries to beat for some groups, in a loop whose cache misses overlap as those of the comparisons cannot.
    pub fn warm(&self, ids: impl Iterator<Item = usize>) {
        std::hint::black_box(match &self.store {
            Store::Few { arena, spans } => {
                let byte = |at: usize| arena.get(at).unwrap_or(&0);
                ids.fold(0, |any, id| any | byte(spans[id].start) | byte(spans[id].end))
            }
            Store::Many(heaps) => ids.fold(0, |any, id| any | heaps[id].peek().map_or(0, |worst| worst[0])),
        });
    }

    /// Whether an entry that starts with `rank` belongs among the group's least.
    #[inline]
    pub fn admits(&self, id: usize, rank: &[u8]) -> bool {
        let worst = match &self.store {
            Store::Few { arena, spans } => entries(&arena[spans[id].clone()]).nth(self.keep - 1),
            Store::Many(heaps) => heaps[id].peek().filter(|_| heaps[id].len() == self.keep).map(|worst| &worst[..]),
        };
        worst.is_none_or(|worst| rank < worst)
    }

    /// Adds the entry made of `parts`, the first of which ranks it, in place of the group's worst if it is full.
    pub fn insert(&mut self, id: usize, parts: &[&[u8]]) {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        let (arena, spans) = match &mut self.store {
            Store::Few { arena, spans } => (arena, spans),
            Store::Many(heaps) => {
                if heaps[id].len() == self.keep {
                    self.live -= heaps[id].pop().map_or(0, |worst| worst.len() + ENTRY_OVERHEAD);
                }
                heaps[id].push(parts.concat().into());
                self.live += len + ENTRY_OVERHEAD;
                return;
            }
        };
        let (old, mut before, mut staying) = (spans[id].clone(), 0, 0);
        for entry in entries(&arena[old.clone()]).take(self.keep - 1) {
            staying += LENGTH_BYTES + entry.len();
            before = if entry < parts[0] { staying } else { before };
        }
        let (mut start, new_len) = (old.start, staying + LENGTH_BYTES + len);
        if new_len > old.len() {
            start = arena.len();
            arena.extend_from_within(old.start..old.start + staying);
            arena.resize(start + new_len, 0);
        }
        (spans[id], self.live) = (start..start + new_len, self.live + new_len - old.len());
        let state = &mut arena[start..start + new_len];
        state.copy_within(before..staying, before + LENGTH_BYTES + len);
        state[before..][..LENGTH_BYTES].copy_from_slice(&(len as u32).to_le_bytes());
        parts.iter().fold(before + LENGTH_BYTES, |at, part| {
            state[at..at + part.len()].copy_from_slice(part);
            at + part.len()
        });
        if arena.len() > 2 * self.live + spans.len() {
            *arena = compacted(arena, spans, self.live);
        }
    }

    /// The states of all groups, one after another, and their lengths.
    pub fn into_states(self) -> (Vec<u8>, Vec<usize>) {
        match self.store {
            Store::Few { arena, mut spans } => {
                (compacted(&arena, &mut spans, self.live), spans.iter().map(Range::len).collect())
            }
            Store::Many(heaps) => {
                let mut bytes = Vec::new();
                let lengths = heaps.into_iter().map(|heap| {
                    let start = bytes.len();
                    for entry in heap.into_sorted_vec() {
                        bytes.extend((entry.len() as u32).to_le_bytes());
                        bytes.extend_from_slice(&entry);
                    }
                    bytes.len() - start
                });
                let lengths = lengths.collect();
                (bytes, lengths)
            }
        }
    }
}

/// The `live` bytes of `arena` in the order of their groups. The `spans` are moved to match.
fn compacted(arena: &[u8], spans: &mut [Range<usize>], live: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(live);
    for span in spans {
        let start = bytes.len();
        bytes.extend_from_slice(&arena[span.clone()]);
        *span = start..bytes.len();
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_sorting_each_group_would() {
        let mut random = fastrand::Rng::with_seed(1);
        for keep in [1, 3, FEW, FEW + 1] {
            let (mut kept, mut all) = (Heaps::new(keep), vec![Vec::new(); 9]);
            kept.resize(all.len());
            for row in 0..500u16 {
                let (id, rank) =
                    (random.usize(..8).min(random.usize(..8)), [[random.u8(..), 0], row.to_be_bytes()].concat());
                let payload = vec![7; random.usize(..30)];
                if kept.admits(id, &rank) {
                    kept.insert(id, &[&rank, &payload]);
                }
                all[id].push([rank, payload].concat());
            }
            let (bytes, lengths) = kept.into_states();
            let mut rest = &bytes[..];
            for (mut expected, len) in all.into_iter().zip(lengths) {
                expected.sort();
                expected.truncate(keep);
                assert_eq!(entries(rest.split_off(..len).unwrap()).collect::<Vec<_>>(), expected);
            }
        }
    }
}
