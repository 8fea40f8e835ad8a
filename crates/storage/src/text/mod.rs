//! Delimited text, in and out.

mod read;
mod write;

#[cfg(feature = "json")]
pub(crate) use self::read::Sample;
pub(crate) use self::read::{TextInput, TextScan, max_row_bytes};
pub(crate) use self::write::TextSink;
