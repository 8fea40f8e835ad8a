//! Arguments as SQLite's values, and the changes to a query that let them compare as their types do.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use cursorx_core::{Error, Result, Value};
use cursorx_expr::spelling::Moment;
use rusqlite::Statement;
use rusqlite::types::Value as Bound;

use crate::cell::blob_of;
use crate::tokens::{Dialect, Tokens};

/// SQLite keeps datetimes and times as text, in any of several spellings. This collation compares what they mean.
pub(super) const BY_TIME: &str = "cursorx_time";

pub(super) fn compare_times(left: &str, right: &str) -> Ordering {
    match (Moment::parse(left.as_bytes()), Moment::parse(right.as_bytes())) {
        (Some(left), Some(right)) => left.total_nanos().cmp(&right.total_nanos()),
        _ => respelled(left.as_bytes()).cmp(&respelled(right.as_bytes())),
    }
}

fn respelled(text: &[u8]) -> Cow<'_, [u8]> {
    let mut spelling = Vec::new();
    match (Moment::parse(text), Moment::parse_time(text)) {
        (Some(moment), _) => Moment { is_instant: false, ..moment }.write(&mut spelling),
        (_, Some(time)) => time.write_time(&mut spelling),
        _ => return text.into(),
    }
    spelling.into()
}

/// Dates go as the text that SQLite's own functions write, decimals as the numbers that it would store, and lists as JSON.
pub(super) fn bound(value: &Value) -> Bound {
    match value {
        Value::Null => Bound::Null,
        Value::Bool(value) => Bound::Integer((*value).into()),
        Value::Float(value) => Bound::Real(*value),
        _ if let Some(value) = value.as_int() => Bound::Integer(value),
        _ if let Some(value) = value.as_float() => Bound::Real(value),
        _ if let Some(bytes) = blob_of(value) => Bound::Blob(bytes.into()),
        _ => Bound::Text(value.to_string()),
    }
}

/// `sql`, which `statement` was prepared from, with times compared [`BY_TIME`] and a list in `in (?)` unpacked.
///
/// The collation keeps SQLite from using an index. A date has one spelling, so it needs it only to equal its midnight,
/// in a database that `has_datetimes`.
pub(super) fn adapted(sql: &str, statement: &Statement<'_>, args: &[Value], has_datetimes: bool) -> Result<String> {
    let tokens = Tokens::new(sql, Dialect::Sqlite);
    let mut replacements = BTreeMap::new();
    // For each parenthesis that is open, the index of the `in` before it, if there is one.
    let mut open: Vec<Option<usize>> = Vec::new();
    let mut highest = 0;
    let is_time = |data_type: &DataType| match data_type {
        DataType::Date32 => has_datetimes,
        other => matches!(other, DataType::Timestamp(..) | DataType::Time64(_)),
    };
    for (index, token) in tokens.iter().enumerate() {
        let number = match token.as_bytes() {
            b"(" => {
                open.push(tokens.follows(index, 1, "in").then(|| index - 1));
                continue;
            }
            b")" => {
                open.pop();
                continue;
            }
            b"?" => highest + 1,
            [b'?', ..] => token[1..].parse().unwrap_or_default(),
            [b':' | b'@' | b'$', ..] => statement.parameter_index(token).ok().flatten().unwrap_or_default(),
            _ => continue,
        };
        highest = highest.max(number);
        let Some(arg) = number.checked_sub(1).and_then(|at| args.get(at)) else { continue };
        let member_of = open.last().copied().flatten();
        let compared_by = match arg {
            _ if is_time(&arg.data_type()) => {
                replacements.insert(index, format!("({token} collate {BY_TIME})"));
                member_of.filter(|keyword| !tokens.is(keyword + 2, "select"))
            }
            Value::List(members) => {
                let is_blobs = *members.data_type() == DataType::Binary;
                if tokens.is_alone_after_in(index) {
                    let member = if is_blobs { "unhex(value)" } else { "value" };
                    replacements.insert(index, format!("select {member} from json_each({token})"));
                } else if is_blobs || !may_be_json(&tokens, index) {
                    return Err(Error::usage("SQLite takes a list in `in (?)`, or as JSON, as in `json_each(?)`"));
                }
                open.iter().rev().find_map(|keyword| *keyword).filter(|_| is_time(members.data_type()))
            }
            _ => None,
        };
        // `x in (…)` takes its collation from `x`.
        if let Some(keyword) = compared_by {
            let (start, word) = if tokens.follows(keyword, 1, "not") { (keyword - 1, "not") } else { (keyword, "in") };
            replacements.insert(start, format!(" collate {BY_TIME} {word}"));
        }
    }
    Ok(tokens.replaced(&replacements))
}

/// Whether the list at `index` may reach a function that reads JSON.
fn may_be_json(tokens: &Tokens<'_>, index: usize) -> bool {
    let reads_json = tokens.iter().any(|token| token.to_lowercase().starts_with("json"));
    reads_json && !tokens.follows(index, 1, "=")
}
