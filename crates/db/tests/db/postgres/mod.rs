//! The ignored tests need the servers that `.ci/postgres.sh` starts.

mod arguments;
mod connecting;
mod loads;
mod queries;
mod snapshots;

use std::process::{Command, Stdio};
use std::time::Duration;

use cursorx_core::{Context, Result, Value};
use cursorx_db::Database;

/// That of the server with a self-signed certificate. The one with a chain has the next.
fn port() -> u16 {
    std::env::var("CURSORX_TEST_POSTGRES_PORT").expect("start_postgres has run").parse().unwrap()
}

/// The folder of the servers' sockets and certificates.
fn home() -> String {
    std::env::var("CURSORX_TEST_POSTGRES_HOME").expect("start_postgres has run")
}

/// Later pairs replace earlier ones.
fn location(pairs: &str) -> String {
    format!("host=127.0.0.1 port={} user=postgres dbname=postgres {pairs}", port())
}

fn server_in(job: &Context, pairs: &str) -> Database {
    Database::open(job, &location(pairs)).unwrap()
}

fn server_with(pairs: &str) -> Database {
    server_in(&crate::job(), pairs)
}

fn server() -> Database {
    server_with("")
}

/// The rows of a query, as text without the header.
fn rows(database: &Database, sql: &str, args: &[Value]) -> Result<String> {
    Ok(database.query(sql, args.to_vec())?.to_string().lines().skip(1).collect::<Vec<_>>().join("\n"))
}

/// PostgreSQL's own client.
fn psql_command() -> Command {
    let mut psql = Command::new("psql");
    psql.args(["--no-psqlrc", "-qAt", "-v", "ON_ERROR_STOP=1", &location("")]);
    psql
}

fn psql(sql: &str) -> String {
    let output = psql_command().args(["-c", sql]).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{sql}");
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

/// Waits until `count` sessions of an application meet `condition`.
#[track_caller]
fn await_sessions(application: &str, condition: &str, count: usize) {
    let sql = format!("select count(*) from pg_stat_activity where application_name = '{application}' and {condition}");
    for _ in 0..300 {
        if psql(&sql) == count.to_string() {
            return;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    panic!("never {count}: {sql}");
}
