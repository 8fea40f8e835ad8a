//! One JSON value as a cell.

use std::borrow::Cow;

use cursorx_expr::spelling;
use serde::de::{Deserialize, Deserializer, Error as _, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::cell::{Cell, MAX_DEPTH};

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
            let mut members: Vec<(Cow<'_, str>, Cell<'_>)> = Vec::new();
            for (name, member) in serde_json::from_str::<Members<'_>>(text)?.0 {
                if members.iter().any(|(known, _)| *known == name) {
                    return Err(repeated(&name));
                }
                members.push((name, cell(member.get(), depth + 1)?));
            }
            Cell::Record(members)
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

/// A date or a time, if we would spell one exactly so.
fn string(text: Cow<'_, str>) -> Cell<'_> {
    let bytes = text.as_bytes();
    let temporal = match bytes {
        [_, _, _, _, b'-', _, _, b'-', _, _] => spelling::parse_date(bytes).map(Cell::Date),
        [_, _, _, _, b'-', _, _, b'-', _, _, b' ', ..] => spelling::parse_datetime(bytes).map(Cell::DateTime),
        [_, _, b':', _, _, b':', ..] => spelling::parse_time(bytes).map(Cell::Time),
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
