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

// From the bottom up: a module uses only those that stand before it here.
mod error;

mod context;

mod encoding;

mod batch;

mod stream;

mod spill;

mod order;

mod plan;

mod fields;

mod operators;

mod join;

mod aggregate;

mod table;

mod cursor;

mod verbs;

mod find;

pub mod engine;

pub use cursorx_expr::{Expr, IntoExpr, IntoNamed, Named, Value, col, lit};

pub use self::context::{Context, ContextBuilder, MIN_MEMORY, Stats};
pub use self::cursor::{Batches, Cursor, Flow, Run, Runs};
pub use self::error::{Error, ErrorKind, IoOperation, Result};
pub use self::join::{Join, Misses};
pub use self::order::{IntoSortKey, SortKey};
pub use self::table::Table;
pub use self::verbs::{NONE, Verbs, conjx};

/// What only the sibling crates need. It changes with every release.
#[doc(hidden)]
pub mod internal {
    pub use crate::aggregate::*;
    pub use crate::batch::*;
    pub use crate::context::budget::{Reservation, Spillable};
    pub use crate::context::io::*;
    pub use crate::context::shares::{Lease, Share};
    pub use crate::context::spill_file::SpillFile;
    pub use crate::encoding::*;
    pub use crate::error::Purpose;
    pub use crate::fields::*;
    pub use crate::join::*;
    pub use crate::operators::{union_fields, union_name};
    pub use crate::order::*;
    pub use crate::plan::*;
    pub use crate::spill::{Block, Run, Spool, spool};
    pub use crate::stream::*;
    pub use crate::table::TableBuilder;
    pub use crate::verbs::{plans_of, with_grouping_windows, with_windows};
}
