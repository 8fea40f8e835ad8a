//! A column's values in some rows, looked up in their dictionary only once they are known to be wanted.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, StringArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::compute::{concat, filter, take};
use arrow::util::bit_util::get_bit;
use cursorx_core::internal::without_empty_texts;
use cursorx_expr::bitmap_of;

use super::dictionary::Dictionary;
use super::gather::{is_nearly_all, pick};
use crate::parquet::fault::Decoded;

#[derive(Clone)]
pub(super) enum Values {
    Keys(Keys),
    Array(ArrayRef),
}

/// The keys of rows that are not null lie within the dictionary, and the others are 0.
#[derive(Clone)]
pub(super) struct Keys {
    pub keys: ScalarBuffer<u32>,
    pub nulls: Option<NullBuffer>,
    pub dictionary: Arc<Dictionary>,
}

impl Values {
    pub fn len(&self) -> usize {
        match self {
            Self::Keys(keys) => keys.keys.len(),
            Self::Array(array) => array.len(),
        }
    }

    pub fn as_keys(&self) -> Option<&Keys> {
        match self {
            Self::Keys(keys) => Some(keys),
            Self::Array(_) => None,
        }
    }

    pub fn to_array(&self) -> Decoded<ArrayRef> {
        match self {
            Self::Keys(keys) => keys.dictionary.look_up(&keys.keys, keys.nulls.clone()),
            Self::Array(array) => Ok(array.clone()),
        }
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        match self {
            Self::Keys(Keys { keys, nulls, dictionary }) => Self::Keys(Keys {
                keys: keys.slice(rows.start, rows.len()),
                nulls: nulls.as_ref().map(|nulls| nulls.slice(rows.start, rows.len())),
                dictionary: dictionary.clone(),
            }),
            Self::Array(array) => Self::Array(array.slice(rows.start, rows.len())),
        }
    }

    /// The rows that are `kept`, which are at these `places`.
    pub fn pick(&self, kept: &BooleanBuffer, places: &ScalarBuffer<u32>) -> Decoded<Self> {
        let pick_nulls = |nulls: &NullBuffer| {
            let (bytes, first) = (nulls.validity(), nulls.offset());
            NullBuffer::new(bitmap_of(places, |place| get_bit(bytes, first + place as usize)))
        };
        Ok(match self {
            Self::Keys(Keys { keys, nulls, dictionary }) => Self::Keys(Keys {
                keys: pick(keys, places, 0).into(),
                nulls: nulls.as_ref().map(pick_nulls),
                dictionary: dictionary.clone(),
            }),
            Self::Array(array)
                if let Some(texts) = array.as_string_opt().filter(|texts| may_drop_only_empty(texts, kept))
                    && let Some(texts) = without_empty_texts(texts, places) =>
            {
                Self::Array(Arc::new(texts))
            }
            // Where nearly all are kept, long stretches are copied at once.
            Self::Array(array) if is_nearly_all(places.len(), kept.len()) => {
                Self::Array(filter(array, &BooleanArray::new(kept.clone(), None))?)
            }
            Self::Array(array) => Self::Array(take(array, &UInt32Array::new(places.clone(), None), None)?),
        })
    }

    /// Joins one or more `pieces` of a chunk, which are all keys or all arrays.
    pub fn concat(pieces: &[&Self]) -> Decoded<Self> {
        if let [only] = pieces {
            return Ok((*only).clone());
        }
        let Some(pieces) = pieces.iter().map(|piece| piece.as_keys()).collect::<Option<Vec<_>>>() else {
            let arrays = pieces.iter().map(|piece| piece.to_array()).collect::<Decoded<Vec<_>>>()?;
            return Ok(Self::Array(concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?));
        };
        let keys = pieces.iter().map(|piece| &piece.keys[..]).collect::<Vec<_>>().concat();
        let nulls = pieces.iter().any(|piece| piece.nulls.is_some()).then(|| {
            let mut bits = BooleanBufferBuilder::new(keys.len());
            for piece in &pieces {
                match &piece.nulls {
                    Some(nulls) => bits.append_buffer(nulls.inner()),
                    None => bits.append_n(piece.keys.len(), true),
                }
            }
            NullBuffer::new(bits.finish())
        });
        Ok(Self::Keys(Keys { keys: keys.into(), nulls, dictionary: pieces[0].dictionary.clone() }))
    }
}

/// Whether the first few `texts` that are not `kept` are empty, as after the usual test for a missing one.
fn may_drop_only_empty(texts: &StringArray, kept: &BooleanBuffer) -> bool {
    (!kept).set_indices().take(8).all(|row| texts.value_length(row) == 0)
}
