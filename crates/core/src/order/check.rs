//! Verifying an order that is only claimed.

use arrow::array::{ArrayRef, RecordBatch};

use super::{BoundKeys, Keys, show_key};
use crate::batch::{any_null, compact};
use crate::error::{ErrorKind, Result};
use crate::stream::Stream;

/// A batch and its keys.
pub struct KeyedBatch {
    /// The rows.
    pub batch: RecordBatch,
    /// Their keys.
    pub keys: Keys,
}

/// Verifies that the rows of a stream are in the order of some keys.
pub struct OrderCheck {
    input: String,
    is_unique: bool,
    /// The rows so far.
    rows: u64,
    /// The last one's key, encoded and as a column for each part.
    last: Option<(Vec<u8>, Vec<ArrayRef>)>,
}

impl OrderCheck {
    /// A check on the stream called `input`.
    pub fn new(input: &str) -> Self {
        Self { input: input.into(), is_unique: false, rows: 0, last: None }
    }

    /// A check that also refuses two rows with one key, unless it holds a null.
    pub fn unique(input: &str) -> Self {
        Self { is_unique: true, ..Self::new(input) }
    }

    /// The same rows, up to the first that is out of order by `keys`.
    pub fn apply(self, stream: Stream, keys: BoundKeys) -> Stream {
        keyed(stream, keys, Some(self)).map_items(|keyed| Ok(keyed.batch))
    }

    /// Checks the next batch, given its first row that does not follow the one before it.
    fn next(&mut self, bound: &BoundKeys, keys: &Keys, fault: Option<usize>) -> Result<()> {
        let row_of = |row: usize| keys.columns().iter().map(|column| column.slice(row, 1)).collect::<Vec<_>>();
        let (first, last) = keys.ends(bound)?;
        let may_repeat = !self.is_unique || any_null(&row_of(0)).is_some();
        let found = match (&self.last, fault) {
            (Some((key, previous)), _) if first < *key || first == *key && !may_repeat => Some((0, previous.clone())),
            (_, Some(row)) => Some((row, row_of(row - 1))),
            _ => None,
        };
        let Some((row, previous)) = found else {
            self.rows += keys.len() as u64;
            self.last = Some((last, row_of(keys.len() - 1).iter().map(compact).collect::<Result<_>>()?));
            return Ok(());
        };
        let (input, key, found) = (self.input.clone(), bound.names().into(), row_of(row));
        if bound.codec().encode(&previous, 1)?.row(0) == bound.codec().encode(&found, 1)?.row(0) {
            return Err(ErrorKind::DuplicateKey { input, key, value: show_key(&found, 0) }.into());
        }
        let row = self.rows + row as u64 + 1;
        Err(ErrorKind::NotSorted { input, key, row, previous: show_key(&previous, 0), found: show_key(&found, 0) }
            .into())
    }
}

/// The rows of `stream` with their keys, whose order is verified if there is a `check`.
pub fn keyed(stream: Stream, bound: BoundKeys, check: Option<OrderCheck>) -> Stream<KeyedBatch> {
    let uniqueness = check.as_ref().map(|check| check.is_unique);
    let inspected = stream.map({
        let bound = bound.clone();
        move |batch, task| {
            let keys = bound.keys(batch, task)?;
            let fault = uniqueness.and_then(|is_unique| keys.first_fault(is_unique));
            Ok((KeyedBatch { batch: batch.clone(), keys }, fault))
        }
    });
    match check {
        Some(mut check) => {
            inspected.in_order(move |(keyed, fault)| check.next(&bound, &keyed.keys, fault).map(|()| keyed))
        }
        None => inspected.map_items(|(keyed, _)| Ok(keyed)),
    }
}
