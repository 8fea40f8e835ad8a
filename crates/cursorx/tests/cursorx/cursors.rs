//! Reading a cursor piece by piece, wrong guesses, and the ways in and out of Arrow.

use std::path::PathBuf;
use std::sync::Arc;

use cursorx::ErrorKind;
use cursorx::arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch, RecordBatchIterator, RecordBatchReader};
use cursorx::prelude::*;
use tempfile::TempDir;

use crate::setups::Setup;

/// A file of `count` ones, then `surprise`, then a one.
fn file_with_surprise(count: usize, surprise: &str) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("late.csv");
    std::fs::write(&path, format!("x\n{}{surprise}\n1\n", "1\n".repeat(count))).unwrap();
    (folder, path)
}

#[test]
fn verbs_added_between_fetches_apply_to_the_rest() {
    for number in 0..6 {
        let job = Setup::new(1 + number % 3, 1 + 50 * number, None).job;
        let mut cursor = Table::from_rows(&job, ["n"], (1..=500).map(|n| [n])).unwrap().cursor();
        assert_eq!(cursor.fetch(100).unwrap().unwrap().len(), 100);
        assert_eq!(cursor.skip(50).unwrap(), 50);
        let mut cursor = cursor.select("n % 100 == 0").unwrap().derive(["#:row"]).unwrap();
        assert_eq!(cursor.fetch(3).unwrap().unwrap().to_string(), "n\trow\n200\t1\n300\t2\n400\t3");
        assert_eq!(cursor.skip(9).unwrap(), 1);
        assert!(cursor.fetch(1).unwrap().is_none());
    }
}

#[test]
fn an_error_waits_until_its_rows_are_asked_for() {
    let job = Setup::new(4, 8, None).job;
    let mut cursor =
        Table::from_rows(&job, ["n"], (1..=200).map(|n| [n])).unwrap().cursor().project(["1 \\ (n - 150):x"]).unwrap();
    assert_eq!(cursor.fetch(149).unwrap().unwrap().len(), 149);
    // Reading on must not look like the end.
    assert!(cursor.fetch(1).is_err() && cursor.fetch(1).is_err() && cursor.skip(1).is_err());
    assert!(cursor.count().is_err());
}

#[test]
fn runs_are_fetched_whole_across_batches() {
    let job = Setup::new(2, 24, None).job;
    let mut cursor = Table::from_rows(&job, ["n"], (1..=20).flat_map(|n| vec![[n]; n as usize * 3])).unwrap().cursor();
    let sizes: Vec<_> = std::iter::from_fn(|| cursor.fetch_run(["n"]).unwrap()).map(|run| run.len()).collect();
    assert_eq!(sizes, (1..=20).map(|n| n * 3).collect::<Vec<_>>());
}

#[test]
fn a_late_surprise_widens_the_column() {
    let (job, count) = (Setup::plain().job, 50_000);
    let (_folder, path) = file_with_surprise(count, "2.75");
    assert_eq!(job.file(&path).cursor().unwrap().total(["sum(x)"]).unwrap(), [Value::Float(50_003.75)]);

    let mut skipping = job.file(&path).cursor().unwrap();
    assert_eq!(skipping.skip(10).unwrap(), 10);
    assert_eq!(skipping.total(["sum(x)"]).unwrap(), [Value::Float(49_993.75)]);

    let mut fetching = job.file(&path).cursor().unwrap();
    fetching.fetch(10).unwrap();
    let error = fetching.collect().unwrap_err();
    assert!(
        matches!(error.kind(), ErrorKind::BadValue { line: 50_002, guessed: true, .. })
            && error.to_string().contains("declare"),
        "{error}"
    );

    let (_folder, path) = file_with_surprise(count, "A17");
    assert_eq!(job.file(&path).cursor().unwrap().select("x == \"A17\"").unwrap().count().unwrap(), 1);
}

#[test]
fn guessed_types_widen_together_across_inputs() {
    let job = Setup::plain().job;
    let [(_a, numbers), (_b, codes)] = ["7", "007"].map(|surprise| file_with_surprise(40_000, surprise));
    let both = conjx([&numbers, &codes].map(|path| job.file(path).cursor().unwrap())).unwrap();
    assert_eq!(both.id("x").unwrap().to_string(), r#"["007","1","7"]"#);
}

#[test]
fn a_table_that_does_not_fit_names_the_budget_and_the_way_out() {
    let setup = Setup::new(2, 4000, Some(100 << 10));
    let (_folder, path) = file_with_surprise(50_000, "1");
    let error = setup.job.file(&path).import().unwrap_err();
    assert!(
        matches!(error.kind(), ErrorKind::OutOfMemory { .. })
            && error.to_string().contains("32 MiB")
            && error.to_string().contains("cursor"),
        "{error}"
    );
    // Another job has a budget of its own.
    assert_eq!(Setup::plain().job.file(&path).import().unwrap().len(), 50_002);
}

#[test]
fn a_filter_goes_ahead_of_a_sort_but_not_of_a_row_number() {
    let (job, (_folder, path)) = (Setup::plain().job, file_with_surprise(1, "2"));
    let steps = |cursor: Cursor| {
        cursor.explain(None).lines().filter_map(|line| Some(line.split_once('(')?.0.to_owned())).collect::<Vec<_>>()
    };
    let sorted = || job.file(&path).cursor().unwrap().sortx(["x"]).unwrap();
    assert_eq!(steps(sorted().derive(["x+1:y"]).unwrap().select("x > 1").unwrap()), ["derive", "sortx", "select"]);
    assert_eq!(
        steps(sorted().derive(["#:y"]).unwrap().select("x > 1").unwrap()),
        ["drop", "derive", "select", "window", "sortx"]
    );
}

#[test]
fn arrow_batches_go_in_and_out_without_copying() {
    let (wide, narrow): (ArrayRef, ArrayRef) =
        (Arc::new(Int64Array::from(vec![1, 2])), Arc::new(Int32Array::from(vec![3, 4])));
    let batch = RecordBatch::try_from_iter([("wide", wide.clone()), ("narrow", narrow)]).unwrap();
    let cursor =
        Cursor::from_reader(&Setup::plain().job, RecordBatchIterator::new([Ok(batch.clone())], batch.schema()))
            .unwrap();
    let mut reader = cursor.derive(["wide + narrow:sum"]).unwrap().into_reader().unwrap();
    let out = reader.next().unwrap().unwrap();
    assert_eq!(out.schema(), reader.schema());
    assert!(out.column(0).to_data().ptr_eq(&wide.to_data()));
    assert_eq!(**out.column(2), Int64Array::from(vec![4, 6]));
}

#[test]
fn cancelling_from_the_progress_callback_stops_the_job() {
    let ((_folder, path), own) = (file_with_surprise(50_000, "1"), Arc::new(std::sync::OnceLock::<Context>::new()));
    let seen = own.clone();
    let job = Context::builder()
        .batch_bytes(1000)
        .on_progress(move |stats| seen.get().filter(|_| stats.rows_read > 5000).map_or((), Context::cancel));
    let job = own.get_or_init(|| job.build().unwrap());
    assert!(matches!(job.file(&path).cursor().unwrap().count().unwrap_err().kind(), ErrorKind::Cancelled));
    assert!(job.stats().rows_read < 50_000);
}

#[test]
fn split_keeps_every_value_inside_the_folder() {
    let (folder, job) = (tempfile::tempdir().unwrap(), Setup::plain().job);
    let keys = [Value::from("../up"), "a".into(), Value::Null, "".into(), "a".into()];
    let table =
        Table::from_rows(&job, ["k", "n"], keys.into_iter().zip(1..).map(|(key, n)| [key, Value::Int(n)])).unwrap();
    assert_eq!(table.cursor().split(&format!("{}/out/{{k}}.csv", folder.path().display())).unwrap(), 4);
    let mut names: Vec<_> =
        folder.path().join("out").read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["%.csv", "%00.csv", "%2E.%2Fup.csv", "a.csv"]);
    assert_eq!(std::fs::read_to_string(folder.path().join("out/a.csv")).unwrap(), "k,n\na,2\na,5\n");
}

#[test]
fn a_late_value_can_change_what_the_first_ones_mean() {
    let (file, job) =
        (tempfile::Builder::new().suffix(".csv").tempfile().unwrap(), Context::builder().build().unwrap());
    std::fs::write(&file, format!("w\n{}9\n10\n", "NA\n".repeat(40_000))).unwrap();
    assert_eq!(job.file(&file).cursor().unwrap().total(["count(w)", "max(w)"]).unwrap(), [2.into(), 10.into()]);
    std::fs::write(&file, format!("k;w\n{}b;1.234,5\n", "a;1.234\n".repeat(20_000))).unwrap();
    assert_eq!(job.file(&file).segment(1, 4).cursor().unwrap().total(["max(w)"]).unwrap(), [1234.0.into()]);
}

#[test]
fn a_null_record_with_an_empty_column_is_printed() {
    let (file, job) =
        (tempfile::Builder::new().suffix(".csv").tempfile().unwrap(), Context::builder().build().unwrap());
    std::fs::write(&file, "k,x\na,\nb,\n").unwrap();
    job.file(&file).cursor().unwrap().project(["k", "~[-1]:p"]).unwrap().export(&file).unwrap();
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "k,p.k,p.x\na,,\nb,a,\n");
}
