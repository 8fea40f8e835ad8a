//! Loading a table of SQLite, with statements that insert many rows each.
//!
//! Rows usually go in as they come. In two cases they first wait in the job's spill space:
//!
//! - The file is in use, perhaps by the very query that gives the rows. Without the lock SQLite would keep every new
//!   page in memory, so the load waits until the query has ended.
//! - A new table gets decimals. Only all of them tell whether SQLite's numbers can hold them, or text must.

use std::collections::HashSet;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use cursorx_core::engine::{Commit, Input, Stream};
use cursorx_core::internal::{Spool, conform};
use cursorx_core::{Error, Result};
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, MAIN_DB};

use super::columns::{Affinity, DECIMAL_TEXT, Values, declaration, is_decimal};
use super::failure;
use crate::load::{TargetTable, Transaction, quoted, write_all};

/// A statement takes about so many values. Running one costs as much as inserting a short row, which this spreads thin.
const VALUES_PER_STATEMENT: usize = 256;

/// How long a load whose rows have all come waits for other connections to let go of the file.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) fn load(path: &Path, input: Input, table: &TargetTable) -> Result<Stream<Commit>> {
    let load = Load::open(path, table, &input.properties.fields)?;
    let has_lock = load.lock(Duration::ZERO)?;
    let has_decimals = load.fields.fields().iter().any(|field| is_decimal(field.data_type()));
    if has_lock && (load.exists()? || !has_decimals) {
        return load.insert(input.stream, &HashSet::new());
    }
    let context = input.context().clone();
    let spool = Spool::new(&context, &load.fields, context.batch_bytes())?;
    let too_long = Arc::new(Mutex::new(HashSet::new()));
    let (fields, found) = (load.fields.clone(), too_long.clone());
    let surveyed = input.stream.map_batches(move |batch, _| {
        let batch = conform(batch, &fields)?;
        let long = too_long_decimals(&batch);
        found.lock().extend(long);
        Ok(batch)
    });
    Ok(spool.fill(surveyed).then(move || {
        let commit = move || {
            if !has_lock && !load.lock(PATIENCE)? {
                return Err(load.table.refusal("the database is locked; close the cursors that are open on it"));
            }
            let too_long = too_long.lock().clone();
            load.insert(spool.into_stream(), &too_long)?.finish()?()
        };
        Ok(Stream::from_iter(&context, [Ok(Box::new(commit) as Commit)]))
    }))
}

/// The places of the columns that have a decimal which is no number of SQLite's.
fn too_long_decimals(batch: &RecordBatch) -> Vec<usize> {
    let is_too_long = |at: &usize| {
        is_decimal(batch.column(*at).data_type()) && Values::new(batch.column(*at), Affinity::Numeric).is_err()
    };
    (0..batch.num_columns()).filter(is_too_long).collect()
}

struct Load {
    name: String,
    table: TargetTable,
    fields: SchemaRef,
    /// Closing it rolls back.
    connection: Connection,
    /// Dropped after the connection.
    _new_file: Option<NewFile>,
}

/// A file that the load has made, and that goes again if nothing was committed to it.
struct NewFile(PathBuf);

impl Drop for NewFile {
    fn drop(&mut self) {
        let mut journal = self.0.clone().into_os_string();
        journal.push("-journal");
        let has_other_writer = Path::new(&journal).exists();
        if fs::metadata(&self.0).is_ok_and(|file| file.len() == 0) && !has_other_writer {
            let _ = fs::remove_file(&self.0);
        }
    }
}

impl Load {
    fn open(path: &Path, table: &TargetTable, fields: &SchemaRef) -> Result<Self> {
        let name = path.display().to_string();
        let _new_file = fs::symlink_metadata(path).is_err().then(|| NewFile(path.into()));
        let connection = Connection::open(path).map_err(|error| failure(&name, error))?;
        if connection.path() == Some("") {
            return Err(table.refusal("a database in memory would vanish with its rows; name a file"));
        } else if connection.is_readonly(MAIN_DB).map_err(|error| failure(&name, error))? {
            return Err(table.refusal(format!("{name} is read-only")));
        }
        Ok(Self { name, table: table.clone(), fields: fields.clone(), connection, _new_file })
    }

    fn failure(&self, error: rusqlite::Error) -> Error {
        failure(&self.name, error)
    }

    /// Begins the transaction, unless the file is still in use after so long.
    fn lock(&self, patience: Duration) -> Result<bool> {
        match self.connection.busy_timeout(patience).and_then(|()| self.connection.execute_batch("begin exclusive")) {
            Ok(()) => Ok(true),
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => Ok(false),
            Err(error) => Err(self.failure(error)),
        }
    }

    /// The table's columns, each with its declared type. There are none if it does not exist.
    fn columns(&self) -> Result<Vec<(String, String)>> {
        let query = || -> rusqlite::Result<_> {
            let mut statement = self.connection.prepare("select name, type from pragma_table_info(?)")?;
            statement.query_map([&self.table.name], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
        };
        query().map_err(|error| self.failure(error))
    }

    fn exists(&self) -> Result<bool> {
        match self.columns()?.is_empty() {
            false if !self.table.appends => Err(self.table.exists_already()),
            is_absent => Ok(!is_absent),
        }
    }

    /// Creates the table, with text for the fields at the places `as_text`.
    fn create(&self, as_text: &HashSet<usize>) -> Result<()> {
        let columns = self.fields.fields().iter().enumerate().map(|(at, field)| {
            let declared = declaration(field.data_type());
            let declared = if as_text.contains(&at) { declared.replace("DECIMAL", DECIMAL_TEXT) } else { declared };
            format!("{} {declared}", quoted(field.name()))
        });
        let sql = format!("create table {} ({})", quoted(&self.table.name), Vec::from_iter(columns).join(", "));
        self.connection.execute(&sql, []).map(drop).map_err(|error| self.failure(error))
    }

    /// The work of inserting `rows`, once the lock is held.
    fn insert(self, rows: Stream, as_text: &HashSet<usize>) -> Result<Stream<Commit>> {
        if !self.exists()? {
            self.create(as_text)?;
        }
        let columns = self.columns()?;
        let names: Vec<_> = columns.iter().map(|(name, _)| &name[..]).collect();
        let places = self.table.places(&self.fields, &names)?;
        let affinities: Vec<_> = places.iter().map(|&at| Affinity::of(&columns[at].1)).collect();
        let (table, fields) = (self.table.clone(), self.fields.clone());
        let encoded = rows.map(move |batch, _| {
            let batch = conform(batch, &fields)?;
            let values = |(at, column)| {
                Values::new(column, affinities[at]).map_err(|error| table.misfit(fields.field(at).name(), error))
            };
            let columns = batch.columns().iter().enumerate().map(values).collect::<Result<_>>()?;
            Ok(Rows { columns, len: batch.num_rows() })
        });

        let names: Vec<_> = places.iter().map(|&at| quoted(names[at])).collect();
        let row = format!("({})", vec!["?"; names.len()].join(","));
        let statement = |rows| {
            let values = vec![&row[..]; rows].join(",");
            Insert {
                sql: format!("insert into {} ({}) values {values}", quoted(&self.table.name), names.join(",")),
                rows,
            }
        };
        let inserts = [statement(VALUES_PER_STATEMENT.div_ceil(names.len())), statement(1)];
        Ok(write_all(encoded, Inserting { load: self, inserts }))
    }
}

struct Rows {
    columns: Vec<Values>,
    len: usize,
}

/// A statement that inserts so many rows.
struct Insert {
    sql: String,
    rows: usize,
}

impl Insert {
    /// Runs as often as the rows that are `left` fill it.
    fn run(&self, connection: &Connection, columns: &[Values], left: &mut Range<usize>) -> rusqlite::Result<()> {
        let mut statement = connection.prepare_cached(&self.sql)?;
        while left.len() >= self.rows {
            let mut number = 0_usize;
            for row in left.take(self.rows) {
                for column in columns {
                    number += 1;
                    statement.raw_bind_parameter(number, column.get(row))?;
                }
            }
            statement.raw_execute()?;
        }
        Ok(())
    }
}

struct Inserting {
    load: Load,
    /// For many rows, and for each of those that remain.
    inserts: [Insert; 2],
}

impl Transaction for Inserting {
    type Rows = Rows;

    fn write(&mut self, rows: Rows) -> Result<()> {
        let mut left = 0..rows.len;
        let inserted =
            self.inserts.iter().try_for_each(|insert| insert.run(&self.load.connection, &rows.columns, &mut left));
        inserted.map_err(|error| self.load.failure(error))
    }

    fn commit(self) -> Result<()> {
        self.load.connection.execute_batch("commit").map_err(|error| self.load.failure(error))
    }
}
