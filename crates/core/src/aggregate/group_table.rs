//! Finding each row's group by hashing its key, or with no hashing where keys are small.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Int32Type};

use crate::Result;
use crate::encoding::{KeyCodec, KeyTable, Rows, native_values};

/// Up to this many possible keys in a batch, a direct map of them stays in the first-level cache.
const MAX_CODES: usize = 2048;

/// Numbers groups from 0 as they appear.
pub struct GroupTable(KeyTable);

impl GroupTable {
    /// An empty table for keys of `codec`.
    pub fn new(codec: &KeyCodec) -> Self {
        Self(KeyTable::new(codec.width(), 0))
    }

    /// How many groups there are.
    pub fn groups(&self) -> usize {
        self.0.len()
    }

    /// The memory that it has allocated.
    pub fn memory(&self) -> usize {
        self.0.memory()
    }

    /// The encoded keys, by group.
    pub fn into_keys(self) -> Rows {
        self.0.into_keys()
    }

    /// The group of each of `rows` rows.
    pub fn assign(&mut self, codec: &KeyCodec, columns: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        let Some((mut codes, possible)) = small_codes(columns, rows) else {
            return Ok(self.0.insert(&codec.encode(columns, rows)?));
        };
        // Only one row of each code is hashed.
        let mut map = vec![u32::MAX; possible];
        codes.iter().enumerate().for_each(|(row, &code)| map[code as usize] = row as u32);
        let samples = UInt32Array::from_iter_values(map.iter().copied().filter(|&row| row != u32::MAX));
        let keys = columns.iter().map(|column| take(column, &samples, None)).collect::<Result<Vec<_>, _>>()?;
        let groups = self.0.insert(&codec.encode(&keys, samples.len())?);
        map.iter_mut().filter(|row| **row != u32::MAX).zip(groups).for_each(|(slot, group)| *slot = group);
        codes.iter_mut().for_each(|code| *code = map[*code as usize]);
        Ok(codes)
    }
}

/// A small number for each row's key, and how many such numbers there could be, if the batch allows it.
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

struct Codes {
    codes: Vec<u32>,
    possible: usize,
    most: usize,
}

impl Codes {
    /// Takes one more column into the codes, unless its range is too wide.
    fn add<T: Copy + Ord + Into<i64>>(&mut self, column: &dyn Array, values: &[T]) -> Option<()> {
        let range = |values: &[T]| {
            let first = *values.first()?;
            let (least, most) =
                values.iter().fold((first, first), |(least, most), &value| (least.min(value), most.max(value)));
            let spread = most.into().abs_diff(least.into());
            (spread < (self.most / self.possible) as u64).then_some((least.into(), spread as u32 + 1))
        };
        range(&values[..values.len().min(8)])?;
        let (least, null_code) = range(values)?;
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
