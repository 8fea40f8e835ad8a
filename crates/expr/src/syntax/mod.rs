//! Expressions as trees: how they are parsed, built, printed and inspected.

mod args;
mod builder;
mod display;
mod lexer;
mod named;
mod needs;
mod parser;
mod scope;
mod span;
mod tree;

pub use args::{Args, Call};
pub use builder::{call, col, count_rows, lit, top_rows};
pub use named::{IntoExpr, IntoNamed, Named};
pub use needs::Needs;
pub use parser::{MAX_HEIGHT, MAX_NESTING};
pub use scope::Scope;
pub use span::Span;
pub(crate) use tree::field_at;
pub use tree::{BinaryOp, Expr, ExprKind, UnaryOp};
