//! PostgreSQL's types as ours. Those that we compute on arrive in binary, and all others as the server prints them.

use std::error::Error;

use arrow::datatypes::DataType;
use cursorx_expr::spelling::MICROS_PER_DAY;
use cursorx_expr::types;
use postgres_protocol::message::backend;
use postgres_protocol::types as wire;

use super::oid::{self, Oid};
use crate::cell::Cell;
use crate::column::Column;

/// PostgreSQL counts from 2000-01-01, which is this many days after our epoch.
pub(super) const EPOCH_DAYS: i32 = 10_957;

/// What PostgreSQL adds to the precision and scale in a type's modifier, and the bits there that hold the scale.
const MODIFIER_OFFSET: i32 = 4;
const SCALE_BITS: i32 = 0x7FF;

/// A column, as the server describes it.
#[derive(Clone, PartialEq)]
pub(super) struct Field {
    pub name: String,
    pub type_: Oid,
    modifier: i32,
}

impl Field {
    pub(super) fn new(field: &backend::Field<'_>) -> Self {
        Self { name: field.name().into(), type_: field.type_oid(), modifier: field.type_modifier() }
    }

    pub(super) fn is_binary(&self) -> bool {
        self.binary_type().is_some()
    }

    fn binary_type(&self) -> Option<DataType> {
        Some(match self.type_ {
            oid::BOOL => DataType::Boolean,
            oid::INT2 | oid::INT4 | oid::INT8 | oid::OID => DataType::Int64,
            oid::FLOAT4 | oid::FLOAT8 => DataType::Float64,
            oid::BYTEA => DataType::Binary,
            oid::DATE => DataType::Date32,
            oid::TIMESTAMP => types::DATETIME,
            oid::TIMESTAMPTZ => types::TimeForm::INSTANT.datetime(),
            oid::TIME => types::TIME,
            _ => return None,
        })
    }

    /// That which a `numeric` declares.
    pub(super) fn scale(&self) -> Option<i8> {
        i8::try_from((self.modifier - MODIFIER_OFFSET) & SCALE_BITS).ok()
    }

    /// A `numeric` without a declared scale takes that of its values. With NaN or over 38 digits it stays text.
    pub(super) fn column(&self) -> Column {
        let candidates = if self.type_ == oid::NUMERIC {
            let declared = self.scale();
            let scales = (0..=types::MAX_DIGITS).filter(|scale| declared.is_none_or(|declared| declared == *scale));
            scales.map(types::decimal).chain([DataType::Utf8]).collect()
        } else {
            vec![self.binary_type().unwrap_or(DataType::Utf8)]
        };
        Column::new(&self.name, candidates)
    }

    pub(super) fn decode<'a>(&self, raw: &'a [u8]) -> Result<Cell<'a>, Box<dyn Error + Send + Sync>> {
        const ENDLESS: &str = "an infinite or out-of-range date or time has no value here: cast the column to text";
        Ok(match self.type_ {
            oid::BOOL => Cell::Int(wire::bool_from_sql(raw)?.into()),
            oid::INT2 => Cell::Int(wire::int2_from_sql(raw)?.into()),
            oid::INT4 => Cell::Int(wire::int4_from_sql(raw)?.into()),
            oid::INT8 => Cell::Int(wire::int8_from_sql(raw)?),
            oid::OID => Cell::Int(wire::oid_from_sql(raw)?.into()),
            // By way of its digits, so that 0.1 stays 0.1.
            oid::FLOAT4 => Cell::Float(wire::float4_from_sql(raw)?.to_string().parse()?),
            oid::FLOAT8 => Cell::Float(wire::float8_from_sql(raw)?),
            oid::BYTEA => Cell::Bytes(raw.into()),
            oid::DATE => {
                let days = Some(wire::date_from_sql(raw)?).filter(|days| *days != i32::MIN);
                Cell::Date(days.and_then(|days| days.checked_add(EPOCH_DAYS)).ok_or(ENDLESS)?)
            }
            oid::TIMESTAMP | oid::TIMESTAMPTZ => {
                let micros = Some(wire::timestamp_from_sql(raw)?).filter(|micros| *micros != i64::MIN);
                let epoch = i64::from(EPOCH_DAYS) * MICROS_PER_DAY;
                Cell::Micros(micros.and_then(|micros| micros.checked_add(epoch)).ok_or(ENDLESS)?)
            }
            oid::TIME => {
                Cell::Micros(Some(wire::time_from_sql(raw)?).filter(|time| *time < MICROS_PER_DAY).ok_or(ENDLESS)?)
            }
            // The server too ignores the padding of a `char(n)`.
            oid::BPCHAR => Cell::Text(str::from_utf8(raw)?.trim_end_matches(' ').into()),
            _ => Cell::Text(str::from_utf8(raw)?.into()),
        })
    }
}
