//! The bytes of a text file, as UTF-8 with newlines.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use cursorx_core::internal::InputFile;
use cursorx_core::{Context, Error, IoOperation, Result};
use encoding_rs::{Encoding, UTF_8};
use parking_lot::Mutex;

use super::lines::LineBreaks;
use super::tail::END_OF_FILE;
use crate::Format;
use crate::codec::{self, Compression, Decoding, FromOffset, Reader};
use crate::format::is_pipe;
use crate::input::open_text_input;
use crate::options::TextOptions;
use crate::pipe::{Pipe, peek};
use crate::recognise::{MAGIC_BYTES, check_is_text, is_json};

/// Types are guessed from about so much of a file. A wrong guess in a pipe is final, so more is looked at there.
const FILE_SAMPLE: usize = 64 << 10;
const PIPE_SAMPLE: usize = 1 << 20;

/// A sample of long rows grows to hold this many lines, up to `PIPE_SAMPLE`.
const SAMPLE_LINES: usize = 64;

const UTF_8_BOM: &[u8] = b"\xEF\xBB\xBF";

/// The longest row: an eighth of the budget, since a row is held in several forms on its way.
pub(crate) fn max_row_bytes(context: &Context) -> usize {
    (context.memory() / 8).min(256 << 20)
}

pub(crate) struct TextInput {
    pub context: Context,
    /// For messages.
    pub name: PathBuf,
    pub is_json: bool,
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
    line_breaks: LineBreaks,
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
    /// Opens delimited text or JSON. Unless the `format` is given, its start tells which.
    pub fn open(
        context: &Context,
        path: &Path,
        format: Option<Format>,
        options: &TextOptions,
    ) -> Result<(Self, Sample)> {
        let pipe = is_pipe(path).then(|| Pipe::open(context, path)).transpose()?;
        Self::open_from(context, path, pipe, format, options)
    }

    /// As [`open`](Self::open), where a `pipe` at `path` is open already.
    pub fn open_from(
        context: &Context,
        path: &Path,
        pipe: Option<Pipe>,
        format: Option<Format>,
        options: &TextOptions,
    ) -> Result<(Self, Sample)> {
        let (name, file, mut reader): (_, _, Reader) = match pipe {
            Some(pipe) => (pipe.name, None, pipe.bytes),
            None => {
                let file = open_text_input(context, path)?;
                (path.into(), Some(file.clone()), Box::new(FromOffset::new(file, 0)))
            }
        };
        let name = name.as_path();
        let peek = |reader: &mut Reader, len| context.io(IoOperation::Read, name, || peek(reader, len));

        // Each layer is told by the first bytes of the one below.
        let mut start = peek(&mut reader, MAGIC_BYTES)?;
        let compression = Compression::of_start(&start).or(Compression::of(path));
        if let Some(compression) = compression {
            reader = context.io(IoOperation::Read, name, || compression.decompress(context, reader))?;
            start = peek(&mut reader, MAGIC_BYTES)?;
        }
        check_is_text(&start, name)?;
        let stated = codec::encoding(options.encoding.as_deref())?;
        let encoding = Encoding::for_bom(&start).map_or(stated, |(encoding, _)| encoding);
        reader = decoded(reader, encoding);
        let start = peek(&mut reader, FILE_SAMPLE)?;
        let offset = if start.starts_with(UTF_8_BOM) { UTF_8_BOM.len() } else { 0 };
        let is_json = format.map_or_else(|| is_json(&start[offset..], path), |format| format != Format::Text);
        let transform = Transform { compression, encoding, line_breaks: LineBreaks::of(&start[offset..], is_json) };
        reader = transform.line_breaks.mend(reader);

        let least = if file.is_some() { FILE_SAMPLE } else { PIPE_SAMPLE };
        let sample = || read_sample(&mut reader, least, max_row_bytes(context), options);
        let (text, is_everything) = context.io(IoOperation::Read, name, sample)?;
        let access = match file {
            Some(file) if transform.is_none() => Access::Plain(file),
            Some(file) => Access::Transformed(file, transform),
            None => Access::Pipe(Mutex::new(Some(Box::new(io::Cursor::new(text.clone()).chain(reader))))),
        };
        let input = Self { context: context.clone(), name: name.into(), is_json, access };
        Ok((input, Sample::new(text, offset, is_everything)))
    }

    /// The file, if its text can be read by position.
    pub fn plain(&self) -> Option<&InputFile> {
        if let Access::Plain(file) = &self.access { Some(file) } else { None }
    }

    /// The same, or the error that `what` cannot do without it.
    pub fn seekable(&self, what: &str) -> Result<&InputFile> {
        let problem = format!("{what} need a plain UTF-8 file of lines, not a pipe or compressed or transcoded text");
        self.plain().ok_or_else(|| Error::bad_file(&self.name, problem))
    }

    /// How many lines a plain file has before `offset`. Only a message is worth that scan.
    pub fn lines_before(&self, offset: u64) -> Result<u64> {
        let Some(file) = self.plain() else { return Ok(0) };
        let mut buffer = vec![0; 256 << 10];
        let mut count = 0;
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
                let file = file.clone();
                let transform = *transform;
                let open = move || transform.apply(file);
                Ok(Box::new(Deferred { open: Some(Box::new(open)), reader: Box::new(io::empty()) }))
            }
            Access::Pipe(reader) => {
                reader.lock().take().ok_or_else(|| Error::bad_file(&self.name, "a pipe can be read only once"))
            }
        }
    }
}

/// At `least` so many bytes, and more until they hold some lines below those that are skipped. True if they are all.
fn read_sample(reader: &mut Reader, least: usize, most: usize, options: &TextOptions) -> io::Result<(Vec<u8>, bool)> {
    let comment = options.comment.as_deref().unwrap_or("#").as_bytes();
    let mut text = Vec::new();
    let mut step = least;
    loop {
        text.reserve(step);
        let has_ended = reader.by_ref().take(step as u64).read_to_end(&mut text)? < step;
        let whole = text.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
        let rows = whole.skip(options.skip_lines.unwrap_or(0)).skip_while(|line| line.starts_with(comment));
        let lines = rows.take(SAMPLE_LINES).count();
        if has_ended || lines == SAMPLE_LINES || text.len() >= if lines == 0 { most } else { PIPE_SAMPLE } {
            return Ok((text, has_ended));
        }
        step = text.len();
    }
}

impl Sample {
    fn new(mut text: Vec<u8>, offset: usize, is_everything: bool) -> Self {
        text.drain(..offset);
        text.pop_if(|last| *last == END_OF_FILE);
        match (is_everything, text.last()) {
            (true, None | Some(b'\n')) => {}
            (true, _) => text.push(b'\n'),
            (false, _) => text.truncate(memchr::memrchr(b'\n', &text).map_or(0, |last| last + 1)),
        }
        Self { text, offset, is_everything }
    }
}

impl Transform {
    fn is_none(&self) -> bool {
        self.compression.is_none() && self.encoding == UTF_8 && self.line_breaks == LineBreaks::Newlines
    }

    fn apply(&self, file: InputFile) -> io::Result<Reader> {
        let mut reader: Reader = Box::new(FromOffset::new(file.clone(), 0));
        if let Some(compression) = self.compression {
            reader = compression.decompress(file.context(), reader)?;
        }
        Ok(self.line_breaks.mend(decoded(reader, self.encoding)))
    }
}

fn decoded(encoded: Reader, encoding: &'static Encoding) -> Reader {
    if encoding == UTF_8 { encoded } else { Box::new(Decoding::new(encoded, encoding)) }
}

/// Makes its reader on first use, so that the files of a glob do not all hold a decompressor at once.
struct Deferred {
    open: Option<Box<dyn FnOnce() -> io::Result<Reader> + Send>>,
    reader: Reader,
}

impl Read for Deferred {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(open) = self.open.take() {
            self.reader = open()?;
        }
        self.reader.read(buffer)
    }
}
