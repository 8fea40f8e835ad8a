//! A query's placeholders, as the server wants them.

use std::collections::BTreeMap;

use cursorx_core::{Result, Value};

use crate::driver::check_argument_count;
use crate::tokens::{Dialect, Tokens};

/// Turns each `?` into `$1`, `$2`, …, and `in (?)` with a list into `= any(?)`.
///
/// In SQL that has `$1` already, or no arguments, `?` is jsonb's operator.
pub(super) fn numbered(sql: &str, args: &[Value], backslashes: bool) -> Result<String> {
    let tokens = Tokens::new(sql, Dialect::Postgres { backslashes });
    let number_of = |token: &str| token.strip_prefix('$')?.parse::<usize>().ok();
    let takes_marks = !args.is_empty() && !tokens.iter().any(|token| number_of(token).is_some());
    let mut replacements = BTreeMap::new();
    let mut highest = 0;
    for (index, token) in tokens.iter().enumerate() {
        let number = if takes_marks && token == "?" { Some(highest + 1) } else { number_of(token) };
        let Some(number) = number else { continue };
        highest = highest.max(number);
        replacements.insert(index, format!(" ${number} "));
        let is_list = matches!(number.checked_sub(1).and_then(|at| args.get(at)), Some(Value::List(_)));
        if is_list && tokens.is_alone_after_in(index) {
            let is_negated = tokens.follows(index, 3, "not");
            replacements.extend(is_negated.then(|| (index - 3, String::new())));
            replacements.insert(index - 2, if is_negated { " <> all" } else { " = any" }.into());
        }
    }
    check_argument_count(highest, args)?;
    Ok(tokens.replaced(&replacements))
}
