//! Cutting text at newlines, without regard to quotes, into chunks.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use cursorx_core::internal::{InputFile, Pool, Purpose, Reservation, Stream};
use cursorx_core::{Context, IoOperation, Result};

use super::input::{TextInput, max_row_bytes};
use super::scan::PADDING;
use super::tail::{END_OF_FILE, LAST_BYTES, Tail};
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

/// The buffers of one scan.
pub(super) type Chunks = Arc<Pool<Chunk>>;

/// Chunks of about `step` bytes from `parts` of a file, which start and end where rows do. Workers read their own at the
/// same time.
pub(super) fn positioned(file: &InputFile, parts: &[Range<u64>], step: usize, buffers: Chunks) -> Stream<Chunk> {
    let is_small = parts.iter().map(|part| part.end - part.start).sum::<u64>() <= step as u64;
    let claims = parts.iter().cloned().enumerate().collect::<Vec<_>>().into_iter().flat_map(move |(index, part)| {
        part.clone().step_by(step).map(move |start| Ok((start, part.clone(), index > 0 && start == part.start)))
    });
    let file = file.clone();
    Stream::from_iter(&file.context().clone(), claims).small_if(is_small).map_items(move |(start, part, resumes)| {
        let mut chunk =
            Chunk { is_cut_off: false, resumes_at: resumes.then_some(start), ..buffers.take().unwrap_or_default() };
        read_lines_starting_in(&file, start..part.end.min(start + step as u64), &part, &mut chunk).map(|()| chunk)
    })
}

/// Chunks of all the input after `skip` bytes, without its `tail`.
pub(super) fn sequential(
    input: &Arc<TextInput>,
    skip: u64,
    tail: Tail,
    step: usize,
    buffers: Chunks,
) -> Result<Stream<Chunk>> {
    let mut unread = Some(Unread { reader: input.reader()?, skip, rest: Vec::new(), last_rows: Vec::new() });
    let shared = input.clone();
    let chunks = std::iter::from_fn(move || {
        let mut chunk = Chunk { is_cut_off: false, ..buffers.take().unwrap_or_default() };
        let has_ended = unread.as_mut()?.read(&shared, step, &tail, &mut chunk);
        unread.take_if(|_| *has_ended.as_ref().unwrap_or(&true));
        Some(has_ended.map(|_| chunk))
    });
    Ok(Stream::from_iter(&input.context, chunks))
}

/// What is left of an input that can only be read in order.
struct Unread {
    reader: Reader,
    /// Bytes at the start that are not rows.
    skip: u64,
    /// What was read after the last chunk's end.
    rest: Vec<u8>,
    /// The end of the chunks so far, where a row of totals would be.
    last_rows: Vec<u8>,
}

/// Reads the lines of `part` whose first byte is in `nominal`.
fn read_lines_starting_in(file: &InputFile, nominal: Range<u64>, part: &Range<u64>, chunk: &mut Chunk) -> Result<()> {
    let context = file.context();
    let is_first = nominal.start == part.start;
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
                searched = len;
                len = available.min(len + len / 2 + OVERLAP);
                chunk.make_room(context, len)?;
                file.read_at(&mut chunk.buffer[searched..len], origin + searched as u64)?;
            }
        }
    };
    chunk.set_lines(start..end);
    Ok(())
}

impl Unread {
    /// True if this chunk is the last.
    fn read(&mut self, input: &TextInput, step: usize, tail: &Tail, chunk: &mut Chunk) -> Result<bool> {
        let context = &input.context;
        let mut len = self.rest.len();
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
            len -= usize::from(has_ended && chunk.buffer[..len].last() == Some(&END_OF_FILE));
            // What could be the tail is held back until more follows it.
            let whole = if has_ended {
                len
            } else {
                memchr::memrchr(b'\n', &chunk.buffer[..len]).map_or(0, |newline| newline + 1)
            };
            let mut end = tail.rows_end(&chunk.buffer[..whole]).unwrap_or(0);
            if !has_ended && end == 0 && len > max_row_bytes(context) {
                end = whole;
                chunk.is_cut_off = whole == 0;
            } else if !has_ended && end == 0 {
                continue;
            }
            self.rest = chunk.buffer[end..len].to_vec();
            chunk.set_lines(0..end);
            self.last_rows.extend_from_slice(&chunk.text()[end.saturating_sub(LAST_BYTES)..]);
            self.last_rows.drain(..self.last_rows.len().saturating_sub(LAST_BYTES));
            if has_ended {
                tail.check_for_totals(&self.last_rows, &input.name)?;
            }
            return Ok(has_ended);
        }
    }
}
