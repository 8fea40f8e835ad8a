//! A cursor has one snapshot, and gives up its query when it ends.

use std::io::Write;
use std::process::Stdio;
use std::thread;

use cursorx_core::{ErrorKind, NONE};

use super::{await_sessions, psql, psql_command, rows, server, server_in, server_with};

#[test]
#[ignore = "needs PostgreSQL"]
fn a_restart_reads_the_same_snapshot() {
    psql(
        "drop table if exists late;
         create table late as select i, case when i < 1000 then i else 0.5 end as x from generate_series(1, 1000) i",
    );
    let restarted = server().cursor("select * from late", NONE).unwrap();
    let settled = server().cursor("select * from late", NONE).unwrap();
    psql("delete from late where i <= 100; insert into late values (1001, 0.125)");
    for cursor in [restarted, settled.settled().unwrap()] {
        let table = cursor.collect().unwrap();
        assert_eq!(table.len(), 1000);
        assert_eq!([0, 999].map(|row| table.value(row, "x").unwrap().to_string()), ["1.0", "0.5"]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_snapshot_outlives_a_cancelled_first_run() {
    // The first run is still at work when its types prove wrong.
    let sql = "select case when i = 100 then 0.5 else i end as x from (select generate_series(1, 200000) i) t";
    assert_eq!(server().cursor(sql, NONE).unwrap().count().unwrap(), 200_000);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_table_reloaded_while_we_wait_is_not_empty() {
    psql("drop table if exists reloaded; create table reloaded as select 1 a");
    let mut loader = psql_command().env("PGAPPNAME", "loader").stdin(Stdio::piped()).spawn().unwrap();
    let mut script = loader.stdin.take().unwrap();
    writeln!(script, "begin; truncate reloaded; insert into reloaded values (2);").unwrap();
    await_sessions("loader", "query like 'insert%'", 1);
    let reader = thread::spawn(|| rows(&server_with("application_name=waiter"), "select a from reloaded", &[]));
    await_sessions("waiter", "wait_event_type = 'Lock'", 1);
    writeln!(script, "commit;").unwrap();
    drop(script);
    assert!(loader.wait().unwrap().success());
    assert_eq!(reader.join().unwrap().unwrap(), "2");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn dropping_a_cursor_cancels_its_query() {
    let sql = "select i, case when i = 20000 then pg_sleep(600) end from generate_series(1, 20000) i where i < 900 or i = 20000";
    for mode in ["disable", "require"] {
        let cursor = server_with(&format!("application_name=dropped sslmode={mode}")).cursor(sql, NONE).unwrap();
        await_sessions("dropped", "wait_event = 'PgSleep'", 1);
        drop(cursor);
        await_sessions("dropped", "true", 0);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn cancelling_the_job_cancels_its_query() {
    let job = crate::job();
    let database = server_in(&job, "application_name=cancelled");
    let reader = thread::spawn(move || database.query("select pg_sleep(600)", NONE));
    await_sessions("cancelled", "wait_event = 'PgSleep'", 1);
    job.cancel();
    assert!(matches!(reader.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled));
    await_sessions("cancelled", "true", 0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_cursor_read_to_its_end_holds_no_transaction() {
    let mut cursor = server_with("application_name=ended").cursor("select generate_series(1, 999)", NONE).unwrap();
    while cursor.fetch(100).unwrap().is_some() {}
    await_sessions("ended", "true", 0);
}
