//! The merge join of any number of ordered cursors.

mod hot;
mod pairing;

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use cursorx_core::encoding::KeyType;
use cursorx_core::engine::{
    Demand, Origin, Pieces, Plan, Shape, Stream, comparable_keys, match_text_keys, nullable_field, same_context,
    schema_of, show_keys, sort_keys,
};
use cursorx_core::{Cursor, Error, IntoSortKey, Result, SortKey, col};
use cursorx_expr::{ExprKind, Needs};

use self::pairing::Pairing;
use crate::align::{Aligned, HotKey, OrderedInput, Ranges, Slice, Spread, Ties, align};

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
    let mut join = Joinx { kind, plans: Vec::new(), fields: Vec::new(), keys: Vec::new() };
    for JoinInput { cursor, field, keys } in inputs {
        let plan = cursor.into_plan()?;
        let keys = if keys.is_empty() {
            plan.shape().order.clone()
        } else {
            SortKey::resolve_all(&keys, &plan.shape().fields)?
        };
        let direction = |keys: &[SortKey]| keys.iter().map(|key| (key.descending, key.nulls_last)).collect::<Vec<_>>();
        if keys.is_empty() || join.keys.first().is_some_and(|first| direction(first) != direction(&keys)) {
            return Err(Error::usage("every input of joinx needs the same number of keys, running the same way"));
        } else if join.fields.contains(&field) {
            return Err(Error::usage(format!("two inputs of joinx would be called {field}")));
        }
        join.plans.push(plan);
        join.fields.push(field);
        join.keys.push(keys);
    }
    let context = same_context(&join.plans)?;
    if join.key_types().is_err_and(|error| error.is_type_error()) {
        for at in 0..join.plans.len() {
            let demand = join.demand_on(at, &Demand::new(&context, Needs::none()));
            join.plans[at].settle(&demand)?;
        }
        join.settle(&Needs::All)?;
    }
    Cursor::new(&context, join)
}

struct Joinx {
    kind: JoinKind,
    plans: Vec<Plan>,
    fields: Vec<String>,
    keys: Vec<Vec<SortKey>>,
}

impl Joinx {
    fn key_types(&self) -> Result<Vec<KeyType>> {
        comparable_keys(
            &self
                .keys
                .iter()
                .zip(&self.plans)
                .map(|(keys, plan)| (&keys[..], &*plan.shape().fields))
                .collect::<Vec<_>>(),
        )
    }

    /// The members that `demand` reads of the input at `index`.
    fn members(&self, index: usize, demand: &Demand) -> Needs {
        demand.needs.get(&self.fields[index]).cloned().unwrap_or_else(Needs::none)
    }
}

impl Origin for Joinx {
    fn name(&self) -> String {
        format!("the join of {}", self.fields.join(", "))
    }

    fn describe(&self) -> String {
        let inputs: Vec<_> =
            self.fields.iter().zip(&self.keys).map(|(field, keys)| format!("{field}, {}", show_keys(keys))).collect();
        format!("joinx{}({})", ["", "@1", "@f"][self.kind as usize], inputs.join("; "))
    }

    fn shape(&self) -> Result<Shape> {
        self.key_types()?;
        let records = self
            .fields
            .iter()
            .zip(&self.plans)
            .map(|(name, plan)| nullable_field(name, DataType::Struct(plan.shape().fields.fields().clone())));
        let through_record = |key: &SortKey| match &key.expr.kind {
            ExprKind::Name(name) if self.kind != JoinKind::Full => {
                Some(SortKey { expr: col(&self.fields[0]).member(name), ..*key })
            }
            _ => None,
        };
        Ok(Shape { fields: schema_of(records), order: self.keys[0].iter().map_while(through_record).collect() })
    }

    fn open(&self, demand: &Demand) -> Result<Stream> {
        let context = same_context(&self.plans)?;
        let input = |at: usize| OrderedInput {
            plan: &self.plans[at],
            keys: self.keys[at].clone(),
            demand: self.demand_on(at, demand),
            cast: None,
            kept: Arc::new(self.members(at, demand).prune(&self.plans[at].shape().fields)),
        };
        let Aligned { aligner, taps, schemas: members } =
            align(&context, (0..self.plans.len()).map(input).collect(), &self.key_types()?, Ties::Together)?;
        let schema = schema_of(
            self.fields
                .iter()
                .zip(&members)
                .map(|(name, members)| nullable_field(name, DataType::Struct(members.fields().clone()))),
        );
        let joining = Arc::new(Joining {
            kind: self.kind,
            members,
            schema: schema.clone(),
            piece_bytes: 4 * context.batch_bytes(),
        });
        Ok(Stream::new(&context, schema.clone(), Spread::new(&context, schema, aligner, joining)).with_taps(taps))
    }

    fn inputs(&self) -> &[Plan] {
        &self.plans
    }

    fn inputs_mut(&mut self) -> &mut [Plan] {
        &mut self.plans
    }

    fn demand_on(&self, index: usize, demand: &Demand) -> Demand {
        let mut needs = self.members(index, demand);
        needs.merge(&SortKey::needs(&self.keys[index], &self.plans[index].shape().fields));
        demand.of(needs)
    }

    fn settle(&mut self, _: &Needs) -> Result<bool> {
        let keys: Vec<Vec<_>> =
            self.keys.iter().map(|keys| keys.iter().map(|key| key.expr.clone()).collect()).collect();
        match_text_keys(&mut self.plans, &keys)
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

impl Ranges for Arc<Joining> {
    fn range(&self, slices: Vec<Slice<crate::align::Checked>>) -> Result<Pieces> {
        let mut pairing = Pairing::new(self.clone(), slices)?;
        // The first piece is usually the only one, and finding it here keeps that work parallel.
        Ok(Box::new(pairing.next().into_iter().chain(pairing)))
    }

    fn hot_key(&self, key: HotKey) -> Result<Pieces> {
        Ok(hot::pairs(self.clone(), key))
    }
}
