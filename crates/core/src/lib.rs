//! The core of cursorx: cursors, tables, the streaming verbs and the parallel driver, within a memory budget.
//!
//! A [`Context`] holds a job's limits. A [`Cursor`] is a lazy plan over some rows, and a [`Table`] is rows in
//! memory; both take the [`Verbs`]. Files, sorting and channels live in sibling crates, which plug in
//! through [`engine`].
//!
//! ```
//! use cursorx_core::*;
//!
//! let job = Context::builder().memory(64 << 20).build()?;
//! let orders = Table::from_rows(&job, ["Seller", "Amount"], [[7, 40], [7, 250], [9, 900]])?;
//! let large = orders.cursor().select(col("Amount").gt(100))?.derive(["Amount * 2:Twice"])?.collect()?;
//! assert_eq!(large.to_string(), "Seller\tAmount\tTwice\n7\t250\t500\n9\t900\t1800");
//! # Ok::<(), Error>(())
//! ```

pub mod aggregate;
mod conjx;
mod context;
mod cursor;
pub mod encoding;
pub mod engine;
mod error;
mod table;
pub mod verbs;

pub use cursorx_expr::{Expr, IntoExpr, IntoNamed, Named, Value, col, lit};

pub use self::conjx::conjx;
pub use self::context::io::IoOperation;
pub use self::context::{Context, ContextBuilder, MIN_MEMORY, Stats};
pub use self::cursor::{Batches, Cursor, Run, Runs};
pub use self::engine::{IntoSortKey, SortKey};
pub use self::error::{Error, ErrorKind, Result};
pub use self::table::{Table, TableBuilder};
pub use self::verbs::{Flow, Join, Misses, NONE, Verbs};
