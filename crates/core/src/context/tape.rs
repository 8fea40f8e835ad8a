//! Spill space: byte sequences laid over the extents of a few unnamed files.
//!
//! Sorted runs are read side by side at about the same pace. So the first quarter of each goes to one pair of files, the
//! second to the next, and so on: a pair is closed, which frees its disk space and cached pages, while the merge is still
//! writing its output. Punching holes would do the same, but most file systems first write the dead pages to disk.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::{Context, IoOperation, Result};

/// Large enough that a disk reads an extent about as fast as it streams.
const EXTENT: u64 = 1 << 20;

const QUARTERS: usize = 4;

/// Writers to one file queue up in the kernel, so tapes take turns among this many.
const LANES: usize = 2;

/// The files that a job's tapes share. Each is closed, and so gone, when its last extent is dropped.
#[derive(Default)]
pub(crate) struct SpillFiles {
    files: Mutex<[[Weak<SpillFile>; LANES]; QUARTERS]>,
    tapes: AtomicUsize,
}

struct SpillFile {
    file: File,
    space: Mutex<Space>,
}

#[derive(Default)]
struct Space {
    end: u64,
    free: Vec<u64>,
}

/// Dropping it frees its space for other tapes.
struct Extent {
    file: Arc<SpillFile>,
    start: u64,
}

impl Drop for Extent {
    fn drop(&mut self) {
        self.file.space.lock().free.push(self.start);
    }
}

impl Context {
    fn spill_extent(&self, quarter: usize, lane: usize) -> Result<Extent> {
        let slot = &mut self.0.spill_files.files.lock()[quarter][lane];
        let create = || {
            let file = self.io(IoOperation::Open, self.temp_dir(), || tempfile::tempfile_in(self.temp_dir()));
            file.map(|file| Arc::new(SpillFile { file, space: Mutex::default() }))
        };
        let file = slot.upgrade().map_or_else(create, Ok)?;
        *slot = Arc::downgrade(&file);
        let mut space = file.space.lock();
        let end = space.end;
        let start = space.free.pop().unwrap_or_else(|| std::mem::replace(&mut space.end, end + EXTENT));
        drop(space);
        Ok(Extent { file, start })
    }
}

/// Bytes on disk that are appended, and then read by position.
pub struct Tape {
    context: Context,
    lane: usize,
    expected_len: u64,
    /// `None` once it has been freed.
    extents: Vec<Option<Extent>>,
    len: u64,
}

impl Tape {
    /// An empty tape, which will come to about `expected_len` if that is known.
    pub fn new(context: &Context, expected_len: Option<u64>) -> Self {
        Self {
            context: context.clone(),
            lane: context.0.spill_files.tapes.fetch_add(1, Relaxed) % LANES,
            expected_len: expected_len.unwrap_or(u64::MAX).max(1),
            extents: Vec::new(),
            len: 0,
        }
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
                let quarter = (self.len * QUARTERS as u64 / self.expected_len) as usize;
                self.extents.push(Some(self.context.spill_extent(quarter.min(QUARTERS - 1), self.lane)?));
            }
            let (file, offset, room) = self.locate(self.len);
            let (now, later) = bytes.split_at(room.min(bytes.len()));
            self.context.io(IoOperation::Write, self.context.temp_dir(), || file.write_all_at(now, offset))?;
            self.len += now.len() as u64;
            bytes = later;
        }
        Ok(())
    }

    /// Fills `buffer` with bytes that were appended at `position`.
    pub fn read_at(&self, mut buffer: &mut [u8], mut position: u64) -> Result<()> {
        while !buffer.is_empty() {
            let (file, offset, room) = self.locate(position);
            let (now, later) = buffer.split_at_mut(room.min(buffer.len()));
            self.context.io(IoOperation::Read, self.context.temp_dir(), || file.read_exact_at(now, offset))?;
            position += now.len() as u64;
            buffer = later;
        }
        Ok(())
    }

    /// Gives up the bytes before `position`, which must not be read again.
    pub fn free_before(&mut self, position: u64) {
        self.extents[..(position / EXTENT) as usize].iter_mut().rev().map_while(Option::take).for_each(drop);
    }

    /// The file and offset of `position`, and the bytes from there to the end of its extent.
    fn locate(&self, position: u64) -> (&File, u64, usize) {
        let (extent, within) = (&self.extents[(position / EXTENT) as usize], position % EXTENT);
        let Extent { file, start } = extent.as_ref().expect("freed bytes are not used");
        (&file.file, start + within, (EXTENT - within) as usize)
    }
}
