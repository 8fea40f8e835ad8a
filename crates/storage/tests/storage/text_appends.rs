//! An append to text is complete or absent, and costs what it adds.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use cursorx_core::{Context, IoOperation, Result, Table};
use cursorx_storage::{Destination, Export, Files};
use rustix::fs::{XattrFlags, getxattr, setxattr};

use crate::rows::*;

const MARK: &str = "user.cursorx.append";

fn append(job: &Context, keys: std::ops::Range<i64>, path: &Path) -> Result<()> {
    cursor(job, &keyed(keys)).export(Destination::new(path).append())
}

/// Appends to `path` and fails at each step in turn. Gives copies of what a kill at each would have left.
fn kill_at_each_step(path: &Path, keys: std::ops::Range<i64>) -> Vec<PathBuf> {
    let original = fs::read(path).unwrap();
    let mut copies = Vec::new();
    loop {
        let step = copies.len();
        let copy = path.with_file_name(format!("{step}-{}", path.file_name().unwrap().display()));
        let (steps, from, to) = (AtomicUsize::new(0), path.to_owned(), copy.clone());
        let failing = Context::builder().threads(1).on_io(move |operation, _| {
            if operation == IoOperation::Read || steps.fetch_add(1, Relaxed) != step {
                return Ok(());
            }
            fs::copy(&from, &to)?;
            let mut mark = [0; 64];
            if let Ok(len) = getxattr(&from, MARK, &mut mark[..]) {
                setxattr(&to, MARK, &mark[..len], XattrFlags::empty())?;
            }
            Err(io::ErrorKind::StorageFull.into())
        });
        if append(&failing.build().unwrap(), keys.clone(), path).is_ok() {
            return copies;
        }
        assert!(fs::read(path).unwrap() == original, "{path:?} at {step}");
        copies.push(copy);
    }
}

#[test]
fn readers_and_the_next_append_leave_out_what_a_kill_left() {
    let folder = tempfile::tempdir().unwrap();
    let names = [("t.csv", true), ("t.jsonl", cfg!(feature = "json")), ("t.csv.gz", cfg!(feature = "gzip"))];
    for (name, _) in names.into_iter().filter(|(_, is_built)| *is_built) {
        let path = folder.path().join(name);
        append(&job(), 0..10, &path).unwrap();
        let len = path.metadata().unwrap().len();
        let killed = kill_at_each_step(&path, 10..32_000);
        assert!(killed.iter().any(|copy| copy.metadata().unwrap().len() > len));
        for copy in killed {
            assert_rows(job().file(&copy).cursor(), &keyed(0..10), &copy);
            append(&job(), 10..12, &copy).unwrap();
            assert_rows(job().file(&copy).cursor(), &keyed(0..12), &copy);
        }
        assert_rows(job().file(&path).cursor(), &keyed(0..32_000), name);
    }
}

#[test]
fn a_mark_never_hides_what_another_program_wrote() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.csv");
    append(&job(), 0..2, &path).unwrap();
    let torn = kill_at_each_step(&path, 2..4).pop().unwrap();

    File::options().append(true).open(&torn).unwrap().write_all(b"4,s4\n").unwrap();
    assert_error(job().file(&torn).cursor(), &["cut short after byte 14", MARK]);
    assert_error(append(&job(), 5..6, &torn), &["cut short after byte 14"]);

    fs::write(&torn, "k,s\n1,s1\n2,s2\n3,s3\n4,s4\n").unwrap();
    assert_rows(job().file(&torn).cursor(), &keyed(1..5), "written anew");
    append(&job(), 5..6, &torn).unwrap();
    assert_rows(job().file(&torn).cursor(), &keyed(1..6), "and appended to");
}

#[test]
fn an_append_reads_as_little_of_a_long_file_as_of_a_short_one() {
    let folder = tempfile::tempdir().unwrap();
    let names = [("t.csv", true), ("t.csv.gz", cfg!(feature = "gzip")), ("t.csv.zst", cfg!(feature = "zstd"))];
    for (name, _) in names.into_iter().filter(|(_, is_built)| *is_built) {
        let path = folder.path().join(name);
        let reads = [20_000, 150_000].map(|rows| {
            // Only a scan of all the rows could tell the day from the month.
            let mut random = fastrand::Rng::with_seed(1);
            let row = |_| ["01/02/2024".into(), format!("x{}", random.u64(..))];
            Table::from_rows(&job(), ["day", "id"], (0..rows).map(row)).unwrap().export(&path).unwrap();
            let reads = Arc::new(AtomicUsize::new(0));
            let counted = reads.clone();
            let job = Context::builder().on_io(move |operation, _| {
                counted.fetch_add(usize::from(operation == IoOperation::Read), Relaxed);
                Ok(())
            });
            let new = Table::from_rows(&job.build().unwrap(), ["day", "id"], [["03/04/2024", "y"]]).unwrap();
            new.export(Destination::new(&path).append()).unwrap();
            reads.load(Relaxed)
        });
        assert_eq!(reads[0], reads[1], "{name}");
    }
}

#[test]
fn appenders_that_start_on_an_empty_file_write_one_header() {
    let file = tempfile::NamedTempFile::with_suffix(".csv").unwrap();
    let (job, path) = (job(), file.path().to_owned());
    let rows = std::iter::once_with(move || append(&crate::rows::job(), 0..2, &path).map(|()| keyed(2..3)));
    let later = cursorx_core::Cursor::from_batches(&job, keyed(0..0).schema(), rows).unwrap();
    later.export(Destination::new(&file).append()).unwrap();
    assert_eq!(fs::read_to_string(&file).unwrap(), "k,s\n0,s0\n1,s1\n2,s2\n");
}
