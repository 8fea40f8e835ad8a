//! Merges and joins, held to nested loops.

use cursorx::ErrorKind;
use cursorx::prelude::*;
use fastrand::Rng;

use crate::model::{ID, Key, NAMES, Row, Rows, Sample, compare_rows};
use crate::setups::Setup;

fn same(a: &Row, b: &Row, keys: &[Key]) -> bool {
    compare_rows(a, b, keys).is_eq()
}

fn has_null(row: &Row, keys: &[Key]) -> bool {
    keys.iter().any(|key| row[key.field].is_null())
}

/// Ordered inputs whose keys overlap, and one row for each distinct key.
fn inputs(random: &mut Rng, count: usize, most_rows: usize, keys: &[Key]) -> (Vec<Sample>, Rows) {
    let all = Sample::random(random, count * most_rows).sorted(keys);
    let mut inputs = vec![Sample { rows: Vec::new(), ..all.clone() }; count];
    all.rows.iter().for_each(|row| inputs[random.usize(..count)].rows.push(row.clone()));
    (inputs, all.rows.chunk_by(|a, b| same(a, b, keys)).map(|run| run[0].clone()).collect())
}

fn having(input: &Sample, key: &Row, keys: &[Key]) -> Rows {
    input.rows.iter().filter(|row| same(row, key, keys)).cloned().collect()
}

#[test]
fn merges_count_duplicates() {
    for seed in 0..96 {
        let (mut random, setup) = (Rng::with_seed(seed), Setup::numbered(seed / 4));
        let kind =
            [MergeKind::All, MergeKind::Union, MergeKind::Intersection, MergeKind::Difference][seed as usize % 4];
        let (keys, count) = (Key::random(&mut random, 2), *random.choice(&[1, 2, 2, 3, 12]).unwrap());
        let (inputs, distinct) = inputs(&mut random, count, 500 / count, &keys);
        let expected = distinct.iter().flat_map(|key| {
            let rows: Vec<Rows> = inputs.iter().map(|input| having(input, key, &keys)).collect();
            match kind {
                MergeKind::All => rows.concat(),
                MergeKind::Union => {
                    (0..).map_while(|nth| rows.iter().find_map(|rows| rows.get(nth).cloned())).collect()
                }
                MergeKind::Intersection => rows[0][..rows.iter().map(Vec::len).min().unwrap()].to_vec(),
                MergeKind::Difference => {
                    rows[0].iter().skip(rows[1..].iter().map(Vec::len).max().unwrap_or(0)).cloned().collect()
                }
            }
        });
        let merged =
            merge_as(kind, inputs.iter().map(|input| setup.cursor(input)), keys.iter().map(|key| key.to_sort_key()));
        setup.check(merged, &expected.collect(), format!("seed {seed}"));
    }
}

#[test]
fn conjx_gives_each_input_in_turn() {
    for seed in 0..24 {
        let (mut random, setup) = (Rng::with_seed(seed), Setup::numbered(seed));
        let (inputs, _) = inputs(&mut random, 1 + seed as usize, 40, &[]);
        let cursors = inputs.iter().map(|input| setup.cursor(input).limit(15).unwrap());
        setup.check(
            conjx(cursors),
            &inputs.iter().flat_map(|input| input.rows.iter().take(15).cloned()).collect(),
            seed,
        );
    }
}

#[test]
fn joinx_gives_every_combination() {
    for seed in 0..108 {
        let (mut random, setup) = (Rng::with_seed(seed), Setup::numbered(seed / 3));
        let kind = [JoinKind::Inner, JoinKind::Left, JoinKind::Full][seed as usize % 3];
        let (keys, (count, most_rows)) =
            (Key::random(&mut random, 2), *random.choice(&[(2, 120), (2, 120), (3, 25)]).unwrap());
        let (inputs, distinct) = inputs(&mut random, count, most_rows, &keys);
        let mut expected = Rows::new();
        for key in &distinct {
            let ids: Rows = inputs
                .iter()
                .map(|input| having(input, key, &keys).iter().map(|row| row[ID].clone()).collect())
                .collect();
            let only =
                |kept: usize| (0..count).map(|at| if at == kept { ids[at].clone() } else { Vec::new() }).collect();
            let sets: Vec<Rows> = if has_null(key, &keys) { (0..count).map(only).collect() } else { vec![ids.clone()] };
            let is_kept = |set: &&Rows| match kind {
                JoinKind::Inner => set.iter().all(|ids| !ids.is_empty()),
                JoinKind::Left => !set[0].is_empty(),
                JoinKind::Full => set.iter().any(|ids| !ids.is_empty()),
            };
            for set in sets.iter().filter(is_kept) {
                expected.extend(set.iter().fold(vec![Vec::new()], |rows: Rows, ids| {
                    let ids = if ids.is_empty() { &[Value::Null][..] } else { ids };
                    rows.iter()
                        .flat_map(|row| ids.iter().map(move |id| [&row[..], std::slice::from_ref(id)].concat()))
                        .collect()
                }));
            }
        }
        let input = |at: usize| {
            JoinInput::new(setup.cursor(&inputs[at]), format!("t{at}"), keys.iter().map(|key| key.to_sort_key()))
                .unwrap()
        };
        let joined = joinx(kind, (0..count).map(input))
            .and_then(|joined| joined.project((0..count).map(|at| format!("t{at}.id:id{at}"))));
        setup.check(joined, &expected, format!("seed {seed}"));
    }
}

#[test]
fn lookups_match_in_every_way_of_running() {
    for seed in 0..150 {
        let (mut random, setup) = (Rng::with_seed(seed), Setup::numbered(seed / 5));
        let keys: Vec<_> = Key::random(&mut random, 2).iter().map(|key| Key::rising(key.field)).collect();
        let (names, misses) = (
            keys.iter().map(|key| NAMES[key.field]),
            *random.choice(&[Misses::Keep, Misses::Drop, Misses::Only]).unwrap(),
        );
        let [mut rows, mut dimension]: [Sample; 2] = inputs(&mut random, 2, 700, &keys).0.try_into().ok().unwrap();
        dimension.rows.dedup_by(|a, b| same(a, b, &keys) && !has_null(a, &keys));
        rows.rows.extend(dimension.rows.iter().step_by(3).cloned());
        let way = seed % 5;
        if way == 4 {
            rows = rows.sorted(&keys);
        } else {
            random.shuffle(&mut rows.rows);
            random.shuffle(&mut dimension.rows);
        }
        rows.rows.iter_mut().zip(0..).for_each(|(row, id)| row[ID] = Value::Int(id));
        let expected = rows.rows.iter().filter_map(|row| {
            let found = dimension.rows.iter().find(|other| same(row, other, &keys) && !has_null(row, &keys));
            match (misses, found) {
                (Misses::Only, None) => Some(vec![row[ID].clone()]),
                (Misses::Only, _) | (Misses::Drop, None) => None,
                _ => Some(vec![row[ID].clone(), found.map_or(Value::Null, |found| found[3].clone())]),
            }
        });
        let (join, cursor) = (
            Join::on(names.clone(), names).unwrap().fields(["text:found"]).unwrap().misses(misses),
            setup.cursor(&rows),
        );
        let joined = match way {
            0 => cursor.join(&Setup::plain().cursor(&dimension).collect().unwrap(), join),
            1 => cursor.joinx(setup.cursor(&dimension), join, Strategy::KeepOrder),
            2 => {
                cursor.joinx(setup.cursor(&dimension), join, Strategy::AnyOrder).and_then(|joined| joined.sortx(["id"]))
            }
            3 => cursor.joinx(setup.cursor(&dimension), join, Strategy::FewRows),
            _ => cursor.joinx(setup.cursor(&dimension), join, Strategy::BothOrdered),
        };
        let shown = if misses == Misses::Only { &["id"][..] } else { &["id", "found"] };
        setup.check(
            joined.and_then(|joined| joined.project(shown.iter().copied())),
            &expected.collect(),
            format!("seed {seed}"),
        );
    }
}

fn column(job: &Context, values: impl IntoIterator<Item = impl Into<Value>>) -> Table {
    Table::from_rows(job, ["k"], values.into_iter().map(|value| [value])).unwrap()
}

fn join_on_k(left: &Table, right: &Table) -> cursorx::Result<Table> {
    joinx(JoinKind::Inner, [JoinInput::new(left.cursor(), "l", ["k"])?, JoinInput::new(right.cursor(), "r", ["k"])?])?
        .project(["l.k"])?
        .collect()
}

#[test]
fn numbers_match_exactly_across_types() {
    let (job, large) = (Setup::plain().job, 1i64 << 53);
    let (ints, floats) = (column(&job, [2, large, large + 1]), column(&job, [0.1, 2.0, large as f64]));
    let decimals = column(&job, [10, 11, 200].map(|digits| Value::Decimal { digits, scale: 2 }));
    assert_eq!(join_on_k(&ints, &floats).unwrap().to_string(), format!("k\n2\n{large}"));
    assert_eq!(join_on_k(&decimals, &floats).unwrap().to_string(), "k\n0.10\n2.00");
    assert_eq!(join_on_k(&ints, &decimals).unwrap().to_string(), "k\n2");
    let clash = join_on_k(&ints, &column(&job, ["2"])).unwrap_err().to_string();
    assert!(clash.contains("text") && clash.contains("number"), "{clash}");
}

#[test]
fn disorder_is_an_error_even_after_the_other_input_has_ended() {
    for number in 0..6 {
        let job = Setup::new(1 + number % 3, 1 + 40 * number, None).job;
        let error = join_on_k(&column(&job, (1..=300).chain([3])), &column(&job, [3])).unwrap_err();
        let ErrorKind::NotSorted { key, row, previous, found, .. } = error.kind() else { panic!("{error}") };
        assert_eq!((&**key, *row, &**previous, &**found), ("k", 301, "300", "3"));
    }
}

#[test]
fn a_repeated_dimension_key_is_an_error_unless_the_join_only_filters() {
    let job = Setup::plain().job;
    let (rows, dimension, on) = (column(&job, [1, 2]), column(&job, [2, 2]), || Join::on(["k"], ["k"]).unwrap());
    for strategy in [Strategy::KeepOrder, Strategy::BothOrdered] {
        let error = rows.clone().joinx(dimension.cursor(), on().fields(["k:found"]).unwrap(), strategy).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::DuplicateKey { value, .. } if value == "2"), "{error}");
        assert_eq!(
            rows.clone().joinx(dimension.cursor(), on().misses(Misses::Drop), strategy).unwrap().to_string(),
            "k\n2"
        );
    }
}

#[test]
fn wide_matches_come_a_few_rows_at_a_time() {
    let job = Setup::new(3, usize::MAX, None).job;
    let pages = Table::from_rows(&job, ["Id", "Page"], [[Value::Int(1), "x".repeat(100_000).into()]]).unwrap();
    let joined = column(&job, [1; 500])
        .cursor()
        .derive(["#:n"])
        .unwrap()
        .join(&pages, Join::on(["k"], ["Id"]).unwrap().fields(["Page"]).unwrap());
    let small_only = |batch: cursorx::arrow::array::RecordBatch| {
        assert!(batch.num_rows() <= 16);
        Ok(batch)
    };
    let totals = joined.unwrap().map_batches(small_only).unwrap().total(["count(n == #)", "sum(len(Page))"]).unwrap();
    assert_eq!(totals, [Value::Int(500), Value::Int(50_000_000)]);
}

#[test]
fn switch_reads_through_chains_of_records() {
    let job = Setup::plain().job;
    let states = Table::from_rows(&job, ["Id", "Area"], [[1, 500]]).unwrap().with_keys(["Id"]).unwrap();
    let cities = Table::from_rows(&job, ["Id", "State"], [[10, 1], [11, 2]])
        .unwrap()
        .with_keys(["Id"])
        .unwrap()
        .switch("State", &states)
        .unwrap();
    let people =
        Table::from_rows(&job, ["City"], [[11], [10], [12]]).unwrap().cursor().switch("City", &cities).unwrap();
    assert_eq!(
        people.project(["City.State.Area", "City==null:Lost"]).unwrap().collect().unwrap().to_string(),
        "Area\tLost\nnull\tfalse\n500\tfalse\nnull\ttrue"
    );
}

#[test]
fn text_in_dictionaries_joins_like_plain_text_on_hot_and_missing_keys() {
    let (folder, setup) = (tempfile::tempdir().unwrap(), Setup::new(2, 2000, None));
    let row = |key: i64, at: usize| [Value::Int(key), ["red", "green", "blue"][at % 3].into()];
    let keys = (0..100).chain([100; 2000]).chain(101..200);
    let (left, right): (Vec<_>, Vec<_>) = (
        keys.enumerate().map(|(at, key)| row(key, at)).collect(),
        (0..150).map(|key| row(key, key as usize + 1)).collect(),
    );
    let input = |name: &str, rows: &[[Value; 2]]| {
        let path = folder.path().join(name).with_extension("btx");
        Table::from_rows(&setup.job, ["k", "s"], rows.to_vec()).unwrap().export(&path).unwrap();
        JoinInput::new(setup.job.file(path).cursor().unwrap(), name, ["k"]).unwrap()
    };
    let matched = |key: &Value| right.iter().find(|[other, _]| other == key).map_or(Value::Null, |[_, s]| s.clone());
    let expected = left.iter().map(|[key, s]| vec![s.clone(), matched(key)]).collect();
    let joined = joinx(JoinKind::Left, [input("a", &left), input("b", &right)]);
    setup.check(
        joined.and_then(|joined| joined.sortx(["a.k * 0"])?.project(["a.s:x", "b.s:y"])),
        &expected,
        "dictionaries",
    );
}

#[test]
fn disorder_in_one_of_a_crowd_of_inputs_is_an_error() {
    let job = Setup::plain().job;
    let input = |at: i64| Table::from_rows(&job, ["k"], [[at], [if at == 70 { 0 } else { 100 }]]).unwrap().cursor();
    let error = merge((0..100).map(input), ["k"]).and_then(Cursor::count).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::NotSorted { row: 2, .. }), "{error}");
}

#[test]
fn find_gives_the_first_record_of_a_key_in_any_batch() {
    let job = Setup::new(2, 200, None).job;
    let table = Table::from_rows(&job, ["k", "at"], (0..600).map(|at| [at * 7 % 300, at])).unwrap();
    let table = table.with_keys(["k"]).unwrap();
    for key in [0, 7, 299, 300] {
        let scanned = table.first_where(col("k").equals(key)).unwrap();
        assert_eq!((table.find([key]).unwrap(), scanned.is_some()), (scanned.clone(), key < 300));
    }
    assert_eq!(table.find([7.5]).unwrap(), None);
}
