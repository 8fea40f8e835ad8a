//! What cursors, tables and channels have in common.

use std::sync::Arc;

use super::Cursor;
use crate::context::Context;
use crate::error::Result;
use crate::plan::{Operator, Plan, Sink, Stage};
use crate::table::Table;

/// Rows that verbs attach to: a [`Cursor`], a [`Table`] or a channel.
pub trait Flow: Sized {
    /// What a verb that ends the flow gives: `T` itself, or for a channel a promise of it.
    type Outcome<T>;

    /// The job it belongs to.
    fn job(&self) -> Context;

    /// Adds a stage.
    fn attach(self, stage: impl Stage) -> Result<Self> {
        self.attach_operator(Arc::new(stage), Vec::new())
    }

    /// Adds an operator whose inputs are these rows and then the `others`.
    #[doc(hidden)]
    fn attach_operator(self, operator: Arc<dyn Operator>, others: Vec<Plan>) -> Result<Self>;

    /// Says that its rows are a result, which a channel then keeps until it is asked for.
    #[doc(hidden)]
    fn kept(self) -> Self {
        self
    }

    /// Ends the flow with whatever `read` makes of its rows.
    fn finish_with<T>(self, read: impl FnOnce(Cursor) -> Result<T> + Send + 'static) -> Result<Self::Outcome<T>>;

    /// Ends the flow by writing its rows to `sink`.
    fn write_to(self, sink: impl Sink + 'static) -> Result<Self::Outcome<()>>;
}

impl Flow for Cursor {
    type Outcome<T> = T;

    fn job(&self) -> Context {
        self.context().clone()
    }

    fn attach_operator(self, operator: Arc<dyn Operator>, mut others: Vec<Plan>) -> Result<Self> {
        others.insert(0, self.into_plan()?);
        Plan::combine(operator, others).map(Self::from)
    }

    fn finish_with<T>(self, read: impl FnOnce(Cursor) -> Result<T> + Send + 'static) -> Result<T> {
        read(self)
    }

    fn write_to(self, sink: impl Sink + 'static) -> Result<()> {
        self.into_plan()?.export(&sink)
    }
}

impl Table {
    /// A cursor over its rows.
    pub fn cursor(&self) -> Cursor {
        Cursor::new(self.context(), self.clone()).expect("a table always has its fields")
    }
}

impl Flow for Table {
    type Outcome<T> = T;

    fn job(&self) -> Context {
        self.context().clone()
    }

    fn attach_operator(self, operator: Arc<dyn Operator>, others: Vec<Plan>) -> Result<Self> {
        let plan = self.cursor().attach_operator(operator, others)?.into_plan()?;
        let keeps_keys = self.keys().iter().all(|key| plan.passes(key));
        let table = Cursor::from(plan).collect()?;
        if keeps_keys { table.with_keys(self.keys()) } else { Ok(table) }
    }

    fn finish_with<T>(self, read: impl FnOnce(Cursor) -> Result<T> + Send + 'static) -> Result<T> {
        read(self.cursor())
    }

    fn write_to(self, sink: impl Sink + 'static) -> Result<()> {
        self.cursor().write_to(sink)
    }
}
