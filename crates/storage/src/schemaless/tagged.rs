//! esProc's values: a tag byte that gives the type and the form, then a big-endian payload.

use std::borrow::Cow;

use bytes::{Buf, TryGetError};
use cursorx_expr::infer::Cell;
use cursorx_expr::types::MAX_DIGITS;

use super::format::MAX_DEPTH;

/// esProc counts days from 2000-01-01.
const DAY_2000: i64 = 10_957;
const SECONDS_PER_DAY: i64 = 86_400;
const MICROS: i64 = 1_000_000;

pub(super) enum Fault {
    /// The bytes end inside a value.
    CutShort,
    Malformed(String),
}

impl From<TryGetError> for Fault {
    fn from(_: TryGetError) -> Self {
        Self::CutShort
    }
}

fn malformed<T>(problem: impl Into<String>) -> Result<T, Fault> {
    Err(Fault::Malformed(problem.into()))
}

/// The bytes that are left to read.
pub(super) struct Tagged<'a>(pub &'a [u8]);

impl<'a> Tagged<'a> {
    pub fn value(&mut self) -> Result<Cell<'a>, Fault> {
        self.nested(0)
    }

    /// Passes over a value, and decodes it only if its tag does not give its length.
    pub fn skip(&mut self) -> Result<(), Fault> {
        let len = match *self.0.first().ok_or(Fault::CutShort)? {
            0x00..=0x05 | 0x80..=0x8F | 0xA0..=0xAF => 0,
            0x90..=0x9F => 1,
            0x10 | 0x12 | 0x15 | 0x30 | 0x32 | 0x33 => 2,
            0x11 | 0x13 | 0x16 | 0x31 | 0x34 | 0x35 | 0x37 => 4,
            0x14 | 0x17 | 0x36 | 0x39 => 8,
            tag @ 0xB1..=0xBF => tag & 0x0F,
            tag @ 0xC0..=0xFF => tag & 0x1F,
            _ => return self.value().map(drop),
        };
        self.take(1 + usize::from(len)).map(drop)
    }

    /// A count, and so many names. An empty one is called after its position.
    pub fn names(&mut self) -> Result<Vec<Cow<'a, str>>, Fault> {
        let mut names = Vec::new();
        for position in 1..=self.count()? {
            names.push(match self.nested(MAX_DEPTH)? {
                Cell::Text(name) if !name.is_empty() => name,
                Cell::Text(_) | Cell::Null => format!("_{position}").into(),
                _ => return malformed("a field's name is not text"),
            });
        }
        Ok(names)
    }

    fn take(&mut self, len: usize) -> Result<&'a [u8], Fault> {
        self.0.split_off(..len).ok_or(Fault::CutShort)
    }

    fn unsigned(&mut self, len: usize) -> Result<i64, Fault> {
        Ok(self.0.try_get_uint(len)? as i64)
    }

    fn signed_count(&mut self) -> Result<i64, Fault> {
        match self.0.first() {
            Some(0x10 | 0x11 | 0x80..=0x9F) => {
                self.value().map(|count| if let Cell::Int(count) = count { count } else { 0 })
            }
            Some(_) => malformed("a count is not an integer"),
            None => Err(Fault::CutShort),
        }
    }

    fn count(&mut self) -> Result<usize, Fault> {
        usize::try_from(self.signed_count()?).or_else(|_| malformed("a count is negative"))
    }

    fn nested(&mut self, depth: usize) -> Result<Cell<'a>, Fault> {
        let tag = self.0.try_get_u8()?;
        let low = usize::from(tag & 0x0F);
        Ok(match tag {
            0x00 => Cell::Null,
            0x01 | 0x02 => Cell::Bool(tag == 0x01),
            0x03 => Cell::Int(0),
            0x04 => Cell::Float(0.0),
            0x05 => Cell::Decimal(0, 0),
            0x10 | 0x12 => Cell::Int(self.unsigned(2)?),
            0x11 | 0x13 => Cell::Int(self.0.try_get_i32()?.into()),
            0x14 => Cell::Int(self.0.try_get_i64()?),
            0x15 => short_float(self.unsigned(2)?, 14),
            0x16 => short_float(self.unsigned(4)?, 30),
            0x17 => Cell::Float(self.0.try_get_f64()?),
            0x20 => {
                let (scale, len) = (self.0.try_get_u8()?, self.0.try_get_u8()?);
                decimal(self.take(len.into())?, scale)
            }
            0x21 => self.count().and_then(|len| text(self.take(len)?))?,
            0x22 | 0x23 | 0x25 | 0x27 if depth == MAX_DEPTH => return malformed("a value is nested too deeply"),
            0x22 => Cell::List((0..self.count()?).map(|_| self.nested(depth + 1)).collect::<Result<_, _>>()?),
            0x23 => match (self.names()?, self.count()?) {
                (names, 1..) if names.is_empty() => return malformed("a table has rows but no fields"),
                (names, rows) => Cell::List((0..rows).map(|_| self.record(&names, depth)).collect::<Result<_, _>>()?),
            },
            0x24 => match usize::try_from(self.signed_count()?) {
                Ok(len) => Cell::Bytes(self.take(len)?),
                Err(_) => Cell::Null,
            },
            0x25 => self.record(&["sum".into(), "count".into()], depth)?,
            0x27 => self.names().and_then(|names| self.record(&names, depth))?,
            0x30 => Cell::Date((DAY_2000 + self.unsigned(2)?) as i32),
            0x38 => Cell::Date((DAY_2000 + self.unsigned(3)?) as i32),
            0x31 => nearest_day(DAY_2000 * SECONDS_PER_DAY - self.unsigned(4)?)?,
            0x39 => nearest_day(self.0.try_get_i64()? / 1000)?,
            0x32 => Cell::Time(self.unsigned(2)? * MICROS),
            0x33 => Cell::Time((0x1_0000 + self.unsigned(2)?) * MICROS),
            0x37 => Cell::Time(i64::from(self.0.try_get_i32()?) * 1000),
            0x34 => Cell::DateTime(self.unsigned(4)? * MICROS),
            0x35 => Cell::DateTime(-self.unsigned(4)? * MICROS),
            0x36 => self
                .0
                .try_get_i64()?
                .checked_mul(1000)
                .map_or_else(|| malformed("a datetime is out of range"), |micros| Ok(Cell::DateTime(micros)))?,
            0x40..=0x4F => Cell::Bytes(self.take(if low == 0 { 16 } else { low })?),
            0x80..=0x8F => Cell::Int(low as i64),
            0x90..=0x9F => Cell::Int((low as i64) << 8 | self.unsigned(1)?),
            0xA0..=0xAF => Cell::Text("0123456789ABCDEF"[low..=low].into()),
            0xB1..=0xBF => packed_digits(self.take(low)?)?,
            0xC0..=0xFF => text(self.take(usize::from(tag & 0x1F))?)?,
            _ => return malformed(format!("a value has the unknown tag {tag:#04x}")),
        })
    }

    fn record(&mut self, names: &[Cow<'a, str>], depth: usize) -> Result<Cell<'a>, Fault> {
        names.iter().map(|name| Ok((name.clone(), self.nested(depth + 1)?))).collect::<Result<_, _>>().map(Cell::Record)
    }
}

/// A whole number of so many `bits`, under two bits that scale it.
fn short_float(word: i64, bits: u32) -> Cell<'static> {
    let whole = (word & ((1 << bits) - 1)) as f64;
    Cell::Float([whole, whole / 100.0, whole / 10_000.0, whole * 100.0][(word >> bits) as usize])
}

/// A date is stored as the writer's local midnight, which is within half a day of midnight in UTC.
fn nearest_day(seconds: i64) -> Result<Cell<'static>, Fault> {
    let days = (seconds + SECONDS_PER_DAY / 2).div_euclid(SECONDS_PER_DAY);
    i32::try_from(days).map(Cell::Date).or_else(|_| malformed("a date is out of range"))
}

/// From a two's complement integer of any length. One that our decimals cannot hold is kept as text.
fn decimal(bytes: &[u8], scale: u8) -> Cell<'static> {
    let is_negative = bytes.first().is_some_and(|first| first & 0x80 != 0);
    let small = bytes
        .iter()
        .try_fold(-i128::from(is_negative), |digits, &byte| Some(digits.checked_mul(256)? + i128::from(byte)));
    if let Some(digits) =
        small.filter(|digits| digits.unsigned_abs() < 10u128.pow(MAX_DIGITS as u32) && scale <= MAX_DIGITS as u8)
    {
        return Cell::Decimal(digits, scale as i8);
    }
    // Decimal digits, least first. A negative number is its inverted bytes plus one.
    let mut digits = vec![0; usize::from(scale) + 1];
    let steps = bytes.iter().map(|&byte| (256, u32::from(if is_negative { !byte } else { byte })));
    for (factor, mut carry) in steps.chain([(1, is_negative.into())]) {
        for digit in &mut digits {
            (*digit, carry) = ((*digit * factor + carry) % 10, (*digit * factor + carry) / 10);
        }
        while carry > 0 {
            digits.push(carry % 10);
            carry /= 10;
        }
    }
    let mut text: String = digits.iter().rev().filter_map(|&digit| char::from_digit(digit, 10)).collect();
    if scale > 0 {
        text.insert(text.len() - usize::from(scale), '.');
    }
    Cell::Text(format!("{}{text}", if is_negative { "-" } else { "" }).into())
}

fn packed_digits(bytes: &[u8]) -> Result<Cell<'static>, Fault> {
    let mut nibbles: Vec<_> = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0x0F]).collect();
    nibbles.pop_if(|filler| *filler > 9);
    let digits = nibbles.into_iter().map(|nibble| char::from_digit(nibble.into(), 10)).collect::<Option<String>>();
    digits.map_or_else(|| malformed("packed digits are damaged"), |digits| Ok(Cell::Text(digits.into())))
}

/// Java's modified UTF-8: each UTF-16 unit is encoded alone, and zero in two bytes.
fn text(mut bytes: &[u8]) -> Result<Cell<'_>, Fault> {
    if let Ok(text) = str::from_utf8(bytes) {
        return Ok(Cell::Text(text.into()));
    }
    let (mut units, tail) = (Vec::new(), |byte: &u8| u16::from(byte & 0x3F));
    while !bytes.is_empty() {
        let (unit, rest) = match bytes {
            [only @ 0x00..=0x7F, rest @ ..] => (u16::from(*only), rest),
            [first @ 0xC0..=0xDF, last @ 0x80..=0xBF, rest @ ..] => (u16::from(first & 0x1F) << 6 | tail(last), rest),
            [first @ 0xE0..=0xEF, middle @ 0x80..=0xBF, last @ 0x80..=0xBF, rest @ ..] => {
                (u16::from(first & 0x0F) << 12 | tail(middle) << 6 | tail(last), rest)
            }
            _ => return malformed("a text is damaged"),
        };
        units.push(unit);
        bytes = rest;
    }
    String::from_utf16(&units)
        .map(|text| Cell::Text(text.into()))
        .or_else(|_| malformed("a text holds half of a surrogate pair"))
}
