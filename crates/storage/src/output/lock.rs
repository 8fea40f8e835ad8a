//! One writer at a time.

use std::fs::{File, Metadata, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use cursorx_core::{Context, Error, IoOperation, Result};
use parking_lot::Mutex;

/// The other writer may be waiting for this one, so the wait has an end.
const LOCK_PATIENCE: Duration = Duration::from_secs(60);
const LOCK_POLL: Duration = Duration::from_millis(2);

/// The locks of this process, and the threads that took them. A thread would wait for its own in vain.
static TAKEN: Mutex<Vec<(Holder, Weak<File>)>> = Mutex::new(Vec::new());

#[derive(PartialEq)]
struct Holder {
    thread: ThreadId,
    device: u64,
    inode: u64,
}

impl Holder {
    /// This thread, as the holder of `file`.
    fn of(file: &Metadata) -> Self {
        Self { thread: thread::current().id(), device: file.dev(), inode: file.ino() }
    }
}

/// The right to change an existing file. It ends when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct WriteLock(Arc<File>);

impl WriteLock {
    /// Waits for other writers. `None` if there is no such file.
    pub fn take(context: &Context, path: &Path) -> Result<Option<Self>> {
        let start = Instant::now();
        while path.exists() {
            if let Some(lock) = context.io(IoOperation::Open, path, || Self::try_take(path))? {
                return Ok(Some(lock));
            } else if start.elapsed() > LOCK_PATIENCE {
                return Err(Error::bad_file(path, "another writer has been changing it for over a minute"));
            }
            context.check_cancelled()?;
            thread::sleep(LOCK_POLL);
        }
        Ok(None)
    }

    fn try_take(path: &Path) -> std::io::Result<Option<Self>> {
        super::access::check_writable(path)?;
        let file = Arc::new(File::options().read(true).write(true).open(path)?);
        let holder = Holder::of(&file.metadata()?);
        let mut taken = TAKEN.lock();
        taken.retain(|(_, lock)| lock.strong_count() > 0);
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if taken.iter().any(|(other, _)| *other == holder) => {
                let problem =
                    "one pass cannot change it twice: append the rows one after the other, or joined by conjx";
                Err(std::io::Error::other(Error::bad_file(path, problem)))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
            // The writer before may have put a new file in its place.
            Ok(()) if holder != Holder::of(&path.metadata()?) => Ok(None),
            Ok(()) => {
                taken.push((holder, Arc::downgrade(&file)));
                Ok(Some(Self(file)))
            }
        }
    }

    pub fn file(&self) -> &File {
        &self.0
    }
}
