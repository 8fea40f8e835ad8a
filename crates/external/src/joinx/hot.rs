//! Every combination of the rows of a key that is too large for memory: nested loops over spools.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray, UInt32Array};
use arrow::compute::{concat, take};
use cursorx_core::Result;
use cursorx_core::engine::Items;
use cursorx_core::internal::{Spool, column_bytes, conform, new_batch, widest_row};

use super::Joining;
use super::pairing::gather;
use crate::align::{HotKey, Job};

/// Some combinations: a column of records for each of the last few inputs.
type Tuples = Vec<ArrayRef>;
type TupleIter = Items<Tuples>;

/// The rows that each input has, if any.
struct Loops {
    joining: Arc<Joining>,
    inputs: Vec<Option<Spool>>,
}

pub(super) fn pairs(joining: Arc<Joining>, key: HotKey) -> Items<Job> {
    let sets: Vec<Vec<_>> =
        if key.has_null { key.inputs.into_iter().map(|alone| vec![alone]).collect() } else { vec![key.inputs] };
    Box::new(sets.into_iter().flat_map(move |set| {
        let mut inputs: Vec<_> = joining.members.iter().map(|_| None).collect();
        set.into_iter().for_each(|rows| inputs[rows.input] = Some(rows.rows));
        let is_kept = joining.keeps(inputs[0].is_some(), inputs.iter().all(Option::is_some));
        let schema = joining.schema.clone();
        let tuples = is_kept.then(|| Arc::new(Loops { joining: joining.clone(), inputs }).from(0));
        tuples.into_iter().flatten().map(move |tuples| {
            let batch = tuples.and_then(|tuples| new_batch(&schema, tuples.clone(), tuples[0].len()));
            Ok(Box::new(|| batch) as Job)
        })
    }))
}

impl Loops {
    /// The combinations of the inputs from `input` on.
    fn from(self: Arc<Self>, input: usize) -> TupleIter {
        let own = self.records(input);
        if input + 1 == self.inputs.len() {
            return Box::new(own.map(|records| Ok(vec![records?])));
        }
        match self.clone().all_from(input + 1) {
            Err(error) => Box::new(std::iter::once(Err(error))),
            // The inner loops are short, so many outer rows go into one batch.
            Ok(Some(inner)) => Box::new(each(own, move |records| {
                let (inner, piece_bytes) = (inner.clone(), self.joining.piece_bytes);
                Box::new(products(records, inner, piece_bytes))
            })),
            Ok(None) => Box::new(each(own, move |records| {
                let this = self.clone();
                Box::new((0..records.len()).flat_map(move |row| {
                    let (one, piece_bytes) = (records.slice(row, 1), this.joining.piece_bytes);
                    each(this.clone().from(input + 1), move |inner| Box::new(products(one.clone(), inner, piece_bytes)))
                }))
            })),
        }
    }

    /// The same combinations all at once, if they are few.
    fn all_from(self: Arc<Self>, input: usize) -> Result<Option<Tuples>> {
        let (mut parts, mut bytes, most) = (Vec::new(), 0, self.joining.piece_bytes / 4);
        for part in self.from(input) {
            let part = part?;
            bytes += part.iter().map(|column| 4 * column.len() + column_bytes(column)).sum::<usize>();
            if bytes > most {
                return Ok(None);
            }
            parts.push(part);
        }
        let column = |at: usize| concat(&parts.iter().map(|part| part[at].as_ref()).collect::<Vec<_>>());
        Ok(Some((0..parts[0].len()).map(column).collect::<Result<_, _>>()?))
    }

    /// The input's rows as records, or one null if it has none.
    fn records(&self, input: usize) -> Items<ArrayRef> {
        let members = self.joining.members[input].clone();
        let Some(rows) = &self.inputs[input] else {
            return Box::new(std::iter::once(gather(&RecordBatch::new_empty(members), vec![0])));
        };
        Box::new(
            rows.replay().map(move |batch| Ok(Arc::new(StructArray::from(conform(&batch?, &members)?)) as ArrayRef)),
        )
    }
}

/// Expands each item, and passes errors on.
fn each<T>(
    items: impl Iterator<Item = Result<T>> + Send,
    mut expand: impl FnMut(T) -> TupleIter + Send,
) -> impl Iterator<Item = Result<Tuples>> + Send {
    items
        .flat_map(move |item| item.map_or_else(|error| Box::new(std::iter::once(Err(error))) as TupleIter, &mut expand))
}

/// The most that one of `tuples` takes.
fn tuple_bytes(tuples: &[ArrayRef]) -> usize {
    tuples.iter().map(|column| 4 + widest_row(column)).sum()
}

/// Each of `outer` with each of `inner`, in batches of about `piece_bytes`.
fn products(outer: ArrayRef, inner: Tuples, piece_bytes: usize) -> impl Iterator<Item = Result<Tuples>> + Send {
    let (width, total) = (inner[0].len(), outer.len() * inner[0].len());
    let step = (piece_bytes / (tuple_bytes(&inner) + tuple_bytes(std::slice::from_ref(&outer)))).max(1);
    (0..total).step_by(step).map(move |start| {
        let places = start..total.min(start + step);
        let outer_rows = UInt32Array::from_iter_values(places.clone().map(|place| (place / width) as u32));
        let inner_rows = UInt32Array::from_iter_values(places.map(|place| (place % width) as u32));
        let columns = std::iter::once(take(&outer, &outer_rows, None))
            .chain(inner.iter().map(|column| take(column, &inner_rows, None)));
        Ok(columns.collect::<Result<_, _>>()?)
    })
}
