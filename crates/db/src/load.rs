//! What loading a table is for every database: its name, its columns, and one transaction.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringBuilder};
use arrow::datatypes::Schema;
use cursorx_core::engine::{Commit, Input, Items, Ordered, Sink, Stream, items};
use cursorx_core::{Error, Result};

use crate::driver::Driver;

/// A table to load, and whether it may exist. A name converts to a new table.
#[derive(Clone, Debug)]
#[must_use]
pub struct TargetTable {
    pub(crate) name: String,
    pub(crate) appends: bool,
}

impl TargetTable {
    /// The table with exactly this name, which needs no quotes. In PostgreSQL, `sales.orders` is in the schema `sales`
    /// if there is one.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), appends: false }
    }

    /// Adds to the table if it exists. Each field goes to the column of its name, and the other columns get their
    /// defaults.
    pub fn append(self) -> Self {
        Self { appends: true, ..self }
    }

    pub(crate) fn refusal(&self, problem: impl std::fmt::Display) -> Error {
        Error::usage(format!("cannot load the table {:?}: {problem}", self.name))
    }

    pub(crate) fn exists_already(&self) -> Error {
        self.refusal("it exists already; export@a, or append in Rust, adds to it")
    }

    pub(crate) fn misfit(&self, field: &str, problem: impl std::fmt::Display) -> Error {
        self.refusal(format!("in field {field}: {problem}"))
    }

    /// The place of each of the `fields` among the table's `columns`: that of its name, or else in another case.
    pub(crate) fn places(&self, fields: &Schema, columns: &[&str]) -> Result<Vec<usize>> {
        let mut places = Vec::new();
        for name in fields.fields().iter().map(|field| field.name()) {
            let alike: Vec<_> = (0..columns.len()).filter(|&at| columns[at].eq_ignore_ascii_case(name)).collect();
            let place = match (alike.iter().find(|&&at| columns[at] == name), &alike[..]) {
                (Some(place), _) | (None, [place]) => *place,
                _ => return Err(self.refusal(format!("it has no column {name}, but {}", columns.join(", ")))),
            };
            if places.contains(&place) {
                return Err(self.refusal(format!("two fields would go to its column {}", columns[place])));
            }
            places.push(place);
        }
        Ok(places)
    }
}

impl<S: Into<String>> From<S> for TargetTable {
    fn from(name: S) -> Self {
        Self::new(name)
    }
}

pub(crate) struct TableSink {
    pub driver: Arc<dyn Driver>,
    pub table: TargetTable,
}

impl Sink for TableSink {
    fn open(&self, input: Input) -> Result<Stream<Commit>> {
        let fields = input.properties.fields.fields().clone();
        let mut names = fields.iter().map(|field| field.name()).chain([&self.table.name]);
        if fields.is_empty() {
            return Err(self.table.refusal("the rows have no fields"));
        } else if let Some(name) = names.find(|name| name.is_empty() || name.contains('\0')) {
            return Err(self.table.refusal(format!("{name:?} cannot be a name in SQL")));
        }
        self.driver.load(input, &self.table)
    }
}

/// `name` as an identifier, whatever it holds.
pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The values of `column` as the text that `write` makes of each.
pub(crate) fn spelled(column: &ArrayRef, write: fn(&mut Vec<u8>, &dyn Array, usize)) -> ArrayRef {
    let nulls = column.logical_nulls();
    let mut texts = StringBuilder::with_capacity(column.len(), 0);
    let mut text = Vec::new();
    for row in 0..column.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            texts.append_null();
        } else {
            text.clear();
            write(&mut text, column, row);
            texts.append_value(String::from_utf8_lossy(&text));
        }
    }
    Arc::new(texts.finish())
}

/// A load that is under way. Dropping it rolls it back.
pub(crate) trait Transaction: Send + 'static {
    /// A batch as the workers have encoded it.
    type Rows: Send + 'static;

    fn write(&mut self, rows: Self::Rows) -> Result<()>;

    /// Has the database accept all that was written.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn commit(self) -> Result<()>;
}

/// The work of writing `rows` in `transaction`. Meanwhile the other workers read and encode those that follow.
pub(crate) fn write_all<T: Transaction>(rows: Stream<T::Rows>, transaction: T) -> Stream<Commit> {
    rows.ordered(Writing(Some(transaction)))
}

/// The transaction, until it becomes the commit.
struct Writing<T>(Option<T>);

impl<T: Transaction> Ordered<T::Rows> for Writing<T> {
    type Output = Commit;

    fn push(&mut self, rows: T::Rows) -> Result<Items<Commit>> {
        self.0.as_mut().map(|transaction| transaction.write(rows)).transpose().map(|_| items(None))
    }

    fn finish(&mut self) -> Result<Items<Commit>> {
        self.0.as_mut().map(Transaction::flush).transpose()?;
        Ok(items(self.0.take().map(|transaction| Box::new(|| transaction.commit()) as Commit)))
    }
}
