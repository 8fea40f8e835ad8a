//! The in-memory sort.
//!
//! Each key is boiled down to the bits in which the keys differ, packed with its index into one
//! word, and the words are radix sorted. A date and an id fit a word between them, so they are sorted
//! in one go; a long shared prefix costs one scan and no bits. Keys whose words tie go round again
//! from where the bits ran out.

use std::ops::Range;

use cursorx_core::internal::Row;

/// Up to this many keys are compared directly.
const INSERTION_SORT: usize = 6;

/// Below this many words, counting buckets costs more than it saves.
const RADIX_SORT: usize = 192;

/// 2,048 counters and as many write streams stay in the first-level cache.
const DIGIT_BITS: u32 = 11;

/// The indices of `count` keys in key order, equal keys by index. No key may be a prefix of another.
pub(super) fn sorted_order<'a>(count: usize, key: impl Fn(usize) -> Row<'a>) -> Vec<u32> {
    let index_bits = usize::BITS - count.leading_zeros();
    let mut sort = Sort { key, index_bits, scratch: vec![0; count], pending: vec![(0..count, 0)] };
    let mut entries: Vec<u64> = (0..count as u64).collect();
    while let Some((range, depth)) = sort.pending.pop() {
        sort.refine(&mut entries[range.clone()], range.start, depth);
    }
    let index_mask = sort.index_mask();
    entries.iter().map(|entry| (entry & index_mask) as u32).collect()
}

struct Sort<K> {
    key: K,
    /// An entry's low bits, which hold its key's index.
    index_bits: u32,
    scratch: Vec<u64>,
    /// Ranges of entries whose keys are known to agree before some byte, and no more.
    pending: Vec<(Range<usize>, usize)>,
}

impl<'a, K: Fn(usize) -> Row<'a>> Sort<K> {
    fn index_mask(&self) -> u64 {
        (1 << self.index_bits) - 1
    }

    /// Sorts `entries`, which start at `offset`, by as much of their keys from `depth` on as fits a word.
    fn refine(&mut self, entries: &mut [u64], offset: usize, depth: usize) {
        if entries.len() <= INSERTION_SORT {
            return self.insertion_sort(entries, depth);
        }
        let (bits, next_depth) = self.pack(entries, depth);
        if !entries.is_sorted() {
            sort_words(entries, &mut self.scratch, u64::BITS, u64::BITS - bits);
        }
        let Some(depth) = next_depth else { return };
        let (mut start, index_bits) = (offset, self.index_bits);
        for tied in entries.chunk_by_mut(|a, b| (a ^ b) >> index_bits == 0) {
            match tied.len() {
                1 => {}
                ..=INSERTION_SORT => self.insertion_sort(tied, depth),
                len => self.pending.push((start..start + len, depth)),
            }
            start += tied.len();
        }
    }

    fn insertion_sort(&self, entries: &mut [u64], depth: usize) {
        let key = |entry: u64| (self.key)((entry & self.index_mask()) as usize);
        for next in 1..entries.len() {
            let (entry, mut at) = (entries[next], next);
            while at > 0 && key(entry).cmp_from(key(entries[at - 1]), depth).is_lt() {
                entries[at] = entries[at - 1];
                at -= 1;
            }
            entries[at] = entry;
        }
    }

    /// Fills the top of each entry with its key's varying bits from `depth` on. Tells how many bits
    /// that is, and the byte to go on from if some did not fit.
    fn pack(&mut self, entries: &mut [u64], mut depth: usize) -> (u32, Option<usize>) {
        let (mask, room) = (self.index_mask(), u64::BITS - self.index_bits);
        let words = &mut self.scratch[..entries.len()];
        entries.iter_mut().for_each(|entry| *entry &= mask);
        let mut used = 0;
        loop {
            let (mut any, mut all, mut longest) = (0, u64::MAX, 0);
            for (word, entry) in words.iter_mut().zip(&*entries) {
                let key = (self.key)((entry & mask) as usize);
                *word = key.word(depth);
                (any, all, longest) = (any | *word, all & *word, longest.max(key.len()));
            }
            let mut varying = any ^ all;
            while varying != 0 {
                let (high, low) = top_stretch(varying);
                let bits = (high - low).min(room - used);
                used += bits;
                if bits > 0 {
                    let (from, to, field) = (high - bits, u64::BITS - used, u64::MAX >> (u64::BITS - bits));
                    entries.iter_mut().zip(&*words).for_each(|(entry, word)| *entry |= (word >> from & field) << to);
                }
                if bits < high - low {
                    return (used, Some(depth + (u64::BITS - (high - bits)) as usize / 8));
                }
                varying &= (1 << low) - 1;
            }
            depth += 8;
            if depth >= longest {
                return (used, None);
            }
        }
    }
}

/// The highest stretch of `varying` with no constant byte inside it, as bit positions `low..high`.
fn top_stretch(varying: u64) -> (u32, u32) {
    let high = u64::BITS - varying.leading_zeros();
    let mut byte = (high - 1) / 8;
    while byte > 0 && varying >> (8 * (byte - 1)) & 0xFF != 0 {
        byte -= 1;
    }
    (high, 8 * byte + (varying >> (8 * byte)).trailing_zeros())
}

/// Sorts words that agree from bit `high` up and are already in order wherever they agree from bit `low` up.
fn sort_words(words: &mut [u64], scratch: &mut [u64], high: u32, low: u32) {
    if words.len() < RADIX_SORT {
        return words.sort_unstable();
    }
    // A few bits more than it takes to tell the words apart; the rest if that saves a second round.
    let digit_bits = words.len().ilog2().min(DIGIT_BITS);
    let passes = if high - low <= 3 * digit_bits { (high - low).div_ceil(digit_bits) } else { 2 };
    let bottom = high.saturating_sub(passes * digit_bits).max(low);
    let digit_bits = (high - bottom).div_ceil(passes.max(1));
    let (mut from, mut to) = (&mut *words, &mut scratch[..]);
    to = &mut to[..from.len()];
    for pass in 0..passes {
        scatter(from, to, bottom + pass * digit_bits, digit_bits);
        (from, to) = (to, from);
    }
    if passes % 2 == 1 {
        to.copy_from_slice(from);
    }
    if bottom > low {
        for tied in words.chunk_by_mut(|a, b| (a ^ b) >> bottom == 0).filter(|tied| tied.len() > 1) {
            sort_words(tied, scratch, bottom, low);
        }
    }
}

/// One stable pass of a radix sort.
fn scatter(from: &[u64], to: &mut [u64], shift: u32, bits: u32) {
    const BUCKETS: usize = 1 << DIGIT_BITS;
    let digit = |word: u64| (word >> shift) as usize & ((1 << bits) - 1) & (BUCKETS - 1);
    let mut places = [0u32; BUCKETS];
    from.iter().for_each(|&word| places[digit(word)] += 1);
    places[..1 << bits].iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
    for &word in from {
        let place = &mut places[digit(word)];
        to[*place as usize] = word;
        *place += 1;
    }
}

#[cfg(test)]
mod tests {
    use arrow::buffer::OffsetBuffer;
    use cursorx_core::internal::Rows;

    use super::*;

    #[test]
    fn agrees_with_a_stable_comparison_sort() {
        for seed in 0..150 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (count, prefix) = (random.usize(..[8, 300, 9000][seed as usize % 3]), vec![b'x'; random.usize(..20)]);
            let (letters, longest) = (random.u8(1..=250), random.usize(1..24));
            let key = |_| {
                let len = random.usize(..=longest);
                prefix.iter().copied().chain((0..len).map(|_| 2 + random.u8(..letters))).chain([1]).collect()
            };
            let keys: Vec<Vec<u8>> = (0..count).map(key).collect();
            let rows = Rows::varying(keys.concat().into(), OffsetBuffer::from_lengths(keys.iter().map(Vec::len)));
            let mut expected: Vec<u32> = (0..count as u32).collect();
            expected.sort_by_key(|&index| &keys[index as usize]);
            assert_eq!(sorted_order(count, |index| rows.row(index)), expected, "seed {seed}");
        }
    }
}
