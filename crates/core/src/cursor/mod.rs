//! The cursor: a plan until it is first read, then a position in its rows.

mod arrow;
mod flow;
mod reading;
mod runs;

use ::arrow::array::RecordBatch;
use ::arrow::datatypes::SchemaRef;
use cursorx_expr::Needs;

pub use self::arrow::Batches;
pub use self::flow::Flow;
use self::reading::Reading;
pub use self::runs::{Run, Runs};
use crate::batch::conform;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::plan::{Dialect, Plan, Properties, Scan};
use crate::table::{Table, TableBuilder};

/// Rows that are read once, forwards, on all of the job's threads and within its budget.
///
/// Nothing is read until rows are asked for. Verbs may be added at any time, also after some rows
/// were fetched. After its end or [`close`](Self::close) it has no more rows, and after an error every
/// read gives that error again, so a failure never looks like the end. No thread
/// runs between calls, so it can be dropped or sent to another thread at any point.
#[must_use = "a cursor does nothing until it is read"]
pub struct Cursor(State);

enum State {
    Planned(Plan),
    Reading(Box<Reading>),
    Ended { context: Context, properties: Properties, failure: Option<Error> },
}

impl Cursor {
    /// A cursor over the rows of `scan`.
    pub fn new(context: &Context, scan: impl Scan + 'static) -> Result<Self> {
        Plan::scan(context, scan).map(Self::from)
    }

    /// The job it belongs to.
    pub fn context(&self) -> &Context {
        match &self.0 {
            State::Planned(plan) => plan.context(),
            State::Reading(reading) => reading.input().context(),
            State::Ended { context, .. } => context,
        }
    }

    /// Its fields, and the order that its rows are known to have.
    pub fn properties(&self) -> &Properties {
        match &self.0 {
            State::Planned(plan) => plan.properties(),
            State::Reading(reading) => &reading.input().properties,
            State::Ended { properties, .. } => properties,
        }
    }

    /// Its fields. Types that were guessed from text may still widen until rows have been handed over.
    pub fn schema(&self) -> &SchemaRef {
        &self.properties().fields
    }

    /// Its whole plan from last step to first, each with the fields that are read from it and its known order.
    ///
    /// With a `dialect`, it is the plan of an export to text of that kind.
    pub fn explain(&self, dialect: Option<&Dialect>) -> String {
        match &self.0 {
            State::Planned(plan) => plan.explain(dialect).unwrap_or_else(|error| format!("{error}\n")),
            State::Reading(reading) => format!("the rest of {}\n", reading.input().name),
            State::Ended { .. } => "a closed cursor\n".into(),
        }
    }

    /// A plan of the rows that are left.
    #[doc(hidden)]
    pub fn into_plan(self) -> Result<Plan> {
        match self.0 {
            State::Planned(plan) => Ok(plan),
            State::Reading(reading) => reading.into_plan(),
            State::Ended { failure: Some(error), .. } => Err(error),
            State::Ended { context, properties, failure: None } => {
                Plan::scan(&context, TableBuilder::new(&context, "a closed cursor", properties).finish()?)
            }
        }
    }

    /// Moves the cursor out, and leaves one with the same fields and no rows.
    pub fn take(&mut self) -> Self {
        let ended =
            State::Ended { context: self.context().clone(), properties: self.properties().clone(), failure: None };
        std::mem::replace(self, Self(ended))
    }

    /// Replaces it in place by what `change` makes of it. If that fails, so does every later read.
    pub fn replace_with(&mut self, change: impl FnOnce(Self) -> Result<Self>) -> Result<()> {
        *self = change(self.take()).inspect_err(|error| self.fail(error))?;
        Ok(())
    }

    /// Marks a cursor that has been [taken](Self::take) as failed.
    fn fail(&mut self, error: &Error) {
        if let State::Ended { failure, .. } = &mut self.0 {
            *failure = Some(error.clone());
        }
    }

    /// All the rows that are left, as a table. It is an error if they do not fit the budget.
    #[doc(alias = "fetch", alias = "import")]
    pub fn collect(self) -> Result<Table> {
        self.into_plan()?.run(&Needs::All, |input| {
            let fields = input.properties.fields.clone();
            let mut table = TableBuilder::new(input.stream.context(), &input.name, input.properties);
            input
                .stream
                .map_items(move |batch| TableBuilder::prepare(&batch, &fields))
                .for_each(|batch| table.push(batch))?;
            table.finish()
        })
    }

    /// How many rows are left. Channels see them. It is `skip()` in scripts.
    #[doc(alias = "skip")]
    pub fn count(self) -> Result<u64> {
        self.into_plan()?.run(&Needs::none(), |input| {
            let mut rows = 0;
            input.stream.for_each(|batch| {
                rows += batch.num_rows() as u64;
                Ok(())
            })?;
            Ok(rows)
        })
    }

    /// Scans ahead so that every guessed type holds for every row, and no later value can be a surprise.
    ///
    /// Verbs that read to the end do this by themselves when they have to. It is for loops over
    /// [`fetch`](Self::fetch), which cannot take back the rows they were given.
    pub fn settled(self) -> Result<Self> {
        let plan = self.into_plan()?.focused(&Needs::All, false)?;
        plan.infer(&Needs::All)?;
        plan.current().map(Self::from)
    }

    /// Has its files look past their first rows for a field that it lacks so far. True if it then has it.
    #[doc(hidden)]
    pub fn look_for_field(&mut self, name: &str) -> Result<bool> {
        if let State::Planned(plan) = &mut self.0
            && plan.look_for(name)?
        {
            *plan = plan.current()?;
        }
        Ok(self.schema().fields().find(name).is_some())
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
            let input = reading.input();
            let mut table = TableBuilder::new(input.context(), &input.name, input.properties.clone());
            while let Some(batch) = next(reading, &table)? {
                table.push(TableBuilder::prepare(&batch, &reading.input().properties.fields)?)?;
            }
            reading.forbid_restart();
            table.finish()
        })?;
        Ok(table.filter(|table| !table.is_empty()))
    }

    /// The next rows in whatever batch they come in, without copying; `None` if none are left.
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let batch = self.read(|reading| {
            let batch = reading.next_rows(usize::MAX)?;
            reading.forbid_restart();
            Ok(batch)
        })?;
        batch.flatten().map(|batch| conform(&batch, self.schema())).transpose()
    }

    /// Passes over up to `rows` rows, and tells how many there were. Channels still see them.
    pub fn skip(&mut self, rows: u64) -> Result<u64> {
        let skipped = self.read(|reading| {
            let mut left = rows;
            while let Some(batch) = reading.next_rows(usize::try_from(left).unwrap_or(usize::MAX))? {
                left -= batch.num_rows() as u64;
            }
            reading.note_skipped(rows - left);
            Ok(rows - left)
        })?;
        Ok(skipped.unwrap_or(0))
    }

    /// Gives up the rows that are left. A channel at the very end of the chain then has its result.
    pub fn close(&mut self) -> Result<()> {
        match self.take().0 {
            State::Reading(mut reading) => reading.commit_trailing(),
            State::Planned(_) | State::Ended { .. } => Ok(()),
        }
    }

    /// Runs `step` on the open cursor, unless it has ended. If a guess proves wrong in time, it starts again.
    fn read<T>(&mut self, mut step: impl FnMut(&mut Reading) -> Result<T>) -> Result<Option<T>> {
        loop {
            let mut reading = match &self.0 {
                State::Ended { failure, .. } => return failure.clone().map_or(Ok(None), Err),
                _ => match self.take().0 {
                    State::Reading(reading) => reading,
                    unread => {
                        Box::new(Reading::open(&Self(unread).into_plan()?).inspect_err(|error| self.fail(error))?)
                    }
                },
            };
            match step(&mut reading).and_then(|value| Ok((value, reading.commit_taps()?))) {
                Ok((value, is_at_end)) => {
                    self.0 = State::Reading(reading);
                    if is_at_end {
                        drop(self.take());
                    }
                    return Ok(Some(value));
                }
                Err(error) => {
                    self.0 = State::Planned(reading.into_replay(error).inspect_err(|error| self.fail(error))?)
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

impl std::fmt::Debug for Cursor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.explain(None))
    }
}
