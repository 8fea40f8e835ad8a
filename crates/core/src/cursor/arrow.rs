//! Arrow batches in and out.

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{FieldRef, SchemaRef};
use arrow::error::ArrowError;
use cursorx_expr::{Provenance, original};
use parking_lot::Mutex;

use super::Cursor;
use crate::batch::{canonical_schema, check_unique, conform, schema_of, slices};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::plan::{Properties, Pushdown, Scan};
use crate::stream::{Items, Stream, items};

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
        Self::with_fields(context, canonical_schema(&schema), Box::new(batches))
    }

    /// As [`from_batches`](Self::from_batches), for `fields` that are ours already.
    pub(super) fn with_fields(context: &Context, fields: SchemaRef, batches: Items<RecordBatch>) -> Result<Self> {
        Self::new(context, CallersBatches { context: context.clone(), fields, batches: Mutex::new(Some(batches)) })
    }

    /// The rows as an Arrow reader. Guessed types are [`settled`](Self::settled) first, so its schema holds.
    ///
    /// A field that no expression has changed has the Arrow type and metadata that it came with.
    pub fn into_reader(self) -> Result<Batches> {
        let cursor = self.settled()?;
        let restored =
            |field: &FieldRef| Provenance::from(Provenance::of(field).text).mark(original::restored(field)).into();
        let schema = schema_of(cursor.schema().fields().iter().map(restored));
        Ok(Batches { cursor, schema })
    }
}

/// A cursor as a [`RecordBatchReader`].
pub struct Batches {
    cursor: Cursor,
    schema: SchemaRef,
}

impl Iterator for Batches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let restored = self.cursor.next_batch().transpose()?.and_then(|batch| conform(&batch, &self.schema));
        // An iterator that repeated its error would never end.
        Some(restored.inspect_err(|_| drop(self.cursor.take())).map_err(Into::into))
    }
}

impl RecordBatchReader for Batches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

struct CallersBatches {
    context: Context,
    fields: SchemaRef,
    batches: Mutex<Option<Items<RecordBatch>>>,
}

impl Scan for CallersBatches {
    fn name(&self) -> String {
        "the caller's batches".into()
    }

    fn properties(&self) -> Result<Properties> {
        Ok(Properties::unordered(self.fields.clone()))
    }

    fn open(&self, wanted: &Pushdown) -> Result<Stream> {
        let batches =
            self.batches.lock().take().ok_or_else(|| Error::usage("the caller's batches can be read only once"))?;
        let (context, bytes) = (self.context.clone(), wanted.batch_bytes);
        let pieces = batches.flat_map(move |batch| match batch {
            Ok(batch) => {
                context.count_read(batch.num_rows(), 0);
                items(slices(batch, bytes))
            }
            Err(error) => Box::new(std::iter::once(Err(error))),
        });
        Ok(Stream::from_iter(&self.context, pieces))
    }

    fn is_restartable(&self) -> bool {
        false
    }
}
