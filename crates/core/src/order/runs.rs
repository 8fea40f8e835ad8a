//! Finding runs of adjacent equal keys, which may reach across morsels.

use arrow::array::{BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Schema;
use cursorx_expr::Expr;

use super::{BoundKeys, SortKey};
use crate::error::Result;
use crate::stream::Task;

/// The parallel part: looks at one batch.
pub struct RunFinder(Option<BoundKeys>);

/// Where runs start in one batch. Its first row counts as a start, until [`LastKey`] has said otherwise.
pub struct RunStarts {
    /// Whether each row starts a run.
    pub rows: BooleanBuffer,
    first_key: Vec<u8>,
    last_key: Vec<u8>,
}

/// The ordered part: the key of the last row so far.
#[derive(Default)]
pub struct LastKey(Option<Vec<u8>>);

impl RunFinder {
    /// For runs of equal `keys`, which are resolved against `fields`. With none, the whole stream is one run.
    pub fn new(keys: &[Expr], fields: &Schema, columns: &Schema) -> Result<Self> {
        let keys = keys.iter().map(|key| Ok(SortKey::rising(key.resolve(fields)?))).collect::<Result<Vec<_>>>()?;
        Ok(Self((!keys.is_empty()).then(|| BoundKeys::new(&keys, columns)).transpose()?))
    }

    /// The starts in `batch`, which has rows.
    pub fn find(&self, batch: &RecordBatch, task: Task) -> Result<RunStarts> {
        let Some(bound) = &self.0 else {
            let rows = with_first(&BooleanBuffer::new_unset(batch.num_rows()), true);
            return Ok(RunStarts { rows, first_key: Vec::new(), last_key: Vec::new() });
        };
        let keys = bound.keys(batch, task)?;
        let (first_key, last_key) = keys.ends(bound)?;
        Ok(RunStarts { rows: keys.changes(), first_key, last_key })
    }
}

impl LastKey {
    /// Moves past the next batch, and tells whether its first row goes on with the run before.
    pub fn continues(&mut self, next: &RunStarts) -> bool {
        self.0.replace(next.last_key.clone()).is_some_and(|last| last == next.first_key)
    }

    /// Moves past the next batch, and tells which of its rows truly start a run.
    pub fn starts(&mut self, next: RunStarts) -> BooleanBuffer {
        if self.continues(&next) { with_first(&next.rows, false) } else { next.rows }
    }
}

fn with_first(bits: &BooleanBuffer, first: bool) -> BooleanBuffer {
    let mut changed = BooleanBufferBuilder::new(bits.len());
    changed.append_buffer(bits);
    changed.set_bit(0, first);
    changed.finish()
}
