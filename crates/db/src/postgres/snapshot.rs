//! A query on one snapshot.
//!
//! The first run's connection holds the snapshot, and the locks on the query's tables, for as long as the cursor
//! lives. Its query runs behind a savepoint, so cancelling that loses neither. Each later run has a connection of
//! its own, which imports the snapshot.

use std::cell::{Cell as Flag, RefCell};
use std::rc::Rc;

use cursorx_core::{Result, Value};
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::Message;

use super::connection::Connection;
use super::failure::{Failure, Outcome};
use super::statement::{BEFORE_DESCRIBING, Statement, describe, execute};
use super::values::Field;
use super::{arguments, placeholders};
use crate::cell::Cell;
use crate::column::Column;
use crate::driver::{Prepared, Rows, Run, not_a_query};
use crate::watch::Watch;

/// It is never committed.
const BEGIN: &str = "begin isolation level repeatable read read only";

/// Otherwise a scan joins any other that is under way, and each run gives its rows in another order.
const SCAN_FROM_THE_START: &str = "set local synchronize_seqscans = off";

/// A later run may queue behind a change that waits for the first run's locks, a deadlock that the server cannot see.
const LIMIT_LOCK_WAITS: &str = "set local lock_timeout = '10s'";

/// The tables that we hold and that were truncated, rewritten or created after our snapshot, in which they look
/// empty. `pg_class` is read as of the snapshot, and `pg_relation_filenode` as of now.
const TABLES_NEWER_THAN_SNAPSHOT: &str = "
    select l.relation from pg_catalog.pg_locks l left join pg_catalog.pg_class c on c.oid = l.relation
    where l.pid = pg_catalog.pg_backend_pid() and l.locktype = 'relation'
    and (c.oid is null or c.relfilenode <> 0 and c.relfilenode <> pg_catalog.pg_relation_filenode(c.oid))";

const MAX_SNAPSHOTS: usize = 5;

pub(super) struct Snapshot {
    holder: Rc<RefCell<Connection>>,
    /// What other connections import it by, unless the server cannot share snapshots.
    id: Option<String>,
    statement: Statement,
    has_run: Flag<bool>,
}

impl Snapshot {
    pub(super) fn take(mut connection: Connection, sql: &str, args: &[Value]) -> Outcome<Self> {
        let sql = placeholders::numbered(sql, args, connection.setting("standard_conforming_strings") == "off")?;
        for _ in 0..MAX_SNAPSHOTS {
            let id = begin(&mut connection)?;
            let statement = prepare(&mut connection, &sql, args)?;
            statement.bind(&mut connection)?;
            if !is_outdated(&mut connection)? {
                return Ok(Self { holder: Rc::new(connection.into()), id, statement, has_run: false.into() });
            }
            connection.run("rollback")?;
        }
        Err(Failure::fatal("the query's tables keep being replaced"))
    }

    fn import(&self, watch: &Watch) -> Outcome<Connection> {
        let unshared = || Failure::fatal("the query must run again, but this server cannot share its snapshot");
        let id = self.id.as_ref().ok_or_else(unshared)?;
        let server = self.holder.borrow().server.clone();
        let mut connection = server.connect(watch)?;
        let import = format!("{BEGIN}; set transaction snapshot '{id}'; {SCAN_FROM_THE_START}; {LIMIT_LOCK_WAITS}");
        connection.run(&import).map_err(|failure| match failure {
            Failure::Refused { message, .. } => {
                Failure::fatal(format!("the query must run again, but its snapshot is gone: {message}"))
            }
            other => other,
        })?;
        self.statement.bind(&mut connection)?;
        Ok(connection)
    }
}

/// Whether the server, or our account on it, lacks a function or a view.
fn is_unavailable(failure: &Failure) -> bool {
    failure.has_code("42") || failure.has_code("0A")
}

/// Starts the transaction, and gives its snapshot's id.
fn begin(connection: &mut Connection) -> Outcome<Option<String>> {
    let export = format!("{BEGIN}; {SCAN_FROM_THE_START}; select pg_catalog.pg_export_snapshot(); {BEFORE_DESCRIBING}");
    match connection.run(&export) {
        Ok(mut ids) => Ok(ids.pop().filter(|id| id.chars().all(|c| c.is_ascii_hexdigit() || c == '-'))),
        Err(failure) if is_unavailable(&failure) => {
            connection.run("rollback")?;
            connection.run(&format!("{BEGIN}; {BEFORE_DESCRIBING}")).map(|_| None)
        }
        Err(failure) => Err(failure),
    }
}

fn prepare(connection: &mut Connection, sql: &str, args: &[Value]) -> Outcome<Statement> {
    let types = arguments::types(connection, sql, args)?;
    let description = describe(connection, sql, &types)?;
    // A read-only transaction still allows such statements as `copy … to` a file on the server.
    let fields = description.fields.ok_or_else(not_a_query)?;
    let types = description.parameters;
    let arguments = args.iter().zip(&types).map(|(value, type_)| arguments::text(value, *type_)).collect();
    Ok(Statement { sql: sql.into(), types, arguments, fields })
}

/// Also sets the savepoint that the query runs behind.
fn is_outdated(connection: &mut Connection) -> Outcome<bool> {
    match connection.run(&format!("savepoint running; {TABLES_NEWER_THAN_SNAPSHOT}")) {
        Ok(tables) => Ok(!tables.is_empty()),
        Err(failure) if is_unavailable(&failure) => connection.run("rollback to running").map(|_| false),
        Err(failure) => Err(failure),
    }
}

impl Prepared for Snapshot {
    fn columns(&self) -> Vec<Column> {
        self.statement.fields.iter().map(Field::column).collect()
    }

    fn run(&self, watch: &Watch) -> Result<Box<dyn Run + '_>> {
        let is_first = !self.has_run.replace(true);
        let connection = if is_first { self.holder.clone() } else { Rc::new(self.import(watch)?.into()) };
        execute(&mut connection.borrow_mut())?;
        Ok(Box::new(Execution { connection, fields: &self.statement.fields }))
    }
}

struct Execution<'a> {
    connection: Rc<RefCell<Connection>>,
    fields: &'a [Field],
}

impl Execution<'_> {
    fn receive(&self, rows: &mut dyn Rows) -> Outcome<bool> {
        let mut connection = self.connection.borrow_mut();
        loop {
            let row = match connection.receive(|bytes| Ok(rows.start_row(bytes)?))? {
                Message::DataRow(row) => row,
                Message::CommandComplete(_) => continue,
                Message::ReadyForQuery(_) => return Ok(false),
                _ => return Err(Failure::unexpected()),
            };
            let mut ranges = row.ranges();
            for (index, field) in self.fields.iter().enumerate() {
                let range = ranges.next()?.ok_or_else(Failure::unexpected)?;
                let cell = range.map_or(Ok(Cell::Null), |range| field.decode(&row.buffer()[range]));
                rows.push(index, cell.map_err(|error| Failure::fatal(format!("in column {}, {error}", field.name)))?)?;
            }
            if rows.end_row().is_break() {
                return Ok(true);
            }
        }
    }
}

impl Run for Execution<'_> {
    fn read(&mut self, rows: &mut dyn Rows) -> Result<bool> {
        Ok(self.receive(rows)?)
    }
}

impl Drop for Execution<'_> {
    fn drop(&mut self) {
        self.connection.borrow_mut().abandon();
    }
}
