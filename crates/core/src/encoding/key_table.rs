//! A hash table that numbers distinct keys, for grouping and for lookups.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use super::rows::{RowsBuilder, prefetch};
use super::{Row, Rows};

/// How many rows ahead a slot is requested, so that its cache miss overlaps the work between.
const LOOKAHEAD: usize = 16;

/// With more slots than this, the keys are beyond the second-level cache too, and are requested half as far ahead.
const CACHED_SLOTS: usize = 1 << 16;

/// Not zero: pages of zeros that are read before they are written fault twice, and the second time stop every core.
const EMPTY: u64 = u64::MAX;

/// Hashes keys, in a way of its own.
#[derive(Default)]
pub struct KeyHasher(RandomState);

impl KeyHasher {
    /// The hash of `key`.
    #[inline(always)]
    pub fn hash(&self, key: Row<'_>) -> u32 {
        let hash = match key.len() {
            ..=16 => self.0.hash_one((key.word(0), key.word(8))),
            _ => self.0.hash_one(key.bytes()),
        };
        (hash.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32
    }
}

/// Gives each distinct key a number, from 0 in order of first appearance.
pub struct KeyTable {
    /// Open addressing, at most half full: a key's 32-bit hash above its number, or `EMPTY`.
    slots: Vec<u64>,
    keys: RowsBuilder,
    hasher: KeyHasher,
}

impl KeyTable {
    /// What [`find`](Self::find) gives for an unknown key.
    pub const MISSING: u32 = u32::MAX;

    /// An empty table with room for `capacity` keys, which all have `width` if it is given.
    pub fn new(width: Option<usize>, capacity: usize) -> Self {
        let slots = vec![EMPTY; (2 * capacity).next_power_of_two().max(256)];
        Self {
            slots,
            keys: RowsBuilder::new(width, capacity, capacity * width.unwrap_or(0)),
            hasher: KeyHasher::default(),
        }
    }

    /// How many keys it holds.
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The memory that it has allocated.
    pub fn memory(&self) -> usize {
        8 * self.slots.len() + self.keys.memory()
    }

    /// The number of each key; new keys are added.
    pub fn insert(&mut self, keys: &Rows) -> Vec<u32> {
        let keys = keys.list();
        let mut numbers = self.hashes(&keys);
        for (row, &key) in keys.iter().enumerate() {
            let hash = numbers[row];
            self.look_ahead(&numbers, row);
            numbers[row] = self.probe(key, hash).unwrap_or_else(|slot| self.add(key, hash, slot));
        }
        numbers
    }

    /// The number of each key, or [`MISSING`](Self::MISSING).
    pub fn find(&self, keys: &Rows) -> Vec<u32> {
        let keys = keys.list();
        let mut numbers = self.hashes(&keys);
        for (row, &key) in keys.iter().enumerate() {
            self.look_ahead(&numbers, row);
            numbers[row] = self.probe(key, numbers[row]).unwrap_or(Self::MISSING);
        }
        numbers
    }

    /// The keys, by number.
    pub fn into_keys(self) -> Rows {
        self.keys.finish()
    }

    fn hashes(&self, keys: &[Row<'_>]) -> Vec<u32> {
        keys.iter().map(|&key| self.hasher.hash(key)).collect()
    }

    #[inline(always)]
    fn look_ahead(&self, hashes: &[u32], row: usize) {
        if let Some(&hash) = hashes.get(row + LOOKAHEAD) {
            prefetch(self.slots.as_ptr().wrapping_add(hash as usize & (self.slots.len() - 1)));
            if self.slots.len() > CACHED_SLOTS {
                let hash = hashes[row + LOOKAHEAD / 2];
                let slot = self.slots[hash as usize & (self.slots.len() - 1)];
                self.keys.prefetch(if (slot >> 32) as u32 == hash { slot as u32 as usize } else { 0 });
            }
        }
    }

    /// The key's number, or the empty slot where it belongs.
    #[inline(always)]
    fn probe(&self, key: Row<'_>, hash: u32) -> Result<u32, usize> {
        let mask = self.slots.len() - 1;
        let mut at = hash as usize & mask;
        loop {
            let slot = self.slots[at];
            let number = slot as u32;
            if slot == EMPTY {
                return Err(at);
            } else if (slot >> 32) as u32 == hash && self.keys.row(number as usize) == key {
                return Ok(number);
            }
            at = (at + 1) & mask;
        }
    }

    fn add(&mut self, key: Row<'_>, hash: u32, slot: usize) -> u32 {
        self.keys.push(key);
        let count = self.keys.len();
        self.slots[slot] = u64::from(hash) << 32 | (count - 1) as u64;
        if 2 * count > self.slots.len() {
            self.grow();
        }
        count as u32 - 1
    }

    #[cold]
    fn grow(&mut self) {
        let mut slots = vec![EMPTY; 2 * self.slots.len()];
        let mask = slots.len() - 1;
        for &slot in self.slots.iter().filter(|&&slot| slot != EMPTY) {
            let mut at = (slot >> 32) as usize & mask;
            while slots[at] != EMPTY {
                at = (at + 1) & mask;
            }
            slots[at] = slot;
        }
        self.slots = slots;
    }
}
