//! Tells code that has no `=` or `>` before it from text.

use cursorx::Expr;
use cursorx::expr::ExprKind;

/// The name at the start of `text`, and the rest.
pub(super) fn split_name(text: &str) -> Option<(&str, &str)> {
    let len = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
    text.starts_with(|c: char| c.is_alphabetic() || c == '_').then(|| text.split_at(len))
}

/// The name, if `text` is `name = x` or `name += x` and the like.
pub(super) fn assigned_name(text: &str) -> Option<&str> {
    let (name, rest) = split_name(text)?;
    let rest = rest.trim_start();
    let value = rest.strip_prefix(['+', '-', '*', '/', '\\', '%']).unwrap_or(rest).strip_prefix('=')?;
    (!value.starts_with('=')).then_some(name)
}

/// Whether `text` starts like `f(`, `a.b.f@o(` or `a.(`, or is a call on a literal, such as `[a,b].conjx()`.
///
/// No space may come before the parenthesis, so that `Total (USD)` is text.
pub(super) fn starts_with_call(text: &str) -> bool {
    match split_name(text) {
        Some((_, rest)) => opens_arguments(rest) || is_link(rest),
        None => {
            let is_call = |expr: Expr| matches!(expr.kind, ExprKind::Call(_) | ExprKind::Map(..));
            text.starts_with(|c: char| "[(\"".contains(c) || c.is_ascii_digit()) && Expr::parse(text).is_ok_and(is_call)
        }
    }
}

/// Whether `text` starts like `.f(`, `.a.f(` or `.(`.
pub(super) fn is_link(mut text: &str) -> bool {
    while let Some(rest) = text.strip_prefix('.') {
        text = split_name(rest).map_or(rest, |(_, after)| after);
        if opens_arguments(text) {
            return true;
        }
    }
    false
}

fn opens_arguments(text: &str) -> bool {
    let after_options = text.strip_prefix('@').map_or(text, |rest| rest.trim_start_matches(char::is_alphanumeric));
    after_options.starts_with('(')
}
