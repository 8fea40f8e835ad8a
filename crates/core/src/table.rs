//! Rows held in memory.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, RecordBatch, StructArray, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, SchemaRef};
use cursorx_expr::original::Subtype;
use cursorx_expr::{Provenance, Value, types};

use crate::batch::{
    batch_bytes, canonical_field, canonical_schema, check_unique, compact, concat_batches, concat_columns, conform,
    field_index, new_batch, nullable_field, project, schema_of, slices,
};
use crate::context::Context;
use crate::context::budget::Reservation;
use crate::error::{Error, Purpose, Result};
use crate::join::KeyIndex;
use crate::order::BoundKeys;
use crate::plan::{Properties, Pushdown, Scan};
use crate::stream::Stream;

const PURPOSE: Purpose = Purpose {
    what: "the table",
    advice: "stream it instead, with cursor for import, groupx for groups, sortx for sort, and fetch(n) or export for fetch()",
};

/// So many batches of few rows are joined into one, lest their overhead outweigh their rows.
const SMALL_BATCHES: usize = 32;
const FEW_ROWS: usize = 256;

/// Rows in memory, counted against the budget. Clones share them.
///
/// It takes every verb that a [`Cursor`](crate::Cursor) takes, and gives a table at once.
#[derive(Clone)]
pub struct Table {
    context: Context,
    name: String,
    properties: Properties,
    keys: Vec<String>,
    rows: Arc<Stored>,
    /// On the keys, once `find` has asked for one; `None` if it does not fit.
    pub(crate) index: Arc<OnceLock<Option<(BoundKeys, KeyIndex)>>>,
}

struct Stored {
    batches: Vec<RecordBatch>,
    /// How many rows there are up to the end of each batch.
    ends: Vec<usize>,
    _reservation: Reservation,
}

impl Table {
    /// A table of `rows`, each with one value for each of `names`. A field takes the widest type of its values.
    pub fn from_rows<Row: IntoIterator<Item: Into<Value>>>(
        context: &Context,
        names: impl IntoIterator<Item = impl Into<String>>,
        rows: impl IntoIterator<Item = Row>,
    ) -> Result<Self> {
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        let rows: Vec<Vec<Value>> = rows.into_iter().map(|row| row.into_iter().map(Into::into).collect()).collect();
        if let Some(row) = rows.iter().find(|row| row.len() != names.len()) {
            return Err(Error::usage(format!("a row has {} values for {} fields", row.len(), names.len())));
        }
        let columns = names.iter().enumerate().map(|(at, name)| column_of(name, rows.iter().map(|row| &row[at])));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let schema = schema_of(
            names.iter().zip(&columns).map(|(name, column)| nullable_field(name, column.data_type().clone())),
        );
        Self::from_batches(context, schema.clone(), [new_batch(&schema, columns, rows.len())?])
    }

    /// A table of Arrow batches. Columns of the types that we compute on are not copied.
    pub fn from_batches(
        context: &Context,
        schema: SchemaRef,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Result<Self> {
        Self::with_fields(context, canonical_schema(&schema), batches)
    }

    /// A table of a `batch` that was put together from [`Value`]s, whose records keep the types that they came with.
    #[doc(hidden)]
    pub fn from_values(context: &Context, batch: RecordBatch) -> Result<Self> {
        let fields = schema_of(batch.schema_ref().fields().iter().map(|field| canonical_field(field)));
        Self::with_fields(context, fields, [batch])
    }

    fn with_fields(
        context: &Context,
        fields: SchemaRef,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Result<Self> {
        check_unique(fields.fields())?;
        let mut builder = TableBuilder::new(context, "a table", Properties::unordered(fields));
        for batch in batches {
            builder.push(conform(&batch, &builder.properties.fields)?)?;
        }
        builder.finish()
    }

    /// The job it belongs to.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Its fields.
    pub fn schema(&self) -> &SchemaRef {
        &self.properties.fields
    }

    /// Its rows, as Arrow batches.
    pub fn batches(&self) -> &[RecordBatch] {
        &self.rows.batches
    }

    /// How many rows it has.
    pub fn len(&self) -> usize {
        self.rows.ends.last().copied().unwrap_or(0)
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn locate(&self, row: usize) -> Option<(&RecordBatch, usize)> {
        let at = self.rows.ends.partition_point(|&end| end <= row);
        self.rows.batches.get(at).map(|batch| (batch, row + batch.num_rows() - self.rows.ends[at]))
    }

    /// The row at `index`, from 0, as a [`Value::Record`].
    pub fn row(&self, index: usize) -> Option<Value> {
        self.locate(index).map(|(batch, row)| Value::Record(StructArray::from(batch.slice(row, 1))))
    }

    /// Every row, as a [`Value::Record`].
    pub fn rows(&self) -> impl Iterator<Item = Value> + '_ {
        (0..self.len()).filter_map(|index| self.row(index))
    }

    /// The value of `field` in the row at `index`, from 0.
    pub fn value(&self, index: usize, field: &str) -> Result<Value> {
        let missing = || Error::usage(format!("the table has {} rows, so none at index {index}", self.len()));
        let (batch, row) = self.locate(index).ok_or_else(missing)?;
        let at = field_index(self.schema(), field)?;
        Ok(Subtype::of(self.schema().field(at)).detach(Value::from_array(batch.column(at), row)))
    }

    /// All values of `field`, as one Arrow array.
    pub fn column(&self, field: &str) -> Result<ArrayRef> {
        let at = field_index(self.schema(), field)?;
        concat_columns(self.schema().field(at).data_type(), self.batches().iter().map(|batch| batch.column(at)))
    }

    /// Makes `fields` its key, which [`find`](Self::find), `switch` and `join` use.
    pub fn with_keys(self, fields: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let keys: Vec<String> = fields.into_iter().map(Into::into).collect();
        keys.iter().try_for_each(|key| field_index(self.schema(), key).map(drop))?;
        Ok(Self { keys, index: Arc::default(), ..self })
    }

    /// The names of its key fields.
    pub fn keys(&self) -> &[String] {
        &self.keys
    }
}

fn column_of<'a>(name: &str, values: impl Iterator<Item = &'a Value> + Clone) -> Result<ArrayRef> {
    let widen = |common: DataType, value: &Value| {
        let next = value.data_type();
        types::common(&common, &next)
            .ok_or_else(|| Error::wrong_types(&format!("one field, {name},"), [&common, &next]))
    };
    let data_type = values.clone().try_fold(DataType::Null, widen)?;
    let cells = values.map(|value| types::cast_exact(&value.to_array(1), &data_type)).collect::<Result<Vec<_>, _>>()?;
    let cells: Vec<&dyn Array> = cells.iter().map(AsRef::as_ref).collect();
    Ok(if cells.is_empty() { new_empty_array(&data_type) } else { concat(&cells)? })
}

impl Scan for Table {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn describe(&self) -> String {
        format!("a table of {} rows", self.len())
    }

    fn properties(&self) -> Result<Properties> {
        Ok(self.properties.clone())
    }

    fn open(&self, wanted: &Pushdown) -> Result<Stream> {
        let (stored, bytes) = (self.rows.clone(), wanted.batch_bytes);
        let schema = wanted.schema(self.schema());
        let is_small = self.batches().len() <= 1 && self.batches().iter().all(|batch| batch_bytes(batch) <= bytes);
        let pieces = (0..stored.batches.len()).flat_map(move |at| {
            let picked = project(&stored.batches[at], &schema);
            picked
                .clone()
                .err()
                .map(Err)
                .into_iter()
                .chain(picked.into_iter().flat_map(move |batch| slices(batch, bytes)).map(Ok))
        });
        Ok(Stream::from_iter(&self.context, pieces).small_if(is_small))
    }

    /// A plan has its own handle on the table, so only that plan sees the change. One that does not fit is not made.
    fn read_as_text(&mut self, name: &str) -> bool {
        let Some((at, _)) = self
            .schema()
            .fields()
            .find(name)
            .filter(|(_, field)| Provenance::of(field).may_be_codes && *field.data_type() == DataType::Int64)
        else {
            return false;
        };
        let mut fields = self.schema().fields().to_vec();
        fields[at] = nullable_field(name, DataType::Utf8);
        let fields = schema_of(fields);
        let respelled = || {
            let mut table = TableBuilder::new(&self.context, &self.name, Properties::unordered(fields.clone()));
            for batch in self.batches() {
                let mut columns = batch.columns().to_vec();
                columns[at] = arrow::compute::cast(&columns[at], &DataType::Utf8)?;
                table.push(new_batch(&fields, columns, batch.num_rows())?)?;
            }
            table.finish()
        };
        respelled().map(|table| *self = table).is_ok()
    }
}

impl std::fmt::Debug for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

/// The names and then each row on a line of its own, with tabs between the values.
impl std::fmt::Display for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names: Vec<&str> = self.schema().fields().iter().map(|field| field.name().as_str()).collect();
        f.write_str(&names.join("\t"))?;
        for batch in self.batches() {
            for row in 0..batch.num_rows() {
                let spelled = |(field, column)| Subtype::of(field).detach(Value::from_array(column, row)).to_string();
                let fields = self.schema().fields().iter().map(AsRef::as_ref);
                let values: Vec<_> = fields.zip(batch.columns().iter().map(AsRef::as_ref)).map(spelled).collect();
                write!(f, "\n{}", values.join("\t"))?;
            }
        }
        Ok(())
    }
}

/// Collects batches, in order, into a [`Table`].
pub struct TableBuilder {
    context: Context,
    name: String,
    properties: Properties,
    batches: Vec<RecordBatch>,
    /// How many of the last batches have few rows.
    small: usize,
    rows: usize,
    reservation: Reservation,
}

impl TableBuilder {
    /// An empty builder for the rows of the input called `name`.
    pub fn new(context: &Context, name: &str, properties: Properties) -> Self {
        let (context, reservation) = (context.clone(), context.reservation());
        Self { context, name: name.into(), properties, batches: Vec::new(), small: 0, rows: 0, reservation }
    }

    /// How many rows it holds.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// `batch` as a table with these `fields` holds it: plain, and keeping no other rows alive.
    pub fn prepare(batch: &RecordBatch, fields: &SchemaRef) -> Result<RecordBatch> {
        let columns = conform(batch, fields)?.columns().iter().map(compact).collect::<Result<_>>()?;
        new_batch(fields, columns, batch.num_rows())
    }

    /// Adds a [prepared](Self::prepare) batch, or fails if its rows do not fit the budget.
    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        self.reservation.grow(batch_bytes(&batch), PURPOSE)?;
        self.rows += batch.num_rows();
        self.small = if batch.num_rows() < FEW_ROWS && batch_bytes(&batch) < self.context.batch_bytes() / 4 {
            self.small + 1
        } else {
            0
        };
        self.batches.push(batch);
        if self.small == SMALL_BATCHES {
            self.join_small()?;
        }
        Ok(())
    }

    fn join_small(&mut self) -> Result<()> {
        let small = self.batches.split_off(self.batches.len() - std::mem::take(&mut self.small));
        let joined = concat_batches(&self.properties.fields, &small)?;
        let saved = small.iter().map(batch_bytes).sum::<usize>().saturating_sub(batch_bytes(&joined));
        self.reservation.shrink(saved);
        self.batches.push(joined);
        Ok(())
    }

    /// The table.
    pub fn finish(mut self) -> Result<Table> {
        if self.small > 1 {
            self.join_small()?;
        }
        let ends = self.batches.iter().scan(0, |end, batch| {
            *end += batch.num_rows();
            Some(*end)
        });
        let rows = Arc::new(Stored { ends: ends.collect(), batches: self.batches, _reservation: self.reservation });
        Ok(Table {
            context: self.context,
            name: self.name,
            properties: self.properties,
            keys: Vec::new(),
            rows,
            index: Arc::default(),
        })
    }
}
