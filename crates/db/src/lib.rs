//! SQLite and PostgreSQL queries as cursors, and their tables as outputs.
//!
//! A query streams from one snapshot and writes nothing; a load is one transaction. Values are never pasted into SQL.
//! The features `sqlite` and `postgres` each bring one driver.
//!
//! ```
//! use cursorx_core::{Context, Value};
//! use cursorx_db::Database;
//!
//! # if cfg!(feature = "sqlite") {
//! let job = Context::builder().build()?;
//! let scratch = Database::open(&job, ":memory:")?;
//! let doubled = scratch.cursor("select ? * 2 as n", [21])?.collect()?;
//! assert_eq!(doubled.value(0, "n")?, Value::Int(42));
//! # }
//! # Ok::<(), cursorx_core::Error>(())
//! ```

// Without a driver nothing makes rows.
#![cfg_attr(not(all(feature = "sqlite", feature = "postgres")), allow(dead_code))]

mod batches;
mod cell;
mod column;
mod database;
mod driver;
mod load;
#[cfg(feature = "postgres")]
mod postgres;
mod query;
mod secrets;
#[cfg(feature = "sqlite")]
mod sqlite;
mod tokens;
mod watch;
mod worker;

pub use self::database::Database;
pub use self::load::TargetTable;
