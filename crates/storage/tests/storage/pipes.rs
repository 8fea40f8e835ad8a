//! Formats on a pipe, where only their first bytes tell them.

use std::fs;

use cursorx_core::{Cursor, Result};
use cursorx_storage::{Export, Files};
use rustix::fs::{CWD, Mode, mkfifoat};

use crate::rows::*;

fn through_a_pipe(bytes: Vec<u8>) -> Result<Cursor> {
    let folder = tempfile::tempdir().unwrap();
    let pipe = folder.path().join("pipe");
    mkfifoat(CWD, &pipe, Mode::RWXU).unwrap();
    let file = job().file(&pipe);
    std::thread::spawn(move || fs::write(pipe, bytes));
    file.cursor()
}

#[test]
fn every_format_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let optional =
        [("json", cfg!(feature = "json")), ("csv.gz", cfg!(feature = "gzip")), ("xlsx", cfg!(feature = "xlsx"))];
    let optional = optional.iter().filter(|(_, is_on)| *is_on).map(|(extension, _)| extension);
    for extension in TYPED.iter().chain(&["csv"]).chain(optional) {
        let (path, rows) = (folder.path().join(format!("t.{extension}")), keyed(0..30_000));
        cursor(&job(), &rows).export(&path).unwrap();
        assert_rows(through_a_pipe(fs::read(&path).unwrap()), &rows, extension);
    }
}

#[test]
fn what_cannot_be_read_is_named() {
    assert_error(through_a_pipe(b"Obj\x01\x04\x14avro.codec".into()), &["Avro"]);
    assert_error(through_a_pipe(b"FEA1\0\0\0\0".into()), &["Feather"]);
    assert_error(through_a_pipe(b"ARROW1\0\0\xFF\xFF\xFF\xFF".into()), &["pipe"]);
}
