//! Files as sources and sinks of cursorx.
//!
//! [`Files::file`] names a file and says how to read it; [`Export::export`] writes a cursor, a table or a
//! channel. The format follows from the extension. An output is complete or absent.
//!
//! Text is convenient; a btx or ctx is much faster to read again, remembers its order and lets filters skip blocks.
//! The features `parquet` (with ctx), `json` (reading JSON), `xlsx`, `object-store`, `gzip` and `zstd` are off by default.
//!
//! ```
//! use cursorx_core::*;
//! use cursorx_storage::*;
//!
//! # let folder = tempfile::tempdir()?;
//! # let (orders, large) = (folder.path().join("orders.csv"), folder.path().join("large.txt"));
//! let job = Context::builder().memory(64 << 20).build()?;
//! std::fs::write(&orders, "Id,Amount\n1,40\n2,250.5\n")?;
//! job.file(&orders).cursor()?.select("Amount > 100")?.export(&large)?;
//! assert_eq!(std::fs::read_to_string(&large)?, "Id\tAmount\n2\t250.5\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// From the bottom up: a module uses only those that stand before it here. First I/O and options,
mod system;

mod url;

mod codec;

mod compression;

mod format;

mod recognise;

mod pipe;

#[cfg(feature = "object-store")]
mod store;

mod output;

mod input;

mod fields;

mod options;

mod selection;

mod file;

mod destination;

mod partition;

mod listing;

// then what formats share,
mod foreign;

mod file_set;

mod blocks;

mod stored;

// the formats,
mod text;

mod schemaless;

mod btx;

mod ipc;

#[cfg(feature = "parquet")]
mod parquet;

#[cfg(feature = "xlsx")]
mod xlsx;

// and on top the choice among them.
mod open;

mod dataset;

mod export;

mod iselect;

#[cfg(feature = "parquet")]
mod entity;

pub use self::compression::Compression;
pub use self::destination::Destination;
#[cfg(feature = "parquet")]
pub use self::entity::EntityTable;
pub use self::export::Export;
pub use self::fields::{FieldSpec, FieldType};
pub use self::file::{DataFile, Files};
pub use self::format::Format;
pub use self::selection::Selection;
#[cfg(feature = "object-store")]
pub use self::store::{Buckets, StoreOptions};
#[doc(hidden)]
pub use self::{output::create_folders, partition::partition_value, system::Blocking};
