//! Prints a tree as text that parses back to it.

use std::fmt::{self, Display, Formatter, Write};

use super::lexer::is_bare;
use super::tree::precedence::{ASSIGN, POSTFIX, PREFIX};
use super::{Args, Call, Expr, ExprKind, UnaryOp};
use crate::stack::deeper;
use crate::{Value, types};

/// A literal that has no syntax of its own, such as a date, prints as the call that gives it.
impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        use ExprKind::*;
        deeper(|| match &self.kind {
            Literal(value) => write_literal(f, value),
            Name(name) => write!(f, "{}", quoted_name(name)),
            Position(position) => write!(f, "#{position}"),
            RowNumber => f.write_str("#"),
            Row => f.write_str("~"),
            Marked(name) => write!(f, "#{}", quoted_name(name)),
            Star => f.write_str("*"),
            List(members) => write!(f, "[{members}]"),
            Unary(UnaryOp::Neg, x) if matches!(x.kind, Literal(_)) => write!(f, "-({x})"),
            Unary(UnaryOp::Neg, x) => write!(f, "-{}", operand(x, PREFIX)),
            Unary(UnaryOp::Not, x) => write!(f, "!{}", operand(x, PREFIX)),
            Binary(op, x, y) => {
                write!(f, "{}{}{}", operand(x, op.precedence()), op.symbol(), operand(y, op.precedence() + 1))
            }
            Assign(name, x) => write!(f, "{}={x}", quoted_name(name)),
            Sequence(steps) => write!(f, "({})", joined(steps, ',', Display::fmt)),
            Member(x, name) => write!(f, "{}.{}", operand(x, POSTFIX), quoted_name(name)),
            Offset(x, k) => write!(f, "{}[{k}]", operand(x, POSTFIX)),
            // Straight after a word, the parenthesis would start a call.
            Index(x, i) if matches!(x.kind, Name(_) | Member(..) | Literal(_)) => write!(f, "({x})({i})"),
            Index(x, i) => write!(f, "{}({i})", operand(x, POSTFIX)),
            Map(x, body) => write!(f, "{}.({body})", operand(x, POSTFIX)),
            Call(call) => call.fmt(f),
        })
    }
}

impl Display for Call {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(receiver) = &self.receiver {
            write!(f, "{}.", operand(receiver, POSTFIX))?;
        }
        let at = if self.options.is_empty() { "" } else { "@" };
        write!(f, "{}{at}{}({})", self.name, self.options, self.args)
    }
}

impl Display for Args {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let place = |place: &Option<Expr>, f: &mut Formatter| place.as_ref().map_or(Ok(()), |expr| expr.fmt(f));
        joined(&self.0, ';', |items, f| joined(items, ',', |places, f| joined(places, ':', place).fmt(f)).fmt(f)).fmt(f)
    }
}

/// `expr`, in parentheses if it binds more loosely than `loosest`.
fn operand(expr: &Expr, loosest: u8) -> impl Display {
    let precedence = match &expr.kind {
        ExprKind::Assign(..) => ASSIGN,
        ExprKind::Binary(op, ..) => op.precedence(),
        ExprKind::Unary(..) => PREFIX,
        ExprKind::Literal(value) if value.as_float().is_some_and(f64::is_sign_negative) => PREFIX,
        _ => POSTFIX,
    };
    fmt::from_fn(move |f| if precedence < loosest { write!(f, "({expr})") } else { expr.fmt(f) })
}

fn joined<T>(parts: &[T], separator: char, write: impl Fn(&T, &mut Formatter) -> fmt::Result) -> impl Display {
    fmt::from_fn(move |f| {
        parts.iter().enumerate().try_for_each(|(index, part)| {
            if index > 0 {
                f.write_char(separator)?;
            }
            write(part, f)
        })
    })
}

fn quoted_name(name: &str) -> impl Display {
    fmt::from_fn(move |f| if is_bare(name) { f.write_str(name) } else { write_quoted(f, name, '\'') })
}

fn write_quoted(f: &mut Formatter<'_>, text: &str, quote: char) -> fmt::Result {
    f.write_char(quote)?;
    text.chars().try_for_each(|c| match c {
        '\t' => f.write_str("\\t"),
        '\n' => f.write_str("\\n"),
        c if c == quote || c == '\\' => write!(f, "\\{c}"),
        c => f.write_char(c),
    })?;
    f.write_char(quote)
}

fn write_literal(f: &mut Formatter<'_>, value: &Value) -> fmt::Result {
    match value {
        Value::Null | Value::Bool(_) | Value::Int(_) => write!(f, "{value}"),
        Value::Float(float) if float.is_finite() => write!(f, "{value}"),
        Value::Decimal { digits, scale: 0 } if i64::try_from(*digits).is_err() => write!(f, "{value}"),
        Value::Float(_) | Value::Decimal { .. } | Value::Date(_) | Value::DateTime(_) | Value::Time(_) => {
            write!(f, "{}(\"{value}\")", types::name(&value.data_type()))
        }
        Value::Instant(_) => write!(f, "datetime(\"{value}\")"),
        Value::List(members) => {
            let members: Vec<_> = (0..members.len()).map(|row| Value::from_array(members, row)).collect();
            write!(f, "[{}]", joined(&members, ',', |member, f| write_literal(f, member)))
        }
        Value::Text(_) | Value::Record(_) | Value::Other(_) => write_quoted(f, &value.to_string(), '"'),
    }
}
