//! Byte strings with padding after the last, so that short ones are read and copied in whole words.
#![allow(unsafe_code)]

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::ops::Range;

use arrow::array::BinaryArray;
use arrow::buffer::{Buffer, OffsetBuffer};
use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x32};

/// How many bytes may be read past the end of any row.
pub const PADDING: usize = 32;

/// A list of byte strings in one buffer.
#[derive(Clone)]
pub struct Rows {
    /// Holds at least `PADDING` bytes after the end of the last row.
    bytes: Buffer,
    bounds: Bounds,
}

#[derive(Clone)]
enum Bounds {
    Fixed { width: usize, len: usize },
    Offsets(OffsetBuffer<i32>),
}

/// One of some [`Rows`].
#[derive(Clone, Copy)]
pub struct Row<'a> {
    /// `len + PADDING` bytes from here are initialised and borrowed for `'a`.
    start: *const u8,
    len: usize,
    rows: PhantomData<&'a [u8]>,
}

/// Rows that lie back to back and have one length, of at most [`PADDING`], as numbers and most codes do.
#[derive(Clone, Copy)]
pub(super) struct Uniform<'a> {
    first: Row<'a>,
    len: usize,
}

impl<'a> Uniform<'a> {
    #[inline(always)]
    pub fn width(self) -> usize {
        self.first.len.min(PADDING)
    }

    #[inline(always)]
    pub fn row(self, index: usize) -> Row<'a> {
        assert!(index < self.len);
        Row { start: self.first.start.wrapping_add(index * self.width()), len: self.width(), rows: PhantomData }
    }
}

impl Rows {
    /// `len` rows of `width` bytes. They are copied if `bytes` has no [`PADDING`] after them.
    pub fn fixed(bytes: Buffer, width: usize, len: usize) -> Self {
        Self { bytes: padded(bytes, width.saturating_mul(len)), bounds: Bounds::Fixed { width, len } }
    }

    /// The rows between `offsets`. They are copied if `bytes` has no [`PADDING`] after them.
    pub fn varying(bytes: Buffer, offsets: OffsetBuffer<i32>) -> Self {
        Self { bytes: padded(bytes, offsets[offsets.len() - 1] as usize), bounds: Bounds::Offsets(offsets) }
    }

    /// Copies of `rows`, which may lie anywhere in memory. Each must have `width`, if it is given.
    pub fn gather(rows: &[Row<'_>], width: Option<usize>) -> Self {
        /// How many rows ahead one is asked for, so that several cache misses overlap.
        const LOOKAHEAD: usize = 12;
        let (mut offsets, mut total) = (Vec::new(), 0);
        if let Some(width) = width {
            assert!(rows.iter().fold(true, |all, row| all & (row.len == width)));
            total = width * rows.len();
        } else {
            offsets.reserve_exact(rows.len() + 1);
            offsets.push(0);
            offsets.extend(rows.iter().map(|row| {
                total += row.len;
                total as i32
            }));
            assert!(total <= i32::MAX as usize);
        }
        let mut bytes = Vec::<u8>::with_capacity(total + PADDING);
        // Where lengths straddle the padding, the test for a short row would be mispredicted.
        let (mut to, are_short) = (bytes.as_mut_ptr(), width.is_some() || total <= PADDING * rows.len() * 3 / 4);
        for (at, row) in rows.iter().enumerate() {
            let later = rows.get(at + LOOKAHEAD).unwrap_or(row);
            prefetch(later.start);
            // SAFETY: the lengths add up to `total`, both sides have `PADDING` bytes after any row, and `bytes` is new.
            unsafe {
                if are_short && row.len <= PADDING {
                    std::ptr::copy_nonoverlapping(row.start, to, PADDING);
                } else {
                    prefetch(later.start.wrapping_add(later.len / 2));
                    prefetch(later.start.wrapping_add(later.len));
                    std::ptr::copy_nonoverlapping(row.start, to, row.len);
                }
                to = to.add(row.len);
            }
        }
        // SAFETY: the rows have filled `total` bytes, and this fills the rest. The offsets start at zero and never decrease.
        unsafe {
            to.write_bytes(0, PADDING);
            bytes.set_len(total + PADDING);
            let varying = || Bounds::Offsets(OffsetBuffer::new_unchecked(offsets.into()));
            Self {
                bytes: bytes.into(),
                bounds: width.map_or_else(varying, |width| Bounds::Fixed { width, len: rows.len() }),
            }
        }
    }

    /// Copies of the rows at `indices`. Its own rows must have a fixed width of at most [`PADDING`].
    pub fn take(&self, indices: &[u32]) -> Self {
        fn copy<const STEP: usize>(from: &[u8], width: usize, indices: &[u32]) -> Vec<u8> {
            let mut bytes = vec![0; width * indices.len() + PADDING];
            for (at, &index) in indices.iter().enumerate().filter(|_| width > 0) {
                bytes[at * width..][..STEP].copy_from_slice(&from[index as usize * width..][..STEP]);
            }
            bytes
        }
        let width = self.width().filter(|&width| width <= PADDING).expect("the rows are short");
        let bytes = if width <= 16 {
            copy::<16>(&self.bytes, width, indices)
        } else {
            copy::<PADDING>(&self.bytes, width, indices)
        };
        Self::fixed(bytes.into(), width, indices.len())
    }

    /// A quicker [`row`](Self::row), if the width is fixed.
    #[inline]
    pub fn by_index<'a>(&'a self) -> Option<impl Fn(usize) -> Row<'a> + Copy> {
        let Bounds::Fixed { width, len } = self.bounds else { return None };
        let start = self.bytes.as_ptr();
        Some(move |index: usize| {
            assert!(index < len);
            Row { start: start.wrapping_add(index * width), len: width, rows: PhantomData }
        })
    }

    /// How many rows there are.
    #[inline]
    pub fn len(&self) -> usize {
        match &self.bounds {
            Bounds::Fixed { len, .. } => *len,
            Bounds::Offsets(offsets) => offsets.len() - 1,
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The length that all rows have by construction, if there is one.
    pub fn width(&self) -> Option<usize> {
        match self.bounds {
            Bounds::Fixed { width, .. } => Some(width),
            Bounds::Offsets(_) => None,
        }
    }

    /// Where the row at `index` starts in [`buffer`](Self::buffer); at `len`, where the last one ends.
    #[inline]
    pub fn offset(&self, index: usize) -> usize {
        match &self.bounds {
            Bounds::Fixed { width, len } => {
                assert!(index <= *len);
                index * width
            }
            Bounds::Offsets(offsets) => offsets[index] as usize,
        }
    }

    /// The bytes that the rows lie in, padding included.
    #[inline]
    pub fn buffer(&self) -> &[u8] {
        &self.bytes
    }

    /// The rows in `range`, if there are any and they are uniform.
    pub(super) fn uniform(&self, range: Range<usize>) -> Option<Uniform<'_>> {
        let width = self.row(range.clone().next()?).len;
        let is_uniform = width <= PADDING
            && self.bytes_in(range.clone()) == width * range.len()
            && self.offsets().is_none_or(|offsets| {
                let lengths = offsets[range.start..=range.end].array_windows().map(|[start, end]| end - start);
                lengths.fold(true, |all, len| all & (len == width as i32))
            });
        is_uniform.then(|| Uniform { first: self.row(range.start), len: range.len() })
    }

    /// The total length of the rows in `range`.
    pub fn bytes_in(&self, range: Range<usize>) -> usize {
        self.offset(range.end) - self.offset(range.start)
    }

    /// The memory that it keeps alive.
    pub fn memory(&self) -> usize {
        self.bytes.len() + self.width().map_or(4 * self.len(), |_| 0)
    }

    /// The row at `index`.
    #[inline]
    pub fn row(&self, index: usize) -> Row<'_> {
        let end = self.offset(index + 1);
        self.between(self.offset(index), end)
    }

    /// `start..end` must be the bounds of a row.
    #[inline]
    fn between(&self, start: usize, end: usize) -> Row<'_> {
        Row { start: self.bytes.as_ptr().wrapping_add(start), len: end - start, rows: PhantomData }
    }

    /// Adds the rows in `range` to `list`.
    pub fn list_into<'a>(&'a self, range: Range<usize>, list: &mut Vec<Row<'a>>) {
        self.map_into(range, list, |row| row);
    }

    /// Adds what `map` makes of each row in `range` to `list`.
    pub fn map_into<'a, T>(&'a self, range: Range<usize>, list: &mut Vec<T>, map: impl Fn(Row<'a>) -> T) {
        let start = self.bytes.as_ptr();
        let row = |at: usize, len: usize| map(Row { start: start.wrapping_add(at), len, rows: PhantomData });
        match self.bounds {
            Bounds::Fixed { width, len } => {
                assert!(range.end <= len);
                list.extend(range.map(|index| row(index * width, width)));
            }
            Bounds::Offsets(ref offsets) => {
                let bounds = offsets[range.start..=range.end].windows(2);
                list.extend(bounds.map(|pair| row(pair[0] as usize, (pair[1] - pair[0]) as usize)));
            }
        }
    }

    /// All the rows.
    pub fn list(&self) -> Vec<Row<'_>> {
        let mut list = Vec::new();
        self.list_into(0..self.len(), &mut list);
        list
    }

    /// The first index in `range` whose row fails `is_before`, given that all rows that pass come first.
    pub fn partition_point(
        &self,
        Range { mut start, mut end }: Range<usize>,
        is_before: impl Fn(Row<'_>) -> bool,
    ) -> usize {
        while start < end {
            let middle = start + (end - start) / 2;
            if is_before(self.row(middle)) { start = middle + 1 } else { end = middle }
        }
        start
    }

    /// The same bytes as an Arrow array.
    pub fn to_binary(&self) -> BinaryArray {
        let offsets = match &self.bounds {
            Bounds::Fixed { width, len } => OffsetBuffer::from_repeated_length(*width, *len),
            Bounds::Offsets(offsets) => offsets.clone(),
        };
        BinaryArray::new(offsets, self.bytes.clone(), None)
    }

    /// The offsets, unless the rows have a fixed width.
    pub fn offsets(&self) -> Option<&OffsetBuffer<i32>> {
        match &self.bounds {
            Bounds::Fixed { .. } => None,
            Bounds::Offsets(offsets) => Some(offsets),
        }
    }
}

fn padded(bytes: Buffer, end: usize) -> Buffer {
    if bytes.len() - bytes[..end].len() >= PADDING { bytes } else { [&bytes[..end], &[0; PADDING]].concat().into() }
}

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
    pub(super) fn chunk(self, index: usize) -> u128 {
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
    pub(super) fn starts_like<const N: usize, S: Simd>(self, simd: S, other: Row<'_>) -> bool {
        let (ours, theirs) = (&self.padded()[..N], &other.padded()[..N]);
        let equal = match N {
            16 => u8x16::from_slice(simd, ours).simd_eq(u8x16::from_slice(simd, theirs)).to_bitmask(),
            _ => u8x32::from_slice(simd, ours).simd_eq(u8x32::from_slice(simd, theirs)).to_bitmask(),
        };
        !equal & !(u64::MAX << self.len.min(N)) == 0
    }

    /// As `==`, with vectors.
    #[inline(always)]
    pub(super) fn equals<S: Simd>(self, simd: S, other: Row<'_>) -> bool {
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

/// Asks the processor to start loading the cache line at `address`.
#[inline]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    let _ = address;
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

/// Collects copies of rows.
pub struct RowsBuilder {
    /// The rows, then `PADDING` more bytes.
    bytes: Vec<u8>,
    /// Never decreasing. Only the leading zero, when the width is fixed.
    offsets: Vec<i32>,
    width: Option<usize>,
    /// The length that all rows so far have, as codes and identifiers often do. They are then found without `offsets`.
    common_len: Option<usize>,
    len: usize,
}

impl RowsBuilder {
    /// An empty builder with room for `rows` rows of `bytes` in all. Every row must have `width`, if it is given.
    pub fn new(width: Option<usize>, rows: usize, bytes: usize) -> Self {
        let mut offsets = Vec::with_capacity(if width.is_some() { 1 } else { rows + 1 });
        offsets.push(0);
        let mut padding = Vec::with_capacity(bytes + 2 * PADDING);
        padding.resize(PADDING, 0);
        Self { bytes: padding, offsets, width, common_len: width, len: 0 }
    }

    /// How many rows it holds.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The memory that it has allocated.
    pub fn memory(&self) -> usize {
        self.bytes.capacity() + 4 * self.offsets.capacity()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The total length of its rows.
    pub fn bytes(&self) -> usize {
        self.bytes.len() - PADDING
    }

    /// Adds a copy of `row`.
    #[inline(always)]
    pub fn push(&mut self, row: Row<'_>) {
        let start = self.bytes.len() - PADDING;
        let end = start + row.len;
        assert!(self.width.map_or(end <= i32::MAX as usize, |width| row.len == width));
        self.bytes.reserve(row.len);
        // SAFETY: there is room for the row and its padding, which are both written. `PADDING` bytes can be read from
        // the start of any row.
        unsafe {
            let to = self.bytes.as_mut_ptr().add(start);
            if row.len <= PADDING {
                std::ptr::copy_nonoverlapping(row.start, to, PADDING);
            } else {
                std::ptr::copy_nonoverlapping(row.start, to, row.len);
            }
            to.add(row.len).write_bytes(0, PADDING);
            self.bytes.set_len(end + PADDING);
        }
        if self.width.is_none() {
            self.offsets.push(end as i32);
            self.common_len = Some(row.len).filter(|_| self.len == 0 || self.common_len == Some(row.len));
        }
        self.len += 1;
    }

    /// Adds copies of the `rows` that lie so many `places` after `start`. The places rise.
    pub fn extend(&mut self, rows: &Rows, start: usize, places: &[u32]) {
        let Some(&last) = places.last() else { return };
        let fits = |rows: &Uniform<'_>| self.common_len == Some(rows.width());
        let Some(rows) = rows.uniform(start..start + last as usize + 1).filter(fits) else {
            return places.iter().for_each(|&place| self.push(rows.row(start + place as usize)));
        };
        let (width, len) = (rows.width(), self.len + places.len());
        if self.width.is_none() {
            assert!(len * width <= i32::MAX as usize);
            self.offsets.extend((self.len + 1..len + 1).map(|row| (row * width) as i32));
        }
        self.bytes.reserve(width * places.len());
        // SAFETY: there is room for the rows and their padding, which are all written. `PADDING` bytes can be read from
        // the start of any row.
        unsafe {
            let mut to = self.bytes.as_mut_ptr().add(self.bytes.len() - PADDING);
            for &place in places {
                std::ptr::copy_nonoverlapping(rows.row(place as usize).start, to, PADDING);
                to = to.add(width);
            }
            to.write_bytes(0, PADDING);
            self.bytes.set_len(self.bytes.len() + width * places.len());
        }
        self.len = len;
    }

    /// Adds each of `rows` to the builder in that of `hands` which it has among the `choices`.
    pub fn deal<Hand>(rows: &Rows, choices: &[u8], hands: &mut [Hand], builder: impl Fn(&mut Hand) -> &mut Self) {
        #[inline(always)]
        fn give(builder: &mut RowsBuilder, row: Row<'_>) {
            // So many are written to in turn that the processor does not foresee it.
            prefetch(builder.bytes.as_ptr().wrapping_add(builder.bytes.len() + row.len + 64));
            builder.push(row);
        }
        let choices = choices.iter().map(|&choice| usize::from(choice)).enumerate();
        match rows.uniform(0..rows.len()) {
            Some(rows) => choices.for_each(|(row, choice)| give(builder(&mut hands[choice]), rows.row(row))),
            None => choices.for_each(|(row, choice)| give(builder(&mut hands[choice]), rows.row(row))),
        }
    }

    /// Keeps only the first `len` rows.
    pub(super) fn truncate(&mut self, len: usize) {
        assert!(len <= self.len);
        self.bytes.truncate(self.width.map_or_else(|| self.offsets[len] as usize, |width| len * width) + PADDING);
        self.offsets.truncate(len + 1);
        self.len = len;
    }

    /// Its rows, if they are uniform.
    pub(super) fn uniform(&self) -> Option<Uniform<'_>> {
        let is_uniform = self.len > 0 && self.common_len.is_some_and(|width| width <= PADDING);
        is_uniform.then(|| Uniform { first: self.row(0), len: self.len })
    }

    /// Asks the processor for the rows at these `indices`, or for its last where one is past that.
    pub(super) fn prefetch(&self, indices: &[u32]) {
        let indices = indices.iter().map(|&index| (index as usize).min(self.len - 1));
        match self.uniform() {
            Some(rows) => indices.for_each(|index| prefetch(rows.row(index).start)),
            None => {
                indices.clone().for_each(|index| prefetch(self.offsets.as_ptr().wrapping_add(index)));
                for Row { start, len, .. } in indices.map(|index| self.row(index)) {
                    prefetch(start);
                    prefetch(start.wrapping_add(len));
                }
            }
        }
    }

    /// Gives up its rows in memory of their own size, and keeps its room for more.
    pub fn take(&mut self) -> Rows {
        let rows = Self { bytes: self.bytes.clone(), offsets: self.offsets.clone(), ..*self }.finish();
        self.truncate(0);
        rows
    }

    /// The row at `index`.
    #[inline]
    pub fn row(&self, index: usize) -> Row<'_> {
        assert!(index < self.len);
        let (start, len) = match self.common_len {
            Some(width) => (index * width, width),
            None => (self.offsets[index] as usize, (self.offsets[index + 1] - self.offsets[index]) as usize),
        };
        Row { start: self.bytes.as_ptr().wrapping_add(start), len, rows: PhantomData }
    }

    /// The rows.
    pub fn finish(self) -> Rows {
        let bounds = match self.width {
            Some(width) => Bounds::Fixed { width, len: self.len },
            // SAFETY: the offsets start at zero and never decrease.
            None => Bounds::Offsets(unsafe { OffsetBuffer::new_unchecked(self.offsets.into()) }),
        };
        Rows { bytes: self.bytes.into(), bounds }
    }
}
