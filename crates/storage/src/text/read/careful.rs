//! Rewriting the rows that the fast scanner refuses as regular ones, in the standard syntax.

use std::ops::Range;

use super::scan::{Index, PADDING};
use super::splitter::{RawRow, Splitter, Syntax};
use crate::text::write::write_quoted;

pub(super) const NOT_UTF_8: &str = "the text is not valid UTF-8: name its encoding, as in file(path:\"windows-1252\")";
pub(super) const TEXT_AFTER_QUOTE: &str = "text follows a closing quote; inside a quoted field, a quote is written \
    twice. If quotes are plain characters here, say file(path;quote=\"\"), or if backslashes escape them, escape=\"\\\\\"";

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
    /// Rows of the chunk for which there was no room, in slices that each fit.
    pub later: Vec<Slice>,
}

/// Whole rows of a chunk.
pub(super) struct Slice {
    pub bytes: Range<usize>,
    /// How many lines of the chunk come before them.
    pub line: u64,
}

/// Rewrites rows of one syntax.
pub(super) struct Rewriter<'a> {
    pub syntax: &'a Syntax,
    /// Whether it goes on after a bad row.
    pub keeps_going: bool,
    /// The most fields that it writes at once. Short rows under a wide header grow many times over.
    pub most_fields: usize,
}

impl Rewriter<'_> {
    /// Rewrites and indexes `text`.
    pub fn rewrite(&self, text: &[u8], index: &mut Index) -> Rewritten {
        let mut out = Rewritten { text: Vec::with_capacity(text.len() + PADDING), ..Rewritten::default() };
        let is_valid = simdutf8::basic::from_utf8(text).is_ok();
        let most_rows = (self.most_fields / index.width).max(1);
        let mut splitter = Splitter::new(text, self.syntax);
        let mut fields = Vec::new();
        index.bounds.clear();
        index.bounds.push(0);
        while out.lines.len() < most_rows
            && let Some(row) = splitter.next_row(&mut fields)
        {
            let problem = if !is_valid && std::str::from_utf8(&text[row.text.clone()]).is_err() {
                NOT_UTF_8.into()
            } else if self.add(text, &row, &fields, index, &mut out) || self.add_lines(text, &row, index, &mut out) {
                continue;
            } else if row.has_text_after_quote {
                TEXT_AFTER_QUOTE.into()
            } else {
                too_many_fields(fields.len(), index.width)
            };
            out.bad.push(BadRow { line: row.line, problem, text: text[row.text].to_vec() });
            if !self.keeps_going {
                break;
            }
        }
        if out.lines.len() >= most_rows {
            out.later = slices(&mut splitter, most_rows);
        }
        index.rows = out.lines.len();
        index.consumed = splitter.at;
        index.lines = splitter.lines;
        index.has_quotes = memchr::memchr(b'"', &out.text).is_some();
        index.has_escapes = index.has_quotes;
        index.has_returns = false;
        out.text.extend([0; PADDING]);
        out
    }

    /// Writes `row`, unless it is blank. False if it is malformed, or has values beyond the last field.
    fn add(&self, text: &[u8], row: &RawRow, fields: &[Range<usize>], index: &mut Index, out: &mut Rewritten) -> bool {
        let Self { syntax, .. } = *self;
        let is_blank = |field: &Range<usize>| matches!(text[field.clone()].trim_ascii(), b"" | b"\"\"");
        if row.has_text_after_quote || !fields.iter().skip(index.width).all(is_blank) {
            return false;
        } else if index.width > 1 && fields.len() == 1 && text[row.text.clone()].trim_ascii().is_empty() {
            return true;
        }
        for at in 0..index.width {
            let field = fields.get(at).map_or(&[][..], |field| &text[field.clone()]);
            if syntax.has_standard_quotes() {
                out.text.extend_from_slice(field);
            } else {
                match syntax.value(field) {
                    value if syntax.is_quoted(field) || value.starts_with(b"\"") => write_quoted(&mut out.text, &value),
                    value => out.text.extend_from_slice(&value),
                }
            }
            out.text.push(if at + 1 == index.width { b'\n' } else { syntax.separator[0] });
            index.bounds.push(out.text.len() as u32);
        }
        out.lines.push(row.line as u32);
        true
    }

    /// Writes `row` as several, if carriage returns cut it into whole rows, as in a file that mixes line ends.
    fn add_lines(&self, text: &[u8], row: &RawRow, index: &mut Index, out: &mut Rewritten) -> bool {
        let mend = |&byte: &u8| if byte == b'\r' { b'\n' } else { byte };
        let lines: Vec<u8> = text[row.text.clone()].iter().chain(b"\n").map(mend).collect();
        let mut splitter = Splitter::new(&lines, self.syntax);
        let mut fields = Vec::new();
        let mut rows = Vec::new();
        while let Some(inner) = splitter.next_row(&mut fields) {
            if inner.has_text_after_quote || fields.len() != index.width {
                return false;
            }
            rows.push((RawRow { line: row.line, ..inner }, fields.clone()));
        }
        splitter.at == lines.len() && rows.iter().all(|(row, fields)| self.add(&lines, row, fields, index, out))
    }
}

/// The rest of the splitter's rows, so many at a time.
fn slices(splitter: &mut Splitter<'_>, rows: usize) -> Vec<Slice> {
    let mut fields = Vec::new();
    let next = || {
        let (start, line) = (splitter.at, splitter.lines);
        let count = (0..rows).map_while(|_| splitter.next_row(&mut fields)).count();
        (count > 0).then_some(Slice { bytes: start..splitter.at, line })
    };
    std::iter::from_fn(next).collect()
}

fn too_many_fields(found: usize, width: usize) -> String {
    format!(
        "the row has {found} fields, but the file has {width}. If lines above the header are no part of the table, \
         count them, as in file(path;skip=1)"
    )
}
