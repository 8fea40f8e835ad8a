//! `groupx`, `group` and their aggregates.

use std::sync::Arc;

use cursorx::arrow::array::{ArrayRef, RecordBatch};
use cursorx::arrow::compute::{cast, concat_batches};
use cursorx::arrow::datatypes::DataType;
use cursorx::prelude::*;
use fastrand::Rng;

use crate::model::{FLOAT, INT, Key, NAMES, Sample, TEXT, random_aggregates, reduce_runs};
use crate::setups::{Setup, read};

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

/// A cursor over `sample` in stretches, whose batches have plain text or share a dictionary.
fn in_mixed_forms(setup: &Setup, sample: &Sample, random: &mut Rng) -> Cursor {
    let table = Table::from_rows(&Setup::plain().job, sample.names.clone(), sample.rows.clone()).unwrap();
    let all = concat_batches(table.schema(), table.batches()).unwrap();
    let dictionary = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
    let mut batches = Vec::new();
    for start in (0..all.num_rows()).step_by(600) {
        let stretch = all.slice(start, 600.min(all.num_rows() - start));
        let mut columns: Vec<ArrayRef> = stretch.columns().to_vec();
        if random.u8(..4) > 0 && *columns[TEXT].data_type() == DataType::Utf8 {
            columns[TEXT] = cast(&columns[TEXT], &dictionary).unwrap();
        }
        let stretch = RecordBatch::try_from_iter(NAMES.into_iter().zip(columns)).unwrap();
        let rows = stretch.num_rows();
        batches.extend((0..rows).step_by(200).map(|at| stretch.slice(at, 200.min(rows - at))));
    }
    Cursor::from_batches(&setup.job, table.schema().clone(), batches.into_iter().map(Ok)).unwrap()
}

#[test]
fn groups_in_any_order_equal_the_model_whatever_the_form_of_their_keys() {
    for seed in 0..90 {
        let mut random = Rng::with_seed(seed);
        let setup = match seed % 3 {
            0 => Setup::plain(),
            1 => Setup::new(3, 512, None),
            _ => Setup::new(2, 2000, Some(200 << 10)),
        };
        let mut sample = Sample::random(&mut random, 2500);
        let (keys, names) = random_keys(&mut random);
        let (aggregates, outputs) = random_aggregates(&mut random);
        // Runs of equal keys, and ranges that move on.
        if random.bool() {
            sample = sample.sorted(&keys);
        }
        let expected = reduce_runs(&sample.clone().sorted(&keys).rows, &keys, &aggregates);
        let groups = in_mixed_forms(&setup, &sample, &mut random).groupx_unordered(names.clone(), &outputs);
        let mut rows = groups.and_then(read).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let places: Vec<_> = (0..keys.len()).map(Key::rising).collect();
        rows.sort_by(|a, b| crate::model::compare_rows(a, b, &places));
        assert!(rows == expected, "seed {seed}: {names:?}, {outputs:?}");
    }
}

#[test]
fn partitions_that_outgrow_their_room_are_divided_again() {
    const GROUPS: i64 = 30_000;
    for threads in [1, 3] {
        let setup = Setup::new(threads, 4 << 10, Some(256 << 10));
        let key = |row: i64| format!("a prefix that most keys share {}", row * 7919 % GROUPS);
        let rows = (0..2 * GROUPS).map(|row| vec![Value::from(key(row)), row.into()]).collect();
        let sample = Sample { names: vec!["k".into(), "i".into()], rows };
        let groups = setup.cursor(&sample).groupx_unordered(["k"], ["last(i)-first(i):gap", "icount(i):n"]);
        let found = read(groups.unwrap()).unwrap();
        assert!(found.iter().all(|row| row[1..] == [Value::Int(GROUPS), Value::Int(2)]));
        let mut keys: Vec<_> = found.iter().map(|row| row[0].to_string()).collect();
        let mut expected: Vec<_> = (0..GROUPS).map(key).collect();
        keys.sort();
        expected.sort();
        assert!(keys == expected);
        assert!(setup.job.stats().bytes_spilled > 0);
    }
}

#[test]
fn distinct_values_are_counted_where_many_small_groups_precede_a_huge_one() {
    const SMALL: i64 = 40_000;
    const HUGE: i64 = 100_000;
    let small = (0..3 * SMALL).map(|row| vec![Value::from(row % SMALL), (row / SMALL % 2).into()]);
    let huge = (0..HUGE).map(|row| vec![Value::from(-1), row.into()]);
    let sample = Sample { names: vec!["k".into(), "i".into()], rows: small.chain(huge).collect() };
    let groups = Setup::new(2, 64 << 10, Some(2 << 20)).cursor(&sample).groupx(["k"], ["icount(i):n"]);
    let expected = (-1..SMALL).map(|key| vec![Value::Int(key), Value::Int(if key < 0 { HUGE } else { 2 })]);
    assert!(read(groups.unwrap()).unwrap().into_iter().eq(expected));
}

/// With few groups the states have records of their own, and with many they go with the distinct values.
#[test]
fn other_aggregates_are_right_beside_an_icount_however_many_the_groups() {
    const ROWS: i64 = 60_000;
    for (count, run) in [(5, 1), (7, 3000), (20_000, 1)] {
        let value = |row: i64| (row % 7 > 0).then_some(row * row % 11);
        let group = |row: i64| row / run % count;
        let rows = (0..ROWS).map(|row| vec![group(row).into(), value(row).map_or(Value::Null, Value::Int), row.into()]);
        let sample = Sample { names: vec!["k".into(), "v".into(), "i".into()], rows: rows.collect() };
        let mut members = vec![Vec::new(); count as usize];
        (0..ROWS).for_each(|row| members[group(row) as usize].push(row));
        let expected = members.iter().zip(0..).map(|(rows, key)| {
            let values = || rows.iter().filter_map(|&row| value(row));
            let distinct = values().collect::<std::collections::HashSet<_>>().len() as i64;
            let all = [key, distinct, values().sum(), values().count() as i64, rows[0], rows.len() as i64];
            all.map(Value::Int).to_vec()
        });
        let aggregates = ["icount(v):a", "sum(v):b", "count(v):c", "first(i):d", "icount(i):e"];
        let groups = Setup::new(2, 64 << 10, Some(2 << 20)).cursor(&sample).groupx(["k"], aggregates);
        assert!(read(groups.unwrap()).unwrap().into_iter().eq(expected), "{count} groups");
    }
}

#[test]
fn spreads_and_correlations_equal_two_passes_however_large_the_mean() {
    /// The sum of the products of deviations from the means.
    fn moment(pairs: &[(f64, f64)]) -> f64 {
        let mean_x = pairs.iter().map(|pair| pair.0).sum::<f64>() / pairs.len() as f64;
        let mean_y = pairs.iter().map(|pair| pair.1).sum::<f64>() / pairs.len() as f64;
        pairs.iter().map(|(x, y)| (x - mean_x) * (y - mean_y)).sum()
    }
    for seed in 0..36 {
        let (mut random, setup) = (Rng::with_seed(seed), Setup::numbered(seed));
        let sample = Sample::random(&mut random, 400);
        let keys = [Key::rising(4)];
        let outputs = [
            (col("int") + (1i64 << 62)).stdev().named("a"),
            (col("float") + 1e12).population_variance().named("b"),
            (col("int") + (1i64 << 62)).corr(col("float") - 1e12).named("c"),
            col("decimal").variance().named("d"),
        ];
        let found = read(setup.cursor(&sample).groupx(["date"], outputs).unwrap()).unwrap();
        let sorted = sample.sorted(&keys).rows;
        let groups: Vec<_> = sorted.chunk_by(|a, b| a[4] == b[4]).collect();
        assert_eq!(found.len(), groups.len());
        for (found, rows) in found.iter().zip(groups) {
            let number = |value: &Value| value.to_string().parse::<f64>().ok();
            let pairs = |x: usize, y: usize| -> Vec<_> {
                rows.iter().filter_map(|row| number(&row[x]).zip(number(&row[y]))).collect()
            };
            let variance = |field: usize, lost: usize| {
                let pairs = pairs(field, field);
                (pairs.len() > lost).then(|| moment(&pairs) / (pairs.len() - lost) as f64)
            };
            let both = pairs(INT, FLOAT);
            let squares = |of: fn(&(f64, f64)) -> (f64, f64)| moment(&both.iter().map(of).collect::<Vec<_>>());
            let most = (squares(|&(x, _)| (x, x)) * squares(|&(_, y)| (y, y))).sqrt();
            let correlation = (most > 0.0).then(|| moment(&both) / most);
            let expected = [variance(INT, 1).map(f64::sqrt), variance(FLOAT, 0), correlation, variance(5, 1)];
            for (found, expected) in found[1..].iter().map(Value::as_float).zip(expected) {
                let is_near =
                    |(found, expected): (f64, f64)| (found - expected).abs() <= 1e-11 * expected.abs().max(1.0);
                assert!(
                    found == expected || found.zip(expected).is_some_and(is_near),
                    "seed {seed}: {found:?}, {expected:?}"
                );
            }
        }
    }
}

#[test]
fn sums_that_would_overflow_64_bits_within_a_batch_are_exact() {
    let job = Setup::plain().job;
    for digits in [1 << 56, 1 << 62, -(1 << 63), 1 << 63, 1 << 64, -(1 << 64) - 1] {
        let table = Table::from_rows(&job, ["x"], (0..300).map(|_| [Value::Decimal { digits, scale: 1 }])).unwrap();
        assert_eq!(table.total(["sum(x)"]).unwrap(), [Value::Decimal { digits: 300 * digits, scale: 1 }]);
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
    let rows = numbers
        .news(lit(Value::List(Arc::new(cursorx::arrow::array::Int64Array::from_iter_values(0..300)))), ["n*300 + ~:i"]);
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
