//! How rows are spelled, and the plain way to split them: a byte at a time, under any syntax.

use std::borrow::Cow;
use std::ops::Range;

use super::scan::unquote;

/// How a text marks its fields and rows.
#[derive(Clone, PartialEq)]
pub(super) struct Syntax {
    pub separator: Vec<u8>,
    pub quote: Option<u8>,
    pub escape: Option<Escape>,
    pub spacing: Spacing,
    pub comment: Option<Comment>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Escape {
    pub byte: u8,
    /// If so, it also acts outside quotes and spells `\t`, `\n` and `\r`. One that is only guessed leaves paths alone.
    pub is_stated: bool,
}

/// The spaces that belong to the separator.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spacing {
    None,
    /// One after each.
    One,
    /// All of them: the columns are aligned with spaces.
    Aligned,
}

/// The lines that are no rows.
#[derive(Clone, PartialEq)]
pub(super) enum Comment {
    /// All that start so.
    Stated(Vec<u8>),
    /// Those that start as lines above the header did, and hold no separator.
    LikeThoseAbove(&'static [u8]),
}

impl Syntax {
    /// RFC 4180, with this separator.
    pub fn standard(separator: &[u8]) -> Self {
        Self { separator: separator.into(), quote: Some(b'"'), escape: None, spacing: Spacing::None, comment: None }
    }

    pub fn has_standard_quotes(&self) -> bool {
        self.quote == Some(b'"') && self.escape.is_none()
    }

    /// Whether those rows of `text` that have all their fields mean what they would under RFC 4180.
    pub fn is_standard_for(&self, text: &[u8]) -> bool {
        let lacks = |byte: u8| memchr::memchr(byte, text).is_none();
        let lacks_comments = match &self.comment {
            Some(Comment::Stated(start)) => memchr::memmem::find(text, start).is_none(),
            _ => true,
        };
        self.spacing == Spacing::None
            && lacks_comments
            && self.escape.is_none_or(|escape| lacks(escape.byte))
            && (self.quote == Some(b'"') || lacks(b'"') && self.quote.is_none_or(lacks))
    }

    pub fn is_quoted(&self, field: &[u8]) -> bool {
        field.first().is_some_and(|&first| Some(first) == self.quote)
    }

    /// The value of a `field` that a [`Splitter`] found.
    pub fn value<'a>(&self, field: &'a [u8]) -> Cow<'a, [u8]> {
        if self.has_standard_quotes() {
            return unquote(field).unwrap_or_default();
        }
        let quote = self.quote.filter(|_| self.is_quoted(field));
        let escape = self.escape.filter(|escape| escape.is_stated || quote.is_some());
        let mut rest = if quote.is_some() { &field[1..field.len() - 1] } else { field };
        let mut value = Vec::with_capacity(rest.len());
        while let Some((&byte, after)) = rest.split_first() {
            let escaped = match (escape.filter(|escape| escape.byte == byte), after.first()) {
                (Some(Escape { is_stated: true, .. }), Some(b't')) => Some(b'\t'),
                (Some(Escape { is_stated: true, .. }), Some(b'n')) => Some(b'\n'),
                (Some(Escape { is_stated: true, .. }), Some(b'r')) => Some(b'\r'),
                // `\N` stays, to be a null word.
                (Some(Escape { is_stated: true, .. }), Some(&next)) if !next.is_ascii_alphanumeric() => Some(next),
                (Some(_), Some(&next)) if next == byte || Some(next) == quote => Some(next),
                (_, Some(&next)) if Some(byte) == quote && next == byte => Some(next),
                _ => None,
            };
            value.push(escaped.unwrap_or(byte));
            rest = &after[usize::from(escaped.is_some())..];
        }
        value.into()
    }

    fn is_comment(&self, text: &[u8]) -> bool {
        match &self.comment {
            None => false,
            Some(Comment::Stated(start)) => text.starts_with(start),
            Some(Comment::LikeThoseAbove(start)) => {
                text.starts_with(start)
                    && !text.iter().take_while(|&&byte| byte != b'\n').any(|&byte| byte == self.separator[0])
            }
        }
    }
}

/// Splits text into rows and fields, one at a time.
pub(super) struct Splitter<'a> {
    text: &'a [u8],
    syntax: &'a Syntax,
    /// Where the next row starts, and how many lines come before it.
    pub at: usize,
    pub lines: u64,
}

/// One row. Its fields are left in the caller's vector.
pub(super) struct RawRow {
    /// Without the newline.
    pub text: Range<usize>,
    /// How many lines come before it.
    pub line: u64,
    pub has_text_after_quote: bool,
    /// Whether a space follows each of its separators, but for one at its end or before a quote, and whether any does.
    pub is_spaced: bool,
    pub has_space: bool,
}

impl<'a> Splitter<'a> {
    /// A splitter at the start of `text`, which is whole lines.
    pub fn new(text: &'a [u8], syntax: &'a Syntax) -> Self {
        Self { text, syntax, at: 0, lines: 0 }
    }

    /// The next row, unless the text ends first, perhaps inside quotes. Its `fields` include their quotes.
    pub fn next_row(&mut self, fields: &mut Vec<Range<usize>>) -> Option<RawRow> {
        let Self { text, syntax, .. } = *self;
        while syntax.is_comment(&text[self.at..]) {
            self.at += memchr::memchr(b'\n', &text[self.at..])? + 1;
            self.lines += 1;
        }
        fields.clear();
        let mut row = RawRow {
            text: self.at..self.at,
            line: self.lines,
            has_text_after_quote: false,
            is_spaced: true,
            has_space: false,
        };
        let mut may_span_lines = syntax.escape.is_some();
        let mut at = self.at;
        loop {
            let spaces = text[at..].iter().take_while(|&&byte| byte == b' ');
            if !fields.is_empty() {
                row.is_spaced &= matches!(text.get(at)?, b' ' | b'\r' | b'\n') || syntax.is_quoted(&text[at..]);
                row.has_space |= text[at] == b' ';
            }
            let start = at
                + match syntax.spacing {
                    Spacing::None => 0,
                    Spacing::One => spaces.take(fields.len().min(1)).count(),
                    Spacing::Aligned => spaces.count(),
                };
            let closed_at =
                if syntax.is_quoted(&text[start..]) { Some(self.after_closing_quote(start)?) } else { None };
            may_span_lines |= closed_at.is_some();
            at = self.field_end(closed_at.unwrap_or(start))?;
            let ends_row = text[at] == b'\n';
            let end = at - usize::from(ends_row && at > start && text[at - 1] == b'\r');
            row.has_text_after_quote |=
                closed_at.is_some_and(|closed_at| text[closed_at..end].iter().any(|&byte| byte != b' '));
            let is_padding = syntax.spacing == Spacing::Aligned && start == end && !fields.is_empty();
            fields.extend((!is_padding).then(|| start..closed_at.unwrap_or(end)));
            if ends_row {
                row.text.end = end;
                self.lines +=
                    if may_span_lines { memchr::memchr_iter(b'\n', &text[self.at..=at]).count() as u64 } else { 1 };
                self.at = at + 1;
                return Some(row);
            }
            at += syntax.separator.len();
        }
    }

    /// The first separator or newline from `at` on.
    fn field_end(&self, mut at: usize) -> Option<usize> {
        let separator = &self.syntax.separator[..];
        let escape = self.syntax.escape.filter(|escape| escape.is_stated).map(|escape| escape.byte);
        loop {
            match *self.text.get(at)? {
                b'\n' => return Some(at),
                byte if byte == separator[0] && (separator.len() == 1 || self.text[at..].starts_with(separator)) => {
                    return Some(at);
                }
                byte => at += 1 + usize::from(Some(byte) == escape),
            }
        }
    }

    fn after_closing_quote(&self, opening: usize) -> Option<usize> {
        let quote = self.text[opening];
        let escape = self.syntax.escape.map_or(quote, |escape| escape.byte);
        let mut at = opening + 1;
        loop {
            at += memchr::memchr2(quote, escape, self.text.get(at..)?)?;
            if self.text[at] == quote && self.text.get(at + 1) != Some(&quote) {
                return Some(at + 1);
            }
            at += 2;
        }
    }
}
