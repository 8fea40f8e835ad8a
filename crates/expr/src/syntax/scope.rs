//! Rewriting with an eye on the names that hide the row's fields.

use std::convert::Infallible;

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

fn assigns(step: &Expr, name: &str) -> bool {
    matches!(&step.kind, ExprKind::Assign(own, _) if own == name)
}

/// The `a` of `a`, or of `a(i)` where that is a list's member.
fn name_read_by(expr: &Expr) -> Option<&str> {
    match &expr.kind {
        ExprKind::Name(name) => Some(name),
        ExprKind::Call(call) if call.receiver.is_none() && !crate::is_function(&call.name) => Some(&call.name),
        _ => None,
    }
}

fn mentions(expr: &Expr, name: &str) -> bool {
    name_read_by(expr) == Some(name) || deeper(|| expr.children().into_iter().any(|child| mentions(child, name)))
}

impl Expr {
    /// As [`rewrite`](Self::rewrite), with each node's scope.
    pub fn rewrite_in_scope<E>(
        &self,
        replace: &mut impl FnMut(&Expr, &Scope) -> Result<Option<Expr>, E>,
    ) -> Result<Expr, E> {
        walk(self, &mut Scope::default(), replace)
    }

    /// A copy in which each name for which `value_of` gives an expression stands for that expression.
    ///
    /// A local, or a member's field in `A.(x)`, still hides such a name, and hides nothing in the expression that
    /// takes its place. Those expressions must not read the names that are replaced.
    pub fn substitute(&self, mut value_of: impl FnMut(&str) -> Option<Expr>) -> Expr {
        let mut assignments: Vec<Expr> = Vec::new();
        let Ok(inlined) = self.rewrite_in_scope(&mut |node, scope| {
            let is_local = |name: &str| scope.assignments.iter().any(|step| assigns(step, name));
            let found =
                name_read_by(node).filter(|name| !is_local(name)).and_then(|name| Some((name, value_of(name)?)));
            let Some((name, value)) = found else { return Ok::<_, Infallible>(None) };
            if matches!(node.kind, ExprKind::Name(_)) && scope.assignments.is_empty() && !scope.is_in_map {
                return Ok(Some(value));
            }
            // Here other names may be hidden, so the value is computed outside, as a local of the whole expression.
            if !assignments.iter().any(|step| assigns(step, name)) {
                assignments.push(ExprKind::Assign(name.into(), value.into()).into());
            }
            Ok(None)
        });
        Scope { assignments, is_in_map: false }.close(&inlined)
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
                let outer = scope.assignments.len();
                let mut rewritten = Vec::new();
                for step in steps {
                    let step = walk(step, scope, replace)?;
                    scope.assignments.extend(matches!(step.kind, ExprKind::Assign(..)).then(|| step.clone()));
                    rewritten.push(step);
                }
                scope.assignments.truncate(outer);
                ExprKind::Sequence(rewritten)
            }
            ExprKind::Map(list, body) => {
                let list = walk(list, scope, replace)?;
                let outer = std::mem::replace(&mut scope.is_in_map, true);
                let body = walk(body, scope, replace)?;
                scope.is_in_map = outer;
                ExprKind::Map(list.into(), body.into())
            }
            _ => return Ok(None),
        };
        Ok(Some(kind.into()))
    })
}
