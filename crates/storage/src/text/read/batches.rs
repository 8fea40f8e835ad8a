//! From indexed rows to batches, and what becomes of rows that cannot be read.

use std::path::Path;

use arrow::array::{BooleanArray, RecordBatch, new_null_array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use cursorx_core::internal::{Items, LINE, Ordered, Stream, items, new_batch};
use cursorx_core::{ErrorKind, Result};
use cursorx_expr::infer::{NullWords, Reading};

use super::careful::BadRow;
use super::columns::{Parser, raw_lines};
use super::source::{Scanner, Workspace};
use crate::output::{Durability, Output};
use crate::text::write::write_quoted;

/// A field to parse.
pub(super) struct ParsedField {
    pub name: String,
    /// `None` for an unnamed one that only other files of the glob have.
    pub column: Option<usize>,
    pub reading: Reading,
    /// Whether a value that cannot be read shows a guess to be wrong, and not the value.
    pub is_guess: bool,
    /// Whether it is text only because it has held nothing but placeholders such as `NA`.
    pub has_only_placeholders: bool,
    /// If not, it is only checked.
    pub is_wanted: bool,
}

/// A value that its field's reading does not take.
struct BadValue<'a> {
    row: usize,
    column: usize,
    field: &'a ParsedField,
}

pub(super) struct Batches {
    pub fields: Vec<ParsedField>,
    pub schema: SchemaRef,
    pub null_words: NullWords,
    /// Whether bad rows go to a file of rejects.
    pub rejects: bool,
}

/// A batch, and the lines for the file of rejects.
pub(super) type Parsed = (RecordBatch, Vec<u8>);

impl Batches {
    pub fn parse(&self, scanner: &Scanner, space: &mut Workspace) -> Result<Parsed> {
        let cells = space.cells();
        let mut arrays = Vec::new();
        let mut bad_values = Vec::new();
        let mut bad_rows = Vec::new();
        for field in &self.fields {
            let Some(column) = field.column else {
                arrays.extend(field.is_wanted.then(|| new_null_array(&field.reading.data_type(), cells.index.rows)));
                continue;
            };
            let parser = Parser { cells, column, null_words: &self.null_words, bad_rows: &mut bad_rows };
            let array = parser.parse(&field.reading)?;
            bad_rows.extend(field.has_only_placeholders.then(|| cells.first_numeral(column)).flatten());
            arrays.extend(field.is_wanted.then_some(array));
            bad_values.extend(bad_rows.drain(..).map(|row| BadValue { row, column, field }));
        }
        bad_values.sort_by_key(|bad| bad.row);
        if let Some(&BadValue { row, column, field }) =
            bad_values.iter().find(|bad| bad.field.is_guess || !self.rejects)
        {
            return Err(ErrorKind::BadValue {
                path: scanner.input.name.clone(),
                line: scanner.line_number(space, space.line_of(row))?,
                field: field.name.clone(),
                value: cells.show(row, column),
                expected: if field.has_only_placeholders { "missing".into() } else { field.reading.describe() },
                guessed: field.is_guess,
            }
            .into());
        }
        bad_values.dedup_by_key(|bad| bad.row);
        let rejected = if self.rejects { Self::rejected(scanner, space, &bad_values)? } else { Vec::new() };
        if self.schema.fields().last().is_some_and(|field| field.name() == LINE) {
            let (text, start) = space.take_text();
            arrays.push(raw_lines(text, start, &space.index));
        }
        let batch = new_batch(&self.schema, arrays, space.index.rows)?;
        if bad_values.is_empty() {
            return Ok((batch, rejected));
        }
        let mut is_good = vec![true; batch.num_rows()];
        bad_values.iter().for_each(|bad| is_good[bad.row] = false);
        Ok((filter_record_batch(&batch, &BooleanArray::from(is_good))?, rejected))
    }

    /// The chunk's malformed rows and those with `bad_values`, as lines of the file of rejects.
    fn rejected(scanner: &Scanner, space: &mut Workspace, bad_values: &[BadValue<'_>]) -> Result<Vec<u8>> {
        let mut bad = space.take_bad_rows();
        bad.extend(bad_values.iter().map(|&BadValue { row, column, field }| BadRow {
            line: space.line_of(row),
            problem: format!(
                "{:?} in field {} is not {}",
                space.cells().show(row, column),
                field.name,
                field.reading.describe()
            ),
            text: space.cells().text[space.index.row(row)].trim_ascii_end().to_vec(),
        }));
        bad.sort_by_key(|row| row.line);
        let first_line = if bad.is_empty() { 0 } else { scanner.line_number(space, 0)? };
        let mut text = Vec::new();
        for row in bad {
            text.extend(format!("{},", first_line + row.line).bytes());
            write_quoted(&mut text, row.problem.as_bytes());
            text.push(b',');
            write_quoted(&mut text, &row.text);
            text.push(b'\n');
        }
        Ok(text)
    }
}

/// The batches of `parsed`, whose rejected rows are written to `path` if there is one.
pub(super) fn with_rejects(parsed: Stream<Parsed>, path: Option<&Path>) -> Result<Stream> {
    struct Rejects(Option<Output>);
    impl Ordered<Parsed> for Rejects {
        type Output = RecordBatch;

        fn push(&mut self, (batch, lines): Parsed) -> Result<Items<RecordBatch>> {
            self.0.iter_mut().try_for_each(|output| output.write(&lines)).map(|()| items([batch]))
        }

        fn finish(&mut self) -> Result<Items<RecordBatch>> {
            self.0.take().map_or(Ok(()), Output::commit).map(|()| items(None))
        }
    }
    let Some(path) = path else { return Ok(parsed.map_items(|(batch, _)| Ok(batch))) };
    let mut output = Output::create(parsed.context(), path, Durability::Synced)?;
    output.write(b"line,problem,row\n")?;
    Ok(parsed.ordered(Rejects(Some(output))))
}
