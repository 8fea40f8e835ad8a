//! Naming a database, querying it and loading it.

use std::path::Path;
use std::sync::Arc;

use cursorx_core::{Context, Cursor, Error, Flow, Result, Table, Value};

use crate::driver::Driver;
use crate::load::{TableSink, TargetTable};
use crate::query::Query;
use crate::secrets;
use crate::worker::{self, Statement};

/// Where a database is. Each cursor has a read-only connection of its own, so any number can be open at once.
#[derive(Clone)]
pub struct Database {
    context: Context,
    driver: Arc<dyn Driver>,
}

impl Database {
    /// The PostgreSQL server that a `postgres://` URL or a string of `key=value` pairs names, or else the SQLite file
    /// at a path. Nothing is opened yet.
    ///
    /// What a server's location leaves out comes from the `PG*` variables, as in libpq. No error shows a password.
    pub fn open(context: &Context, location: &str) -> Result<Self> {
        Ok(Self { context: context.clone(), driver: driver_for(location)? })
    }

    /// Starts the query `sql`, in which each `?` stands for one of `args`.
    ///
    /// A thread reads one batch ahead. Where the database leaves a column's type open, it is guessed from the first
    /// rows; if a later value breaks the guess, the query runs again on the same snapshot. Dropping the cursor or
    /// cancelling its job cancels the query.
    pub fn cursor(&self, sql: &str, args: impl IntoIterator<Item = impl Into<Value>>) -> Result<Cursor> {
        let args = args.into_iter().map(Into::into).collect();
        let statement = Statement { driver: self.driver.clone(), sql: sql.into(), args };
        Query::cursor(&self.context, statement)
    }

    /// All the rows of a query, as a table. It is an error if they do not fit the budget.
    pub fn query(&self, sql: &str, args: impl IntoIterator<Item = impl Into<Value>>) -> Result<Table> {
        self.cursor(sql, args)?.collect()
    }

    /// Loads a cursor, a table or a channel into a new table, or with [`TargetTable::append`] into one that may exist.
    ///
    /// It is one transaction, so a load that fails leaves nothing. A SQLite file is created if there is none.
    ///
    /// ```
    /// # use cursorx_core::{Context, Table, Value};
    /// # use cursorx_db::{Database, TargetTable};
    /// # if cfg!(feature = "sqlite") {
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("shop.sqlite").display().to_string();
    /// let job = Context::builder().build()?;
    /// let shop = Database::open(&job, &path)?;
    /// let orders = Table::from_rows(&job, ["Id", "Amount"], [[1, 40], [2, 250]])?;
    /// shop.export(orders.cursor(), "orders")?;
    /// shop.export(orders, TargetTable::new("orders").append())?;
    /// assert_eq!(shop.query("select sum(Amount) as n from orders where Id = ?", [2])?.value(0, "n")?, Value::Int(500));
    /// # }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn export<F: Flow>(&self, rows: F, table: impl Into<TargetTable>) -> Result<F::Outcome<()>> {
        rows.write_to(TableSink { driver: self.driver.clone(), table: table.into() })
    }

    /// `text` with `***` in place of whatever may be the password in a database's location, even a mistyped one.
    ///
    /// ```
    /// # use cursorx_db::Database;
    /// assert_eq!(Database::redact("cannot open postgres://me:secret@db/shop"), "cannot open postgres://me:***@db/shop");
    /// ```
    pub fn redact(text: &str) -> String {
        secrets::redact(text)
    }

    /// For a program that is about to exit after [`Context::cancel`] with its cursors still open: waits until their
    /// servers have been told to stop, for three seconds at most.
    pub fn wait_for_cancellations() {
        worker::wait_for_all();
    }
}

fn driver_for(location: &str) -> Result<Arc<dyn Driver>> {
    let is_file = Path::new(location).exists();
    #[cfg(feature = "postgres")]
    if !is_file && crate::postgres::is_location(location) {
        return Ok(Arc::new(crate::postgres::Postgres::new(location)?));
    }
    // A mistyped location must not be taken for a path, since messages show those.
    let is_path = is_file || !(location.contains("://") || secrets::redact(location) != location);
    match is_path {
        #[cfg(feature = "sqlite")]
        true => Ok(Arc::new(crate::sqlite::Sqlite(location.into()))),
        _ => Err(Error::usage(
            "a database is the path of a SQLite file (feature sqlite), or a postgres:// URL or key=value pairs \
             (feature postgres)",
        )),
    }
}

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Database").field(&self.driver.name()).finish()
    }
}
