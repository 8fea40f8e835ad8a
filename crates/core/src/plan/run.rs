//! Running a plan, and starting again when a guessed type proves wrong.

use cursorx_expr::Needs;

use super::{Commit, Input, Opened, Plan, Sink};
use crate::context::shares::Share;
use crate::error::{Error, ErrorKind, Result};
use crate::stream::{Reader, Stream};

impl Plan {
    /// The plan as it must be before it is opened. If it cannot start again, its guesses are made certain first.
    ///
    /// Rows that `are_handed_over` one batch at a time cannot be taken back.
    pub(crate) fn prepared(&self, needs: &Needs, are_handed_over: bool) -> Result<Self> {
        let is_restartable = self.is_restartable();
        let plan = self.rebuilt()?.focused(needs, is_restartable && !are_handed_over)?;
        if !is_restartable {
            plan.infer(needs)?;
        }
        plan.current()
    }

    /// The plan to try next, if `error` came of a guess that can be mended. Otherwise the error stands.
    pub(crate) fn after(&self, error: Error, needs: &Needs) -> Result<Self> {
        if !error.is_wrong_guess() || !self.is_restartable() || !self.infer(needs)? {
            return Err(error);
        }
        tracing::info!(%error, "a guessed type was wrong; starting again");
        self.rebuilt()?.focused(needs, false)
    }

    /// Gives `read` the rows, which it must read to their end, and then commits the plan's channels.
    pub(crate) fn run<T>(&self, needs: &Needs, mut read: impl FnMut(Input) -> Result<T>) -> Result<T> {
        self.attempts(needs, |_, opened| read(opened.take_input()))
    }

    fn attempts<T>(&self, needs: &Needs, mut attempt: impl FnMut(&Plan, &mut Opened) -> Result<T>) -> Result<T> {
        let mut plan = self.prepared(needs, false)?;
        loop {
            let outcome = plan.open(needs, false).and_then(|mut opened| {
                let value = attempt(&plan, &mut opened)?;
                opened.commit_taps().map(|()| value)
            });
            match outcome {
                Ok(value) => return Ok(value),
                Err(error) => plan = plan.after(error, needs)?,
            }
        }
    }

    /// Writes all its rows to `sink`.
    pub fn export(self, sink: &dyn Sink) -> Result<()> {
        let _span = tracing::info_span!("export", input = self.name()).entered();
        let needs = self.rebuilt()?.export_needs(sink.dialect().as_ref());
        let commit = self.attempts(&needs, |plan, opened| {
            if !sink.can_undo() {
                make_certain(plan, opened, &needs)?;
            }
            sink.open(opened.take_input())?.finish()
        })?;
        // A scan may hold a lock that the commit needs, as a query does on the SQLite file that it loads.
        drop(self);
        commit()
    }
}

/// Sees to it that no guess can prove wrong once rows have left `opened`.
///
/// Rows are held back for a while. If they end in that time, or came through a sort, every guess has held. Otherwise the
/// scans must first be read through.
fn make_certain(plan: &Plan, opened: &mut Opened, needs: &Needs) -> Result<()> {
    let mut reader = Reader::new(opened.take_input().stream);
    let is_in_doubt = opened.has_open_guesses && plan.is_restartable();
    let context = plan.context();
    let held_back = if is_in_doubt { context.share(Share::Reading).min(4 * context.max_batch_bytes()) } else { 0 };
    let has_ended = reader.look_ahead(held_back)?;
    if is_in_doubt && !has_ended && plan.infer(needs)? {
        drop(reader);
        *opened = plan.rebuilt()?.focused(needs, false)?.open(needs, false)?;
    } else {
        opened.input.stream = reader.into_stream();
    }
    Ok(())
}

impl Stream<Commit> {
    /// Does a sink's work on all threads, and gives its commit.
    pub fn finish(self) -> Result<Commit> {
        let mut commit = None;
        self.for_each(|made| {
            commit = Some(made);
            Ok(())
        })?;
        commit.ok_or_else(|| ErrorKind::Stalled.into())
    }
}
