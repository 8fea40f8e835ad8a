//! Choosing the reader of a file, or of the files of a glob.

use std::path::PathBuf;
use std::sync::Arc;

use cursorx_core::internal::{InputFile, Scan, Stream};
use cursorx_core::{Cursor, Error, Result, Table, Verbs, conjx};

use crate::blocks::BlockScan;
use crate::file::Segment;
use crate::foreign::Foreign;
use crate::format::{check_local, is_pipe};
use crate::ipc::{ArrowFile, StreamScan};
use crate::pipe::Pipe;
use crate::recognise::{ARROW_STREAM_MAGIC, Found, check_is_text, recognise, recognise_start, start_of};
use crate::schemaless::{EsprocFile, SchemalessScan};
use crate::stored::{Encoding, StoredFile};
use crate::text::{TextInput, TextScan};
use crate::{DataFile, Format};

impl DataFile {
    /// A cursor over its rows. Only the start of the file is read now, to learn its fields.
    pub fn cursor(&self) -> Result<Cursor> {
        [&self.path].into_iter().chain(&self.text.rejects).try_for_each(|path| check_local(path))?;
        if let Some(Segment { index, count }) = self.segment.filter(|segment| segment.index >= segment.count) {
            return Err(Error::usage(format!(
                "there is no segment {} of {count}: k runs from 1 to n",
                index.wrapping_add(1)
            )));
        }
        self.text.check()?;
        let paths = if self.path.exists() { Vec::new() } else { self.matches()? };
        if paths.len() > 1 && self.text.rejects.is_some() {
            return Err(Error::usage("a rejects file serves one input file, not a glob"));
        }
        self.open(if paths.is_empty() { std::slice::from_ref(&self.path) } else { &paths })
    }

    /// All its rows, as a table. It is an error if they do not fit the budget.
    pub fn import(&self) -> Result<Table> {
        self.cursor()?.collect()
    }

    /// A cursor over the files at `paths`, in the format that their first bytes show, or else the one stated or named.
    fn open(&self, paths: &[PathBuf]) -> Result<Cursor> {
        let first = Self { path: paths[0].clone(), ..self.clone() };
        let format = self.format.unwrap_or_else(|| Format::of(&first.path));
        if paths.iter().any(|path| Format::of(path) != Format::of(&first.path)) {
            return self.open_each(paths);
        }
        let mut pipe = None;
        if !is_pipe(&first.path) {
            let file = InputFile::open(&self.context, &first.path)?;
            if let Some(found) = recognise(&file)? {
                return if paths.len() == 1 { first.open_binary(file, found) } else { self.open_each(paths) };
            }
        } else if paths.len() > 1 && !matches!(format, Format::Text | Format::JsonLines | Format::Json) {
            return self.open_each(paths);
        } else {
            let opened = Pipe::open(&self.context, &first.path)?;
            match recognise_pipe(&opened, format)?.filter(|_| paths.len() == 1) {
                Some(found) => return first.open_binary_pipe(opened, found),
                None => pipe = Some(opened),
            }
        }
        match format {
            Format::Text | Format::JsonLines => self.open_text(paths, pipe, format),
            Format::Json if self.format.is_some() => self.open_text(paths, pipe, Format::JsonLines),
            // Programs save all sorts of text under these names.
            Format::Json | Format::Xlsx if self.format.is_none() => self.open_text(paths, pipe, Format::Text),
            _ => {
                // Opening it as text names any other format that it is in.
                TextInput::open_from(&self.context, &first.path, pipe, None, &self.text)?;
                Err(Error::bad_file(&first.path, format!("it is not {}, or its start is damaged", format.name())))
            }
        }
    }

    /// Files that bring their own types, one after another.
    fn open_each(&self, paths: &[PathBuf]) -> Result<Cursor> {
        // The segments of a glob are runs of whole files, so that the parts still follow one another.
        let picked = self.segment.unwrap_or(Segment { index: 0, count: 1 }).of(paths.len() as u64);
        let whole = Self { segment: None, ..self.clone() };
        // Opening a small file costs about as much as reading it, so all workers do.
        let numbered = Stream::from_iter(&self.context, Vec::from(paths).into_iter().zip(0..).map(Ok));
        let opened = numbered.map_items(move |(path, at)| {
            let cursor = whole.open(&[path])?;
            if picked.contains(&at) { Ok(cursor) } else { cursor.limit(0) }
        });
        let mut cursors = Vec::new();
        opened.for_each(|cursor| {
            cursors.push(cursor);
            Ok(())
        })?;
        conjx(cursors)
    }

    /// Delimited text or JSON, whose types are guessed for all the files at once.
    fn open_text(&self, paths: &[PathBuf], pipe: Option<Pipe>, named: Format) -> Result<Cursor> {
        self.refuse_sheet()?;
        let is_text_stated =
            self.text.separator.is_some() || self.text.all_text || self.text.for_delimited_text().is_some();
        let format = (self.format.is_some() || named == Format::JsonLines || is_text_stated).then_some(named);
        let first = TextInput::open_from(&self.context, &paths[0], pipe, format, &self.text)?;
        if !first.0.is_json {
            return Cursor::new(&self.context, TextScan::new(self, first, paths)?);
        }
        self.refuse_text_options(Format::JsonLines.name())?;
        #[cfg(not(feature = "json"))]
        return Err(Format::JsonLines.missing_feature(&paths[0]));
        #[cfg(feature = "json")]
        {
            use crate::schemaless::JsonLines;
            let Self { context, text, .. } = self.clone();
            let open = move |path: PathBuf| {
                TextInput::open(&context, &path, Some(Format::JsonLines), &text).map(JsonLines::new)
            };
            Cursor::new(&self.context, SchemalessScan::new(self, JsonLines::new(first), &paths[1..], open)?)
        }
    }

    /// Refuses an option that would be ignored in a file of this `format`.
    fn refuse_text_options(&self, format: &str) -> Result<()> {
        let Some(option) = self.text.for_delimited_text() else { return Ok(()) };
        Err(Error::usage(format!(
            "the option {option} is for delimited text, but {} is {format}: leave it out",
            self.path.display()
        )))
    }

    fn refuse_sheet(&self) -> Result<()> {
        let problem = || format!("the option sheet is for a workbook, and {} is none", self.path.display());
        if self.sheet.is_some() { Err(Error::usage(problem())) } else { Ok(()) }
    }

    /// Only an Arrow stream can be read as it comes. The other formats keep their index at their end.
    fn open_binary_pipe(&self, pipe: Pipe, found: Found) -> Result<Cursor> {
        if !matches!(found, Found::ArrowStream) {
            return self.open_binary(pipe.into_file(&self.context)?, found);
        }
        self.refuse_text_options(Format::Arrow.name())?;
        self.refuse_sheet()?;
        self.foreign(StreamScan::of_pipe(pipe, self)?)
    }

    fn open_zip(&self, file: InputFile) -> Result<Cursor> {
        #[cfg(feature = "xlsx")]
        if let Some(workbook) = crate::xlsx::Workbook::open(&file)? {
            return workbook.cursor(self);
        }
        #[cfg(not(feature = "xlsx"))]
        if Format::of(&self.path) == Format::Xlsx {
            return Err(Format::Xlsx.missing_feature(&self.path));
        }
        check_is_text(&start_of(&file)?, file.path())?;
        Err(Error::bad_file(file.path(), "it is a zip archive"))
    }

    fn open_binary(&self, file: InputFile, found: Found) -> Result<Cursor> {
        if !matches!(found, Found::Zip) {
            self.refuse_text_options("a binary file")?;
            self.refuse_sheet()?;
        }
        match found {
            #[cfg(not(feature = "parquet"))]
            Found::Ours(Format::Ctx) | Found::Parquet => Err(Format::Parquet.missing_feature(&self.path)),
            #[cfg(feature = "parquet")]
            Found::Ours(Format::Ctx) => self.stored(StoredFile::open(file, crate::parquet::CTX_PAGES)?),
            Found::Ours(_) => self.stored(StoredFile::open(file, Encoding::ArrowBuffers)?),
            #[cfg(feature = "parquet")]
            Found::Parquet => Cursor::new(&self.context, crate::parquet::ParquetScan::new(file, self)?),
            Found::ArrowFile => self.foreign(BlockScan::new(Arc::new(ArrowFile::open(file)?), self)?),
            Found::ArrowStream => self.foreign(StreamScan::of_file(file, self)?),
            Found::Zip => self.open_zip(file),
            Found::EsprocBtx => {
                let context = self.context.clone();
                let open = move |path: PathBuf| EsprocFile::open(InputFile::open(&context, &path)?);
                Cursor::new(&self.context, SchemalessScan::new(self, EsprocFile::open(file)?, &[], open)?)
            }
        }
    }

    fn stored(&self, file: StoredFile) -> Result<Cursor> {
        Cursor::new(&self.context, BlockScan::new(Arc::new(file), self)?)
    }

    fn foreign(&self, raw: impl Scan + 'static) -> Result<Cursor> {
        Cursor::new(&self.context, Foreign::new(&self.context, raw)?)
    }
}

/// As [`recognise`], for a `pipe` that is named as a file of this `format`.
fn recognise_pipe(pipe: &Pipe, format: Format) -> Result<Option<Found>> {
    // No text starts with these two bytes, and a writer that failed may have sent no more.
    if pipe.start.starts_with(&ARROW_STREAM_MAGIC[..2]) {
        return Ok(Some(Found::ArrowStream));
    }
    Ok(recognise_start(&pipe.start, &pipe.name)?.or((format == Format::Arrow).then_some(Found::ArrowStream)))
}
