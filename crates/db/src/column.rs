//! A column of a result: the types it may still have, and the builder of its values.

use arrow::array::*;
use arrow::datatypes::{DataType, Field, FieldRef};
use cursorx_expr::infer::Candidates;
use cursorx_expr::types;

use crate::cell::Cell;

#[derive(Clone)]
pub(crate) struct Column {
    pub name: String,
    pub candidates: Candidates,
    /// Whether it was declared to hold numbers or dates. An empty text is null there, as in the CSV file it came from.
    takes_blanks: bool,
}

impl Column {
    /// A column that has the first of these `types` to hold all its values.
    pub(crate) fn new(name: impl Into<String>, types: Vec<DataType>) -> Self {
        let takes_blanks = types.len() > 1 && !matches!(types[0], DataType::Null | DataType::Utf8 | DataType::Binary);
        Self { name: name.into(), candidates: Candidates::new(types), takes_blanks }
    }

    pub(crate) fn data_type(&self) -> &DataType {
        self.candidates.best()
    }

    pub(crate) fn field(&self) -> FieldRef {
        self.candidates.provenance(&self.name).mark(Field::new(&self.name, self.data_type().clone(), true)).into()
    }

    pub(crate) fn is_binary(&self) -> bool {
        *self.data_type() == DataType::Binary
    }

    pub(crate) fn may_hold(&self, cell: &Cell<'_>) -> bool {
        self.candidates.any(|candidate| cell.fits(candidate))
    }

    pub(crate) fn is_null(&self, cell: &Cell<'_>) -> bool {
        self.takes_blanks && matches!(cell, Cell::Text(text) if text.is_empty())
    }

    /// Drops the types that cannot hold `cell`. If none can, it drops none and gives false.
    pub(crate) fn narrow(&mut self, cell: &Cell<'_>) -> bool {
        match cell {
            Cell::Text(text) => self.candidates.observe(Some(text)),
            Cell::Int(_) | Cell::Float(_) => self.candidates.observe(None),
            _ => {}
        }
        self.candidates.narrow(|candidate| cell.fits(candidate))
    }
}

pub(crate) enum Builder {
    Null(NullBuilder),
    Boolean(BooleanBuilder),
    Int(Int64Builder),
    Float(Float64Builder),
    Decimal(Decimal128Builder, i8),
    Date(Date32Builder),
    /// Datetimes or times.
    Ticks(Int64Builder, DataType),
    Text(StringBuilder),
    Bytes(BinaryBuilder),
}

impl Builder {
    pub(crate) fn new(data_type: &DataType) -> Self {
        match data_type {
            DataType::Null => Self::Null(NullBuilder::new()),
            DataType::Boolean => Self::Boolean(BooleanBuilder::new()),
            DataType::Int64 => Self::Int(Int64Builder::new()),
            DataType::Float64 => Self::Float(Float64Builder::new()),
            DataType::Decimal128(_, scale) => {
                Self::Decimal(Decimal128Builder::new().with_data_type(data_type.clone()), *scale)
            }
            DataType::Date32 => Self::Date(Date32Builder::new()),
            DataType::Timestamp(..) | DataType::Time64(_) => Self::Ticks(Int64Builder::new(), data_type.clone()),
            DataType::Utf8 => Self::Text(StringBuilder::new()),
            _ => Self::Bytes(BinaryBuilder::new()),
        }
    }

    /// Tells whether `cell` fits. If not, null is added in its place.
    pub(crate) fn push(&mut self, cell: &Cell<'_>) -> bool {
        macro_rules! append {
            ($builder:expr, $value:expr) => {{
                let value = $value;
                let fits = value.is_some();
                $builder.append_option(value);
                fits
            }};
        }
        let fits = match self {
            Self::Null(builder) => {
                builder.append_null();
                false
            }
            Self::Boolean(builder) => append!(builder, cell.boolean()),
            Self::Int(builder) => append!(builder, cell.int()),
            Self::Float(builder) => append!(builder, cell.float()),
            Self::Decimal(builder, scale) => append!(builder, cell.decimal(*scale)),
            Self::Date(builder) => append!(builder, cell.date()),
            Self::Ticks(builder, data_type) => append!(builder, cell.ticks(data_type)),
            Self::Text(builder) => append!(builder, cell.text()),
            Self::Bytes(builder) => append!(builder, cell.bytes()),
        };
        fits || matches!(cell, Cell::Null)
    }

    /// The values so far. The builder starts again.
    pub(crate) fn finish(&mut self) -> ArrayRef {
        let builder: &mut dyn ArrayBuilder = match self {
            Self::Null(builder) => return std::sync::Arc::new(std::mem::take(builder).finish()),
            Self::Boolean(builder) => builder,
            Self::Int(builder) => builder,
            Self::Float(builder) => builder,
            Self::Decimal(builder, _) => builder,
            Self::Date(builder) => builder,
            Self::Ticks(builder, data_type) => return types::from_ticks(builder.finish(), data_type),
            Self::Text(builder) => builder,
            Self::Bytes(builder) => builder,
        };
        builder.finish()
    }
}
