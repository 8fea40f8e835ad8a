//! Entity tables: keyed, compressed files that grow by appends.

use std::path::Path;

use arrow::datatypes::DataType;
use cursorx_core::internal::{InputFile, nullable_field, schema_of};
use cursorx_core::{Cursor, Error, Flow, Result, SortKey, Value, Verbs, col, lit};

use crate::blocks::Blocks;
use crate::output::{Durability, WriteLock};
use crate::parquet::{CTX_PAGES, CtxWriter};
use crate::recognise::{Found, recognise};
use crate::stored::{Claim, Mode, StoredFile, StoredSink};
use crate::url::check_local;
use crate::{DataFile, Files, Format};

/// A ctx: a Parquet file that is ordered by its keys. It holds no handle, so each call sees the file as it then is.
///
/// ```
/// # use cursorx_core::*;
/// # use cursorx_storage::*;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("stock.ctx");
/// # let job = Context::builder().build()?;
/// let stock = job.file(&path).create_table(["Id"], ["Id", "Count"], false)?;
/// stock.append(Table::from_rows(&job, ["Id", "Count"], [[1, 40], [2, 7]])?.cursor())?;
/// stock.append(Table::from_rows(&job, ["Id", "Count"], [[5, 12]])?.cursor())?;
///
/// assert_eq!(stock.find([2])?.and_then(|row| row.member("Count")), Some(7.into()));
/// assert_eq!(stock.cursor()?.select("Count > 10")?.count()?, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct EntityTable {
    file: DataFile,
    order: Vec<SortKey>,
    keys: Vec<String>,
}

impl DataFile {
    /// Makes an empty ctx with these `fields`, ordered by those that are `keys`. The first rows decide the types.
    ///
    /// A file that exists is an error, unless `overwrite` is set.
    pub fn create_table(
        &self,
        keys: impl IntoIterator<Item = impl Into<String>>,
        fields: impl IntoIterator<Item = impl Into<String>>,
        overwrite: bool,
    ) -> Result<EntityTable> {
        check_local(&self.path)?;
        if !overwrite && self.path.exists() {
            return Err(Error::bad_file(&self.path, "it exists already; create@y replaces it"));
        }
        let fields = schema_of(fields.into_iter().map(|name| nullable_field(name, DataType::Null)));
        if fields.fields().is_empty() {
            return Err(Error::usage("a table needs at least one field"));
        }
        let keys = keys.into_iter().map(|name| SortKey::rising(col(name))).collect();
        let mode = Mode::Create(if overwrite { Claim::Anything } else { Claim::Nothing });
        let no_rows = Cursor::from_batches(&self.context, fields, std::iter::empty())?;
        no_rows.write_to(StoredSink::<CtxWriter>::new(&self.path, keys, mode, Durability::Synced)?)?;
        self.open_table()
    }

    /// The ctx that this file is.
    pub fn open_table(&self) -> Result<EntityTable> {
        check_local(&self.path)?;
        let file = self.context.file(&self.path).format(Format::Ctx);
        let order = snapshot(&file)?.properties().order.clone();
        Ok(EntityTable { file, keys: order.iter().map(|key| key.expr.default_name()).collect(), order })
    }
}

fn snapshot(file: &DataFile) -> Result<StoredFile> {
    let input = InputFile::open(&file.context, &file.path)?;
    match recognise(&input)? {
        Some(Found::Ours(Format::Ctx)) => StoredFile::open(input, CTX_PAGES),
        _ => Err(Error::bad_file(&file.path, "it is not a ctx that cursorx wrote, or its start is damaged")),
    }
}

impl EntityTable {
    /// Its file's name.
    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// The names of its keys.
    pub fn keys(&self) -> &[String] {
        &self.keys
    }

    /// Its keys, each with its direction.
    pub fn order(&self) -> &[SortKey] {
        &self.order
    }

    /// Its file, on which fields and a segment can be picked.
    pub fn file(&self) -> DataFile {
        self.file.clone()
    }

    /// All its rows. A filter on the cursor skips the pages that it rules out.
    pub fn cursor(&self) -> Result<Cursor> {
        self.file.cursor()
    }

    /// Adds `rows`, all or none. They must be in order, start no lower than the last row, and cast to its types without loss.
    pub fn append(&self, rows: Cursor) -> Result<()> {
        rows.write_to(StoredSink::<CtxWriter>::new(self.path(), self.order.clone(), Mode::Append, Durability::Synced)?)
    }

    /// The first row with these values of the leading keys, as a record.
    pub fn find(&self, key: impl IntoIterator<Item = impl Into<Value>>) -> Result<Option<Value>> {
        let values: Vec<Value> = key.into_iter().map(Into::into).collect();
        if !(1..=self.order.len()).contains(&values.len()) {
            let (path, keys) = (self.path().display(), self.order.len());
            return Err(Error::usage(format!("find was given {} values, but {path} has {keys} keys", values.len())));
        }
        let mut equalities = self.order.iter().zip(values).map(|(key, value)| key.expr.clone().equals(lit(value)));
        let found = equalities.try_fold(self.cursor()?, Verbs::select)?.limit(1)?.collect()?;
        Ok(found.row(0))
    }

    /// Replaces its rows by those that `make` derives from them, all at once and with other writers kept waiting.
    ///
    /// The keys and types stay, so the new rows must be in order and cast without loss.
    pub fn rewrite(&self, make: impl FnOnce(Cursor) -> Result<Cursor>) -> Result<()> {
        let lock = WriteLock::take(&self.file.context, self.path())?;
        let old = snapshot(&self.file)?;
        let lock = lock.ok_or_else(|| Error::bad_file(self.path(), "another file took its name"))?;
        make(self.cursor()?)?.write_to(StoredSink::<CtxWriter>::new(
            self.path(),
            Vec::new(),
            Mode::Replace(old, lock),
            Durability::Synced,
        )?)
    }
}
