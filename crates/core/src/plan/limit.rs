//! Keeping rows by their numbers.

use arrow::array::RecordBatch;

use super::{Input, Output, Stage};
use crate::error::Result;
use crate::stream::{Items, Ordered, Stream, items};

#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub skip: u64,
    pub take: u64,
}

impl Limit {
    /// How many rows it reads, if only so many of its own are `wanted`.
    pub(super) fn rows_read(&self, wanted: Option<u64>) -> Option<u64> {
        wanted.unwrap_or(u64::MAX).min(self.take).checked_add(self.skip)
    }
}

impl Stage for Limit {
    fn describe(&self) -> String {
        if self.skip > 0 { format!("skip({})", self.skip) } else { format!("limit({})", self.take) }
    }

    fn open(&self, input: Input, _: &Output) -> Result<Stream> {
        Ok(input.stream.ordered(Countdown { left: *self, may_stop: !input.is_tapped }))
    }
}

struct Countdown {
    left: Limit,
    may_stop: bool,
}

impl Ordered<RecordBatch> for Countdown {
    type Output = RecordBatch;

    fn push(&mut self, batch: RecordBatch) -> Result<Items<RecordBatch>> {
        let skipped = self.left.skip.min(batch.num_rows() as u64);
        let taken = self.left.take.min(batch.num_rows() as u64 - skipped);
        self.left.skip -= skipped;
        self.left.take -= taken;
        Ok(items([batch.slice(skipped as usize, taken as usize)]))
    }

    fn is_satisfied(&self) -> bool {
        self.left.take == 0 && self.may_stop
    }
}
