//! The index of a stored file that is being written.
//!
//! Entries arrive by block and are stored by column. So every few blocks make a chapter, which is put aside column by
//! column, and one column at a time is put together from the chapters at the end.

use arrow::array::{Array, ArrayData, new_empty_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, Schema};
use cursorx_core::engine::{Purpose, Reservation};
use cursorx_core::{Context, Error, Result};

use super::bounds::bounds_type;
use super::buffers::{self, Body};
use super::index::Piece;
use crate::blocks::compact;
use crate::output::Backlog;

const CHAPTER_BLOCKS: usize = 64;

/// For each block: its entries in one column's index, in two forms, and in the lists of blocks.
const BLOCK_BYTES: usize = 256;

const INDEX: Purpose = Purpose::needed("the index of the output file");

pub(super) struct Entries {
    bounds_types: Vec<DataType>,
    /// By column, for the blocks that are in no chapter yet.
    recent: Vec<ColumnEntries>,
    /// For each, where every column's pieces and bounds start in the backlog, and where the last ones end.
    chapters: Vec<Vec<u64>>,
    backlog: Backlog,
    reservation: Reservation,
}

#[derive(Default)]
pub(super) struct ColumnEntries {
    pub pieces: Vec<Piece>,
    pub bounds: Vec<ArrayData>,
}

impl Entries {
    pub fn new(context: &Context, fields: &Schema) -> Self {
        Self {
            bounds_types: fields.fields().iter().map(|field| bounds_type(field.data_type()).clone()).collect(),
            recent: fields.fields().iter().map(|_| ColumnEntries::default()).collect(),
            chapters: Vec::new(),
            backlog: Backlog::new(context),
            reservation: context.reservation(),
        }
    }

    /// Enters one block, given each column's piece and pair of bounds.
    pub fn add_block(&mut self, columns: impl Iterator<Item = (Piece, ArrayData)>) -> Result<()> {
        for (column, (piece, bounds)) in self.recent.iter_mut().zip(columns) {
            column.pieces.push(piece);
            column.bounds.push(bounds);
        }
        let is_full = self.recent.first().is_some_and(|column| column.pieces.len() == CHAPTER_BLOCKS);
        if is_full { self.end_chapter() } else { Ok(()) }
    }

    /// Puts the recent blocks aside, so that they can be read.
    pub fn end_chapter(&mut self) -> Result<()> {
        let blocks = self.recent.first().map_or(0, |column| column.pieces.len());
        let recent: Vec<_> = self.recent.iter_mut().map(std::mem::take).collect();
        self.add_chapter(blocks, recent.into_iter().map(Ok))
    }

    /// Enters so many `blocks`, one column at a time.
    pub fn add_chapter(&mut self, blocks: usize, columns: impl Iterator<Item = Result<ColumnEntries>>) -> Result<()> {
        if blocks == 0 {
            return Ok(());
        }
        self.reservation.grow(blocks * BLOCK_BYTES + 2 * self.recent.len() * size_of::<u64>(), INDEX)?;
        let mut starts = vec![self.backlog.len()];
        for column in columns {
            let (column, mut pieces, mut bounds) = (column?, Vec::new(), Body::default());
            column.pieces.iter().for_each(|piece| piece.put(&mut pieces));
            bounds.put(&compact(&column.bounds)?);
            for part in [pieces, bounds.bytes] {
                self.backlog.append(&part)?;
                starts.push(self.backlog.len());
            }
        }
        self.chapters.push(starts);
        Ok(())
    }

    pub fn chapters(&self) -> usize {
        self.chapters.len()
    }

    fn part(&self, chapter: usize, at: usize) -> Result<Vec<u8>> {
        self.backlog.read(self.chapters[chapter][at]..self.chapters[chapter][at + 1])
    }

    pub fn pieces(&self, chapter: usize, column: usize) -> Result<Vec<Piece>> {
        let bytes = self.part(chapter, 2 * column)?;
        bytes.chunks(Piece::BYTES).map(|bytes| Piece::parse(bytes).map_err(Error::external)).collect()
    }

    /// Each block's lower and upper bound in turn.
    pub fn bounds(&self, column: usize) -> Result<ArrayData> {
        let data_type = &self.bounds_types[column];
        let mut parts = vec![new_empty_array(data_type).into_data()];
        for chapter in 0..self.chapters() {
            let bytes = Buffer::from_vec(self.part(chapter, 2 * column + 1)?);
            parts.push(buffers::get(&bytes, data_type)?.into_data());
        }
        compact(&parts)
    }
}
