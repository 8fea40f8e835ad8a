//! Verbs that keep some rows.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use cursorx_expr::{Expr, Needs};

use super::needs_of;
use crate::Result;
use crate::engine::{Demand, Input, Operator, RunStarts, Shape, Stage, Ticket, Verb, conform};

pub(super) struct Select(pub Expr);

impl Verb for Select {
    fn describe(&self) -> String {
        format!("select({})", self.0)
    }

    fn shape(&self, input: &Shape) -> Result<Shape> {
        self.0.resolve(&input.fields)?.bind(&input.fields)?;
        Ok(input.clone())
    }

    fn reads(&self, input: &Shape) -> Needs {
        needs_of([&self.0], &input.fields)
    }

    fn demand(&self, input: &Shape, wanted: &Demand) -> Demand {
        let mut demand = Demand { limit: None, ..wanted.clone() };
        demand.needs.merge(&self.reads(input));
        demand.filters.extend(self.0.resolve(&input.fields));
        demand
    }

    fn open(&self, input: &Input<'_>, wanted: &Demand) -> Result<Operator> {
        let condition = self.0.resolve(&input.shape.fields)?.bind(&input.schema)?;
        let schema = wanted.pick(input.shape, &input.schema)?;
        Ok(Operator::Stage(schema.clone(), Box::new(move |batch| keep_rows(&batch, &schema, condition.test(&batch)?))))
    }

    fn keeps_field(&self, _: &Shape, _: usize) -> bool {
        true
    }

    fn as_filter(&self) -> Option<&Expr> {
        Some(&self.0)
    }
}

/// The columns of `schema`, in the rows that are `kept`.
pub(super) fn keep_rows(batch: &RecordBatch, schema: &SchemaRef, kept: BooleanBuffer) -> Result<RecordBatch> {
    Ok(filter_record_batch(&conform(batch, schema)?, &BooleanArray::new(kept, None))?)
}

pub(super) struct FirstOfRuns(pub Vec<Expr>);

impl FirstOfRuns {
    fn starts(&self, input: &Shape, columns: &SchemaRef) -> Result<RunStarts> {
        RunStarts::new(self.0.iter().map(|key| key.resolve(&input.fields)).collect::<Result<Vec<_>, _>>()?, columns)
    }
}

impl Verb for FirstOfRuns {
    fn describe(&self) -> String {
        format!("group@1({})", self.0.iter().map(Expr::to_string).collect::<Vec<_>>().join(", "))
    }

    fn shape(&self, input: &Shape) -> Result<Shape> {
        self.starts(input, &input.fields)?;
        Ok(input.clone())
    }

    fn reads(&self, input: &Shape) -> Needs {
        needs_of(&self.0, &input.fields)
    }

    fn open(&self, input: &Input<'_>, wanted: &Demand) -> Result<Operator> {
        struct Firsts(RunStarts, SchemaRef);
        impl Stage for Firsts {
            fn apply(&self, batch: RecordBatch, ticket: &mut Ticket<'_>) -> Result<RecordBatch> {
                keep_rows(&batch, &self.1, self.0.find(&batch, ticket)?)
            }
        }
        let schema = wanted.pick(input.shape, &input.schema)?;
        Ok(Operator::Stage(schema.clone(), Box::new(Firsts(self.starts(input.shape, &input.schema)?, schema))))
    }

    fn keeps_field(&self, _: &Shape, _: usize) -> bool {
        true
    }
}
