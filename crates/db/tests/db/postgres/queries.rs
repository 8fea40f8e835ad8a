//! What queries give, and what they may not do.

use cursorx_core::{Context, NONE};

use super::{home, psql, rows, server, server_in, server_with};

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
        ("timestamptz '2024-01-01 00:30:00+02'", "2023-12-31 22:30:00Z"),
        ("time '07:05:00'", "07:05:00"),
        ("'\\x00ff'::bytea", "00ff"),
        ("'{\"a\": 1}'::jsonb", "{\"a\": 1}"),
        ("interval '1 day'", "1 day"),
        ("'ab'::char(5)", "ab"),
        ("'ab '::varchar(5)", "ab "),
        ("'10.0.0.1'::inet", "10.0.0.1"),
        ("'10.0.0.0/8'::inet", "10.0.0.0/8"),
        ("array[1, null]", "{1,NULL}"),
        ("null::numeric", "null"),
    ];
    for (sql, expected) in cases {
        assert_eq!(rows(&server(), &format!("select {sql} as x; -- done"), &[]).unwrap(), expected, "{sql}");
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
fn a_lost_connection_is_not_a_short_result() {
    let sql = "select i, i = 50000 and pg_terminate_backend(pg_backend_pid()) as gone from generate_series(1, 99999) i";
    assert!(server().cursor(sql, NONE).unwrap().count().unwrap_err().to_string().starts_with("PostgreSQL: "));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn statements_that_cannot_be_subqueries_give_rows() {
    assert_eq!(rows(&server(), "show transaction_isolation", &[]).unwrap(), "repeatable read");
    assert!(rows(&server(), "explain (format json) select 1", &[]).unwrap().contains("Plan"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nothing_is_written() {
    psql("drop table if exists kept; create table kept as select 1 a");
    let file = format!("{}/copied", home());
    for sql in [
        "create table made(a int)",
        "select 1 into made",
        "delete from kept returning a",
        "with gone as (delete from kept returning a) select * from gone",
        &format!("copy kept to '{file}'"),
    ] {
        assert!(rows(&server(), sql, &[]).unwrap_err().to_string().contains("read-only"), "{sql}");
    }
    assert!(rows(&server(), "select 1; commit; delete from kept", &[]).is_err());
    assert_eq!(psql("select count(*), to_regclass('made') is null from kept"), "1|t");
    assert!(!std::path::Path::new(&file).exists());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_row_may_take_an_eighth_of_the_budget() {
    let job = Context::builder().memory(16 << 20).build().unwrap();
    let database = server_in(&job, "");
    let long = "select repeat('x', 2000000 - i) as s from generate_series(1, 30) i";
    assert_eq!(database.cursor(long, NONE).unwrap().count().unwrap(), 30);
    for sql in ["select repeat('x', 30000000)", "select repeat('x', 1100000) a, repeat('y', 1100000) b"] {
        assert!(database.query(sql, NONE).unwrap_err().to_string().contains("budget of 16 MiB"), "{sql}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_long_notice_is_passed_over() {
    psql(
        "create or replace function noisy() returns int language plpgsql
         as $$ begin raise notice '%', repeat('x', 3000000); return 7; end $$",
    );
    assert_eq!(rows(&server_with("options=-clog_min_messages=panic"), "select noisy()", &[]).unwrap(), "7");
}
