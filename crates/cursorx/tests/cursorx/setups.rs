//! One case, many set-ups: batch sizes, thread counts and budgets that no answer may depend on.

use cursorx::engine::{Purpose, Reservation};
use cursorx::prelude::*;

use crate::model::{Rows, Sample};

pub struct Setup {
    pub job: Context,
    name: String,
    /// Takes up the budget, so that a few thousand rows are already too many.
    _ballast: Reservation,
}

impl Setup {
    /// `free` is how many bytes of the budget are left to the job.
    pub fn new(threads: usize, batch_bytes: usize, free: Option<usize>) -> Self {
        let job =
            Context::builder().memory(32 << 20).threads(threads).batch_bytes(batch_bytes).seed(7).build().unwrap();
        let ballast = job.reserve(free.map_or(0, |free| job.free_memory() - free), Purpose::needed("ballast")).unwrap();
        Self {
            job,
            name: format!("{threads} threads, batches of {batch_bytes} bytes, {free:?} free"),
            _ballast: ballast,
        }
    }

    pub fn plain() -> Self {
        Self::new(2, usize::MAX, None)
    }

    /// Takes turns among the set-ups, so that a few dozen seeds cover each many times.
    pub fn numbered(number: u64) -> Self {
        match number % 6 {
            0 => Self::new(1, usize::MAX, None),
            1 => Self::new(4, 1, None),
            2 => Self::new(3, 200, Some(96 << 10)),
            3 => Self::new(1, 600, Some(128 << 10)),
            4 => Self::new(2, 4000, Some(400 << 10)),
            _ => Self::new(4, 1500, None),
        }
    }

    /// A cursor over `sample` that takes nothing of the budget.
    pub fn cursor(&self, sample: &Sample) -> Cursor {
        let table = Table::from_rows(&Self::plain().job, sample.names.clone(), sample.rows.clone()).unwrap();
        Cursor::from_batches(&self.job, table.schema().clone(), table.batches().to_vec().into_iter().map(Ok)).unwrap()
    }

    /// Checks that `cursor` gives `expected`, in that order.
    #[track_caller]
    pub fn check(&self, cursor: cursorx::Result<Cursor>, expected: &Rows, case: impl std::fmt::Display) {
        let found = cursor.and_then(read).unwrap_or_else(|error| panic!("{case} on {}: {error}", self.name));
        let differs = (0..found.len().max(expected.len()))
            .find(|&at| format!("{:?}", found.get(at)) != format!("{:?}", expected.get(at)));
        if let Some(at) = differs {
            panic!(
                "{case} on {}: row {at} of {} is {:?}, not {:?}",
                self.name,
                found.len(),
                found.get(at),
                expected.get(at)
            );
        }
        assert!(self.job.stats().peak_memory <= self.job.memory());
    }
}

/// All the rows, without counting them against the budget.
pub fn read(mut cursor: Cursor) -> cursorx::Result<Rows> {
    let mut rows = Rows::new();
    while let Some(batch) = cursor.next_batch()? {
        rows.extend(
            (0..batch.num_rows())
                .map(|row| batch.columns().iter().map(|column| Value::from_array(column, row)).collect()),
        );
    }
    Ok(rows)
}
