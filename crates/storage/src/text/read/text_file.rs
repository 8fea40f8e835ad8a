//! One file of delimited text: its layout, and which of its bytes hold rows.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use cursorx_core::Result;
use cursorx_core::internal::{Stream, rows_per_batch};

use super::careful::Rewriter;
use super::chunks::{positioned, sequential};
use super::columns::Cells;
use super::input::{Sample, TextInput};
use super::layout::Layout;
use super::scan::{Index, PADDING, is_regular};
use super::segments::row_start;
use super::source::{FirstLine, Scanner, Workspace};
use crate::file::Segment;
use crate::options::TextOptions;

/// No more of a sample's fields are looked at, however many its short rows stand for.
const SAMPLE_FIELDS: usize = 1 << 18;

pub(super) struct TextFile {
    pub input: Arc<TextInput>,
    pub layout: Layout,
    /// The bytes that hold all the rows; the end is known only for a plain file.
    pub rows: Range<u64>,
    /// How many of the columns have names in the header. Those after them are called by their positions.
    pub named: usize,
    row_bytes: usize,
}

/// The first rows of a file, regular and indexed. What is wrong with the others is reported when they are read.
pub(super) struct SampleRows {
    text: Vec<u8>,
    index: Index,
    pub is_everything: bool,
}

impl TextFile {
    pub fn new(input: TextInput, sample: &Sample, path: &Path, options: &TextOptions) -> Result<(Self, SampleRows)> {
        let mut layout = Layout::of(&input, sample, options, path)?;
        let named = layout.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        for (at, name) in layout.names.iter_mut().enumerate().skip(named) {
            *name = format!("_{}", at + 1);
        }
        let tail = layout.tail();
        let text = &sample.text[layout.start..];
        let text = &text[..tail.rows_end(text).unwrap_or(0)];
        let start = (sample.offset + layout.start) as u64;
        let rows = match input.plain() {
            Some(plain) => {
                let (rows, last_rows) = tail.rows_of(plain, start)?;
                tail.check_for_totals(&last_rows, &input.name).map(|()| rows)?
            }
            None if sample.is_everything => tail.check_for_totals(text, &input.name).map(|()| start..u64::MAX)?,
            None => start..u64::MAX,
        };
        let first_rows = SampleRows::new(text, &layout, sample.is_everything);
        let Index { consumed, lines, .. } = first_rows.index;
        let row_bytes = match first_rows.index.rows {
            0 => sample.text.len(),
            rows if first_rows.index.width * rows < SAMPLE_FIELDS => consumed / rows,
            _ => consumed / lines as usize,
        };
        input.context.note_row(row_bytes);
        Ok((Self { input: Arc::new(input), layout, rows, named, row_bytes }, first_rows))
    }

    /// The place of each column, by its name.
    pub fn columns(&self) -> HashMap<&str, usize> {
        self.layout.names.iter().map(String::as_str).zip(0..).collect()
    }

    /// The bytes of the rows that fall in `segment`.
    pub fn part(&self, segment: Segment) -> Result<Range<u64>> {
        let plain = self.input.seekable("segments")?;
        let share = segment.of(self.rows.end - self.rows.start);
        let cut = |offset: u64| row_start(plain, &self.rows, &self.layout, self.rows.start + offset);
        let start = cut(share.start)?;
        Ok(start..cut(share.end)?.max(start))
    }

    /// What `finish` makes of each chunk of the `parts`, or of all the rows. Unless it `keeps_going`, a bad row is an error.
    pub fn scan<T: Send + 'static>(
        &self,
        parts: Option<&[Range<u64>]>,
        batch_bytes: usize,
        keeps_going: bool,
        finish: impl Fn(&Scanner, &mut Workspace) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Stream<T>> {
        let scanner = Scanner::new(&self.input, &self.layout, batch_bytes, keeps_going);
        // Each field takes its place in the index, however short or absent it is.
        let indexed_bytes = self.row_bytes.max(size_of::<u32>() * self.layout.names.len());
        let step = (rows_per_batch(batch_bytes, indexed_bytes) * self.row_bytes).clamp(1, batch_bytes);
        let first_line = match parts {
            Some([first, ..]) => FirstLine::AtByte(first.start),
            _ => FirstLine::After(self.layout.lines),
        };
        let chunks = match self.input.plain() {
            Some(plain) => {
                let parts = parts.unwrap_or(std::slice::from_ref(&self.rows));
                self.input.context.count_expected(parts.iter().map(|part| part.end - part.start).sum());
                positioned(plain, parts, step, scanner.buffers.clone())
            }
            None => sequential(&self.input, self.rows.start, self.layout.tail(), step, scanner.buffers.clone())?,
        };
        Ok(scanner.scan(chunks, first_line, finish))
    }
}

impl SampleRows {
    fn new(text: &[u8], layout: &Layout, is_everything: bool) -> Self {
        let mut index = Index { width: layout.names.len().max(1), ..Index::default() };
        let padded = [text, &[0; PADDING]].concat();
        if is_regular(&padded, &layout.syntax, &mut index) {
            return Self { text: padded, index, is_everything };
        }
        let rewriter = Rewriter { syntax: &layout.syntax, keeps_going: true, most_fields: SAMPLE_FIELDS };
        let rewritten = rewriter.rewrite(text, &mut index);
        Self { text: rewritten.text, index, is_everything: is_everything && rewritten.later.is_empty() }
    }

    pub fn cells(&self) -> Cells<'_> {
        Cells { text: &self.text, index: &self.index }
    }
}
