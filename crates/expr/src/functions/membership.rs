//! Searching a list: `contain` and `pos`. Members are compared as by `==`.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int64Type};

use super::CallSite;
use super::constants::{self, Answer, MAX_COMPARED};
use crate::eval::{Binder, Cost, Members, Node, branch, compare, nested};
use crate::original::Subtype;
use crate::{BinaryOp, Result, Value};

pub(super) fn contain(site: &mut CallSite) -> Result<Node> {
    let mut args = site.all()?;
    if args.len() < 2 {
        return Err(site.usage());
    }
    let list = args.remove(0);
    nested::member_type("contain", &list)?;
    site.binder.share(list, |binder, list| {
        let mut tests = Vec::new();
        for wanted in args {
            tests.push(match list.value() {
                Some(Value::List(members)) if members.len() <= constants::max_tested(&wanted) => {
                    among_few(binder, &members, wanted)?
                }
                _ if let Some(is_found) = indexed(&list, &wanted, Answer::IsFound)? => is_found,
                _ => compare::bind(BinaryOp::Ne, scan(binder, list.clone(), wanted)?, Node::null(&DataType::Null))?,
            });
        }
        Ok(tests.into_iter().reduce(branch::and).unwrap_or_else(|| Node::literal(true)))
    })
}

/// The place of the first member of each list that equals `wanted`, from 1, or null.
pub(super) fn position(binder: &mut Binder, list: Node, wanted: Node) -> Result<Node> {
    indexed(&list, &wanted, Answer::Position)?.map_or_else(|| scan(binder, list, wanted), Ok)
}

/// A search by hashing, if the list is long and constant. For one constant, building an index would not pay.
fn indexed(list: &Node, wanted: &Node, answer: Answer) -> Result<Option<Node>> {
    match list.value() {
        Some(Value::List(members)) if members.len() > MAX_COMPARED && wanted.as_constant().is_none() => {
            constants::search(&[members], wanted, answer)
        }
        _ => Ok(None),
    }
}

/// [`position`], by comparing with every member.
fn scan(binder: &mut Binder, list: Node, wanted: Node) -> Result<Node> {
    let list = match list.value() {
        Some(Value::List(members)) if wanted.subtype != Subtype::Plain => {
            Node::literal(Value::List(wanted.subtype.read(&members)))
        }
        _ => list,
    };
    let matches = binder
        .share(wanted, |binder, wanted| binder.map(list, |_, member| compare::bind(BinaryOp::Eq, member, wanted)))?;
    Ok(Node::strict(Cost::High, [matches], DataType::Int64, |[matches], rows| {
        let matches = Members::of(&matches.array)?;
        let is_match = matches.values.as_boolean();
        rows.values::<Int64Type>(|row| matches.range(row).position(|at| is_match.value(at)).map(|at| at as i64 + 1))
    }))
}

fn among_few(binder: &mut Binder, members: &ArrayRef, wanted: Node) -> Result<Node> {
    binder.share(wanted, |_, wanted| {
        (0..members.len()).try_fold(Node::literal(false), |found, index| {
            let equals = compare::bind(BinaryOp::Eq, wanted.clone(), Node::constant(members.slice(index, 1)))?;
            Ok(if index == 0 { equals } else { branch::or(found, equals) })
        })
    })
}
