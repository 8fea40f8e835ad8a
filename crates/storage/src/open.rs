//! Choosing the reader of one file.

use std::sync::Arc;

use cursorx_core::internal::{InputFile, Scan};
use cursorx_core::{Cursor, Error, IoOperation, Result};

use crate::blocks::BlockScan;
use crate::foreign::Foreign;
use crate::format::{STANDARD_STREAM, is_pipe};
use crate::ipc::{ArrowFile, StreamScan};
use crate::loose::{EsprocFile, LooseScan};
use crate::recognise::{ARROW_STREAM_MAGIC, Found, recognise};
use crate::stored::StoredFile;
use crate::system::Blocking;
use crate::text::TextScan;
use crate::{DataFile, Format};

impl DataFile {
    /// A cursor over this one file, in the format that its first bytes show, or else the one stated or named.
    pub(crate) fn open(self) -> Result<Cursor> {
        let format = self.format.unwrap_or_else(|| Format::of(&self.path));
        if !is_pipe(&self.path) {
            let file = InputFile::open(&self.context, &self.path)?;
            if let Some(found) = recognise(&file)? {
                return self.open_binary(file, found);
            }
        } else if format == Format::Arrow || self.is_arrow_on_stdin()? {
            return self.foreign(StreamScan::new(None, &self)?);
        }
        match format {
            Format::Text => Cursor::new(&self.context.clone(), TextScan::new(self)?),
            #[cfg(feature = "json")]
            Format::JsonLines => {
                Cursor::new(&self.context, LooseScan::new(crate::loose::JsonLines::open(&self)?, &self)?)
            }
            #[cfg(not(feature = "json"))]
            Format::JsonLines => Err(format.missing_feature(&self.path)),
            _ if is_pipe(&self.path) => {
                Err(Error::bad_file(&self.path, format!("{} cannot be read from a pipe", format.name())))
            }
            _ => Err(Error::bad_file(&self.path, format!("it is not {}, or its start is damaged", format.name()))),
        }
    }

    fn open_binary(&self, file: InputFile, found: Found) -> Result<Cursor> {
        match found {
            #[cfg(not(feature = "parquet"))]
            Found::Ours(Format::Ctx) | Found::Parquet => Err(Format::Parquet.missing_feature(&self.path)),
            Found::Ours(format) => {
                Cursor::new(&self.context, BlockScan::new(Arc::new(StoredFile::open(file, format)?), self)?)
            }
            #[cfg(feature = "parquet")]
            Found::Parquet => Cursor::new(&self.context, crate::parquet::ParquetScan::new(file, self)?),
            Found::ArrowFile => self.foreign(BlockScan::new(Arc::new(ArrowFile::open(file)?), self)?),
            Found::ArrowStream => self.foreign(StreamScan::new(Some(file), self)?),
            Found::EsprocBtx => Cursor::new(&self.context, LooseScan::new(EsprocFile::open(file)?, self)?),
        }
    }

    fn foreign(&self, raw: impl Scan + 'static) -> Result<Cursor> {
        Cursor::new(&self.context, Foreign::new(&self.context, raw)?)
    }

    fn is_arrow_on_stdin(&self) -> Result<bool> {
        // No text starts with these two bytes, and a writer that failed may have sent no more.
        let peek = || Blocking(std::io::stdin()).starts_with(&ARROW_STREAM_MAGIC[..2]);
        Ok(*self.path == *STANDARD_STREAM && self.context.io(IoOperation::Read, "standard input".as_ref(), peek)?)
    }
}
