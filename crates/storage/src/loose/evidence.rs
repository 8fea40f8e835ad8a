//! Choosing a column's type from its values.

use arrow::datatypes::DataType;
use cursorx_core::internal::nullable_field;
use cursorx_expr::types;

use super::cell::Cell;

/// The types that hold all of some cells.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Evidence {
    #[default]
    Nothing,
    Numbers(Numbers),
    Scalars(DataType),
    Lists(Box<Evidence>),
    Records(Vec<(String, Evidence)>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Numbers {
    has_floats: bool,
    has_decimals: bool,
    /// Whether some number is no float, or some float no decimal.
    misses_float: bool,
    misses_decimal: bool,
    whole_digits: i8,
    scale: i8,
}

impl Evidence {
    pub fn observe(&mut self, cell: &Cell<'_>) {
        let scalar = |data_type| Self::Scalars(data_type);
        let seen = match cell {
            Cell::Null => return,
            Cell::Int(_) | Cell::Float(_) | Cell::Decimal(..) => Self::Numbers(Numbers::of(cell)),
            Cell::Bool(_) => scalar(DataType::Boolean),
            Cell::Text(_) => scalar(DataType::Utf8),
            Cell::Date(_) => scalar(DataType::Date32),
            Cell::DateTime(_) => scalar(types::DATETIME),
            Cell::Time(_) => scalar(types::TIME),
            Cell::Bytes(_) => scalar(DataType::Binary),
            Cell::List(members) => Self::Lists(Box::new(Self::of(members))),
            Cell::Record(members) => {
                Self::Records(members.iter().map(|(name, member)| (name.to_string(), Self::of([member]))).collect())
            }
        };
        self.merge(seen);
    }

    pub fn of<'a>(cells: impl IntoIterator<Item = &'a Cell<'a>>) -> Self {
        let mut evidence = Self::Nothing;
        cells.into_iter().for_each(|cell| evidence.observe(cell));
        evidence
    }

    /// Text holds whatever has nothing else in common.
    pub fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (_, Self::Nothing) => {}
            (Self::Nothing, other) => *self = other,
            (Self::Numbers(own), Self::Numbers(other)) => *own = own.with(other),
            (Self::Scalars(own), Self::Scalars(other)) => *own = types::common(own, &other).unwrap_or(DataType::Utf8),
            (Self::Lists(own), Self::Lists(other)) => own.merge(*other),
            (Self::Records(own), Self::Records(other)) => merge_by_name(own, other),
            _ => *self = Self::Scalars(DataType::Utf8),
        }
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Nothing => DataType::Null,
            Self::Numbers(numbers) => numbers.data_type(),
            Self::Scalars(data_type) => data_type.clone(),
            Self::Lists(members) => types::list(&members.data_type()),
            // Parquet has no record without members.
            Self::Records(members) if members.is_empty() => DataType::Utf8,
            Self::Records(members) => DataType::Struct(
                members.iter().map(|(name, member)| nullable_field(name, member.data_type())).collect(),
            ),
        }
    }
}

/// New names go last.
pub(super) fn merge_by_name(own: &mut Vec<(String, Evidence)>, other: Vec<(String, Evidence)>) {
    for (name, evidence) in other {
        match own.iter_mut().find(|(known, _)| *known == name) {
            Some((_, known)) => known.merge(evidence),
            None => own.push((name, evidence)),
        }
    }
}

impl Numbers {
    fn of(cell: &Cell<'_>) -> Self {
        let (digits, scale) = cell.exact().unwrap_or_default();
        Self {
            has_floats: matches!(cell, Cell::Float(_)),
            has_decimals: matches!(cell, Cell::Decimal(..)),
            misses_float: cell.float().is_none(),
            misses_decimal: cell.exact().is_none(),
            whole_digits: digits.unsigned_abs().checked_ilog10().map_or(0, |log| log as i8 + 1) - scale,
            scale,
        }
    }

    fn with(self, other: Self) -> Self {
        Self {
            has_floats: self.has_floats || other.has_floats,
            has_decimals: self.has_decimals || other.has_decimals,
            misses_float: self.misses_float || other.misses_float,
            misses_decimal: self.misses_decimal || other.misses_decimal,
            whole_digits: self.whole_digits.max(other.whole_digits),
            scale: self.scale.max(other.scale),
        }
    }

    fn data_type(self) -> DataType {
        match (self.has_floats, self.has_decimals) {
            (false, false) => DataType::Int64,
            (true, _) if !self.misses_float => DataType::Float64,
            _ if !self.misses_decimal && self.whole_digits + self.scale <= types::MAX_DIGITS => {
                types::decimal(self.scale)
            }
            _ => DataType::Utf8,
        }
    }
}
