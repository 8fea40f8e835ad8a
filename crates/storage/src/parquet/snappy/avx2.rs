//! Snappy in two passes with AVX2: the elements of some input are listed, and then carried out sixteen at a time.
//!
//! Read one by one, each tag waits about ten cycles for the one before to say where it is. Here every byte of a 16-byte
//! block is taken for a tag at once, which gives a table of where the next tag would be. Looking that table up in itself
//! three times tells, for each byte, which tags would follow it in the block and where the first after the block would
//! be. Only one look-up for each block then waits for the block before.

use std::arch::x86_64::*;
use std::mem::transmute;
use std::ptr::{read_volatile, with_exposed_provenance};

use super::{Decoder, LONGEST, REPEATS};

const BLOCK: usize = 16;
const VECTOR: usize = 32;

/// So many bytes are listed at a time: few after a rare element, since what was listed beyond one is lost.
const SHORTEST_STRETCH: usize = 128;
const LONGEST_STRETCH: usize = 1024;

/// So many elements are carried out together.
const GROUP: usize = 16;

/// Added to places, so that those past their block have the high bit set, for which a shuffle gives 0.
const BIAS: u8 = 128 - BLOCK as u8;

/// Where the next tag is said to be after a rare element: past any that a usual one leads to.
const NOWHERE: u8 = u8::MAX;

/// For each set of tags within eight bytes, the shuffle that makes four 16-bit lanes of the tags, and four of the two
/// bytes after each.
static TO_LANES: [[u8; BLOCK]; 256] = {
    let mut shuffles = [[0; BLOCK]; 256];
    let mut set = 0;
    while set < 256 {
        let (mut rest, mut at) = (set as u8, 0);
        while rest != 0 && at < BLOCK / 2 {
            let tag = rest.trailing_zeros() as u8;
            shuffles[set][at] = tag;
            shuffles[set][BLOCK / 2 + at] = tag + 1;
            shuffles[set][BLOCK / 2 + at + 1] = tag + 2;
            rest &= rest - 1;
            at += 2;
        }
        set += 1;
    }
    shuffles
};

type List = [u16; LONGEST_STRETCH / 2 + GROUP];

/// The elements of some input, up to a rare one: a long literal, or a copy from far back.
pub(super) struct Elements {
    /// For each byte, if it were a tag: the first tag after its block, and as bits the tags in the block's two halves.
    exits: [u8; LONGEST_STRETCH],
    halves: [[u8; LONGEST_STRETCH]; 2],
    /// Each element's tag, in the low byte, and the two bytes after it.
    tags: List,
    operands: List,
    len: usize,
}

impl Elements {
    /// An empty list, if the processor can fill it.
    pub fn new() -> Option<Self> {
        let is_supported = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt");
        is_supported.then_some(Self { exits: [0; _], halves: [[0; _]; 2], tags: [0; _], operands: [0; _], len: 0 })
    }

    /// Decodes up to shortly before the end of `input` or `out`, or before an element that is rare or damaged.
    pub fn decode(&mut self, decoder: &mut Decoder, input: &[u8], out: &mut [u8]) {
        let mut stretch = SHORTEST_STRETCH;
        // A literal is copied in full vectors, however short it is.
        while let Some(input) = input.get(decoder.read..decoder.read + stretch + LONGEST) {
            // SAFETY: `new` has found the features, and the list is that of `input`.
            let (is_cut, is_done) = unsafe { (self.list(input, stretch), self.carry_out(input, out, decoder)) };
            if is_cut || !is_done {
                return;
            }
            stretch = LONGEST_STRETCH.min(2 * stretch);
        }
    }

    /// Lists the elements that start in the first `stretch` bytes of `input`. True if a rare one follows them.
    #[target_feature(enable = "avx2,popcnt")]
    fn list(&mut self, input: &[u8], stretch: usize) -> bool {
        self.follow_every_byte(&input[..stretch]);
        let (mut place, mut len, mut exit) = (0, 0, 0);
        while place < stretch && exit != NOWHERE {
            let block = place - place % BLOCK;
            let bytes = &input[block..block + BLOCK + BLOCK / 2];
            let at = place % LONGEST_STRETCH;
            for (half, tags) in self.halves.iter().enumerate() {
                let both = _mm_shuffle_epi8(load(&bytes[half * BLOCK / 2..]), load(&TO_LANES[usize::from(tags[at])]));
                // SAFETY: each listed element takes two bytes of the stretch, and the lists have room for a group more.
                unsafe {
                    _mm_storel_epi64(self.tags.as_mut_ptr().add(len).cast(), both);
                    _mm_storel_epi64(self.operands.as_mut_ptr().add(len).cast(), _mm_unpackhi_epi64(both, both));
                }
                len += tags[at].count_ones() as usize;
            }
            exit = self.exits[at];
            place = block.wrapping_sub(BIAS.into()).wrapping_add(exit.into());
        }
        self.len = len - usize::from(exit == NOWHERE);
        exit == NOWHERE
    }

    /// Fills in `exits` and `halves`.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn follow_every_byte(&mut self, input: &[u8]) {
        let bytes = |byte: u8| _mm256_set1_epi8(byte as i8);
        let after_tag = _mm256_add_epi8(_mm256_broadcastsi128_si256(load(&REPEATS[0])), bytes(BIAS + 1));
        let bits = 0x8040_2010_0804_0201_u64 as i64;
        let own_bits = [_mm256_setr_epi64x(bits, 0, bits, 0), _mm256_setr_epi64x(0, bits, 0, bits)];
        for (tags, at) in input.as_chunks::<VECTOR>().0.iter().zip((0..LONGEST_STRETCH).step_by(VECTOR)) {
            // SAFETY: both types are 32 bytes of integers.
            let tags: __m256i = unsafe { transmute(*tags) };
            let kinds = _mm256_and_si256(tags, bytes(3));
            let literal_lens = _mm256_add_epi8(_mm256_and_si256(_mm256_srli_epi16::<2>(tags), bytes(63)), bytes(1));
            let literal_lens = _mm256_and_si256(literal_lens, _mm256_cmpeq_epi8(kinds, bytes(0)));
            let is_rare =
                _mm256_or_si256(_mm256_cmpeq_epi8(kinds, bytes(3)), _mm256_cmpgt_epi8(literal_lens, bytes(60)));
            let mut next = _mm256_or_si256(_mm256_add_epi8(_mm256_add_epi8(after_tag, kinds), literal_lens), is_rare);
            let mut halves = own_bits;
            // After each round, `next` leads over twice as many elements, and a block has at most eight.
            for _ in 0..3 {
                halves = halves.map(|tags| _mm256_or_si256(tags, _mm256_shuffle_epi8(tags, next)));
                next = _mm256_max_epu8(next, _mm256_shuffle_epi8(next, next));
            }
            let [low, high] = &mut self.halves;
            for (table, entries) in [(&mut self.exits, next), (low, halves[0]), (high, halves[1])] {
                // SAFETY: as above.
                table[at..at + VECTOR].copy_from_slice(&unsafe { transmute::<__m256i, [u8; VECTOR]>(entries) });
            }
        }
    }

    /// Carries out whole groups of elements. False if it stopped at one that is damaged or that `out` has no room for.
    ///
    /// # Safety
    /// They must have been listed from `input`, which goes on for [`LONGEST`] bytes after the last tag.
    #[target_feature(enable = "avx2")]
    unsafe fn carry_out(&self, input: &[u8], out: &mut [u8], decoder: &mut Decoder) -> bool {
        let splat = _mm256_set1_epi16;
        let room = out.len().saturating_sub((GROUP + 1) * LONGEST);
        let (mut read, mut written, mut count) = (0, decoder.written, 0);
        for (tags, operands) in self.tags[..self.len].as_chunks().0.iter().zip(self.operands.as_chunks().0) {
            let Group { lens, distances, sizes, is_literal } = Group::of(tags, operands);
            let (ends, input_ends) = (running_sums(lens), running_sums(sizes));
            let starts = _mm256_sub_epi16(ends, lens);
            let reaches = _mm256_adds_epu16(starts, splat(written.min(u16::MAX.into()) as i16));
            // As an unsigned number, a distance of 0 less 1 is out of any reach.
            let is_too_far = is_at_least(_mm256_sub_epi16(distances, splat(1)), reaches);
            if written >= room || any(_mm256_andnot_si256(is_literal, is_too_far)) {
                break;
            }
            let distances = _mm256_andnot_si256(is_literal, distances);
            let overlaps = _mm256_andnot_si256(is_literal, is_at_least(_mm256_sub_epi16(lens, splat(1)), distances));
            let out = out.as_mut_ptr().wrapping_add(written);
            let places = _mm256_blendv_epi8(starts, _mm256_sub_epi16(input_ends, lens), is_literal);
            let sources = addresses(places, distances, is_literal, out, input.as_ptr().wrapping_add(read));
            let copies = Copies { sources, starts: lanes(starts) };
            let is_longer = |len| _mm256_cmpgt_epi16(lens, splat(len));
            // SAFETY: a copy starts within what is written, and a literal just after its tag. No access is longer than
            // `LONGEST`, and `room` leaves that after the group's last byte.
            unsafe {
                if !any(_mm256_or_si256(overlaps, is_longer(8))) {
                    copies.copy::<8>(out);
                } else if !any(_mm256_or_si256(overlaps, is_longer(16))) {
                    copies.copy::<16>(out);
                } else if any(overlaps) {
                    copies.repeat(out, &lanes(_mm256_and_si256(overlaps, distances)));
                } else if any(is_longer(32)) {
                    copies.copy::<LONGEST>(out);
                } else {
                    copies.copy::<32>(out);
                }
            }
            written += usize::from(lanes(ends)[GROUP - 1]);
            read += usize::from(lanes(input_ends)[GROUP - 1]);
            count += 1;
        }
        decoder.read += read;
        decoder.written = written;
        count == self.len / GROUP
    }
}

/// What a group of elements comes to.
struct Copies {
    /// Addresses, in [`SHUFFLED`] order.
    sources: [usize; GROUP],
    /// Places in the group's output.
    starts: [u16; GROUP],
}

impl Copies {
    /// Copies `N` bytes from each source in turn.
    ///
    /// # Safety
    /// There must be so many bytes at each source, and at each start in `out`.
    #[inline(always)]
    unsafe fn copy<const N: usize>(&self, out: *mut u8) {
        for (lane, start) in self.starts.iter().enumerate() {
            // SAFETY: the caller's promise. The volatile reads keep the compiler from extracting lanes, which is slower.
            unsafe {
                let bytes = with_exposed_provenance::<[u8; N]>(read_volatile(&self.sources[SHUFFLED[lane]])).read();
                out.add(read_volatile(start) as usize).cast::<[u8; N]>().write(bytes);
            }
        }
    }

    /// As [`copy`](Self::copy) of [`LONGEST`] bytes, where an element with a period repeats so many bytes of its source.
    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn repeat(&self, out: *mut u8, periods: &[u16; GROUP]) {
        for (lane, &start) in self.starts.iter().enumerate() {
            // SAFETY: as in `copy`.
            unsafe {
                let from = with_exposed_provenance::<__m128i>(self.sources[SHUFFLED[lane]]);
                let to = out.add(start as usize);
                match periods[lane] as usize {
                    0 => to.cast::<[u8; LONGEST]>().write(from.cast::<[u8; LONGEST]>().read()),
                    period @ ..=BLOCK => {
                        let bytes = _mm256_broadcastsi128_si256(from.read_unaligned());
                        let [low, high] = transmute::<[u8; LONGEST], [__m256i; 2]>(REPEATS[period]);
                        let repeated = [_mm256_shuffle_epi8(bytes, low), _mm256_shuffle_epi8(bytes, high)];
                        to.cast::<[__m256i; 2]>().write_unaligned(repeated);
                    }
                    // Each block is written before a later one reads it.
                    _ => (0..LONGEST / BLOCK)
                        .for_each(|at| to.cast::<__m128i>().add(at).write_unaligned(from.add(at).read_unaligned())),
                }
            }
        }
    }
}

struct Group {
    lens: __m256i,
    distances: __m256i,
    /// The bytes that each takes in the input.
    sizes: __m256i,
    is_literal: __m256i,
}

impl Group {
    #[inline]
    #[target_feature(enable = "avx2")]
    fn of(tags: &[u16; GROUP], operands: &[u16; GROUP]) -> Self {
        let splat = _mm256_set1_epi16;
        let bits = |lanes, mask| _mm256_and_si256(lanes, splat(mask));
        // SAFETY: both types are 64 bytes of integers.
        let [tags, operands]: [__m256i; 2] = unsafe { transmute([*tags, *operands]) };
        let (kinds, upper) = (bits(tags, 3), _mm256_srli_epi16::<2>(tags));
        let is_literal = _mm256_cmpeq_epi16(kinds, splat(0));
        // A short copy has three bits of its distance in the tag, and only one byte after it.
        let is_short = _mm256_cmpeq_epi16(kinds, splat(1));
        let short_distances = _mm256_or_si256(bits(operands, 0xff), bits(_mm256_slli_epi16::<3>(tags), 0x700));
        let long_lens = _mm256_add_epi16(bits(upper, 63), splat(1));
        Self {
            lens: _mm256_blendv_epi8(long_lens, _mm256_add_epi16(bits(upper, 7), splat(4)), is_short),
            distances: _mm256_blendv_epi8(operands, short_distances, is_short),
            sizes: _mm256_add_epi16(_mm256_add_epi16(kinds, splat(1)), _mm256_and_si256(long_lens, is_literal)),
            is_literal,
        }
    }
}

/// Whether any lane of a mask is set.
#[inline]
#[target_feature(enable = "avx2")]
fn any(mask: __m256i) -> bool {
    _mm256_movemask_epi8(mask) != 0
}

/// Compares as unsigned numbers.
#[inline]
#[target_feature(enable = "avx2")]
fn is_at_least(lanes: __m256i, least: __m256i) -> __m256i {
    _mm256_cmpeq_epi16(_mm256_max_epu16(lanes, least), lanes)
}

#[inline]
#[target_feature(enable = "avx2")]
fn running_sums(mut sums: __m256i) -> __m256i {
    sums = _mm256_add_epi16(sums, _mm256_slli_si256::<2>(sums));
    sums = _mm256_add_epi16(sums, _mm256_slli_si256::<4>(sums));
    sums = _mm256_add_epi16(sums, _mm256_slli_si256::<8>(sums));
    let total = _mm_shuffle_epi8(_mm256_castsi256_si128(sums), _mm_set1_epi16(0x0f0e));
    _mm256_add_epi16(sums, _mm256_set_m128i(total, _mm_setzero_si128()))
}

/// For a literal, its place in `input`; for a copy, its place in `out` less its distance. In [`SHUFFLED`] order.
#[inline]
#[target_feature(enable = "avx2")]
fn addresses(
    places: __m256i,
    distances: __m256i,
    is_literal: __m256i,
    out: *mut u8,
    input: *const u8,
) -> [usize; GROUP] {
    // Offsets count from so far before either, which keeps them positive.
    const BEFORE: i64 = 1 << 16;
    let [out, input] =
        [out.cast_const(), input].map(|start| _mm256_set1_epi64x(start.expose_provenance() as i64 - BEFORE));
    let (zero, before) = (_mm256_setzero_si256(), _mm256_set1_epi16(1));
    let quarter = |offsets, is_literal| _mm256_add_epi64(_mm256_blendv_epi8(out, input, is_literal), offsets);
    let half = |widen: &dyn Fn(__m256i, __m256i) -> __m256i| {
        let offsets = _mm256_sub_epi32(widen(places, before), widen(distances, zero));
        let is_literal = widen(is_literal, is_literal);
        [
            quarter(_mm256_unpacklo_epi32(offsets, zero), _mm256_unpacklo_epi32(is_literal, is_literal)),
            quarter(_mm256_unpackhi_epi32(offsets, zero), _mm256_unpackhi_epi32(is_literal, is_literal)),
        ]
    };
    let halves =
        [half(&|low, high| _mm256_unpacklo_epi16(low, high)), half(&|low, high| _mm256_unpackhi_epi16(low, high))];
    // SAFETY: both types are 128 bytes of integers.
    unsafe { transmute(halves) }
}

/// Where widening within the halves of a vector leaves each lane.
const SHUFFLED: [usize; GROUP] = [0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15];

/// The first block of `bytes`.
#[inline(always)]
fn load(bytes: &[u8]) -> __m128i {
    // SAFETY: the slice is as long as the vector, and SSE2 is part of x86-64.
    unsafe { _mm_loadu_si128(bytes[..BLOCK].as_ptr().cast()) }
}

#[inline(always)]
fn lanes(vector: __m256i) -> [u16; GROUP] {
    // SAFETY: both types are 32 bytes of integers.
    unsafe { transmute(vector) }
}
