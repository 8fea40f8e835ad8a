//! The value of a cell or parameter that is not code.

use cursorx::Value;
use cursorx::expr::spelling::{parse_bool, parse_float, parse_int};

use crate::object::Object;

/// Types `text` as a file's would be, so that `007` stays text. `'x` and `"x"` are text, and `[a,b]` is a list.
pub(crate) fn constant(text: &str) -> Object {
    match text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some("") => Object::list([]),
        Some(members) => Object::list(split_members(members).map(|member| scalar(member.trim()).into())),
        None => scalar(text).into(),
    }
}

/// Splits at the commas that are outside quotes.
fn split_members(members: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    members.split(move |c| {
        is_quoted ^= c == '"';
        c == ',' && !is_quoted
    })
}

fn scalar(text: &str) -> Value {
    if let Some(quoted) = text.strip_prefix('\'').or_else(|| text.strip_prefix('"')?.strip_suffix('"')) {
        return quoted.into();
    } else if matches!(text, "" | "null") {
        return Value::Null;
    }
    let bytes = text.as_bytes();
    number(text)
        .or_else(|| parse_bool(bytes).map(Value::Bool))
        .or_else(|| Value::parse_temporal(text))
        .unwrap_or_else(|| text.into())
}

fn number(text: &str) -> Option<Value> {
    match text.strip_prefix('-').unwrap_or(text).as_bytes() {
        [b'0', b'0'..=b'9', ..] => None,
        [b'0'..=b'9' | b'.', ..] if text.contains(['.', 'e', 'E']) => parse_float(text.as_bytes()).map(Value::Float),
        [b'0'..=b'9', ..] => parse_int(text.as_bytes()).map(Value::Int),
        _ => None,
    }
}
