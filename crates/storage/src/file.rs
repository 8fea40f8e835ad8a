//! Naming a file, and saying how to read it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cursorx_core::{Context, Expr};

use crate::options::TextOptions;
use crate::{FieldSpec, Format, Selection};

/// Gives a job's files.
pub trait Files {
    /// The file at `path`. `-` is standard input.
    ///
    /// A folder or a glob is one dataset: its files in name order, under one set of types. A folder leaves out names that
    /// start with `.` or `_`. Folders called `name=value` become fields, and a filter on those leaves other files unopened.
    ///
    /// With the feature `object-store`, a path may start with `s3://`, `gs://`, `az://`, `http://` or `https://`.
    fn file(&self, path: impl AsRef<Path>) -> DataFile;
}

impl Files for Context {
    fn file(&self, path: impl AsRef<Path>) -> DataFile {
        let path = path.as_ref();
        #[cfg(feature = "object-store")]
        let path = &*crate::store::name_of(self, path);
        let text = TextOptions { header: true, ..TextOptions::default() };
        DataFile {
            context: self.clone(),
            path: path.into(),
            format: None,
            fields: Vec::new(),
            segment: None,
            search: None,
            sheet: None,
            union: false,
            source: None,
            text,
        }
    }
}

/// A file and how to read it. Nothing is opened until [`cursor`](Self::cursor).
///
/// Text is taken to be UTF-8 with a header, separated by commas if the name ends in `.csv` and
/// otherwise by tabs. Types are guessed from the first rows and never change a value: if a later row
/// breaks a guess, the column widens and the job starts again.
#[derive(Clone, Debug)]
#[must_use]
pub struct DataFile {
    pub(crate) context: Context,
    pub(crate) path: PathBuf,
    pub(crate) format: Option<Format>,
    pub(crate) fields: Vec<FieldSpec>,
    pub(crate) segment: Option<Segment>,
    /// The key that text is bisected by, and what is looked for.
    pub(crate) search: Option<Arc<(Expr, Selection)>>,
    pub(crate) sheet: Option<String>,
    pub(crate) union: bool,
    pub(crate) source: Option<String>,
    pub(crate) text: TextOptions,
}

/// The `index`-th of `count` parts of a file, from 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    pub index: u64,
    pub count: u64,
}

impl Segment {
    /// Its even share of `total` things.
    pub(crate) fn of(self, total: u64) -> Range<u64> {
        let start = |index: u64| (u128::from(index) * u128::from(total) / u128::from(self.count)) as u64;
        start(self.index)..start(self.index + 1)
    }
}

impl DataFile {
    /// Its name. That of a web address leaves out the query, which is often secret.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Reads it as `format`, whatever its name. A binary format is recognised by its first bytes in any case.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Picks fields, in this order, and declares types of text fields.
    pub fn fields(self, fields: impl IntoIterator<Item = impl Into<FieldSpec>>) -> Self {
        Self { fields: fields.into_iter().map(Into::into).collect(), ..self }
    }

    /// Reads only the `k`-th of `n` parts, from 1. Each row falls in exactly one.
    ///
    /// All parts of a text file have the same types, so each first checks the guessed ones against the whole file.
    /// Declaring the [`fields`](Self::fields) saves that scan.
    pub fn segment(self, k: u64, n: u64) -> Self {
        Self { segment: Some(Segment { index: k.wrapping_sub(1), count: n }), ..self }
    }

    /// Whether the first row of text or of a sheet holds the names. Without it they are `_1`, `_2`, ….
    pub fn header(mut self, header: bool) -> Self {
        self.text.header = header;
        self
    }

    /// Expects commas, or else tabs, whatever the file's name. If its rows plainly use another separator, that is taken.
    pub fn csv(mut self, csv: bool) -> Self {
        self.text.csv = Some(csv);
        self
    }

    /// Splits fields at exactly this text.
    pub fn separator(mut self, separator: impl Into<String>) -> Self {
        self.text.separator = Some(separator.into());
        self
    }

    /// Names the encoding, such as `GBK` or `windows-1252`. A byte order mark overrides it.
    pub fn encoding(mut self, label: impl Into<String>) -> Self {
        self.text.encoding = Some(label.into());
        self
    }

    /// Reads every field whose type is not declared as text.
    pub fn all_text(mut self) -> Self {
        self.text.all_text = true;
        self
    }

    /// Says whether numbers have a decimal comma. By default the values tell, where they can.
    pub fn decimal_comma(mut self, comma: bool) -> Self {
        self.text.decimal_comma = Some(comma);
        self
    }

    /// The words that mean null, in every field. By default `NA`, `N/A`, `#N/A`, `null` and `\N` do, among numbers and dates only.
    pub fn null_words(mut self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.text.null_words = Some(words.into_iter().map(Into::into).collect());
        self
    }

    /// Skips exactly so many lines at the top. By default those that are plainly no part of the table are skipped.
    pub fn skip_lines(mut self, lines: usize) -> Self {
        self.text.skip_lines = Some(lines);
        self
    }

    /// Leaves out so many rows at the end. By default a last row that looks like totals is an error; 0 keeps it.
    pub fn footer(mut self, rows: usize) -> Self {
        self.text.footer = Some(rows);
        self
    }

    /// Skips the lines that have this `start`, wherever they are.
    pub fn comment(mut self, start: impl Into<String>) -> Self {
        self.text.comment = Some(start.into());
        self
    }

    /// The character that encloses fields, or `None` if none does. By default it is `"`, unless that plainly fails.
    pub fn quote(mut self, quote: Option<char>) -> Self {
        self.text.quote = Some(quote);
        self
    }

    /// The character, usually a backslash, that makes the next one plain, and a tab or a line break of `t`, `n` and `r`.
    pub fn escape(mut self, escape: char) -> Self {
        self.text.escape = Some(escape);
        self
    }

    /// Sends malformed rows, and those that miss a declared type, to a CSV file of `line,problem,row` instead of failing.
    ///
    /// That file is written when this one has been read to its end.
    pub fn rejects(mut self, path: impl Into<PathBuf>) -> Self {
        self.text.rejects = Some(path.into());
        self
    }

    /// The sheet of a workbook to read. By default it is the first one that is visible and not empty.
    pub fn sheet(self, name: impl Into<String>) -> Self {
        Self { sheet: Some(name.into()), ..self }
    }

    /// Lets the files of a dataset differ in their fields. A field is null in the rows of a file that lacks it.
    pub fn union(self, union: bool) -> Self {
        Self { union, ..self }
    }

    /// Adds a last field of this name, which holds the path of each row's file.
    pub fn source(self, field: impl Into<String>) -> Self {
        Self { source: Some(field.into()), ..self }
    }
}
