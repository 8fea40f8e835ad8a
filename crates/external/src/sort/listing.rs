//! The rows of several blocks under one numbering, and an order to take them in.

use std::ops::Range;

use cursorx_core::internal::{Block, PADDING, Row, Rows};

use super::sorted_order;
use crate::align::Cut;

/// The keys or the payloads of several blocks.
pub(crate) enum Numbered<'a> {
    /// Short rows of one width are smaller than pointers to them, so they are copied together.
    Packed(Rows),
    Listed(Vec<Row<'a>>, Option<usize>),
}

impl<'a> Numbered<'a> {
    pub fn new(parts: impl Iterator<Item = (&'a Rows, Range<usize>)> + Clone) -> Self {
        let count = parts.clone().map(|(_, range)| range.len()).sum();
        let width =
            parts.clone().map(|(rows, _)| rows.width()).reduce(|all, next| all.filter(|_| all == next)).flatten();
        let Some(width @ ..=PADDING) = width else {
            let mut list = Vec::with_capacity(count);
            parts.for_each(|(rows, range)| rows.list_into(range, &mut list));
            return Self::Listed(list, width);
        };
        let mut bytes = Vec::with_capacity(count * width + PADDING);
        parts.for_each(|(rows, range)| bytes.extend_from_slice(&rows.buffer()[range.start * width..range.end * width]));
        bytes.extend([0; PADDING]);
        Self::Packed(Rows::fixed(bytes.into(), width, count))
    }

    /// What numbering adds to each of `rows`.
    pub fn overhead(rows: &Rows) -> usize {
        rows.width().filter(|&width| width <= PADDING).unwrap_or(size_of::<Row<'_>>())
    }

    pub fn row(&self, index: u32) -> Row<'_> {
        match self {
            Self::Packed(rows) => rows.row(index as usize),
            Self::Listed(list, _) => list[index as usize],
        }
    }

    /// The numbers of the rows in their order as keys, equal ones as they were listed.
    pub fn sorted_order(&self) -> Vec<u32> {
        match self {
            Self::Packed(rows) => rows.by_index().map(|key| sorted_order(rows.len(), key)).unwrap_or_default(),
            Self::Listed(list, _) => sorted_order(list.len(), |index| list[index]),
        }
    }

    fn rows(&self, indices: &[u32]) -> Vec<Row<'_>> {
        match self {
            Self::Packed(rows) => rows
                .by_index()
                .map(|row| indices.iter().map(|&index| row(index as usize)).collect())
                .unwrap_or_default(),
            Self::Listed(list, _) => indices.iter().map(|&index| list[index as usize]).collect(),
        }
    }

    fn bytes_of(&self, indices: &[u32]) -> usize {
        match self {
            Self::Packed(rows) => rows.width().unwrap_or(0) * indices.len(),
            Self::Listed(list, _) => indices.iter().map(|&index| list[index as usize].len() + 4).sum(),
        }
    }

    fn gather(&self, indices: &[u32]) -> Rows {
        match self {
            Self::Packed(rows) => rows.take(indices),
            Self::Listed(_, width) => Rows::gather(&self.rows(indices), *width),
        }
    }
}

pub(crate) struct Listing<'a> {
    pub keys: Numbered<'a>,
    payloads: Numbered<'a>,
    pub order: Vec<u32>,
}

impl<'a> Listing<'a> {
    /// Lists the rows in key order, equal ones as they come. If they are `in_order` already, that is taken on trust.
    pub fn new(parts: impl Iterator<Item = (&'a Block, Range<usize>)> + Clone, in_order: bool) -> Self {
        let keys = Numbered::new(parts.clone().map(|(block, rows)| (&block.keys, rows)));
        let order = if in_order {
            (0..parts.clone().map(|(_, rows)| rows.len() as u32).sum()).collect()
        } else {
            keys.sorted_order()
        };
        Self { keys, order, payloads: Numbered::new(parts.map(|(block, rows)| (&block.payload, rows))) }
    }

    /// Lists one range of a sort's runs.
    pub fn of_range(Cut { slices, .. }: &'a Cut<Rows>) -> Self {
        let is_one_run = slices.first().map(|slice| slice.input) == slices.last().map(|slice| slice.input);
        Self::new(slices.iter().map(|slice| (&*slice.block, slice.rows.clone())), is_one_run)
    }

    /// The keys in order.
    pub fn ordered_keys(&self) -> Vec<Row<'_>> {
        self.keys.rows(&self.order)
    }

    /// The payloads in order.
    pub fn payload(&self) -> Rows {
        self.payloads.gather(&self.order)
    }

    /// The rows in order, in blocks of about `block_bytes`.
    pub fn blocks(&self, block_bytes: usize) -> impl Iterator<Item = Block> {
        let mut rest = &self.order[..];
        std::iter::from_fn(move || {
            let (mut count, mut bytes) = (0, 0);
            while bytes < block_bytes && count < rest.len() {
                // Several rows at a step let their loads overlap; few at first, in case they are huge.
                let step = ((block_bytes - bytes) * count / bytes.max(1) / 2).clamp(1, 4 * count + 1);
                let bytes_of = |rows: &[u32]| self.keys.bytes_of(rows) + self.payloads.bytes_of(rows);
                let next = &rest[count..rest.len().min(count + step)];
                (count, bytes) = match bytes_of(next) {
                    more if more <= block_bytes => (count + next.len(), bytes + more),
                    _ => (count + 1, bytes + bytes_of(&next[..1])),
                };
            }
            let taken = rest.split_off(..count).filter(|taken| !taken.is_empty())?;
            Some(Block::of(self.keys.gather(taken), self.payloads.gather(taken)))
        })
    }
}
