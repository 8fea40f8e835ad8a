//! What a kernel receives: a column, or one value that stands for every row.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{Decimal128Type, Int64Type};

use super::Limit;
use crate::Result;
use crate::spelling::Moment;
use crate::types::{self, Decimal, Kind, TimeForm};

/// A column or a scalar. The typed accessors rely on the binder's checks.
#[derive(Clone)]
pub(crate) struct Operand {
    pub(crate) array: ArrayRef,
    /// All ones for a column and zero for a scalar, so that `row & mask` indexes either without a branch.
    mask: usize,
}

/// The values of a primitive operand.
#[derive(Clone, Copy)]
pub(crate) enum Values<'a, T> {
    Column(&'a [T]),
    Scalar(T),
}

impl Operand {
    pub(crate) fn column(array: ArrayRef) -> Self {
        Self { array, mask: usize::MAX }
    }

    pub(crate) fn scalar(array: ArrayRef) -> Self {
        Self { array, mask: 0 }
    }

    pub(crate) fn is_scalar(&self) -> bool {
        self.mask == 0
    }

    pub(crate) fn kind(&self) -> Kind {
        Kind::of(self.array.data_type())
    }

    /// Where the value of `row` is in the array.
    #[inline]
    pub(crate) fn index(&self, row: usize) -> usize {
        row & self.mask
    }

    pub(crate) fn try_map(&self, map: impl FnOnce(&ArrayRef) -> Result<ArrayRef>) -> Result<Self> {
        map(&self.array).map(|array| self.with_array(array))
    }

    /// Other values, which are a scalar if these are.
    pub(crate) fn with_array(&self, array: ArrayRef) -> Self {
        Self { array, mask: self.mask }
    }

    pub(crate) fn to_array(&self, len: usize, limit: Limit) -> Result<ArrayRef> {
        if self.array.len() == len {
            return Ok(self.array.clone());
        }
        limit.repeat(&self.array, len)
    }

    pub(crate) fn typed<T: ArrowPrimitiveType>(&self) -> Values<'_, T::Native> {
        let values = self.array.as_primitive::<T>().values();
        if self.is_scalar() { Values::Scalar(values[0]) } else { Values::Column(values) }
    }

    pub(crate) fn values<T: ArrowPrimitiveType>(&self) -> impl Fn(usize) -> T::Native {
        let values: &[T::Native] = self.array.as_primitive::<T>().values();
        move |row| values[self.index(row)]
    }

    pub(crate) fn ints(&self) -> impl Fn(usize) -> i64 {
        self.values::<Int64Type>()
    }

    /// The values of a datetime or time operand, in its own form.
    pub(crate) fn ticks(&self) -> impl Fn(usize) -> i64 {
        let ticks = types::ticks(&self.array);
        move |row| ticks[self.index(row)]
    }

    pub(crate) fn moments(&self) -> impl Fn(usize) -> Moment {
        let (ticks, form) = (self.ticks(), TimeForm::of(self.array.data_type()));
        move |row| form.moment(ticks(row))
    }

    /// The values of an integer or decimal operand.
    pub(crate) fn decimals(&self) -> impl Fn(usize) -> Decimal {
        let ints = self.array.as_primitive_opt::<Int64Type>();
        let digits = self.array.as_primitive_opt::<Decimal128Type>().map_or(&[][..], |array| array.values());
        let scale = self.kind().scale();
        move |row| {
            let row = self.index(row);
            Decimal { digits: ints.map_or_else(|| digits[row], |ints| ints.value(row).into()), scale }
        }
    }

    pub(crate) fn texts<'a>(&'a self) -> impl Fn(usize) -> &'a str {
        let texts = self.array.as_string::<i32>();
        move |row| texts.value(self.index(row))
    }

    /// The bytes of a text operand in `len` rows.
    pub(crate) fn text_bytes(&self, len: usize) -> usize {
        let offsets = self.array.as_string::<i32>().offsets();
        let bytes = (offsets.last() - offsets.first()) as usize;
        if self.is_scalar() { bytes.saturating_mul(len) } else { bytes }
    }

    /// The rows that are null, if there are any.
    pub(crate) fn nulls(&self, len: usize) -> Option<NullBuffer> {
        let nulls = self.array.logical_nulls().filter(|nulls| nulls.null_count() > 0)?;
        Some(if self.is_scalar() { NullBuffer::new_null(len) } else { nulls })
    }

    /// The rows that are not null.
    pub(crate) fn validity(&self, len: usize) -> BooleanBuffer {
        self.nulls(len).map_or_else(|| BooleanBuffer::new_set(len), NullBuffer::into_inner)
    }

    /// The rows that are neither null nor `false`.
    pub(crate) fn truth(&self, len: usize) -> BooleanBuffer {
        match (self.array.as_boolean_opt(), self.nulls(len)) {
            (Some(flag), _) if self.is_scalar() && !flag.value(0) => BooleanBuffer::new_unset(len),
            (Some(flags), None) if !self.is_scalar() => flags.values().clone(),
            (Some(flags), Some(nulls)) if !self.is_scalar() => flags.values() & nulls.inner(),
            _ => self.validity(len),
        }
    }
}

impl Datum for Operand {
    fn get(&self) -> (&dyn Array, bool) {
        (&self.array, self.is_scalar())
    }
}

/// A boolean column without nulls.
pub(crate) fn booleans(bits: BooleanBuffer) -> ArrayRef {
    Arc::new(BooleanArray::new(bits, None))
}
