//! The ignored tests need a server: `CURSORX_TEST_POSTGRES=postgres://… cargo test -p cursorx-db -- --ignored`.

use cursorx_core::{Expr, NONE, Table, Value};
use cursorx_db::Database;

fn server_with(option: &str) -> Database {
    let url = std::env::var("CURSORX_TEST_POSTGRES").expect("CURSORX_TEST_POSTGRES holds the server's URL");
    Database::open(&crate::job(), &format!("{url}{}{option}", if url.contains('?') { '&' } else { '?' })).unwrap()
}

fn server() -> Database {
    server_with("connect_timeout=10")
}

fn only_row(table: &Table) -> String {
    table.to_string().lines().nth(1).unwrap().into()
}

#[test]
fn no_message_shows_a_password() {
    for url in ["postgres://me:hunter2@localhost:port/db", "postgres://me:a?hunter2=b", "mysql://me:hunter2@localhost"]
    {
        let error = Database::open(&crate::job(), url).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn values_arrive_exactly() {
    let cases = [
        ("true", "true"),
        ("(-32768)::int2", "-32768"),
        ("9223372036854775807", "9223372036854775807"),
        ("0.1::float4", "0.1"),
        ("12345678901234567890123456.789::numeric(38,4)", "12345678901234567890123456.7890"),
        ("-0.50", "-0.50"),
        ("1e40", "10000000000000000000000000000000000000000"),
        ("'NaN'::numeric(5,2)", "NaN"),
        ("date '1969-12-31'", "1969-12-31"),
        ("timestamp '2024-02-29 23:59:58.000001'", "2024-02-29 23:59:58.000001"),
        ("timestamptz '2024-01-01 00:30:00+02'", "2023-12-31 22:30:00"),
        ("time '07:05:00'", "07:05:00"),
        ("'\\x00ff'::bytea", "00ff"),
        ("'{\"a\": 1}'::jsonb", "{\"a\": 1}"),
        ("interval '1 day'", "1 day"),
        ("null::numeric", "null"),
    ];
    for (sql, expected) in cases {
        assert_eq!(only_row(&server().query(&format!("select {sql} as x;"), NONE).unwrap()), expected, "{sql}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_late_scale_widens_a_numeric() {
    let sql = "select case when i < 1000 then i else 0.125 end as x from generate_series(1, 1000) i order by i";
    let table = server().query(sql, NONE).unwrap();
    assert_eq!([0, 999].map(|row| table.value(row, "x").unwrap().to_string()), ["1.000", "0.125"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn arguments_are_values_and_never_sql() {
    let value = |text| Expr::parse(text).unwrap().bind(&arrow::datatypes::Schema::empty()).unwrap().constant().unwrap();
    let args = ["'; drop table t; --".into(), Value::Int(41), value("date(2024,2,28)"), value(r#"["a\"","b,c"]"#)];
    let table = server().query("select ? as a, ? + 1 as b, ?::date + 1 as c, 'b,c' = any(?) as d", args).unwrap();
    assert_eq!(only_row(&table), "'; drop table t; --\t42\t2024-02-29\ttrue");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lost_connection_is_not_a_short_result() {
    let sql = "select i, i = 50000 and pg_terminate_backend(pg_backend_pid()) as gone from generate_series(1, 99999) i";
    assert!(server().cursor(sql, NONE).unwrap().count().unwrap_err().to_string().starts_with("PostgreSQL: "));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nothing_is_written() {
    assert!(server().query("create table cursorx_test(a int)", NONE).unwrap_err().to_string().contains("read-only"));
}

#[test]
#[ignore = "needs PostgreSQL with a self-signed certificate"]
fn tls_encrypts_and_verifies_as_asked() {
    let sql = "select ssl from pg_stat_ssl where pid = pg_backend_pid()";
    assert_eq!(only_row(&server_with("sslmode=require").query(sql, NONE).unwrap()), "true");
    assert_eq!(only_row(&server_with("sslmode=disable").query(sql, NONE).unwrap()), "false");
    assert!(server_with("sslmode=verify-full").query(sql, NONE).unwrap_err().to_string().contains("certificate"));
}
