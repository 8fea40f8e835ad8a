//! Arguments keep their types.

use cursorx_core::{NONE, Value};

use super::{psql, rows, server, server_with};
use crate::value;

const NEW_YORK: &str = "options='-c timezone=America/New_York -c datestyle=SQL,DMY'";

#[test]
#[ignore = "needs PostgreSQL"]
fn arguments_are_values_and_never_sql() {
    let args = ["'; drop table t; --".into(), Value::Int(41), value("date(2024,2,28)"), value(r#"["a\"","b,c"]"#)];
    let found = rows(&server(), "select ? as a, ? + 1 as b, ?::date + 1 as c, 'b,c' = any(?) as d", &args);
    assert_eq!(found.unwrap(), "'; drop table t; --\t42\t2024-02-29\ttrue");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn arguments_compare_as_their_types() {
    let noon = r#"datetime("2024-01-02 12:00:00")"#;
    let cases: &[(&str, &[&str])] = &[
        ("? < ?", &["9", "10"]),
        ("? < ?", &["9.5", "10.5"]),
        ("? > ?", &[r#""9""#, r#""10""#]),
        ("date '2024-01-02' < ?", &[noon]),
        ("1 < ? and not 2 < ?", &["1.5", "1.5"]),
        ("1::int2 < ?", &["5000000000"]),
        ("0.1::float4 <> ?", &["0.10000000001"]),
        ("0.1::float4 = ? and ? + ? = 3", &["0.1", "1.5", "1.5"]),
        ("repeat('a', ?) = 'aa'", &["2"]),
        ("? is null and ? is not null", &["null", r#""a""#]),
        ("2 in (?) and 3 not in (?)", &["[1,2]", "[1,2]"]),
        ("'b' in (?) and 'b' not in (?)", &[r#"["a","b"]"#, "[]"]),
        ("array[1,2]::int8[] @> ?", &["[2]"]),
        ("'[1,2]'::jsonb @> ?", &["[2]"]),
        ("(select count(*) from unnest(?)) = 2", &[r#"["a","b"]"#]),
        ("timestamptz '2024-01-02 11:00Z' = ?::timestamptz - interval '1 hour'", &[noon]),
    ];
    for (sql, args) in cases {
        let args: Vec<_> = args.iter().map(|arg| value(arg)).collect();
        let found = rows(&server_with(NEW_YORK), &format!("select {sql}"), &args);
        assert_eq!(found.map_err(|error| error.to_string()).as_deref(), Ok("true"), "{sql}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_value_finds_its_own_row() {
    psql("drop type if exists mood; create type mood as enum ('calm')");
    let database = server_with(NEW_YORK);
    for literal in [
        r"'\x00ff5c'::bytea",
        "true",
        "0.1::float4",
        "0.1::float8 + 0.2",
        "'-infinity'::float8",
        "12345678901234567890.123456789",
        "'NaN'::numeric",
        "4000000000::oid",
        "date '0044-03-15 BC'",
        "date '2024-01-02'",
        "timestamp '2024-03-10 02:30:00.25'",
        "timestamptz '2024-01-02 12:00Z'",
        "time '07:05'",
        "'ab'::char(5)",
        "'10.0.0.1'::inet",
        "'calm'::mood",
        "md5('')::uuid",
        "interval '1 day 2 seconds'",
        r#"'{"a": "\""}'::jsonb"#,
    ] {
        let read = database.query(&format!("select {literal} as v"), NONE).unwrap().value(0, "v").unwrap();
        let args = [read.clone(), Value::List(read.to_array(2)), Value::List(read.to_array(1))];
        let sql = format!("select count(*) from (select {literal} as v) t where v = ? and v = any(?) and v in (?)");
        assert_eq!(rows(&database, &sql, &args).map_err(|error| error.to_string()).as_deref(), Ok("1"), "{literal}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn what_would_be_a_guess_is_refused() {
    let sql = "select timestamptz '2024-01-02 11:00Z' = ? - interval '1 hour'";
    let noon = [value(r#"datetime("2024-01-02 12:00:00")"#)];
    assert_eq!(rows(&server_with("options=-ctimezone=UTC"), sql, &noon).unwrap(), "true");
    assert!(rows(&server_with(NEW_YORK), sql, &noon).unwrap_err().to_string().contains("timestamptz"));
    assert!(rows(&server(), "select 'a'::text = ?", &[value(r#"["a"]"#)]).is_err());
    assert!(rows(&server(), "select ?", &[1.into(), 2.into()]).unwrap_err().to_string().contains("given 2"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn only_question_marks_in_code_are_placeholders() {
    let sql = r#"select $q$why?$q$ a, '$1?' "b?", E'\'?' c, /* /* ? */ ? */ ? d limit? -- ?"#;
    assert_eq!(rows(&server(), sql, &[5.into(), 1.into()]).unwrap(), "why?\t$1?\t'?\t5");
    assert_eq!(rows(&server(), r#"select '{"a":1}'::jsonb ? $1"#, &["a".into()]).unwrap(), "true");
    let backslashes = server_with("options=-cstandard_conforming_strings=off");
    assert_eq!(rows(&backslashes, r"select '\'?' a, ? b", &[5.into()]).unwrap(), "'?\t5");
}
