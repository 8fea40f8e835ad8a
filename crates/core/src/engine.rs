//! Adding a source, a stage or a sink of your own.
//!
//! | To add | Implement | And pass it to |
//! |---|---|---|
//! | a source | [`Scan`] | [`Cursor::new`](crate::Cursor::new) |
//! | a verb | [`Stage`] | [`Flow::attach`](crate::Flow::attach), on a cursor, a table or a channel |
//! | an output | [`Sink`] | [`Flow::write_to`](crate::Flow::write_to) |
//!
//! Each gives a [`Stream`], made of parallel parts and ordered ones. Threads, the order of rows, the size of batches,
//! restarts, pushdown and `explain` are the engine's. Memory that outlives a batch takes a [`Reservation`].
//!
//! This stage keeps rows until a running count passes a bound:
//!
//! ```
//! use cursorx_core::engine::*;
//! use cursorx_core::*;
//!
//! struct UpTo(usize);
//!
//! impl Stage for UpTo {
//!     fn describe(&self) -> String {
//!         format!("up_to({})", self.0)
//!     }
//!
//!     fn open(&self, input: Input, _: &Output) -> Result<Stream> {
//!         let mut left = self.0;
//!         Ok(input.stream.in_order(move |batch| {
//!             let rows = batch.num_rows().min(left);
//!             left -= rows;
//!             Ok(batch.slice(0, rows))
//!         }))
//!     }
//! }
//!
//! let job = Context::builder().build()?;
//! let numbers = Table::from_rows(&job, ["n", "unread"], (1..9).map(|n| [n, 0]))?;
//! let first = numbers.cursor().attach(UpTo(2))?.project(["n"])?;
//! assert!(first.explain(None).contains("up_to(2)  fields: [n]"));
//! assert_eq!(first.collect()?.to_string(), "n\n1\n2");
//! # Ok::<(), Error>(())
//! ```

pub use crate::context::budget::Reservation;
pub use crate::error::Purpose;
pub use crate::plan::{
    Commit, Condition, Dialect, Input, Output, Properties, Pushdown, RowEffect, RuntimeFilter, Scan, Sink, Stage,
    Traits,
};
pub use crate::stream::{Divisible, Gatherer, Items, Ordered, Stream, Task, items};
