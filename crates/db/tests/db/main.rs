//! Queries against real databases, compared with what was put into them.

#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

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
