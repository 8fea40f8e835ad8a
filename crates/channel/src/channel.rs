//! The channel as callers see it.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use cursorx_core::engine::Sink;
use cursorx_core::internal::{Operator, Plan};
use cursorx_core::{Context, Cursor, Error, ErrorKind, Flow, Result, Table};
use parking_lot::Mutex;

use crate::running::{End, Running};

/// A branch off a cursor or another channel. Clones are the same channel.
///
/// It takes the [`Verbs`](cursorx_core::Verbs), and may end in a verb that needs all its rows, such as
/// `sortx`, or in an export. Verbs must be added before its cursor is first read.
#[derive(Clone)]
pub struct Channel(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub context: Context,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub steps: Vec<Step>,
    /// The steps on top of its first source, once it has one. Each new step is checked against it.
    pub plan: Option<Plan>,
    pub end: End,
    pub sources: usize,
    /// The sources that have been read to their ends.
    pub finished: usize,
    /// Whether rows have begun to flow.
    pub has_started: bool,
    /// The run that several sources share.
    pub running: Option<Arc<Running>>,
    /// From the commit until it is taken. The cursor is absent after an export.
    pub outcome: Option<Option<Cursor>>,
}

/// One of a channel's verbs.
#[derive(Clone)]
pub(crate) enum Step {
    /// With its inputs after the first.
    Operator(Arc<dyn Operator>, Vec<Plan>),
    Tap(Channel),
}

impl Step {
    pub fn apply(&self, plan: Plan) -> Result<Plan> {
        match self {
            Self::Operator(operator, others) => Plan::combine(
                operator.clone(),
                [Ok(plan)].into_iter().chain(others.iter().map(Plan::rebuilt)).collect::<Result<_>>()?,
            ),
            Self::Tap(channel) => plan.tap(channel.0.clone()),
        }
    }
}

impl Channel {
    /// A channel with no source yet. See [`Tappable::push`].
    pub fn new(context: &Context) -> Self {
        Self(Arc::new(Shared { context: context.clone(), state: Mutex::default() }))
    }

    /// Ends it by keeping its rows in memory. It is `fetch()` in scripts.
    #[doc(alias = "fetch")]
    pub fn collect(self) -> Result<Pending<Table>> {
        self.finish_with(Cursor::collect)
    }

    /// The rows of a channel that has a verb such as `sortx`, `groupx` or `joinx`. They can be taken once.
    pub fn result(&self) -> Result<Cursor> {
        self.take_outcome()?.ok_or_else(|| {
            Error::usage("the channel has kept no rows: end it in fetch, groups, groupx, sortx, total, id or joinx")
        })
    }

    /// The fields that its next verb would be given; `None` until it has a source.
    pub fn schema(&self) -> Option<SchemaRef> {
        Some(self.0.state.lock().plan.as_ref()?.properties().fields.clone())
    }

    /// Whether all its sources have been read to their ends.
    pub fn is_finished(&self) -> bool {
        let state = self.0.state.lock();
        state.sources > 0 && state.finished == state.sources
    }

    fn take_outcome(&self) -> Result<Option<Cursor>> {
        if !self.is_finished() {
            return Err(ErrorKind::NotReadToEnd.into());
        }
        self.0.state.lock().outcome.take().ok_or_else(|| Error::usage("the channel's result has been taken already"))
    }

    /// Its state, if that may still be changed.
    fn open_state(&self) -> Result<parking_lot::MutexGuard<'_, State>> {
        let state = self.0.state.lock();
        match (&state.end, state.has_started) {
            (_, true) => {
                Err(Error::usage("rows have gone through the channel already: add its verbs before its cursor is read"))
            }
            (End::Open { .. }, _) => Ok(state),
            _ => Err(Error::usage("the channel has been ended, and takes no more verbs")),
        }
    }

    fn add(&self, step: Step) -> Result<()> {
        let plan = self.open_state()?.plan.clone();
        let plan = plan.map(|plan| step.apply(plan)).transpose()?;
        let mut state = self.open_state()?;
        state.steps.push(step);
        state.plan = plan;
        Ok(())
    }

    fn end(&self, end: End) -> Result<()> {
        self.open_state()?.end = end;
        Ok(())
    }

    fn add_source(&self) -> Result<()> {
        let mut state = self.0.state.lock();
        if state.has_started {
            return Err(Error::usage(
                "rows have gone through the channel already: give it all its sources before any is read",
            ));
        }
        state.sources += 1;
        Ok(())
    }

    /// Whether its rows reach `other`.
    fn feeds(&self, other: &Channel) -> bool {
        let feeds = |step: &Step| matches!(step, Step::Tap(channel) if channel.feeds(other));
        Arc::ptr_eq(&self.0, &other.0) || self.0.state.lock().steps.iter().any(feeds)
    }
}

impl Flow for Channel {
    type Outcome<T> = Pending<T>;

    fn job(&self) -> Context {
        self.0.context.clone()
    }

    fn attach_operator(self, operator: Arc<dyn Operator>, others: Vec<Plan>) -> Result<Self> {
        self.add(Step::Operator(operator, others)).map(|()| self)
    }

    fn kept(self) -> Self {
        if let End::Open { keeps_rows } = &mut self.0.state.lock().end {
            *keeps_rows = true;
        }
        self
    }

    fn finish_with<T>(self, read: impl FnOnce(Cursor) -> Result<T> + Send + 'static) -> Result<Pending<T>> {
        self.end(End::Kept)?;
        Ok(Pending { channel: self, read: Box::new(|channel| read(channel.result()?)) })
    }

    fn write_to(self, sink: impl Sink + 'static) -> Result<Pending<()>> {
        self.end(End::Written(Arc::new(sink)))?;
        Ok(Pending { channel: self, read: Box::new(|channel| channel.take_outcome().map(drop)) })
    }
}

type Read<T> = Box<dyn FnOnce(&Channel) -> Result<T> + Send>;

/// The result that a channel will have.
#[must_use = "the result is asked for after the cursor has been read"]
pub struct Pending<T> {
    channel: Channel,
    read: Read<T>,
}

impl<T> Pending<T> {
    /// Whether [`result`](Self::result) can be asked for.
    pub fn is_ready(&self) -> bool {
        self.channel.is_finished()
    }

    /// The result, or [`ErrorKind::NotReadToEnd`].
    ///
    /// After an early `close`, a channel at the very end of the cursor's chain has seen exactly the rows
    /// that were fetched or skipped; any other has no result.
    pub fn result(self) -> Result<T> {
        (self.read)(&self.channel)
    }
}

/// Rows that channels can branch off: a cursor's, or another channel's.
pub trait Tappable {
    /// Sends the rows that pass this point into `channel` as well. Several sources may feed one channel.
    fn push(&mut self, channel: &Channel) -> Result<()>;

    /// A new channel that gets the rows that pass this point.
    fn channel(&mut self) -> Result<Channel>;
}

impl Tappable for Cursor {
    fn push(&mut self, channel: &Channel) -> Result<()> {
        channel.add_source()?;
        self.replace_with(|cursor| cursor.into_plan()?.tap(channel.0.clone()).map(Cursor::from))
    }

    fn channel(&mut self) -> Result<Channel> {
        let channel = Channel::new(self.context());
        self.push(&channel).map(|()| channel)
    }
}

impl Tappable for Channel {
    fn push(&mut self, channel: &Channel) -> Result<()> {
        if channel.feeds(self) {
            return Err(Error::usage("a channel cannot be pushed into itself"));
        }
        channel.add_source()?;
        self.add(Step::Tap(channel.clone()))
    }

    fn channel(&mut self) -> Result<Channel> {
        let channel = Channel::new(&self.0.context);
        self.push(&channel).map(|()| channel)
    }
}
