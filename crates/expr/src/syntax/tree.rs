//! The tree, and the walks that do not depend on types.

use std::fmt;

use arrow::datatypes::{Fields, Schema};

use super::{Args, Call, Span};
use crate::stack::deeper;
use crate::{Error, Result, Value};

/// An expression. Two are equal if their trees are, wherever they were written.
pub struct Expr {
    /// The form of the expression.
    pub kind: ExprKind,
    /// Where it was written, if it was parsed.
    pub span: Option<Span>,
}

/// The forms of an [`Expr`].
#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    /// `1`, `2.5`, `"text"`, `true`, `null`.
    Literal(Value),
    /// `a` or `'a b'`: a local, else a field.
    Name(String),
    /// `#2`: a field by its position, from 1.
    Position(usize),
    /// `#`: the row's number.
    RowNumber,
    /// `~`: the row as a record, or the member inside `A.(x)`.
    Row,
    /// `#K`: a name with a mark, such as the key of a new table.
    Marked(String),
    /// A lone `*` as an argument.
    Star,
    /// `[a,b]`, `[A1:A4]`.
    List(Args),
    /// `-x`, `!x`.
    Unary(UnaryOp, Box<Expr>),
    /// `x+y` and the like.
    Binary(BinaryOp, Box<Expr>, Box<Expr>),
    /// `a=x`; `a+=x` is parsed as `a=a+x`.
    Assign(String, Box<Expr>),
    /// `(a=x, y)`: the value of the last, which sees the locals assigned before it.
    Sequence(Vec<Expr>),
    /// `a.b`.
    Member(Box<Expr>, String),
    /// `x[-1]`: the value in a neighbouring row.
    Offset(Box<Expr>, Box<Expr>),
    /// `f(x)(1)`: a member of a list, from 1. `A(1)` is parsed as a call, and bound as an index if `A` is a list.
    Index(Box<Expr>, Box<Expr>),
    /// `A.(x)`: `x` for each member of `A`.
    Map(Box<Expr>, Box<Expr>),
    /// `f@o(x)`, `r.f@o(x)`.
    Call(Call),
}

/// An operator before its operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    /// `-`, which in a sort key means descending.
    Neg,
    /// `!`
    Not,
}

/// An operator between its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    /// `+`
    Add,
    /// `-`
    Sub,
    /// `*`
    Mul,
    /// `/`
    Div,
    /// `\`
    IntDiv,
    /// `%`
    Rem,
    /// `==`
    Eq,
    /// `!=`
    Ne,
    /// `<`
    Lt,
    /// `<=`
    Le,
    /// `>`
    Gt,
    /// `>=`
    Ge,
    /// `&&`
    And,
    /// `||`
    Or,
}

impl BinaryOp {
    pub(super) const ALL: [Self; 14] = {
        use BinaryOp::*;
        [Add, Sub, Mul, Div, IntDiv, Rem, Eq, Ne, Lt, Le, Gt, Ge, And, Or]
    };

    /// The operator as it is written.
    pub fn symbol(self) -> &'static str {
        ["+", "-", "*", "/", "\\", "%", "==", "!=", "<", "<=", ">", ">=", "&&", "||"][self as usize]
    }

    pub(super) fn precedence(self) -> u8 {
        match self {
            Self::Or => 1,
            Self::And => 2,
            Self::Eq | Self::Ne => 3,
            Self::Lt | Self::Le | Self::Gt | Self::Ge => 4,
            Self::Add | Self::Sub => 5,
            Self::Mul | Self::Div | Self::IntDiv | Self::Rem => 6,
        }
    }
}

/// Precedences around those of [`BinaryOp::precedence`]; a higher one binds more tightly.
pub(super) mod precedence {
    pub(crate) const ASSIGN: u8 = 0;
    pub(crate) const PREFIX: u8 = 7;
    pub(crate) const POSTFIX: u8 = 8;
}

impl Expr {
    /// The name of a field that holds this expression and was given none: `a` for `a`, `b` for `a.b`, else its text.
    pub fn default_name(&self) -> String {
        match (&self.kind, &self.span) {
            (ExprKind::Name(name) | ExprKind::Member(_, name), _) => name.clone(),
            (_, Some(span)) => span.text().into(),
            (_, None) => self.to_string(),
        }
    }

    /// The expressions directly inside this one, as they are written.
    pub fn children(&self) -> Vec<&Expr> {
        use ExprKind::*;
        match &self.kind {
            Literal(_) | Name(_) | Position(_) | RowNumber | Row | Marked(_) | Star => Vec::new(),
            Unary(_, x) | Assign(_, x) | Member(x, _) => vec![x],
            Binary(_, x, y) | Offset(x, y) | Index(x, y) | Map(x, y) => vec![x, y],
            Sequence(steps) => steps.iter().collect(),
            List(args) => args.exprs().collect(),
            Call(call) => call.receiver.as_deref().into_iter().chain(call.args.exprs()).collect(),
        }
    }

    /// A copy in which each node for which `replace` gives `Some` is replaced.
    ///
    /// The walk is top-down and does not enter a replacement. One without a span takes that of the node it replaces.
    pub fn rewrite<E>(&self, replace: &mut impl FnMut(&Expr) -> Result<Option<Expr>, E>) -> Result<Expr, E> {
        deeper(|| match replace(self)? {
            Some(Expr { kind, span }) => Ok(Expr { kind, span: span.or_else(|| self.span.clone()) }),
            None => self.map_children(&mut |child| child.rewrite(replace)),
        })
    }

    /// A copy that refers to fields by name alone: `#2` becomes the second field's name, and `~.F` becomes `F`.
    pub fn resolve(&self, fields: &Schema) -> Result<Expr> {
        self.rewrite(&mut |expr| {
            let kind = match &expr.kind {
                ExprKind::Position(position) => {
                    ExprKind::Name(field_at(fields.fields(), *position).map_err(|error| error.at(expr))?.into())
                }
                ExprKind::Member(row, name) if row.kind == ExprKind::Row => ExprKind::Name(name.clone()),
                // In the body, `~` and `#2` speak of the member.
                ExprKind::Map(list, body) => ExprKind::Map(list.resolve(fields)?.into(), body.clone()),
                _ => return Ok(None),
            };
            Ok(Some(kind.into()))
        })
    }

    fn map_children<E>(&self, map: &mut dyn FnMut(&Expr) -> Result<Expr, E>) -> Result<Expr, E> {
        use ExprKind::*;
        let kind = match &self.kind {
            Literal(_) | Name(_) | Position(_) | RowNumber | Row | Marked(_) | Star => self.kind.clone(),
            Unary(op, x) => Unary(*op, map(x)?.into()),
            Assign(name, x) => Assign(name.clone(), map(x)?.into()),
            Member(x, name) => Member(map(x)?.into(), name.clone()),
            Binary(op, x, y) => Binary(*op, map(x)?.into(), map(y)?.into()),
            Offset(x, y) => Offset(map(x)?.into(), map(y)?.into()),
            Index(x, y) => Index(map(x)?.into(), map(y)?.into()),
            Map(x, y) => Map(map(x)?.into(), map(y)?.into()),
            Sequence(steps) => Sequence(steps.iter().map(map).collect::<Result<_, E>>()?),
            List(args) => List(args.try_map(map)?),
            Call(call) => Call(super::Call {
                receiver: call.receiver.as_deref().map(&mut *map).transpose()?.map(Box::new),
                name: call.name.clone(),
                options: call.options.clone(),
                args: call.args.try_map(map)?,
            }),
        };
        Ok(Expr { kind, span: self.span.clone() })
    }
}

/// The name of the field that `#position` refers to.
pub(crate) fn field_at(fields: &Fields, position: usize) -> Result<&str> {
    let field = position.checked_sub(1).and_then(|index| fields.get(index));
    field.map(|field| field.name().as_str()).ok_or_else(|| {
        Error::unknown_field(&format!("#{position}"), [""; 0]).with_hint(format!("there are {} fields", fields.len()))
    })
}

impl From<ExprKind> for Expr {
    fn from(kind: ExprKind) -> Self {
        Self { kind, span: None }
    }
}

impl Clone for Expr {
    fn clone(&self) -> Self {
        deeper(|| Self { kind: self.kind.clone(), span: self.span.clone() })
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        deeper(|| self.kind == other.kind)
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        deeper(|| self.kind.fmt(f))
    }
}
