//! The ways in which a field's text can be read as values.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::datatypes::DataType;
use cursorx_expr::spelling::{self, MICROS_PER_DAY, Pattern};
use cursorx_expr::types;

use super::numbers::{is_plain_number, lossless_float};
use super::quantities::ungrouped;

/// How one field is read.
#[derive(Clone)]
pub(super) enum Reading {
    /// It has no values.
    Null,
    Text,
    Bool,
    Int(Numbers),
    Float(Numbers),
    Decimal(Numbers, i8),
    /// In the standard spelling, or in any of these patterns.
    Date(Option<Patterns>),
    DateTime(Option<Patterns>),
    Time(Option<Patterns>),
}

pub(super) type Patterns = Arc<[Pattern]>;

#[derive(Clone, Copy)]
pub(super) struct Numbers {
    /// `.` or `,`.
    pub point: u8,
    /// Whether a spelling that would lose something is refused, as it is under a guess.
    pub is_strict: bool,
    /// Whether there may be marks between the thousands.
    pub is_grouped: bool,
}

impl Numbers {
    /// `text` with a decimal point, if it is acceptable so far.
    fn standard(self, text: &[u8]) -> Option<Cow<'_, [u8]>> {
        let swap = |&byte: &u8| if byte == b',' { b'.' } else { byte };
        let text = self.is_grouped.then(|| ungrouped(text, self.point)).flatten().map_or(text.into(), Cow::Owned);
        let text = match self.point {
            b'.' => text,
            _ if text.contains(&b'.') => return None,
            _ => text.iter().map(swap).collect(),
        };
        (!self.is_strict || is_plain_number(&text)).then_some(text)
    }

    pub fn int(self, text: &[u8]) -> Option<i64> {
        spelling::parse_int(text).filter(|_| !self.is_strict || is_plain_number(text) && text != b"-0")
    }

    pub fn float(self, text: &[u8]) -> Option<f64> {
        let text = self.standard(text)?;
        if self.is_strict { lossless_float(&text) } else { spelling::parse_float(&text) }
    }

    /// The digits and the scale as written.
    pub fn decimal(self, text: &[u8]) -> Option<(i128, i8)> {
        spelling::parse_decimal(&self.standard(text)?)
    }

    /// The digits at `scale`, if none is lost.
    pub fn scaled(self, text: &[u8], scale: i8) -> Option<i128> {
        let (digits, written) = self.decimal(text)?;
        let factor = 10i128.pow(scale.abs_diff(written).into());
        let digits = if written <= scale {
            digits.checked_mul(factor)?
        } else {
            (digits % factor == 0).then(|| digits / factor)?
        };
        (digits.unsigned_abs() < 10u128.pow(38)).then_some(digits)
    }
}

fn by_pattern(patterns: &Patterns, text: &[u8]) -> Option<i64> {
    patterns.iter().find_map(|pattern| pattern.parse(text))
}

pub(super) fn date(patterns: Option<&Patterns>, text: &[u8]) -> Option<i32> {
    let Some(patterns) = patterns else { return spelling::parse_date(text) };
    by_pattern(patterns, text)
        .filter(|micros| micros % MICROS_PER_DAY == 0)
        .map(|micros| (micros / MICROS_PER_DAY) as i32)
}

pub(super) fn datetime(patterns: Option<&Patterns>, text: &[u8]) -> Option<i64> {
    patterns.map_or_else(|| spelling::parse_datetime(text), |patterns| by_pattern(patterns, text))
}

pub(super) fn time(patterns: Option<&Patterns>, text: &[u8]) -> Option<i64> {
    patterns.map_or_else(
        || spelling::parse_time(text),
        |patterns| by_pattern(patterns, text).map(|micros| micros.rem_euclid(MICROS_PER_DAY)),
    )
}

impl Reading {
    pub fn data_type(&self) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Text => DataType::Utf8,
            Self::Bool => DataType::Boolean,
            Self::Int(_) => DataType::Int64,
            Self::Float(_) => DataType::Float64,
            Self::Decimal(_, scale) => types::decimal(*scale),
            Self::Date(_) => DataType::Date32,
            Self::DateTime(_) => types::DATETIME,
            Self::Time(_) => types::TIME,
        }
    }

    /// Whether it can read `text`, which is not empty and has no spaces around it. A decimal's scale is not looked at.
    pub fn accepts(&self, text: &[u8]) -> bool {
        match self {
            Self::Null => false,
            Self::Text => true,
            Self::Bool => spelling::parse_bool(text).is_some(),
            Self::Int(numbers) => numbers.int(text).is_some(),
            Self::Float(numbers) => numbers.float(text).is_some(),
            Self::Decimal(numbers, _) => numbers.decimal(text).is_some(),
            Self::Date(patterns) => date(patterns.as_ref(), text).is_some(),
            Self::DateTime(patterns) => datetime(patterns.as_ref(), text).is_some(),
            Self::Time(patterns) => time(patterns.as_ref(), text).is_some(),
        }
    }

    /// What a value must be, for messages.
    pub fn describe(&self) -> String {
        match self {
            Self::Null => "empty".into(),
            Self::Text => "text".into(),
            Self::Bool => "true or false".into(),
            Self::Int(_) => "an integer".into(),
            Self::Float(_) => "a float".into(),
            Self::Decimal(_, scale) => format!("a decimal with at most {scale} places"),
            Self::Date(patterns) => format!(
                "a date in the form {}",
                patterns.as_ref().map_or("yyyy-MM-dd".into(), |all| all[0].to_string())
            ),
            Self::DateTime(patterns) => format!(
                "a datetime in the form {}",
                patterns.as_ref().map_or("yyyy-MM-dd HH:mm:ss".into(), |all| all[0].to_string())
            ),
            Self::Time(patterns) => {
                format!("a time in the form {}", patterns.as_ref().map_or("HH:mm:ss".into(), |all| all[0].to_string()))
            }
        }
    }

    pub fn has_decimal_comma(&self) -> bool {
        matches!(self, Self::Float(numbers) | Self::Decimal(numbers, _) if numbers.point == b',')
    }

    /// Whether it reads values as we write them.
    pub fn is_standard(&self) -> bool {
        match self {
            Self::Null | Self::Text | Self::Bool => true,
            Self::Int(numbers) | Self::Float(numbers) | Self::Decimal(numbers, _) => {
                numbers.point == b'.' && !numbers.is_grouped
            }
            Self::Date(patterns) | Self::DateTime(patterns) | Self::Time(patterns) => patterns.is_none(),
        }
    }
}

/// The words that stand for a missing value.
#[derive(Clone)]
pub(super) struct NullWords {
    /// If the caller gave them, they hold in text too.
    pub stated: Option<Arc<[String]>>,
}

impl NullWords {
    pub fn contains(&self, text: &[u8]) -> bool {
        match &self.stated {
            Some(words) => words.iter().any(|word| word.as_bytes() == text),
            None => matches!(text, b"NA" | b"N/A" | b"n/a" | b"#N/A" | b"null" | b"NULL" | b"Null"),
        }
    }
}
