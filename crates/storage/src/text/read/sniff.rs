//! The sniffer: it splits the sample under each of a few syntaxes, and takes the one that makes the best table of it.

use std::cmp::Reverse;
use std::ops::Range;

use super::header::{self, Header};
use super::splitter::{Comment, Escape, Spacing, Splitter, Syntax};
use crate::options::TextOptions;

const SEPARATORS: [&[u8]; 4] = [b";", b"\t", b",", b"|"];

/// The sample under one syntax.
pub(super) struct Trial<'a> {
    pub text: &'a [u8],
    pub syntax: Syntax,
    pub rows: Vec<SampleRow>,
    pub header: Header,
    pub is_all_split: bool,
    /// Whether a quote opens and is plainly never closed.
    is_left_open: bool,
}

pub(super) struct SampleRow {
    /// With its newline.
    pub bytes: Range<usize>,
    pub lines: Range<u64>,
    /// How many fields it has, how many of them hold anything, and how many there are up to the last that does.
    pub width: usize,
    pub filled: usize,
    pub extent: usize,
    pub is_malformed: bool,
    is_spaced: bool,
    has_space: bool,
}

/// How well a syntax fits, worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// It finds one column, or rows that have little to do with the header.
    Poor,
    /// Some rows are short, or a few are bad.
    Uneven,
    Even,
}

/// The best reading of `text`. Its `separator` was either stated or is only expected.
pub(super) fn sniff<'a>(
    text: &'a [u8],
    is_everything: bool,
    separator: &[u8],
    is_stated: bool,
    options: &TextOptions,
) -> Trial<'a> {
    let best_with = |separator: &[u8]| {
        let mut syntaxes = syntaxes(text, separator, options).into_iter();
        let mut trial = || Some(Trial::new(text, is_everything, syntaxes.next()?, options));
        let usual = trial().expect("there is always the usual syntax");
        // Another syntax is taken only where it has no fault, and the usual one either has or plainly misses the point.
        let is_better = |other: &Trial<'_>| match other.syntax.spacing {
            Spacing::One if !other.is_spaced() => false,
            Spacing::One if other.syntax.has_standard_quotes() => !other.has_faults() || usual.has_faults(),
            Spacing::Aligned => other.fit() == Fit::Even && (usual.fit() < Fit::Even || usual.lacks_names(options)),
            _ => usual.has_faults() && !other.has_faults() && other.fit() > Fit::Poor,
        };
        std::iter::from_fn(trial).find(is_better).unwrap_or(usual)
    };
    let expected = best_with(separator);
    // Without names, `a;1,5` splits evenly either way; it is the commas between digits that give it away.
    let is_decimal_comma = |at: usize| at > 0 && text[at - 1].is_ascii_digit() && text[at + 1].is_ascii_digit();
    let others = match options.header {
        _ if is_stated => &[],
        true if expected.fit() == Fit::Even && expected.header.row == 0 => &[],
        true => &SEPARATORS[..],
        false if separator == b"," && memchr::memchr_iter(b',', text).all(is_decimal_comma) => &SEPARATORS[..1],
        false => &[],
    };
    let others = others.iter().filter(|other| **other != separator && text.contains(&other[0]));
    // A column of `a|b|c` under its name is no table under a title, unless it shows more signs of one.
    let is_plausible = |other: &Trial<'_>| match options.header {
        true => other.fit() > Fit::Poor && (other.header.is_evident || expected.width() > 1),
        false => other.fit() == Fit::Even,
    };
    let score = |trial: &Trial<'_>| {
        let is_preferred = (trial.syntax.separator == separator) == options.header;
        (trial.fit(), Reverse(trial.lines_above()), is_preferred, trial.width())
    };
    let best_other = others.map(|other| best_with(other)).filter(is_plausible).max_by_key(score);
    best_other.filter(|other| score(other) > score(&expected)).unwrap_or(expected)
}

/// The syntaxes that are worth a trial on `text`, the usual one first.
fn syntaxes(text: &[u8], separator: &[u8], options: &TextOptions) -> Vec<Syntax> {
    let has = |bytes: &[u8]| memchr::memmem::find(text, bytes).is_some();
    let usual = Syntax {
        quote: options.quote.map_or(Some(b'"'), |stated| stated.map(|quote| quote as u8)),
        escape: options.escape.map(|escape| Escape { byte: escape as u8, is_stated: true }),
        comment: options.comment.clone().map(|start| Comment::Stated(start.into())),
        ..Syntax::standard(separator)
    };
    let mut all = vec![usual.clone()];
    if options.quote.is_none() && options.escape.is_none() {
        let backslash = Some(Escape { byte: b'\\', is_stated: false });
        all.extend(has(b"\\\"").then(|| Syntax { escape: backslash, ..usual.clone() }));
        all.extend((separator == b"\t" && has(b"\"")).then_some(Syntax { quote: None, ..usual }));
    }
    let spacing = if separator == b" " { Spacing::Aligned } else { Spacing::One };
    if spacing == Spacing::Aligned || has(&[separator, b" "].concat()) {
        let spaced: Vec<_> = all.iter().map(|syntax| Syntax { spacing, ..syntax.clone() }).collect();
        all.splice(1..1, spaced);
    }
    all
}

impl<'a> Trial<'a> {
    fn new(text: &'a [u8], is_everything: bool, syntax: Syntax, options: &TextOptions) -> Self {
        let mut splitter = Splitter::new(text, &syntax);
        let mut fields = Vec::new();
        let mut rows = Vec::new();
        while let Some(row) = splitter.next_row(&mut fields) {
            let is_filled = |field: &Range<usize>| !matches!(text[field.clone()].trim_ascii(), b"" | b"\"\"");
            rows.push(SampleRow {
                bytes: row.text.start..splitter.at,
                lines: row.line..splitter.lines,
                width: fields.len(),
                filled: fields.iter().filter(|field| is_filled(field)).count(),
                extent: fields.iter().rposition(is_filled).map_or(0, |last| last + 1),
                is_malformed: row.has_text_after_quote,
                is_spaced: row.is_spaced,
                has_space: row.has_space,
            });
            // More would tell nothing new, and short rows would take far more memory here than their text does.
            if rows.len() >= header::MOST_ROWS {
                break;
            }
        }
        // A sample may well end inside a field, but hardly inside one that is half of it.
        let unsplit = if rows.len() < header::MOST_ROWS { text.len() - splitter.at } else { 0 };
        let is_left_open = unsplit > if is_everything { 0 } else { text.len() / 2 };
        let mut trial =
            Self { text, syntax, rows, header: Header::default(), is_all_split: unsplit == 0, is_left_open };
        trial.header = header::find(&trial, options);
        trial
    }

    /// The fields of `row`, with their quotes.
    pub fn fields(&self, row: &SampleRow) -> Vec<&'a [u8]> {
        let text = &self.text[row.bytes.clone()];
        let mut fields = Vec::new();
        Splitter::new(text, &self.syntax).next_row(&mut fields);
        fields.into_iter().map(|field| &text[field]).collect()
    }

    /// The values of `row`, without spaces around them.
    pub fn values(&self, row: &SampleRow) -> Vec<String> {
        let value = |field: &[u8]| {
            let bare = if self.syntax.has_standard_quotes() { field.trim_ascii() } else { field };
            String::from_utf8_lossy(&self.syntax.value(bare)).trim().to_owned()
        };
        self.fields(row).into_iter().map(value).collect()
    }

    /// How many fields the table has.
    pub fn width(&self) -> usize {
        self.rows.get(self.header.row).map_or(0, |row| row.width + usize::from(self.header.has_row_names))
    }

    fn lines_above(&self) -> u64 {
        self.rows.get(self.header.row).map_or(0, |row| row.lines.start)
    }

    /// The header and the rows below it that are not blank.
    fn table(&self) -> impl Iterator<Item = &SampleRow> + Clone {
        self.rows.iter().skip(self.header.row).filter(|row| row.filled > 0)
    }

    fn has_faults(&self) -> bool {
        self.is_left_open || self.table().any(|row| row.is_malformed || row.extent > self.width())
    }

    fn is_spaced(&self) -> bool {
        self.table().next().is_some_and(|first| first.has_space) && self.table().all(|row| row.is_spaced)
    }

    fn lacks_names(&self, options: &TextOptions) -> bool {
        options.header && self.table().next().is_some_and(|names| names.filled < names.width)
    }

    fn fit(&self) -> Fit {
        let width = self.width();
        let rows = self.table().skip(1);
        let whole = rows.clone().filter(|row| row.width >= width && row.extent <= width && !row.is_malformed).count();
        let count = rows.clone().count();
        match self.has_faults() {
            _ if width < 2 => Fit::Poor,
            false if whole == count => Fit::Even,
            false if rows.clone().any(|row| row.width > 1) => Fit::Uneven,
            true if 2 * whole >= count.max(1) => Fit::Uneven,
            _ => Fit::Poor,
        }
    }
}
