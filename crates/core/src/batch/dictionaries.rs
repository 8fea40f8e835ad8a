//! Doing work once for each entry of a dictionary that many batches share.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, StringArray};
use parking_lot::Mutex;

use crate::encoding::dictionary_array;
use crate::error::Result;

/// Workers are at most a few chunks of a file apart.
const REMEMBERED: usize = 4;

/// Whether two dictionaries' `values` are the same in memory. Arrow's kernels keep the buffers, though not the `Arc`.
pub fn same_entries(one: &ArrayRef, other: &ArrayRef) -> bool {
    let place = |entries: &ArrayRef| entries.as_string_opt::<i32>().map(|texts| texts.value_offsets().as_ptr_range());
    place(one).is_some() && place(one) == place(other)
}

/// Plain text as a dictionary with an entry for each row, so that taking rows of it copies no text.
pub fn as_dictionary(column: &ArrayRef) -> Result<ArrayRef> {
    let Some(texts) = column.as_string_opt::<i32>().filter(|texts| !texts.is_empty()) else {
        return Ok(column.clone());
    };
    let keys = Int32Array::new((0..texts.len() as i32).collect(), texts.nulls().cloned());
    let entries = match texts.nulls() {
        Some(_) => Arc::new(StringArray::try_new(texts.offsets().clone(), texts.values().clone(), None)?),
        None => column.clone(),
    };
    Ok(Arc::new(dictionary_array(keys, entries)?))
}

/// What was worked out for the latest few dictionaries.
pub struct PerDictionary<T>(Mutex<Vec<(ArrayRef, Arc<T>)>>);

impl<T> Default for PerDictionary<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> PerDictionary<T> {
    /// What `make` gives for these `entries`.
    pub fn get(&self, entries: &ArrayRef, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        if let Some((_, known)) = self.0.lock().iter().find(|(known, _)| same_entries(known, entries)) {
            return Ok(known.clone());
        }
        let made = Arc::new(make()?);
        let mut latest = self.0.lock();
        latest.truncate(REMEMBERED - 1);
        latest.insert(0, (entries.clone(), made.clone()));
        Ok(made)
    }
}
