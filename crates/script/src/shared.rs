//! Cursors, tables and channels as scripts hold them: every cell that names one sees it change.

use std::cell::RefCell;
use std::rc::Rc;

use cursorx::arrow::datatypes::SchemaRef;
use cursorx::engine::Dialect;
use cursorx::{Channel, Cursor, ErrorKind, Pending, Table, Value, Verbs, conjx};

use crate::error::Result;
use crate::object::Object;

/// Inserted rows wait until there are this many, or the table is read. Only then do they count against the budget.
const MAX_WAITING_ROWS: usize = 1024;

pub(crate) type PlanHook = Rc<dyn Fn(&str)>;

#[derive(Clone)]
pub(crate) struct SharedCursor(Rc<RefCell<CursorState>>);

struct CursorState {
    cursor: Cursor,
    has_begun: bool,
    /// Whether its rows have become the input of another cursor.
    is_moved: bool,
    on_plan: Option<PlanHook>,
}

impl SharedCursor {
    pub fn new(cursor: Cursor, on_plan: Option<PlanHook>) -> Self {
        Self(Rc::new(RefCell::new(CursorState { cursor, has_begun: false, is_moved: false, on_plan })))
    }

    pub fn schema(&self) -> SchemaRef {
        self.0.borrow().cursor.schema().clone()
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Cursor) -> T) -> T {
        change(&mut self.0.borrow_mut().cursor)
    }

    /// Moves the rows out, to be the input of something else.
    pub fn take(&self) -> Result<Cursor> {
        if std::mem::replace(&mut self.0.borrow_mut().is_moved, true) {
            return Err(cursorx::Error::usage(
                "this cursor is the input of another already: open the file again for a second one",
            )
            .into());
        }
        Ok(self.change(Cursor::take))
    }

    /// Moves the rows to a cursor that no other cell names.
    pub fn detach(&self) -> Self {
        self.0.borrow_mut().is_moved = true;
        Self::new(self.change(Cursor::take), self.0.borrow().on_plan.clone())
    }

    /// Moves the rows out, to be read to their end; into text, if there is a `dialect`.
    pub fn take_to_read(&self, dialect: Option<&Dialect>) -> Cursor {
        self.begin(dialect);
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
        if let Some(show) = state.on_plan.as_ref().filter(|_| is_first) {
            show(&state.cursor.explain(dialect));
        }
        is_first
    }
}

#[derive(Clone)]
pub(crate) struct SharedTable(Rc<RefCell<TableState>>);

struct TableState {
    table: Table,
    waiting: Vec<Vec<Value>>,
}

impl SharedTable {
    pub fn new(table: Table) -> Self {
        Self(Rc::new(RefCell::new(TableState { table, waiting: Vec::new() })))
    }

    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    /// Its fields. Rows that are waiting may yet widen their types.
    pub fn schema(&self) -> SchemaRef {
        self.0.borrow().table.schema().clone()
    }

    pub fn field_names(&self) -> Vec<String> {
        self.schema().fields().iter().map(|field| field.name().clone()).collect()
    }

    pub fn get(&self) -> Result<Table> {
        let waiting = std::mem::take(&mut self.0.borrow_mut().waiting);
        if !waiting.is_empty() {
            let end = self.0.borrow().table.len();
            self.splice(end, waiting)?;
        }
        Ok(self.0.borrow().table.clone())
    }

    pub fn set(&self, table: Table) {
        *self.0.borrow_mut() = TableState { table, waiting: Vec::new() };
    }

    pub fn append(&self, row: Vec<Value>) -> Result<()> {
        self.0.borrow_mut().waiting.push(row);
        let is_full = self.0.borrow().waiting.len() >= MAX_WAITING_ROWS;
        if is_full { self.get().map(drop) } else { Ok(()) }
    }

    /// Puts `rows` after the first `before` rows.
    pub fn splice(&self, before: usize, rows: Vec<Vec<Value>>) -> Result<()> {
        let old = self.get()?;
        let new = Table::from_rows(old.context(), self.field_names(), rows)?;
        let mut after = old.cursor();
        after.skip(before as u64)?;
        let all = conjx([old.cursor().limit(before as u64)?, new.cursor(), after])?;
        self.set(all.collect()?.with_keys(old.keys())?);
        Ok(())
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
