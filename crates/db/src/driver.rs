//! What each kind of database must do: fix a query on one snapshot, run it there as often as it is asked to,
//! and load rows into a table.

use std::ops::ControlFlow;

use cursorx_core::engine::{Commit, Input, Stream};
use cursorx_core::{Error, Result, Value};

use crate::cell::Cell;
use crate::column::Column;
use crate::load::TargetTable;
use crate::watch::Watch;

pub(crate) trait Driver: Send + Sync {
    /// What messages call the database. It holds no secret.
    fn name(&self) -> String;

    /// Connects and prepares `sql`. `watch` is that of the first run.
    fn prepare(&self, sql: &str, args: &[Value], watch: &Watch) -> Result<Box<dyn Prepared>>;

    /// The work of loading `rows`, of which nothing stays unless its commit is made.
    fn load(&self, rows: Input, table: &TargetTable) -> Result<Stream<Commit>>;
}

/// A query whose runs all see the same state of the database. Several may be under way at once.
pub(crate) trait Prepared {
    fn columns(&self) -> Vec<Column>;

    fn run(&self, watch: &Watch) -> Result<Box<dyn Run + '_>>;
}

/// One execution of a query. Dropping it before its end cancels it.
pub(crate) trait Run {
    /// Gives `rows` the next rows until it breaks off, and tells whether more may follow.
    ///
    /// It fails soon after its [`Watch`] does, and is not called again after its end or a failure.
    fn read(&mut self, rows: &mut dyn Rows) -> Result<bool>;
}

/// Where a driver puts a result.
pub(crate) trait Rows {
    /// Makes room for a row of `bytes`, or refuses it.
    fn start_row(&mut self, bytes: usize) -> Result<()>;

    /// The value in the column at `index` of the current row.
    fn push(&mut self, index: usize, cell: Cell<'_>) -> Result<()>;

    fn end_row(&mut self) -> ControlFlow<()>;
}

pub(crate) fn not_a_query() -> Error {
    Error::usage("only a query can be run, and it is read-only; export loads a table")
}

pub(crate) fn check_argument_count(placeholders: usize, args: &[Value]) -> Result<()> {
    if placeholders == args.len() {
        return Ok(());
    }
    Err(Error::usage(format!("the query has placeholders for {placeholders} arguments, but was given {}", args.len())))
}
