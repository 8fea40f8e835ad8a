//! Writes a script's answers to standard output, or to a file in its place.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use console::Term;
use cursorx::expr::spelling::{write_json, write_value};
use cursorx::{
    Blocking, Context, Cursor, Destination, Error, ErrorKind, Export, Format, IoOperation, Result, Table, Value,
};
use cursorx_script::Answer;

use crate::options::OutputFormat;
use crate::progress::Progress;
use crate::table::{self, printable};

/// Lines of the screen left for the command, the header, the footer and the prompt.
const MARGIN_LINES: usize = 7;

/// A screen that is lower still gets this many rows.
const MIN_ROWS: usize = 10;

/// Half of the word that starts an Arrow message.
const UNFINISHED_MESSAGE: [u8; 2] = [0xFF; 2];

pub(crate) struct Printer<'a> {
    job: &'a Context,
    format: OutputFormat,
    progress: &'a Progress,
    /// The lines and columns of the terminal, if standard output is one.
    screen: Option<(usize, usize)>,
    out: BufWriter<Blocking<Stdout>>,
    /// The file that takes the answer in place of standard output.
    file: Option<Destination>,
    has_written_file: bool,
    /// Values that wait to become one table.
    values: Vec<[Value; 1]>,
    /// Whether all that was asked for has been printed.
    has_answered: bool,
}

impl<'a> Printer<'a> {
    pub(crate) fn new(job: &'a Context, format: Option<OutputFormat>, progress: &'a Progress) -> Self {
        let size = || Term::stdout().size();
        let screen = io::stdout().is_terminal().then(size).map(|(lines, columns)| (lines.into(), columns.into()));
        let format = format.unwrap_or(if screen.is_some() { OutputFormat::Table } else { OutputFormat::Tsv });
        Self {
            job,
            format,
            progress,
            screen,
            out: BufWriter::new(Blocking(io::stdout())),
            file: None,
            has_written_file: false,
            values: Vec::new(),
            has_answered: false,
        }
    }

    /// Sends the answer to `file`, in the `format` that is stated or else in that of its name.
    pub(crate) fn redirect(&mut self, file: Destination, format: Option<OutputFormat>) -> Result<()> {
        if format == Some(OutputFormat::Table) {
            return Err(Error::usage("--format table is for the screen: leave out either it or --output"));
        }
        let file = format.into_iter().fold(file, in_format);
        // A name that cannot be written is refused before any work is done.
        file.clone().into_sink()?;
        self.file = Some(file);
        Ok(())
    }

    pub(crate) fn print(&mut self, answer: Answer) -> Result<()> {
        let is_drawn = self.format == OutputFormat::Table && self.file.is_none();
        match answer {
            Answer::Value(value) => self.value(value),
            Answer::Table(table) if is_drawn => self.table(&table, Some(table.len())),
            Answer::Cursor { cursor, must_finish } if is_drawn => self.top(cursor, must_finish),
            Answer::Table(table) => self.stream(table.cursor()),
            Answer::Cursor { cursor, .. } => self.stream(cursor),
        }
    }

    /// Ends the output of a job that has succeeded.
    pub(crate) fn flush(&mut self) -> Result<()> {
        if self.file.is_some() && !self.has_written_file && self.values.is_empty() {
            self.values.push([Value::Null]);
        }
        self.write_pending()?;
        self.has_answered = true;
        Ok(())
    }

    fn write_pending(&mut self) -> Result<()> {
        if !self.values.is_empty() {
            let values = Table::from_rows(self.job, ["value"], std::mem::take(&mut self.values))?;
            self.stream(values.cursor())?;
        }
        self.out.flush().map_err(write_error)
    }

    pub(crate) fn width(&self) -> Option<usize> {
        self.screen.map(|(_, columns)| columns)
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.progress.stop();
        self.out.write_all(bytes).map_err(write_error)
    }

    fn value(&mut self, value: Value) -> Result<()> {
        let mut line = Vec::new();
        match self.format {
            _ if self.file.is_some() || self.format == OutputFormat::Arrow => {
                self.values.push([value]);
                return Ok(());
            }
            OutputFormat::Json | OutputFormat::Jsonl => write_json(&mut line, &value.to_array(1), 0),
            OutputFormat::Table => line = printable(&value.to_string()).into(),
            _ => write_value(&mut line, &value.to_array(1), 0),
        }
        line.push(b'\n');
        self.write(&line)
    }

    fn rows_on_screen(&self) -> usize {
        self.screen.map_or(usize::MAX, |(lines, _)| lines.saturating_sub(MARGIN_LINES).max(MIN_ROWS))
    }

    /// Reads no more of `cursor` than the screen shows, unless it must.
    fn top(&mut self, mut cursor: Cursor, must_finish: bool) -> Result<()> {
        let (fields, shown) = (cursor.schema().clone(), self.rows_on_screen());
        let first = cursor.fetch(shown.saturating_add(1))?;
        let first = first.map_or_else(|| Table::from_batches(self.job, fields, []), Ok)?;
        let rest = if must_finish || first.len() <= shown { Some(cursor.count()? as usize) } else { None };
        self.table(&first, rest.map(|rest| first.len() + rest))
    }

    fn table(&mut self, table: &Table, total: Option<usize>) -> Result<()> {
        let shown = table.len().min(self.rows_on_screen());
        let (lines, fields_shown) = table::render(table, shown, self.width())?;
        self.write(lines.as_bytes())?;
        if self.screen.is_some() {
            self.write(table::footer(shown, total, fields_shown).as_bytes())?;
        }
        self.write_pending()
    }

    fn stream(&mut self, cursor: Cursor) -> Result<()> {
        self.write_pending()?;
        if let Some(file) = &self.file {
            if std::mem::replace(&mut self.has_written_file, true) {
                return Err(Error::usage("the answer is several tables, and --output takes one"));
            }
            return cursor.export(file.clone());
        }
        if self.screen.is_some() {
            self.progress.stop();
            if self.format == OutputFormat::Arrow {
                return Err(Error::usage("Arrow is binary: send it to a file or a pipe"));
            }
        }
        cursor.export(in_format(Destination::new("-"), self.format))
    }
}

fn in_format(out: Destination, format: OutputFormat) -> Destination {
    match format {
        OutputFormat::Table | OutputFormat::Tsv => out.format(Format::Text).separator("\t"),
        OutputFormat::Csv => out.format(Format::Text).separator(","),
        OutputFormat::Json => out.format(Format::Json),
        OutputFormat::Jsonl => out.format(Format::JsonLines),
        OutputFormat::Arrow => out.format(Format::Arrow),
    }
}

impl Drop for Printer<'_> {
    /// A job that fails leaves an Arrow message unfinished. Its reader would take no output at all for an empty table.
    fn drop(&mut self) {
        if self.format == OutputFormat::Arrow && !self.has_answered && self.file.is_none() && self.screen.is_none() {
            let _ = self.out.write_all(&UNFINISHED_MESSAGE).and_then(|()| self.out.flush());
        }
    }
}

fn write_error(source: io::Error) -> Error {
    ErrorKind::Io { operation: IoOperation::Write, path: "standard output".into(), source }.into()
}
