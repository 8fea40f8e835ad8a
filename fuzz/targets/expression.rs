//! Any text as an expression: it prints back to its tree, and gives a sound column of the type that it promised.

#![no_main]

use std::sync::LazyLock;

use cursorx::arrow::array::RecordBatch;
use cursorx::{Expr, Value};

static ROWS: LazyLock<RecordBatch> = LazyLock::new(|| cursorx_fuzz::sample().unwrap().batches()[0].clone());

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(expr) = Expr::parse(text) else { return };
    let printed = expr.to_string();
    assert_eq!(Expr::parse(&printed).ok().as_ref(), Some(&expr), "{printed}");

    let Ok(bound) = expr.bind(ROWS.schema_ref()) else { return };
    let Ok(column) = bound.evaluate(&ROWS) else { return };
    assert_eq!((column.data_type(), column.len()), (bound.data_type(), ROWS.num_rows()));
    column.to_data().validate_full().unwrap();
    (0..column.len()).for_each(|row| drop(Value::from_array(&column, row).to_string()));
});
