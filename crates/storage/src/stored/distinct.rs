//! Numbering the distinct values of a column, as long as they are few.

use std::hash::Hash;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use foldhash::HashMap;

/// A dictionary is held for as long as its file is read, and should stay in cache.
pub(crate) const MAX_DICTIONARY_VALUES: usize = 1 << 14;
pub(crate) const MAX_DICTIONARY_BYTES: usize = 256 << 10;

/// The distinct `values` in the order they are met and each value's place among them, unless there are over `most`.
pub(crate) fn distinct<T: Copy + Eq + Hash>(
    values: impl Iterator<Item = T>,
    most: usize,
) -> Option<(Vec<T>, Vec<u16>)> {
    let (mut known, mut found) = (HashMap::default(), Vec::new());
    let mut places = Vec::with_capacity(values.size_hint().0);
    for value in values {
        if let Some(&place) = known.get(&value) {
            places.push(place);
        } else if found.len() < most.min(MAX_DICTIONARY_VALUES) {
            known.insert(value, found.len() as u16);
            places.push(found.len() as u16);
            found.push(value);
        } else {
            return None;
        }
    }
    Some((found, places))
}

/// As [`distinct`], for the texts that are not null.
pub(crate) fn distinct_texts(texts: &StringArray, most: usize) -> Option<(ArrayRef, Vec<u16>)> {
    let (found, places) = distinct(texts.iter().flatten(), most)?;
    let is_small = found.iter().map(|text| text.len()).sum::<usize>() <= MAX_DICTIONARY_BYTES;
    is_small.then(|| (Arc::new(StringArray::from_iter_values(found)) as ArrayRef, places))
}
