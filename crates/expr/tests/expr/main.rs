//! Tests of the public API, by topic.

mod columns;
mod dictionaries;
mod functions;
mod instants;
mod kernels;
mod limits;
mod patterns;
mod spelling;
mod syntax;
mod types;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use cursorx_expr::types::logical;
use cursorx_expr::{Expr, Result, Value};

/// The value of `text` in each row, checked against the type that binding promised.
fn evaluate(text: &str, batch: &RecordBatch) -> Result<Vec<Value>> {
    let bound = Expr::parse(text)?.bind(&batch.schema())?;
    let column = bound.evaluate(batch)?;
    assert_eq!((&logical(column.data_type()), column.len()), (bound.data_type(), batch.num_rows()), "{text}");
    column.to_data().validate_full().unwrap();
    Ok(values(&column))
}

fn values(column: &ArrayRef) -> Vec<Value> {
    (0..column.len()).map(|row| Value::from_array(column, row)).collect()
}

/// The values of `text` with `|` between them, or its error.
fn shown(text: &str, batch: &RecordBatch) -> String {
    match evaluate(text, batch) {
        Ok(values) => values.iter().map(Value::to_string).collect::<Vec<_>>().join("|"),
        Err(error) => format!("error: {error}"),
    }
}

/// Checks lines of the form `expression => values`, or `expression => error: words of the message`.
#[track_caller]
fn check(batch: &RecordBatch, cases: &str) {
    let fails = |line: &str| {
        let (text, expected) = line.split_once(" =>").unwrap();
        let (found, expected) = (shown(text, batch), expected.trim());
        let is_right = match expected.strip_prefix("error: ") {
            Some(words) => found.starts_with("error: ") && found.contains(words),
            None => found == expected,
        };
        (!is_right).then(|| format!("{line}, but found {found}"))
    };
    let failures: Vec<_> = cases.lines().map(str::trim).filter(|line| !line.is_empty()).filter_map(fails).collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

fn one_row() -> RecordBatch {
    let options = RecordBatchOptions::new().with_row_count(Some(1));
    RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options).unwrap()
}

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}
