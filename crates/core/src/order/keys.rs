//! The keys of one batch, in the form that compares fastest.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Int64Type, Schema};
use cursorx_expr::{Bound, Value};
use fearless_simd::{Level, dispatch};

use super::{SortKey, comparable_keys, show_keys};
use crate::batch::{any_null, changes_of};
use crate::encoding::{KeyCodec, KeyPart, KeyType, Rows};
use crate::error::Result;
use crate::stream::Task;

/// Keys bound to the columns of a stream.
#[derive(Clone)]
pub struct BoundKeys {
    exprs: Vec<Bound>,
    codec: Arc<KeyCodec>,
    names: String,
    /// Whether the key is one integer that rises, so that it compares as it is.
    is_integer: bool,
}

impl BoundKeys {
    /// Binds resolved `keys` under their own types.
    pub fn new(keys: &[SortKey], columns: &Schema) -> Result<Self> {
        Self::with_types(keys, columns, &comparable_keys(&[(keys, columns)])?)
    }

    /// Binds resolved `keys` so that they are encoded as `key_types`, which come from [`comparable_keys`].
    pub fn with_types(keys: &[SortKey], columns: &Schema, key_types: &[KeyType]) -> Result<Self> {
        let part = |(key, key_type): (&SortKey, &KeyType)| KeyPart {
            key_type: key_type.clone(),
            descending: key.descending,
            nulls_last: key.nulls_last,
        };
        Ok(Self {
            exprs: keys.iter().map(|key| key.expr.bind(columns)).collect::<Result<_, _>>()?,
            codec: Arc::new(KeyCodec::new(keys.iter().zip(key_types).map(part))?),
            names: show_keys(keys),
            is_integer: key_types == [KeyType::Of(DataType::Int64)] && !keys[0].descending,
        })
    }

    /// The codec of these keys.
    pub fn codec(&self) -> &KeyCodec {
        &self.codec
    }

    /// The keys' names, for messages.
    pub fn names(&self) -> &str {
        &self.names
    }

    /// The value of each key in each row.
    pub fn columns(&self, batch: &RecordBatch, task: Task) -> Result<Vec<ArrayRef>> {
        self.exprs.iter().map(|expr| task.evaluate(expr, batch)).collect()
    }

    /// Each row's encoded key.
    pub fn encode(&self, batch: &RecordBatch, task: Task) -> Result<Rows> {
        self.codec.encode(&self.columns(batch, task)?, batch.num_rows())
    }

    /// The keys of `batch`, which has rows.
    pub fn keys(&self, batch: &RecordBatch, task: Task) -> Result<Keys> {
        let columns = self.columns(batch, task)?;
        let integers = columns.first().filter(|_| self.is_integer).and_then(|key| key.as_primitive_opt::<Int64Type>());
        let form = match integers.filter(|integers| integers.null_count() == 0) {
            Some(integers) => Form::Integers(integers.values().clone()),
            None => Form::Encoded(self.codec.encode(&columns, batch.num_rows())?),
        };
        Ok(Keys { columns, form })
    }
}

/// One key, given a column for each part, for messages.
pub fn show_key(columns: &[ArrayRef], row: usize) -> String {
    let show = |column: &ArrayRef| match Value::from_array(column, row) {
        Value::Text(text) => format!("{:?}", text.chars().take(80).collect::<String>()),
        other => other.to_string(),
    };
    columns.iter().map(show).collect::<Vec<_>>().join(", ")
}

/// The keys of some rows, of which there is at least one.
#[derive(Clone)]
pub struct Keys {
    columns: Vec<ArrayRef>,
    form: Form,
}

#[derive(Clone)]
enum Form {
    Integers(ScalarBuffer<i64>),
    Encoded(Rows),
}

#[allow(clippy::len_without_is_empty)]
impl Keys {
    /// How many there are.
    pub fn len(&self) -> usize {
        match &self.form {
            Form::Integers(integers) => integers.len(),
            Form::Encoded(rows) => rows.len(),
        }
    }

    /// A column for each part.
    pub fn columns(&self) -> &[ArrayRef] {
        &self.columns
    }

    /// The keys themselves, if they are rising integers without nulls.
    pub fn integers(&self) -> Option<&ScalarBuffer<i64>> {
        if let Form::Integers(integers) = &self.form { Some(integers) } else { None }
    }

    /// The keys as the `bound` keys that made them encode them.
    pub fn encoded(&self, bound: &BoundKeys) -> Result<Rows> {
        match &self.form {
            Form::Integers(integers) => bound.codec.encode(&self.columns, integers.len()),
            Form::Encoded(rows) => Ok(rows.clone()),
        }
    }

    /// The first key and the last, encoded.
    pub fn ends(&self, bound: &BoundKeys) -> Result<(Vec<u8>, Vec<u8>)> {
        let key = |row: usize| -> Result<Vec<u8>> {
            Ok(match &self.form {
                Form::Integers(_) => bound.codec.encode(&[self.columns[0].slice(row, 1)], 1)?.row(0).bytes().to_vec(),
                Form::Encoded(rows) => rows.row(row).bytes().to_vec(),
            })
        };
        Ok((key(0)?, key(self.len() - 1)?))
    }

    /// The first row whose key is less than the one before, or if keys are to be `unique`, equal and not null.
    pub(super) fn first_fault(&self, unique: bool) -> Option<usize> {
        let before = match &self.form {
            Form::Integers(keys) => {
                let is_fault = |(before, key): (&i64, &i64)| (key < before) | (unique & (key == before));
                let pairs = || keys.iter().zip(&keys[1..]);
                let has_any = dispatch!(Level::new(), _ => pairs().fold(false, |any, pair| any | is_fault(pair)));
                has_any.then(|| pairs().position(is_fault))?
            }
            Form::Encoded(rows) => {
                let nulls = any_null(&self.columns);
                let must_differ = |row: usize| unique && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
                let keys = rows.list();
                (1..keys.len()).position(|row| match keys[row].cmp(&keys[row - 1]) {
                    std::cmp::Ordering::Equal => must_differ(row),
                    order => order.is_lt(),
                })
            }
        };
        before.map(|before| before + 1)
    }

    /// The rows whose key differs from the one before, the first among them.
    pub(super) fn changes(&self) -> BooleanBuffer {
        match &self.form {
            Form::Integers(keys) => changes_of(keys),
            Form::Encoded(rows) => {
                let keys = rows.list();
                BooleanBuffer::collect_bool(keys.len(), |row| row == 0 || keys[row] != keys[row - 1])
            }
        }
    }
}
