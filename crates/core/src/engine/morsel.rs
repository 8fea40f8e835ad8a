//! Numbered pieces of work, and how they take turns.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use crossbeam::utils::Backoff;
use parking_lot::{Condvar, Mutex};

use crate::{ErrorKind, Result};

/// A turn usually comes within a morsel's time, and sleeping and waking cost about as much again.
const SPIN: Duration = Duration::from_micros(300);

/// How soon a sleeping worker notices that its turn will never come.
const HALT_POLL: Duration = Duration::from_millis(5);

/// One piece of a stream. Numbers count from 0 without gaps, and the final morsel says so.
pub struct Morsel<T = RecordBatch> {
    /// Its place in the stream.
    pub number: u64,
    /// Whether the stream ends with it.
    pub last: bool,
    /// Its rows, possibly none, or the error met in making them.
    pub rows: Result<T>,
}

/// The morsel at which a stream ends early, by an error or a limit. Later morsels do not matter.
///
/// Earlier ones still run to their ends, so the error reported is the same for any thread count.
pub struct Halt(AtomicU64);

impl Default for Halt {
    fn default() -> Self {
        Self(u64::MAX.into())
    }
}

impl Halt {
    /// Ends the stream at `number`, unless it already ends sooner.
    pub fn at(&self, number: u64) {
        self.0.fetch_min(number, Relaxed);
    }

    /// Whether the stream ends early.
    pub fn is_set(&self) -> bool {
        self.0.load(Relaxed) != u64::MAX
    }

    /// Whether the stream ends before morsel `number`.
    pub fn is_before(&self, number: u64) -> bool {
        self.0.load(Relaxed) < number
    }

    /// Halts the stream if the guard is dropped by a panic, so that no worker waits for this one.
    pub fn on_panic(&self) -> impl Drop + '_ {
        struct Guard<'a>(&'a Halt);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    self.0.at(0);
                }
            }
        }
        Guard(self)
    }
}

/// A morsel's place in its stream, as stages and sinks see it.
#[derive(Clone, Copy)]
pub struct Ticket<'a> {
    /// The morsel's number.
    pub number: u64,
    /// Whether no morsel follows. A stage may set it to end the stream here.
    pub last: bool,
    /// Where the stream ends early.
    pub halt: &'a Halt,
}

impl Ticket<'_> {
    /// A number for the morsel's first row, such that adding a row's index orders all rows of the stream.
    pub fn position(&self) -> u64 {
        self.number << 28
    }
}

/// State that morsels visit one at a time, in order. Every morsel must visit exactly once.
#[derive(Default)]
pub struct Turnstile<S> {
    next: AtomicU64,
    state: Mutex<S>,
    advanced: Condvar,
}

impl<S> Turnstile<S> {
    /// A turnstile that waits for morsel 0.
    pub fn new(state: S) -> Self {
        Self::starting_at(0, state)
    }

    /// A turnstile that only the morsels from `number` on visit.
    pub fn starting_at(number: u64, state: S) -> Self {
        Self { next: number.into(), state: state.into(), advanced: Condvar::new() }
    }

    /// Waits until all earlier morsels have passed, then runs `visit`. After an error nobody else passes.
    pub fn pass<R>(&self, ticket: &Ticket<'_>, visit: impl FnOnce(&mut S) -> Result<R>) -> Result<R> {
        let is_turn = || self.next.load(Acquire) == ticket.number;
        if !is_turn() {
            let (backoff, start) = (Backoff::new(), Instant::now());
            while !is_turn() && start.elapsed() < SPIN {
                backoff.snooze();
            }
        }
        let mut state = self.state.lock();
        while !is_turn() && !ticket.halt.is_before(ticket.number) {
            self.advanced.wait_for(&mut state, HALT_POLL);
        }
        if ticket.halt.is_before(ticket.number) {
            return Err(ErrorKind::Cancelled.into());
        }
        let result = visit(&mut state)?;
        self.next.store(ticket.number + 1, Release);
        drop(state);
        self.advanced.notify_all();
        Ok(result)
    }

    /// The state, once the stream has ended.
    pub fn into_inner(self) -> S {
        self.state.into_inner()
    }
}
