//! Output files that are complete or absent.

use std::fs::{self, File, Permissions};
use std::io::{self, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cursorx_core::{Context, IoOperation, Result};
use tempfile::{PathPersistError, TempPath};

use crate::format::STANDARD_STREAM;

/// A file that is being written, and that takes its name when it is committed.
///
/// Until then it has no name where the system allows, so not even a kill leaves anything behind.
/// Standard output, pipes and devices are written directly.
pub(crate) struct Output {
    context: Context,
    /// As the caller gave it, for messages.
    name: PathBuf,
    file: File,
    /// Where it will go, through any links, and the name that it has meanwhile if it needs one.
    staged: Option<(PathBuf, Option<TempPath>)>,
}

impl Output {
    pub fn create(context: &Context, path: &Path) -> Result<Self> {
        let name = if path == STANDARD_STREAM { Path::new("standard output") } else { path };
        let (file, staged) = context.io(IoOperation::Open, name, || {
            if path == STANDARD_STREAM {
                io::stdout().flush()?;
                return Ok((io::stdout().as_fd().try_clone_to_owned()?.into(), None));
            } else if Self::is_direct(path) {
                return Ok((File::options().append(true).open(path)?, None));
            }
            let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
            let (file, temp) = create_beside(&target)?;
            if let Ok(old) = fs::metadata(&target) {
                file.set_permissions(old.permissions())?;
            }
            Ok((file, Some((target, temp))))
        })?;
        Ok(Self { context: context.clone(), name: name.into(), file, staged })
    }

    /// Whether what is written to `path` cannot be taken back.
    pub fn is_direct(path: &Path) -> bool {
        path == STANDARD_STREAM
            || path.starts_with("/dev/fd")
            || path == "/dev/stdout"
            || fs::metadata(path).is_ok_and(|found| !found.is_file())
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.context.io(IoOperation::Write, &self.name, || self.file.write_all(bytes))
    }

    /// Gives the file its name, in place of any older one.
    pub fn commit(self) -> Result<()> {
        self.take_name(|temp, target| temp.persist(target))
    }

    /// Gives the file its name, unless another has taken it meanwhile.
    pub fn commit_as_first(self) -> Result<()> {
        self.take_name(|temp, target| temp.persist_noclobber(target))
    }

    fn take_name(self, rename: impl FnOnce(TempPath, &Path) -> Result<(), PathPersistError>) -> Result<()> {
        let Some((target, temp)) = self.staged else { return Ok(()) };
        // A crash must not be able to lose both the old rows and the new. A new file puts nothing at risk.
        self.context
            .io(IoOperation::Flush, &self.name, || if target.exists() { self.file.sync_data() } else { Ok(()) })?;
        self.context.io(IoOperation::Rename, &self.name, || {
            let temp = temp.map_or_else(|| link_beside(&self.file, &target), Ok)?;
            Ok(rename(temp, &target)?)
        })
    }

    /// Adds `lead` and then what was written to the end of the existing file. On an error that file is cut back to its old length.
    pub fn commit_to_end(mut self, lead: impl FnOnce(&File) -> io::Result<Vec<u8>>) -> Result<()> {
        let Some((target, _)) = &self.staged else { return Ok(()) };
        let (mut old, length) = self.context.io(IoOperation::Open, &self.name, || {
            let mut old = File::options().read(true).write(true).open(target)?;
            old.lock()?;
            let length = old.seek(io::SeekFrom::End(0))?;
            Ok((old, length))
        })?;
        let appended = self.context.io(IoOperation::Write, &self.name, || {
            old.write_all(&lead(&old)?)?;
            self.file.rewind()?;
            io::copy(&mut self.file, &mut old).map(drop)
        });
        // If this fails too, the first error is still the one to report.
        appended.inspect_err(|_| drop(old.set_len(length)))
    }
}

fn temp_names() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".cursorx-").permissions(Permissions::from_mode(0o666));
    builder
}

fn folder_of(target: &Path) -> &Path {
    target.parent().unwrap_or(target)
}

fn create_beside(target: &Path) -> io::Result<(File, Option<TempPath>)> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{Mode, OFlags};
        let unnamed =
            rustix::fs::open(folder_of(target), OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, Mode::from(0o666));
        if let Some(file) = unnamed.ok().filter(|_| Path::new("/proc/self/fd").exists()) {
            return Ok((file.into(), None));
        }
    }
    let (file, temp) = temp_names().tempfile_in(folder_of(target))?.into_parts();
    Ok((file, Some(temp)))
}

/// Gives an unnamed file a temporary name, since a link cannot replace a file but a rename can.
fn link_beside(file: &File, target: &Path) -> io::Result<TempPath> {
    use rustix::fs::{AtFlags, CWD, linkat};
    let own = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file));
    let linked =
        temp_names().make_in(folder_of(target), |name| Ok(linkat(CWD, &own, CWD, name, AtFlags::SYMLINK_FOLLOW)?))?;
    Ok(linked.into_temp_path())
}
