//! From ranges that keep equal keys together to morsels, of which one range may make any number.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use cursorx_core::engine::{Halt, Job, Morsel, Source, Ticket, Turnstile};
use cursorx_core::{Context, Result};
use parking_lot::Mutex;

use super::{Aligner, Checked, Cut, CutKind, Slice};
use crate::spill::Spooler;

/// The work of making some batches, one job for each.
pub(crate) type Pieces = Box<dyn Iterator<Item = Job> + Send>;

/// What a join or a set operation makes of its inputs' rows.
pub(crate) trait Ranges: Send + Sync {
    /// The output for a range that holds every row of its keys. It is called in parallel.
    fn range(&self, slices: Vec<Slice<Checked>>) -> Result<Pieces>;

    /// The output for one key whose rows were spooled.
    fn hot_key(&self, key: HotKey) -> Result<Pieces>;
}

/// All the rows of one key.
#[derive(Default)]
pub(crate) struct HotKey {
    /// The inputs that have any, in order.
    pub inputs: Vec<HotRows>,
    pub has_null: bool,
}

pub(crate) struct HotRows {
    pub input: usize,
    pub count: usize,
    pub rows: Spooler,
}

pub(crate) struct Spread<R> {
    context: Context,
    schema: SchemaRef,
    aligner: Aligner<Checked>,
    aligner_halt: Halt,
    ranges: R,
    hot: Turnstile<HotKey>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    pieces: VecDeque<Pieces>,
    next: u64,
    is_complete: bool,
    has_ended: bool,
}

impl<R: Ranges> Spread<R> {
    pub fn new(context: &Context, schema: SchemaRef, aligner: Aligner<Checked>, ranges: R) -> Self {
        let (aligner_halt, hot, queue) = Default::default();
        Self { context: context.clone(), schema, aligner, aligner_halt, ranges, hot, queue }
    }

    /// Runs the next job, if there is one. `Err` means that there never will be.
    fn run_next(&self) -> Result<Option<Morsel>, ()> {
        let mut queue = self.queue.lock();
        let mut job = None;
        while job.is_none()
            && let Some(front) = queue.pieces.front_mut()
        {
            job = front.next();
            if job.is_none() {
                queue.pieces.pop_front();
            }
        }
        let (number, last) = (queue.next, job.is_none());
        if last && !queue.is_complete {
            return Ok(None);
        } else if last && std::mem::replace(&mut queue.has_ended, true) {
            return Err(());
        }
        queue.next += 1;
        drop(queue);
        Ok(Some(Morsel {
            number,
            last,
            rows: job.map_or_else(|| Ok(RecordBatch::new_empty(self.schema.clone())), |job| job()),
        }))
    }

    fn enqueue(&self, Morsel { number, last, rows }: Morsel<Cut<Checked>>) {
        enum Prepared {
            Pieces(Pieces),
            Hot(Cut<Checked>),
        }
        let prepared = rows.and_then(|cut| match cut.kind {
            CutKind::Range => self.ranges.range(cut.slices).map(Prepared::Pieces),
            CutKind::HotSlice | CutKind::HotEnd => Ok(Prepared::Hot(cut)),
        });
        // It fails only after an earlier error, which is in the queue already.
        let _ = self.hot.pass(&Ticket { number, last, halt: &self.aligner_halt }, |hot| {
            let pieces = prepared.and_then(|prepared| match prepared {
                Prepared::Pieces(pieces) => Ok(Some(pieces)),
                Prepared::Hot(cut) if cut.kind == CutKind::HotEnd => self.ranges.hot_key(std::mem::take(hot)).map(Some),
                Prepared::Hot(cut) => cut.slices.iter().try_for_each(|slice| self.spool(hot, slice)).map(|()| None),
            });
            let mut queue = self.queue.lock();
            queue.is_complete = last || pieces.is_err();
            queue.pieces.extend(pieces.unwrap_or_else(|error| {
                self.aligner_halt.at(number);
                Some(Box::new(std::iter::once(Box::new(|| Err(error)) as Job)))
            }));
            Ok(())
        });
    }

    fn spool(&self, hot: &mut HotKey, Slice { input, block, rows }: &Slice<Checked>) -> Result<()> {
        self.context.check_cancelled()?;
        if hot.inputs.last().is_none_or(|last| last.input != *input) {
            let spooler = Spooler::new(&self.context, block.payload.rows.schema_ref(), self.context.batch_bytes())?;
            hot.inputs.push(HotRows { input: *input, count: 0, rows: spooler });
        }
        hot.has_null = block.payload.key_nulls.as_ref().is_some_and(|nulls| nulls.is_null(rows.start));
        let own = hot.inputs.last_mut().expect("it was just added");
        own.count += rows.len();
        own.rows.append(&block.payload.rows.slice(rows.start, rows.len()))
    }
}

impl<R: Ranges> Source for Spread<R> {
    fn pull(&self, halt: &Halt) -> Option<Morsel> {
        let _guard = self.aligner_halt.on_panic();
        while !halt.is_set() {
            if let Some(morsel) = self.run_next().ok()? {
                return Some(morsel);
            }
            match self.aligner.pull(&self.aligner_halt) {
                Some(range) => self.enqueue(range),
                // Another worker is about to enqueue the last range.
                None => std::thread::yield_now(),
            }
        }
        None
    }
}
