//! Numbers in a spelling that a pattern describes.

use super::number::{parse_float, split_sign, write_decimal, write_zeros};
use crate::types::{Decimal, MAX_DIGITS, Rounding};
use crate::{Error, Result};

/// A Java-style pattern such as `$#,##0.00` or `0.#%`: `0` is a digit that always shows, and `#` one that may.
pub(crate) struct NumberPattern {
    prefix: String,
    suffix: String,
    group_size: Option<usize>,
    least_whole_digits: usize,
    least_places: usize,
    most_places: usize,
    is_percent: bool,
}

impl NumberPattern {
    pub(crate) fn new(text: &str) -> Result<Self> {
        let is_digit = |c| matches!(c, '#' | '0');
        let is_body = |c| is_digit(c) || matches!(c, ',' | '.');
        let (prefix, rest) = text.split_at(text.find(is_body).unwrap_or(text.len()));
        let (body, suffix) = rest.split_at(rest.find(|c| !is_body(c)).unwrap_or(rest.len()));
        let (whole, fraction) = body.split_once('.').unwrap_or((body, ""));
        let is_fraction_valid = fraction.chars().all(is_digit) && fraction.len() <= MAX_DIGITS as usize - 2;
        if !body.contains(is_digit) || suffix.contains(is_digit) || !is_fraction_valid {
            return Err(Error::pattern(text, "a number's format looks like #,##0.00, with any text around it"));
        }
        Ok(Self {
            prefix: prefix.into(),
            suffix: suffix.into(),
            group_size: whole.rsplit_once(',').map(|(_, group)| group.len()).filter(|size| *size > 0),
            least_whole_digits: whole.matches('0').count(),
            least_places: fraction.matches('0').count(),
            most_places: fraction.len(),
            is_percent: text.contains('%'),
        })
    }

    pub(crate) fn parse(&self, text: &str) -> Option<f64> {
        let (is_negative, text) = split_sign(text.as_bytes());
        let body = text.strip_prefix(self.prefix.as_bytes())?.strip_suffix(self.suffix.as_bytes())?;
        let mut plain = if is_negative { b"-".to_vec() } else { Vec::new() };
        let (whole, fraction) = body.split_at(body.iter().position(|&byte| byte == b'.').unwrap_or(body.len()));
        let is_grouped =
            |size| whole.split(|&byte| byte == b',').skip(1).last().is_none_or(|group| group.len() == size);
        let has_marks = self.group_size.is_some_and(is_grouped);
        plain.extend(whole.iter().filter(|&&byte| byte != b',' || !has_marks).chain(fraction));
        if self.is_percent {
            plain.extend(b"e-2");
        }
        parse_float(&plain)
    }

    /// Rounds halves away from zero.
    pub(crate) fn write(&self, out: &mut Vec<u8>, number: Decimal) {
        let shift = if self.is_percent { 2 } else { 0 };
        let scale = number.scale.min(self.most_places as i8 + shift);
        let digits = number.rounded(scale, Rounding::Nearest).unwrap_or(number.digits);
        let mut plain = Vec::new();
        write_decimal(&mut plain, digits.saturating_abs(), scale - shift);
        let plain = String::from_utf8_lossy(&plain);
        let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
        let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
        let places = fraction.len().max(self.least_places);
        let width = whole.len().max(self.least_whole_digits).max(usize::from(places == 0));

        out.extend((digits < 0).then_some(b'-'));
        out.extend(self.prefix.bytes());
        for (index, digit) in std::iter::repeat_n(b'0', width - whole.len()).chain(whole.bytes()).enumerate() {
            let starts_group = index > 0 && self.group_size.is_some_and(|size| (width - index) % size == 0);
            out.extend(starts_group.then_some(b',').into_iter().chain([digit]));
        }
        out.extend((places > 0).then_some(b'.').into_iter().chain(fraction.bytes()));
        write_zeros(out, places - fraction.len());
        out.extend(self.suffix.bytes());
    }
}
