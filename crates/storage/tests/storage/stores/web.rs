//! Ranged reads and their failures, against a server that a test controls.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use arrow::array::RecordBatch;
use cursorx_storage::{Buckets, Destination, Export, Files, StoreOptions};

use super::server::{Server, answer};
use super::{COLUMNS, compare, cursor_of, job, numbers};

fn bytes_of(rows: &RecordBatch, name: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    cursor_of(&job(64), rows).export(Destination::new(folder.path().join(name)).sync(false)).unwrap();
    std::fs::read(folder.path().join(name)).unwrap()
}

#[test]
fn every_format_is_read_in_any_budget_and_each_byte_about_once() {
    let rows = numbers(30_000);
    for name in ["t.csv", "t.csv.gz", "t.jsonl", "t.parquet", "t.btx", "t.ctx", "t.arrow"] {
        let file = bytes_of(&rows, name);
        let len = file.len();
        let server = Server::start(move |request| request.serve(&file, "1"));
        for mib in [16, 256] {
            let job = job(mib);
            compare(job.file(format!("{}/{name}", server.url)).cursor(), &rows).unwrap();
            let (_, bytes) = server.take_traffic();
            assert!(mib == 16 || bytes < len + len / 4, "{name}: {bytes} of {len}");
        }
    }
}

#[test]
fn one_column_costs_little_more_than_itself_and_comes_through_many_requests_at_once() {
    let rows = numbers(400_000);
    for name in ["t.parquet", "t.ctx", "t.btx"] {
        let file = bytes_of(&rows, name);
        let column = file.len() / COLUMNS;
        let server = Server::start(move |request| {
            std::thread::sleep(Duration::from_millis(50));
            request.serve(&file, "1")
        });
        compare(job(256).file(format!("{}/{name}", server.url)).fields(["c3"]).cursor(), &rows).unwrap();
        let (requests, bytes) = server.take_traffic();
        assert!(bytes < column + column / 5, "{name}: {bytes} for {column}");
        assert!(server.most_at_once() > 2, "{name}: {} requests", requests.len());
    }
}

#[test]
fn a_server_without_ranges_and_an_empty_file_are_read() {
    let rows = numbers(3000);
    let file = bytes_of(&rows, "t.parquet");
    let server = Server::start(move |_| answer(200, "", &file));
    compare(job(16).file(format!("{}/t.parquet", server.url)).cursor(), &rows).unwrap();
    let server = Server::start(|request| request.serve(b"", "1"));
    assert_eq!(job(16).file(format!("{}/t.csv", server.url)).import().unwrap().len(), 0);
}

#[test]
fn refusals_and_cut_connections_are_retried() {
    let rows = numbers(10_000);
    let (file, requests) = (bytes_of(&rows, "t.csv"), AtomicUsize::new(0));
    let server = Server::start(move |request| {
        let mut whole = request.serve(&file, "1");
        match requests.fetch_add(1, SeqCst) {
            0 | 5 => whole = answer(503, "", b""),
            1 | 4 => whole.truncate(whole.len() / 2),
            6 => whole.clear(),
            _ => {}
        }
        whole
    });
    compare(job(64).file(format!("{}/t.csv", server.url)).cursor(), &rows).unwrap();
    assert!(server.take_traffic().0.len() > 7);
}

#[test]
fn a_file_that_changes_or_vanishes_is_an_error() {
    let rows = numbers(10_000);
    for vanishes in [false, true] {
        let file = bytes_of(&rows, "t.csv");
        let server = Server::start(move |request| match request.range().unwrap() {
            range if !(500_000..1_000_000).contains(&range.end) => request.serve(&file, "old"),
            _ if vanishes => answer(404, "", b""),
            _ => request.serve(&file, "new"),
        });
        let url = format!("{}/t.csv", server.url);
        let error = compare(job(16).file(&url).cursor(), &rows).unwrap_err();
        assert_eq!(error.to_string(), format!("cannot read {url}: it changed while it was being read"));
    }
}

#[test]
fn a_query_is_sent_and_never_shown() {
    let server = Server::start(|request| match request.head.split(' ').nth(1).unwrap() {
        "/t.csv?key=1" => request.serve(b"a,b\n1,2\n", "1"),
        "/t.csv?key=2" => request.serve(b"a,b\n3,4\n", "2"),
        _ => answer(403, "", request.head.as_bytes()),
    });
    let job = job(16);
    let [first, second, denied] = ["1", "2", "hunter2"].map(|key| job.file(format!("{}/t.csv?key={key}", server.url)));
    assert_eq!(first.import().unwrap().to_string(), "a\tb\n1\t2");
    assert_eq!(second.import().unwrap().to_string(), "a\tb\n3\t4");
    let with_password = job.file(server.url.replace("://", "://me:hunter2@"));
    for (file, problem) in [(denied, "access is denied (403)"), (with_password, "cannot hold a user")] {
        let error = file.import().unwrap_err();
        assert!(error.to_string().contains(problem), "{error}");
        assert!(!format!("{error:?} {file:?}").contains("hunter2"), "{error:?}");
    }
}

#[test]
fn a_store_that_keeps_failing_gives_its_cause_and_no_secret() {
    let echo = b"<Error><Code>SlowDown</Code><Token>hunter2</Token></Error>";
    for (sent, problem) in
        [(answer(503, "", echo), "the server kept failing (503 SlowDown)"), (Vec::new(), "connection closed")]
    {
        let server = Server::start(move |_| sent.clone());
        let job = job(16);
        let options = StoreOptions::new().endpoint(&server.url).keys("id", "hunter2").set("token", "hunter2");
        job.add_bucket("s3://b", options.retries(1)).unwrap();
        let read = job.file("s3://b/t.csv").import().unwrap_err();
        let written = cursor_of(&job, &numbers(1)).export("s3://b/t.csv").unwrap_err();
        for error in [read, written, job.file("s3://b/t.csv").try_exists().unwrap_err()] {
            assert!(error.to_string().contains("s3://b/t.csv") && error.to_string().contains(problem), "{error}");
            assert!(!format!("{error:?}").contains("hunter2") && !error.is_closed_pipe(), "{error:?}");
        }
    }
}

#[test]
fn what_a_store_cannot_do_is_refused_before_any_request() {
    let server = Server::start(|_| answer(500, "", b""));
    let job = job(16);
    job.add_bucket("s3://b", StoreOptions::new().endpoint(&server.url).keys("id", "secret")).unwrap();
    let export = |to: Destination| cursor_of(&job, &numbers(1)).export(to).unwrap_err().to_string();
    assert!(export(Destination::new("s3://b/t.csv").append()).contains("nothing can be appended"));
    assert!(export(format!("{}/t.csv", server.url).into()).contains("can only be read"));
    assert!(job.file("s3://b/t.ctx").open_table().is_err_and(|error| error.to_string().contains("local path")));
    assert!(server.take_traffic().0.is_empty());
}
