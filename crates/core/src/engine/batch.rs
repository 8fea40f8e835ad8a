//! Building, measuring and reshaping record batches.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StructArray};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use cursorx_expr::types;

use crate::Result;

/// The name of the hidden binary column that holds each row's raw text, newline included.
pub const LINE: &str = "\0line";

/// Roughly what an array's own structs and allocations cost.
const ARRAY_OVERHEAD: usize = 192;

/// Bounds what a batch of narrow rows can grow to when later verbs widen them.
const MAX_BATCH_ROWS: usize = 8192;

/// The field of the [`LINE`] column.
pub fn line_field() -> FieldRef {
    nullable_field(LINE, DataType::Binary)
}

/// A field. All of ours may hold nulls.
pub fn nullable_field(name: impl Into<String>, data_type: DataType) -> FieldRef {
    Arc::new(Field::new(name, data_type, true))
}

/// A schema of these fields.
pub fn schema_of(fields: impl IntoIterator<Item = FieldRef>) -> SchemaRef {
    Arc::new(Schema::new(fields.into_iter().collect::<Vec<_>>()))
}

/// A batch of `rows` rows, which may have no columns.
pub fn new_batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}

/// Where the field called `name` is, or an error that suggests a near miss.
pub fn field_index(fields: &Schema, name: &str) -> Result<usize> {
    let names = || fields.fields().iter().map(|field| field.name().as_str());
    Ok(names().position(|other| other == name).ok_or_else(|| cursorx_expr::Error::unknown_field(name, names()))?)
}

/// The bytes of a column's own rows, whatever larger buffers it is a slice of.
pub fn column_bytes(column: &dyn Array) -> usize {
    let rows = column.len();
    let span = |offsets: &[i32]| (offsets[rows] - offsets[0]) as usize;
    let values = match column.data_type() {
        DataType::Utf8 => 4 * rows + span(column.as_string::<i32>().value_offsets()),
        DataType::Binary => 4 * rows + span(column.as_binary::<i32>().value_offsets()),
        DataType::Struct(_) => column.as_struct().columns().iter().map(|member| column_bytes(member)).sum(),
        DataType::List(_) => {
            let list = column.as_list::<i32>();
            let offsets = list.value_offsets();
            4 * rows + column_bytes(&list.values().slice(offsets[0] as usize, span(offsets)))
        }
        // What it will take once decoded, which anything that keeps it does.
        DataType::Dictionary(..) => {
            let values = column.as_any_dictionary().values();
            rows * (column_bytes(values) / values.len().max(1))
        }
        other => other.primitive_width().map_or_else(
            || column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_buffer_memory_size()),
            |width| width * rows,
        ),
    };
    values + rows / 8
}

/// The memory that keeping a batch costs.
pub fn batch_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| ARRAY_OVERHEAD + column_bytes(column)).sum()
}

/// How many rows of `row_bytes` each make a batch of about `batch_bytes`.
pub fn rows_per_batch(batch_bytes: usize, row_bytes: usize) -> usize {
    (batch_bytes / row_bytes.max(1)).clamp(1, MAX_BATCH_ROWS)
}

/// Picks the columns of `schema` from `batch` by name, and casts them to its types without loss.
pub fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let found = batch.schema_ref();
    if Arc::ptr_eq(found, schema) {
        return Ok(batch.clone());
    }
    let columns = schema.fields().iter().enumerate().map(|(index, field)| {
        let in_place = found.fields().get(index).is_some_and(|other| other.name() == field.name());
        let index = if in_place { index } else { field_index(found, field.name())? };
        conform_column(batch.column(index), field.data_type())
    });
    new_batch(schema, columns.collect::<Result<_>>()?, batch.num_rows())
}

fn conform_column(column: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    match (column.data_type(), to) {
        (from, to) if from == to => Ok(column.clone()),
        (DataType::Struct(from), DataType::Struct(members)) => {
            let (record, from) = (column.as_struct(), Schema::new(from.clone()));
            let columns = members
                .iter()
                .map(|member| conform_column(record.column(field_index(&from, member.name())?), member.data_type()));
            let (columns, nulls) = (columns.collect::<Result<_>>()?, record.nulls().cloned());
            Ok(Arc::new(StructArray::try_new_with_length(members.clone(), columns, nulls, record.len())?))
        }
        _ => Ok(types::cast_exact(&types::plain(column)?, to)?),
    }
}

/// The fields of a foreign `schema` under the types that we compute on.
pub fn canonical_schema(schema: &Schema) -> SchemaRef {
    schema_of(
        schema
            .fields()
            .iter()
            .map(|field| nullable_field(field.name(), types::logical(&types::canonical(field.data_type())))),
    )
}

/// `schema` with dictionaries as plain text.
pub fn plain_schema(schema: &Schema) -> SchemaRef {
    schema_of(
        schema
            .fields()
            .iter()
            .map(|field| Arc::new(field.as_ref().clone().with_data_type(types::logical(field.data_type())))),
    )
}
