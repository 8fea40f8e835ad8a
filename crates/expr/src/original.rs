//! The Arrow type and metadata that a field came with.
//!
//! Verbs work on the few [`types`] of the language. A reader [`adopt`]s each field, which notes in its metadata what it
//! was, and a writer asks what it is [`restored`] to. Members of lists, records and maps have notes of their own.
//!
//! A note is a promise that every value fits the type. It lasts while a field is only passed on: an expression makes
//! a new field, which has none, and fields that are [`united`] keep only what they share.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, StringArray};
use arrow::datatypes::{DataType, Field, Float64Type, Metadata};

use crate::spelling::{parse_uuid, shortest_widening, write_uuid};
use crate::types::{self, Kind, cast_exact, map_members};
use crate::{Result, Value};

// Stored files hold these keys, so they cannot change.
const OURS: &str = "cursorx:";
/// The type, as Arrow spells it. A list has `Null` for its members.
const TYPE: &str = "cursorx:original";
/// Goes before each key of the metadata, which could mislead other tools while the field has another type.
const METADATA: &str = "cursorx:original:";

const EXTENSION: &str = "ARROW:extension:name";
const NOTED_EXTENSION: &str = "cursorx:original:ARROW:extension:name";
const UUID: &str = "arrow.uuid";

/// `field` under the types of the language, with notes of what it was. `scalar` chooses for all that has no members.
///
/// A UUID becomes text.
pub fn adopt(field: &Field, scalar: fn(&DataType) -> DataType) -> Field {
    let (own, values) = (field.data_type(), decoded(field.data_type()));
    let is_uuid = field.metadata().get(EXTENSION).is_some_and(|name| name == UUID);
    let (data_type, former) = match types::list_member(values) {
        Some(member) => {
            let former = map_members(values, &|_| Field::new_list_field(DataType::Null, true));
            (DataType::List(adopt(member, scalar).into()), Some(former).filter(|_| Kind::of(values) != Kind::List))
        }
        None if values.is_nested() => (map_members(values, &|member| adopt(member, scalar)), None),
        None if is_uuid && *own == DataType::FixedSizeBinary(16) => (DataType::Utf8, Some(own.clone())),
        None => (scalar(values), (scalar(values) != *own).then(|| own.clone())),
    };
    let noted = |(key, value): (&String, &String)| {
        (if key.starts_with(OURS) { key.clone() } else { format!("{METADATA}{key}") }, value.clone())
    };
    // The field's own notes come later and so win: it may have been adopted before.
    let notes = former.map(|former| (TYPE.to_owned(), former.to_string())).into_iter();
    let notes: Metadata = notes.chain(field.metadata().iter().map(noted)).collect();
    Field::new(field.name(), data_type, field.is_nullable()).with_metadata(notes)
}

/// The field that was adopted as `field`, under its present name.
pub fn restored(field: &Field) -> Field {
    let noted = field.metadata().get(TYPE).and_then(|note| note.parse().ok());
    let data_type = match (noted, field.data_type()) {
        (Some(list), DataType::List(member)) => map_members(&list, &|_| restored(member)),
        (Some(scalar), _) => scalar,
        (None, own) => map_members(own, &restored),
    };
    let entries = field.metadata().iter().filter(|(key, _)| *key != TYPE);
    let entries = entries.map(|(key, value)| (key.strip_prefix(METADATA).unwrap_or(key), value));
    Field::new(field.name(), data_type, field.is_nullable()).with_metadata(entries.collect::<Metadata>())
}

/// `field` without notes, at any depth. Those that come from outside may no longer be true.
pub fn forgotten(field: &Field) -> Field {
    without_notes(field.clone().with_data_type(map_members(field.data_type(), &forgotten)))
}

/// `field` with the notes of `source`, whose values it holds.
pub fn inherited(field: Field, source: &Field) -> Field {
    let mut field = without_notes(field);
    field.metadata_mut().extend(source.metadata().iter().filter(|(key, _)| is_note(key)));
    field
}

/// `field`, which holds the values of `one` and of the `other`, with the notes that are true of both.
pub fn united(field: Field, one: &Field, other: &Field) -> Field {
    if one.data_type().is_null() || other.data_type().is_null() {
        return inherited(field, if one.data_type().is_null() { other } else { one });
    }
    let is_alike =
        one.metadata().get(TYPE) == other.metadata().get(TYPE) && one.data_type().equals_datatype(other.data_type());
    let mut field = inherited(field, one);
    field.metadata_mut().retain(|key, value| !is_note(key) || is_alike && other.metadata().get(key) == Some(value));
    field
}

/// A `column` of the type of `field` as it would be had it come with that field, or an error if it could not have.
pub fn fitted(column: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    let original = without_encodings(&restored(field));
    cast_exact(&cast_exact(column, original.data_type())?, field.data_type())
}

/// `field` with the values of dictionaries and of runs in their place, at any depth.
pub fn without_encodings(field: &Field) -> Field {
    field.clone().with_data_type(map_members(decoded(field.data_type()), &without_encodings))
}

fn decoded(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => decoded(values),
        DataType::RunEndEncoded(_, values) => decoded(values.data_type()),
        other => other,
    }
}

fn is_note(key: &str) -> bool {
    key.starts_with(TYPE)
}

fn without_notes(mut field: Field) -> Field {
    field.metadata_mut().retain(|key, _| !is_note(key));
    field
}

/// An original type that has a say in how values are spelled, and in what a constant beside them means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Subtype {
    /// Any other.
    #[default]
    Plain,
    /// Floats that were 32 bits wide. The one nearest to 0.1 equals `0.1`, and is spelled so.
    Float32,
    /// Text that was a UUID, and so equals one in upper case too.
    Uuid,
}

impl Subtype {
    /// That of `field`, or of its list's members.
    #[inline]
    pub fn of(field: &Field) -> Self {
        let notes = field.metadata();
        match field.data_type() {
            DataType::Float64 if notes.get(TYPE).is_some_and(|note| note == "Float32") => Self::Float32,
            DataType::Utf8 if notes.get(NOTED_EXTENSION).is_some_and(|name| name == UUID) => Self::Uuid,
            DataType::List(member) => Self::of(member),
            _ => Self::Plain,
        }
    }

    /// What `constants` mean beside values of this subtype.
    pub fn read(self, constants: &ArrayRef) -> ArrayRef {
        let values = (0..constants.len()).map(|row| Value::from_array(constants, row));
        match self {
            Self::Float32 if types::is_number(constants.data_type()) => {
                // A number beyond the range is not infinity, nor zero.
                let nearest =
                    |float: f64| Some(f64::from(float as f32)).filter(|near| near.is_normal()).unwrap_or(float);
                Arc::new(values.map(|value| value.as_float().map(nearest)).collect::<Float64Array>())
            }
            Self::Uuid if types::is_text(constants.data_type()) => {
                let respelled = |text: &str| {
                    let mut out = Vec::new();
                    parse_uuid(text.as_bytes()).inspect(|bytes| write_uuid(&mut out, bytes))?;
                    String::from_utf8(out).ok()
                };
                let texts = values.map(|value| value.as_str().map(|text| respelled(text).unwrap_or(text.into())));
                Arc::new(texts.collect::<StringArray>())
            }
            _ => constants.clone(),
        }
    }

    /// A `value` of this subtype for use on its own: a 32-bit float becomes the float that is spelled like it.
    pub fn detach(self, value: Value) -> Value {
        match (self, value) {
            (Self::Float32, Value::Float(float)) => Value::Float(shortest_widening(float as f32)),
            (Self::Float32, Value::List(members)) if *members.data_type() == DataType::Float64 => {
                let floats = members.as_primitive::<Float64Type>();
                Value::List(Arc::new(floats.unary::<_, Float64Type>(|float| shortest_widening(float as f32))))
            }
            (_, value) => value,
        }
    }
}

/// `field` with the type by which its values are spelled, which has 32-bit floats wherever the original had.
pub fn for_spelling(field: &Field) -> Field {
    let is_narrow = field.data_type().is_floating() && Subtype::of(field) == Subtype::Float32;
    let data_type = if is_narrow { DataType::Float32 } else { map_members(field.data_type(), &for_spelling) };
    field.clone().with_data_type(data_type)
}
