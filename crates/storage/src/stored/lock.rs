//! One writer at a time.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cursorx_core::{Context, Error, IoOperation, Result};

/// The other writer may be a part of this very job, so the wait has an end.
const LOCK_PATIENCE: Duration = Duration::from_secs(60);
const LOCK_POLL: Duration = Duration::from_millis(2);

/// The right to change an existing file. It ends when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct WriteLock(pub(super) Arc<File>);

impl WriteLock {
    /// Waits for other writers. `None` if there is no such file.
    pub fn take(context: &Context, path: &Path) -> Result<Option<Self>> {
        let start = Instant::now();
        while path.exists() {
            let locked = context.io(IoOperation::Open, path, || {
                let file = File::options().read(true).write(true).open(path)?;
                match file.try_lock() {
                    Err(TryLockError::WouldBlock) => Ok(None),
                    Err(TryLockError::Error(error)) => Err(error),
                    // The writer before may have put a new file in its place.
                    Ok(()) => Ok((file.metadata()?.ino() == path.metadata()?.ino()).then_some(file)),
                }
            })?;
            if let Some(file) = locked {
                return Ok(Some(Self(Arc::new(file))));
            } else if start.elapsed() > LOCK_PATIENCE {
                return Err(Error::bad_file(path, "another writer has been changing it for over a minute"));
            }
            context.check_cancelled()?;
            std::thread::sleep(LOCK_POLL);
        }
        Ok(None)
    }
}
