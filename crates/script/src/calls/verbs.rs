//! The verbs that filter, compute and order, on cursors, tables and channels alike.

use cursorx::expr::{ExprKind, UnaryOp};
use cursorx::internal::sort_keys;
use cursorx::{Expr, ExternalVerbs, SortKey, Verbs};

use super::{Arguments, Method, Role, method};
use crate::Session;
use crate::capture::Capture;
use crate::error::{Fault, Result};
use crate::object::Object;
use crate::rows::Rows;

pub(super) const METHODS: &[Method<Rows>] = &[
    method("select(x)", "", select).with_role(Role::Filter),
    method("new(x:F,…)", "", new),
    method("derive(x:F,…)", "", derive),
    method("run(F=x,…)", "", run),
    method("rename(F:G,…)", "", rename),
    method("drop(F,…)", "", without),
    method("limit(n)", "", limit),
    method("conj(x)", "", conj),
    method("news(x;y:F,…)", "", news),
    method("ordered(K,…)", "0", ordered),
    method("sortx(x,…;n)", "0", sortx),
    method("sort(x,…)", "0", sortx),
];

pub(super) fn select(rows: Rows, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let mut row = Capture::new(session, &rows);
    let condition = row.condition(args.one(0)?)?;
    row.attach(rows, |rows| rows.select(condition))
}

fn new(rows: Rows, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let mut row = Capture::new(session, &rows);
    let fields = Some(row.fields(args.fields(0)?)?).filter(|fields| !fields.is_empty()).ok_or_else(|| args.wrong())?;
    row.attach(rows, |rows| rows.project(fields))
}

fn derive(rows: Rows, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let mut row = Capture::new(session, &rows);
    let mut fields = Vec::new();
    for field in args.fields(0)? {
        let field = row.field(&field)?;
        row.locals.push((field.name(), field.expr.clone()));
        fields.push(field);
    }
    row.attach(rows, |rows| rows.derive(fields))
}

pub(super) fn run(rows: Rows, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let mut steps = Vec::new();
    for field in args.fields(0)? {
        match (field.name, field.expr) {
            (Some(name), value) => steps.push(Expr::from(ExprKind::Assign(name, value.into()))),
            (None, Expr { kind: ExprKind::Sequence(parts), .. }) => steps.extend(parts),
            (None, step) => steps.push(step),
        }
    }
    let mut row = Capture::new(session, &rows);
    let captured = row.exprs(&steps)?;
    // A lookup has taken over the locals that it reads, and one that nothing reads would pass for a misspelt field.
    let is_spent = |at: usize| {
        let ExprKind::Assign(name, _) = &steps[at].kind else { return false };
        let is_read = |steps: &[Expr]| steps[at + 1..].iter().any(|later| later.needs().contains(name));
        rows.schema().is_some_and(|fields| fields.index_of(name).is_err()) && is_read(&steps) && !is_read(&captured)
    };
    let kept: Vec<_> = (0..steps.len()).filter(|at| !is_spent(*at)).map(|at| &captured[at]).collect();
    row.attach(rows, |rows| rows.run(kept))
}

fn rename(rows: Rows, args: Arguments<'_>, _: &mut Session) -> Result<Object> {
    let pair =
        |field: cursorx::Named| Ok((existing(&rows, &field.expr, args)?, field.name.ok_or_else(|| args.wrong())?));
    let pairs = args.fields(0)?.into_iter().map(pair).collect::<Result<Vec<_>>>()?;
    Ok(rows.rename(pairs)?.into())
}

fn without(rows: Rows, args: Arguments<'_>, _: &mut Session) -> Result<Object> {
    let names =
        args.some_exprs(0)?.into_iter().map(|field| existing(&rows, field, args)).collect::<Result<Vec<_>>>()?;
    Ok(rows.without(names)?.into())
}

/// The name of a field of `rows`, which may be given by its position.
pub(super) fn existing(rows: &Rows, field: &Expr, args: Arguments<'_>) -> Result<String> {
    args.field_name(&rows.schema().map_or_else(|| Ok(field.clone()), |schema| field.resolve(&schema))?)
}

fn limit(rows: Rows, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    Ok(rows.limit(session.count(args.one(0)?)? as u64)?.into())
}

pub(super) fn conj(rows: Rows, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let [list] = &args.fields(0)?[..] else { return Err(args.wrong()) };
    let mut row = Capture::new(session, &rows);
    let list = row.field(list)?;
    row.attach(rows, |rows| rows.conj(list))
}

fn news(rows: Rows, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let mut row = Capture::new(session, &rows);
    let list = row.expr(args.one(0)?)?;
    let fields = row.for_members(|member| member.fields(args.fields(1)?))?;
    if fields.is_empty() { Err(args.wrong()) } else { row.attach(rows, |rows| rows.news(list, fields)) }
}

fn ordered(rows: Rows, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let mut row = Capture::new(session, &rows);
    let keys = order(row.exprs(args.some_exprs(0)?)?, args)?;
    row.attach(rows, |rows| rows.ordered(keys))
}

fn sortx(rows: Rows, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    args.check_hint(1, session)?;
    if let Some(number) = args.exprs(0)?.into_iter().find(|key| is_number(key)) {
        let message = "a constant sorts nothing: #1 is the first field, ~ a list's member, and -x is descending";
        return Err(Fault::usage(message).at(number));
    }
    let mut row = Capture::new(session, &rows);
    let keys = order(row.exprs(args.some_exprs(0)?)?, args)?;
    row.attach(rows.detach()?, |rows| rows.sortx(keys))
}

fn is_number(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Literal(value) => value.as_float().is_some(),
        ExprKind::Unary(UnaryOp::Neg, operand) => is_number(operand),
        _ => false,
    }
}

/// Sort keys, with nulls last under `@0`.
pub(super) fn order(keys: Vec<Expr>, args: Arguments<'_>) -> Result<Vec<SortKey>> {
    Ok(sort_keys(keys)?.into_iter().map(|key| SortKey { nulls_last: args.has('0'), ..key }).collect())
}
