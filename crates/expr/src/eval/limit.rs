//! The limit on the bytes that one evaluation may hold, and the copying kernels that keep within it.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, UInt32Array};
use arrow::compute::{interleave, take};
use arrow::datatypes::{ArrowNativeType, ArrowPrimitiveType, DataType, Int32Type};

use super::{Rows, nested, texts};
use crate::size::{decoded_bytes, stored_bytes};
use crate::{ErrorKind, Result, types};

/// What Arrow's 32-bit offsets can address.
const MAX_COLUMN_BYTES: usize = i32::MAX as usize;

/// How many bytes an evaluation may hold, and how many of them its intermediate columns take already.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    max: usize,
    held: usize,
}

impl Limit {
    /// Only Arrow's own limit on a column.
    pub(crate) const NONE: Self = Self::new(usize::MAX);

    pub(crate) const fn new(max: usize) -> Self {
        Self { max, held: 0 }
    }

    /// The limit while `bytes` more are held.
    pub(crate) fn holding(self, bytes: usize) -> Self {
        Self { held: self.held.saturating_add(bytes), ..self }
    }

    /// Whether there is room for a column of `bytes`.
    #[inline]
    pub(crate) fn allows(self, bytes: usize) -> bool {
        bytes <= self.max.saturating_sub(self.held).min(MAX_COLUMN_BYTES)
    }

    #[inline]
    pub(crate) fn check(self, bytes: usize) -> Result<()> {
        if self.allows(bytes) { Ok(()) } else { Err(ErrorKind::TooLarge { bytes: self.holding(bytes).held }.into()) }
    }

    /// Checks a column that is the sum of `sizes`, and gives that sum.
    pub(crate) fn check_sum(self, sizes: impl Iterator<Item = usize>) -> Result<usize> {
        let bytes = sizes.fold(0, usize::saturating_add);
        self.check(bytes).map(|()| bytes)
    }

    /// Checks that there is room to decode the dictionaries in `array`, if it has any.
    pub(crate) fn check_decoded(self, array: &dyn Array) -> Result<()> {
        if types::logical(array.data_type()) == *array.data_type() {
            return Ok(());
        }
        self.check(decoded_bytes(array, 0..array.len()))
    }

    /// The array with its text dictionaries decoded.
    pub(crate) fn plain(self, array: &ArrayRef) -> Result<ArrayRef> {
        match array.as_dictionary_opt::<Int32Type>() {
            Some(coded) if let Some(entries) = coded.values().as_string_opt::<i32>() => {
                let (keys, offsets) = (coded.keys().values(), entries.value_offsets());
                let rows = Rows::of(array).within(self);
                texts::gather(entries.value_data(), rows, |row| nested::range(offsets, keys[row] as usize))
            }
            _ => self.check_decoded(array).and_then(|()| types::plain(array)),
        }
    }

    /// The one value of `row`, `len` times.
    pub(crate) fn repeat(self, row: &dyn Array, len: usize) -> Result<ArrayRef> {
        if !is_fixed(row.data_type()) {
            self.check(stored_bytes(row, 0..1).saturating_mul(len))?;
        }
        Ok(take(row, &UInt32Array::from_value(0, len), None)?)
    }

    /// The `values` at `places`, which may repeat.
    pub(crate) fn take<T: ArrowPrimitiveType>(
        self,
        values: &dyn Array,
        places: &PrimitiveArray<T>,
    ) -> Result<ArrayRef> {
        if !is_fixed(values.data_type()) && !self.allows(widest_row(values, places.len()).saturating_mul(places.len()))
        {
            self.check_sum(places.iter().flatten().map(|place| stored_bytes(values, one_row(place.as_usize()))))?;
        }
        Ok(take(values, places, None)?)
    }

    /// The values at `places`, each of which names one of `arrays` and a row of it.
    pub(crate) fn interleave(self, arrays: &[&dyn Array], places: &[(usize, usize)]) -> Result<ArrayRef> {
        let widest = arrays.iter().map(|array| widest_row(*array, places.len())).max().unwrap_or(0);
        if arrays.iter().any(|array| !is_fixed(array.data_type())) && !self.allows(widest.saturating_mul(places.len()))
        {
            self.check_sum(places.iter().map(|(array, row)| stored_bytes(arrays[*array], one_row(*row))))?;
        }
        Ok(interleave(arrays, places)?)
    }
}

/// Whether all values have one small width, so that a column of them is bounded by its number of rows.
pub(super) fn is_fixed(data_type: &DataType) -> bool {
    data_type.is_primitive() || matches!(data_type, DataType::Boolean | DataType::Null)
}

/// A bound on the bytes of any row of `values`, which is quicker to find than the sizes of `picks` of them.
fn widest_row(values: &dyn Array, picks: usize) -> usize {
    match values.data_type() {
        DataType::Utf8 if values.len() <= picks => {
            let offsets = values.as_string::<i32>().value_offsets();
            let longest = offsets.iter().zip(&offsets[1..]).map(|(start, end)| end - start).max();
            longest.unwrap_or(0) as usize + size_of::<i32>()
        }
        _ => stored_bytes(values, 0..values.len()),
    }
}

fn one_row(row: usize) -> Range<usize> {
    row..row + 1
}
