//! `if`, `case`, `ifn` and `nvl` in a cell. A branch may give a cursor or have effects, so only the one taken runs.

use cursorx::expr::BinaryOp;
use cursorx::{Expr, Value, lit};

use super::Arguments;
use super::arguments::Item;
use crate::Session;
use crate::error::Result;
use crate::object::Object;

pub(super) fn when((): (), args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let (arms, default) = match args.args.plain().as_deref() {
        Some(&[condition]) => return Ok(Value::Bool(session.holds(condition)?).into()),
        Some(&[condition, value]) => (vec![[condition, value]], None),
        Some(&[condition, value, default]) => (vec![[condition, value]], Some(default)),
        _ => (arms(args.items(0), args)?, args.optional(1)?),
    };
    choose(arms, default, session, Session::holds)
}

pub(super) fn case((): (), args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let (subject, items) = args.items(0).split_first().ok_or_else(|| args.wrong())?;
    let arms = arms(items, args)?;
    let subject = session.value(args.single(subject)?)?;
    choose(arms, args.optional(1)?, session, |session, key| {
        let value = session.value(key)?;
        if let Some(is_equal) = BinaryOp::Eq.apply(&subject, &value) {
            return Ok(is_equal.is_true());
        }
        let key = Expr { span: key.span.clone(), ..lit(value) };
        Ok(session.compute(&lit(subject.clone()).equals(key))?.is_true())
    })
}

/// `a:b,…`, with at least one.
fn arms<'a>(items: &'a [Item], args: Arguments<'a>) -> Result<Vec<[&'a Expr; 2]>> {
    if items.is_empty() {
        return Err(args.wrong());
    }
    items.iter().map(|item| args.places(item)?.try_into().map_err(|_| args.wrong())).collect()
}

fn choose(
    arms: Vec<[&Expr; 2]>,
    default: Option<&Expr>,
    session: &mut Session,
    is_taken: impl Fn(&mut Session, &Expr) -> Result<bool>,
) -> Result<Object> {
    for [condition, value] in arms {
        if is_taken(session, condition)? {
            return session.evaluate(value);
        }
    }
    default.map_or(Ok(Object::NULL), |default| session.evaluate(default))
}

pub(super) fn ifn((): (), args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    first_present(args, session, Object::is_null)
}

pub(super) fn nvl((): (), args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    first_present(args, session, |x| x.is_null() || matches!(x, Object::Value(text) if text.as_str() == Some("")))
}

fn first_present(args: Arguments<'_>, session: &mut Session, is_missing: fn(&Object) -> bool) -> Result<Object> {
    for candidate in args.some_exprs(0)? {
        let value = session.evaluate(candidate)?;
        if !is_missing(&value) {
            return Ok(value);
        }
    }
    Ok(Object::NULL)
}
