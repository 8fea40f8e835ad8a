//! A running query. A driver's rows borrow its connection, so it runs on a thread, which hands over batches.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use arrow::array::RecordBatch;
use cursorx_core::engine::{Purpose, Reservation, new_batch, schema_of};
use cursorx_core::{Context, Error, ErrorKind, Result};
use cursorx_expr::types;

use crate::cell::Cell;
use crate::column::{Builder, Column};
use crate::driver::{Rows, Statement};

/// How often a reader that waits for the database looks whether the job was cancelled.
const PATIENCE: Duration = Duration::from_millis(50);

/// The sample or the batch being built, whose buffers may be half empty, and one that waits.
const HELD_BATCHES: usize = 4;

/// The most characters of a value that an error shows.
const SHOWN_CHARS: usize = 60;

const PURPOSE: Purpose = Purpose { what: "a query's rows", advice: "keep fewer database cursors open at once" };

enum Message {
    Columns(Vec<Column>),
    Batch(RecordBatch),
    /// Without it, the rows were cut short.
    End,
}

/// The reader's end. Dropping it stops the thread at its next batch.
pub(crate) struct Batches {
    context: Context,
    /// Gone after the end or an error.
    messages: Option<Receiver<Result<Message>>>,
}

impl Batches {
    /// Runs `statement` until its columns are known. Their types are those of `known`, or else guessed.
    pub(crate) fn start(
        context: &Context,
        statement: &Arc<Statement>,
        known: Option<Vec<Column>>,
    ) -> Result<(Vec<Column>, Self)> {
        let (sender, messages) = sync_channel(1);
        let mut maker = Maker {
            name: statement.name(),
            batch_bytes: context.batch_bytes(),
            sender,
            sample: known.is_none().then(Vec::new),
            columns: known.unwrap_or_default(),
            builders: Vec::new(),
            rows: 0,
            rows_sent: 0,
            bytes: 0,
            _reservation: context.reserve(HELD_BATCHES * context.batch_bytes(), PURPOSE)?,
        };
        let statement = statement.clone();
        let work = move || {
            let outcome = statement.run(&mut maker).and_then(|()| maker.send_batch());
            // If that fails, nobody is reading any more.
            let _ = maker.sender.send(outcome.map(|()| Message::End));
        };
        std::thread::Builder::new().name("cursorx-db".into()).spawn(work).map_err(Error::external)?;
        let mut batches = Self { context: context.clone(), messages: Some(messages) };
        match batches.receive()? {
            Message::Columns(columns) => Ok((columns, batches)),
            _ => Err(Error::external("the query gave no columns")),
        }
    }

    fn receive(&mut self) -> Result<Message> {
        let Some(messages) = self.messages.take() else { return Ok(Message::End) };
        let message = loop {
            match messages.recv_timeout(PATIENCE) {
                Ok(message) => break message?,
                Err(RecvTimeoutError::Timeout) => self.context.check_cancelled()?,
                Err(RecvTimeoutError::Disconnected) => return Err(Error::external("the query stopped before its end")),
            }
        };
        self.messages = (!matches!(message, Message::End)).then_some(messages);
        Ok(message)
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = self.receive().map(|message| if let Message::Batch(batch) = message { Some(batch) } else { None });
        batch.transpose().inspect(|batch| self.context.count_read(batch.as_ref().map_or(0, RecordBatch::num_rows), 0))
    }
}

/// The thread's end.
struct Maker {
    name: String,
    batch_bytes: usize,
    sender: SyncSender<Result<Message>>,
    columns: Vec<Column>,
    /// The cells of the first batch, which wait for the types that are guessed from them.
    sample: Option<Vec<Cell<'static>>>,
    builders: Vec<Builder>,
    /// The rows and bytes of the batch being built.
    rows: usize,
    bytes: usize,
    rows_sent: u64,
    _reservation: Reservation,
}

impl Maker {
    fn send(&self, message: Message) -> Result<()> {
        self.sender.send(Ok(message)).map_err(|_| ErrorKind::Cancelled.into())
    }

    fn announce(&mut self) -> Result<()> {
        self.builders = self.columns.iter().map(|column| Builder::new(column.data_type())).collect();
        self.send(Message::Columns(self.columns.clone()))
    }

    fn send_batch(&mut self) -> Result<()> {
        if let Some(sample) = self.sample.take() {
            self.announce()?;
            (0..self.columns.len()).cycle().zip(sample).try_for_each(|(index, cell)| self.push(index, cell))?;
        }
        let schema = schema_of(self.columns.iter().map(Column::field));
        let batch = new_batch(&schema, self.builders.iter_mut().map(Builder::finish).collect(), self.rows)?;
        (self.rows_sent, self.rows, self.bytes) = (self.rows_sent + self.rows as u64, 0, 0);
        self.send(Message::Batch(batch))
    }
}

impl Rows for Maker {
    fn start(&mut self, columns: Vec<Column>) -> Result<()> {
        if self.sample.is_some() {
            let repeated =
                |(at, column): &(usize, &Column)| columns[..*at].iter().any(|other| other.name == column.name);
            if let Some((_, column)) = columns.iter().enumerate().find(repeated) {
                return Err(Error::usage(format!(
                    "the query has two columns named {}: rename one with AS",
                    column.name
                )));
            }
            self.columns = columns;
            Ok(())
        } else if self.columns.iter().map(|column| &column.name).eq(columns.iter().map(|column| &column.name)) {
            self.announce()
        } else {
            Err(Error::external(format!("the columns of {} changed while it was read", self.name)))
        }
    }

    fn push(&mut self, index: usize, cell: Cell<'_>) -> Result<()> {
        self.bytes += cell.size();
        let column = &mut self.columns[index];
        if let Some(sample) = &mut self.sample {
            column.narrow(&cell);
            sample.push(cell.into_owned());
            self.bytes += size_of::<Cell<'_>>();
        } else if !self.builders[index].push(&cell) {
            return Err(ErrorKind::BadColumn {
                input: self.name.clone(),
                row: self.rows_sent + self.rows as u64 + 1,
                field: column.name.clone(),
                value: cell.text().map_or_else(|| "a blob".into(), |text| text.chars().take(SHOWN_CHARS).collect()),
                expected: types::name(column.data_type()),
            }
            .into());
        }
        Ok(())
    }

    fn end_row(&mut self) -> Result<()> {
        self.rows += 1;
        // A row of no columns still counts for something.
        self.bytes += 1;
        if self.bytes >= self.batch_bytes { self.send_batch() } else { Ok(()) }
    }
}
