//! An opened plan.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;

use super::dealer::{Dealt, Sliced};
use super::{Halt, Morsel, Operator, Sink, Source, Stage, Tap, Ticket, Turnstile, batch_bytes, conform, drive};
use crate::{Context, Result};

/// A source and the stages that its morsels pass through.
pub struct Stream {
    context: Context,
    schema: SchemaRef,
    source: Box<dyn Source>,
    stages: Vec<Box<dyn Stage>>,
    halt: Halt,
    taps: Taps,
}

/// The taps of a stream and of all that feeds it. They are committed together, once no restart can follow.
#[derive(Clone, Default)]
pub struct Taps(Arc<Mutex<TapList>>);

#[derive(Default)]
struct TapList {
    flowing: Vec<Arc<dyn Tap>>,
    /// Those above a sink that has finished, which have seen all their rows.
    drained: Vec<Arc<dyn Tap>>,
}

impl Taps {
    /// Takes over the taps of a stream that feeds this one.
    pub fn adopt(&self, other: &Taps) {
        let other = std::mem::take(&mut *other.0.lock());
        let mut taps = self.0.lock();
        taps.flowing.extend(other.flowing);
        taps.drained.extend(other.drained);
    }

    /// Notes that all the taps so far have seen all their rows.
    pub fn mark_drained(&self) {
        let taps = &mut *self.0.lock();
        taps.drained.append(&mut taps.flowing);
    }

    /// Whether some tap still waits for rows.
    pub fn are_flowing(&self) -> bool {
        !self.0.lock().flowing.is_empty()
    }

    /// Commits the taps that have seen all their rows.
    pub fn commit_drained(&self) -> Result<()> {
        let drained = std::mem::take(&mut self.0.lock().drained);
        drained.iter().try_for_each(|tap| tap.commit())
    }

    /// Commits every tap, at the end of the stream.
    pub fn commit(&self) -> Result<()> {
        self.mark_drained();
        self.commit_drained()
    }
}

impl Stream {
    /// A stream of the batches of `source`, which have `schema`.
    pub fn new(context: &Context, schema: SchemaRef, source: impl Source + 'static) -> Self {
        let (source, stages) = (Box::new(source), Vec::new());
        Self { context: context.clone(), schema, source, stages, halt: Halt::default(), taps: Taps::default() }
    }

    /// The job it belongs to.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The columns of its batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Its taps.
    pub fn taps(&self) -> &Taps {
        &self.taps
    }

    /// Uses `taps` as its own, for a source that opens further streams as it goes.
    pub fn with_taps(self, taps: Taps) -> Self {
        taps.adopt(&self.taps);
        Self { taps, ..self }
    }

    /// Adds a stage whose batches have `schema`.
    pub fn then(mut self, schema: SchemaRef, stage: Box<dyn Stage>) -> Self {
        if let Some(most_rows) = stage.most_rows() {
            let (context, found, taps) = (self.context.clone(), self.schema.clone(), self.taps.clone());
            self = Self::new(&context, found.clone(), Dealt::new(found, Sliced(self, most_rows))).with_taps(taps);
        }
        self.stages.push(stage);
        Self { schema, ..self }
    }

    /// Adds a stage that [`conform`]s batches to `schema`, unless they have it already.
    pub fn conformed(self, schema: SchemaRef) -> Self {
        if self.schema == schema {
            return self;
        }
        self.then(schema.clone(), Box::new(move |batch| conform(&batch, &schema)))
    }

    /// Adds a tap.
    pub fn tapped(mut self, tap: Arc<dyn Tap>) -> Self {
        self.taps.0.lock().flowing.push(tap.clone());
        self.stages.push(tap_stage(tap));
        self
    }

    /// Takes the next morsel through every stage, on the calling thread. See [`Source::pull`].
    ///
    /// Morsels after one that failed or was the last may still come out, and must be ignored.
    pub fn pull(&self) -> Option<Morsel> {
        if self.halt.is_set() {
            return None;
        }
        let _guard = self.halt.on_panic();
        let Morsel { number, last, rows } = self.source.pull(&self.halt)?;
        let mut ticket = Ticket { number, last, halt: &self.halt };
        let rows = self.context.check_cancelled().and(rows).inspect(|batch| self.note_long_rows(batch));
        let rows =
            rows.and_then(|batch| self.stages.iter().try_fold(batch, |batch, stage| stage.apply(batch, &mut ticket)));
        if rows.is_err() || ticket.last {
            self.halt.at(number);
        }
        Some(Morsel { number, last: ticket.last, rows })
    }

    /// Batches are cut by bytes, so only one with few rows can have long ones.
    fn note_long_rows(&self, batch: &RecordBatch) {
        if let rows @ 1..=16 = batch.num_rows() {
            self.context.note_row(batch_bytes(batch) / rows);
        }
    }

    /// The ticket of one of its morsels, for a turnstile further on.
    pub fn ticket<T>(&self, morsel: &Morsel<T>) -> Ticket<'_> {
        Ticket { number: morsel.number, last: morsel.last, halt: &self.halt }
    }

    /// How many threads are worth using on it.
    pub(super) fn workers(&self) -> usize {
        if self.source.is_small() { 1 } else { self.context.workers() }
    }

    /// Gives every batch to `take`, on all threads. Of several errors, the earliest morsel's is returned.
    pub fn drain(&self, take: impl Fn(RecordBatch, &Ticket<'_>) -> Result<()> + Sync) -> Result<()> {
        drive(&self.context, self.workers(), &self.halt, || self.pull(), take)
    }

    /// Passes the stream through `operator`. One that needs all its input reads it now.
    pub fn through(self, operator: Operator) -> Result<Self> {
        Ok(match operator {
            Operator::Pass => self,
            Operator::Stage(schema, stage) => self.then(schema, stage),
            Operator::Tap(tap) => self.tapped(tap),
            Operator::Sink(sink) => {
                let taps = self.pour(&*sink)?;
                sink.finish()?.with_taps(taps)
            }
        })
    }

    /// Drains the stream into `sink` and frees it. The sink is left to finish, and the taps to be committed.
    pub fn pour<T>(self, sink: &dyn Sink<Output = T>) -> Result<Taps> {
        self.drain(|batch, ticket| sink.push(batch, ticket))?;
        self.taps.mark_drained();
        Ok(self.taps)
    }
}

/// A stage that shows its batches to `tap`.
pub fn tap_stage(tap: Arc<dyn Tap>) -> Box<dyn Stage> {
    struct Tapping(Arc<dyn Tap>, Turnstile<()>);
    impl Stage for Tapping {
        fn apply(&self, batch: RecordBatch, ticket: &mut Ticket<'_>) -> Result<RecordBatch> {
            let turn = self.1.pass(ticket, |()| Ok(self.0.claim()))?;
            self.0.see(&batch, turn)?;
            Ok(batch)
        }
    }
    Box::new(Tapping(tap, Turnstile::default()))
}
