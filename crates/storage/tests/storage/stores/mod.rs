//! Object stores and web servers. Every test gives its own keys, and an endpoint on loopback.

mod s3;
mod server;
mod web;

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use cursorx_core::{Context, Cursor, Result};

const COLUMNS: usize = 8;

fn job(mib: usize) -> Context {
    Context::builder().memory(mib << 20).threads(2).build().unwrap()
}

/// The fields `c0`, `c1` and so on, of numbers that do not compress.
fn numbers(rows: usize) -> RecordBatch {
    let mut random = fastrand::Rng::with_seed(1);
    let column =
        |at| (format!("c{at}"), Arc::new(Int64Array::from_iter_values((0..rows).map(|_| random.i64(..)))) as ArrayRef);
    RecordBatch::try_from_iter((0..COLUMNS).map(column)).unwrap()
}

fn cursor_of(job: &Context, rows: &RecordBatch) -> Cursor {
    let slice = |start| Ok(rows.slice(start, 1000.min(rows.num_rows() - start)));
    let slices: Vec<_> = (0..rows.num_rows()).step_by(1000).map(slice).collect();
    Cursor::from_batches(job, rows.schema(), slices.into_iter()).unwrap()
}

/// Reads `found` to its end, and compares it with the same fields of `expected`.
fn compare(found: Result<Cursor>, expected: &RecordBatch) -> Result<()> {
    let (mut found, mut row) = (found?, 0);
    while let Some(batch) = found.next_batch()? {
        for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            assert!(**column == *expected[field.name()].slice(row, batch.num_rows()), "at row {row}");
        }
        row += batch.num_rows();
    }
    assert_eq!(row, expected.num_rows());
    Ok(())
}
