//! A damaged file is an error that names it, and files of version 1 stay readable.

use std::path::Path;

use cursorx_storage::{Export, Files};
use fastrand::Rng;

use crate::rows::*;

#[test]
fn a_stored_file_with_any_byte_changed_gives_an_error_or_the_right_rows() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    for (extension, rows) in STORED.iter().flat_map(|extension| [(extension, keyed(0..100)), (extension, nested(5))]) {
        let path = folder.path().join("broken").with_extension(extension);
        cursor(&job, &rows).export(&path).unwrap();
        let (whole, mut errors) = (std::fs::read(&path).unwrap(), 0);
        for at in (0..whole.len()).filter(|at| *at < 80 || at % 5 == 0) {
            let mut bytes = whole.clone();
            bytes[at] ^= 1 << (at % 8);
            std::fs::write(&path, bytes).unwrap();
            match job.file(&path).cursor().and_then(try_all) {
                Ok(found) => assert_same(&found, &rows, (extension, at)),
                error => (assert_error(error, &["broken"]), errors += 1).0,
            }
        }
        assert!(errors > 100);
    }
}

#[test]
fn a_cut_file_is_an_error() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    for extension in TYPED {
        let path = folder.path().join("broken").with_extension(extension);
        cursor(&job, &keyed(0..100)).export(&path).unwrap();
        let whole = std::fs::read(&path).unwrap();
        for len in (0..whole.len()).rev().step_by(13) {
            std::fs::write(&path, &whole[..len]).unwrap();
            assert_error(job.file(&path).cursor().and_then(try_all), &["broken"]);
        }
    }
}

#[test]
fn damage_to_a_plain_file_is_an_error_that_names_it_if_it_is_noticed() {
    let (folder, job, mut random) = (tempfile::tempdir().unwrap(), job(), Rng::with_seed(21));
    for extension in TYPED.iter().filter(|extension| !STORED.contains(extension)) {
        let path = folder.path().join("broken").with_extension(extension);
        cursor(&job, &nested(40)).export(&path).unwrap();
        let whole = std::fs::read(&path).unwrap();
        let outcomes = (0..400).map(|_| {
            let mut bytes = whole.clone();
            bytes[random.usize(..whole.len())] = random.u8(..);
            std::fs::write(&path, bytes).unwrap();
            job.file(&path).cursor().and_then(try_all)
        });
        assert!(outcomes.filter(Result::is_err).map(|error| assert_error(error, &["broken"])).count() > 40);
    }
}

#[test]
fn a_newer_version_is_refused() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    let path = folder.path().join("new.btx");
    cursor(&job, &keyed(0..3)).export(&path).unwrap();
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[32] = 2;
    std::fs::write(&path, bytes).unwrap();
    assert_error(job.file(&path).cursor(), &["new.btx", "version 2"]);
}

#[test]
fn files_of_version_1_hold_the_rows_of_their_text() {
    let (folder, job) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/formats"), job());
    let expected = try_all(
        job.file(folder.join("v1.csv"))
            .fields([cursorx_storage::FieldSpec::rest(), ("Price", cursorx_storage::FieldType::Decimal).into()])
            .cursor()
            .unwrap(),
    )
    .unwrap();
    for extension in STORED {
        let file = job.file(folder.join("v1").with_extension(extension));
        assert_rows(file.cursor(), &expected, extension);
        assert!(file.cursor().unwrap().explain(None).contains("order: [Id]"));
        let found = file.iselect(cursorx_storage::Selection::Range(Some(61.into()), None), "Id");
        assert_rows(found, &expected.slice(60, 4), extension);
    }
}
