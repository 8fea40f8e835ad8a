//! Rows held in memory.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StructArray, new_empty_array};
use arrow::compute::{concat, concat_batches};
use arrow::datatypes::{DataType, SchemaRef};
use cursorx_expr::{Value, col, lit, types};

use crate::engine::{
    Demand, Job, Jobs, Origin, Purpose, Reservation, Shape, Stream, Target, Verb, batch_bytes, conform, field_index,
    new_batch, nullable_field, rows_per_batch, schema_of,
};
use crate::verbs::project::check_unique;
use crate::{Context, Cursor, Error, Flow, Result, Verbs};

const PURPOSE: Purpose = Purpose {
    what: "the table",
    advice: "stream it instead, with cursor for import, groupx for groups, sortx for sort, and fetch(n) or export for fetch()",
};

/// So many batches of few rows are joined into one, lest their overhead outweigh their rows.
const SMALL_BATCHES: usize = 32;
const FEW_ROWS: usize = 256;

/// Rows in memory, counted against the budget. Clones share them.
///
/// It takes every verb that a [`Cursor`] takes, and gives a table at once.
#[derive(Clone)]
pub struct Table {
    context: Context,
    name: String,
    shape: Shape,
    keys: Vec<String>,
    rows: Arc<Stored>,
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
        check_unique(schema.fields())?;
        let mut builder =
            TableBuilder::new(context, "a table", Shape::unordered(crate::engine::canonical_schema(&schema)));
        batches.into_iter().try_for_each(|batch| builder.push(batch))?;
        builder.finish()
    }

    /// The job it belongs to.
    pub fn context(&self) -> &Context {
        &self.context
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Its fields.
    pub fn schema(&self) -> &SchemaRef {
        &self.shape.fields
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
        Ok(Value::from_array(batch.column(field_index(self.schema(), field)?), row))
    }

    /// All values of `field`, as one Arrow array.
    pub fn column(&self, field: &str) -> Result<ArrayRef> {
        let at = field_index(self.schema(), field)?;
        let parts: Vec<&dyn Array> = self.batches().iter().map(|batch| batch.column(at).as_ref()).collect();
        Ok(if parts.is_empty() { new_empty_array(self.schema().field(at).data_type()) } else { concat(&parts)? })
    }

    /// Makes `fields` its key, which [`find`](Self::find), `switch` and `join` use.
    pub fn with_keys(self, fields: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let keys: Vec<String> = fields.into_iter().map(Into::into).collect();
        keys.iter().try_for_each(|key| field_index(self.schema(), key).map(drop))?;
        Ok(Self { keys, ..self })
    }

    /// The names of its key fields.
    pub fn keys(&self) -> &[String] {
        &self.keys
    }

    /// The first record whose key is `key`. A null matches nothing.
    pub fn find(&self, key: impl IntoIterator<Item = impl Into<Value>>) -> Result<Option<Value>> {
        let key: Vec<Value> = key.into_iter().map(Into::into).collect();
        if key.len() != self.keys.len() || key.is_empty() {
            let (given, own) = (key.len(), self.keys.len());
            return Err(Error::usage(format!(
                "find was given {given} values for {own} key fields: set those with keys(K)"
            )));
        }
        if key.iter().any(Value::is_null) {
            return Ok(None);
        }
        let equal = self.keys.iter().zip(key).map(|(field, value)| col(field).equals(lit(value)));
        self.first_where(equal.reduce(|all, next| all.and(next)).unwrap_or(lit(true)))
    }

    /// The first record where `condition` holds. It is `select@1` in scripts.
    pub fn first_where(&self, condition: impl cursorx_expr::IntoExpr) -> Result<Option<Value>> {
        Ok(self.cursor().select(condition)?.limit(1)?.collect()?.row(0))
    }

    /// A cursor over its rows.
    pub fn cursor(&self) -> Cursor {
        Cursor::new(&self.context, self.clone()).expect("a table always has a shape")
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

impl Origin for Table {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn describe(&self) -> String {
        format!("a table of {} rows", self.len())
    }

    fn shape(&self) -> Result<Shape> {
        Ok(self.shape.clone())
    }

    fn open(&self, demand: &Demand) -> Result<Stream> {
        let schema = demand.pick(&self.shape, self.schema())?;
        let slices = self.batches().iter().enumerate().flat_map(|(at, batch)| {
            let rows = batch.num_rows();
            let step = rows_per_batch(demand.batch_bytes, batch_bytes(batch) / rows);
            (0..rows).step_by(step).map(move |start| (at, start, step.min(rows - start)))
        });
        let (stored, picked) = (self.rows.clone(), schema.clone());
        let jobs = slices.collect::<Vec<_>>().into_iter().map(move |(at, start, rows)| {
            let slice = conform(&stored.batches[at], &picked).map(|batch| batch.slice(start, rows));
            Box::new(|| slice) as Job
        });
        Ok(Stream::new(&self.context, schema.clone(), Jobs::new(schema, jobs)))
    }
}

impl Flow for Table {
    type Outcome<T> = T;

    fn attach(self, verb: impl Verb + 'static) -> Result<Self> {
        let keeps =
            |key: &String| field_index(self.schema(), key).is_ok_and(|index| verb.keeps_field(&self.shape, index));
        let keys = if self.keys.iter().all(keeps) { self.keys.clone() } else { Vec::new() };
        Ok(Self { keys, ..self.cursor().attach(verb)?.collect()? })
    }

    fn finish_with<T>(self, read: impl FnOnce(Cursor) -> Result<T> + Send + 'static) -> Result<T> {
        read(self.cursor())
    }

    fn write_to(self, target: impl Target + 'static) -> Result<()> {
        self.cursor().write_to(target)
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
                let values: Vec<_> =
                    batch.columns().iter().map(|column| Value::from_array(column, row).to_string()).collect();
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
    shape: Shape,
    batches: Vec<RecordBatch>,
    /// How many of the last batches have few rows.
    small: usize,
    rows: usize,
    reservation: Reservation,
}

impl TableBuilder {
    /// An empty builder for the rows of the input called `name`.
    pub fn new(context: &Context, name: &str, shape: Shape) -> Self {
        let (context, reservation) = (context.clone(), context.reservation());
        Self { context, name: name.into(), shape, batches: Vec::new(), small: 0, rows: 0, reservation }
    }

    /// How many rows it holds.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Adds the rows of `batch`, or fails if they do not fit the budget.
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
        self.batches.push(conform(&batch, &self.shape.fields)?);
        if self.small == SMALL_BATCHES {
            self.join_small()?;
        }
        Ok(())
    }

    fn join_small(&mut self) -> Result<()> {
        let small = self.batches.split_off(self.batches.len() - std::mem::take(&mut self.small));
        let joined = concat_batches(&self.shape.fields, &small)?;
        let saved = small.iter().map(batch_bytes).sum::<usize>().saturating_sub(batch_bytes(&joined));
        self.reservation.resize_if_free(self.reservation.bytes().saturating_sub(saved));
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
        Ok(Table { context: self.context, name: self.name, shape: self.shape, keys: Vec::new(), rows })
    }
}
