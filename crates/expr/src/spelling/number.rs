//! Numbers and booleans.

use crate::types::{Decimal, MAX_DIGITS, power_of_ten};

/// Any run of this many digits fits an `i64`.
const SAFE_DIGITS: usize = 18;

/// Digits after an optional sign. Leading zeros are accepted.
#[inline]
pub fn parse_int(text: &[u8]) -> Option<i64> {
    let (is_negative, digits) = split_sign(text);
    if digits.len() > SAFE_DIGITS {
        return str::from_utf8(text).ok()?.parse().ok();
    }
    let magnitude = parse_digits(digits)? as i64;
    Some(if is_negative { -magnitude } else { magnitude })
}

/// A number with optional point and exponent that is within range, or `NaN`, `nan`, `Infinity` or `inf`.
#[inline]
pub fn parse_float(text: &[u8]) -> Option<f64> {
    let value: f64 = fast_float2::parse(text).ok()?;
    (value.is_finite() || matches!(split_sign(text).1, b"NaN" | b"nan" | b"Infinity" | b"inf")).then_some(value)
}

/// The digits and the scale as written: `1.50` is `(150, 2)` and `15e2` is `(1500, 0)`. Neither may pass 38 digits.
#[inline]
pub fn parse_decimal(text: &[u8]) -> Option<(i128, i8)> {
    let (is_negative, text) = split_sign(text);
    let mut short = 0_u64;
    let mut point = None;
    let mut len = 0;
    for &byte in text {
        match byte {
            b'0'..=b'9' => short = short.wrapping_mul(10).wrapping_add((byte - b'0').into()),
            b'.' if point.is_none() => point = Some(len),
            _ => break,
        }
        len += 1;
    }
    let mut digits = match len - usize::from(point.is_some()) {
        0 => return None,
        1..=SAFE_DIGITS => short.into(),
        _ => (text[..len].iter().filter(|byte| **byte != b'.'))
            .try_fold(0_i128, |sum, byte| sum.checked_mul(10)?.checked_add((byte - b'0').into()))?,
    };
    let mut scale = point.map_or(0, |point| len - point - 1) as i64;
    match &text[len..] {
        [] => {}
        [b'e' | b'E', exponent @ ..] => scale = scale.checked_sub(parse_int(exponent)?)?,
        _ => return None,
    }
    let scale = i8::try_from(scale).ok().filter(|scale| (-MAX_DIGITS..=MAX_DIGITS).contains(scale))?;
    if scale < 0 {
        digits = digits.checked_mul(power_of_ten(-scale))?;
    }
    Decimal::fits(digits).then_some((if is_negative { -digits } else { digits }, scale.max(0)))
}

/// `true` or `false`, in any case.
#[inline]
pub fn parse_bool(text: &[u8]) -> Option<bool> {
    if text.eq_ignore_ascii_case(b"true") { Some(true) } else { text.eq_ignore_ascii_case(b"false").then_some(false) }
}

/// Writes an integer.
#[inline(always)]
pub fn write_int(out: &mut Vec<u8>, value: i64) {
    const EIGHT: u64 = 100_000_000;
    if value < 0 {
        out.push(b'-');
    }
    match value.unsigned_abs() {
        short @ ..EIGHT => write_leading(out, short),
        long @ ..10_000_000_000_000_000 => {
            write_leading(out, long / EIGHT);
            out.extend_from_slice(&(eight_digits(long % EIGHT) | ZEROS).to_le_bytes());
        }
        longest => out.extend_from_slice(itoa::Buffer::new().format(longest).as_bytes()),
    }
}

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// The eight digits of `value`, one in each byte with the first lowest, found by halving all parts at once.
#[inline]
fn eight_digits(value: u64) -> u64 {
    let fours = (value / 10_000) | (value % 10_000) << 32;
    let hundreds = (fours * 5243) >> 19 & 0x0000_007F_0000_007F;
    let pairs = hundreds | (fours - 100 * hundreds) << 16;
    let tens = (pairs * 103) >> 10 & 0x000F_000F_000F_000F;
    tens | (pairs - 10 * tens) << 8
}

/// Writes up to eight digits with one store and no branch on their number.
#[inline]
fn write_leading(out: &mut Vec<u8>, value: u64) {
    let digits = eight_digits(value);
    let zeros = (digits | 1 << 56).trailing_zeros() / 8;
    out.extend_from_slice(&((digits | ZEROS) >> (8 * zeros)).to_le_bytes());
    out.truncate(out.len() - zeros as usize);
}

/// Writes the shortest text that reads back as `value`: `12000.0`, `0.1`, `NaN`, `-Infinity`.
#[inline(always)]
pub fn write_float(out: &mut Vec<u8>, value: f64) {
    // No two decimals of at most 15 digits share a float, so if the cents read back, they are the shortest spelling.
    let cents = (value.abs() * 100.0 + 0.5) as i64;
    if cents < 1_000_000_000_000_000 && cents as f64 / 100.0 == value.abs() {
        if value.is_sign_negative() {
            out.push(b'-');
        }
        write_int(out, cents / 100);
        let [tenths, hundredths] = two_digits((cents % 100) as u32);
        out.extend_from_slice(&[b'.', tenths, hundredths]);
        out.truncate(out.len() - usize::from(hundredths == b'0'));
    } else if value.is_infinite() {
        out.extend_from_slice(if value > 0.0 { b"Infinity" } else { b"-Infinity" });
    } else {
        out.extend_from_slice(zmij::Buffer::new().format(value).as_bytes());
    }
}

/// Writes the fewest digits that read back as this 32-bit float.
pub(crate) fn write_float32(out: &mut Vec<u8>, value: f32) {
    match value.is_finite() {
        true => out.extend_from_slice(zmij::Buffer::new().format(value).as_bytes()),
        false => write_float(out, value.into()),
    }
}

/// The 64-bit float that is spelled like `value`.
pub(crate) fn shortest_widening(value: f32) -> f64 {
    parse_float(zmij::Buffer::new().format(value).as_bytes()).unwrap_or(value.into())
}

/// Writes `digits` / 10^`scale` with `scale` digits after the point.
#[inline]
pub fn write_decimal(out: &mut Vec<u8>, digits: i128, scale: i8) {
    if digits < 0 {
        out.push(b'-');
    }
    let mut buffer = itoa::Buffer::new();
    let text = match u64::try_from(digits.unsigned_abs()) {
        Ok(short) => buffer.format(short),
        Err(_) => buffer.format(digits.unsigned_abs()),
    };
    let places = usize::from(scale.unsigned_abs());
    if scale <= 0 {
        out.extend_from_slice(text.as_bytes());
        return write_zeros(out, places);
    }
    let (whole, fraction) = text.as_bytes().split_at(text.len().saturating_sub(places));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    out.push(b'.');
    write_zeros(out, places - fraction.len());
    out.extend_from_slice(fraction);
}

/// One to [`SAFE_DIGITS`] digits and nothing else.
#[inline]
pub(super) fn parse_digits(text: &[u8]) -> Option<u64> {
    if text.is_empty() || text.len() > SAFE_DIGITS {
        return None;
    }
    text.iter().try_fold(0, |sum, byte| byte.is_ascii_digit().then(|| sum * 10 + u64::from(byte - b'0')))
}

/// Writes `value` with zeros before it up to `width`.
pub(super) fn write_padded(out: &mut Vec<u8>, value: u32, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let text = buffer.format(value);
    write_zeros(out, width.saturating_sub(text.len()));
    out.extend_from_slice(text.as_bytes());
}

#[inline]
pub(super) fn write_zeros(out: &mut Vec<u8>, count: usize) {
    out.resize(out.len() + count, b'0');
}

/// `value` must be less than 100.
#[inline]
pub(super) fn two_digits(value: u32) -> [u8; 2] {
    [b'0' + (value / 10) as u8, b'0' + (value % 10) as u8]
}

#[inline]
pub(super) fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}
