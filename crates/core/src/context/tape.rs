//! Spill space: byte sequences laid over the extents of a few unnamed files.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::{Context, IoOperation, Result};

/// Large enough that a disk reads an extent about as fast as it streams.
const EXTENT: u64 = 1 << 20;

/// Writers to one file queue up in the kernel, so tapes that are written at once get different files, up to this many.
const MAX_FILES: usize = 8;

/// The files that a job's tapes share. Each is closed, and so gone, when its last tape is dropped.
#[derive(Default)]
pub(crate) struct SpillFiles(Mutex<VecDeque<Weak<SpillFile>>>);

struct SpillFile {
    file: File,
    space: Mutex<Space>,
}

#[derive(Default)]
struct Space {
    end: u64,
    free: Vec<u64>,
}

impl Context {
    /// The file that was handed out longest ago, or a new one while there are fewer than workers.
    fn spill_file(&self) -> Result<Arc<SpillFile>> {
        let mut files = self.0.spill_files.0.lock();
        files.retain(|file| file.strong_count() > 0);
        let enough = files.len() >= self.threads().min(MAX_FILES);
        let file = match enough.then(|| files.pop_front()?.upgrade()).flatten() {
            Some(file) => file,
            None => {
                let file = self.io(IoOperation::Open, self.temp_dir(), || tempfile::tempfile_in(self.temp_dir()))?;
                Arc::new(SpillFile { file, space: Mutex::default() })
            }
        };
        files.push_back(Arc::downgrade(&file));
        Ok(file)
    }
}

/// Bytes on disk that are appended, and then read by position. Dropping it frees its space for other tapes.
pub struct Tape {
    context: Context,
    file: Arc<SpillFile>,
    /// Where each extent starts in the file.
    extents: Vec<u64>,
    len: u64,
}

impl Tape {
    /// An empty tape.
    pub fn new(context: &Context) -> Result<Self> {
        Ok(Self { context: context.clone(), file: context.spill_file()?, extents: Vec::new(), len: 0 })
    }

    /// Where the next append will start.
    pub fn end(&self) -> u64 {
        self.len
    }

    /// Adds `bytes` at the end.
    pub fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.context.0.counters.bytes_spilled.fetch_add(bytes.len() as u64, Relaxed);
        while !bytes.is_empty() {
            if self.len == self.extents.len() as u64 * EXTENT {
                let space = &mut *self.file.space.lock();
                let end = space.end;
                self.extents.push(space.free.pop().unwrap_or_else(|| std::mem::replace(&mut space.end, end + EXTENT)));
            }
            let (offset, room) = self.locate(self.len);
            let (now, later) = bytes.split_at(room.min(bytes.len()));
            self.context
                .io(IoOperation::Write, self.context.temp_dir(), || self.file.file.write_all_at(now, offset))?;
            self.len += now.len() as u64;
            bytes = later;
        }
        Ok(())
    }

    /// Fills `buffer` with bytes that were appended at `position`.
    pub fn read_at(&self, mut buffer: &mut [u8], mut position: u64) -> Result<()> {
        while !buffer.is_empty() {
            let (offset, room) = self.locate(position);
            let (now, later) = buffer.split_at_mut(room.min(buffer.len()));
            self.context
                .io(IoOperation::Read, self.context.temp_dir(), || self.file.file.read_exact_at(now, offset))?;
            position += now.len() as u64;
            buffer = later;
        }
        Ok(())
    }

    /// The file offset of `position`, and the bytes from there to the end of its extent.
    fn locate(&self, position: u64) -> (u64, usize) {
        let within = position % EXTENT;
        (self.extents[(position / EXTENT) as usize] + within, (EXTENT - within) as usize)
    }
}

impl Drop for Tape {
    fn drop(&mut self) {
        self.file.space.lock().free.extend(self.extents.iter().rev());
    }
}
