//! Picking columns and rows.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, MutableArrayData, RecordBatch, StructArray, UInt32Array, make_array,
    new_empty_array, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat, filter_record_batch, take};
use arrow::datatypes::{DataType, Fields, SchemaRef};
use cursorx_expr::types;

use super::dictionaries::concat_dictionaries;
use super::size::{bytes_at, widest_row};
use super::{as_found, column_bytes, new_batch};
use crate::error::{Error, Result};

/// Among more fields than this, a name is looked up in a map.
const FEW_FIELDS: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Dictionaries {
    Keep,
    Decode,
}

/// Picks the columns of `schema` from `batch` by name, and casts them to exactly its types, without loss.
pub fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    pick(batch, schema, Dictionaries::Decode)
}

/// As [`conform`], but text stays in the form that it has.
pub fn project(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    pick(batch, schema, Dictionaries::Keep)
}

fn pick(batch: &RecordBatch, schema: &SchemaRef, dictionaries: Dictionaries) -> Result<RecordBatch> {
    if Arc::ptr_eq(batch.schema_ref(), schema) {
        return Ok(batch.clone());
    }
    let columns = pick_columns(batch.schema_ref().fields(), batch.columns(), schema.fields(), dictionaries)?;
    new_batch(schema, columns, batch.num_rows())
}

fn pick_columns(found: &Fields, columns: &[ArrayRef], wanted: &Fields, form: Dictionaries) -> Result<Vec<ArrayRef>> {
    let names = || found.iter().map(|field| field.name().as_str());
    let mut places: Option<HashMap<&str, usize>> = None;
    let column = |(at, field): (usize, &arrow::datatypes::FieldRef)| {
        let name = field.name().as_str();
        let place = match found.get(at) {
            Some(in_place) if in_place.name() == name => Some(at),
            _ if wanted.len() <= FEW_FIELDS => names().position(|other| other == name),
            _ => places.get_or_insert_with(|| names().zip(0..).collect()).get(name).copied(),
        };
        let place = place.ok_or_else(|| cursorx_expr::Error::unknown_field(name, names()))?;
        cast(&columns[place], field.data_type(), form)
    };
    wanted.iter().enumerate().map(column).collect()
}

fn cast(column: &ArrayRef, to: &DataType, form: Dictionaries) -> Result<ArrayRef> {
    match (column.data_type(), to) {
        (from, to) if from == to => Ok(column.clone()),
        (from, DataType::Utf8) if form == Dictionaries::Keep && types::is_text(from) => Ok(column.clone()),
        (DataType::Struct(found), DataType::Struct(wanted)) => {
            let members = pick_columns(found, column.as_struct().columns(), wanted, form)?;
            let fields = as_found(wanted, &members);
            Ok(Arc::new(StructArray::try_new_with_length(fields, members, column.nulls().cloned(), column.len())?))
        }
        _ => Ok(types::cast_exact(&types::plain(column)?, to)?),
    }
}

/// The rows of `members` as one column of records.
pub fn records(members: RecordBatch, nulls: Option<arrow::buffer::NullBuffer>) -> Result<StructArray> {
    let (schema, columns, rows) = members.into_parts();
    Ok(StructArray::try_new_with_length(schema.fields().clone(), columns, nulls, rows)?)
}

/// The columns of `schema`, in the rows that are `kept`.
pub fn keep_rows(batch: &RecordBatch, schema: &SchemaRef, kept: BooleanBuffer) -> Result<RecordBatch> {
    Ok(filter_record_batch(&project(batch, schema)?, &BooleanArray::new(kept, None))?)
}

/// The `rows` of `batch`, which may repeat or be null, unless they would take more than `max_bytes`.
pub fn take_within(batch: &RecordBatch, rows: &UInt32Array, max_bytes: usize) -> Result<RecordBatch> {
    let bytes = || batch.columns().iter().map(|column| bytes_at(column, rows.values())).sum();
    // A bound from the longest rows is quicker to find than the size, unless there are many more of them than are taken.
    let is_surely_small = || {
        let widest = || batch.columns().iter().map(|column| widest_row(column)).sum::<usize>();
        batch.num_rows() <= 4 * rows.len() && widest().saturating_mul(rows.len()) <= max_bytes
    };
    if let Some(bytes) = (max_bytes < usize::MAX && !is_surely_small()).then(bytes).filter(|&bytes| bytes > max_bytes) {
        return Err(Error::too_large(bytes));
    }
    let columns = batch.columns().iter().map(|column| match column.is_empty() {
        true => Ok(new_null_array(column.data_type(), rows.len())),
        false => take(column, rows, None),
    });
    new_batch(batch.schema_ref(), columns.collect::<Result<_, _>>()?, rows.len())
}

/// One column after another. They have `data_type`, with text in either form.
pub fn concat_columns<'a>(data_type: &DataType, parts: impl IntoIterator<Item = &'a ArrayRef>) -> Result<ArrayRef> {
    let parts: Vec<&ArrayRef> = parts.into_iter().collect();
    match parts[..] {
        [] => Ok(new_empty_array(data_type)),
        [only] => Ok(Arc::clone(only)),
        _ if let Some(coded) = concat_dictionaries(&parts)? => Ok(coded),
        _ => {
            let plain = parts.iter().map(|part| cast(part, data_type, Dictionaries::Decode));
            let plain = plain.collect::<Result<Vec<_>>>()?;
            Ok(concat(&plain.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
        }
    }
}

/// One batch after another. Each has the columns of `schema`, in their places.
pub fn concat_batches(schema: &SchemaRef, parts: &[RecordBatch]) -> Result<RecordBatch> {
    let fields = schema.fields().iter().enumerate();
    let columns = fields.map(|(at, field)| concat_columns(field.data_type(), parts.iter().map(|part| part.column(at))));
    new_batch(schema, columns.collect::<Result<_>>()?, parts.iter().map(RecordBatch::num_rows).sum())
}

/// `column`, copied if it is a slice that would keep much larger buffers alive.
pub fn compact(column: &ArrayRef) -> Result<ArrayRef> {
    const ALLOCATOR_SLACK: usize = 256;
    let own = column_bytes(column);
    if column.get_buffer_memory_size() <= own + own / 4 + ALLOCATOR_SLACK {
        return Ok(column.clone());
    }
    let data = column.to_data();
    let mut copy = MutableArrayData::try_new(vec![&data], false, column.len())?;
    copy.try_extend(0, 0, column.len())?;
    let mut copy = make_array(copy.freeze());
    copy.shrink_to_fit();
    Ok(copy)
}
