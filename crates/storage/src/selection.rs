//! The keys that a search of an ordered file looks for.

use cursorx_core::{Expr, Value, lit};

/// The keys that [`iselect`](crate::DataFile::iselect) looks for.
#[derive(Clone, Debug, PartialEq)]
pub enum Selection {
    /// Any of these, in any order.
    List(Vec<Value>),
    /// From the first to the second, both included. `None` leaves that end open.
    Range(Option<Value>, Option<Value>),
}

impl Selection {
    /// That `key` is selected.
    pub(crate) fn condition(&self, key: Expr) -> Expr {
        let end = |end: &Option<Value>| end.clone().filter(|value| !value.is_null()).map(lit);
        match self {
            Self::List(values) => key.is_in(values.iter().cloned().map(lit)),
            Self::Range(low, high) => match (end(low), end(high)) {
                (Some(low), Some(high)) => key.clone().ge(low).and(key.le(high)),
                (Some(low), None) => key.ge(low),
                (None, Some(high)) => key.le(high),
                (None, None) => lit(true),
            },
        }
    }
}
