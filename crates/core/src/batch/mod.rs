//! Building, measuring and reshaping record batches.
//!
//! A schema says `Utf8` for text. Any batch may hold such a column as a dictionary instead, whose values are never null.

mod dictionaries;
mod hidden;
mod kernels;
mod reshape;
mod size;

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use cursorx_expr::{Expr, Needs, Provenance, original, types};

pub use self::dictionaries::{PerDictionary, as_dictionary, same_entries};
pub use self::hidden::{Hidden, line_field};
pub use self::kernels::{changes_of, gather, integer_bounds, set_places};
pub use self::reshape::{compact, concat_batches, concat_columns, conform, keep_rows, project, records, take_within};
pub use self::size::{batch_bytes, column_bytes, decoded_bytes, rows_per_batch, slices, widest_row};
pub use crate::encoding::LINE;
use crate::error::{Error, Result};

/// A field. All of ours may hold nulls.
pub fn nullable_field(name: impl Into<String>, data_type: DataType) -> FieldRef {
    Arc::new(Field::new(name, data_type, true))
}

/// A schema of these fields.
pub fn schema_of(fields: impl IntoIterator<Item = FieldRef>) -> SchemaRef {
    Arc::new(Schema::new(fields.into_iter().collect::<Vec<_>>()))
}

/// A batch of `rows` rows, which may have no columns. Text may be in either form, whatever `schema` says.
pub fn new_batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let mut pairs = schema.fields().iter().zip(&columns);
    let is_as_stated = pairs.all(|(field, column)| field.data_type() == column.data_type());
    let schema = if is_as_stated { schema.clone() } else { Arc::new(Schema::new(as_found(schema.fields(), &columns))) };
    Ok(RecordBatch::try_new_with_options(schema, columns, &RecordBatchOptions::new().with_row_count(Some(rows)))?)
}

/// `fields` with their text in the form that their `columns` have it in.
fn as_found(fields: &Fields, columns: &[ArrayRef]) -> Fields {
    let as_found = |(field, column): (&FieldRef, &ArrayRef)| {
        let (stated, found) = (field.data_type(), column.data_type());
        let is_other_form = stated != found && types::logical(stated).equals_datatype(&types::logical(found));
        if is_other_form { Arc::new(Field::clone(field).with_data_type(found.clone())) } else { field.clone() }
    };
    fields.iter().zip(columns).map(as_found).collect()
}

/// Where the field called `name` is, or an error that suggests a near miss.
pub fn field_index(fields: &Schema, name: &str) -> Result<usize> {
    let names = || fields.fields().iter().map(|field| field.name().as_str());
    Ok(names().position(|other| other == name).ok_or_else(|| cursorx_expr::Error::unknown_field(name, names()))?)
}

/// Fails if two of `fields` have one name.
pub fn check_unique(fields: &[FieldRef]) -> Result<()> {
    let mut seen = HashSet::new();
    match fields.iter().find(|field| !seen.insert(field.name())) {
        Some(field) => {
            Err(Error::usage(format!("two fields would be called {}: give one another name with x:F", field.name())))
        }
        None => Ok(()),
    }
}

/// The fields of another program's `schema` under the types that we compute on. Each remembers its own.
pub fn canonical_schema(schema: &Schema) -> SchemaRef {
    schema_of(schema.fields().iter().map(|field| canonical_field(&original::forgotten(field))))
}

/// `field` under the type that we compute on. Any notes of its original that it has are believed.
pub(crate) fn canonical_field(field: &Field) -> FieldRef {
    Arc::new(Provenance::default().mark(original::adopt(field, types::canonical).with_nullable(true)))
}

/// The members of `fields` that `exprs` read.
pub fn needs_of<'a>(exprs: impl IntoIterator<Item = &'a Expr>, fields: &Schema) -> Needs {
    let mut needs = Needs::none();
    for expr in exprs {
        needs.merge(&expr.resolve(fields).as_ref().unwrap_or(expr).needs());
    }
    needs
}

/// The rows in which any of the key `columns` is null, as nulls.
pub fn any_null(columns: &[ArrayRef]) -> Option<NullBuffer> {
    let nulls =
        columns.iter().fold(None, |any, column| NullBuffer::union(any.as_ref(), column.logical_nulls().as_ref()));
    nulls.filter(|nulls| nulls.null_count() > 0)
}
