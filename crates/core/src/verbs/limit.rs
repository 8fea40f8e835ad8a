//! Keeping rows by their numbers.

use arrow::array::RecordBatch;
use cursorx_expr::Needs;

use crate::Result;
use crate::engine::{Demand, Input, Operator, Shape, Stage, Ticket, Turnstile, Verb};

#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub skip: u64,
    pub take: u64,
}

impl Verb for Limit {
    fn describe(&self) -> String {
        if self.skip > 0 { format!("skip({})", self.skip) } else { format!("limit({})", self.take) }
    }

    fn shape(&self, input: &Shape) -> Result<Shape> {
        Ok(input.clone())
    }

    fn reads(&self, _: &Shape) -> Needs {
        Needs::none()
    }

    fn demand(&self, _: &Shape, wanted: &Demand) -> Demand {
        let taken = wanted.limit.map_or(self.take, |limit| limit.min(self.take));
        Demand { limit: taken.checked_add(self.skip), ..wanted.of(wanted.needs.clone()) }
    }

    fn open(&self, input: &Input<'_>, _: &Demand) -> Result<Operator> {
        Ok(Operator::Stage(
            input.schema.clone(),
            Box::new(Limiting { left: Turnstile::new(*self), may_stop: !input.tapped }),
        ))
    }

    fn keeps_field(&self, _: &Shape, _: usize) -> bool {
        true
    }
}

struct Limiting {
    left: Turnstile<Limit>,
    may_stop: bool,
}

impl Stage for Limiting {
    fn apply(&self, batch: RecordBatch, ticket: &mut Ticket<'_>) -> Result<RecordBatch> {
        let (skipped, taken, stops) = self.left.pass(ticket, |left| {
            let skipped = left.skip.min(batch.num_rows() as u64);
            let taken = left.take.min(batch.num_rows() as u64 - skipped);
            *left = Limit { skip: left.skip - skipped, take: left.take - taken };
            let stops = left.take == 0 && self.may_stop;
            if stops {
                ticket.halt.at(ticket.number);
            }
            Ok((skipped, taken, stops))
        })?;
        ticket.last |= stops;
        Ok(batch.slice(skipped as usize, taken as usize))
    }
}
