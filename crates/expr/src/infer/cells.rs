//! Choosing a field's type from values that each have their own.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use foldhash::HashMap;

use super::{Cell, Looks};
use crate::{Provenance, TextKind, types};

/// The types that hold all of some cells.
#[derive(Clone, Debug, Default)]
pub struct CellEvidence {
    common: Common,
    /// Of the values that are no lists or records.
    looks: Option<Box<Looks>>,
}

#[derive(Clone, Debug, Default)]
enum Common {
    #[default]
    Nothing,
    Numbers(Numbers),
    Scalars(DataType),
    Lists(Box<CellEvidence>),
    Records(MemberEvidence),
}

/// The evidence on each field of some rows or records, in the order in which the fields first came.
#[derive(Clone, Debug, Default)]
pub struct MemberEvidence {
    members: Vec<(String, CellEvidence)>,
    places: HashMap<String, usize>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Numbers {
    has_floats: bool,
    has_decimals: bool,
    /// Whether some number is no float, or some float no decimal.
    misses_float: bool,
    misses_decimal: bool,
    whole_digits: i8,
    scale: i8,
}

impl CellEvidence {
    pub fn observe(&mut self, cell: &Cell<'_>) {
        let seen = match cell {
            Cell::Null => return,
            Cell::Int(_) | Cell::Float(_) | Cell::Decimal(..) => Common::Numbers(Numbers::of(cell)),
            Cell::Bool(_) => Common::Scalars(DataType::Boolean),
            Cell::Text(_) => Common::Scalars(DataType::Utf8),
            Cell::Date(_) => Common::Scalars(DataType::Date32),
            Cell::DateTime(_) => Common::Scalars(types::DATETIME),
            Cell::Time(_) => Common::Scalars(types::TIME),
            Cell::Moment(moment, _) => Common::Scalars(moment.form().datetime()),
            Cell::FineTime(time) => Common::Scalars(time.form().time()),
            Cell::Bytes(_) => Common::Scalars(DataType::Binary),
            Cell::List(_) if matches!(self.common, Common::Lists(_)) => Common::Nothing,
            Cell::List(_) => Common::Lists(Box::default()),
            Cell::Record(_) => Common::Records(MemberEvidence::default()),
        };
        self.common.merge(seen);
        match (cell, &mut self.common) {
            (Cell::List(members), Common::Lists(own)) => members.iter().for_each(|member| own.observe(member)),
            (Cell::Record(members), Common::Records(own)) => {
                members.iter().for_each(|(name, member)| own.entry(name).observe(member));
            }
            (Cell::List(_) | Cell::Record(_) | Cell::Bytes(_), _) => {}
            (Cell::Int(_) | Cell::Float(_) | Cell::Decimal(..), _) => self.looks().observe_number(),
            (Cell::Text(text), _) => self.looks().observe(text),
            (other, _) => self.looks().observe(&String::from_utf8_lossy(&other.spelled(false))),
        }
    }

    fn looks(&mut self) -> &mut Looks {
        self.looks.get_or_insert_default()
    }

    fn merge(&mut self, other: Self) {
        self.common.merge(other.common);
        other.looks.into_iter().for_each(|looks| self.looks().merge(&looks));
    }

    /// Whether it has seen only such as `"n/a"`, which say nothing of the numbers that may follow.
    pub fn has_only_placeholders(&self) -> bool {
        self.looks.as_ref().is_some_and(|looks| looks.has_only_placeholders())
    }

    /// The field called `name` that holds the cells.
    pub fn field(&self, name: &str, is_guess: bool) -> Field {
        let data_type = self.data_type();
        Provenance { is_guess, ..self.text_kind(name, &data_type).into() }.mark(Field::new(name, data_type, true))
    }

    fn text_kind(&self, name: &str, data_type: &DataType) -> TextKind {
        match (&self.common, data_type, &self.looks) {
            (Common::Lists(members), DataType::List(member), _) => members.text_kind(name, member.data_type()),
            (_, DataType::Utf8, Some(looks)) => looks.kind(name),
            _ => TextKind::Plain,
        }
    }

    fn data_type(&self) -> DataType {
        match &self.common {
            Common::Nothing => DataType::Null,
            Common::Numbers(numbers) => numbers.data_type(),
            Common::Scalars(data_type) => data_type.clone(),
            Common::Lists(members) => types::list(&members.data_type()),
            // Parquet has no record without members.
            Common::Records(record) if record.members.is_empty() => DataType::Utf8,
            Common::Records(record) => {
                DataType::Struct(record.iter().map(|(name, member)| Arc::new(member.field(name, false))).collect())
            }
        }
    }
}

impl Common {
    /// Text holds whatever has nothing else in common.
    fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (_, Self::Nothing) => {}
            (Self::Nothing, other) => *self = other,
            (Self::Numbers(own), Self::Numbers(other)) => *own = own.with(other),
            (Self::Scalars(own), Self::Scalars(other)) => *own = types::common(own, &other).unwrap_or(DataType::Utf8),
            (Self::Lists(own), Self::Lists(other)) => own.merge(*other),
            (Self::Records(own), Self::Records(other)) => own.merge(other),
            _ => *self = Self::Scalars(DataType::Utf8),
        }
    }
}

impl MemberEvidence {
    /// The evidence on the field `name`, which goes last if it is new.
    pub fn entry(&mut self, name: &str) -> &mut CellEvidence {
        let at = self.places.get(name).copied().unwrap_or_else(|| {
            self.places.insert(name.into(), self.members.len());
            self.members.push((name.into(), CellEvidence::default()));
            self.members.len() - 1
        });
        &mut self.members[at].1
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &CellEvidence)> {
        self.members.iter().map(|(name, evidence)| (&name[..], evidence))
    }

    pub fn merge(&mut self, other: Self) {
        other.members.into_iter().for_each(|(name, evidence)| self.entry(&name).merge(evidence));
    }

    /// Puts what `other` has seen of its fields in place of what was known of them.
    pub fn replace(&mut self, other: Self) {
        other.members.into_iter().for_each(|(name, evidence)| *self.entry(&name) = evidence);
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
