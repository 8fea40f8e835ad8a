//! Finding groups without hashing, where each part of the key has few possible values.
//!
//! Each key column is an *axis*: a range of integers, dates or single letters, or the codes of one dictionary. A row's
//! places along the axes make the number of its *slot*, which remembers the group. The slots last from batch to batch,
//! until a value falls outside its axis or a dictionary changes. Where many slots are lost that way, as with several
//! keys and a dictionary in each row group, the codes are [translated](Recoder) into ones that last.

use std::mem::discriminant;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Int32Type};
use cursorx_expr::bitmap_of;
use fearless_simd::{Level, dispatch};

use super::recoder::Recoder;
use crate::batch::{gather, integer_bounds, same_entries, set_places};
use crate::encoding::native_values;
use crate::error::Result;

const UNKNOWN: u32 = u32::MAX;

/// Clearing this many slots costs far less than hashing a row. It bounds the loss when slots do not last.
const SLOTS_PER_ROW: usize = 16;

/// So many slots are worth clearing for any number of rows.
const FREE_SLOTS: usize = 1024;

const EARLY_ROWS_PER_SLOT: usize = 8;

#[derive(Default)]
pub(super) struct DirectIndex {
    axes: Vec<Axis>,
    /// Empty while there is no index.
    slots: Vec<u32>,
    /// How many slots the rows so far have paid for, less those that were cleared.
    credit: usize,
    /// For each key column, once they are needed.
    recoders: Vec<Recoder>,
}

/// The `span` values from `least` on, and after them a place for null.
struct Axis {
    least: i64,
    span: u32,
    meaning: Meaning,
}

/// What the integers of a key column stand for.
#[derive(Clone)]
enum Meaning {
    Themselves,
    /// The entries of this dictionary.
    Entries(ArrayRef),
    /// The texts of the column's recoder.
    Recoded,
}

/// A key column as integers.
struct Integers<'a> {
    values: Values,
    nulls: Option<&'a NullBuffer>,
    meaning: Meaning,
}

enum Values {
    Bytes(ScalarBuffer<u8>),
    Narrow(ScalarBuffer<i32>),
    Wide(ScalarBuffer<i64>),
}

/// Evaluates `$body` with SIMD, with `$slice` as the values at their own width.
macro_rules! with_values {
    ($values:expr, $slice:ident => $body:expr) => {
        match $values {
            Values::Bytes($slice) => dispatch!(Level::new(), _ => $body),
            Values::Narrow($slice) => dispatch!(Level::new(), _ => $body),
            Values::Wide($slice) => dispatch!(Level::new(), _ => $body),
        }
    };
}

impl DirectIndex {
    pub fn memory(&self) -> usize {
        size_of_val(&self.slots[..]) + self.recoders.iter().map(Recoder::memory).sum::<usize>()
    }

    /// The group of each row, if the index can cover them in `max_bytes`. `look_up` gives the groups of some rows, and
    /// is asked about one row of each slot that is new.
    pub fn assign(
        &mut self,
        columns: &[ArrayRef],
        rows: usize,
        max_bytes: usize,
        mut look_up: impl FnMut(Vec<u32>) -> Result<Vec<u32>>,
    ) -> Result<Option<Vec<u32>>> {
        self.credit = self.credit.saturating_add(SLOTS_PER_ROW * rows);
        let columns: Option<Vec<_>> = columns.iter().map(|column| Integers::of(column)).collect();
        let places = columns.and_then(|mut columns| {
            self.recode(&mut columns);
            self.places(&columns, rows).or_else(|| {
                self.rebuild(&columns, max_bytes / size_of::<u32>())?;
                self.places(&columns, rows)
            })
        });
        let Some(places) = places else { return Ok(None) };
        // Where slots are few, the first rows meet nearly all of them, and the others then need no second look.
        let early =
            if EARLY_ROWS_PER_SLOT * self.slots.len() < rows / 4 { EARLY_ROWS_PER_SLOT * self.slots.len() } else { 0 };
        self.groups_at(&places[..early], &mut look_up)?;
        self.groups_at(&places, look_up).map(Some)
    }

    /// The group in the slot at each of `places`, which are those of the first rows.
    fn groups_at(&mut self, places: &[u32], look_up: impl FnOnce(Vec<u32>) -> Result<Vec<u32>>) -> Result<Vec<u32>> {
        let slots = &mut self.slots[..];
        let mut groups = gather(places, |place| slots[place as usize]);
        if dispatch!(Level::new(), _ => groups.iter().fold(0, |most, &group| most.max(group))) == UNKNOWN {
            let unknown = set_places(&bitmap_of(&groups, |group| group == UNKNOWN));
            // Until its group is known, a new slot holds a mark that it has been asked about.
            let (mut firsts, mut count) = (unknown.clone(), 0);
            for &row in &unknown {
                firsts[count] = row;
                count += usize::from(std::mem::replace(&mut slots[places[row as usize] as usize], 0) == UNKNOWN);
            }
            firsts.truncate(count);
            let found = look_up(firsts.clone());
            for (at, &row) in firsts.iter().enumerate() {
                slots[places[row as usize] as usize] = found.as_ref().map_or(UNKNOWN, |found| found[at]);
            }
            found?;
            unknown.into_iter().for_each(|row| groups[row as usize] = slots[places[row as usize] as usize]);
        }
        Ok(groups)
    }

    fn recode(&mut self, columns: &mut [Integers<'_>]) {
        let is_lost = || self.axes.iter().zip(&*columns).any(|(axis, column)| !axis.is_for(column));
        if self.recoders.is_empty() && columns.len() > 1 && self.slots.len() > FREE_SLOTS && is_lost() {
            self.recoders.resize_with(columns.len(), Recoder::default);
        }
        for (recoder, column) in self.recoders.iter_mut().zip(columns) {
            if let (Meaning::Entries(entries), Values::Narrow(codes)) = (&column.meaning, &column.values)
                && let Some(recoded) = recoder.translate(entries, codes)
            {
                (column.values, column.meaning) = (Values::Narrow(recoded), Meaning::Recoded);
            }
        }
    }

    /// Each row's slot, if all have one.
    fn places(&self, columns: &[Integers<'_>], rows: usize) -> Option<Vec<u32>> {
        if self.slots.is_empty() {
            return None;
        }
        let mut places = vec![0; rows];
        for (axis, column) in self.axes.iter().zip(columns) {
            let is_covered = axis.is_for(column)
                && with_values!(&column.values, values => axis.extend_places(&mut places, values, column.nulls));
            is_covered.then_some(())?;
        }
        Some(places)
    }

    /// Starts afresh with axes that cover `columns` too, if that takes at most `most` slots. If not, leaves no index.
    fn rebuild(&mut self, columns: &[Integers<'_>], most: usize) -> Option<()> {
        self.slots = Vec::new();
        let old = std::mem::take(&mut self.axes);
        let most = most.min(self.credit + FREE_SLOTS).min(UNKNOWN as usize);
        let mut slots = 1usize;
        let axes = columns.iter().enumerate().map(|(at, column)| {
            let axis = Axis::covering(column, old.get(at).filter(|axis| axis.is_for(column)))?;
            slots = slots.checked_mul(axis.span as usize + 1).filter(|&slots| slots <= most)?;
            Some(axis)
        });
        self.axes = axes.collect::<Option<_>>()?;
        self.slots = vec![UNKNOWN; slots];
        self.credit = self.credit.saturating_sub(slots);
        Some(())
    }
}

impl Axis {
    /// An axis for the values of `column`, and for those of the `old` one.
    fn covering(column: &Integers<'_>, old: Option<&Self>) -> Option<Self> {
        let meaning = column.meaning.clone();
        if let Meaning::Entries(entries) = &meaning {
            return Some(Self { least: 0, span: entries.len().try_into().ok()?, meaning });
        }
        let (mut least, mut greatest) = with_values!(&column.values, values => integer_bounds(values, column.nulls));
        if let Some(old) = old.filter(|old| old.span > 0) {
            let old_greatest = old.least + i64::from(old.span - 1);
            // A margin on the side that was too short makes it grow geometrically.
            let margin = i64::from(old.span / 4);
            least = if least < old.least { least.saturating_sub(margin) } else { old.least };
            greatest = if greatest > old_greatest { greatest.saturating_add(margin) } else { old_greatest };
        }
        let span = (i128::from(greatest) - i128::from(least) + 1).max(0);
        Some(Self { least, span: span.try_into().ok()?, meaning })
    }

    /// Whether the integers of `column` mean what its own do.
    fn is_for(&self, column: &Integers<'_>) -> bool {
        match (&self.meaning, &column.meaning) {
            (Meaning::Entries(ours), Meaning::Entries(theirs)) => same_entries(ours, theirs),
            (ours, theirs) => discriminant(ours) == discriminant(theirs),
        }
    }

    /// Appends each value's place on this axis to its row's, as a digit. False if some value has none.
    #[inline(always)]
    fn extend_places<T: Copy + Into<i64>>(&self, places: &mut [u32], values: &[T], nulls: Option<&NullBuffer>) -> bool {
        let (least, span) = (self.least, self.span);
        let mut is_covered = true;
        let mut extend = |place: &mut u32, value: T, is_valid: bool| {
            let own = value.into().wrapping_sub(least) as u64;
            is_covered &= !is_valid | (own < u64::from(span));
            *place = place.wrapping_mul(span + 1).wrapping_add(if is_valid { own as u32 } else { span });
        };
        let rows = places.iter_mut().zip(values);
        match nulls {
            None => rows.for_each(|(place, &value)| extend(place, value, true)),
            Some(nulls) => rows.zip(nulls).for_each(|((place, &value), is_valid)| extend(place, value, is_valid)),
        }
        is_covered
    }
}

impl<'a> Integers<'a> {
    fn of(column: &'a dyn Array) -> Option<Self> {
        let mut meaning = Meaning::Themselves;
        let values = match column.data_type() {
            DataType::Boolean => Values::Bytes(column.as_boolean().values().iter().map(u8::from).collect()),
            DataType::Date32 => Values::Narrow(native_values(column)),
            DataType::Int64 => Values::Wide(native_values(column)),
            DataType::Dictionary(..) => {
                let dictionary = column.as_dictionary_opt::<Int32Type>()?;
                meaning = Meaning::Entries(dictionary.values().clone());
                Values::Narrow(dictionary.keys().values().clone())
            }
            DataType::Utf8 => {
                let texts = column.as_string::<i32>();
                let offsets = texts.value_offsets();
                let is_letter = |all, (start, end): (&i32, &i32)| all & (end - start == 1);
                let are_letters = (offsets[texts.len()] - offsets[0]) as usize == texts.len()
                    && offsets.iter().zip(&offsets[1..]).fold(true, is_letter);
                let letters = || ScalarBuffer::new(texts.values().clone(), offsets[0] as usize, texts.len());
                Values::Bytes(are_letters.then(letters)?)
            }
            _ => return None,
        };
        Some(Self { values, nulls: column.nulls().filter(|nulls| nulls.null_count() > 0), meaning })
    }
}
