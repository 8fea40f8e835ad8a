//! Naming a file, and saying how to read it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use cursorx_core::internal::on_workers;
use cursorx_core::{Context, Cursor, Error, Expr, Result, Table, Verbs, conjx};
use parking_lot::Mutex;

use crate::format::{check_local, is_pipe};
use crate::{FieldSpec, Format, Selection};

/// Gives a job's files.
pub trait Files {
    /// The file at `path`. `-` is standard input, and a glob is its files in name order.
    fn file(&self, path: impl AsRef<Path>) -> DataFile;
}

impl Files for Context {
    fn file(&self, path: impl AsRef<Path>) -> DataFile {
        let text = TextOptions { header: true, ..TextOptions::default() };
        DataFile {
            context: self.clone(),
            path: path.as_ref().into(),
            format: None,
            fields: Vec::new(),
            segment: None,
            search: None,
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

#[derive(Clone, Debug, Default)]
pub(crate) struct TextOptions {
    pub header: bool,
    pub separator: Option<String>,
    /// Whether commas are expected, whatever the file's name.
    pub csv: Option<bool>,
    pub encoding: Option<String>,
    pub all_text: bool,
    pub decimal_comma: Option<bool>,
    pub null_words: Option<Vec<String>>,
    pub skip_lines: Option<usize>,
    pub rejects: Option<PathBuf>,
}

impl DataFile {
    /// Its name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it exists; for a glob, whether anything matches.
    pub fn exists(&self) -> bool {
        self.path.exists() || self.matches().is_ok_and(|paths| !paths.is_empty())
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

    /// Whether the first row of text holds the names. Without it they are `_1`, `_2`, ….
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

    /// Says whether numbers have a decimal comma. By default they may where the separator is a semicolon.
    pub fn decimal_comma(mut self, comma: bool) -> Self {
        self.text.decimal_comma = Some(comma);
        self
    }

    /// The words that mean null, in every field. By default `NA`, `N/A`, `#N/A` and `null` do, among numbers and dates only.
    pub fn null_words(mut self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.text.null_words = Some(words.into_iter().map(Into::into).collect());
        self
    }

    /// Skips exactly so many lines at the top. By default a title and empty rows above the header are skipped.
    pub fn skip_lines(mut self, lines: usize) -> Self {
        self.text.skip_lines = Some(lines);
        self
    }

    /// Sends malformed rows, and those that miss a declared type, to a CSV file of `line,problem,row` instead of failing.
    ///
    /// That file is written when this one has been read to its end.
    pub fn rejects(mut self, path: impl Into<PathBuf>) -> Self {
        self.text.rejects = Some(path.into());
        self
    }

    /// A cursor over its rows. Only the start of the file is read now, to learn its fields.
    pub fn cursor(&self) -> Result<Cursor> {
        [&self.path].into_iter().chain(&self.text.rejects).try_for_each(|path| check_local(path))?;
        if let Some(Segment { index, count }) = self.segment.filter(|segment| segment.index >= segment.count) {
            return Err(Error::usage(format!(
                "there is no segment {} of {count}: k runs from 1 to n",
                index.wrapping_add(1)
            )));
        }
        let mut paths = if self.path.exists() { Vec::new() } else { self.matches()? };
        if paths.len() <= 1 {
            return Self { path: paths.pop().unwrap_or_else(|| self.path.clone()), ..self.clone() }.open();
        } else if self.text.rejects.is_some() {
            return Err(Error::usage("a rejects file serves one input file, not a glob"));
        }
        // The segments of a glob are runs of whole files, so that the parts still follow one another.
        let picked = self.segment.unwrap_or(Segment { index: 0, count: 1 }).of(paths.len() as u64);
        let open = |at: usize| {
            let cursor = Self { path: paths[at].clone(), segment: None, ..self.clone() }.open()?;
            if picked.contains(&(at as u64)) { Ok(cursor) } else { cursor.limit(0) }
        };
        // Opening a small file costs about as much as reading it.
        let (next, opened) = (AtomicUsize::new(0), Mutex::new(BTreeMap::new()));
        on_workers(self.context.threads().min(paths.len()), || {
            while let Some(at) = Some(next.fetch_add(1, Relaxed)).filter(|&at| at < paths.len()) {
                let cursor = self.context.check_cancelled().and_then(|()| open(at));
                opened.lock().insert(at, cursor);
            }
        });
        conjx(opened.into_inner().into_values().collect::<Result<Vec<_>>>()?)
    }

    /// All its rows, as a table. It is an error if they do not fit the budget.
    pub fn import(&self) -> Result<Table> {
        self.cursor()?.collect()
    }

    /// The files that its name matches as a glob.
    fn matches(&self) -> Result<Vec<PathBuf>> {
        let Some(pattern) = self.path.to_str().filter(|name| name.contains(['*', '?', '['])) else {
            return Ok(Vec::new());
        };
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let found = glob::glob_with(pattern, options).map_err(|error| Error::bad_file(&self.path, error))?;
        let mut paths = found.collect::<Result<Vec<_>, _>>().map_err(|error| Error::bad_file(&self.path, error))?;
        paths.retain(|path| !path.is_dir());
        // A file of no bytes has no fields to match the others', and no rows to lose.
        let is_empty = |path: &PathBuf| path.metadata().is_ok_and(|file| file.len() == 0) && !is_pipe(path);
        if !paths.iter().all(is_empty) {
            paths.retain(|path| !is_empty(path));
        }
        paths.sort();
        Ok(paths)
    }
}
