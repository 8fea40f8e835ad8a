//! The plain scanner, for rows that the fast one refuses. It rewrites them as regular rows.

use std::ops::Range;

use super::scan::{Index, PADDING};

pub(super) const NOT_UTF_8: &str = "the text is not valid UTF-8: name its encoding, as in file(path:\"windows-1252\")";
pub(super) const TEXT_AFTER_QUOTE: &str =
    "text follows a closing quote; inside a quoted field, a quote is written twice";

/// Splits text into rows and fields, one at a time.
pub(super) struct Splitter<'a> {
    text: &'a [u8],
    separator: &'a [u8],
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
}

impl<'a> Splitter<'a> {
    /// A splitter at the start of `text`, which is whole lines.
    pub fn new(text: &'a [u8], separator: &'a [u8]) -> Self {
        Self { text, separator, at: 0, lines: 0 }
    }

    /// The next row, unless the text ends first, perhaps inside quotes.
    pub fn next_row(&mut self, fields: &mut Vec<Range<usize>>) -> Option<RawRow> {
        let (text, mut at, mut has_quotes, mut has_text_after_quote) = (self.text, self.at, false, false);
        fields.clear();
        loop {
            let start = at;
            let closed_at = if *text.get(at)? == b'"' { Some(after_closing_quote(text, at)?) } else { None };
            (at, has_quotes) = (closed_at.unwrap_or(at), has_quotes || closed_at.is_some());
            while *text.get(at)? != b'\n'
                && !(text[at] == self.separator[0]
                    && (self.separator.len() == 1 || text[at..].starts_with(self.separator)))
            {
                at += 1;
            }
            let ends_row = text[at] == b'\n';
            let end = at - usize::from(ends_row && at > start && text[at - 1] == b'\r');
            has_text_after_quote |=
                closed_at.is_some_and(|closed_at| text[closed_at..end].iter().any(|&byte| byte != b' '));
            fields.push(start..closed_at.unwrap_or(end));
            if ends_row {
                let row = RawRow { text: self.at..end, line: self.lines, has_text_after_quote };
                self.lines +=
                    if has_quotes { memchr::memchr_iter(b'\n', &text[self.at..=at]).count() as u64 } else { 1 };
                self.at = at + 1;
                return Some(row);
            }
            at += self.separator.len();
        }
    }
}

fn after_closing_quote(text: &[u8], mut quote: usize) -> Option<usize> {
    loop {
        quote += 1 + memchr::memchr(b'"', &text[quote + 1..])?;
        if text.get(quote + 1) != Some(&b'"') {
            return Some(quote + 1);
        }
        quote += 1;
    }
}

/// A row that cannot be read.
pub(super) struct BadRow {
    /// How many lines of the chunk come before it.
    pub line: u64,
    pub problem: String,
    pub text: Vec<u8>,
}

/// Rows rewritten so that each has all its fields and ends in a bare newline, without the blank and the bad ones.
#[derive(Default)]
pub(super) struct Rewritten {
    pub text: Vec<u8>,
    /// For each row, how many lines of the chunk come before it.
    pub lines: Vec<u32>,
    pub bad: Vec<BadRow>,
}

/// Rewrites and indexes `text`. It stops at the first bad row unless it is to `keep_going`, and once it has made `most_bytes`.
pub(super) fn rewrite(
    text: &[u8],
    separator: &[u8],
    keep_going: bool,
    most_bytes: usize,
    index: &mut Index,
) -> Rewritten {
    let (mut splitter, mut fields, width) = (Splitter::new(text, separator), Vec::new(), index.width);
    let mut out = Rewritten { text: Vec::with_capacity(text.len() + PADDING), ..Rewritten::default() };
    let is_valid = simdutf8::basic::from_utf8(text).is_ok();
    index.bounds.clear();
    index.bounds.push(0);
    while let Some(row) = splitter.next_row(&mut fields) {
        let problem = if !is_valid && std::str::from_utf8(&text[row.text.clone()]).is_err() {
            NOT_UTF_8.into()
        } else if row.has_text_after_quote {
            TEXT_AFTER_QUOTE.into()
        } else if fields.len() > width {
            format!("the row has {} fields, but the file has {width}", fields.len())
        } else if out.text.len() + 4 * index.bounds.len() > most_bytes {
            format!(
                "so many rows lack so many of the file's {width} fields that filling them in does not fit the memory budget"
            )
        } else {
            if width == 1 || !text[row.text].trim_ascii_start().is_empty() || fields.len() > 1 {
                for at in 0..width {
                    out.text.extend_from_slice(fields.get(at).map_or(&[], |field| &text[field.clone()]));
                    out.text.push(if at + 1 == width { b'\n' } else { separator[0] });
                    index.bounds.push(out.text.len() as u32);
                }
                out.lines.push(row.line as u32);
            }
            continue;
        };
        out.bad.push(BadRow { line: row.line, problem, text: text[row.text].to_vec() });
        if !keep_going {
            break;
        }
    }
    (index.rows, index.consumed, index.lines) = (out.lines.len(), splitter.at, splitter.lines);
    let has_quotes = memchr::memchr(b'"', text).is_some();
    (index.has_quotes, index.has_escapes, index.has_returns) = (has_quotes, has_quotes, false);
    out.text.extend([0; PADDING]);
    out
}
