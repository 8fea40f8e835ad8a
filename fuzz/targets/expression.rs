//! Any text as an expression: it prints back to its tree, and gives a sound column of the type that it promised.

#![no_main]

use std::sync::LazyLock;

use cursorx::arrow::array::RecordBatch;
use cursorx::prelude::*;
use cursorx::{Expr, Result};

/// A field of each type, with plain, extreme and null values.
static ROWS: LazyLock<RecordBatch> = LazyLock::new(|| rows().unwrap());

fn rows() -> Result<RecordBatch> {
    let rows: [[Value; 3]; 4] = [
        [2.into(), 2.5.into(), "a,é".into()],
        [i64::MIN.into(), f64::NAN.into(), "".into()],
        [i64::MAX.into(), f64::MAX.into(), "2024-02-29".into()],
        [Value::Null, Value::Null, Value::Null],
    ];
    let table = Table::from_rows(&cursorx_fuzz::job().build()?, ["i", "f", "s"], rows)?;
    let others = ["i>0:b", "decimal(i,2):m", "date(s):d", "datetime(s):w", "time(w):t", "s.split@c():l", "~:r"];
    Ok(table.derive(others)?.batches()[0].clone())
}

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
