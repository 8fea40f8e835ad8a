//! Stating an order, and checking it.

use arrow::array::RecordBatch;
use cursorx_expr::Needs;

use crate::Result;
use crate::engine::{BoundKeys, Demand, Input, Operator, OrderCheck, Shape, SortKey, Stage, Ticket, Verb, show_keys};

pub(super) struct Ordered(pub Vec<SortKey>);

impl Verb for Ordered {
    fn describe(&self) -> String {
        format!("ordered({})", show_keys(&self.0))
    }

    fn shape(&self, input: &Shape) -> Result<Shape> {
        let keys = SortKey::resolve_all(&self.0, &input.fields)?;
        BoundKeys::new(&keys, &input.fields)?;
        Ok(if input.order.starts_with(&keys) {
            input.clone()
        } else {
            Shape { fields: input.fields.clone(), order: keys }
        })
    }

    fn reads(&self, input: &Shape) -> Needs {
        SortKey::needs(&self.0, &input.fields)
    }

    fn open(&self, input: &Input<'_>, _: &Demand) -> Result<Operator> {
        let keys = SortKey::resolve_all(&self.0, &input.shape.fields)?;
        if input.shape.order.starts_with(&keys) {
            return Ok(Operator::Pass);
        }
        let checking = Checking(BoundKeys::new(&keys, &input.schema)?, OrderCheck::new(input.name));
        Ok(Operator::Stage(input.schema.clone(), Box::new(checking)))
    }

    fn keeps_field(&self, _: &Shape, _: usize) -> bool {
        true
    }
}

struct Checking(BoundKeys, OrderCheck);

impl Stage for Checking {
    fn apply(&self, batch: RecordBatch, ticket: &mut Ticket<'_>) -> Result<RecordBatch> {
        self.1.check(&self.0, &batch, &self.0.encode(&batch)?, ticket)?;
        Ok(batch)
    }
}
