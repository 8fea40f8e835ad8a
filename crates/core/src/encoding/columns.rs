//! Views of Arrow arrays by how they lie in memory, whatever their logical type.

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, make_array};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Int32Type};

use crate::error::Result;

/// The values of a fixed-width array, such as the `i64`s of a datetime column. `T` must have its width.
pub fn native_values<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// A fixed-width array of `data_type`.
pub fn primitive_array<T: ArrowNativeType>(
    data_type: &DataType,
    values: Vec<T>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let data = ArrayData::builder(data_type.clone()).len(values.len()).add_buffer(Buffer::from_vec(values));
    Ok(make_array(data.nulls(nulls).align_buffers(true).build()?))
}

/// The values of a text or binary column, plain or in a dictionary.
#[derive(Clone, Copy)]
pub struct Texts<'a> {
    offsets: &'a [i32],
    bytes: &'a [u8],
    keys: Option<&'a [i32]>,
    nulls: Option<&'a NullBuffer>,
}

impl<'a> Texts<'a> {
    /// A view of `array`, if it is such a column.
    pub fn of(array: &'a dyn Array) -> Option<Self> {
        let (offsets, bytes) = match array.data_type() {
            DataType::Utf8 => (array.as_string::<i32>().value_offsets(), array.as_string::<i32>().value_data()),
            DataType::Binary => (array.as_binary::<i32>().value_offsets(), array.as_binary::<i32>().value_data()),
            _ => {
                let dictionary = array.as_dictionary_opt::<Int32Type>()?;
                let keys = Some(&dictionary.keys().values()[..]);
                return Some(Self { keys, nulls: array.nulls(), ..Self::of(dictionary.values())? });
            }
        };
        Some(Self { offsets, bytes, keys: None, nulls: array.nulls().filter(|nulls| nulls.null_count() > 0) })
    }

    /// The value at `row`, unless it is null.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<&'a [u8]> {
        self.get_padded(row).map(|(bytes, len)| &bytes[..len])
    }

    /// All bytes from the start of the value at `row`, and how many are its own.
    #[inline(always)]
    pub fn get_padded(&self, row: usize) -> Option<(&'a [u8], usize)> {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return None;
        }
        let index = self.keys.map_or(row, |keys| keys[row] as usize);
        let (start, end) = (self.offsets[index] as usize, self.offsets[index + 1] as usize);
        Some((&self.bytes[start..], end - start))
    }

    /// Calls `visit` with what [`get_padded`](Self::get_padded) gives for each of so many `rows`. A null has no bytes.
    #[inline(always)]
    pub fn for_each_padded(&self, rows: usize, mut visit: impl FnMut(usize, &'a [u8], usize)) {
        let Self { offsets, bytes, .. } = *self;
        match (self.keys, self.nulls) {
            (None, None) => {
                for (row, &[start, end]) in offsets[..=rows].array_windows().enumerate() {
                    visit(row, &bytes[start as usize..], (end - start) as usize);
                }
            }
            _ => {
                for row in 0..rows {
                    let (bytes, len) = self.get_padded(row).unwrap_or((bytes, 0));
                    visit(row, bytes, len);
                }
            }
        }
    }

    /// Adds each value's length to `lengths`; a null has none.
    pub fn add_lengths(&self, lengths: &mut [usize]) {
        if self.keys.is_none() && self.nulls.is_none() {
            let bounds = self.offsets.iter().zip(&self.offsets[1..]);
            lengths.iter_mut().zip(bounds).for_each(|(length, (start, end))| *length += (end - start) as usize);
        } else if let (Some(keys), None) = (self.keys, self.nulls) {
            let len = |key: i32| (self.offsets[key as usize + 1] - self.offsets[key as usize]) as usize;
            lengths.iter_mut().zip(keys).for_each(|(length, &key)| *length += len(key));
        } else {
            lengths.iter_mut().enumerate().for_each(|(row, length)| *length += self.get(row).map_or(0, <[u8]>::len));
        }
    }
}
