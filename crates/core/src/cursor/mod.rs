//! The cursor: a plan until it is first read, then a position in its rows.

mod foreign;
mod reading;
mod runs;
mod whole;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use cursorx_expr::Needs;

pub use self::foreign::Batches;
pub(crate) use self::foreign::MapBatches;
use self::reading::Reading;
pub use self::runs::{Run, Runs};
use crate::engine::{Demand, Dialect, Origin, Plan, Shape, Target, Verb};
use crate::table::TableBuilder;
use crate::{Context, Flow, Result, Table};

/// Rows that are read once, forwards, on all of the job's threads and within its budget.
///
/// Nothing is read until rows are asked for. Verbs may be added at any time, also after some rows
/// were fetched. After its end, an error or [`close`](Self::close), it has no more rows. No thread
/// runs between calls, so it can be dropped or sent to another thread at any point.
#[must_use = "a cursor does nothing until it is read"]
pub struct Cursor(State);

enum State {
    Planned(Plan),
    Reading(Box<Reading>),
}

impl Cursor {
    /// A cursor over the rows of `origin`.
    pub fn new(context: &Context, origin: impl Origin + 'static) -> Result<Self> {
        Plan::new(context, origin).map(Self::from)
    }

    /// The job it belongs to.
    pub fn context(&self) -> &Context {
        match &self.0 {
            State::Planned(plan) => plan.context(),
            State::Reading(reading) => &reading.context,
        }
    }

    fn shape(&self) -> &Shape {
        match &self.0 {
            State::Planned(plan) => plan.shape(),
            State::Reading(reading) => &reading.shape,
        }
    }

    /// Its fields. Types that were guessed from text may still widen until rows have been handed over.
    pub fn schema(&self) -> &SchemaRef {
        &self.shape().fields
    }

    /// Its steps from last to first, each with the fields that are read from it and its known order.
    ///
    /// With a `dialect`, it is the plan of an export to text of that kind.
    pub fn explain(&self, dialect: Option<&Dialect>) -> String {
        match &self.0 {
            State::Planned(plan) => plan.explain(&plan.export_demand(dialect)),
            State::Reading(reading) => format!("the rest of {}\n", reading.name),
        }
    }

    /// A plan of the rows that are left.
    pub fn into_plan(self) -> Result<Plan> {
        match self.0 {
            State::Planned(plan) => Ok(plan),
            State::Reading(reading) => reading.into_plan(),
        }
    }

    /// Moves the cursor out, and leaves one with the same fields and no rows.
    pub fn take(&mut self) -> Self {
        let ended = Reading::ended(self.context(), self.shape());
        std::mem::replace(self, Self(State::Reading(Box::new(ended))))
    }

    /// Adds a verb in place. On an error the cursor has ended.
    pub fn push_verb(&mut self, verb: impl Verb + 'static) -> Result<()> {
        *self = self.take().attach(verb)?;
        Ok(())
    }

    /// The next `rows` rows, or as many as are left; `None` if none are.
    ///
    /// ```
    /// # use cursorx_core::*;
    /// # let job = Context::builder().build()?;
    /// let mut numbers = Table::from_rows(&job, ["n"], (1..=5).map(|n| [n]))?.cursor();
    /// let mut sizes = Vec::new();
    /// while let Some(table) = numbers.fetch(2)? {
    ///     sizes.push(table.len());
    /// }
    /// assert_eq!(sizes, [2, 2, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn fetch(&mut self, rows: usize) -> Result<Option<Table>> {
        self.fetch_with(|reading, table| reading.next_rows(rows - table.rows()))
    }

    /// Collects batches from `next` until it gives none.
    fn fetch_with(
        &mut self,
        mut next: impl FnMut(&mut Reading, &TableBuilder) -> Result<Option<RecordBatch>>,
    ) -> Result<Option<Table>> {
        let table = self.read(|reading| {
            let mut table = TableBuilder::new(&reading.context, &reading.name, reading.shape.clone());
            while let Some(batch) = next(reading, &table)? {
                table.push(batch)?;
            }
            reading.forbid_restart();
            table.finish()
        })?;
        Ok((!table.is_empty()).then_some(table))
    }

    /// The next rows in whatever batch they come in, without copying; `None` if none are left.
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        self.read(|reading| {
            let batch = reading.next_rows(usize::MAX)?;
            reading.forbid_restart();
            batch.map(|batch| crate::engine::conform(&batch, &reading.shape.fields)).transpose()
        })
    }

    /// Passes over up to `rows` rows, and tells how many there were. Channels still see them.
    pub fn skip(&mut self, rows: u64) -> Result<u64> {
        self.read(|reading| {
            let mut left = rows;
            while let Some(batch) = reading.next_rows(usize::try_from(left).unwrap_or(usize::MAX))? {
                left -= batch.num_rows() as u64;
            }
            reading.note_skipped(rows - left);
            Ok(rows - left)
        })
    }

    /// Gives up the rows that are left. A channel at the very end of the chain then has its result.
    pub fn close(&mut self) -> Result<()> {
        match self.take().0 {
            State::Planned(_) => Ok(()),
            State::Reading(reading) => reading.close(),
        }
    }

    /// Runs `step` on the open cursor. If a guess proves wrong while that is still possible, it starts again.
    fn read<T>(&mut self, mut step: impl FnMut(&mut Reading) -> Result<T>) -> Result<T> {
        loop {
            let mut reading = match self.take().0 {
                State::Planned(plan) => Box::new(Reading::open(plan)?),
                State::Reading(reading) => reading,
            };
            match step(&mut reading).and_then(|value| reading.commit_taps().map(|()| value)) {
                Ok(value) => {
                    self.0 = State::Reading(reading);
                    return Ok(value);
                }
                Err(error) => {
                    let mut plan =
                        reading.into_replay().filter(|_| error.is_wrong_guess()).ok_or_else(|| error.clone())??;
                    whole::settle_or_fail(&mut plan, &Demand::new(self.context(), Needs::All), error)?;
                    self.0 = State::Planned(plan);
                }
            }
        }
    }
}

impl From<Plan> for Cursor {
    fn from(plan: Plan) -> Self {
        Self(State::Planned(plan))
    }
}

impl Flow for Cursor {
    type Outcome<T> = T;

    fn attach(self, verb: impl Verb + 'static) -> Result<Self> {
        let mut plan = self.into_plan()?;
        plan.attach(std::sync::Arc::new(verb))?;
        Ok(plan.into())
    }

    fn finish_with<T>(self, read: impl FnOnce(Cursor) -> Result<T> + Send + 'static) -> Result<T> {
        read(self)
    }

    fn write_to(self, target: impl Target + 'static) -> Result<()> {
        self.into_plan()?.export(&target)
    }
}

impl std::fmt::Debug for Cursor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.explain(None))
    }
}
