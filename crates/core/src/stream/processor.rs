//! Getting a new thread off the processor of the one that started it.
//!
//! Linux often queues it there though others are idle, and takes some 10 ms to move it: a third of a short job.

#[cfg(target_os = "linux")]
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// The processor that a thread was running on.
pub(super) struct Processor(#[cfg(target_os = "linux")] usize);

#[cfg(target_os = "linux")]
impl Processor {
    pub fn current() -> Self {
        Self(sched_getcpu())
    }

    /// Moves the calling thread to another, if it is on this one. It may then run wherever it could before.
    pub fn leave(&self) {
        if sched_getcpu() == self.0
            && self.0 < CpuSet::MAX_CPU
            && let Ok(allowed) = sched_getaffinity(None)
        {
            let mut others = allowed;
            others.unset(self.0);
            // With no other processor this fails, and the thread stays.
            _ = sched_setaffinity(None, &others).and_then(|()| sched_setaffinity(None, &allowed));
        }
    }
}

#[cfg(not(target_os = "linux"))]
impl Processor {
    pub fn current() -> Self {
        Self()
    }

    pub fn leave(&self) {}
}
