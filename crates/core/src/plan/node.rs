//! What a plan is made of: scans at its leaves, operators above them, and a sink at its end.

use std::any::Any;

use arrow::datatypes::{Schema, SchemaRef};
use cursorx_expr::{Bound, Expr, Needs};

use super::RuntimeFilter;
use crate::batch::{LINE, line_field, schema_of};
use crate::context::Context;
use crate::error::Result;
use crate::order::SortKey;
use crate::stream::Stream;

/// What is known of rows before any is read. It travels up from the scans.
#[derive(Clone, Debug)]
pub struct Properties {
    /// The fields. Text is `Utf8` here, although any batch may hold it as a dictionary.
    ///
    /// An operator passes a field through, unchanged, by giving the very same [`FieldRef`](arrow::datatypes::FieldRef)
    /// that its first input has. Projections, filters and raw lines then go past the operator by themselves.
    pub fields: SchemaRef,
    /// The order that the rows are sure to have.
    pub order: Vec<SortKey>,
}

impl Properties {
    /// Rows in no known order.
    pub fn unordered(fields: SchemaRef) -> Self {
        Self { fields, order: Vec::new() }
    }
}

/// What is wanted of a node's rows. It travels down to the scans.
#[derive(Clone, Debug)]
pub struct Pushdown {
    /// The fields that someone reads, and [`LINE`] if raw lines are wanted.
    pub needs: Needs,
    /// For a scan: conditions, in the user's order. See [`Scan::applies_filters`].
    pub filters: Vec<Expr>,
    /// Conditions that turn up while the plan runs. Rows that fail one may be left out.
    pub runtime_filters: Vec<RuntimeFilter>,
    /// Only so many rows will be read.
    pub limit: Option<u64>,
    /// Whether all that matters is how many rows there are, and the least and the greatest value of each field.
    pub only_extremes: bool,
    /// The size that batches should aim for.
    pub batch_bytes: usize,
}

impl Pushdown {
    /// Every row of these fields.
    pub fn new(context: &Context, needs: Needs) -> Self {
        Self {
            needs,
            filters: Vec::new(),
            runtime_filters: Vec::new(),
            limit: None,
            only_extremes: false,
            batch_bytes: context.batch_bytes(),
        }
    }

    /// Whether raw lines are wanted.
    pub fn wants_lines(&self) -> bool {
        matches!(&self.needs, Needs::Only(fields) if fields.contains_key(LINE))
    }

    /// The columns that are wanted: the needed ones of `fields` in their order, then the raw line.
    pub fn schema(&self, fields: &Schema) -> SchemaRef {
        let pruned = self.needs.prune(fields);
        let fields = pruned.fields().iter().filter(|field| field.name() != LINE).cloned();
        schema_of(fields.chain(self.wants_lines().then(line_field)))
    }
}

/// A way of writing text rows. A row that is read and written in the same one need not be parsed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// The byte between fields.
    pub separator: u8,
}

/// Where rows come from: a file, a table, a query.
pub trait Scan: Send + Sync {
    /// A name for messages, such as a file's path.
    fn name(&self) -> String;

    /// One line for `explain`.
    fn describe(&self) -> String {
        self.name()
    }

    /// The fields and their order. Only the methods that take `&mut self` change them.
    fn properties(&self) -> Result<Properties>;

    /// The rows, in batches that hold at least the wanted fields, found by name.
    fn open(&self, wanted: &Pushdown) -> Result<Stream>;

    /// Whether it gives only the rows that pass [`Pushdown::filters`]. If not, they are hints for leaving rows out.
    fn applies_filters(&self) -> bool {
        false
    }

    /// How many leading fields a [`LINE`] column in this dialect would stand for, if one can be had.
    fn line_width(&self, _dialect: &Dialect) -> Option<usize> {
        None
    }

    /// Whether [`open`](Self::open) may be called again.
    fn is_restartable(&self) -> bool {
        true
    }

    /// Replaces guessed types of the needed fields by ones that hold for every row. True if there were any.
    fn infer(&mut self, _needs: &Needs) -> Result<bool> {
        Ok(false)
    }

    /// Whether it wants to hear of its filters before it is opened, through [`focus`](Self::focus).
    fn is_dataset(&self) -> bool {
        false
    }

    /// Takes its types from the files that `filters` leave. True if its fields changed.
    ///
    /// If the plan `can_restart`, a wrong guess at them costs only time.
    fn focus(&mut self, _filters: &[Expr], _can_restart: bool) -> Result<bool> {
        Ok(false)
    }

    /// Reads a field whose type was guessed as text instead. True if that was done.
    fn read_as_text(&mut self, _field: &str) -> bool {
        false
    }
}

/// An operator on one input. It keeps its expressions unbound, since a restart can change the types under them.
///
/// With the defaults it gives some of its input's rows, unchanged and in their order, and reads no field.
pub trait Stage: Any + Send + Sync {
    /// One line for `explain`.
    fn describe(&self) -> String;

    /// Checks it against its input, and tells what it gives.
    fn properties(&self, input: &Properties) -> Result<Properties> {
        Ok(input.clone())
    }

    /// The fields that it reads itself in order to give the `wanted` ones.
    fn reads(&self, _input: &Properties, _wanted: &Needs) -> Needs {
        Needs::none()
    }

    /// What more the planner may assume of it.
    fn traits(&self, _input: &Properties) -> Traits {
        Traits::default()
    }

    /// Its rows, in batches that hold at least the columns of `output`, found by name. Nothing may run yet.
    fn open(&self, input: Input, output: &Output) -> Result<Stream>;
}

/// A [`Stage`] with any number of inputs.
pub trait Operator: Any + Send + Sync {
    /// See [`Stage::describe`].
    fn describe(&self) -> String;

    /// What messages call its rows, given what they call those of its inputs.
    fn name(&self, inputs: &[&str]) -> String {
        inputs[0].into()
    }

    /// See [`Stage::properties`].
    fn properties(&self, inputs: &[&Properties]) -> Result<Properties>;

    /// As [`Stage::reads`], of the input at `index`.
    fn reads(&self, inputs: &[&Properties], index: usize, wanted: &Needs) -> Needs;

    /// See [`Stage::traits`]. It is also asked about inputs that [`properties`](Self::properties) refuses.
    fn traits(&self, inputs: &[&Properties]) -> Traits;

    /// See [`Stage::open`].
    fn open(&self, inputs: Vec<Input>, output: &Output) -> Result<Stream>;
}

impl<S: Stage> Operator for S {
    fn describe(&self) -> String {
        Stage::describe(self)
    }

    fn properties(&self, inputs: &[&Properties]) -> Result<Properties> {
        Stage::properties(self, inputs[0])
    }

    fn reads(&self, inputs: &[&Properties], _: usize, wanted: &Needs) -> Needs {
        Stage::reads(self, inputs[0], wanted)
    }

    fn traits(&self, inputs: &[&Properties]) -> Traits {
        Stage::traits(self, inputs[0])
    }

    fn open(&self, mut inputs: Vec<Input>, output: &Output) -> Result<Stream> {
        Stage::open(self, inputs.swap_remove(0), output)
    }
}

/// What the planner may assume of an operator. The default assumes nothing.
#[derive(Clone, Debug, Default)]
pub struct Traits {
    /// What it does to the rows of its first input.
    pub rows: RowEffect,
    /// Whether its fields come, by name, from all its inputs alike.
    pub is_union: bool,
    /// Whether it reads its inputs side by side, and so wants smaller batches of each.
    pub is_side_by_side: bool,
    /// The inputs that it reads to their ends before it gives any row.
    pub drained_inputs: &'static [usize],
    /// For each input, the keys that are compared with those of the others.
    pub matched_keys: Vec<Vec<Expr>>,
    /// A condition on its first input. It does not want the rows that fail it, but need not be spared them.
    pub hint: Option<Expr>,
    /// Whether its input could be replaced as [`Pushdown::only_extremes`] allows.
    pub reads_only_extremes: bool,
    /// An input and a key of it, on which the operator will [publish](Output::filter) a condition.
    pub runtime_filter: Option<(usize, Expr)>,
}

/// What an operator does to rows, which decides what may be done before it instead of after.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RowEffect {
    /// What becomes of a row depends on other rows.
    #[default]
    Opaque,
    /// Each row gives one row, in its place. Filters and limits may go first.
    Kept,
    /// Each row gives one row, somewhere. Filters may go first.
    Reordered,
    /// Each row is kept or dropped on its own merits. Filters that cannot fail may go first.
    Filtered,
}

impl From<RowEffect> for Traits {
    fn from(rows: RowEffect) -> Self {
        Self { rows, ..Self::default() }
    }
}

/// The rows that reach an operator or a sink.
pub struct Input {
    /// The rows.
    pub stream: Stream,
    /// A name for messages.
    pub name: String,
    /// All the fields, read or not, and the order.
    pub properties: Properties,
    /// The columns that batches hold: exactly those that are wanted.
    pub schema: SchemaRef,
    /// Whether a channel further up needs every row, so that reading must not stop early.
    pub is_tapped: bool,
}

impl Input {
    /// The job.
    pub fn context(&self) -> &Context {
        self.stream.context()
    }

    /// `expr`, ready to run on its batches.
    pub fn bind(&self, expr: &Expr) -> Result<Bound> {
        Ok(expr.resolve(&self.properties.fields)?.bind(&self.schema)?)
    }
}

/// What is wanted of an operator.
pub struct Output {
    /// The fields and members that someone reads.
    pub needs: Needs,
    /// The columns that those come to.
    pub schema: SchemaRef,
    /// Only so many rows will be read.
    pub limit: Option<u64>,
    /// Where to publish the condition that [`Traits::runtime_filter`] announced, if a scan can use it.
    pub filter: Option<RuntimeFilter>,
}

/// Makes what a sink has written final. Dropping it undoes the writing, if that can be undone.
pub type Commit = Box<dyn FnOnce() -> Result<()> + Send>;

/// Where exported rows go.
pub trait Sink: Send + Sync {
    /// The dialect in which it can copy raw lines.
    fn dialect(&self) -> Option<Dialect> {
        None
    }

    /// Whether rows that it has written can be taken back. If not, guessed types are inferred before it gets any.
    fn can_undo(&self) -> bool {
        true
    }

    /// The work of writing `input`, which ends in one commit. It is called again after a restart.
    fn open(&self, input: Input) -> Result<Stream<Commit>>;
}
