//! Delimited text, in and out.

mod read;
mod write;

#[cfg(feature = "json")]
pub(crate) use self::read::TextInput;
pub(crate) use self::read::{TextScan, max_row_bytes};
pub(crate) use self::write::TextSink;
