//! Cursors and channels as scripts hold them: every cell that names one sees it change.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use cursorx::arrow::datatypes::SchemaRef;
use cursorx::engine::Dialect;
use cursorx::{Channel, Cursor, ErrorKind, Pending};

use crate::error::Result;
use crate::grid::Address;
use crate::object::Object;

const READ_AGAIN: &str =
    "open the file again for a second cursor, or fetch() the rows into a table, which can be used many times";

type PlanHook = Box<dyn Fn(&str)>;

/// What cursors need to know of the script that is running.
#[derive(Default)]
pub(crate) struct Progress {
    pub cell: Cell<Address>,
    /// Whether that cell is code without `=` or `>`.
    pub is_plain: Cell<bool>,
    pub on_plan: RefCell<Option<PlanHook>>,
}

#[derive(Clone)]
pub(crate) struct SharedCursor(Rc<RefCell<CursorState>>);

struct CursorState {
    cursor: Cursor,
    has_begun: bool,
    /// Why it has no more rows, and the cell that saw to that.
    end: Option<(End, Address)>,
    /// The name under which a plain line has kept it after adding verbs, and that line.
    renamed: Option<(String, Address)>,
    progress: Rc<Progress>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum End {
    /// A call or a loop asked for all the rows.
    Read,
    /// `fetch(n)` or `skip(n)` asked for more rows than were left.
    RanOut,
    /// The rows have become the input of another cursor.
    Moved,
    Closed,
}

impl SharedCursor {
    /// Whether it has a field that its first rows lacked.
    pub fn look_for_field(&self, name: &str) -> cursorx::Result<bool> {
        self.0.borrow_mut().cursor.look_for_field(name)
    }

    pub fn new(cursor: Cursor, progress: Rc<Progress>) -> Self {
        Self(Rc::new(RefCell::new(CursorState { cursor, has_begun: false, end: None, renamed: None, progress })))
    }

    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    pub fn schema(&self) -> SchemaRef {
        self.0.borrow().cursor.schema().clone()
    }

    /// Fails if its rows are gone, since a result made of none would look like a true one.
    ///
    /// A verb is checked again as it is attached, for its own argument may have read them: `cs.select(v>cs.avg(v))`.
    pub fn check_live(&self) -> cursorx::Result<()> {
        let Some((end, cell)) = self.0.borrow().end else { return Ok(()) };
        Err(cursorx::Error::usage(match end {
            End::Read | End::RanOut => format!("{cell} has read this cursor to its end: {READ_AGAIN}"),
            End::Moved => {
                format!(
                    "{cell} has made this cursor the input of another: use the cursor that it gave, or {READ_AGAIN}"
                )
            }
            End::Closed => format!("{cell} has closed this cursor: {READ_AGAIN}"),
        }))
    }

    /// As [`check_live`](Self::check_live), for a loop. One may go on where it or a `fetch(n)` left off, even at the end.
    pub fn check_loop(&self) -> cursorx::Result<()> {
        let state = self.0.borrow();
        match state.end {
            Some((End::Read | End::Moved, cell)) if cell != state.progress.cell.get() => self.check_live(),
            _ => Ok(()),
        }
    }

    /// Notes that the running cell keeps it, with more verbs, as `name`.
    pub fn rename(&self, name: Option<&str>) {
        let mut state = self.0.borrow_mut();
        state.renamed = name.map(|name| (name.into(), state.progress.cell.get()));
    }

    /// Fails if a plain line calls it by an earlier `name`.
    ///
    /// After `large = rows.select(…)` both names hold the one filtered cursor, though `rows` reads as all the rows.
    pub fn check_name(&self, name: &str) -> cursorx::Result<()> {
        let state = self.0.borrow();
        match &state.renamed {
            Some((new, cell)) if new != name && state.progress.is_plain.get() => Err(cursorx::Error::usage(format!(
                "{cell} has changed the cursor `{name}` into `{new}`: go on with `{new}`, or {READ_AGAIN}"
            ))),
            _ => Ok(()),
        }
    }

    /// Notes that the running cell has ended it, unless another did.
    pub fn end(&self, end: End) {
        let mut state = self.0.borrow_mut();
        state.end = state.end.or(Some((end, state.progress.cell.get())));
    }

    pub fn job(&self) -> cursorx::Context {
        self.0.borrow().cursor.context().clone()
    }

    /// Adds a verb or a channel.
    pub fn extend<T>(&self, extend: impl FnOnce(&mut Cursor) -> cursorx::Result<T>) -> cursorx::Result<T> {
        self.check_live()?;
        self.change(extend)
    }

    pub fn close(&self) -> cursorx::Result<()> {
        self.end(End::Closed);
        self.change(Cursor::close)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Cursor) -> T) -> T {
        change(&mut self.0.borrow_mut().cursor)
    }

    /// Moves the rows out, to be the input of something else.
    pub fn take(&self) -> Result<Cursor> {
        self.check_live()?;
        self.end(End::Moved);
        Ok(self.change(Cursor::take))
    }

    /// Moves the rows to a cursor that no other cell names.
    pub fn detach(&self) -> Result<Self> {
        Ok(Self::new(self.take()?, self.0.borrow().progress.clone()))
    }

    /// Moves the rows out, to be read to their end; into text, if there is a `dialect`.
    pub fn take_to_read(&self, dialect: Option<&Dialect>) -> cursorx::Result<Cursor> {
        self.check_live()?;
        Ok(self.take_rest(dialect))
    }

    /// As [`take_to_read`](Self::take_to_read), for the calls to which no rows are an answer.
    pub fn take_rest(&self, dialect: Option<&Dialect>) -> Cursor {
        self.begin(dialect);
        self.end(End::Read);
        self.change(Cursor::take)
    }

    /// Reads some of the rows. A loop cannot take back the rows it was given, so for one the types are settled first.
    pub fn read<T>(&self, in_loop: bool, read: impl FnOnce(&mut Cursor) -> cursorx::Result<T>) -> Result<T> {
        let settles = self.begin(None) && in_loop;
        self.change(|cursor| {
            if settles {
                *cursor = cursor.take().settled()?;
            }
            Ok(read(cursor)?)
        })
    }

    /// Shows the plan if this is the first read, and tells whether it is.
    fn begin(&self, dialect: Option<&Dialect>) -> bool {
        let mut state = self.0.borrow_mut();
        let is_first = !std::mem::replace(&mut state.has_begun, true);
        if let Some(show) = state.progress.on_plan.borrow().as_ref().filter(|_| is_first) {
            show(&state.cursor.explain(dialect));
        }
        is_first
    }
}

#[derive(Clone)]
pub(crate) struct SharedChannel {
    pub channel: Channel,
    ending: Rc<RefCell<Ending>>,
}

enum Ending {
    /// Its result is a cursor, if it has one.
    Rows,
    Promised(Box<dyn FnOnce() -> Result<Object>>),
    Known(Object),
}

impl SharedChannel {
    pub fn new(channel: Channel) -> Self {
        Self { channel, ending: Rc::new(RefCell::new(Ending::Rows)) }
    }

    pub fn promise<T: 'static>(&self, pending: Pending<T>, convert: impl FnOnce(T) -> Object + 'static) {
        self.ending.replace(Ending::Promised(Box::new(|| Ok(convert(pending.result()?)))));
    }

    pub fn result(&self, share: impl FnOnce(Cursor) -> Object) -> Result<Object> {
        if !self.channel.is_finished() {
            return Err(cursorx::Error::from(ErrorKind::NotReadToEnd).into());
        }
        let result = match self.ending.replace(Ending::Rows) {
            Ending::Rows => share(self.channel.result()?),
            Ending::Promised(keep) => keep()?,
            Ending::Known(result) => result,
        };
        self.ending.replace(Ending::Known(result.clone()));
        Ok(result)
    }
}
