//! Hashing keys.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use crate::encoding::{PADDING, Row, Rows};

/// Hashes keys, in a way of its own.
pub struct KeyHasher {
    /// For short keys, which are hashed as whole words.
    seeds: [[u64; 2]; PADDING / 16],
    long: RandomState,
}

impl Default for KeyHasher {
    fn default() -> Self {
        let long = RandomState::default();
        Self { seeds: std::array::from_fn(|chunk| [0, 1].map(|half| long.hash_one(2 * chunk + half))), long }
    }
}

impl KeyHasher {
    /// Sets the `hashes` of as many `keys`, from the one at `start` on.
    pub fn hash_into(&self, keys: &Rows, start: usize, hashes: &mut [u32]) {
        match keys.uniform(start..start + hashes.len()) {
            Some(keys) if keys.width() <= 16 => {
                hashes
                    .iter_mut()
                    .enumerate()
                    .for_each(|(row, hash)| *hash = self.of_chunks([keys.row(row).chunk(0), 0]));
            }
            Some(keys) => hashes.iter_mut().enumerate().for_each(|(row, hash)| *hash = self.hash(keys.row(row))),
            None => hashes.iter_mut().zip(start..).for_each(|(hash, row)| *hash = self.hash(keys.row(row))),
        }
    }

    /// The hash of `key`.
    #[inline(always)]
    pub fn hash(&self, key: Row<'_>) -> u32 {
        match key.len() {
            ..=PADDING => self.of_chunks([key.chunk(0), key.chunk(1)]),
            _ => mix(self.long.hash_one(key.bytes())),
        }
    }

    #[inline(always)]
    fn of_chunks(&self, chunks: [u128; PADDING / 16]) -> u32 {
        let folded = |at: usize| {
            let (chunk, [low, high]) = (chunks[at], self.seeds[at]);
            let product = u128::from(chunk as u64 ^ low) * u128::from((chunk >> 64) as u64 ^ high);
            product as u64 ^ (product >> 64) as u64
        };
        mix(folded(0) ^ folded(1))
    }
}

#[inline(always)]
fn mix(hash: u64) -> u32 {
    (hash.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32
}
