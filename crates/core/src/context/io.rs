//! File operations that name their file, that tests can make fail, and that share a few handles.

use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Context;
use crate::error::{Error, ErrorKind, IoOperation, Result};

/// Input files open at once. The rest of `ulimit -n 64` is left to spill files, outputs and the caller.
const OPEN_INPUTS: usize = 24;

pub(crate) type IoHook = Box<dyn Fn(IoOperation, &Path) -> io::Result<()> + Send + Sync>;

type Slot = Mutex<Option<Arc<File>>>;

/// The inputs that hold a handle, oldest first.
#[derive(Default)]
pub(crate) struct Handles(Mutex<VecDeque<Weak<Slot>>>);

impl Handles {
    fn admit(&self, slot: &Arc<Slot>) {
        let mut open = self.0.lock();
        open.retain(|slot| slot.strong_count() > 0);
        open.push_back(Arc::downgrade(slot));
        if open.len() > OPEN_INPUTS
            && let Some(oldest) = open.pop_front().and_then(|slot| slot.upgrade())
        {
            oldest.lock().take();
        }
    }
}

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

/// A regular file as it was when it was opened, read by position.
///
/// Its handle may be closed while many other inputs are open. It is then opened again on demand,
/// which fails if another file has taken its name.
#[derive(Clone)]
pub struct InputFile {
    context: Context,
    path: Arc<PathBuf>,
    identity: Identity,
    size: u64,
    slot: Arc<Slot>,
}

/// An inode number alone is reused as soon as its file is gone.
type Identity = (u64, u64, Option<std::time::SystemTime>);

fn identity(metadata: &Metadata) -> Identity {
    (metadata.dev(), metadata.ino(), metadata.created().ok())
}

impl InputFile {
    /// Opens the file and notes its size.
    pub fn open(context: &Context, path: &Path) -> Result<Self> {
        let (file, metadata) = open(context, path)?;
        let slot = Arc::new(Mutex::new(Some(Arc::new(file))));
        context.shared.handles.admit(&slot);
        let path = Arc::new(path.into());
        Ok(Self { context: context.clone(), path, identity: identity(&metadata), size: metadata.len(), slot })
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

    /// The same file, taken to end after `size` bytes.
    #[must_use]
    pub fn with_size(self, size: u64) -> Self {
        Self { size, ..self }
    }

    /// An open handle, to be held briefly.
    pub fn handle(&self) -> Result<Arc<File>> {
        if let Some(file) = self.slot.lock().clone() {
            return Ok(file);
        }
        let (file, metadata) = open(&self.context, &self.path)?;
        if identity(&metadata) != self.identity {
            return Err(Error::bad_file(&self.path, "another file took its name while it was being read"));
        }
        let file = Arc::new(file);
        if self.slot.lock().replace(file.clone()).is_none() {
            self.context.shared.handles.admit(&self.slot);
        }
        Ok(file)
    }

    /// Fills `buffer` from `offset`. Finding fewer bytes is an error.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        let file = self.handle()?;
        let read = self.context.io(IoOperation::Read, &self.path, || file.read_exact_at(buffer, offset));
        read.map_err(|error| match error.kind() {
            ErrorKind::Io { source, .. } if source.kind() == io::ErrorKind::UnexpectedEof => {
                let shrank = offset.saturating_add(buffer.len() as u64) <= self.size;
                Error::bad_file(
                    &self.path,
                    if shrank { "it shrank while it was being read" } else { "it is cut short" },
                )
            }
            _ => error,
        })
    }
}

fn open(context: &Context, path: &Path) -> Result<(File, Metadata)> {
    context.io(IoOperation::Open, path, || {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { Ok((file, metadata)) }
    })
}
