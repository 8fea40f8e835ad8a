//! Dates and times in their standard spelling, `2013-02-01 15:28:05`.

use super::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, civil_from_days, clock, days_from_civil, split_micros};
use super::number::{parse_digits, two_digits, write_padded};
use crate::types::TimeForm;

/// `yyyy-MM-dd`, as days since 1970-01-01.
#[inline]
pub fn parse_date(text: &[u8]) -> Option<i32> {
    let &[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = text else { return None };
    days_from_civil((pair(y0, y1)? * 100 + pair(y2, y3)?) as i32, pair(m0, m1)?, pair(d0, d1)?)
}

/// A datetime or a time of day, with all that its spelling can say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    /// Since 1970-01-01 00:00, or since midnight.
    pub micros: i64,
    /// What follows the last whole microsecond: less than 1000.
    pub nanos: u16,
    /// Whether it is counted in UTC, and not in no zone.
    pub is_instant: bool,
}

impl Moment {
    /// A date, optionally followed by a space or `T` and a time. A final `Z`, `UTC` or offset makes it an instant.
    #[inline(always)]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (date, rest) = text.split_at_checked(10)?;
        let midnight = i64::from(parse_date(date)?) * MICROS_PER_DAY;
        let [b' ' | b'T', rest @ ..] = rest else { return rest.is_empty().then_some(midnight.into()) };
        let (time, rest) = take_time(rest)?;
        let offset = match rest {
            [] => 0,
            [b' ', zone @ ..] | zone => take_offset(zone).filter(|(_, rest)| rest.is_empty())?.0,
        };
        Some(Self { micros: midnight + time.micros - offset, nanos: time.nanos, is_instant: !rest.is_empty() })
    }

    /// `HH:mm[:ss[.fraction]]`.
    #[inline]
    pub fn parse_time(text: &[u8]) -> Option<Self> {
        take_time(text).filter(|(_, rest)| rest.is_empty()).map(|(time, _)| time)
    }

    /// The narrowest form that holds it.
    pub fn form(self) -> TimeForm {
        TimeForm { has_nanos: self.nanos != 0, is_instant: self.is_instant }
    }

    /// The nanoseconds since 1970-01-01 00:00, or since midnight.
    #[inline]
    pub fn total_nanos(self) -> i128 {
        i128::from(self.micros) * 1000 + i128::from(self.nanos)
    }

    /// Writes its date and its time, and `Z` after an instant.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        write_date(out, split_micros(self.micros).0);
        out.push(b' ');
        self.write_time(out);
        if self.is_instant {
            out.push(b'Z');
        }
    }

    /// Writes `HH:mm:ss`, and three, six or nine digits of the fraction unless it is zero.
    #[inline]
    pub fn write_time(self, out: &mut Vec<u8>) {
        let [hour, minute, second, fraction] = clock(self.micros);
        let [[h0, h1], [m0, m1], [s0, s1]] = [hour, minute, second].map(two_digits);
        out.extend_from_slice(&[h0, h1, b':', m0, m1, b':', s0, s1]);
        let (digits, width) = match (fraction, u32::from(self.nanos)) {
            (0, 0) => return,
            (_, 0) if fraction % 1000 == 0 => (fraction / 1000, 3),
            (_, 0) => (fraction, 6),
            (_, nanos) => (fraction * 1000 + nanos, 9),
        };
        out.push(b'.');
        write_padded(out, digits, width);
    }
}

/// So many microseconds, in no zone.
impl From<i64> for Moment {
    #[inline]
    fn from(micros: i64) -> Self {
        Self { micros, nanos: 0, is_instant: false }
    }
}

/// What [`Moment::parse`] reads, as microseconds since 1970 in UTC; `None` if a finer digit is not zero.
#[inline]
pub fn parse_datetime(text: &[u8]) -> Option<i64> {
    TimeForm::INSTANT.ticks(Moment::parse(text)?)
}

/// `HH:mm[:ss[.fraction]]`, as microseconds since midnight; `None` if a finer digit is not zero.
#[inline]
pub fn parse_time(text: &[u8]) -> Option<i64> {
    TimeForm::PLAIN.ticks(Moment::parse_time(text)?)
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
    Moment::from(micros).write(out);
}

/// Writes `HH:mm:ss`, and three or six digits of the fraction unless it is zero.
#[inline]
pub fn write_time(out: &mut Vec<u8>, micros: i64) {
    Moment::from(micros).write_time(out);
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
fn take_time(text: &[u8]) -> Option<(Moment, &[u8])> {
    let &[h0, h1, b':', m0, m1, ref rest @ ..] = text else { return None };
    let (second, (fraction, rest)) = match *rest {
        [b':', s0, s1, b'.', ref rest @ ..] => (pair(s0, s1)?, take_fraction(rest)?),
        [b':', s0, s1, ref rest @ ..] => (pair(s0, s1)?, (Moment::default(), rest)),
        _ => (0, (Moment::default(), rest)),
    };
    Some((Moment { micros: time_of_day(pair(h0, h1)?, pair(m0, m1)?, second)? + fraction.micros, ..fraction }, rest))
}

/// The digits after a point, as a part of a second, and the text after them.
#[inline]
pub(super) fn take_fraction(text: &[u8]) -> Option<(Moment, &[u8])> {
    let (digits, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let (kept, lost) = digits.split_at(digits.len().min(9));
    let nanos = parse_digits(kept)? * 10_u64.pow(9 - kept.len() as u32);
    lost.iter().all(|digit| *digit == b'0').then_some((TimeForm::NANOS.moment(nanos as i64), rest))
}

/// `Z`, `UTC`, `+HH`, `+HHmm` or `+HH:mm`, as microseconds ahead of UTC, and the text after it.
pub(super) fn take_offset(text: &[u8]) -> Option<(i64, &[u8])> {
    let &[sign @ (b'+' | b'-'), h0, h1, ref rest @ ..] = text else {
        return Some((0, text.strip_prefix(b"Z").or_else(|| text.strip_prefix(b"UTC"))?));
    };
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
