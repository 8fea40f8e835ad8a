//! Inputs that can be read only once: standard input, pipes and devices.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use cursorx_core::internal::{ByteSource, InputFile, SpillFile};
use cursorx_core::{Context, IoOperation, Result};

use crate::codec::Reader;
use crate::format::STANDARD_STREAM;
use crate::recognise::MAGIC_BYTES;
use crate::system::Blocking;

/// What is copied to disk at once.
const COPY_BYTES: usize = 256 << 10;

pub(crate) struct Pipe {
    /// For messages.
    pub name: PathBuf,
    /// Enough to tell its format by.
    pub start: Vec<u8>,
    /// All its bytes, the start included.
    pub bytes: Reader,
}

impl Pipe {
    pub fn open(context: &Context, path: &Path) -> Result<Self> {
        let (name, mut bytes): (&Path, Reader) = if path == STANDARD_STREAM {
            ("standard input".as_ref(), Box::new(Blocking(widened(io::stdin()))))
        } else {
            (path, Box::new(widened(context.io(IoOperation::Open, path, || File::open(path))?)))
        };
        let start = context.io(IoOperation::Read, name, || peek(&mut bytes, MAGIC_BYTES))?;
        Ok(Self { name: name.into(), start, bytes })
    }

    /// Copies it to the job's spill space, for a format that is read from its end.
    pub fn into_file(mut self, context: &Context) -> Result<InputFile> {
        let mut copy = SpillFile::new(context, None);
        let mut buffer = vec![0; COPY_BYTES];
        loop {
            context.check_cancelled()?;
            let read = || io::copy(&mut self.bytes.by_ref().take(COPY_BYTES as u64), &mut &mut buffer[..]);
            match context.io(IoOperation::Read, &self.name, read)? {
                0 => break,
                len => copy.append(&buffer[..len as usize])?,
            }
        }
        let size = copy.end();
        Ok(InputFile::new(context, &self.name, Spooled(copy), size))
    }
}

/// Up to `len` bytes from the start of `reader`, which will give them again.
pub(crate) fn peek(reader: &mut Reader, len: usize) -> io::Result<Vec<u8>> {
    let mut start = Vec::with_capacity(len);
    reader.by_ref().take(len as u64).read_to_end(&mut start)?;
    let rest = std::mem::replace(reader, Box::new(io::empty()));
    *reader = Box::new(io::Cursor::new(start.clone()).chain(rest));
    Ok(start)
}

/// Lets the writer of a pipe run several batches ahead. The usual 64 KiB has both sides sleep four times in each.
fn widened<P: std::os::fd::AsFd>(pipe: P) -> P {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(&pipe, 1 << 20);
    pipe
}

/// All the bytes of a pipe.
struct Spooled(SpillFile);

impl ByteSource for Spooled {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.end())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        if offset.saturating_add(buffer.len() as u64) > self.0.end() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.0.read_at(buffer, offset).map_err(io::Error::other)
    }

    fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Vec<u8>>> {
        let read = |range: &Range<u64>| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            self.read_at(&mut bytes, range.start).map(|()| bytes)
        };
        ranges.iter().map(read).collect()
    }
}
