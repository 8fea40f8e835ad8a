//! Where morsels come from.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;

use super::{Halt, Morsel};
use crate::Result;

/// Makes morsels for several workers at once.
pub trait Source<T = RecordBatch>: Send + Sync {
    /// Claims the next number and does that morsel's work on the calling thread.
    ///
    /// Numbers are claimed in rising order. `None` means that every morsel that matters has been
    /// claimed. A source may be dropped at any point.
    fn pull(&self, halt: &Halt) -> Option<Morsel<T>>;

    /// Whether there is too little work to be worth a second thread.
    fn is_small(&self) -> bool {
        false
    }
}

/// The part of a morsel's work that can run beside others.
pub type Job<T = RecordBatch> = Box<dyn FnOnce() -> Result<T> + Send>;

type JobIter = Box<dyn Iterator<Item = Job> + Send>;

/// A source made from an iterator: workers advance it one at a time and run its jobs in parallel.
pub struct Jobs {
    schema: SchemaRef,
    small: bool,
    /// The next number and the jobs, until the last morsel is claimed.
    rest: Mutex<Option<(u64, JobIter)>>,
}

impl Jobs {
    /// A source with one morsel for each job, whose batches have `schema`.
    pub fn new(schema: SchemaRef, jobs: impl Iterator<Item = Job> + Send + 'static) -> Self {
        let small = jobs.size_hint().1.is_some_and(|most| most <= 1);
        Self { schema, small, rest: Some((0, Box::new(jobs) as JobIter)).into() }
    }

    /// A source whose batches come ready-made.
    pub fn batches(schema: SchemaRef, batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static) -> Self {
        Self::new(schema, batches.map(|batch| Box::new(|| batch) as Job))
    }
}

impl Source for Jobs {
    fn pull(&self, _: &Halt) -> Option<Morsel> {
        let mut rest = self.rest.lock();
        let (next_number, jobs) = rest.as_mut()?;
        let number = std::mem::replace(next_number, *next_number + 1);
        let job = jobs.next();
        // Looking ahead in an iterator of unknown length could block on a slow producer.
        let last = job.is_none() || jobs.size_hint().1 == Some(0);
        if last {
            *rest = None;
        }
        drop(rest);
        Some(Morsel {
            number,
            last,
            rows: job.map_or_else(|| Ok(RecordBatch::new_empty(self.schema.clone())), |job| job()),
        })
    }

    fn is_small(&self) -> bool {
        self.small
    }
}
