//! A channel while it runs: its plan, the queue that feeds it, and what comes of it.
//!
//! The plan is an ordinary one. Workers that have pushed a batch pull on it until it has used up the queue.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use cursorx_core::engine::{Commit, Gatherer, Sink, Stream};
use cursorx_core::internal::{Content, Crew, Feed, Morsel, NotYet, Numbering, Opened, Plan, on_workers, spool};
use cursorx_core::{Context, Cursor, Error, Result};
use parking_lot::Mutex;

/// What becomes of the rows after the last verb.
#[derive(Clone)]
pub(crate) enum End {
    /// Nothing has been said: they are kept only after a verb such as `sortx`.
    Open {
        keeps_rows: bool,
    },
    Kept,
    Written(Arc<dyn Sink>),
}

impl Default for End {
    fn default() -> Self {
        Self::Open { keeps_rows: false }
    }
}

pub(crate) struct Running {
    context: Context,
    queue: Arc<Mutex<Queue>>,
    /// Gives one item, once the plan needs no more rows.
    output: Feed<Outcome>,
    crew: Crew,
    outcome: Mutex<Option<Result<Outcome>>>,
    /// Until it has finished.
    opened: Mutex<Option<Opened>>,
}

#[derive(Default)]
struct Queue {
    morsels: VecDeque<Morsel<RecordBatch>>,
    numbering: Numbering,
}

enum Outcome {
    Nothing,
    Rows(Stream),
    Written(Commit),
}

impl Running {
    /// Has `open` open the channel's plan, whose rows then meet their `end`.
    pub fn open(context: &Context, end: &End, open: &mut dyn FnMut(Stream) -> Result<Opened>) -> Result<Self> {
        let queue = Arc::new(Mutex::new(Queue::default()));
        let source = queue.clone();
        let mut opened = open(Stream::new(context, move || source.lock().morsels.pop_front().ok_or(NotYet::Waiting)))?;
        let input = opened.take_input();
        let output = match end {
            End::Written(sink) => sink.open(input)?.map_items(|commit| Ok(Outcome::Written(commit))),
            End::Kept | End::Open { keeps_rows: true } => kept(input.stream, &input.schema, opened.is_flowing)?,
            End::Open { keeps_rows: false } => {
                let context = context.clone();
                input.stream.map_items(|_| Ok(())).then(move || Ok(Stream::from_iter(&context, [Ok(Outcome::Nothing)])))
            }
        };
        let (context, output) = (context.clone(), Feed::new(output));
        Ok(Self {
            context,
            queue,
            output,
            crew: Crew::default(),
            outcome: Mutex::default(),
            opened: Some(opened).into(),
        })
    }

    /// Queues `content`, unless the plan wants no more.
    pub fn push(&self, content: Content<RecordBatch>) -> Result<()> {
        let queue = &mut *self.queue.lock();
        if queue.numbering.has_ended() {
            return Err(Error::usage("the channel has finished, and takes no more rows"));
        }
        let morsel = queue.numbering.next(content);
        queue.morsels.extend(self.outcome.lock().is_none().then_some(morsel));
        Ok(())
    }

    /// Works on the plan until it has an outcome, or until it waits with no more than `backlog` batches queued.
    pub fn work(&self, backlog: Option<usize>) -> Result<()> {
        self.crew.work(|| {
            let mut outcome = self.outcome.lock();
            match outcome.is_none().then(|| self.output.pop()).flatten() {
                Some(Content::Item(made)) => *outcome = Some(Ok(made)),
                Some(Content::Failed(error)) => *outcome = Some(Err(error)),
                _ => {}
            }
            if outcome.is_some() || self.context.check_cancelled().is_err() {
                return ControlFlow::Break(());
            }
            drop(outcome);
            match self.output.fill() {
                Err(NotYet::Waiting) if backlog.is_some_and(|most| self.queue.lock().morsels.len() <= most) => {
                    ControlFlow::Break(())
                }
                filled => ControlFlow::Continue(filled.err().unwrap_or(NotYet::Working)),
            }
        })?;
        self.context.check_cancelled()?;
        self.outcome.lock().as_ref().and_then(|outcome| outcome.as_ref().err().cloned()).map_or(Ok(()), Err)
    }

    /// Ends the channel, and gives its rows unless they were written or not kept.
    pub fn finish(&self) -> Result<Option<Cursor>> {
        self.push(Content::End)?;
        let worked = Mutex::new(Ok(()));
        on_workers(self.context.workers(), || {
            _ = self.work(None).inspect_err(|error| *worked.lock() = Err(error.clone()))
        });
        worked.into_inner()?;
        let outcome = self.outcome.lock().replace(Ok(Outcome::Nothing));
        let Some((outcome, mut opened)) = outcome.zip(self.opened.lock().take()) else { return Ok(None) };
        opened.commit_taps()?;
        match outcome? {
            Outcome::Nothing => Ok(None),
            Outcome::Written(commit) => commit().map(|()| None),
            Outcome::Rows(rows) => {
                opened.input.stream = rows;
                Ok(Some(Plan::resume(opened, None).into()))
            }
        }
    }
}

/// `rows` as an outcome, once the first has come. Those that would come while others are still pushed are spooled.
fn kept(rows: Stream, schema: &SchemaRef, is_flowing: bool) -> Result<Stream<Outcome>> {
    struct First(Context, Option<RecordBatch>);
    impl Gatherer<RecordBatch> for First {
        type Output = Outcome;

        fn push(&mut self, batch: RecordBatch) -> Result<bool> {
            self.1 = Some(batch);
            Ok(false)
        }

        fn finish(self: Box<Self>, rest: Option<Stream>) -> Result<Stream<Outcome>> {
            let Self(context, first) = *self;
            let parts = [Stream::from_iter(&context, first.map(Ok))].into_iter().chain(rest).collect();
            Ok(Stream::from_iter(&context, [Ok(Outcome::Rows(Stream::chain(&context, parts, 1)))]))
        }
    }
    let context = rows.context().clone();
    let rows = if is_flowing { spool(rows, schema, context.batch_bytes())? } else { rows };
    Ok(rows.gather(First(context, None)))
}
