//! Finding the table among a sheet's cells, and giving its rows to the scan.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cursorx_core::Result;
use cursorx_expr::infer::Cell;

use super::grid::{Grid, Row, rows};
use crate::file::Segment;
use crate::options::TextOptions;
use crate::schemaless::{Chunk, Chunks, FieldCells, Parsed, RowFormat};
use crate::text::{check_for_totals, distinct_names};

/// The header is looked for, and types are guessed, in so many bytes of rows.
const SAMPLE_BYTES: usize = 256 << 10;

/// As in text, more single values than this above a wider row are no title.
const MAX_TITLE_ROWS: usize = 5;

pub(super) struct SheetTable {
    path: PathBuf,
    grid: Arc<Grid>,
    /// Those that hold its values, from 0.
    rows: Range<u32>,
    /// Each field's column and name.
    fields: Vec<(usize, String)>,
    null_words: Vec<String>,
}

impl SheetTable {
    pub fn find(path: &Path, grid: Arc<Grid>, options: &TextOptions) -> Result<Self> {
        let last = grid.last_rows.iter().rev().nth(options.footer.unwrap_or(0));
        let end = last.map_or(0, |last| last + 1);
        let first_filled = grid.columns.iter().flatten().map(|rows| *rows.start()).min().unwrap_or(0);
        let skipped = options.skip_lines.unwrap_or(0).min(end as usize) as u32;
        let start = skipped.max(first_filled).min(end);

        let top = first_chunk(&grid, start..end)?;
        let filled: Vec<_> = (start..).zip(rows(&top.bytes)).filter(|(_, row)| row.clone().next().is_some()).collect();
        let titles = if options.header && options.skip_lines.is_none() { title_rows(&filled) } else { 0 };
        let (start, header) = match filled.get(titles) {
            Some((number, row)) if options.header => (number + 1, Some(row.clone())),
            Some((number, _)) => (*number, None),
            None => (start, None),
        };
        if options.footer.is_none() && end > start + 1 {
            let last = first_chunk(&grid, end - 1..end)?;
            let values: Vec<_> = rows(&last.bytes).flatten().map(|(_, cell)| spelled(&cell)).collect();
            check_for_totals(values.iter().cloned(), &values.join(","), path)?;
        }
        let fields = fields(&grid, header, start..end);
        let null_words = options.null_words.clone().unwrap_or_else(|| vec!["#N/A".into()]);
        Ok(Self { path: path.into(), grid, rows: start..end, fields, null_words })
    }

    fn is_null_word(&self, cell: &Cell<'_>) -> bool {
        let is_one = |text: &[u8]| self.null_words.iter().any(|word| word.as_bytes() == text);
        match cell {
            Cell::Text(text) => is_one(text.as_bytes()),
            Cell::Int(int) => self.null_words.iter().any(|word| word.parse() == Ok(*int)),
            Cell::Float(float) => self.null_words.iter().any(|word| word.parse() == Ok(*float)),
            _ => false,
        }
    }
}

fn first_chunk(grid: &Arc<Grid>, rows: Range<u32>) -> Result<Chunk> {
    let none = Chunk { bytes: Vec::new(), start: 0, before: rows.start.into() };
    grid.chunks(rows, SAMPLE_BYTES).next().unwrap_or(Ok(none))
}

fn spelled(cell: &Cell<'_>) -> String {
    String::from_utf8_lossy(&cell.spelled(false)).trim().into()
}

/// How many of the `filled` rows, each with its number, are certainly a title above the header.
fn title_rows(filled: &[(u32, Row<'_>)]) -> usize {
    let width = |row: &Row<'_>| row.clone().count();
    let titles = filled.iter().take_while(|(_, row)| width(row) == 1).count();
    let Some((number, header)) = filled.get(titles).filter(|_| (1..=MAX_TITLE_ROWS).contains(&titles)) else {
        return 0;
    };
    let is_text = |(_, cell): &(usize, Cell<'_>)| matches!(cell, Cell::Text(_));
    let has_names = header.clone().all(|cell| is_text(&cell));
    let starts_with_name = header.clone().next().is_some_and(|cell| is_text(&cell));
    let is_set_apart = filled[titles - 1].0 + 1 < *number;
    let is_above_values = filled.get(titles + 1).is_some_and(|(_, row)| !row.clone().all(|cell| is_text(&cell)));
    let below = &filled[titles + 1..];
    let is_table_below = 2 * below.iter().filter(|(_, row)| width(row) > 1).count() >= below.len();
    let is_header = is_set_apart && starts_with_name || has_names && (is_above_values || width(header) > 2);
    if is_header && is_table_below { titles } else { 0 }
}

/// The columns that have a name in the `header` or a value among the `rows`, each with a name of its own.
fn fields(grid: &Grid, header: Option<Row<'_>>, rows: Range<u32>) -> Vec<(usize, String)> {
    let mut given = vec![String::new(); grid.columns.len()];
    header.into_iter().flatten().for_each(|(column, name)| given[column] = spelled(&name));
    let has_values = |column: usize| {
        grid.columns[column].as_ref().is_some_and(|filled| *filled.start() < rows.end && *filled.end() >= rows.start)
    };
    let columns: Vec<_> = (0..given.len()).filter(|&column| !given[column].is_empty() || has_values(column)).collect();
    let name =
        |&column: &usize| if given[column].is_empty() { format!("_{}", column + 1) } else { given[column].clone() };
    let names = distinct_names(&columns.iter().map(name).collect::<Vec<_>>());
    columns.into_iter().zip(names).collect()
}

impl RowFormat for SheetTable {
    fn name(&self) -> &Path {
        &self.path
    }

    fn sample(&self) -> Result<(Chunk, bool)> {
        let chunk = first_chunk(&self.grid, self.rows.clone())?;
        let is_everything = rows(&chunk.bytes).count() == self.rows.len();
        Ok((chunk, is_everything))
    }

    fn chunks(&self, segment: Option<Segment>, bytes: usize) -> Result<Chunks> {
        let share = segment.unwrap_or(Segment { index: 0, count: 1 }).of(self.rows.len() as u64);
        let wanted = self.rows.start + share.start as u32..self.rows.start + share.end as u32;
        Ok(Box::new(self.grid.chunks(wanted, bytes)))
    }

    fn parse<'a>(&self, chunk: &'a Chunk, wanted: &dyn Fn(&str) -> bool) -> Result<Parsed<'a>> {
        let mut columns: Vec<_> = self.grid.columns.iter().map(|_| None).collect();
        for (column, name) in self.fields.iter().filter(|(_, name)| wanted(name)) {
            columns[*column] = Some(FieldCells::new(name.clone(), 0));
        }
        let mut count = 0;
        for row in rows(&chunk.bytes) {
            for (column, cell) in row {
                let Some(cells) = &mut columns[column] else { continue };
                if !self.is_null_word(&cell) {
                    cells.push(count, cell);
                }
            }
            count += 1;
        }
        Ok(Parsed { rows: count, fields: columns.into_iter().flatten().collect() })
    }

    fn line_of(&self, chunk: &Chunk, row: usize) -> Result<u64> {
        Ok(chunk.before + row as u64 + 1)
    }
}
