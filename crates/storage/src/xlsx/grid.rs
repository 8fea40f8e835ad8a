//! The cells of a sheet, in the job's spill space.
//!
//! A row is a `u32` length and then its cells. A cell is a `u16` column, a tag, and eight bytes: its value, or the
//! length of the text that follows. Empty cells take no room.

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use bytes::{Buf, BufMut};
use cursorx_core::internal::SpillFile;
use cursorx_core::{Context, Result};
use cursorx_expr::infer::Cell;

use crate::schemaless::{Chunk, text_cell};

const LENGTH_BYTES: usize = size_of::<u32>();

/// Rows are gathered up to this size before they are spilled.
const BUFFER_BYTES: usize = 64 << 10;

const BOOL: u8 = 1;
const INT: u8 = 2;
const FLOAT: u8 = 3;
const DATE: u8 = 4;
const DATETIME: u8 = 5;
const TIME: u8 = 6;
const TEXT: u8 = 7;

pub(super) struct Grid {
    file: SpillFile,
    /// For each column, its first and last row that hold anything.
    pub columns: Vec<Option<RangeInclusive<u32>>>,
    /// The last few rows that hold anything.
    pub last_rows: VecDeque<u32>,
}

pub(super) struct GridBuilder {
    context: Context,
    grid: Grid,
    last_rows_kept: usize,
    /// Whole rows that are not spilled yet.
    buffer: Vec<u8>,
    /// The row that is being filled, and its cells.
    row: u32,
    cells: Vec<u8>,
}

impl GridBuilder {
    pub fn new(context: &Context, last_rows_kept: usize) -> Self {
        let grid = Grid { file: SpillFile::new(context, None), columns: Vec::new(), last_rows: VecDeque::new() };
        Self { context: context.clone(), grid, last_rows_kept, buffer: Vec::new(), row: 0, cells: Vec::new() }
    }

    /// The least row that can still take a cell.
    pub fn row(&self) -> u32 {
        self.row
    }

    pub fn push(&mut self, row: u32, column: u16, cell: &Cell<'_>) -> Result<()> {
        while self.row < row {
            self.end_row()?;
        }
        let (tag, value, text) = match cell {
            Cell::Bool(flag) => (BOOL, i64::from(*flag), ""),
            Cell::Int(int) => (INT, *int, ""),
            Cell::Float(float) => (FLOAT, float.to_bits() as i64, ""),
            Cell::Date(days) => (DATE, i64::from(*days), ""),
            Cell::DateTime(micros) => (DATETIME, *micros, ""),
            Cell::Time(micros) => (TIME, *micros, ""),
            Cell::Text(text) => (TEXT, text.len() as i64, &text[..]),
            _ => return Ok(()),
        };
        self.cells.put_u16_le(column);
        self.cells.put_u8(tag);
        self.cells.put_i64_le(value);
        self.cells.put_slice(text.as_bytes());
        if self.cells.len() > self.context.max_row_bytes() {
            return Err(self.context.row_too_large("a row of the sheet", self.cells.len()));
        }
        let (columns, column) = (&mut self.grid.columns, usize::from(column));
        columns.resize(columns.len().max(column + 1), None);
        let first = columns[column].as_ref().map_or(row, |rows| *rows.start());
        columns[column] = Some(first..=row);
        Ok(())
    }

    fn end_row(&mut self) -> Result<()> {
        if !self.cells.is_empty() {
            self.grid.last_rows.push_back(self.row);
            if self.grid.last_rows.len() > self.last_rows_kept {
                self.grid.last_rows.pop_front();
            }
        }
        self.buffer.put_u32_le(self.cells.len() as u32);
        self.buffer.append(&mut self.cells);
        self.row += 1;
        if self.buffer.len() >= BUFFER_BYTES { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<()> {
        self.context.check_cancelled()?;
        self.grid.file.append(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Arc<Grid>> {
        self.end_row()?;
        self.spill()?;
        Ok(Arc::new(self.grid))
    }
}

impl Grid {
    /// The `wanted` rows, about `step` bytes at a time.
    pub fn chunks(self: &Arc<Self>, wanted: Range<u32>, step: usize) -> impl Iterator<Item = Result<Chunk>> + use<> {
        let grid = self.clone();
        let mut offset = 0;
        let mut row = 0;
        let mut next = move || -> Result<Option<Chunk>> {
            while row < wanted.end && offset < grid.file.end() {
                let first = row;
                let (step, end) = if first < wanted.start { (BUFFER_BYTES, wanted.start) } else { (step, wanted.end) };
                let (bytes, count) = grid.read(offset, step, end - first)?;
                offset += bytes.len() as u64;
                row += count;
                if first >= wanted.start {
                    return Ok(Some(Chunk { bytes, start: 0, before: first.into() }));
                }
            }
            Ok(None)
        };
        std::iter::from_fn(move || next().transpose())
    }

    /// At least one row from `offset` and at `most` so many, in about `step` bytes, and their count.
    fn read(&self, offset: u64, step: usize, most: u32) -> Result<(Vec<u8>, u32)> {
        let mut length = [0; LENGTH_BYTES];
        self.file.read_at(&mut length, offset)?;
        let first_row = LENGTH_BYTES + u32::from_le_bytes(length) as usize;
        let mut bytes = vec![0; (self.file.end() - offset).min(step.max(first_row) as u64) as usize];
        self.file.read_at(&mut bytes, offset)?;
        let whole = rows(&bytes).take(most as usize);
        let (len, count) = whole.fold((0, 0), |(len, count), row| (len + LENGTH_BYTES + row.0.len(), count + 1));
        bytes.truncate(len);
        Ok((bytes, count))
    }
}

/// The whole rows at the start of `bytes`.
pub(super) fn rows(mut bytes: &[u8]) -> impl Iterator<Item = Row<'_>> {
    std::iter::from_fn(move || {
        let len = bytes.try_get_u32_le().ok()?;
        bytes.split_off(..len as usize).map(Row)
    })
}

/// Gives the cells that hold anything, each with its column.
#[derive(Clone)]
pub(super) struct Row<'a>(&'a [u8]);

impl<'a> Iterator for Row<'a> {
    type Item = (usize, Cell<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let column = self.0.try_get_u16_le().ok()?;
        let tag = self.0.get_u8();
        let value = self.0.get_i64_le();
        let cell = match tag {
            BOOL => Cell::Bool(value != 0),
            INT => Cell::Int(value),
            FLOAT => Cell::Float(f64::from_bits(value as u64)),
            DATE => Cell::Date(value as i32),
            DATETIME => Cell::DateTime(value),
            TIME => Cell::Time(value),
            _ => text_cell(String::from_utf8_lossy(self.0.split_off(..value as usize)?)),
        };
        Some((column.into(), cell))
    }
}
