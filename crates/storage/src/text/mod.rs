//! Delimited text, in and out.

mod read;
mod write;

#[cfg(feature = "json")]
pub(crate) use self::read::Sample;
pub(crate) use self::read::{TextInput, TextScan, max_row_bytes, read_values};
#[cfg(feature = "xlsx")]
pub(crate) use self::read::{check_for_totals, distinct_names};
pub(crate) use self::write::TextSink;
#[cfg(feature = "xlsx")]
pub(crate) use self::write::{columns, flatten, spelled_fields};
