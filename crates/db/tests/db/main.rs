//! Queries and loads against real databases, compared with what was put into them.

#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "sqlite")]
mod sqlite_loads;

/// Batches of a few rows, so that a short query passes its sample.
#[cfg(any(feature = "postgres", feature = "sqlite"))]
fn job() -> cursorx_core::Context {
    cursorx_core::Context::builder().memory(16 << 20).batch_bytes(512).build().unwrap()
}

/// The value of a constant expression.
#[cfg(any(feature = "postgres", feature = "sqlite"))]
fn value(text: &str) -> cursorx_core::Value {
    cursorx_core::Expr::parse(text).unwrap().bind(&arrow::datatypes::Schema::empty()).unwrap().constant().unwrap()
}

/// The numbers from 1 to `count` as the field `n`, and then these `fields` in its place.
#[cfg(any(feature = "postgres", feature = "sqlite"))]
fn numbers<const N: usize>(count: i64, fields: [&str; N]) -> cursorx_core::Cursor {
    use cursorx_core::{Table, Verbs};
    Table::from_rows(&job(), ["n"], (1..=count).map(|n| [n])).unwrap().cursor().project(fields).unwrap()
}

#[cfg(any(feature = "postgres", feature = "sqlite"))]
#[track_caller]
fn assert_refused(outcome: cursorx_core::Result<()>, words: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

/// A field of each type.
#[cfg(any(feature = "postgres", feature = "sqlite"))]
const EVERY_TYPE: [&str; 10] = [
    "n:i",
    "n/4:f",
    "decimal(\"-19.90\"):m",
    "if(n==1,\"007\",\"\"):s",
    "date(\"2024-02-29\"):d",
    "datetime(\"1969-12-31 23:59:58.25\"):t",
    "if(n==1,true):b",
    "null:nothing",
    "[n,2]:list",
    "\"it's\\t\\\\N\":'x); drop \"y'",
];
