//! What a Parquet file says of a field, and the `parquet` crate leaves out of its Arrow field.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use arrow::ipc::convert::try_schema_from_ipc_buffer;
use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::basic::{ConvertedType, LogicalType};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

/// The key, in a field's metadata, of an annotation that no Arrow type has.
const ANNOTATION: &str = "PARQUET:annotation";
const INTERVAL: &str = "INTERVAL";
const VARIANT: &str = "VARIANT";

/// The key by which the `parquet` crate writes a time as one in UTC.
const TIME_IN_UTC: &str = "adjusted_to_utc";

/// The fields of the Arrow schema that is `encoded` in a file's metadata, as its writer gave them.
pub(super) fn arrow_fields(encoded: &KeyValue) -> Option<Fields> {
    Some(try_schema_from_ipc_buffer(&BASE64_STANDARD.decode(encoded.value.as_ref()?).ok()?).ok()?.fields)
}

/// `field` with the annotation of its `node` in its metadata.
pub(super) fn noted(mut field: Field, node: &Type) -> Field {
    let info = node.get_basic_info();
    let (key, value) = match (info.logical_type_ref(), info.converted_type()) {
        (Some(LogicalType::Time(time)), _) if time.is_adjusted_to_u_t_c => (TIME_IN_UTC, String::new()),
        (Some(LogicalType::Variant(_)), _) => (ANNOTATION, VARIANT.into()),
        (_, own @ (ConvertedType::INTERVAL | ConvertedType::ENUM | ConvertedType::BSON)) => {
            (ANNOTATION, own.to_string())
        }
        _ => return field,
    };
    field.metadata_mut().insert(key, value);
    field
}

/// `field` with the zone that the file's Arrow schema has `given` it. The crate drops that of seconds, which are
/// stored as milliseconds.
pub(super) fn with_zone<'a>(field: Field, given: impl FnOnce() -> Option<&'a FieldRef>) -> Field {
    if let DataType::Timestamp(TimeUnit::Millisecond, Some(_)) = field.data_type()
        && let Some(DataType::Timestamp(TimeUnit::Second, zone @ Some(_))) = given().map(|given| given.data_type())
    {
        return field.with_data_type(DataType::Timestamp(TimeUnit::Millisecond, zone.clone()));
    }
    field
}

/// Whether `field` is [`noted`] as an interval.
pub(super) fn is_interval(field: &Field) -> bool {
    field.metadata().get(ANNOTATION).is_some_and(|annotation| annotation == INTERVAL)
}

/// The `schema` that the crate made of `fields`, with the annotations that are [`noted`] in them.
pub(super) fn annotated(schema: &SchemaDescriptor, fields: &Schema) -> SchemaDescriptor {
    let mut root = schema.root_schema().clone();
    if let Type::GroupType { fields: nodes, .. } = &mut root {
        for (node, field) in nodes.iter_mut().zip(fields.fields()) {
            // Metadata may come from anywhere, so one that does not suit the type is passed over.
            if let Some(Ok(annotated)) = field.metadata().get(ANNOTATION).map(|name| with_annotation(node, name)) {
                *node = annotated;
            }
        }
    }
    SchemaDescriptor::new(Arc::new(root))
}

fn with_annotation(node: &TypePtr, annotation: &str) -> Result<TypePtr, ParquetError> {
    let info = node.get_basic_info();
    let id = info.has_id().then(|| info.id());
    let annotated = match &**node {
        Type::PrimitiveType { physical_type, type_length, .. } => {
            let bytes = Type::primitive_type_builder(node.name(), *physical_type).with_length(*type_length);
            bytes.with_converted_type(annotation.parse()?).with_repetition(info.repetition()).with_id(id).build()?
        }
        Type::GroupType { fields, .. } if annotation == VARIANT => {
            let group = Type::group_type_builder(node.name()).with_logical_type(Some(LogicalType::variant(Some(1))));
            group.with_fields(fields.clone()).with_repetition(info.repetition()).with_id(id).build()?
        }
        Type::GroupType { .. } => return Ok(node.clone()),
    };
    Ok(Arc::new(annotated))
}
