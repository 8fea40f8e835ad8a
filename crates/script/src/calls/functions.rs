//! The calls without a receiver that give more than a value.

use cursorx::expr::ExprKind;
use cursorx::{Table, Value};

use super::{Arguments, Method, channels, databases, files, joins, method};
use crate::Session;
use crate::error::Result;
use crate::object::Object;

pub(super) const FUNCTIONS: &[Method<()>] = &[
    method("file(path:encoding)", "", files::file),
    method("create(#K,…,F,…)", "", create),
    method("joinx(cs:F,x,…;…)", "1f", joins::merge_join),
    method("channel(cs)", "", channels::channel),
    method("connect(name)", "", databases::connect),
    method("if(c,a,b) or if(c:a,…;b)", "", choose),
];

fn create((): (), args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let (keys, fields) = marked_fields(args)?;
    Ok(Table::from_rows(&session.context, fields, [[Value::Null; 0]; 0])?.with_keys(keys)?.into())
}

/// The names in `#K,…,F,…` that are marked, and all of them.
pub(super) fn marked_fields(args: Arguments<'_>) -> Result<(Vec<String>, Vec<String>)> {
    let (mut keys, mut fields) = (Vec::new(), Vec::new());
    for field in args.some_exprs(0)? {
        if let ExprKind::Marked(key) = &field.kind {
            keys.push(key.clone());
            fields.push(key.clone());
        } else {
            fields.push(args.field_name(field)?);
        }
    }
    Ok((keys, fields))
}

/// In a cell a branch may give a cursor or have effects, so only the one that is taken is evaluated.
fn choose((): (), args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let (branches, otherwise) = match args.args.plain().as_deref() {
        Some(&[condition]) => return Ok(Value::Bool(session.holds(condition)?).into()),
        Some(&[condition, then]) => (vec![vec![condition, then]], None),
        Some(&[condition, then, otherwise]) => (vec![vec![condition, then]], Some(otherwise)),
        _ => (args.items(0).iter().map(|item| args.places(item)).collect::<Result<_>>()?, args.optional(1)?),
    };
    for branch in branches {
        let [condition, then] = branch[..] else { return Err(args.wrong()) };
        if session.holds(condition)? {
            return session.evaluate(then);
        }
    }
    otherwise.map_or(Ok(Object::NULL), |otherwise| session.evaluate(otherwise))
}
