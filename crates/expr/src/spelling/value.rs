//! A value of any Arrow type, as plain text or as JSON.

use arrow::array::{Array, AsArray};
use arrow::datatypes::*;
use arrow::util::display::array_value_to_string;

use super::{write_date, write_decimal, write_float, write_float32, write_int};
use crate::ErrorKind;
use crate::original::Subtype;
use crate::types::{self, Kind};

/// Writes `row` of `array` as a text file holds it: lists, records and maps as JSON, binary as hex, null as nothing.
#[inline]
pub fn write_value(out: &mut Vec<u8>, array: &dyn Array, row: usize) {
    if array.is_null(row) {
        return;
    }
    match Kind::of(array.data_type()) {
        Kind::Null => {}
        Kind::Bool => out.extend_from_slice(if array.as_boolean().value(row) { b"true" } else { b"false" }),
        Kind::Int => write_int(out, array.as_primitive::<Int64Type>().value(row)),
        Kind::Float => write_float(out, array.as_primitive::<Float64Type>().value(row)),
        Kind::Decimal(scale) => write_decimal(out, array.as_primitive::<Decimal128Type>().value(row), scale),
        Kind::Date => write_date(out, array.as_primitive::<Date32Type>().value(row)),
        Kind::DateTime => types::moment_at(array, row).write(out),
        Kind::Time => types::moment_at(array, row).write_time(out),
        Kind::Text => out.extend_from_slice(types::text_at(array, row).unwrap_or_default().as_bytes()),
        Kind::List | Kind::Record => write_json(out, array, row),
        Kind::Other if let Some(floats) = array.as_primitive_opt::<Float32Type>() => {
            write_float32(out, floats.value(row))
        }
        Kind::Other => write_foreign(out, array, row, write_value, |out, text| out.extend_from_slice(text.as_bytes())),
    }
}

/// Writes `row` of `array` as JSON. What JSON has no value for, such as a date or NaN, is written as a string.
pub fn write_json(out: &mut Vec<u8>, array: &dyn Array, row: usize) {
    match Kind::of(array.data_type()) {
        _ if array.is_null(row) => out.extend_from_slice(b"null"),
        Kind::Null => out.extend_from_slice(b"null"),
        Kind::Bool | Kind::Int | Kind::Decimal(_) => write_value(out, array, row),
        Kind::Float if array.as_primitive::<Float64Type>().value(row).is_finite() => write_value(out, array, row),
        Kind::Float | Kind::Date | Kind::DateTime | Kind::Time => {
            out.push(b'"');
            write_value(out, array, row);
            out.push(b'"');
        }
        Kind::Text => match types::text_at(array, row) {
            Some(text) => write_json_text(out, text),
            None => out.extend_from_slice(b"null"),
        },
        Kind::List => {
            let lists = array.as_list::<i32>();
            let (field, members) = (lists.value_field(), lists.value(row));
            write_enclosed(out, *b"[]", members.len(), |out, index| write_member(out, field, &members, index));
        }
        Kind::Record => {
            let record = array.as_struct();
            write_enclosed(out, *b"{}", record.num_columns(), |out, index| {
                write_json_text(out, record.fields()[index].name());
                out.push(b':');
                write_member(out, &record.fields()[index], record.column(index), row);
            });
        }
        Kind::Other if array.as_primitive_opt::<Float32Type>().is_some_and(|floats| floats.value(row).is_finite()) => {
            write_value(out, array, row)
        }
        Kind::Other => write_foreign(out, array, row, write_json, write_json_text),
    }
}

/// Writes `text` as a JSON string.
pub fn write_json_text(out: &mut Vec<u8>, text: &str) {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    out.push(b'"');
    let mut rest = text.as_bytes();
    while let Some(at) = rest.iter().position(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
        out.extend_from_slice(&rest[..at]);
        out.push(b'\\');
        match rest[at] {
            b'\n' => out.push(b'n'),
            b'\r' => out.push(b'r'),
            b'\t' => out.push(b't'),
            byte @ ..b' ' => out.extend([b'u', b'0', b'0', HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 15)]]),
            byte => out.push(byte),
        }
        rest = &rest[at + 1..];
    }
    out.extend_from_slice(rest);
    out.push(b'"');
}

/// A foreign value is spelled like its canonical type where it has one, and otherwise by Arrow.
#[cold]
fn write_foreign(
    out: &mut Vec<u8>,
    array: &dyn Array,
    row: usize,
    write_canonical: fn(&mut Vec<u8>, &dyn Array, usize),
    write_text: fn(&mut Vec<u8>, &str),
) {
    if let Some(maps) = array.as_map_opt() {
        let entries = maps.value(row);
        return write_enclosed(out, *b"{}", entries.len(), |out, entry| {
            write_json_text(out, &crate::Value::from_array(entries.column(0), entry).to_string());
            out.push(b':');
            write_member(out, &entries.fields()[1], entries.column(1), entry);
        });
    }
    match &types::cast_exact(&array.slice(row, 1), &types::canonical(array.data_type())) {
        Ok(value) if Kind::of(value.data_type()) != Kind::Other => write_canonical(out, value, 0),
        // Beyond the year 294,000, where no calendar reaches, and where some tools put infinity.
        Err(_) if let DataType::Timestamp(unit @ (TimeUnit::Second | TimeUnit::Millisecond), _) = array.data_type() => {
            let data = array.to_data();
            write_text(out, &format!("{} {unit} since 1970", data.buffer::<i64>(0)[row]))
        }
        // Too fine or too far off for the canonical type; the error spells the value in full, and in UTC.
        Err(error)
            if let ErrorKind::Conversion { value, .. } = error.kind()
                && array.data_type().is_temporal() =>
        {
            write_text(out, &value.replace('T', " "))
        }
        _ => write_text(out, &array_value_to_string(array, row).unwrap_or_else(|error| error.to_string())),
    }
}

/// Writes `row` of the `members` of a list, record or map, which have this `field`.
fn write_member(out: &mut Vec<u8>, field: &Field, members: &dyn Array, row: usize) {
    match members.as_primitive_opt::<Float64Type>().filter(|_| Subtype::of(field) == Subtype::Float32) {
        Some(floats) if floats.is_valid(row) && floats.value(row).is_finite() => {
            write_float32(out, floats.value(row) as f32)
        }
        _ => write_json(out, members, row),
    }
}

fn write_enclosed(out: &mut Vec<u8>, [open, close]: [u8; 2], len: usize, write: impl Fn(&mut Vec<u8>, usize)) {
    out.push(open);
    for index in 0..len {
        out.extend((index > 0).then_some(b','));
        write(out, index);
    }
    out.push(close);
}
