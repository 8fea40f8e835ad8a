//! Finding each row's group: by a direct index where keys are small, and otherwise by hashing once for each run.

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take_arrays;
use arrow::datatypes::ArrowNativeType;

use super::RunIds;
use super::direct_index::DirectIndex;
use crate::batch::{changes_of, gather};
use crate::encoding::{KeyCodec, KeyTable, Rows, Texts, native_values};
use crate::error::Result;

/// So many of a batch's first rows tell whether to look for runs in all.
const SAMPLED_ROWS: usize = 128;

/// Numbers groups from 0 as they appear.
pub struct GroupTable {
    keys: KeyTable,
    index: DirectIndex,
    constant_parts: usize,
    lookups: usize,
}

impl GroupTable {
    /// An empty table for keys of `codec`, whose last `constant_parts` never vary.
    pub fn new(codec: &KeyCodec, constant_parts: usize) -> Self {
        Self { keys: KeyTable::new(codec.width(), 0), index: DirectIndex::default(), constant_parts, lookups: 0 }
    }

    /// How many groups there are.
    pub fn groups(&self) -> usize {
        self.keys.len()
    }

    /// How many times it has been asked for a group. A run that was hashed once counts once.
    pub fn lookups(&self) -> usize {
        self.lookups
    }

    /// The memory that it has allocated.
    pub fn memory(&self) -> usize {
        self.keys.memory() + self.index_memory()
    }

    /// The part of that memory which does not grow with the groups.
    pub fn index_memory(&self) -> usize {
        self.index.memory()
    }

    /// The encoded keys, by group.
    pub fn into_keys(self) -> Rows {
        self.keys.into_keys()
    }

    /// The group of each of `rows` rows. A direct index may take up to `index_bytes`.
    pub fn assign(
        &mut self,
        codec: &KeyCodec,
        columns: &[ArrayRef],
        rows: usize,
        index_bytes: usize,
    ) -> Result<Vec<u32>> {
        let varying = &columns[..columns.len() - self.constant_parts];
        self.lookups += rows;
        if varying.is_empty() && !self.keys.is_empty() {
            return Ok(vec![0; rows]);
        }
        let mut look_up = |rows: Vec<u32>| Ok(self.keys.insert(&keys_at(codec, columns, rows)?));
        if let Some(groups) = self.index.assign(varying, rows, index_bytes, &mut look_up)? {
            return Ok(groups);
        }
        let Some(runs) = equal_runs(varying, rows) else {
            return Ok(self.keys.insert(&codec.encode(columns, rows)?));
        };
        self.lookups -= rows - runs.firsts.len();
        let groups = look_up(runs.firsts.clone())?;
        Ok(gather(runs.groups().ids, |run| groups[run as usize]))
    }
}

/// The keys of some `rows` of `columns`.
pub fn keys_at(codec: &KeyCodec, columns: &[ArrayRef], rows: Vec<u32>) -> Result<Rows> {
    let rows = UInt32Array::from(rows);
    codec.encode(&take_arrays(columns, &rows, None)?, rows.len())
}

/// Runs of rows with the same keys, if they seem to save a quarter of the rows. Adjacent runs may have equal keys too.
pub fn equal_runs(columns: &[ArrayRef], rows: usize) -> Option<RunIds> {
    let starts = |rows: usize| {
        let none = BooleanBuffer::new_unset(rows);
        columns.iter().try_fold(none, |any, column| Some(&any | &changes(column, rows)?))
    };
    let sampled = rows.min(SAMPLED_ROWS);
    (4 * starts(sampled)?.count_set_bits() < 3 * sampled).then_some(())?;
    Some(RunIds::new(&starts(rows)?))
}

/// Which of the first `rows` differ in memory from the one before, if that is quick to tell.
fn changes(column: &dyn Array, rows: usize) -> Option<BooleanBuffer> {
    fn by(rows: usize, differ: impl Fn(usize, usize) -> bool) -> BooleanBuffer {
        BooleanBuffer::collect_bool(rows, |row| differ(row, row.saturating_sub(1)))
    }
    fn of_values<T: ArrowNativeType>(column: &dyn Array, rows: usize) -> BooleanBuffer {
        let values = &native_values::<T>(column)[..rows];
        changes_of(values)
    }
    let values = column.as_any().downcast_ref::<arrow::array::Int32DictionaryArray>().map_or(column, |all| all.keys());
    let changed = match values.data_type().primitive_width() {
        Some(4) => of_values::<i32>(values, rows),
        Some(8) => of_values::<i64>(values, rows),
        _ => {
            let texts = Texts::of(values)?;
            // Empty texts are common, and far quicker to tell by their length than by a call to compare them.
            return Some(by(rows, |row, before| match (texts.get(row), texts.get(before)) {
                (Some([]), Some([])) => false,
                (text, before) => text != before,
            }));
        }
    };
    Some(match column.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => &changed | &by(rows, |row, before| nulls.is_valid(row) != nulls.is_valid(before)),
        None => changed,
    })
}
