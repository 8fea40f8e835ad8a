//! Snappy in two passes with vectors: the elements of some input are listed, and then carried out sixteen at a time.
//!
//! Read one by one, each tag waits about ten cycles for the one before to say where it is. Here every byte of a 64-byte
//! block is taken for a tag at once, which gives a table of where the next tag would be. Looking that table up in
//! itself gives the tag after two elements, then after four, and so on. Those tables lead from the block's first true
//! tag to all the others, and only one look-up for each block waits for the block before.

use std::arch::x86_64::*;
use std::mem::transmute;
use std::ptr::{read_volatile, with_exposed_provenance};

use super::{Decoder, LONGEST, REPEATS};

const BLOCK: usize = 64;

/// The most elements that start in a block, since each takes two bytes.
const BLOCK_ELEMENTS: usize = BLOCK / 2;

/// So many blocks are listed at a time. Their list stays in the first-level cache.
const BLOCKS: usize = 32;

/// So many elements are carried out together.
const GROUP: usize = 16;

/// For the jumps over 1, 2, 4, 8 and 16 elements: the bytes of the two-byte lanes whose number has that bit.
const JUMP_TAKERS: [u64; 5] =
    [0xcccc_cccc_cccc_cccc, 0xf0f0_f0f0_f0f0_f0f0, 0xff00_ff00_ff00_ff00, 0xffff_0000_ffff_0000, 0xffff_ffff_0000_0000];

/// Where the next tag is said to be after a rare element: past any that a usual one leads to.
const NOWHERE: u8 = 128;

type List = [u16; BLOCKS * BLOCK_ELEMENTS + GROUP];

/// The elements of some input, up to a rare one: a long literal, or a copy from far back.
pub(super) struct Elements {
    len: usize,
    /// Where each starts in that input, and then where the last ends.
    places: List,
    /// Each one's tag, in the low byte, and the two bytes after the tag.
    tags: List,
    operands: List,
}

impl Elements {
    /// An empty list, if the processor can fill it.
    pub fn new() -> Option<Self> {
        let none = [0; _];
        (is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vbmi")).then_some(Self {
            len: 0,
            places: none,
            tags: none,
            operands: none,
        })
    }

    /// Decodes up to shortly before the end of `input` or `out`, or before an element that is rare or damaged.
    pub fn decode(&mut self, decoder: &mut Decoder, input: &[u8], out: &mut [u8]) {
        while input.len() - decoder.read >= 2 * BLOCK {
            let input = &input[decoder.read..];
            // SAFETY: `new` has found the features, and the list is that of `input`.
            let (is_cut, done) = unsafe { (self.list(input), self.carry_out(input, out, &mut decoder.written)) };
            decoder.read += usize::from(self.places[done]);
            if is_cut || done < self.len {
                return;
            }
        }
    }

    /// Lists the elements that start in the first blocks of `input`, but not in its last. True if a rare one follows.
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi,popcnt")]
    fn list(&mut self, input: &[u8]) -> bool {
        let bytes = |byte: u8| _mm512_set1_epi8(byte as i8);
        let words = |word: usize| _mm512_set1_epi16(word as i16);
        let here = load(&REPEATS[0]);
        // The place of the block's first tag, in every byte. Look-ups ignore that it is 64 too high.
        let mut entry = bytes(0);
        let mut len = 0;
        let mut end = 0;
        for (index, [block, following]) in input.as_chunks().0.array_windows().take(BLOCKS).enumerate() {
            let block = load(block);
            let kinds = _mm512_and_si512(block, bytes(3));
            let upper = _mm512_and_si512(_mm512_srli_epi16::<2>(block), bytes(63));
            let is_literal = _mm512_testn_epi8_mask(block, bytes(3));
            let sizes = _mm512_mask_add_epi8(_mm512_add_epi8(kinds, bytes(1)), is_literal, upper, bytes(2));
            let is_rare = _mm512_cmpeq_epi8_mask(kinds, bytes(3)) | _mm512_cmpge_epu8_mask(sizes, bytes(62));
            let next = _mm512_mask_mov_epi8(_mm512_add_epi8(here, sizes), is_rare, bytes(NOWHERE));
            // The block's last tag leads to itself.
            let step = _mm512_mask_mov_epi8(next, _mm512_cmpge_epu8_mask(next, bytes(BLOCK as u8)), here);

            let mut places = _mm512_and_si512(entry, bytes(63));
            let mut jump = step;
            for takers in JUMP_TAKERS {
                places = _mm512_mask_permutexvar_epi8(places, takers, places, jump);
                jump = _mm512_permutexvar_epi8(jump, jump);
            }
            entry = _mm512_permutexvar_epi8(entry, _mm512_permutexvar_epi8(jump, next));

            let operands = _mm512_permutex2var_epi8(block, _mm512_add_epi8(places, words(0x0201)), load(following));
            store(&mut self.operands[len..], operands);
            store(&mut self.tags[len..], _mm512_permutexvar_epi8(places, block));
            store(&mut self.places[len..], _mm512_add_epi16(_mm512_srli_epi16::<8>(places), words(index * BLOCK)));
            len += 1 + _mm512_cmpneq_epi16_mask(_mm512_permutexvar_epi8(places, step), places).count_ones() as usize;

            let exit = _mm512_cvtsi512_si32(entry) as u8;
            if exit == NOWHERE {
                self.len = len - 1;
                return true;
            }
            end = index * BLOCK + usize::from(exit);
        }
        self.places[len] = end as u16;
        self.len = len;
        false
    }

    /// Carries out groups of elements while they are sound and `out` has room, and tells how many elements that were.
    ///
    /// # Safety
    /// They must have been listed from `input`.
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
    unsafe fn carry_out(&self, input: &[u8], out: &mut [u8], written: &mut usize) -> usize {
        let splat = _mm512_set1_epi32;
        let room = out.len().min(i32::MAX as usize).saturating_sub((GROUP + 1) * LONGEST);
        let out = out.as_mut_ptr();
        let mut at = *written;
        let mut done = 0;
        while done < self.len && at < room {
            let count = GROUP.min(self.len - done);
            let Group { lens, distances, is_copy } = self.group(done, count);
            let ends = _mm512_add_epi32(running_sums(lens), splat(at as i32));
            let starts = _mm512_sub_epi32(ends, lens);
            // As an unsigned number, one less than a distance of 0 is too far too.
            if _mm512_mask_cmpge_epu32_mask(is_copy, _mm512_sub_epi32(distances, splat(1)), starts) != 0 {
                break;
            }
            let is_element = _mm512_test_epi32_mask(lens, lens);
            let literals = _mm512_maskz_add_epi32(is_element, widen(&self.places[done..]), splat(1));
            let sources = addresses(_mm512_mask_sub_epi32(literals, is_copy, starts, distances), is_copy, out, input);
            let overlaps = _mm512_mask_cmplt_epu32_mask(is_copy, distances, lens);
            // SAFETY: a copy starts within what is written, and a literal at most at the start of the block after its
            // own. A lane without an element copies the start of the input to where the next element will write.
            // No access is longer than a block, and `room` leaves that after the group's last byte.
            unsafe {
                if overlaps != 0 {
                    repeat(&sources, out, &lanes(starts), &lanes(_mm512_maskz_mov_epi32(overlaps, distances)));
                } else if _mm512_cmpgt_epu32_mask(lens, splat(32)) != 0 {
                    copy::<LONGEST>(&sources, out, &lanes(starts));
                } else if _mm512_cmpgt_epu32_mask(lens, splat(16)) != 0 {
                    copy::<32>(&sources, out, &lanes(starts));
                } else {
                    copy::<16>(&sources, out, &lanes(starts));
                }
            }
            at = lanes(ends)[GROUP - 1] as usize;
            done += count;
        }
        *written = at;
        done
    }

    /// So many elements from the `first` on. The other lanes are literals of no length.
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn group(&self, first: usize, count: usize) -> Group {
        let splat = _mm512_set1_epi32;
        let bits = |lanes, mask| _mm512_and_si512(lanes, splat(mask));
        let is_element = ((1u32 << count) - 1) as u16;
        let tags = widen(&self.tags[first..]);
        let operands = widen(&self.operands[first..]);
        let upper = _mm512_srli_epi32::<2>(tags);
        // A short copy has three bits of its distance in the tag, and only one byte after it.
        let is_short = _mm512_mask_test_epi32_mask(is_element, tags, splat(1));
        let high_bits = bits(_mm512_slli_epi32::<3>(tags), 0x700);
        let lens = _mm512_maskz_add_epi32(is_element, bits(upper, 63), splat(1));
        Group {
            lens: _mm512_mask_add_epi32(lens, is_short, bits(upper, 7), splat(4)),
            distances: _mm512_mask_or_epi32(operands, is_short, bits(operands, 0xff), high_bits),
            is_copy: _mm512_mask_test_epi32_mask(is_element, tags, splat(3)),
        }
    }
}

struct Group {
    lens: __m512i,
    distances: __m512i,
    is_copy: u16,
}

#[inline]
#[target_feature(enable = "avx512f")]
fn running_sums(mut sums: __m512i) -> __m512i {
    let zero = _mm512_setzero_si512();
    sums = _mm512_add_epi32(sums, _mm512_alignr_epi32::<15>(sums, zero));
    sums = _mm512_add_epi32(sums, _mm512_alignr_epi32::<14>(sums, zero));
    sums = _mm512_add_epi32(sums, _mm512_alignr_epi32::<12>(sums, zero));
    _mm512_add_epi32(sums, _mm512_alignr_epi32::<8>(sums, zero))
}

/// Each of the `offsets` from `out` if it is that of a copy, and otherwise from `input`.
#[inline]
#[target_feature(enable = "avx512f")]
fn addresses(offsets: __m512i, is_copy: u16, out: *mut u8, input: &[u8]) -> [usize; GROUP] {
    let out = _mm512_set1_epi64(out.expose_provenance() as i64);
    let input = _mm512_set1_epi64(input.as_ptr().expose_provenance() as i64);
    let half =
        |offsets, is_copy| _mm512_add_epi64(_mm512_mask_mov_epi64(input, is_copy, out), _mm512_cvtepu32_epi64(offsets));
    let low = half(_mm512_castsi512_si256(offsets), is_copy as u8);
    let high = half(_mm512_extracti64x4_epi64::<1>(offsets), (is_copy >> 8) as u8);
    // SAFETY: both types are 128 bytes of integers.
    unsafe { transmute([low, high]) }
}

/// Copies `N` bytes from each of the `sources` in turn, to its start in `out`.
///
/// # Safety
/// There must be so many bytes at each of those places.
#[inline]
#[target_feature(enable = "avx512f")]
unsafe fn copy<const N: usize>(sources: &[usize; GROUP], out: *mut u8, starts: &[u32; GROUP]) {
    for (source, start) in sources.iter().zip(starts) {
        // SAFETY: the caller's promise. The volatile reads keep the compiler from extracting lanes, which is slower.
        unsafe {
            let bytes = with_exposed_provenance::<[u8; N]>(read_volatile(source)).read();
            out.add(read_volatile(start) as usize).cast::<[u8; N]>().write(bytes);
        }
    }
}

/// As [`copy`] of [`LONGEST`] bytes, where an element with a period repeats so many bytes of its source.
#[inline]
#[target_feature(enable = "avx512f,avx512vbmi")]
unsafe fn repeat(sources: &[usize; GROUP], out: *mut u8, starts: &[u32; GROUP], periods: &[u32; GROUP]) {
    for ((source, start), period) in sources.iter().zip(starts).zip(periods) {
        // SAFETY: as in `copy`.
        unsafe {
            let bytes = _mm512_loadu_si512(with_exposed_provenance(read_volatile(source)));
            let repeated = _mm512_permutexvar_epi8(load(&REPEATS[read_volatile(period) as usize % LONGEST]), bytes);
            _mm512_storeu_si512(out.add(read_volatile(start) as usize).cast(), repeated);
        }
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn load(bytes: &[u8; BLOCK]) -> __m512i {
    // SAFETY: they are as long as a vector.
    unsafe { _mm512_loadu_si512(bytes.as_ptr().cast()) }
}

/// The first entries of `list`, in lanes of four bytes.
#[inline]
#[target_feature(enable = "avx512f")]
fn widen(list: &[u16]) -> __m512i {
    // SAFETY: the slice is as long as half a vector.
    _mm512_cvtepu16_epi32(unsafe { _mm256_loadu_si256(list[..GROUP].as_ptr().cast()) })
}

#[inline]
#[target_feature(enable = "avx512f")]
fn store(list: &mut [u16], lanes: __m512i) {
    // SAFETY: the slice is as long as a vector.
    unsafe { _mm512_storeu_si512(list[..BLOCK_ELEMENTS].as_mut_ptr().cast(), lanes) }
}

#[inline(always)]
fn lanes(vector: __m512i) -> [u32; GROUP] {
    // SAFETY: both types are 64 bytes of integers.
    unsafe { transmute(vector) }
}
