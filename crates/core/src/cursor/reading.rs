//! A cursor that has been opened, and hands its rows over piece by piece.

use arrow::array::RecordBatch;
use cursorx_expr::Needs;

use crate::error::{Error, Result};
use crate::plan::{Input, Limit, Opened, Plan};
use crate::stream::Reader;

pub(super) struct Reading {
    /// Its stream is the reader's.
    opened: Opened,
    reader: Reader,
    /// The plan and the rows skipped so far, for as long as no typed row has left.
    replay: Option<(Plan, u64)>,
}

impl Reading {
    pub fn open(plan: &Plan) -> Result<Self> {
        let plan = plan.prepared(&Needs::All, true)?;
        let mut opened = plan.open(&Needs::All, true)?;
        Ok(Self { reader: Reader::new(opened.take_input().stream), opened, replay: Some((plan, 0)) })
    }

    /// Its name, fields and job.
    pub fn input(&self) -> &Input {
        &self.opened.input
    }

    /// Up to `most` rows.
    pub fn next_rows(&mut self, most: usize) -> Result<Option<RecordBatch>> {
        if most == 0 { Ok(None) } else { self.next_prefix(|batch| Ok(most.min(batch.num_rows()))) }
    }

    /// As many of the next batch's rows as `count` says, unless that is none.
    ///
    /// The channels at the end of the chain see rows only here, as they are handed over.
    pub fn next_prefix(&mut self, count: impl FnOnce(&RecordBatch) -> Result<usize>) -> Result<Option<RecordBatch>> {
        let Some(batch) = self.reader.next_batch()? else { return Ok(None) };
        let rows = count(&batch)?;
        self.reader.put_back(batch.slice(rows, batch.num_rows() - rows));
        if rows == 0 {
            return Ok(None);
        }
        let batch = batch.slice(0, rows);
        self.opened.trailing.iter().try_for_each(|tap| tap.push(&batch).and_then(|()| tap.work()))?;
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

    /// Commits the channels that have seen all their rows, and tells whether the rows have ended.
    pub fn commit_taps(&mut self) -> Result<bool> {
        // Whether a channel has its result must not depend on how far the reader happens to have looked.
        let is_at_end = self.reader.is_at_end(self.opened.taps.are_flowing() || !self.opened.trailing.is_empty());
        self.opened.taps.commit(is_at_end)?;
        if is_at_end {
            self.commit_trailing()?;
        }
        Ok(is_at_end)
    }

    pub fn commit_trailing(&mut self) -> Result<()> {
        self.opened.trailing.drain(..).try_for_each(|tap| tap.commit())
    }

    /// A plan that gives the rows that are left by reading from the top again, if `error` allows that.
    pub fn into_replay(mut self, error: Error) -> Result<Plan> {
        let Some((plan, skipped)) = self.replay.take() else { return Err(error) };
        drop(self);
        skipping(plan.after(error, &Needs::All)?, skipped)
    }

    pub fn into_plan(self) -> Result<Plan> {
        let Self { mut opened, reader, replay } = self;
        let replay = replay.filter(|(plan, _)| plan.is_restartable()).map(|(plan, skipped)| skipping(plan, skipped));
        opened.input.stream = reader.into_stream();
        Ok(Plan::resume(opened, replay.transpose()?))
    }
}

fn skipping(plan: Plan, skip: u64) -> Result<Plan> {
    if skip == 0 { Ok(plan) } else { plan.then(Limit { skip, take: u64::MAX }) }
}
