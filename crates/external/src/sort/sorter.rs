//! The external sort: blocks in, ordered ranges out.

use std::collections::BinaryHeap;
use std::sync::{Arc, OnceLock};

use cursorx_core::engine::{Purpose, Reservation};
use cursorx_core::internal::{Block, Lease, Row, Rows, Run, Share, Spillable, Stream};
use cursorx_core::{Context, Result};
use parking_lot::Mutex;

use super::{Listing, Numbered};
use crate::align::{Cut, Ties, aligned, range_bytes};

/// What ordering takes for each row: an entry, its scratch and its index.
const ROW_OVERHEAD: usize = 8 + 8 + 4;

/// The first runs hold this many batches, so that they are sorted within the last-level cache.
const FIRST_RUN_BATCHES: usize = 16;

/// Runs double in size after each so many, until the budget stops them, so that few passes merge any amount.
const RUNS_PER_SIZE: usize = 64;

/// Runs are at most this many doublings larger than the first.
const DOUBLINGS: usize = 6;

/// Cutting a range looks at every run, which beyond this many costs more than another pass.
const MAX_FAN_IN: usize = 1024;

/// Blocks smaller than this cost more in reads than they save in passes.
const LEAST_BLOCK_BYTES: usize = 6 << 10;

/// Up to this limit and for keys up to this length, each row can tighten the threshold.
const SHORT_LIMIT: usize = 128;
const SHORT_KEY: usize = 1024;

const MERGE: Purpose = Purpose::needed("merging the longest rows");

/// Sorts any number of blocks, stably.
///
/// Each run holds consecutive blocks, so a tie goes to the earlier run and no row needs a number.
/// The worker whose block fills a run sorts it, while the others go on filling the next.
pub(crate) struct Sorter {
    context: Context,
    /// Taken with the first rows, since a sort that has not begun needs no room.
    lease: OnceLock<Lease>,
    /// Only so many of the first rows are wanted.
    limit: Option<usize>,
    state: Mutex<State>,
}

struct State {
    filling: Vec<Block>,
    filling_rows: usize,
    reservation: Reservation,
    runs: Vec<Arc<Run>>,
    /// One key. Later rows with that or a greater one cannot be among the first `limit`.
    threshold: Option<Rows>,
    /// The least keys of some rows, at most `limit`, which tighten the threshold between two runs.
    least: BinaryHeap<Vec<u8>>,
}

impl State {
    fn tighten(&mut self, nth: Row<'_>) {
        self.threshold.take_if(|known| nth < known.row(0));
        self.threshold.get_or_insert_with(|| Rows::gather(&[nth], None));
    }

    /// Lets a few of `keys` tighten the threshold. Once it is tight, few are all there are.
    fn offer(&mut self, keys: &Rows, limit: usize) {
        for key in
            (0..keys.len().min(SHORT_LIMIT)).map(|row| keys.row(row).bytes()).filter(|key| key.len() <= SHORT_KEY)
        {
            self.least.push(key.to_vec());
            if self.least.len() > limit {
                self.least.pop();
            }
        }
        if let Some(nth) = self.least.peek().filter(|_| self.least.len() == limit) {
            self.tighten(Rows::fixed(nth.clone().into(), nth.len(), 1).row(0));
        }
    }
}

/// The blocks of a run, which is waiting for them to be sorted.
pub(crate) struct Unsorted {
    blocks: Vec<Block>,
    reservation: Reservation,
    run: Arc<Run>,
}

impl Sorter {
    pub fn new(context: &Context, limit: Option<u64>) -> Self {
        let reservation = context.reservation();
        Self {
            context: context.clone(),
            lease: OnceLock::new(),
            limit: limit.and_then(|limit| usize::try_from(limit.max(1)).ok()),
            state: Mutex::new(State {
                filling: Vec::new(),
                filling_rows: 0,
                reservation,
                runs: Vec::new(),
                threshold: None,
                least: BinaryHeap::new(),
            }),
        }
    }

    /// Its part of [`Share::Operators`].
    pub fn room(&self) -> usize {
        self.lease.get_or_init(|| self.context.lease(Share::Operators)).bytes()
    }

    pub fn threshold(&self) -> Option<Rows> {
        self.limit.and_then(|_| self.state.lock().threshold.clone())
    }

    /// Adds rows whose order among equal keys does not matter.
    pub fn push(&self, block: Block) -> Result<()> {
        self.add(block)?.map_or(Ok(()), |full| self.sort(full))
    }

    /// Adds rows after those so far. If they fill a run, or no more fit, the caller must [`sort`](Self::sort) it.
    pub fn add(&self, block: Block) -> Result<Option<Unsorted>> {
        if block.keys.is_empty() {
            return Ok(None);
        }
        self.context.note_row(block.bytes / block.keys.len());
        let state = &mut *self.state.lock();
        if let Some(limit @ ..=SHORT_LIMIT) = self.limit {
            state.offer(&block.keys, limit);
        }
        let per_row = ROW_OVERHEAD + Numbered::overhead(&block.keys) + Numbered::overhead(&block.payload);
        let bytes = state.reservation.bytes() + block.bytes + per_row * block.keys.len();
        state.filling_rows += block.keys.len();
        state.filling.push(block);
        let doublings = state.runs.len() / RUNS_PER_SIZE;
        let run_bytes = (FIRST_RUN_BATCHES * self.context.batch_bytes()) << doublings.min(DOUBLINGS);
        let is_full = bytes >= run_bytes.min(self.room() / (self.context.threads() + 1));
        // Twice as many rows as are wanted halve the threshold's rank, unless they keep coming in the wrong order.
        let would_tighten = doublings == 0 && self.limit.is_some_and(|limit| state.filling_rows / 2 >= limit);
        let fits = state.reservation.try_resize_sparingly(bytes)?;
        Ok((is_full || would_tighten || !fits).then(|| self.close_run(state)))
    }

    fn close_run(&self, state: &mut State) -> Unsorted {
        let blocks = std::mem::take(&mut state.filling);
        let run = Run::new(&self.context, Some(blocks.iter().map(|block| block.bytes as u64).sum()));
        state.runs.push(run.clone());
        state.filling_rows = 0;
        Unsorted { blocks, run, reservation: std::mem::replace(&mut state.reservation, self.context.reservation()) }
    }

    pub fn sort(&self, Unsorted { blocks, reservation, run }: Unsorted) -> Result<()> {
        let mut listing = Listing::new(blocks.iter().map(|block| (block, 0..block.keys.len())), false);
        if let Some(limit) = self.limit.filter(|&limit| limit <= listing.order.len()) {
            listing.order.truncate(limit);
            self.state.lock().tighten(listing.keys.row(listing.order[limit - 1]));
        }
        // Once runs have grown large, those in memory are a small part of the whole, and only fragment the heap.
        let runs = self.state.lock().runs.clone();
        if runs.len() > 2 * RUNS_PER_SIZE && reservation.bytes() > self.context.share(Share::Operators) / 8 {
            runs.iter().filter(|earlier| earlier.held() > 0).chain([&run]).try_for_each(|run| run.spill())?;
        }
        run.append(listing.blocks(block_bytes(&self.context)))
    }

    /// Sorts what is left, and gives all rows in ranges of keys. See [`Listing::of_range`].
    pub fn finish(&self) -> Result<Stream<Cut<Rows>>> {
        let mut state = self.state.lock();
        let last = (!state.filling.is_empty()).then(|| self.close_run(&mut state));
        drop(state);
        last.map_or(Ok(()), |last| self.sort(last))?;
        let runs = std::mem::take(&mut self.state.lock().runs);
        // Whatever reads this sort, and other sorts that are read beside it, need room as well.
        merge(&self.context, runs, self.room().min(self.context.available_memory()) / 4 * 3)
    }
}

/// Small enough that [`MAX_FAN_IN`] runs take half of the operators' share when they are read side by side.
fn block_bytes(context: &Context) -> usize {
    (context.share(Share::Operators) / 4 / MAX_FAN_IN).max(LEAST_BLOCK_BYTES).min(context.batch_bytes())
}

/// The memory that reading `run` takes: one block that is being used up, and the next.
fn cost(run: &Run) -> usize {
    2 * run.largest_block()
}

/// How many of the first `runs` can be merged in `room`.
fn fan_in(runs: &[Arc<Run>], room: usize) -> usize {
    let mut total = 0;
    let fitting = runs.iter().take(MAX_FAN_IN).take_while(|run| {
        total += cost(run);
        total <= room
    });
    fitting.count().max(2).min(runs.len())
}

/// The ranges of `runs`. If they cannot be read side by side in `room`, only as many as need be are merged first.
fn merge(context: &Context, mut runs: Vec<Arc<Run>>, room: usize) -> Result<Stream<Cut<Rows>>> {
    if runs.len() <= fan_in(&runs, room) {
        return side_by_side(context, runs);
    }
    tracing::info!(runs = runs.len(), "merge pass");
    let (mut merged, mut work) = (Vec::new(), Vec::new());
    while runs.len() > 1 && merged.len() + runs.len() > fan_in(&runs, room) {
        let excess = merged.len() + runs.len() - fan_in(&runs, room);
        let group: Vec<_> = runs.drain(..fan_in(&runs, room / 3 * 4).min(excess + 1)).collect();
        let run = Run::new(context, group.iter().map(|run| run.expected_bytes()).sum());
        merged.push(run.clone());
        let (job, bytes) = (context.clone(), block_bytes(context));
        let ranges = Stream::deferred(context, move || side_by_side(&job, group));
        let blocks = ranges.map_items(move |range| Ok(Listing::of_range(&range).blocks(bytes).collect::<Vec<_>>()));
        work.push(blocks.in_order(move |blocks| run.append(blocks)));
    }
    merged.append(&mut runs);
    let job = context.clone();
    Ok(Stream::chain(context, work, 1).then(move || merge(&job, merged, room)))
}

fn side_by_side(context: &Context, runs: Vec<Arc<Run>>) -> Result<Stream<Cut<Rows>>> {
    let blocks: usize = runs.iter().map(|run| cost(run)).sum();
    // Each worker holds a range in about three forms, of which a range of the usual size is set aside already.
    let ranges = 3 * context.threads() * (range_bytes(context, runs.len()) - range_bytes(context, 0));
    let mut reservation = context.reserve(blocks, MERGE)?;
    reservation.try_resize(blocks + ranges)?;
    Ok(aligned(context, runs.into_iter().map(Run::into_stream).collect(), Ties::Split, blocks, reservation))
}
