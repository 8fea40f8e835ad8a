//! SQL split just far enough to find its placeholders, which are never in a string, a quoted name or a comment.

use std::ops::Range;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    Sqlite,
    Postgres {
        /// Whether a backslash escapes in every string, as it does without `standard_conforming_strings`.
        backslashes: bool,
    },
}

/// The tokens of a statement, without its blanks and comments.
pub(crate) struct Tokens<'a> {
    sql: &'a str,
    spans: Vec<Range<usize>>,
}

impl<'a> Tokens<'a> {
    pub(crate) fn new(sql: &'a str, dialect: Dialect) -> Self {
        let mut spans = Vec::new();
        let mut start = 0;
        while start < sql.len() {
            let rest = &sql[start..];
            let skipped = blank_len(rest, dialect);
            let end = start + skipped.unwrap_or_else(|| token_len(rest, dialect));
            spans.extend(skipped.is_none().then_some(start..end));
            start = end;
        }
        Self { sql, spans }
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &'a str> + ExactSizeIterator {
        self.spans.iter().map(|span| &self.sql[span.clone()])
    }

    /// Whether the token `back` places before the one at `index` is `word`.
    pub(crate) fn follows(&self, index: usize, back: usize, word: &str) -> bool {
        index.checked_sub(back).is_some_and(|index| self.is(index, word))
    }

    pub(crate) fn is(&self, index: usize, word: &str) -> bool {
        self.spans.get(index).is_some_and(|span| self.sql[span.clone()].eq_ignore_ascii_case(word))
    }

    /// Whether the token at `index` is the `x` of `in (x)`.
    pub(crate) fn is_alone_after_in(&self, index: usize) -> bool {
        self.follows(index, 2, "in") && self.follows(index, 1, "(") && self.is(index + 1, ")")
    }

    /// The statement with the tokens at some indexes replaced.
    pub(crate) fn replaced(&self, replacements: &std::collections::BTreeMap<usize, String>) -> String {
        let mut sql = String::new();
        let mut copied = 0;
        for (index, replacement) in replacements {
            sql.extend([&self.sql[copied..self.spans[*index].start], replacement]);
            copied = self.spans[*index].end;
        }
        sql + &self.sql[copied..]
    }
}

/// The length of the blank or the comment that `text` starts with.
fn blank_len(text: &str, dialect: Dialect) -> Option<usize> {
    let bytes = text.as_bytes();
    let is_postgres = dialect != Dialect::Sqlite;
    match bytes {
        [blank, ..] if blank.is_ascii_whitespace() => Some(1),
        [b'-', b'-', ..] => Some(text.find(|c| c == '\n' || c == '\r' && is_postgres).unwrap_or(text.len())),
        [b'/', b'*', ..] => {
            let mut depth = 1;
            let mut at = 2;
            while depth > 0 && at < bytes.len() {
                match bytes[at..] {
                    [b'*', b'/', ..] => depth -= 1,
                    [b'/', b'*', ..] if is_postgres => depth += 1,
                    _ => {
                        at += 1;
                        continue;
                    }
                }
                at += 2;
            }
            Some(at)
        }
        _ => None,
    }
}

/// The length of the token that `text` starts with. What is left open runs to the end, for the database to refuse.
fn token_len(text: &str, dialect: Dialect) -> usize {
    let bytes = text.as_bytes();
    let first_and = |belongs: fn(&u8) -> bool| 1 + bytes[1..].iter().take_while(|byte| belongs(byte)).count();
    match (bytes, dialect) {
        ([b'e' | b'E', b'\'', ..], Dialect::Postgres { .. }) => 1 + quoted_len(&bytes[1..], true),
        ([b'\'', ..], Dialect::Postgres { backslashes }) => quoted_len(bytes, backslashes),
        ([b'\'' | b'"', ..], _) | ([b'`', ..], Dialect::Sqlite) => quoted_len(bytes, false),
        ([b'[', ..], Dialect::Sqlite) => text.find(']').map_or(text.len(), |at| at + 1),
        ([b'?', ..], Dialect::Sqlite) | ([b'$', b'0'..=b'9', ..], Dialect::Postgres { .. }) => {
            first_and(u8::is_ascii_digit)
        }
        ([b':' | b'@', ..], Dialect::Sqlite) => first_and(is_in_word),
        ([b'$', ..], Dialect::Postgres { .. }) => {
            let tag_end = first_and(|byte| is_in_word(byte) && *byte != b'$');
            if bytes.get(tag_end) != Some(&b'$') {
                return tag_end;
            }
            let (tag, rest) = text.split_at(tag_end + 1);
            rest.find(tag).map_or(text.len(), |at| at + 2 * tag.len())
        }
        ([first, ..], _) if is_in_word(first) => first_and(is_in_word),
        _ => 1,
    }
}

fn is_in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

fn quoted_len(bytes: &[u8], backslashes: bool) -> usize {
    let quote = bytes[0];
    let mut at = 1;
    while at < bytes.len() {
        let is_doubled = bytes[at] == quote && bytes.get(at + 1) == Some(&quote);
        if is_doubled || bytes[at] == b'\\' && backslashes {
            at += 2;
        } else if bytes[at] == quote {
            return at + 1;
        } else {
            at += 1;
        }
    }
    bytes.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(sql: &str, dialect: Dialect) -> String {
        Tokens::new(sql, dialect).iter().collect::<Vec<_>>().join("|")
    }

    #[test]
    fn quotes_and_comments_follow_the_dialect() {
        let postgres = Dialect::Postgres { backslashes: false };
        assert_eq!(split(r"'it''s?'E'\'?''\''e'é\é'", postgres), r"'it''s?'|E'\'?''\''|e'é\é'");
        assert_eq!(split("$q$why?$$q$ a$b$?$$?$$$12", postgres), "$q$why?$$q$|a$b$|?|$$?$$|$12");
        assert_eq!(split("a/* /* ? */ ? */[?]-- ?\n'\\'?", postgres), r"a|[|?|]|'\'|?");
        assert_eq!(split(r"'\'?'?", Dialect::Postgres { backslashes: true }), r"'\'?'|?");
        assert_eq!(split("/* /* */?2[a?]`?`:x$ '?", Dialect::Sqlite), "?2|[a?]|`?`|:x$|'?");
    }
}
