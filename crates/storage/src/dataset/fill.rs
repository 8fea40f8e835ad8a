//! Giving the rows of one file the fields of its dataset.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, DictionaryArray, Int32Array, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use cursorx_core::Result;
use cursorx_core::engine::{Input, Output, Properties, RowEffect, Stage, Stream, Traits};
use cursorx_core::internal::{new_batch, schema_of};
use cursorx_expr::original::Subtype;
use cursorx_expr::{Needs, types};

use super::paths::PathFields;

/// A field that the file lacks has the value that its path gives, or else is null. One of a narrower type is widened.
pub(super) struct Fill {
    pub fields: SchemaRef,
    pub paths: Arc<PathFields>,
    pub file: usize,
}

impl Fill {
    /// The value of a field that the file lacks, as an array of one.
    fn constant(&self, field: &FieldRef) -> Result<ArrayRef> {
        match self.paths.find(field.name()) {
            Some(given) => Ok(types::cast_exact(&given.values.slice(self.file, 1), field.data_type())?),
            None => Ok(new_null_array(field.data_type(), 1)),
        }
    }
}

impl Stage for Fill {
    fn describe(&self) -> String {
        "fill".into()
    }

    fn properties(&self, input: &Properties) -> Result<Properties> {
        // Filters go on down to the fields that pass as they are.
        let field = |wanted: &FieldRef| match input.fields.fields().find(wanted.name()) {
            Some((_, own)) if own.data_type() == wanted.data_type() && Subtype::of(own) == Subtype::of(wanted) => {
                own.clone()
            }
            _ => wanted.clone(),
        };
        Ok(Properties::unordered(schema_of(self.fields.fields().iter().map(field))))
    }

    fn reads(&self, input: &Properties, wanted: &Needs) -> Needs {
        let mut needs = Needs::none();
        for field in input.fields.fields() {
            wanted.get(field.name()).into_iter().for_each(|members| needs.add(field.name(), members.clone()));
        }
        needs
    }

    fn traits(&self, _: &Properties) -> Traits {
        RowEffect::Kept.into()
    }

    /// The engine then casts the columns to the types of `output`.
    fn open(&self, input: Input, output: &Output) -> Result<Stream> {
        let is_lacking = |field: &&FieldRef| input.schema.fields().find(field.name()).is_none();
        let added: Vec<_> = output.schema.fields().iter().filter(is_lacking).cloned().collect();
        let constants = added.iter().map(|field| self.constant(field)).collect::<Result<Vec<_>>>()?;
        let schema = schema_of(input.schema.fields().iter().cloned().chain(added));
        Ok(input.stream.map_batches(move |batch, _| {
            let added = constants.iter().map(|constant| repeated(constant, batch.num_rows()));
            let columns = batch.columns().iter().cloned().map(Ok).chain(added);
            new_batch(&schema, columns.collect::<Result<_>>()?, batch.num_rows())
        }))
    }
}

fn repeated(constant: &ArrayRef, rows: usize) -> Result<ArrayRef> {
    Ok(match constant.data_type() {
        data_type if constant.logical_null_count() > 0 => new_null_array(data_type, rows),
        DataType::Utf8 => Arc::new(DictionaryArray::try_new(Int32Array::from_value(0, rows), constant.clone())?),
        _ => take(constant, &UInt32Array::from_iter_values(repeat_n(0, rows)), None)?,
    })
}
