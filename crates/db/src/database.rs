//! Naming a database, and querying it.

use std::sync::Arc;

use cursorx_core::{Context, Cursor, Error, Result, Table, Value};

use crate::driver::{Driver, Statement};
use crate::query::Query;

/// Where a database is. Each cursor has a read-only connection of its own, so any number can be open at once.
#[derive(Clone)]
pub struct Database {
    context: Context,
    driver: Arc<dyn Driver>,
}

impl Database {
    /// The server at a `postgres://` or `postgresql://` URL, or else the SQLite file at a path. Nothing is opened yet.
    ///
    /// No error shows a URL, since that may hold a password.
    pub fn open(context: &Context, location: &str) -> Result<Self> {
        Ok(Self { context: context.clone(), driver: driver_for(location)? })
    }

    /// Starts the query `sql`, in which each `?` stands for one of `args`.
    ///
    /// A thread reads at most two batches ahead, and ends after the cursor does. Where the database leaves a column's
    /// type open, it is guessed from the first rows; if a later value breaks the guess, the query runs again.
    pub fn cursor(&self, sql: &str, args: impl IntoIterator<Item = impl Into<Value>>) -> Result<Cursor> {
        let args = args.into_iter().map(Into::into).collect();
        let statement = Statement { driver: self.driver.clone(), sql: sql.into(), args };
        Cursor::new(&self.context, Query::start(&self.context, statement)?)
    }

    /// All the rows of a query, as a table. It is an error if they do not fit the budget.
    pub fn query(&self, sql: &str, args: impl IntoIterator<Item = impl Into<Value>>) -> Result<Table> {
        self.cursor(sql, args)?.collect()
    }
}

fn driver_for(location: &str) -> Result<Arc<dyn Driver>> {
    match location.split_once("://") {
        #[cfg(feature = "postgres")]
        Some(("postgres" | "postgresql", _)) => Ok(Arc::new(crate::postgres::Postgres::new(location)?)),
        #[cfg(feature = "sqlite")]
        None if !location.contains("password=") => Ok(Arc::new(crate::sqlite::Sqlite(location.into()))),
        _ => Err(Error::usage(
            "a database is the path of a SQLite file (feature sqlite) or a postgres:// URL (feature postgres)",
        )),
    }
}

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Database").field(&self.driver.name()).finish()
    }
}
