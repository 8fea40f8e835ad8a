//! The expression language of cursorx: one grammar, one tree, evaluated a column at a time.
//!
//! An [`Expr`] is parsed from text or built in Rust. [`Expr::bind`] checks it against a schema and gives a [`Bound`],
//! which evaluates any number of batches on any number of threads.
//!
//! ```
//! use arrow::array::record_batch;
//! use cursorx_expr::{Expr, Value, col};
//!
//! let orders = record_batch!(("Item", Utf8, ["pen", "ink", "pad"]), ("Amount", Int64, [Some(3), Some(12), None]))?;
//!
//! let large = Expr::parse("Amount*2 > 10")?;
//! assert_eq!(large, (col("Amount") * 2).gt(10));
//! let kept = large.bind(&orders.schema())?.test(&orders)?;
//! assert_eq!(kept.iter().collect::<Vec<_>>(), [false, true, false]);
//!
//! let label = Expr::parse(r#"Item + ": " + string(ifn(Amount, 0))"#)?.bind(&orders.schema())?;
//! assert_eq!(Value::from_array(&label.evaluate(&orders)?, 2), Value::from("pad: 0"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`types`] holds the rules by which Arrow types meet, [`original`] remembers the type that a field came with, and
//! [`spelling`] turns values into text and back.
//!
//! Aggregates, `#`, `x[k]` and the other forms that look beyond one row are parsed here but not evaluated: a verb
//! computes them as columns and puts those in their place with [`Expr::rewrite`].

mod error;
mod eval;
mod functions;
#[doc(hidden)]
pub mod infer;
pub mod original;
mod provenance;
mod regexp;
mod size;
pub mod spelling;
mod stack;
mod syntax;
pub mod types;
mod value;

pub use error::{Error, ErrorKind, Result, nearest};
pub use eval::Bound;
#[doc(hidden)]
pub use eval::loops::{bitmap_of, bitmap_of_pairs};
pub use functions::{AGGREGATES, FunctionKind, function_kind, function_names, is_function};
pub use provenance::{Provenance, TextKind};
pub use syntax::{
    Args, BinaryOp, Call, Expr, ExprKind, IntoExpr, IntoNamed, MAX_HEIGHT, MAX_NESTING, Named, Needs, Scope, Span,
    UnaryOp, call, col, count_rows, lit, top_rows,
};
pub use value::Value;
