//! The merge join of any number of ordered cursors.

mod hot;
mod pairing;

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use cursorx_core::engine::{Input, Items, Output, Properties, Stream, Traits, items};
use cursorx_core::internal::{
    KeyType, Operator, Plan, comparable_keys, nullable_field, plans_of, schema_of, show_keys, sort_keys,
};
use cursorx_core::{Cursor, Error, IntoSortKey, Result, SortKey, col};
use cursorx_expr::{ExprKind, Needs};

use self::pairing::Pairing;
use crate::align::{Checked, HotKey, Job, OrderedInput, Ranges, Slice, Ties, align, by_whole_keys};

/// Which keys a [`joinx`] keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum JoinKind {
    /// Those that every input has.
    #[default]
    Inner,
    /// Those that the first input has: `@1` in scripts.
    Left,
    /// All: `@f` in scripts.
    Full,
}

/// One input of a [`joinx`].
pub struct JoinInput {
    cursor: Cursor,
    field: String,
    keys: Vec<SortKey>,
}

impl JoinInput {
    /// `cursor`, which must be ordered by `keys`, with its records going into `field`. With no keys, its known order is used.
    pub fn new(
        cursor: Cursor,
        field: impl Into<String>,
        keys: impl IntoIterator<Item = impl IntoSortKey>,
    ) -> Result<Self> {
        Ok(Self { cursor, field: field.into(), keys: sort_keys(keys)? })
    }
}

/// Joins ordered cursors on equal keys, in key order. Each field holds one input's record, or null.
///
/// A key that occurs m and n times gives m × n rows, and spills if it must. A null key matches nothing.
/// Order is checked to the end of every input. Members of the records that nobody reads are never parsed.
///
/// ```
/// # use {cursorx_core::*, cursorx_external::*};
/// # let job = Context::builder().build()?;
/// let orders = Table::from_rows(&job, ["Id", "Client"], [[1, 70], [2, 80]])?;
/// let lines = Table::from_rows(&job, ["Order", "Amount"], [[1, 5], [1, 6]])?;
/// let inputs = [JoinInput::new(orders.cursor(), "o", ["Id"])?, JoinInput::new(lines.cursor(), "l", ["Order"])?];
/// let joined = joinx(JoinKind::Left, inputs)?.project(["o.Client", "l.Amount"])?;
/// assert_eq!(joined.collect()?.to_string(), "Client\tAmount\n70\t5\n70\t6\n80\tnull");
/// # Ok::<(), Error>(())
/// ```
pub fn joinx(kind: JoinKind, inputs: impl IntoIterator<Item = JoinInput>) -> Result<Cursor> {
    let (cursors, given): (Vec<_>, Vec<_>) =
        inputs.into_iter().map(|input| (input.cursor, (input.field, input.keys))).unzip();
    let plans = plans_of(cursors)?;
    let mut join = Joinx { kind, fields: Vec::new(), keys: Vec::new() };
    for (plan, (field, keys)) in plans.iter().zip(given) {
        let Properties { fields, order } = plan.properties();
        let keys = if keys.is_empty() { order.clone() } else { SortKey::resolve_all(&keys, fields)? };
        let direction = |keys: &[SortKey]| keys.iter().map(|key| (key.descending, key.nulls_last)).collect::<Vec<_>>();
        if keys.is_empty() || join.keys.first().is_some_and(|first| direction(first) != direction(&keys)) {
            return Err(Error::usage("every input of joinx needs the same number of keys, running the same way"));
        } else if join.fields.contains(&field) {
            return Err(Error::usage(format!("two inputs of joinx would be called {field}")));
        }
        join.fields.push(field);
        join.keys.push(keys);
    }
    Plan::combine(Arc::new(join), plans).map(Cursor::from)
}

struct Joinx {
    kind: JoinKind,
    fields: Vec<String>,
    keys: Vec<Vec<SortKey>>,
}

impl Joinx {
    fn key_types(&self, inputs: &[&Properties]) -> Result<Vec<KeyType>> {
        comparable_keys(
            &self.keys.iter().zip(inputs).map(|(keys, input)| (&keys[..], &*input.fields)).collect::<Vec<_>>(),
        )
    }

    /// The members that are `wanted` of the input at `index`.
    fn members(&self, index: usize, wanted: &Needs) -> Needs {
        wanted.get(&self.fields[index]).cloned().unwrap_or_else(Needs::none)
    }

    /// A field for each input, which holds a record of its `members`.
    fn records<'a>(&self, members: impl Iterator<Item = &'a SchemaRef>) -> SchemaRef {
        schema_of(
            self.fields
                .iter()
                .zip(members)
                .map(|(name, members)| nullable_field(name, DataType::Struct(members.fields().clone()))),
        )
    }
}

impl Operator for Joinx {
    fn describe(&self) -> String {
        let inputs: Vec<_> =
            self.fields.iter().zip(&self.keys).map(|(field, keys)| format!("{field}, {}", show_keys(keys))).collect();
        format!("joinx{}({})", ["", "@1", "@f"][self.kind as usize], inputs.join("; "))
    }

    fn name(&self, _: &[&str]) -> String {
        format!("the join of {}", self.fields.join(", "))
    }

    fn properties(&self, inputs: &[&Properties]) -> Result<Properties> {
        self.key_types(inputs)?;
        let through_record = |key: &SortKey| match &key.expr.kind {
            ExprKind::Name(name) if self.kind != JoinKind::Full => {
                Some(SortKey { expr: col(&self.fields[0]).member(name), ..*key })
            }
            _ => None,
        };
        let order = self.keys[0].iter().map_while(through_record).collect();
        Ok(Properties { fields: self.records(inputs.iter().map(|input| &input.fields)), order })
    }

    fn reads(&self, inputs: &[&Properties], index: usize, wanted: &Needs) -> Needs {
        let mut needs = self.members(index, wanted);
        needs.merge(&SortKey::needs(&self.keys[index], &inputs[index].fields));
        needs
    }

    fn traits(&self, _: &[&Properties]) -> Traits {
        let matched_keys = self.keys.iter().map(|keys| keys.iter().map(|key| key.expr.clone()).collect()).collect();
        Traits { is_side_by_side: true, matched_keys, ..Traits::default() }
    }

    fn open(&self, inputs: Vec<Input>, output: &Output) -> Result<Stream> {
        let key_types = self.key_types(&inputs.iter().map(|input| &input.properties).collect::<Vec<_>>())?;
        let piece_bytes = inputs[0].context().max_batch_bytes();
        let ordered = |(at, input): (usize, Input)| {
            let kept = Arc::new(self.members(at, &output.needs).prune(&input.properties.fields));
            OrderedInput { input, keys: self.keys[at].clone(), kept }
        };
        let inputs: Vec<_> = inputs.into_iter().enumerate().map(ordered).collect();
        let members: Vec<_> = inputs.iter().map(|input| input.kept.clone()).collect();
        let joining = Joining { kind: self.kind, schema: self.records(members.iter()), members, piece_bytes };
        Ok(by_whole_keys(align(inputs, &key_types, Ties::Together)?, joining))
    }
}

/// What the workers share.
struct Joining {
    kind: JoinKind,
    /// The columns of each input's batches.
    members: Vec<SchemaRef>,
    schema: SchemaRef,
    /// The most that one output batch should hold.
    piece_bytes: usize,
}

impl Joining {
    /// Whether a key gives rows, given whether the first input has it and whether all do.
    fn keeps(&self, in_first: bool, in_all: bool) -> bool {
        match self.kind {
            JoinKind::Inner => in_all,
            JoinKind::Left => in_first,
            JoinKind::Full => true,
        }
    }
}

impl Ranges for Joining {
    fn range(self: Arc<Self>, slices: Vec<Slice<Checked>>) -> Result<Items<Job>> {
        let mut pairing = Pairing::new(self, slices)?;
        // The first piece is usually the only one, and finding it here keeps that work parallel.
        Ok(items(pairing.next().into_iter().chain(pairing)))
    }

    fn hot_key(self: Arc<Self>, key: HotKey) -> Items<Job> {
        hot::pairs(self, key)
    }
}
