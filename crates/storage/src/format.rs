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
}

impl Format {
    /// The format that the extension of `path` picks, under any `.gz` or `.zst`.
    pub fn of(path: &Path) -> Self {
        match extension(path).as_str() {
            "jsonl" | "ndjson" => Self::JsonLines,
            _ => Self::Text,
        }
    }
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
