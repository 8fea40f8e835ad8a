//! Looking ordered rows up in an ordered dimension, in one pass over both.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, StructArray, UInt32Array, new_null_array};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, SchemaRef};
use cursorx_core::Result;
use cursorx_core::encoding::{Row, Rows};
use cursorx_core::engine::{
    BoundKeys, Operator, OrderCheck, Reader, Stage, Stream, Taps, Ticket, Turnstile, conform, new_batch,
    nullable_field, schema_of,
};
use cursorx_core::verbs::{Attach, any_null};

use super::Lookup;

/// If one morsel's keys reach over more of the dimension's batches than this, it gathers as it goes and lets go of them.
const HELD_BATCHES: usize = 4;

pub(super) struct MergeLookup {
    keys: BoundKeys,
    check: Option<OrderCheck>,
    attach: Attach,
    record: DataType,
    dimension: Turnstile<Position>,
    taps: Taps,
}

/// How far the dimension has been read.
struct Position {
    reader: Reader,
    /// The current batch's keys and records, and its next row.
    current: Option<(Rows, StructArray, usize)>,
}

/// The matches of some consecutive rows in one of the dimension's batches.
struct Matches(StructArray, Vec<Option<u32>>);

impl Matches {
    fn gather(self) -> Result<arrow::array::ArrayRef> {
        Ok(take(&self.0, &UInt32Array::from(self.1), None)?)
    }
}

impl MergeLookup {
    /// A stage for rows with the columns `rows`.
    pub fn open(lookup: &Lookup, rows: &SchemaRef, dimension: Stream) -> Result<Operator> {
        let name = lookup.dimension.read().name();
        let keying = Keying {
            keys: BoundKeys::with_types(&lookup.theirs, dimension.schema(), &lookup.key_types)?,
            check: if lookup.join.allows_duplicates() { OrderCheck::new(&name) } else { OrderCheck::unique(&name) },
            matched: lookup.matched.clone(),
            schema: schema_of([
                nullable_field("key", DataType::Binary),
                nullable_field("record", DataType::Struct(lookup.matched.fields().clone())),
            ]),
        };
        let (record, taps) = (keying.schema.field(1).data_type().clone(), dimension.taps().clone());
        let reader = Reader::new(dimension.then(keying.schema.clone(), Box::new(keying)));
        let attach = lookup.join.attach(rows, &lookup.fields, &lookup.matched, &lookup.wanted)?;
        let keys = BoundKeys::with_types(&lookup.ours, rows, &lookup.key_types)?;
        let check = (!lookup.rows_are_ordered).then(|| OrderCheck::new(&lookup.rows_name));
        let dimension = Turnstile::new(Position { reader, current: None });
        Ok(Operator::Stage(attach.schema().clone(), Box::new(Self { keys, check, attach, record, dimension, taps })))
    }
}

impl Stage for MergeLookup {
    fn apply(&self, batch: RecordBatch, ticket: &mut Ticket<'_>) -> Result<RecordBatch> {
        let columns = self.keys.columns(&batch)?;
        let (keys, nulls) = (self.keys.codec().encode(&columns, batch.num_rows())?, any_null(&columns));
        self.check.iter().try_for_each(|check| check.check(&self.keys, &batch, &keys, ticket))?;
        let keys = keys.list();
        let (mut records, mut held, mut done) = (Vec::new(), Vec::new(), 0);
        self.dimension.pass(ticket, |position| {
            while let Some(matches) = position
                .next_matches(&keys[done..], |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(done + row)))?
            {
                done += matches.1.len();
                held.push(matches);
                if held.len() > HELD_BATCHES {
                    records.extend(held.drain(..).map(Matches::gather));
                }
            }
            if ticket.last {
                while position.reader.next_batch()?.is_some() {}
                self.taps.commit()?;
            }
            Ok(())
        })?;
        records.extend(held.into_iter().map(Matches::gather));
        records.push(Ok(new_null_array(&self.record, keys.len() - done)));
        let records = records.into_iter().collect::<Result<Vec<_>>>()?;
        self.attach
            .apply(&batch, concat(&records.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?.as_struct().clone())
    }
}

impl Position {
    /// The matches of as many of `keys` as the dimension's next relevant batch decides; `None` if either has run out.
    fn next_matches(&mut self, keys: &[Row<'_>], may_match: impl Fn(usize) -> bool) -> Result<Option<Matches>> {
        let Some(&first) = keys.first() else { return Ok(None) };
        while self.current.as_ref().is_none_or(|(theirs, ..)| theirs.row(theirs.len() - 1) < first) {
            let Some(batch) = self.reader.next_batch()? else { return Ok(None) };
            let theirs = batch.column(0).as_binary::<i32>();
            self.current = Some((
                Rows::varying(theirs.values().clone(), theirs.offsets().clone()),
                batch.column(1).as_struct().clone(),
                0,
            ));
        }
        let Some((theirs, records, at)) = &mut self.current else { return Ok(None) };
        let decided = keys.partition_point(|&key| key <= theirs.row(theirs.len() - 1));
        let rows = keys[..decided].iter().enumerate().map(|(row, &key)| {
            while theirs.row(*at) < key {
                *at += 1;
            }
            (theirs.row(*at) == key && may_match(row)).then_some(*at as u32)
        });
        Ok(Some(Matches(records.clone(), rows.collect())))
    }
}

/// Turns the dimension's rows into checked keys and records, in parallel.
struct Keying {
    keys: BoundKeys,
    check: OrderCheck,
    matched: SchemaRef,
    schema: SchemaRef,
}

impl Stage for Keying {
    fn apply(&self, batch: RecordBatch, ticket: &mut Ticket<'_>) -> Result<RecordBatch> {
        let keys = self.keys.encode(&batch)?;
        self.check.check(&self.keys, &batch, &keys, ticket)?;
        let records = StructArray::from(conform(&batch, &self.matched)?);
        new_batch(&self.schema, vec![Arc::new(keys.to_binary()), Arc::new(records)], batch.num_rows())
    }
}
