//! Picking a file's fields, and declaring their types.

use std::fmt::Display;
use std::str::FromStr;

use arrow::datatypes::{DataType, Schema};
use cursorx_core::internal::{Properties, field_index, schema_of};
use cursorx_core::{Error, Result, SortKey};
use cursorx_expr::{Needs, types};

/// A type that a text field can be declared to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FieldType {
    /// Text, as it stands.
    Text,
    /// A 64-bit integer.
    Int,
    /// A 64-bit float.
    Float,
    /// An exact number of up to 38 digits. Its format is the scale, which is otherwise taken from the data.
    Decimal,
    /// A day. Its format is a pattern such as `dd/MM/yyyy`.
    Date,
    /// A day and a time, which is an instant or has nanoseconds if the data does. Its format is a pattern.
    DateTime,
    /// A moment in UTC, as which a value without a zone counts too. Its format is a pattern.
    Instant,
    /// A time of day. Its format is a pattern.
    Time,
    /// `true` or `false`.
    Bool,
}

impl FieldType {
    /// Its Arrow type, which for a decimal has this `scale`.
    pub(crate) fn data_type(self, scale: i8) -> DataType {
        match self {
            Self::Text => DataType::Utf8,
            Self::Int => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Decimal => types::decimal(scale),
            Self::Date => DataType::Date32,
            Self::DateTime => types::DATETIME,
            Self::Instant => types::TimeForm::INSTANT.datetime(),
            Self::Time => types::TIME,
            Self::Bool => DataType::Boolean,
        }
    }
}

impl FromStr for FieldType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "string" => Self::Text,
            "int" | "long" => Self::Int,
            "float" => Self::Float,
            "decimal" => Self::Decimal,
            "date" => Self::Date,
            "datetime" => Self::DateTime,
            "instant" => Self::Instant,
            "time" => Self::Time,
            "bool" => Self::Bool,
            _ => {
                return Err(Error::usage(format!(
                    "unknown type {name}: the types are string, int, long, float, decimal, date, datetime, instant, time and bool"
                )));
            }
        })
    }
}

/// One item in a list of fields to read. A plain name converts to one, and `"*"` to [`rest`](Self::rest).
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct FieldSpec {
    which: Which,
    pub(crate) declared: Option<FieldType>,
    pub(crate) format: Option<String>,
    /// Whether a file may lack the field, as one of a dataset may.
    is_optional: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Which {
    Named(String),
    Position(usize),
    Rest,
}

impl FieldSpec {
    fn of(which: Which) -> Self {
        Self { which, declared: None, format: None, is_optional: false }
    }

    /// The field with this name.
    pub fn named(name: impl Into<String>) -> Self {
        Self::of(Which::Named(name.into()))
    }

    /// The field at this position, from 1.
    pub fn at(position: usize) -> Self {
        Self::of(Which::Position(position))
    }

    /// Keeps all fields, in the file's order; the other items then only declare types.
    pub fn rest() -> Self {
        Self::of(Which::Rest)
    }

    /// Declares its type. A value that is not of it is an error.
    pub fn typed(self, declared: FieldType) -> Self {
        Self { declared: Some(declared), ..self }
    }

    /// Gives the format of its declared type.
    pub fn format(self, format: impl Into<String>) -> Self {
        Self { format: Some(format.into()), ..self }
    }

    pub(crate) fn optional(self, is_optional: bool) -> Self {
        Self { is_optional, ..self }
    }

    /// The name that it picks, if it picks by name.
    pub(crate) fn name(&self) -> Option<&str> {
        if let Which::Named(name) = &self.which { Some(name) } else { None }
    }

    /// The scale that it declares for a decimal.
    pub(crate) fn scale(&self) -> Option<i8> {
        let scale = self.format.as_ref().filter(|_| self.declared == Some(FieldType::Decimal))?.parse().ok();
        scale.filter(|scale| (0..=types::MAX_DIGITS).contains(scale))
    }
}

impl From<&str> for FieldSpec {
    fn from(name: &str) -> Self {
        if name == "*" { Self::rest() } else { Self::named(name) }
    }
}

impl From<(&str, FieldType)> for FieldSpec {
    fn from((name, declared): (&str, FieldType)) -> Self {
        Self::named(name).typed(declared)
    }
}

/// The places among `all` of the fields that `specs` pick, in the order they come out, each with its item. No items pick all.
pub(crate) fn pick<'a>(specs: &'a [FieldSpec], all: &Schema) -> Result<Vec<(usize, Option<&'a FieldSpec>)>> {
    let count = all.fields().len();
    let mut picked = Vec::new();
    let mut items = vec![None; count];
    for spec in specs {
        let at = match &spec.which {
            Which::Rest => continue,
            Which::Named(name) if spec.is_optional && all.fields().find(name).is_none() => continue,
            Which::Named(name) => field_index(all, name)?,
            Which::Position(position) if (1..=count).contains(position) => position - 1,
            Which::Position(position) => {
                return Err(Error::usage(format!("there is no field #{position}: the file has {count}")));
            }
        };
        if items[at].replace(spec).is_some() {
            return Err(Error::usage(format!("the field {} is listed twice", all.field(at).name())));
        }
        picked.push((at, Some(spec)));
    }
    Ok(if keeps_rest(specs) { items.into_iter().enumerate().collect() } else { picked })
}

/// The error for two files of a dataset, of which only one has the field `odd`.
pub(crate) fn differing_fields(first: impl Display, other: impl Display, odd: &str) -> Error {
    Error::usage(format!(
        "the fields of {first} and {other} differ: only one of them has {odd}. \
         To read it as null where it is missing, say file(path;union=true)"
    ))
}

pub(crate) fn keeps_rest(specs: &[FieldSpec]) -> bool {
    specs.is_empty() || specs.iter().any(|spec| spec.which == Which::Rest)
}

/// What `specs` pick of a file that brings its own types. Its order is kept as far as the keys' fields are.
pub(crate) fn pick_stored(specs: &[FieldSpec], all: &Properties) -> Result<Properties> {
    let picked = pick(specs, &all.fields)?;
    if let Some((at, _)) = picked.iter().find(|(_, spec)| spec.is_some_and(|spec| spec.declared.is_some())) {
        let name = all.fields.field(*at).name();
        return Err(Error::usage(format!(
            "this file gives {name} its type, so none can be declared: convert it with a function"
        )));
    }
    let fields = schema_of(picked.iter().map(|(at, _)| all.fields.fields()[*at].clone()));
    let is_kept = |key: &&SortKey| match key.expr.needs() {
        Needs::Only(names) => names.keys().all(|name| fields.index_of(name).is_ok()),
        _ => false,
    };
    Ok(Properties { order: all.order.iter().take_while(is_kept).cloned().collect(), fields })
}
