//! The verbs that group and aggregate, on cursors, tables and channels alike.

use cursorx::expr::{Call, ExprKind};
use cursorx::{Expr, ExternalVerbs, Flow, Named, Value, Verbs, col};

use super::arguments::Item;
use super::{Arguments, Method, method};
use crate::Session;
use crate::capture::Capture;
use crate::error::{Fault, Result};
use crate::object::Object;
use crate::rows::Rows;

pub(super) const METHODS: &[Method<Rows>] = &[
    method("groups(x:F,…;y:G,…;n)", "uoit", groups),
    method("groupx(x:F,…;y:G,…;n)", "u", |rows, args, session| {
        Ok(grouped(rows.detach()?, Groups::InKeyOrder, args, session)?.into())
    }),
    method("group(x:F,…;y:G,…)", "oi1", group),
    method("total(y,…)", "", total),
    method("id(x)", "", id),
    method("pivot(g,…;F,V;N:name,…)", "r", pivot),
];

/// `cs.sum(x)` and the like, which are short for `cs.total(sum(x))`. The aggregate checks its own arguments.
pub(super) const AGGREGATE: Method<Rows> = method("aggregate(x;…)", "", aggregate);

#[derive(Clone, Copy)]
enum Groups {
    InKeyOrder,
    InAnyOrder,
    Adjacent,
    StartingWhen,
}

/// Groups as the options say, or else as `usual`.
fn grouped(rows: Rows, usual: Groups, args: Arguments<'_>, session: &mut Session) -> Result<Rows> {
    args.check_hint(2, session)?;
    let mut row = Capture::new(session, &rows);
    let keys = row.fields(args.fields(0)?)?;
    row.locals.extend(keys.iter().map(|key| (key.name(), key.expr.clone())));
    let outputs = row.fields(args.fields(1)?)?;
    if keys.is_empty() && outputs.is_empty() {
        return Err(args.wrong());
    }
    let options = [('u', Groups::InAnyOrder), ('o', Groups::Adjacent), ('i', Groups::StartingWhen)];
    match args.choice(&options.map(|(letter, groups)| (letter, Some(groups))))?.unwrap_or(usual) {
        Groups::StartingWhen => {
            let ([starts], false) = (&keys[..], outputs.is_empty()) else { return Err(args.wrong()) };
            row.attach_rows(rows, |rows| rows.group_when(&starts.expr, outputs))
        }
        Groups::InKeyOrder => row.attach_rows(rows, |rows| rows.groupx(keys, outputs)),
        Groups::InAnyOrder => row.attach_rows(rows, |rows| rows.groupx_unordered(keys, outputs)),
        Groups::Adjacent => row.attach_rows(rows, |rows| rows.group(keys, outputs)),
    }
}

fn groups(rows: Rows, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let key_count = if args.has('o') || args.has('i') { 0 } else { args.items(0).len() };
    let table = grouped(rows, Groups::InKeyOrder, args, session)?.finish_with(move |groups| {
        let table = groups.collect()?;
        let keys: Vec<_> = table.schema().fields().iter().take(key_count).map(|key| key.name().clone()).collect();
        table.with_keys(keys)
    })?;
    Ok(table.into_object(Into::into))
}

fn group(rows: Rows, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    if !args.choice(&[('1', true), ('i', false)])? {
        return grouped(rows, Groups::Adjacent, args, session).map(Into::into);
    }
    args.at_most(1)?;
    let mut row = Capture::new(session, &rows);
    let keys = row.keys(args.some_exprs(0)?)?;
    row.attach(rows, |rows| rows.first_of_runs(keys))
}

fn total(rows: Rows, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    total_of(rows, args.some_exprs(0)?, session)
}

fn aggregate(rows: Rows, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let call = Call { receiver: None, name: args.name.into(), options: String::new(), args: args.args.clone() };
    total_of(rows, vec![&ExprKind::Call(call).into()], session)
}

fn total_of(rows: Rows, outputs: Vec<&Expr>, session: &mut Session) -> Result<Object> {
    let mut row = Capture::new(session, &rows);
    let outputs = row.keys(outputs)?;
    Ok(row.prepare(rows)?.total(outputs)?.into_object(|totals| match <[Value; 1]>::try_from(totals) {
        Ok([only]) => only.into(),
        Err(totals) => Object::list(totals.into_iter().map(Into::into)),
    }))
}

fn id(rows: Rows, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let mut row = Capture::new(session, &rows);
    let value = row.key(args.one(0)?)?;
    Ok(row.prepare(rows)?.id(value)?.into_object(Into::into))
}

fn pivot(rows: Rows, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let [name, value] = args.exprs(1)?[..] else { return Err(args.wrong()) };
    let mut row = Capture::new(session, &rows);
    let keys = row.fields(args.fields(0)?)?;
    if args.has('r') {
        let name = args.field_name(name)?;
        let value = args.field_name(value)?;
        let columns = if args.items(2).is_empty() { other_fields(&rows, &keys) } else { row.fields(args.fields(2)?)? };
        let columns = columns.into_iter().map(|column| (column.expr.clone(), column.name()));
        return row.attach(rows, |rows| rows.unpivot(keys, &name, &value, columns));
    }
    let name = row.key(name)?;
    let value = row.key(value)?;
    let columns = match (&rows, args.items(2)) {
        (Rows::Table(table), []) => {
            let labels = Object::from(table.clone().id(&name)?).to_values()?;
            labels.into_iter().map(|label| (label.clone(), label.to_string())).collect::<Vec<_>>()
        }
        (_, []) => return Err(Fault::usage("on a cursor, pivot needs its columns listed, as in pivot(g;F,V;\"a\":A)")),
        (_, items) => items.iter().map(|item| pivot_column(item, args, row.session)).collect::<Result<_>>()?,
    };
    row.attach(rows, |rows| rows.pivot(keys, name, value, columns))
}

/// `N:name`, or `N` for a column that is named after its value.
fn pivot_column(item: &Item, args: Arguments<'_>, session: &mut Session) -> Result<(Value, String)> {
    let column = Named::from_item(item).ok_or_else(|| args.wrong())?;
    let label = session.value(&column.expr)?;
    Ok((label.clone(), column.name.unwrap_or_else(|| label.to_string())))
}

fn other_fields(rows: &Rows, keys: &[Named]) -> Vec<Named> {
    let names = rows.schema().into_iter().flat_map(|schema| schema.fields().to_vec());
    let fields = names.map(|field| Named { expr: col(field.name()), name: None });
    fields.filter(|field| keys.iter().all(|key| key.expr != field.expr)).collect()
}
