//! Cutting a stream into blocks, which workers encode side by side and write in turn.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use cursorx_core::engine::{Halt, Purpose, Reservation, Sink, Ticket, Turnstile, column_bytes, conform};
use cursorx_core::{Context, Cursor, Result};

const BLOCK: Purpose = Purpose::needed("a block of the output file");

/// So many batches of fewer rows each are joined, since an array costs more than a few values.
const CRUMBS: usize = 64;

/// Writes one format's blocks.
pub(crate) trait BlockWriter: Send + 'static {
    type Encoded;

    /// The part of the work that needs nothing from earlier blocks. There is at least one row.
    fn encode(batches: Vec<RecordBatch>) -> Result<Self::Encoded>;

    fn write(&mut self, block: Self::Encoded) -> Result<()>;

    fn finish(self) -> Result<()>;
}

/// A block ends with the row that reaches either limit.
#[derive(Clone, Copy)]
pub(crate) struct BlockSize {
    pub rows: usize,
    pub bytes: usize,
}

impl BlockSize {
    /// The most that batches hold, and few enough bytes for any budget to read.
    pub const BATCH: Self = Self { rows: 8192, bytes: 2 << 20 };

    /// No larger than lets every worker encode a block within a quarter of the budget.
    pub fn within(self, context: &Context) -> Self {
        Self { bytes: self.bytes.min(context.memory() / 8 / context.threads()), ..self }
    }
}

/// The sink in front of a [`BlockWriter`].
pub(crate) struct Gather<W> {
    context: Context,
    schema: SchemaRef,
    size: BlockSize,
    filling: Turnstile<Block>,
    /// Blocks take turns here by their own numbers.
    writer: Turnstile<W>,
    halt: Halt,
}

struct Block {
    number: u64,
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
    reservation: Reservation,
}

impl Block {
    fn new(context: &Context, number: u64) -> Self {
        Self { number, batches: Vec::new(), rows: 0, bytes: 0, reservation: context.reservation() }
    }
}

impl<W: BlockWriter> Gather<W> {
    /// Gives `writer` blocks of `schema`.
    pub fn new(context: &Context, schema: &SchemaRef, size: BlockSize, writer: W) -> Self {
        Self {
            context: context.clone(),
            schema: schema.clone(),
            size: size.within(context),
            filling: Turnstile::new(Block::new(context, 0)),
            writer: Turnstile::new(writer),
            halt: Halt::default(),
        }
    }

    /// Takes rows that go before those of the stream.
    pub fn preceded_by(mut self, mut rows: Cursor) -> Result<Self> {
        let mut block = std::mem::replace(&mut self.filling, Turnstile::new(Block::new(&self.context, 0))).into_inner();
        while let Some(batch) = rows.next_batch()? {
            self.fill(&mut block, conform(&batch, &self.schema)?)?
                .into_iter()
                .try_for_each(|block| self.write(block))?;
        }
        Ok(Self { filling: Turnstile::new(block), ..self })
    }

    /// Adds `batch` to `block`, and returns the blocks that this fills.
    fn fill(&self, block: &mut Block, mut batch: RecordBatch) -> Result<Vec<Block>> {
        let (mut full, bytes_of) = (Vec::new(), |rows: &RecordBatch| -> usize {
            rows.columns().iter().map(|column| column_bytes(column)).sum()
        });
        while batch.num_rows() > 0 {
            let fitting = (self.size.bytes - block.bytes).div_ceil((bytes_of(&batch) / batch.num_rows()).max(1));
            let taken = batch.slice(0, batch.num_rows().min(self.size.rows - block.rows).min(fitting));
            batch = batch.slice(taken.num_rows(), batch.num_rows() - taken.num_rows());
            (block.rows, block.bytes) = (block.rows + taken.num_rows(), block.bytes + bytes_of(&taken));
            block.batches.push(taken);
            if block.batches.iter().rev().take_while(|batch| batch.num_rows() < CRUMBS).count() == CRUMBS {
                let crumbs = block.batches.split_off(block.batches.len() - CRUMBS);
                block.batches.push(concat_batches(&self.schema, &crumbs)?);
            }
            // The rows are held twice while they are encoded.
            block.reservation.resize(2 * block.bytes, BLOCK)?;
            if block.rows == self.size.rows || block.bytes >= self.size.bytes {
                full.push(std::mem::replace(block, Block::new(&self.context, block.number + 1)));
            }
        }
        Ok(full)
    }

    fn write(&self, block: Block) -> Result<()> {
        let _guard = self.halt.on_panic();
        let turn = Ticket { number: block.number, last: false, halt: &self.halt };
        let written =
            W::encode(block.batches).and_then(|encoded| self.writer.pass(&turn, |writer| writer.write(encoded)));
        written.inspect_err(|_| self.halt.at(block.number))
    }
}

impl<W: BlockWriter> Sink for Gather<W> {
    type Output = ();

    fn push(&self, batch: RecordBatch, ticket: &Ticket<'_>) -> Result<()> {
        let batch = conform(&batch, &self.schema)?;
        self.filling.pass(ticket, |block| self.fill(block, batch))?.into_iter().try_for_each(|block| self.write(block))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let (block, mut writer) = (self.filling.into_inner(), self.writer.into_inner());
        if block.rows > 0 {
            writer.write(W::encode(block.batches)?)?;
        }
        writer.finish()
    }
}
