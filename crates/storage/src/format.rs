//! File formats, and how a name tells them.

use std::path::Path;

use cursorx_core::{Error, Result};

use crate::codec::Compression;

/// The name that stands for standard input or output.
pub(crate) const STANDARD_STREAM: &str = "-";

/// How rows are laid out in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Delimited text: CSV, tab-separated and the like.
    Text,
    /// One JSON object on each line: `.jsonl`.
    JsonLines,
    /// A bin file, `.btx`: an Arrow IPC file with an index and checksums. esProc's own are read too.
    Btx,
    /// An entity table, `.ctx`: a Parquet file with an index and checksums. It needs the feature `parquet`.
    Ctx,
    /// Plain Parquet: `.parquet`. It needs the feature `parquet`.
    Parquet,
    /// Plain Arrow IPC: `.arrow`. It is written as a file, but to a pipe as a stream.
    Arrow,
}

impl Format {
    /// The format that the extension of `path` picks, under any `.gz` or `.zst`.
    pub fn of(path: &Path) -> Self {
        match extension(path).as_str() {
            "jsonl" | "ndjson" => Self::JsonLines,
            "btx" => Self::Btx,
            "ctx" => Self::Ctx,
            "parquet" => Self::Parquet,
            "arrow" | "feather" => Self::Arrow,
            _ => Self::Text,
        }
    }

    /// What messages call a file of it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::JsonLines => "JSON Lines",
            Self::Btx => "a btx",
            Self::Ctx => "a ctx",
            Self::Parquet => "a Parquet file",
            Self::Arrow => "an Arrow file",
        }
    }

    #[cfg(not(all(feature = "json", feature = "parquet")))]
    pub(crate) fn missing_feature(self, path: &Path) -> Error {
        let feature = if self == Self::JsonLines { "json" } else { "parquet" };
        Error::bad_file(path, format!("{} needs the Cargo feature {feature}", self.name()))
    }
}

/// Whether an input can be read only once, and from its start.
pub(crate) fn is_pipe(path: &Path) -> bool {
    path == STANDARD_STREAM || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// The separator of a text file for which none was given.
pub(crate) fn usual_separator(path: &Path) -> &'static str {
    if extension(path) == "csv" { "," } else { "\t" }
}

/// In lower case, under that of any compression.
fn extension(path: &Path) -> String {
    let inner = if Compression::of(path).is_some() { Path::new(path.file_stem().unwrap_or_default()) } else { path };
    inner.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub(crate) fn check_separator(separator: &str) -> Result<()> {
    if separator.is_empty() || separator.contains(['"', '\r', '\n']) {
        return Err(Error::usage("a separator cannot be empty, or hold a quote or a line break"));
    }
    Ok(())
}
