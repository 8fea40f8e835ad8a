//! Spellings against the standard library and chrono.

use chrono::{DateTime, Datelike, NaiveDate};
use cursorx_expr::spelling::*;
use fastrand::Rng;

fn written(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = Vec::new();
    write(&mut out);
    String::from_utf8(out).unwrap()
}

#[test]
fn the_calendar_agrees_with_chrono() {
    for days in (-800_000..3_000_000).step_by(37).chain(-800..20_000) {
        let date = NaiveDate::from_epoch_days(days).unwrap();
        assert_eq!(civil_from_days(days), (date.year(), date.month(), date.day()));
        assert_eq!(days_from_civil(date.year(), date.month(), date.day()), Some(days));
    }
    for days in [i32::MIN, i32::MAX] {
        let (year, month, day) = civil_from_days(days);
        assert_eq!(days_from_civil(year, month, day), Some(days));
    }
    assert_eq!(
        [(1900, 2, 29), (2020, 13, 1), (i32::MAX, 1, 1), (i32::MIN, 1, 1)].map(|(y, m, d)| days_from_civil(y, m, d)),
        [None; 4]
    );
}

#[test]
fn datetimes_agree_with_chrono() {
    let mut rng = Rng::with_seed(1);
    let pattern = Pattern::new("EEEE, d MMM yyyy 'at' hh:mm:ss.SSSSSS a").unwrap();
    for _ in 0..5000 {
        let unit = [1, 1000, 1_000_000][rng.usize(..3)];
        let micros = rng.i64(-60_000_000_000_000_000..250_000_000_000_000_000) / unit * unit;
        let moment = DateTime::from_timestamp_micros(micros).unwrap().naive_utc();
        let (standard, wordy) = (moment.to_string(), moment.format("%A, %-d %b %Y at %I:%M:%S%.6f %p").to_string());
        assert_eq!(written(|out| write_datetime(out, micros)), standard);
        assert_eq!(written(|out| pattern.write(out, micros)), wordy);
        assert_eq!([parse_datetime(standard.as_bytes()), pattern.parse(wordy.as_bytes())], [Some(micros); 2]);
    }
}

#[test]
fn malformed_dates_are_refused() {
    for text in [
        "2023-02-29",
        "2023-1-01",
        "2023-01-01 ",
        "2023-01-01 24:00",
        "2023-01-01 10:00:00.0000001",
        "2023-01-01 10:00+1",
    ] {
        assert_eq!(parse_datetime(text.as_bytes()), None, "{text}");
    }
    let parse = |pattern, text: &str| Pattern::new(pattern).unwrap().parse(text.as_bytes());
    assert_eq!(parse("dd/MM/yy HH:mmX", "2/1/70 1:00+01"), Some(MICROS_PER_DAY));
    assert_eq!(
        [parse("dd/MM/yyyy", "1/13/2020"), parse("dd/MM/yyyy", "1/1/20"), parse("yyyyMMdd", "2020111")],
        [None; 3]
    );
    assert!(Pattern::new("YYYY").is_err() && Pattern::new("'open").is_err());
}

#[test]
fn numbers_agree_with_the_standard_library() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..20_000 {
        let int = rng.i64(..) >> rng.u32(..64);
        assert_eq!(parse_int(int.to_string().as_bytes()), Some(int));
        let short = (int % 10_000_000_000_000) as f64 / [1.0, 10.0, 100.0, 1000.0][rng.usize(..4)];
        assert_eq!(written(|out| write_float(out, short)), format!("{short:?}"));
        let any = f64::from_bits(rng.u64(..));
        let read = parse_float(written(|out| write_float(out, any)).as_bytes()).unwrap();
        assert!(read == any || (read.is_nan() && any.is_nan()));
        let (digits, scale) = (rng.i128(..) >> rng.u32(2..128), rng.i8(0..=38));
        let text = written(|out| write_decimal(out, digits, scale));
        assert_eq!(text.parse::<f64>(), format!("{digits}e-{scale}").parse());
        assert_eq!(parse_decimal(text.as_bytes()), Some((digits, scale)));
    }
    for text in ["", "-", ".", "1 ", "1e", "1.2.3", "Nan", "1e999"].map(str::as_bytes) {
        assert_eq!((parse_int(text), parse_float(text), parse_decimal(text)), (None, None, None));
    }
    assert_eq!(parse_int(b"9223372036854775808"), None);
    assert_eq!([parse_decimal(b"1.5e3"), parse_decimal(b"-15E-3")], [Some((1500, 0)), Some((-15, 3))]);
}

#[test]
fn json_text_is_escaped() {
    assert_eq!(written(|out| write_json_text(out, "é\"\\\n\u{1}")), r#""é\"\\\n\u0001""#);
}
