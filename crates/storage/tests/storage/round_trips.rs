//! What is written comes back, to us and to other readers, whole and by segment.

use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use arrow::compute::concat_batches;
use arrow::datatypes::Int64Type;
use cursorx_core::{Context, Verbs, conjx};
use cursorx_storage::{Destination, Export, Files};

use crate::rows::*;

#[test]
fn every_type_comes_back_in_every_format() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    for extension in TYPED {
        let path = folder.path().join("t").with_extension(extension);
        for rows in [mixed(1, 0), mixed(2, 1), mixed(3, 77), mixed(4, 40_000), nested(3), nested(9000)] {
            cursor(&job, &rows).export(&path).unwrap();
            assert_rows(job.file(&path).cursor(), &rows, (extension, rows.num_rows()));
            assert_same(&as_others_read(&path), &rows, (extension, rows.num_rows()));
        }
    }
}

#[test]
fn blocks_far_larger_than_a_batch_are_read_with_and_without_memory_to_hold_them() {
    let (folder, rows) = (tempfile::tempdir().unwrap(), mixed(5, 9000));
    for extension in TYPED {
        let path = folder.path().join("t").with_extension(extension);
        cursor(&job(), &rows).export(&path).unwrap();
        for memory in [16 << 20, 256 << 20] {
            let job = Context::builder().memory(memory).threads(2).batch_bytes(20_000).build().unwrap();
            let _taken = job.reserve(4 << 20, cursorx_core::internal::Purpose::needed("the test")).unwrap();
            assert_rows(job.file(&path).cursor(), &rows, (extension, memory));
        }
    }
}

#[test]
fn only_the_picked_fields_are_read() {
    let (folder, rows) = (tempfile::tempdir().unwrap(), mixed(6, 20_000));
    for extension in STORED {
        let (path, job) = (folder.path().join("t").with_extension(extension), job());
        cursor(&job, &rows).export(&path).unwrap();
        assert_rows(job.file(&path).fields(["few", "k"]).cursor(), &rows.project(&[4, 0]).unwrap(), extension);
        assert!(job.stats().bytes_read < 13 * 20_000, "{extension}");
        assert_error(job.file(&path).fields(["fwe"]).cursor(), &["fwe"]);
    }
}

#[test]
fn a_dictionary_that_outgrows_its_limit_becomes_plain_text() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    let texts = |value: fn(usize) -> usize| {
        Arc::new(StringArray::from_iter_values((0..80_000).map(|row| value(row).to_string()))) as _
    };
    let rows = batch([
        ("sudden", texts(|row| if row < 20_000 { row % 3 } else { row })),
        ("gradual", texts(|row| if row < 9000 { 0 } else { row / 3 })),
        ("steady", texts(|row| row % 5)),
    ]);
    for extension in STORED {
        for first in [80_000, 10_000] {
            let path = folder.path().join("t").with_extension(extension);
            cursor(&job, &rows.slice(0, first)).export(&path).unwrap();
            cursor(&job, &rows.slice(first, 80_000 - first)).export(Destination::new(&path).append()).unwrap();
            assert_rows(job.file(&path).cursor(), &rows, (extension, first));
            assert_same(&as_others_read(&path), &rows, (extension, first));
        }
    }
}

#[test]
fn segments_hold_each_row_once_and_keep_equal_keys_together() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    let rows = keyed((0..30_000).map(|row| if (5000..21_000).contains(&row) { 5000 } else { row / 10 * 10 }));
    for extension in TYPED {
        let (path, is_keyed) = (folder.path().join("t").with_extension(extension), STORED.contains(extension));
        cursor(&job, &rows).export(Destination::new(&path).ordered_by(is_keyed.then_some("k")).unwrap()).unwrap();
        for count in [1, 2, 7] {
            let parts: Vec<_> =
                (1..=count).map(|k| try_all(job.file(&path).segment(k, count).cursor().unwrap()).unwrap()).collect();
            assert_same(&concat_batches(&parts[0].schema(), &parts).unwrap(), &rows, (extension, count));
            let keys: Vec<_> = parts
                .iter()
                .map(|part| part.column(0).as_primitive::<Int64Type>().values())
                .filter(|keys| !keys.is_empty())
                .collect();
            assert!(!is_keyed || keys.windows(2).all(|pair| pair[0].last() < pair[1].first()), "{extension}");
        }
    }
}

#[test]
fn an_order_is_checked_recorded_and_known_to_the_plan() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    for extension in STORED {
        let path = folder.path().join("t").with_extension(extension);
        let ordered = |keys: &[&str]| Destination::new(&path).ordered_by(keys.iter().copied()).unwrap();
        assert_error(cursor(&job, &keyed([1, 3, 2])).export(ordered(&["k"])), &["not sorted", "row 3"]);
        assert!(!path.exists());

        cursor(&job, &keyed([9, 3, 2])).export(ordered(&["-k", "left(s,1)"])).unwrap();
        let plan = |fields: &[&str]| job.file(&path).fields(fields.iter().copied()).cursor().unwrap().explain(None);
        assert!(plan(&["*"]).contains("order: [-k, left(s,1)]"), "{}", plan(&["*"]));
        assert!(plan(&["k"]).contains("order: [-k]"));
        assert!(!plan(&["s"]).contains("order:"));
    }
}

#[test]
fn a_file_is_recognised_under_any_name_and_may_replace_its_own_input() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    for extension in TYPED {
        let (path, other) = (folder.path().join("t").with_extension(extension), folder.path().join("t.txt"));
        cursor(&job, &keyed(0..10)).export(&path).unwrap();
        job.file(&path).cursor().unwrap().select("k < 4").unwrap().export(&path).unwrap();
        std::fs::rename(&path, &other).unwrap();
        assert_rows(job.file(&other).cursor(), &keyed(0..4), extension);
    }
}

#[test]
fn more_files_than_handles_can_be_open_at_once() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    let cursors = (0..60).map(|part| {
        let path = folder.path().join(part.to_string()).with_extension(TYPED[part as usize % TYPED.len()]);
        cursor(&job, &keyed(part * 5..part * 5 + 5)).export(&path).unwrap();
        job.file(&path).cursor().unwrap()
    });
    assert_rows(conjx(cursors.collect::<Vec<_>>()), &keyed(0..300), "all");
}
