//! Joining to a dimension that does not fit: sort the rows by key, merge, and sort them back.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use cursorx_core::engine::{Sink, Stream, Ticket, new_batch, nullable_field, schema_of};
use cursorx_core::{Result, SortKey, col};
use cursorx_expr::Needs;

use super::Lookup;
use super::merging::MergeLookup;
use crate::sortx::Sorting;

/// The hidden field that remembers the rows' own order.
const POSITION: &str = "\0position before the join";

pub(super) struct SortThenMerge {
    lookup: Lookup,
    dimension: Stream,
    /// The rows' columns, and their position if that is kept.
    schema: SchemaRef,
    sorting: Box<Sorting>,
}

impl SortThenMerge {
    pub fn new(mut lookup: Lookup, rows: &SchemaRef, dimension: Stream) -> Result<Self> {
        let position = lookup.keeps_order.then(|| nullable_field(POSITION, DataType::Int64));
        let schema = schema_of(rows.fields().iter().cloned().chain(position));
        lookup.wanted.needs.add(POSITION, Needs::All);
        lookup.rows_are_ordered = true;
        let sorting = Box::new(Sorting::new(&lookup.context, &lookup.ours, &schema, &schema, None)?);
        Ok(Self { lookup, dimension, schema, sorting })
    }
}

impl Sink for SortThenMerge {
    type Output = Stream;

    fn push(&self, batch: RecordBatch, ticket: &Ticket<'_>) -> Result<()> {
        let (first, rows) = (ticket.position() as i64, batch.num_rows());
        let positions =
            self.lookup.keeps_order.then(|| Arc::new(Int64Array::from_iter_values(first..first + rows as i64)) as _);
        self.sorting
            .push(new_batch(&self.schema, batch.columns().iter().cloned().chain(positions).collect(), rows)?, ticket)
    }

    fn finish(self: Box<Self>) -> Result<Stream> {
        let rows = self.sorting.finish()?;
        let merge = MergeLookup::open(&self.lookup, rows.schema(), self.dimension)?;
        let joined = rows.through(merge)?;
        if self.lookup.keeps_order { Sorting::sort(joined, &[SortKey::rising(col(POSITION))]) } else { Ok(joined) }
    }
}
