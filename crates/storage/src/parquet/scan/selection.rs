//! Which rows of a row group, or which values of a page, are wanted.

use std::ops::Range;

use arrow::buffer::ScalarBuffer;
use fearless_simd::{Level, dispatch};

use super::gather::pick;

/// Positions in ascending order.
#[derive(Clone)]
pub(super) enum Selection {
    Range(Range<usize>),
    Sparse(ScalarBuffer<u32>),
}

impl Selection {
    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Sparse(positions) => positions.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// From the first position to after the last. There must be one.
    pub fn span(&self) -> Range<usize> {
        match self {
            Self::Range(range) => range.clone(),
            Self::Sparse(positions) => positions[0] as usize..positions[positions.len() - 1] as usize + 1,
        }
    }

    /// How many positions lie before `end`.
    pub fn count_before(&self, end: usize) -> usize {
        match self {
            Self::Range(range) => end.saturating_sub(range.start).min(range.len()),
            Self::Sparse(positions) => positions.partition_point(|&position| (position as usize) < end),
        }
    }

    /// Takes off the first `len` positions.
    pub fn take_front(&mut self, len: usize) -> Self {
        let front = self.slice(0..len);
        *self = self.slice(len..self.len());
        front
    }

    pub fn slice(&self, part: Range<usize>) -> Self {
        match self {
            Self::Range(range) => Self::Range(range.start + part.start..range.start + part.end),
            Self::Sparse(positions) => Self::Sparse(positions.slice(part.start, part.len())),
        }
    }

    /// The same positions, counted from `origin`.
    pub fn relative_to(&self, origin: usize) -> Self {
        match self {
            Self::Range(range) => Self::Range(range.start - origin..range.end - origin),
            Self::Sparse(_) if origin == 0 => self.clone(),
            Self::Sparse(positions) => Self::Sparse(shifted(positions, (origin as u32).wrapping_neg())),
        }
    }

    /// The positions at these `places` among ours.
    pub fn pick(&self, places: &[u32]) -> Self {
        Self::Sparse(match self {
            Self::Range(range) => shifted(places, range.start as u32),
            Self::Sparse(positions) => pick(positions, places, 0).into(),
        })
    }

    pub fn concat<'a>(parts: impl Iterator<Item = &'a Self>) -> Self {
        let mut all = Vec::new();
        for part in parts {
            match part {
                Self::Range(range) => all.extend(range.start as u32..range.end as u32),
                Self::Sparse(positions) => all.extend_from_slice(positions),
            }
        }
        Self::Sparse(all.into())
    }
}

fn shifted(positions: &[u32], by: u32) -> ScalarBuffer<u32> {
    dispatch!(Level::new(), _ => positions.iter().map(move |position| position.wrapping_add(by)).collect::<Vec<_>>())
        .into()
}
