//! Reading a cursor.

use cursorx::{Expr, Split, Table};

use super::{Arguments, Method, channels, method};
use crate::Session;
use crate::capture::Capture;
use crate::error::{Fault, Result};
use crate::object::Object;
use crate::shared::{End, SharedCursor};

pub(super) const METHODS: &[Method<SharedCursor>] = &[
    method("fetch(n;x)", "x", fetch),
    method("skip(n;x)", "", skip),
    method("close()", "", |cursor, _, _| Ok(cursor.close().map(|()| Object::NULL)?)),
    method("push(ch,…)", "", |cursor, args, session| channels::push(Object::Cursor(cursor), args, session)),
    method("split(template)", "", |cursor, args, session| {
        let template = session.text(args.one(0)?)?;
        Ok(Object::count(cursor.take_to_read(None)?.split(&template)?))
    }),
    method("cursor(n)", "m", in_parallel),
    method("mcursor(n)", "", in_parallel),
];

/// Every cursor is parallel already.
fn in_parallel(cursor: SharedCursor, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    args.check_hint(0, session)?;
    Ok(Object::Cursor(cursor))
}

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
            (None, keys) => Ok(Some(Portion::Run(Capture::of_fields(self, &cursor.schema()).keys(keys)?))),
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

impl Portion {
    /// Notes the cursor's end, if a read that gave `rows` shows it.
    fn note_end(&self, cursor: &SharedCursor, rows: usize) {
        let wanted = if let Self::Rows(count) = self { *count } else { 1 };
        if rows < wanted {
            cursor.end(End::RanOut);
        }
    }
}

fn fetch(cursor: SharedCursor, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let table = match session.portion(&cursor, args.optional(0)?, args)? {
        Some(portion) => {
            let table = session.fetch(&cursor, &portion)?;
            portion.note_end(&cursor, table.as_ref().map_or(0, Table::len));
            table
        }
        None => Some(cursor.take_rest(None).collect()?).filter(|table| !table.is_empty()),
    };
    if args.has('x') {
        cursor.close()?;
    }
    Ok(table.into())
}

fn skip(cursor: SharedCursor, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let Some(portion) = session.portion(&cursor, args.optional(0)?, args)? else {
        return Ok(Object::count(cursor.take_rest(None).count()?));
    };
    let rows = match portion {
        Portion::Rows(count) => cursor.read(session.loops > 0, |rows| rows.skip(count as u64))? as usize,
        Portion::Run(_) => session.fetch(&cursor, &portion)?.map_or(0, |table| table.len()),
    };
    portion.note_end(&cursor, rows);
    Ok(Object::count(rows))
}
