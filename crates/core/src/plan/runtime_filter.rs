//! Conditions that an operator learns while it runs, and passes to a scan beneath it.

use std::fmt;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use cursorx_expr::{Expr, col};
use parking_lot::Mutex;

use crate::error::Result;

/// A condition on one field. Rows that fail it cannot change the result.
pub trait Condition: Send + Sync {
    /// An expression that holds at least wherever it does, for judging blocks by their zone maps.
    fn bounds(&self, field: Expr) -> Expr;

    /// Which of the field's `values` pass. They have its type, with text in either form.
    fn test(&self, values: &ArrayRef) -> Result<BooleanBuffer>;
}

/// The place where an operator publishes a [`Condition`]: a join its keys, a top-n its threshold. Clones share it.
#[derive(Clone)]
pub struct RuntimeFilter {
    field: String,
    latest: Arc<Mutex<Option<Arc<dyn Condition>>>>,
}

impl RuntimeFilter {
    /// A filter on `field` that has no condition yet.
    pub fn new(field: &str) -> Self {
        Self { field: field.into(), latest: Arc::default() }
    }

    /// The field that it is on.
    pub fn field(&self) -> &str {
        &self.field
    }

    /// Sets the condition, or tightens it.
    pub fn publish(&self, condition: Arc<dyn Condition>) {
        *self.latest.lock() = Some(condition);
    }

    /// The condition as of now.
    pub fn condition(&self) -> Option<Arc<dyn Condition>> {
        self.latest.lock().clone()
    }

    /// Its [bounds](Condition::bounds) as of now.
    pub fn bounds(&self) -> Option<Expr> {
        Some(self.condition()?.bounds(col(&self.field)))
    }
}

impl fmt::Debug for RuntimeFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RuntimeFilter").field(&self.field).finish()
    }
}
