//! Entity tables: ctx files, which are ordered by a key.

use std::rc::Rc;

use cursorx::{Cursor, EntityTable, Rewrite, Verbs};

use super::files::{FileName, segment};
use super::{Arguments, Method, functions, method, tables};
use crate::Session;
use crate::capture::Capture;
use crate::error::Result;
use crate::object::Object;
use crate::rows::Rows;

pub(super) const METHODS: &[Method<Rc<EntityTable>>] = &[
    method("cursor(F,…;w,…;k:n)", "m", |table, args, session| Ok(rows(&table, args, session)?.into())),
    method("import(F,…;w,…;k:n)", "", |table, args, session| {
        let cursor = Object::from(rows(&table, args, session)?).to_cursor(&session.context)?;
        session.import(cursor)
    }),
    method("find(k,…)", "", |table, args, session| Ok(table.find(tables::key_values(args, session)?)?.into())),
    method("append(cs)", "mi", |table, args, session| {
        change(table, if args.has('m') { EntityTable::append_merging } else { EntityTable::append }, args, session)
    }),
    method("update(cs)", "", |table, args, session| change(table, EntityTable::update, args, session)),
    method("delete(cs)", "", |table, args, session| change(table, EntityTable::delete, args, session)),
    // Every change is committed by the time its call returns.
    method("close()", "", |_, _, _| Ok(Object::NULL)),
];

pub(super) fn create(file: Rc<FileName>, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let (keys, fields) = functions::marked_fields(args)?;
    Ok(Object::Entity(file.open(&session.context).create_table(keys, fields, args.has('y'))?.into()))
}

pub(super) fn open(file: Rc<FileName>, _: Arguments<'_>, session: &mut Session) -> Result<Object> {
    Ok(Object::Entity(file.open(&session.context).open_table()?.into()))
}

/// The conditions may read fields that are not picked.
fn rows(table: &EntityTable, args: Arguments<'_>, session: &mut Session) -> Result<Rows> {
    let file = segment(args.items(2), args, session)?.into_iter().fold(table.file(), |file, (k, n)| file.segment(k, n));
    let rows = Rows::of(&session.share(file.cursor()?), &session.context)?;
    let mut row = Capture::new(session, &rows);
    let conditions = row.exprs(args.exprs(1)?)?;
    let fields = row.fields(args.fields(0)?)?;
    row.attach_rows(rows, |rows| {
        let rows = conditions.into_iter().try_fold(rows, Rows::select)?;
        if fields.is_empty() { Ok(rows) } else { rows.project(fields) }
    })
}

fn change(
    table: Rc<EntityTable>,
    change: fn(&EntityTable, Cursor) -> cursorx::Result<()>,
    args: Arguments<'_>,
    session: &mut Session,
) -> Result<Object> {
    let source = args.one(0)?;
    match session.evaluate(source)? {
        nothing if nothing.is_null() => {}
        Object::Cursor(cursor) => change(&table, cursor.take_to_read(None)?)?,
        rows => change(&table, rows.to_cursor(&session.context).map_err(|fault| fault.at(source))?)?,
    }
    Ok(Object::Entity(table))
}
