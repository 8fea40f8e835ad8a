//! File formats, and how a name tells them.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::str::FromStr;

use cursorx_core::{Error, Result};

use crate::codec::Compression;
use crate::url::is_url;

/// The name that stands for standard input or output.
pub(crate) const STANDARD_STREAM: &str = "-";

/// Extensions that promise what we do not write. Text under such a name would only fail in the next tool.
const OTHER_FORMATS: &str = "7z accdb arrows avro br bson bz2 db dbf ddb docx dta duckdb gzip h5 hdf5 htm html ipc \
    lz lz4 lzma lzo mdb msgpack npy npz ods orc parq pdf pickle pkl pq rar rdata rds sas7bdat sav snappy sqlite sqlite3 \
    sz tar tbz2 tgz txz xls xlsb xlsm xml xz yaml yml z zip zstd";

/// No page is larger, and a page is the size that the files in `/sys` state.
const MAX_NOMINAL_SIZE: u64 = 64 << 10;

/// How rows are laid out in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Delimited text: CSV, tab-separated and the like.
    Text,
    /// One JSON object on each line: `.jsonl`. An array of objects is read too.
    JsonLines,
    /// A JSON array of objects: `.json`. JSON Lines are read too.
    Json,
    /// A bin file, `.btx`: an Arrow IPC file with an index and checksums. esProc's own are read too.
    Btx,
    /// An entity table, `.ctx`: a Parquet file with an index and checksums. It needs the feature `parquet`.
    Ctx,
    /// Plain Parquet: `.parquet`. It needs the feature `parquet`.
    Parquet,
    /// Plain Arrow IPC: `.arrow`. It is written as a file, but to a pipe as a stream.
    Arrow,
    /// A sheet of an Excel workbook: `.xlsx`. It needs the feature `xlsx`.
    Xlsx,
}

impl Format {
    /// The format that the extension of `path` picks, under any `.gz` or `.zst`.
    pub fn of(path: &Path) -> Self {
        Self::of_extension(&extension(path))
    }

    fn of_extension(extension: &str) -> Self {
        match extension {
            "jsonl" | "ndjson" => Self::JsonLines,
            "json" => Self::Json,
            "btx" => Self::Btx,
            "ctx" => Self::Ctx,
            "parquet" => Self::Parquet,
            "arrow" | "feather" => Self::Arrow,
            "xlsx" => Self::Xlsx,
            _ => Self::Text,
        }
    }

    /// What messages call a file of it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::JsonLines => "JSON Lines",
            Self::Json => "a JSON array",
            Self::Btx => "a btx",
            Self::Ctx => "a ctx",
            Self::Parquet => "a Parquet file",
            Self::Arrow => "an Arrow file",
            Self::Xlsx => "a workbook",
        }
    }

    #[cfg(not(all(feature = "json", feature = "parquet", feature = "xlsx")))]
    pub(crate) fn missing_feature(self, path: &Path) -> Error {
        let feature = match self {
            Self::JsonLines | Self::Json => "json",
            Self::Xlsx => "xlsx",
            _ => "parquet",
        };
        Error::bad_file(path, format!("{} needs the Cargo feature {feature}", self.name()))
    }
}

impl FromStr for Format {
    type Err = Error;

    /// The format with this extension; delimited text is `text`.
    fn from_str(name: &str) -> Result<Self> {
        match Self::of_extension(name) {
            Self::Text if name != "text" => Err(Error::usage(format!(
                "unknown format {name:?}: the formats are text, json, jsonl, btx, ctx, parquet, arrow and xlsx"
            ))),
            format => Ok(format),
        }
    }
}

/// Whether an input can be read only once, and from its start.
pub(crate) fn is_pipe(path: &Path) -> bool {
    let is_stream = |found: Metadata| if found.is_file() { is_generated(path, &found) } else { !found.is_dir() };
    path == STANDARD_STREAM || !is_url(path) && path.metadata().is_ok_and(is_stream)
}

/// Whether a file is made up as it is read, like those in `/proc`, so that its stated size means nothing.
fn is_generated(path: &Path, stated: &Metadata) -> bool {
    let has_other_size = || -> io::Result<bool> {
        let file = File::open(path)?;
        let found = io::copy(&mut (&file).take(stated.len() + 1), &mut io::sink())?;
        // An ordinary file that has just been written to states its new size.
        Ok(found != stated.len() && file.metadata()?.len() == stated.len())
    };
    stated.blocks() == 0 && stated.len() <= MAX_NOMINAL_SIZE && has_other_size().unwrap_or(false)
}

/// Refuses to write delimited text under the name of another format.
pub(crate) fn check_text_name(path: &Path) -> Result<()> {
    let extension = extension(path);
    if OTHER_FORMATS.split(' ').any(|other| other == extension) {
        return Err(Error::usage(format!(
            "cannot write {}: cursorx writes no .{extension} files; \
             use .csv, .txt, .json or .jsonl (also with .gz or .zst), .btx, .ctx, .parquet, .arrow or .xlsx",
            path.display()
        )));
    }
    Ok(())
}

/// The separator of a text file for which none was given.
pub(crate) fn usual_separator(path: &Path) -> &'static str {
    if extension(path) == "csv" { "," } else { "\t" }
}

/// In lower case, under that of any compression.
pub(crate) fn extension(path: &Path) -> String {
    let inner = if Compression::of(path).is_some() { Path::new(path.file_stem().unwrap_or_default()) } else { path };
    inner.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
