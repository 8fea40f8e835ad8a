//! Opening a SQLite file on one snapshot, without changing what it holds.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cursorx_core::{Error, Result};
use rusqlite::{Connection, ErrorCode, OpenFlags, ffi};

/// It is the first read that takes the snapshot.
const FIRST_READ: &str = "select count(*) from sqlite_schema";

/// A file that is read without SQLite's locks, and so is only to be trusted while it stays as it was.
pub(super) struct Unlocked {
    path: PathBuf,
    stamp: Option<(u64, SystemTime)>,
}

impl Unlocked {
    pub(super) fn check(&self) -> Result<()> {
        if stamp(&self.path) == self.stamp {
            Ok(())
        } else {
            Err(Error::bad_file(&self.path, "it changed while it was read"))
        }
    }
}

/// A connection within a read transaction.
///
/// A database in WAL mode has its locks in a file beside it, which cannot be made in a read-only folder. If there is
/// no log either, the database is whole by itself, and is read without locks.
pub(super) fn open(path: &Path) -> rusqlite::Result<(Connection, Option<Unlocked>)> {
    let error = match begin(path).or_else(|error| roll_back(path, error).and_then(|()| begin(path))) {
        Ok(connection) => return Ok((connection, None)),
        Err(error) => error,
    };
    let lacks_locks = matches!(error.sqlite_error_code(), Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly));
    let Some(path) = path.canonicalize().ok().filter(|path| lacks_locks && path.is_file()) else { return Err(error) };
    let unlocked = Unlocked { stamp: stamp(&path), path };
    let has = |suffix| {
        let mut beside = unlocked.path.clone().into_os_string();
        beside.push(suffix);
        fs::metadata(beside).is_ok_and(|file| file.len() > 0)
    };
    if has("-wal") || has("-journal") {
        return Err(error);
    }
    let escaped: String =
        unlocked.path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02X}")).collect();
    Ok((begin(format!("file:{escaped}?immutable=1").as_ref())?, Some(unlocked)))
}

/// Mends the `error` of a file whose writer was killed. Its journal must be played back, which only a writer may do.
fn roll_back(path: &Path, error: rusqlite::Error) -> rusqlite::Result<()> {
    if error.sqlite_error().is_none_or(|error| error.extended_code.get() != ffi::SQLITE_READONLY_ROLLBACK) {
        return Err(error);
    }
    let writer = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_URI)?;
    writer.query_row(FIRST_READ, [], |_| Ok(()))
}

fn begin(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX | OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.execute_batch("begin")?;
    connection.query_row(FIRST_READ, [], |_| Ok(()))?;
    Ok(connection)
}

fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let file = fs::metadata(path).ok()?;
    Some((file.len(), file.modified().ok()?))
}
