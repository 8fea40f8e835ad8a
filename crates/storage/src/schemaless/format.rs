//! What a format gives: chunks of whole rows, and their cells.

use std::path::Path;

use cursorx_core::Result;
use cursorx_expr::infer::{Cell, MemberEvidence};

use crate::file::Segment;

/// Lists and records go no deeper, so that no walk overflows the stack.
pub(super) const MAX_DEPTH: usize = 48;

/// A file of rows in which each value has its own type.
pub(crate) trait RowFormat: Send + Sync + 'static {
    fn name(&self) -> &Path;

    /// The first rows, and whether they are all. It is asked once.
    fn sample(&self) -> Result<(Chunk, bool)>;

    /// Whole rows, about `bytes` at a time. Nothing is read until the first is asked for.
    fn chunks(&self, segment: Option<Segment>, bytes: usize) -> Result<Chunks>;

    /// Readies a chunk for [`parse`](Self::parse).
    fn prepare(&self, _chunk: &mut Chunk) {}

    /// The fields that are `wanted`, of those that `chunk` has.
    fn parse<'a>(&self, chunk: &'a Chunk, wanted: &dyn Fn(&str) -> bool) -> Result<Parsed<'a>>;

    /// The number of the line or row that is `row` of `chunk`, for messages.
    fn line_of(&self, chunk: &Chunk, row: usize) -> Result<u64>;

    fn is_restartable(&self) -> bool {
        true
    }
}

pub(crate) type Chunks = Box<dyn Iterator<Item = Result<Chunk>> + Send>;

pub(crate) struct Chunk {
    pub bytes: Vec<u8>,
    /// The byte at which reading started, and the lines or rows from there to this chunk.
    #[cfg_attr(not(feature = "json"), allow(dead_code))]
    pub start: u64,
    pub before: u64,
}

#[derive(Default)]
pub(crate) struct Parsed<'a> {
    pub rows: usize,
    pub fields: Vec<FieldCells<'a>>,
}

/// The cells of one field. A row that lacks it takes no room, since each row may have fields of its own.
pub(crate) struct FieldCells<'a> {
    pub name: String,
    cells: Vec<Cell<'a>>,
    /// The row of each cell; empty while they are those of the first rows.
    rows: Vec<u32>,
}

impl Parsed<'_> {
    pub fn evidence(&self) -> MemberEvidence {
        let mut all = MemberEvidence::default();
        for field in &self.fields {
            let evidence = all.entry(&field.name);
            field.cells.iter().for_each(|cell| evidence.observe(cell));
        }
        all
    }
}

impl<'a> FieldCells<'a> {
    pub fn new(name: String, expected: usize) -> Self {
        Self { name, cells: Vec::with_capacity(expected), rows: Vec::new() }
    }

    /// Adds the cell of `row`. False if that has one already.
    #[inline]
    pub fn push(&mut self, row: usize, cell: Cell<'a>) -> bool {
        if !self.rows.is_empty() || row != self.cells.len() {
            if self.rows.is_empty() {
                self.rows.extend(0..self.cells.len() as u32);
            }
            if self.rows.last() == Some(&(row as u32)) {
                return false;
            }
            self.rows.push(row as u32);
        }
        self.cells.push(cell);
        true
    }

    /// Each cell with its row.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Cell<'a>)> {
        self.cells.iter().enumerate().map(|(at, cell)| (self.rows.get(at).map_or(at, |&row| row as usize), cell))
    }

    /// A cell for each of so many `rows`.
    pub fn dense(&self, rows: usize) -> Vec<&Cell<'a>> {
        let mut cells = vec![&Cell::Null; rows];
        self.iter().for_each(|(row, cell)| cells[row] = cell);
        cells
    }
}
