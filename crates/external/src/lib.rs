//! Sorting, grouping, merging and joining for cursorx, at any ratio of data to memory.
//!
//! All of it rests on one mechanism. Workers sort runs of rows by byte-comparable keys, and runs go
//! to disk when memory is short. The aligner then cuts any number of ordered inputs at common keys
//! into ranges that fit the cache, and each range is finished by one worker on its own.
//!
//! ```
//! use cursorx_core::*;
//! use cursorx_external::*;
//!
//! let job = Context::builder().memory(16 << 20).build()?;
//! let sales = Table::from_rows(&job, ["Seller", "Amount"], [[9, 10], [7, 25], [9, 5]])?;
//! let best = sales.cursor().groupx(["Seller"], ["sum(Amount):Total"])?.sortx(["-Total"])?;
//! assert_eq!(best.collect()?.to_string(), "Seller\tTotal\n7\t25\n9\t15");
//! # Ok::<(), Error>(())
//! ```

mod align;
mod groupx;
mod joinx;
mod lookup;
mod merge;
mod sort;
mod sortx;
mod verbs;

pub use self::joinx::{JoinInput, JoinKind, joinx};
pub use self::lookup::Strategy;
pub use self::merge::{MergeKind, merge, merge_as};
pub use self::verbs::ExternalVerbs;
