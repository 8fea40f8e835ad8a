//! The external sort: blocks in, ordered ranges out.

use std::sync::Arc;

use cursorx_core::encoding::Rows;
use cursorx_core::engine::{Halt, Morsel, Purpose, Reservation, Share, Source, Spillable, Ticket, Turnstile, drive};
use cursorx_core::{Context, Result};
use parking_lot::Mutex;

use super::{Block, Listing, Numbered, Run};
use crate::align::{Aligner, Cut, Ties, range_bytes};

/// What ordering takes for each row: an entry, its scratch and its index.
const ROW_OVERHEAD: usize = 8 + 8 + 4;

/// The first runs hold this many batches, so that they are sorted within the last-level cache.
const FIRST_RUN_BATCHES: usize = 16;

/// Runs double in size after each so many, until the budget stops them, so that few passes merge any amount.
const RUNS_PER_SIZE: usize = 64;

/// Cutting a range looks at every run, which beyond this many costs more than another pass.
const MAX_FAN_IN: usize = 1024;

const MERGE: Purpose = Purpose::needed("merging the longest rows");

/// Sorts any number of blocks, stably.
///
/// Each run holds consecutive blocks, so a tie goes to the earlier run and no row needs a number.
/// The worker whose block fills a run sorts it, while the others go on filling the next.
pub(crate) struct Sorter {
    context: Context,
    pub share: Share,
    /// Only so many of the first rows are wanted.
    limit: Option<usize>,
    pub turn: Turnstile<()>,
    state: Mutex<State>,
}

struct State {
    filling: Unsorted,
    runs: Vec<Arc<Run>>,
    /// Later rows with this key or a greater one cannot be among the first `limit`.
    bar: Option<Arc<[u8]>>,
}

struct Unsorted {
    blocks: Vec<Block>,
    reservation: Reservation,
}

impl Sorter {
    pub fn new(context: &Context, limit: Option<u64>) -> Self {
        let filling = Unsorted { blocks: Vec::new(), reservation: context.reservation() };
        Self {
            context: context.clone(),
            share: context.share(),
            limit: limit.and_then(|limit| usize::try_from(limit.max(1)).ok()),
            turn: Turnstile::default(),
            state: State { filling, runs: Vec::new(), bar: None }.into(),
        }
    }

    pub fn bar(&self) -> Option<Arc<[u8]>> {
        self.limit.and_then(|_| self.state.lock().bar.clone())
    }

    /// Adds one morsel's rows, after those of all earlier morsels.
    pub fn push_in_order(&self, block: Block, ticket: &Ticket<'_>) -> Result<()> {
        self.turn.pass(ticket, |()| self.add(block))?.map_or(Ok(()), |(full, run)| self.sort(full, &run))
    }

    /// Adds rows whose order among equal keys does not matter.
    pub fn push(&self, block: Block) -> Result<()> {
        self.add(block)?.map_or(Ok(()), |(full, run)| self.sort(full, &run))
    }

    /// Gives back the blocks so far and the run to sort them into, if they fill it or no more fit.
    fn add(&self, block: Block) -> Result<Option<(Unsorted, Arc<Run>)>> {
        if block.keys.is_empty() {
            return Ok(None);
        }
        self.context.note_row(block.bytes / block.keys.len());
        let state = &mut *self.state.lock();
        let per_row = ROW_OVERHEAD + Numbered::overhead(&block.keys) + Numbered::overhead(&block.payload);
        let bytes = state.filling.reservation.bytes() + block.bytes + per_row * block.keys.len();
        state.filling.blocks.push(block);
        let doublings = (state.runs.len() / RUNS_PER_SIZE).min(6);
        let run_bytes = ((FIRST_RUN_BATCHES * self.context.batch_bytes()) << doublings)
            .min(self.share.bytes() / (self.context.threads() + 1));
        let fits = state.filling.reservation.try_resize(bytes)?;
        Ok((!fits || bytes >= run_bytes).then(|| self.close_run(state)))
    }

    fn close_run(&self, state: &mut State) -> (Unsorted, Arc<Run>) {
        let run = Run::new(&self.context, Some(state.filling.blocks.iter().map(|block| block.bytes as u64).sum()));
        state.runs.push(run.clone());
        (
            std::mem::replace(
                &mut state.filling,
                Unsorted { blocks: Vec::new(), reservation: self.context.reservation() },
            ),
            run,
        )
    }

    fn sort(&self, unsorted: Unsorted, run: &Arc<Run>) -> Result<()> {
        let mut listing = Listing::new(unsorted.blocks.iter().map(|block| (block, 0..block.keys.len())), false);
        if let Some(limit) = self.limit.filter(|&limit| limit <= listing.order.len()) {
            listing.order.truncate(limit);
            let last = listing.keys.row(listing.order[limit - 1]).bytes();
            let bar = &mut self.state.lock().bar;
            *bar = Some(bar.take().filter(|bar| **bar < *last).unwrap_or_else(|| last.into()));
        }
        // Once runs have grown large, those in memory are a small part of the whole, and only fragment the heap.
        let runs = self.state.lock().runs.clone();
        if runs.len() > 2 * RUNS_PER_SIZE && unsorted.reservation.bytes() > self.context.memory() / 16 {
            runs.iter().filter(|earlier| earlier.held() > 0).chain([run]).try_for_each(|run| run.spill())?;
        }
        run.append(listing.blocks(block_bytes(&self.context)))
    }

    /// Sorts what is left, and merges runs until the rest can be read side by side.
    pub fn finish(self) -> Result<Merging> {
        let mut state = self.state.lock();
        let last = (!state.filling.blocks.is_empty()).then(|| self.close_run(&mut state));
        drop(state);
        last.map_or(Ok(()), |(unsorted, run)| self.sort(unsorted, &run))?;
        let (context, mut runs) = (self.context, self.state.into_inner().runs);
        drop(self.share);

        // Whatever reads this sort, and other sorts that are read beside it, need room as well.
        let room = context.available_memory() / 8 * 3;
        while runs.len() > fan_in(&runs, room) {
            let _span = tracing::info_span!("merge pass", runs = runs.len()).entered();
            let mut merged = Vec::new();
            while runs.len() > 1 && merged.len() + runs.len() > fan_in(&runs, room) {
                let (widest, excess) = (fan_in(&runs, room * 3 / 2), merged.len() + runs.len() - fan_in(&runs, room));
                merged.push(merge_runs(&context, runs.drain(..widest.min(excess + 1)).collect())?);
            }
            merged.append(&mut runs);
            runs = merged;
        }
        Merging::new(&context, runs)
    }
}

/// Small enough that a third of the budget reads hundreds of runs side by side.
fn block_bytes(context: &Context) -> usize {
    (context.memory() / 8192).max(6 << 10).min(context.batch_bytes())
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

/// Sorted runs, being merged.
pub(crate) struct Merging {
    aligner: Aligner<Rows>,
    reservation: Reservation,
}

impl Merging {
    fn new(context: &Context, runs: Vec<Arc<Run>>) -> Result<Self> {
        let blocks: usize = runs.iter().map(|run| cost(run)).sum();
        // Each worker holds a range in about three forms, of which a range of the usual size is set aside already.
        let ranges = 3 * context.threads() * (range_bytes(context, runs.len()) - range_bytes(context, 0));
        let mut reservation = context.reserve(blocks, MERGE)?;
        reservation.try_resize(blocks + ranges)?;
        let feeds = runs.into_iter().map(|run| Box::new(run) as _).collect();
        Ok(Self { aligner: Aligner::new(context, feeds, Ties::Split, blocks), reservation })
    }

    /// Cuts the next range, orders it, and makes it into a morsel by `finish`, which also gets the last key before it.
    pub fn pull<T>(
        &self,
        halt: &Halt,
        finish: impl FnOnce(&Listing<'_>, Option<&[u8]>, &Ticket<'_>) -> Result<T>,
    ) -> Option<Morsel<T>> {
        let Morsel { number, last, rows } = self.aligner.pull(halt)?;
        let rows = rows.and_then(|Cut { slices, previous_key, .. }| {
            let is_one_run = slices.first().map(|slice| slice.input) == slices.last().map(|slice| slice.input);
            let listing = Listing::new(slices.iter().map(|slice| (&*slice.block, slice.rows.clone())), is_one_run);
            finish(&listing, previous_key.as_deref(), &Ticket { number, last, halt })
        });
        Some(Morsel { number, last, rows })
    }

    /// Whether there is just one range.
    pub fn is_small(&self, context: &Context) -> bool {
        self.reservation.bytes() < block_bytes(context)
    }
}

fn merge_runs(context: &Context, runs: Vec<Arc<Run>>) -> Result<Arc<Run>> {
    let merged = Run::new(context, runs.iter().map(|run| run.expected_bytes).sum());
    let (merging, turn, halt) = (Merging::new(context, runs)?, Turnstile::<()>::default(), Halt::default());
    let pull = || merging.pull(&halt, |listing, _, _| Ok(listing.blocks(block_bytes(context)).collect::<Vec<_>>()));
    drive(context, context.threads(), &halt, pull, |blocks, ticket| {
        context.check_cancelled()?;
        turn.pass(ticket, |()| merged.append(blocks))
    })?;
    Ok(merged)
}
