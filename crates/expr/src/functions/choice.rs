//! `if`, `case`, `ifn`, `nvl` and `between`.

use arrow::array::AsArray;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;

use super::CallSite;
use super::constants::{self, Answer, MAX_COMPARED};
use crate::eval::{Binder, Node, Operand, branch, compare};
use crate::types::Kind;
use crate::{BinaryOp, Expr, Result};

type Item = Vec<Option<Expr>>;

pub(super) fn when(site: &mut CallSite) -> Result<Node> {
    let (arms, default) = match site.exprs().as_deref() {
        Ok(&[condition, value]) => (vec![(condition, value)], None),
        Ok(&[condition, value, default]) => (vec![(condition, value)], Some(default)),
        _ => arms(site, site.call.args.section(0)).ok_or_else(|| site.usage())?,
    };
    choose(site.binder, "if", arms, default, |binder, index, condition| {
        if index == 0 { binder.bind(condition) } else { binder.bind_branch(condition) }
    })
}

pub(super) fn case(site: &mut CallSite) -> Result<Node> {
    let (subject, items) = site.call.args.section(0).split_first().ok_or_else(|| site.usage())?;
    let [Some(subject)] = &subject[..] else { return Err(site.usage()) };
    let (arms, default) = arms(site, items).ok_or_else(|| site.usage())?;
    let subject = site.binder.bind(subject)?;
    site.binder.share(subject, |binder, subject| {
        let Some(position) = position_among_keys(binder, &subject, &arms)? else {
            return choose(binder, "case", arms, default, |binder, _, key| {
                compare::bind(BinaryOp::Eq, subject.clone(), binder.bind_branch(key)?)
            });
        };
        let mut values = arms.iter().map(|(_, value)| binder.bind_branch(value)).collect::<Result<Vec<_>>>()?;
        values.push(default.map_or_else(|| Ok(Node::null(&DataType::Null)), |default| binder.bind_branch(default))?);
        branch::choose_by_position("case", position, values)
    })
}

/// The number of the arm that each row takes, found by hashing, if there are many keys and all are constants.
fn position_among_keys(binder: &mut Binder, subject: &Node, arms: &[(&Expr, &Expr)]) -> Result<Option<Node>> {
    if arms.len() <= MAX_COMPARED || subject.as_constant().is_some() {
        return Ok(None);
    }
    let mut keys = Vec::new();
    for (key, _) in arms {
        let key = binder.bind_branch(key)?;
        let key = if matches!(subject.kind(), Kind::Decimal(_)) { key.beside_decimal() } else { key };
        let Some(key) = key.as_constant() else { return Ok(None) };
        keys.push(key.clone());
    }
    constants::search(&keys, subject, Answer::Position)
}

/// Binds the arms in turn. Constant conditions show that some are never taken, whatever the rows hold.
fn choose(
    binder: &mut Binder,
    function: &str,
    arms: Vec<(&Expr, &Expr)>,
    default: Option<&Expr>,
    bind_condition: impl Fn(&mut Binder, usize, &Expr) -> Result<Node>,
) -> Result<Node> {
    let mut bound = Vec::new();
    let mut is_decided = false;
    for (index, (condition, value)) in arms.into_iter().enumerate() {
        let condition = binder.unless_skipped(is_decided, |binder| bind_condition(binder, index, condition))?;
        let condition = condition.folded().unwrap_or(condition);
        let truth = if is_decided { Some(false) } else { condition.truth() };
        let value = binder.unless_skipped(truth == Some(false), |binder| binder.bind_branch(value))?;
        is_decided |= truth == Some(true);
        bound.push((condition, value));
    }
    let default = default.map(|default| binder.unless_skipped(is_decided, |binder| binder.bind_branch(default)));
    let default = default.transpose()?;
    branch::choose(function, bound.clone(), default.clone()).or_else(|_| {
        // An arm that is never taken has its say in the result's type only if it fits the others.
        bound.retain(|(condition, _)| condition.truth() != Some(false));
        let taken = bound.iter().position(|(condition, _)| condition.truth() == Some(true));
        bound.truncate(taken.map_or(bound.len(), |taken| taken + 1));
        branch::choose(function, bound, default.filter(|_| !is_decided))
    })
}

type Arms<'a> = (Vec<(&'a Expr, &'a Expr)>, Option<&'a Expr>);

/// Reads `items` as `a:b,…`, and the call's second section as the default.
fn arms<'a>(site: &CallSite<'a, '_>, items: &'a [Item]) -> Option<Arms<'a>> {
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

pub(super) fn ifn(site: &mut CallSite) -> Result<Node> {
    first_usable(site, Operand::validity)
}

pub(super) fn nvl(site: &mut CallSite) -> Result<Node> {
    first_usable(site, |values, len| match values.array.as_string_opt::<i32>() {
        Some(texts) => {
            &values.validity(len) & &BooleanBuffer::collect_bool(len, |row| texts.value_length(values.index(row)) > 0)
        }
        None => values.validity(len),
    })
}

fn first_usable(site: &mut CallSite, usable: fn(&Operand, usize) -> BooleanBuffer) -> Result<Node> {
    let exprs = site.exprs()?;
    let (first, fallbacks) = exprs.split_first().ok_or_else(|| site.usage())?;
    let mut values = vec![site.binder.bind(first)?];
    for fallback in fallbacks {
        values.push(site.binder.bind_branch(fallback)?);
    }
    branch::first_usable(site.name(), values, usable)
}

pub(super) fn between(site: &mut CallSite) -> Result<Node> {
    let call = site.call;
    let shape = match (&call.receiver, &call.args.0[..]) {
        (None, [items]) if items.len() == 2 => (&items[0][..], &items[1][..]),
        _ => return Err(site.usage()),
    };
    let ([Some(x)], [low, high]) = shape else { return Err(site.usage()) };
    if low.is_none() && site.has('l') {
        return Err(site.needless('l', "a low end to exclude"));
    } else if high.is_none() && site.has('r') {
        return Err(site.needless('r', "a high end to exclude"));
    }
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
