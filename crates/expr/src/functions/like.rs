//! `like`: `*` is any run of characters, `?` any one, and a backslash makes the next character plain.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanBufferBuilder, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use memchr::memmem::Finder;

use super::CallSite;
use crate::eval::texts::{self, Literal};
use crate::eval::{Cost, Node, Operand, Rows, booleans};
use crate::regexp::Regex;
use crate::{Error, Result, Value};

pub(super) fn like(site: &mut CallSite) -> Result<Node> {
    let [text, pattern] = site.exactly()?;
    let text = text.text("like")?;
    let pattern = pattern.text("like")?;
    let ignores_case = site.has('c');
    if let Some(Value::Text(pattern)) = pattern.value() {
        let matcher = Matcher::new(&pattern, ignores_case)?;
        let cost = if matches!(matcher, Matcher::Regex(_)) { Cost::High } else { Cost::Low };
        return Ok(Node::apply(cost, [text], DataType::Boolean, move |[text], _| {
            Ok(booleans(Rows::of(&text.array).only_valid(matcher.column(text.array.as_string()))))
        }));
    }
    Ok(Node::apply(Cost::Fallible, [text, pattern], DataType::Boolean, move |operands, frame| {
        let rows = Rows::valid_in(&operands, frame.len);
        let [text, pattern] = operands.each_ref().map(Operand::texts);
        let test = |row| Ok(rows.is_valid(row) && Matcher::new(pattern(row), ignores_case)?.matches(text(row)));
        (0..frame.len).map(test).collect::<Result<_>>().map(booleans)
    }))
}

enum Matcher {
    Exact(String),
    /// A prefix, words in order, and a suffix, with stars between them.
    Stars(String, Vec<Finder<'static>>, String),
    /// Any pattern with `?`, or that ignores case.
    Regex(Arc<Regex>),
}

impl Matcher {
    fn new(pattern: &str, ignores_case: bool) -> Result<Self> {
        let mut words = Vec::new();
        let mut word = String::new();
        let mut regex = String::new();
        let mut needs_regex = ignores_case;
        let mut chars = pattern.chars();
        while let Some(c) = chars.next() {
            match c {
                '*' => {
                    words.push(std::mem::take(&mut word));
                    regex.push_str(".*");
                }
                '?' => {
                    needs_regex = true;
                    regex.push('.');
                }
                _ => {
                    let plain = if c == '\\' { chars.next().unwrap_or(c) } else { c };
                    word.push(plain);
                    regex.push_str(&regex_syntax::escape(plain.encode_utf8(&mut [0; 4])));
                }
            }
        }
        if needs_regex {
            let regex = Regex::compile(&format!("(?s)^{regex}$"), ignores_case);
            return regex.map(Self::Regex).map_err(|error| Error::pattern(pattern, error));
        }
        let mut words = words.into_iter();
        let Some(prefix) = words.next() else { return Ok(Self::Exact(word)) };
        let finders = words.filter(|word| !word.is_empty()).map(|word| Finder::new(&word).into_owned());
        Ok(Self::Stars(prefix, finders.collect(), word))
    }

    #[inline]
    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Exact(wanted) => text == wanted,
            Self::Stars(prefix, words, suffix) => {
                // Affixes are short and mostly differ at once, so a loop beats a call of `memcmp`.
                let starts = text.len() >= prefix.len() + suffix.len() && text.bytes().zip(prefix.bytes()).all(same);
                if !starts || !text.bytes().rev().zip(suffix.bytes().rev()).all(same) {
                    return false;
                }
                let middle = &text.as_bytes()[prefix.len()..text.len() - suffix.len()];
                let after = |rest: &'_ [u8], word: &Finder| word.find(rest).map(|at| at + word.needle().len());
                words.iter().try_fold(0, |at, word| Some(at + after(&middle[at..], word)?)).is_some()
            }
            Self::Regex(regex) => regex.searcher().is_match(text),
        }
    }

    fn column(&self, texts: &StringArray) -> BooleanBuffer {
        match self {
            Self::Exact(wanted) => Literal::new(wanted.as_bytes()).equal_rows(texts),
            Self::Stars(_, words, _) if let Some(word) = words.iter().max_by_key(|word| word.needle().len()) => {
                self.rows_with(word, texts)
            }
            Self::Stars(prefix, _, suffix) => {
                let rows = texts::with_length(texts, |len| len as u32 >= (prefix.len() + suffix.len()) as u32);
                let rows = Literal::new(prefix.as_bytes()).starting_rows(texts, rows);
                Literal::new(suffix.as_bytes()).ending_rows(texts, rows)
            }
            Self::Regex(regex) => {
                let mut searcher = regex.searcher();
                BooleanBuffer::collect_bool(texts.len(), |row| searcher.is_match(texts.value(row)))
            }
        }
    }

    /// Searches all the texts as one for `word`, and tests only the rows in which it starts.
    fn rows_with(&self, word: &Finder, texts: &StringArray) -> BooleanBuffer {
        let offsets = texts.value_offsets();
        let bytes = &texts.value_data()[..offsets[texts.len()] as usize];
        let mut matches = BooleanBufferBuilder::new(texts.len());
        matches.advance(texts.len());
        let mut row = 0;
        while let Some(found) = word.find(&bytes[offsets[row] as usize..]) {
            let at = offsets[row] + found as i32;
            row += offsets[row + 1..].iter().take_while(|end| **end <= at).count();
            matches.set_bit(row, self.matches(texts.value(row)));
            row += 1;
        }
        matches.finish()
    }
}

fn same((a, b): (u8, u8)) -> bool {
    a == b
}
