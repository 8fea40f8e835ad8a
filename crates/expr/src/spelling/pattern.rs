//! Dates and times in a spelling that a pattern describes.

use std::fmt;

use super::calendar::{MICROS_PER_DAY, civil_from_days, clock, days_from_civil, split_micros, weekday};
use super::number::{parse_digits, write_padded, write_zeros};
use super::temporal::{Moment, take_fraction, take_offset, time_of_day, write_year};
use crate::types::TimeForm;
use crate::{Error, Result};

pub(crate) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(crate) const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
const HALF_DAYS: [&str; 2] = ["AM", "PM"];

/// A Java-style pattern such as `dd/MM/yyyy HH:mm`.
///
/// | Letters | Meaning |
/// |---|---|
/// | `yyyy`, `yy` | The year; two digits are read as 1969 to 2068 |
/// | `M`, `MM`, `MMM`, `MMMM` | The month as a number, or its short or full English name |
/// | `d`, `dd`, `E`, `EEEE` | The day of the month; the short or full name of the weekday |
/// | `H`, `HH`, `h`, `hh`, `a` | The hour of 24; the hour of 12; `AM` or `PM` |
/// | `m`, `mm`, `s`, `ss`, `S…` | The minute; the second; digits of its fraction, and nanoseconds if they are more than six |
/// | `X` | `Z`, `UTC` or an offset, which makes the value an instant |
/// | `'text'`, `''` | The text itself; a quote |
///
/// In parsing, a number needs its full width only where it touches another number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    text: String,
    parts: Vec<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Part {
    Byte(u8),
    /// A pattern letter and how often it is repeated.
    Field(u8, usize),
}

impl Part {
    fn is_number(self) -> bool {
        matches!(self, Self::Field(b'y' | b'd' | b'H' | b'h' | b'm' | b's' | b'S', _) | Self::Field(b'M', ..=2))
    }
}

impl Pattern {
    /// Fails on an unknown letter or an unclosed quote.
    pub fn new(text: &str) -> Result<Self> {
        let mut parts = Vec::new();
        let mut is_quoted = false;
        for run in text.as_bytes().chunk_by(|a, b| a == b) {
            match run[0] {
                b'\'' => {
                    parts.extend(std::iter::repeat_n(Part::Byte(b'\''), run.len() / 2));
                    is_quoted ^= run.len() % 2 == 1;
                }
                byte if is_quoted || !byte.is_ascii_alphabetic() => parts.extend(run.iter().copied().map(Part::Byte)),
                letter if b"yMdEHhamsSX".contains(&letter) => parts.push(Part::Field(letter, run.len())),
                letter => {
                    let reason = format!("`{}` is none of the letters y M d E H h a m s S X", char::from(letter));
                    return Err(Error::pattern(text, reason));
                }
            }
        }
        if is_quoted {
            Err(Error::pattern(text, "a quote is not closed"))
        } else {
            Ok(Self { text: text.into(), parts })
        }
    }

    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether the pattern has a year, a month or a day.
    pub fn has_date(&self) -> bool {
        self.has_any(b"yMd")
    }

    /// Whether the pattern has an hour, a minute or a second.
    pub fn has_time(&self) -> bool {
        self.has_any(b"HhmsS")
    }

    /// The form of the values that it reads.
    pub fn form(&self) -> TimeForm {
        let has_nanos = self.parts.iter().any(|part| matches!(part, Part::Field(b'S', 7..)));
        TimeForm { has_nanos, is_instant: self.has_any(b"X") }
    }

    fn has_any(&self, letters: &[u8]) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Field(letter, _) if letters.contains(letter)))
    }

    /// The microseconds since 1970-01-01 00:00, which also supplies the parts that the pattern lacks.
    pub fn parse(&self, text: &[u8]) -> Option<i64> {
        TimeForm::INSTANT.ticks(self.parse_moment(text)?)
    }

    /// As [`parse`](Self::parse), with any nanoseconds.
    pub fn parse_moment(&self, mut text: &[u8]) -> Option<Moment> {
        let (mut year, mut month, mut day) = (1970, 1, 1);
        let (mut hour, mut minute, mut second) = (0, 0, 0);
        let mut fraction = Moment::default();
        let mut offset = None;
        let mut half_day = None;
        for (index, part) in self.parts.iter().enumerate() {
            let is_number = |index: usize| self.parts.get(index).is_some_and(|part| part.is_number());
            let is_packed = is_number(index + 1) || is_number(index.wrapping_sub(1));
            let least = |width: usize| if is_packed { width.min(2) } else { 1 };
            match *part {
                Part::Byte(byte) => text = text.strip_prefix(&[byte])?,
                Part::Field(b'y', 2) => year = 1969 + (take_number(&mut text, 2, 2)? + 31) % 100,
                Part::Field(b'y', _) => year = take_number(&mut text, 4, 4)?,
                Part::Field(b'M', 3..) => month = take_name(&mut text, &MONTHS)? + 1,
                Part::Field(b'M', width) => month = take_number(&mut text, least(width), 2)?,
                Part::Field(b'd', width) => day = take_number(&mut text, least(width), 2)?,
                Part::Field(b'H' | b'h', width) => hour = take_number(&mut text, least(width), 2)?,
                Part::Field(b'm', width) => minute = take_number(&mut text, least(width), 2)?,
                Part::Field(b's', width) => second = take_number(&mut text, least(width), 2)?,
                Part::Field(b'S', _) => (fraction, text) = take_fraction(text)?,
                Part::Field(b'a', _) => half_day = Some(take_name(&mut text, &HALF_DAYS)?),
                Part::Field(b'E', _) => _ = take_name(&mut text, &WEEKDAYS)?,
                Part::Field(..) => (*offset.insert(0), text) = take_offset(text)?,
            }
        }
        match half_day {
            Some(half) if hour <= 12 => hour = hour % 12 + 12 * half,
            Some(0) => return None,
            _ => {}
        }
        let midnight = i64::from(days_from_civil(year as i32, month, day)?) * MICROS_PER_DAY;
        let micros = midnight + time_of_day(hour, minute, second)? + fraction.micros - offset.unwrap_or(0);
        text.is_empty().then_some(Moment { micros, nanos: fraction.nanos, is_instant: offset.is_some() })
    }

    /// Writes the moment that lies `micros` after 1970-01-01 00:00.
    pub fn write(&self, out: &mut Vec<u8>, micros: i64) {
        self.write_moment(out, micros.into());
    }

    /// As [`write`](Self::write), with any nanoseconds.
    pub fn write_moment(&self, out: &mut Vec<u8>, Moment { micros, nanos, .. }: Moment) {
        let days = split_micros(micros).0;
        let (year, month, day) = civil_from_days(days);
        let [hour, minute, second, fraction] = clock(micros);
        let name = |name: &'static str, width| if width < 4 { &name.as_bytes()[..3] } else { name.as_bytes() };
        for part in &self.parts {
            match *part {
                Part::Byte(byte) => out.push(byte),
                Part::Field(b'y', 2) => write_year(out, year.rem_euclid(100), 2),
                Part::Field(b'y', width) => write_year(out, year, width),
                Part::Field(b'M', width @ 3..) => out.extend(name(MONTHS[month as usize - 1], width)),
                Part::Field(b'M', width) => write_padded(out, month, width),
                Part::Field(b'd', width) => write_padded(out, day, width),
                Part::Field(b'H', width) => write_padded(out, hour, width),
                Part::Field(b'h', width) => write_padded(out, (hour + 11) % 12 + 1, width),
                Part::Field(b'm', width) => write_padded(out, minute, width),
                Part::Field(b's', width) => write_padded(out, second, width),
                Part::Field(b'S', width) => {
                    let known = width.min(9);
                    write_padded(out, (fraction * 1000 + u32::from(nanos)) / 10_u32.pow(9 - known as u32), known);
                    write_zeros(out, width - known);
                }
                Part::Field(b'a', _) => out.extend(HALF_DAYS[hour as usize / 12].as_bytes()),
                Part::Field(b'E', width) => out.extend(name(WEEKDAYS[weekday(days) as usize], width)),
                Part::Field(..) => out.push(b'Z'),
            }
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

#[inline]
fn take_number(text: &mut &[u8], least: usize, most: usize) -> Option<u32> {
    let len = text.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
    parse_digits(text.split_off(..len)?).filter(|_| len >= least).map(|number| number as u32)
}

/// The index of the name, or of its first three letters, with which `text` starts in any case.
fn take_name(text: &mut &[u8], names: &[&str]) -> Option<u32> {
    (0..).zip(names).find_map(|(index, name)| {
        let starts_with =
            |len: &usize| text.get(..*len).is_some_and(|s| s.eq_ignore_ascii_case(&name.as_bytes()[..*len]));
        let len = [name.len(), name.len().min(3)].into_iter().find(starts_with)?;
        text.split_off(..len).map(|_| index)
    })
}
