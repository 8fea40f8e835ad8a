//! Joining few rows: see their keys first, and read only that much of the dimension.

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::concat;
use arrow::datatypes::SchemaRef;
use cursorx_core::engine::{Sink, Stream, Ticket, column_bytes};
use cursorx_core::{Result, Value, lit};
use cursorx_expr::{Bound, types};
use parking_lot::Mutex;

use super::Lookup;
use crate::spill::Spooler;

/// With more keys than fit in this, nearly every block is needed anyway.
const KEY_BYTES: usize = 1 << 20;

pub(super) struct Gathering {
    lookup: Lookup,
    first_key: Bound,
    /// The first key's values and their size, unless they became too many.
    seen: Mutex<Option<(Vec<ArrayRef>, usize)>>,
    rows: Spooler,
}

impl Gathering {
    pub fn new(lookup: Lookup, rows: &SchemaRef) -> Result<Self> {
        let (first_key, spooler) =
            (lookup.ours[0].expr.bind(rows)?, Spooler::new(&lookup.context, rows, lookup.context.batch_bytes())?);
        Ok(Self { lookup, first_key, seen: Some((Vec::new(), 0)).into(), rows: spooler })
    }
}

impl Sink for Gathering {
    type Output = Stream;

    fn push(&self, batch: RecordBatch, ticket: &Ticket<'_>) -> Result<()> {
        let keys = types::plain(&self.first_key.evaluate(&batch)?)?;
        let mut seen = self.seen.lock();
        if let Some((all, bytes)) = seen.as_mut().filter(|_| !keys.is_empty()) {
            *bytes += 256 + column_bytes(&keys);
            all.push(keys);
        }
        seen.take_if(|(_, bytes)| *bytes > KEY_BYTES);
        drop(seen);
        self.rows.push(batch, ticket)
    }

    fn finish(self: Box<Self>) -> Result<Stream> {
        let keys = self.seen.into_inner().map(|(keys, _)| keys);
        let filter = match keys.as_deref() {
            None => None,
            Some([]) => Some(lit(false)),
            Some(keys) => {
                let keys = concat(&keys.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?;
                Some(
                    self.lookup.theirs[0]
                        .expr
                        .clone()
                        .is_in((0..keys.len()).map(|row| lit(Value::from_array(&keys, row)))),
                )
            }
        };
        let rows = self.rows.into_stream();
        let join = self.lookup.open(rows.schema(), filter.as_ref())?;
        rows.through(join)
    }
}
