//! Values that bring their own types.

use std::borrow::Cow;

use arrow::array::BinaryArray;

use crate::spelling::{self, Moment};

#[derive(Clone, Debug, Default)]
pub enum Cell<'a> {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// Digits and scale.
    Decimal(i128, i8),
    Text(Cow<'a, str>),
    Date(i32),
    DateTime(i64),
    Time(i64),
    /// An instant, or a datetime in nanoseconds, and the text that it was read from.
    Moment(Moment, Cow<'a, str>),
    /// A time in nanoseconds.
    FineTime(Moment),
    Bytes(&'a [u8]),
    List(Vec<Cell<'a>>),
    Record(Vec<(Cow<'a, str>, Cell<'a>)>),
}

impl Cell<'_> {
    /// The float that is this number, or that is spelled as it.
    pub fn float(&self) -> Option<f64> {
        match *self {
            Self::Float(float) => Some(float),
            Self::Int(int) => (int as f64 as i128 == int.into()).then_some(int as f64),
            Self::Decimal(digits, _) if digits.unsigned_abs() < 10u128.pow(f64::DIGITS) => {
                spelling::parse_float(&self.spelled(false))
            }
            _ => None,
        }
    }

    /// The digits and scale of this number; of a float, as it is spelled.
    pub fn exact(&self) -> Option<(i128, i8)> {
        match *self {
            Self::Int(int) => Some((int.into(), 0)),
            Self::Decimal(digits, scale) => Some((digits, scale)),
            Self::Float(_) => spelling::parse_decimal(&self.spelled(false)),
            _ => None,
        }
    }

    /// As text files spell it, or as JSON does.
    pub fn spelled(&self, as_json: bool) -> Vec<u8> {
        let mut out = Vec::with_capacity(64);
        let quoted = |text: &[u8]| {
            let mut out = Vec::new();
            spelling::write_json_text(&mut out, &String::from_utf8_lossy(text));
            out
        };
        let joined = |open: &[u8], parts: Vec<Vec<u8>>, close: &[u8]| [open, &parts.join(&b','), close].concat();
        match self {
            Self::Null => out.extend(b"null"),
            Self::Bool(flag) => out.extend(flag.to_string().bytes()),
            Self::Int(int) => spelling::write_int(&mut out, *int),
            Self::Float(float) => spelling::write_float(&mut out, *float),
            Self::Decimal(digits, scale) => spelling::write_decimal(&mut out, *digits, *scale),
            Self::List(members) => {
                out = joined(b"[", members.iter().map(|member| member.spelled(true)).collect(), b"]")
            }
            Self::Record(members) => {
                let member = |(name, member): &(Cow<'_, str>, Cell<'_>)| {
                    [quoted(name.as_bytes()), member.spelled(true)].join(&b':')
                };
                out = joined(b"{", members.iter().map(member).collect(), b"}");
            }
            _ if as_json => out = quoted(&self.spelled(false)),
            Self::Text(text) | Self::Moment(_, text) => out.extend(text.bytes()),
            Self::Date(days) => spelling::write_date(&mut out, *days),
            Self::DateTime(micros) => spelling::write_datetime(&mut out, *micros),
            Self::Time(micros) => spelling::write_time(&mut out, *micros),
            Self::FineTime(time) => time.write_time(&mut out),
            Self::Bytes(bytes) => spelling::write_value(&mut out, &BinaryArray::from_vec(vec![bytes]), 0),
        }
        out
    }
}
