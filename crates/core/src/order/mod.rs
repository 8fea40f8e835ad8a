//! Keys that order rows, and the checks on an order.

mod check;
mod keys;
mod runs;

use std::fmt;

use arrow::datatypes::{DataType, Schema};
use cursorx_expr::{Expr, ExprKind, IntoExpr, Needs, Provenance, TextKind, UnaryOp, Value, types};

pub use self::check::{KeyedBatch, OrderCheck, keyed};
pub use self::keys::{BoundKeys, Keys, show_key};
pub use self::runs::{LastKey, RunFinder, RunStarts};
use crate::batch::needs_of;
use crate::encoding::KeyType;
use crate::error::{Error, Result};

/// One key of an order. Text is ordered by code point; NaN is above all numbers, and -0.0 equals 0.0.
#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    /// The value to order by.
    pub expr: Expr,
    /// Whether larger values come first.
    pub descending: bool,
    /// Whether nulls come last. Otherwise they come first, in either direction.
    pub nulls_last: bool,
}

impl SortKey {
    /// A rising key with nulls first.
    pub fn rising(expr: Expr) -> Self {
        Self { expr, descending: false, nulls_last: false }
    }

    /// The same key with nulls last.
    pub fn nulls_last(self) -> Self {
        Self { nulls_last: true, ..self }
    }

    /// `keys` with positions such as `#2` turned into names.
    pub fn resolve_all(keys: &[Self], fields: &Schema) -> Result<Vec<Self>> {
        keys.iter().map(|key| Ok(Self { expr: key.expr.resolve(fields)?, ..*key })).collect()
    }

    /// The fields that `keys` read.
    pub fn needs(keys: &[Self], fields: &Schema) -> Needs {
        needs_of(keys.iter().map(|key| &key.expr), fields)
    }
}

impl fmt::Display for SortKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.expr.default_name();
        write!(
            f,
            "{}{name}{}",
            if self.descending { "-" } else { "" },
            if self.nulls_last { " (nulls last)" } else { "" }
        )
    }
}

/// A [`SortKey`], or an expression, where a leading minus means descending for any type.
pub trait IntoSortKey {
    /// The key.
    fn into_sort_key(self) -> Result<SortKey>;
}

impl IntoSortKey for SortKey {
    fn into_sort_key(self) -> Result<SortKey> {
        Ok(self)
    }
}

impl<E: IntoExpr> IntoSortKey for E {
    fn into_sort_key(self) -> Result<SortKey> {
        let expr = self.into_expr()?;
        Ok(match &expr.kind {
            ExprKind::Unary(UnaryOp::Neg, inner) => SortKey { descending: true, ..SortKey::rising((**inner).clone()) },
            _ => SortKey::rising(expr),
        })
    }
}

/// Collects the keys that a caller gave.
pub fn sort_keys(keys: impl IntoIterator<Item = impl IntoSortKey>) -> Result<Vec<SortKey>> {
    keys.into_iter().map(IntoSortKey::into_sort_key).collect()
}

/// Refuses to order by text that looks like numbers, dates or times, in which `$9` would come after `$10`.
pub fn check_orderable(operation: &str, key: &Expr, fields: &Schema) -> Result<()> {
    fn among_members(data_type: &DataType) -> TextKind {
        match data_type {
            DataType::List(member) => among_members(member.data_type()),
            DataType::Struct(members) => members.iter().fold(TextKind::Plain, |all, member| {
                all.union(Provenance::of(member).text).union(among_members(member.data_type()))
            }),
            _ => TextKind::Plain,
        }
    }
    let bound = key.bind(fields)?;
    match bound.text_kind().clone().union(among_members(bound.data_type())) {
        TextKind::Lookalike { advice, .. } => {
            Err(cursorx_expr::Error::wrong_types(operation, [&DataType::Utf8]).at(key).with_hint(&*advice).into())
        }
        _ => Ok(()),
    }
}

/// Keys as a script would list them.
pub fn show_keys(keys: &[SortKey]) -> String {
    keys.iter().map(SortKey::to_string).collect::<Vec<_>>().join(", ")
}

/// Refuses a key that is a field's name in quotes, and so would be the same for every row.
pub fn check_not_quoted(key: &Expr, fields: &Schema) -> Result<()> {
    match &key.kind {
        ExprKind::Literal(Value::Text(name)) if fields.fields().find(name).is_some() => Err(Error::usage(format!(
            "the key {key} is a constant, the same for every row: for the field, write {} without double quotes",
            cursorx_expr::col(name)
        ))),
        _ => Ok(()),
    }
}

/// The types under which the resolved keys of several inputs, each with its fields, compare exactly.
pub fn comparable_keys(inputs: &[(&[SortKey], &Schema)]) -> Result<Vec<KeyType>> {
    let Some((first, _)) = inputs.first() else { return Ok(Vec::new()) };
    if inputs.iter().any(|(keys, _)| keys.len() != first.len()) {
        return Err(Error::usage("every input needs the same number of keys"));
    }
    let key_type = |at: usize| {
        let found = inputs.iter().map(|(keys, fields)| Ok(types::logical(keys[at].expr.bind(fields)?.data_type())));
        let mut found = found.collect::<Result<Vec<_>>>()?;
        found.retain(|data_type| *data_type != DataType::Null);
        found.dedup();
        if found.len() > 1 && found.iter().all(types::is_number) {
            let scales =
                found.iter().map(|data_type| if let DataType::Decimal128(_, scale) = data_type { *scale } else { 0 });
            return Ok(KeyType::Number { scale: scales.max().unwrap_or(0) });
        }
        let widen = |common: DataType, next: &DataType| {
            types::common(&common, next)
                .ok_or_else(|| Error::wrong_types(&format!("matching on {}", first[at]), [&common, next]))
        };
        found.iter().try_fold(DataType::Null, widen).map(KeyType::Of)
    };
    (0..first.len()).map(key_type).collect()
}
