//! An append is complete or absent, whatever fails and whoever else is there.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Float64Array, Int64Array, NullArray, RecordBatch};
use cursorx_core::{Context, IoOperation, Result};
use cursorx_storage::{Destination, Export, Files};

use crate::rows::*;

fn append(job: &Context, rows: &RecordBatch, path: &Path) -> Result<()> {
    cursor(job, rows).export(Destination::new(path).append())
}

#[test]
fn an_append_that_fails_or_is_killed_at_any_step_leaves_the_old_rows() {
    let folder = tempfile::tempdir().unwrap();
    for extension in STORED {
        let [path, killed] = ["t", "killed"].map(|name| folder.path().join(name).with_extension(extension));
        cursor(&job(), &keyed(0..1000)).export(&path).unwrap();
        let original = std::fs::read(&path).unwrap();
        for step in 0.. {
            let (steps, from, to) = (AtomicUsize::new(0), path.clone(), killed.clone());
            let failing = Context::builder().threads(1).on_io(move |operation, _| {
                if operation == IoOperation::Read || steps.fetch_add(1, Relaxed) != step {
                    return Ok(());
                }
                // A kill would leave the file as it is now.
                std::fs::copy(&from, &to)?;
                Err(io::ErrorKind::StorageFull.into())
            });
            if append(&failing.build().unwrap(), &keyed(1000..18_000), &path).is_ok() {
                assert!(step > 5);
                break;
            }
            assert!(std::fs::read(&path).unwrap() == original, "{extension} at {step}");
            assert_rows(job().file(&killed).cursor(), &keyed(0..1000), (extension, step));
            append(&job(), &keyed(1000..1005), &killed).unwrap();
            assert_same(&as_others_read(&killed), &keyed(0..1005), (extension, step));
        }
        assert_rows(job().file(&path).cursor(), &keyed(0..18_000), extension);
    }
}

#[test]
fn an_append_leaves_committed_bytes_and_open_cursors_alone() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    for extension in STORED {
        let path = folder.path().join("t").with_extension(extension);
        append(&job, &keyed(0..20_000), &path).unwrap();
        let (before, reader) = (std::fs::read(&path).unwrap(), job.file(&path).cursor());
        append(&job, &keyed(20_000..20_010), &path).unwrap();
        assert!(std::fs::read(&path).unwrap()[72..].starts_with(&before[72..]));
        assert_rows(reader, &keyed(0..20_000), extension);
    }
}

#[test]
fn many_small_appends_leave_a_file_of_ordinary_size() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    for extension in STORED {
        let path = folder.path().join("t").with_extension(extension);
        (0..300).for_each(|key| append(&job, &keyed([key]), &path).unwrap());
        assert_rows(job.file(&path).cursor(), &keyed(0..300), extension);
        assert_same(&as_others_read(&path), &keyed(0..300), extension);
        assert!(path.metadata().unwrap().len() < 100_000);
    }
}

#[test]
fn writers_take_turns_and_readers_see_whole_appends() {
    let folder = tempfile::tempdir().unwrap();
    for extension in STORED {
        let path = folder.path().join("t").with_extension(extension);
        append(&job(), &keyed(0..10), &path).unwrap();
        let count = || try_all(job().file(&path).cursor().unwrap()).unwrap().num_rows();
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    for _ in 0..15 {
                        append(&job(), &keyed(0..10), &path).unwrap();
                        assert_eq!(count() % 10, 0);
                    }
                });
            }
        });
        assert_eq!(count(), 460);
    }
}

#[test]
fn appended_rows_must_fit_the_fields_types_and_order() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    let floats =
        |key: f64| batch([("s", keyed([5]).column(1).clone()), ("k", Arc::new(Float64Array::from(vec![key])) as _)]);
    for extension in STORED {
        let path = folder.path().join("t").with_extension(extension);
        cursor(&job, &keyed(0..5)).export(Destination::new(&path).ordered_by(["k"]).unwrap()).unwrap();
        assert_error(append(&job, &nested(1), &path), &[extension, "its fields are k, s"]);
        assert_error(append(&job, &floats(5.5), &path), &[extension, "field k", "5.5"]);
        assert_error(append(&job, &keyed([3]), &path), &["not sorted by k", "3 after 4"]);
        assert_error(append(&job, &keyed([6, 5]), &path), &["not sorted by k", "5 after 6"]);
        assert_error(
            cursor(&job, &keyed([5])).export(Destination::new(&path).append().ordered_by(["s"]).unwrap()),
            &["the order k"],
        );
        append(&job, &floats(5.0), &path).unwrap();
        assert_rows(job.file(&path).cursor(), &keyed(0..6), extension);
    }
}

#[test]
fn a_column_of_nulls_takes_its_type_from_a_later_append() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    for extension in STORED {
        let path = folder.path().join("t").with_extension(extension);
        let (nulls, ints) = (batch([("x", Arc::new(NullArray::new(1)) as _)]), |ints: &[_]| {
            batch([("x", Arc::new(Int64Array::from(ints.to_vec())) as _)])
        });
        [&nulls, &ints(&[Some(7)]), &nulls].into_iter().for_each(|rows| append(&job, rows, &path).unwrap());
        assert_rows(job.file(&path).cursor(), &ints(&[None, Some(7), None]), extension);
    }
}

#[cfg(feature = "parquet")]
#[test]
fn an_entity_table_finds_rows_and_is_rewritten_whole_or_not_at_all() {
    use cursorx_core::{Value, Verbs};

    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    let file = job.file(folder.path().join("t.ctx"));
    let table = file.create_table(["k"], ["k", "s"], false).unwrap();
    assert_error(file.create_table(["k"], ["k"], false), &["t.ctx", "exists"]);
    assert_eq!(table.find([1]).unwrap(), None);
    table.append(cursor(&job, &keyed(0..30_000))).unwrap();

    let (table, before) = (file.open_table().unwrap(), job.stats().rows_read);
    assert_eq!(table.keys(), ["k"]);
    assert_eq!(table.find([20_001]).unwrap().unwrap().member("s"), Some(Value::from("s2")));
    assert!(job.stats().rows_read - before <= 8192);

    assert_error(table.rewrite(|_| Ok(cursor(&job, &keyed([2, 1])))), &["not sorted"]);
    table.rewrite(|rows| rows.select("k < 9")).unwrap();
    assert_rows(table.cursor(), &keyed(0..9), "rewritten");
    assert!(table.cursor().unwrap().explain(None).contains("order: [k]"));
}
