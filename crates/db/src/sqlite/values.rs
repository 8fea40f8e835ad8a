//! SQLite's values as ours. Any cell may hold any type, whatever its column declares.

use arrow::datatypes::DataType;
use cursorx_expr::types::{self, TimeForm};
use rusqlite::types::ValueRef;

use super::columns::DECIMAL_TEXT;
use crate::cell::Cell;

/// The types that a column may have, given what it is `declared` as. An expression is declared as nothing.
pub(super) fn candidates(declared: &str) -> Vec<DataType> {
    use DataType::*;
    let mentions = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    let scale = || declared.split_once(',')?.1.trim_matches([' ', ')']).parse::<i8>().ok();
    let datetimes = TimeForm::ALL.map(TimeForm::datetime);
    let likely = match () {
        () if mentions(&["INT"]) => vec![Int64, Float64],
        () if mentions(&[DECIMAL_TEXT])
            && let Some(scale @ 0..=types::MAX_DIGITS) = scale() =>
        {
            vec![types::decimal(scale)]
        }
        () if mentions(&["CHAR", "CLOB", "TEXT"]) => vec![],
        () if mentions(&["REAL", "FLOA", "DOUB"]) => vec![Float64],
        () if mentions(&["BLOB"]) => return vec![Binary, Int64, Float64, Utf8],
        () if mentions(&["BOOL"]) => vec![Boolean, Int64, Float64],
        () if mentions(&["DATETIME", "TIMESTAMP"]) => [&datetimes[..], &[Int64, Float64]].concat(),
        () if mentions(&["DATE"]) => [&[Date32], &datetimes[..], &[Int64, Float64]].concat(),
        () if mentions(&["TIME"]) => vec![types::TIME, TimeForm::NANOS.time(), Int64, Float64],
        () if let Some(scale @ 0..=types::MAX_DIGITS) = scale() => vec![types::decimal(scale), Float64],
        () => vec![Null, Int64, Float64],
    };
    [likely, vec![Utf8, Binary]].concat()
}

pub(super) fn cell(value: ValueRef<'_>) -> Cell<'_> {
    match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(value) => Cell::Int(value),
        ValueRef::Real(value) => Cell::Float(value),
        ValueRef::Text(bytes) => str::from_utf8(bytes).map_or(Cell::BadText, |text| Cell::Text(text.into())),
        ValueRef::Blob(bytes) => Cell::Bytes(bytes.into()),
    }
}
