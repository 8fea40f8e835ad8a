//! What the top of a text file says: its syntax, where its rows start, and the names of its fields.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use cursorx_core::{ErrorKind, Result};

use super::careful::{NOT_UTF_8, TEXT_AFTER_QUOTE};
use super::input::{Sample, TextInput, max_row_bytes};
use super::sniff::sniff;
use super::source::{UNCLOSED, too_long};
use super::splitter::{Comment, Syntax};
use super::tail::Tail;
use crate::format::usual_separator;
use crate::options::TextOptions;

/// Far above the 16,384 columns of a spreadsheet.
const MAX_FIELDS: usize = 100_000;

/// What starts a remark: a comment, or the fence around a block of Markdown.
const REMARKS: [&[u8]; 2] = [b"```", b"#"];

pub(super) struct Layout {
    pub syntax: Syntax,
    /// One for each field of a row. The names of the last few are empty where the header leaves them so.
    pub names: Vec<String>,
    /// Where the rows start in the sample, and how many lines come before.
    pub start: usize,
    pub lines: u64,
    /// Whether quotes are only taken to enclose fields. Many files of tabs have them as plain characters.
    pub doubts_quotes: bool,
    footer: Option<usize>,
}

impl Layout {
    pub fn of(input: &TextInput, sample: &Sample, options: &TextOptions, path: &Path) -> Result<Self> {
        // A spreadsheet's own way of naming the separator.
        let named = match sample.text[..] {
            [b's', b'e', b'p', b'=', b',' | b';' | b'\t' | b'|', b'\r' | b'\n', ..] if options.skip_lines.is_none() => {
                Some(&sample.text[4..5])
            }
            _ => None,
        };
        let lines = options.skip_lines.unwrap_or(named.is_some().into());
        let mut line_starts = [0].into_iter().chain(memchr::memchr_iter(b'\n', &sample.text).map(|end| end + 1));
        let start = line_starts.nth(lines).unwrap_or(sample.text.len());
        let stated = options.separator.as_ref().map(String::as_bytes).or(named);
        let expected = match options.csv {
            Some(true) => ",",
            Some(false) if sample.text.contains(&b'\t') => "\t",
            _ => usual_separator(path),
        };
        let separator = stated.unwrap_or(expected.as_bytes());

        let text = &sample.text[start..];
        let footer = Tail::new(Syntax::standard(separator), 2, options.footer);
        let text = if options.footer.is_some() { &text[..footer.rows_end(text).unwrap_or(text.len())] } else { text };
        let trial = sniff(text, sample.is_everything, separator, stated.is_some(), options);
        let mut layout = Self {
            doubts_quotes: options.quote.is_none() && trial.syntax.quote.is_some() && trial.syntax.separator == b"\t",
            syntax: trial.syntax.clone(),
            names: Vec::new(),
            start,
            lines: lines as u64,
            footer: options.footer,
        };
        let bad = |line: u64, problem: String| {
            Err(ErrorKind::BadLine { path: input.name.clone(), line: lines as u64 + line + 1, problem }.into())
        };
        let Some(first) = trial.rows.get(trial.header.row) else {
            return match (sample.is_everything, trial.is_all_split) {
                (true, true) => Ok(layout),
                (false, true) => bad(0, too_long(max_row_bytes(&input.context))),
                (_, false) => bad(0, UNCLOSED.into()),
            };
        };
        let header = &text[first.bytes.clone()];
        if std::str::from_utf8(header).is_err() || header.contains(&0) {
            return bad(first.lines.start, NOT_UTF_8.into());
        } else if first.width > MAX_FIELDS {
            return bad(first.lines.start, format!("the row has more than {MAX_FIELDS} fields"));
        } else if first.is_malformed && options.header {
            return bad(first.lines.start, TEXT_AFTER_QUOTE.into());
        }
        if options.header {
            let row_names = trial.header.has_row_names.then(String::new);
            layout.names = distinct_names(&row_names.into_iter().chain(trial.values(first)).collect::<Vec<_>>());
            layout.start += first.bytes.end;
            layout.lines += first.lines.end;
        } else {
            layout.names = (1..=first.width).map(|position| format!("_{position}")).collect();
            layout.start += first.bytes.start;
            layout.lines += first.lines.start;
        }
        let above = &trial.rows[..trial.header.row];
        let is_above = |start: &&[u8]| above.iter().any(|row| text[row.bytes.clone()].starts_with(start));
        if layout.syntax.comment.is_none() && layout.names.len() > 1 {
            layout.syntax.comment = REMARKS.into_iter().find(is_above).map(Comment::LikeThoseAbove);
        }
        Ok(layout)
    }

    /// What may follow the rows.
    pub fn tail(&self) -> Tail {
        Tail::new(self.syntax.clone(), self.names.len(), self.footer)
    }
}

/// Names made unique with a suffix, and by position where there is none. Unnamed last fields stay so.
pub(crate) fn distinct_names(header: &[String]) -> Vec<String> {
    let named = header.iter().rposition(|name| !name.is_empty()).map_or(header.len(), |last| last + 1);
    let given: HashSet<&String> = header.iter().collect();
    let mut taken = HashSet::new();
    // Going on from the last suffix keeps a header of one repeated name linear.
    let mut suffixes = HashMap::new();
    let distinct = |(at, name): (usize, &String)| {
        if at >= named {
            return String::new();
        }
        let base = if name.is_empty() { format!("_{}", at + 1) } else { name.clone() };
        let counts = suffixes.entry(base.clone()).or_insert(2usize..);
        let suffixed = counts.map(|count| format!("{base}_{count}")).filter(|name| !given.contains(name));
        std::iter::once(base.clone()).chain(suffixed).find(|name| taken.insert(name.clone())).unwrap_or_default()
    };
    header.iter().enumerate().map(distinct).collect()
}
