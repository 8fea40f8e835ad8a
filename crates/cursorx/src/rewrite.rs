//! Changing an entity table by merging rows into it.

use cursorx_core::{Cursor, Error, Expr, Join, Misses, Result, SortKey, Verbs, lit};
use cursorx_external::{ExternalVerbs, MergeKind, Strategy, merge, merge_as};
use cursorx_storage::EntityTable;

/// Changes to a ctx by key. Each takes rows in any order, and rewrites the file atomically.
///
/// ```
/// use cursorx::prelude::*;
/// # let folder = tempfile::tempdir()?;
/// # let (job, path) = (Context::builder().build()?, folder.path().join("stock.ctx"));
/// let rows = |rows: &[[i64; 2]]| Table::from_rows(&job, ["Id", "Count"], rows.iter().copied()).map(|table| table.cursor());
/// let stock = job.file(path).create_table(["Id"], ["Id", "Count"], false)?;
/// stock.append(rows(&[[1, 10], [4, 40], [6, 60]])?)?;
/// stock.append_merging(rows(&[[5, 50], [2, 20]])?)?;
/// stock.update(rows(&[[4, 41], [3, 30], [4, 42]])?)?;
/// stock.delete(rows(&[[6, 0], [1, 0], [6, 0]])?)?;
/// assert_eq!(stock.cursor()?.collect()?.to_string(), "Id\tCount\n2\t20\n3\t30\n4\t42\n5\t50");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Rewrite {
    /// Adds `rows` in their places, after any old rows with the same key. It is `append@m` in scripts.
    fn append_merging(&self, rows: Cursor) -> Result<()>;

    /// Puts each of `rows` in the place of the first old row with its key, or adds it. Of several new rows with one key, the last counts.
    fn update(&self, rows: Cursor) -> Result<()>;

    /// Removes every row that has the key of one of `rows`, which need no other fields.
    fn delete(&self, rows: Cursor) -> Result<()>;
}

impl Rewrite for EntityTable {
    fn append_merging(&self, rows: Cursor) -> Result<()> {
        let order = order_of(self)?;
        self.rewrite(|old| merge([old, rows.sortx(order.to_vec())?], order.to_vec()))
    }

    fn update(&self, rows: Cursor) -> Result<()> {
        let order = order_of(self)?;
        let keys = values_of(order);
        let differs_from_next =
            keys.iter().map(|key| key.clone().not_equals(key.clone().offset(1))).reduce(|any, next| any.or(next));
        let is_last = lit(true).offset(1).is_null();
        let latest = rows
            .sortx(order.to_vec())?
            .select(differs_from_next.into_iter().fold(is_last, |last, differs| last.or(differs)))?;
        self.rewrite(|old| merge_as(MergeKind::Union, [latest, old], order.to_vec()))
    }

    fn delete(&self, rows: Cursor) -> Result<()> {
        let keys = values_of(order_of(self)?);
        self.rewrite(|old| old.joinx(rows, Join::on(&keys, &keys)?.misses(Misses::Only), Strategy::KeepOrder))
    }
}

fn order_of(table: &EntityTable) -> Result<&[SortKey]> {
    if table.keys().is_empty() {
        return Err(Error::bad_file(table.path(), "it has no key to merge by"));
    }
    Ok(table.order())
}

fn values_of(order: &[SortKey]) -> Vec<Expr> {
    order.iter().map(|key| key.expr.clone()).collect()
}

#[cfg(test)]
mod tests {
    use crate::prelude::*;

    #[test]
    fn a_descending_table_takes_every_change() -> crate::Result<()> {
        let (job, file) = (Context::builder().build()?, tempfile::NamedTempFile::with_suffix(".ctx").unwrap());
        let rows =
            |rows: &[[i64; 2]]| Table::from_rows(&job, ["k", "v"], rows.iter().copied()).map(|rows| rows.cursor());
        rows(&[[6, 60], [4, 40], [1, 10]])?.export(Destination::new(&file).ordered_by(["-k"])?)?;
        let table = job.file(&file).open_table()?;
        table.append_merging(rows(&[[2, 20], [5, 50]])?)?;
        table.update(rows(&[[4, 41], [3, 30], [4, 42]])?)?;
        table.delete(rows(&[[1, 0], [6, 0]])?)?;
        assert_eq!(table.cursor()?.collect()?.to_string(), "k\tv\n5\t50\n4\t42\n3\t30\n2\t20");
        Ok(())
    }
}
