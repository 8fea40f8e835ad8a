//! A cursor that has been opened, and hands its rows over piece by piece.

use std::sync::Arc;

use arrow::array::RecordBatch;
use cursorx_expr::Needs;
use parking_lot::Mutex;

use super::whole::restarting;
use crate::engine::{Demand, Jobs, Origin, Plan, Reader, Shape, Stream, Tap};
use crate::verbs::limit::Limit;
use crate::{Context, Error, Result};

pub(super) struct Reading {
    pub context: Context,
    pub name: String,
    pub shape: Shape,
    /// Gone once the rows have ended.
    reader: Option<Reader>,
    /// The taps at the end of the chain, which see rows only as they are handed over.
    trailing: Vec<Arc<dyn Tap>>,
    /// The plan and the rows skipped so far, for as long as no typed row has left.
    replay: Option<(Plan, u64)>,
}

impl Reading {
    pub fn open(mut plan: Plan) -> Result<Self> {
        let demand = Demand::new(plan.context(), Needs::All);
        let (stream, trailing) = restarting(&mut plan, &demand, |plan| plan.open_before_trailing_taps(&demand))?;
        let ended = Self::ended(plan.context(), plan.shape());
        Ok(Self { name: plan.name(), reader: Some(Reader::new(stream)), trailing, replay: Some((plan, 0)), ..ended })
    }

    pub fn ended(context: &Context, shape: &Shape) -> Self {
        let name = "a closed cursor".into();
        Self { context: context.clone(), name, shape: shape.clone(), reader: None, trailing: Vec::new(), replay: None }
    }

    /// Up to `most` rows.
    pub fn next_rows(&mut self, most: usize) -> Result<Option<RecordBatch>> {
        if most == 0 { Ok(None) } else { self.next_prefix(|batch| Ok(most.min(batch.num_rows()))) }
    }

    /// As many of the next batch's rows as `count` says, unless that is none.
    pub fn next_prefix(&mut self, count: impl FnOnce(&RecordBatch) -> Result<usize>) -> Result<Option<RecordBatch>> {
        let Some(reader) = &mut self.reader else { return Ok(None) };
        let Some(batch) = reader.next_batch()? else { return Ok(None) };
        let rows = count(&batch)?;
        reader.put_back(batch.slice(rows, batch.num_rows() - rows));
        if rows == 0 {
            return Ok(None);
        }
        let batch = batch.slice(0, rows);
        self.trailing.iter().try_for_each(|tap| tap.see(&batch, tap.claim()))?;
        Ok(Some(batch))
    }

    pub fn forbid_restart(&mut self) {
        self.replay = None;
    }

    pub fn note_skipped(&mut self, rows: u64) {
        if let Some((_, skipped)) = &mut self.replay {
            *skipped += rows;
        }
    }

    /// Commits the taps that have seen all their rows, and frees the reader at its end.
    pub fn commit_taps(&mut self) -> Result<()> {
        let Some(reader) = &mut self.reader else { return Ok(()) };
        reader.taps().commit_drained()?;
        // Whether a channel has its result must not depend on how far the reader happens to have looked.
        if reader.is_at_end(reader.taps().are_flowing() || !self.trailing.is_empty()) {
            reader.taps().commit()?;
            self.trailing.drain(..).try_for_each(|tap| tap.commit())?;
            (self.reader, self.replay) = (None, None);
        }
        Ok(())
    }

    pub fn close(self) -> Result<()> {
        self.trailing.iter().try_for_each(|tap| tap.commit())
    }

    /// A plan that gives the rows that are left by reading from the top again, if that is still allowed.
    pub fn into_replay(self) -> Option<Result<Plan>> {
        self.replay.map(|(plan, skipped)| skipping(plan, skipped))
    }

    pub fn into_plan(self) -> Result<Plan> {
        let replay =
            self.replay.filter(|(plan, _)| plan.is_restartable()).map(|(plan, skipped)| skipping(plan, skipped));
        let replay = replay.transpose()?;
        let empty = || {
            Stream::new(
                &self.context,
                self.shape.fields.clone(),
                Jobs::batches(self.shape.fields.clone(), std::iter::empty()),
            )
        };
        let stream =
            self.trailing.into_iter().fold(self.reader.map_or_else(empty, Reader::into_stream), Stream::tapped);
        Plan::new(&self.context, Rest { name: self.name, shape: self.shape, stream: Some(stream).into(), replay })
    }
}

fn skipping(mut plan: Plan, skip: u64) -> Result<Plan> {
    if skip > 0 {
        plan.attach(Arc::new(Limit { skip, take: u64::MAX }))?;
    }
    Ok(plan)
}

/// Rows that are already flowing, as the start of a new plan.
struct Rest {
    name: String,
    shape: Shape,
    stream: Mutex<Option<Stream>>,
    replay: Option<Plan>,
}

impl Plan {
    /// A plan over a stream that is already open, and so can be read only once.
    pub fn from_stream(name: &str, shape: Shape, stream: Stream) -> Result<Self> {
        let context = stream.context().clone();
        Plan::new(&context, Rest { name: name.into(), shape, stream: Some(stream).into(), replay: None })
    }
}

impl Origin for Rest {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn describe(&self) -> String {
        format!("the rest of {}", self.name)
    }

    fn shape(&self) -> Result<Shape> {
        Ok(self.replay.as_ref().map_or(&self.shape, Plan::shape).clone())
    }

    fn open(&self, demand: &Demand) -> Result<Stream> {
        let is_current = self.replay.as_ref().is_none_or(|plan| plan.shape().fields == self.shape.fields);
        match (self.stream.lock().take().filter(|_| is_current), &self.replay) {
            (Some(stream), _) => Ok(stream),
            (None, Some(plan)) => plan.open(demand),
            (None, None) => Err(Error::usage(format!("{} can be read only once", self.name))),
        }
    }

    fn inputs(&self) -> &[Plan] {
        self.replay.as_slice()
    }

    fn inputs_mut(&mut self) -> &mut [Plan] {
        self.replay.as_mut_slice()
    }

    /// The open stream reads every field, so a wrong guess may come from any.
    fn demand_on(&self, _: usize, demand: &Demand) -> Demand {
        demand.of(Needs::All)
    }

    fn is_restartable(&self) -> bool {
        self.replay.is_some()
    }
}
