//! Formats in which each value has a type of its own: JSON, and the btx of esProc.
//!
//! A [`format`] cuts its bytes into chunks and parses them to cells. The [`scan`] guesses each field's type from the
//! first rows and widens it if a later value does not fit, as with text.

mod arrays;
mod esproc;
mod format;
#[cfg(feature = "json")]
mod json;
#[cfg(feature = "json")]
mod json_template;
#[cfg(feature = "json")]
mod json_value;
mod scan;
mod tagged;

pub(crate) use self::esproc::EsprocFile;
#[cfg(feature = "xlsx")]
pub(crate) use self::format::{Chunk, Chunks, FieldCells, Parsed, RowFormat};
#[cfg(feature = "json")]
pub(crate) use self::json::JsonLines;
#[cfg(feature = "xlsx")]
pub(crate) use self::json_value::string as text_cell;
pub(crate) use self::scan::SchemalessScan;
