//! Excel workbooks, read by `calamine` and written by `rust_xlsxwriter`.
//!
//! A sheet is XML in a zip archive, which only one thread can read and only from its start. So the [`workbook`] copies
//! its cells once to a [`grid`] in the job's spill space, and the [`table`] in that is scanned as JSON is.

mod grid;
mod serial;
mod table;
mod workbook;
mod write;

pub(crate) use self::workbook::Workbook;
pub(crate) use self::write::SheetSink;

/// The size of a sheet.
const MAX_ROWS: u32 = 1 << 20;
const MAX_COLUMNS: usize = 1 << 14;
