//! Summing up a block's column for the index.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, PrimitiveArray, StringArray, downcast_primitive_array, new_null_array,
};
use arrow::compute::{max, max_boolean, min, min_boolean};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float64Type};

/// Longer text is cut in bounds, which would otherwise be as large as the blocks of a few long rows.
const BOUND_BYTES: usize = 256;

pub(crate) struct Summary {
    pub nulls: usize,
    /// Two rows: a value that none is below, and one that none is above. Null where there is none to give.
    pub bounds: ArrayRef,
}

impl Summary {
    /// Of `column`, or more quickly of its `distinct` values.
    pub fn of(column: &dyn Array, distinct: Option<&ArrayRef>) -> Self {
        Self { nulls: column.logical_null_count(), bounds: bounds(distinct.map_or(column, |values| values)) }
    }
}

/// The type of the bounds of a column.
pub(super) fn bounds_type(column: &DataType) -> &DataType {
    if column.is_primitive() || matches!(column, DataType::Utf8 | DataType::Boolean) { column } else { &DataType::Null }
}

fn bounds(values: &dyn Array) -> ArrayRef {
    if let Some(floats) = values.as_primitive_opt::<Float64Type>() {
        // Arrow puts a NaN with its sign bit set below all numbers; to us every NaN is above them.
        let (least, most) = (min(floats), max(floats));
        let ends = if least.is_some_and(f64::is_nan) { [None, Some(f64::NAN)] } else { [least, most] };
        return Arc::new(PrimitiveArray::<Float64Type>::from_iter(ends));
    }
    downcast_primitive_array! {
        values => primitive_bounds(values),
        DataType::Boolean => {
            let flags = values.as_boolean();
            Arc::new(BooleanArray::from_iter([min_boolean(flags), max_boolean(flags)]))
        }
        DataType::Utf8 => {
            let (least, greatest) = extreme_texts(values.as_string()).unzip();
            let least = least.map(|text| text[..text.floor_char_boundary(BOUND_BYTES)].to_owned());
            Arc::new(StringArray::from_iter([least, greatest.and_then(upper_bound)]))
        }
        _ => new_null_array(&DataType::Null, 2),
    }
}

/// The least and the greatest text. Most are told from both by their first eight bytes, as one number.
fn extreme_texts(texts: &StringArray) -> Option<(&str, &str)> {
    let (offsets, bytes) = (texts.value_offsets(), texts.value_data());
    let first = (0..texts.len()).find(|&row| texts.is_valid(row))?;
    let (mut least, mut greatest) = ((u64::MAX, first), (0, first));
    for (row, &[start, end]) in offsets.array_windows().enumerate() {
        let text = &bytes[start as usize..];
        let padded = || std::array::from_fn(|at| text.get(at).copied().unwrap_or(0));
        let rest = u64::MAX.unbounded_shr(8 * (end - start).min(8) as u32);
        let word = u64::from_be_bytes(text.first_chunk().copied().unwrap_or_else(padded)) & !rest;
        if word <= least.0 && texts.is_valid(row) && texts.value(row) <= texts.value(least.1) {
            least = (word, row);
        }
        if word >= greatest.0 && texts.is_valid(row) && texts.value(row) >= texts.value(greatest.1) {
            greatest = (word, row);
        }
    }
    Some((texts.value(least.1), texts.value(greatest.1)))
}

fn primitive_bounds<T: ArrowPrimitiveType>(values: &PrimitiveArray<T>) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::from_iter([min(values), max(values)]).with_data_type(values.data_type().clone()))
}

fn upper_bound(text: &str) -> Option<String> {
    match text.split_at(text.floor_char_boundary(BOUND_BYTES)) {
        (all, "") => Some(all.into()),
        (start, rest) => (!rest.starts_with(char::MAX)).then(|| format!("{start}{}", char::MAX)),
    }
}

#[cfg(test)]
mod tests {
    use arrow::compute::{max_string, min_string};

    use super::*;

    #[test]
    fn the_extreme_texts_are_those_that_arrow_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (count, prefix) = (random.usize(..12), "x".repeat(random.usize(..10)));
            let mut text = || {
                let letters: String = (0..random.usize(..4)).map(|_| ['\0', 'a', 'é'][random.usize(..3)]).collect();
                (random.u8(..5) > 0).then(|| prefix.clone() + &letters)
            };
            let texts: StringArray = (0..count).map(|_| text()).collect();
            assert_eq!(extreme_texts(&texts), min_string(&texts).zip(max_string(&texts)));
        }
    }
}
