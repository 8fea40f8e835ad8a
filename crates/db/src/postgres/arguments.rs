//! The types and the text with which arguments are bound.
//!
//! An argument has the type that its literal would have. But one type of ours may stand for several of the server's:
//! a float for a `real`, a datetime for a `timestamptz`, text for a `uuid`. So for those we ask the server what it
//! would infer, and take that wherever it holds the value unchanged.

use cursorx_core::{Error, Value};
use cursorx_expr::spelling::{MICROS_PER_DAY, civil_from_days};

use super::connection::Connection;
use super::failure::Outcome;
use super::oid::{self, Oid, UNSPECIFIED};
use super::statement::describe;
use crate::cell::blob_of;

/// The class of SQLSTATEs for a query that makes no sense with these types.
const NONSENSE: &str = "42";

/// The names of the zone in which `timestamp` and `timestamptz` agree.
const UTC: [&str; 6] = ["UTC", "UCT", "GMT", "GMT0", "Universal", "Zulu"];

/// The types to prepare `sql` with. Those of text and nulls are left to the server.
pub(super) fn types(connection: &mut Connection, sql: &str, args: &[Value]) -> Outcome<Vec<Oid>> {
    let mut types: Vec<_> = args.iter().map(own_type).collect();
    let is_open = |index: &usize| {
        matches!(args[*index], Value::Float(_) | Value::DateTime(_) | Value::Instant(_) | Value::List(_))
    };
    let mut open: Vec<_> = (0..args.len()).filter(is_open).collect();
    if open.is_empty() {
        return Ok(types);
    }
    // If they cannot all be left open at once, each is asked about alone: lists first, whose own type may be wrong.
    let together = infer(connection, sql, &types, &open)?;
    open.sort_by_key(|index| !matches!(args[*index], Value::List(_)));
    let mut unclear = None;
    for index in open {
        let inferred = match &together {
            Some(inferred) => Some(inferred[index]),
            None => infer(connection, sql, &types, &[index])?.map(|inferred| inferred[index]),
        };
        match choose(connection, &args[index], inferred)? {
            Some(chosen) => types[index] = chosen,
            None => unclear = unclear.or(Some(index + 1)),
        }
    }
    let Some(number) = unclear else { return Ok(types) };
    // A fault in the query itself says more.
    describe(connection, sql, &types)?;
    Err(Error::usage(format!(
        "argument {number} is a datetime, and in the session's zone it matters which kind: cast its placeholder to \
         timestamp, or to timestamptz for a moment in UTC"
    ))
    .into())
}

/// The parameters' types if those at `open` are left to the server.
fn infer(connection: &mut Connection, sql: &str, types: &[Oid], open: &[usize]) -> Outcome<Option<Vec<Oid>>> {
    let mut types = types.to_vec();
    open.iter().for_each(|index| types[*index] = UNSPECIFIED);
    match describe(connection, sql, &types) {
        Ok(description) => Ok(Some(description.parameters)),
        Err(failure) if failure.has_code(NONSENSE) => Ok(None),
        Err(failure) => Err(failure),
    }
}

fn own_type(value: &Value) -> Oid {
    match value {
        Value::Bool(_) => oid::BOOL,
        Value::Int(value) if i32::try_from(*value).is_ok() => oid::INT4,
        Value::Int(_) => oid::INT8,
        Value::Float(_) => oid::FLOAT8,
        Value::Decimal { .. } => oid::NUMERIC,
        Value::Date(_) => oid::DATE,
        Value::DateTime(_) => oid::TIMESTAMP,
        Value::Instant(_) => oid::TIMESTAMPTZ,
        Value::Time(_) => oid::TIME,
        Value::List(_) => oid::array_of(leaf_type(value)).unwrap_or(oid::TEXT_ARRAY),
        _ if blob_of(value).is_some() => oid::BYTEA,
        _ => UNSPECIFIED,
    }
}

/// The values in `value`, however deep in lists, but for nulls.
fn leaves(value: &Value) -> Box<dyn Iterator<Item = Value>> {
    match value.clone() {
        Value::List(members) => {
            Box::new((0..members.len()).flat_map(move |at| leaves(&Value::from_array(&members, at))))
        }
        other => Box::new(Some(other).filter(|value| !value.is_null()).into_iter()),
    }
}

fn leaf_type(value: &Value) -> Oid {
    let wider = |widest, next| if widest == oid::INT8 { widest } else { next };
    leaves(value).map(|leaf| own_type(&leaf)).fold(UNSPECIFIED, wider)
}

/// The type for `value` where the server has `inferred` one. There is none if the choice would be a guess.
fn choose(connection: &mut Connection, value: &Value, inferred: Option<Oid>) -> Outcome<Option<Oid>> {
    let is_list = matches!(value, Value::List(_));
    let own = leaf_type(value);
    match inferred {
        Some(oid::JSON | oid::JSONB) if is_list => return Ok(inferred),
        Some(inferred) if is_list && own == UNSPECIFIED && is_array(connection, inferred)? => {
            return Ok(Some(inferred));
        }
        _ => {}
    }
    let wanted = inferred.map(|inferred| oid::member_of(inferred).unwrap_or(inferred));
    let zone = connection.setting("TimeZone");
    let chosen = match (own, wanted) {
        (oid::FLOAT8, Some(oid::FLOAT4)) if leaves(value).all(|leaf| is_real(&leaf)) => oid::FLOAT4,
        (oid::INT4, Some(oid::INT2)) if leaves(value).all(|leaf| is_smallint(&leaf)) => oid::INT2,
        (oid::FLOAT8 | oid::INT4 | oid::INT8, Some(oid::NUMERIC)) => oid::NUMERIC,
        (oid::INT4, Some(wider @ (oid::INT8 | oid::FLOAT8))) => wider,
        // As in an expression, a column without a zone is taken to be in UTC, and not in the zone of the session.
        (oid::TIMESTAMPTZ, Some(oid::TIMESTAMP | oid::DATE)) => oid::TIMESTAMP,
        (oid::TIMESTAMP, Some(oid::TIMESTAMPTZ)) => oid::TIMESTAMPTZ,
        (oid::TIMESTAMP, Some(oid::TIMESTAMP | oid::DATE | oid::TEXT)) => own,
        (oid::TIMESTAMP, _) if !UTC.contains(&zone.strip_prefix("Etc/").unwrap_or(zone)) => return Ok(None),
        _ => own,
    };
    Ok(Some(if is_list { oid::array_of(chosen).unwrap_or(oid::TEXT_ARRAY) } else { chosen }))
}

/// Whether it is what some `real` reads as.
fn is_real(value: &Value) -> bool {
    value.as_float().is_some_and(|float| float.is_nan() || (float as f32).to_string().parse() == Ok(float))
}

fn is_smallint(value: &Value) -> bool {
    value.as_int().is_some_and(|int| i16::try_from(int).is_ok())
}

fn is_array(connection: &mut Connection, type_: Oid) -> Outcome<bool> {
    Ok(oid::member_of(type_).is_some()
        || connection.run(&format!("select typcategory from pg_catalog.pg_type where oid = {type_}"))? == ["A"])
}

/// `value` as the server reads a parameter of `type_`, whatever the session's settings.
pub(super) fn text(value: &Value, type_: Oid) -> Option<String> {
    Some(match value {
        Value::Null => return None,
        Value::Text(text) => text.clone(),
        Value::List(members) if !matches!(type_, oid::JSON | oid::JSONB) => {
            let member = |at| {
                let member = Value::from_array(members, at);
                match text(&member, type_) {
                    None => "NULL".into(),
                    Some(array) if matches!(member, Value::List(_)) => array,
                    Some(text) => format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")),
                }
            };
            format!("{{{}}}", (0..members.len()).map(member).collect::<Vec<_>>().join(","))
        }
        Value::Date(days) => dated(*days, ""),
        Value::DateTime(micros) | Value::Instant(micros) => {
            // A `timestamp` ignores the offset.
            let time = format!(" {}+00", Value::Time(micros.rem_euclid(MICROS_PER_DAY)));
            dated(micros.div_euclid(MICROS_PER_DAY) as i32, &time)
        }
        _ if let Some(bytes) = blob_of(value) => {
            let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
            "\\x".chars().chain(digits.filter_map(|digit| char::from_digit(digit.into(), 16))).collect()
        }
        _ => value.to_string(),
    })
}

/// The server's calendar has no year 0.
fn dated(days: i32, time: &str) -> String {
    let (year, month, day) = civil_from_days(days);
    let (year, era) = if year > 0 { (year, "") } else { (1 - year, " BC") };
    format!("{year:04}-{month:02}-{day:02}{time}{era}")
}
