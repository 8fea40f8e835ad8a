//! Our columns as SQLite's: what they are declared as, and the values that are bound for them.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Float64Array, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use cursorx_expr::spelling::write_value;
use cursorx_expr::types::{self, cast_exact};
use rusqlite::types::ValueRef;

use crate::load::spelled;

/// To SQLite a column of this type holds text, which keeps every digit. To us it holds decimals.
pub(super) const DECIMAL_TEXT: &str = "DECIMAL_TEXT";

/// What a column of `data_type` is declared as, so that a query gives that type again.
pub(super) fn declaration(data_type: &DataType) -> String {
    let name = match types::canonical(data_type) {
        DataType::Null => "",
        DataType::Boolean => "BOOLEAN",
        DataType::Int64 => "INTEGER",
        DataType::Float64 => "REAL",
        DataType::Decimal128(digits, scale) => return format!("DECIMAL({digits},{scale})"),
        DataType::Date32 => "DATE",
        DataType::Timestamp(..) => "DATETIME",
        DataType::Time64(_) => "TIME",
        other if is_binary(&other) => "BLOB",
        _ => "TEXT",
    };
    name.into()
}

fn is_binary(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
}

pub(super) fn is_decimal(data_type: &DataType) -> bool {
    matches!(types::canonical(data_type), DataType::Decimal128(..))
}

/// With an offset for the `Z`, which as text would come after any fraction of its second.
fn write_instant(out: &mut Vec<u8>, column: &dyn Array, row: usize) {
    write_value(out, column, row);
    if out.pop_if(|last| *last == b'Z').is_some() {
        out.extend_from_slice(b"+00:00");
    }
}

/// What SQLite converts a column's values to, where it can.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Affinity {
    Text,
    Real,
    /// Integers, or else reals.
    Numeric,
    None,
}

impl Affinity {
    /// By the rules of "Datatypes In SQLite", section 3.1.
    pub fn of(declared: &str) -> Self {
        let declared = declared.to_uppercase();
        let mentions = |words: &[&str]| words.iter().any(|word| declared.contains(word));
        match () {
            () if mentions(&["INT"]) => Self::Numeric,
            () if mentions(&["CHAR", "CLOB", "TEXT"]) => Self::Text,
            () if mentions(&["BLOB"]) || declared.is_empty() => Self::None,
            () if mentions(&["REAL", "FLOA", "DOUB"]) => Self::Real,
            () => Self::Numeric,
        }
    }
}

/// A column in one of SQLite's own types.
pub(super) enum Values {
    Integers(Int64Array),
    Reals(Float64Array),
    Texts(StringArray),
    Blobs(BinaryArray),
}

impl Values {
    /// `column`, for one of this `affinity`. It is an error if a number would lose a digit there.
    pub fn new(column: &ArrayRef, affinity: Affinity) -> cursorx_core::Result<Self> {
        let texts = || Self::Texts(spelled(column, write_value).as_string().clone());
        let data_type = types::canonical(column.data_type());
        let number = match (&data_type, affinity) {
            _ if is_binary(&data_type) => return Ok(Self::Blobs(cast(column, &DataType::Binary)?.as_binary().clone())),
            _ if types::is_text(&data_type) => {
                return Ok(Self::Texts(cast_exact(column, &DataType::Utf8)?.as_string().clone()));
            }
            (DataType::Timestamp(_, Some(_)), _) => {
                return Ok(Self::Texts(spelled(column, write_instant).as_string().clone()));
            }
            (_, Affinity::Text) => return Ok(texts()),
            (DataType::Boolean, _) => cast(column, &DataType::Int64)?,
            (DataType::Int64 | DataType::Decimal128(_, 0), Affinity::Numeric | Affinity::None) => {
                cast_exact(column, &DataType::Int64)?
            }
            _ if types::is_number(&data_type) => cast_exact(column, &DataType::Float64)?,
            _ => return Ok(texts()),
        };
        Ok(match number.as_primitive_opt() {
            Some(integers) => Self::Integers(integers.clone()),
            None => Self::Reals(number.as_primitive().clone()),
        })
    }

    #[inline]
    pub fn get(&self, row: usize) -> ValueRef<'_> {
        match self {
            Self::Integers(values) if values.is_valid(row) => ValueRef::Integer(values.value(row)),
            Self::Reals(values) if values.is_valid(row) => match values.value(row) {
                // SQLite would store null.
                value if value.is_nan() => ValueRef::Text(b"NaN"),
                value => ValueRef::Real(value),
            },
            Self::Texts(values) if values.is_valid(row) => ValueRef::Text(values.value(row).as_bytes()),
            Self::Blobs(values) if values.is_valid(row) => ValueRef::Blob(values.value(row)),
            _ => ValueRef::Null,
        }
    }
}
