//! Makes a text column with the checks that Arrow would make, but a vector at a time.
#![allow(unsafe_code)]

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, NullBufferBuilder, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};

use super::texts::is_all_ascii;
use crate::Result;

pub(crate) fn text_column(offsets: OffsetBuffer<i32>, bytes: Vec<u8>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let has_boundaries = |text: &str| offsets.iter().all(|offset| text.is_char_boundary(*offset as usize));
    let is_valid = offsets.last() as usize <= bytes.len()
        && nulls.as_ref().is_none_or(|nulls| nulls.len() + 1 == offsets.len())
        && (is_all_ascii(&bytes) || simdutf8::basic::from_utf8(&bytes).is_ok_and(has_boundaries));
    if !is_valid {
        return Ok(Arc::new(StringArray::try_new(offsets, bytes.into(), nulls)?));
    }
    // SAFETY: the offsets ascend from zero or more, by their type. The last is within the bytes, which are UTF-8, and
    // each is at the boundary of a character. The nulls are as many as the rows.
    Ok(Arc::new(unsafe { StringArray::new_unchecked(offsets, bytes.into(), nulls) }))
}

/// The `texts` and then a null, in the same bytes.
pub(crate) fn with_null(texts: &StringArray) -> StringArray {
    let offsets = OffsetBuffer::new([texts.value_offsets(), &[texts.offsets().last()]].concat().into());
    let mut nulls = NullBufferBuilder::new(texts.len() + 1);
    match texts.nulls() {
        Some(own) => nulls.append_buffer(own),
        None => nulls.append_n_non_nulls(texts.len()),
    }
    nulls.append_null();
    // SAFETY: every offset is one that `texts` has, and the nulls are as many as the rows.
    unsafe { StringArray::new_unchecked(offsets, texts.values().clone(), nulls.finish()) }
}
