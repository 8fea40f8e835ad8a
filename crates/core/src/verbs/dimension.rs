//! A dimension in memory, with an index from its keys to its rows.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{concat_batches, take};
use arrow::datatypes::{DataType, Int64Type, Schema, SchemaRef};

use super::{Attach, Matching};
use crate::encoding::KeyTable;
use crate::engine::{
    BoundKeys, Demand, Operator, Purpose, Reservation, Stage, Ticket, batch_bytes, column_bytes, conform,
};
use crate::{Context, ErrorKind, Result};

const MISSING: u32 = KeyTable::MISSING;

/// Integer keys get a direct index up to this many slots a row, where it is still no larger than a hash table.
const MAX_SPARSENESS: u64 = 8;

/// Matches of up to this many bytes leave a usual batch about a megabyte at most.
const NARROW_ROW: usize = 256;

const PURPOSE: Purpose =
    Purpose { what: "the dimension's index", advice: "use joinx, which takes a dimension of any size" };

/// The columns of a dimension that are read, and an index on its keys.
pub struct Dimension {
    index: Index,
    columns: RecordBatch,
    _reservation: Reservation,
}

enum Index {
    /// The row of each integer from `least` on.
    Direct { least: i64, rows: Vec<u32> },
    /// The row of each key's number.
    Hashed { keys: KeyTable, rows: Vec<u32> },
}

impl Dimension {
    /// Indexes `batches` by `keys` and keeps their `matched` columns. The first row with a key is its match.
    pub fn build(
        context: &Context,
        name: &str,
        batches: &[RecordBatch],
        keys: &BoundKeys,
        matched: &SchemaRef,
        allow_duplicates: bool,
    ) -> Result<Self> {
        let kept = batches.iter().map(|batch| conform(batch, matched)).collect::<Result<Vec<_>>>()?;
        let held = kept.iter().map(batch_bytes).sum::<usize>();
        let count = batches.iter().map(RecordBatch::num_rows).sum();
        let mut reservation = context.reserve(held + 4 * count, PURPOSE)?;
        let mut index = match integer_range(batches, keys)? {
            Some((least, most)) if most.abs_diff(least) / MAX_SPARSENESS < count as u64 => {
                reservation.resize(held + 4 * most.abs_diff(least) as usize, PURPOSE)?;
                Index::Direct { least, rows: vec![MISSING; most.abs_diff(least) as usize + 1] }
            }
            _ => {
                reservation.grow(count * (32 + keys.codec().width().unwrap_or(16)), PURPOSE)?;
                Index::Hashed { keys: KeyTable::new(keys.codec().width(), count), rows: Vec::with_capacity(count) }
            }
        };
        let mut first_row = 0;
        for batch in batches {
            let columns = keys.columns(batch)?;
            let (slots, rows): (Vec<u32>, _) = match &mut index {
                Index::Direct { least, rows } => (
                    columns[0]
                        .as_primitive::<Int64Type>()
                        .values()
                        .iter()
                        .map(|key| key.wrapping_sub(*least) as u32)
                        .collect(),
                    rows,
                ),
                Index::Hashed { keys: table, rows } => {
                    let numbers = table.insert(&keys.codec().encode(&columns, batch.num_rows())?);
                    rows.resize(table.len(), MISSING);
                    reservation.resize(held + table.memory() + 4 * count, PURPOSE)?;
                    (numbers, rows)
                }
            };
            let nulls = any_null(&columns);
            for (row, slot) in
                slots.into_iter().enumerate().filter(|(row, _)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)))
            {
                if rows[slot as usize] == MISSING {
                    rows[slot as usize] = (first_row + row) as u32;
                } else if !allow_duplicates {
                    let (key, value) = (keys.names().into(), keys.show(batch, row)?);
                    return Err(ErrorKind::DuplicateKey { input: name.into(), key, value }.into());
                }
            }
            first_row += batch.num_rows();
        }
        Ok(Self { index, columns: concat_batches(matched, &kept)?, _reservation: reservation })
    }

    /// The row that matches each row of `batch`, or null.
    pub fn find(&self, keys: &BoundKeys, batch: &RecordBatch) -> Result<UInt32Array> {
        let columns = keys.columns(batch)?;
        let found: Vec<u32> = match &self.index {
            Index::Direct { least, rows } => match columns[0].as_primitive_opt::<Int64Type>() {
                Some(values) => {
                    let row = |key: &i64| rows.get(key.wrapping_sub(*least) as usize).copied().unwrap_or(MISSING);
                    values.values().iter().map(row).collect()
                }
                None => vec![MISSING; batch.num_rows()],
            },
            Index::Hashed { keys: table, rows } => {
                let numbers = table.find(&keys.codec().encode(&columns, batch.num_rows())?);
                numbers.into_iter().map(|number| rows.get(number as usize).copied().unwrap_or(MISSING)).collect()
            }
        };
        let hits = NullBuffer::new(BooleanBuffer::collect_bool(found.len(), |row| found[row] != MISSING));
        let hits = NullBuffer::union(Some(&hits), any_null(&columns).as_ref()).filter(|hits| hits.null_count() > 0);
        Ok(UInt32Array::new(found.into(), hits))
    }

    /// The records of `rows`, null where those are.
    pub fn gather(&self, rows: &UInt32Array) -> Result<StructArray> {
        let members = self.columns.columns().iter().map(|column| match column.is_empty() {
            true => Ok(arrow::array::new_null_array(column.data_type(), rows.len())),
            false => take(column, rows, None),
        });
        let (fields, members) = (self.columns.schema_ref().fields().clone(), members.collect::<Result<_, _>>()?);
        Ok(StructArray::try_new_with_length(fields, members, rows.nulls().cloned(), rows.len())?)
    }

    /// A stage that joins its rows, by their `keys`, to this dimension, whose fields in full are `fields`.
    pub fn into_stage(
        self,
        join: &Matching,
        keys: BoundKeys,
        rows: &Schema,
        fields: &Schema,
        wanted: &Demand,
    ) -> Result<Operator> {
        let attach = join.attach(rows, fields, self.columns.schema_ref(), wanted)?;
        Ok(Operator::Stage(attach.schema().clone(), Box::new(LookingUp { dimension: self, keys, attach })))
    }
}

struct LookingUp {
    dimension: Dimension,
    keys: BoundKeys,
    attach: Attach,
}

impl Stage for LookingUp {
    fn apply(&self, batch: RecordBatch, _: &mut Ticket<'_>) -> Result<RecordBatch> {
        self.attach.apply(&batch, self.dimension.gather(&self.dimension.find(&self.keys, &batch)?)?)
    }

    fn most_rows(&self) -> Option<usize> {
        // Every row may match the widest, so it is the widest that counts.
        let widest = |column: &ArrayRef| match column.as_string_opt::<i32>() {
            Some(texts) => texts.offsets().lengths().max().unwrap_or(0),
            None => column_bytes(column) / column.len().max(1),
        };
        let row_bytes: usize = self.dimension.columns.columns().iter().map(widest).sum();
        (row_bytes > NARROW_ROW).then(|| (NARROW_ROW * 4096 / row_bytes).max(16))
    }
}

/// The rows in which any of the key `columns` is null, as nulls.
pub fn any_null(columns: &[ArrayRef]) -> Option<NullBuffer> {
    let nulls =
        columns.iter().fold(None, |any, column| NullBuffer::union(any.as_ref(), column.logical_nulls().as_ref()));
    nulls.filter(|nulls| nulls.null_count() > 0)
}

/// The least and greatest key, if both sides have one integer key.
fn integer_range(batches: &[RecordBatch], keys: &BoundKeys) -> Result<Option<(i64, i64)>> {
    if !keys.codec().is_single(&DataType::Int64) {
        return Ok(None);
    }
    let mut range = None;
    for batch in batches {
        let columns = keys.columns(batch)?;
        let Some(values) = columns[0].as_primitive_opt::<Int64Type>() else { return Ok(None) };
        if let Some((least, most)) = arrow::compute::min(values).zip(arrow::compute::max(values)) {
            range = Some(range.map_or((least, most), |(low, high): (i64, i64)| (low.min(least), high.max(most))));
        }
    }
    Ok(range)
}
