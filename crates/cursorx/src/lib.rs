//! Lazy cursors over tables far larger than memory: filter, sort, group, merge and join within a budget.
//!
//! ```
//! use cursorx::prelude::*;
//!
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! std::fs::write("orders.csv", "Id,Seller,Amount\n1,7,40\n2,9,900\n3,7,250\n")?;
//!
//! let job = Context::builder().memory(64 << 20).build()?;
//! job.file("orders.csv").cursor()?.select("Amount > 100")?.sortx(["Seller", "-Amount"])?.export("large.csv")?;
//!
//! assert_eq!(std::fs::read_to_string("large.csv")?, "Id,Seller,Amount\n3,7,250\n2,9,900\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! That program runs on every core, and in the same 64 MiB for a file of any size: what does not fit spills to
//! disk. Rows and their order do not depend on the threads or the budget, and an output is complete or absent.
//!
//! # Jobs, cursors and tables
//!
//! A [`Context`] is one job: its budget, threads, temp folder, progress callback and cancel flag. Two contexts
//! share nothing. A [`Cursor`] is a plan until it is read, so fields that no verb needs are never parsed. A
//! [`Table`] is rows in memory, counted against the budget. Both take the same verbs.
//!
//! | To | Use |
//! |---|---|
//! | read a file | [`Files::file`], then the options of [`DataFile`] |
//! | look up keys in an ordered file | [`DataFile::iselect`] |
//! | keep a table on disk by key | `DataFile::create_table` and `Rewrite`, with the feature `parquet` |
//! | query a database | [`Database`] |
//! | filter, compute, look up in a table | [`Verbs`] |
//! | sort, group, join a large dimension | [`ExternalVerbs`] |
//! | combine cursors | [`conjx`], [`merge`], [`joinx`] |
//! | take rows | [`Cursor::fetch`], [`Cursor::collect`], [`Cursor::runs`] |
//! | write files | [`Export`], with a path or a [`Destination`]; [`Split`] |
//!
//! Expressions are text or built in Rust, and are checked against the fields as each verb is added. In a list of
//! fields, `x:Name` names one; in a list of sort keys, `-x` descends.
//!
//! ```
//! # use cursorx::prelude::*;
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! # std::fs::write("orders.csv", "Id,Seller,Amount\n1,7,40\n2,9,900\n3,7,250\n")?;
//! # let job = Context::builder().build()?;
//! let as_text = job.file("orders.csv").cursor()?.groups(["Seller"], ["sum(Amount):Total"])?;
//! let built = job.file("orders.csv").cursor()?.groups([col("Seller")], [col("Amount").sum().named("Total")])?;
//!
//! assert_eq!(as_text.to_string(), "Seller\tTotal\n7\t290\n9\t900");
//! assert_eq!(built.value(0, "Total")?, Value::Int(290));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Values from outside belong in [`lit`], as in `col("Name").equals(lit(name))`, where they cannot be taken for code.
//!
//! # Many results from one pass
//!
//! A [`Channel`] sees the rows that pass one point of a cursor, and takes the same verbs again. Its result is
//! there once the cursor has been read to its end.
//!
//! ```
//! # use cursorx::prelude::*;
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! # std::fs::write("orders.csv", "Id,Seller,Amount\n1,7,40\n2,9,900\n3,7,250\n")?;
//! # let job = Context::builder().build()?;
//! let mut orders = job.file("orders.csv").cursor()?;
//! let totals = orders.channel()?.total(["count(1)", "max(Amount)"])?;
//! orders.sortx(["Amount"])?.export("sorted.csv")?;
//!
//! assert_eq!(totals.result()?, [Value::Int(3), Value::Int(900)]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Your own code
//!
//! Rows travel as [`arrow`] batches. [`Cursor::from_reader`] and [`Cursor::from_batches`] take them in,
//! [`Verbs::map_batches`] makes a closure a stage, and [`Cursor::into_reader`] hands them on, under the
//! Arrow types that they came with. With the `serde` feature,
//! `SerdeRows` does the same for your own structs. New sources, verbs and outputs plug in through [`engine`].
//!
//! ```
//! # use cursorx::prelude::*;
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! # std::fs::write("orders.csv", "Id,Seller,Amount\n1,7,40\n2,9,900\n3,7,250\n")?;
//! # let job = Context::builder().build()?;
//! let batches = job.file("orders.csv").cursor()?.into_reader()?; // any RecordBatchReader
//! let large = Cursor::from_reader(&job, batches)?.select("Amount > 100")?;
//!
//! assert_eq!(large.count()?, 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Errors
//!
//! An [`Error`] prints as one sentence for a person, and its [`ErrorKind`] holds the facts for a program. Whatever
//! needs ordered rows checks them.
//!
//! ```
//! # use cursorx::prelude::*;
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! # std::fs::write("orders.csv", "Id,Seller,Amount\n1,7,40\n2,9,900\n3,7,250\n")?;
//! # let job = Context::builder().build()?;
//! let error = job.file("orders.csv").cursor()?.ordered(["Seller"])?.count().unwrap_err();
//!
//! assert!(matches!(error.kind(), cursorx::ErrorKind::NotSorted { row: 3, .. }));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Features
//!
//! Text, btx and Arrow files need none, and none is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `parquet` | Parquet files, and the ctx: a keyed table that takes appends and updates |
//! | `json` | Reading JSON |
//! | `xlsx` | Excel workbooks |
//! | `object-store` | Paths in `s3://`, `gs://`, `az://` and `http(s)://`; see `Buckets` |
//! | `gzip`, `zstd` | Text in `.gz` and `.zst` files |
//! | `sqlite`, `postgres` | Those drivers for [`Database`] |
//! | `serde` | Rows as your own types |
//!
//! # Crates
//!
//! This crate gathers the others, each of which can be used alone.
//!
//! | Crate | Its job |
//! |---|---|
//! | [`cursorx_expr`] | The expression language, here as [`expr`] |
//! | [`cursorx_core`] | Context, cursor, table and the streaming verbs |
//! | [`cursorx_storage`] | Files as sources and sinks |
//! | [`cursorx_external`] | Sorting, grouping, merging and joining, with spills |
//! | [`cursorx_channel`] | Channels |
//! | [`cursorx_db`] | SQLite and PostgreSQL queries as cursors, and their tables as outputs |
//!
//! Above it, `cursorx-script` runs grid scripts, and `cursorx-cli` is the `cursorx` command.

#[cfg(feature = "parquet")]
mod rewrite;
#[cfg(feature = "serde")]
mod serde;
mod split;

pub use arrow;
pub use cursorx_channel::{Channel, Pending, Tappable};
#[doc(hidden)]
pub use cursorx_core::internal;
pub use cursorx_core::{
    Batches, Context, ContextBuilder, Cursor, Error, ErrorKind, Flow, IntoSortKey, IoOperation, Join, MIN_MEMORY,
    Misses, NONE, Result, Run, Runs, SortKey, Stats, Table, Verbs, conjx, engine,
};
pub use cursorx_db::{Database, TargetTable};
pub use cursorx_expr as expr;
pub use cursorx_expr::{Expr, IntoExpr, IntoNamed, Named, Value, col, lit};
pub use cursorx_external::{ExternalVerbs, JoinInput, JoinKind, MergeKind, Strategy, joinx, merge, merge_as};
pub use cursorx_storage::*;

#[cfg(feature = "parquet")]
pub use self::rewrite::Rewrite;
#[cfg(feature = "serde")]
pub use self::serde::{Rows, SerdeRows};
pub use self::split::Split;

/// What nearly every program needs: `use cursorx::prelude::*;`.
pub mod prelude {
    pub use cursorx_expr::count_rows;

    #[cfg(feature = "parquet")]
    pub use crate::Rewrite;
    #[cfg(feature = "serde")]
    pub use crate::SerdeRows;
    #[cfg(feature = "object-store")]
    pub use crate::{Buckets, StoreOptions};
    pub use crate::{
        Channel, Context, Cursor, Database, Destination, Export, ExternalVerbs, FieldSpec, FieldType, Files, Join,
        JoinInput, JoinKind, MergeKind, Misses, NONE, Selection, Split, Strategy, Table, Tappable, TargetTable, Value,
        Verbs, col, conjx, joinx, lit, merge, merge_as,
    };
}
