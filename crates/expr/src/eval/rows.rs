//! Builds a result one row at a time, skipping the rows where an operand is null.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Int64Type};

use super::{Limit, Operand, text_column};
use crate::types::retyped;
use crate::{Error, Result};

/// The rows of a kernel's result, and which of them are null already.
#[derive(Clone)]
pub(crate) struct Rows {
    pub(crate) len: usize,
    pub(crate) nulls: Option<NullBuffer>,
    /// The room for a result of texts or lists.
    pub(crate) limit: Limit,
}

impl Rows {
    pub(crate) fn new(len: usize, nulls: Option<NullBuffer>) -> Self {
        Self { len, nulls, limit: Limit::NONE }
    }

    pub(crate) fn within(self, limit: Limit) -> Self {
        Self { limit, ..self }
    }

    pub(crate) fn of(array: &dyn Array) -> Self {
        Self::new(array.len(), array.logical_nulls())
    }

    pub(crate) fn valid_in(operands: &[Operand], len: usize) -> Self {
        let union =
            |nulls: Option<_>, operand: &Operand| NullBuffer::union(nulls.as_ref(), operand.nulls(len).as_ref());
        Self::new(len, operands.iter().fold(None, union))
    }

    #[inline]
    pub(crate) fn is_valid(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }

    pub(crate) fn valid(&self) -> impl Iterator<Item = usize> {
        (0..self.len).filter(|row| self.is_valid(*row))
    }

    /// `bits`, cleared in the null rows.
    pub(crate) fn only_valid(&self, bits: BooleanBuffer) -> BooleanBuffer {
        match &self.nulls {
            Some(nulls) => &bits & nulls.inner(),
            None => bits,
        }
    }

    /// A column of `values`, which hold anything in the null rows.
    pub(crate) fn column<T: ArrowPrimitiveType>(self, data_type: &DataType, values: Vec<T::Native>) -> ArrayRef {
        Arc::new(PrimitiveArray::<T>::new(values.into(), self.nulls).with_data_type(data_type.clone()))
    }

    /// A primitive column, in which `None` is null.
    pub(crate) fn values<T: ArrowPrimitiveType>(self, value: impl Fn(usize) -> Option<T::Native>) -> Result<ArrayRef> {
        self.try_values::<T>(&T::DATA_TYPE, |row| Ok(value(row)))
    }

    /// A primitive column, in which `None` is an overflow.
    pub(crate) fn checked<T: ArrowPrimitiveType>(
        self,
        data_type: &DataType,
        value: impl Fn(usize) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        self.try_values::<T>(data_type, |row| value(row).map(Some).ok_or_else(|| Error::overflow(data_type)))
    }

    pub(crate) fn try_values<T: ArrowPrimitiveType>(
        self,
        data_type: &DataType,
        mut value: impl FnMut(usize) -> Result<Option<T::Native>>,
    ) -> Result<ArrayRef> {
        let mut values = vec![T::Native::default(); self.len];
        let mut missing = Vec::new();
        for row in self.valid() {
            match value(row)? {
                Some(found) => values[row] = found,
                None => missing.push(row),
            }
        }
        Ok(self.without(&missing).column::<T>(data_type, values))
    }

    /// As [`checked`](Self::checked), for datetimes or times in any form.
    pub(crate) fn checked_ticks(self, data_type: &DataType, value: impl Fn(usize) -> Option<i64>) -> Result<ArrayRef> {
        self.try_ticks(data_type, |row| value(row).map(Some).ok_or_else(|| Error::overflow(data_type)))
    }

    pub(crate) fn try_ticks(
        self,
        data_type: &DataType,
        value: impl FnMut(usize) -> Result<Option<i64>>,
    ) -> Result<ArrayRef> {
        retyped(&self.try_values::<Int64Type>(&DataType::Int64, value)?, data_type)
    }

    /// A text column; `write` appends the text of a row, which is not much longer than its operands.
    pub(crate) fn texts(self, write: impl FnMut(usize, &mut Vec<u8>)) -> Result<ArrayRef> {
        self.sized_texts(0, write)
    }

    /// A text column that is known to take `bytes`, which are checked before any is written.
    pub(crate) fn sized_texts(self, bytes: usize, mut write: impl FnMut(usize, &mut Vec<u8>)) -> Result<ArrayRef> {
        self.limit.check(bytes)?;
        self.try_texts(bytes, |row, out| {
            write(row, out);
            Ok(())
        })
    }

    /// Checks a result of which a `bound` on each row is quick to find, and its true `size` is not.
    pub(crate) fn check_size(&self, bound: impl Fn(usize) -> usize, size: impl FnMut(usize) -> usize) -> Result<()> {
        self.limit.check_sum(self.valid().map(bound)).or_else(|_| self.limit.check_sum(self.valid().map(size)))?;
        Ok(())
    }

    pub(crate) fn try_texts(
        self,
        capacity: usize,
        mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<()>,
    ) -> Result<ArrayRef> {
        let mut bytes = Vec::with_capacity(capacity);
        let offsets = self.offsets(1, |row| write(row, &mut bytes).map(|()| bytes.len()))?;
        // A batch is measured by its values, so it must not keep the room that doubling left.
        bytes.shrink_to_fit();
        text_column(offsets, bytes, self.nulls)
    }

    /// The offsets of texts or lists; `append` adds a row's content and gives the length so far, in units of `width`.
    pub(crate) fn offsets(
        &self,
        width: usize,
        mut append: impl FnMut(usize) -> Result<usize>,
    ) -> Result<OffsetBuffer<i32>> {
        let mut offsets = vec![0; self.len + 1];
        let mut end = 0;
        for (row, offset) in offsets[1..].iter_mut().enumerate() {
            if self.is_valid(row) {
                end = append(row)?;
                self.limit.check(end.saturating_mul(width))?;
            }
            // No limit allows more than 32 bits can count.
            *offset = end as i32;
        }
        Ok(OffsetBuffer::new(offsets.into()))
    }

    /// The same rows, with those `missing` null too.
    pub(crate) fn without(self, missing: &[usize]) -> Self {
        if missing.is_empty() {
            return self;
        }
        let mut validity = BooleanBufferBuilder::new(self.len);
        validity.append_n(self.len, true);
        missing.iter().for_each(|row| validity.set_bit(*row, false));
        Self { nulls: NullBuffer::union(self.nulls.as_ref(), Some(&validity.finish().into())), ..self }
    }
}
