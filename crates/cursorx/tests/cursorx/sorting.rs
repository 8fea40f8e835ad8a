//! `sortx`.

use cursorx::prelude::*;
use fastrand::Rng;

use crate::model::{Key, Sample};
use crate::setups::Setup;

#[test]
fn sortx_equals_a_stable_sort_in_memory() {
    let mut spilled = 0;
    for seed in 0..72 {
        let (mut random, setup) = (Rng::with_seed(seed), Setup::numbered(seed));
        let (sample, keys) = (Sample::random(&mut random, 1500), Key::random(&mut random, 3));
        let sorted = setup.cursor(&sample).sortx(keys.iter().map(|key| key.to_sort_key()));
        let (mut expected, limit) =
            (sample.sorted(&keys).rows, if seed % 5 == 0 { random.usize(..40) } else { usize::MAX });
        expected.truncate(limit);
        setup.check(sorted.and_then(|sorted| sorted.limit(limit as u64)), &expected, format!("seed {seed}"));
        spilled += u32::from(setup.job.stats().bytes_spilled > 0);
    }
    assert!(spilled > 20);
}

#[test]
fn more_runs_than_can_be_read_at_once_take_several_passes() {
    let (setup, keys) = (Setup::new(2, 200, Some(24 << 10)), [Key::rising(3)]);
    let sample = (0..)
        .map(|seed| Sample::random(&mut Rng::with_seed(seed), 4000))
        .find(|sample| sample.rows.len() > 3000)
        .unwrap();
    let one_pass = Setup::new(2, 200, Some(4 << 20));
    for setup in [&setup, &one_pass] {
        setup.check(setup.cursor(&sample).sortx(["text"]), &sample.clone().sorted(&keys).rows, "sortx");
    }
    assert!(setup.job.stats().bytes_spilled > one_pass.job.stats().bytes_spilled * 3 / 2);
}

#[test]
fn floats_have_one_zero_and_one_nan_above_all() {
    let values = [f64::NAN, 5.0, 0.0, -f64::NAN, f64::NEG_INFINITY, -0.0, f64::INFINITY];
    let rows = values.iter().zip(0..).map(|(&value, id)| [Value::Int(id), Value::Float(value)]);
    let table = Table::from_rows(&Setup::plain().job, ["id", "x"], rows).unwrap();
    assert_eq!(table.clone().sortx(["x"]).unwrap().project(["id"]).unwrap().to_string(), "id\n4\n2\n5\n1\n6\n0\n3");
    assert_eq!(table.groups(["x"], ["count(1):n"]).unwrap().project(["n"]).unwrap().to_string(), "n\n1\n2\n1\n1\n2");
}

#[test]
fn a_known_order_makes_sorting_free_until_its_field_changes() {
    let setup = Setup::new(2, 200, Some(96 << 10));
    let rows = [[1, -2], [1, 1], [1, 2]].map(|row| row.map(Value::Int).to_vec()).to_vec();
    let ordered = || {
        setup.cursor(&Sample { names: vec!["a".into(), "b".into()], rows: rows.clone() }).ordered(["a", "b"]).unwrap()
    };
    setup.check(ordered().rename([("a", "c")]).and_then(|rows| rows.sortx(["c"])), &rows, "renamed");
    assert_eq!(setup.job.stats().bytes_spilled, 0);
    let changed = ordered().run(["b = abs(b)"]).unwrap().groups(["a", "b"], ["count(1):n"]).unwrap();
    assert_eq!(changed.to_string(), "a\tb\tn\n1\t1\t1\n1\t2\t2");
}

#[test]
fn rows_near_the_limit_are_sorted_in_the_least_budget_by_fewer_workers() {
    let file = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
    let len = |id: i64| if id % 3 == 0 { 1_800_000 } else { 1 };
    let rows = (0..36).map(|id| format!("{},{}\n", id * 7 % 36, "x".repeat(len(id * 7 % 36))));
    std::fs::write(&file, format!("id,s\n{}", rows.collect::<String>())).unwrap();
    let job = Context::builder().memory(16 << 20).threads(4).build().unwrap();
    let sorted = job.file(&file).cursor().unwrap().sortx(["id"]).unwrap().project(["len(s)"]);
    let expected: Vec<_> = (0..36).map(|id| vec![Value::Int(len(id) as i64)]).collect();
    assert_eq!(crate::setups::read(sorted.unwrap()).unwrap(), expected);
    assert_eq!(job.workers(), 1);
}

#[test]
fn numbers_and_dates_that_were_read_as_text_are_not_ordered_as_text() {
    let (file, job) = (tempfile::Builder::new().suffix(".csv").tempfile().unwrap(), Setup::plain().job);
    let late = format!("{}#DIV/0!", "10\n9\n".repeat(30_000));
    for values in ["$10\n$9", "\"10,000\"\n\"9,000\"", "10\n-\n9", "01/02/2013\n02/01/2012", &late] {
        std::fs::write(&file, format!("x\n{values}\n")).unwrap();
        let open = || job.file(&file).cursor().unwrap();
        let sorted = open().sortx(["x"]).and_then(Cursor::collect).map(drop);
        for outcome in [sorted, open().total(["max(x)"]).map(drop), open().total(["top(1,x)"]).map(drop)] {
            let message = outcome.unwrap_err().to_string();
            assert!(message.contains("cursor(*,x:"), "{message}");
        }
        assert!(job.file(&file).all_text().cursor().unwrap().sortx(["x"]).unwrap().count().unwrap() > 1);
    }
    std::fs::write(&file, "x\n536\nC53\n007\n").unwrap();
    assert_eq!(job.file(&file).cursor().unwrap().total(["max(x)"]).unwrap(), ["C53".into()]);
}

#[test]
fn keys_with_a_long_shared_prefix_spill_without_it() {
    let (setup, mut random) = (Setup::new(2, 4000, Some(400 << 10)), fastrand::Rng::with_seed(1));
    let mut urls: Vec<_> = (0..20_000).map(|_| format!("{}/é{}", "path/".repeat(20), random.u16(..9000))).collect();
    let rows = |urls: &[String]| urls.iter().map(|url| vec![Value::from(url.as_str())]).collect();
    let sorted = setup.cursor(&Sample { names: vec!["url".into()], rows: rows(&urls) }).sortx(["url"]);
    urls.sort();
    setup.check(sorted, &rows(&urls), "urls");
    assert!((1..20_000 * 50).contains(&setup.job.stats().bytes_spilled));
}
