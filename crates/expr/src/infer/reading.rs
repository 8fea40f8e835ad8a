//! The ways in which a field's text can be read as values.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::numbers::{is_plain_number, lossless_float};
use super::quantity::{GROUP_MARKS, PHONE_DIGITS};
use crate::spelling::{self, MICROS_PER_DAY, Moment, Pattern};
use crate::types::{self, TimeForm};

/// How one field is read.
#[derive(Clone)]
pub enum Reading {
    /// It has no values.
    Null,
    Text,
    Bool,
    Int(Numbers),
    Float(Numbers),
    Decimal(Numbers, i8),
    /// In the standard spelling, or in any of these patterns.
    Date(Option<Patterns>),
    DateTime(Option<Patterns>, TimeForm),
    Time(Option<Patterns>, TimeForm),
}

pub type Patterns = Arc<[Pattern]>;

#[derive(Clone, Copy)]
pub struct Numbers {
    /// `.` or `,`.
    pub point: u8,
    /// Whether a spelling that would lose something is refused, as it is under a guess.
    pub is_strict: bool,
    /// Whether there may be marks between the thousands.
    pub is_grouped: bool,
    /// Whether `+4930123` is a number. It is a phone number, unless the field has negative numbers or fractions too.
    pub takes_long_plus: bool,
}

impl Numbers {
    /// Those of a field whose type was declared.
    pub const DECLARED: Self = Self { point: b'.', is_strict: false, is_grouped: false, takes_long_plus: true };

    fn allows(self, text: &[u8]) -> bool {
        !self.is_strict || is_plain_number(text) && (self.takes_long_plus || !has_long_plus(text))
    }

    /// `text` with a decimal point, if it is acceptable so far.
    fn standard(self, text: &[u8]) -> Option<Cow<'_, [u8]>> {
        let swap = |&byte: &u8| if byte == b',' { b'.' } else { byte };
        let text = self.is_grouped.then(|| ungrouped(text, self.point)).flatten().map_or(text.into(), Cow::Owned);
        let text = match self.point {
            b'.' => text,
            _ if text.contains(&b'.') => return None,
            _ => text.iter().map(swap).collect(),
        };
        self.allows(&text).then_some(text)
    }

    pub fn int(self, text: &[u8]) -> Option<i64> {
        spelling::parse_int(text).filter(|_| self.allows(text) && !(self.is_strict && text == b"-0"))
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

/// Whether `text` is a whole number with a plus sign, and long enough to be a phone number.
pub(super) fn has_long_plus(text: &[u8]) -> bool {
    matches!(text, [b'+', digits @ ..] if digits.len() >= PHONE_DIGITS && digits.iter().all(u8::is_ascii_digit))
}

/// `text` without the marks between its thousands, if it has any and each is in its place.
fn ungrouped(text: &[u8], point: u8) -> Option<Vec<u8>> {
    let digits = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let sign = usize::from(text.starts_with(b"-") || text.starts_with(b"+"));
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

fn by_pattern(patterns: &Patterns, text: &[u8]) -> Option<Moment> {
    patterns.iter().find_map(|pattern| pattern.parse_moment(text))
}

pub fn date(patterns: Option<&Patterns>, text: &[u8]) -> Option<i32> {
    let Some(patterns) = patterns else { return spelling::parse_date(text) };
    TimeForm::INSTANT
        .ticks(by_pattern(patterns, text)?)
        .filter(|micros| micros % MICROS_PER_DAY == 0)
        .map(|micros| (micros / MICROS_PER_DAY) as i32)
}

#[inline(always)]
pub fn datetime(patterns: Option<&Patterns>, form: TimeForm, text: &[u8]) -> Option<i64> {
    form.ticks(match patterns {
        Some(patterns) => by_pattern(patterns, text)?,
        None => Moment::parse(text)?,
    })
}

pub fn time(patterns: Option<&Patterns>, form: TimeForm, text: &[u8]) -> Option<i64> {
    let moment = patterns.map_or_else(|| Moment::parse_time(text), |patterns| by_pattern(patterns, text))?;
    form.ticks(Moment { micros: moment.micros.rem_euclid(MICROS_PER_DAY), is_instant: false, ..moment })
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
            Self::DateTime(_, form) => form.datetime(),
            Self::Time(_, form) => form.time(),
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
            Self::DateTime(patterns, form) => datetime(patterns.as_ref(), *form, text).is_some(),
            Self::Time(patterns, form) => time(patterns.as_ref(), *form, text).is_some(),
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
            Self::DateTime(patterns, _) => format!(
                "a datetime in the form {}",
                patterns.as_ref().map_or("yyyy-MM-dd HH:mm:ss".into(), |all| all[0].to_string())
            ),
            Self::Time(patterns, _) => {
                format!("a time in the form {}", patterns.as_ref().map_or("HH:mm:ss".into(), |all| all[0].to_string()))
            }
        }
    }

    pub(super) fn numbers(&self) -> Option<Numbers> {
        if let Self::Int(numbers) | Self::Float(numbers) | Self::Decimal(numbers, _) = self {
            Some(*numbers)
        } else {
            None
        }
    }

    pub(super) fn numbers_mut(&mut self) -> Option<&mut Numbers> {
        if let Self::Int(numbers) | Self::Float(numbers) | Self::Decimal(numbers, _) = self {
            Some(numbers)
        } else {
            None
        }
    }

    /// The mark before the fraction of its numbers, if they may have one.
    pub fn decimal_mark(&self) -> Option<u8> {
        if let Self::Float(numbers) | Self::Decimal(numbers, _) = self { Some(numbers.point) } else { None }
    }

    pub(super) fn first_pattern(&self) -> Option<&Pattern> {
        if let Self::Date(Some(all)) | Self::DateTime(Some(all), _) = self { all.first() } else { None }
    }

    /// Whether a `looser` reading is sure to accept `text` if this one does, and so need not be tried.
    pub(super) fn implies(&self, looser: &Self, text: &[u8]) -> bool {
        let is_year_first = || looser.first_pattern().is_some_and(|pattern| pattern.as_str().starts_with("yyyy-"));
        match (self, looser) {
            (Self::Float(own), Self::Float(other)) | (Self::Decimal(own, _), Self::Decimal(other, _)) => {
                own.point == other.point && other.is_grouped && !own.is_grouped
            }
            (Self::Date(None), _) => is_year_first(),
            (Self::DateTime(None, own), Self::DateTime(None, other)) => {
                own.has_nanos == other.has_nanos && other.is_instant
            }
            (Self::DateTime(None, _), Self::DateTime(..)) => {
                matches!(text, [.., b' ', _, _, b':', _, _, b':', _, _]) && is_year_first()
            }
            _ => false,
        }
    }

    /// Whether it reads values as we write them.
    pub fn is_standard(&self) -> bool {
        match self {
            Self::Null | Self::Text | Self::Bool => true,
            Self::Int(numbers) | Self::Float(numbers) | Self::Decimal(numbers, _) => {
                numbers.point == b'.' && !numbers.is_grouped
            }
            Self::Date(patterns) | Self::DateTime(patterns, _) | Self::Time(patterns, _) => patterns.is_none(),
        }
    }
}

/// The words that stand for a missing value.
#[derive(Clone, Default)]
pub struct NullWords {
    /// If the caller gave them, they hold in text too.
    pub stated: Option<Arc<[String]>>,
}

impl NullWords {
    pub fn contains(&self, text: &[u8]) -> bool {
        match &self.stated {
            Some(words) => words.iter().any(|word| word.as_bytes() == text),
            None => matches!(text, b"NA" | b"N/A" | b"n/a" | b"#N/A" | b"null" | b"NULL" | b"Null" | b"\\N"),
        }
    }
}
