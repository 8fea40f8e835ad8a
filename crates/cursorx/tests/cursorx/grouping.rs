//! `groupx`, `group` and their aggregates.

use cursorx::prelude::*;
use fastrand::Rng;

use crate::model::{Key, NAMES, Sample, random_aggregates, reduce_runs};
use crate::setups::Setup;

fn random_keys(random: &mut Rng) -> (Vec<Key>, Vec<&'static str>) {
    let keys: Vec<_> = Key::random(random, 3)
        .iter()
        .skip(usize::from(random.u8(..6) == 0))
        .map(|key| Key::rising(key.field))
        .collect();
    let names = keys.iter().map(|key| NAMES[key.field]).collect();
    (keys, names)
}

#[test]
fn groupx_equals_sorting_and_reducing_in_memory() {
    for seed in 0..150 {
        let (mut random, setup) = (Rng::with_seed(seed), Setup::numbered(seed));
        let (sample, (keys, names), (aggregates, outputs)) =
            (Sample::random(&mut random, 700), random_keys(&mut random), random_aggregates(&mut random));
        let sorted = sample.clone().sorted(&keys);
        let groups = match seed % 5 {
            0 if !keys.is_empty() => {
                setup.cursor(&sample).groupx_unordered(names.clone(), &outputs).and_then(|groups| groups.sortx(names))
            }
            1 => setup.cursor(&sorted).ordered(names.clone()).and_then(|rows| rows.groupx(names, &outputs)),
            _ => setup.cursor(&sample).groupx(names, &outputs),
        };
        setup.check(groups, &reduce_runs(&sorted.rows, &keys, &aggregates), format!("seed {seed}: {outputs:?}"));
    }
}

#[test]
fn group_reduces_runs_as_they_come() {
    for seed in 0..60 {
        let (mut random, setup) = (Rng::with_seed(seed), Setup::numbered(seed));
        let (sample, (keys, names), (aggregates, outputs)) =
            (Sample::random(&mut random, 400), random_keys(&mut random), random_aggregates(&mut random));
        setup.check(
            setup.cursor(&sample).group(names, &outputs),
            &reduce_runs(&sample.rows, &keys, &aggregates),
            format!("seed {seed}: {outputs:?}"),
        );

        let runs = sample.rows.chunk_by(|_, next| next[6] != Value::Bool(true));
        let expected = runs.flat_map(|run| reduce_runs(run, &[], &aggregates)).collect();
        setup.check(
            setup.cursor(&sample).group_when("flag", &outputs),
            &expected,
            format!("seed {seed}: group_when, {outputs:?}"),
        );
    }
}

#[test]
fn tables_that_stop_paying_are_left_out_without_changing_the_answer() {
    const GROUPS: i64 = 40_000;
    let setup = Setup::new(2, 16 << 10, Some(2 << 20));
    let numbers = Table::from_rows(&setup.job, ["n"], (0..400).map(|n| [n])).unwrap().cursor();
    let rows = numbers.news(
        lit(Value::List(std::sync::Arc::new(cursorx::arrow::array::Int64Array::from_iter_values(0..300)))),
        ["n*300 + ~:i"],
    );
    let groups =
        rows.unwrap().groupx([format!("string(i*7919 % {GROUPS}):k")], ["count(1):n", "last(i)-first(i):gap"]).unwrap();
    assert_eq!(
        groups.groups(["n", "gap"], ["count(1):groups"]).unwrap().to_string(),
        format!("n\tgap\tgroups\n3\t{}\t{GROUPS}", 2 * GROUPS)
    );
    assert!(setup.job.stats().bytes_spilled > 0);
}

#[test]
fn a_sum_fails_only_if_its_result_does_not_fit() {
    let total = |values: &[Value]| {
        Table::from_rows(&Setup::plain().job, ["x"], values.iter().map(|value| [value.clone()]))?.total(["sum(x)"])
    };
    let large = Value::Decimal { digits: 9 * 10i128.pow(37), scale: 0 };
    assert_eq!(total(&[i64::MAX, 1, -1].map(Value::Int)).unwrap(), [Value::Int(i64::MAX)]);
    assert_eq!(
        total(&[large.clone(), large.clone(), Value::Decimal { digits: -9 * 10i128.pow(37), scale: 0 }]).unwrap(),
        std::slice::from_ref(&large)
    );
    for too_much in [[i64::MAX, 1].map(Value::Int), [large.clone(), large]] {
        assert!(total(&too_much).unwrap_err().to_string().contains("overflow"));
    }
}

#[test]
fn decimals_average_to_sixteen_places() {
    let prices = Table::from_rows(
        &Setup::plain().job,
        ["x"],
        [100, 100, -400].map(|digits| [Value::Decimal { digits, scale: 2 }]),
    )
    .unwrap();
    let found: Vec<_> = prices.total(["avg(x)", "median(x)", "sum(x)"]).unwrap().iter().map(Value::to_string).collect();
    assert_eq!(found, ["-0.6666666666666667", "1.000", "-2.00"]);
}

#[test]
fn pivot_and_unpivot_undo_each_other() {
    let rows = [("a", "x", 1), ("a", "y", 2), ("b", "x", 3), ("b", "y", 4)]
        .map(|(k, n, v)| [Value::from(k), n.into(), v.into()]);
    let long = Table::from_rows(&Setup::plain().job, ["k", "n", "v"], rows).unwrap();
    let wide = long.clone().pivot(["k"], "n", "v", [("x", "X"), ("y", "Y")]).unwrap();
    assert_eq!(wide.to_string(), "k\tX\tY\na\t1\t2\nb\t3\t4");
    assert_eq!(wide.unpivot(["k"], "n", "v", [("X", "x"), ("Y", "y")]).unwrap().to_string(), long.to_string());
    assert_eq!(long.id("n").unwrap().to_string(), r#"["x","y"]"#);
}
