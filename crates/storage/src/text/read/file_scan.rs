//! A text file as the start of a plan: its fields, its guessed types, and which of its bytes to read.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use cursorx_core::internal::{Dialect, Pool, Properties, Pushdown, Scan, Stream, rows_per_batch, schema_of};
use cursorx_core::{Error, Expr, Result};
use cursorx_expr::{Needs, Provenance};

use super::batches::{Batches, Column, with_rejects};
use super::careful::rewrite;
use super::chunks::{before_filler, positioned, sequential};
use super::columns::Cells;
use super::guess::{Choice, Evidence, declared_reading};
use super::input::{Sample, TextInput};
use super::layout::Layout;
use super::reading::{NullWords, Reading};
use super::scan::{Index, PADDING, is_regular, unquote};
use super::search::Search;
use super::segments::row_start;
use super::source::{FirstLine, Scanner, Workspace};
use crate::fields::pick;
use crate::{DataFile, FieldType, Selection};

pub(crate) struct TextScan {
    file: DataFile,
    input: Arc<TextInput>,
    layout: Layout,
    /// The bytes that hold all the rows; the end is known only for a plain file.
    rows: Range<u64>,
    /// The bytes to read, if not all.
    parts: Option<Vec<Range<u64>>>,
    row_bytes: usize,
    null_words: NullWords,
    fields: Vec<TextField>,
    /// Unnamed last columns that the sample shows to be empty. They are no fields, but are checked.
    blank_columns: Range<usize>,
    is_tidy: bool,
}

struct TextField {
    name: String,
    column: usize,
    choice: Choice,
    is_declared: bool,
    scale: Option<i8>,
    /// What the choice rests on, for as long as unseen rows could change it.
    evidence: Option<Evidence>,
}

impl TextScan {
    pub fn new(file: DataFile) -> Result<Self> {
        let mut this = Self::of_sample(file)?;
        this.settle_ambiguities()?;
        if let Some(segment) = this.file.segment {
            let plain = this.seekable("segments")?;
            let share = segment.of(this.rows.end - this.rows.start);
            let cut = |offset: u64| row_start(plain, &this.rows, &this.layout, this.rows.start + offset);
            let start = cut(share.start)?;
            let part = start..cut(share.end)?.max(start);
            if part != this.rows {
                this.confirm_guesses()?;
            }
            this.parts = Some(vec![part]);
        }
        Ok(this)
    }

    /// The file as its first rows show it. No more of it is scanned.
    pub fn of_sample(file: DataFile) -> Result<Self> {
        let (input, sample) = TextInput::open(&file.context, &file.path, file.text.encoding.as_deref())?;
        let mut layout = Layout::of(&input, &sample, &file.text, &file.path)?;
        let (text, index) = sample_rows(&sample, &layout);
        let cells = Cells { text: &text, index: &index };

        let width = layout.names.len();
        let is_blank = |column: &usize| {
            layout.names[*column].is_empty() && index.column(&text, *column).all(|cell| cell.is_empty())
        };
        let blank_columns = (0..width).rev().take_while(is_blank).last().unwrap_or(width)..width;
        for (at, name) in layout.names.iter_mut().enumerate().filter(|(_, name)| name.is_empty()) {
            *name = format!("_{}", at + 1);
        }

        let start = (sample.offset + layout.start) as u64;
        let mut this = Self {
            rows: start..input.plain().map_or(Ok(u64::MAX), |plain| end_of_rows(plain, start, &layout.filler()))?,
            parts: None,
            row_bytes: index.consumed.checked_div(index.rows).unwrap_or(sample.text.len()),
            null_words: NullWords { stated: file.text.null_words.as_deref().map(Arc::from) },
            fields: Vec::new(),
            blank_columns,
            is_tidy: true,
            input: Arc::new(input),
            layout,
            file,
        };
        this.file.context.note_row(this.row_bytes);
        this.guess_types(cells, sample.is_everything)?;
        Ok(this)
    }

    /// The places of the fields whose numbers or dates are not spelled as we would write them.
    pub fn fields_in_other_spellings(&self) -> impl Iterator<Item = usize> {
        let is_other = |reading: &Reading| {
            reading.has_decimal_comma() || reading.data_type().is_temporal() && !reading.is_standard()
        };
        let choices = self.fields.iter().map(|field| &field.choice).enumerate();
        choices.filter(move |(_, choice)| choice.is_ambiguous || is_other(&choice.reading)).map(|(at, _)| at)
    }

    /// The file, if it can be read by position, as `what` needs.
    fn seekable(&self, what: &str) -> Result<&cursorx_core::internal::InputFile> {
        let unfit = || {
            Error::bad_file(
                &self.input.name,
                format!("{what} need a plain UTF-8 file, not a pipe or compressed or transcoded text"),
            )
        };
        self.input.plain().ok_or_else(unfit)
    }

    fn guess_types(&mut self, sample: Cells<'_>, is_everything: bool) -> Result<()> {
        let (options, names) = (&self.file.text, &self.layout.names[..self.blank_columns.start]);
        let points: &[u8] = match options.decimal_comma {
            Some(true) => b",",
            None if self.layout.separator == b";" => b".,",
            _ => b".",
        };
        let all = Schema::new(names.iter().map(|name| Field::new(name, DataType::Null, true)).collect::<Vec<_>>());
        for (column, spec) in pick(&self.file.fields, &all)? {
            let declared = spec.and_then(|spec| spec.declared);
            let fixed = spec.map_or(Ok(None), |spec| declared_reading(spec, options.decimal_comma))?;
            let fixed = fixed.or((options.all_text && declared.is_none()).then_some(Reading::Text));
            let mut evidence = fixed.is_none().then(|| Evidence::new(declared, points));
            evidence.iter_mut().for_each(|evidence| observe(evidence, sample, column, &self.null_words));
            let scale = spec
                .filter(|_| declared == Some(FieldType::Decimal))
                .and_then(|spec| spec.format.as_ref()?.parse().ok());
            let choice = Choice::plain(fixed.unwrap_or(Reading::Null));
            self.fields.push(TextField {
                name: names[column].clone(),
                column,
                choice,
                is_declared: declared.is_some(),
                scale,
                evidence,
            });
        }
        self.choose();
        let is_tidy = |field: &TextField| {
            matches!(field.choice.reading, Reading::Text)
                || field.choice.reading.is_standard()
                    && field.evidence.as_ref().is_some_and(|evidence| !evidence.is_untidy)
        };
        self.is_tidy = self.fields.iter().all(is_tidy);
        if is_everything {
            self.fields.iter_mut().for_each(|field| field.evidence = None);
        }
        Ok(())
    }

    /// Text that only looks ambiguous so far would sort and print as text, so it cannot wait for an error.
    fn settle_ambiguities(&mut self) -> Result<()> {
        let open: Vec<_> = (0..self.fields.len())
            .filter(|&at| self.fields[at].evidence.as_ref().is_some_and(Evidence::is_open))
            .collect();
        if !open.is_empty() && !self.input.is_pipe() {
            self.gather_evidence(&open, |evidence| !evidence.is_open())?;
            self.choose();
        }
        for field in &mut self.fields {
            if field.is_declared && field.choice.is_ambiguous {
                return Err(Error::bad_file(&self.input.name, field.choice.text.advice().unwrap_or_default()));
            }
            field.evidence.take_if(|evidence| evidence.is_final());
        }
        Ok(())
    }

    /// Holds the guessed types to the whole file. A segment's own rows would not show that its `NA` is text.
    fn confirm_guesses(&mut self) -> Result<()> {
        let is_guess = |field: &TextField| field.evidence.is_some() && !field.is_declared;
        let mut guessed = Needs::none();
        self.fields.iter().filter(|field| is_guess(field)).for_each(|field| guessed.add(&field.name, Needs::All));
        if !self.fields.iter().any(is_guess) {
            return Ok(());
        }
        // Reading under the guesses is several times as fast as gathering evidence, and mostly they hold.
        let read_all =
            || self.open_parts(&Pushdown::new(&self.file.context, guessed.clone()), None)?.for_each(|_| Ok(()));
        if self.file.text.rejects.is_some() || read_all().is_err() {
            return self.infer(&guessed).map(drop);
        }
        self.fields.iter_mut().filter(|field| is_guess(field)).for_each(|field| field.evidence = None);
        Ok(())
    }

    fn choose(&mut self) {
        let has_commas = self.fields.iter().any(|field| {
            field.evidence.as_ref().map_or(field.choice.reading.has_decimal_comma(), Evidence::needs_comma)
        });
        for field in &mut self.fields {
            if let Some(evidence) = &field.evidence {
                field.choice = evidence.choose(&field.name, field.scale, has_commas);
            }
        }
    }

    /// Scans the whole file, whatever segment is to be read, for evidence on the fields at `places`, or until it `is_enough` for each.
    fn gather_evidence(&mut self, places: &[usize], is_enough: impl Fn(&Evidence) -> bool + Sync) -> Result<()> {
        let _span = tracing::info_span!("settle types", file = %self.input.name.display()).entered();
        let mut all: Vec<Evidence> = places.iter().filter_map(|&at| self.fields[at].evidence.clone()).collect();
        let columns: Vec<_> = places.iter().map(|&at| self.fields[at].column).collect();
        let (start, null_words, parts) = (all.clone(), self.null_words.clone(), Pool::default());
        // Each worker keeps its evidence, since what is ruled out already need not be tried again.
        let examine = move |_: &Scanner, space: &mut Workspace| {
            let observe_all = |own: &mut Vec<Evidence>| {
                own.iter_mut()
                    .zip(&columns)
                    .for_each(|(evidence, &column)| observe(evidence, space.cells(), column, &null_words));
                own.clone()
            };
            Ok(parts.with(|| start.clone(), observe_all))
        };
        self.scan(None, self.file.context.batch_bytes(), true, examine)?.while_wanted(|own| {
            all.iter_mut().zip(&own).for_each(|(all, own)| all.merge(own));
            Ok(!all.iter().all(&is_enough))
        })?;
        for (&at, evidence) in places.iter().zip(all) {
            self.fields[at].evidence = Some(evidence);
        }
        Ok(())
    }

    /// The bytes that may hold the rows whose `key` is selected.
    fn search(&self, key: &Expr, selection: &Selection) -> Result<Vec<Range<u64>>> {
        let (file, fields) = (self.seekable("searches")?, self.properties()?.fields);
        let open = |pushdown: &Pushdown, parts: &[Range<u64>]| self.open_parts(pushdown, Some(parts));
        Search {
            file,
            rows: self.rows.clone(),
            layout: &self.layout,
            key: key.resolve(&fields)?,
            selection,
            open: &open,
        }
        .parts(&fields)
    }

    fn open_parts(&self, pushdown: &Pushdown, parts: Option<&[Range<u64>]>) -> Result<Stream> {
        let rejects = self.file.text.rejects.as_deref();
        // Whether a row is rejected must not depend on which of its fields someone reads.
        let parsed = self
            .fields
            .iter()
            .filter(|field| pushdown.needs.contains(&field.name) || field.is_declared && rejects.is_some());
        let columns = parsed.map(|field| Column {
            name: field.name.clone(),
            index: field.column,
            reading: field.choice.reading.clone(),
            is_guess: field.evidence.is_some()
                && !(field.is_declared
                    && (rejects.is_some() && !matches!(field.choice.reading, Reading::Decimal(..))
                        || self.input.is_pipe())),
            has_only_words: field.evidence.as_ref().is_some_and(Evidence::has_only_words),
            is_wanted: pushdown.needs.contains(&field.name),
        });
        let blanks = self.blank_columns.clone().map(|index| Column {
            name: self.layout.names[index].clone(),
            index,
            reading: Reading::Null,
            is_guess: false,
            has_only_words: false,
            is_wanted: false,
        });
        let schema = pushdown.schema(&self.properties()?.fields);
        let columns = columns.chain(blanks).collect();
        let batches = Batches { columns, schema, null_words: self.null_words.clone(), rejects: rejects.is_some() };
        let parse = move |scanner: &Scanner, space: &mut Workspace| batches.parse(scanner, space);
        with_rejects(self.scan(parts, pushdown.batch_bytes, rejects.is_some(), parse)?, rejects)
    }

    /// What `finish` makes of each chunk of the `parts`, or of all the rows.
    fn scan<T: Send + 'static>(
        &self,
        parts: Option<&[Range<u64>]>,
        batch_bytes: usize,
        keeps_going: bool,
        finish: impl Fn(&Scanner, &mut Workspace) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Stream<T>> {
        let scanner = Scanner::new(&self.input, &self.layout.separator, self.layout.names.len(), keeps_going);
        let step = (rows_per_batch(batch_bytes, self.row_bytes) * self.row_bytes).clamp(1, batch_bytes);
        let first_line = parts
            .and_then(<[_]>::first)
            .map_or(FirstLine::After(self.layout.lines), |part| FirstLine::AtByte(part.start));
        let chunks = match self.input.plain() {
            Some(plain) => {
                let parts = parts.unwrap_or(std::slice::from_ref(&self.rows));
                self.file.context.count_expected(parts.iter().map(|part| part.end - part.start).sum());
                positioned(plain, parts, step, scanner.buffers.clone())
            }
            None => sequential(&self.input, self.rows.start, self.layout.filler(), step, scanner.buffers.clone())?,
        };
        Ok(scanner.scan(chunks, first_line, finish))
    }
}

/// The sample's rows, regular and indexed. What is wrong with the others is reported when they are read.
fn sample_rows(sample: &Sample, layout: &Layout) -> (Vec<u8>, Index) {
    let mut index = Index { width: layout.names.len().max(1), ..Index::default() };
    let (text, padded) = (&sample.text[layout.start..], [&sample.text[layout.start..], &[0; PADDING]].concat());
    let is_regular = is_regular(&padded, &layout.separator, &mut index);
    (if is_regular { padded } else { rewrite(text, &layout.separator, true, 4 << 20, &mut index).text }, index)
}

fn observe(evidence: &mut Evidence, cells: Cells<'_>, column: usize, null_words: &NullWords) {
    for value in cells.index.column(cells.text, column).filter_map(|cell| unquote(&cells.text[cell])) {
        if evidence.is_final() {
            break;
        }
        evidence.observe(&value, null_words);
    }
}

/// Where the file ends, but for last lines that hold only `filler`.
fn end_of_rows(file: &cursorx_core::internal::InputFile, start: u64, filler: &[u8]) -> Result<u64> {
    let (mut end, mut window, mut line_end) = (file.size(), vec![0; 4096], file.size());
    while end > start {
        let from = end.saturating_sub(window.len() as u64).max(start);
        let text = &mut window[..(end - from) as usize];
        file.read_at(text, from)?;
        match before_filler(text, filler) {
            Some(len) => return Ok(if text[len - 1] == b'\n' { from + len as u64 } else { line_end }),
            None => line_end = memchr::memchr(b'\n', text).map_or(line_end, |newline| from + newline as u64 + 1),
        }
        end = from;
    }
    Ok(start)
}

impl Scan for TextScan {
    fn name(&self) -> String {
        self.input.name.display().to_string()
    }

    fn properties(&self) -> Result<Properties> {
        let field = |field: &TextField| {
            let provenance = Provenance { is_guess: field.evidence.is_some(), text: field.choice.text.clone() };
            provenance.mark(Field::new(&field.name, field.choice.reading.data_type(), true))
        };
        Ok(Properties::unordered(schema_of(self.fields.iter().map(field).map(Arc::new))))
    }

    fn open(&self, pushdown: &Pushdown) -> Result<Stream> {
        let found = self.file.search.as_deref().map(|(key, selection)| self.search(key, selection)).transpose()?;
        self.open_parts(pushdown, found.as_deref().or(self.parts.as_deref()))
    }

    fn line_width(&self, dialect: &Dialect) -> Option<usize> {
        let is_whole = self.fields.iter().map(|field| field.column).eq(0..self.layout.names.len());
        let is_as_written = self.is_tidy
            && self.null_words.stated.is_none()
            && self.fields.iter().all(|field| !field.is_declared || matches!(field.choice.reading, Reading::Text));
        (is_whole && is_as_written && !self.fields.is_empty() && self.layout.separator == [dialect.separator])
            .then_some(self.fields.len())
    }

    fn is_restartable(&self) -> bool {
        !self.input.is_pipe()
    }

    fn infer(&mut self, needs: &Needs) -> Result<bool> {
        let is_open = |&at: &usize| self.fields[at].evidence.is_some() && needs.contains(&self.fields[at].name);
        let open: Vec<_> = (0..self.fields.len()).filter(is_open).collect();
        if open.is_empty() || self.input.is_pipe() {
            return Ok(false);
        }
        self.gather_evidence(&open, Evidence::is_final)?;
        self.choose();
        open.into_iter().for_each(|at| self.fields[at].evidence = None);
        Ok(true)
    }

    fn read_as_text(&mut self, name: &str) -> bool {
        let is_open = |field: &&mut TextField| {
            field.name == name && !field.is_declared && !matches!(field.choice.reading, Reading::Text)
        };
        self.fields
            .iter_mut()
            .find(is_open)
            .map(|field| (field.choice, field.evidence) = (Choice::plain(Reading::Text), None))
            .is_some()
    }
}
