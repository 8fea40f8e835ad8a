//! Against the S3 gateway that `.ci/seaweedfs.sh` starts.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use cursorx_core::{Context, Table, Verbs};
use cursorx_storage::{Buckets, Export, Files, StoreOptions};

use super::server::{Server, answer};
use super::{compare, cursor_of, job, numbers};

fn port() -> u16 {
    std::env::var("CURSORX_TEST_S3_PORT").expect("start the server as .ci/run does").parse().unwrap()
}

fn gateway() -> String {
    format!("http://127.0.0.1:{}", port())
}

fn options(endpoint: &str) -> StoreOptions {
    StoreOptions::new().endpoint(endpoint).keys("tester", "hunter2")
}

fn job_at(endpoint: &str, mib: usize) -> Context {
    let job = job(mib);
    job.add_bucket("s3://test", options(endpoint)).unwrap();
    job
}

/// A folder that no other test has.
fn folder() -> String {
    format!("s3://test/{:x}", fastrand::u64(..))
}

fn put(job: &Context, path: &str, value: i64) {
    Table::from_rows(job, ["v"], [[value]]).unwrap().cursor().export(path).unwrap();
}

#[test]
#[ignore = "needs an S3 server"]
fn every_format_reads_back_under_any_name() {
    let (job, folder, rows) = (job_at(&gateway(), 64), folder(), numbers(5000));
    for name in ["a b+%41#é.csv", "[1].csv.gz", "t.jsonl", "t.parquet", "t.btx", "t.ctx", "t.arrow"] {
        let file = job.file(format!("{folder}/{name}"));
        assert!(!file.try_exists().unwrap());
        cursor_of(&job, &rows).export(file.path()).unwrap();
        assert!(file.try_exists().unwrap());
        compare(file.cursor(), &rows).unwrap();
    }
}

#[test]
#[ignore = "needs an S3 server"]
fn a_large_file_goes_in_parts_within_the_least_budget_and_a_failed_one_leaves_the_old() {
    let refuses = std::sync::Arc::new(AtomicBool::new(false));
    let is_refusing = refuses.clone();
    let proxy = Server::start(move |request| match is_refusing.load(SeqCst) && request.head.contains("partNumber=2") {
        true => answer(403, "", b""),
        false => request.pass_on(port()),
    });
    let (job, path, rows) = (job_at(&proxy.url, 16), folder() + "/t.btx", numbers(200_000));
    cursor_of(&job, &rows).export(&path).unwrap();
    assert_eq!(proxy.take_traffic().0.iter().filter(|request| request.contains("partNumber")).count(), 3);

    refuses.store(true, SeqCst);
    let error = cursor_of(&job, &numbers(150_000)).export(&path).unwrap_err();
    assert_eq!(error.to_string(), format!("cannot write {path}: access is denied (403)"));
    assert!(proxy.take_traffic().0.last().unwrap().starts_with("DELETE"));
    assert!(cursor_of(&job, &rows).derive(["1\\(#-9000):x"]).unwrap().export(&path).is_err());
    assert!(proxy.take_traffic().0.is_empty());
    compare(job.file(&path).cursor(), &rows).unwrap();
}

#[test]
#[ignore = "needs an S3 server"]
fn a_dataset_is_listed_over_every_page_and_pruned() {
    const FILES: i64 = 1100;
    let (writer, folder) = (job_at(&gateway(), 256), folder());
    std::thread::scope(|scope| {
        for first in 0..4 {
            let (writer, folder) = (&writer, &folder);
            scope.spawn(move || {
                (first..FILES).step_by(4).for_each(|v| put(writer, &format!("{folder}/k={}/{v}.parquet", v % 10), v));
            });
        }
    });
    put(&writer, &format!("{folder}/_temporary/k=1/x.parquet"), -1);
    put(&writer, &format!("{folder}-other/k=1/x.parquet"), -1);

    let proxy = Server::start(|request| request.pass_on(port()));
    let job = job_at(&proxy.url, 32);
    let rows = |name: &str| job.file(format!("{folder}{name}")).cursor().unwrap();
    assert_eq!(rows("").select("v%10==k").unwrap().count().unwrap(), FILES as u64);
    for name in ["/", "/k=*", "/k=[6-8]/*.parquet"] {
        proxy.take_traffic();
        let found = rows(name).select("k==7").unwrap().project(["v"]).unwrap().collect().unwrap().to_string();
        let mut found: Vec<i64> = found.lines().skip(1).map(|v| v.parse().unwrap()).collect();
        found.sort_unstable();
        assert_eq!(found, Vec::from_iter((7..FILES).step_by(10)));
        let requests = proxy.take_traffic().0;
        assert_eq!(
            requests.iter().filter(|request| request.contains(".parquet HTTP") && !request.contains('?')).count(),
            found.len() + 1
        );
    }
}

#[test]
#[ignore = "needs an S3 server"]
fn an_object_that_is_replaced_during_a_read_is_an_error() {
    let (job, path, rows) = (job_at(&gateway(), 16), folder() + "/t.btx", numbers(20_000));
    cursor_of(&job, &rows).export(&path).unwrap();
    let old = job.file(&path).cursor();
    job.file(&path).cursor().unwrap().run(["c0=c1"]).unwrap().export(&path).unwrap();
    let job = job_at(&gateway(), 16);
    let unread = job.file(&path).cursor();
    put(&job, &path, 1);
    for cursor in [old, unread] {
        let error = cursor.unwrap().collect().unwrap_err();
        assert_eq!(error.to_string(), format!("cannot read {path}: it changed while it was being read"));
    }
    assert_eq!(job.file(&path).import().unwrap().to_string(), "v\n1");
}

#[test]
#[ignore = "needs an S3 server"]
fn a_wrong_key_and_what_is_missing_are_named() {
    let job = job_at(&gateway(), 16);
    job.add_bucket("s3://missing", options(&gateway())).unwrap();
    let problem = |path: &str| job.file(path).import().unwrap_err().to_string();
    assert_eq!(problem("s3://test/no/t.csv"), "cannot open s3://test/no/t.csv: there is no such file or folder");
    assert_eq!(
        problem("s3://missing/t.csv"),
        "cannot open s3://missing/t.csv: there is no such bucket (404 NoSuchBucket)"
    );
    job.add_bucket("s3://test", StoreOptions::new().endpoint(gateway()).keys("tester", "wrong")).unwrap();
    assert_eq!(problem("s3://test/ready"), "cannot open s3://test/ready: access is denied (403 SignatureDoesNotMatch)");
}
