//! Puts Rust code between two verbs. It runs on all the job's threads, and the rows keep their order.

use std::sync::Arc;

use cursorx::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use cursorx::arrow::datatypes::Int64Type;
use cursorx::prelude::*;

fn main() -> cursorx::Result<()> {
    let job = Context::builder().build()?;
    let starts = Table::from_rows(&job, ["Start"], (1..10_000).map(|start| [start]))?.cursor();

    let measured = starts.map_batches(|batch| {
        let starts = batch.column(0);
        let steps: Int64Array = starts.as_primitive::<Int64Type>().unary(collatz_steps);
        Ok(RecordBatch::try_from_iter([("Start", starts.clone()), ("Steps", Arc::new(steps) as ArrayRef)])?)
    })?;

    measured.sortx(["-Steps"])?.limit(3)?.export("-")
}

fn collatz_steps(start: i64) -> i64 {
    let next = |&n: &i64| (n > 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
    std::iter::successors(Some(start), next).skip(1).count() as i64
}
