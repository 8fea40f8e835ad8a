//! `x[k]`: pairing each row with the value that was computed for another.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::DataType;
use cursorx_expr::{Bound, types};

use crate::batch::{batch_bytes, column_bytes, compact, concat_columns};
use crate::context::budget::Reservation;
use crate::error::{Purpose, Result};
use crate::stream::{Items, Ordered, Stream, items};

const NEIGHBOURS: Purpose = Purpose { what: "the rows between x and x[k]", advice: "use a smaller k" };

/// Each batch with the `value` of the rows that are `offset` further on, or null where there are none.
pub(super) fn neighbours(stream: Stream, value: Bound, offset: i64) -> Stream<(RecordBatch, ArrayRef)> {
    let data_type = types::logical(value.data_type());
    let (back, ahead) = ((-offset).max(0) as usize, offset.max(0) as usize);
    let zipper = Zipper {
        rows: VecDeque::new(),
        values: [(new_null_array(&data_type, back), 0)].into(),
        queued_values: back,
        to_skip: ahead,
        data_type: data_type.clone(),
        piece_bytes: stream.context().batch_bytes(),
        reservation: Some(stream.context().reservation()),
    };
    stream
        .map(move |batch, task| {
            let values = types::plain(&task.evaluate(&value, batch)?)?;
            Ok((batch.clone(), if back > batch.num_rows() { compact(&values)? } else { values }))
        })
        .ordered(zipper)
        .map_items(move |(batch, parts)| Ok((batch, concat_columns(&data_type, &parts)?)))
}

/// Two queues that are zipped without copying. Looking back puts nulls in front of the values, and looking ahead drops
/// the first values and ends in nulls.
struct Zipper {
    /// Both queues hold the bytes that each entry is reserved for.
    rows: VecDeque<(RecordBatch, usize)>,
    values: VecDeque<(ArrayRef, usize)>,
    queued_values: usize,
    to_skip: usize,
    data_type: DataType,
    piece_bytes: usize,
    /// Goes with the last pieces.
    reservation: Option<Reservation>,
}

/// Some rows, and their values in as many parts as they came in.
type Piece = (RecordBatch, Vec<ArrayRef>);

impl Zipper {
    /// The batches for which all values have come, and the bytes that are no longer queued.
    fn complete_pieces(&mut self) -> (Vec<Piece>, usize) {
        let (mut pieces, mut freed) = (Vec::new(), 0);
        while let Some((mut batch, bytes)) = self.rows.pop_front_if(|(batch, _)| batch.num_rows() <= self.queued_values)
        {
            self.queued_values -= batch.num_rows();
            freed += bytes;
            while batch.num_rows() > 0 {
                // The other rows' values may be far longer than these rows are.
                let (mut parts, mut rows, mut size) = (Vec::new(), 0, 0);
                while rows < batch.num_rows() && size < self.piece_bytes {
                    let (values, bytes) = &mut self.values[0];
                    let taken = values.len().min(batch.num_rows() - rows);
                    parts.push(values.slice(0, taken));
                    rows += taken;
                    size += column_bytes(&parts[parts.len() - 1]);
                    *values = values.slice(taken, values.len() - taken);
                    if values.is_empty() {
                        freed += *bytes;
                        self.values.pop_front();
                    }
                }
                pieces.push((batch.slice(0, rows), parts));
                batch = batch.slice(rows, batch.num_rows() - rows);
            }
        }
        (pieces, freed)
    }
}

impl Ordered<(RecordBatch, ArrayRef)> for Zipper {
    type Output = Piece;

    fn push(&mut self, (batch, values): (RecordBatch, ArrayRef)) -> Result<Items<Piece>> {
        let is_held_by_rows =
            !self.rows.is_empty() && batch.columns().iter().any(|column| Arc::ptr_eq(column, &values));
        let (row_bytes, value_bytes) = (batch_bytes(&batch), if is_held_by_rows { 0 } else { column_bytes(&values) });
        let skipped = self.to_skip.min(values.len());
        self.to_skip -= skipped;
        self.queued_values += values.len() - skipped;
        self.values.push_back((values.slice(skipped, values.len() - skipped), value_bytes));
        self.rows.push_back((batch, row_bytes));
        let (pieces, freed) = self.complete_pieces();
        if let Some(reservation) = &mut self.reservation {
            reservation.resize(reservation.bytes() + row_bytes + value_bytes - freed, NEIGHBOURS)?;
        }
        Ok(items(pieces))
    }

    fn finish(&mut self) -> Result<Items<Piece>> {
        let waiting = self.rows.iter().map(|(batch, _)| batch.num_rows()).sum();
        self.values.push_back((new_null_array(&self.data_type, waiting), 0));
        self.queued_values += waiting;
        let reservation = self.reservation.take();
        Ok(items(self.complete_pieces().0.into_iter().inspect(move |_| _ = &reservation)))
    }
}
