//! Arrow batches in and out, and the caller's own stages.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use cursorx_expr::Needs;

use super::Cursor;
use crate::engine::{
    Demand, Input, Job, Jobs, Operator, Plan, Shape, Stream, Verb, batch_bytes, canonical_schema, conform,
    rows_per_batch,
};
use crate::verbs::project::check_unique;
use crate::{Context, Result};

impl Cursor {
    /// A cursor over any Arrow reader. Columns of the types that we compute on are not copied; others widen to those.
    pub fn from_reader(context: &Context, reader: impl RecordBatchReader + Send + 'static) -> Result<Self> {
        Self::from_batches(context, reader.schema(), reader.map(|batch| Ok(batch?)))
    }

    /// A cursor over the caller's own source. Workers advance `batches` one at a time.
    pub fn from_batches(
        context: &Context,
        schema: SchemaRef,
        batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Result<Self> {
        check_unique(schema.fields())?;
        let (fields, target_bytes) = (canonical_schema(&schema), context.batch_bytes());
        let (schema, counted) = (fields.clone(), context.clone());
        let jobs = batches.flat_map(move |batch| -> Vec<Job> {
            let batch = match batch {
                Ok(batch) => batch,
                Err(error) => return vec![Box::new(|| Err(error))],
            };
            let rows = batch.num_rows();
            counted.count_read(rows, 0);
            let step = rows_per_batch(target_bytes, batch_bytes(&batch) / rows.max(1));
            let slices =
                (0..rows).step_by(step).map(|start| (batch.slice(start, step.min(rows - start)), schema.clone()));
            slices.map(|(slice, schema)| Box::new(move || conform(&slice, &schema)) as Job).collect()
        });
        let stream = Stream::new(context, fields.clone(), Jobs::new(fields.clone(), jobs));
        Plan::from_stream("the caller's batches", Shape::unordered(fields), stream).map(Self::from)
    }

    /// The rows as an Arrow reader. Guessed types are [`settled`](Self::settled) first, so its schema holds.
    pub fn into_reader(self) -> Result<Batches> {
        self.settled().map(Batches)
    }
}

/// A cursor as a [`RecordBatchReader`].
pub struct Batches(Cursor);

impl Iterator for Batches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next_batch().map_err(Into::into).transpose()
    }
}

impl RecordBatchReader for Batches {
    fn schema(&self) -> SchemaRef {
        self.0.schema().clone()
    }
}

type Closure = dyn Fn(RecordBatch) -> Result<RecordBatch> + Send + Sync;

/// The caller's closure as a stage.
pub(crate) struct MapBatches(pub Arc<Closure>);

impl Verb for MapBatches {
    fn describe(&self) -> String {
        "the caller's closure".into()
    }

    fn shape(&self, input: &Shape) -> Result<Shape> {
        let fields = canonical_schema(self.0(RecordBatch::new_empty(input.fields.clone()))?.schema_ref());
        check_unique(fields.fields())?;
        Ok(Shape::unordered(fields))
    }

    fn reads(&self, _: &Shape) -> Needs {
        Needs::All
    }

    fn open(&self, input: &Input<'_>, _: &Demand) -> Result<Operator> {
        let (closure, given, made) = (self.0.clone(), input.shape.fields.clone(), self.shape(input.shape)?.fields);
        Ok(Operator::Stage(made.clone(), Box::new(move |batch| conform(&closure(conform(&batch, &given)?)?, &made))))
    }
}
