//! The calls without a receiver that give more than a value.

use cursorx::expr::ExprKind;
use cursorx::{Table, Value};

use super::{Arguments, Method, Role, channels, choices, databases, files, joins, method};
use crate::Session;
use crate::error::Result;
use crate::object::Object;

pub(super) const FUNCTIONS: &[Method<()>] = &[
    method("file(path:encoding;name=value,…)", "", files::file),
    method("create(#K,…,F,…)", "", create),
    method("joinx(cs:F,x,…;…)", "1f", joins::merge_join),
    method("channel(cs)", "", channels::channel),
    method("connect(name)", "", databases::connect),
    method("if(c,a,b) or if(c:a,…;b)", "", choices::when).with_role(Role::Conditional),
    method("case(x,value:a,…;default)", "", choices::case),
    method("ifn(x,…)", "", choices::ifn).with_role(Role::Fallback),
    method("nvl(x,…)", "", choices::nvl).with_role(Role::Fallback),
];

fn create((): (), args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let (keys, fields) = marked_fields(args)?;
    Ok(Table::from_rows(&session.context, fields, [[Value::Null; 0]; 0])?.with_keys(keys)?.into())
}

/// The names in `#K,…,F,…` that are marked, and all of them.
pub(super) fn marked_fields(args: Arguments<'_>) -> Result<(Vec<String>, Vec<String>)> {
    let mut keys = Vec::new();
    let mut fields = Vec::new();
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
