//! A hash table that numbers distinct keys, for grouping and for lookups.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;
use std::ops::Range;

use foldhash::fast::RandomState;

use super::rows::prefetch;
use super::{PADDING, Row, Rows, RowsBuilder};

/// So many keys are looked up together, which keeps what one pass has fetched in the first-level cache for the next.
const CHUNK: usize = 256;

/// With more slots than this, the keys are beyond the second-level cache.
const CACHED_SLOTS: usize = 1 << 15;

/// A table of fewer slots than this is at most a quarter full, since room is cheap there and collisions are not.
const FEW_SLOTS: usize = 1 << 14;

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
            ..=16 => self.0.hash_one(key.chunk(0)),
            17..=PADDING => self.0.hash_one((key.chunk(0), key.chunk(1))),
            _ => self.0.hash_one(key.bytes()),
        };
        Self::fold(hash)
    }

    /// A hash of the first `len` bytes of `key`.
    pub fn hash_prefix(&self, key: Row<'_>, len: usize) -> u32 {
        Self::fold(self.0.hash_one(&key.bytes()[..len]))
    }

    #[inline(always)]
    fn fold(hash: u64) -> u32 {
        (hash.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32
    }
}

/// Gives each distinct key a number, from 0 in order of first appearance.
///
/// Keys are looked up in passes without branches, so that many cache misses overlap: one pass guesses each key's number
/// from its first two slots, and the next compares the keys. Only those that fail are then probed for one by one.
pub struct KeyTable {
    /// Open addressing, at most half full: a key's 32-bit hash above its number, or `EMPTY`.
    slots: Vec<u64>,
    keys: RowsBuilder,
    hasher: KeyHasher,
    /// Whether so many of the latest keys were new that guessing does not pay.
    is_filling: bool,
}

/// Some keys that are being looked up.
struct Chunk<'a> {
    keys: Vec<Row<'a>>,
    hashes: [u32; CHUNK],
    /// The first `count` are the rows whose guess was wrong.
    rows: [u16; CHUNK],
    count: usize,
}

impl Default for Chunk<'_> {
    fn default() -> Self {
        Self { keys: Vec::with_capacity(CHUNK), hashes: [0; CHUNK], rows: [0; CHUNK], count: 0 }
    }
}

impl<'a> Chunk<'a> {
    fn unconfirmed(&self) -> impl Iterator<Item = (usize, Row<'a>, u32)> {
        self.rows[..self.count].iter().map(|&row| usize::from(row)).map(|row| (row, self.keys[row], self.hashes[row]))
    }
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
            is_filling: true,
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
        let mut numbers = vec![0; keys.len()];
        let mut chunk = Chunk::default();
        for (numbers, start) in numbers.chunks_mut(CHUNK).zip((0..).step_by(CHUNK)) {
            let before = self.len();
            self.hash(keys, start..start + numbers.len(), &mut chunk);
            if self.is_filling {
                for ((number, &key), &hash) in numbers.iter_mut().zip(&chunk.keys).zip(&chunk.hashes) {
                    *number = self.find_or_add(key, hash);
                }
            } else {
                self.guess(numbers, &mut chunk);
                chunk.unconfirmed().for_each(|(row, key, hash)| numbers[row] = self.find_or_add(key, hash));
            }
            self.is_filling = 3 * (self.len() - before) > numbers.len();
        }
        numbers
    }

    /// The number of each key, or [`MISSING`](Self::MISSING).
    pub fn find(&self, keys: &Rows) -> Vec<u32> {
        let mut numbers = vec![0; keys.len()];
        let mut chunk = Chunk::default();
        for (numbers, start) in numbers.chunks_mut(CHUNK).zip((0..).step_by(CHUNK)) {
            self.hash(keys, start..start + numbers.len(), &mut chunk);
            self.guess(numbers, &mut chunk);
            for (row, key, hash) in chunk.unconfirmed() {
                numbers[row] = self.probe(key, hash).unwrap_or(Self::MISSING);
            }
        }
        numbers
    }

    /// The keys, by number.
    pub fn into_keys(self) -> Rows {
        self.keys.finish()
    }

    /// Makes `chunk` of some `rows` of `keys`, and asks for their slots.
    fn hash<'a>(&self, keys: &'a Rows, rows: Range<usize>, chunk: &mut Chunk<'a>) {
        chunk.keys.clear();
        keys.list_into(rows, &mut chunk.keys);
        let mask = self.slots.len() - 1;
        let slots = &self.slots[..=mask];
        for (hash, &key) in chunk.hashes.iter_mut().zip(&chunk.keys) {
            *hash = self.hasher.hash(key);
            prefetch(&slots[*hash as usize & mask]);
        }
    }

    /// Sets the `numbers` of the keys of `chunk`, and notes there those for which that may be wrong.
    fn guess(&self, numbers: &mut [u32], chunk: &mut Chunk<'_>) {
        let mask = self.slots.len() - 1;
        let slots = &self.slots[..=mask];
        for (number, &hash) in numbers.iter_mut().zip(&chunk.hashes) {
            // A key whose hash is in neither slot is compared with the first key of all, which is in cache.
            let or_in = |other: u32, at: usize| {
                let slot = slots[at & mask];
                select_unpredictable((slot >> 32) as u32 == hash && slot != EMPTY, slot as u32, other)
            };
            *number = or_in(or_in(0, hash as usize + 1), hash as usize);
        }
        if slots.len() > CACHED_SLOTS && !self.is_empty() {
            numbers.iter().for_each(|&number| self.keys.row(number as usize).prefetch());
        }
        let mut count = 0;
        for (row, (&number, &key)) in numbers.iter().zip(&chunk.keys).enumerate() {
            chunk.rows[count % CHUNK] = row as u16;
            count += usize::from(self.is_empty() || key != self.keys.row(number as usize));
        }
        chunk.count = count;
    }

    #[inline(always)]
    fn find_or_add(&mut self, key: Row<'_>, hash: u32) -> u32 {
        self.probe(key, hash).unwrap_or_else(|slot| self.add(key, hash, slot))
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

    #[inline(always)]
    fn add(&mut self, key: Row<'_>, hash: u32, slot: usize) -> u32 {
        self.keys.push(key);
        let count = self.keys.len();
        self.slots[slot] = u64::from(hash) << 32 | (count - 1) as u64;
        if count << if self.slots.len() < FEW_SLOTS { 2 } else { 1 } > self.slots.len() {
            self.grow();
        }
        count as u32 - 1
    }

    #[cold]
    fn grow(&mut self) {
        let mut slots = vec![EMPTY; 2 * self.slots.len()];
        let mask = slots.len() - 1;
        // Closing up the full slots first saves a branch that would be mispredicted half the time.
        let mut count = 0;
        for at in 0..self.slots.len() {
            self.slots[count] = self.slots[at];
            count += usize::from(self.slots[at] != EMPTY);
        }
        for &slot in &self.slots[..count] {
            let mut at = (slot >> 32) as usize & mask;
            while slots[at] != EMPTY {
                at = (at + 1) & mask;
            }
            slots[at] = slot;
        }
        self.slots = slots;
    }
}
