//! Searching a list: `contain` and `pos`. Members are compared as by `==`.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Date32Type, Int64Type};
use foldhash::HashSet;

use super::Site;
use crate::eval::{Binder, Cost, Members, Node, Operand, Rows, booleans, branch, compare, nested};
use crate::types::{self, Kind};
use crate::{BinaryOp, Result, Value};

/// Up to this many constants are each compared with the whole column, in vectorised passes; more are hashed.
const MAX_COMPARED: usize = 6;

pub(super) fn contain(site: &mut Site) -> Result<Node> {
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
                Some(Value::List(members)) => among_constants(binder, &members, wanted)?,
                _ => compare::bind(BinaryOp::Ne, position(binder, list.clone(), wanted)?, Node::null(&DataType::Null))?,
            });
        }
        Ok(tests.into_iter().reduce(branch::and).unwrap_or_else(|| Node::literal(true)))
    })
}

/// The place of the first member of each list that equals `wanted`, from 1, or null.
pub(super) fn position(binder: &mut Binder, list: Node, wanted: Node) -> Result<Node> {
    let matches = binder
        .share(wanted, |binder, wanted| binder.map(list, |_, member| compare::bind(BinaryOp::Eq, member, wanted)))?;
    Ok(Node::strict(Cost::High, [matches], DataType::Int64, |[matches], rows| {
        let matches = Members::of(&matches.array)?;
        let is_match = matches.values.as_boolean();
        rows.values::<Int64Type>(|row| matches.range(row).position(|at| is_match.value(at)).map(|at| at as i64 + 1))
    }))
}

fn among_constants(binder: &mut Binder, members: &ArrayRef, wanted: Node) -> Result<Node> {
    if let Some(node) = hashed(members, &wanted).filter(|_| members.len() > MAX_COMPARED) {
        return Ok(node);
    }
    binder.share(wanted, |_, wanted| {
        (0..members.len()).try_fold(Node::literal(false), |found, index| {
            let equals = compare::bind(BinaryOp::Eq, wanted.clone(), Node::constant(members.slice(index, 1)))?;
            Ok(if index == 0 { equals } else { branch::or(found, equals) })
        })
    })
}

/// A look-up in a hash set, for the types that long lists are made of.
fn hashed(members: &ArrayRef, wanted: &Node) -> Option<Node> {
    let has_null = members.logical_null_count() > 0;
    let members_as = |data_type| types::cast_exact(members, &data_type).ok();
    Some(match (wanted.kind(), Kind::of(members.data_type())) {
        (Kind::Int, kind) if kind.is_number() => {
            let set: HashSet<_> = members_as(DataType::Int64)?.as_primitive::<Int64Type>().iter().flatten().collect();
            look_up(wanted, has_null, move |x, len| {
                let x = x.ints();
                BooleanBuffer::collect_bool(len, |row| set.contains(&x(row)))
            })
        }
        (Kind::Date, Kind::Date | Kind::Text) => {
            let set: HashSet<_> = members_as(DataType::Date32)?.as_primitive::<Date32Type>().iter().flatten().collect();
            look_up(wanted, has_null, move |x, len| {
                let x = x.values::<Date32Type>();
                BooleanBuffer::collect_bool(len, |row| set.contains(&x(row)))
            })
        }
        (Kind::Text, Kind::Text) => {
            let set: HashSet<Box<str>> =
                members_as(DataType::Utf8)?.as_string::<i32>().iter().flatten().map(Box::from).collect();
            look_up(wanted, has_null, move |x, len| {
                let x = x.texts();
                BooleanBuffer::collect_bool(len, |row| set.contains(x(row)))
            })
        }
        _ => return None,
    })
}

fn look_up(
    wanted: &Node,
    has_null: bool,
    find: impl Fn(&Operand, usize) -> BooleanBuffer + Send + Sync + 'static,
) -> Node {
    Node::apply(Cost::High, [wanted.clone()], DataType::Boolean, move |[x], frame| {
        let len = frame.len;
        let found = Rows::of(&x.array).only_valid(find(&x, len));
        Ok(booleans(if has_null { &found | &!&x.validity(len) } else { found }))
    })
}
