//! From chunks to indexed rows, in parallel.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cursorx_core::internal::{Items, Ordered, Pool, Stream, items};
use cursorx_core::{Error, ErrorKind, Result};

use super::careful::{BadRow, Rewriter, Rewritten, Slice};
use super::chunks::{Chunk, Chunks};
use super::columns::Cells;
use super::input::{TextInput, max_row_bytes};
use super::layout::Layout;
use super::scan::{Index, is_regular};
use super::splitter::Syntax;

pub(super) const UNCLOSED: &str =
    "a quote opens in this row and is never closed. If quotes are plain characters here, say file(path;quote=\"\")";

const SWALLOWS_ROWS: &str = "a quote opens in this row and closes lines later, yet each of those lines is a whole row. \
    If quotes are plain characters here, say file(path;quote=\"\"), and if not, quote=\"\\\"\"";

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
    syntax: Syntax,
    doubts_quotes: bool,
    width: usize,
    /// The most fields in one batch.
    most_fields: usize,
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
    /// Whether it is a slice of another chunk, and still to be indexed.
    is_slice: bool,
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
    pub fn new(input: &Arc<TextInput>, layout: &Layout, batch_bytes: usize, keeps_going: bool) -> Arc<Self> {
        Arc::new(Self {
            input: input.clone(),
            syntax: layout.syntax.clone(),
            doubts_quotes: layout.doubts_quotes,
            width: layout.names.len().max(1),
            // A field takes a byte of text, four of the index and eight of a column, so this is some four batches' worth.
            most_fields: batch_bytes / 3,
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
            if space.is_slice {
                self.index(&mut space, true);
            }
            self.input.context.count_read(space.index.rows, bytes as u64);
            let made = self
                .check_rows(&space)
                .and_then(|()| self.check_quotes(&space))
                .and_then(|()| finish(&self, &mut space));
            space.chunk.shrink();
            if !space.is_slice {
                self.buffers.put(space.chunk);
                self.indexes.put(space.index);
            }
            made
        })
    }

    /// Indexes the chunk, supposing that it starts outside quotes. False if it is irregular and `may_rewrite` is not set.
    fn index(&self, space: &mut Workspace, may_rewrite: bool) -> bool {
        space.index.width = self.width;
        let is_regular = is_regular(space.chunk.padded(), &self.syntax, &mut space.index);
        let most_fields = if space.is_slice { usize::MAX } else { self.most_fields };
        let rewriter = Rewriter { syntax: &self.syntax, keeps_going: self.keeps_going, most_fields };
        space.rewritten = (!is_regular && may_rewrite).then(|| rewriter.rewrite(space.chunk.text(), &mut space.index));
        is_regular || may_rewrite
    }

    /// Fails at the first row that could not be split, unless such rows are handed on.
    fn check_rows(&self, space: &Workspace) -> Result<()> {
        match space.rewritten.as_ref().and_then(|rows| rows.bad.first()) {
            Some(bad) if !self.keeps_going => Err(self.bad_line(space, bad.line, bad.problem.clone())),
            _ => Ok(()),
        }
    }

    /// Fails at a row of several lines that would as well be several rows, if quotes were plain characters.
    fn check_quotes(&self, space: &Workspace) -> Result<()> {
        let Cells { text, index } = space.cells();
        if !self.doubts_quotes || self.width == 1 || !index.has_quotes || index.lines == index.rows as u64 {
            return Ok(());
        }
        let is_several = |&row: &usize| {
            let mut lines = text[index.row(row)].split_inclusive(|&byte| byte == b'\n');
            let is_whole = |line: &[u8]| memchr::memchr_iter(self.syntax.separator[0], line).count() + 1 == self.width;
            lines.clone().nth(1).is_some() && lines.all(is_whole)
        };
        let found = (0..index.rows).find(is_several);
        found.map_or(Ok(()), |row| Err(self.bad_line(space, space.line_of(row), SWALLOWS_ROWS.into())))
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
        let scanner = &self.scanner;
        let bytes = space.chunk.lines.len();
        let context = &scanner.input.context;
        if let Some(offset) = space.chunk.resumes_at {
            self.first_line = FirstLine::AtByte(offset);
            self.lines = 0;
        }
        space.first_line = self.first_line;
        space.lines_before = self.lines;
        if !self.open_row.is_empty() && scanner.syntax.has_standard_quotes() && !space.chunk.text().contains(&b'"') {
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
            scanner.check_rows(&space)?;
            self.open_row = space.chunk.text()[space.index.consumed..].to_vec();
        }
        self.lines += space.index.lines;
        if space.chunk.is_cut_off || self.open_row.len() > max_row_bytes(context) {
            return Err(scanner.bad_line(&space, space.index.lines, too_long(max_row_bytes(context))));
        }
        let later = space.rewritten.as_mut().map(|rows| std::mem::take(&mut rows.later)).unwrap_or_default();
        let slices = later.into_iter().map(|Slice { bytes, line }| {
            let mut chunk = Chunk::default();
            chunk.prepend(context, &space.chunk.text()[bytes])?;
            let lines_before = space.lines_before + line;
            Ok((
                Workspace { chunk, first_line: space.first_line, lines_before, is_slice: true, ..Workspace::default() },
                0,
            ))
        });
        let slices = slices.collect::<Result<Vec<_>>>()?;
        Ok(items([(space, bytes)].into_iter().chain(slices)))
    }

    fn finish(&mut self) -> Result<Items<Self::Output>> {
        if self.open_row.is_empty() {
            return Ok(items(None));
        }
        let end = Workspace { first_line: self.first_line, lines_before: self.lines, ..Workspace::default() };
        Err(self.scanner.bad_line(&end, 0, UNCLOSED.into()))
    }
}
