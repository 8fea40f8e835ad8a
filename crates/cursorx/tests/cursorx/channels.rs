//! Many results from one pass.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use cursorx::ErrorKind;
use cursorx::prelude::*;
use fastrand::Rng;

use crate::model::{Sample, random_aggregates};
use crate::setups::{Setup, read};
use crate::steps::{Step, random_steps};

fn numbers(job: &Context, count: i64) -> Cursor {
    Table::from_rows(job, ["n"], (1..=count).map(|n| [n])).unwrap().cursor()
}

#[test]
fn each_channel_equals_the_same_verbs_on_a_cursor_of_its_own() {
    for seed in 0..60 {
        // Four plans at once need more than the leanest set-up leaves.
        let (mut random, setup) = (Rng::with_seed(seed), Setup::numbered([0, 1, 3, 4, 5][seed as usize % 5]));
        let sample = Sample::random(&mut random, 250);
        let (mut cursor, mut trunk, mut branches) = (setup.cursor(&sample), Vec::new(), Vec::new());
        for _ in 0..3 {
            let (steps, (_, outputs)) = (random_steps(&mut random, 60), random_aggregates(&mut random));
            let channel =
                steps.iter().try_fold(cursor.channel().unwrap(), |channel, step| step.attach(channel)).unwrap();
            branches.push((channel.groupx(["flag"], &outputs).unwrap(), [trunk.clone(), steps].concat(), outputs));
            trunk.push(Step::random(&mut random, 60));
            cursor = trunk[trunk.len() - 1].attach(cursor).unwrap();
        }
        let alone = |steps: &[Step]| {
            steps.iter().try_fold(Setup::plain().cursor(&sample), |cursor, step| step.attach(cursor)).unwrap()
        };
        let expected = read(alone(&trunk)).unwrap();
        if seed % 2 == 0 {
            setup.check(Ok(cursor), &expected, seed);
        } else {
            assert_eq!(cursor.count().unwrap(), expected.len() as u64);
        }
        for (channel, steps, outputs) in branches {
            setup.check(
                channel.result(),
                &read(alone(&steps).groupx(["flag"], &outputs).unwrap()).unwrap(),
                format!("seed {seed}: {steps:?}"),
            );
        }
    }
}

#[test]
fn the_file_is_read_once_and_only_for_what_the_branches_need() {
    let (folder, job) = (tempfile::tempdir().unwrap(), Setup::new(2, 1000, None).job);
    let (path, rows) =
        (folder.path().join("a.csv"), (0..5000).map(|n| format!("{n},{},x\n", n % 7)).collect::<String>());
    std::fs::write(&path, format!("a,b,c\n{rows}")).unwrap();
    let mut cursor = job.file(&path).cursor().unwrap();
    let sum = cursor.channel().unwrap().total(["sum(a)"]).unwrap();
    let mut zeros = cursor.channel().unwrap().select("b == 0").unwrap();
    let nested = zeros.channel().unwrap().total(["count(1)"]).unwrap();
    let cursor = cursor.select("a < 10").unwrap().project(["a"]).unwrap();
    assert!(cursor.explain(None).ends_with("a.csv  fields: [a, b]\n"), "{}", cursor.explain(None));
    assert_eq!(cursor.count().unwrap(), 10);
    assert_eq!(
        (sum.result().unwrap(), nested.result().unwrap()),
        (vec![Value::Int(4999 * 2500)], vec![Value::Int(715)])
    );
    assert_eq!(job.stats().bytes_read, rows.len() as u64);
}

#[test]
fn several_cursors_push_into_one_channel() {
    let job = Setup::new(2, 64, None).job;
    let (channel, mut cursors) = (Channel::new(&job), [numbers(&job, 100), numbers(&job, 3)]);
    let total = channel.clone().derive(["#:row"]).unwrap().total(["sum(n)", "max(row)"]).unwrap();
    cursors.iter_mut().for_each(|cursor| cursor.push(&channel).unwrap());
    for cursor in cursors {
        assert!(!total.is_ready());
        cursor.count().unwrap();
    }
    assert_eq!(total.result().unwrap(), [Value::Int(5056), Value::Int(103)]);
}

#[test]
fn after_an_early_close_only_a_tap_at_the_end_has_a_result() {
    let job = Setup::new(3, 64, None).job;
    let mut cursor = numbers(&job, 1000);
    let above = cursor.channel().unwrap().total(["count(1)"]).unwrap();
    let mut cursor = cursor.select("n % 2 == 0").unwrap();
    let at_the_end = cursor.channel().unwrap().total(["count(1)", "max(n)"]).unwrap();
    cursor.skip(5).unwrap();
    cursor.fetch(10).unwrap();
    assert!(!at_the_end.is_ready());
    cursor.close().unwrap();
    assert_eq!(at_the_end.result().unwrap(), [Value::Int(15), Value::Int(30)]);
    assert!(matches!(above.result().unwrap_err().kind(), ErrorKind::NotReadToEnd));
}

#[test]
fn one_branchs_error_fails_the_pass_and_leaves_no_file() {
    let (folder, job) = (tempfile::tempdir().unwrap(), Setup::new(3, 64, None).job);
    let mut cursor = numbers(&job, 1000);
    let written = cursor.channel().unwrap().export(folder.path().join("all.csv")).unwrap();
    let _failing = cursor.channel().unwrap().total(["sum(1 \\ (n - 900))"]).unwrap();
    assert!(cursor.export(folder.path().join("main.csv")).unwrap_err().to_string().contains("division by zero"));
    assert!(!written.is_ready());
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn no_worker_outlives_a_call_whether_it_ends_early_or_panics() {
    for panics in [false, true] {
        let (job, calls) = (Setup::new(4, 64, None).job, Arc::new(AtomicUsize::new(0)));
        let (free, counted) = (job.free_memory(), calls.clone());
        let count_calls = move |batch| {
            assert!(counted.fetch_add(1, SeqCst) < 20 || !panics, "the caller's own bug");
            Ok(batch)
        };
        let mut cursor = numbers(&job, 5000).map_batches(count_calls).unwrap().derive(["cum(n):sum"]).unwrap();
        let channel = cursor.channel().unwrap().sortx(["-n"]).unwrap();
        let outcome = std::thread::spawn(move || catch_unwind(AssertUnwindSafe(move || cursor.fetch(2000).map(drop))))
            .join()
            .unwrap();
        assert_eq!(outcome.is_err(), panics);
        drop(channel);
        // Whatever still ran or waited would hold the closure, and its share of the budget.
        assert_eq!((Arc::strong_count(&calls), job.free_memory()), (1, free));
    }
}

#[test]
fn guessed_integers_join_on_codes_as_in_a_cursor() {
    let (folder, job) = (tempfile::tempdir().unwrap(), Setup::plain().job);
    let file = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        job.file(folder.path().join(name))
    };
    let codes = file("codes.csv", "code,name\n007,bond\n12,dozen\n").import().unwrap();
    let mut cursor = file("uses.csv", "code\n12\n7\n").cursor().unwrap();
    let join = Join::on(["code"], ["code"]).unwrap().fields(["name"]).unwrap();
    let joined = cursor.channel().unwrap().join(&codes, join).unwrap().collect().unwrap();
    assert_eq!(cursor.count().unwrap(), 2);
    assert_eq!(joined.result().unwrap().select("name").unwrap().to_string(), "code\tname\n12\tdozen");
}
