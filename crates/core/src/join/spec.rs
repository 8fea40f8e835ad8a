//! What a caller asks of a join to a dimension, in which each row has at most one match.

use cursorx_expr::{Expr, IntoExpr, IntoNamed, Named};

use crate::error::Result;
use crate::fields::{exprs, named};

/// What a lookup does with a row that matches nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Misses {
    /// Keeps it, with nulls for the dimension's values.
    #[default]
    Keep,
    /// Drops it: `@i` in scripts.
    Drop,
    /// Keeps such rows and no others, unchanged: `@d` in scripts.
    Only,
}

/// How rows are matched with a dimension, and what they take from it.
///
/// A null key matches nothing. Numbers match exactly across types. Two dimension rows with one key
/// are an error, unless the join only filters or [`first_match`](Self::first_match) is set.
#[derive(Clone, Debug)]
#[must_use]
pub struct Join {
    pub(super) keys: Vec<Expr>,
    pub(super) dimension_keys: Vec<Expr>,
    pub(super) taken: Taken,
    pub(super) misses: Misses,
    pub(super) first_match: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Taken {
    Fields(Vec<Named>),
    Record(String),
}

impl Join {
    /// Matches `keys` of each row with `dimension_keys`; if there are none, with the dimension's own key.
    pub fn on(
        keys: impl IntoIterator<Item = impl IntoExpr>,
        dimension_keys: impl IntoIterator<Item = impl IntoExpr>,
    ) -> Result<Self> {
        let (keys, dimension_keys) = (exprs(keys)?, exprs(dimension_keys)?);
        Ok(Self { keys, dimension_keys, taken: Taken::Fields(Vec::new()), misses: Misses::Keep, first_match: false })
    }

    /// The keys of the rows.
    pub fn keys(&self) -> &[Expr] {
        &self.keys
    }

    /// The same join on other keys of the rows.
    pub fn with_keys(self, keys: Vec<Expr>) -> Self {
        Self { keys, ..self }
    }

    /// Adds these fields, computed from the matching row.
    pub fn fields(self, fields: impl IntoIterator<Item = impl IntoNamed>) -> Result<Self> {
        Ok(Self { taken: Taken::Fields(named(fields)?), ..self })
    }

    /// Puts the whole matching row into `field`, which is replaced or added. Only members that are read are gathered.
    pub fn record(self, field: impl Into<String>) -> Self {
        Self { taken: Taken::Record(field.into()), ..self }
    }

    /// Says what becomes of rows that match nothing.
    pub fn misses(self, misses: Misses) -> Self {
        Self { misses, ..self }
    }

    /// Lets the first of several dimension rows with one key be the match.
    pub fn first_match(self) -> Self {
        Self { first_match: true, ..self }
    }
}
