//! Loads into SQLite files, read back by SQLite's own library.

use std::path::PathBuf;

use cursorx_core::{NONE, Verbs};
use cursorx_db::{Database, TargetTable};
use rusqlite::Connection;
use tempfile::TempDir;

use crate::{EVERY_TYPE, assert_refused, numbers};

struct Shop {
    _folder: TempDir,
    path: PathBuf,
    database: Database,
}

impl Shop {
    /// Without a `setup` it has no file yet.
    fn new(setup: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("shop.sqlite");
        if !setup.is_empty() {
            Connection::open(&path).unwrap().execute_batch(setup).unwrap();
        }
        Self { database: Database::open(&crate::job(), path.to_str().unwrap()).unwrap(), path, _folder: folder }
    }

    /// The one text that `sql` gives.
    fn ask(&self, sql: &str) -> String {
        Connection::open(&self.path).unwrap().query_row(sql, [], |row| row.get(0)).unwrap()
    }
}

fn old(name: &str) -> TargetTable {
    TargetTable::new(name).append()
}

#[test]
fn every_type_is_stored_under_any_name_and_reads_back() {
    let shop = Shop::new("");
    shop.database.export(numbers(2, EVERY_TYPE), "my \"rows\"").unwrap();
    let values = r#"quote(i), quote(f), quote(m), quote(s), d, t, quote(b), quote("nothing"), list, "x); drop ""y""#;
    assert_eq!(
        shop.ask(&format!(r#"select group_concat(concat_ws('|', {values}), char(10)) from "my ""rows""""#)),
        "1|0.25|-19.9|'007'|2024-02-29|1969-12-31 23:59:58.250|1|NULL|[1,2]|it's\t\\N\n\
         2|0.5|-19.9|''|2024-02-29|1969-12-31 23:59:58.250|NULL|NULL|[2,2]|it's\t\\N"
    );
    let read = shop.database.query(r#"select * from "my ""rows""""#, NONE).unwrap();
    assert_eq!(read.to_string(), numbers(2, EVERY_TYPE).collect().unwrap().to_string());
}

#[test]
fn rows_keep_their_order_in_statements_of_any_size() {
    let job = cursorx_core::Context::builder().build().unwrap();
    for count in [0, 1, 127, 128, 129, 30_000] {
        let shop = Shop::new("");
        let rows = cursorx_core::Table::from_rows(&job, ["a", "b"], (1..=count).map(|n| [n, -n])).unwrap();
        shop.database.export(rows, "t").unwrap();
        assert_eq!(shop.ask("select count(*) || '' from t where a = rowid and b = -a"), count.to_string());
        assert_eq!(shop.ask("select count(*) || '' from t"), count.to_string());
    }
}

#[test]
fn a_number_that_sqlite_cannot_hold_is_kept_as_text_or_refused() {
    let shop = Shop::new("create table old(id integer)");
    let long = r#"if(n<500,decimal(n),decimal("12345678901234567890")):id"#;
    shop.database.export(numbers(500, [long, "decimal(n):short", "(n-n)/0:nan"]), "t").unwrap();
    let last = "select concat_ws(' ', quote(id), quote(short), quote(nan)) from t where rowid = 500";
    assert_eq!(shop.ask(last), "'12345678901234567890' 500 'NaN'");
    let read = shop.database.query("select id from t", NONE).unwrap().cursor().select("id > 499").unwrap();
    assert_eq!(read.collect().unwrap().to_string(), "id\n12345678901234567890");
    assert_refused(shop.database.export(numbers(500, [long]), old("old")), &["field id", "12345678901234567890"]);
    assert_eq!(shop.ask("select count(*) || '' from old"), "0");
}

#[test]
fn instants_are_in_order_as_text() {
    let shop = Shop::new("");
    let instants = ["00Z", "00.5Z", "00.5001Z"].map(|end| format!("2024-01-01 00:00:{end}"));
    let rows = instants.map(|text| [cursorx_core::Value::parse_temporal(&text).unwrap()]);
    shop.database.export(cursorx_core::Table::from_rows(&crate::job(), ["t"], rows).unwrap(), "t").unwrap();
    assert_eq!(shop.ask("select group_concat(rowid) from (select rowid from t order by t)"), "1,2,3");
    assert_eq!(shop.ask("select datetime(t) from t where rowid = 1"), "2024-01-01 00:00:00");
}

#[test]
fn an_append_matches_columns_by_name() {
    let shop = Shop::new("create table t(id integer primary key, Price text, note default 'new', n real)");
    shop.database.export(numbers(2, ["n", "n+0.1+0.2:price"]), old("t")).unwrap();
    let all = "select group_concat(concat_ws(' ', id, Price, note, n)) from t";
    assert_eq!(shop.ask(all), format!("1 {} new 1.0,2 {} new 2.0", 1.0 + 0.1 + 0.2, 2.0 + 0.1 + 0.2));
    assert_refused(shop.database.export(numbers(1, ["n"]), "T"), &["exists already", "export@a"]);
    assert_refused(shop.database.export(numbers(1, ["n:cost"]), old("t")), &["no column cost", "Price"]);
    assert_refused(shop.database.export(numbers(1, ["n", "n:N"]), old("t")), &["two fields"]);
    shop.database.export(numbers(1, ["n"]), old("absent")).unwrap();
    assert_eq!(shop.ask("select n || '' from absent"), "1");
}

#[test]
fn a_failed_load_leaves_nothing() {
    let overflowing = || numbers(5000, ["n * 2000000000000000:k"]);
    let shop = Shop::new("");
    assert_refused(shop.database.export(overflowing(), "t"), &["overflow"]);
    assert_eq!(shop.path.parent().unwrap().read_dir().unwrap().count(), 0);

    let shop = Shop::new("create table t(k integer primary key); insert into t values (4000)");
    assert_refused(shop.database.export(numbers(5000, ["n:k"]), old("t")), &["UNIQUE", "t.k"]);
    assert_refused(shop.database.export(overflowing(), "other"), &["overflow"]);
    assert_eq!(
        shop.ask("select group_concat(k) || ' ' || (select group_concat(name) from sqlite_schema) from t"),
        "4000 t"
    );

    let memory = Database::open(&crate::job(), ":memory:").unwrap();
    assert_refused(memory.export(numbers(1, ["n"]), "t"), &["in memory"]);
}

#[test]
fn a_query_loads_its_own_database_even_if_it_must_run_again() {
    for mode in ["delete", "wal"] {
        let shop = Shop::new(&format!("pragma journal_mode = {mode}; create table other(x)"));
        shop.database.export(numbers(1000, ["n"]), "t").unwrap();
        let late_float = "select iif(n < 1000, n, 0.5) as x from t";
        shop.database.export(shop.database.cursor(late_float, NONE).unwrap().select("x < 11").unwrap(), "u").unwrap();
        assert_eq!(shop.ask("select sum(x) || '' from u"), "55.5");
        shop.database.export(shop.database.cursor("select * from t", NONE).unwrap(), old("t")).unwrap();
        assert_eq!(shop.ask("select count(*) || '' from t"), "2000");
    }
}

#[test]
fn a_query_sees_nothing_of_a_load_that_was_killed() {
    let (live, killed) = (Shop::new("create table t(x); insert into t values (1)"), Shop::new(""));
    let writer = Connection::open(&live.path).unwrap();
    writer.execute_batch("begin; insert into t values (zeroblob(10000000))").unwrap();
    for extension in ["sqlite", "sqlite-journal"] {
        std::fs::copy(live.path.with_extension(extension), killed.path.with_extension(extension)).unwrap();
    }
    assert_eq!(killed.database.query("select count(*) as n from t", NONE).unwrap().to_string(), "n\n1");
}
