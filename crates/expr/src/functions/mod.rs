//! The table of functions. Each checks its arguments and chooses a kernel when it is bound.

mod site;

use site::Site;

use crate::eval::{ALONG_AN_ORDER, Binder, Node, nested};
use crate::types::Kind;
use crate::{Call, Error, Result};

/// The functions that, without a receiver, fold many rows into one value. Verbs evaluate them.
pub const AGGREGATES: [&str; 12] =
    ["sum", "count", "avg", "min", "max", "icount", "median", "first", "last", "top", "maxp", "minp"];

/// The functions whose value depends on the row's place among the others. Verbs evaluate them too.
const ORDERED: [&str; 5] = ["cum", "seq", "rank", "ranki", "rand"];

struct Function {
    name: &'static str,
    /// The letters allowed after `@`.
    options: &'static str,
    /// The forms of a call, for the message about a wrong one.
    usage: &'static str,
    bind: fn(&mut Site) -> Result<Node>,
}

const fn function(
    name: &'static str,
    options: &'static str,
    usage: &'static str,
    bind: fn(&mut Site) -> Result<Node>,
) -> Function {
    Function { name, options, usage, bind }
}

const FUNCTIONS: &[Function] = &[];

/// Whether `name` is a function of the language, aggregates included.
pub fn is_function(name: &str) -> bool {
    names().any(|known| known == name)
}

fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|function| function.name).chain(AGGREGATES).chain(ORDERED)
}

pub(crate) fn bind(binder: &mut Binder, call: &Call) -> Result<Node> {
    let name = call.name.as_str();
    match FUNCTIONS.iter().find(|function| function.name == name) {
        Some(function) => {
            call.check_options(function.options)?;
            (function.bind)(&mut Site { binder, call, function })
        }
        None if AGGREGATES.contains(&name) => Err(misplaced_aggregate(name)),
        None if ORDERED.contains(&name) => Err(Error::misplaced(format!("`{name}`"), ALONG_AN_ORDER)),
        None => index_by_name(binder, call)?.ok_or_else(|| Error::unknown_function(name, names())),
    }
}

fn misplaced_aggregate(name: &str) -> Error {
    Error::misplaced(format!("the aggregate `{name}`"), "in total, or after the `;` of groups, groupx and group")
}

/// `L(i)` or `r.L(i)`, if `L` is a list.
fn index_by_name(binder: &mut Binder, call: &Call) -> Result<Option<Node>> {
    let args = call.args.plain().filter(|_| call.options.is_empty());
    let Some(&[position]) = args.as_deref() else { return Ok(None) };
    let list = match &call.receiver {
        Some(record) => binder.bind(record).map(|record| binder.member(record, &call.name))?,
        None => binder.name(&call.name),
    };
    let list = list.ok().filter(|list| matches!(list.kind(), Kind::List | Kind::Null));
    list.map(|list| nested::index(list, binder.bind(position)?)).transpose()
}
