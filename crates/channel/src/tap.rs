//! The step in a plan where a channel branches off.

use std::sync::Arc;

use arrow::array::RecordBatch;
use cursorx_core::engine::{Demand, Input, Operator, Shape, Tap, Verb};
use cursorx_core::{Error, Result};
use cursorx_expr::Needs;

use crate::Channel;
use crate::branch::{Branch, demands};

pub(crate) struct TapVerb(pub Channel);

impl TapVerb {
    pub fn new(channel: &Channel) -> Result<Self> {
        let mut state = channel.0.state.lock();
        if state.has_started {
            return Err(Error::usage(
                "rows have gone through the channel already: give it all its sources before any is read",
            ));
        }
        state.sources += 1;
        Ok(Self(channel.clone()))
    }
}

impl Verb for TapVerb {
    fn describe(&self) -> String {
        format!(
            "channel({})",
            self.0.0.state.lock().verbs.iter().map(|verb| verb.describe()).collect::<Vec<_>>().join(".")
        )
    }

    fn shape(&self, input: &Shape) -> Result<Shape> {
        let mut state = self.0.0.state.lock();
        state.input = Some(input.clone());
        state.check().map(|()| input.clone())
    }

    fn reads(&self, input: &Shape) -> Needs {
        let (context, state) = (&self.0.0.context, self.0.0.state.lock());
        state.shapes(input).map_or(Needs::All, |shapes| demands(context, &state, &shapes).swap_remove(0).needs)
    }

    fn open(&self, input: &Input<'_>, _: &Demand) -> Result<Operator> {
        let mut state = self.0.0.state.lock();
        state.has_started = true;
        // With one source, each run of its plan starts the channel afresh.
        let branch = match &state.running {
            Some(shared) => shared.clone(),
            None => Arc::new(Branch::open(&state, input)?),
        };
        state.running = (state.sources > 1).then(|| branch.clone());
        Ok(Operator::Tap(Arc::new(Feeding { channel: self.0.clone(), branch })))
    }

    fn keeps_field(&self, _: &Shape, _: usize) -> bool {
        true
    }

    fn is_tap(&self) -> bool {
        true
    }

    /// Rows from several sources cannot be taken back one source at a time, and printed ones not at all.
    fn is_restartable(&self) -> bool {
        let state = self.0.0.state.lock();
        let is_final = matches!(&state.end, crate::channel::End::Written(target) if target.restart() != cursorx_core::engine::Restart::FromTheTop);
        state.sources == 1 && !is_final && state.verbs.iter().all(|verb| verb.is_restartable())
    }

    fn settle(&self) -> Result<bool> {
        self.0.0.state.lock().verbs.iter().try_fold(false, |changed, verb| Ok(verb.settle()? | changed))
    }
}

/// One source's way into a running channel.
struct Feeding {
    channel: Channel,
    branch: Arc<Branch>,
}

impl Tap for Feeding {
    fn claim(&self) -> u64 {
        self.branch.claim()
    }

    fn see(&self, batch: &RecordBatch, turn: u64) -> Result<()> {
        self.branch.push(batch, turn, false)
    }

    fn commit(&self) -> Result<()> {
        let is_last = {
            let state = self.channel.0.state.lock();
            state.finished + 1 == state.sources
        };
        let outcome = is_last.then(|| self.branch.finish()).transpose()?;
        let mut state = self.channel.0.state.lock();
        state.finished = (state.finished + 1).min(state.sources);
        if outcome.is_some() {
            (state.outcome, state.running) = (outcome, None);
        }
        Ok(())
    }
}
