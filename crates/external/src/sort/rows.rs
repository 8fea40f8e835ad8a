//! Sorting batches: their rows become keys and payloads, and those become batches again.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use cursorx_core::internal::{
    Block, BoundKeys, Condition, PayloadCodec, RuntimeFilter, Stream, Task, new_batch, project, schema_of,
};
use cursorx_core::{Result, SortKey};
use cursorx_expr::ExprKind;

use super::threshold::Threshold;
use super::{Listing, Sorter};

/// What to sort by and what to keep.
pub(crate) struct Sort<'a> {
    /// Resolved.
    pub keys: &'a [SortKey],
    /// The columns that come in.
    pub input: &'a SchemaRef,
    /// The columns that go out, in any order.
    pub kept: &'a SchemaRef,
    /// Only so many of the first rows are wanted.
    pub limit: Option<u64>,
    /// Where to publish what rows must beat to be among those.
    pub filter: Option<RuntimeFilter>,
}

impl<'a> Sort<'a> {
    /// A sort that keeps all rows and `columns`.
    pub fn whole(keys: &'a [SortKey], columns: &'a SchemaRef) -> Self {
        Self { keys, input: columns, kept: columns, limit: None, filter: None }
    }
}

/// The rows of `stream` in order, equal ones as they came.
pub(crate) fn sort(stream: Stream, how: Sort<'_>) -> Result<Stream> {
    let codec = Arc::new(RowCodec::new(&how)?);
    let sorter = Arc::new(Sorter::new(stream.context(), how.limit));
    let filter = how.filter.unwrap_or_else(|| RuntimeFilter::new(""));
    let first_key = how.keys[0].clone();
    let blocks = stream.map({
        let (codec, sorter, filter) = (codec.clone(), sorter.clone(), filter.clone());
        move |batch, task| codec.encode(batch, task, filter.condition(), sorter.threshold())
    });
    let filled = blocks.in_order({
        let sorter = sorter.clone();
        move |block| Ok((block.keys.is_empty(), sorter.add(block)?))
    });
    let sorted = filled.map_items({
        let (codec, sorter) = (codec.clone(), sorter.clone());
        move |(was_empty, full)| {
            full.map_or(Ok(()), |full| sorter.sort(full))?;
            let nth = sorter.threshold().filter(|_| !was_empty);
            let threshold = nth.and_then(|nth| Threshold::new(codec.keys.codec(), &first_key, nth.row(0)));
            threshold.into_iter().for_each(|threshold| filter.publish(Arc::new(threshold)));
            Ok(())
        }
    });
    Ok(sorted.then(move || sorter.finish()).map_items(move |range| codec.decode(&Listing::of_range(&range))))
}

/// Splits rows into keys and payloads. A field that can be read back from the key is left out of the payload.
struct RowCodec {
    keys: BoundKeys,
    /// Which parts of the key are read back.
    decoded: Vec<bool>,
    carried: SchemaRef,
    payload: PayloadCodec,
    /// The decoded fields and then the carried ones.
    schema: SchemaRef,
}

impl RowCodec {
    fn new(how: &Sort<'_>) -> Result<Self> {
        let keys = BoundKeys::new(how.keys, how.input)?;
        let mut carried = how.kept.fields().to_vec();
        let (mut decoded, mut fields) = (Vec::new(), Vec::new());
        for (at, key) in how.keys.iter().enumerate() {
            let is_key = |name: &String| matches!(&key.expr.kind, ExprKind::Name(key) if key == name);
            let found = carried.iter().position(|field| is_key(field.name())).filter(|_| keys.codec().is_lossless(at));
            decoded.push(found.is_some());
            fields.extend(found.map(|at| carried.remove(at)));
        }
        fields.extend(carried.iter().cloned());
        let carried = schema_of(carried);
        Ok(Self { keys, decoded, payload: PayloadCodec::new(carried.fields())?, carried, schema: schema_of(fields) })
    }

    /// The rows of `batch` whose first key meets the `condition`, and whose whole key is less than the `nth`.
    fn encode(
        &self,
        batch: &RecordBatch,
        task: Task,
        condition: Option<Arc<dyn Condition>>,
        nth: Option<cursorx_core::internal::Rows>,
    ) -> Result<Block> {
        let keep = |batch: &RecordBatch, rows| filter_record_batch(batch, &BooleanArray::new(rows, None));
        let mut batch = batch.clone();
        if let Some(condition) = condition {
            batch = keep(&batch, condition.test(&self.keys.columns(&batch, task)?[0])?)?;
        }
        let mut keys = self.keys.encode(&batch, task)?;
        if let Some(nth) = nth {
            batch = keep(&batch, BooleanBuffer::collect_bool(keys.len(), |row| keys.row(row) < nth.row(0)))?;
            keys = self.keys.encode(&batch, task)?;
        }
        Ok(Block::of(keys, self.payload.encode(project(&batch, &self.carried)?.columns(), batch.num_rows())?))
    }

    fn decode(&self, listing: &Listing<'_>) -> Result<RecordBatch> {
        let mut columns: Vec<ArrayRef> = Vec::new();
        if self.decoded.contains(&true) {
            columns = self.keys.codec().decode(&listing.ordered_keys(), &self.decoded)?;
        }
        columns.extend(self.payload.decode(&listing.payload())?);
        new_batch(&self.schema, columns, listing.order.len())
    }
}
