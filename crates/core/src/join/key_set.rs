//! The keys of one side of a join, as a filter for the scan of the other.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Int64Type};
use cursorx_expr::{Args, Bound, Call, Expr, ExprKind, Value, bitmap_of, col, lit, types};

use crate::batch::{column_bytes, concat_columns, integer_bounds, nullable_field, schema_of};
use crate::context::Context;
use crate::context::budget::Reservation;
use crate::error::Result;
use crate::plan::Condition;

/// With more keys than fit in this, nearly every block holds one, so they are not worth listing.
pub const LISTED_BYTES: usize = 1 << 20;

/// A bitmap of this many bits stays in the second-level cache, however few are set.
const SMALL_BITMAP: u64 = 4 << 20;

/// A set of integers, with a bit for each in their range.
pub(super) struct Bitmap {
    least: i64,
    /// The last word is empty, and stands for all that lies outside.
    words: Vec<u64>,
}

impl Bitmap {
    /// The least of `parts` and how far above it the greatest is, unless all are null.
    pub fn range_of(parts: &[&Int64Array]) -> Option<(i64, u64)> {
        let bounds = parts.iter().map(|part| integer_bounds(part.values(), part.nulls()));
        let (least, greatest) = bounds.reduce(|all, part| (all.0.min(part.0), all.1.max(part.1)))?;
        (least <= greatest).then(|| (least, greatest.abs_diff(least)))
    }

    /// Whether `count` keys that are `spread` apart take no more room as bits than in a hash table.
    pub fn suits(spread: u64, count: usize) -> bool {
        spread < SMALL_BITMAP.min(4096 * count as u64).max(128 * count as u64)
    }

    pub fn new(least: i64, spread: u64, parts: &[&Int64Array]) -> Self {
        let mut words = vec![0; spread as usize / 64 + 2];
        let mut set = |key: i64| {
            let bit = key.wrapping_sub(least) as usize;
            words[bit / 64] |= 1 << (bit % 64);
        };
        for part in parts {
            match part.nulls() {
                None => part.values().iter().copied().for_each(&mut set),
                Some(_) => part.iter().flatten().for_each(&mut set),
            }
        }
        Self { least, words }
    }

    /// How many keys lie before each word.
    pub fn ranks(&self) -> Vec<u32> {
        self.words.iter().scan(0, |before, word| Some(std::mem::replace(before, *before + word.count_ones()))).collect()
    }

    /// The word that would hold `key`, and its bit there.
    #[inline(always)]
    fn place(&self, key: i64) -> (usize, u32) {
        let bit = key.wrapping_sub(self.least) as u64;
        (((bit / 64) as usize).min(self.words.len() - 1), (bit % 64) as u32)
    }

    #[inline(always)]
    pub fn contains(&self, key: i64) -> bool {
        let (word, bit) = self.place(key);
        self.words[word] >> bit & 1 == 1
    }

    /// How many keys are less than `key`, if it is one itself.
    #[inline(always)]
    pub fn rank(&self, key: i64, ranks: &[u32]) -> Option<u32> {
        let (word, bit) = self.place(key);
        let rank = ranks[word] + (self.words[word] & !(u64::MAX << bit)).count_ones();
        (self.words[word] >> bit & 1 == 1).then_some(rank)
    }
}

/// A condition that holds for a field's values if they are among `keys`, unless none can be had cheaply.
///
/// The field has `data_type`, which is also that of the keys.
pub fn key_set(context: &Context, data_type: &DataType, keys: &[ArrayRef]) -> Result<Option<Arc<dyn Condition>>> {
    if keys.iter().any(|part| types::logical(part.data_type()) != *data_type)
        || data_type.is_nested()
        || data_type.is_floating()
    {
        return Ok(None);
    }
    let is_short = keys.iter().map(|part| column_bytes(part)).sum::<usize>() <= LISTED_BYTES;
    let list =
        is_short.then(|| Ok::<_, crate::error::Error>(types::plain(&concat_columns(data_type, keys)?)?)).transpose()?;
    let integers: Vec<_> = keys.iter().filter_map(|part| part.as_primitive_opt::<Int64Type>()).collect();
    let count = keys.iter().map(|part| part.len()).sum();
    let mut reservation = context.reservation();
    if let Some((least, spread)) = Bitmap::range_of(&integers)
        && Bitmap::suits(spread, count)
        && reservation.resize_if_free(spread as usize / 8)
    {
        let (bits, greatest) = (Bitmap::new(least, spread, &integers), least.wrapping_add_unsigned(spread));
        return Ok(Some(Arc::new(Integers { bits, greatest, list, _reservation: reservation })));
    }
    let Some(list) = list else { return Ok(None) };
    let is_listed = among(&list, col("key")).bind(&schema_of([nullable_field("key", data_type.clone())]))?;
    Ok(Some(Arc::new(Listed { list, is_listed })))
}

fn among(list: &ArrayRef, field: Expr) -> Expr {
    let args = Args::from_iter([field]);
    let receiver = Some(Box::new(lit(Value::List(list.clone()))));
    ExprKind::Call(Call { receiver, name: "contain".into(), options: String::new(), args }).into()
}

struct Integers {
    bits: Bitmap,
    greatest: i64,
    list: Option<ArrayRef>,
    _reservation: Reservation,
}

impl Condition for Integers {
    fn bounds(&self, field: Expr) -> Expr {
        /// Judging a block by a list takes sorting it first.
        const FEW: usize = 4096;
        match self.list.as_ref().filter(|list| list.len() <= FEW) {
            Some(list) => among(list, field),
            None => field.clone().ge(self.bits.least).and(field.le(self.greatest)),
        }
    }

    fn test(&self, values: &ArrayRef) -> Result<BooleanBuffer> {
        let keys = values.as_primitive::<Int64Type>().values();
        Ok(bitmap_of(keys, |key| self.bits.contains(key)))
    }
}

struct Listed {
    list: ArrayRef,
    is_listed: Bound,
}

impl Condition for Listed {
    fn bounds(&self, field: Expr) -> Expr {
        among(&self.list, field)
    }

    fn test(&self, values: &ArrayRef) -> Result<BooleanBuffer> {
        Ok(self.is_listed.test(&RecordBatch::try_from_iter([("key", values.clone())])?)?)
    }
}
