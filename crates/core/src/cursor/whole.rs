//! Reading a cursor to its end in one go, and starting again when a guessed type proves wrong.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use cursorx_expr::{Needs, Value, types};

use super::Cursor;
use crate::engine::{Demand, Input, Plan, Reader, Restart, Stream, Target, Turnstile};
use crate::table::TableBuilder;
use crate::{Error, Result, Table};

impl Cursor {
    /// All the rows that are left, as a table. It is an error if they do not fit the budget.
    #[doc(alias = "fetch", alias = "import")]
    pub fn collect(self) -> Result<Table> {
        let mut plan = self.into_plan()?;
        let demand = Demand::new(plan.context(), Needs::All);
        restarting(&mut plan, &demand, |plan| {
            let table = Turnstile::new(TableBuilder::new(plan.context(), &plan.name(), plan.shape().clone()));
            let stream = plan.open(&demand)?.conformed(plan.shape().fields.clone());
            stream.drain(|batch, ticket| table.pass(ticket, |table| table.push(batch)))?;
            stream.taps().commit()?;
            table.into_inner().finish()
        })
    }

    /// How many rows are left. Channels see them. It is `skip()` in scripts.
    #[doc(alias = "skip")]
    pub fn count(self) -> Result<u64> {
        let mut plan = self.into_plan()?;
        let demand = Demand::new(plan.context(), Needs::none());
        restarting(&mut plan, &demand, |plan| {
            let (stream, rows) = (plan.open(&demand)?, AtomicU64::new(0));
            stream.drain(|batch, _| {
                rows.fetch_add(batch.num_rows() as u64, Relaxed);
                Ok(())
            })?;
            stream.taps().commit()?;
            Ok(rows.into_inner())
        })
    }

    /// Scans ahead so that every guessed type holds for every row, and no later value can be a surprise.
    ///
    /// Verbs that read to the end do this by themselves when they have to. It is for loops over
    /// [`fetch`](Self::fetch), which cannot take back the rows they were given.
    pub fn settled(self) -> Result<Self> {
        let mut plan = self.into_plan()?;
        plan.settle(&Demand::new(plan.context(), Needs::All))?;
        Ok(plan.into())
    }
}

/// Runs `attempt`, and again with settled types each time that a guess proves wrong.
pub(super) fn restarting<T>(plan: &mut Plan, demand: &Demand, attempt: impl Fn(&Plan) -> Result<T>) -> Result<T> {
    if !plan.is_restartable() {
        plan.settle(demand)?;
    }
    loop {
        match attempt(plan) {
            // A channel's verbs are checked against guessed types only now.
            Err(error) if error.is_wrong_guess() || error.is_type_error() => settle_or_fail(plan, demand, error)?,
            outcome => return outcome,
        }
    }
}

/// Widens the guesses behind `error`, which stands if none can be.
pub(super) fn settle_or_fail(plan: &mut Plan, demand: &Demand, error: Error) -> Result<()> {
    tracing::info!(%error, "a guessed type was wrong; starting again");
    if plan.is_restartable() && plan.settle(demand)? { Ok(()) } else { Err(error) }
}

impl Plan {
    /// Writes all its rows to `target`.
    pub fn export(self, target: &dyn Target) -> Result<()> {
        export(self, target)
    }
}

fn export(mut plan: Plan, target: &dyn Target) -> Result<()> {
    let _span = tracing::info_span!("export", input = plan.name()).entered();
    let demand = plan.export_demand(target.dialect().as_ref());
    let mut stream = restarting(&mut plan, &demand, |plan| plan.open(&demand))?;
    loop {
        let (context, schema) = (plan.context(), stream.schema().clone());
        let sink = target.open(&Input {
            context,
            name: &plan.name(),
            shape: plan.shape(),
            schema,
            tapped: false,
            pushed: false,
        })?;
        let error = match stream.pour(&*sink) {
            Ok(taps) => return taps.commit().and_then(|()| sink.finish()),
            Err(error) => error,
        };
        drop(sink);
        let printed = match target.restart() {
            _ if !error.is_wrong_guess() || !plan.is_restartable() => return Err(error),
            Restart::Impossible => return Err(error),
            Restart::FromTheTop | Restart::After(0) => None,
            Restart::After(rows) => Some((Reader::new(plan.open(&demand)?), rows)),
        };
        settle_or_fail(&mut plan, &demand, error.clone())?;
        stream = restarting(&mut plan, &demand, |plan| plan.open(&demand))?;
        if let Some((printed, rows)) = printed {
            stream = after_printed(stream, printed, rows)?.ok_or(error)?;
        }
    }
}

/// `stream` without its first `rows` rows, provided they hold the values that were `printed` under narrower types.
fn after_printed(stream: Stream, mut printed: Reader, mut rows: u64) -> Result<Option<Stream>> {
    let mut widened = Reader::new(stream);
    while rows > 0 {
        let (Some(old), Some(new)) = (printed.next_batch()?, widened.next_batch()?) else { return Ok(None) };
        let both = old.num_rows().min(new.num_rows()).min(usize::try_from(rows).unwrap_or(usize::MAX));
        if old.num_columns() != new.num_columns()
            || !old
                .columns()
                .iter()
                .zip(new.columns())
                .all(|(old, new)| same_values(&old.slice(0, both), &new.slice(0, both)))
        {
            return Ok(None);
        }
        let rest = |batch: RecordBatch| batch.slice(both, batch.num_rows() - both);
        printed.put_back(rest(old));
        widened.put_back(rest(new));
        rows -= both as u64;
    }
    Ok(Some(widened.into_stream()))
}

fn same_values(old: &ArrayRef, new: &ArrayRef) -> bool {
    if *new.data_type() == DataType::Utf8 && old.data_type() != new.data_type() {
        let spelling = |column: &ArrayRef, row| {
            Some(Value::from_array(column, row)).filter(|value| !value.is_null()).map(|value| value.to_string())
        };
        return (0..old.len()).all(|row| spelling(old, row) == spelling(new, row));
    }
    types::cast_exact(old, new.data_type()).is_ok_and(|old| old.to_data() == new.to_data())
}
