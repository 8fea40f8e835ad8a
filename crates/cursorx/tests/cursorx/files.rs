//! Passing a random table through a file.

use std::path::Path;

use cursorx::Result;
use cursorx::prelude::*;

/// The extensions of the formats that this build writes and reads.
pub fn formats() -> Vec<&'static str> {
    let optional = [
        (cfg!(feature = "gzip"), "csv.gz"),
        (cfg!(feature = "zstd"), "txt.zst"),
        (cfg!(feature = "parquet"), "ctx"),
        (cfg!(feature = "parquet"), "parquet"),
    ];
    ["csv", "txt", "btx", "arrow"]
        .into_iter()
        .chain(optional.into_iter().filter_map(|(is_built, name)| is_built.then_some(name)))
        .collect()
}

pub fn is_text(format: &str) -> bool {
    format.starts_with("csv") || format.starts_with("txt")
}

/// Reads a random table back, with the types that text does not keep.
pub fn read_back(job: &Context, path: &Path, format: &str) -> Result<Cursor> {
    let declared = [
        FieldSpec::rest(),
        FieldSpec::named("decimal").typed(FieldType::Decimal).format("2"),
        ("text", FieldType::Text).into(),
    ];
    job.file(path).fields(declared.into_iter().filter(|_| is_text(format))).cursor()
}
