//! Finding each row's group by hashing its key, or with no hashing where keys are small.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use fearless_simd::{Level, dispatch};

use crate::encoding::{KeyCodec, KeyTable, Rows, native_values};
use crate::error::Result;

/// Up to this many possible keys in a batch, a direct map of them stays in the first-level cache.
const MAX_CODES: usize = 2048;

/// Numbers groups from 0 as they appear.
pub struct GroupTable {
    keys: KeyTable,
    /// For one integer key: the group of each value from `least` on, if it has been seen since the index was made.
    index: Vec<u32>,
    least: i64,
    constant_parts: usize,
}

impl GroupTable {
    /// An empty table for keys of `codec`, whose last `constant_parts` never vary.
    pub fn new(codec: &KeyCodec, constant_parts: usize) -> Self {
        Self { keys: KeyTable::new(codec.width(), 0), index: Vec::new(), least: 0, constant_parts }
    }

    /// How many groups there are.
    pub fn groups(&self) -> usize {
        self.keys.len()
    }

    /// The memory that it has allocated.
    pub fn memory(&self) -> usize {
        self.keys.memory() + self.index_memory()
    }

    /// The part of that memory which does not grow with the groups.
    pub fn index_memory(&self) -> usize {
        4 * self.index.len()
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
        if let [column] = varying
            && let Some(values) = column.as_primitive_opt::<Int64Type>().filter(|values| values.null_count() == 0)
            && self.make_index_cover(values.values(), index_bytes / 4)
        {
            let slot = |value: i64| value.wrapping_sub(self.least) as usize;
            let mut groups: Vec<u32> = values.values().iter().map(|&value| self.index[slot(value)]).collect();
            let unknown: Vec<u32> = (0..rows as u32).filter(|&row| groups[row as usize] == u32::MAX).collect();
            for (row, group) in unknown.clone().into_iter().zip(self.hash(codec, columns, unknown)?) {
                groups[row as usize] = group;
                self.index[values.value(row as usize).wrapping_sub(self.least) as usize] = group;
            }
            return Ok(groups);
        }
        let Some((mut codes, possible)) = dispatch!(Level::new(), _ => small_codes(varying, rows)) else {
            return Ok(self.keys.insert(&codec.encode(columns, rows)?));
        };
        // Only one row of each code is hashed.
        let mut map = dispatch!(Level::new(), _ => row_of_each(&codes, possible));
        let groups = self.hash(codec, columns, map.iter().copied().filter(|&row| row != u32::MAX).collect())?;
        map.iter_mut().filter(|row| **row != u32::MAX).zip(groups).for_each(|(slot, group)| *slot = group);
        codes.iter_mut().for_each(|code| *code = map[*code as usize]);
        Ok(codes)
    }

    /// The groups of some of the `rows`.
    fn hash(&mut self, codec: &KeyCodec, columns: &[ArrayRef], rows: Vec<u32>) -> Result<Vec<u32>> {
        if rows.is_empty() {
            return Ok(rows);
        }
        let rows = UInt32Array::from(rows);
        let keys = columns.iter().map(|column| take(column, &rows, None)).collect::<Result<Vec<_>, _>>()?;
        Ok(self.keys.insert(&codec.encode(&keys, rows.len())?))
    }

    /// Whether the index has a slot for each of `values`, or could be made anew with at most `most` slots so that it has.
    fn make_index_cover(&mut self, values: &[i64], most: usize) -> bool {
        let slots = self.index.len() as u64;
        if values.iter().fold(true, |all, value| all & ((value.wrapping_sub(self.least) as u64) < slots)) {
            return true;
        }
        let known = [self.least, self.least.saturating_add_unsigned(slots)].into_iter().filter(|_| slots > 0);
        let (least, greatest) = values
            .iter()
            .copied()
            .chain(known)
            .fold((i64::MAX, i64::MIN), |(low, high), value| (low.min(value), high.max(value)));
        // A margin on both sides makes it grow geometrically. Few rows over a wide range do not pay for clearing it.
        let spread = greatest.abs_diff(least);
        let fits = spread < (most / 5 * 4).min(1024 * (values.len() + self.groups())) as u64;
        if fits {
            (self.least, self.index) =
                (least.saturating_sub_unsigned(spread / 8), vec![u32::MAX; (spread + spread / 4 + 2) as usize]);
        }
        fits
    }
}

/// A small number for each row's key, and how many such numbers there could be, if the batch allows it.
#[inline(always)]
fn small_codes(columns: &[ArrayRef], rows: usize) -> Option<(Vec<u32>, usize)> {
    let mut codes = Codes { codes: vec![0; rows], possible: 1, most: MAX_CODES.min(rows) };
    for column in columns {
        match column.data_type() {
            DataType::Null => {}
            DataType::Boolean => {
                codes.add(column, &column.as_boolean().values().iter().map(u8::from).collect::<Vec<_>>())?
            }
            DataType::Date32 => codes.add(column, &native_values::<i32>(column))?,
            DataType::Int64 => codes.add(column, &native_values::<i64>(column))?,
            DataType::Dictionary(..) => codes.add(column, column.as_dictionary_opt::<Int32Type>()?.keys().values())?,
            DataType::Utf8 => {
                let texts = column.as_string::<i32>();
                let offsets = texts.value_offsets();
                let letters = &texts.value_data()[offsets[0] as usize..offsets[rows] as usize];
                let one_each =
                    || offsets.iter().zip(&offsets[1..]).fold(true, |all, (start, end)| all & (end - start == 1));
                (letters.len() == rows && one_each()).then_some(())?;
                codes.add(column, letters)?;
            }
            _ => return None,
        }
    }
    Some((codes.codes, codes.possible))
}

/// Some row that has each of the `possible` codes, or `u32::MAX`.
#[inline(always)]
fn row_of_each(codes: &[u32], possible: usize) -> Vec<u32> {
    let mut rows = vec![u32::MAX; possible];
    if possible > u32::BITS as usize {
        codes.iter().enumerate().for_each(|(row, &code)| rows[code as usize] = row as u32);
        return rows;
    }
    let mut unseen = codes.iter().fold(0, |present, &code| present | 1u32.wrapping_shl(code));
    for (row, &code) in codes.iter().enumerate() {
        (rows[code as usize], unseen) = (row as u32, unseen & !(1 << code));
        if unseen == 0 {
            break;
        }
    }
    rows
}

/// The least of `values` and how many integers they span, if that is at most `most`.
#[inline(always)]
fn narrow_range<T: Copy + Ord + Into<i64>>(values: &[T], most: u64) -> Option<(i64, u32)> {
    let first = *values.first()?;
    let (low, high) = values.iter().fold((first, first), |(low, high), &value| (low.min(value), high.max(value)));
    let spread = high.into().abs_diff(low.into());
    (spread < most).then_some((low.into(), spread as u32 + 1))
}

struct Codes {
    codes: Vec<u32>,
    possible: usize,
    most: usize,
}

impl Codes {
    /// Takes one more column into the codes, unless its range is too wide.
    #[inline(always)]
    fn add<T: Copy + Ord + Into<i64>>(&mut self, column: &dyn Array, values: &[T]) -> Option<()> {
        let most = (self.most / self.possible) as u64;
        narrow_range(&values[..values.len().min(8)], most)?;
        let (least, null_code) = narrow_range(values, most)?;
        let nulls = column.nulls().filter(|nulls| nulls.null_count() > 0);
        let (span, stride) = (null_code + u32::from(nulls.is_some()), self.possible as u32);
        let own = |value: T| (value.into() - least) as u32;
        match nulls {
            None => self.codes.iter_mut().zip(values).for_each(|(code, &value)| *code += stride * own(value)),
            Some(nulls) => {
                let both = self.codes.iter_mut().zip(values).zip(nulls);
                both.for_each(|((code, &value), valid)| *code += stride * if valid { own(value) } else { null_code });
            }
        }
        self.possible *= span as usize;
        Some(())
    }
}
