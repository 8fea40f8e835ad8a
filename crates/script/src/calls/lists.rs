//! Lists of values, and lists of cursors.

use cursorx::arrow::datatypes::Schema;
use cursorx::expr::{Args, Call};
use cursorx::{Cursor, MergeKind, Value, col, conjx, merge_as};

use super::{Arguments, Method, method, verbs};
use crate::Session;
use crate::capture::Capture;
use crate::error::{Fault, Result};
use crate::map::{MEMBER, table_of_members, with_member};
use crate::object::Object;
use crate::rows::Rows;

pub(super) const METHODS: &[Method<Object>] = &[
    method("len()", "", |list, _, _| Ok(Object::count(list.len()?))),
    method("m(i)", "", member),
    method("conj(x)", "", conj),
    method("conjx()", "", concatenate),
    method("cursor(n)", "m", concatenate),
    method("mcursor(n)", "", concatenate),
    method("merge(x,…)", "uid0", merge),
    method("mergex(x,…)", "uid0", merge),
];

/// `A.m(i)` counts from the end if i is negative, and is null out of range.
fn member(list: Object, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let position = session.integer(args.one(0)?)?;
    let index = if position < 0 { (list.len()? as i64).checked_add(position) } else { Some(position - 1) };
    index.and_then(|index| index.try_into().ok()).map_or(Ok(Object::NULL), |index| list.member_at(index))
}

fn conj(list: Object, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    if !args.args.is_empty() {
        return verbs::conj(Rows::of(&list, &session.context)?, args, session);
    } else if list.members()?.any(|member| matches!(member, Object::Cursor(_) | Object::Table(_))) {
        return combine(&list, args, session, |cursors, _| Ok(conjx(cursors)?));
    }
    let mut members = Vec::new();
    for part in list.members()?.filter(|part| !part.is_null()) {
        if part.is_list() { members.extend(part.members()?) } else { members.push(part) }
    }
    Ok(Object::list(members))
}

fn concatenate(list: Object, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    if list.has_records() {
        return Ok(session.share(list.to_cursor(&session.context)?));
    }
    combine(&list, args, session, |cursors, _| Ok(conjx(cursors)?))
}

fn merge(list: Object, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let kind = args.choice(&[('u', MergeKind::Union), ('i', MergeKind::Intersection), ('d', MergeKind::Difference)])?;
    if matches!(kind, MergeKind::Intersection | MergeKind::Difference) && list.members()?.any(|input| input.is_null()) {
        return Err(Fault::usage("an input of the merge is null: give it cursors, which keep their fields when empty"));
    }
    combine(&list, args, session, |cursors, session| {
        let fields = cursors.first().map_or_else(|| Schema::empty().into(), |first| first.schema().clone());
        let keys = Capture::of_fields(session, &fields).exprs(args.exprs(0)?)?;
        Ok(merge_as(kind, cursors, verbs::order(keys, args)?)?)
    })
}

/// Makes one cursor of the members that are not null. `conj` and `merge` of tables give a table.
fn combine(
    list: &Object,
    args: Arguments<'_>,
    session: &mut Session,
    combine: impl FnOnce(Vec<Cursor>, &mut Session) -> Result<Cursor>,
) -> Result<Object> {
    let inputs: Vec<_> = list.members()?.filter(|input| !input.is_null()).collect();
    let cursor =
        combine(inputs.iter().map(|input| input.to_cursor(&session.context)).collect::<Result<_>>()?, session)?;
    let gives_table = matches!(args.name, "conj" | "merge") && inputs.iter().all(Object::has_records);
    Ok(if gives_table { cursor.collect()?.into() } else { session.share(cursor) })
}

/// Runs a verb on a list of values, as on a table whose one field is `~`.
pub(super) fn call_on_values(
    list: &Object,
    method: &Method<Rows>,
    call: &Call,
    session: &mut Session,
) -> Result<Object> {
    let Value::List(members) = list.to_value()? else { return Err(list.is_not("a list")) };
    let table = table_of_members(&session.context, members)?;
    let args = if call.args.is_empty() { Args::from_iter([col(MEMBER)]) } else { call.args.try_map(with_member)? };
    let takes_first = call.name == "select" && call.options == "1";
    let options = if takes_first { String::new() } else { call.options.clone() };
    let call = Call { receiver: None, name: call.name.clone(), options, args };
    let result = match method.call(Rows::Table(table), &call, session)? {
        Object::Table(table) if table.field_names() == [MEMBER] => Value::List(table.get()?.column(MEMBER)?).into(),
        Object::Value(record) if let Some(member) = record.member(MEMBER) => member.into(),
        other => other,
    };
    if takes_first { result.member_at(0) } else { Ok(result) }
}
