//! A run's rows as batches, and the types that they show their columns to have.

use std::mem;
use std::ops::ControlFlow;

use arrow::array::RecordBatch;
use cursorx_core::{Context, Error, ErrorKind, Result};
use cursorx_expr::types;

use crate::cell::Cell;
use crate::column::{Builder, Column};
use crate::driver::{Prepared, Rows, Run};
use crate::query::{Memory, batch_of, max_row_bytes, row_too_long};

/// The most characters of a value that an error shows.
const SHOWN_CHARS: usize = 60;

/// What a run is for.
pub(crate) enum Task {
    /// Rows, of the types that the first batch suggests.
    Sample,
    /// Rows of these types.
    Read(Vec<Column>),
    /// No rows, but the types that hold them all.
    Survey(Vec<Column>),
}

pub(crate) struct Chunk {
    pub columns: Vec<Column>,
    pub batch: RecordBatch,
    /// The last batch outlives its run, so it takes the reservation along.
    memory: Option<Memory>,
}

impl Chunk {
    pub(crate) fn is_last(&self) -> bool {
        self.memory.is_some()
    }
}

pub(crate) struct Batcher {
    context: Context,
    name: String,
    columns: Vec<Column>,
    stage: Stage,
    /// The rows and bytes of the batch being built.
    rows: usize,
    bytes: usize,
    earlier_rows: u64,
    longest_row: usize,
    memory: Memory,
}

enum Stage {
    /// The cells of the first batch wait for the types that are guessed from them.
    Sampling(Vec<Cell<'static>>),
    Building(Vec<Builder>),
    Surveying,
}

impl Batcher {
    pub(crate) fn new(context: &Context, name: String, task: Task, prepared: &dyn Prepared) -> Result<Self> {
        let (stage, columns) = match task {
            Task::Sample => (Stage::Sampling(Vec::new()), distinct(prepared.columns())?),
            Task::Read(columns) => (Stage::Building(builders(&columns)), columns),
            Task::Survey(columns) => (Stage::Surveying, columns),
        };
        let mut memory = Memory::new(context);
        memory.hold(context, 0)?;
        Ok(Self {
            context: context.clone(),
            name,
            columns,
            stage,
            rows: 0,
            bytes: 0,
            earlier_rows: 0,
            longest_row: context.batch_bytes(),
            memory,
        })
    }

    pub(crate) fn next_chunk(&mut self, run: &mut dyn Run) -> Result<Chunk> {
        let is_last = !run.read(self)?;
        if !matches!(self.stage, Stage::Building(_)) {
            if is_last {
                self.columns.iter_mut().for_each(|column| column.candidates.make_certain());
            }
            if let Stage::Sampling(sample) = mem::replace(&mut self.stage, Stage::Building(builders(&self.columns))) {
                (0..self.columns.len()).cycle().zip(sample).try_for_each(|(index, cell)| self.push(index, cell))?;
            }
        }
        let Stage::Building(builders) = &mut self.stage else { unreachable!("the other stages end above") };
        let batch = batch_of(&self.columns, builders.iter_mut().map(Builder::finish).collect(), self.rows)?;
        self.earlier_rows += mem::take(&mut self.rows) as u64;
        self.bytes = 0;
        let memory = is_last.then(|| {
            self.memory.shrink_to(batch.get_array_memory_size());
            mem::replace(&mut self.memory, Memory::new(&self.context))
        });
        Ok(Chunk { columns: self.columns.clone(), batch, memory })
    }

    /// The error for a `cell` that the column at `index` cannot hold.
    fn misfit(&self, index: usize, cell: &Cell<'_>) -> Error {
        let column = &self.columns[index];
        let row = self.earlier_rows + self.rows as u64 + 1;
        let is_blob = matches!(cell, Cell::Bytes(_));
        let problem = match cell {
            Cell::BadText => "text that is not UTF-8",
            _ if is_blob != column.is_binary() && !column.may_hold(cell) => "blobs among other values",
            _ => {
                return ErrorKind::BadColumn {
                    input: self.name.clone(),
                    row,
                    field: column.name.clone(),
                    value: cell.text().map_or_else(|| "a blob".into(), |text| text.chars().take(SHOWN_CHARS).collect()),
                    expected: types::name(column.data_type()),
                }
                .into();
            }
        };
        Error::external(format!(
            "{}, row {row}: column {} holds {problem}; to read its bytes, CAST it AS BLOB in the query",
            self.name, column.name
        ))
    }
}

impl Rows for Batcher {
    fn start_row(&mut self, bytes: usize) -> Result<()> {
        if bytes <= self.longest_row {
            return Ok(());
        }
        if bytes > max_row_bytes(&self.context) {
            return Err(row_too_long(&self.context, bytes));
        }
        // The driver has the row. Unless it is only looked at, so have the sample and the batch, or two batches.
        let copies = if matches!(self.stage, Stage::Surveying) { 1 } else { 3 };
        self.memory.hold(&self.context, copies * bytes)?;
        self.context.note_row(bytes);
        self.longest_row = bytes;
        Ok(())
    }

    fn push(&mut self, index: usize, cell: Cell<'_>) -> Result<()> {
        let cell = if self.columns[index].is_null(&cell) { Cell::Null } else { cell };
        self.bytes += cell.size();
        let fits = match &mut self.stage {
            Stage::Building(builders) => builders[index].push(&cell),
            Stage::Sampling(_) | Stage::Surveying => self.columns[index].narrow(&cell),
        };
        if !fits {
            return Err(self.misfit(index, &cell));
        }
        if let Stage::Sampling(sample) = &mut self.stage {
            sample.push(cell.into_owned());
            self.bytes += size_of::<Cell<'_>>();
        }
        Ok(())
    }

    fn end_row(&mut self) -> ControlFlow<()> {
        if matches!(self.stage, Stage::Surveying) {
            self.earlier_rows += 1;
            return ControlFlow::Continue(());
        }
        self.rows += 1;
        // A row of no columns still counts for something.
        self.bytes += 1;
        if self.bytes >= self.context.batch_bytes() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

fn builders(columns: &[Column]) -> Vec<Builder> {
    columns.iter().map(|column| Builder::new(column.data_type())).collect()
}

fn distinct(columns: Vec<Column>) -> Result<Vec<Column>> {
    let mut names = std::collections::HashSet::new();
    match columns.iter().find(|column| !names.insert(&column.name)) {
        Some(Column { name, .. }) => {
            Err(Error::usage(format!("the query has two columns named {name}: rename one with AS")))
        }
        None => Ok(columns),
    }
}
