//! Delimited text, in and out.

mod read;
mod write;

pub(crate) use self::read::{Sample, TextInput, TextScan, max_row_bytes};
pub(crate) use self::write::TextSink;
