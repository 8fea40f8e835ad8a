//! Arrow arrays that pass the checks of their `try_new`, made here with SIMD instead of a value at a time.
#![allow(unsafe_code)]

use arrow::array::{Array, ArrayRef, Int32Array, Int32DictionaryArray, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::error::ArrowError;
use cursorx_expr::bitmap_of;
use fearless_simd::{Level, dispatch};

use crate::error::{Error, Result};

/// A text array.
pub fn text_array(offsets: Vec<i32>, bytes: Vec<u8>, nulls: Option<NullBuffer>) -> Result<StringArray> {
    let offsets = OffsetBuffer::new(ScalarBuffer::from(offsets));
    let whole_characters = |text: &str| offsets.iter().all(|&offset| text.is_char_boundary(offset as usize));
    let is_text = bytes.is_ascii() || simdutf8::basic::from_utf8(&bytes).is_ok_and(whole_characters);
    let rows = offsets.len() - 1;
    if !is_text || offsets[rows] as usize > bytes.len() || nulls.as_ref().is_some_and(|nulls| nulls.len() != rows) {
        return Err(Error::external("a text column is not valid UTF-8"));
    }
    // SAFETY: these are the conditions that `try_new` checks.
    Ok(unsafe { StringArray::new_unchecked(offsets, bytes.into(), nulls) })
}

/// The `texts` in these `rows`, which rise, if those that are left out have no bytes. The bytes are then not copied.
pub fn without_empty_texts(texts: &StringArray, rows: &[u32]) -> Option<StringArray> {
    let all = texts.value_offsets();
    let (mut end, mut has_gap) = (all[0], false);
    let ends = rows.iter().map(|&row| {
        has_gap |= all[row as usize] != end;
        end = all[row as usize + 1];
        end
    });
    let offsets: Vec<_> = std::iter::once(all[0]).chain(ends).collect();
    if has_gap {
        return None;
    }
    let nulls = texts.nulls().map(|nulls| bitmap_of(rows, |row| nulls.is_valid(row as usize)).into());
    // SAFETY: without a gap, each row has the offsets that it had.
    Some(unsafe {
        StringArray::new_unchecked(OffsetBuffer::new_unchecked(offsets.into()), texts.values().clone(), nulls)
    })
}

/// A dictionary array.
pub fn dictionary_array(keys: Int32Array, values: ArrayRef) -> Result<Int32DictionaryArray, ArrowError> {
    // As an unsigned number, a negative key is above any length.
    let greatest = dispatch!(Level::new(), _ => keys.values().iter().fold(0, |most, &key| most.max(key as u32)));
    if greatest as usize >= values.len().min(i32::MAX as usize) {
        return Int32DictionaryArray::try_new(keys, values);
    }
    // SAFETY: every key is the index of a value.
    Ok(unsafe { Int32DictionaryArray::new_unchecked(keys, values) })
}

#[cfg(test)]
mod tests {
    use arrow::array::UInt32Array;
    use arrow::compute::take;

    use super::*;

    #[test]
    fn texts_share_their_bytes_only_if_none_is_left_out_between_them() {
        let texts = StringArray::from(vec![Some("x"), Some("é"), Some(""), None, Some("bc"), Some("d")]).slice(1, 5);
        for chosen in 0..32 {
            let rows: Vec<u32> = (0..5).filter(|row| chosen >> row & 1 == 1).collect();
            let has_gap = [0, 3].iter().any(|row| !rows.contains(row) && rows.last() > Some(row));
            let expected = take(&texts, &UInt32Array::from(rows.clone()), None).unwrap();
            assert_eq!(
                without_empty_texts(&texts, &rows).map(Array::into_data),
                (!has_gap).then(|| expected.to_data())
            );
        }
    }
}
