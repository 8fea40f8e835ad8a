//! Opening a workbook, choosing a sheet and reading its cells.

use std::io::BufReader;
use std::sync::Arc;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use cursorx_core::internal::{InputFile, Purpose, Reservation};
use cursorx_core::{Cursor, Error, Result};
use cursorx_expr::infer::Cell;
use cursorx_expr::spelling;
use zip::ZipArchive;

use super::grid::{Grid, GridBuilder};
use super::table::SheetTable;
use super::{MAX_COLUMNS, MAX_ROWS, serial};
use crate::DataFile;
use crate::codec::FromOffset;
use crate::foreign::contained;
use crate::options::TextOptions;
use crate::schemaless::SchemalessScan;

const SHARED_PARTS: Purpose =
    Purpose { what: "a workbook's shared texts and styles", advice: "save the sheet as CSV, which is read in pieces" };

/// The parts that are loaded whole.
const LOADED_PARTS: [&str; 3] = ["sharedstrings.xml", "styles.xml", "workbook.xml"];

/// A short text takes 24 bytes of XML, and up to 80 as a `String` in a growing `Vec`. A long one takes about its XML.
const MEMORY_PER_XML_BYTE: u64 = 3;

/// A float holds every whole number below this.
const EXACT_INTEGERS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// Stands for a formula whose result was not saved, as `#DIV/0!` does for one that failed. Null would pass for no value.
const UNCALCULATED: &str = "#UNCALCULATED";

pub(crate) struct Workbook {
    file: InputFile,
    reader: Xlsx<BufReader<FromOffset>>,
    _shared_parts: Reservation,
}

impl Workbook {
    /// `None` for another kind of zip archive. It is refused at once if what must be loaded would not fit the budget.
    pub fn open(file: &InputFile) -> Result<Option<Self>> {
        let bytes = || BufReader::new(FromOffset::new(file.clone(), 0));
        let damaged = |error| format!("it is a zip archive or a workbook that is damaged or cut short: {error}");
        let mut archive = contained(file.path(), || ZipArchive::new(bytes()).map_err(damaged))?;
        let mut is_workbook = false;
        let mut loaded_bytes = 0u64;
        for index in 0..archive.len() {
            let part = contained(file.path(), || archive.by_index_raw(index).map_err(damaged))?;
            let name = String::from_utf8_lossy(part.name_raw()).to_lowercase();
            is_workbook |= name.ends_with("workbook.xml");
            if LOADED_PARTS.iter().any(|loaded| name.ends_with(loaded)) {
                loaded_bytes = loaded_bytes.saturating_add(part.size());
            }
        }
        if !is_workbook {
            return Ok(None);
        }
        let needed = loaded_bytes.saturating_mul(MEMORY_PER_XML_BYTE).min(isize::MAX as u64 / 2);
        let _shared_parts = file.context().reserve(needed as usize, SHARED_PARTS)?;
        let reader = contained(file.path(), || Xlsx::new(bytes()))?;
        Ok(Some(Self { file: file.clone(), reader, _shared_parts }))
    }

    pub fn sheet_names(&self) -> Vec<String> {
        self.reader.sheet_names()
    }

    /// Reads the whole of the sheet that `request` asks for.
    pub fn cursor(mut self, request: &DataFile) -> Result<Cursor> {
        let of_text_only = TextOptions { skip_lines: None, footer: None, null_words: None, ..request.text.clone() };
        if let Some(option) = of_text_only.for_delimited_text().or(request.text.all_text.then_some("all_text")) {
            let path = self.file.path().display();
            return Err(Error::usage(format!("the option {option} is for delimited text, but {path} is a workbook")));
        }
        let last_rows = request.text.footer.unwrap_or(0).saturating_add(1);
        let mut grid = GridBuilder::new(&request.context, last_rows).finish()?;
        for name in self.candidates(request.sheet.as_deref())? {
            grid = self.read(&name, last_rows)?;
            if !grid.columns.is_empty() {
                break;
            }
        }
        let table = SheetTable::find(self.file.path(), grid, &request.text)?;
        let no_others = |path| Err(Error::usage(format!("{path:?} is not part of the workbook")));
        Cursor::new(&request.context, SchemalessScan::new(request, table, &[], no_others)?)
    }

    /// The sheet that is `named`, or else all that are visible.
    fn candidates(&self, named: Option<&str>) -> Result<Vec<String>> {
        let sheets = self.reader.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        let is_candidate = |sheet: &&calamine::Sheet| match named {
            Some(name) => sheet.name.to_lowercase() == name.to_lowercase(),
            None => sheet.visible == SheetVisible::Visible,
        };
        let candidates: Vec<_> = sheets.clone().filter(is_candidate).map(|sheet| sheet.name.clone()).collect();
        if candidates.is_empty() {
            let missing = named.map_or("visible sheet".into(), |name| format!("sheet {name:?}"));
            let names: Vec<_> = sheets.map(|sheet| format!("{:?}", sheet.name)).collect();
            return Err(Error::bad_file(self.file.path(), format!("it has no {missing}, but {}", names.join(", "))));
        }
        Ok(candidates)
    }

    fn read(&mut self, sheet: &str, last_rows: usize) -> Result<Arc<Grid>> {
        let path = self.file.path();
        let is_1904 = self.reader.has_1904_epoch();
        let mut grid = GridBuilder::new(self.file.context(), last_rows);
        let mut cells = contained(path, || self.reader.worksheet_cells_reader(sheet))?;
        while let Some(found) = contained(path, || cells.next_cell_with_formula_metadata())? {
            let (row, column) = found.pos;
            let cell = match value(&found.value, is_1904) {
                Cell::Null if found.formula.is_some() && found.value == DataRef::Empty => {
                    Cell::Text(UNCALCULATED.into())
                }
                Cell::Null => continue,
                cell => cell,
            };
            if !(grid.row()..MAX_ROWS).contains(&row) || column as usize >= MAX_COLUMNS {
                return Err(Error::bad_file(path, format!("a cell of row {} is out of place", u64::from(row) + 1)));
            }
            grid.push(row, column as u16, &cell)?;
        }
        grid.finish()
    }
}

fn value<'a>(data: &'a DataRef<'_>, is_1904: bool) -> Cell<'a> {
    let text = |text: &'a str| if text.is_empty() { Cell::Null } else { Cell::Text(text.into()) };
    match data {
        DataRef::Empty => Cell::Null,
        DataRef::Bool(flag) => Cell::Bool(*flag),
        DataRef::Int(int) => Cell::Int(*int),
        DataRef::Float(float) => number(*float),
        DataRef::SharedString(shared) => text(shared),
        DataRef::String(own) | DataRef::DurationIso(own) => text(own),
        DataRef::DateTime(length) if length.is_duration() => serial::duration(length.as_f64()),
        DataRef::DateTime(at) => serial::moment(at.as_f64(), is_1904).unwrap_or_else(|| number(at.as_f64())),
        DataRef::DateTimeIso(iso) => match spelling::parse_date(iso.as_bytes()) {
            Some(days) => Cell::Date(days),
            None => spelling::parse_datetime(iso.as_bytes()).map_or_else(|| text(iso), Cell::DateTime),
        },
        DataRef::Error(error) => Cell::Text(error.to_string().into()),
    }
}

/// A workbook has one type for all numbers.
fn number(float: f64) -> Cell<'static> {
    if float.fract() == 0.0 && float.abs() < EXACT_INTEGERS { Cell::Int(float as i64) } else { Cell::Float(float) }
}
