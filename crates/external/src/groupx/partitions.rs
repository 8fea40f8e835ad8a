//! Bringing equal keys together without ordering them.
//!
//! Rows are dealt by the hash of their key into runs, which spill like any other. A key lies in one partition only, so
//! each is reduced on its own, in a table that is small enough to stay in cache. A partition whose table outgrows its
//! room is dealt again by another hash.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use cursorx_core::engine::{Purpose, Reservation, Stream};
use cursorx_core::internal::{Block, Groups, Items, KeyHasher, KeyTable, Rows, Run, Share, items};
use cursorx_core::{Context, Result};
use parking_lot::Mutex;

use super::states::{Reduced, Slice, States};
use super::{Layer, Records};

/// Rows are dealt once so many batches of them have gathered.
const DEALT_BATCHES: usize = 16;

/// A partition's part of one deal is a write of its own, which should not be smaller than this.
const LEAST_BLOCK_BYTES: usize = 16 << 10;

const FEWEST_PARTITIONS: usize = 4;
const MOST_PARTITIONS: usize = 128;

/// What dealing takes for each row: its place, in a vector that may be half empty.
const ROW_OVERHEAD: usize = 2 * 8;

/// About what a table and a state take for each key, beyond the key.
const GROUP_OVERHEAD: usize = 64;

const ONE_GROUP: Purpose = Purpose::needed("one group's aggregates");

/// Takes blocks of keys and states from any worker.
pub(super) struct Partitions {
    context: Context,
    hasher: KeyHasher,
    most: usize,
    waiting: Mutex<Waiting>,
    /// Made at the first deal.
    partitions: Mutex<Option<Vec<Arc<Partition>>>>,
}

/// Blocks that are yet to be dealt.
struct Waiting {
    blocks: Vec<Block>,
    bytes: usize,
    reservation: Reservation,
}

struct Partition {
    run: Arc<Run>,
    rows: AtomicUsize,
}

impl Waiting {
    fn new(context: &Context) -> Self {
        Self { blocks: Vec::new(), bytes: 0, reservation: context.reservation() }
    }
}

impl Partitions {
    pub fn new(context: &Context) -> Self {
        Self::at_most(context, MOST_PARTITIONS)
    }

    fn at_most(context: &Context, most: usize) -> Self {
        let waiting = Waiting::new(context).into();
        Self { context: context.clone(), hasher: KeyHasher::default(), most, waiting, partitions: None.into() }
    }

    /// The worker whose block fills a deal makes it, while the others go on filling the next.
    pub fn push(&self, block: Block) -> Result<()> {
        let context = &self.context;
        context.note_row(block.bytes / block.keys.len().max(1));
        let full = (DEALT_BATCHES * context.batch_bytes()).min(context.share(Share::Operators) / 4 / context.threads());
        let mut waiting = self.waiting.lock();
        let bytes = waiting.bytes + block.bytes + ROW_OVERHEAD * block.keys.len();
        waiting.bytes = bytes;
        waiting.blocks.push(block);
        if bytes < full && waiting.reservation.try_resize(bytes)? {
            return Ok(());
        }
        let dealt = std::mem::replace(&mut *waiting, Waiting::new(context));
        drop(waiting);
        self.deal(&dealt.blocks, full)
    }

    /// All its blocks, if they are so few that none has been dealt.
    pub fn take_if_few(&self) -> Option<Vec<Block>> {
        let is_few = self.partitions.lock().is_none();
        is_few.then(|| self.take_waiting().blocks)
    }

    fn take_waiting(&self) -> Waiting {
        std::mem::replace(&mut *self.waiting.lock(), Waiting::new(&self.context))
    }

    /// Appends each row to its partition. The first deal makes as many partitions as suit deals of `usual_bytes`.
    fn deal(&self, blocks: &[Block], usual_bytes: usize) -> Result<()> {
        let Some(first) = blocks.first() else { return Ok(()) };
        let partitions = self
            .partitions
            .lock()
            .get_or_insert_with(|| {
                let count = (usual_bytes / LEAST_BLOCK_BYTES).min(self.most).max(FEWEST_PARTITIONS);
                (0..count).map(|_| Arc::new(Partition { run: Run::new(&self.context, None), rows: 0.into() })).collect()
            })
            .clone();
        let usual_rows = blocks.iter().map(|block| block.keys.len()).sum::<usize>() / partitions.len();
        let mut hands: Vec<Vec<(u32, u32)>> =
            partitions.iter().map(|_| Vec::with_capacity(usual_rows / 4 * 5)).collect();
        for (block, number) in blocks.iter().zip(0..) {
            let mut choices = Vec::new();
            let choose = |key| (u64::from(self.hasher.hash(key)) * partitions.len() as u64) >> 32;
            block.keys.map_into(0..block.keys.len(), &mut choices, choose);
            choices.into_iter().zip(0..).for_each(|(choice, row)| hands[choice as usize].push((number, row)));
        }
        for (partition, hand) in partitions.iter().zip(hands).filter(|(_, hand)| !hand.is_empty()) {
            let gather = |part: fn(&Block) -> &Rows| {
                let parts: Vec<_> = blocks.iter().map(part).collect();
                let rows: Vec<_> = hand.iter().map(|&(block, row)| parts[block as usize].row(row as usize)).collect();
                Rows::gather(&rows, part(first).width())
            };
            partition.rows.fetch_add(hand.len(), Relaxed);
            partition.run.append([Block::of(gather(|block| &block.keys), gather(|block| &block.payload))])?;
        }
        Ok(())
    }

    /// Gives up the partitions that have rows.
    fn finish(&self) -> Result<Vec<Arc<Partition>>> {
        let last = self.take_waiting();
        self.deal(&last.blocks, last.bytes)?;
        let partitions = self.partitions.lock().take().into_iter().flatten();
        Ok(partitions.filter(|partition| partition.rows.load(Relaxed) > 0).collect())
    }

    /// Each distinct key once, with its merged states. The rows are those of `layer`, and all tables share `room`.
    pub fn reduce(&self, records: Arc<Records>, layer: usize, room: usize) -> Result<Stream<Slice>> {
        let context = self.context.clone();
        // Every worker fills a table, and as many again may be waiting to be read.
        let room = room.min(context.available_memory()) / (2 * context.threads() + 2);
        Ok(Reducer { context, records, layer, room }.reduce_all(self.finish()?))
    }
}

#[derive(Clone)]
struct Reducer {
    context: Context,
    records: Arc<Records>,
    layer: usize,
    /// For one table.
    room: usize,
}

impl Reducer {
    /// The groups of `partitions`: first of those that fit, and then of the parts that the others were dealt into.
    fn reduce_all(self, partitions: Vec<Arc<Partition>>) -> Stream<Slice> {
        let context = self.context.clone();
        if partitions.is_empty() {
            return Stream::from_iter(&context, []);
        }
        let postponed = Arc::new(Mutex::new(Vec::new()));
        let fitting = Stream::from_iter(&context, partitions.into_iter().map(Ok)).map_items({
            let (this, postponed) = (self.clone(), postponed.clone());
            move |partition| this.reduce(&partition, &postponed)
        });
        let rest = Stream::deferred(&context, move || Ok(self.reduce_all(std::mem::take(&mut postponed.lock()))));
        Stream::chain(&context, vec![fitting.flatten(), rest], 1)
    }

    /// The groups of one `partition`. If they do not fit it gives none, and adds its parts to `postponed`.
    fn reduce(&self, partition: &Partition, postponed: &Mutex<Vec<Arc<Partition>>>) -> Result<Items<Slice>> {
        let Layer { codec, payload, .. } = &self.records.layers[self.layer];
        let rows = partition.rows.load(Relaxed);
        let expected = rows.min(self.room / (GROUP_OVERHEAD + 2 * codec.width().unwrap_or(0)));
        let mut keys = KeyTable::new(codec.width(), expected);
        let mut states = States::new(&self.records, self.layer);
        let mut reservation = self.context.reservation();
        let mut blocks = partition.run.clone().replay();
        let mut rows_read = 0;
        let mut fits = true;
        while fits && let Some(block) = blocks.next().transpose()? {
            self.context.check_cancelled()?;
            let ids = keys.insert(&block.keys);
            states.merge(Groups { ids: &ids, count: keys.len() }, &payload.decode(&block.payload)?)?;
            rows_read += ids.len();
            // A table no larger than a batch is in the worker's own share.
            let bytes = (keys.memory() + states.memory()).saturating_sub(self.context.batch_bytes());
            if keys.len() == 1 {
                reservation.resize(states.memory().min(bytes) * 4 / 3, ONE_GROUP)?;
            } else {
                fits = bytes <= self.room && reservation.try_resize(bytes * 4 / 3)?;
            }
        }
        let reduced = Reduced::new(keys.into_keys(), &mut states, reservation)?;
        let slices = reduced.slices(self.context.batch_bytes());
        if fits {
            return Ok(items(slices));
        }
        let parts = Partitions::at_most(&self.context, (2 * rows / rows_read).min(MOST_PARTITIONS));
        slices.map(|slice| slice.to_block(payload)).chain(blocks).try_for_each(|block| parts.push(block?))?;
        let parts = parts.finish()?;
        postponed.lock().extend(parts);
        Ok(items(None))
    }
}
