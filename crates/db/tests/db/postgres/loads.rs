//! Loads, read back by `psql`.

use cursorx_core::{Context, NONE, Table, Value};
use cursorx_db::TargetTable;

use super::{psql, server, server_with};
use crate::{EVERY_TYPE, assert_refused, numbers};

fn old(name: &str) -> TargetTable {
    TargetTable::new(name).append()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_type_is_stored_under_any_name() {
    psql(r#"drop table if exists "my ""rows"".x""#);
    server().export(numbers(2, EVERY_TYPE), "my \"rows\".x").unwrap();
    assert_eq!(
        psql(r#"select * from "my ""rows"".x""#),
        "1|0.25|-19.90|007|2024-02-29|1969-12-31 23:59:58.25|t||[1, 2]|it's\t\\N\n\
         2|0.5|-19.90||2024-02-29|1969-12-31 23:59:58.25|||[2, 2]|it's\t\\N"
    );
    assert_eq!(
        psql(
            r#"select string_agg(udt_name, ' ' order by ordinal_position) from information_schema.columns where table_name = 'my "rows".x'"#
        ),
        "int8 float8 numeric text date timestamp bool text jsonb text"
    );
    assert_eq!(psql(r#"select count(s), count(b) from "my ""rows"".x""#), "2|1");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn decimals_of_any_length_and_scale_keep_their_digits() {
    psql("drop table if exists decimals; create table decimals(sent numeric, spelled text)");
    let all_digits = -98_765_432_109_876_543_210_000_000_054_321_000_001_i128;
    for scale in 0..=38 {
        let decimals = (0..=38).map(|cut| Value::Decimal { digits: all_digits / (-10_i128).pow(cut), scale });
        let rows = decimals.map(|decimal| [decimal.clone(), decimal.to_string().into()]);
        server().export(Table::from_rows(&crate::job(), ["sent", "spelled"], rows).unwrap(), old("decimals")).unwrap();
    }
    assert_eq!(psql("select count(*) from decimals where sent::text = spelled"), (39 * 39).to_string());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_append_converts_to_the_types_of_the_table() {
    psql("drop schema if exists sales cascade; create schema sales; create type sales.mood as enum ('ok')");
    let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    let id = format!("{uuid:?}:u");
    let known =
        "id serial, small smallint, r real, m numeric(6,2), v varchar(5), z timestamptz, u uuid, j jsonb, s text";
    let given =
        ["n:Small", "n/10:r", "n/4:m", "n:v", r#"date("2024-03-01"):z"#, &id, r#""{\"a\":1}":j"#, r#""a\tb\\N":s"#];
    let expected = format!("1|1|0.1|0.25|1|2024-03-01 00:00:00+00|{uuid}|{{\"a\": 1}}|a\tb\\N");
    let in_tokyo = server_with("options='-c timezone=Asia/Tokyo'");
    psql(&format!(
        "create table sales.known({known}); create table sales.any({known}, e sales.mood, a int[], f numeric)"
    ));
    in_tokyo.export(numbers(1, given), old("sales.known")).unwrap();
    assert_eq!(psql("set timezone = 'UTC'; select * from sales.known"), expected);

    // These columns make it a copy of text.
    let more = cursorx_core::Verbs::derive(numbers(1, given), ["\"ok\":e", "[1,null]:a", "1/8:f"]).unwrap();
    in_tokyo.export(more, old("sales.any")).unwrap();
    assert_eq!(psql("set timezone = 'UTC'; select * from sales.any"), expected + "|ok|{1,NULL}|0.125");

    for (field, words) in [
        ("40000:small", &["field small", "40000"][..]),
        ("0.125:m", &["field m", "0.125"]),
        ("1e300:r", &["too large"]),
        ("\"abc\":u", &["not a UUID"]),
        ("123456:v", &["too long", "line 1"]),
        ("1:absent", &["no column absent"]),
    ] {
        assert_refused(server().export(numbers(1, [field]), old("sales.known")), words);
    }
    assert_refused(server().export(numbers(1, ["n"]), "sales.known"), &["exists already"]);
    assert_refused(server().export(numbers(1, ["n"]), "n".repeat(64)), &["63 bytes"]);
    assert_eq!(psql("select count(*) from sales.known"), "1");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_failed_load_leaves_nothing() {
    psql("drop table if exists keyed, unborn; create table keyed(k int primary key); insert into keyed values (4000)");
    for pairs in ["sslmode=disable", "sslmode=require"] {
        assert_refused(server_with(pairs).export(numbers(5000, ["n:k"]), old("keyed")), &["unique", "(k)=(4000)"]);
        assert_refused(server_with(pairs).export(numbers(5000, ["n * 2000000000000000:k"]), "unborn"), &["overflow"]);
    }
    assert_eq!(psql("select count(*), to_regclass('unborn') is null from keyed"), "1|t");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_refused_row_ends_the_load_long_before_its_end() {
    psql("drop table if exists positive; create table positive(n bigint check (n > 1))");
    let job = Context::builder().build().unwrap();
    let server = super::server_in(&job, "");
    let endless = server.cursor("select generate_series(1, 1000000000000) as n", NONE).unwrap();
    assert_refused(server.export(endless, old("positive")), &["check constraint"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_trigger_that_talks_does_not_stall_the_load() {
    psql(
        "drop table if exists noisy; create table noisy(s text);
         create or replace function talk() returns trigger language plpgsql as
             $$ begin raise info '%', new.s; return new; end $$;
         create trigger talk before insert on noisy for each row execute function talk()",
    );
    let job = Context::builder().build().unwrap();
    let rows = Table::from_rows(&job, ["s"], (0..30).map(|_| ["x".repeat(1 << 20)])).unwrap();
    for pairs in ["sslmode=disable", "sslmode=require"] {
        server_with(pairs).export(rows.cursor(), old("noisy")).unwrap();
    }
    assert_eq!(psql("select sum(length(s)) from noisy"), (60 << 20).to_string());
}
