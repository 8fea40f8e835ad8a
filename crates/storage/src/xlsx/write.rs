//! Writing rows as a workbook of one sheet. Each row is compressed as it comes, so memory does not grow with them.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use cursorx_core::internal::{Commit, Input, Items, Ordered, Sink, Stream, items};
use cursorx_core::{Context, Error, Result, Value};
use cursorx_expr::original::Subtype;
use cursorx_expr::spelling::MICROS_PER_DAY;
use cursorx_expr::types;
use parking_lot::Mutex;
use rust_xlsxwriter::{Format as Style, Workbook as Writer, Worksheet, XlsxError};

use super::{MAX_COLUMNS, MAX_ROWS, Workbook, serial};
use crate::Destination;
use crate::Files;
use crate::input::open_input;
use crate::output::Output;
use crate::recognise::{Found, recognise};
use crate::text::{columns, flatten, spelled_fields};
use crate::url::is_url;

/// Spreadsheets keep 15 digits of a number, so one that reaches this is written as text.
const TOO_MANY_DIGITS: u128 = 10u128.pow(f64::DIGITS);

/// As for `.gz` text.
const COMPRESSION_LEVEL: u8 = 3;

/// In characters. A date that does not fit its column is shown as `####`.
const USUAL_WIDTH: usize = 12;
const DATETIME_WIDTH: usize = 20;
const MAX_WIDTH: usize = 40;

pub(crate) struct SheetSink(pub Destination);

impl Sink for SheetSink {
    fn open(&self, input: Input) -> Result<Stream<Commit>> {
        let to = &self.0;
        self.check_no_sheet_is_lost(input.context())?;
        let fields = spelled_fields(&input.properties.fields);
        let columns = columns(&fields);
        if columns.len() > MAX_COLUMNS {
            return Err(refusal(to, format!("a sheet holds {MAX_COLUMNS} columns, and there are {}", columns.len())));
        }
        let mut writing = Writing {
            to: to.clone(),
            output: Output::create(input.context(), &to.path, to.durability)?,
            writer: Writer::new(),
            compressed: Compressed::default(),
            columns: columns.iter().map(|(name, data_type)| Column::new(name, data_type)).collect(),
            row: 0,
        };
        writing.start().map_err(|error| refusal(to, error))?;
        Ok(input.stream.map(|batch, _| flat_rows(batch)).ordered(Some(writing)))
    }

    fn can_undo(&self) -> bool {
        !Output::is_direct(&self.0.path)
    }
}

impl SheetSink {
    /// Whoever names a sheet, or writes to a workbook of several, may think that the others stay.
    fn check_no_sheet_is_lost(&self, context: &Context) -> Result<()> {
        let to = &self.0;
        let exists = || if is_url(&to.path) { context.file(&to.path).exists() } else { to.path.is_file() };
        if !self.can_undo() || !exists() {
            return Ok(());
        }
        let file = open_input(context, &to.path)?;
        let old = if matches!(recognise(&file), Ok(Some(Found::Zip))) { Workbook::open(&file)? } else { None };
        let mut names = old.iter().flat_map(Workbook::sheet_names);
        let lost = match &to.sheet {
            Some(sheet) => names.find(|name| name.to_lowercase() != sheet.to_lowercase()),
            None => names.nth(1),
        };
        match lost {
            Some(other) => Err(refusal(
                to,
                format!("its sheet {other:?} would be lost, since a workbook is written whole: choose another file"),
            )),
            None => Ok(()),
        }
    }
}

fn refusal(to: &Destination, problem: impl std::fmt::Display) -> Error {
    Error::usage(format!("cannot write {}: {problem}", to.path.display()))
}

/// A batch without records.
struct Rows {
    arrays: Vec<ArrayRef>,
    len: usize,
}

fn flat_rows(batch: &RecordBatch) -> Result<Rows> {
    let mut columns = Vec::new();
    batch.columns().iter().try_for_each(|column| flatten(column, &mut columns))?;
    let computable = |column: ArrayRef| match column.data_type() {
        // A workbook knows no zones, so only text keeps an instant one.
        DataType::Timestamp(_, Some(_)) => column,
        other => types::cast_exact(&column, &types::canonical(other)).unwrap_or(column),
    };
    Ok(Rows { arrays: columns.into_iter().map(computable).collect(), len: batch.num_rows() })
}

struct Column {
    name: String,
    width: usize,
    /// How its numbers, dates or times are shown.
    style: Style,
    subtype: Subtype,
}

impl Column {
    fn new(name: &str, data_type: &DataType) -> Self {
        let (pattern, width) = match types::canonical(data_type) {
            DataType::Date32 => ("yyyy-mm-dd".into(), USUAL_WIDTH),
            DataType::Timestamp(..) => ("yyyy-mm-dd hh:mm:ss".into(), DATETIME_WIDTH),
            DataType::Time64(_) => ("hh:mm:ss".into(), USUAL_WIDTH),
            DataType::Decimal128(_, scale @ 1..=15) => (format!("0.{}", "0".repeat(scale as usize)), DATETIME_WIDTH),
            // The general format would show an id of twelve digits as 1.23E+11.
            DataType::Int64 | DataType::Decimal128(_, 0) => ("0".into(), f64::DIGITS as usize + 2),
            _ => ("General".into(), USUAL_WIDTH),
        };
        let width = (name.chars().count() + 2).clamp(width, MAX_WIDTH);
        let subtype = if *data_type == DataType::Float32 { Subtype::Float32 } else { Subtype::Plain };
        Self { name: name.into(), width, style: Style::new().set_num_format(pattern), subtype }
    }

    /// What no number in a cell can hold is written as text, and text is never taken for a formula.
    fn write(&self, sheet: &mut Worksheet, row: u32, column: u16, value: Value) -> Result<(), XlsxError> {
        let value = self.subtype.detach(value);
        let number = match value {
            Value::Null => return Ok(()),
            Value::Bool(flag) => return sheet.write_boolean(row, column, flag).map(drop),
            Value::Text(text) => return sheet.write_string(row, column, text).map(drop),
            Value::Int(int) => (u128::from(int.unsigned_abs()) < TOO_MANY_DIGITS).then_some(int as f64),
            Value::Float(float) => float.is_finite().then_some(float),
            Value::Decimal { digits, scale } => value.as_float().filter(|_| is_short(digits, scale)),
            Value::Date(days) => i64::from(days).checked_mul(MICROS_PER_DAY).and_then(serial::of_datetime),
            // Spreadsheets round to the millisecond, which could even change the day.
            Value::DateTime(micros) | Value::Time(micros) if micros % 1000 != 0 => None,
            Value::DateTime(micros) => serial::of_datetime(micros),
            Value::Time(micros) => Some(serial::of_time(micros)),
            _ => None,
        };
        match number {
            Some(number) => sheet.write_number_with_format(row, column, number, &self.style).map(drop),
            None => sheet.write_string(row, column, value.to_string()).map(drop),
        }
    }
}

/// Whether a decimal has few enough digits, not counting zeros at the end of its fraction.
fn is_short(digits: i128, scale: i8) -> bool {
    let without_zero = |digits: u128, _| if digits.is_multiple_of(10) { digits / 10 } else { digits };
    (0..scale).fold(digits.unsigned_abs(), without_zero) < TOO_MANY_DIGITS
}

/// What the writer has made since it was last drained. It must own what it writes to, and we must keep the output.
#[derive(Clone, Default)]
struct Compressed(Arc<Mutex<Vec<u8>>>);

impl Write for Compressed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Writing {
    to: Destination,
    output: Output,
    writer: Writer,
    compressed: Compressed,
    columns: Vec<Column>,
    /// The next row, from 0.
    row: u32,
}

impl Writing {
    fn start(&mut self) -> Result<(), XlsxError> {
        self.writer.set_zip_compression_level(COMPRESSION_LEVEL).save_to_writer_start(self.compressed.clone())?;
        let sheet = self.writer.add_worksheet_with_streaming()?;
        if let Some(name) = &self.to.sheet {
            sheet.set_name(name)?;
        }
        for (at, column) in (0..).zip(&self.columns) {
            sheet.set_column_width(at, column.width as f64)?;
        }
        if self.to.header {
            let names = self.columns.iter().map(|column| &column.name);
            sheet.set_freeze_panes(1, 0)?.write_row_with_format(0, 0, names, &Style::new().set_bold())?;
            self.row = 1;
        }
        Ok(())
    }

    fn add(&mut self, rows: &Rows) -> Result<()> {
        if rows.len > (MAX_ROWS - self.row) as usize {
            let problem = "a sheet holds 1,048,576 rows, the header included; write CSV or Parquet, or fewer rows";
            return Err(refusal(&self.to, problem));
        }
        let sheet = self.writer.worksheet_from_index(0).map_err(Error::external)?;
        for row in 0..rows.len {
            for ((at, column), array) in (0..).zip(&self.columns).zip(&rows.arrays) {
                column.write(sheet, self.row, at, Value::from_array(array, row)).map_err(|error| {
                    refusal(&self.to, format!("in field {} of row {}: {error}", column.name, self.row + 1))
                })?;
            }
            self.row += 1;
        }
        self.drain()
    }

    fn drain(&mut self) -> Result<()> {
        self.output.write(&std::mem::take(&mut *self.compressed.0.lock()))
    }

    fn commit(mut self) -> Result<()> {
        self.writer.save_to_writer_finish().map_err(|error| refusal(&self.to, error))?;
        self.drain()?;
        self.output.commit()
    }
}

impl Ordered<Rows> for Option<Writing> {
    type Output = Commit;

    fn push(&mut self, rows: Rows) -> Result<Items<Commit>> {
        self.as_mut().map(|writing| writing.add(&rows)).transpose().map(|_| items(None))
    }

    fn finish(&mut self) -> Result<Items<Commit>> {
        Ok(items(self.take().map(|writing| Box::new(|| writing.commit()) as Commit)))
    }
}
