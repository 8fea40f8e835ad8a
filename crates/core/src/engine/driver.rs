//! Running morsels on every thread.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::{Halt, Morsel, Ticket};
use crate::{Context, Error, Result};

/// Runs `work` on `workers` threads, the caller's among them, until all return. A panic continues in the caller.
pub fn on_workers(workers: usize, work: impl Fn() + Sync) {
    if workers <= 1 {
        return work();
    }
    let span = tracing::Span::current();
    let outcome = crossbeam::scope(|scope| {
        // A thread that the system refuses only makes the job slower.
        let spawn = |_| scope.builder().spawn(|_| span.in_scope(&work)).ok();
        let helpers: Vec<_> = (1..workers).filter_map(spawn).collect();
        work();
        helpers.into_iter().try_for_each(|helper| helper.join())
    });
    if let Err(panic) = outcome.and_then(|joined| joined) {
        std::panic::resume_unwind(panic);
    }
}

/// Has each worker `pull` morsels and `take` them, until there are none. Of several errors, the earliest morsel's is returned.
///
/// Workers leave early if the context comes to allow fewer.
pub fn drive<T>(
    context: &Context,
    workers: usize,
    halt: &Halt,
    pull: impl Fn() -> Option<Morsel<T>> + Sync,
    take: impl Fn(T, &Ticket<'_>) -> Result<()> + Sync,
) -> Result<()> {
    let errors = Mutex::new(Vec::<(u64, Error)>::new());
    let active = AtomicUsize::new(0);
    on_workers(workers.min(context.workers()), || {
        active.fetch_add(1, Relaxed);
        let leaves = || active.fetch_update(Relaxed, Relaxed, |all| (all > context.workers()).then(|| all - 1)).is_ok();
        let _guard = halt.on_panic();
        while !leaves()
            && let Some(Morsel { number, last, rows }) = pull()
        {
            if let Err(error) = rows.and_then(|rows| take(rows, &Ticket { number, last, halt })) {
                halt.at(number);
                errors.lock().push((number, error));
            }
        }
    });
    let relevant = errors.into_inner().into_iter().find(|(number, _)| !halt.is_before(*number));
    relevant.map_or(Ok(()), |(_, error)| Err(error))
}
