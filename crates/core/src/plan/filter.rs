//! Keeping the rows that meet some conditions.

use arrow::datatypes::Schema;
use cursorx_expr::{BinaryOp, Expr, ExprKind, Needs, lit};

use super::{Input, Output, Properties, Stage};
use crate::batch::{keep_rows, needs_of};
use crate::error::Result;
use crate::stream::Stream;

/// Each condition is tried only on rows that pass those before it.
pub(crate) struct Filter(pub Vec<Expr>);

/// One operand of a filter's `&&`s, which may move down the plan by itself.
#[derive(Clone)]
pub(super) struct Predicate {
    /// It names its fields, so it means the same wherever they are.
    pub condition: Expr,
    pub needs: Needs,
    pub can_fail: bool,
    /// Whether it is only for a scan to leave rows out by.
    pub is_hint: bool,
}

impl Predicate {
    pub fn hint(condition: Expr) -> Self {
        Self { needs: condition.needs(), condition, can_fail: false, is_hint: true }
    }
}

impl Filter {
    pub(super) fn predicates(&self, fields: &Schema) -> Result<Vec<Predicate>> {
        let mut predicates = Vec::new();
        let mut pending: Vec<&Expr> = self.0.iter().rev().collect();
        while let Some(condition) = pending.pop() {
            if let ExprKind::Binary(BinaryOp::And, left, right) = &condition.kind {
                pending.extend([&**right, &**left]);
                continue;
            }
            let condition = condition.resolve(fields)?;
            // An error in a constant comes up when it is bound alone, although its row might never have come.
            let can_fail = condition.bind(fields).map_or(true, |bound| bound.can_fail());
            predicates.push(Predicate { needs: condition.needs(), condition, can_fail, is_hint: false });
        }
        Ok(predicates)
    }
}

/// The `&&` of `conditions`, as a balanced tree since there may be thousands.
fn all_of(conditions: &[Expr]) -> Expr {
    match conditions {
        [] => lit(true),
        [only] => only.clone(),
        _ => {
            let (earlier, later) = conditions.split_at(conditions.len() / 2);
            all_of(earlier).and(all_of(later))
        }
    }
}

impl Stage for Filter {
    fn describe(&self) -> String {
        format!("select({})", all_of(&self.0))
    }

    fn properties(&self, input: &Properties) -> Result<Properties> {
        all_of(&self.0).resolve(&input.fields)?.bind(&input.fields)?;
        Ok(input.clone())
    }

    fn reads(&self, input: &Properties, _: &Needs) -> Needs {
        needs_of(&self.0, &input.fields)
    }

    fn open(&self, input: Input, output: &Output) -> Result<Stream> {
        let condition = input.bind(&all_of(&self.0))?;
        let schema = output.schema.clone();
        Ok(input.stream.map(move |batch, task| keep_rows(batch, &schema, task.test(&condition, batch)?)))
    }
}
