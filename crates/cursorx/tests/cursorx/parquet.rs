//! What verbs and Parquet files do for each other.

use std::collections::BTreeMap;
use std::sync::Arc;

use cursorx::arrow::array::{ArrayRef, DictionaryArray, RecordBatch};
use cursorx::arrow::datatypes::Int32Type;
use cursorx::prelude::*;
use fastrand::Rng;

use crate::model::Sample;
use crate::setups::{Setup, read};

#[test]
fn extremes_come_from_the_footer_only_where_that_is_proof() {
    let folder = tempfile::tempdir().unwrap();
    let exact = ["count(1)", "min(int)", "max(int)-min(id)", "max(date)"];
    type Way = fn(Cursor) -> cursorx::Result<Cursor>;
    let cases: [(&[&str], Way, bool); 7] = [
        (&exact, Ok, true),
        (&exact, |rows| rows.select("id % 3 == 0"), false),
        (&exact, |rows| rows.limit(5), false),
        (&["min(int)", "count(int)"], Ok, false),
        (&["max(int % 3)"], Ok, false),
        (&["max(float)"], Ok, false),
        (&["min(text)"], Ok, false),
    ];
    for seed in 0..12 {
        let (sample, path) = (Sample::random(&mut Rng::with_seed(seed), 300), folder.path().join("t.parquet"));
        Setup::plain().cursor(&sample).export(&path).unwrap();
        for (aggregates, way, is_proof) in cases.into_iter().filter(|_| sample.rows.len() > 2) {
            let setup = Setup::plain();
            let found = way(setup.job.file(&path).cursor().unwrap()).unwrap().total(aggregates.to_vec()).unwrap();
            assert_eq!(setup.job.stats().bytes_read == 0, is_proof, "seed {seed}: {aggregates:?}");
            assert_eq!(found, way(setup.cursor(&sample)).unwrap().total(aggregates.to_vec()).unwrap(), "seed {seed}");
        }
    }
}

/// Two fields of 50 texts and nulls, in batches whose dictionaries each have an order of their own.
fn in_changing_dictionaries(job: &Context) -> Cursor {
    let mut random = Rng::with_seed(1);
    let mut column = || -> ArrayRef {
        let texts: Vec<_> = (0..700).map(|_| random.u8(..51).checked_sub(1).map(|n| format!("t{n}"))).collect();
        Arc::new(texts.iter().map(Option::as_deref).collect::<DictionaryArray<Int32Type>>())
    };
    let batches: Vec<_> =
        (0..8).map(|_| RecordBatch::try_from_iter([("a", column()), ("b", column())]).unwrap()).collect();
    let halves = batches.clone().into_iter().flat_map(|batch| [Ok(batch.slice(0, 300)), Ok(batch.slice(300, 400))]);
    Cursor::from_batches(job, batches[0].schema(), halves).unwrap()
}

#[test]
fn text_in_changing_dictionaries_is_written_and_grouped_by_its_values() {
    let (folder, job) = (tempfile::tempdir().unwrap(), Setup::new(1, usize::MAX, None).job);
    let (rows, path) = (read(in_changing_dictionaries(&job)).unwrap(), folder.path().join("t.parquet"));
    in_changing_dictionaries(&job).export(&path).unwrap();
    assert_eq!(read(job.file(&path).cursor().unwrap()).unwrap(), rows);

    let key = |row: &[Value]| [0, 1].map(|at| row[at].as_str().map(String::from));
    let mut counts = BTreeMap::new();
    rows.iter().for_each(|row| *counts.entry(key(row)).or_insert(0) += 1);
    let groups = read(in_changing_dictionaries(&job).groupx(["a", "b"], ["count(1)"]).unwrap()).unwrap();
    assert!(groups.iter().map(|row| (key(row), row[2].as_int().unwrap())).eq(counts));
}
