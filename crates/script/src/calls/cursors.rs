//! Reading a cursor.

use cursorx::{Cursor, Expr, Split, Table};

use super::{Arguments, Method, channels, method};
use crate::Session;
use crate::capture::Capture;
use crate::error::{Fault, Result};
use crate::object::Object;
use crate::shared::SharedCursor;

pub(super) const METHODS: &[Method<SharedCursor>] = &[
    method("fetch(n;x)", "x", fetch),
    method("skip(n;x)", "", skip),
    method("close()", "", |cursor, _, _| Ok(cursor.change(Cursor::close).map(|()| Object::NULL)?)),
    method("push(ch,…)", "", |cursor, args, session| channels::push(Object::Cursor(cursor), args, session)),
    method("split(template)", "", |cursor, args, session| {
        let template = session.text(args.one(0)?)?;
        Ok(Object::count(cursor.take_to_read(None).split(&template)?))
    }),
    // Every cursor is parallel already.
    method("cursor(n)", "m", |cursor, _, _| Ok(Object::Cursor(cursor))),
    method("mcursor(n)", "", |cursor, _, _| Ok(Object::Cursor(cursor))),
];

/// How many rows one read takes.
pub(crate) enum Portion {
    Rows(usize),
    /// One run of equal keys.
    Run(Vec<Expr>),
}

impl Session {
    /// What `n;x` asks for, given the `count` n; `None` is all the rest.
    pub(crate) fn portion(
        &mut self,
        cursor: &SharedCursor,
        count: Option<&Expr>,
        args: Arguments<'_>,
    ) -> Result<Option<Portion>> {
        match (count, args.exprs(1)?) {
            (None, keys) if keys.is_empty() => Ok(None),
            (None, keys) => Ok(Some(Portion::Run(Capture::of_fields(self, &cursor.schema()).exprs(keys)?))),
            (Some(count), keys) if keys.is_empty() => Ok(Some(Portion::Rows(self.count(count)?))),
            _ => Err(Fault::usage("give either a count n or a key x, not both")),
        }
    }

    pub(crate) fn fetch(&self, cursor: &SharedCursor, portion: &Portion) -> Result<Option<Table>> {
        cursor.read(self.loops > 0, |cursor| match portion {
            Portion::Rows(count) => cursor.fetch(*count),
            Portion::Run(keys) => cursor.fetch_run(keys),
        })
    }
}

fn fetch(cursor: SharedCursor, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let table = match session.portion(&cursor, args.optional(0)?, args)? {
        Some(portion) => session.fetch(&cursor, &portion)?,
        None => Some(cursor.take_to_read(None).collect()?).filter(|table| !table.is_empty()),
    };
    if args.has('x') {
        cursor.change(Cursor::close)?;
    }
    Ok(table.into())
}

fn skip(cursor: SharedCursor, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    Ok(match session.portion(&cursor, args.optional(0)?, args)? {
        None => Object::count(cursor.take_to_read(None).count()?),
        Some(Portion::Rows(count)) => Object::count(cursor.read(session.loops > 0, |rows| rows.skip(count as u64))?),
        Some(run) => Object::count(session.fetch(&cursor, &run)?.map_or(0, |table| table.len())),
    })
}
