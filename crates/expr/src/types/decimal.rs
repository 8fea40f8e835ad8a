//! Exact arithmetic on one decimal number.

use std::cmp::Ordering;

use arrow::datatypes::i256;

use super::{MAX_DIGITS, decimal};
use crate::spelling::{parse_decimal, parse_float, write_decimal};
use crate::{Error, ErrorKind, Result};

const POWERS_OF_TEN: [i128; MAX_DIGITS as usize + 1] = {
    let mut powers = [1; MAX_DIGITS as usize + 1];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// 10^`exponent`, for an exponent from 0 to 38.
#[inline]
pub(crate) fn power_of_ten(exponent: i8) -> i128 {
    POWERS_OF_TEN[exponent.clamp(0, MAX_DIGITS) as usize]
}

/// The scale of a quotient or a mean of decimals: 16, or the dividend's if that is greater.
pub fn quotient_scale(dividend_scale: i8) -> i8 {
    dividend_scale.max(16)
}

/// The digits of `dividend / divisor` at `scale`, halves away from zero. Each operand is its digits and their scale.
///
/// Fails on a divisor of zero, and if the quotient has more than 38 digits at that scale.
pub fn divide_decimal(dividend: (i128, i8), divisor: (i128, i8), scale: i8) -> Result<i128> {
    if divisor.0 == 0 {
        return Err(ErrorKind::DivisionByZero.into());
    }
    let shift = i32::from(scale) + i32::from(divisor.1) - i32::from(dividend.1);
    let narrow = || {
        let scaled = dividend.0.checked_mul(*POWERS_OF_TEN.get(usize::try_from(shift).ok()?)?)?;
        (scaled != i128::MIN).then(|| Rounding::Nearest.divide(scaled * divisor.0.signum(), divisor.0.saturating_abs()))
    };
    let wide = || {
        let scaled = |digits: i128, shift: i32| {
            let factor = i256::from_i128(10).checked_pow(shift.max(0).unsigned_abs())?;
            i256::from_i128(digits).wrapping_abs().checked_mul(factor)
        };
        let (top, bottom) = (scaled(dividend.0, shift)?, scaled(divisor.0, -shift)?);
        let magnitude = (top.checked_add(bottom >> 1_u8)? / bottom).to_i128()?;
        Some(magnitude * dividend.0.signum() * divisor.0.signum())
    };
    narrow().or_else(wide).filter(|digits| Decimal::fits(*digits)).ok_or_else(|| Error::overflow(&decimal(scale)))
}

/// Where a number goes when it loses digits.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rounding {
    /// Halves go away from zero.
    Nearest,
    Floor,
    Ceiling,
    TowardZero,
}

impl Rounding {
    /// `divisor` must be positive.
    #[inline]
    pub(crate) fn divide(self, dividend: i128, divisor: i128) -> i128 {
        let quotient = dividend / divisor;
        let remainder = dividend - quotient * divisor;
        let moves_outward = match self {
            Self::Nearest => remainder.abs() >= divisor - remainder.abs(),
            Self::Floor => remainder < 0,
            Self::Ceiling => remainder > 0,
            Self::TowardZero => false,
        };
        quotient + if moves_outward { remainder.signum() } else { 0 }
    }
}

/// The number `digits` / 10^`scale`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Decimal {
    pub(crate) digits: i128,
    pub(crate) scale: i8,
}

impl Decimal {
    #[inline]
    pub(crate) fn fits(digits: i128) -> bool {
        digits.unsigned_abs() < power_of_ten(MAX_DIGITS).unsigned_abs()
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        parse_decimal(text.as_bytes()).map(|(digits, scale)| Self { digits, scale })
    }

    /// A whole float exactly, and any other as the shortest digits that read back as it: 2.675 is 2.675.
    pub(crate) fn from_float(value: f64) -> Option<Self> {
        if f64::from(value as i32) == value || value.abs() >= 2f64.powi(52) {
            return Some(Self { digits: value as i128, scale: 0 }).filter(|whole| Self::fits(whole.digits));
        }
        let shortest = Self::parse(zmij::Buffer::new().format(value))?;
        let is_whole = shortest.scale == 1 && shortest.digits % 10 == 0;
        Some(if is_whole { Self { digits: shortest.digits / 10, scale: 0 } } else { shortest })
    }

    /// [`from_float`](Self::from_float), but a tiny value loses its digits beyond the greatest scale.
    pub(crate) fn nearest_to_float(value: f64) -> Option<Self> {
        Self::from_float(value).or_else(|| Self::parse(&format!("{value:.38}")))
    }

    /// The nearest float.
    #[inline]
    pub(crate) fn to_float(self) -> f64 {
        // Up to these bounds both operands are exact, so the one rounding is that of the division.
        const EXACT_POWERS: [f64; 19] =
            [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18];
        match EXACT_POWERS.get(self.scale as usize) {
            Some(power) if self.digits.unsigned_abs() <= 1 << 53 => self.digits as i64 as f64 / power,
            _ => {
                let mut text = Vec::new();
                write_decimal(&mut text, self.digits, self.scale);
                parse_float(&text).unwrap_or(f64::NAN)
            }
        }
    }

    /// The digits at `scale`, if they fit.
    #[inline]
    pub(crate) fn rounded(self, scale: i8, rounding: Rounding) -> Option<i128> {
        if scale >= self.scale {
            self.digits.checked_mul(power_of_ten(scale.saturating_sub(self.scale))).filter(|digits| Self::fits(*digits))
        } else {
            Some(rounding.divide(self.digits, power_of_ten(self.scale.saturating_sub(scale))))
        }
    }

    /// The digits at `scale`, if they fit and none is lost.
    #[inline]
    pub(crate) fn exactly(self, scale: i8) -> Option<i128> {
        let is_exact = scale >= self.scale || self.digits % power_of_ten(self.scale.saturating_sub(scale)) == 0;
        self.rounded(scale, Rounding::TowardZero).filter(|_| is_exact)
    }

    #[inline]
    pub(crate) fn compare(self, other: Self) -> Ordering {
        // Only one side is scaled up, and if it saturates it is beyond every decimal.
        let aligned = |x: Self, to: Self| x.digits.saturating_mul(power_of_ten(to.scale - x.scale));
        aligned(self, other).cmp(&aligned(other, self))
    }

    /// Compares with a float as [`from_float`](Self::from_float) reads it; NaN is above all numbers.
    #[inline]
    pub(crate) fn compare_float(self, other: f64) -> Ordering {
        match self.to_float().partial_cmp(&other) {
            Some(Ordering::Equal) => Self::nearest_to_float(other).map_or(Ordering::Equal, |other| self.compare(other)),
            order => order.unwrap_or(Ordering::Less),
        }
    }
}
