//! The aggregates, by name.

use arrow::datatypes::{DataType, Schema};
use cursorx_expr::{Call, Expr, ExprKind, col, lit};

/// A function that folds a group's rows into one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Function {
    Sum,
    Count,
    Avg,
    Min,
    Max,
    Icount,
    Median,
    First,
    Last,
    Top,
    Maxp,
    Minp,
    Stdev,
    Variance,
    Corr,
}

const NAMES: [(&str, Function); 15] = [
    ("sum", Function::Sum),
    ("count", Function::Count),
    ("avg", Function::Avg),
    ("min", Function::Min),
    ("max", Function::Max),
    ("icount", Function::Icount),
    ("median", Function::Median),
    ("first", Function::First),
    ("last", Function::Last),
    ("top", Function::Top),
    ("maxp", Function::Maxp),
    ("minp", Function::Minp),
    ("stdev", Function::Stdev),
    ("variance", Function::Variance),
    ("corr", Function::Corr),
];

/// A call of an aggregate.
#[derive(Clone, Copy)]
pub(super) struct Aggregate<'a> {
    pub function: Function,
    pub call: &'a Call,
}

impl<'a> Aggregate<'a> {
    /// The argument some of whose values are its result, if there is one.
    pub fn picks_from(self) -> Option<&'a Expr> {
        match (self.function, &self.section(0)[..]) {
            (Function::First | Function::Last | Function::Min | Function::Max | Function::Median, &[value])
            | (Function::Top, &[_, value]) => Some(value),
            _ => None,
        }
    }

    /// `expr`, if it is one.
    pub fn of(expr: &'a Expr) -> Option<Self> {
        let ExprKind::Call(call) = &expr.kind else { return None };
        let (_, function) = NAMES.into_iter().find(|(name, _)| *name == call.name)?;
        let is_scalar = matches!(function, Function::Min | Function::Max) && call.args.0.iter().flatten().count() > 1;
        (call.receiver.is_none() && !is_scalar).then_some(Self { function, call })
    }

    /// Whether `expr` holds one that is `such`.
    pub fn any_in(expr: &Expr, such: &impl Fn(Aggregate<'_>) -> bool) -> bool {
        Aggregate::of(expr).map_or_else(|| expr.children().into_iter().any(|child| Self::any_in(child, such)), such)
    }

    /// Its arguments before the first `;`, or in a later section.
    pub fn section(self, at: usize) -> Vec<&'a Expr> {
        self.call.args.0.get(at).into_iter().flatten().flatten().flatten().collect()
    }

    /// Whether it is `count(~)`, `count(1)` or `count()`, which read no field.
    pub fn counts_rows(self) -> bool {
        self.function == Function::Count
            && self.call.args.exprs().all(|arg| arg.kind == ExprKind::Row || *arg == lit(1))
    }

    /// The field that it counts, if it is a `count` that depends on nothing but where that field is null.
    pub fn counted_field(self, fields: &Schema) -> Option<&str> {
        let (Function::Count, [value]) = (self.function, &self.call.args.exprs().collect::<Vec<_>>()[..]) else {
            return None;
        };
        let field = fields.fields().iter().find(|field| **value == col(field.name()))?;
        (!matches!(field.data_type(), DataType::Boolean | DataType::Null)).then(|| field.name().as_str())
    }

    /// Whether it needs every value of its group, not just a small state.
    pub fn is_holistic(self) -> bool {
        matches!(self.function, Function::Icount | Function::Median)
    }

    /// Whether its value is made of whole rows.
    pub fn keeps_rows(self) -> bool {
        match self.function {
            Function::Maxp | Function::Minp => true,
            Function::Top => self.call.args.0.len() > 1,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_language_knows_the_same_names() {
        let mut known = cursorx_expr::AGGREGATES.clone();
        known.retain(|known| super::NAMES.iter().all(|(name, _)| name != known));
        assert_eq!((known.len(), super::NAMES.len()), (0, cursorx_expr::AGGREGATES.len()));
    }
}
