//! Keeping batches, in order, in memory or on disk.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use cursorx_core::encoding::PayloadCodec;
use cursorx_core::engine::{
    Demand, Input, Job, Jobs, Operator, Shape, Sink, Stream, Ticket, Turnstile, Verb, batch_bytes, new_batch,
    plain_schema,
};
use cursorx_core::{Context, Result};
use cursorx_expr::Needs;

use super::{Block, Run};

/// The verb that reads all its input before it gives any.
pub(crate) struct Spool;

impl Verb for Spool {
    fn describe(&self) -> String {
        "spool".into()
    }

    fn shape(&self, input: &Shape) -> Result<Shape> {
        Ok(input.clone())
    }

    fn reads(&self, _: &Shape) -> Needs {
        Needs::none()
    }

    fn needs_all_rows(&self) -> bool {
        true
    }

    fn open(&self, input: &Input<'_>, _: &Demand) -> Result<Operator> {
        Ok(Operator::Sink(Box::new(Spooler::new(input.context, &input.schema, input.context.batch_bytes())?)))
    }

    fn keeps_field(&self, _: &Shape, _: usize) -> bool {
        true
    }
}

/// Collects batches and gives them back.
pub(crate) struct Spooler {
    context: Context,
    codec: Arc<Codec>,
    block_bytes: usize,
    run: Arc<Run>,
    turn: Turnstile<()>,
}

struct Codec(SchemaRef, PayloadCodec);

impl Codec {
    fn decode(&self, block: Result<Block>) -> Result<RecordBatch> {
        let block = block?;
        new_batch(&self.0, self.1.decode(&block.payload)?, block.payload.len())
    }
}

impl Spooler {
    /// A spooler for batches of `schema`, which it gives back in pieces of about `block_bytes`.
    pub fn new(context: &Context, schema: &SchemaRef, block_bytes: usize) -> Result<Self> {
        let codec = Arc::new(Codec(plain_schema(schema), PayloadCodec::new(schema.fields())?));
        Ok(Self {
            context: context.clone(),
            codec,
            block_bytes,
            run: Run::new(context, None),
            turn: Turnstile::default(),
        })
    }

    fn encode(&self, batch: &RecordBatch) -> Result<Vec<Block>> {
        let rows = batch.num_rows();
        let step = rows.div_ceil((batch_bytes(batch) / self.block_bytes).max(1)).max(1);
        let pieces = (0..rows).step_by(step).map(|start| batch.slice(start, step.min(rows - start)));
        pieces.map(|piece| Ok(Block::unkeyed(self.codec.1.encode(piece.columns(), piece.num_rows())?))).collect()
    }

    /// Adds rows, for a caller that keeps the order itself.
    pub fn append(&self, batch: &RecordBatch) -> Result<()> {
        self.run.append(self.encode(batch)?)
    }

    /// The rows so far. This can be done any number of times.
    pub fn replay(&self) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let codec = self.codec.clone();
        self.run.clone().replay().map(move |block| codec.decode(block))
    }

    pub fn into_stream(self) -> Stream {
        let Self { context, codec, run, .. } = self;
        let schema = codec.0.clone();
        let jobs = std::iter::from_fn(move || {
            let (block, codec) = (run.pop().transpose()?, codec.clone());
            Some(Box::new(move || codec.decode(block)) as Job)
        });
        Stream::new(&context, schema.clone(), Jobs::new(schema, jobs))
    }
}

impl Sink for Spooler {
    type Output = Stream;

    fn push(&self, batch: RecordBatch, ticket: &Ticket<'_>) -> Result<()> {
        let blocks = self.encode(&batch)?;
        self.turn.pass(ticket, |()| self.run.append(blocks))
    }

    fn finish(self: Box<Self>) -> Result<Stream> {
        Ok(self.into_stream())
    }
}
