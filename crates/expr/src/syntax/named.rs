//! What a verb accepts where it wants an expression, with or without a name for the result.

use super::{Args, Expr, ExprKind};
use crate::{Error, Result, Value};

/// An [`Expr`], or text to parse as one.
pub trait IntoExpr {
    /// The expression, or the syntax error in the text.
    fn into_expr(self) -> Result<Expr>;
}

/// A [`Named`], an [`Expr`], or text of the form `x:F` or `x`.
pub trait IntoNamed {
    /// The expression and its name, or the syntax error in the text.
    fn into_named(self) -> Result<Named>;
}

/// An expression and the name of the field that it fills: `x:F`.
#[derive(Clone, Debug, PartialEq)]
pub struct Named {
    /// The value.
    pub expr: Expr,
    /// The name, if one was given.
    pub name: Option<String>,
}

impl Named {
    /// The name given, else [`Expr::default_name`].
    pub fn name(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.expr.default_name())
    }

    /// Reads an item of [`Args`] of the form `x` or `x:F`, where `F` is a name or text.
    pub fn from_item(item: &[Option<Expr>]) -> Option<Named> {
        match item {
            [Some(expr)] | [Some(expr), None] => Some(Named { expr: expr.clone(), name: None }),
            [Some(expr), Some(Expr { kind: ExprKind::Name(name) | ExprKind::Literal(Value::Text(name)), .. })] => {
                Some(expr.clone().named(name))
            }
            _ => None,
        }
    }
}

impl IntoExpr for Expr {
    fn into_expr(self) -> Result<Expr> {
        Ok(self)
    }
}

impl IntoExpr for &Expr {
    fn into_expr(self) -> Result<Expr> {
        Ok(self.clone())
    }
}

impl IntoNamed for Named {
    fn into_named(self) -> Result<Named> {
        Ok(self)
    }
}

impl IntoNamed for Expr {
    fn into_named(self) -> Result<Named> {
        Ok(Named { expr: self, name: None })
    }
}

impl IntoNamed for &Expr {
    fn into_named(self) -> Result<Named> {
        self.clone().into_named()
    }
}

fn parse_named(text: &str) -> Result<Named> {
    let args = Args::parse(text)?;
    let named = if let (1, [item]) = (args.0.len(), args.section(0)) { Named::from_item(item) } else { None };
    named.ok_or_else(|| Error::arguments(text, "one expression, as `x` or `x:Name`"))
}

macro_rules! by_parsing {
    ($($text:ty),*) => {$(
        impl IntoExpr for $text {
            fn into_expr(self) -> Result<Expr> {
                Expr::parse(&self)
            }
        }

        impl IntoNamed for $text {
            fn into_named(self) -> Result<Named> {
                parse_named(&self)
            }
        }
    )*};
}

by_parsing!(&str, String, &String);
