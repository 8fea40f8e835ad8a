//! Snappy decompression that can stop and resume, so that a page is decompressed a window at a time, and only as far
//! as it is read.
//!
//! A stream is a series of elements: a tag byte, and then either literal bytes or the distance back to bytes to repeat.
//! Which of the two comes next is unpredictable, so the main loop treats both as a copy of a fixed size from a selected
//! address, and branches only for the rare elements. The `snap` crate is its plain twin.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod compress;

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

pub(super) use self::compress::Compressor;

/// The most bytes that a copy yields, and that any element but a long literal does.
const LONGEST: usize = 64;

/// How far past its goal the output may be written.
pub(super) const SLACK: usize = LONGEST;

/// How far back the usual compressors refer, since they compress blocks of this size one by one.
pub(super) const HISTORY: usize = 64 << 10;

/// So many elements are decoded alone in search of [similar integers](Decoder::similar_integers).
const PATIENCE: usize = 8;

/// The three bytes that say: copy from 4 to 7 bytes, those that are `kept`, from eight back, and then take the rest of
/// eight literally.
fn pair_head(kept: usize) -> u64 {
    ((kept - 4) << 2 | 1 | 8 << 8 | (7 - kept) << 18) as u64
}

/// A copy from before the start of the output.
#[derive(Debug)]
pub(super) struct OutOfReach;

/// How far decompression has come. The caller may move the bytes, if it moves these positions with them.
#[derive(Default)]
pub(super) struct Decoder {
    pub read: usize,
    pub written: usize,
    /// What is left of a literal that has been copied in part.
    literal_left: usize,
}

/// What a tag says, for the main loop.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
struct Tag {
    /// The bits of the distance among the two bytes after the tag.
    distance_mask: u16,
    /// The bits of the distance that the tag holds. A literal has its length here, so that it passes the test for
    /// overlap; a rare element has 0, so that it fails.
    distance: u16,
    len: u16,
}

static TAGS: [Tag; 256] = {
    let mut tags = [Tag { distance_mask: 0, distance: 0, len: 1 }; 256];
    let mut tag = 0;
    while tag < 256 {
        let len = (tag >> 2) + 1;
        match tag & 3 {
            0 if len <= 60 => tags[tag as usize] = Tag { distance_mask: 0, distance: len, len },
            1 => tags[tag as usize] = Tag { distance_mask: 0xff, distance: tag >> 5 << 8, len: (tag >> 2 & 7) + 4 },
            2 => tags[tag as usize] = Tag { distance_mask: 0xffff, distance: 0, len },
            _ => {}
        }
        tag += 1;
    }
    tags
};

/// For each period, the shuffle that repeats so many bytes. That for 0 repeats none.
static REPEATS: [[u8; LONGEST]; LONGEST] = {
    let mut repeats = [[0; LONGEST]; LONGEST];
    let mut at = 0;
    while at < LONGEST * LONGEST {
        let period = if at < LONGEST { LONGEST } else { at / LONGEST };
        repeats[at / LONGEST][at % LONGEST] = (at % LONGEST % period) as u8;
        at += 1;
    }
    repeats
};

impl Decoder {
    /// Decompresses until `goal` bytes are written or `input` runs out. `out` must have [`SLACK`] bytes after the goal.
    pub fn run(&mut self, input: &[u8], out: &mut [u8], goal: usize) -> Result<(), OutOfReach> {
        assert!(out.len().checked_sub(SLACK).is_some_and(|room| goal <= room));
        dispatch!(Level::new(), simd => self.run_with(simd, input, out, goal))
    }

    /// Whether the last element is complete.
    pub fn is_between_elements(&self) -> bool {
        self.literal_left == 0
    }

    #[inline(always)]
    fn run_with<S: Simd>(&mut self, simd: S, input: &[u8], out: &mut [u8], goal: usize) -> Result<(), OutOfReach> {
        #[cfg(target_arch = "x86_64")]
        let mut wide = simd.level().as_avx512().and_then(|_| avx512::Elements::new());
        #[cfg(target_arch = "x86_64")]
        let mut narrow = wide.is_none().then(avx2::Elements::new).flatten();
        let mut patience = PATIENCE;
        while self.written < goal && self.read < input.len() {
            if self.literal_left > 0 {
                let len = self.literal_left.min(input.len() - self.read).min(goal - self.written);
                out[self.written..][..len].copy_from_slice(&input[self.read..][..len]);
                self.read += len;
                self.written += len;
                self.literal_left -= len;
                continue;
            }
            if patience > 0 {
                patience =
                    if self.similar_integers(input, &mut out[..goal]) >= PATIENCE { PATIENCE } else { patience - 1 };
            } else {
                #[cfg(target_arch = "x86_64")]
                if let Some(elements) = &mut wide {
                    elements.decode(self, input, &mut out[..goal + SLACK]);
                } else if let Some(elements) = &mut narrow {
                    elements.decode(self, input, &mut out[..goal + SLACK]);
                }
                self.usual_elements(simd, input, out, goal);
            }
            if self.written < goal && !self.any_element(input, out)? {
                break;
            }
        }
        Ok(())
    }

    /// Decodes pairs of elements for as long as they are alike, and tells how many: a copy from eight bytes back, and a
    /// literal that makes it up to eight bytes. That is what 64-bit keys in order come to.
    ///
    /// As a copy like any other, each would wait for the two stores before it to reach the cache.
    fn similar_integers(&mut self, input: &[u8], out: &mut [u8]) -> usize {
        let (Some(&[tag, ..]), Some(&before)) = (input.get(self.read..), out[..self.written].last_chunk()) else {
            return 0;
        };
        let kept = usize::from(tag >> 2 & 3) + 4;
        let head = pair_head(kept);
        let (mut word, mask) = (u64::from_le_bytes(before), !(u64::MAX << (8 * kept)));
        let (mut read, mut count) = (self.read, 0);
        for next in out[self.written..].as_chunks_mut().0 {
            match input[read..].first_chunk().map(|&pair| u64::from_le_bytes(pair)) {
                Some(pair) if pair & 0xff_ffff == head => word = word & mask | pair >> 24 << (8 * kept),
                _ => break,
            }
            *next = word.to_le_bytes();
            read += 3 + 8 - kept;
            count += 1;
        }
        self.read = read;
        self.written += 8 * count;
        count
    }

    /// Decodes up to the goal, the last bytes of the input, or a rare element.
    #[inline(always)]
    fn usual_elements<S: Simd>(&mut self, simd: S, input: &[u8], out: &mut [u8], goal: usize) {
        let input_end = input.len().saturating_sub(LONGEST + 1);
        let mut read = self.read;
        let mut written = self.written;
        if read >= input_end {
            return;
        }
        let source = input.as_ptr();
        let target = out.as_mut_ptr();
        let mut tag = usize::from(input[read]);
        while read < input_end && written < goal {
            // SAFETY: by the loop's condition `LONGEST + 1` bytes of input follow the tag, and by the assertion in
            // `run` there is room for `LONGEST` bytes at `written`. No access is longer. A copy starts at most
            // `written` bytes back, which is checked before its address is used.
            unsafe {
                let entry = TAGS[tag & 0xff];
                let len = usize::from(entry.len);
                let after = source.add(read + 1);
                let distance = u16::from_le(after.cast::<u16>().read_unaligned()) & entry.distance_mask;
                let distance = usize::from(distance | entry.distance);
                let kind = tag & 3;
                let to = target.add(written);
                if distance > written {
                    break;
                } else if distance >= len {
                    let from = select_unpredictable(kind == 0, after, to.sub(distance).cast_const());
                    to.cast::<[u8; 32]>().write_unaligned(from.cast::<[u8; 32]>().read_unaligned());
                    if len > 32 {
                        to.add(32).cast::<[u8; 32]>().write_unaligned(from.add(32).cast::<[u8; 32]>().read_unaligned());
                    }
                } else if distance > 0 {
                    let period = u8x64::from_slice(simd, &to.sub(distance).cast::<[u8; LONGEST]>().read_unaligned());
                    let repeated = period.swizzle_dyn(u8x64::from_slice(simd, &REPEATS[distance % LONGEST]));
                    to.cast::<[u8; LONGEST]>().write_unaligned(repeated.to_array());
                } else {
                    break;
                }
                // Each tag waits for the one before. Loading both candidates keeps the selection out of that wait.
                let literal_len = tag >> 2;
                let after_literal = usize::from(after.add(1).add(literal_len).read_volatile());
                let after_copy = usize::from(after.add(kind).read_volatile());
                read += select_unpredictable(kind == 0, literal_len + 2, kind + 1);
                tag = select_unpredictable(kind == 0, after_literal, after_copy);
                written += len;
            }
        }
        self.read = read;
        self.written = written;
    }

    /// Decodes a copy, or starts a literal. False if the input ends within the element's head.
    #[inline(always)]
    fn any_element(&mut self, input: &[u8], out: &mut [u8]) -> Result<bool, OutOfReach> {
        let Some((&tag, rest)) = input[self.read..].split_first() else { return Ok(false) };
        let upper = usize::from(tag >> 2);
        let extra_len = [upper.saturating_sub(59), 1, 2, 4][usize::from(tag & 3)];
        let Some(extra) = rest.get(..extra_len) else { return Ok(false) };
        let extra = extra.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte));
        self.read += 1 + extra_len;
        let (len, distance) = match tag & 3 {
            0 => {
                self.literal_left = if extra_len == 0 { upper } else { extra }.saturating_add(1);
                return Ok(true);
            }
            1 => ((upper & 7) + 4, upper >> 3 << 8 | extra),
            _ => (upper + 1, extra),
        };
        if distance == 0 || distance > self.written {
            return Err(OutOfReach);
        }
        (self.written..self.written + len).for_each(|at| out[at] = out[at - distance]);
        self.written += len;
        Ok(true)
    }
}

/// Decompresses a whole stream, which must hold `len` bytes, into `out`, which has [`SLACK`] more. False on damage.
pub(super) fn decompress(stream: &[u8], out: &mut [u8], len: usize) -> bool {
    let Some(input) = after_length(stream, len) else { return false };
    let mut decoder = Decoder::default();
    decoder.run(input, out, len).is_ok()
        && (decoder.read, decoder.written) == (input.len(), len)
        && decoder.is_between_elements()
}

/// The elements of a stream, if it starts by saying that it holds `len` bytes.
pub(super) fn after_length(stream: &[u8], len: usize) -> Option<&[u8]> {
    let mut rest = stream;
    (super::bits::take_varint(&mut rest)? == len as u64).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Noise, runs, rising integers, and repeats from near and far.
    fn sample(random: &mut fastrand::Rng) -> Vec<u8> {
        let mut bytes = vec![random.u8(..)];
        for _ in 0..random.usize(..300) {
            let longest = [4, 20, 100, 700][random.usize(..4)];
            let len = random.usize(..longest);
            let distance = random.usize(1..=bytes.len().min([3, 70, 70_000][len % 3]));
            match random.u8(..5) {
                0 => {
                    let (first, step) = (random.u64(..), [1, 0x0103, 0x01_0305][len % 3]);
                    bytes.extend((0..len as u64).flat_map(|at| first.wrapping_add(at * step).to_le_bytes()));
                }
                1 | 2 => bytes.extend((0..len).map(|_| random.u8(..))),
                _ => (0..len).for_each(|_| bytes.push(bytes[bytes.len() - distance])),
            }
        }
        bytes
    }

    #[test]
    fn agrees_with_the_snap_crate_on_sound_and_damaged_streams() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..600 {
            let bytes = sample(&mut random);
            let mut stream = snap::raw::Encoder::new().compress_vec(&bytes).unwrap();
            if round % 3 > 0 {
                let at = random.usize(..stream.len());
                stream[at] ^= 1 << random.u8(..8);
            }
            let mut expected = vec![0; bytes.len()];
            let is_sound = snap::raw::Decoder::new().decompress(&stream, &mut expected) == Ok(bytes.len());
            let mut out = vec![0; bytes.len() + SLACK];
            assert_eq!(decompress(&stream, &mut out, bytes.len()), is_sound, "round {round}");
            assert!(!is_sound || out[..bytes.len()] == expected, "round {round}");
        }
    }

    #[test]
    fn resumes_wherever_input_or_room_ran_out() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..100 {
            let bytes = sample(&mut random);
            let stream = snap::raw::Encoder::new().compress_vec(&bytes).unwrap();
            let input = after_length(&stream, bytes.len()).unwrap();
            let mut decoder = Decoder::default();
            let mut out = vec![0; bytes.len() + SLACK];
            while decoder.written < bytes.len() {
                let available = input.len().min(decoder.read + random.usize(..300));
                let goal = bytes.len().min(decoder.written + random.usize(..300));
                decoder.run(&input[..available], &mut out, goal).unwrap();
            }
            assert_eq!(out[..bytes.len()], bytes);
        }
    }
}
