//! The caller's closure as a stage.

use std::sync::Arc;

use arrow::array::RecordBatch;
use cursorx_expr::Needs;

use crate::batch::{canonical_schema, check_unique, conform, slices};
use crate::error::Result;
use crate::plan::{Input, Output, Properties, Stage};
use crate::stream::{Stream, items};

pub(crate) struct MapBatches(pub Arc<dyn Fn(RecordBatch) -> Result<RecordBatch> + Send + Sync>);

impl Stage for MapBatches {
    fn describe(&self) -> String {
        "the caller's closure".into()
    }

    fn properties(&self, input: &Properties) -> Result<Properties> {
        let fields = canonical_schema(self.0(RecordBatch::new_empty(input.fields.clone()))?.schema_ref());
        check_unique(fields.fields())?;
        Ok(Properties::unordered(fields))
    }

    fn reads(&self, _: &Properties, _: &Needs) -> Needs {
        Needs::All
    }

    fn open(&self, input: Input, _: &Output) -> Result<Stream> {
        let (closure, given) = (self.0.clone(), input.properties.fields.clone());
        let batch_bytes = input.context().max_batch_bytes();
        let made = input.stream.map_batches(move |batch, _| closure(conform(batch, &given)?));
        // It may make any number of rows of one, and morsels have room for only so many.
        Ok(made.map_items(move |batch| Ok(items(slices(batch, batch_bytes)))).flatten())
    }
}
