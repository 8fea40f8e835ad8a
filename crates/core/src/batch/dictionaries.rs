//! Doing work once for each entry of a dictionary that many batches share.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, NullBufferBuilder, StringArray};
use arrow::compute::concat;
use arrow::datatypes::Int32Type;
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

/// `parts` as one dictionary, if they all are, and share their entries or have few between them.
pub(super) fn concat_dictionaries(parts: &[&ArrayRef]) -> Result<Option<ArrayRef>> {
    const ROWS_PER_ENTRY: usize = 4;
    let coded: Option<Vec<_>> = parts.iter().map(|part| part.as_dictionary_opt::<Int32Type>()).collect();
    let Some(coded) = coded else { return Ok(None) };
    let runs: Vec<_> = coded.chunk_by(|one, next| same_entries(one.values(), next.values())).collect();
    let entries: Vec<_> = runs.iter().map(|run| run[0].values().as_ref()).collect();
    let rows: usize = parts.iter().map(|part| part.len()).sum();
    if entries.len() > 1 && ROWS_PER_ENTRY * entries.iter().map(|entries| entries.len()).sum::<usize>() > rows {
        return Ok(None);
    }
    let (mut keys, mut nulls, mut first) = (Vec::with_capacity(rows), NullBufferBuilder::new(rows), 0i32);
    for (run, entries) in runs.iter().zip(&entries) {
        for part in *run {
            keys.extend(part.keys().values().iter().map(|key| key.wrapping_add(first)));
            match part.nulls() {
                Some(own) => nulls.append_buffer(own),
                None => nulls.append_n_non_nulls(part.len()),
            }
        }
        first += entries.len() as i32;
    }
    let entries = if let [only] = runs[..] { only[0].values().clone() } else { concat(&entries)? };
    Ok(Some(Arc::new(dictionary_array(Int32Array::new(keys.into(), nulls.finish()), entries)?)))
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

#[cfg(test)]
mod tests {
    use arrow::array::Int32DictionaryArray;
    use cursorx_expr::types::plain;

    use super::*;

    #[test]
    fn joined_dictionaries_hold_the_texts_of_their_parts() {
        let part = |texts: [Option<&str>; 3]| Arc::new(Int32DictionaryArray::from_iter(texts.repeat(9))) as ArrayRef;
        let (first, second) = (part([Some("a"), None, Some("b")]), part([Some("c"), Some("a"), Some("c")]));
        let parts = [&first.slice(1, 20), &first, &second, &first];
        let joined = concat_dictionaries(&parts).unwrap().unwrap();
        let decoded = parts.map(|part| plain(part).unwrap());
        assert_eq!(&plain(&joined).unwrap(), &concat(&decoded.each_ref().map(AsRef::as_ref)).unwrap());
        assert!(concat_dictionaries(&[&first.slice(0, 2), &second.slice(0, 2)]).unwrap().is_none());
    }
}
