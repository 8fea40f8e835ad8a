//! The caller's own row types, in and out.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use cursorx_core::internal::{conform, nullable_field, schema_of};
use cursorx_core::{Context, Cursor, Error, Result, Verbs, col};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_arrow::schema::{SchemaLike, TracingOptions};

/// A row's size is not known until it is serialized, so a batch takes few enough that long ones fit too.
const BATCH_ROWS: usize = 256;

/// Cursors from and to rows of the caller's own types. Both ways stream.
///
/// ```
/// use cursorx::prelude::*;
/// use serde::{Deserialize, Serialize};
///
/// #[derive(Serialize, Deserialize, Debug, PartialEq)]
/// struct Reading {
///     sensor: u32,
///     level: f64,
/// }
///
/// let job = Context::builder().build()?;
/// let readings = (0..1000).map(|n| Reading { sensor: n % 2, level: n.into() });
/// let peaks = Cursor::from_serde(&job, readings)?.groupx(["sensor"], ["max(level):level"])?;
/// let peaks: Vec<Reading> = peaks.rows()?.collect::<Result<_, _>>()?;
/// assert_eq!(peaks, [Reading { sensor: 0, level: 998.0 }, Reading { sensor: 1, level: 999.0 }]);
/// # Ok::<(), cursorx::Error>(())
/// ```
pub trait SerdeRows: Sized {
    /// A cursor over `rows`, whose fields follow from their type alone. An enum without data becomes text.
    ///
    /// A type that parses itself from text, such as a date, does not tell what it is: use
    /// [`from_serde_as`](Self::from_serde_as) for rows that hold one.
    fn from_serde<T: Serialize + DeserializeOwned>(
        context: &Context,
        rows: impl IntoIterator<Item = T, IntoIter: Send + 'static>,
    ) -> Result<Self> {
        let fields = fields_of::<T>().map_err(|error| {
            Error::usage(format!("the rows' type does not tell its fields, so give them to from_serde_as: {error}"))
        })?;
        Self::from_serde_as(context, Arc::new(Schema::new(fields)), rows)
    }

    /// A cursor over `rows`, which have the fields of `schema`.
    fn from_serde_as(
        context: &Context,
        schema: SchemaRef,
        rows: impl IntoIterator<Item: Serialize, IntoIter: Send + 'static>,
    ) -> Result<Self>;

    /// The rows as values of `T`, matched by field name. They end after an error.
    ///
    /// Where `T` tells its fields, only those are read, and each is converted without loss or fails: an `f64` takes
    /// a column of integers. Otherwise each column must have its member's type already; dates, times and decimals
    /// come as text. Guessed types are [`settled`](Cursor::settled) first.
    fn rows<T: DeserializeOwned>(self) -> Result<Rows<T>>;
}

impl SerdeRows for Cursor {
    fn from_serde_as(
        context: &Context,
        schema: SchemaRef,
        rows: impl IntoIterator<Item: Serialize, IntoIter: Send + 'static>,
    ) -> Result<Self> {
        let (mut rows, fields) = (rows.into_iter().fuse(), schema.fields().clone());
        let batches = std::iter::from_fn(move || {
            let rows: Vec<_> = rows.by_ref().take(BATCH_ROWS).collect();
            (!rows.is_empty()).then(|| serde_arrow::to_record_batch(&fields, &rows).map_err(Error::external))
        });
        Self::from_batches(context, schema, batches)
    }

    fn rows<T: DeserializeOwned>(self) -> Result<Rows<T>> {
        let members = Schema::new(fields_of::<T>().unwrap_or_default());
        let names = || members.fields().iter().map(|member| member.name());
        // A name that is missing may have a default, or be a tuple's position. That is for serde to judge.
        let can_prune = names().len() > 0 && names().all(|name| self.schema().index_of(name).is_ok());
        let cursor = if can_prune { self.project(names().map(col))? } else { self }.settled()?;
        let schema = schema_of(cursor.schema().fields().iter().map(|field| {
            nullable_field(field.name(), members.field_with_name(field.name()).unwrap_or(field).data_type().clone())
        }));
        Ok(Rows { cursor: Some(cursor), schema, ready: Vec::new().into_iter() })
    }
}

/// A cursor's rows as values of `T`. See [`SerdeRows::rows`].
#[must_use = "rows are read only as they are asked for"]
pub struct Rows<T> {
    /// Gone after its end or an error.
    cursor: Option<Cursor>,
    /// The cursor's fields, under the types that `T` has for them.
    schema: SchemaRef,
    ready: std::vec::IntoIter<T>,
}

impl<T: DeserializeOwned> Rows<T> {
    fn try_next(&mut self) -> Result<Option<T>> {
        while self.ready.len() == 0
            && let Some(mut cursor) = self.cursor.take()
            && let Some(batch) = cursor.next_batch()?
        {
            self.ready = self.deserialize(&batch)?.into_iter();
            self.cursor = Some(cursor);
        }
        Ok(self.ready.next())
    }

    fn deserialize(&self, batch: &RecordBatch) -> Result<Vec<T>> {
        serde_arrow::from_record_batch(&conform(batch, &self.schema)?).map_err(Error::external)
    }
}

impl<T: DeserializeOwned> Iterator for Rows<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Self::Item> {
        self.try_next().transpose()
    }
}

fn fields_of<T: DeserializeOwned>() -> serde_arrow::Result<Vec<FieldRef>> {
    let options = TracingOptions::new().strings_as_large_utf8(false).sequence_as_large_list(false);
    Vec::from_type::<T>(options.bytes_as_large_binary(false).enums_without_data_as_strings(true).map_as_struct(false))
}
