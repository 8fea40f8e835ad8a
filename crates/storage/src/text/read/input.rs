//! The bytes of a text file, as UTF-8 with newlines.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use cursorx_core::internal::InputFile;
use cursorx_core::{Context, Error, IoOperation, Result};
use encoding_rs::{Encoding, UTF_8};
use parking_lot::Mutex;

use crate::codec::{self, Compression, Decoding, FromOffset, Reader};
use crate::format::{STANDARD_STREAM, is_pipe};
use crate::output::open_committed;
use crate::system::Blocking;

/// Types are guessed from about so much of a file. A wrong guess in a pipe is final, so more is looked at there.
const FILE_SAMPLE: usize = 64 << 10;
const PIPE_SAMPLE: usize = 1 << 20;

/// A sample of long rows grows to hold this many lines, up to `PIPE_SAMPLE`.
const SAMPLE_LINES: usize = 64;

const UTF_8_BOM: &[u8] = b"\xEF\xBB\xBF";

/// The longest row: an eighth of the budget, since a row is held in several forms on its way.
pub(crate) fn max_row_bytes(context: &Context) -> usize {
    context.max_row_bytes()
}

pub(crate) struct TextInput {
    pub context: Context,
    /// For messages.
    pub name: PathBuf,
    access: Access,
}

enum Access {
    /// Any part can be read at any time.
    Plain(InputFile),
    /// It can only be read from its start, but any number of times.
    Transformed(InputFile, Transform),
    Pipe(Mutex<Option<Reader>>),
}

#[derive(Clone, Copy)]
struct Transform {
    compression: Option<Compression>,
    encoding: &'static Encoding,
    /// Whether lines end in a carriage return alone.
    has_bare_returns: bool,
}

/// The start of a text.
pub(crate) struct Sample {
    /// Whole lines.
    pub text: Vec<u8>,
    /// The bytes before them: a byte order mark.
    pub offset: usize,
    pub is_everything: bool,
}

impl TextInput {
    pub fn open(context: &Context, path: &Path, encoding: Option<&str>) -> Result<(Self, Sample)> {
        let is_stdin = path == STANDARD_STREAM;
        let name = if is_stdin { Path::new("standard input") } else { path };
        let is_pipe = is_pipe(path);
        let file = (!is_pipe).then(|| open_committed(context, path)).transpose()?;
        let raw: Reader = match &file {
            Some(file) => Box::new(FromOffset::new(file.clone(), 0)),
            None if is_stdin => Box::new(Blocking(widened(io::stdin()))),
            None => Box::new(widened(context.io(IoOperation::Open, path, || File::open(path))?)),
        };
        let mut transform = Transform {
            compression: Compression::of(path),
            encoding: codec::encoding(encoding)?,
            has_bare_returns: false,
        };
        let (mut text, mut offset) = (Vec::new(), 0);
        let (rest, is_everything) = context.io(IoOperation::Read, name, || {
            let mut rest = transform.decompress(context, raw)?;
            rest.by_ref().take(3).read_to_end(&mut text)?;
            transform.encoding = Encoding::for_bom(&text).map_or(transform.encoding, |(encoding, _)| encoding);
            if transform.encoding != UTF_8 {
                rest = transform.decode(Box::new(io::Cursor::new(std::mem::take(&mut text)).chain(rest)));
            }
            let mut step = if is_pipe { PIPE_SAMPLE } else { FILE_SAMPLE };
            loop {
                text.reserve(step.min(file.as_ref().map_or(step, |file| file.size() as usize + 1)));
                let has_ended = rest.by_ref().take(step as u64).read_to_end(&mut text)? < step;
                let lines = memchr::memchr2_iter(b'\n', b'\r', &text).take(SAMPLE_LINES).count();
                if has_ended
                    || lines == SAMPLE_LINES
                    || text.len() >= if lines == 0 { max_row_bytes(context) } else { PIPE_SAMPLE }
                {
                    return Ok((rest, has_ended));
                }
                step = text.len();
            }
        })?;
        // A last return may be half of a pair.
        transform.has_bare_returns =
            !text.contains(&b'\n') && text[..text.len().saturating_sub(usize::from(!is_everything))].contains(&b'\r');
        let access = match file {
            Some(file) if transform.is_none() => Access::Plain(file),
            Some(file) => Access::Transformed(file, transform),
            None => {
                Access::Pipe(Some(transform.mend_returns(Box::new(io::Cursor::new(text.clone()).chain(rest)))).into())
            }
        };
        if transform.has_bare_returns {
            returns_to_newlines(&mut text);
        }
        if text.starts_with(UTF_8_BOM) {
            offset = text.drain(..UTF_8_BOM.len()).len();
        }
        match (is_everything, text.last()) {
            (true, None | Some(b'\n')) => {}
            (true, _) => text.push(b'\n'),
            (false, _) => text.truncate(memchr::memrchr(b'\n', &text).map_or(0, |last| last + 1)),
        }
        Ok((Self { context: context.clone(), name: name.into(), access }, Sample { text, offset, is_everything }))
    }

    /// The file, if its text can be read by position.
    pub fn plain(&self) -> Option<&InputFile> {
        if let Access::Plain(file) = &self.access { Some(file) } else { None }
    }

    /// How many lines a plain file has before `offset`. Only a message is worth that scan.
    pub fn lines_before(&self, offset: u64) -> Result<u64> {
        let Some(file) = self.plain() else { return Ok(0) };
        let (mut buffer, mut count) = (vec![0; 256 << 10], 0);
        for start in (0..offset).step_by(buffer.len()) {
            let len = (offset - start).min(buffer.len() as u64) as usize;
            file.read_at(&mut buffer[..len], start)?;
            count += memchr::memchr_iter(b'\n', &buffer[..len]).count() as u64;
        }
        Ok(count)
    }

    pub fn is_pipe(&self) -> bool {
        matches!(self.access, Access::Pipe(_))
    }

    /// The text from its start. Nothing is read until it is asked for.
    pub fn reader(&self) -> Result<Reader> {
        match &self.access {
            Access::Plain(file) => Ok(Box::new(FromOffset::new(file.clone(), 0))),
            Access::Transformed(file, transform) => {
                let (raw, transform) = (Box::new(FromOffset::new(file.clone(), 0)), *transform);
                let context = self.context.clone();
                Ok(Box::new(Deferred(
                    Some(Box::new(move || {
                        Ok(transform.mend_returns(transform.decode(transform.decompress(&context, raw)?)))
                    })),
                    Box::new(io::empty()),
                )))
            }
            Access::Pipe(reader) => {
                reader.lock().take().ok_or_else(|| Error::bad_file(&self.name, "a pipe can be read only once"))
            }
        }
    }
}

impl Transform {
    fn is_none(&self) -> bool {
        self.compression.is_none() && self.encoding == UTF_8 && !self.has_bare_returns
    }

    fn decompress(&self, context: &Context, raw: Reader) -> io::Result<Reader> {
        match self.compression {
            Some(compression) => compression.decompress(context, raw),
            None => Ok(raw),
        }
    }

    fn decode(&self, encoded: Reader) -> Reader {
        if self.encoding == UTF_8 { encoded } else { Box::new(Decoding::new(encoded, self.encoding)) }
    }

    fn mend_returns(&self, text: Reader) -> Reader {
        struct Mending(Reader);
        impl Read for Mending {
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                self.0.read(buffer).inspect(|&read| returns_to_newlines(&mut buffer[..read]))
            }
        }
        if self.has_bare_returns { Box::new(Mending(text)) } else { text }
    }
}

/// Lets the writer of a pipe run several batches ahead. The usual 64 KiB has both sides sleep four times in each.
fn widened<P: std::os::fd::AsFd>(pipe: P) -> P {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(&pipe, 1 << 20);
    pipe
}

fn returns_to_newlines(text: &mut [u8]) {
    text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
}

type Opener = Box<dyn FnOnce() -> io::Result<Reader> + Send>;

/// Makes its reader on first use, so that the files of a glob do not all hold a decompressor at once.
struct Deferred(Option<Opener>, Reader);

impl Read for Deferred {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(open) = self.0.take() {
            self.1 = open()?;
        }
        self.1.read(buffer)
    }
}
