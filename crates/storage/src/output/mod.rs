//! Output files that are complete or absent.

mod access;
mod append;
mod backlog;
mod lock;
mod place;

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cursorx_core::{Context, IoOperation, Result};
use rustix::io::Errno;
use tempfile::{PathPersistError, TempPath};

pub(crate) use self::append::{Appender, open_committed};
pub(crate) use self::backlog::Backlog;
pub(crate) use self::lock::WriteLock;
use self::place::Place;
use crate::format::STANDARD_STREAM;
#[cfg(feature = "object-store")]
use crate::store::Upload;
use crate::system::{Blocking, WriteBack};
use crate::url::is_url;

/// The mode of a file that holds rows before it is known who may see them.
const PRIVATE: u32 = 0o600;

/// The mode of a new file, which the umask narrows.
const USUAL: u32 = 0o666;

/// Whether an output must be on the disk before it counts as written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Durability {
    Synced,
    Cached,
}

impl Durability {
    pub fn sync(self, file: &File) -> io::Result<()> {
        if self == Self::Synced { file.sync_all() } else { Ok(()) }
    }

    /// Starts writing back from `offset`, if there will be a sync to shorten.
    pub fn write_back(self, offset: u64) -> WriteBack {
        WriteBack::new((self == Self::Synced).then_some(offset))
    }
}

/// A file that is being written, and that takes its name when it is committed.
///
/// Until then it has no name where the system allows, so not even a kill leaves anything behind.
/// Standard output, pipes and devices are written directly. What is for a store waits among the spill files.
pub(crate) struct Output {
    context: Context,
    /// As the caller gave it, for messages.
    name: PathBuf,
    file: File,
    /// `None` if it is not to take a name.
    staged: Option<Staged>,
    /// Where it goes instead, if that is a store.
    #[cfg(feature = "object-store")]
    upload: Option<Upload>,
    durability: Durability,
    write_back: WriteBack,
    len: u64,
}

struct Staged {
    /// Where the file will go, through any links.
    target: PathBuf,
    /// The name that it has meanwhile, if it needs one.
    temp: Option<TempPath>,
}

impl Output {
    pub fn create(context: &Context, path: &Path, durability: Durability) -> Result<Self> {
        #[cfg(feature = "object-store")]
        if is_url(path) {
            let upload = Some(Upload::new(context, path)?);
            let folder = context.temp_dir();
            let file = context.io(IoOperation::Open, folder, || tempfile::tempfile_in(folder))?;
            return Ok(Self { upload, ..Self::new(context, path, file, None, Durability::Cached) });
        }
        let name = if path == STANDARD_STREAM { Path::new("standard output") } else { path };
        let (file, staged) = context.io(IoOperation::Open, name, || match Place::of(path)? {
            Place::Stream(stream) => Ok((stream.open()?, None)),
            Place::File(target) if target.exists() => {
                access::check_writable(&target)?;
                let (file, temp) = create_beside(&target, PRIVATE)?;
                access::inherit(&file, &target)?;
                Ok((file, Some(Staged { target, temp })))
            }
            Place::File(target) => {
                let (file, temp) = create_beside(&target, USUAL)?;
                Ok((file, Some(Staged { target, temp })))
            }
        })?;
        let durability = if staged.is_some() { durability } else { Durability::Cached };
        Ok(Self::new(context, name, file, staged, durability))
    }

    /// Holds what an [`Appender`] will add to the file at `path`: beside it, or else among the job's spill files.
    pub fn for_append(context: &Context, path: &Path) -> Result<Self> {
        let file = context.io(IoOperation::Open, path, || {
            access::check_writable(path)?;
            tempfile::tempfile_in(folder_of(&path.canonicalize()?))
                .or_else(|_| tempfile::tempfile_in(context.temp_dir()))
        })?;
        Ok(Self::new(context, path, file, None, Durability::Cached))
    }

    fn new(context: &Context, name: &Path, file: File, staged: Option<Staged>, durability: Durability) -> Self {
        let write_back = durability.write_back(0);
        Self {
            context: context.clone(),
            name: name.into(),
            file,
            staged,
            #[cfg(feature = "object-store")]
            upload: None,
            durability,
            write_back,
            len: 0,
        }
    }

    /// Whether what is written to `path` cannot be taken back.
    pub fn is_direct(path: &Path) -> bool {
        !is_url(path) && matches!(Place::of(path), Ok(Place::Stream(_)))
    }

    /// Whether the folder lets another file take the place of the one at `path`.
    pub fn can_replace(path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| access::check_writable(folder_of(&path)).is_ok())
    }

    /// Whether it can be committed under its name.
    pub fn is_staged(&self) -> bool {
        self.staged.is_some()
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// How many bytes have gone through [`write`](Self::write).
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.context.io(IoOperation::Write, &self.name, || Blocking(&self.file).write_all(bytes))?;
        self.len += bytes.len() as u64;
        self.write_back.advance(&self.file, self.len);
        Ok(())
    }

    /// Gives the file its name, in place of any older one.
    pub fn commit(self) -> Result<()> {
        #[cfg(feature = "object-store")]
        if let Some(upload) = &self.upload {
            return self.context.io(IoOperation::Write, &self.name, || upload.send(&self.file));
        }
        self.take_name(|temp, target| temp.persist(target))
    }

    /// Gives the file its name, unless another has taken it meanwhile.
    pub fn commit_as_first(self) -> Result<()> {
        self.take_name(|temp, target| temp.persist_noclobber(target))
    }

    fn take_name(self, rename: impl FnOnce(TempPath, &Path) -> Result<(), PathPersistError>) -> Result<()> {
        let Some(Staged { target, temp }) = self.staged else { return Ok(()) };
        if self.durability == Durability::Synced {
            self.context.io(IoOperation::Flush, &self.name, || self.file.sync_all())?;
        }
        self.context.io(IoOperation::Rename, &self.name, || {
            let temp = temp.map_or_else(|| link_beside(&self.file, &target), Ok)?;
            rename(temp, &target)?;
            if self.durability == Durability::Synced { sync_folder(folder_of(&target)) } else { Ok(()) }
        })
    }
}

/// Makes `folder` and any folders above it that are missing, so that they outlast a power cut. A store needs none.
pub fn create_folders(context: &Context, folder: &Path) -> Result<()> {
    if is_url(folder) {
        return Ok(());
    }
    context.io(IoOperation::Open, folder, || {
        let folder = std::path::absolute(folder)?;
        let missing: Vec<_> = folder.ancestors().take_while(|folder| !folder.exists()).collect();
        std::fs::create_dir_all(&folder)?;
        missing.into_iter().try_for_each(|made| sync_folder(folder_of(made)))
    })
}

/// Puts a folder's names on the disk. One that may be written but not read cannot be synced, nor can any on some file systems.
fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder).and_then(|folder| folder.sync_all()).or_else(|error| match Errno::from_io_error(&error) {
        Some(Errno::ACCESS | Errno::INVAL | Errno::NOTSUP) => Ok(()),
        _ => Err(error),
    })
}

fn temp_names() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".cursorx-");
    builder
}

fn folder_of(target: &Path) -> &Path {
    target.parent().unwrap_or(target)
}

fn create_beside(target: &Path, mode: u32) -> io::Result<(File, Option<TempPath>)> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{Mode, OFlags};
        let unnamed =
            rustix::fs::open(folder_of(target), OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, Mode::from(mode));
        if let Some(file) = unnamed.ok().filter(|_| Path::new("/proc/self/fd").exists()) {
            return Ok((file.into(), None));
        }
    }
    let named = temp_names().permissions(Permissions::from_mode(mode)).tempfile_in(folder_of(target))?;
    let (file, temp) = named.into_parts();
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
