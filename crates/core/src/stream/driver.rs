//! Running a stream on every thread. Threads exist only during a call.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::feed::Feed;
use super::morsel::{Content, NotYet};
use super::processor::Processor;
use crate::error::{ErrorKind, Result};

/// Work usually turns up within a morsel's time, and sleeping and waking cost about as much again.
const SPIN: Duration = Duration::from_micros(300);

/// A worker that has waited longer sleeps for an eighth of that time, up to this long.
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// Runs `work` on `workers` threads, the caller's among them, until all return. A panic continues in the caller.
pub fn on_workers(workers: usize, work: impl Fn() + Sync) {
    if workers <= 1 {
        return work();
    }
    let span = tracing::Span::current();
    let taken = Processor::current();
    let help = || {
        taken.leave();
        span.in_scope(&work);
    };
    let outcome = crossbeam::scope(|scope| {
        // A thread that the system refuses only makes the job slower.
        let spawn = |_| scope.builder().spawn(|_| help()).ok();
        let helpers: Vec<_> = (1..workers).filter_map(spawn).collect();
        // A helper that is queued behind this thread can then move on.
        std::thread::yield_now();
        work();
        helpers.into_iter().try_for_each(|helper| helper.join())
    });
    if let Err(panic) = outcome.and_then(|joined| joined) {
        std::panic::resume_unwind(panic);
    }
}

/// The workers on one stream. It tells a wait that another worker will end from one that nothing will.
#[derive(Default)]
pub struct Crew {
    /// The steps begun so far in the high half, and those under way in the low one.
    steps: AtomicU64,
    /// Set when the work is over, by its end or by a panic.
    is_dismissed: AtomicBool,
    lock: Mutex<()>,
    dismissed: Condvar,
}

impl Crew {
    /// Takes `step`s on the calling thread until one breaks off or the crew is dismissed. Tells how long it worked.
    ///
    /// If a step has to wait although it had the stream to itself, some morsel was lost, and that is an error.
    pub fn work(&self, mut step: impl FnMut() -> ControlFlow<(), NotYet>) -> Result<Duration> {
        const BEGUN: u64 = 1 << 32;
        let _guard = DismissOnPanic(self);
        let (mut worked, mut idle_since) = (Duration::ZERO, None);
        while !self.is_dismissed.load(Relaxed) {
            let start = Instant::now();
            let before = self.steps.fetch_add(BEGUN + 1, SeqCst);
            let outcome = step();
            let after = self.steps.fetch_sub(1, SeqCst);
            let was_alone = before.is_multiple_of(BEGUN) && after == before.wrapping_add(BEGUN + 1);
            match outcome {
                ControlFlow::Break(()) => return Ok(worked + start.elapsed()),
                ControlFlow::Continue(NotYet::Working) => {
                    worked += start.elapsed();
                    idle_since = None;
                }
                ControlFlow::Continue(NotYet::Waiting) if was_alone => return Err(ErrorKind::Stalled.into()),
                ControlFlow::Continue(NotYet::Waiting) => self.rest(idle_since.get_or_insert(start).elapsed()),
            }
        }
        Ok(worked)
    }

    fn rest(&self, idle: Duration) {
        if idle < SPIN {
            return std::thread::yield_now();
        }
        let mut lock = self.lock.lock();
        if !self.is_dismissed.load(Relaxed) {
            self.dismissed.wait_for(&mut lock, (idle / 8).min(LONGEST_NAP));
        }
    }

    fn dismiss(&self) {
        let _lock = self.lock.lock();
        self.is_dismissed.store(true, Relaxed);
        self.dismissed.notify_all();
    }
}

struct DismissOnPanic<'a>(&'a Crew);

impl Drop for DismissOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.dismiss();
        }
    }
}

/// Has up to `workers` threads fill `feed`, and gives `take` its items in order, until it wants no more.
///
/// Tells whether the stream has ended. Since errors keep their places, the earliest is the one returned.
pub(super) fn drive<T: Send + 'static>(
    feed: &Feed<T>,
    workers: usize,
    take: &mut (dyn FnMut(T) -> Result<bool> + Send),
) -> Result<bool> {
    let context = feed.context();
    let crew = Crew::default();
    let taker = Mutex::new((take, None));
    let conclude = |outcome: Result<bool>| {
        taker.lock().1.get_or_insert(outcome);
        crew.dismiss();
    };
    let take_parked = || {
        let (take, outcome) = &mut *taker.lock();
        while outcome.is_none()
            && let Some(content) = feed.pop()
        {
            *outcome = match content {
                Content::Item(item) => take(item).map(|wants_more| (!wants_more).then_some(false)).transpose(),
                Content::Empty => None,
                Content::End => Some(Ok(true)),
                Content::Failed(error) => Some(Err(error)),
            };
        }
        outcome.clone()
    };
    let joined = AtomicUsize::new(0);
    on_workers(workers.min(context.workers()), || {
        let rank = joined.fetch_add(1, Relaxed);
        let worked = crew.work(|| {
            if let Some(outcome) = context.check_cancelled().err().map(Err).or_else(&take_parked) {
                conclude(outcome);
                return ControlFlow::Break(());
            } else if rank >= context.workers() {
                // Rows have proved too long for so many workers.
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(feed.fill().err().unwrap_or(NotYet::Working))
        });
        worked.map_or_else(|error| conclude(Err(error)), |time| context.count_work(time));
    });
    taker.into_inner().1.unwrap_or_else(|| Err(ErrorKind::Stalled.into()))
}
