//! One JSON value as a cell.

use std::borrow::Cow;

use cursorx_expr::infer::Cell;
use cursorx_expr::spelling::{self, Moment};
use serde::de::{Deserialize, Deserializer, Error as _, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::format::MAX_DEPTH;

/// What Python and JavaScript write although JSON lacks it, and a number that stands in for it past the parser.
const NOT_FINITE: [(&str, &str, f64); 2] = [("NaN", "0.0E+0000", f64::NAN), ("Infinity", "1.0E+0999", f64::INFINITY)];

/// Replaces each `NaN` and `Infinity` outside the strings of `lines` by its stand-in.
pub(super) fn respell_not_finite(lines: &mut Vec<u8>) {
    if NOT_FINITE.iter().all(|(word, ..)| memchr::memmem::find(lines, word.as_bytes()).is_none()) {
        return;
    }
    let mut respelled = Vec::with_capacity(lines.len());
    let mut is_in_string = false;
    let mut rest = &lines[..];
    while let Some(&byte) = rest.first() {
        is_in_string ^= byte == b'"';
        let starts_value = !is_in_string && respelled.last().is_some_and(|last| b":,[- \t".contains(last));
        let found = NOT_FINITE.iter().find(|(word, ..)| starts_value && rest.starts_with(word.as_bytes()));
        let len = found.map_or(rest.len().min(1 + usize::from(byte == b'\\')), |(word, ..)| word.len());
        respelled.extend(found.map_or(&rest[..len], |(_, stand_in, _)| stand_in.as_bytes()));
        rest = &rest[len..];
    }
    *lines = respelled;
}

pub(super) fn repeated(name: &str) -> serde_json::Error {
    serde_json::Error::custom(format!("an object has two members called {name}"))
}

/// `text` is one valid value.
#[inline]
pub(super) fn cell(text: &str, depth: usize) -> serde_json::Result<Cell<'_>> {
    Ok(match text.as_bytes()[0] {
        b'n' => Cell::Null,
        b't' | b'f' => Cell::Bool(text == "true"),
        b'"' => string(unquoted(text)?),
        b'[' | b'{' if depth == MAX_DEPTH => return Err(serde_json::Error::custom("a value is nested too deeply")),
        b'[' => Cell::List(
            serde_json::from_str::<Vec<&RawValue>>(text)?
                .into_iter()
                .map(|member| cell(member.get(), depth + 1))
                .collect::<Result<_, _>>()?,
        ),
        b'{' => {
            let Members(members) = serde_json::from_str(text)?;
            let mut names: Vec<_> = members.iter().map(|(name, _)| name).collect();
            names.sort_unstable();
            if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
                return Err(repeated(pair[0]));
            }
            let cells = members.into_iter().map(|(name, member)| Ok((name, cell(member.get(), depth + 1)?)));
            Cell::Record(cells.collect::<serde_json::Result<_>>()?)
        }
        _ => number(text),
    })
}

fn unquoted(text: &str) -> serde_json::Result<Cow<'_, str>> {
    if text.bytes().fold(false, |any, byte| any | (byte == b'\\')) {
        serde_json::from_str(text).map(Cow::Owned)
    } else {
        Ok(text[1..text.len() - 1].into())
    }
}

/// An instant, however it is spelled; or a date or a time, if we would spell one exactly so.
pub(crate) fn string(text: Cow<'_, str>) -> Cell<'_> {
    let bytes = text.as_bytes();
    let temporal = match bytes {
        [_, _, _, _, b'-', _, _, b'-', _, _] => spelling::parse_date(bytes).map(Cell::Date),
        [_, _, _, _, b'-', _, _, b'-', _, _, between, ..] => match Moment::parse(bytes) {
            Some(moment) if moment.is_instant || moment.nanos != 0 && *between == b' ' => {
                return Cell::Moment(moment, text);
            }
            plain => plain.filter(|_| *between == b' ').map(|moment| Cell::DateTime(moment.micros)),
        },
        [_, _, b':', _, _, b':', ..] => Moment::parse_time(bytes)
            .map(|time| if time.nanos == 0 { Cell::Time(time.micros) } else { Cell::FineTime(time) }),
        _ => None,
    };
    // Whole days and whole seconds have one spelling of their length.
    let is_whole = matches!(bytes, [.., b'-', _, _] if bytes.len() == 10)
        || matches!(bytes, [.., b':', _, _, b':', _, _] if matches!(bytes.len(), 8 | 19));
    temporal.filter(|cell| is_whole || cell.spelled(false) == bytes).unwrap_or(Cell::Text(text))
}

/// The first of integer, float, decimal and text that keeps every digit.
fn number(text: &str) -> Cell<'_> {
    let bytes = text.as_bytes();
    if bytes.len() <= f64::DIGITS as usize && !bytes.iter().any(|byte| byte.eq_ignore_ascii_case(&b'e')) {
        let short = spelling::parse_int(bytes).map(Cell::Int).or_else(|| spelling::parse_float(bytes).map(Cell::Float));
        return short.unwrap_or(Cell::Text(text.into()));
    }
    if let Some((.., float)) = NOT_FINITE.iter().find(|(_, stand_in, _)| text.trim_start_matches('-') == *stand_in) {
        return Cell::Float(if text.starts_with('-') { -float } else { *float });
    }
    let mantissa = text.split(['e', 'E']).next().unwrap_or(text);
    let is_whole = mantissa.len() == text.len() && !text.contains('.');
    let digits = mantissa.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
    let int = || spelling::parse_int(bytes).map(Cell::Int);
    let keeps_digits = |float: &Cell<'_>| {
        // Up to 15 digits always survive. Beyond what a decimal holds, 17 are as many as any float is spelled with.
        digits <= f64::DIGITS as usize
            || spelling::parse_decimal(bytes)
                .map_or(digits <= 17, |exact| Some(trimmed(exact)) == float.exact().map(trimmed))
    };
    let float = || {
        spelling::parse_float(bytes)
            .filter(|float| digits == 0 || float.is_normal())
            .map(Cell::Float)
            .filter(keeps_digits)
    };
    let decimal = || spelling::parse_decimal(bytes).map(|(digits, scale)| Cell::Decimal(digits, scale));
    if is_whole { int() } else { float() }.or_else(decimal).unwrap_or(Cell::Text(text.into()))
}

/// A decimal without the zeros at the end of its fraction.
fn trimmed((mut digits, mut scale): (i128, i8)) -> (i128, i8) {
    while scale > 0 && digits % 10 == 0 {
        (digits, scale) = (digits / 10, scale - 1);
    }
    (digits, scale)
}

/// An object, with its values left unparsed.
pub(super) struct Members<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::with_capacity(16)))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((name, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            self.0.push((unquoted(name.get()).map_err(M::Error::custom)?, value));
        }
        Ok(self)
    }
}
