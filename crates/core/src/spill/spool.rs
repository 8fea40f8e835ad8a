//! Keeping batches, in order, in memory or on disk.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::{Block, Run};
use crate::batch::{new_batch, slices};
use crate::context::Context;
use crate::encoding::PayloadCodec;
use crate::error::Result;
use crate::stream::Stream;

/// Reads all of `stream`, whose batches have `schema`, before it gives any, and then in pieces of about `bytes`.
pub fn spool(stream: Stream, schema: &SchemaRef, bytes: usize) -> Result<Stream> {
    let spool = Spool::new(stream.context(), schema, bytes)?;
    Ok(spool.fill(stream).then(move || Ok(spool.into_stream())))
}

/// Collects batches and gives them back. Clones share them.
#[derive(Clone)]
pub struct Spool {
    schema: SchemaRef,
    codec: Arc<PayloadCodec>,
    block_bytes: usize,
    run: Arc<Run>,
}

impl Spool {
    /// A spool for batches of `schema`, which it gives back in pieces of about `block_bytes`.
    pub fn new(context: &Context, schema: &SchemaRef, block_bytes: usize) -> Result<Self> {
        let codec = Arc::new(PayloadCodec::new(schema.fields())?);
        Ok(Self { schema: schema.clone(), codec, block_bytes, run: Run::new(context, None) })
    }

    fn encode(&self, batch: &RecordBatch) -> Result<Vec<Block>> {
        let block = |piece: RecordBatch| Ok(Block::unkeyed(self.codec.encode(piece.columns(), piece.num_rows())?));
        slices(batch.clone(), self.block_bytes).map(block).collect()
    }

    fn decode(&self, block: &Block) -> Result<RecordBatch> {
        new_batch(&self.schema, self.codec.decode(&block.payload)?, block.payload.len())
    }

    /// Adds rows, for a caller that keeps the order itself.
    pub fn append(&self, batch: &RecordBatch) -> Result<()> {
        self.run.append(self.encode(batch)?)
    }

    /// The work of adding all of `stream`.
    pub fn fill(&self, stream: Stream) -> Stream<()> {
        let (spool, run) = (self.clone(), self.run.clone());
        stream.map(move |batch, _| spool.encode(batch)).in_order(move |blocks| run.append(blocks))
    }

    /// The rows so far. This can be done any number of times.
    pub fn replay(&self) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let spool = self.clone();
        self.run.clone().replay().map(move |block| spool.decode(&block?))
    }

    /// The rows, which are given up as they are read.
    pub fn into_stream(self) -> Stream {
        self.run.clone().into_stream().map_items(move |block| self.decode(&block))
    }
}
