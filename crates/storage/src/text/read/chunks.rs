//! Cutting text at newlines, without regard to quotes, into numbered chunks.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use cursorx_core::engine::{InputFile, Morsel, Purpose, Reservation};
use cursorx_core::{Context, IoOperation, Result};
use parking_lot::Mutex;

use super::input::{TextInput, max_row_bytes};
use super::scan::PADDING;
use crate::codec::Reader;

/// Read past a chunk's nominal end, to find the end of its last line without a second call.
const OVERLAP: usize = 2048;

pub(super) const LONG_ROW: Purpose = Purpose::needed("a very long row");

/// Whole lines and then [`PADDING`], in a buffer that is used again.
#[derive(Default)]
pub(super) struct Chunk {
    pub buffer: Vec<u8>,
    pub lines: Range<usize>,
    /// Whether a line after these is too long to be read.
    pub is_cut_off: bool,
    /// Where in the file it starts, if rows before it were left out.
    pub resumes_at: Option<u64>,
    /// Covers what is beyond a worker's usual buffer.
    pub reservation: Option<Reservation>,
}

impl Chunk {
    pub fn text(&self) -> &[u8] {
        &self.buffer[self.lines.clone()]
    }

    pub fn padded(&self) -> &[u8] {
        &self.buffer[self.lines.start..self.lines.end + PADDING]
    }

    /// Makes the buffer hold `len` bytes and the padding.
    fn make_room(&mut self, context: &Context, len: usize) -> Result<()> {
        if len > 2 * context.batch_bytes().max(64 << 10) {
            context.note_row(len / 2);
            self.reservation.get_or_insert_with(|| context.reservation()).resize(len, LONG_ROW)?;
        }
        if self.buffer.is_empty() {
            self.buffer = vec![0; len + 1 + PADDING];
        } else if self.buffer.len() < len + 1 + PADDING {
            self.buffer.reserve_exact(len + 1 + PADDING - self.buffer.len());
            self.buffer.resize(len + 1 + PADDING, 0);
        }
        Ok(())
    }

    /// Takes these bytes of the buffer as its lines. The last is given a newline if it lacks one.
    fn set_lines(&mut self, mut lines: Range<usize>) {
        if !lines.is_empty() && self.buffer[lines.end - 1] != b'\n' {
            self.buffer[lines.end] = b'\n';
            lines.end += 1;
        }
        self.buffer[lines.end..][..PADDING].fill(0);
        self.lines = lines;
    }

    /// Puts `earlier` in front of its lines.
    pub fn prepend(&mut self, context: &Context, earlier: &[u8]) -> Result<()> {
        let len = earlier.len() + self.lines.len();
        self.make_room(context, len)?;
        self.buffer.copy_within(self.lines.clone(), earlier.len());
        self.buffer[..earlier.len()].copy_from_slice(earlier);
        self.set_lines(0..len);
        Ok(())
    }

    /// Frees a buffer that grew for a long row.
    pub fn shrink(&mut self) {
        if self.reservation.take().is_some() {
            self.buffer = Vec::new();
        }
    }
}

pub(super) enum Chunks {
    /// Workers read their own parts of a file at the same time.
    Positioned {
        file: InputFile,
        parts: Vec<Part>,
        step: u64,
        next: AtomicU64,
    },
    Sequential {
        input: Arc<TextInput>,
        step: usize,
        filler: Vec<u8>,
        state: Mutex<Option<Stream>>,
    },
}

/// Whole rows of a file.
pub(super) struct Part {
    bytes: Range<u64>,
    /// The number of the chunk after its last.
    end_chunk: u64,
}

pub(super) struct Stream {
    reader: Reader,
    /// Bytes at the start that are not rows.
    skip: u64,
    /// What was read after the last chunk's end.
    rest: Vec<u8>,
    number: u64,
}

impl Chunks {
    /// Chunks of about `step` bytes from `ranges`, which start and end where rows do.
    pub fn positioned(file: &InputFile, ranges: &[Range<u64>], step: usize) -> Self {
        let (step, mut end_chunk) = (step as u64, 0);
        let parts = ranges.iter().chain(ranges.is_empty().then_some(&(0..0))).map(|bytes| {
            end_chunk += (bytes.end - bytes.start).div_ceil(step).max(1);
            Part { bytes: bytes.clone(), end_chunk }
        });
        Self::Positioned { file: file.clone(), parts: parts.collect(), step, next: 0.into() }
    }

    /// Chunks of all the input after `skip` bytes, without any last lines that hold only `filler`.
    pub fn sequential(input: &Arc<TextInput>, skip: u64, filler: Vec<u8>, step: usize) -> Result<Self> {
        let stream = Stream { reader: input.reader()?, skip, rest: Vec::new(), number: 0 };
        Ok(Self::Sequential { input: input.clone(), step, filler, state: Some(stream).into() })
    }

    pub fn is_one(&self) -> bool {
        matches!(self, Self::Positioned { parts, .. } if parts.last().is_some_and(|part| part.end_chunk == 1))
    }

    /// Reads the next chunk into `chunk`.
    pub fn next(&self, chunk: &mut Chunk) -> Option<Morsel<()>> {
        chunk.is_cut_off = false;
        match self {
            Self::Positioned { file, parts, step, next } => {
                let number = next.fetch_add(1, Relaxed);
                let at = parts.partition_point(|part| part.end_chunk <= number);
                let (part, first_chunk) =
                    (parts.get(at)?, at.checked_sub(1).map_or(0, |before| parts[before].end_chunk));
                let start = part.bytes.start + (number - first_chunk) * step;
                chunk.resumes_at = (at > 0 && number == first_chunk).then_some(start);
                let last = at + 1 == parts.len() && number + 1 == part.end_chunk;
                Some(Morsel {
                    number,
                    last,
                    rows: read_lines_starting_in(file, start..part.bytes.end.min(start + step), &part.bytes, chunk),
                })
            }
            Self::Sequential { input, step, filler, state } => {
                let mut state = state.lock();
                let stream = state.as_mut()?;
                let (number, has_ended) = (stream.number, stream.read(input, *step, filler, chunk));
                stream.number += 1;
                let last = *has_ended.as_ref().unwrap_or(&true);
                if last {
                    *state = None;
                }
                Some(Morsel { number, last, rows: has_ended.map(drop) })
            }
        }
    }
}

/// Reads the lines of `part` whose first byte is in `nominal`.
fn read_lines_starting_in(file: &InputFile, nominal: Range<u64>, part: &Range<u64>, chunk: &mut Chunk) -> Result<()> {
    let (context, is_first) = (file.context(), nominal.start == part.start);
    let origin = nominal.start - u64::from(!is_first);
    let (available, nominal_len) = ((part.end - origin) as usize, (nominal.end - origin) as usize);
    let mut len = available.min(nominal_len + OVERLAP.min(nominal_len));
    chunk.make_room(context, len)?;
    file.read_at(&mut chunk.buffer[..len], origin)?;
    let mut searched = nominal_len.saturating_sub(1);
    let Some(start) =
        (if is_first { Some(0) } else { memchr::memchr(b'\n', &chunk.buffer[..searched]).map(|newline| newline + 1) })
    else {
        chunk.set_lines(0..0);
        return Ok(());
    };
    let end = loop {
        match memchr::memchr(b'\n', &chunk.buffer[searched..len]) {
            Some(newline) => break searched + newline + 1,
            None if len == available => break len,
            None if len - nominal_len > max_row_bytes(context) => {
                chunk.is_cut_off = true;
                break memchr::memrchr(b'\n', &chunk.buffer[..nominal_len]).map_or(start, |newline| newline + 1);
            }
            None => {
                (searched, len) = (len, available.min(len + len / 2 + OVERLAP));
                chunk.make_room(context, len)?;
                file.read_at(&mut chunk.buffer[searched..len], origin + searched as u64)?;
            }
        }
    };
    chunk.set_lines(start..end);
    Ok(())
}

impl Stream {
    /// True if this chunk is the last.
    fn read(&mut self, input: &TextInput, step: usize, filler: &[u8], chunk: &mut Chunk) -> Result<bool> {
        let (context, mut len) = (&input.context, self.rest.len());
        chunk.make_room(context, len + step)?;
        chunk.buffer[..len].copy_from_slice(&self.rest);
        loop {
            let wanted = len + step.max(len / 2);
            chunk.make_room(context, wanted)?;
            let has_ended = context.io(IoOperation::Read, &input.name, || {
                std::io::copy(&mut self.reader.by_ref().take(std::mem::take(&mut self.skip)), &mut std::io::sink())?;
                while len < wanted {
                    match self.reader.read(&mut chunk.buffer[len..wanted]) {
                        Ok(0) => return Ok(true),
                        Ok(read) => len += read,
                        Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
                        Err(error) => return Err(error),
                    }
                }
                Ok(false)
            })?;
            // Lines of filler are held back until something follows them.
            let whole = if has_ended {
                len
            } else {
                memchr::memrchr(b'\n', &chunk.buffer[..len]).map_or(0, |newline| newline + 1)
            };
            let mut end = before_filler(&chunk.buffer[..whole], filler).unwrap_or(0);
            if !has_ended && end == 0 && len > max_row_bytes(context) {
                (end, chunk.is_cut_off) = (whole, whole == 0);
            } else if !has_ended && end == 0 {
                continue;
            }
            self.rest = chunk.buffer[end..len].to_vec();
            chunk.set_lines(0..end);
            return Ok(has_ended);
        }
    }
}

/// The length of `text` without its last lines that hold only bytes of `filler`; `None` if all do.
pub(super) fn before_filler(text: &[u8], filler: &[u8]) -> Option<usize> {
    let last = text.iter().rposition(|byte| !filler.contains(byte))?;
    Some(memchr::memchr(b'\n', &text[last..]).map_or(text.len(), |newline| last + newline + 1))
}
