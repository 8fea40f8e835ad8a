//! What the targets share: a job, some rows and a scratch file.

use std::path::{Path, PathBuf};

use cursorx::{Context, ContextBuilder, MIN_MEMORY, Result, Table, Value, Verbs};
use tempfile::TempDir;

/// A job with the least budget, and one thread so that a find repeats.
pub fn job() -> ContextBuilder {
    Context::builder().memory(MIN_MEMORY).threads(1).seed(0)
}

/// A field of each type, with plain, extreme and null values, in order of `k`.
pub fn sample() -> Result<Table> {
    let rows: [[Value; 3]; 4] = [
        [2.into(), 2.5.into(), "a,é".into()],
        [i64::MIN.into(), f64::NAN.into(), "".into()],
        [i64::MAX.into(), f64::MAX.into(), "2024-02-29".into()],
        [Value::Null, Value::Null, Value::Null],
    ];
    let table = Table::from_rows(&job().build()?, ["i", "f", "s"], rows)?.derive(["~:r", "#:k", "s.split@c():l"])?;
    table.derive(["i>0:b", "decimal(i,2):m", "date(s):d", "datetime(s):w", "time(w):t"])
}

/// Panics unless `read` gives the same rows, or fails, both with the usual batches and with those of `batch_bytes`.
pub fn check_batch_sizes_agree(batch_bytes: usize, read: impl Fn(Context) -> Result<Table>) {
    let read = |bytes| read(job().batch_bytes(bytes).build()?).map(|table| contents(&table));
    match (read(usize::MAX), read(batch_bytes)) {
        (Ok(whole), Ok(cut)) => assert_eq!(whole, cut),
        // Of several faults, either may be met first.
        (Err(_), Err(_)) => {}
        differing => panic!("{differing:?}"),
    }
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
