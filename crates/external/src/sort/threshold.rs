//! What a row must beat to be among the first n of a sort.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use cursorx_core::internal::{Condition, KeyCodec, Row, nullable_field, schema_of};
use cursorx_core::{Expr, Result, SortKey, Value, col, lit};
use cursorx_expr::Bound;

/// The first part of the nth least key so far. It rules out most rows before their keys are encoded, or even read.
pub(super) struct Threshold {
    value: Value,
    key: SortKey,
    test: Bound,
}

impl Threshold {
    /// For the `nth` key of a sort whose first key is `key`, if that is of a type that can be compared with a constant.
    pub fn new(codec: &KeyCodec, key: &SortKey, nth: Row<'_>) -> Option<Self> {
        let column = codec.decode(&[nth], &[true]).ok()?.pop().filter(|column| !column.data_type().is_nested())?;
        let value = Value::from_array(&column, 0);
        let fields = schema_of([nullable_field("key", column.data_type().clone())]);
        let test = is_not_after(col("key"), &value, key).bind(&fields).ok()?;
        Some(Self { value, key: key.clone(), test })
    }
}

/// Whether `field` comes before `value` in the order of `key`, or ties with it.
fn is_not_after(field: Expr, value: &Value, key: &SortKey) -> Expr {
    let bound = lit(value.clone());
    let compared = if key.descending { field.clone().ge(bound) } else { field.clone().le(bound) };
    match (value.is_null(), key.nulls_last) {
        (true, true) => lit(true),
        (true, false) => field.is_null(),
        (false, true) => compared,
        (false, false) => compared.or(field.is_null()),
    }
}

impl Condition for Threshold {
    fn bounds(&self, field: Expr) -> Expr {
        is_not_after(field, &self.value, &self.key)
    }

    fn test(&self, values: &ArrayRef) -> Result<BooleanBuffer> {
        Ok(self.test.test(&RecordBatch::try_from_iter([("key", values.clone())])?)?)
    }
}
