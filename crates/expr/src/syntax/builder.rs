//! Builds in Rust the same trees that the parser gives.

use std::ops;

use super::{Args, BinaryOp, Call, Expr, ExprKind, Named, UnaryOp};
use crate::Value;

/// The field `name`, taken as it is and not parsed.
pub fn col(name: impl Into<String>) -> Expr {
    ExprKind::Name(name.into()).into()
}

/// A constant.
pub fn lit(value: impl Into<Value>) -> Expr {
    ExprKind::Literal(value.into()).into()
}

/// A call of any function. The name may carry options, as in `"month@y"`.
pub fn call(name: impl AsRef<str>, args: impl IntoIterator<Item = Expr>) -> Expr {
    call_with(None, name.as_ref(), args.into_iter().collect())
}

/// The aggregate `count(1)`: the number of rows.
pub fn count_rows() -> Expr {
    lit(1).count()
}

/// The aggregate `top(n;keys)`: the `n` rows with the smallest keys, or for a negative `n` the largest.
pub fn top_rows(n: i64, keys: impl IntoIterator<Item = Expr>) -> Expr {
    let keys = keys.into_iter().map(|key| vec![Some(key)]).collect();
    call_with(None, "top", Args(vec![vec![vec![Some(lit(n))]], keys]))
}

fn call_with(receiver: Option<Expr>, name: &str, args: Args) -> Expr {
    let (name, options) = name.split_once('@').unwrap_or((name, ""));
    ExprKind::Call(Call { receiver: receiver.map(Box::new), name: name.into(), options: options.into(), args }).into()
}

macro_rules! binary_methods {
    ($($(#[$doc:meta])* $method:ident => $op:ident,)*) => {$(
        $(#[$doc])*
        pub fn $method(self, other: impl Into<Expr>) -> Expr {
            self.binary(BinaryOp::$op, other)
        }
    )*};
}

macro_rules! function_methods {
    ($($(#[$doc:meta])* $function:ident($($argument:ident),*),)*) => {$(
        $(#[$doc])*
        pub fn $function(self $(, $argument: impl Into<Expr>)*) -> Expr {
            call(stringify!($function), [self $(, $argument.into())*])
        }
    )*};
}

/// Where these methods take `impl Into<Expr>`, numbers, booleans, dates and text are literals.
impl Expr {
    /// `self op other`.
    pub fn binary(self, op: BinaryOp, other: impl Into<Expr>) -> Expr {
        ExprKind::Binary(op, self.into(), other.into().into()).into()
    }

    binary_methods! {
        /// `self > other`; false if either is null.
        gt => Gt,
        /// `self >= other`; false if either is null.
        ge => Ge,
        /// `self < other`; false if either is null.
        lt => Lt,
        /// `self <= other`; false if either is null.
        le => Le,
        /// `self == other`; null equals null.
        equals => Eq,
        /// `self != other`; null equals null.
        not_equals => Ne,
        /// `self && other`.
        and => And,
        /// `self || other`.
        or => Or,
        /// `self \ other`: integer division.
        int_div => IntDiv,
    }

    function_methods! {
        /// Whether the text matches `pattern`, in which `*` is any run of characters and `?` any one.
        like(pattern),
        /// `self`, or `fallback` where it is null.
        ifn(fallback),
        /// The number rounded to `places`, halves away from zero.
        round(places),
        /// The absolute value.
        abs(),
        /// The year of a date.
        year(),
        /// The month of a date, from 1.
        month(),
        /// The day of the month, from 1.
        day(),
        /// The hour of a datetime or time.
        hour(),
        /// The minute of a datetime or time.
        minute(),
        /// The second of a datetime or time.
        second(),
        /// The number of characters of a text, or of members of a list.
        len(),
        /// The text in upper case.
        upper(),
        /// The text in lower case.
        lower(),
        /// The text without white space at its ends.
        trim(),
        /// The first `n` characters.
        left(n),
        /// The last `n` characters.
        right(n),
        /// The text with each `from` replaced by `to`.
        replace(from, to),
        /// The aggregate: the sum.
        sum(),
        /// The aggregate: how many values are neither null nor false.
        count(),
        /// The aggregate: the mean.
        avg(),
        /// The aggregate: the least value.
        min(),
        /// The aggregate: the greatest value.
        max(),
        /// The aggregate: how many distinct values there are.
        icount(),
        /// The aggregate: the median.
        median(),
        /// The aggregate: the standard deviation of a sample, which is null for one value.
        stdev(),
        /// The aggregate: the variance of a sample, which is null for one value.
        variance(),
        /// The aggregate: Pearson's correlation over the rows where neither is null. It is null if either is constant.
        corr(other),
        /// The aggregate: the first value.
        first(),
        /// The aggregate: the last value.
        last(),
        /// The aggregate: the row with the greatest value.
        maxp(),
        /// The aggregate: the row with the least value.
        minp(),
    }

    /// The aggregate `stdev@p`: the standard deviation of a whole population.
    pub fn population_stdev(self) -> Expr {
        call("stdev@p", [self])
    }

    /// The aggregate `variance@p`: the variance of a whole population.
    pub fn population_variance(self) -> Expr {
        call("variance@p", [self])
    }

    /// The aggregate: a list of the `n` smallest values, or for a negative `n` the largest.
    pub fn top(self, n: i64) -> Expr {
        call("top", [lit(n), self])
    }

    /// `self == null`.
    pub fn is_null(self) -> Expr {
        self.equals(Value::Null)
    }

    /// `self != null`.
    pub fn is_not_null(self) -> Expr {
        self.not_equals(Value::Null)
    }

    /// `self.name`: a member of a record.
    pub fn member(self, name: impl Into<String>) -> Expr {
        ExprKind::Member(self.into(), name.into()).into()
    }

    /// `self[rows]`: the value that many rows later, or earlier if negative.
    pub fn offset(self, rows: i64) -> Expr {
        ExprKind::Offset(self.into(), lit(rows).into()).into()
    }

    /// `between(self, low:high)`, both ends included.
    pub fn between(self, low: impl Into<Expr>, high: impl Into<Expr>) -> Expr {
        call_with(None, "between", Args(vec![vec![vec![Some(self)], vec![Some(low.into()), Some(high.into())]]]))
    }

    /// `[members].contain(self)`.
    pub fn is_in(self, members: impl IntoIterator<Item = impl Into<Expr>>) -> Expr {
        let list = ExprKind::List(members.into_iter().map(Into::into).collect());
        call_with(Some(list.into()), "contain", Args::from_iter([self]))
    }

    /// `self.split(separator)`: the list of the text's parts.
    pub fn split(self, separator: impl Into<Expr>) -> Expr {
        call_with(Some(self), "split", Args::from_iter([separator.into()]))
    }

    /// `-self`, which as a sort key is descending for any type.
    pub fn desc(self) -> Expr {
        -self
    }

    /// `self:name`.
    pub fn named(self, name: impl Into<String>) -> Named {
        Named { expr: self, name: Some(name.into()) }
    }
}

impl From<Value> for Expr {
    fn from(value: Value) -> Self {
        lit(value)
    }
}

macro_rules! arithmetic_operators {
    ($($op:ident::$method:ident),*) => {$(
        impl<T: Into<Expr>> ops::$op<T> for Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                self.binary(BinaryOp::$op, other)
            }
        }
    )*};
}

arithmetic_operators!(Add::add, Sub::sub, Mul::mul, Div::div, Rem::rem);

impl ops::Neg for Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        ExprKind::Unary(UnaryOp::Neg, self.into()).into()
    }
}

impl ops::Not for Expr {
    type Output = Expr;

    fn not(self) -> Expr {
        ExprKind::Unary(UnaryOp::Not, self.into()).into()
    }
}
