//! Which operands of `&&`, `||`, `if` and `ifn` in a verb no row can reach, once the cells have been captured.
//!
//! A call on a cell runs when the verb is attached. In `n>0 && v==A1(n)` it fails if n is 0, which must not matter.

use cursorx::expr::{BinaryOp, ExprKind, FunctionKind, function_kind};
use cursorx::{Expr, Value, lit};

use crate::calls::{Role, role};
use crate::error::Result;
use crate::evaluate::{compute, deeper};
use crate::memory::STEP;

/// Follows the operands of one expression, from left to right.
pub(crate) struct Branches {
    form: Option<Form>,
    /// The value of each operand so far, if it is a constant.
    before: Vec<Option<Value>>,
}

#[derive(Clone, Copy)]
enum Form {
    /// Conditions and values in turn, and then perhaps a default. `a && b` is `if(a,b)` as to what is reached.
    Conditional,
    Or,
    Fallback,
}

impl Branches {
    pub fn of(expr: &Expr) -> Self {
        let form = match &expr.kind {
            ExprKind::Binary(BinaryOp::And, ..) => Some(Form::Conditional),
            ExprKind::Binary(BinaryOp::Or, ..) => Some(Form::Or),
            ExprKind::Call(call) if role(call) == Some(Role::Conditional) => Some(Form::Conditional),
            ExprKind::Call(call) if role(call) == Some(Role::Fallback) => Some(Form::Fallback),
            _ => None,
        };
        Self { form, before: Vec::new() }
    }

    /// The next operand, or null in place of its error if no row reaches it.
    pub fn next(&mut self, operand: Result<Expr>) -> Result<Expr> {
        let Some(form) = self.form else { return operand };
        let operand = operand.or_else(|fault| if self.skips_next(form) { Ok(lit(Value::Null)) } else { Err(fault) })?;
        self.before.push(constant(&operand));
        Ok(operand)
    }

    fn skips_next(&self, form: Form) -> bool {
        let truth = |operand: &Option<Value>| operand.as_ref().map(Value::is_true);
        match form {
            Form::Or => self.before.iter().any(|left| truth(left) == Some(true)),
            Form::Fallback => self.before.iter().flatten().any(|value| !value.is_null() && value.as_str() != Some("")),
            Form::Conditional => self.before.chunks(2).any(|arm| match arm {
                [earlier, _] => truth(earlier) == Some(true),
                own => truth(&own[0]) == Some(false),
            }),
        }
    }
}

fn constant(expr: &Expr) -> Option<Value> {
    is_constant(expr).then(|| compute(expr, STEP).ok())?
}

fn is_constant(expr: &Expr) -> bool {
    let is_pure = match &expr.kind {
        ExprKind::Literal(_) | ExprKind::Unary(..) | ExprKind::Binary(..) | ExprKind::List(_) => true,
        ExprKind::Call(call) => function_kind(&call.name) == Some(FunctionKind::Scalar),
        _ => false,
    };
    is_pure && deeper(|| expr.children().into_iter().all(is_constant))
}
