//! Reading text.
//!
//! The bytes are cut into chunks at newlines ([`chunks`]). A worker indexes its chunk's separators
//! ([`scan`], or [`careful`] where rows are irregular) on the assumption that it does not start inside
//! quotes, has that confirmed by the chunk before ([`source`]), and parses the needed fields a column
//! at a time ([`columns`]). The first rows settle the [`layout`] and a [`guess`] at each type.

mod batches;
mod careful;
mod chunks;
mod columns;
mod file_scan;
mod guess;
mod input;
mod lanes;
mod layout;
mod numbers;
mod quantities;
mod reading;
mod scan;
mod search;
mod segments;
mod source;

pub(crate) use self::file_scan::TextScan;
#[cfg(feature = "json")]
pub(crate) use self::input::TextInput;
pub(crate) use self::input::max_row_bytes;
