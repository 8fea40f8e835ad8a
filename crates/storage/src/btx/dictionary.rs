//! The dictionary of a text field. An IPC file has one for each field, so it only grows.

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, StringArray};
use foldhash::HashMap;

use crate::stored::{MAX_DICTIONARY_BYTES, MAX_DICTIONARY_VALUES};

#[derive(Default)]
pub(super) struct Dictionary {
    keys: HashMap<Box<str>, i32>,
    bytes: usize,
}

impl Dictionary {
    /// The keys of `values`, which are added if they are new. `None` once it has grown too large.
    pub fn add(&mut self, values: &ArrayRef) -> Option<Vec<i32>> {
        let keys = values.as_string::<i32>().iter().flatten().map(|text| {
            self.keys.get(text).copied().unwrap_or_else(|| {
                let key = self.keys.len() as i32;
                self.bytes += text.len();
                self.keys.insert(text.into(), key);
                key
            })
        });
        let keys = keys.collect();
        (self.keys.len() <= MAX_DICTIONARY_VALUES && self.bytes <= MAX_DICTIONARY_BYTES).then_some(keys)
    }

    pub fn values(&self) -> StringArray {
        let mut values = vec![""; self.keys.len()];
        self.keys.iter().for_each(|(text, &key)| values[key as usize] = text);
        values.into()
    }
}

/// The key of each row of `texts`, given the `places` of those that are not null among distinct values with `keys`.
pub(super) fn row_keys(texts: &dyn Array, places: &[u16], keys: &[i32]) -> Int32Array {
    let mut valid = places.iter().map(|&place| keys[usize::from(place)]);
    match texts.nulls() {
        None => Int32Array::from_iter_values(valid),
        Some(nulls) => nulls.iter().map(|is_valid| if is_valid { valid.next() } else { None }).collect(),
    }
}
