//! Joining rows in any order to a dimension of any size.

mod few;
mod merging;
mod sorting;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use cursorx_core::encoding::KeyType;
use cursorx_core::engine::{
    BoundKeys, Demand, Input, Operator, Plan, Reader, Reservation, Shape, Stream, Verb, batch_bytes,
};
use cursorx_core::verbs::Dimension;
use cursorx_core::verbs::Matching;
use cursorx_core::{Context, Cursor, Expr, Join, Result, SortKey};
use cursorx_expr::{ExprKind, Needs};
use parking_lot::RwLock;

use self::few::Gathering;
use self::merging::MergeLookup;
use self::sorting::SortThenMerge;
use crate::sortx::Sorting;

/// What an index takes for each row of the dimension, at most.
const INDEX_ROW_BYTES: usize = 56;

/// What the caller knows that can make [`joinx`](crate::ExternalVerbs::joinx) faster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    /// Nothing. The rows keep their order.
    #[default]
    KeepOrder,
    /// The rows may come out in any order, which saves sorting them back: `@u` in scripts.
    AnyOrder,
    /// There are few rows, so only the dimension's blocks that hold their keys are read: `@q` in scripts.
    FewRows,
    /// The rows and the dimension are both ordered by the key, which is checked: `@m` in scripts.
    BothOrdered,
}

pub(crate) struct ForeignJoin {
    /// Shared with a sink that opens it only when it has seen the rows.
    dimension: Arc<RwLock<Plan>>,
    join: Matching,
    strategy: Strategy,
}

impl ForeignJoin {
    pub fn new(dimension: Cursor, join: Join, strategy: Strategy) -> Result<Self> {
        let dimension = dimension.into_plan()?;
        let name = |key: &SortKey| if let ExprKind::Name(name) = &key.expr.kind { Some(name.clone()) } else { None };
        let join = Matching::new(join, |count| dimension.shape().order.iter().map_while(name).take(count).collect())?;
        Ok(Self { join, dimension: Arc::new(dimension.into()), strategy })
    }
}

impl Verb for ForeignJoin {
    fn describe(&self) -> String {
        format!(
            "joinx{}({})",
            ["", "@u", "@q", "@m"][self.strategy as usize],
            self.join.describe(&self.dimension.read().name())
        )
    }

    fn shape(&self, input: &Shape) -> Result<Shape> {
        let shape = self.join.shape(input, &self.dimension.read().shape().fields)?;
        Ok(if self.strategy == Strategy::AnyOrder { Shape::unordered(shape.fields) } else { shape })
    }

    fn reads(&self, input: &Shape) -> Needs {
        self.join.reads(input)
    }

    fn demand(&self, input: &Shape, wanted: &Demand) -> Demand {
        self.join.demand(input, wanted)
    }

    fn open(&self, input: &Input<'_>, wanted: &Demand) -> Result<Operator> {
        let fields = self.dimension.read().shape().fields.clone();
        let (ours, theirs, key_types) = self.join.resolve_keys(&input.shape.fields, &fields)?;
        let mut needs = self.join.needs_of_match(&fields, &wanted.needs)?;
        let matched = Arc::new(needs.prune(&fields));
        needs.merge(&SortKey::needs(&theirs, &fields));
        let lookup = Lookup {
            context: input.context.clone(),
            dimension: self.dimension.clone(),
            demand: Demand::new(input.context, needs),
            fields,
            matched,
            join: self.join.clone(),
            rows_name: input.name.into(),
            rows_are_ordered: input.shape.order.starts_with(&ours),
            keeps_order: self.strategy != Strategy::AnyOrder,
            ours,
            theirs,
            key_types,
            wanted: wanted.clone(),
        };
        match self.strategy {
            Strategy::BothOrdered => MergeLookup::open(&lookup, &input.schema, lookup.open_dimension(None)?),
            Strategy::FewRows => Ok(Operator::Sink(Box::new(Gathering::new(lookup, &input.schema)?))),
            Strategy::KeepOrder | Strategy::AnyOrder => lookup.open(&input.schema, None),
        }
    }

    fn keeps_field(&self, input: &Shape, index: usize) -> bool {
        !self.join.replaces(input.fields.field(index).name())
    }

    fn yields_to_filters(&self) -> bool {
        self.strategy != Strategy::BothOrdered && self.join.keeps_every_row()
    }

    fn is_restartable(&self) -> bool {
        self.dimension.read().is_restartable()
    }

    fn settle(&self) -> Result<bool> {
        let mut dimension = self.dimension.write();
        let mut needs = self.join.needs_of_match(&dimension.shape().fields, &Needs::All)?;
        needs.merge(&self.join.dimension_key_needs(&dimension.shape().fields));
        let demand = Demand::new(dimension.context(), needs);
        dimension.settle(&demand)
    }

    fn wants_as_text(&self, input: &Shape) -> Vec<String> {
        let mut dimension = self.dimension.write();
        let [ours, theirs] = self.join.wanted_as_text(&input.fields, &dimension.shape().fields);
        // If it cannot be done, the type error that led here stands.
        theirs.iter().for_each(|field| drop(dimension.read_as_text(field)));
        ours
    }
}

/// One run of the join, with all that its ways of running share.
struct Lookup {
    context: Context,
    dimension: Arc<RwLock<Plan>>,
    demand: Demand,
    /// All the dimension's fields, and those that are taken from a match.
    fields: SchemaRef,
    matched: SchemaRef,
    join: Matching,
    rows_name: String,
    rows_are_ordered: bool,
    keeps_order: bool,
    ours: Vec<SortKey>,
    theirs: Vec<SortKey>,
    key_types: Vec<KeyType>,
    wanted: Demand,
}

impl Lookup {
    /// The dimension's rows, or at least those that pass `filter`.
    fn open_dimension(&self, filter: Option<&Expr>) -> Result<Stream> {
        self.dimension.read().open(&Demand { filters: filter.into_iter().cloned().collect(), ..self.demand.clone() })
    }

    fn is_dimension_ordered(&self) -> bool {
        self.dimension.read().shape().order.starts_with(&self.theirs)
    }

    /// Chooses how to join rows with the columns `rows`: past the dimension in memory if it fits, else by merging.
    fn open(self, rows: &SchemaRef, filter: Option<&Expr>) -> Result<Operator> {
        let stream = self.open_dimension(filter)?;
        if self.rows_are_ordered && self.is_dimension_ordered() {
            return MergeLookup::open(&self, rows, stream);
        }
        let (columns, taps) = (stream.schema().clone(), stream.taps().clone());
        let (mut reader, mut reservation) = (Reader::new(stream), self.context.reservation());
        let (batches, is_whole) = self.read_while_it_fits(&mut reader, &mut reservation)?;
        if is_whole {
            taps.commit()?;
            let (name, theirs) =
                (self.dimension.read().name(), BoundKeys::with_types(&self.theirs, &columns, &self.key_types)?);
            let dimension = Dimension::build(
                &self.context,
                &name,
                &batches,
                &theirs,
                &self.matched,
                self.join.allows_duplicates(),
            )?;
            return dimension.into_stage(
                &self.join,
                BoundKeys::with_types(&self.ours, rows, &self.key_types)?,
                rows,
                &self.fields,
                &self.wanted,
            );
        }
        let ordered = if self.is_dimension_ordered() && self.dimension.read().is_restartable() {
            drop((batches, reader, reservation));
            self.open_dimension(filter)?
        } else {
            batches.into_iter().rev().for_each(|batch| reader.put_back(batch));
            Sorting::sort(reader.into_stream(), &self.theirs)?
        };
        match self.rows_are_ordered {
            true => MergeLookup::open(&self, rows, ordered),
            false => Ok(Operator::Sink(Box::new(SortThenMerge::new(self, rows, ordered)?))),
        }
    }

    /// The first batches, and whether they are all. They leave room for a copy of themselves and an index.
    fn read_while_it_fits(
        &self,
        reader: &mut Reader,
        reservation: &mut Reservation,
    ) -> Result<(Vec<RecordBatch>, bool)> {
        let (room, mut batches, mut rows) = (self.context.available_memory() / 2, Vec::new(), 0);
        while let Some(batch) = reader.next_batch()? {
            let bytes = reservation.bytes() + batch_bytes(&batch);
            rows += batch.num_rows();
            batches.push(batch);
            if 2 * bytes + INDEX_ROW_BYTES * rows > room
                || rows >= i32::MAX as usize
                || bytes >= i32::MAX as usize
                || !reservation.try_resize(bytes)?
            {
                return Ok((batches, false));
            }
        }
        Ok((batches, true))
    }
}
