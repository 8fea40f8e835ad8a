//! Bringing equal keys together without ordering them.
//!
//! Rows are dealt by the hash of their key into runs, which spill like any other. A key lies in one partition only, so
//! each is reduced on its own, in a table that is small enough to stay in cache. A partition whose table outgrows its
//! room is dealt again by another hash.
//!
//! An `icount`'s keys are a group and a value. Where groups are many, the group alone picks the partition, so that its
//! values come out together and are counted at once. Otherwise each would travel on as a record of its own.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use cursorx_core::engine::{Purpose, Reservation, Stream};
use cursorx_core::internal::{Block, Groups, Items, KeyHasher, KeyTable, Pool, Rows, Run, Share, items};
use cursorx_core::{Context, Result};
use parking_lot::Mutex;

use super::states::{Reduced, Slice, States};
use super::{Layer, Records, Role};

/// Each worker holds up to so many batches of rows that are dealt but not yet in their partitions.
const HELD_BATCHES: usize = 24;

/// A block of a partition may be a write of its own, which should not be smaller than this.
const LEAST_BLOCK_BYTES: usize = 16 << 10;

/// Setting up a table costs about as much as a few hundred rows, so small partitions share one up to this many.
const BUNDLED_ROWS: usize = 4096;

const FEWEST_PARTITIONS: usize = 4;

/// With more, blocks would have too few rows to pay for their own handling.
const MOST_PARTITIONS: usize = 128;

/// About what a table and a state take for each key, beyond the key.
const GROUP_OVERHEAD: usize = 64;

const ONE_GROUP: Purpose = Purpose::needed("one group's aggregates");

/// Takes blocks of keys and states from any worker.
pub(super) struct Partitions {
    context: Context,
    hasher: KeyHasher,
    most: usize,
    /// The layer of the keys, if they are dealt by their group.
    by_group: Option<(Arc<Records>, usize)>,
    /// The first blocks, for as long as they are too few to be worth dealing.
    waiting: Mutex<Waiting>,
    partitions: OnceLock<Vec<Arc<Partition>>>,
    dealers: Pool<Dealer>,
}

struct Waiting {
    blocks: Vec<Block>,
    reservation: Reservation,
}

struct Partition {
    run: Arc<Run>,
    rows: AtomicUsize,
    key_bytes: AtomicUsize,
}

/// The rows that one worker has yet to deal, each with its partition.
struct Dealer {
    blocks: Vec<(Block, Vec<u8>)>,
    bytes: usize,
    reservation: Reservation,
}

impl Dealer {
    fn give_to(&mut self, partitions: &[Arc<Partition>]) -> Result<()> {
        let blocks = std::mem::take(&mut self.blocks);
        let deal = |side: fn(&Block) -> &Rows| {
            let parts: Vec<_> = blocks.iter().map(|(block, choices)| (side(block), &choices[..])).collect();
            Rows::deal(&parts, partitions.len())
        };
        let dealt = deal(|block| &block.keys).into_iter().zip(deal(|block| &block.payload));
        drop(blocks);
        self.reservation.shrink(self.reservation.bytes().saturating_sub(std::mem::take(&mut self.bytes)));
        for ((keys, payload), partition) in dealt.zip(partitions).filter(|((keys, _), _)| !keys.is_empty()) {
            partition.rows.fetch_add(keys.len(), Relaxed);
            partition.key_bytes.fetch_add(keys.bytes_in(0..keys.len()), Relaxed);
            let block = Block::of(keys, payload);
            self.reservation.shrink(block.bytes.min(self.reservation.bytes()));
            partition.run.append([block])?;
        }
        self.reservation.shrink(self.reservation.bytes());
        Ok(())
    }
}

impl Partitions {
    /// For the keys and states of one `layer`.
    pub fn new(context: &Context, records: &Arc<Records>, layer: usize) -> Self {
        let is_distinct = matches!(records.layers[layer].role, Role::Distinct { .. });
        let by_group = (is_distinct && records.has_many_groups).then(|| (records.clone(), layer));
        Self { by_group, ..Self::at_most(context, MOST_PARTITIONS) }
    }

    fn at_most(context: &Context, most: usize) -> Self {
        Self {
            context: context.clone(),
            hasher: KeyHasher::default(),
            most,
            by_group: None,
            waiting: Waiting { blocks: Vec::new(), reservation: context.reservation() }.into(),
            partitions: OnceLock::new(),
            dealers: Pool::default(),
        }
    }

    /// How many bytes of rows a worker may hold. Dealing them takes twice that.
    fn held_bytes(&self) -> usize {
        let context = &self.context;
        (HELD_BATCHES * context.batch_bytes()).min(context.share(Share::Operators) / 8 / context.threads())
    }

    pub fn push(&self, block: Block) -> Result<()> {
        self.context.note_row(block.bytes / block.keys.len().max(1));
        if self.partitions.get().is_some() {
            return self.deal(block, self.held_bytes());
        }
        let mut waiting = self.waiting.lock();
        let bytes = waiting.reservation.bytes() + block.bytes;
        waiting.blocks.push(block);
        if bytes < self.held_bytes() && waiting.reservation.try_resize_sparingly(bytes)? {
            return Ok(());
        }
        drop(waiting);
        self.take_waiting().blocks.into_iter().try_for_each(|block| self.deal(block, self.held_bytes()))
    }

    /// All its blocks, if they are so few that none has been dealt.
    pub fn take_if_few(&self) -> Option<Vec<Block>> {
        self.partitions.get().is_none().then(|| self.take_waiting().blocks)
    }

    fn take_waiting(&self) -> Waiting {
        let none = Waiting { blocks: Vec::new(), reservation: self.context.reservation() };
        std::mem::replace(&mut *self.waiting.lock(), none)
    }

    /// Each row's partition among `count`.
    fn choices(&self, block: &Block, count: usize) -> Vec<u8> {
        let (keys, mut hashes) = (&block.keys, Vec::new());
        match &self.by_group {
            Some((records, layer)) => {
                let group_len = |key| records.layers[*layer].codec.prefix_len(key, records.group_parts);
                keys.map_into(0..keys.len(), &mut hashes, |key| self.hasher.hash(key.slice(0..group_len(key))));
            }
            None => {
                hashes.resize(keys.len(), 0);
                self.hasher.hash_into(keys, 0, &mut hashes);
            }
        }
        let count = u32::from(count as u16);
        hashes.iter().map(|&hash| ((u32::from(hash as u16) * count) >> 16) as u8).collect()
    }

    /// Sends each row on its way to its partition. The first call makes as many as suit `held_bytes`.
    fn deal(&self, block: Block, held_bytes: usize) -> Result<()> {
        let partitions = self.partitions.get_or_init(|| {
            let count = (held_bytes / LEAST_BLOCK_BYTES).min(self.most).max(FEWEST_PARTITIONS);
            (0..count)
                .map(|_| {
                    Arc::new(Partition { run: Run::new(&self.context, None), rows: 0.into(), key_bytes: 0.into() })
                })
                .collect()
        });
        let new_dealer = || Dealer { blocks: Vec::new(), bytes: 0, reservation: self.context.reservation() };
        self.dealers.with(new_dealer, |dealer| {
            let choices = self.choices(&block, partitions.len());
            dealer.bytes += block.bytes + choices.len();
            dealer.blocks.push((block, choices));
            let is_full = dealer.bytes >= held_bytes.min(partitions.len() * self.context.batch_bytes());
            let fits = dealer.reservation.try_resize_sparingly(2 * dealer.bytes)?;
            if is_full || !fits { dealer.give_to(partitions) } else { Ok(()) }
        })
    }

    /// Gives up the partitions that have rows.
    fn finish(self) -> Result<Vec<Arc<Partition>>> {
        let last = self.take_waiting();
        last.blocks.into_iter().try_for_each(|block| self.deal(block, last.reservation.bytes()))?;
        let mut partitions = self.partitions.into_inner().unwrap_or_default();
        self.dealers.take_all().into_iter().try_for_each(|mut dealer| dealer.give_to(&partitions))?;
        partitions.retain(|partition| partition.rows.load(Relaxed) > 0);
        Ok(partitions)
    }

    /// Each distinct key once, with its merged states. The rows are those of `layer`, and all tables share `room`.
    pub fn reduce(self, records: Arc<Records>, layer: usize, room: usize) -> Result<Stream<Slice>> {
        let context = self.context.clone();
        // Every worker fills a table, and as many again may be waiting to be read.
        let room = room.min(context.available_memory()) / (2 * context.threads() + 2);
        Ok(Reducer { context, records, layer, room }.reduce_all(self.finish()?, BUNDLED_ROWS))
    }
}

/// The `partitions`, with small ones put together up to so many `rows`.
fn bundles(partitions: Vec<Arc<Partition>>, rows: usize) -> Vec<Vec<Arc<Partition>>> {
    let (mut bundles, mut room) = (Vec::<Vec<_>>::new(), 0usize);
    for partition in partitions {
        let own = partition.rows.load(Relaxed);
        match bundles.last_mut().filter(|_| own <= room) {
            Some(bundle) => bundle.push(partition),
            None => {
                bundles.push(vec![partition]);
                room = rows;
            }
        }
        room = room.saturating_sub(own);
    }
    bundles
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
    fn reduce_all(self, partitions: Vec<Arc<Partition>>, bundled_rows: usize) -> Stream<Slice> {
        let context = self.context.clone();
        if partitions.is_empty() {
            return Stream::from_iter(&context, []);
        }
        let postponed = Arc::new(Mutex::new(Vec::new()));
        let fitting = Stream::from_iter(&context, bundles(partitions, bundled_rows).into_iter().map(Ok)).map_items({
            let (this, postponed) = (self.clone(), postponed.clone());
            move |bundle| this.reduce(&bundle, &postponed)
        });
        let rest = Stream::deferred(&context, move || Ok(self.reduce_all(std::mem::take(&mut postponed.lock()), 0)));
        Stream::chain(&context, vec![fitting.flatten(), rest], 1)
    }

    /// The groups of one `bundle`. If they do not fit it gives none, and adds its parts to `postponed`.
    fn reduce(&self, bundle: &[Arc<Partition>], postponed: &Mutex<Vec<Arc<Partition>>>) -> Result<Items<Slice>> {
        let Layer { codec, payload, .. } = &self.records.layers[self.layer];
        let rows: usize = bundle.iter().map(|partition| partition.rows.load(Relaxed)).sum();
        let expected = rows.min(self.room / (GROUP_OVERHEAD + 2 * codec.width().unwrap_or(0)));
        let mut keys = KeyTable::new(codec.width(), expected);
        let key_bytes: usize = bundle.iter().map(|partition| partition.key_bytes.load(Relaxed)).sum();
        keys.reserve_bytes(key_bytes.min(self.room / 4));
        let mut states = States::new(&self.records, self.layer);
        let mut reservation = self.context.reservation();
        let mut blocks = bundle.iter().flat_map(|partition| partition.run.clone().replay());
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
