//! Rows that are added one by one.

use std::marker::PhantomData;

use arrow::buffer::OffsetBuffer;

use super::{Bounds, PADDING, Row, Rows, Uniform, prefetch};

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

    pub fn reserve(&mut self, bytes: usize) {
        self.bytes.reserve_exact(bytes);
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

    /// Keeps only the first `len` rows.
    pub(in crate::encoding) fn truncate(&mut self, len: usize) {
        assert!(len <= self.len);
        self.bytes.truncate(self.width.map_or_else(|| self.offsets[len] as usize, |width| len * width) + PADDING);
        self.offsets.truncate(len + 1);
        self.len = len;
    }

    /// Its rows, if they are uniform.
    pub(in crate::encoding) fn uniform(&self) -> Option<Uniform<'_>> {
        let is_uniform = self.len > 0 && self.common_len.is_some_and(|width| width <= PADDING);
        is_uniform.then(|| Uniform { first: self.row(0), len: self.len })
    }

    /// Asks the processor for the rows at these `indices`, or for its last where one is past that.
    pub(in crate::encoding) fn prefetch(&self, indices: &[u32]) {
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
    pub fn finish(mut self) -> Rows {
        self.bytes.shrink_to_fit();
        self.offsets.shrink_to_fit();
        let bounds = match self.width {
            Some(width) => Bounds::Fixed { width, len: self.len },
            // SAFETY: the offsets start at zero and never decrease.
            None => Bounds::Offsets(unsafe { OffsetBuffer::new_unchecked(self.offsets.into()) }),
        };
        Rows { bytes: self.bytes.into(), bounds }
    }
}
