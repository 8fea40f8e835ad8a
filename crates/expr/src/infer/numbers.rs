//! Numbers in text: short ones eight bytes at once, and the rules under which a guess changes no value.

use crate::spelling;

pub const ONES: u64 = 0x0101_0101_0101_0101;
pub const ZEROS: u64 = ONES * b'0' as u64;

const POWERS: [u64; 19] = {
    let (mut powers, mut at) = ([1; 19], 1);
    while at < powers.len() {
        powers[at] = 10 * powers[at - 1];
        at += 1;
    }
    powers
};
const FLOAT_POWERS: [f64; 9] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8];

/// Every decimal of this many digits is the shortest spelling of its float.
const SAFE_DIGITS: usize = 15;

/// Up to this many places, a long number is an amount, whose every digit must print again.
const AMOUNT_PLACES: usize = 6;

#[inline(always)]
fn word(text: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(*text[at..].first_chunk().expect("the text is padded"))
}

/// The value of the first `len` bytes of `word`, from 1 to 8, if they are all digits.
#[inline(always)]
fn eight_digits(word: u64, len: usize) -> Option<u64> {
    let digits = (word ^ ZEROS) << (64 - 8 * len);
    are_digits(digits).then(|| value_of(digits))
}

/// How many bytes of `word` come before its first `point`.
#[inline(always)]
fn whole_digits(word: u64, point: u8) -> usize {
    let marked = word ^ (ONES * u64::from(point));
    (marked.wrapping_sub(ONES) & !marked & (ONES * 0x80)).trailing_zeros() as usize / 8
}

/// The digits and places of a number with up to 7 digits before a `point`, if it has one, and up to 8 after it.
#[inline(always)]
fn short_decimal(text: &[u8], len: usize, point: u8) -> Option<(i64, usize, bool)> {
    let sign = usize::from(text[0] == b'-');
    let (first, len) = (word(text, sign), len.wrapping_sub(sign));
    let whole = whole_digits(first, point).min(len);
    if (whole == 0) | ((first as u8 == b'0') & (whole > 1)) {
        return None;
    }
    let places = len.saturating_sub(whole + 1);
    let digits = if len <= 8 {
        let before = u64::MAX >> (64 - 8 * whole);
        eight_digits(first & before | first >> 8 & !before, whole + places)?
    } else if whole < 8 && (1..=8).contains(&places) {
        eight_digits(first, whole)? * POWERS[places] + eight_digits(word(text, sign + whole + 1), places)?
    } else {
        return None;
    };
    Some((digits as i64, places, sign == 1))
}

/// Such a number as a float. Both parts of the division are exact, so it is correctly rounded.
#[inline(always)]
pub fn short_float(text: &[u8], len: usize, point: u8) -> Option<f64> {
    let (digits, places, is_negative) = short_decimal(text, len, point)?;
    Some(f64::from_bits((digits as f64 / FLOAT_POWERS[places]).to_bits() | u64::from(is_negative) << 63))
}

/// Such a number with exactly `scale` places.
#[inline(always)]
pub fn short_scaled(text: &[u8], len: usize, point: u8, scale: usize) -> Option<i128> {
    let (digits, places, is_negative) = short_decimal(text, len, point)?;
    Some(i128::from(if is_negative { -digits } else { digits }) * i128::from(*POWERS.get(scale.checked_sub(places)?)?))
}

/// A float with a `point` and up to 19 digits, as programs print them, if it rounds to those digits.
#[inline(always)]
pub fn long_float(text: &[u8], len: usize, point: u8) -> Option<f64> {
    let sign = usize::from(text[0] == b'-');
    let whole = whole_digits(word(text, sign), point);
    let (mut at, places) = (sign + whole + 1, len.checked_sub(sign + whole + 1)?);
    if !(1..8).contains(&whole) || text[sign] == b'0' && whole > 1 || whole + places > 19 || places <= AMOUNT_PLACES {
        return None;
    }
    let mut digits = eight_digits(word(text, sign), whole)?;
    while at < len {
        let count = (len - at).min(8);
        digits = digits * POWERS[count] + eight_digits(word(text, at), count)?;
        at += count;
    }
    let value = nearest_float(digits, places)?;
    rounds_to(value, digits, places).then_some(if sign == 1 { -value } else { value })
}

/// The float nearest to `digits / 10^places`. One division comes within a step of it, and exact arithmetic tells which way.
#[inline(always)]
fn nearest_float(digits: u64, places: usize) -> Option<f64> {
    let power = POWERS[places];
    let estimate = digits as f64 / power as f64;
    let (significand, shift) = split_float(estimate).filter(|(significand, _)| (significand + 2) % (1 << 52) > 4)?;
    let twice_the_error = 2 * (significand * u128::from(power)).wrapping_sub(u128::from(digits) << shift) as i128;
    let (size, power) = (twice_the_error.unsigned_abs(), u128::from(power));
    let step = if size > power { -twice_the_error.signum() as i64 } else { 0 };
    (size != power && size < 3 * power).then(|| f64::from_bits(estimate.to_bits().wrapping_add_signed(step)))
}

/// A positive float as `significand / 2^shift`, if that shift is from 1 to 63.
#[inline(always)]
fn split_float(value: f64) -> Option<(u128, u32)> {
    let (bits, shift) = (value.to_bits(), 1075u32.wrapping_sub((value.to_bits() >> 52) as u32));
    (1..=63).contains(&shift).then_some((u128::from(bits & ((1 << 52) - 1) | 1 << 52), shift))
}

/// Whether `value`, rounded to `places`, has these `digits`. False also where 128 bits cannot tell.
#[inline(always)]
fn rounds_to(value: f64, digits: u64, places: usize) -> bool {
    let is_within_half = |(significand, shift): (u128, u32)| {
        (significand * u128::from(POWERS[places])).abs_diff(u128::from(digits) << shift) <= 1 << (shift - 1)
    };
    split_float(value).is_some_and(is_within_half)
}

/// Whether each byte of `digits` is below ten.
#[inline(always)]
pub fn are_digits(digits: u64) -> bool {
    (digits.wrapping_add(ONES * 0x76) | digits) & (ONES * 0x80) == 0
}

/// The number whose eight digits are the bytes of `digits`, the lowest byte first.
#[inline(always)]
pub fn value_of(digits: u64) -> u64 {
    let pairs = (digits.wrapping_mul(10).wrapping_add(digits >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs.wrapping_mul(100).wrapping_add(pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
    (fours & 0xFFFF) * 10_000 + (fours >> 32)
}

/// Whether `text` is spelled as numbers are and codes are not: `007` and `12E4` would lose something.
pub fn is_plain_number(text: &[u8]) -> bool {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    match unsigned {
        [b'0', b'0'..=b'9', ..] => false,
        [b'+', rest @ ..] => is_plain_number(rest),
        _ => {
            unsigned.iter().find(|byte| !byte.is_ascii_digit()) != Some(&b'E')
                || unsigned.iter().any(|byte| b"+-".contains(byte))
        }
    }
}

/// The float that `text` spells, if it has all the digits that `text` has.
pub fn lossless_float(text: &[u8]) -> Option<f64> {
    let mut padded = [0; 32];
    if let Some(start) = padded.get_mut(..text.len()).filter(|_| (SAFE_DIGITS + 1..24).contains(&text.len())) {
        start.copy_from_slice(text);
        if let Some(value) = long_float(&padded, text.len(), b'.') {
            return Some(value);
        }
    }
    let value = spelling::parse_float(text)?;
    if text.len() <= SAFE_DIGITS && value.is_normal() || !value.is_finite() {
        return Some(value);
    }
    let mantissa = &text[..memchr::memchr2(b'e', b'E', text).unwrap_or(text.len())];
    let places = memchr::memchr(b'.', mantissa).map_or(0, |point| mantissa.len() - point - 1);
    let significant = |text: &[u8]| {
        let digits: Vec<u8> =
            text.iter().take_while(|byte| !b"eE".contains(byte)).copied().filter(u8::is_ascii_digit).collect();
        String::from_utf8_lossy(&digits).trim_matches('0').to_owned()
    };
    let (digits, mut shortest) = (significant(mantissa), Vec::new());
    spelling::write_float(&mut shortest, value);
    // Programs print floats to 17 digits and more, which is no more than the float holds.
    let printed = || format!("{value:.*e}", digits.len().saturating_sub(1));
    (digits == significant(&shortest)
        || places > AMOUNT_PLACES && digits.len() < 64 && digits == significant(printed().as_bytes()))
    .then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_numbers_agree_with_the_standard_library() {
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..100_000 {
            let len = random.usize(..19);
            let text: String = (0..len)
                .map(|_| {
                    char::from(*random.choice(b"01234567890123456789012345678901234567890123456789..-e ").unwrap())
                })
                .collect();
            let padded = format!("{text},9.87654321098765432109876543210");
            if let Some(value) = short_float(padded.as_bytes(), len, b'.') {
                assert_eq!(text.parse::<f64>().map(f64::to_bits), Ok(value.to_bits()), "{text}");
                accepted += 1;
            }
        }
        assert!(accepted > 20_000);
    }

    #[test]
    fn long_floats_are_correctly_rounded_and_lose_no_digit() {
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(3), 0);
        for round in 0..100_000 {
            let value = (random.f64() - 0.5) * 10f64.powi(random.i32(-2..7));
            let text = if round % 2 == 0 {
                value.to_string()
            } else {
                format!("{}.{}", value as i64, random.u64(..) >> random.u32(..40))
            };
            if let Some(found) = long_float(format!("{text},987654321").as_bytes(), text.len(), b'.') {
                assert_eq!(Ok(found), text.parse(), "{text}");
                assert_eq!(format!("{found:.*}", text.len() - text.find('.').unwrap() - 1), text);
                accepted += 1;
            }
        }
        assert!(accepted > 50_000);
    }

    #[test]
    fn a_float_is_guessed_only_if_it_keeps_every_digit() {
        for kept in [
            "0.1",
            "2486.791900433569",
            "110.58901818553737",
            "0.10000000000000001",
            "1.000000000000000056e-01",
            "1e-320",
            "0.000",
        ] {
            assert_eq!(lossless_float(kept.as_bytes()), kept.parse().ok(), "{kept}");
        }
        for changed in ["9007199254740993", "90071992547409.91", "0.12345678901234567890", "1e-999", "1e999"] {
            assert_eq!(lossless_float(changed.as_bytes()), None, "{changed}");
        }
    }
}
