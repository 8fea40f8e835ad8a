//! What the top of a text file says: its separator, its title, and the names of its fields.

use std::collections::HashSet;
use std::ops::Range;

use cursorx_core::{ErrorKind, Result};
use cursorx_expr::spelling;

use super::careful::Splitter;
use super::input::{Sample, TextInput, max_row_bytes};
use super::scan::unquote;
use crate::file::TextOptions;
use crate::format::{check_separator, usual_separator};

/// Far above the 16,384 columns of a spreadsheet.
const MAX_FIELDS: usize = 100_000;

/// So many rows are looked at to choose a separator and find the header.
const ROWS_EXAMINED: usize = 100;

/// A title of more lines than this is taken for the rows of a one-column file.
const MAX_TITLE_LINES: usize = 5;

pub(super) struct Layout {
    pub separator: Vec<u8>,
    /// One for each field of a row. The names of the last few are empty where the header leaves them so.
    pub names: Vec<String>,
    /// Where the rows start in the sample, and how many lines come before.
    pub start: usize,
    pub lines: u64,
}

/// The first rows under one separator.
struct Top<'a> {
    separator: &'a [u8],
    rows: Vec<TopRow>,
    /// The header, or the first row.
    first: usize,
}

struct TopRow {
    values: Vec<String>,
    bytes: Range<usize>,
    lines: Range<u64>,
    is_malformed: bool,
}

impl TopRow {
    fn filled(&self) -> usize {
        self.values.iter().filter(|value| !value.is_empty()).count()
    }
}

impl<'a> Top<'a> {
    fn new(text: &[u8], separator: &'a [u8], options: &TextOptions) -> Self {
        let (mut splitter, mut fields, mut rows) = (Splitter::new(text, separator), Vec::new(), Vec::new());
        while rows.len() < ROWS_EXAMINED
            && let Some(row) = splitter.next_row(&mut fields)
        {
            // Beyond the rows that may be the header, only whether a field is empty matters.
            let value = |field: &Range<usize>| match rows.len() {
                ..=16 => String::from_utf8_lossy(&unquote(text[field.clone()].trim_ascii()).unwrap_or_default())
                    .trim()
                    .to_owned(),
                _ => String::new(),
            };
            let values = fields.iter().take(MAX_FIELDS + 1).map(value).collect();
            rows.push(TopRow {
                values,
                bytes: row.text.start..splitter.at,
                lines: row.line..splitter.lines,
                is_malformed: row.has_text_after_quote,
            });
            if splitter.at > 256 << 10 && rows.len() > 16 {
                break;
            }
        }
        let mut top = Self { separator, rows, first: 0 };
        if options.skip_lines.is_none() {
            top.first = if options.header {
                top.find_header()
            } else {
                top.rows
                    .iter()
                    .position(|row| row.values.len() > 1)
                    .filter(|&at| top.rows[..at].iter().all(|row| row.filled() == 0))
                    .unwrap_or(0)
            };
        }
        top
    }

    /// The first row with any text, unless that is a title: one value, above a row of names and wider rows.
    fn find_header(&self) -> usize {
        let first = self.rows.iter().position(|row| row.filled() > 0).unwrap_or(0);
        let Some(wide) = self.rows.iter().position(|row| row.filled() > 1) else { return first };
        let (above, names, below) = (&self.rows[..wide], &self.rows[wide].values, &self.rows[wide + 1..]);
        let is_title = above.iter().all(|row| row.filled() == 0 || !row.values[0].is_empty())
            && above.iter().filter(|row| row.filled() > 0).count() <= MAX_TITLE_LINES;
        let is_value = |name: &String| {
            spelling::parse_float(name.as_bytes()).is_some() || spelling::parse_datetime(name.as_bytes()).is_some()
        };
        let has_names = !names.iter().find(|name| !name.is_empty()).is_some_and(is_value);
        if is_title && has_names && 2 * below.iter().filter(|row| row.values.len() > 1).count() >= below.len() {
            wide
        } else {
            first
        }
    }

    /// Whether nothing above the header could be a column's name, or there are numbers or dates below it.
    fn has_signs_of_a_table(&self) -> bool {
        let is_set_apart = self.rows[..self.first].last().is_none_or(|row| row.filled() < row.values.len());
        let mut values = self.rows.iter().skip(self.first + 1).flat_map(|row| &row.values);
        is_set_apart || values.any(|value| value.starts_with(|first: char| first.is_ascii_digit()))
    }

    fn width(&self) -> usize {
        self.rows.get(self.first).map_or(0, |row| row.values.len())
    }

    /// Whether some of the other rows are split, and none more often than the first.
    fn has_short_rows_only(&self) -> bool {
        self.rows
            .iter()
            .skip(self.first + 1)
            .map(|row| row.values.len())
            .max()
            .is_some_and(|most| (2..=self.width()).contains(&most))
    }

    /// Whether the first row is split, and the others are split just as often.
    fn is_consistent(&self) -> bool {
        let mut rows = self.rows[self.first..].iter().filter(|row| row.bytes.len() > 2);
        self.width() > 1 && rows.all(|row| row.values.len() == self.width() && !row.is_malformed)
    }
}

impl Layout {
    pub fn of(input: &TextInput, sample: &Sample, options: &TextOptions, path: &std::path::Path) -> Result<Self> {
        let (mut start, mut lines) = (0, 0);
        let mut skip_line = |start: &mut usize| {
            *start += memchr::memchr(b'\n', &sample.text[*start..]).map_or(0, |newline| newline + 1);
            lines += 1;
        };
        let mut stated = options.separator.as_ref().map(String::as_bytes);
        options.separator.as_deref().map_or(Ok(()), check_separator)?;
        match (options.skip_lines, &sample.text[..]) {
            (Some(count), _) => (0..count.min(sample.text.len())).for_each(|_| skip_line(&mut start)),
            // A spreadsheet's own way of naming the separator.
            (None, [b's', b'e', b'p', b'=', b',' | b';' | b'\t' | b'|', b'\r' | b'\n', ..]) => {
                stated = stated.or(Some(&sample.text[4..5]));
                skip_line(&mut start);
            }
            _ => {}
        }
        let text = &sample.text[start..];
        let expected = options.csv.map_or_else(|| usual_separator(path), |csv| if csv { "," } else { "\t" });
        let top = match stated {
            Some(separator) => Top::new(text, separator, options),
            None => choose_separator(text, expected.as_bytes(), options),
        };
        let bad = |line: u64, problem: String| {
            Err(ErrorKind::BadLine { path: input.name.clone(), line: lines + line + 1, problem }.into())
        };
        let Some(first) = top.rows.get(top.first) else {
            return match (sample.is_everything, text.is_empty()) {
                (true, true) => Ok(Self { separator: top.separator.to_vec(), names: Vec::new(), start, lines }),
                (false, true) => bad(0, super::source::too_long(max_row_bytes(&input.context))),
                _ => bad(0, super::source::UNCLOSED.into()),
            };
        };
        if std::str::from_utf8(&text[..first.bytes.end]).is_err() || text[first.bytes.clone()].contains(&0) {
            return bad(first.lines.start, super::careful::NOT_UTF_8.into());
        } else if first.values.len() > MAX_FIELDS {
            return bad(first.lines.start, format!("the row has more than {MAX_FIELDS} fields"));
        } else if first.is_malformed && options.header {
            return bad(first.lines.start, super::careful::TEXT_AFTER_QUOTE.into());
        }
        let separator = top.separator.to_vec();
        Ok(match options.header {
            true => Self {
                separator,
                names: distinct_names(&first.values),
                start: start + first.bytes.end,
                lines: lines + first.lines.end,
            },
            false => {
                let names = (1..=first.values.len()).map(|position| format!("_{position}")).collect();
                Self { separator, names, start: start + first.bytes.start, lines: lines + first.lines.start }
            }
        })
    }

    /// The bytes that a line at the end may consist of and be no row. In a one-column file an empty line is a null.
    pub fn filler(&self) -> Vec<u8> {
        if self.names.len() > 1 { [&self.separator[..], b" \r\n"].concat() } else { Vec::new() }
    }
}

/// The `expected` separator, unless it plainly fails and another plainly works.
fn choose_separator<'a>(text: &[u8], expected: &'a [u8], options: &TextOptions) -> Top<'a> {
    let usual = Top::new(text, expected, options);
    // Without names, `a;1,5` splits evenly either way; it is the commas between digits that give it away.
    let is_decimal_comma = |at: usize| at > 0 && text[at - 1].is_ascii_digit() && text[at + 1].is_ascii_digit();
    let may_be_semicolons =
        !options.header && expected == b"," && memchr::memchr_iter(b',', text).take(1000).all(is_decimal_comma);
    if !may_be_semicolons && (usual.is_consistent() && usual.first == 0 || !options.header) {
        return usual;
    }
    let others: &[&'a [u8]] = if options.header { &[b";", b"\t", b",", b"|"] } else { &[b";"] };
    let others = others
        .iter()
        .filter(|other| **other != expected && text.contains(&other[0]))
        .map(|other| Top::new(text, other, options));
    let is_better = |other: &Top<'_>| match (other.is_consistent(), usual.is_consistent()) {
        // Under the wrong separator a header looks like a title, and decimal commas like separators.
        (true, true) => !options.header || other.first < usual.first,
        (true, false) => other.width() > usual.width() || other.first < usual.first,
        (false, true) => false,
        (false, false) => {
            options.header && (usual.width() == 1 || other.first < usual.first) && other.has_short_rows_only()
        }
    };
    // A column of `a|b` under its name is no table under a title, unless it shows more signs of one.
    let loses_no_header = |other: &Top<'_>| usual.width() > 1 || other.has_signs_of_a_table();
    others.filter(loses_no_header).find(is_better).unwrap_or(usual)
}

/// Names made unique with a suffix, and by position where there is none. Unnamed last fields stay so.
fn distinct_names(header: &[String]) -> Vec<String> {
    let named = header.iter().rposition(|name| !name.is_empty()).map_or(header.len(), |last| last + 1);
    let (given, mut taken): (HashSet<&String>, _) = (header.iter().collect(), HashSet::new());
    let distinct = |(at, name): (usize, &String)| {
        if at >= named {
            return String::new();
        }
        let base = if name.is_empty() { format!("_{}", at + 1) } else { name.clone() };
        let suffixed = (2..).map(|count| format!("{base}_{count}")).filter(|name| !given.contains(name));
        std::iter::once(base.clone()).chain(suffixed).find(|name| taken.insert(name.clone())).unwrap_or_default()
    };
    header.iter().enumerate().map(distinct).collect()
}
