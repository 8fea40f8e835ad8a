//! Naming an output, and saying how to write it.

use std::path::{Path, PathBuf};

use cursorx_core::internal::sort_keys;
use cursorx_core::{IntoSortKey, Result, SortKey};

use crate::output::Durability;
use crate::{Compression, Format};

/// An output file and how to write it. A path converts to one with the defaults.
///
/// Text has a header, and is separated by commas if the name ends in `.csv` and otherwise by tabs.
#[derive(Clone, Debug)]
#[must_use]
pub struct Destination {
    pub(crate) path: PathBuf,
    pub(crate) format: Option<Format>,
    pub(crate) header: bool,
    pub(crate) separator: Option<String>,
    pub(crate) encoding: Option<String>,
    pub(crate) bom: bool,
    pub(crate) crlf: bool,
    pub(crate) decimal_comma: bool,
    pub(crate) compression: Option<Compression>,
    pub(crate) sheet: Option<String>,
    pub(crate) append: bool,
    pub(crate) keys: Vec<SortKey>,
    pub(crate) durability: Durability,
}

impl Destination {
    /// The file at `path`; `-` is standard output.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self {
            path: path.as_ref().into(),
            format: None,
            header: true,
            separator: None,
            encoding: None,
            bom: false,
            crlf: false,
            decimal_comma: false,
            compression: None,
            sheet: None,
            append: false,
            keys: Vec::new(),
            durability: Durability::Synced,
        }
    }

    /// Writes `format`, whatever the name. Only delimited text is refused under that of another format, such as `.zip`.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Whether text or a sheet starts with the names. An append does not repeat them.
    pub fn header(self, header: bool) -> Self {
        Self { header, ..self }
    }

    /// What goes between the fields of text.
    pub fn separator(self, separator: impl Into<String>) -> Self {
        Self { separator: Some(separator.into()), ..self }
    }

    /// The encoding of text, such as `GBK`. A character that it lacks is an error.
    pub fn encoding(self, label: impl Into<String>) -> Self {
        Self { encoding: Some(label.into()), ..self }
    }

    /// Whether UTF-8 starts with a byte order mark, by which Excel knows it. UTF-16 always does.
    pub fn bom(self, bom: bool) -> Self {
        Self { bom, ..self }
    }

    /// Whether the rows of delimited text end in a carriage return and a newline.
    pub fn crlf(self, crlf: bool) -> Self {
        Self { crlf, ..self }
    }

    /// Whether the numbers of delimited text have a decimal comma. Between commas they are then quoted.
    pub fn decimal_comma(self, decimal_comma: bool) -> Self {
        Self { decimal_comma, ..self }
    }

    /// Compresses the pages of Parquet, or all of text or JSON. By default the first have Snappy, and the others what
    /// a `.gz` or `.zst` in the name says.
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression: Some(compression), ..self }
    }

    /// The name of a workbook's one sheet. It is then an error to replace a workbook that has other sheets.
    pub fn sheet(self, name: impl Into<String>) -> Self {
        Self { sheet: Some(name.into()), ..self }
    }

    /// Adds to the file if it exists. The fields must be the same; in a btx or ctx they must also cast to its types
    /// without loss, and go on in the order that it records.
    pub fn append(self) -> Self {
        Self { append: true, ..self }
    }

    /// Whether the export waits until the file is on the disk, as it does by default.
    ///
    /// Without that the file is still complete or absent after an error or a kill, but not after a power cut.
    pub fn sync(self, sync: bool) -> Self {
        Self { durability: if sync { Durability::Synced } else { Durability::Cached }, ..self }
    }

    /// Checks that the rows are in this order, and records it in a btx or ctx, which then keeps equal keys in one segment.
    pub fn ordered_by(self, keys: impl IntoIterator<Item = impl IntoSortKey>) -> Result<Self> {
        Ok(Self { keys: sort_keys(keys)?, ..self })
    }
}

impl<P: AsRef<Path>> From<P> for Destination {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}
