//! What the name of an output leads to.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::folder_of;
use crate::format::STANDARD_STREAM;
use crate::system::Blocking;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub(super) enum Place {
    /// A regular file, or the place for one, at the end of any links.
    File(PathBuf),
    Stream(Stream),
}

/// What can only be written on, and never replaced.
pub(super) enum Stream {
    Stdout,
    Stderr,
    /// A pipe, a device, or a file that is named by an open descriptor.
    Other(PathBuf),
}

impl Place {
    /// Links are followed one by one: the last may dangle, and `/dev/stderr` must not be taken for the log that it leads to.
    pub fn of(path: &Path) -> io::Result<Self> {
        if path == STANDARD_STREAM {
            return Ok(Self::Stream(Stream::Stdout));
        }
        let mut path = std::path::absolute(path)?;
        for _ in 0..MAX_LINKS {
            let folder = folder_of(&path).canonicalize()?;
            if folder == Path::new("/dev/fd") || folder.starts_with("/proc") && folder.ends_with("fd") {
                let is_ours = Path::new("/dev/fd").canonicalize().is_ok_and(|ours| ours == folder);
                return Ok(Self::Stream(match path.file_name().and_then(|name| name.to_str()) {
                    Some("1") if is_ours => Stream::Stdout,
                    Some("2") if is_ours => Stream::Stderr,
                    _ => Stream::Other(path),
                }));
            }
            match path.symlink_metadata() {
                Ok(found) if found.is_symlink() => path = folder.join(path.read_link()?),
                Ok(found) if !found.is_file() => return Ok(Self::Stream(Stream::Other(path))),
                _ => return Ok(Self::File(path)),
            }
        }
        Err(Errno::LOOP.into())
    }
}

impl Stream {
    /// The standard streams are shared and not opened anew, so that what others write to them follows our rows.
    pub fn open(self) -> io::Result<File> {
        match self {
            Self::Stdout => {
                Blocking(io::stdout()).flush()?;
                Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
            }
            Self::Stderr => Ok(io::stderr().as_fd().try_clone_to_owned()?.into()),
            Self::Other(path) => File::options().append(true).open(path),
        }
    }
}
