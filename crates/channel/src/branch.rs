//! A channel as the plans of its sources see it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use cursorx_core::Result;
use cursorx_core::engine::Stream;
use cursorx_core::internal::{Branch, Content, Opened, Plan, Tap};
use cursorx_expr::Needs;

use crate::channel::Shared;
use crate::running::{End, Running};

impl Branch for Shared {
    fn plan(&self, source: &Plan) -> Result<Plan> {
        // Planning may come back to this channel, if it is fed twice by one cursor, so the lock is not held.
        let (steps, is_only_source) = {
            let state = self.state.lock();
            (state.steps.clone(), state.sources == 1)
        };
        let plan = steps.iter().try_fold(source.pushed(is_only_source), |plan, step| step.apply(plan))?;
        let mut state = self.state.lock();
        if is_only_source || state.plan.is_none() {
            state.plan = Some(plan.clone());
        }
        Ok(plan)
    }

    fn needs(&self) -> Needs {
        if matches!(self.state.lock().end, End::Open { keeps_rows: false }) { Needs::none() } else { Needs::All }
    }

    /// Rows from several sources cannot be taken back one source at a time, and printed ones not at all.
    fn is_restartable(&self) -> bool {
        let state = self.state.lock();
        state.sources == 1 && !matches!(&state.end, End::Written(sink) if !sink.can_undo())
    }

    fn open(self: Arc<Self>, open: &mut dyn FnMut(Stream) -> Result<Opened>) -> Result<Arc<dyn Tap>> {
        let (shared, end) = {
            let mut state = self.state.lock();
            state.has_started = true;
            (state.running.clone(), state.end.clone())
        };
        // With one source, each run of its plan starts the channel afresh.
        let running = shared.map_or_else(|| Running::open(&self.context, &end, open).map(Arc::new), Ok)?;
        let mut state = self.state.lock();
        let running = if state.sources > 1 { state.running.get_or_insert(running).clone() } else { running };
        drop(state);
        Ok(Arc::new(Feeding { channel: self, running }))
    }
}

/// One source's way into a running channel.
struct Feeding {
    channel: Arc<Shared>,
    running: Arc<Running>,
}

impl Tap for Feeding {
    fn push(&self, batch: &RecordBatch) -> Result<()> {
        self.running.push(Content::Item(batch.clone()))
    }

    fn work(&self) -> Result<()> {
        self.running.work(Some(self.channel.context.workers()))
    }

    fn commit(&self) -> Result<()> {
        let is_last = {
            let state = self.channel.state.lock();
            state.finished + 1 >= state.sources
        };
        let outcome = is_last.then(|| self.running.finish()).transpose()?;
        let mut state = self.channel.state.lock();
        state.finished = (state.finished + 1).min(state.sources);
        if outcome.is_some() {
            state.outcome = outcome;
            state.running = None;
            state.plan = None;
        }
        Ok(())
    }
}
