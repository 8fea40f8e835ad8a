//! Choosing the reader of a file, or of several files of text.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cursorx_core::internal::{InputFile, Plan, Scan};
use cursorx_core::{Cursor, Error, Result};

use crate::blocks::BlockScan;
use crate::file_set::{SharedFileSet, shared};
use crate::foreign::Foreign;
use crate::format::is_pipe;
use crate::input::open_input;
use crate::ipc::{ArrowFile, StreamScan};
use crate::pipe::Pipe;
use crate::recognise::{ARROW_STREAM_MAGIC, Found, check_is_text, recognise, recognise_start, start_of};
use crate::schemaless::{EsprocFile, SchemalessScan};
use crate::stored::{Encoding, StoredFile};
use crate::text::{TextInput, TextScan};
use crate::{DataFile, Format};

impl DataFile {
    /// A cursor over the one file at `path`, in the format that its first bytes show, or else the one stated or named.
    pub(crate) fn open_alone(&self, path: &Path) -> Result<Cursor> {
        let file = Self { path: path.into(), ..self.clone() };
        let format = self.format_of(path);
        let mut pipe = None;
        if is_pipe(path) {
            let opened = Pipe::open(&self.context, path)?;
            match recognise_pipe(&opened, format)? {
                Some(found) => return file.open_binary_pipe(opened, found),
                None => pipe = Some(opened),
            }
        } else {
            let input = open_input(&self.context, path)?;
            if let Some(found) = recognise(&input)? {
                return file.open_binary(input, found);
            }
        }
        if self.text_format_of(path).is_some() {
            return Ok(Plan::of_scan(&self.context, self.open_text(&[file.path], pipe)?)?.into());
        }
        // Opening it as text names any other format that it is in.
        TextInput::open_from(&self.context, path, pipe, None, &self.text)?;
        Err(Error::bad_file(path, format!("it is not {}, or its start is damaged", format.name())))
    }

    /// Whether the files at `paths` are all delimited text or all JSON, going by their names and by the one at `sample`.
    pub(crate) fn are_text(&self, paths: &[PathBuf], sample: usize) -> Result<bool> {
        let sample = &paths[sample];
        Ok(self.text_format_of(sample).is_some()
            && paths.iter().all(|path| Format::of(path) == Format::of(sample))
            && (is_pipe(sample) || recognise(&open_input(&self.context, sample)?)?.is_none()))
    }

    fn format_of(&self, path: &Path) -> Format {
        self.format.unwrap_or_else(|| Format::of(path))
    }

    /// What the file at `path` is taken for if its bytes are text, unless it must be something else.
    fn text_format_of(&self, path: &Path) -> Option<Format> {
        match self.format_of(path) {
            format @ (Format::Text | Format::JsonLines) => Some(format),
            Format::Json if self.format.is_some() => Some(Format::JsonLines),
            // Programs save all sorts of text under these names.
            Format::Json | Format::Xlsx if self.format.is_none() => Some(Format::Text),
            _ => None,
        }
    }

    /// Delimited text or JSON, whose types are guessed for all the files at once. The first may be an open `pipe`.
    pub(crate) fn open_text(&self, paths: &[PathBuf], pipe: Option<Pipe>) -> Result<SharedFileSet> {
        let named = self.text_format_of(&paths[0]).unwrap_or(Format::Text);
        self.refuse_sheet()?;
        let is_text_stated =
            self.text.separator.is_some() || self.text.all_text || self.text.for_delimited_text().is_some();
        let format = (self.format.is_some() || named == Format::JsonLines || is_text_stated).then_some(named);
        let first = TextInput::open_from(&self.context, &paths[0], pipe, format, &self.text)?;
        if !first.0.is_json {
            return Ok(shared(TextScan::new(self, first, paths)?));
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
            Ok(shared(SchemalessScan::new(self, JsonLines::new(first), &paths[1..], open)?))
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
                let open = move |path: PathBuf| EsprocFile::open(open_input(&context, &path)?);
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
