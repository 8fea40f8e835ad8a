//! Streams as the aligner's inputs: keyed, and checked for order.

use arrow::array::RecordBatch;
use arrow::buffer::NullBuffer;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use cursorx_core::encoding::KeyType;
use cursorx_core::engine::{
    BoundKeys, Demand, Morsel, OrderCheck, Plan, Stream, Taps, batch_bytes, conform, schema_of,
};
use cursorx_core::verbs::any_null;
use cursorx_core::{Context, Result, SortKey};
use cursorx_expr::types;

use super::{Aligner, Feed, Keyed, Ties};
use crate::spill::Spooler;

/// About what an open file costs while it is being read, whatever its format.
const OPEN_INPUT_BYTES: usize = 2 << 20;

/// So many inputs are always read side by side.
const FEW_INPUTS: usize = 8;

/// One input of a merge or a join.
pub(crate) struct OrderedInput<'a> {
    pub plan: &'a Plan,
    /// Resolved against the plan's fields.
    pub keys: Vec<SortKey>,
    pub demand: Demand,
    /// The columns to cast its batches to before the keys are computed, if they are not to stay as they are.
    pub cast: Option<SchemaRef>,
    /// The columns that are needed once the keys have been.
    pub kept: SchemaRef,
}

/// Inputs that are open side by side.
pub(crate) struct Aligned {
    pub aligner: Aligner<Checked>,
    pub taps: Taps,
    /// Each input's kept columns, with text in a dictionary where that is how it comes.
    pub schemas: Vec<SchemaRef>,
}

/// Rows whose order has been checked.
#[derive(Clone)]
pub(crate) struct Checked {
    pub rows: RecordBatch,
    /// Null where any part of the key is.
    pub key_nulls: Option<NullBuffer>,
}

/// Whether the budget is too small to read so many `inputs` side by side.
pub(crate) fn is_crowded(context: &Context, inputs: usize) -> bool {
    inputs > FEW_INPUTS && inputs * OPEN_INPUT_BYTES > context.available_memory() / 2
}

/// Opens `inputs` side by side.
///
/// If they are [crowded](is_crowded), each is first copied to a spool, which is read in small pieces.
pub(crate) fn align(
    context: &Context,
    inputs: Vec<OrderedInput<'_>>,
    key_types: &[KeyType],
    ties: Ties,
) -> Result<Aligned> {
    let (count, room, taps) = (inputs.len(), context.available_memory() / 4, Taps::default());
    let is_crowded = is_crowded(context, count);
    let piece_bytes = (room / count / 4).clamp(1, context.batch_bytes());
    let (mut feeds, mut schemas) = (Vec::new(), Vec::new());
    for OrderedInput { plan, keys, mut demand, cast, kept } in inputs {
        demand.batch_bytes = demand.batch_bytes.min(if is_crowded { usize::MAX } else { piece_bytes });
        let mut stream = plan.open(&demand)?;
        stream = cast.into_iter().fold(stream, Stream::conformed);
        if is_crowded {
            let spooler = Spooler::new(context, stream.schema(), piece_bytes)?;
            taps.adopt(&stream.pour(&spooler)?);
            stream = spooler.into_stream();
        }
        taps.adopt(stream.taps());
        let check = (!plan.shape().order.starts_with(&keys)).then(|| OrderCheck::new(&plan.name()));
        let keys = BoundKeys::with_types(&keys, stream.schema(), key_types)?;
        let kept = with_dictionaries_of(stream.schema(), &kept);
        schemas.push(kept.clone());
        feeds.push(Box::new(CheckedFeed { stream, keys, check, kept }) as _);
    }
    Ok(Aligned { aligner: Aligner::new(context, feeds, ties, 4 * count * piece_bytes), taps, schemas })
}

fn with_dictionaries_of(found: &Schema, kept: &Schema) -> SchemaRef {
    let as_found = |field: &FieldRef| match found.fields().find(field.name()) {
        Some((_, text)) if types::is_text(text.data_type()) => text.clone(),
        _ => field.clone(),
    };
    schema_of(kept.fields().iter().map(as_found))
}

struct CheckedFeed {
    stream: Stream,
    keys: BoundKeys,
    /// None is needed for an order that is known.
    check: Option<OrderCheck>,
    kept: SchemaRef,
}

impl Feed<Checked> for CheckedFeed {
    fn pull(&self) -> Option<Morsel<Keyed<Checked>>> {
        let morsel = self.stream.pull()?;
        let ticket = self.stream.ticket(&morsel);
        let _guard = ticket.halt.on_panic();
        let rows = morsel.rows.and_then(|batch| {
            let columns = self.keys.columns(&batch)?;
            let keys = self.keys.codec().encode(&columns, batch.num_rows())?;
            self.check.iter().try_for_each(|check| check.check(&self.keys, &batch, &keys, &ticket))?;
            let rows = conform(&batch, &self.kept)?;
            Ok(Keyed {
                bytes: keys.memory() + batch_bytes(&rows),
                keys,
                payload: Checked { rows, key_nulls: any_null(&columns) },
            })
        });
        if rows.is_err() {
            ticket.halt.at(ticket.number);
        }
        Some(Morsel { number: ticket.number, last: ticket.last, rows })
    }
}
