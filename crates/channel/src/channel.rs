//! The channel as callers see it.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use cursorx_core::engine::{GUESSED_KEY, Shape, Target, Verb};
use cursorx_core::{Context, Cursor, Error, ErrorKind, Flow, Result, Table};
use parking_lot::Mutex;

use crate::tap::TapVerb;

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
    /// The rows that it is given, once it has a source.
    pub input: Option<Shape>,
    pub verbs: Vec<Arc<dyn Verb>>,
    pub end: End,
    pub sources: usize,
    /// The sources that have been read to their ends.
    pub finished: usize,
    /// Whether rows have begun to flow.
    pub has_started: bool,
    /// The branch that several sources share.
    pub running: Option<Arc<crate::branch::Branch>>,
    /// From the commit until it is taken. The cursor is absent after an export.
    pub outcome: Option<Option<Cursor>>,
}

/// What becomes of the rows after the last verb.
#[derive(Clone, Default)]
pub(crate) enum End {
    /// Nothing has been said: they are kept only if some verb has taken them all in.
    #[default]
    Open,
    Kept,
    Written(Arc<dyn Target>),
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
        let state = self.0.state.lock();
        Some(state.shapes(state.input.as_ref()?).ok()?.pop()?.fields)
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

    fn change(&self, change: impl FnOnce(&mut State) -> Result<()>) -> Result<()> {
        let mut state = self.0.state.lock();
        match (&state.end, state.has_started) {
            (_, true) => {
                Err(Error::usage("rows have gone through the channel already: add its verbs before its cursor is read"))
            }
            (End::Open, _) => change(&mut state),
            _ => Err(Error::usage("the channel has been ended, and takes no more verbs")),
        }
    }

    fn end(&self, end: End) -> Result<()> {
        self.change(|state| {
            state.end = end;
            Ok(())
        })
    }
}

impl State {
    /// Checks its verbs, if it has a source. A type error that a guess may be to blame for waits until the cursor opens.
    pub fn check(&self) -> Result<()> {
        let Some(input) = &self.input else { return Ok(()) };
        let has_guesses = input.fields.fields().iter().any(|field| field.metadata().contains_key(GUESSED_KEY));
        self.shapes(input)
            .map(drop)
            .or_else(|error| if has_guesses && error.is_type_error() { Ok(()) } else { Err(error) })
    }

    /// The shape before each verb and after the last, for rows of the shape `input`.
    pub fn shapes(&self, input: &Shape) -> Result<Vec<Shape>> {
        let mut shapes = vec![if self.sources > 1 { Shape::unordered(input.fields.clone()) } else { input.clone() }];
        for verb in &self.verbs {
            shapes.push(verb.shape(&shapes[shapes.len() - 1])?);
        }
        Ok(shapes)
    }
}

impl Flow for Channel {
    type Outcome<T> = Pending<T>;

    const IS_PUSHED: bool = true;

    fn attach(self, verb: impl Verb + 'static) -> Result<Self> {
        self.change(|state| {
            state.verbs.push(Arc::new(verb));
            state.check().inspect_err(|_| drop(state.verbs.pop()))
        })?;
        Ok(self)
    }

    fn finish_with<T>(self, read: impl FnOnce(Cursor) -> Result<T> + Send + 'static) -> Result<Pending<T>> {
        self.end(End::Kept)?;
        Ok(Pending { channel: self, read: Box::new(|channel| read(channel.result()?)) })
    }

    fn write_to(self, target: impl Target + 'static) -> Result<Pending<()>> {
        self.end(End::Written(Arc::new(target)))?;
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
        self.push_verb(TapVerb::new(channel)?)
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
        self.clone().attach(TapVerb::new(channel)?).map(drop)
    }

    fn channel(&mut self) -> Result<Channel> {
        let channel = Channel::new(&self.0.context);
        self.push(&channel).map(|()| channel)
    }
}

impl Channel {
    /// Whether its rows reach `other`.
    fn feeds(&self, other: &Channel) -> bool {
        let feeds = |verb: &Arc<dyn Verb>| {
            (&**verb as &dyn std::any::Any).downcast_ref::<TapVerb>().is_some_and(|tap| tap.0.feeds(other))
        };
        Arc::ptr_eq(&self.0, &other.0) || self.0.state.lock().verbs.iter().any(feeds)
    }
}
