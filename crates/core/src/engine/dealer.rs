//! Numbering morsels afresh, where one piece of input makes any number of them.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;

use super::{Halt, Job, Morsel, Source, Stream, Ticket, Turnstile};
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

/// The jobs of a source whose own morsels are any number of them each.
pub struct Dealt<S> {
    source: S,
    source_halt: Halt,
    turn: Turnstile<()>,
    dealer: Dealer,
}

impl<S: Source<Pieces>> Dealt<S> {
    /// For jobs whose batches have `schema`.
    pub fn new(schema: SchemaRef, source: S) -> Self {
        Self { source, source_halt: Halt::default(), turn: Turnstile::default(), dealer: Dealer::new(schema) }
    }
}

impl<S: Source<Pieces>> Source for Dealt<S> {
    fn pull(&self, halt: &Halt) -> Option<Morsel> {
        let _guard = self.source_halt.on_panic();
        self.dealer.pull(halt, || {
            let Some(Morsel { number, last, rows }) = self.source.pull(&self.source_halt) else { return false };
            if last || rows.is_err() {
                self.source_halt.at(number);
            }
            let add = |_: &mut ()| {
                self.dealer.add(rows, last);
                Ok(())
            };
            self.turn.pass(&Ticket { number, last, halt: &self.source_halt }, add).is_ok()
        })
    }

    fn is_small(&self) -> bool {
        self.source.is_small()
    }
}

/// Batches that are made already, as jobs.
pub fn ready_pieces(batches: impl Iterator<Item = RecordBatch> + Send + 'static) -> Pieces {
    Box::new(batches.map(|batch| Box::new(|| Ok(batch)) as Job))
}

/// A stream cut into batches of at most so many rows.
pub(super) struct Sliced(pub Stream, pub usize);

impl Source<Pieces> for Sliced {
    fn pull(&self, _: &Halt) -> Option<Morsel<Pieces>> {
        let (Morsel { number, last, rows }, step) = (self.0.pull()?, self.1);
        let slices = |batch: RecordBatch| {
            let starts = (0..batch.num_rows()).step_by(step);
            ready_pieces(starts.map(move |start| batch.slice(start, step.min(batch.num_rows() - start))))
        };
        Some(Morsel { number, last, rows: rows.map(slices) })
    }
}
