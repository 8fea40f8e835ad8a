//! The dictionary of a column chunk.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int32Array, StringArray, new_null_array};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::DataType;
use cursorx_core::internal::Reservation;
use cursorx_core::internal::dictionary_array;
use fearless_simd::{Level, dispatch};

use super::body::{Body, StoredPage, WINDOW};
use super::buffers::{Buffer, PAGES, Padded};
use super::fixed::{Fixed, TABLE_LEN};
use super::header::Encoding;
use super::selection::Selection;
use super::text::TextCursor;
use crate::parquet::fault::{Decoded, Fault};

pub(super) struct Dictionary {
    len: usize,
    entries: Entries,
}

enum Entries {
    /// The page as it is.
    Fixed(Fixed, Buffer),
    /// Few values, already widened.
    Table {
        fixed: Fixed,
        table: arrow::buffer::Buffer,
        _reservation: Reservation,
    },
    Text {
        texts: Arc<StringArray>,
        longest: usize,
        _reservation: Reservation,
    },
}

impl Dictionary {
    /// Reads the dictionary of so many `rows` of `fixed` values, or else of text.
    pub fn read(page: StoredPage, fixed: Option<&Fixed>, rows: usize) -> Decoded<Self> {
        let len = page.header.rows.len();
        let page_len = page.header.len;
        if page.header.encoding != Encoding::Plain {
            return Err(Fault::Damaged("a dictionary has an unknown encoding"));
        } else if len * fixed.map_or(size_of::<u32>(), Fixed::width) > page_len {
            return Err(Fault::CutShort);
        } else if let Some(fixed) = fixed {
            let bytes = page.whole()?;
            if len > TABLE_LEN || rows < TABLE_LEN {
                return Ok(Self { len, entries: Entries::Fixed(fixed.clone(), bytes) });
            }
            let table = fixed.table(Padded::new(&bytes), len);
            let _reservation = page.file.context().reserve(table.len(), PAGES)?;
            return Ok(Self { len, entries: Entries::Table { fixed: fixed.clone(), table, _reservation } });
        }
        let reservation = page.file.context().reserve(page_len, PAGES)?;
        let mut body = match page.can_stream() && page_len > WINDOW {
            true => Body::streamed(page)?,
            false => Body::Whole { bytes: Arc::new(page.whole()?), len: page_len },
        };
        let text_len = page_len - len * size_of::<u32>();
        let texts = TextCursor::new(0, page_len, len).read(&mut body, &Selection::Range(0..len), None, text_len)?;
        if texts.len() < len {
            return Err(Fault::CutShort);
        }
        let longest = texts.offsets().lengths().max().unwrap_or(0);
        Ok(Self { len, entries: Entries::Text { texts: Arc::new(texts), longest, _reservation: reservation } })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn check(&self, keys: &[u32]) -> Decoded<()> {
        let greatest = dispatch!(Level::new(), _ => keys.iter().fold(0, |most, &key| most.max(key)));
        match keys.is_empty() || (greatest as usize) < self.len {
            true => Ok(()),
            false => Err(Fault::Damaged("a key lies outside its dictionary")),
        }
    }

    /// The entries at these `places`.
    pub fn entries(&self, places: std::ops::Range<usize>) -> Decoded<ArrayRef> {
        match &self.entries {
            Entries::Fixed(..) | Entries::Table { .. } => {
                self.look_up(&(places.start as u32..places.end as u32).collect(), None)
            }
            Entries::Text { texts, .. } => Ok(Arc::new(texts.slice(places.start, places.len()))),
        }
    }

    /// The values of [checked](Self::check) `keys`. Text stays in its dictionary, which is always the same array.
    pub fn look_up(&self, keys: &ScalarBuffer<u32>, nulls: Option<NullBuffer>) -> Decoded<ArrayRef> {
        match &self.entries {
            Entries::Fixed(fixed, page) => fixed.look_up(Padded::new(page), keys, nulls),
            Entries::Table { fixed, table, .. } => fixed.look_up_in_table(table, keys, nulls),
            Entries::Text { .. } if self.len == 0 => Ok(new_null_array(&DataType::Utf8, keys.len())),
            Entries::Text { texts, .. } => {
                let keys = Int32Array::new(keys.inner().clone().into(), nulls);
                Ok(Arc::new(dictionary_array(keys, texts.clone())?))
            }
        }
    }

    /// How many of the first `keys` stand for text of at most `max_bytes`; one at least.
    pub fn fitting(&self, keys: &[u32], max_bytes: usize) -> usize {
        let Entries::Text { texts, longest, .. } = &self.entries else { return keys.len() };
        if keys.len() * longest <= max_bytes {
            return keys.len();
        }
        let offsets = texts.value_offsets();
        let mut bytes = 0;
        let overflows = |&key: &u32| {
            bytes += (offsets[key as usize + 1] - offsets[key as usize]) as usize;
            bytes > max_bytes
        };
        keys.iter().position(overflows).map_or(keys.len(), |rows| rows.max(1))
    }
}
