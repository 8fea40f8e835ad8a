//! Dates and times in their standard spelling, `2013-02-01 15:28:05`.

use super::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, civil_from_days, clock, days_from_civil, split_micros};
use super::number::{parse_digits, two_digits, write_padded};

/// `yyyy-MM-dd`, as days since 1970-01-01.
#[inline]
pub fn parse_date(text: &[u8]) -> Option<i32> {
    let &[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = text else { return None };
    days_from_civil((pair(y0, y1)? * 100 + pair(y2, y3)?) as i32, pair(m0, m1)?, pair(d0, d1)?)
}

/// A date, optionally followed by a space or `T`, a time, and `Z` or an offset; as microseconds since 1970 in UTC.
#[inline]
pub fn parse_datetime(text: &[u8]) -> Option<i64> {
    let (date, rest) = text.split_at_checked(10)?;
    let midnight = i64::from(parse_date(date)?) * MICROS_PER_DAY;
    let [b' ' | b'T', rest @ ..] = rest else { return rest.is_empty().then_some(midnight) };
    let offset = match take_time(rest)? {
        (time, []) => return Some(midnight + time),
        (time, [b' ', zone @ ..] | zone) => take_offset(zone).map(|(offset, rest)| (time - offset, rest)),
    };
    offset.filter(|(_, rest)| rest.is_empty()).map(|(time, _)| midnight + time)
}

/// `HH:mm[:ss[.fraction]]`, as microseconds since midnight; `None` if a finer digit is not zero.
#[inline]
pub fn parse_time(text: &[u8]) -> Option<i64> {
    take_time(text).filter(|(_, rest)| rest.is_empty()).map(|(time, _)| time)
}

/// Writes `yyyy-MM-dd`.
#[inline(always)]
pub fn write_date(out: &mut Vec<u8>, days: i32) {
    let (year, month, day) = civil_from_days(days);
    if let 0..=9999 = year {
        let ([y0, y1], [y2, y3]) = (two_digits(year as u32 / 100), two_digits(year as u32 % 100));
        out.extend_from_slice(&[y0, y1, y2, y3]);
    } else {
        write_year(out, year, 4);
    }
    let ([m0, m1], [d0, d1]) = (two_digits(month), two_digits(day));
    out.extend_from_slice(&[b'-', m0, m1, b'-', d0, d1]);
}

/// Writes a date and a time with a space between them.
#[inline]
pub fn write_datetime(out: &mut Vec<u8>, micros: i64) {
    write_date(out, split_micros(micros).0);
    out.push(b' ');
    write_time(out, micros);
}

/// Writes `HH:mm:ss`, and three or six digits of the fraction unless it is zero.
#[inline]
pub fn write_time(out: &mut Vec<u8>, micros: i64) {
    let [hour, minute, second, fraction] = clock(micros);
    let [[h0, h1], [m0, m1], [s0, s1]] = [hour, minute, second].map(two_digits);
    out.extend_from_slice(&[h0, h1, b':', m0, m1, b':', s0, s1]);
    if fraction != 0 {
        out.push(b'.');
        if fraction % 1000 == 0 { write_padded(out, fraction / 1000, 3) } else { write_padded(out, fraction, 6) }
    }
}

pub(super) fn write_year(out: &mut Vec<u8>, year: i32, width: usize) {
    if year < 0 {
        out.push(b'-');
    }
    write_padded(out, year.unsigned_abs(), width);
}

/// The microseconds since midnight, if there is such a time.
#[inline]
pub(crate) fn time_of_day(hour: u32, minute: u32, second: u32) -> Option<i64> {
    (hour < 24 && minute < 60 && second < 60).then(|| i64::from(hour * 3600 + minute * 60 + second) * MICROS_PER_SECOND)
}

#[inline]
fn take_time(text: &[u8]) -> Option<(i64, &[u8])> {
    let &[h0, h1, b':', m0, m1, ref rest @ ..] = text else { return None };
    let (second, (fraction, rest)) = match *rest {
        [b':', s0, s1, b'.', ref rest @ ..] => (pair(s0, s1)?, take_fraction(rest)?),
        [b':', s0, s1, ref rest @ ..] => (pair(s0, s1)?, (0, rest)),
        _ => (0, (0, rest)),
    };
    Some((time_of_day(pair(h0, h1)?, pair(m0, m1)?, second)? + fraction, rest))
}

/// The digits after a point, as microseconds, and the text after them.
#[inline]
pub(super) fn take_fraction(text: &[u8]) -> Option<(i64, &[u8])> {
    let (digits, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let (kept, lost) = digits.split_at(digits.len().min(6));
    let micros = parse_digits(kept)? * 10_u64.pow(6 - kept.len() as u32);
    lost.iter().all(|digit| *digit == b'0').then_some((micros as i64, rest))
}

/// `Z`, `+HH`, `+HHmm` or `+HH:mm`, as microseconds ahead of UTC, and the text after it.
pub(super) fn take_offset(text: &[u8]) -> Option<(i64, &[u8])> {
    let &[sign @ (b'+' | b'-'), h0, h1, ref rest @ ..] = text else { return Some((0, text.strip_prefix(b"Z")?)) };
    let (minute, rest) = match *rest {
        [b':', m0, m1, ref rest @ ..] | [m0 @ b'0'..=b'9', m1, ref rest @ ..] => (pair(m0, m1)?, rest),
        _ => (0, rest),
    };
    let offset = time_of_day(pair(h0, h1)?, minute, 0)?;
    Some((if sign == b'-' { -offset } else { offset }, rest))
}

#[inline]
fn pair(tens: u8, ones: u8) -> Option<u32> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| u32::from(tens * 10 + ones))
}
