//! Finding the row at which the table starts.
//!
//! A row above it is dropped, so it must plainly be no row of the table. Where that is not certain the first row is the
//! header, and any wider row below is an error that says how to skip lines.

use cursorx_expr::infer::{Looks, NullWords};

use super::sniff::{SampleRow, Trial};
use crate::options::TextOptions;

/// The most rows of a sample that are split, comments included.
pub(super) const MOST_ROWS: usize = 10_000;

/// The header is looked for in so many rows below the comments.
const ROWS_EXAMINED: usize = 100;

/// So many rows tell how wide the table is, and what its columns hold.
const TYPICAL_ROWS: usize = 5;

/// A title of more lines than this needs further signs that it is one.
const MAX_TITLE_LINES: usize = 5;

#[derive(Default)]
pub(super) struct Header {
    /// Its place among the rows. In a file without names, that of the first row.
    pub row: usize,
    /// Whether it is one name short because each row starts with a name of its own, as R writes them.
    pub has_row_names: bool,
    /// Whether more than the width of the rows shows that it is the header.
    pub is_evident: bool,
}

pub(super) fn find(trial: &Trial<'_>, options: &TextOptions) -> Header {
    let rows = &trial.rows[..];
    let is_hashed = |row: &SampleRow| trial.text[row.bytes.start] == b'#';
    let top = rows.iter().take_while(|row| row.filled == 0 || is_hashed(row)).count();
    let mut finder = Finder { trial, rows: &rows[..rows.len().min(top + ROWS_EXAMINED)], top, extent: 0 };
    finder.extent = finder.typical_extent();
    let first = match options.skip_lines {
        Some(_) => 0,
        None => (0..rows.len()).find(|&at| !finder.is_filler(at, options.header)).unwrap_or(0),
    };
    let has_row_names = options.header && finder.has_row_names(first);
    let is_sought = options.header && options.skip_lines.is_none() && !has_row_names;
    let below_preamble = is_sought.then(|| finder.below_preamble(first)).flatten();
    below_preamble.unwrap_or(Header { row: first, has_row_names, is_evident: true })
}

struct Finder<'a> {
    trial: &'a Trial<'a>,
    rows: &'a [SampleRow],
    /// How many rows at the top are blank or start with `#`.
    top: usize,
    /// How far a typical row of the table is filled.
    extent: usize,
}

impl Finder<'_> {
    /// The median of the last few rows, which are the likeliest to be the table's.
    fn typical_extent(&self) -> usize {
        let filled = || self.rows[self.top..].iter().rev().filter(|row| row.filled > 0);
        let count = filled().count().div_ceil(2).min(TYPICAL_ROWS);
        let mut extents: Vec<_> = filled().take(count).map(|row| row.extent).collect();
        extents.sort_unstable();
        extents.get(count / 2).copied().unwrap_or(0)
    }

    fn below(&self, at: usize) -> impl Iterator<Item = &SampleRow> + Clone {
        self.rows.iter().skip(at + 1).filter(|row| row.filled > 0)
    }

    /// Whether the row `at` is blank or a comment. A header may start with `#` too, and so may a row.
    fn is_filler(&self, at: usize, has_header: bool) -> bool {
        let Some(row) = self.rows.get(at).filter(|_| at < self.top) else { return false };
        let is_prose = matches!(self.trial.text[row.bytes.start..], [b'#', b' ' | b'#' | b'!', ..]);
        let is_last = self.rows[at + 1..self.top].iter().all(|row| row.filled == 0);
        match self.rows.get(self.top) {
            // Without names, a blank line of a one-column file is a null.
            next if row.filled == 0 => has_header || next.is_some_and(|next| next.width > 1),
            None => has_header && is_prose && !is_last,
            Some(next) if !has_header => is_prose && row.width != next.width,
            Some(next) if next.width > 1 && row.filled == 1 => true,
            Some(next) if row.width != next.width && !is_last => true,
            Some(next) => {
                let is_apart = is_prose || row.width != next.width && self.trial.text[row.bytes.start + 1] != b',';
                is_prose && !is_last || self.has_names(self.top) && (is_apart || self.names_values(self.top))
            }
        }
    }

    /// Whether the row `at` could be a header, since it holds no number or date.
    fn has_names(&self, at: usize) -> bool {
        !self.trial.values(&self.rows[at]).iter().any(|value| is_value(value))
    }

    /// Whether the row `at` has a word above a column of numbers or dates, as only a header does.
    fn names_values(&self, at: usize) -> bool {
        let below: Vec<_> = self.below(at).take(TYPICAL_ROWS).map(|row| self.trial.values(row)).collect();
        let is_missing = |value: &String| value.is_empty() || NullWords::default().contains(value.as_bytes());
        let names_column = |(column, name): (usize, &String)| {
            let mut values =
                below.iter().filter_map(|row| row.get(column)).filter(|value| !is_missing(value)).peekable();
            !is_missing(name) && !is_value(name) && values.peek().is_some() && values.all(|value| is_value(value))
        };
        self.trial.values(&self.rows[at]).iter().enumerate().any(names_column)
    }

    fn has_row_names(&self, at: usize) -> bool {
        let Some(names) = self.rows.get(at) else { return false };
        let is_quoted = |field: &[u8]| self.trial.syntax.is_quoted(field);
        let is_named = |row: &SampleRow| row.width == names.width + 1 && is_quoted(&self.trial.text[row.bytes.clone()]);
        // A quoted title above a quoted header of two names looks the same, but for the values under those.
        let is_title = || names.width == 1 && self.has_names(at + 1) && self.names_values(at + 1);
        self.below(at).any(|row| row.extent > names.width)
            && self.below(at).all(is_named)
            && self.trial.fields(names).into_iter().all(is_quoted)
            && !is_title()
    }

    /// The header, if the rows from `first` down to it are certainly a title or a preamble such as a bank's.
    fn below_preamble(&self, first: usize) -> Option<Header> {
        let is_label = |row: &SampleRow| self.trial.values(row)[0].ends_with(':');
        let spans_table = |row: &SampleRow| row.filled > 1 && row.extent >= self.extent && !is_label(row);
        let at = first + self.rows.get(first..)?.iter().position(spans_table).filter(|&rows| rows > 0)?;
        let names = &self.rows[at];
        let above = || self.rows[first..at].iter().filter(|row| row.filled > 0);
        if 2 * self.below(at).filter(|row| row.width > 1).count() < self.below(at).count() {
            return None;
        }
        let has_names = self.has_names(at);
        let is_set_apart = self.rows[at - 1].filled == 0;
        let is_title = above().all(|row| row.extent == 1) && above().count() <= MAX_TITLE_LINES;
        let is_padded = above().all(|row| row.width == names.width);
        let is_fenced = self.trial.text[self.rows[first].bytes.clone()].starts_with(b"```");
        let is_evident = has_names && (is_set_apart || self.names_values(at)) || is_title && is_set_apart || is_fenced;
        // One value above rows of two may be a header that is a name short.
        let is_likely = match names.extent {
            2 => has_names && is_padded && self.extent > 1,
            _ => !self.trial.values(names).iter().find(|name| !name.is_empty()).is_some_and(|name| is_value(name)),
        };
        (is_evident || is_title && is_likely).then_some(Header { row: at, has_row_names: false, is_evident })
    }
}

/// Whether `text` looks like a number, a date or a time.
fn is_value(text: &str) -> bool {
    Looks::of(text).has_lookalikes()
}
