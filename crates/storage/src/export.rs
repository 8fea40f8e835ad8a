//! Choosing the writer of a destination.

use cursorx_core::internal::{Commit, Dialect, Input, Sink, Stream};
use cursorx_core::{Error, Flow, Result};

use crate::btx::BtxWriter;
use crate::codec::Compression;
use crate::format::check_text_name;
use crate::ipc::ArrowSink;
use crate::stored::{Claim, Mode, StoredSink};
use crate::text::TextSink;
use crate::url::{check_writable, is_url};
use crate::{Destination, Format};

impl Destination {
    /// It as the engine sees it.
    pub fn into_sink(self) -> Result<impl Sink> {
        check_writable(&self.path)?;
        if self.append && is_url(&self.path) {
            return Err(Error::usage("nothing can be appended to a file in a store: write another one in its folder"));
        }
        let format = self.format.unwrap_or_else(|| Format::of(&self.path));
        if format == Format::Text {
            check_text_name(&self.path)?;
        }
        let is_text = matches!(format, Format::Text | Format::JsonLines | Format::Json);
        let is_stored = matches!(format, Format::Btx | Format::Ctx);
        let refuse =
            |problem: &str| Err(Error::usage(format!("{} is {}, which {problem}", self.path.display(), format.name())));
        if format != Format::Text && (self.bom || self.crlf || self.decimal_comma) {
            return refuse("takes none of bom, crlf and decimal: they are for delimited text");
        } else if !is_stored && !self.keys.is_empty() {
            return refuse("records no order: only a btx or ctx takes keys");
        } else if format != Format::Xlsx && self.sheet.is_some() {
            return refuse("has no sheets: only a workbook takes sheet");
        } else if !is_text && format != Format::Parquet && self.compression.is_some() {
            return refuse("takes no compression: that is for Parquet, text and JSON");
        } else if format == Format::Json && self.append {
            return refuse("cannot be appended to: JSON Lines can");
        } else if !is_stored && !is_text && self.append {
            return refuse("cannot be appended to: a btx or ctx can");
        } else if !is_text && Compression::of(&self.path).is_some() {
            return refuse("is not compressed as a whole: leave out the .gz or .zst");
        }
        let mode = if self.append { Mode::Append } else { Mode::Create(Claim::Anything) };
        Ok(AnySink(match format {
            Format::Text | Format::JsonLines | Format::Json => Box::new(TextSink::new(self, format)?),
            Format::Btx => Box::new(StoredSink::<BtxWriter>::new(&self.path, self.keys, mode, self.durability)?),
            Format::Arrow => Box::new(ArrowSink(self)),
            #[cfg(feature = "parquet")]
            Format::Ctx => {
                Box::new(StoredSink::<crate::parquet::CtxWriter>::new(&self.path, self.keys, mode, self.durability)?)
            }
            #[cfg(feature = "parquet")]
            Format::Parquet => Box::new(crate::parquet::ParquetSink(self)),
            #[cfg(not(feature = "parquet"))]
            Format::Ctx | Format::Parquet => return Err(format.missing_feature(&self.path)),
            #[cfg(feature = "xlsx")]
            Format::Xlsx => Box::new(crate::xlsx::SheetSink(self)),
            #[cfg(not(feature = "xlsx"))]
            Format::Xlsx => return Err(format.missing_feature(&self.path)),
        }))
    }
}

struct AnySink(Box<dyn Sink>);

impl Sink for AnySink {
    fn dialect(&self) -> Option<Dialect> {
        self.0.dialect()
    }

    fn open(&self, input: Input) -> Result<Stream<Commit>> {
        self.0.open(input)
    }

    fn can_undo(&self) -> bool {
        self.0.can_undo()
    }
}

/// Writing cursors, tables and channels to files.
pub trait Export: Flow {
    /// Writes all the rows. The file appears only once it is complete, so it may be one of the inputs.
    fn export(self, to: impl Into<Destination>) -> Result<Self::Outcome<()>> {
        self.write_to(to.into().into_sink()?)
    }
}

impl<F: Flow> Export for F {}
