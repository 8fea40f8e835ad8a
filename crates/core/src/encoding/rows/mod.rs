//! Byte strings with padding after the last, so that short ones are read and copied in whole words.
#![allow(unsafe_code)]

mod builder;
mod deal;
mod row;

use std::marker::PhantomData;
use std::ops::Range;

use arrow::array::BinaryArray;
use arrow::buffer::{Buffer, OffsetBuffer};

pub(super) use self::builder::RowsBuilder;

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
