//! All that this crate asks of the engine: a query as the scan of a plan, its batches, and their memory.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use cursorx_core::internal::{Properties, Purpose, Pushdown, Reservation, Scan, Stream, new_batch, schema_of};
use cursorx_core::{Context, Cursor, Error, Result};
use cursorx_expr::Needs;
use parking_lot::Mutex;

use crate::column::Column;
use crate::worker::{Batches, Statement, Worker};

/// The sample or the batch being built, whose buffers may be half empty, and one that waits.
const HELD_BATCHES: usize = 4;

const ROWS: Purpose = Purpose { what: "a query's rows", advice: "keep fewer database cursors open at once" };

pub(crate) struct Query {
    worker: Arc<Worker>,
    columns: Vec<Column>,
    /// The run that gave the columns, until it is read or its types prove wrong.
    first_run: Mutex<Option<Batches>>,
}

impl Query {
    pub(crate) fn cursor(context: &Context, statement: Statement) -> Result<Cursor> {
        let worker = Worker::spawn(context, statement)?;
        let (columns, first_run) = worker.sample()?;
        Cursor::new(context, Self { worker, columns, first_run: Some(first_run).into() })
    }
}

impl Scan for Query {
    fn name(&self) -> String {
        self.worker.statement.name()
    }

    fn describe(&self) -> String {
        format!("{}: {}", self.name(), self.worker.statement.sql.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    fn properties(&self) -> Result<Properties> {
        Ok(Properties::unordered(schema(&self.columns)))
    }

    fn open(&self, _: &Pushdown) -> Result<Stream> {
        let batches = self.first_run.lock().take().unwrap_or_else(|| self.worker.read(self.columns.clone()));
        Ok(Stream::from_iter(&self.worker.context, batches))
    }

    /// Every column is built whether it is needed or not, so all are inferred at once.
    fn infer(&mut self, _: &Needs) -> Result<bool> {
        if !self.columns.iter().any(|column| column.candidates.is_guess()) {
            return Ok(false);
        }
        let inferred = self.worker.survey(self.columns.clone())?;
        let changed = inferred.iter().zip(&self.columns).any(|(new, old)| {
            new.data_type() != old.data_type()
                || new.candidates.provenance(&new.name).text != old.candidates.provenance(&old.name).text
        });
        self.columns = inferred;
        if changed {
            *self.first_run.get_mut() = None;
        }
        Ok(true)
    }
}

fn schema(columns: &[Column]) -> SchemaRef {
    schema_of(columns.iter().map(Column::field))
}

pub(crate) fn batch_of(columns: &[Column], arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    new_batch(&schema(columns), arrays, rows)
}

/// The longest row that a job takes.
pub(crate) fn max_row_bytes(context: &Context) -> usize {
    context.max_row_bytes()
}

pub(crate) fn row_too_long(context: &Context, bytes: usize) -> Error {
    context.row_too_large("a row of the query", bytes)
}

/// A run's part of the budget.
pub(crate) struct Memory(Reservation);

impl Memory {
    pub(crate) fn new(context: &Context) -> Self {
        Self(context.reservation())
    }

    /// Reserves for ordinary batches, and `extra` bytes for long rows.
    pub(crate) fn hold(&mut self, context: &Context, extra: usize) -> Result<()> {
        self.0.resize(HELD_BATCHES * context.batch_bytes() + extra, ROWS)
    }

    pub(crate) fn shrink_to(&mut self, bytes: usize) {
        self.0.resize_if_free(bytes.min(self.0.bytes()));
    }
}
