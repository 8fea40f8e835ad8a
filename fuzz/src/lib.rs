//! The job and the scratch folder that every target runs in.

use std::path::{Path, PathBuf};

use cursorx::{Context, ContextBuilder, MIN_MEMORY, Table};
use tempfile::TempDir;

/// A job with the least budget, and one thread so that a find repeats.
pub fn job() -> ContextBuilder {
    Context::builder().memory(MIN_MEMORY).threads(1).seed(0)
}

/// The types and then the rows, for comparing.
pub fn contents(table: &Table) -> String {
    let types: Vec<_> = table.schema().fields().iter().map(|field| field.data_type()).collect();
    format!("{types:?}\n{table}")
}

/// A file in a folder of its own, which goes when this is dropped.
pub struct Scratch {
    path: PathBuf,
    _folder: TempDir,
}

impl Scratch {
    /// A file called `name` that holds `bytes`.
    pub fn new(name: &str, bytes: &[u8]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        Self { path, _folder: folder }
    }
}

impl AsRef<Path> for Scratch {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}
