//! The shapes that sources, verbs and outputs take.

use std::any::Any;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use cursorx_expr::{Expr, Needs};

use super::{LINE, Plan, SortKey, Stream, Ticket, field_index, line_field, schema_of};
use crate::{Context, Result};

/// Marks, in its metadata, a text field that was guessed to be text although some of its values are numbers or dates.
pub const MIXED_KEY: &str = "cursorx:mixed";

/// Marks, in its metadata, a field whose type is a guess that unread rows could still prove wrong.
pub const GUESSED_KEY: &str = "cursorx:guessed";

/// What is known of rows before any is read.
#[derive(Clone, Debug)]
pub struct Shape {
    /// The fields. Text is `Utf8` here even where batches hold it as a dictionary.
    pub fields: SchemaRef,
    /// The order that the rows are sure to have.
    pub order: Vec<SortKey>,
}

impl Shape {
    /// Rows in no known order.
    pub fn unordered(fields: SchemaRef) -> Self {
        Self { fields, order: Vec::new() }
    }
}

/// What the reader of some rows wants of them. It travels from the end of a plan down to its sources.
#[derive(Clone, Debug)]
pub struct Demand {
    /// The fields that someone reads, and [`LINE`] if raw lines are wanted.
    pub needs: Needs,
    /// Conditions that later verbs apply: rows proved to fail one may be left out.
    pub filters: Vec<Expr>,
    /// Only so many rows will be read.
    pub limit: Option<u64>,
    /// The size that batches should aim for.
    pub batch_bytes: usize,
}

impl Demand {
    /// Every row of these fields.
    pub fn new(context: &Context, needs: Needs) -> Self {
        Self { needs, filters: Vec::new(), limit: None, batch_bytes: context.batch_bytes() }
    }

    /// Every row of other fields, in batches of the same size.
    pub fn of(&self, needs: Needs) -> Self {
        Self { needs, filters: Vec::new(), limit: None, batch_bytes: self.batch_bytes }
    }

    /// Whether raw lines are wanted.
    pub fn wants_lines(&self) -> bool {
        matches!(&self.needs, Needs::Only(fields) if fields.contains_key(LINE))
    }

    /// The columns that meet this demand: the needed ones of `fields` in their order, then the raw line.
    pub fn schema(&self, fields: &Schema) -> SchemaRef {
        let pruned = self.needs.prune(fields);
        let fields = pruned.fields().iter().filter(|field| field.name() != LINE).cloned();
        schema_of(fields.chain(self.wants_lines().then(line_field)))
    }

    /// The columns of `found` that meet this demand on rows of `shape`, with the types they have there.
    pub fn pick(&self, shape: &Shape, found: &SchemaRef) -> Result<SchemaRef> {
        let wanted = self.schema(&shape.fields);
        let fields = wanted.fields().iter().enumerate().map(|(index, field)| match found.fields().get(index) {
            Some(in_place) if in_place.name() == field.name() => Ok(in_place.clone()),
            _ => Ok(found.fields()[field_index(found, field.name())?].clone()),
        });
        Ok(schema_of(fields.collect::<Result<Vec<_>>>()?))
    }
}

/// A way of writing text rows. A row that is read and written in the same one need not be parsed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// The byte between fields.
    pub separator: u8,
}

/// Where a plan's rows come from: a file, a table, a query, or other plans combined.
pub trait Origin: Send + Sync {
    /// A name for messages, such as a file's path.
    fn name(&self) -> String;

    /// One line for `explain`.
    fn describe(&self) -> String {
        self.name()
    }

    /// The fields and their order. Only [`settle`](Self::settle) and [`read_as_text`](Self::read_as_text) change it.
    fn shape(&self) -> Result<Shape>;

    /// Starts reading. The stream holds at least the needed fields, found by name.
    fn open(&self, demand: &Demand) -> Result<Stream>;

    /// How many leading fields a [`LINE`] column in this dialect would stand for, if one can be had.
    fn line_width(&self, _dialect: &Dialect) -> Option<usize> {
        None
    }

    /// The plans that this origin reads.
    fn inputs(&self) -> &[Plan] {
        &[]
    }

    /// The same, to be changed.
    fn inputs_mut(&mut self) -> &mut [Plan] {
        &mut []
    }

    /// What `demand` asks of the input at `index`.
    fn demand_on(&self, _index: usize, demand: &Demand) -> Demand {
        demand.clone()
    }

    /// Whether [`open`](Self::open) may be called again.
    fn is_restartable(&self) -> bool {
        true
    }

    /// Replaces guessed types of the needed fields by ones that hold for every row. True if any changed.
    ///
    /// The inputs have been settled already.
    fn settle(&mut self, _needs: &Needs) -> Result<bool> {
        Ok(false)
    }

    /// Reads a field whose type was guessed as text instead. True if that was done.
    fn read_as_text(&mut self, _field: &str) -> bool {
        false
    }
}

/// One step of a plan. It keeps its expressions unbound, since a restart can change the types under them.
pub trait Verb: Any + Send + Sync {
    /// One line for `explain`.
    fn describe(&self) -> String;

    /// Checks the verb against its input, and tells what it gives.
    fn shape(&self, input: &Shape) -> Result<Shape>;

    /// The input fields that its own expressions read.
    fn reads(&self, input: &Shape) -> Needs;

    /// What it asks of its input in order to meet `wanted`. By default, fields pass through.
    fn demand(&self, input: &Shape, wanted: &Demand) -> Demand {
        let mut needs = self.reads(input);
        needs.merge(&wanted.needs);
        wanted.of(needs)
    }

    /// Gets ready to run.
    fn open(&self, input: &Input<'_>, wanted: &Demand) -> Result<Operator>;

    /// Whether the input field at `index` comes out in the same place, under the same name, with the same values.
    fn keeps_field(&self, _input: &Shape, _index: usize) -> bool {
        false
    }

    /// Whether a filter on kept fields means the same before this verb as after it, and costs less there.
    fn yields_to_filters(&self) -> bool {
        false
    }

    /// The condition, if this verb is a filter.
    fn as_filter(&self) -> Option<&Expr> {
        None
    }

    /// Whether it opens as an [`Operator::Sink`] when its input is [`pushed`](Input::pushed).
    fn needs_all_rows(&self) -> bool {
        false
    }

    /// Whether it opens as an [`Operator::Tap`].
    fn is_tap(&self) -> bool {
        false
    }

    /// As [`Origin::is_restartable`].
    fn is_restartable(&self) -> bool {
        true
    }

    /// As [`Origin::settle`], for a verb that reads a plan of its own.
    fn settle(&self) -> Result<bool> {
        Ok(false)
    }

    /// Input fields that should be read as text, where their types were guessed, to match the verb's other input.
    fn wants_as_text(&self, _input: &Shape) -> Vec<String> {
        Vec::new()
    }
}

/// The rows that reach a verb or a target.
pub struct Input<'a> {
    /// The job.
    pub context: &'a Context,
    /// A name for messages.
    pub name: &'a str,
    /// All the fields, read or not, and the order.
    pub shape: &'a Shape,
    /// The columns that batches hold: exactly those demanded.
    pub schema: SchemaRef,
    /// Whether a channel further up needs every row, so that reading must not stop early.
    pub tapped: bool,
    /// Whether the rows are pushed into a channel, where nobody reads what a stage gives until the pass is over.
    pub pushed: bool,
}

/// A verb, ready to run.
pub enum Operator {
    /// Nothing is left to do: the input is as wanted.
    Pass,
    /// Maps each batch to one with this schema.
    Stage(SchemaRef, Box<dyn Stage>),
    /// Looks at each batch as it goes by.
    Tap(Arc<dyn Tap>),
    /// Takes every batch before it gives any.
    Sink(Box<dyn Sink<Output = Stream>>),
}

/// Maps batches, on several threads at once. An ordered stage also passes through a [`Turnstile`](super::Turnstile).
pub trait Stage: Send + Sync {
    /// Maps one batch, which may be empty. The last morsel is the time to give up rows that were held back.
    fn apply(&self, batch: RecordBatch, ticket: &mut Ticket<'_>) -> Result<RecordBatch>;

    /// The most rows to give it at once, if it makes them so much wider that a usual batch would be too many.
    fn most_rows(&self) -> Option<usize> {
        None
    }
}

impl<F: Fn(RecordBatch) -> Result<RecordBatch> + Send + Sync> Stage for F {
    fn apply(&self, batch: RecordBatch, _: &mut Ticket<'_>) -> Result<RecordBatch> {
        self(batch)
    }
}

/// Takes every batch of a stream, on several threads at once. Dropping it unfinished undoes its work.
pub trait Sink: Send + Sync {
    /// What it makes.
    type Output;

    /// Takes one batch, which may be empty.
    fn push(&self, batch: RecordBatch, ticket: &Ticket<'_>) -> Result<()>;

    /// Combines what the workers did, after the last morsel.
    fn finish(self: Box<Self>) -> Result<Self::Output>;
}

/// Looks at the rows that pass one point of a plan.
pub trait Tap: Send + Sync {
    /// Gives the next batch its turn. Called in row order, once before each [`see`](Self::see).
    fn claim(&self) -> u64;

    /// Looks at a batch, on several threads at once.
    fn see(&self, batch: &RecordBatch, turn: u64) -> Result<()>;

    /// Says that no more rows will come and that nothing failed.
    fn commit(&self) -> Result<()>;
}

/// Where exported rows go.
pub trait Target: Send + Sync {
    /// The dialect in which it can copy raw lines.
    fn dialect(&self) -> Option<Dialect> {
        None
    }

    /// Gets ready to write. It is called again after a restart.
    fn open(&self, input: &Input<'_>) -> Result<Box<dyn Sink<Output = ()>>>;

    /// What can be done once its sink has been dropped over a wrong guess.
    fn restart(&self) -> Restart {
        Restart::FromTheTop
    }
}

/// How an interrupted export can go on under wider types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restart {
    /// Nothing that was written remains.
    FromTheTop,
    /// So many rows are printed for good, as text, and the next sink continues after them.
    After(u64),
    /// Typed rows have left.
    Impossible,
}
