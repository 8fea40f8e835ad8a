//! PostgreSQL's types as ours.

use std::error::Error;

use arrow::datatypes::DataType;
use cursorx_expr::spelling::MICROS_PER_DAY;
use cursorx_expr::types;
use postgres::types::{FromSql, Type};

use crate::cell::Cell;

/// PostgreSQL counts from 2000-01-01, which is this many days after our epoch.
const EPOCH_DAYS: i32 = 10_957;

/// What PostgreSQL adds to the precision and scale in a type's modifier, and the bits there that hold the scale.
const MODIFIER_OFFSET: i32 = 4;
const SCALE_BITS: i32 = 0x7FF;

/// Our type for one that arrives in binary.
fn decoded_as(wire: &Type) -> Option<DataType> {
    Some(match *wire {
        Type::BOOL => DataType::Boolean,
        Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => DataType::Int64,
        Type::FLOAT4 | Type::FLOAT8 => DataType::Float64,
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME => DataType::Utf8,
        Type::BYTEA => DataType::Binary,
        Type::DATE => DataType::Date32,
        Type::TIMESTAMP | Type::TIMESTAMPTZ => types::DATETIME,
        Type::TIME => types::TIME,
        _ => return None,
    })
}

pub(super) fn is_decoded(wire: &Type) -> bool {
    decoded_as(wire).is_some()
}

/// A `numeric` without a declared scale takes that of its values. With NaN or over 38 digits it stays text.
pub(super) fn candidates(column: &postgres::Column) -> Vec<DataType> {
    if *column.type_() != Type::NUMERIC {
        return vec![decoded_as(column.type_()).unwrap_or(DataType::Utf8)];
    }
    let declared = i8::try_from((column.type_modifier() - MODIFIER_OFFSET) & SCALE_BITS).ok();
    let scales = (0..=types::MAX_DIGITS).filter(|scale| declared.is_none_or(|declared| declared == *scale));
    scales.map(types::decimal).chain([DataType::Utf8]).collect()
}

pub(super) struct Decoded<'a>(pub Cell<'a>);

impl<'a> FromSql<'a> for Decoded<'a> {
    fn from_sql(wire: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn Error + Send + Sync>> {
        const ENDLESS: &str = "an infinite or out-of-range date or time has no value here: cast the column to text";
        Ok(Self(match *wire {
            Type::BOOL => Cell::Int(bool::from_sql(wire, raw)?.into()),
            Type::INT2 => Cell::Int(i16::from_sql(wire, raw)?.into()),
            Type::INT4 => Cell::Int(i32::from_sql(wire, raw)?.into()),
            Type::INT8 => Cell::Int(i64::from_sql(wire, raw)?),
            Type::OID => Cell::Int(u32::from_sql(wire, raw)?.into()),
            // By way of its digits, so that 0.1 stays 0.1.
            Type::FLOAT4 => Cell::Float(f32::from_sql(wire, raw)?.to_string().parse()?),
            Type::FLOAT8 => Cell::Float(f64::from_sql(wire, raw)?),
            Type::BYTEA => Cell::Bytes(raw.into()),
            Type::DATE => {
                let days = Some(i32::from_sql(wire, raw)?).filter(|days| *days != i32::MIN);
                Cell::Date(days.and_then(|days| days.checked_add(EPOCH_DAYS)).ok_or(ENDLESS)?)
            }
            Type::TIMESTAMP | Type::TIMESTAMPTZ => {
                let micros = Some(i64::from_sql(wire, raw)?).filter(|micros| *micros != i64::MIN);
                let epoch = i64::from(EPOCH_DAYS) * MICROS_PER_DAY;
                Cell::Micros(micros.and_then(|micros| micros.checked_add(epoch)).ok_or(ENDLESS)?)
            }
            Type::TIME => {
                Cell::Micros(Some(i64::from_sql(wire, raw)?).filter(|time| *time < MICROS_PER_DAY).ok_or(ENDLESS)?)
            }
            _ => Cell::Text(str::from_utf8(raw)?.into()),
        }))
    }

    fn from_sql_null(_: &Type) -> Result<Self, Box<dyn Error + Send + Sync>> {
        Ok(Self(Cell::Null))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
