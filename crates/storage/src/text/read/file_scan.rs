//! Files of text as the start of a plan: one table, with one guess at its types.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use cursorx_core::internal::{Dialect, Pool, Properties, Pushdown, Scan, Stream, schema_of};
use cursorx_core::{Error, Result};
use cursorx_expr::Needs;
use cursorx_expr::infer::{NullWords, Reading, TextEvidence};

use super::batches::{Batches, ParsedField, with_rejects};
use super::columns::Cells;
use super::fields::{TextField, choose, observe};
use super::input::{Sample, TextInput};
use super::search::Search;
use super::source::{Scanner, Workspace};
use super::splitter::{Spacing, Syntax};
use super::text_file::TextFile;
use crate::fields::differing_fields;
use crate::file_set::FileSet;
use crate::{DataFile, Format};

pub(crate) struct TextScan {
    request: DataFile,
    files: Vec<TextFile>,
    /// The files to read, and of a single one the bytes, if not all.
    picked: Range<usize>,
    part: Option<Range<u64>>,
    fields: Vec<TextField>,
    null_words: NullWords,
}

impl TextScan {
    /// The table of the files at `paths`, of which the `first` is open.
    pub fn new(request: &DataFile, first: (TextInput, Sample), paths: &[PathBuf]) -> Result<Self> {
        let mut this = Self::of_samples(request, first, paths)?;
        this.resolve_ambiguities()?;
        let Some(segment) = request.segment.filter(|segment| segment.count > 1) else { return Ok(this) };
        if let [file] = &this.files[..] {
            this.part = Some(file.part(segment)?);
        } else {
            // The segments of a glob are runs of whole files, so that the parts still follow one another.
            let share = segment.of(paths.len() as u64);
            this.picked = share.start as usize..share.end as usize;
        }
        // A segment's own rows would not show that its `NA` is text.
        let guessed = this.places(|field| field.is_guess && !field.is_declared);
        this.make_certain(&guessed).map(|()| this)
    }

    /// The table as the first rows of its files show it. No more of them is scanned.
    pub fn of_samples(request: &DataFile, (input, sample): (TextInput, Sample), paths: &[PathBuf]) -> Result<Self> {
        let (first, rows) = TextFile::new(input, &sample, &paths[0], &request.text)?;
        let mut this = Self {
            request: request.clone(),
            files: Vec::new(),
            picked: 0..paths.len(),
            part: None,
            fields: Vec::new(),
            null_words: NullWords { stated: request.text.null_words.as_deref().map(Arc::from) },
        };
        let examine = {
            let (request, null_words) = (request.clone(), this.null_words.clone());
            move |file: &TextFile, cells: Cells<'_>| -> Result<Vec<TextField>> {
                let mut fields = TextField::all_of(file, &request)?;
                let columns = file.columns();
                for TextField { name, evidence, .. } in &mut fields {
                    evidence.iter_mut().for_each(|evidence| observe(evidence, cells, columns[&name[..]], &null_words));
                }
                Ok(fields)
            }
        };
        this.fields = examine(&first, rows.cells())?;
        this.files.push(first);
        let mut is_everything = rows.is_everything;
        // Opening a small file costs about as much as reading it, so all workers do.
        let shared = request.clone();
        let others =
            Stream::from_iter(&request.context, Vec::from(&paths[1..]).into_iter().map(Ok)).map_items(move |path| {
                let (input, sample) = TextInput::open(&shared.context, &path, Some(Format::Text), &shared.text)?;
                let (file, rows) = TextFile::new(input, &sample, &path, &shared.text)?;
                Ok((examine(&file, rows.cells())?, file, rows.is_everything))
            });
        others.for_each(|(fields, file, is_all_seen)| {
            is_everything &= is_all_seen;
            this.add(file, fields)
        })?;
        this.choose();
        for field in &mut this.fields {
            field.is_guess &= !is_everything && !field.evidence.as_ref().is_some_and(TextEvidence::is_final);
        }
        Ok(this)
    }

    /// Adds a further file, whose `fields` are matched by name.
    fn add(&mut self, file: TextFile, fields: Vec<TextField>) -> Result<()> {
        let differ = |odd: &str| {
            let [first, other] = [&self.files[0], &file].map(|file| file.input.name.display());
            differing_fields(first, other, odd)
        };
        let may_be_absent = |field: &TextField| field.is_unnamed || self.request.union;
        let mut others: std::collections::HashMap<_, _> = fields.iter().map(|field| (&field.name, field)).collect();
        for field in &mut self.fields {
            match others.remove(&field.name) {
                Some(other) => field.evidence.iter_mut().zip(&other.evidence).for_each(|(own, other)| own.merge(other)),
                None if may_be_absent(field) => {}
                None => return Err(differ(&field.name)),
            }
        }
        for other in fields.iter().filter(|field| others.contains_key(&field.name)) {
            self.fields.push(may_be_absent(other).then(|| other.clone()).ok_or_else(|| differ(&other.name))?);
        }
        self.files.push(file);
        Ok(())
    }

    /// The places of the fields whose numbers or dates are not spelled as we would write them with this decimal mark.
    pub fn fields_in_other_spellings(&self, mark: u8) -> impl Iterator<Item = usize> {
        let is_other = move |field: &&TextField| {
            let reading = &field.choice.reading;
            field.choice.is_ambiguous
                || field.evidence.as_ref().and_then(TextEvidence::sure_mark).is_some_and(|own| own != mark)
                    && !field.is_text()
                || reading.decimal_mark() == Some(b',') && mark != b','
                || reading.data_type().is_temporal() && !reading.is_standard()
        };
        self.fields.iter().enumerate().filter(move |(_, field)| is_other(field)).map(|(at, _)| at)
    }

    /// Whether each file quotes and spaces its fields as we do, whatever its separator.
    pub fn has_standard_syntax(&self) -> bool {
        let mut syntaxes = self.files.iter().map(|file| &file.layout.syntax);
        syntaxes.all(|syntax| syntax.has_standard_quotes() && syntax.spacing == Spacing::None)
    }

    fn places(&self, is_wanted: impl Fn(&TextField) -> bool) -> Vec<usize> {
        (0..self.fields.len()).filter(|&at| is_wanted(&self.fields[at])).collect()
    }

    fn separator(&self) -> u8 {
        self.files[0].layout.syntax.separator[0]
    }

    fn choose(&mut self) {
        let separator = self.separator();
        choose(&mut self.fields, separator, self.request.text.all_text);
    }

    /// Text that only looks ambiguous so far would print as text, so it cannot wait for an error.
    fn resolve_ambiguities(&mut self) -> Result<()> {
        let separator = self.separator();
        let is_open = move |evidence: &TextEvidence| evidence.is_open(separator);
        let open = self.places(|field| field.is_guess && field.evidence.as_ref().is_some_and(is_open));
        if !open.is_empty() && self.is_restartable() {
            self.gather_evidence(&open, |evidence| !is_open(evidence))?;
        }
        match self.fields.iter().find(|field| field.is_declared && field.choice.is_ambiguous) {
            Some(field) => {
                Err(Error::bad_file(&self.files[0].input.name, field.choice.text.advice().unwrap_or_default()))
            }
            None => Ok(()),
        }
    }

    /// Holds the fields at `places` to every row of every file.
    fn make_certain(&mut self, places: &[usize]) -> Result<()> {
        // Reading under the guesses is several times as fast as gathering evidence, and mostly they hold. But text takes
        // any value, so only evidence shows what it looks like.
        let (texts, typed): (Vec<usize>, Vec<usize>) = places.iter().partition(|&&at| self.fields[at].is_text());
        let mut needs = Needs::none();
        typed.iter().for_each(|&at| needs.add(&self.fields[at].name, Needs::All));
        let wanted = Pushdown::new(&self.request.context, needs);
        let read_all = || self.chain(&self.files, |file| self.open_file(file, &wanted, None))?.for_each(|_| Ok(()));
        let all_hold = typed.is_empty() || self.request.text.rejects.is_none() && read_all().is_ok();
        self.gather_evidence(if all_hold { &texts } else { places }, |_| false)?;
        places.iter().for_each(|&at| self.fields[at].is_guess = false);
        Ok(())
    }

    /// Scans all the files for evidence on the fields at `places`, or until it `is_enough` for each, and chooses again.
    fn gather_evidence(&mut self, places: &[usize], is_enough: impl Fn(&TextEvidence) -> bool + Sync) -> Result<()> {
        let mut all: Vec<_> = places.iter().filter_map(|&at| Some(self.fields[at].evidence.as_ref()?.fork())).collect();
        if all.is_empty() {
            return Ok(());
        }
        let _span = tracing::info_span!("infer types", file = %self.name()).entered();
        let unseen = Arc::new(all.clone());
        // What one chunk has ruled out need not be tried on the next.
        let narrowed = Arc::new(Pool::default());
        let examine_file = |file: &TextFile| {
            let by_name = file.columns();
            let columns: Vec<_> = places.iter().map(|&at| by_name.get(&self.fields[at].name[..]).copied()).collect();
            let (unseen, narrowed, null_words) = (unseen.clone(), narrowed.clone(), self.null_words.clone());
            file.scan(None, self.request.context.batch_bytes(), true, move |_: &Scanner, space: &mut Workspace| {
                let mut found: Vec<TextEvidence> = narrowed.take().unwrap_or_else(|| unseen.to_vec());
                for (evidence, column) in found.iter_mut().zip(&columns) {
                    column.inspect(|&column| observe(evidence, space.cells(), column, &null_words));
                }
                narrowed.put(found.iter().map(TextEvidence::fork).collect());
                Ok(found)
            })
        };
        self.chain(&self.files, examine_file)?.while_wanted(|found| {
            all.iter_mut().zip(&found).for_each(|(all, found)| all.merge(found));
            Ok(!all.iter().all(&is_enough))
        })?;
        places.iter().zip(all).for_each(|(&at, evidence)| self.fields[at].evidence = Some(evidence));
        self.choose();
        Ok(())
    }

    /// The streams of `files`, one after another.
    fn chain<T: Send + 'static>(
        &self,
        files: &[TextFile],
        open: impl Fn(&TextFile) -> Result<Stream<T>>,
    ) -> Result<Stream<T>> {
        let context = &self.request.context;
        match files {
            [] => Ok(Stream::from_iter(context, None)),
            [file] => open(file),
            _ => Ok(Stream::chain(context, files.iter().map(open).collect::<Result<Vec<_>>>()?, 2 * context.threads())),
        }
    }

    /// The bytes of `file` to read, if not all.
    fn parts(&self, file: &TextFile) -> Result<Option<Vec<Range<u64>>>> {
        let Some((key, selection)) = self.request.search.as_deref() else {
            return Ok(self.part.clone().map(|part| vec![part]));
        };
        let fields = self.properties()?.fields;
        let search = Search {
            file: file.input.seekable("searches")?,
            rows: file.rows.clone(),
            layout: &file.layout,
            key: key.resolve(&fields)?,
            selection,
            open: &|wanted, parts| self.open_file(file, wanted, Some(parts)),
        };
        search.parts(&fields).map(Some)
    }

    fn open_file(&self, file: &TextFile, wanted: &Pushdown, parts: Option<&[Range<u64>]>) -> Result<Stream> {
        let rejects = self.request.text.rejects.as_deref();
        let columns = file.columns();
        // Whether a row is rejected must not depend on which of its fields someone reads.
        let is_parsed =
            |field: &&TextField| wanted.needs.contains(&field.name) || field.is_declared && rejects.is_some();
        let parsed = |field: &TextField| {
            let may_widen =
                matches!(field.choice.reading, Reading::Decimal(..) | Reading::DateTime(..) | Reading::Time(..));
            let is_final = field.is_declared && (rejects.is_some() && !may_widen || file.input.is_pipe());
            ParsedField {
                name: field.name.clone(),
                column: columns.get(&field.name[..]).copied(),
                reading: field.choice.reading.clone(),
                is_guess: field.is_guess && !is_final,
                has_only_placeholders: field.is_guess
                    && field.evidence.as_ref().is_some_and(TextEvidence::has_only_placeholders),
                is_wanted: wanted.needs.contains(&field.name) && !field.is_blank(),
            }
        };
        let batches = Batches {
            fields: self.fields.iter().filter(is_parsed).map(parsed).collect(),
            schema: wanted.schema(&self.properties()?.fields),
            null_words: self.null_words.clone(),
            rejects: rejects.is_some(),
        };
        let parse = move |scanner: &Scanner, space: &mut Workspace| batches.parse(scanner, space);
        with_rejects(file.scan(parts, wanted.batch_bytes, rejects.is_some(), parse)?, rejects)
    }
}

impl FileSet for TextScan {
    fn open_one(&self, index: usize, wanted: &Pushdown) -> Result<Stream> {
        let file = &self.files[index];
        self.open_file(file, wanted, self.parts(file)?.as_deref())
    }
}

impl Scan for TextScan {
    fn name(&self) -> String {
        match &self.files[..] {
            [file] => file.input.name.display().to_string(),
            _ => self.request.path.display().to_string(),
        }
    }

    fn properties(&self) -> Result<Properties> {
        let fields = self.fields.iter().filter(|field| !field.is_blank());
        Ok(Properties::unordered(schema_of(fields.map(TextField::to_arrow))))
    }

    fn open(&self, wanted: &Pushdown) -> Result<Stream> {
        self.chain(&self.files[self.picked.clone()], |file| self.open_file(file, wanted, self.parts(file)?.as_deref()))
    }

    fn line_width(&self, dialect: &Dialect) -> Option<usize> {
        let syntax = Syntax::standard(&[dialect.separator]);
        let names = || self.fields.iter().map(|field| &field.name);
        let is_as_written = |file: &TextFile| file.layout.syntax == syntax && names().eq(&file.layout.names);
        let is_tidy =
            self.null_words.stated.is_none() && self.fields.iter().all(|field| field.is_tidy() && !field.is_blank());
        (is_tidy && !self.fields.is_empty() && self.files.iter().all(is_as_written)).then_some(self.fields.len())
    }

    fn is_restartable(&self) -> bool {
        !self.files.iter().any(|file| file.input.is_pipe())
    }

    fn infer(&mut self, needs: &Needs) -> Result<bool> {
        let open = self.places(|field| field.is_guess && needs.contains(&field.name));
        if open.is_empty() || !self.is_restartable() {
            return Ok(false);
        }
        self.make_certain(&open).map(|()| true)
    }

    fn read_as_text(&mut self, name: &str) -> bool {
        let is_open = |field: &&mut TextField| field.name == name && !field.is_declared && !field.is_text();
        let Some(field) = self.fields.iter_mut().find(is_open) else { return false };
        // Whole numbers are codes like the other input's. Fractions and dates get no order by becoming text.
        let evidence = field.evidence.take().filter(|_| !matches!(field.choice.reading, Reading::Int(_)));
        let text = evidence.map(|evidence| evidence.text_kind(name)).unwrap_or_default();
        field.choice = text.into();
        field.is_guess = false;
        true
    }
}
