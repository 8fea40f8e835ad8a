//! Skipping blocks never changes an answer, and searches read little.

use cursorx_core::{Value, Verbs};
use cursorx_storage::{Destination, Export, Files, Selection};
use fastrand::Rng;

use crate::rows::*;

fn filter(random: &mut Rng, depth: u32) -> String {
    if depth > 0 && random.bool() {
        let op = if random.bool() { "&&" } else { "||" };
        return format!("({} {op} {})", filter(random, depth - 1), filter(random, depth - 1));
    }
    let field = random.choice(["k", "i", "f", "m", "few", "many", "d"]).unwrap();
    let mut constant = || match (field, random.i32(-1..32), random.u8(..8)) {
        (_, _, 0) => "null".to_owned(),
        ("k", near, _) => (near * 333).to_string(),
        ("few", near, _) => format!("\"v{near:02}\""),
        ("many", _, 1) => format!("\"{}9\"", "é".repeat(150)),
        ("many", near, _) => format!("\"{:06}\"", near * 1000),
        ("d", near, 1 | 2) => format!("\"1970-01-{:02}\"", near.clamp(1, 31)),
        ("d", near, _) => format!("date(1970,1,{})", near.clamp(1, 31)),
        ("f", _, 1) => "0/0".to_owned(),
        (_, near, 2 | 3) => format!("{near}.5"),
        (_, near, _) => near.to_string(),
    };
    let (first, second) = (constant(), constant());
    let op = random.choice(["==", "!=", "<", "<=", ">", ">="]).unwrap();
    match random.u8(..6) {
        0 => format!("between({field},{first}:{second})"),
        1 if field != "d" => format!("[{first},{second}].contain({field})"),
        2 => format!("{first} {op} {field}"),
        _ => format!("{field} {op} {first}"),
    }
}

#[test]
fn pruned_reads_equal_unpruned_ones() {
    let (folder, job, rows) = (tempfile::tempdir().unwrap(), job(), mixed(11, 30_000));
    let mut paths: Vec<_> = TYPED
        .iter()
        .filter(|extension| **extension != "arrow")
        .map(|extension| folder.path().join("t").with_extension(extension))
        .collect();
    paths.iter().for_each(|path| cursor(&job, &rows).export(path).unwrap());
    paths.extend(crate::foreign::with_page_index(folder.path(), &rows));
    let (mut random, mut read) = (Rng::with_seed(12), vec![0; paths.len()]);
    const FILTERS: u64 = 120;
    for _ in 0..FILTERS {
        let filter = filter(&mut random, 2);
        let passing = |rows: cursorx_core::Cursor| rows.select(filter.as_str())?.project(["k"]);
        let expected = try_all(passing(cursor(&job, &rows)).unwrap()).unwrap();
        for (path, read) in paths.iter().zip(&mut read) {
            let before = job.stats().rows_read;
            assert_rows(job.file(path).cursor().and_then(passing), &expected, (path, &filter));
            *read += job.stats().rows_read - before;
        }
    }
    assert!(read.iter().all(|&read| read < FILTERS * 30_000 / 5 * 4), "{read:?}");
}

#[test]
fn iselect_finds_what_a_scan_finds_and_reads_little() {
    let (folder, job, mut random) = (tempfile::tempdir().unwrap(), job(), Rng::with_seed(13));
    let keys: Vec<i64> =
        (0..150_000).map(|row| if (40_000..70_000).contains(&row) { 40_000 } else { row / 4 * 4 }).collect();
    for extension in STORED.iter().chain(&["csv"]) {
        let path = folder.path().join("t").with_extension(extension);
        cursor(&job, &keyed(keys.iter().copied())).export(&path).unwrap();
        for round in 0..8 {
            let mut key = || if random.u8(..6) == 0 { 40_000 } else { random.i64(-10..150_010) };
            let (low, list) = (key(), [key(), key() / 4 * 4, key() / 4 * 4]);
            let (selection, wanted): (_, &dyn Fn(&i64) -> bool) = match round {
                0 => (Selection::Range(None, Some(low.into())), &|key| *key <= low),
                1 => (Selection::Range(Some(low.into()), None), &|key| *key >= low),
                2 => (Selection::List(Vec::new()), &|_| false),
                3 | 4 => {
                    (Selection::Range(Some(low.into()), Some((low + 99).into())), &|key| (low..low + 100).contains(key))
                }
                _ => (Selection::List(list.map(Value::from).into()), &|key| list.contains(key)),
            };
            let expected = keyed(keys.iter().copied().filter(wanted));
            let find = || job.file(&path).fields(["s"]).iselect(selection.clone(), "k");
            assert_rows(find(), &expected.project(&[1]).unwrap(), (extension, &selection));
            let before = job.stats().rows_read;
            assert!(
                find().unwrap().count().unwrap() + before + 50_000 > job.stats().rows_read,
                "{extension} {selection:?}"
            );
        }
    }
}

#[test]
fn iselect_bisects_text_by_an_expression_past_nulls_and_quoted_newlines() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    let path = folder.path().join("t.csv");
    let row = |row: i32| format!("{},\"a\n{row},b\"\n", if row < 30_000 { String::new() } else { format!("id{row}") });
    std::fs::write(&path, format!("id,note\n{}", (0..50_000).map(row).collect::<String>())).unwrap();
    let count =
        |keys: Vec<Value>| job.file(&path).iselect(Selection::List(keys), "right(id,5)").unwrap().count().unwrap();
    assert_eq!(count(vec!["49999".into(), "30000".into(), "41234".into(), "7".into()]), 3);
    assert_eq!(count(vec![Value::Null]), 30_000);
}

#[test]
fn iselect_refuses_disorder() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    for extension in ["btx", "csv"] {
        let path = folder.path().join("t").with_extension(extension);
        cursor(&job, &keyed((0..100_000).rev())).export(Destination::new(&path)).unwrap();
        let found = job.file(&path).iselect(Selection::List(vec![500.into()]), "k");
        assert_error(found.and_then(|found| found.count()), &["not sorted by k"]);
    }
}

#[test]
fn iselect_counts_the_lines_that_it_skipped() {
    let file = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
    let row = |key| format!("{key},{}\n", if key == 190_001 { "x,y" } else { "x" });
    std::fs::write(&file, format!("k,s\n{}", (2..200_000).map(row).collect::<String>())).unwrap();
    let found = job().file(&file).iselect(Selection::List(vec![5.into(), 190_000.into()]), "k");
    assert_error(found.and_then(|found| found.count()), &["line 190001"]);
}
