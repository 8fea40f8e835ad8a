//! Lists of values, and lists of cursors.

use cursorx::arrow::datatypes::Schema;
use cursorx::expr::{Args, Call, ExprKind, FunctionKind, function_kind};
use cursorx::{Cursor, MergeKind, Value, col, conjx, merge_as};

use super::{Arguments, Method, Role, method, tables, verbs};
use crate::Session;
use crate::capture::Capture;
use crate::error::{Fault, Result};
use crate::list::ListBuilder;
use crate::map::{MEMBER, table_of_members, with_member};
use crate::object::Object;
use crate::rows::Rows;
use crate::table::SharedTable;

pub(super) const METHODS: &[Method<Object>] = &[
    method("len()", "", |list, _, _| Ok(Object::count(list.len()?))),
    method("m(i)", "", member),
    method("conj(x)", "", conj),
    method("conjx()", "", concatenate),
    method("cursor(n)", "m", concatenate),
    method("mcursor(n)", "", |list, args, session| concatenate(list, args.with_options("m"), session)),
    method("merge(x,…)", "uid0", |list, args, session| {
        let merged = merge(&list, args, session)?;
        like_members(&list, merged, session)
    }),
    method("mergex(x,…)", "uid0", |list, args, session| {
        let merged = merge(&list, args, session)?;
        Ok(session.share(merged))
    }),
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
        return like_members(&list, conjx(cursors_of(&list, session)?)?, session);
    }
    let mut members = ListBuilder::new(&session.context);
    for part in list.members()?.filter(|part| !part.is_null()) {
        if part.is_list() {
            part.members()?.try_for_each(|member| members.push(member))?
        } else {
            members.push(part)?
        }
    }
    members.finish()
}

fn concatenate(list: Object, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    if list.has_records() {
        return tables::cursor(SharedTable::new(list.to_table(&session.context)?), args, session);
    }
    args.check_hint(0, session)?;
    Ok(session.share(conjx(cursors_of(&list, session)?)?))
}

fn merge(list: &Object, args: Arguments<'_>, session: &mut Session) -> Result<Cursor> {
    let kind = args.choice(&[('u', MergeKind::Union), ('i', MergeKind::Intersection), ('d', MergeKind::Difference)])?;
    if matches!(kind, MergeKind::Intersection | MergeKind::Difference) && list.members()?.any(|input| input.is_null()) {
        return Err(Fault::usage("an input of the merge is null: give it cursors, which keep their fields when empty"));
    }
    let cursors = cursors_of(list, session)?;
    let fields = cursors.first().map_or_else(|| Schema::empty().into(), |first| first.schema().clone());
    let keys = Capture::of_fields(session, &fields).keys(args.exprs(0)?)?;
    Ok(merge_as(kind, cursors, verbs::order(keys, args)?)?)
}

/// The members that are not null, as cursors.
fn cursors_of(list: &Object, session: &Session) -> Result<Vec<Cursor>> {
    list.members()?.filter(|input| !input.is_null()).map(|input| input.to_cursor(&session.context)).collect()
}

/// `rows` as a table if the members of `list` are tables, and else as a cursor.
fn like_members(list: &Object, rows: Cursor, session: &Session) -> Result<Object> {
    let is_in_memory = list.members()?.all(|input| input.is_null() || input.has_records());
    Ok(if is_in_memory { rows.collect()?.into() } else { session.share(rows) })
}

/// Runs a verb on a list of values, as on a table whose one field is `~`.
pub(super) fn call_on_values(
    list: &Object,
    method: &Method<Rows>,
    call: &Call,
    session: &mut Session,
) -> Result<Object> {
    // `A.count(x)` tests x for each member, and `A.max(x)` maps them: a constant there was meant to be compared.
    if function_kind(&call.name) == Some(FunctionKind::Aggregate)
        && let Some(&[only]) = call.args.plain().as_deref()
        && matches!(only.kind, ExprKind::Literal(_))
    {
        return Err(
            Fault::usage("this is the same for every member: write it in terms of ~, as in count(~==x)").at(only)
        );
    }
    let Value::List(members) = list.to_value()? else { return Err(list.is_not("a list")) };
    let table = table_of_members(&session.context, members)?;
    let args = if call.args.is_empty() { Args::from_iter([col(MEMBER)]) } else { call.args.try_map(with_member)? };
    let takes_first = method.role == Some(Role::Filter) && call.options == "1";
    let options = if takes_first { String::new() } else { call.options.clone() };
    let call = Call { receiver: None, name: call.name.clone(), options, args };
    let result = match method.call(Rows::Table(table), &call, session)? {
        Object::Table(table) if table.field_names() == [MEMBER] => Value::List(table.get()?.column(MEMBER)?).into(),
        Object::Value(record) if let Some(member) = record.member(MEMBER) => member.into(),
        other => other,
    };
    if takes_first { result.member_at(0) } else { Ok(result) }
}
