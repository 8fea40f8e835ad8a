//! The slots of a hash table, searched eight at a time.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u32x8};

use crate::encoding::prefetch;

const LANES: usize = 8;

/// Not zero: pages of zeros that are read before they are written fault twice, and the second time stop every core.
const EMPTY: u32 = u32::MAX;

/// A bucket is asked for so many keys before it is searched.
const LOOKAHEAD: usize = 16;

/// Filled from its first slot on. It lies within one cache line.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Bucket([u32; LANES]);

/// Maps hashes to the numbers of keys, which must be less than the number of slots less one.
///
/// A slot holds a number in its low bits, and in those that are left the same bits of the key's hash: its *tag*. The low
/// bits of the hash pick the bucket, and what does not fit there goes on to the next.
pub(super) struct Buckets(Vec<Bucket>);

/// A slot: its bucket, and its place there.
pub(super) type Place = (usize, usize);

impl Buckets {
    /// With so many `slots`, a power of two.
    pub fn new(slots: usize) -> Self {
        assert!(u32::try_from(slots - 1).is_ok(), "a table's numbers have 32 bits");
        Self(vec![Bucket([EMPTY; LANES]); slots / LANES])
    }

    pub fn slots(&self) -> usize {
        self.0.len() * LANES
    }

    /// Sets each of `numbers` to the first with the tag of its hash, or else to `if_absent`.
    pub fn guess(&self, hashes: &[u32], if_absent: u32, numbers: &mut [u32]) {
        let buckets = &self.0[..];
        dispatch!(Level::new(), simd => {
            let buckets = with_first_asked_for(buckets, hashes);
            for (row, (&hash, number)) in hashes.iter().zip(numbers).enumerate() {
                ask_for(buckets, hashes, row + LOOKAHEAD);
                *number = search(simd, buckets, hash, if_absent, |_| true).0;
            }
        });
    }

    /// As [`guess`](Self::guess), but a hash that is absent is added, with the numbers from `next` on. Those rows are
    /// put in `firsts`, which is as long as `hashes`. Gives how many they are.
    ///
    /// The slot is written whether the hash is new or not, so there is no branch to mispredict.
    pub fn claim(&mut self, hashes: &[u32], next: u32, numbers: &mut [u32], firsts: &mut [u32]) -> usize {
        let buckets = &mut self.0[..];
        dispatch!(Level::new(), simd => {
            let (buckets, firsts, mut count) = (&mut *buckets, &mut *firsts, 0);
            with_first_asked_for(buckets, hashes);
            for (row, (&hash, own)) in hashes.iter().zip(numbers).enumerate() {
                ask_for(buckets, hashes, row + LOOKAHEAD);
                let (number, place) = search(simd, buckets, hash, next + count, |_| true);
                fill(buckets, place, hash, number);
                firsts[count as usize] = row as u32;
                count += u32::from(number == next + count);
                *own = number;
            }
            count as usize
        })
    }

    /// The first slot with the tag of `hash` whose number `is_wanted`, or else an empty one and the number `if_absent`.
    #[inline(always)]
    pub fn search<S: Simd>(&self, simd: S, hash: u32, if_absent: u32, is_wanted: impl Fn(u32) -> bool) -> (u32, Place) {
        search(simd, &self.0, hash, if_absent, |number| number == if_absent || is_wanted(number))
    }

    #[inline(always)]
    pub fn fill(&mut self, place: Place, hash: u32, number: u32) {
        fill(&mut self.0, place, hash, number);
    }

    /// Adds distinct keys with these `hashes`, numbered from 0.
    pub fn fill_all(&mut self, hashes: &[u32]) {
        dispatch!(Level::new(), simd => {
            for (&hash, number) in hashes.iter().zip(0..) {
                ask_for(&self.0, hashes, number as usize + LOOKAHEAD);
                self.fill(self.search(simd, hash, number, |_| false).1, hash, number);
            }
        });
    }

    /// Takes out the latest keys, which have these `hashes` and the numbers from `first` on.
    pub fn retract(&mut self, hashes: &[u32], first: u32) {
        dispatch!(Level::new(), simd => {
            // Backwards, so that no gap opens before a slot that is still to be found.
            for (at, &hash) in hashes.iter().enumerate().rev() {
                let (_, (bucket, lane)) = self.search(simd, hash, EMPTY, |number| number == first + at as u32);
                self.0[bucket].0[lane] = EMPTY;
            }
        });
    }
}

#[inline(always)]
fn number_mask(buckets: &[Bucket]) -> u32 {
    (buckets.len() * LANES - 1) as u32
}

#[inline(always)]
fn with_first_asked_for<'a>(buckets: &'a [Bucket], hashes: &[u32]) -> &'a [Bucket] {
    assert!(!buckets.is_empty());
    (0..LOOKAHEAD).for_each(|row| ask_for(buckets, hashes, row));
    buckets
}

#[inline(always)]
fn ask_for(buckets: &[Bucket], hashes: &[u32], row: usize) {
    if let Some(&hash) = hashes.get(row) {
        prefetch(buckets.as_ptr().wrapping_add(hash as usize & (buckets.len() - 1)));
    }
}

#[inline(always)]
fn fill(buckets: &mut [Bucket], (bucket, lane): Place, hash: u32, number: u32) {
    buckets[bucket].0[lane] = hash & !number_mask(buckets) | number;
}

/// The first slot that is empty or has the tag of `hash`, and whose number `is_wanted`. An empty one has `if_empty`.
#[inline(always)]
fn search<S: Simd>(
    simd: S,
    buckets: &[Bucket],
    hash: u32,
    if_empty: u32,
    is_wanted: impl Fn(u32) -> bool,
) -> (u32, Place) {
    let (mask, mut bucket) = (number_mask(buckets), hash as usize);
    loop {
        bucket &= buckets.len() - 1;
        let slots = &buckets[bucket].0;
        let all = u32x8::from_slice(simd, slots);
        let mut lanes = ((all | mask).simd_eq(u32x8::splat(simd, hash) | mask) | all.simd_eq(EMPTY)).to_bitmask();
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize % LANES;
            let number = select_unpredictable(slots[lane] == EMPTY, if_empty, slots[lane] & mask);
            if is_wanted(number) {
                return (number, (bucket, lane));
            }
            lanes &= lanes - 1;
        }
        bucket += 1;
    }
}
