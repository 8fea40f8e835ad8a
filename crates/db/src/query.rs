//! A query as the origin of a plan.

use std::sync::Arc;

use cursorx_core::engine::{Demand, Jobs, Origin, Shape, Stream, schema_of};
use cursorx_core::{Context, Result};
use cursorx_expr::Needs;
use parking_lot::Mutex;

use crate::batches::Batches;
use crate::cell::Cell;
use crate::column::Column;
use crate::driver::{Rows, Statement};

pub(crate) struct Query {
    context: Context,
    statement: Arc<Statement>,
    columns: Vec<Column>,
    /// The run that gave the columns, until it is read or its types prove wrong.
    first_run: Mutex<Option<Batches>>,
}

impl Query {
    pub(crate) fn start(context: &Context, statement: Statement) -> Result<Self> {
        let statement = Arc::new(statement);
        let (columns, batches) = Batches::start(context, &statement, None)?;
        Ok(Self { context: context.clone(), statement, columns, first_run: Some(batches).into() })
    }
}

impl Origin for Query {
    fn name(&self) -> String {
        self.statement.name()
    }

    fn describe(&self) -> String {
        format!("{}: {}", self.name(), self.statement.sql.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    fn shape(&self) -> Result<Shape> {
        Ok(Shape::unordered(schema_of(self.columns.iter().map(Column::field))))
    }

    fn open(&self, _: &Demand) -> Result<Stream> {
        let again = || Batches::start(&self.context, &self.statement, Some(self.columns.clone()));
        let batches = self.first_run.lock().take().map_or_else(|| again().map(|(_, batches)| batches), Ok)?;
        let fields = self.shape()?.fields;
        Ok(Stream::new(&self.context, fields.clone(), Jobs::batches(fields, batches)))
    }

    /// Every column is built whether it is needed or not, so all are settled at once.
    fn settle(&mut self, _: &Needs) -> Result<bool> {
        if !self.columns.iter().any(Column::is_guessed) {
            return Ok(false);
        }
        let mut survey = Survey { context: &self.context, columns: self.columns.clone() };
        self.statement.run(&mut survey)?;
        let changed = survey.columns.iter().zip(&self.columns).any(|(new, old)| new.data_type() != old.data_type());
        self.columns = survey.columns;
        self.columns.iter_mut().for_each(Column::settle);
        if changed {
            *self.first_run.get_mut() = None;
        }
        Ok(changed)
    }
}

/// Reads every row only to learn the types.
struct Survey<'a> {
    context: &'a Context,
    columns: Vec<Column>,
}

impl Rows for Survey<'_> {
    fn start(&mut self, _: Vec<Column>) -> Result<()> {
        Ok(())
    }

    fn push(&mut self, index: usize, cell: Cell<'_>) -> Result<()> {
        self.columns.get_mut(index).into_iter().for_each(|column| column.narrow(&cell));
        Ok(())
    }

    fn end_row(&mut self) -> Result<()> {
        self.context.check_cancelled()
    }
}
