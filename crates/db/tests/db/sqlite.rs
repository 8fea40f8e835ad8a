//! SQLite files that the tests make.

use cursorx_core::{Context, ErrorKind, NONE, Value, Verbs};
use cursorx_db::Database;
use tempfile::TempDir;

use crate::value;

const NUMBERS: &str = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 1000)";

fn database(setup: &str) -> (TempDir, Database) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("test.sqlite");
    rusqlite::Connection::open(&path).unwrap().execute_batch(setup).unwrap();
    let database = Database::open(&crate::job(), path.to_str().unwrap()).unwrap();
    (folder, database)
}

#[test]
fn declared_types_arrive_exactly() {
    let (_folder, database) = database(
        "create table t(i integer, f real, d decimal(10,2), s text, day date, at datetime, ok boolean, b blob);
         insert into t values (9223372036854775807, 0.1, 19.9, '007', '2024-02-29', '2024-02-29 23:59:58.25', 1, x'00ff');
         insert into t values (null, null, null, null, null, null, null, null)",
    );
    assert_eq!(
        database.query("select * from t", NONE).unwrap().to_string(),
        "i\tf\td\ts\tday\tat\tok\tb\n\
         9223372036854775807\t0.1\t19.90\t007\t2024-02-29\t2024-02-29 23:59:58.250\ttrue\t00ff\n\
         null\tnull\tnull\tnull\tnull\tnull\tnull\tnull"
    );
}

#[test]
fn a_late_value_widens_its_column() {
    let (_folder, database) = database("");
    let cases = [("i", "2.75", Value::Float(2.75)), ("null", "7", Value::Int(7)), ("i", "'x'", "x".into())];
    for (early, late, expected) in cases {
        let sql = format!("{NUMBERS} select iif(i < 1000, {early}, {late}) as x from n");
        let table = database.query(&sql, NONE).unwrap();
        assert_eq!((table.len(), table.value(999, "x").unwrap()), (1000, expected));
    }
}

#[test]
fn an_integer_that_no_float_holds_keeps_its_digits() {
    let (_folder, database) = database("");
    let table = database.query("select 9007199254740993 as x union all select 0.5", NONE).unwrap();
    assert_eq!(table.to_string(), "x\n9007199254740993\n0.5");
}

#[test]
fn a_late_value_is_an_error_once_rows_have_left() {
    let (_folder, database) = database("");
    let mut cursor = database.cursor(&format!("{NUMBERS} select iif(i < 1000, i, 2.75) as x from n"), NONE).unwrap();
    cursor.fetch(1).unwrap();
    let message = cursor.fetch(1000).unwrap_err().to_string();
    assert!(message.contains("row 1000: \"2.75\" in column x") && message.contains("CAST"), "{message}");
}

#[test]
fn arguments_are_values_and_never_sql() {
    let (_folder, database) = database("create table t(name text); insert into t values ('ann'), ('x'' or ''1''=''1')");
    let found = database.query("select rowid as n from t where name = ?", ["x' or '1'='1"]).unwrap();
    assert_eq!(found.to_string(), "n\n2");
}

#[test]
fn an_endless_query_streams() {
    let (_folder, database) = database("");
    let endless = "with recursive n(i) as (select 1 union all select i + 1 from n) select i from n";
    let rows = database.cursor(endless, NONE).unwrap().select("i % 500 == 0").unwrap().limit(2).unwrap();
    assert_eq!(rows.collect().unwrap().to_string(), "i\n500\n1000");
}

#[test]
fn no_rows_still_have_fields() {
    let (_folder, database) = database("create table t(a integer, b text)");
    assert_eq!(database.query("select *, a + 1 as c from t", NONE).unwrap().to_string(), "a\tb\tc");
}

#[test]
fn nothing_is_written() {
    let (folder, database) = database("create table t(a); insert into t values (1)");
    assert!(database.query("delete from t returning a", NONE).unwrap_err().to_string().contains("only a query"));
    assert_eq!(database.query("select a from t", NONE).unwrap().len(), 1);

    let missing = folder.path().join("missing.sqlite");
    let error = Database::open(&crate::job(), missing.to_str().unwrap()).unwrap().query("select 1", NONE).unwrap_err();
    assert!(error.to_string().contains("missing.sqlite") && !missing.exists(), "{error}");
}

#[test]
fn a_failure_half_way_is_not_a_short_result() {
    let (_folder, database) = database("");
    let sql = format!("{NUMBERS} select abs(iif(i < 900, i, -9223372036854775807 - 1)) as x from n");
    assert!(database.cursor(&sql, NONE).unwrap().count().unwrap_err().to_string().contains("overflow"));
}

#[test]
fn a_value_finds_its_own_row() {
    let (_folder, database) = database(
        "create table t(b blob, at datetime, clock time, day date, d decimal(9,2));
         create index by_time on t(at);
         insert into t values (x'00ff10', '2024-01-01T10:00:00', '10:00', '2024-01-01', 0.1),
                              (x'3030', '2024-01-01 09:00:00.5', '09:00:00.5', '2024-01-02', 19.9),
                              (x'', '2024-01-01T13:00:00+02:00', '11:00:00', '2024-01-03', 3)",
    );
    let table = database.query("select * from t", NONE).unwrap();
    for (row, field) in (0..3).flat_map(|row| ["b", "at", "clock", "day", "d"].map(|field| (row, field))) {
        let read = table.value(row, field).unwrap();
        let list = Value::List(read.to_array(1));
        for (test, arg) in [("= ?", &read), ("in (null, :x)", &read), ("between ?1 and ?1", &read), ("in (?)", &list)] {
            let found = database.query(&format!("select rowid as n from t where {field} {test}"), [arg.clone()]);
            assert_eq!(found.unwrap().to_string(), format!("n\n{}", row + 1), "{field} {test}");
        }
    }
    let ten = value(r#"datetime("2024-01-01 10:00:00")"#);
    let found = database.query("select rowid as n from t where at <= ?1 and at not in (?1, ?1)", [ten]).unwrap();
    assert_eq!(found.to_string(), "n\n2");
}

#[test]
fn a_date_equals_its_midnight() {
    let (_folder, database) = database("create table t(at datetime); insert into t values ('2024-01-01 00:00:00')");
    let found = database.query("select at = ?1 as same, at > ?1 as later from t", [value("date(2024,1,1)")]);
    assert_eq!(found.unwrap().to_string(), "same\tlater\n1\t0");
}

#[test]
fn a_list_is_never_compared_as_text() {
    let (_folder, database) = database("");
    let found = database.query("select 2 in (select value from json_each(?)) as x", [value("[1,2]")]);
    assert_eq!(found.unwrap().to_string(), "x\n1");
    assert!(database.query("select 2 = ?", [value("[2]")]).unwrap_err().to_string().contains("in (?)"));
}

#[test]
fn text_never_turns_into_bytes() {
    let (_folder, database) = database("");
    for (odd, problem) in [("cast(x'e9' as text)", "not UTF-8"), ("x'e9'", "blobs among")] {
        for row in [2, 1000] {
            let column = format!("iif(i = {row}, {odd}, 'abc')");
            let message =
                database.query(&format!("{NUMBERS} select {column} as x from n"), NONE).unwrap_err().to_string();
            assert!(message.contains(&format!("row {row}: column x")) && message.contains(problem), "{message}");
            assert!(database.query(&format!("{NUMBERS} select cast({column} as blob) from n"), NONE).is_ok());
        }
    }
    let late_blob = database.query(&format!("{NUMBERS} select iif(i = 1000, x'e9', null) as x from n"), NONE);
    assert_eq!(late_blob.unwrap().value(999, "x").unwrap().to_string(), "e9");
}

#[test]
fn a_restart_reads_the_same_snapshot() {
    let (folder, database) = database(&format!(
        "pragma journal_mode = wal; create table t as {NUMBERS} select i, iif(i < 1000, i, 0.5) as x from n"
    ));
    let cursor = database.cursor("select * from t", NONE).unwrap();
    let writer = rusqlite::Connection::open(folder.path().join("test.sqlite")).unwrap();
    writer.execute_batch("delete from t where i <= 100; insert into t values (1001, 'text')").unwrap();
    let table = cursor.collect().unwrap();
    assert_eq!((table.len(), table.value(999, "x").unwrap()), (1000, Value::Float(0.5)));
}

#[test]
fn a_closed_or_cancelled_query_lets_go_of_the_file() {
    let (folder, _) = database("create table t(a); insert into t values (1)");
    let path = folder.path().join("test.sqlite");
    let stuck = "with recursive n(i) as (select a from t union all select i + 1 from n) select i from n where i < 40";
    for is_cancelled in [false, true] {
        let job = crate::job();
        let mut cursor = Database::open(&job, path.to_str().unwrap()).unwrap().cursor(stuck, NONE).unwrap();
        cursor.fetch(1).unwrap();
        if is_cancelled {
            job.cancel();
            assert!(matches!(cursor.fetch(100).unwrap_err().kind(), ErrorKind::Cancelled));
        } else {
            drop(cursor);
        }
        rusqlite::Connection::open(&path).unwrap().execute_batch("begin exclusive; commit").unwrap();
    }
}

#[test]
fn a_row_may_take_an_eighth_of_the_budget() {
    let (folder, _) = database(&format!(
        "create table t(a blob, b blob, c, d, e, f);
         {NUMBERS} insert into t(a, c) select zeroblob(iif(i = 900, 2000000, 1000)), i from n;
         insert into t(a, b, c) values (zeroblob(1100000), zeroblob(1100000), -1), (zeroblob(3000000), null, -2)"
    ));
    let job = Context::builder().memory(16 << 20).build().unwrap();
    let database = Database::open(&job, folder.path().join("test.sqlite").to_str().unwrap()).unwrap();
    let table = database.query("select * from t where c > ?; -- all that fit", [0]).unwrap();
    assert_eq!(table.len(), 1000);
    assert!((0..1000).all(|row| table.value(row, "c").unwrap() == Value::Int(row as i64 + 1)));
    for sql in ["select * from t where c = -1", "select a, b from t where c = -1", "select a from t where c = -2"] {
        assert!(database.query(sql, NONE).unwrap_err().to_string().contains("budget of 16 MiB"), "{sql}");
    }
    assert_eq!(database.query("select length(a) as n from t where c = -2", NONE).unwrap().to_string(), "n\n3000000");
}

#[test]
#[cfg(unix)]
fn a_wal_database_opens_where_its_locks_cannot_be_made() {
    let (folder, database) =
        database(&format!("pragma journal_mode = wal; create table t as {NUMBERS} select i from n"));
    // A read-only folder does not stop root, but this does.
    std::os::unix::fs::symlink("missing/file", folder.path().join("test.sqlite-shm")).unwrap();
    assert_eq!(database.query("select * from t", NONE).unwrap().len(), 1000);

    let cursor = database.cursor("select * from t", NONE).unwrap();
    let file = std::fs::File::options().write(true).open(folder.path().join("test.sqlite")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert!(cursor.count().unwrap_err().to_string().contains("changed"));
}

#[test]
fn an_odd_cell_does_not_give_numbers_the_order_of_text() {
    let (_folder, database) = database(
        "create table t(blank integer, odd integer, s text);
         insert into t values (8, 8, '8'), ('', '?', '?'), (11, 11, '11')",
    );
    let count = |condition| database.cursor("select * from t", NONE)?.select(condition)?.count();
    assert_eq!(count("blank > 9").unwrap(), 1);
    assert!(count("odd > \"9\"").unwrap_err().to_string().contains("number(odd)"));
    assert_eq!(count("s > \"9\"").unwrap(), 1);
}
