//! Building, searching and changing a table in memory.

use cursorx::internal::field_index;
use cursorx::{Value, Verbs};

use super::arguments::Item;
use super::{Arguments, Method, Role, Run, joins, method, verbs};
use crate::Session;
use crate::error::{Fault, Result};
use crate::object::Object;
use crate::rows::Rows;
use crate::table::SharedTable;

pub(super) const METHODS: &[Method<SharedTable>] = &[
    method("cursor(k:n)", "m", cursor),
    method("mcursor(n)", "", |table, args, session| cursor(table, args.with_options("m"), session)),
    method("keys(K,…)", "", keys),
    method("find(k,…)", "", find).with_role(Role::KeyLookup),
    method("select(x)", "1", select).with_role(Role::Filter),
    method("record(A)", "", record),
    method("insert(k,x:F,…)", "", insert),
    method("run(F=x,…)", "", |table, args, session| in_place(table, verbs::run, args, session)),
    method("switch(F,T:K;…)", "id", |table, args, session| in_place(table, joins::switch, args, session)),
    method("conj(x)", "", |table, args, session| verbs::conj(Rows::Table(table.get()?), args, session)),
];

pub(super) fn cursor(table: SharedTable, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let table = table.get()?;
    let mut cursor = table.cursor();
    if let Some((k, n)) = super::files::segment(args.items(0), args, session)? {
        let [start, end] = [k - 1, k].map(|part| (u128::from(part) * table.len() as u128 / u128::from(n)) as u64);
        cursor.skip(start)?;
        cursor = cursor.limit(end - start)?;
    }
    Ok(session.share(cursor))
}

fn keys(table: SharedTable, args: Arguments<'_>, _: &mut Session) -> Result<Object> {
    table.set(table.get()?.with_keys(args.names(0)?)?);
    Ok(Object::Table(table))
}

fn find(table: SharedTable, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    Ok(table.get()?.find(key_values(args, session)?)?.into())
}

/// The values of a composite key, given one by one or as a list.
pub(super) fn key_values(args: Arguments<'_>, session: &mut Session) -> Result<Vec<Value>> {
    let [key] = args.some_exprs(0)?[..] else { return session.values(args.exprs(0)?) };
    session.evaluate(key)?.to_values()
}

fn select(table: SharedTable, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let selected = verbs::select(Rows::Table(table.get()?), args, session)?;
    if args.has('1') { selected.member_at(0) } else { Ok(selected) }
}

fn record(table: SharedTable, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let values = session.evaluate(args.one(0)?)?.to_values()?;
    let width = table.schema().fields().len();
    if width == 0 || !values.len().is_multiple_of(width) {
        return Err(Fault::usage(format!("{} values do not fill rows of {width} fields", values.len())));
    }
    values.chunks(width).try_for_each(|row| table.append(row.to_vec()))?;
    Ok(Object::Table(table))
}

fn insert(table: SharedTable, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let (position, values) = args.items(0).split_first().ok_or_else(|| args.wrong())?;
    let position = session.count(args.single(position)?)?;
    let row = row_of(&table, values, args, session)?;
    match position {
        _ if position == 0 || position == table.len() + 1 => table.append(row)?,
        _ if position <= table.len() => table.insert(position - 1, row)?,
        _ => return Err(Fault::usage(format!("the table has no row {position} to insert before; 0 appends"))),
    }
    Ok(Object::Table(table))
}

/// Each value goes to the field that it names, or else to the one at its position.
fn row_of(table: &SharedTable, values: &[Item], args: Arguments<'_>, session: &mut Session) -> Result<Vec<Value>> {
    let schema = table.schema();
    let mut row = vec![None; schema.fields().len()];
    for (position, item) in values.iter().enumerate() {
        let (value, at) = match &item[..] {
            [Some(value)] | [Some(value), None] => (value, position),
            [Some(value), Some(field)] => (value, field_index(&schema, &args.field_name(field)?)?),
            _ => return Err(args.wrong()),
        };
        let too_many = || Fault::usage(format!("the table has only {} fields", schema.fields().len())).at(value);
        if row.get_mut(at).ok_or_else(too_many)?.replace(session.value(value)?).is_some() {
            return Err(Fault::usage(format!("the field {} is given two values", schema.field(at).name())).at(value));
        }
    }
    Ok(row.into_iter().map(Value::from).collect())
}

/// For the verbs that change a table instead of making another.
fn in_place(table: SharedTable, verb: Run<Rows>, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    table.set(verb(Rows::Table(table.get()?), args, session)?.to_table(&session.context)?);
    Ok(Object::Table(table))
}
