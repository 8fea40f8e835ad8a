//! Where an output goes, and what becomes of the file that was there.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::Path;
use std::sync::{Arc, Mutex};

use cursorx_core::{Context, Cursor, IoOperation, Result};
use cursorx_storage::{Destination, Export, Files, Format};
use rustix::fs::{XattrFlags, getxattr, removexattr, setxattr};

use crate::rows::*;

const ACL: &str = "system.posix_acl_access";

fn export(to: impl Into<Destination>) -> Result<()> {
    cursor(&job(), &keyed(0..3)).export(to)
}

fn attribute(path: &Path, name: &str) -> Option<Vec<u8>> {
    let mut value = [0; 256];
    getxattr(path, name, &mut value[..]).ok().map(|len| value[..len].to_vec())
}

/// Lets the owner and user 4321 read and write, and the group do nothing, in Linux's encoding.
fn acl() -> Vec<u8> {
    let entries = [(1u16, 6u16, u32::MAX), (2, 6, 4321), (4, 0, u32::MAX), (0x10, 6, u32::MAX), (0x20, 0, u32::MAX)];
    let entry = |(tag, rights, id): (u16, u16, u32)| {
        [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat()
    };
    2u32.to_le_bytes().into_iter().chain(entries.into_iter().flat_map(entry)).collect()
}

#[cfg(target_os = "linux")]
#[test]
fn a_replaced_file_keeps_its_owner_mode_and_attributes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.csv");
    fs::write(&path, "old").unwrap();
    // Only root may do this; for others the owner is themselves.
    let _ = chown(&path, Some(1234), Some(1235));
    setxattr(&path, ACL, &acl(), XattrFlags::empty()).unwrap();
    setxattr(&path, "user.origin", b"survey", XattrFlags::empty()).unwrap();
    let access = || {
        let found = path.metadata().unwrap();
        (found.uid(), found.gid(), found.mode(), attribute(&path, ACL), attribute(&path, "user.origin"))
    };
    let before = access();
    export(&path).unwrap();
    assert_eq!(access(), before);

    removexattr(&path, ACL).unwrap();
    setxattr(folder.path(), "system.posix_acl_default", &acl(), XattrFlags::empty()).unwrap();
    let before = access();
    export(&path).unwrap();
    assert_eq!(access(), before, "the folder's ACL is not taken on");
}

#[test]
fn a_read_only_file_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    for extension in ["csv", "btx"] {
        let path = folder.path().join("t").with_extension(extension);
        cursor(&job(), &keyed([7])).export(&path).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o444)).unwrap();
        assert_error(export(&path), &[extension, "read-only"]);
        assert_error(export(Destination::new(&path).append()), &[extension, "read-only"]);
        assert_rows(job().file(&path).cursor(), &keyed([7]), extension);
    }
}

#[test]
fn links_are_followed_to_a_file_that_is_not_there_yet() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second, target, circle] = ["a.csv", "b.csv", "c.csv", "d.csv"].map(|name| folder.path().join(name));
    symlink("b.csv", &first).and_then(|()| symlink(&target, &second)).unwrap();
    export(&first).unwrap();
    assert!(first.is_symlink() && second.is_symlink());
    assert_rows(job().file(&target).cursor(), &keyed(0..3), "the target");
    symlink("d.csv", &circle).unwrap();
    assert_error(export(&circle), &["d.csv", "symbolic links"]);
}

#[test]
fn a_new_file_is_synced_before_it_is_named_unless_that_is_declined() {
    let folder = tempfile::tempdir().unwrap();
    for extension in TYPED.iter().chain(&["csv"]) {
        for sync in [true, false] {
            let steps = Arc::new(Mutex::new(Vec::new()));
            let noted = steps.clone();
            let job = Context::builder().on_io(move |operation, _| {
                noted.lock().unwrap().push(operation);
                Ok(())
            });
            let to = Destination::new(folder.path().join(format!("{sync}.{extension}"))).sync(sync);
            cursor(&job.build().unwrap(), &keyed(0..3)).export(to).unwrap();
            let before = if sync { IoOperation::Flush } else { IoOperation::Write };
            assert!(steps.lock().unwrap().ends_with(&[before, IoOperation::Rename]), "{extension}");
        }
    }
}

#[test]
fn the_name_of_another_format_gets_no_text() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["o.zip", "o.SQLite", "o.csv.bz2", "o.xls", "o.tar.gz", "o.orc"] {
        assert_error(export(folder.path().join(name)), &[name, "writes no"]);
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    export(Destination::new(folder.path().join("o.json")).format(Format::JsonLines)).unwrap();
    export(folder.path().join("o.2024")).unwrap();
}

#[test]
fn a_url_is_no_path_and_is_not_echoed() {
    let url = "ftp://me:hunter2@host.invalid/t.csv";
    for error in [export(url).unwrap_err(), job().file(url).import().unwrap_err()] {
        assert_eq!(error.to_string(), "ftp://… is a URL, but only s3, gs, az, http and https are known");
    }
}

#[test]
fn a_pass_that_would_wait_for_its_own_lock_is_refused_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.btx");
    export(&path).unwrap();
    let (job, inner) = (Context::builder().threads(1).build().unwrap(), Destination::new(&path).append());
    let rows = std::iter::once_with(move || export(inner).map(|()| keyed([9])));
    let rows = Cursor::from_batches(&job, keyed([0]).schema(), rows).unwrap();
    assert_error(rows.export(Destination::new(&path).append()), &["t.btx", "twice"]);
    assert_rows(job.file(&path).cursor(), &keyed(0..3), "unchanged");
}
