//! From chunks to indexed rows, in parallel.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cursorx_core::internal::{Items, Ordered, Pool, Stream, items};
use cursorx_core::{Error, ErrorKind, Result};

use super::careful::{BadRow, Rewritten, rewrite};
use super::chunks::{Chunk, Chunks};
use super::columns::Cells;
use super::input::{TextInput, max_row_bytes};
use super::scan::{Index, is_regular};

pub(super) const UNCLOSED: &str = "a quote opens in this row and is never closed";

pub(super) fn too_long(limit: usize) -> String {
    format!("the row is longer than {} MiB, an eighth of the memory budget; is a quote left open?", limit >> 20)
}

/// Where a scan starts, for the line numbers in messages.
#[derive(Clone, Copy)]
pub(super) enum FirstLine {
    /// After this many lines.
    After(u64),
    /// At this byte; the lines before it are counted only if need be.
    AtByte(u64),
}

impl Default for FirstLine {
    fn default() -> Self {
        Self::After(0)
    }
}

/// Finds the rows of chunks.
pub(super) struct Scanner {
    pub input: Arc<TextInput>,
    separator: Vec<u8>,
    width: usize,
    /// Whether bad rows are handed on. Otherwise the first is an error.
    keeps_going: bool,
    /// Whether some chunk has started inside quotes. From then on, one that looks irregular probably does too.
    has_multiline_rows: AtomicBool,
    pub buffers: Chunks,
    indexes: Pool<Index>,
}

/// What one chunk tells the next.
struct Carry {
    scanner: Arc<Scanner>,
    /// The start of a row that is still inside quotes.
    open_row: Vec<u8>,
    first_line: FirstLine,
    /// The lines since then.
    lines: u64,
}

/// One chunk's rows.
#[derive(Default)]
pub(super) struct Workspace {
    chunk: Chunk,
    pub index: Index,
    /// The rows' text, if it is not the chunk's own.
    rewritten: Option<Rewritten>,
    first_line: FirstLine,
    /// The lines from there to this chunk.
    lines_before: u64,
}

impl Workspace {
    pub fn cells(&self) -> Cells<'_> {
        Cells {
            text: self.rewritten.as_ref().map_or_else(|| self.chunk.padded(), |rewritten| &rewritten.text),
            index: &self.index,
        }
    }

    /// How many lines of the chunk come before `row`.
    pub fn line_of(&self, row: usize) -> u64 {
        match &self.rewritten {
            Some(rewritten) => rewritten.lines[row].into(),
            None if self.index.lines == self.index.rows as u64 => row as u64,
            None => memchr::memchr_iter(b'\n', &self.chunk.text()[..self.index.row(row).start]).count() as u64,
        }
    }

    /// The rows that could not be split.
    pub fn take_bad_rows(&mut self) -> Vec<BadRow> {
        self.rewritten.as_mut().map(|rewritten| std::mem::take(&mut rewritten.bad)).unwrap_or_default()
    }

    /// Gives up the buffer that the rows' text is in, and tells where it starts there.
    pub fn take_text(&mut self) -> (Vec<u8>, usize) {
        match self.rewritten.take() {
            Some(rewritten) => (rewritten.text, 0),
            None => (std::mem::take(&mut self.chunk.buffer), self.chunk.lines.start),
        }
    }
}

impl Scanner {
    pub fn new(input: &Arc<TextInput>, separator: &[u8], width: usize, keeps_going: bool) -> Arc<Self> {
        Arc::new(Self {
            input: input.clone(),
            separator: separator.to_vec(),
            width: width.max(1),
            keeps_going,
            has_multiline_rows: false.into(),
            buffers: Arc::default(),
            indexes: Pool::default(),
        })
    }

    /// What `finish` makes of the rows of each of `chunks`.
    ///
    /// Each is indexed in parallel, on the supposition that it starts outside quotes. The chunk before then confirms
    /// that, or hands over the row that is still open.
    pub fn scan<T: Send + 'static>(
        self: Arc<Self>,
        chunks: Stream<Chunk>,
        first_line: FirstLine,
        finish: impl Fn(&Self, &mut Workspace) -> Result<T> + Send + Sync + 'static,
    ) -> Stream<T> {
        let scanner = self.clone();
        let indexed = chunks.map_items(move |chunk| {
            let mut space =
                Workspace { chunk, index: scanner.indexes.take().unwrap_or_default(), ..Workspace::default() };
            let is_indexed = scanner.index(&mut space, !scanner.has_multiline_rows.load(Relaxed));
            Ok((space, is_indexed))
        });
        let carry = Carry { scanner: self.clone(), open_row: Vec::new(), first_line, lines: 0 };
        indexed.ordered(carry).map_items(move |(mut space, bytes)| {
            self.input.context.count_read(space.index.rows, bytes as u64);
            let made = finish(&self, &mut space);
            space.chunk.shrink();
            self.buffers.put(space.chunk);
            self.indexes.put(space.index);
            made
        })
    }

    /// Indexes the chunk, supposing that it starts outside quotes. False if it is irregular and `may_rewrite` is not set.
    fn index(&self, space: &mut Workspace, may_rewrite: bool) -> bool {
        space.index.width = self.width;
        let is_regular = is_regular(space.chunk.padded(), &self.separator, &mut space.index);
        let most_bytes = 6 * space.chunk.lines.len() + max_row_bytes(&self.input.context);
        space.rewritten = (!is_regular && may_rewrite)
            .then(|| rewrite(space.chunk.text(), &self.separator, self.keeps_going, most_bytes, &mut space.index));
        is_regular || may_rewrite
    }

    /// The number in the file of the line that comes after `lines` of the chunk.
    pub fn line_number(&self, space: &Workspace, lines: u64) -> Result<u64> {
        let before = match space.first_line {
            FirstLine::AtByte(offset) => self.input.lines_before(offset)?,
            FirstLine::After(count) => count,
        };
        Ok(before + space.lines_before + lines + 1)
    }

    fn bad_line(&self, space: &Workspace, lines: u64, problem: String) -> Error {
        self.line_number(space, lines).map_or_else(
            |error| error,
            |line| ErrorKind::BadLine { path: self.input.name.clone(), line, problem }.into(),
        )
    }
}

impl Ordered<(Workspace, bool)> for Carry {
    /// With the bytes that were read for it.
    type Output = (Workspace, usize);

    fn push(&mut self, (mut space, is_indexed): (Workspace, bool)) -> Result<Items<Self::Output>> {
        let (scanner, bytes) = (&self.scanner, space.chunk.lines.len());
        let context = &scanner.input.context;
        if let Some(offset) = space.chunk.resumes_at {
            self.first_line = FirstLine::AtByte(offset);
            self.lines = 0;
        }
        space.first_line = self.first_line;
        space.lines_before = self.lines;
        if !self.open_row.is_empty() && !space.chunk.text().contains(&b'"') {
            // The whole chunk lies within the open quotes.
            self.open_row.extend_from_slice(space.chunk.text());
            (space.index.rows, space.index.lines) = (0, 0);
            space.rewritten = None;
        } else {
            if !self.open_row.is_empty() {
                scanner.has_multiline_rows.store(true, Relaxed);
                space.chunk.prepend(context, &self.open_row)?;
            }
            if !is_indexed || !self.open_row.is_empty() {
                scanner.index(&mut space, true);
            }
            if let Some(bad) =
                space.rewritten.as_ref().and_then(|rows| rows.bad.first()).filter(|_| !scanner.keeps_going)
            {
                return Err(scanner.bad_line(&space, bad.line, bad.problem.clone()));
            }
            self.open_row = space.chunk.text()[space.index.consumed..].to_vec();
        }
        self.lines += space.index.lines;
        if space.chunk.is_cut_off || self.open_row.len() > max_row_bytes(context) {
            return Err(scanner.bad_line(&space, space.index.lines, too_long(max_row_bytes(context))));
        }
        Ok(items([(space, bytes)]))
    }

    fn finish(&mut self) -> Result<Items<Self::Output>> {
        if self.open_row.is_empty() {
            return Ok(items(None));
        }
        let end = Workspace { first_line: self.first_line, lines_before: self.lines, ..Workspace::default() };
        Err(self.scanner.bad_line(&end, 0, UNCLOSED.into()))
    }
}
