//! Reading text.
//!
//! [`input`] makes UTF-8 lines of a file's bytes. Its first rows give its [`layout`]: the syntax ([`sniff`]), the
//! [`header`], and a guess at the types of the [`fields`]. What follows the rows is its [`tail`].
//!
//! The rows are cut into [`chunks`] at newlines. A worker indexes its chunk's separators ([`scan`], or [`careful`] where
//! rows are irregular) on the assumption that it does not start inside quotes, has that confirmed by the chunk before
//! ([`source`]), and parses the needed fields a column at a time ([`columns`]).

mod batches;
mod careful;
mod chunks;
mod columns;
mod fields;
mod file_scan;
mod header;
mod input;
mod lanes;
mod layout;
mod lines;
mod scan;
mod search;
mod segments;
mod sniff;
mod source;
mod splitter;
mod tail;
mod text_file;
mod values;

pub(crate) use self::file_scan::TextScan;
#[cfg(feature = "json")]
pub(crate) use self::input::Sample;
pub(crate) use self::input::{TextInput, max_row_bytes};
pub(crate) use self::values::read_values;
#[cfg(feature = "xlsx")]
pub(crate) use self::{layout::distinct_names, tail::check_for_totals};
