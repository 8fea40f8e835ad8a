//! Reading and comparing one row in whole words.

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x32};

use super::{PADDING, Row};

impl<'a> Row<'a> {
    /// Its bytes.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        // SAFETY: by the invariant of `start`.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }

    /// Its bytes, and [`PADDING`] more of no meaning.
    #[inline]
    pub fn padded(self) -> &'a [u8] {
        // SAFETY: by the invariant of `start`. No allocation is so long that the sum could wrap.
        unsafe { std::slice::from_raw_parts(self.start, self.len.unchecked_add(PADDING)) }
    }

    /// Its length.
    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// Its bytes in `range`, as a row.
    #[inline]
    pub fn slice(self, range: Range<usize>) -> Self {
        Self { start: self.start.wrapping_add(range.start), len: self.bytes()[range].len(), rows: PhantomData }
    }

    /// Its bytes after the first `len`, as a row.
    #[inline]
    pub fn after(self, len: usize) -> Self {
        self.slice(len..self.len)
    }

    /// Eight bytes from `at` as a big-endian number, with zeros for those past its end.
    #[inline]
    pub fn word(self, at: usize) -> u64 {
        const MASKS: [u64; 9] = [0, !0 << 56, !0 << 48, !0 << 40, !0 << 32, !0 << 24, !0 << 16, !0 << 8, !0];
        let at = at.min(self.len);
        // SAFETY: `at + 8 <= len + PADDING`.
        let word = unsafe { self.start.add(at).cast::<u64>().read_unaligned() };
        u64::from_be(word) & MASKS[(self.len - at).min(8)]
    }

    /// Its first sixteen bytes, as [`word`](Self::word) gives eight.
    #[inline]
    pub fn double_word(self) -> u128 {
        u128::from(self.word(0)) << 64 | u128::from(self.word(8))
    }

    /// The `index`th sixteen of its first [`PADDING`] bytes as they lie in memory, with zeros for those past its end.
    #[inline(always)]
    pub(in crate::encoding) fn chunk(self, index: usize) -> u128 {
        self.unmasked_chunk(index) & self.chunk_mask(index)
    }

    #[inline(always)]
    fn unmasked_chunk(self, index: usize) -> u128 {
        // SAFETY: `PADDING` bytes can be read from the start of any row.
        unsafe { self.start.cast::<u128>().add(index % (PADDING / 16)).read_unaligned() }
    }

    #[inline(always)]
    fn chunk_mask(self, index: usize) -> u128 {
        static ONES_THEN_ZEROS: [[u8; PADDING]; 2] = [[0xFF; PADDING], [0; PADDING]];
        let mask = &ONES_THEN_ZEROS.as_flattened()[PADDING - self.len.min(PADDING) + 16 * index..];
        mask.first_chunk().map_or(0, |&bytes| u128::from_ne_bytes(bytes))
    }

    /// Whether its bytes, of which there may be `N`, are the first of `other`. `N` is 16 or [`PADDING`].
    #[inline(always)]
    pub(in crate::encoding) fn starts_like<const N: usize, S: Simd>(self, simd: S, other: Row<'_>) -> bool {
        let (ours, theirs) = (&self.padded()[..N], &other.padded()[..N]);
        let equal = match N {
            16 => u8x16::from_slice(simd, ours).simd_eq(u8x16::from_slice(simd, theirs)).to_bitmask(),
            _ => u8x32::from_slice(simd, ours).simd_eq(u8x32::from_slice(simd, theirs)).to_bitmask(),
        };
        !equal & !(u64::MAX << self.len.min(N)) == 0
    }

    /// As `==`, with vectors.
    #[inline(always)]
    pub(in crate::encoding) fn equals<S: Simd>(self, simd: S, other: Row<'_>) -> bool {
        let rest = PADDING..self.len;
        (self.len == other.len) & self.starts_like::<PADDING, S>(simd, other)
            && (rest.is_empty() || self.bytes()[rest.clone()] == other.bytes()[rest])
    }

    /// Compares two keys that are known to agree before `at`.
    #[inline]
    pub fn cmp_from(self, other: Row<'_>, mut at: usize) -> Ordering {
        loop {
            let (ours, theirs) = (self.word(at), other.word(at));
            at += 8;
            if ours != theirs {
                return ours.cmp(&theirs);
            } else if at >= self.len.min(other.len) {
                return self.len.cmp(&other.len);
            }
        }
    }
}

impl PartialEq for Row<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        let differences = |index| (self.unmasked_chunk(index) ^ other.unmasked_chunk(index)) & self.chunk_mask(index);
        match self.len {
            ..=16 => (self.len == other.len) & (differences(0) == 0),
            17..=PADDING => (self.len == other.len) & (differences(0) | differences(1) == 0),
            _ => self.bytes() == other.bytes(),
        }
    }
}

impl Eq for Row<'_> {}

impl PartialOrd for Row<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Row<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        if self.len.max(other.len) <= 16 {
            (self.double_word(), self.len).cmp(&(other.double_word(), other.len))
        } else {
            self.cmp_from(*other, 0)
        }
    }
}
