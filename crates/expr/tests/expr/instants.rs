//! Instants and nanoseconds in operators and functions.

use std::sync::Arc;

use arrow::array::{Time64NanosecondArray, TimestampMicrosecondArray, TimestampNanosecondArray};
use chrono::{DateTime, Utc};
use cursorx_expr::{Expr, Value, lit};

use crate::{batch, check, one_row};

#[test]
fn an_instant_stays_one_and_counts_as_utc() {
    let zoned = TimestampMicrosecondArray::from(vec![Some(3_600_000_000), None]).with_timezone("Asia/Tokyo");
    check(
        &batch([("t", Arc::new(zoned))]),
        r#"
        t+1 => 1970-01-02 01:00:00Z|null
        elapse@m(t,1) => 1970-02-01 01:00:00Z|null
        elapse@s(t,1) => 1970-01-01 01:00:01Z|null
        [hour(t),long(t)] => [1,3600000]|[null,null]
        time(t) => 01:00:00|null
        t==datetime("1970-01-01 01:00:00") && t=="1970-01-01T10:00+09:00" => true|false
        ifn(t,date(2000,1,1)) => 1970-01-01 01:00:00Z|2000-01-01 00:00:00Z
        datetime("2020-09-11 09:18:26 UTC") => 2020-09-11 09:18:26Z|2020-09-11 09:18:26Z
        datetime(string(t),"yyyy-MM-dd HH:mm:ssX") => 1970-01-01 01:00:00Z|null
        "#,
    );
}

#[test]
fn nanoseconds_are_kept_and_compare_with_any_year() {
    let rows = batch([
        ("t", Arc::new(TimestampNanosecondArray::from(vec![-1, 1_700_000_000_123_456_789]))),
        ("clock", Arc::new(Time64NanosecondArray::from(vec![1, 1000]))),
    ]);
    check(
        &rows,
        r#"
        t+1 => 1970-01-01 23:59:59.999999999|2023-11-15 22:13:20.123456789
        t+200000 => error: overflow
        elapse@y(t,1) => 1970-12-31 23:59:59.999999999|2024-11-14 22:13:20.123456789
        [year(t),second(t),long(t)] => [1969,59,-1]|[2023,20,1700000000123]
        time(t) => 23:59:59.999999999|22:13:20.123456789
        datetime(date(t),time(t))==t => true|true
        string(t,"ss.SSSSSSSS") => 59.99999999|20.12345678
        interval@s(t,"1970-01-01 00:00:00.999999") => 0|-1699999999
        t<"9999-12-31" && t>date(1,1,1) => true|true
        t>"2023-11-14 22:13:20.123456" => false|true
        datetime("2023-11-14 22:13:20.123456")<"2023-11-14 22:13:20.123456001" => true|true
        ["1000-01-01","2000-01-01","2001-01-01","2002-01-01","2003-01-01","2004-01-01","1969-12-31 23:59:59.999999999"].contain(t) => true|false
        clock==time("00:00:00.000001") => false|true
        date(string(t)) => 1969-12-31|2023-11-14
        datetime(string(t)) => error: overflow
        datetime(string(t),"yyyy-MM-dd HH:mm:ss.SSSSSSSSS")==t => true|true
        "#,
    );
}

#[test]
fn values_convert_from_and_to_chrono() {
    let instant: DateTime<Utc> = "2024-03-01T00:30:00+02:00".parse().unwrap();
    assert_eq!(Value::from(instant).as_datetime(), Some(instant.naive_utc()));
    let read_back = Expr::parse(&lit(instant).to_string()).unwrap().bind(&one_row().schema()).unwrap();
    assert_eq!(read_back.constant(), Some(instant.into()));
    let fine = Value::parse_temporal("1969-12-31 23:59:59.999999999").unwrap();
    assert_eq!(fine.as_datetime(), Some(DateTime::from_timestamp_nanos(-1).naive_utc()));
}

#[test]
fn a_timestamp_beyond_any_calendar_is_spelled_as_its_count() {
    let (far, mut spelled) = (arrow::array::TimestampMillisecondArray::from(vec![0, i64::MAX]), Vec::new());
    cursorx_expr::spelling::write_value(&mut spelled, &far.slice(1, 1), 0);
    assert_eq!(spelled, b"9223372036854775807 ms since 1970");
}
