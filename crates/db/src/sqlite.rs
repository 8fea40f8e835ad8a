//! SQLite, where any cell may hold any type whatever its column declares.

use std::path::PathBuf;

use arrow::datatypes::DataType;
use cursorx_core::{Error, Result, Value};
use cursorx_expr::types;
use rusqlite::types::{Value as Bound, ValueRef};
use rusqlite::{Connection, OpenFlags, params_from_iter};

use crate::cell::Cell;
use crate::column::Column;
use crate::driver::{Driver, Rows};

pub(crate) struct Sqlite(pub PathBuf);

impl Driver for Sqlite {
    fn name(&self) -> String {
        self.0.display().to_string()
    }

    fn run(&self, sql: &str, args: &[Value], rows: &mut dyn Rows) -> Result<()> {
        let failed = |error: rusqlite::Error| Error::external(format!("{}: {error}", self.name()));
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&self.0, flags).map_err(Error::external)?;
        let mut statement = connection.prepare(sql).map_err(failed)?;
        let width = statement.column_count();
        if width == 0 || !statement.readonly() {
            return Err(Error::usage("only a query can be run: cursorx does not change a database"));
        }
        if args.iter().any(|arg| matches!(arg, Value::List(_))) && !sql.to_lowercase().contains("json") {
            return Err(Error::usage("SQLite takes a list as JSON: write in (select value from json_each(?))"));
        }
        let column = |declared: rusqlite::Column<'_>| Column {
            name: declared.name().into(),
            candidates: candidates(&declared.decl_type().unwrap_or_default().to_uppercase()),
        };
        rows.start(statement.columns().map(column).collect())?;
        let mut result = statement.query(params_from_iter(args.iter().map(bound))).map_err(failed)?;
        while let Some(row) = result.next().map_err(failed)? {
            (0..width).try_for_each(|index| rows.push(index, cell(row.get_ref(index).map_err(failed)?)))?;
            rows.end_row()?;
        }
        Ok(())
    }
}

/// The types that a column may have, given what it is `declared` as. An expression is declared as nothing.
fn candidates(declared: &str) -> Vec<DataType> {
    use DataType::*;
    let mentions = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    let scale = || declared.split_once(',')?.1.trim_matches([' ', ')']).parse::<i8>().ok();
    let likely = match () {
        () if mentions(&["INT"]) => vec![Int64, Float64],
        () if mentions(&["CHAR", "CLOB", "TEXT"]) => vec![],
        () if mentions(&["REAL", "FLOA", "DOUB"]) => vec![Float64],
        () if mentions(&["BLOB"]) => return vec![Binary],
        () if mentions(&["BOOL"]) => vec![Boolean, Int64, Float64],
        () if mentions(&["DATETIME", "TIMESTAMP"]) => vec![types::DATETIME, Int64, Float64],
        () if mentions(&["DATE"]) => vec![Date32, types::DATETIME, Int64, Float64],
        () if mentions(&["TIME"]) => vec![types::TIME, Int64, Float64],
        () if let Some(scale @ 0..=types::MAX_DIGITS) = scale() => vec![types::decimal(scale), Float64],
        () => vec![Null, Int64, Float64],
    };
    [likely, vec![Utf8, Binary]].concat()
}

fn cell(value: ValueRef<'_>) -> Cell<'_> {
    match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(value) => Cell::Int(value),
        ValueRef::Real(value) => Cell::Float(value),
        ValueRef::Text(bytes) if let Ok(text) = str::from_utf8(bytes) => Cell::Text(text.into()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Cell::Bytes(bytes.into()),
    }
}

/// Dates go as the text that SQLite's own functions write, decimals as the numbers that it would store, and lists as JSON.
fn bound(value: &Value) -> Bound {
    match value {
        Value::Null => Bound::Null,
        Value::Bool(value) => Bound::Integer((*value).into()),
        Value::Float(value) => Bound::Real(*value),
        _ if let Some(value) = value.as_int() => Bound::Integer(value),
        _ => value.as_float().map_or_else(|| Bound::Text(value.to_string()), Bound::Real),
    }
}
