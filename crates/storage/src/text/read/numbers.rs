//! Numbers in text: short ones eight bytes at once, and the rules under which a guess changes no value.

use cursorx_expr::spelling;

const ONES: u64 = 0x0101_0101_0101_0101;
const ZEROS: u64 = ONES * b'0' as u64;

const POWERS: [u64; 9] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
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
    if (digits.wrapping_add(ONES * 0x76) | digits) & (ONES * 0x80) != 0 {
        return None;
    }
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00FF_00FF_00FF_00FF;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_FFFF_0000_FFFF;
    Some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

/// An integer of up to 16 digits without a leading zero. `text` starts at it, and is padded.
#[inline(always)]
pub(super) fn short_int(text: &[u8], len: usize) -> Option<i64> {
    let sign = usize::from(text[0] == b'-');
    let (first, len) = (word(text, sign), len.wrapping_sub(sign));
    if (first as u8 == b'0') & (len + sign != 1) {
        return None;
    }
    let value = match len {
        1..=8 => eight_digits(first, len)?,
        9..=16 => eight_digits(first, len - 8)? * POWERS[8] + eight_digits(word(text, sign + len - 8), 8)?,
        _ => return None,
    } as i64;
    Some(if sign == 1 { -value } else { value })
}

/// The digits and places of a number with up to 7 digits before a `point`, if it has one, and up to 8 after it.
#[inline(always)]
fn short_decimal(text: &[u8], len: usize, point: u8) -> Option<(i64, usize, bool)> {
    let sign = usize::from(text[0] == b'-');
    let (first, len) = (word(text, sign), len.wrapping_sub(sign));
    let marked = first ^ (ONES * u64::from(point));
    let whole = ((marked.wrapping_sub(ONES) & !marked & (ONES * 0x80)).trailing_zeros() as usize / 8).min(len);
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
pub(super) fn short_float(text: &[u8], len: usize, point: u8) -> Option<f64> {
    let (digits, places, is_negative) = short_decimal(text, len, point)?;
    Some(f64::from_bits((digits as f64 / FLOAT_POWERS[places]).to_bits() | u64::from(is_negative) << 63))
}

/// Such a number with exactly `scale` places.
#[inline(always)]
pub(super) fn short_scaled(text: &[u8], len: usize, point: u8, scale: usize) -> Option<i128> {
    let (digits, places, is_negative) = short_decimal(text, len, point)?;
    Some(i128::from(if is_negative { -digits } else { digits }) * i128::from(*POWERS.get(scale.checked_sub(places)?)?))
}

/// Whether `text` is spelled as numbers are and codes are not: `007`, `+4930123` and `12E4` would lose something.
pub(super) fn is_plain_number(text: &[u8]) -> bool {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    match unsigned {
        [b'0', b'0'..=b'9', ..] => false,
        [b'+', rest @ ..] => rest.contains(&b'.') && is_plain_number(rest),
        _ => {
            unsigned.iter().find(|byte| !byte.is_ascii_digit()) != Some(&b'E')
                || unsigned.iter().any(|byte| b"+-".contains(byte))
        }
    }
}

/// The float that `text` spells, if it has all the digits that `text` has.
pub(super) fn lossless_float(text: &[u8]) -> Option<f64> {
    let value = spelling::parse_float(text)?;
    if text.len() <= SAFE_DIGITS && value.is_normal() || !value.is_finite() {
        return Some(value);
    }
    let (mantissa, has_exponent) = memchr::memchr2(b'e', b'E', text).map_or((text, false), |at| (&text[..at], true));
    let places = memchr::memchr(b'.', mantissa).map_or(0, |point| mantissa.len() - point - 1);
    if !has_exponent && places > AMOUNT_PLACES && rounds_to(value, mantissa, places) {
        return Some(value);
    }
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

/// Whether `value`, rounded to `places`, has the digits of `mantissa`. False also where 128 bits cannot tell.
fn rounds_to(value: f64, mantissa: &[u8], places: usize) -> bool {
    let (bits, mut digits) = (value.abs().to_bits(), 0u64);
    let (significand, shift) = (u128::from(bits & ((1 << 52) - 1) | 1 << 52), 1075 - (bits >> 52) as i32);
    if mantissa.len() > 20 || !(1..=63).contains(&shift) {
        return false;
    }
    mantissa.iter().filter(|byte| byte.is_ascii_digit()).for_each(|byte| digits = digits * 10 + u64::from(byte - b'0'));
    (significand * u128::from(10u64.pow(places as u32))).abs_diff(u128::from(digits) << shift) <= 1 << (shift - 1)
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
            if let Some(value) = short_int(padded.as_bytes(), len) {
                assert_eq!(value.to_string(), text);
            }
            if let Some(value) = short_float(padded.as_bytes(), len, b'.') {
                assert_eq!(text.parse::<f64>().map(f64::to_bits), Ok(value.to_bits()), "{text}");
                accepted += 1;
            }
        }
        assert!(accepted > 20_000);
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
