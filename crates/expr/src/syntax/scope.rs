//! Rewriting with an eye on the names that hide the row's fields.

use super::{Expr, ExprKind};
use crate::stack::deeper;

/// What surrounds a node.
#[derive(Default)]
pub struct Scope {
    /// The assignments of `(a=x, y)` that come before it, rewritten already.
    assignments: Vec<Expr>,
    /// Whether it is in the body of `A.(x)`, where `~`, `#` and any name may be the member's.
    pub is_in_map: bool,
}

impl Scope {
    /// Whether `expr` reads a local name.
    pub fn is_read_by(&self, expr: &Expr) -> bool {
        let is_read = |step: &Expr| matches!(&step.kind, ExprKind::Assign(name, _) if mentions(expr, name));
        self.assignments.iter().any(is_read)
    }

    /// `expr` with the assignments in front if it needs them, so that it means the same anywhere.
    pub fn close(&self, expr: &Expr) -> Expr {
        match self.is_read_by(expr) {
            true => ExprKind::Sequence(self.assignments.iter().chain([expr]).cloned().collect()).into(),
            false => expr.clone(),
        }
    }
}

fn mentions(expr: &Expr, name: &str) -> bool {
    let is_it = match &expr.kind {
        ExprKind::Name(own) => own == name,
        ExprKind::Call(call) => call.receiver.is_none() && call.name == name && !crate::is_function(name),
        _ => false,
    };
    is_it || deeper(|| expr.children().into_iter().any(|child| mentions(child, name)))
}

impl Expr {
    /// As [`rewrite`](Self::rewrite), with each node's scope.
    pub fn rewrite_in_scope<E>(
        &self,
        replace: &mut impl FnMut(&Expr, &Scope) -> Result<Option<Expr>, E>,
    ) -> Result<Expr, E> {
        walk(self, &mut Scope::default(), replace)
    }
}

fn walk<E>(
    expr: &Expr,
    scope: &mut Scope,
    replace: &mut impl FnMut(&Expr, &Scope) -> Result<Option<Expr>, E>,
) -> Result<Expr, E> {
    expr.rewrite(&mut |node| {
        if let Some(replacement) = replace(node, scope)? {
            return Ok(Some(replacement));
        }
        let kind = match &node.kind {
            ExprKind::Sequence(steps) => {
                let (outer, mut rewritten) = (scope.assignments.len(), Vec::new());
                for step in steps {
                    let step = walk(step, scope, replace)?;
                    scope.assignments.extend(matches!(step.kind, ExprKind::Assign(..)).then(|| step.clone()));
                    rewritten.push(step);
                }
                scope.assignments.truncate(outer);
                ExprKind::Sequence(rewritten)
            }
            ExprKind::Map(list, body) => {
                let (list, outer) = (walk(list, scope, replace)?, std::mem::replace(&mut scope.is_in_map, true));
                let body = walk(body, scope, replace)?;
                scope.is_in_map = outer;
                ExprKind::Map(list.into(), body.into())
            }
            _ => return Ok(None),
        };
        Ok(Some(kind.into()))
    })
}
