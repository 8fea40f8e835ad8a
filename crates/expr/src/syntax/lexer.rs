//! Splits text into tokens.

use std::ops::Range;
use std::sync::Arc;

use super::Span;
use crate::{Error, ErrorKind, Result, Value};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    /// A bare name or keyword.
    Word,
    Number,
    /// `'a name'`, unescaped.
    Quoted(String),
    /// `"text"`, unescaped.
    Text(String),
    /// `@` and the letters after it.
    Options,
    /// `#` and the word or digits after it, if any.
    Mark,
    Symbol(&'static str),
    End,
}

/// Longer symbols come before their prefixes.
const SYMBOLS: [&str; 31] = [
    "==", "!=", "<=", ">=", "&&", "||", "+=", "-=", "*=", "/=", "\\=", "%=", "+", "-", "*", "/", "\\", "%", "<", ">",
    "!", "=", "(", ")", "[", "]", ",", ";", ":", ".", "~",
];

/// The tokens of `source` with their byte ranges; the last is [`Token::End`].
pub(super) fn tokenize(source: &Arc<str>) -> Result<Vec<(Token, Range<usize>)>> {
    let mut tokens = Vec::new();
    let mut rest = source.trim_start();
    while let Some(first) = rest.chars().next() {
        let start = source.len() - rest.len();
        let fail = |expected, found: String| {
            let span = Span::new(source, start..start + first.len_utf8());
            Error::new(ErrorKind::Syntax { expected, found }).at_span(Some(&span))
        };
        let (token, len) = match first {
            '"' | '\'' => {
                let unclosed = || fail("a closing quote", "none for the one".into());
                let (text, len) = unquote(rest, first).ok_or_else(unclosed)?;
                (if first == '"' { Token::Text(text) } else { Token::Quoted(text) }, len)
            }
            '@' => (Token::Options, 1 + word_len(&rest[1..])),
            '#' => (Token::Mark, 1 + word_len(&rest[1..])),
            _ if number_len(rest) > 0 => (Token::Number, number_len(rest)),
            _ if is_word_char(first) => (Token::Word, word_len(rest)),
            _ => {
                let symbol = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol));
                let symbol = symbol.ok_or_else(|| fail("a value or an operator", format!("`{first}`")))?;
                (Token::Symbol(symbol), symbol.len())
            }
        };
        tokens.push((token, start..start + len));
        rest = rest[len..].trim_start();
    }
    tokens.push((Token::End, source.len()..source.len()));
    Ok(tokens)
}

/// The value of `null`, `true` or `false`.
pub(super) fn keyword(word: &str) -> Option<Value> {
    if word == "null" { Some(Value::Null) } else { word.parse().ok().map(Value::Bool) }
}

/// Whether `name` can be written without quotes.
pub(super) fn is_bare(name: &str) -> bool {
    !name.is_empty() && word_len(name) == name.len() && number_len(name) == 0 && keyword(name).is_none()
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

fn word_len(text: &str) -> usize {
    text.find(|c| !is_word_char(c)).unwrap_or(text.len())
}

/// A point belongs to the number only if a digit follows, so that `12.(x)` is a map.
fn number_len(text: &str) -> usize {
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let part = |at: usize, leads: &[&str]| {
        let lead = leads.iter().find(|lead| text[at..].starts_with(**lead))?;
        Some(digits(&text[at + lead.len()..])).filter(|count| *count > 0).map(|count| lead.len() + count)
    };
    let mut len = digits(text);
    len += part(len, &["."]).unwrap_or(0);
    if len > 0 {
        len += part(len, &["e+", "e-", "E+", "E-", "e", "E"]).unwrap_or(0);
    }
    len
}

/// The content of the quoted text that starts `text`, and its length as written.
///
/// An unknown escape keeps its backslash, so that regular expressions need no doubling.
fn unquote(text: &str, quote: char) -> Option<(String, usize)> {
    let mut content = String::new();
    let mut chars = text.char_indices().skip(1);
    loop {
        match chars.next()? {
            (at, c) if c == quote => return Some((content, at + 1)),
            (_, '\\') => match chars.next()?.1 {
                't' => content.push('\t'),
                'n' => content.push('\n'),
                c if c == quote || c == '\\' => content.push(c),
                c => content.extend(['\\', c]),
            },
            (_, c) => content.push(c),
        }
    }
}
