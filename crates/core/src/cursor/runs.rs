//! Reading one run of adjacent equal keys at a time.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use cursorx_expr::{Expr, IntoExpr, Value};
use parking_lot::Mutex;

use super::{Cursor, Reading};
use crate::batch::conform;
use crate::error::Result;
use crate::fields::exprs;
use crate::order::{BoundKeys, SortKey};
use crate::stream::Task;
use crate::table::Table;

/// Most runs are short, so their end is first looked for in this many rows, and then in twice as many each time.
const FIRST_LOOK: usize = 16;

/// Follows one run.
struct Follower {
    keys: BoundKeys,
    /// The run's key, encoded and as values, from its first row on.
    current: Option<(Vec<u8>, Vec<Value>)>,
}

impl Follower {
    fn new(keys: &[Expr], fields: &Schema) -> Result<Self> {
        let keys = keys.iter().map(|key| Ok(SortKey::rising(key.resolve(fields)?))).collect::<Result<Vec<_>>>()?;
        Ok(Self { keys: BoundKeys::new(&keys, fields)?, current: None })
    }

    fn next(&mut self, reading: &mut Reading) -> Result<Option<RecordBatch>> {
        reading.next_prefix(|batch| {
            let (mut start, mut look) = (0, FIRST_LOOK);
            while start < batch.num_rows() {
                let window = batch.slice(start, look.min(batch.num_rows() - start));
                let columns = self.keys.columns(&window, Task::UNLIMITED)?;
                let keys = self.keys.codec().encode(&columns, window.num_rows())?;
                let first = || {
                    (keys.row(0).bytes().to_vec(), columns.iter().map(|column| Value::from_array(column, 0)).collect())
                };
                let (current, _) = self.current.get_or_insert_with(first);
                if let Some(other) = keys.list().iter().position(|key| key.bytes() != current) {
                    return Ok(start + other);
                }
                (start, look) = (start + keys.len(), 2 * look);
            }
            Ok(start)
        })
    }
}

impl Cursor {
    /// The next run of adjacent rows with equal `keys`; `None` if no rows are left. It is `fetch(;x)` in scripts.
    pub fn fetch_run(&mut self, keys: impl IntoIterator<Item = impl IntoExpr>) -> Result<Option<Table>> {
        let (keys, mut follower) = (exprs(keys)?, None);
        self.fetch_with(|reading, table| match &mut follower {
            Some(follower) if table.rows() > 0 => Follower::next(follower, reading),
            _ => follower.insert(Follower::new(&keys, &reading.input().properties.fields)?).next(reading),
        })
    }

    /// The runs of adjacent rows with equal `keys`, each a batch at a time, so that one may be larger than memory.
    ///
    /// ```
    /// # use cursorx_core::*;
    /// # let job = Context::builder().build()?;
    /// let visits = Table::from_rows(&job, ["User"], [["ann"], ["ann"], ["bob"]])?;
    /// let (mut runs, mut sizes) = (visits.cursor().runs(["User"])?, Vec::new());
    /// while let Some(run) = runs.next_run()? {
    ///     let user = run.key()[0].to_string();
    ///     sizes.push((user, run.map(|batch| Ok(batch?.num_rows())).sum::<Result<usize>>()?));
    /// }
    /// assert_eq!(sizes, [("ann".into(), 2), ("bob".into(), 1)]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn runs(mut self, keys: impl IntoIterator<Item = impl IntoExpr>) -> Result<Runs> {
        let keys = exprs(keys)?;
        self.read(|reading| {
            // A sort has met all its rows by its first batch, and a guess that they disprove can still be mended.
            reading.next_prefix(|_| Ok(0))?;
            reading.forbid_restart();
            Ok(())
        })?;
        let follower = Follower::new(&keys, self.schema())?;
        Ok(Runs { cursor: self, follower })
    }

    /// Gives `visit` each run's key and a cursor over its rows, which is good for that call only. Tells how many runs there were.
    pub fn for_each_run(
        self,
        keys: impl IntoIterator<Item = impl IntoExpr>,
        mut visit: impl FnMut(&[Value], Cursor) -> Result<()>,
    ) -> Result<u64> {
        let runs = self.runs(keys)?;
        let (context, schema) = (runs.cursor.context().clone(), runs.cursor.schema().clone());
        let (runs, mut count) = (Arc::new(Mutex::new(runs)), 0);
        loop {
            let Some((key, first)) = runs.lock().next_run()?.map(|run| (run.key().to_vec(), run.first)) else {
                return Ok(count);
            };
            let shared = runs.clone();
            let rest = std::iter::from_fn(move || shared.lock().next_batch().transpose());
            visit(
                &key,
                Cursor::with_fields(&context, schema.clone(), Box::new(first.into_iter().map(Ok).chain(rest)))?,
            )?;
            count += 1;
        }
    }
}

/// The runs of a cursor. See [`Cursor::runs`].
pub struct Runs {
    cursor: Cursor,
    follower: Follower,
}

/// The batches of one run. Those that are not read are skipped.
pub struct Run<'a> {
    runs: &'a mut Runs,
    first: Option<RecordBatch>,
}

impl Runs {
    /// The next run, or `None` after the last.
    pub fn next_run(&mut self) -> Result<Option<Run<'_>>> {
        while self.follower.current.is_some() && self.next_batch()?.is_some() {}
        self.follower.current = None;
        Ok(self.next_batch()?.map(|first| Run { runs: self, first: Some(first) }))
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let batch = self.cursor.read(|reading| self.follower.next(reading))?.flatten();
        batch.map(|batch| conform(&batch, self.cursor.schema())).transpose()
    }
}

impl Run<'_> {
    /// The value of each key.
    pub fn key(&self) -> &[Value] {
        self.runs.follower.current.as_ref().map_or(&[], |(_, values)| values)
    }
}

impl Iterator for Run<'_> {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.first.take().map(Ok).or_else(|| self.runs.next_batch().transpose())
    }
}
