//! An index from a dimension's keys to its rows.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use cursorx_expr::bitmap_of;
use fearless_simd::{Level, dispatch};

use super::key_set::Bitmap;
use crate::batch::{PerDictionary, any_null};
use crate::context::Context;
use crate::context::budget::Reservation;
use crate::encoding::{KeyCodec, KeyTable};
use crate::error::{ErrorKind, Purpose, Result};
use crate::order::{BoundKeys, show_key};

const MISSING: u32 = KeyTable::MISSING;

/// Integer keys get a slot for each value in their range while at least one in so many is a key.
const DENSE: u64 = 4;

/// A dictionary is looked up whole if it has at most so many entries for each row of a batch, since batches share it.
const ENTRIES_PER_ROW: usize = 16;

pub(crate) const INDEX: Purpose =
    Purpose { what: "the dimension's index", advice: "use joinx, which takes a dimension of any size" };

/// The key columns of some consecutive rows of a dimension, and how many rows they have.
pub type KeyColumns = (Vec<ArrayRef>, usize);

/// Finds the first row that has a key. A null key is never found.
pub struct KeyIndex {
    slots: Slots,
    /// The row for each slot, or `MISSING`.
    rows: Vec<u32>,
    by_entry: PerDictionary<Vec<u32>>,
    _reservation: Reservation,
}

/// Gives each key a slot.
enum Slots {
    /// An integer's distance from the least.
    Dense {
        least: i64,
    },
    /// How many of the integer keys are less: a miss then costs one bit, of few enough to stay in cache.
    Ranked {
        keys: Bitmap,
        ranks: Vec<u32>,
    },
    Hashed(KeyTable),
    /// One slot for all integer keys, where it matters only whether there is a match.
    Shared(Bitmap),
}

impl KeyIndex {
    /// Indexes the dimension called `name`. A repeated key is an error unless it `allows_duplicates`.
    pub fn build(
        context: &Context,
        name: &str,
        bound: &BoundKeys,
        parts: &[KeyColumns],
        allows_duplicates: bool,
    ) -> Result<Self> {
        let (codec, count) = (bound.codec(), parts.iter().map(|(_, rows)| rows).sum::<usize>());
        let mut reservation = context.reservation();
        let (mut slots, slot_count) = Slots::new(codec, parts, count, &mut reservation)?;
        let mut rows = vec![MISSING; slot_count];
        let mut first_row = 0;
        for (columns, len) in parts {
            let places = match &mut slots {
                Slots::Hashed(table) => {
                    let numbers = table.insert(&codec.encode(columns, *len)?);
                    reservation.resize(table.memory() + 4 * count, INDEX)?;
                    numbers
                }
                _ => slots.find(codec, columns, *len)?,
            };
            let nulls = any_null(columns);
            for (row, &place) in places.iter().enumerate() {
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    continue;
                } else if rows[place as usize] == MISSING {
                    rows[place as usize] = (first_row + row) as u32;
                } else if !allows_duplicates {
                    let (key, value) = (bound.names().into(), show_key(columns, row));
                    return Err(ErrorKind::DuplicateKey { input: name.into(), key, value }.into());
                }
            }
            first_row += len;
        }
        Ok(Self { slots, rows, by_entry: PerDictionary::default(), _reservation: reservation })
    }

    /// An index that finds the first row for every key that the dimension has, if that can be had more cheaply.
    pub(super) fn of_presence(context: &Context, bound: &BoundKeys, parts: &[KeyColumns]) -> Option<Self> {
        let integers = as_integers(bound.codec(), parts)?;
        let (least, spread) = Bitmap::range_of(&integers)?;
        let mut reservation = context.reservation();
        let count = parts.iter().map(|(_, rows)| rows).sum();
        (Bitmap::suits(spread, count) && reservation.resize_if_free(spread as usize / 8)).then(|| Self {
            slots: Slots::Shared(Bitmap::new(least, spread, &integers)),
            rows: vec![0],
            by_entry: PerDictionary::default(),
            _reservation: reservation,
        })
    }

    /// The row that matches each of `len` keys, or null. The `codec` has the key types that it was built with.
    pub fn find(&self, codec: &KeyCodec, columns: &[ArrayRef], len: usize) -> Result<UInt32Array> {
        let rows_of = |columns: &[ArrayRef], len: usize| -> Result<Vec<u32>> {
            let mut found = self.slots.find(codec, columns, len)?;
            found.iter_mut().for_each(|slot| *slot = self.rows.get(*slot as usize).copied().unwrap_or(MISSING));
            Ok(found)
        };
        let dictionary = if let [only] = columns { only.as_dictionary_opt::<Int32Type>() } else { None };
        let found = match dictionary.filter(|dictionary| dictionary.values().len() <= ENTRIES_PER_ROW * len) {
            Some(dictionary) => {
                let entries = dictionary.values();
                let rows = self.by_entry.get(entries, || rows_of(std::slice::from_ref(entries), entries.len()))?;
                dictionary
                    .keys()
                    .values()
                    .iter()
                    .map(|&key| rows.get(key as usize).copied().unwrap_or(MISSING))
                    .collect()
            }
            None => rows_of(columns, len)?,
        };
        Ok(matches(found, any_null(columns)))
    }
}

/// `rows` as an array in which `u32::MAX`, and any row with a null key, is null.
pub fn matches(rows: Vec<u32>, key_nulls: Option<NullBuffer>) -> UInt32Array {
    let hits = bitmap_of(&rows, |row| row != MISSING);
    let hits = NullBuffer::union(Some(&NullBuffer::new(hits)), key_nulls.as_ref());
    UInt32Array::new(rows.into(), hits.filter(|hits| hits.null_count() > 0))
}

/// The keys of `parts`, if each is one integer.
fn as_integers<'a>(codec: &KeyCodec, parts: &'a [KeyColumns]) -> Option<Vec<&'a Int64Array>> {
    let integers = parts.iter().map(|(columns, _)| columns.first()?.as_primitive_opt::<Int64Type>());
    integers.collect::<Option<_>>().filter(|_| codec.is_single(&DataType::Int64))
}

impl Slots {
    /// The smallest form for `count` keys, and how many slots it has.
    fn new(
        codec: &KeyCodec,
        parts: &[KeyColumns],
        count: usize,
        reservation: &mut Reservation,
    ) -> Result<(Self, usize)> {
        let integers = as_integers(codec, parts);
        match integers.as_ref().zip(integers.as_deref().and_then(Bitmap::range_of)) {
            Some((_, (least, spread))) if spread / DENSE < count as u64 && spread < u64::from(MISSING) => {
                reservation.resize(4 * spread as usize, INDEX)?;
                Ok((Self::Dense { least }, spread as usize + 1))
            }
            Some((integers, (least, spread))) if Bitmap::suits(spread, count) => {
                reservation.resize(spread as usize / 16 * 3 + 4 * count, INDEX)?;
                let keys = Bitmap::new(least, spread, integers);
                let ranks = keys.ranks();
                Ok((Self::Ranked { keys, ranks }, count))
            }
            _ => {
                reservation.resize(count * (36 + codec.width().unwrap_or(16)), INDEX)?;
                Ok((Self::Hashed(KeyTable::new(codec.width(), count)), count))
            }
        }
    }

    /// Each key's slot, or a number past all slots.
    fn find(&self, codec: &KeyCodec, columns: &[ArrayRef], len: usize) -> Result<Vec<u32>> {
        let integers = columns.first().and_then(|column| column.as_primitive_opt::<Int64Type>());
        Ok(match (self, integers.map(|integers| integers.values())) {
            (Self::Hashed(table), _) => table.find(&codec.encode(columns, len)?),
            (Self::Dense { least }, Some(integers)) => dispatch!(Level::new(), _ => {
                integers.iter().map(|key| (key.wrapping_sub(*least) as u64).min(MISSING.into()) as u32).collect()
            }),
            (Self::Ranked { keys, ranks }, Some(integers)) => dispatch!(Level::new(), _ => {
                integers.iter().map(|&key| keys.rank(key, ranks).unwrap_or(MISSING)).collect()
            }),
            (Self::Shared(keys), Some(integers)) => {
                integers.iter().map(|&key| u32::from(!keys.contains(key))).collect()
            }
            // The column is of nulls alone.
            (_, None) => vec![MISSING; len],
        })
    }
}
