//! From chunks to indexed rows, in parallel.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cursorx_core::engine::{Halt, Morsel, Pool, Ticket, Turnstile};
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

/// Reads chunks and finds their rows.
pub(super) struct Scanner {
    pub input: Arc<TextInput>,
    chunks: Chunks,
    separator: Vec<u8>,
    width: usize,
    /// Whether bad rows are handed on. Otherwise the first is an error.
    keeps_going: bool,
    /// Whether some chunk has started inside quotes. From then on, one that looks irregular probably does too.
    has_multiline_rows: AtomicBool,
    carry: Turnstile<Carry>,
    workspaces: Pool<Workspace>,
}

/// What one chunk tells the next.
#[derive(Default)]
struct Carry {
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
    pub fn new(
        input: &Arc<TextInput>,
        chunks: Chunks,
        separator: &[u8],
        width: usize,
        first_line: FirstLine,
        keeps_going: bool,
    ) -> Self {
        let (input, separator) = (input.clone(), separator.to_vec());
        Self {
            input,
            chunks,
            separator,
            width: width.max(1),
            keeps_going,
            has_multiline_rows: false.into(),
            carry: Turnstile::new(Carry { first_line, ..Carry::default() }),
            workspaces: Pool::default(),
        }
    }

    pub fn is_small(&self) -> bool {
        self.chunks.is_one()
    }

    /// Finds the next chunk's rows and makes them into a morsel by `finish`.
    pub fn pull<T>(
        &self,
        halt: &Halt,
        finish: impl FnOnce(&mut Workspace, &Ticket<'_>) -> Result<T>,
    ) -> Option<Morsel<T>> {
        let morsel = self.workspaces.with(Workspace::default, |space| {
            let Morsel { number, last, rows } = self.chunks.next(&mut space.chunk)?;
            let ticket = Ticket { number, last, halt };
            let rows = rows.and_then(|()| self.find_rows(space, &ticket)).and_then(|()| finish(space, &ticket));
            space.chunk.shrink();
            space.rewritten = None;
            Some(Morsel { number, last, rows })
        });
        if morsel.as_ref().is_none_or(|morsel| morsel.last) {
            self.workspaces.take_all();
        }
        morsel
    }

    fn find_rows(&self, space: &mut Workspace, ticket: &Ticket<'_>) -> Result<()> {
        let (context, bytes) = (&self.input.context, space.chunk.lines.len());
        let is_indexed = self.index(space, !self.has_multiline_rows.load(Relaxed));
        self.carry.pass(ticket, |carry| {
            if let Some(offset) = space.chunk.resumes_at {
                (carry.first_line, carry.lines) = (FirstLine::AtByte(offset), 0);
            }
            (space.first_line, space.lines_before) = (carry.first_line, carry.lines);
            if !carry.open_row.is_empty() && !space.chunk.text().contains(&b'"') {
                carry.open_row.extend_from_slice(space.chunk.text());
                (space.index.rows, space.index.lines, space.rewritten) = (0, 0, None);
            } else {
                if !carry.open_row.is_empty() {
                    self.has_multiline_rows.store(true, Relaxed);
                    space.chunk.prepend(context, &carry.open_row)?;
                }
                if !is_indexed || !carry.open_row.is_empty() {
                    self.index(space, true);
                }
                if let Some(bad) =
                    space.rewritten.as_ref().and_then(|rewritten| rewritten.bad.first()).filter(|_| !self.keeps_going)
                {
                    return Err(self.bad_line(space, bad.line, bad.problem.clone()));
                }
                carry.open_row = space.chunk.text()[space.index.consumed..].to_vec();
            }
            carry.lines += space.index.lines;
            if space.chunk.is_cut_off || carry.open_row.len() > max_row_bytes(context) {
                return Err(self.bad_line(space, space.index.lines, too_long(max_row_bytes(context))));
            } else if ticket.last && !carry.open_row.is_empty() {
                return Err(self.bad_line(space, space.index.lines, UNCLOSED.into()));
            }
            Ok(())
        })?;
        context.count_read(space.index.rows, bytes as u64);
        Ok(())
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
