//! A hash table that numbers distinct keys, for grouping and for lookups.

mod buckets;
mod hasher;

use fearless_simd::{Level, dispatch};

use self::buckets::Buckets;
pub use self::hasher::KeyHasher;
use super::{Rows, RowsBuilder};

/// So many keys are looked up together, which keeps what one pass has fetched in the first-level cache for the next.
const CHUNK: usize = 256;

/// With more slots than this, the table is beyond the second-level cache.
const CACHED_SLOTS: usize = 1 << 15;

/// Gives each distinct key a number, from 0 in order of first appearance.
///
/// Keys are looked up a chunk at a time, in short passes without branches, so that many cache misses overlap. One pass
/// guesses each key's number from its hash alone, and the next compares the keys. Only those that fail are then searched
/// for one by one.
pub struct KeyTable {
    /// At most half full before a chunk, which leaves room for it.
    buckets: Buckets,
    keys: RowsBuilder,
    /// By number, for when the table grows.
    hashes: Vec<u32>,
    hasher: KeyHasher,
    /// Whether so many of the latest keys were new that it pays to add them while guessing.
    is_filling: bool,
}

/// Some keys that are being looked up.
struct Chunk<'a> {
    keys: &'a Rows,
    start: usize,
    hashes: &'a [u32],
    numbers: &'a mut [u32],
}

/// Some of the rows of a chunk.
struct Picked {
    rows: [u32; CHUNK],
    count: usize,
}

impl Default for Picked {
    fn default() -> Self {
        Self { rows: [0; CHUNK], count: 0 }
    }
}

impl Picked {
    fn rows(&self) -> impl Iterator<Item = usize> {
        self.rows[..self.count].iter().map(|&row| row as usize)
    }
}

impl KeyTable {
    /// What [`find`](Self::find) gives for an unknown key.
    pub const MISSING: u32 = u32::MAX;

    /// An empty table with room for `capacity` keys, which all have `width` if it is given.
    pub fn new(width: Option<usize>, capacity: usize) -> Self {
        Self {
            buckets: Buckets::new((2 * capacity).next_power_of_two().max(4 * CHUNK)),
            keys: RowsBuilder::new(width, capacity, capacity * width.unwrap_or(0)),
            hashes: Vec::with_capacity(capacity),
            hasher: KeyHasher::default(),
            is_filling: true,
        }
    }

    /// Makes room for keys of so many `bytes` in all, so that their list need not double as they come.
    pub fn reserve_bytes(&mut self, bytes: usize) {
        self.keys.reserve(bytes);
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
        size_of::<u32>() * (self.buckets.slots() + self.hashes.capacity()) + self.keys.memory()
    }

    /// The number of each key; new keys are added.
    pub fn insert(&mut self, keys: &Rows) -> Vec<u32> {
        let mut all = vec![0; keys.len()];
        let (mut hashes, mut picked) = ([0; CHUNK], Picked::default());
        for (numbers, start) in all.chunks_mut(CHUNK).zip((0..).step_by(CHUNK)) {
            if 2 * self.len() > self.buckets.slots() {
                self.buckets = Buckets::new(2 * self.buckets.slots());
                self.buckets.fill_all(&self.hashes);
            }
            let (known, hashes) = (self.len(), &mut hashes[..numbers.len()]);
            self.hasher.hash_into(keys, start, hashes);
            let mut chunk = Chunk { keys, start, hashes, numbers };
            if self.is_filling {
                self.claim(&mut chunk, &mut picked);
            } else {
                self.buckets.guess(chunk.hashes, 0, chunk.numbers);
                self.pick_wrong(&chunk, &mut picked);
                self.find_or_add(&mut chunk, picked.rows());
            }
            self.is_filling = 8 * (self.len() - known) > chunk.numbers.len();
        }
        all
    }

    /// The number of each key, or [`MISSING`](Self::MISSING).
    pub fn find(&self, keys: &Rows) -> Vec<u32> {
        let mut all = vec![Self::MISSING; keys.len()];
        let (mut hashes, mut wrong) = ([0; CHUNK], Picked::default());
        for (numbers, start) in all.chunks_mut(CHUNK).zip((0..).step_by(CHUNK)).filter(|_| !self.is_empty()) {
            let hashes = &mut hashes[..numbers.len()];
            self.hasher.hash_into(keys, start, hashes);
            self.buckets.guess(hashes, Self::MISSING, numbers);
            self.correct(&mut Chunk { keys, start, hashes, numbers }, &mut wrong);
        }
        all
    }

    /// The keys, by number.
    pub fn into_keys(self) -> Rows {
        self.keys.finish()
    }

    /// Numbers the keys of `chunk` as if no two had the same tag. If that hid a new key, starts again one by one.
    fn claim(&mut self, chunk: &mut Chunk<'_>, picked: &mut Picked) {
        let known = self.len();
        picked.count = self.buckets.claim(chunk.hashes, known as u32, chunk.numbers, &mut picked.rows);
        self.hashes.extend(picked.rows().map(|row| chunk.hashes[row]));
        self.keys.extend(chunk.keys, chunk.start, &picked.rows[..picked.count]);
        self.correct(chunk, picked);
        if picked.rows().any(|row| chunk.numbers[row] == Self::MISSING) {
            self.buckets.retract(&self.hashes[known..], known as u32);
            self.hashes.truncate(known);
            self.keys.truncate(known);
            self.find_or_add(chunk, 0..chunk.numbers.len());
        }
    }

    /// Replaces the guesses that are `wrong` with the key's own number, or with `MISSING`.
    fn correct(&self, chunk: &mut Chunk<'_>, wrong: &mut Picked) {
        self.pick_wrong(chunk, wrong);
        dispatch!(Level::new(), simd => {
            for row in wrong.rows() {
                let is_key = |number: u32| self.keys.row(number as usize) == chunk.keys.row(chunk.start + row);
                chunk.numbers[row] = self.buckets.search(simd, chunk.hashes[row], Self::MISSING, is_key).0;
            }
        });
    }

    /// Picks the rows whose number is that of another key. The table may not be empty.
    fn pick_wrong(&self, chunk: &Chunk<'_>, wrong: &mut Picked) {
        #[inline(always)]
        fn pick(numbers: &[u32], last: usize, rows: &mut [u32; CHUNK], agree: impl Fn(usize, usize) -> bool) -> usize {
            let mut count = 0;
            for (row, &number) in numbers.iter().enumerate() {
                if !(agree(row, last.min(number as usize)) | (number == KeyTable::MISSING)) {
                    rows[count % CHUNK] = row as u32;
                    count += 1;
                }
            }
            count
        }
        let (numbers, last, rows) = (&*chunk.numbers, self.len() - 1, &mut wrong.rows);
        let (keys, start, ours) = (chunk.keys, chunk.start, &self.keys);
        if self.buckets.slots() > CACHED_SLOTS {
            ours.prefetch(numbers);
        }
        let uniform = keys.uniform(start..start + numbers.len()).zip(ours.uniform());
        wrong.count = dispatch!(Level::new(), simd => match uniform.filter(|(keys, ours)| keys.width() == ours.width()) {
            Some((keys, ours)) if keys.width() <= 16 => {
                pick(numbers, last, rows, move |row, number| keys.row(row).starts_like::<16, _>(simd, ours.row(number)))
            }
            Some((keys, ours)) => {
                pick(numbers, last, rows, move |row, number| keys.row(row).starts_like::<32, _>(simd, ours.row(number)))
            }
            None => pick(numbers, last, rows, move |row, number| keys.row(start + row).equals(simd, ours.row(number))),
        });
    }

    fn find_or_add(&mut self, chunk: &mut Chunk<'_>, rows: impl Iterator<Item = usize>) {
        dispatch!(Level::new(), simd => {
            for row in rows {
                let (key, hash, next) = (chunk.keys.row(chunk.start + row), chunk.hashes[row], self.len() as u32);
                let (number, place) = self.buckets.search(simd, hash, next, |ours| self.keys.row(ours as usize) == key);
                if number == next {
                    self.buckets.fill(place, hash, number);
                    self.keys.push(key);
                    self.hashes.push(hash);
                }
                chunk.numbers[row] = number;
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use arrow::buffer::OffsetBuffer;

    use super::*;

    /// Keys of one length or of many, which may differ only in trailing zeros, and tables in and beyond the cache.
    #[test]
    fn numbers_keys_as_a_map_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let lengths = [0..=0, 3..=3, 9..=9, 16..=16, 17..=17, 32..=32, 40..=40, 0..=5, 12..=50];
        for (lengths, distinct) in lengths.iter().flat_map(|lengths| [7, 30_000].map(|count| (lengths, count))) {
            let (mut table, mut model) = (KeyTable::new(None, 0), HashMap::new());
            for batch in 0..8 {
                // The first batches have one length in any case, and the last has another.
                let lengths = match batch {
                    0 => *lengths.start()..=*lengths.start(),
                    7 => 2..=2,
                    _ => lengths.clone(),
                };
                let mut key = || {
                    let (number, len) = (random.u32(..distinct).to_le_bytes(), random.usize(lengths.clone()));
                    (0..len).map(|at| if at + 3 < len { 7 } else { number[(at + 3 - len) % 3] }).collect::<Vec<_>>()
                };
                let keys: Vec<_> = (0..distinct.min(5000) + 300).map(|_| key()).collect();
                let rows = Rows::varying(keys.concat().into(), OffsetBuffer::from_lengths(keys.iter().map(Vec::len)));

                let known = keys.iter().map(|key| model.get(key).copied().unwrap_or(KeyTable::MISSING));
                assert!(table.find(&rows).into_iter().eq(known));
                let numbers = keys.into_iter().map(|key| {
                    let next = model.len() as u32;
                    *model.entry(key).or_insert(next)
                });
                assert!(table.insert(&rows).into_iter().eq(numbers));
            }
            let keys = table.into_keys();
            assert_eq!(keys.len(), model.len());
            assert!(model.iter().all(|(key, &number)| keys.row(number as usize).bytes() == key));
        }
    }
}
