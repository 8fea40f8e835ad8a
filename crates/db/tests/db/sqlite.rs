//! SQLite files that the tests make.

use cursorx_core::{NONE, Value, Verbs};
use cursorx_db::Database;
use tempfile::TempDir;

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
