//! Numbers as spreadsheets format them.

use super::numbers::is_plain_number;

/// Besides the mark that is not the decimal one: a space, the no-break spaces, and apostrophes.
const GROUP_MARKS: [&str; 5] = [" ", "\u{A0}", "\u{202F}", "'", "’"];

const UNITS: [char; 7] = ['$', '€', '£', '¥', '₹', '%', '‰'];

/// What a spreadsheet shows where a number should be.
const PLACEHOLDERS: [&str; 8] = ["", "-", "–", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"];

/// `text` without the marks between its thousands, if it has any and each is in its place.
pub(super) fn ungrouped(text: &[u8], point: u8) -> Option<Vec<u8>> {
    let digits = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let sign = usize::from(text.starts_with(b"-"));
    let (lead, mut rest) = text.split_at(sign + digits(&text[sign..]));
    let other = if point == b'.' { "," } else { "." };
    let mark = GROUP_MARKS.into_iter().chain([other]).find(|mark| rest.starts_with(mark.as_bytes()))?;
    let mut number = matches!(lead[sign..], [b'1'..=b'9', ..] if lead.len() <= sign + 3).then(|| lead.to_vec())?;
    while let Some(group) = rest.strip_prefix(mark.as_bytes()) {
        rest = (digits(group) == 3).then(|| &group[3..])?;
        number.extend_from_slice(&group[..3]);
    }
    number.extend_from_slice(rest);
    rest.split_first()
        .is_none_or(|(&first, fraction)| first == point && digits(fraction) == fraction.len())
        .then_some(number)
}

/// How a value looks to someone who expects a quantity.
#[derive(PartialEq)]
pub(super) enum Look {
    Plain,
    /// With a unit, thousands marks, a decimal comma, or brackets for its sign.
    Formatted,
    Placeholder,
    Other,
}

pub(super) fn look(text: &[u8]) -> Look {
    let Ok(text) = std::str::from_utf8(text) else { return Look::Other };
    let bare =
        text.trim_matches(|letter: char| UNITS.contains(&letter) || letter.is_whitespace() || "()-".contains(letter));
    let is_number = |text: &[u8], point: u8| {
        let mut parts = text.splitn(2, |&byte| byte == point);
        parts.all(|part| !part.is_empty() && part.iter().all(u8::is_ascii_digit)) && is_plain_number(text)
    };
    if PLACEHOLDERS.contains(&bare) {
        Look::Placeholder
    } else if is_number(text.strip_prefix('-').unwrap_or(text).as_bytes(), b'.') {
        Look::Plain
    } else if b".,"
        .iter()
        .any(|&point| is_number(bare.as_bytes(), point) || ungrouped(bare.as_bytes(), point).is_some())
    {
        Look::Formatted
    } else {
        Look::Other
    }
}
