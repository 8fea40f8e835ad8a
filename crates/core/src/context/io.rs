//! File operations that name their file and that tests can make fail, and the one way in which inputs are read.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Context;
use crate::error::{Error, ErrorKind, IoOperation, Result};

pub(crate) type IoHook = Box<dyn Fn(IoOperation, &Path) -> io::Result<()> + Send + Sync>;

impl Context {
    /// Runs one file operation, so that its error names the file and the I/O hook sees it.
    pub fn io<T>(&self, operation: IoOperation, path: &Path, run: impl FnOnce() -> io::Result<T>) -> Result<T> {
        let allowed = self.shared.io_hook.as_ref().map_or(Ok(()), |hook| hook(operation, path));
        allowed.and_then(|()| run()).map_err(|source| match source.downcast::<Error>() {
            Ok(ours) => ours,
            Err(source) => ErrorKind::Io { operation, path: path.into(), source }.into(),
        })
    }
}

/// Where the bytes of an input come from. Finding fewer than were asked for is [`io::ErrorKind::UnexpectedEof`].
pub trait ByteSource: Send + Sync {
    /// How many there are now.
    fn size(&self) -> io::Result<u64>;

    /// Fills a buffer that the caller reuses.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;

    /// The bytes of each range. They are asked for together so that a slow source can fetch them at once.
    fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Vec<u8>>>;

    /// Whether each read is a round trip, so that it pays to open inputs before their turn.
    fn is_remote(&self) -> bool {
        false
    }

    /// Hears that `ranges` will be read, after any that it has heard of before. A quick source need not look at them.
    fn prefetch(&self, _ranges: &mut dyn Iterator<Item = Range<u64>>) -> Option<Prefetch> {
        None
    }
}

/// Keeps some ranges coming, and then at hand, until it is dropped.
pub type Prefetch = Arc<dyn Send + Sync>;

/// An input as it was when it was opened, read by position.
#[derive(Clone)]
pub struct InputFile {
    context: Context,
    path: Arc<PathBuf>,
    size: u64,
    source: Arc<dyn ByteSource>,
}

impl InputFile {
    /// The first `size` bytes of `source`, which errors call `path`.
    pub fn new(context: &Context, path: &Path, source: impl ByteSource + 'static, size: u64) -> Self {
        Self { context: context.clone(), path: Arc::new(path.into()), size, source: Arc::new(source) }
    }

    /// The context it was opened in.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The name it was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its size when it was opened.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Its size now, which an append may have changed.
    pub fn current_size(&self) -> Result<u64> {
        self.read(0, |source| source.size())
    }

    /// Fills `buffer` from `offset`. Finding fewer bytes is an error.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.read(offset.saturating_add(buffer.len() as u64), |source| source.read_at(buffer, offset))
    }

    /// The bytes of each range. Finding fewer is an error.
    pub fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Vec<u8>>> {
        self.read(ranges.iter().map(|range| range.end).max().unwrap_or(0), |source| source.read_ranges(ranges))
    }

    /// See [`ByteSource::is_remote`].
    pub fn is_remote(&self) -> bool {
        self.source.is_remote()
    }

    /// See [`ByteSource::prefetch`].
    pub fn prefetch(&self, mut ranges: impl Iterator<Item = Range<u64>>) -> Option<Prefetch> {
        self.source.prefetch(&mut ranges)
    }

    /// Runs a read that goes as far as `end`.
    fn read<T>(&self, end: u64, read: impl FnOnce(&dyn ByteSource) -> io::Result<T>) -> Result<T> {
        self.context.io(IoOperation::Read, &self.path, || read(&*self.source)).map_err(|error| match error.kind() {
            ErrorKind::Io { source, .. } if source.kind() == io::ErrorKind::UnexpectedEof => {
                let problem = if end <= self.size { "it shrank while it was being read" } else { "it is cut short" };
                Error::bad_file(&self.path, problem)
            }
            _ => error,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Failing(io::ErrorKind);

    impl ByteSource for Failing {
        fn size(&self) -> io::Result<u64> {
            Err(self.0.into())
        }

        fn read_at(&self, _: &mut [u8], _: u64) -> io::Result<()> {
            Err(self.0.into())
        }

        fn read_ranges(&self, _: &[Range<u64>]) -> io::Result<Vec<Vec<u8>>> {
            Err(self.0.into())
        }
    }

    #[test]
    fn the_failure_of_any_source_names_the_input_and_the_cause() {
        let job = Context::builder().build().unwrap();
        let message = |kind, end| {
            let file = InputFile::new(&job, Path::new("far/away"), Failing(kind), 100);
            file.read_ranges(&[0..10, 20..end]).unwrap_err().to_string()
        };
        for (kind, end, cause) in [
            (io::ErrorKind::TimedOut, 30, "timed out"),
            (io::ErrorKind::UnexpectedEof, 100, "shrank"),
            (io::ErrorKind::UnexpectedEof, 101, "cut short"),
        ] {
            let message = message(kind, end);
            assert!(message.contains("far/away") && message.contains(cause), "{message}");
        }
    }
}
