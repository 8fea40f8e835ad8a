//! Looking many values up by their places, which is what most of the time of decoding goes to.
//!
//! With AVX-512, a look-up within 128 bytes is one instruction for sixteen places. Elsewhere such shuffles cost more
//! than they save, and the plain loops serve.

use arrow::buffer::BooleanBuffer;
use cursorx_core::internal::gather;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64, u32x16};

const LANES: usize = 16;

/// So many flags are looked up with shuffles. Each 1,024 take one.
const SHUFFLED_FLAGS: usize = 4096;

/// So many flags fit two words, which a vector shifts by its places.
const SHIFTED_FLAGS: usize = 64;

fn has_shuffles() -> bool {
    Level::new().as_avx512().is_some()
}

/// The `values` at some ascending `places`, where the first value has the place `first`.
pub(super) fn pick(values: &[u32], places: &[u32], first: u32) -> Vec<u32> {
    let value = move |place: u32| values[(place - first) as usize];
    if is_nearly_all(places.len(), values.len()) {
        return pick_stretches(values, places, first);
    } else if !has_shuffles() || 4 * places.len() < values.len() {
        return gather(places, value);
    }
    let (groups, rest) = places.as_chunks::<LANES>();
    let mut picked = vec![[0; LANES]; groups.len() + 1];
    dispatch!(Level::new(), simd => {
        for (picked, group) in picked.iter_mut().zip(groups) {
            let window = values[(group[0] - first) as usize..].first_chunk::<{ 4 * LANES }>();
            *picked = match window.filter(|window| group[LANES - 1] - group[0] < window.len() as u32) {
                Some(window) => {
                    let offsets = u32x16::from_slice(simd, group) - group[0];
                    let near = shuffle(simd, &window[..2 * LANES], offsets);
                    let far = shuffle(simd, &window[2 * LANES..], offsets);
                    offsets.simd_lt(2 * LANES as u32).select(near, far).to_array()
                }
                None => group.map(value),
            };
        }
    });
    let mut picked = picked.into_flattened();
    picked.truncate(groups.len() * LANES);
    picked.extend(rest.iter().map(|&place| value(place)));
    picked
}

/// Whether so many of `all` rows mostly lie in long stretches.
pub(super) fn is_nearly_all(some: usize, all: usize) -> bool {
    some > all - all / 32
}

/// As [`pick`], copying eight values at once wherever their places follow one another.
fn pick_stretches(values: &[u32], places: &[u32], first: u32) -> Vec<u32> {
    let value = move |place: u32| values[(place - first) as usize];
    let (groups, rest) = places.as_chunks::<8>();
    let group = |places: &[u32; 8]| match values[(places[0] - first) as usize..].first_chunk() {
        Some(&stretch) if places[7] - places[0] == 7 => stretch,
        _ => places.map(value),
    };
    let mut picked = Vec::with_capacity(groups.len() + 1);
    picked.extend(groups.iter().map(group));
    let mut picked = picked.into_flattened();
    picked.extend(rest.iter().map(|&place| value(place)));
    picked
}

/// The entries of a `table` of 32 at these `places`, of which only the lowest five bits count.
#[inline(always)]
fn shuffle<S: Simd>(simd: S, table: &[u32], places: u32x16<S>) -> u32x16<S> {
    let bytes: u8x64<S> = ((places & 31) * 0x0404_0404 + 0x0302_0100).bitcast();
    let low: u8x64<S> = u32x16::from_slice(simd, &table[..LANES]).bitcast();
    let high: u8x64<S> = u32x16::from_slice(simd, &table[LANES..]).bitcast();
    low.concat_swizzle_dyn(high, bytes).bitcast()
}

/// Of each of `words`, the bit at the lowest five bits of its place.
#[inline(always)]
fn bits_at<S: Simd>(words: u32x16<S>, places: u32x16<S>) -> u64 {
    (words >> (places & 31) & 1).simd_eq(1).to_bitmask()
}

/// Flags to be looked up by their places.
pub(super) struct Flags {
    /// Filled up to a power of two, so that a mask can stand in for the check of a place.
    flags: Vec<bool>,
    len: usize,
    /// The same as bits, if they are few enough to be shuffled.
    words: Vec<[u32; 2 * LANES]>,
}

impl Flags {
    pub fn new(mut flags: Vec<bool>) -> Self {
        let (len, mut words) = (flags.len(), Vec::new());
        if len <= if has_shuffles() { SHUFFLED_FLAGS } else { SHIFTED_FLAGS } {
            words.resize(len.div_ceil(1024), [0; _]);
            let set = flags.iter().enumerate().filter(|(_, flag)| **flag);
            set.for_each(|(place, _)| words.as_flattened_mut()[place / 32] |= 1 << (place % 32));
        }
        flags.resize(len.next_power_of_two(), false);
        Self { flags, len, words }
    }

    pub fn as_slice(&self) -> &[bool] {
        &self.flags[..self.len]
    }

    /// The flag at each of the `places`.
    pub fn look_up(&self, places: &[u32]) -> BooleanBuffer {
        let mask = self.flags.len() - 1;
        let flags = &self.flags[..=mask];
        let add = move |bits: u32, &place: &u32| 2 * bits + u32::from(flags[place as usize & mask]);
        let (groups, rest) = places.as_chunks::<LANES>();
        let mut found = vec![rest.iter().rfold(0, add) as u16; groups.len() + 1];
        let pairs = found.iter_mut().zip(groups);
        match self.words.split_first() {
            None => pairs.for_each(|(found, group)| *found = group.iter().rfold(0, add) as u16),
            Some((first, others)) => dispatch!(Level::new(), simd => {
                if self.len <= SHIFTED_FLAGS {
                    let (low, high) = (u32x16::splat(simd, first[0]), u32x16::splat(simd, first[1]));
                    for (found, group) in pairs {
                        let places = u32x16::from_slice(simd, group);
                        *found = bits_at((places >> 5).simd_eq(0).select(low, high), places) as u16;
                    }
                } else {
                    for (found, group) in pairs {
                        let places = u32x16::from_slice(simd, group);
                        let mut words = shuffle(simd, first, places >> 5);
                        for (table, start) in others.iter().zip((1024..).step_by(1024)) {
                            words = places.simd_lt(start).select(words, shuffle(simd, table, places >> 5));
                        }
                        *found = bits_at(words, places) as u16;
                    }
                }
            }),
        }
        BooleanBuffer::new(arrow::buffer::Buffer::from_vec(found), 0, places.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vectors_find_what_indexing_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        for (len, percent) in
            [1, 40, 64, 70, 1024, 3000, 5000].into_iter().flat_map(|len| [2, 30, 95, 99].map(|percent| (len, percent)))
        {
            let flags: Vec<_> = (0..len).map(|_| random.u8(..100) < percent).collect();
            let places: Vec<_> = (0..len).filter(|&place| flags[place as usize]).collect();

            let values: Vec<_> = (0..len).map(|_| random.u32(..len)).collect();
            let shifted: Vec<_> = places.iter().map(|place| place + 7).collect();
            assert!(pick(&values, &shifted, 7).into_iter().eq(places.iter().map(|&place| values[place as usize])));

            let found = Flags::new(flags.clone()).look_up(&values);
            assert!(found.iter().eq(values.iter().map(|&place| flags[place as usize])));
        }
    }
}
