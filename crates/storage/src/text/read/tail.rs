//! What follows the rows of a text file: filler, a footer, or a row of totals.

use std::ops::Range;
use std::path::Path;

use cursorx_core::internal::InputFile;
use cursorx_core::{Error, Result};
use cursorx_expr::infer::Looks;

use super::input::max_row_bytes;
use super::splitter::{Splitter, Syntax};

/// Ctrl-Z, with which DOS programs end a file.
pub(super) const END_OF_FILE: u8 = 0x1A;

/// A row of totals is looked for in so many bytes at the end.
pub(super) const LAST_BYTES: usize = 16 << 10;

const TOTAL_LABELS: [&str; 15] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "gesamtergebnis",
    "total général",
    "total general",
    "totale",
    "totaal",
    "合计",
    "总计",
    "合計",
];

#[derive(Clone)]
pub(super) struct Tail {
    syntax: Syntax,
    /// The bytes that a line at the end may consist of and be no row. In a one-column file an empty line is a null.
    filler: Vec<u8>,
    /// How many rows to leave out, if that was stated.
    footer: Option<usize>,
}

impl Tail {
    pub fn new(syntax: Syntax, width: usize, footer: Option<usize>) -> Self {
        let filler = if width > 1 { [&syntax.separator[..], b" \r\n"].concat() } else { Vec::new() };
        Self { syntax, filler, footer }
    }

    /// The length of `text`, the end of a file, without its footer and filler. `None` if no row is left.
    pub fn rows_end(&self, text: &[u8]) -> Option<usize> {
        let mut end = self.before_filler(text)?;
        for _ in 0..self.footer.unwrap_or(0) {
            end = self.before_filler(&text[..self.last_row_start(&text[..end])?])?;
        }
        Some(end)
    }

    fn before_filler(&self, text: &[u8]) -> Option<usize> {
        let last = text.iter().rposition(|byte| !self.filler.contains(byte))?;
        Some(memchr::memchr(b'\n', &text[last..]).map_or(text.len(), |newline| last + newline + 1))
    }

    /// Where the last row of `text` starts, unless it is the first. It takes in the lines of a quoted field that it ends.
    fn last_row_start(&self, text: &[u8]) -> Option<usize> {
        let mut starts = memchr::memrchr_iter(b'\n', &text[..text.len() - 1]).map(|newline| newline + 1);
        let last_line = starts.next()?;
        let Some(quote) = self.syntax.quote else { return Some(last_line) };
        let is_odd = |text: &[u8]| memchr::memchr_iter(quote, text).count() % 2 == 1;
        if !is_odd(&text[last_line..]) {
            return Some(last_line);
        }
        // A quote inside an unquoted field is odd too, and then the lines from the one before are no single row.
        let is_one_row = |start: &usize| {
            let lines = [&text[*start..], b"\n"].concat();
            let mut splitter = Splitter::new(&lines, &self.syntax);
            let row = splitter.next_row(&mut Vec::new());
            row.is_some_and(|row| !row.has_text_after_quote) && start + splitter.at >= text.len()
        };
        let mut end = last_line;
        let opening = starts.find(|&start| is_odd(&text[start..std::mem::replace(&mut end, start)]));
        Some(opening.filter(is_one_row).unwrap_or(last_line))
    }

    /// The bytes of a `file` that hold its rows, which begin at `start`, and the last few of them.
    pub fn rows_of(&self, file: &InputFile, start: u64) -> Result<(Range<u64>, Vec<u8>)> {
        let mut window = LAST_BYTES;
        let mut end = file.size();
        loop {
            let from = end.saturating_sub(window as u64).max(start).min(end);
            let mut text = vec![0; (end - from) as usize];
            file.read_at(&mut text, from)?;
            text.pop_if(|last| *last == END_OF_FILE && end == file.size());
            match self.rows_end(&text) {
                Some(len) => {
                    text.truncate(len);
                    return Ok((start..from + len as u64, text));
                }
                None if from <= start => return Ok((start..start, Vec::new())),
                // Whole lines of filler need not be read again.
                None if self.before_filler(&text).is_none()
                    && let Some(newline) = memchr::memchr(b'\n', &text[..text.len() - 1]) =>
                {
                    end = from + newline as u64 + 1;
                }
                None if window > max_row_bytes(file.context()) => {
                    return Err(Error::bad_file(
                        file.path(),
                        "its footer is longer than an eighth of the memory budget",
                    ));
                }
                None => window *= 2,
            }
        }
    }

    /// Refuses the last of `rows` if it is labelled as a total, and otherwise holds only numbers and blanks.
    pub fn check_for_totals(&self, rows: &[u8], path: &Path) -> Result<()> {
        let rows = rows.trim_ascii_end();
        let Some(newline) = memchr::memrchr(b'\n', rows).filter(|_| self.footer.is_none()) else { return Ok(()) };
        let line = [&rows[newline + 1..], b"\n"].concat();
        let mut fields = Vec::new();
        if Splitter::new(&line, &self.syntax).next_row(&mut fields).is_none() {
            return Ok(());
        }
        let value = |field: Range<usize>| String::from_utf8_lossy(&self.syntax.value(&line[field])).trim().to_owned();
        check_for_totals(fields.into_iter().map(value), &String::from_utf8_lossy(line.trim_ascii_end()), path)
    }
}

/// Refuses a last row, `shown` so, whose `values` are a label for totals and otherwise only numbers and blanks.
pub(crate) fn check_for_totals(values: impl Iterator<Item = String>, shown: &str, path: &Path) -> Result<()> {
    let values: Vec<_> = values.filter(|value| !value.is_empty()).collect();
    let is_label = |value: &String| TOTAL_LABELS.contains(&value.to_lowercase().trim_end_matches([':', ' ']));
    let is_number = |value: &String| Looks::of(value).has_numbers();
    match &values[..] {
        [label, numbers @ ..] if is_label(label) && !numbers.is_empty() && numbers.iter().all(is_number) => {
            let row: String = shown.chars().take(80).collect();
            let problem = format!(
                "its last row, {row:?}, looks like totals; leave it out with file(path;footer=1), or keep it with footer=0"
            );
            Err(Error::bad_file(path, problem))
        }
        _ => Ok(()),
    }
}
