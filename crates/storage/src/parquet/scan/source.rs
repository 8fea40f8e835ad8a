//! Dealing a scan's splits out to workers.
//!
//! A pull takes an idle split, decodes one batch of it and puts it back, so nothing is lost if the worker never returns.
//! Batches leave in order. A worker that finds the first split in another's hands decodes a later one ahead, as far as
//! the scan's share of the budget allows. If memory runs short all the same, here or in any other part of the job, what
//! was read ahead is thrown away, and the scan goes on with one split at a time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use cursorx_core::internal::{
    Content, Lease, Morsel, NotYet, Pull, Reservation, Share, Source, Spillable, batch_bytes,
};
use cursorx_core::{Error, ErrorKind, Result};
use parking_lot::{Mutex, MutexGuard};

use super::Scanner;
use super::group::{Split, Splits};
use super::reader::SplitReader;

pub(super) struct SplitSource {
    scanner: Arc<Scanner>,
    state: Mutex<State>,
}

struct State {
    /// `None` once there are no more.
    unopened: Option<Splits>,
    /// The error that comes after the open splits.
    failure: Option<Error>,
    /// Earliest first.
    open: VecDeque<Slot>,
    /// Where the span of the next split to be opened starts. A split spans its rows, and one position for its end.
    next_position: u64,
    has_ended: bool,
    /// For the batches that were read ahead. The lease is taken with the first.
    ahead: Reservation,
    lease: Option<Lease>,
}

struct Slot {
    split: Arc<Split>,
    /// Where its span starts.
    position: u64,
    /// The first of its rows that has not left.
    next_row: usize,
    reader: Reader,
    ready: VecDeque<Ready>,
}

enum Reader {
    Unstarted,
    Idle(Box<SplitReader>),
    /// A worker has it.
    Busy,
    Finished(Result<()>),
}

struct Ready {
    batch: RecordBatch,
    end_row: usize,
    reserved: usize,
}

impl SplitSource {
    pub fn new(scanner: Arc<Scanner>, splits: Splits) -> Arc<Self> {
        let state = State {
            unopened: Some(splits),
            failure: None,
            open: VecDeque::new(),
            next_position: 0,
            has_ended: false,
            ahead: scanner.file.context().reservation(),
            lease: None,
        };
        let source = Arc::new(Self { scanner, state: state.into() });
        source.scanner.file.context().register_spillable(Arc::downgrade(&source) as _);
        source
    }

    /// The index of the open split to work on, if there is any work.
    fn choose(&self, state: &mut State) -> Option<usize> {
        let is_idle = |slot: &Slot| matches!(slot.reader, Reader::Unstarted | Reader::Idle(_));
        let idle = state.open.iter().position(is_idle);
        if idle != Some(0) && !state.open.is_empty() && !self.may_read_ahead(state) {
            return None;
        }
        idle.or_else(|| state.open_next())
    }

    fn may_read_ahead(&self, state: &mut State) -> bool {
        let context = self.scanner.file.context();
        let lease = state.lease.get_or_insert_with(|| context.lease(Share::Reading));
        !self.scanner.is_frugal.load(Relaxed)
            && state.ahead.bytes() < lease.bytes()
            && state.open.len() < 4 * context.threads()
            && context.free_memory() > context.share(Share::Reading) / 2
    }

    /// Decodes a batch of the split at `index`, without the lock.
    fn work(&self, state: &mut MutexGuard<'_, State>, index: usize) {
        let slot = &mut state.open[index];
        let reader = std::mem::replace(&mut slot.reader, Reader::Busy);
        let split = slot.split.clone();
        let position = slot.position;
        let start = slot.next_row;
        let was_frugal = self.scanner.is_frugal.load(Relaxed);
        let outcome = MutexGuard::unlocked(state, || {
            let mut reader = match reader {
                Reader::Idle(reader) => reader,
                _ => Box::new(SplitReader::open(split, start)?),
            };
            Ok(reader.next()?.map(|batch| (reader, batch)))
        });
        let state = &mut **state;
        let Ok(index) = state.open.binary_search_by_key(&position, |slot| slot.position) else { return };
        let is_short_of_memory = |error: &Error| matches!(error.kind(), ErrorKind::OutOfMemory { .. });
        let mut must_retry = !was_frugal && outcome.as_ref().is_err_and(is_short_of_memory);
        state.open[index].reader = match outcome {
            Ok(Some((reader, (batch, end_row)))) => {
                let reserved = if index == 0 { 0 } else { batch_bytes(&batch) };
                if state.ahead.resize_if_free(state.ahead.bytes() + reserved) {
                    state.open[index].ready.push_back(Ready { batch, end_row, reserved });
                } else {
                    must_retry = true;
                }
                Reader::Idle(reader)
            }
            ended => Reader::Finished(ended.map(drop)),
        };
        if must_retry || !was_frugal && self.scanner.is_frugal.load(Relaxed) {
            self.scanner.is_frugal.store(true, Relaxed);
            state.rewind(index);
        }
    }

    /// Whether the first split must wait until what was being read ahead has been let go of.
    fn is_draining(&self, state: &State) -> bool {
        self.scanner.is_frugal.load(Relaxed) && state.open.iter().any(|slot| matches!(slot.reader, Reader::Busy))
    }
}

impl Source<RecordBatch> for SplitSource {
    fn pull(&self) -> Pull<RecordBatch> {
        let mut state = self.state.lock();
        if let Some(morsel) = state.take_due() {
            return Ok(morsel);
        } else if state.has_ended || self.is_draining(&state) {
            return Err(NotYet::Waiting);
        }
        let Some(index) = self.choose(&mut state) else { return state.take_due().ok_or(NotYet::Waiting) };
        self.work(&mut state, index);
        state.take_due().ok_or(NotYet::Working)
    }
}

/// The lock is only tried, since the thread that wants memory may be the one that holds it.
impl Spillable for SplitSource {
    /// At most one byte, so that it is asked last: the rest of the scan is slower for it.
    fn held(&self) -> usize {
        let is_ahead = self.state.try_lock().is_some_and(|state| state.open.len() > 1 || state.ahead.bytes() > 0);
        usize::from(is_ahead && !self.scanner.is_frugal.load(Relaxed))
    }

    fn spill(&self) -> Result<()> {
        if let Some(mut state) = self.state.try_lock() {
            self.scanner.is_frugal.store(true, Relaxed);
            state.rewind(0);
        }
        Ok(())
    }
}

impl State {
    /// Opens one more split, and gives its index.
    fn open_next(&mut self) -> Option<usize> {
        let next = self.unopened.as_mut()?.next();
        let Ok(Some(split)) = next else {
            self.failure = next.err();
            self.unopened = None;
            return None;
        };
        let position = self.next_position;
        self.next_position += split.rows.len() as u64 + 1;
        let next_row = split.rows.start;
        self.open.push_back(Slot {
            split: split.into(),
            position,
            next_row,
            reader: Reader::Unstarted,
            ready: VecDeque::new(),
        });
        Some(self.open.len() - 1)
    }

    /// The morsel that is next in order, if it is here.
    fn take_due(&mut self) -> Option<Morsel<RecordBatch>> {
        if self.has_ended {
            return None;
        }
        let Some(slot) = self.open.front_mut() else {
            self.has_ended = self.unopened.is_none();
            let content = self.failure.take().map_or(Content::End, Content::Failed);
            return self.has_ended.then(|| Morsel { span: self.next_position..self.next_position + 1, content });
        };
        let position_of = |row: usize| slot.position + (row - slot.split.rows.start) as u64;
        let start = position_of(slot.next_row);
        if let Some(Ready { batch, end_row, reserved }) = slot.ready.pop_front() {
            let span = start..position_of(end_row);
            slot.next_row = end_row;
            self.ahead.resize_if_free(self.ahead.bytes() - reserved);
            return Some(Morsel { span, content: Content::Item(batch) });
        }
        let Reader::Finished(outcome) = &slot.reader else { return None };
        let span = start..position_of(slot.split.rows.end) + 1;
        let content = outcome.clone().map_or_else(Content::Failed, |()| Content::Empty);
        self.has_ended = content.is_final();
        self.open.pop_front();
        Some(Morsel { span, content })
    }

    /// Forgets all that has not left of the split at `index` and of those that were read ahead. A split that is in a
    /// worker's hands follows when it comes back.
    fn rewind(&mut self, index: usize) {
        for (at, slot) in self.open.iter_mut().enumerate() {
            if (at > 0 || at == index) && !matches!(slot.reader, Reader::Busy) {
                slot.reader = Reader::Unstarted;
                let reserved: usize = slot.ready.drain(..).map(|ready| ready.reserved).sum();
                self.ahead.resize_if_free(self.ahead.bytes() - reserved);
                slot.split.group.release_pages();
            }
        }
    }
}
