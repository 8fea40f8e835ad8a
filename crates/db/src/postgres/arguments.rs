//! A query's placeholders, and the values that are bound to them.

use std::error::Error;
use std::sync::LazyLock;

use cursorx_core::Value;
use postgres::types::private::BytesMut;
use postgres::types::{Format, IsNull, Kind, ToSql, Type, to_sql_checked};
use regex::{Captures, Regex};

/// Placeholders of both kinds, and the strings, quoted names and comments in which there are none.
static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?s)\b[Ee]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|\$\$.*?\$\$|\$1|\?"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// Turns each `?` into `$1`, `$2`, …. SQL that has `$1` already is left alone, so that it can use jsonb's `?`.
pub(super) fn number_placeholders(sql: &str) -> String {
    if TOKENS.find_iter(sql).any(|token| token.as_str() == "$1") {
        return sql.into();
    }
    let mut count = 0;
    let number = |token: &Captures<'_>| {
        count += usize::from(&token[0] == "?");
        if &token[0] == "?" { format!("${count}") } else { token[0].into() }
    };
    TOKENS.replace_all(sql, number).into()
}

/// A value bound as text, which the server reads as whatever type the placeholder has.
#[derive(Debug)]
pub(super) struct AsText<'a>(pub &'a Value);

impl ToSql for AsText<'_> {
    fn to_sql(&self, wanted: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Send + Sync>> {
        let text = match (self.0, wanted.kind()) {
            (Value::Null, _) => return Ok(IsNull::Yes),
            (Value::List(members), Kind::Array(_)) => {
                let members: Vec<_> =
                    (0..members.len()).map(|at| array_member(&Value::from_array(members, at))).collect();
                format!("{{{}}}", members.join(","))
            }
            // A datetime is in UTC, whatever the session's zone.
            (Value::DateTime(_), _) if *wanted == Type::TIMESTAMPTZ => format!("{}+00", self.0),
            (value, _) => value.to_string(),
        };
        out.extend_from_slice(text.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

fn array_member(value: &Value) -> String {
    if value.is_null() {
        "NULL".into()
    } else {
        format!("\"{}\"", value.to_string().replace('\\', "\\\\").replace('"', "\\\""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_question_marks_in_code_are_numbered() {
        let sql = r#"select '?', 'it''s?', E'\'?', "a?", $$?$$, ? /* ? */ + ? -- ?"#;
        assert_eq!(number_placeholders(sql), r#"select '?', 'it''s?', E'\'?', "a?", $$?$$, $1 /* ? */ + $2 -- ?"#);
        assert_eq!(number_placeholders("select doc ? $1"), "select doc ? $1");
    }
}
