//! Choosing how to run a lookup: by hashing if the dimension fits, and otherwise by sorting and merging.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::DataType;
use cursorx_core::engine::{Gatherer, Input, Reservation, Stream};
use cursorx_core::internal::{
    BoundJoin, BuildRows, Hidden, LISTED_BYTES, Lease, OrderCheck, Share, Spool, batch_bytes, column_bytes, compact,
    hash_join, key_set, keyed, new_batch, project, schema_of,
};
use cursorx_core::{Result, SortKey};
use cursorx_expr::types;
use parking_lot::Mutex;

use super::merging::merge_join;
use crate::sort::{Sort, sort};

/// What an index takes for each row of the dimension, at most.
const INDEX_ROW_BYTES: usize = 56;

/// A join and its inputs.
pub(super) struct Sides {
    pub join: BoundJoin,
    pub probe: Side,
    pub build: Side,
    pub keeps_order: bool,
}

pub(super) struct Side {
    pub input: Input,
    /// Whether it is known to be in the order of its keys.
    pub is_ordered: bool,
}

impl Side {
    /// Moves its stream out, for the caller to put another in its place.
    fn take(&mut self) -> Stream {
        let empty = Stream::from_iter(self.input.context(), []);
        std::mem::replace(&mut self.input.stream, empty)
    }

    fn sort(&mut self, keys: &[SortKey]) -> Result<()> {
        if !std::mem::replace(&mut self.is_ordered, true) {
            let (stream, columns) = (self.take(), self.input.schema.clone());
            let sorted = sort(stream, Sort::whole(keys, &columns))?;
            self.input.stream = sorted.map_items(move |batch| project(&batch, &columns));
        }
        Ok(())
    }
}

impl Sides {
    /// Reads both side by side, and checks the orders that are not known.
    pub fn merge(self) -> Stream {
        let Self { join, probe, build, .. } = self;
        let probe_check = (!probe.is_ordered).then(|| OrderCheck::new(&probe.input.name));
        let build_check = match join.allows_duplicates {
            true => (!build.is_ordered).then(|| OrderCheck::new(&build.input.name)),
            false => Some(OrderCheck::unique(&build.input.name)),
        };
        let must_be_read = build_check.is_some() || build.input.is_tapped;
        let probe = keyed(probe.input.stream, join.probe_keys.clone(), probe_check);
        let build = keyed(build.input.stream, join.build_keys.clone(), build_check);
        merge_join(join, probe, build, must_be_read)
    }

    /// Reads the dimension for as long as it fits in memory, and chooses then.
    pub fn dimension_first(mut self) -> Stream {
        if self.probe.is_ordered && self.build.is_ordered {
            return self.merge();
        }
        let rows = self.join.build_rows(self.build.take());
        let reservation = rows.context().reservation();
        rows.gather(Fitting { sides: self, lease: None, held: Vec::new(), rows: 0, reservation })
    }

    /// Spools the rows in order to see their keys first, so that only that much of the dimension is read.
    pub fn rows_first(mut self) -> Result<Stream> {
        let context = self.probe.input.context().clone();
        let spool = Spool::new(&context, &self.probe.input.schema, context.batch_bytes())?;
        // The first key's values and their size. With more than can be listed, nearly every block is needed anyway.
        let seen = Arc::new(Mutex::new((Vec::<ArrayRef>::new(), 0)));
        let rows = self.probe.take().map({
            let (keys, seen) = (self.join.probe_keys.clone(), seen.clone());
            move |batch, task| {
                let first = compact(&types::plain(&keys.columns(batch, task)?[0])?)?;
                let (values, bytes) = &mut *seen.lock();
                *bytes += 256 + column_bytes(&first);
                if *bytes <= LISTED_BYTES {
                    values.push(first)
                } else {
                    values.clear()
                }
                Ok(batch.clone())
            }
        });
        Ok(spool.fill(rows).then(move || {
            let (values, bytes) = std::mem::take(&mut *seen.lock());
            if let Some((filter, _)) = self.join.filter.take().filter(|_| bytes <= LISTED_BYTES) {
                let data_type = self.build.input.schema.field_with_name(filter.field())?.data_type();
                key_set(&context, data_type, &values)?.into_iter().for_each(|keys| filter.publish(keys));
            }
            self.probe.input.stream = spool.into_stream();
            Ok(self.dimension_first())
        }))
    }

    /// Sorts what is not in order, merges, and sorts the rows back.
    fn sort_and_merge(mut self) -> Result<Stream> {
        let is_sorted_back = self.keeps_order && !self.probe.is_ordered;
        if is_sorted_back {
            let position = Hidden::Position.field(DataType::Int64);
            let columns = schema_of(self.probe.input.schema.fields().iter().cloned().chain([position.clone()]));
            self.probe.input.schema = columns.clone();
            self.probe.input.stream = self.probe.take().map(move |batch, task| {
                let positions =
                    Int64Array::from_iter_values((task.position as i64..).take(batch.num_rows()).collect::<Vec<_>>());
                new_batch(
                    &columns,
                    batch.columns().iter().cloned().chain([Arc::new(positions) as _]).collect(),
                    batch.num_rows(),
                )
            });
            self.join.attach.pass_on(position);
        }
        self.probe.sort(&self.join.orders[0])?;
        self.build.sort(&self.join.orders[1])?;
        let input = &self.join.attach.schema().clone();
        let joined = self.merge();
        if !is_sorted_back {
            return Ok(joined);
        }
        let (keys, kept) = (&[SortKey::rising(Hidden::Position.column())], &schema_of(input.fields()[1..].to_vec()));
        sort(joined, Sort { keys, input, kept, limit: None, filter: None })
    }
}

/// Holds a dimension's rows for as long as they leave room for a copy of themselves and an index.
struct Fitting {
    sides: Sides,
    /// Taken with the first rows.
    lease: Option<Lease>,
    held: Vec<BuildRows>,
    rows: usize,
    reservation: Reservation,
}

impl Gatherer<BuildRows> for Fitting {
    type Output = RecordBatch;

    fn push(&mut self, rows: BuildRows) -> Result<bool> {
        let context = self.sides.build.input.context();
        let bytes = self.reservation.bytes() + batch_bytes(&rows.batch);
        self.rows += rows.batch.num_rows();
        self.held.push(rows);
        let lease = self.lease.get_or_insert_with(|| context.lease(Share::Operators));
        let room = lease.bytes().min((context.available_memory() + self.reservation.bytes()) / 2);
        let fits = 2 * bytes + INDEX_ROW_BYTES * self.rows <= room && bytes.max(self.rows) < i32::MAX as usize;
        Ok(fits && self.reservation.try_resize(bytes)?)
    }

    fn finish(self: Box<Self>, rest: Option<Stream<BuildRows>>) -> Result<Stream> {
        let Self { mut sides, held, mut reservation, .. } = *self;
        let Some(rest) = rest else { return hash_join(sides.join, sides.probe.input.stream, held) };
        // The rows may be read first, so what was held must be able to go to disk.
        let context = rest.context().clone();
        let spool = Spool::new(&context, &sides.build.input.schema, context.batch_bytes())?;
        for BuildRows { batch, .. } in held {
            reservation.shrink(batch_bytes(&batch));
            spool.append(&batch)?;
        }
        sides.build.input.stream =
            Stream::chain(&context, vec![spool.into_stream(), rest.map_items(|rows| Ok(rows.batch))], 1);
        sides.sort_and_merge()
    }
}
