//! Numbering the distinct values of a column, as long as they are few.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array};
use arrow::compute::{filter, take};
use cursorx_core::Result;
use cursorx_core::internal::{KeyTable, Rows, integer_bounds, native_values};

/// A dictionary is held for as long as its file is read, and should stay in cache.
pub(crate) const MAX_DICTIONARY_VALUES: usize = 1 << 14;
pub(crate) const MAX_DICTIONARY_BYTES: usize = 256 << 10;

/// So many values are hashed before it is asked whether there are too many.
const STEP: usize = 1024;

/// So many values are sampled, if the column has at least so many times as many.
const SAMPLED: usize = 2048;
const SAMPLED_ONE_IN: usize = 16;

/// The distinct values in the order they are met, and each value's place among them.
pub(crate) type Distinct = (ArrayRef, Vec<u16>);

/// The row at which each distinct value is first met, and each row's place among those.
struct Numbered {
    firsts: Vec<u32>,
    places: Vec<u16>,
}

/// The rows of `column` that are not null.
pub(crate) fn without_nulls(column: &ArrayRef) -> Result<ArrayRef> {
    Ok(match column.logical_nulls() {
        Some(nulls) => filter(column, &BooleanArray::new(nulls.into_inner(), None))?,
        None => column.clone(),
    })
}

/// Of plain text or values of a fixed width, none of them null, unless more than `most` are distinct.
pub(crate) fn distinct(values: &ArrayRef, most: usize) -> Result<Option<Distinct>> {
    let most = most.min(MAX_DICTIONARY_VALUES);
    if values.len() >= SAMPLED * SAMPLED_ONE_IN && sample_rules_out(values, most)? {
        return Ok(None);
    }
    let numbered = match (values.as_string_opt::<i32>(), values.data_type().primitive_width()) {
        (Some(texts), _) => by_hash(None, texts.len(), most, |at, len| {
            Rows::varying(texts.values().clone(), texts.offsets().slice(at, len))
        }),
        (_, Some(4)) => of_integers(&native_values::<i32>(values), most, values),
        (_, Some(8)) => of_integers(&native_values::<i64>(values), most, values),
        (_, width) => width.and_then(|width| by_bytes(values, width, most)),
    };
    let Some(Numbered { firsts, places }) = numbered else { return Ok(None) };
    let found = take(values, &UInt32Array::from(firsts), None)?;
    let is_small = found.as_string_opt::<i32>().is_none_or(|texts| texts.values().len() <= MAX_DICTIONARY_BYTES);
    Ok(is_small.then_some((found, places)))
}

/// Whether a sample of `values` repeats so little that more than `most` of them are sure enough to be distinct.
///
/// Among n values drawn from d distinct ones, about n² / 2d repeat an earlier one, and more if some are common. The sample
/// is in short stretches, so that it also sees values that repeat only next to each other.
fn sample_rules_out(values: &ArrayRef, most: usize) -> Result<bool> {
    const STRETCH: u32 = 8;
    let gap = (values.len() / SAMPLED) as u32 * STRETCH;
    // Uneven steps keep it from falling in with a cycle.
    let start = |stretch: u32| stretch * gap + stretch.wrapping_mul(0x9E37_79B9) % (gap - STRETCH);
    let rows = (0..SAMPLED as u32).map(|at| start(at / STRETCH) + at % STRETCH);
    let repeats = SAMPLED.min(SAMPLED * SAMPLED / (2 * most.max(1))) / 8;
    Ok(distinct(&take(values, &UInt32Array::from_iter_values(rows), None)?, SAMPLED - repeats)?.is_none())
}

/// As [`distinct`], for the rows of `parts` that are not null, if all are dictionaries. Only their entries are hashed.
#[cfg(feature = "parquet")]
pub(crate) fn distinct_entries(parts: &[&ArrayRef], most: usize) -> Result<Option<Distinct>> {
    use arrow::datatypes::{DataType, Int32Type};
    use cursorx_core::internal::{concat_columns, same_entries};
    use cursorx_expr::types;

    let entries = |part: &ArrayRef| part.as_dictionary_opt::<Int32Type>().map(|part| part.values().clone());
    let share_entries =
        |a: &&ArrayRef, b: &&ArrayRef| entries(a).zip(entries(b)).is_some_and(|(a, b)| same_entries(&a, &b));
    let (mut used, mut runs) = (Vec::new(), Vec::new());
    for run in parts.chunk_by(share_entries) {
        let Some(slots) = entries(run[0]).map(|entries| entries.len()) else { return Ok(None) };
        let values = without_nulls(&concat_columns(&DataType::Utf8, run.iter().copied())?)?;
        let keys = values.as_dictionary::<Int32Type>().keys().values();
        let Some(Numbered { firsts, places }) = by_slot(keys, 0, slots, MAX_DICTIONARY_VALUES) else { return Ok(None) };
        used.push(types::plain(&take(&values, &UInt32Array::from(firsts), None)?)?);
        runs.push(places);
    }
    let Some((found, codes)) = distinct(&concat_columns(&DataType::Utf8, &used)?, most)? else { return Ok(None) };
    let (mut codes, mut places) = (&codes[..], Vec::with_capacity(runs.iter().map(Vec::len).sum()));
    for (run, used) in runs.into_iter().zip(used) {
        places.extend(run.into_iter().map(|place| codes[usize::from(place)]));
        codes = &codes[used.len()..];
    }
    Ok(Some((found, places)))
}

fn of_integers<T: Copy + Into<i64>>(integers: &[T], most: usize, values: &ArrayRef) -> Option<Numbered> {
    let (least, greatest) = integer_bounds(integers, None);
    match usize::try_from(greatest.abs_diff(least)) {
        Ok(spread) if spread < integers.len() => by_slot(integers, least, spread + 1, most),
        _ => by_bytes(values, size_of::<T>(), most),
    }
}

/// For `integers` that lie among so many `slots` from the `least` on.
fn by_slot<T: Copy + Into<i64>>(integers: &[T], least: i64, slots: usize, most: usize) -> Option<Numbered> {
    let (mut known, mut firsts, mut places) = (vec![u16::MAX; slots], Vec::new(), vec![0; integers.len()]);
    for ((place, &integer), row) in places.iter_mut().zip(integers).zip(0..) {
        let slot = &mut known[integer.into().wrapping_sub(least) as usize];
        if *slot == u16::MAX {
            *slot = (firsts.len() < most).then_some(firsts.len() as u16)?;
            firsts.push(row);
        }
        *place = *slot;
    }
    Some(Numbered { firsts, places })
}

fn by_bytes(values: &ArrayRef, width: usize, most: usize) -> Option<Numbered> {
    let data = values.to_data();
    let rows = |at, len| Rows::fixed(data.buffers()[0].slice((data.offset() + at) * width), width, len);
    by_hash(Some(width), values.len(), most, rows)
}

/// For `len` values, of which `rows` gives some as bytes, given where they start and how many they are.
fn by_hash(width: Option<usize>, len: usize, most: usize, rows: impl Fn(usize, usize) -> Rows) -> Option<Numbered> {
    let (mut known, mut firsts, mut places) =
        (KeyTable::new(width, (2 * STEP).min(len)), Vec::new(), Vec::with_capacity(len));
    for start in (0..len).step_by(STEP) {
        let numbers = known.insert(&rows(start, STEP.min(len - start)));
        if known.len() > most {
            return None;
        } else if known.len() > firsts.len() {
            let mut next = firsts.len() as u32;
            firsts.resize(known.len() + 1, 0);
            for (&number, row) in numbers.iter().zip(start as u32..) {
                firsts[next as usize] = row;
                next += u32::from(number == next);
            }
            firsts.pop();
        }
        places.extend(numbers.into_iter().map(|number| number as u16));
    }
    Some(Numbered { firsts, places })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Int64Array, StringArray};

    use super::*;

    #[test]
    fn few_values_are_numbered_in_any_arrangement_and_many_are_not() {
        const ROWS: i64 = 40_000;
        type Arrangement = fn(i64, i64) -> i64;
        let arrangements: [Arrangement; 3] =
            [|row, count| row % count, |row, count| row * count / ROWS, |row, count| row * 7919 % 39_989 % count];
        for (count, arrange) in [3, 5000, 30_000].into_iter().flat_map(|count| arrangements.map(|how| (count, how))) {
            let numbers = || (0..ROWS).map(|row| arrange(row, count));
            let columns: [ArrayRef; 3] = [
                Arc::new(Int64Array::from_iter_values(numbers())),
                Arc::new(Int64Array::from_iter_values(numbers().map(|number| number << 40))),
                Arc::new(StringArray::from_iter_values(numbers().map(|number| number.to_string()))),
            ];
            for column in columns {
                let found = distinct(&column, 10_000).unwrap();
                assert_eq!(found.as_ref().map(|(values, _)| values.len()), (count < 10_000).then_some(count as usize));
                if let Some((values, places)) = found {
                    assert_eq!(&take(&values, &arrow::array::UInt16Array::from(places), None).unwrap(), &column);
                }
            }
        }
    }
}
