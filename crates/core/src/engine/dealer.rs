//! Numbering morsels afresh, where one piece of input makes any number of them.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;

use super::{Halt, Job, Morsel, Source, Stream, Turnstile};
use crate::Result;

/// The work of making some batches, one job for each.
pub type Pieces = Box<dyn Iterator<Item = Job> + Send>;

/// Deals out jobs that workers add in order.
pub struct Dealer {
    schema: SchemaRef,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    pieces: VecDeque<Pieces>,
    next: u64,
    is_complete: bool,
    has_ended: bool,
}

impl Dealer {
    /// A dealer of jobs whose batches have `schema`.
    pub fn new(schema: SchemaRef) -> Self {
        Self { schema, queue: Mutex::default() }
    }

    /// Adds the next jobs. After an error, or the `last`, no more may be added.
    pub fn add(&self, pieces: Result<Pieces>, last: bool) {
        let mut queue = self.queue.lock();
        queue.is_complete = last || pieces.is_err();
        queue
            .pieces
            .push_back(pieces.unwrap_or_else(|error| Box::new(std::iter::once(Box::new(|| Err(error)) as Job))));
    }

    /// Runs the next job. While there is none it calls `refill`, which is false if others are about to add the rest.
    pub fn pull(&self, halt: &Halt, refill: impl Fn() -> bool) -> Option<Morsel> {
        while !halt.is_set() {
            let mut queue = self.queue.lock();
            let job = queue.next_job();
            if job.is_none() && !queue.is_complete {
                drop(queue);
                if !refill() {
                    std::thread::yield_now();
                }
                continue;
            } else if job.is_none() && std::mem::replace(&mut queue.has_ended, true) {
                break;
            }
            let (number, last) = (queue.next, job.is_none());
            queue.next += 1;
            drop(queue);
            return Some(Morsel {
                number,
                last,
                rows: job.map_or_else(|| Ok(RecordBatch::new_empty(self.schema.clone())), |job| job()),
            });
        }
        None
    }
}

impl Queue {
    fn next_job(&mut self) -> Option<Job> {
        loop {
            match self.pieces.front_mut()?.next() {
                Some(job) => return Some(job),
                None => self.pieces.pop_front(),
            };
        }
    }
}

/// A stream cut into batches of at most so many rows.
pub(super) struct Sliced {
    stream: Stream,
    most_rows: usize,
    turn: Turnstile<()>,
    dealer: Dealer,
}

impl Sliced {
    pub fn new(stream: Stream, most_rows: usize) -> Self {
        Self { dealer: Dealer::new(stream.schema().clone()), stream, most_rows, turn: Turnstile::default() }
    }
}

impl Source for Sliced {
    fn pull(&self, halt: &Halt) -> Option<Morsel> {
        self.dealer.pull(halt, || {
            let Some(morsel) = self.stream.pull() else { return false };
            let (ticket, step) = (self.stream.ticket(&morsel), self.most_rows);
            let slices = morsel.rows.map(|batch| {
                let slice =
                    move |start: usize, batch: &RecordBatch| batch.slice(start, step.min(batch.num_rows() - start));
                let slices = (0..batch.num_rows()).step_by(step).map(move |start| slice(start, &batch));
                Box::new(slices.map(|slice| Box::new(|| Ok(slice)) as Job)) as Pieces
            });
            let add = |_: &mut ()| {
                self.dealer.add(slices, ticket.last);
                Ok(())
            };
            self.turn.pass(&ticket, add).is_ok()
        })
    }
}
