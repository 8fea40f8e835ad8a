//! Finding single rows of a table.

use arrow::array::Array;
use cursorx_expr::original::Subtype;
use cursorx_expr::{IntoExpr, Value, col, lit, types};

use crate::error::{Error, Result};
use crate::join::KeyIndex;
use crate::order::{BoundKeys, SortKey};
use crate::stream::Task;
use crate::table::Table;
use crate::verbs::Verbs;

impl Table {
    /// The first record whose key is `key`. A null matches nothing.
    ///
    /// The first call builds an index, if the budget has room for one.
    pub fn find(&self, key: impl IntoIterator<Item = impl Into<Value>>) -> Result<Option<Value>> {
        let key: Vec<Value> = key.into_iter().map(Into::into).collect();
        if key.len() != self.keys().len() || key.is_empty() {
            let (given, own) = (key.len(), self.keys().len());
            return Err(Error::usage(format!(
                "find was given {given} values for {own} key fields: set those with keys(K)"
            )));
        } else if key.iter().any(Value::is_null) {
            return Ok(None);
        }
        let as_column = |(name, value): (&String, &Value)| {
            let field = self.schema().field_with_name(name).ok()?;
            let (from, to) = (value.data_type(), field.data_type());
            // Between other types, `==` has rules of its own.
            let converts =
                from == *to || from.is_integer() && types::is_number(to) || types::is_text(&from) && to.is_temporal();
            converts.then(|| types::cast_exact(&Subtype::of(field).read(&value.to_array(1)), to).ok())?
        };
        if let Some(columns) = self.keys().iter().zip(&key).map(as_column).collect::<Option<Vec<_>>>()
            && let Some((keys, index)) = self.index.get_or_init(|| self.build_index().ok())
        {
            let found = index.find(keys.codec(), &columns, 1)?;
            return Ok(found.is_valid(0).then(|| self.row(found.value(0) as usize)).flatten());
        }
        let equal = self.keys().iter().zip(key).map(|(field, value)| col(field).equals(lit(value)));
        self.first_where(equal.reduce(|all, next| all.and(next)).unwrap_or(lit(true)))
    }

    fn build_index(&self) -> Result<(BoundKeys, KeyIndex)> {
        let keys: Vec<_> = self.keys().iter().map(|key| SortKey::rising(col(key))).collect();
        let keys = BoundKeys::new(&keys, self.schema())?;
        let parts = self.batches().iter().map(|batch| Ok((keys.columns(batch, Task::UNLIMITED)?, batch.num_rows())));
        let index = KeyIndex::build(self.context(), "", &keys, &parts.collect::<Result<Vec<_>>>()?, true)?;
        Ok((keys, index))
    }

    /// The first record where `condition` holds. It is `select@1` in scripts.
    pub fn first_where(&self, condition: impl IntoExpr) -> Result<Option<Value>> {
        Ok(self.cursor().select(condition)?.limit(1)?.collect()?.row(0))
    }
}
