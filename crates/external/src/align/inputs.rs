//! Streams as the aligner's inputs: keyed, and checked for order.

use arrow::array::RecordBatch;
use arrow::buffer::NullBuffer;
use arrow::datatypes::SchemaRef;
use cursorx_core::engine::{Input, Stream};
use cursorx_core::internal::{
    Block, BoundKeys, KeyType, KeyedBatch, OrderCheck, Spool, any_null, batch_bytes, keyed, project,
};
use cursorx_core::{Result, SortKey};

use super::{Cut, Ties, aligned};

/// One input of a merge or a join.
pub(crate) struct OrderedInput {
    pub input: Input,
    /// Resolved against its fields.
    pub keys: Vec<SortKey>,
    /// The columns that are needed once the keys have been computed.
    pub kept: SchemaRef,
}

/// Rows whose order has been checked.
#[derive(Clone)]
pub(crate) struct Checked {
    pub rows: RecordBatch,
    /// Null where any part of the key is.
    pub key_nulls: Option<NullBuffer>,
}

/// The ranges of `inputs`.
///
/// If they are too many to be open at once, each is first copied to a spool, which is read in small pieces.
pub(crate) fn align(mut inputs: Vec<OrderedInput>, key_types: &[KeyType], ties: Ties) -> Result<Stream<Cut<Checked>>> {
    let context = inputs[0].input.context().clone();
    let piece_bytes = context.batch_bytes_among(inputs.len());
    let allowance = 4 * inputs.len() * piece_bytes;
    let mut copying = Vec::new();
    if inputs.len() > context.max_open_inputs() {
        for OrderedInput { input, .. } in &mut inputs {
            let spool = Spool::new(&context, &input.schema, piece_bytes)?;
            copying.push(spool.fill(std::mem::replace(&mut input.stream, spool.clone().into_stream())));
        }
    }
    let streams = inputs.into_iter().map(|input| checked(input, key_types)).collect::<Result<_>>()?;
    let copied = Stream::chain(&context, copying, context.threads());
    Ok(copied.then(move || {
        let mut reservation = context.reservation();
        reservation.try_resize(allowance)?;
        Ok(aligned(&context, streams, ties, allowance, reservation))
    }))
}

fn checked(OrderedInput { input, keys, kept }: OrderedInput, key_types: &[KeyType]) -> Result<Stream<Block<Checked>>> {
    let check = (!input.properties.order.starts_with(&keys)).then(|| OrderCheck::new(&input.name));
    let bound = BoundKeys::with_types(&keys, &input.schema, key_types)?;
    Ok(keyed(input.stream, bound.clone(), check).map_items(move |KeyedBatch { batch, keys }| {
        let payload = Checked { rows: project(&batch, &kept)?, key_nulls: any_null(keys.columns()) };
        let keys = keys.encoded(&bound)?;
        Ok(Block { bytes: keys.memory() + batch_bytes(&payload.rows), keys, payload })
    }))
}
