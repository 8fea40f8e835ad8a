//! What each kind of database must do: run a query, and push its rows.

use std::sync::Arc;

use cursorx_core::{Result, Value};

use crate::cell::Cell;
use crate::column::Column;

pub(crate) trait Driver: Send + Sync {
    /// What messages call the database. It holds no secret.
    fn name(&self) -> String;

    /// Connects, and gives `rows` the columns and then each row, until either side fails.
    fn run(&self, sql: &str, args: &[Value], rows: &mut dyn Rows) -> Result<()>;
}

/// Where a driver puts a result.
pub(crate) trait Rows {
    fn start(&mut self, columns: Vec<Column>) -> Result<()>;

    /// The value in the column at `index` of the current row.
    fn push(&mut self, index: usize, cell: Cell<'_>) -> Result<()>;

    fn end_row(&mut self) -> Result<()>;
}

/// A query that can be run any number of times.
pub(crate) struct Statement {
    pub driver: Arc<dyn Driver>,
    pub sql: String,
    pub args: Vec<Value>,
}

impl Statement {
    pub(crate) fn name(&self) -> String {
        format!("a query of {}", self.driver.name())
    }

    pub(crate) fn run(&self, rows: &mut dyn Rows) -> Result<()> {
        self.driver.run(&self.sql, &self.args, rows)
    }
}
