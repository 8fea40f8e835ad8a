//! Who may use a file, which its replacement must not change.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::fs::{Access, AtFlags, CWD, XattrFlags, accessat, fremovexattr, fsetxattr, getxattr, listxattr};
use rustix::io::Errno;

/// Linux's limit, for a value and for the list of names.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

const SET_USER_ID: u32 = 0o4000;

const ACL: &[u8] = b"system.posix_acl_access";

/// Attributes that speak of the old contents.
const NOT_INHERITED: [&[u8]; 4] =
    [super::append::MARK.as_bytes(), b"security.capability", b"security.ima", b"security.evm"];

/// A rename asks only the folder for leave, so the file is asked here. One that nobody may write is safe from root too.
pub(super) fn check_writable(path: &Path) -> io::Result<()> {
    if path.metadata()?.permissions().readonly() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is read-only"));
    }
    Ok(accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS)?)
}

/// Gives `new` the owner, group, extended attributes, ACL and mode of the file at `old`.
pub(super) fn inherit(new: &File, old: &Path) -> io::Result<()> {
    let metadata = old.metadata()?;
    // Only root may give a file away, and only a member may give it to a group.
    let _ =
        fchown(new, Some(metadata.uid()), Some(metadata.gid())).or_else(|_| fchown(new, None, Some(metadata.gid())));
    copy_attributes(new, old)?;
    let given = new.metadata()?;
    let mut mode = metadata.mode() & 0o7777;
    if given.uid() != metadata.uid() {
        mode &= !SET_USER_ID;
    }
    if given.gid() != metadata.gid() {
        // Another group gets no more than everyone had.
        mode &= 0o707 | (mode & 0o007) << 3;
    }
    new.set_permissions(Permissions::from_mode(mode))
}

fn copy_attributes(new: &File, old: &Path) -> io::Result<()> {
    // The folder may have handed down an ACL that the old file does not have.
    let _ = fremovexattr(new, ACL);
    let mut names = vec![0; MAX_ATTRIBUTE_BYTES];
    let len = match listxattr(old, &mut names[..]) {
        Err(Errno::NOTSUP) => 0,
        listed => listed?,
    };
    let mut value = vec![0; MAX_ATTRIBUTE_BYTES];
    for name in names[..len].split(|&byte| byte == 0).filter(|name| !name.is_empty() && !NOT_INHERITED.contains(name)) {
        let copied = getxattr(old, name, &mut value[..])
            .and_then(|len| fsetxattr(new, name, &value[..len], XattrFlags::empty()));
        match copied {
            // Labels that only the system may set are its to choose. ACLs, which are in `system.`, must be kept.
            Err(Errno::PERM | Errno::ACCESS | Errno::NOTSUP) if !name.starts_with(b"system.") => {}
            copied => copied?,
        }
    }
    Ok(())
}
