//! Spill space: byte sequences laid over the extents of a few unnamed files.
//!
//! Sorted runs are read side by side at about the same pace. So the first quarter of each goes to one pair of files, the
//! second to the next, and so on: a pair is closed, which frees its disk space and cached pages, while the merge is still
//! writing its output. Punching holes would do the same, but most file systems first write the dead pages to disk.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use super::Context;
use crate::error::{IoOperation, Result};

/// Large enough that a disk reads an extent about as fast as it streams.
const EXTENT: u64 = 1 << 20;

const QUARTERS: usize = 4;

/// Writers to one file queue up in the kernel, so spills take turns among this many. All quarters together then stay
/// within the eight handles that `ulimit -n 64` leaves them.
const LANES: usize = 2;

/// Where spills go by default if the system's temp folder is held in memory.
const TEMP_ON_DISK: &str = "/var/tmp";

/// The files that a job's spills share. Each is closed, and so gone, when its last extent is dropped.
pub(super) struct SpillSpace {
    chosen: Option<PathBuf>,
    default: OnceLock<PathBuf>,
    files: Mutex<[[Weak<Backing>; LANES]; QUARTERS]>,
    started: AtomicUsize,
}

impl SpillSpace {
    pub fn new(chosen: Option<PathBuf>) -> Self {
        Self { chosen, default: OnceLock::new(), files: Mutex::default(), started: AtomicUsize::new(0) }
    }

    pub fn folder(&self) -> &Path {
        self.chosen.as_ref().unwrap_or_else(|| self.default.get_or_init(|| on_disk(std::env::temp_dir())))
    }

    fn create(&self) -> io::Result<File> {
        if self.chosen.is_none() && is_in_memory(self.folder()) {
            return Err(io::Error::other(
                "it is held in memory, so spills would not save any: name a temp dir on a disk",
            ));
        }
        tempfile::tempfile_in(self.folder())
    }
}

fn on_disk(temp: PathBuf) -> PathBuf {
    if is_in_memory(&temp) { TEMP_ON_DISK.into() } else { temp }
}

/// Whether `folder` is on a tmpfs or ramfs.
fn is_in_memory(folder: &Path) -> bool {
    const MAGIC_NUMBERS: [u32; 2] = [0x0102_1994, 0x8584_58F6];
    cfg!(target_os = "linux")
        && rustix::fs::statfs(folder).is_ok_and(|found| MAGIC_NUMBERS.contains(&(found.f_type as u32)))
}

struct Backing {
    file: File,
    space: Mutex<Space>,
}

#[derive(Default)]
struct Space {
    end: u64,
    free: Vec<u64>,
}

/// Dropping it frees its space for other spills.
struct Extent {
    file: Arc<Backing>,
    start: u64,
}

impl Drop for Extent {
    fn drop(&mut self) {
        self.file.space.lock().free.push(self.start);
    }
}

impl Context {
    fn spill_extent(&self, quarter: usize, lane: usize) -> Result<Extent> {
        let slot = &mut self.shared.spill_space.files.lock()[quarter][lane];
        let create = || {
            let file = self.io(IoOperation::Open, self.temp_dir(), || self.shared.spill_space.create());
            file.map(|file| Arc::new(Backing { file, space: Mutex::default() }))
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
pub struct SpillFile {
    context: Context,
    lane: usize,
    expected_len: u64,
    /// `None` once it has been freed.
    extents: Vec<Option<Extent>>,
    len: u64,
}

impl SpillFile {
    /// An empty one, which will come to about `expected_len` if that is known.
    pub fn new(context: &Context, expected_len: Option<u64>) -> Self {
        Self {
            context: context.clone(),
            lane: context.shared.spill_space.started.fetch_add(1, Relaxed) % LANES,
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
        for counter in
            self.context.node_spill.as_deref().into_iter().chain([&self.context.shared.counters.bytes_spilled])
        {
            counter.fetch_add(bytes.len() as u64, Relaxed);
        }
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

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn the_default_folder_is_never_in_memory() {
        assert_eq!(on_disk("/dev/shm".into()), Path::new(TEMP_ON_DISK));
        assert_eq!(on_disk("/proc".into()), Path::new("/proc"));
    }
}
