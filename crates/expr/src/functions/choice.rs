//! `if`, `case`, `ifn`, `nvl` and `between`.

use arrow::array::AsArray;
use arrow::buffer::BooleanBuffer;

use super::Site;
use crate::eval::{Node, Operand, branch, compare};
use crate::{BinaryOp, Expr, Result};

type Item = Vec<Option<Expr>>;

pub(super) fn when(site: &mut Site) -> Result<Node> {
    let (arms, default) = match site.exprs().as_deref() {
        Ok(&[condition, value]) => (vec![(condition, value)], None),
        Ok(&[condition, value, default]) => (vec![(condition, value)], Some(default)),
        _ => arms(site, site.call.args.section(0)).ok_or_else(|| site.usage())?,
    };
    let binder = &mut *site.binder;
    let bind_arm = |(index, (condition, value))| {
        let condition = if index == 0 { binder.bind(condition)? } else { binder.bind_branch(condition)? };
        Ok((condition, binder.bind_branch(value)?))
    };
    let arms = arms.into_iter().enumerate().map(bind_arm).collect::<Result<_>>()?;
    branch::choose("if", arms, default.map(|default| binder.bind_branch(default)).transpose()?)
}

pub(super) fn case(site: &mut Site) -> Result<Node> {
    let (subject, items) = site.call.args.section(0).split_first().ok_or_else(|| site.usage())?;
    let ([Some(subject)], Some((arms, default))) = (&subject[..], arms(site, items)) else { return Err(site.usage()) };
    let subject = site.binder.bind(subject)?;
    site.binder.share(subject, |binder, subject| {
        let bind_arm = |(key, value)| {
            Ok((compare::bind(BinaryOp::Eq, subject.clone(), binder.bind_branch(key)?)?, binder.bind_branch(value)?))
        };
        let arms = arms.into_iter().map(bind_arm).collect::<Result<_>>()?;
        branch::choose("case", arms, default.map(|default| binder.bind_branch(default)).transpose()?)
    })
}

type Arms<'a> = (Vec<(&'a Expr, &'a Expr)>, Option<&'a Expr>);

/// Reads `items` as `a:b,…`, and the call's second section as the default.
fn arms<'a>(site: &Site<'a, '_>, items: &'a [Item]) -> Option<Arms<'a>> {
    let pair = |item: &'a Item| if let [Some(a), Some(b)] = &item[..] { Some((a, b)) } else { None };
    let args = &site.call.args;
    let default = match args.section(1) {
        [] => None,
        [item] if item.len() == 1 => item[0].as_ref(),
        _ => return None,
    };
    let is_complete = !items.is_empty() && args.0.len() <= 2 && site.call.receiver.is_none();
    is_complete.then_some((items.iter().map(pair).collect::<Option<_>>()?, default))
}

pub(super) fn ifn(site: &mut Site) -> Result<Node> {
    first_usable(site, Operand::validity)
}

pub(super) fn nvl(site: &mut Site) -> Result<Node> {
    first_usable(site, |values, len| match values.array.as_string_opt::<i32>() {
        Some(texts) => {
            &values.validity(len) & &BooleanBuffer::collect_bool(len, |row| texts.value_length(values.index(row)) > 0)
        }
        None => values.validity(len),
    })
}

fn first_usable(site: &mut Site, usable: fn(&Operand, usize) -> BooleanBuffer) -> Result<Node> {
    let exprs = site.exprs()?;
    let (first, fallbacks) = exprs.split_first().ok_or_else(|| site.usage())?;
    let mut values = vec![site.binder.bind(first)?];
    for fallback in fallbacks {
        values.push(site.binder.bind_branch(fallback)?);
    }
    branch::first_usable(site.name(), values, usable)
}

pub(super) fn between(site: &mut Site) -> Result<Node> {
    let call = site.call;
    let shape = match (&call.receiver, &call.args.0[..]) {
        (None, [items]) if items.len() == 2 => (&items[0][..], &items[1][..]),
        _ => return Err(site.usage()),
    };
    let ([Some(x)], [low, high]) = shape else { return Err(site.usage()) };
    let x = site.binder.bind(x)?;
    site.binder.share(x, |binder, x| {
        let is_known = compare::bind(BinaryOp::Ne, x.clone(), Node::literal(None::<bool>))?;
        let mut within = |bound: &Option<Expr>, op| match bound {
            Some(bound) => compare::bind(op, x.clone(), binder.bind(bound)?),
            None => Ok(is_known.clone()),
        };
        let above_low = within(low, if call.has('l') { BinaryOp::Gt } else { BinaryOp::Ge })?;
        let below_high = within(high, if call.has('r') { BinaryOp::Lt } else { BinaryOp::Le })?;
        let is_inside = branch::and(above_low.clone(), below_high.clone());
        if !call.has('b') {
            return Ok(is_inside);
        }
        let sides = [(is_inside, 0), (below_high, -1), (above_low, 1)];
        branch::choose("between", sides.map(|(holds, side)| (holds, Node::literal(side))).into(), None)
    })
}
