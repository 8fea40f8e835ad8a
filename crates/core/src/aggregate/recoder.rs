//! Codes for the texts of one column that stay the same from one dictionary to the next.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::ScalarBuffer;

use crate::batch::{column_bytes, gather, same_entries};
use crate::encoding::{KeyTable, Rows};

/// It takes no more texts once it has this size, nor a dictionary that is larger.
const MAX_BYTES: usize = 256 << 10;

pub(super) struct Recoder {
    texts: KeyTable,
    /// The latest dictionary, and the lasting code of each of its entries.
    latest: Option<(ArrayRef, Vec<u32>)>,
}

impl Default for Recoder {
    fn default() -> Self {
        Self { texts: KeyTable::new(None, 0), latest: None }
    }
}

impl Recoder {
    pub fn memory(&self) -> usize {
        self.texts.memory()
    }

    /// The lasting code for each of the `codes` into `entries`, unless there are too many texts.
    pub fn translate(&mut self, entries: &ArrayRef, codes: &ScalarBuffer<i32>) -> Option<ScalarBuffer<i32>> {
        if !self.latest.as_ref().is_some_and(|(latest, _)| same_entries(latest, entries)) {
            let has_room = self.memory().max(column_bytes(entries)) <= MAX_BYTES;
            let texts = entries.as_string_opt::<i32>().filter(|texts| has_room && texts.null_count() == 0)?;
            let lasting = self.texts.insert(&Rows::varying(texts.values().clone(), texts.offsets().clone()));
            self.latest = Some((entries.clone(), lasting));
        }
        let lasting = &self.latest.as_ref()?.1[..];
        // The code under a null may be any number.
        let codes = codes.inner().typed_data();
        Some(gather(codes, |code| lasting.get(code as usize).map_or(0, |&code| code as i32)).into())
    }
}
