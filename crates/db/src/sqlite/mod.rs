//! SQLite. All runs of a query share one connection and its read transaction.

mod arguments;
mod columns;
mod file;
mod load;
mod values;

use std::hash::{BuildHasher, Hash, Hasher};
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::sync::Arc;

use cursorx_core::engine::{Commit, Input, Stream};
use cursorx_core::{Error, Result, Value};
use foldhash::fast::{FixedState, FoldHasher};
use parking_lot::Mutex;
use rusqlite::limits::Limit;
use rusqlite::types::{Value as Bound, ValueRef};
use rusqlite::{Connection, ErrorCode, Statement};

use self::arguments::{BY_TIME, adapted, bound, compare_times};
use self::file::Unlocked;
use self::values::{candidates, cell};
use crate::cell::Cell;
use crate::column::Column;
use crate::driver::{Driver, Prepared, Rows, Run, check_argument_count, not_a_query};
use crate::load::TargetTable;
use crate::query::{max_row_bytes, row_too_long};
use crate::tokens::{Dialect, Tokens};
use crate::watch::Watch;

/// How many of SQLite's instructions run between two looks at the watch: some tens of microseconds.
const STEPS_PER_LOOK: i32 = 4096;

const HAS_DATETIMES: &str =
    "select exists (select 1 from sqlite_schema where sql like '%datetime%' or sql like '%timestamp%')";

pub(crate) struct Sqlite(pub PathBuf);

impl Driver for Sqlite {
    fn name(&self) -> String {
        self.0.display().to_string()
    }

    fn prepare(&self, sql: &str, args: &[Value], watch: &Watch) -> Result<Box<dyn Prepared>> {
        let failed = |error| failure(&self.name(), error);
        let (mut connection, unlocked) = file::open(&self.0).map_err(failed)?;
        let current = Arc::new(Mutex::new(watch.clone()));
        let watched = current.clone();
        connection.progress_handler(STEPS_PER_LOOK, Some(move || watched.lock().check().is_err())).map_err(failed)?;
        connection.create_collation(BY_TIME, compare_times).map_err(failed)?;

        let statement = connection.prepare(sql).map_err(failed)?;
        if statement.column_count() == 0 || !statement.readonly() {
            return Err(not_a_query());
        }
        check_argument_count(statement.parameter_count(), args)?;
        let column = |declared: rusqlite::Column<'_>| {
            Column::new(declared.name(), candidates(&declared.decl_type().unwrap_or_default().to_uppercase()))
        };
        let columns = statement.columns().map(column).collect();
        let has_datetimes =
            !args.is_empty() && connection.query_row(HAS_DATETIMES, [], |row| row.get(0)).map_err(failed)?;
        let sql = adapted(sql, &statement, args, has_datetimes)?;
        drop(statement);
        let args = args.iter().map(bound).collect();
        Ok(Box::new(Snapshot { name: self.name(), connection, unlocked, current, sql, args, columns }))
    }

    fn load(&self, rows: Input, table: &TargetTable) -> Result<Stream<Commit>> {
        load::load(&self.0, rows, table)
    }
}

fn failure(name: &str, error: rusqlite::Error) -> Error {
    Error::external(format!("{name}: {error}"))
}

struct Snapshot {
    name: String,
    connection: Connection,
    unlocked: Option<Unlocked>,
    /// The watch of the run that SQLite is working on.
    current: Arc<Mutex<Watch>>,
    sql: String,
    args: Vec<Bound>,
    columns: Vec<Column>,
}

impl Snapshot {
    fn bound_statement(&self, sql: &str) -> rusqlite::Result<Statement<'_>> {
        self.limit_cells(usize::MAX)?;
        let mut statement = self.connection.prepare(sql)?;
        self.args.iter().zip(1_usize..).try_for_each(|(arg, number)| statement.raw_bind_parameter(number, arg))?;
        Ok(statement)
    }

    /// Makes SQLite refuse to load or compute a longer value.
    fn limit_cells(&self, bytes: usize) -> rusqlite::Result<()> {
        self.connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, bytes.try_into().unwrap_or(i32::MAX)).map(drop)
    }

    /// Whether no row is longer than `bytes`. For `octet_length`, SQLite does not load a stored value.
    fn rows_fit(&self, bytes: usize) -> rusqlite::Result<bool> {
        let tokens = Tokens::new(&self.sql, Dialect::Sqlite);
        let ends = tokens.iter().enumerate().filter(|(_, token)| *token == ";");
        let query = tokens.replaced(&ends.map(|(index, _)| (index, String::new())).collect());
        let names: Vec<_> = (0..self.columns.len()).map(|index| format!("c{index}")).collect();
        // Summed in groups, since an expression may be only 1000 deep.
        let length = |name: &String| format!("ifnull(octet_length({name}), 0)");
        let sum = |names: &[String]| format!("({})", names.iter().map(length).collect::<Vec<_>>().join("+"));
        let total = names.chunks(64).map(sum).collect::<Vec<_>>().join("+");
        let names = names.join(",");
        let mut statement = self.bound_statement(&format!(
            "with cursorx_rows({names}) as ({query}\n) select 1 from cursorx_rows where {total} > {bytes}"
        ))?;
        self.limit_cells(bytes)?;
        Ok(statement.raw_query().next()?.is_none())
    }
}

impl Prepared for Snapshot {
    fn columns(&self) -> Vec<Column> {
        self.columns.clone()
    }

    fn run(&self, watch: &Watch) -> Result<Box<dyn Run + '_>> {
        // Some failures make SQLite roll back by itself.
        if self.connection.is_autocommit() {
            return Err(Error::external(format!("{}: the query's snapshot was lost", self.name)));
        }
        let statement = self.bound_statement(&self.sql).map_err(|error| failure(&self.name, error))?;
        let max_cell = max_row_bytes(&watch.context)
            .min(watch.context.share(cursorx_core::internal::Share::Morsels) / self.columns.len());
        let digest = FixedState::default().build_hasher();
        Ok(Box::new(Execution { snapshot: self, statement, watch: watch.clone(), max_cell, rows_read: 0, digest }))
    }
}

/// SQLite loads a whole row before we see any of it, and can limit only the length of each cell. So a run starts
/// with a limit under which any row fits the budget. If a cell passes that, all rows are measured without being
/// loaded; if they fit, the run starts over with a row's limit for each cell, and skips the rows that it has given.
struct Execution<'a> {
    snapshot: &'a Snapshot,
    statement: Statement<'a>,
    watch: Watch,
    max_cell: usize,
    rows_read: u64,
    /// Of the rows read, to be sure that it is those which are skipped.
    digest: FoldHasher<'static>,
}

enum Stop {
    Sqlite(rusqlite::Error),
    Ours(Error),
}

impl From<rusqlite::Error> for Stop {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl Execution<'_> {
    fn step(&mut self, rows: &mut dyn Rows) -> Result<bool, Stop> {
        self.snapshot.limit_cells(self.max_cell)?;
        // Dropping it would rewind the statement, which the next call reads on from.
        let mut result = ManuallyDrop::new(self.statement.raw_query());
        let mut values = Vec::new();
        while let Some(row) = result.next()? {
            let mut cells = recycled(values);
            for index in 0..self.snapshot.columns.len() {
                let value = row.get_ref(index)?;
                hash(value, &mut self.digest);
                cells.push(cell(value));
            }
            self.rows_read += 1;
            rows.start_row(cells.iter().map(Cell::len).sum()).map_err(Stop::Ours)?;
            cells.drain(..).enumerate().try_for_each(|(index, cell)| rows.push(index, cell)).map_err(Stop::Ours)?;
            values = recycled(cells);
            if rows.end_row().is_break() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Raises the limit on cells if that is safe, and returns to the current row.
    fn allow_longer_cells(&mut self) -> rusqlite::Result<bool> {
        let max_row = max_row_bytes(&self.watch.context);
        if self.max_cell == max_row || !self.snapshot.rows_fit(max_row)? {
            return Ok(false);
        }
        self.max_cell = max_row;
        let mut result = ManuallyDrop::new(self.statement.raw_query());
        let mut digest = FixedState::default().build_hasher();
        for _ in 0..self.rows_read {
            let Some(row) = result.next()? else { return Ok(false) };
            for index in 0..self.snapshot.columns.len() {
                hash(row.get_ref(index)?, &mut digest);
            }
        }
        Ok(digest.finish() == self.digest.finish())
    }
}

impl Run for Execution<'_> {
    fn read(&mut self, rows: &mut dyn Rows) -> Result<bool> {
        *self.snapshot.current.lock() = self.watch.clone();
        let outcome = loop {
            match self.step(rows) {
                Ok(has_more) => break Ok(has_more),
                Err(Stop::Ours(error)) => break Err(error),
                Err(Stop::Sqlite(error)) if error.sqlite_error_code() != Some(ErrorCode::TooBig) => {
                    break Err(failure(&self.snapshot.name, error));
                }
                Err(Stop::Sqlite(_)) if self.allow_longer_cells().unwrap_or(false) => {}
                Err(Stop::Sqlite(_)) => {
                    break Err(row_too_long(&self.watch.context, max_row_bytes(&self.watch.context) + 1));
                }
            }
        };
        self.snapshot.unlocked.iter().try_for_each(Unlocked::check)?;
        outcome
    }
}

/// An empty vector's memory, for cells that borrow from another row.
fn recycled<'b>(cells: Vec<Cell<'_>>) -> Vec<Cell<'b>> {
    cells.into_iter().map(|_| Cell::Null).collect()
}

fn hash(value: ValueRef<'_>, digest: &mut impl Hasher) {
    match value {
        ValueRef::Null => digest.write_u8(0),
        ValueRef::Integer(value) => value.hash(digest),
        ValueRef::Real(value) => value.to_bits().hash(digest),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => bytes.hash(digest),
    }
}
