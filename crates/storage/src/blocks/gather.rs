//! Cutting a stream into blocks, which workers encode side by side and write in turn.

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use cursorx_core::engine::{Commit, Divisible, Items, Ordered, Purpose, Reservation, Stream, items};
use cursorx_core::internal::{Lease, Share, column_bytes, concat_batches, conform, new_batch, project, same_entries};
use cursorx_core::{Context, Result};
use cursorx_expr::types;

const BLOCK: Purpose = Purpose::needed("a block of the output file");

/// So many batches of fewer rows each are joined, since an array costs more than a few values.
const CRUMBS: usize = 64;

const SHORT_DICTIONARY: usize = 256 << 10;

/// The part of writing a block that needs nothing from earlier ones. There is at least one row.
pub(crate) type Encoder<Encoded> = Box<dyn Fn(Vec<RecordBatch>) -> Result<Encoded> + Send + Sync>;

/// Writes one format's blocks.
pub(crate) trait BlockWriter: Send + 'static {
    /// Whether text may come in short dictionaries.
    const TAKES_DICTIONARIES: bool = false;

    type Encoded: Send + 'static;

    fn encoder(&self) -> Encoder<Self::Encoded>;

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
}

/// The work of giving `writer` the `rows` in blocks of `schema`.
pub(crate) fn write_blocks<W: BlockWriter>(
    rows: Stream,
    schema: &SchemaRef,
    size: BlockSize,
    writer: W,
) -> Stream<Commit> {
    let (context, schema) = (rows.context().clone(), schema.clone());
    let cutter = Cutter {
        lease: context.lease(Share::Writing),
        block: Block::new(&context),
        context,
        schema: schema.clone(),
        size,
    };
    let encoder = writer.encoder();
    let encode = move |Block { batches, bytes, mut reservation, .. }| {
        let encoded = encoder(batches)?;
        reservation.shrink(bytes);
        Ok((encoded, reservation))
    };
    rows.map_items(move |batch| {
        if W::TAKES_DICTIONARIES { with_short_dictionaries(&batch, &schema) } else { conform(&batch, &schema) }
    })
    .ordered(cutter)
    .map_items(encode)
    .ordered(Writing(Some(writer)))
}

/// As [`conform`], but text that is in a short dictionary stays there.
fn with_short_dictionaries(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let batch = project(batch, schema)?;
    let is_short = |column: &ArrayRef| entries(column).is_some_and(|entries| column_bytes(entries) <= SHORT_DICTIONARY);
    let columns =
        batch.columns().iter().map(|column| if is_short(column) { Ok(column.clone()) } else { types::plain(column) });
    new_batch(schema, columns.collect::<Result<_, _>>()?, batch.num_rows())
}

fn entries(column: &ArrayRef) -> Option<&ArrayRef> {
    Some(column.as_any_dictionary_opt()?.values())
}

/// The bytes of the dictionaries that `batch` keeps alive and the batch `before` it does not.
fn new_dictionary_bytes(batch: &RecordBatch, before: Option<&RecordBatch>) -> usize {
    let is_known =
        |at, own| before.and_then(|before| entries(before.column(at))).is_some_and(|old| same_entries(old, own));
    let own = batch.columns().iter().enumerate().filter_map(|(at, column)| Some((at, entries(column)?)));
    own.filter(|&(at, own)| !is_known(at, own)).map(|(_, own)| column_bytes(own)).sum()
}

struct Block {
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
    reservation: Reservation,
}

impl Block {
    fn new(context: &Context) -> Self {
        Self { batches: Vec::new(), rows: 0, bytes: 0, reservation: context.reservation() }
    }
}

struct Cutter {
    context: Context,
    schema: SchemaRef,
    size: BlockSize,
    lease: Lease,
    block: Block,
}

impl Ordered<RecordBatch> for Cutter {
    type Output = Block;

    fn push(&mut self, mut batch: RecordBatch) -> Result<Items<Block>> {
        // Each worker may be encoding a block while one more fills.
        let most_bytes = self.size.bytes.min(self.lease.bytes() / (self.context.threads() + 1));
        let (block, mut full) = (&mut self.block, Vec::new());
        while batch.num_rows() > 0 {
            let fitting =
                most_bytes.saturating_sub(block.bytes).div_ceil((batch.bytes() / batch.num_rows()).max(1)).max(1);
            let taken = batch.slice(0, batch.num_rows().min(self.size.rows - block.rows).min(fitting));
            batch = batch.slice(taken.num_rows(), batch.num_rows() - taken.num_rows());
            block.rows += taken.num_rows();
            block.bytes += taken.bytes() + new_dictionary_bytes(&taken, block.batches.last());
            block.batches.push(taken);
            if block.batches.iter().rev().take_while(|batch| batch.num_rows() < CRUMBS).count() == CRUMBS {
                let crumbs = block.batches.split_off(block.batches.len() - CRUMBS);
                block.batches.push(concat_batches(&self.schema, &crumbs)?);
            }
            // The rows are held twice while they are encoded.
            block.reservation.resize(2 * block.bytes, BLOCK)?;
            if block.rows == self.size.rows || block.bytes >= most_bytes {
                full.push(std::mem::replace(block, Block::new(&self.context)));
            }
        }
        Ok(items(full))
    }

    fn finish(&mut self) -> Result<Items<Block>> {
        let last = std::mem::replace(&mut self.block, Block::new(&self.context));
        Ok(items((last.rows > 0).then_some(last)))
    }
}

/// The writer, until it becomes the commit.
struct Writing<W>(Option<W>);

impl<W: BlockWriter> Ordered<(W::Encoded, Reservation)> for Writing<W> {
    type Output = Commit;

    fn push(&mut self, (block, _held): (W::Encoded, Reservation)) -> Result<Items<Commit>> {
        self.0.as_mut().map(|writer| writer.write(block)).transpose().map(|_| items(None))
    }

    fn finish(&mut self) -> Result<Items<Commit>> {
        Ok(items(self.0.take().map(|writer| Box::new(|| writer.finish()) as Commit)))
    }
}
