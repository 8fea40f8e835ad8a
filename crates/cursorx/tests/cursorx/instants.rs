//! Instants and nanoseconds, in every format and beside plain datetimes.

use std::fs;

use cursorx::prelude::*;

use crate::setups::Setup;

fn lines(rows: cursorx::Result<Cursor>) -> Vec<String> {
    rows.unwrap().collect().unwrap().to_string().lines().skip(1).map(String::from).collect()
}

#[test]
fn every_format_keeps_instants_and_nanoseconds() {
    let (folder, job) = (tempfile::tempdir().unwrap(), Setup::plain().job);
    let given = folder.path().join("given.csv");
    let text = "instant,fine,both,time\n\
        2024-03-01T00:30:00+02:00,1969-12-31 23:59:59.999999999,2020-09-11 09:18:26 UTC,01:02:03.000000004\n\
        2024-03-01 10:00:00,2000-01-01 00:00:00,2025-04-01T07:00:00.069866161Z,01:02:03\n";
    fs::write(&given, text).unwrap();
    let expected = [
        "2024-02-29 22:30:00Z\t1969-12-31 23:59:59.999999999\t2020-09-11 09:18:26Z\t01:02:03.000000004",
        "2024-03-01 10:00:00Z\t2000-01-01 00:00:00\t2025-04-01 07:00:00.069866161Z\t01:02:03",
    ];
    let mut formats = vec!["txt", "arrow", "btx"];
    formats.extend(cfg!(feature = "json").then_some("jsonl"));
    formats.extend(["parquet", "ctx"].into_iter().filter(|_| cfg!(feature = "parquet")));
    for format in formats {
        let copy = given.with_extension(format);
        job.file(&given).cursor().unwrap().export(&copy).unwrap();
        assert_eq!(lines(job.file(&copy).cursor()), expected, "{format}");
    }
}

#[test]
fn a_late_zone_or_nanosecond_widens_the_field() {
    let (folder, job) = (tempfile::tempdir().unwrap(), Setup::plain().job);
    let path = folder.path().join("t.csv");
    for last in ["2030-01-01 00:00:00Z", "2030-01-01 00:00:00.000000001"] {
        fs::write(&path, format!("t\n{}{last}\n", "2020-01-01 00:00:00\n".repeat(100_000))).unwrap();
        assert_eq!(job.file(&path).cursor().unwrap().total(["max(t)"]).unwrap()[0].to_string(), last);
    }
}

#[test]
fn keys_match_across_forms() {
    let job = Setup::plain().job;
    let table = |name, texts: &[&str]| {
        Table::from_rows(&job, [name], texts.iter().map(|text| [Value::parse_temporal(text)])).unwrap()
    };
    let fine = table("a", &["2020-01-01 12:00:00+02:00", "2020-01-01 10:00:00.000000001Z"]);
    let plain = table("b", &["2020-01-01 10:00:00", "2020-01-01 12:00:00"]);
    let joined = fine.cursor().join(&plain, Join::on(["a"], ["b"]).unwrap().fields(["b"]).unwrap());
    assert_eq!(lines(joined), ["2020-01-01 10:00:00Z\t2020-01-01 10:00:00", "2020-01-01 10:00:00.000000001Z\tnull"]);
}
