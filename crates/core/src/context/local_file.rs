//! Regular files as inputs. Any number of them share a few handles.

use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::buffer::spare_capacity;
use rustix::io::{pread, retry_on_intr};

use super::Context;
use super::io::{ByteSource, InputFile};
use crate::error::{Error, IoOperation, Result};

/// Input files open at once. The rest of `ulimit -n 64` is left to spill files, outputs and the caller.
const OPEN_INPUTS: usize = 24;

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

impl InputFile {
    /// Opens a regular file and notes its size.
    pub fn open(context: &Context, path: &Path) -> Result<Self> {
        Self::open_part(context, path, |_, size| Ok(size))
    }

    /// Opens the start of a regular file. `part` is given the file and its size, and says how much of it counts.
    pub fn open_part(context: &Context, path: &Path, part: impl FnOnce(&File, u64) -> io::Result<u64>) -> Result<Self> {
        let (file, metadata) = open(context, path)?;
        let size = context.io(IoOperation::Read, path, || part(&file, metadata.len()))?;
        let slot = Arc::new(Mutex::new(Some(Arc::new(file))));
        context.shared.handles.admit(&slot);
        let source = LocalFile { context: context.clone(), path: path.into(), identity: identity(&metadata), slot };
        Ok(Self::new(context, path, source, size))
    }
}

/// Its handle may be closed while many other inputs are open. It is then opened again on demand, which fails if
/// another file has taken its name.
struct LocalFile {
    context: Context,
    path: PathBuf,
    identity: Identity,
    slot: Arc<Slot>,
}

/// An inode number alone is reused as soon as its file is gone.
type Identity = (u64, u64, Option<std::time::SystemTime>);

fn identity(metadata: &Metadata) -> Identity {
    (metadata.dev(), metadata.ino(), metadata.created().ok())
}

impl LocalFile {
    fn handle(&self) -> io::Result<Arc<File>> {
        if let Some(file) = self.slot.lock().clone() {
            return Ok(file);
        }
        let (file, metadata) = open(&self.context, &self.path).map_err(io::Error::other)?;
        if identity(&metadata) != self.identity {
            let replaced = Error::bad_file(&self.path, "another file took its name while it was being read");
            return Err(io::Error::other(replaced));
        }
        let file = Arc::new(file);
        if self.slot.lock().replace(file.clone()).is_none() {
            self.context.shared.handles.admit(&self.slot);
        }
        Ok(file)
    }
}

impl ByteSource for LocalFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.handle()?.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.handle()?.read_exact_at(buffer, offset)
    }

    fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Vec<u8>>> {
        let file = self.handle()?;
        ranges.iter().map(|range| read_range(&file, range)).collect()
    }
}

fn read_range(file: &File, range: &Range<u64>) -> io::Result<Vec<u8>> {
    let len = (range.end - range.start) as usize;
    let mut bytes = Vec::with_capacity(len.max(1));
    // Reading into spare capacity saves zeroing it first, which is a tenth of the cost.
    let filled = retry_on_intr(|| pread(file, spare_capacity(&mut bytes), range.start))?.min(len);
    bytes.resize(len, 0);
    file.read_exact_at(&mut bytes[filled..], range.start + filled as u64)?;
    Ok(bytes)
}

fn open(context: &Context, path: &Path) -> Result<(File, Metadata)> {
    context.io(IoOperation::Open, path, || {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { Ok((file, metadata)) }
    })
}
