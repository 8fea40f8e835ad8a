//! `T.find(k)` and `T.select@1(K==x)` inside a verb, as a join that runs before it.

use cursorx::expr::{BinaryOp, ExprKind, FunctionKind, function_kind};
use cursorx::{Expr, Join, Table, Verbs, col};

use crate::calls::{Role, role};
use crate::capture::Capture;
use crate::error::{Fault, Result};
use crate::evaluate::deeper;
use crate::object::Object;

/// The two sides of the equalities that a match must meet.
#[derive(Default)]
struct Keys {
    /// On the rows of the verb.
    probe: Vec<Expr>,
    /// On the table.
    build: Vec<Expr>,
}

impl Capture<'_> {
    /// The hidden field that will hold the record that `link` finds in `table`, if it is a lookup.
    pub(crate) fn lookup(&mut self, table: &Object, link: &Expr) -> Result<Option<Expr>> {
        let ExprKind::Call(call) = &link.kind else { return Ok(None) };
        let mut table = table.to_table(&self.session.context)?;
        let mut keys = Keys::default();
        match (role(call), &*call.options, call.args.plain().as_deref()) {
            (Some(Role::KeyLookup), "", Some(values)) => keys.probe = self.exprs(values.iter().copied())?,
            (Some(Role::Filter), "1", Some([condition])) => {
                for term in terms(condition) {
                    let Some(rest) = self.add_term(table, term, &mut keys)? else { return Ok(None) };
                    table = rest;
                }
            }
            _ => return Ok(None),
        }
        let probe = keys.probe.iter().map(|key| without_locals(key, &self.locals)).collect::<Result<Vec<_>>>()?;
        let misplaced = || Fault::usage("a table cannot be looked up here: derive the value in a step of its own");
        let lookups = self.lookups.as_mut().ok_or_else(|| misplaced().at(link))?;
        let field = format!("\0lookup {}", lookups.len() + 1);
        lookups.push((field.clone(), table, Join::on(probe, keys.build)?.record(&field).first_match()));
        Ok(Some(Expr { span: link.span.clone(), ..col(field) }))
    }

    /// An equality between the table and the row is a key. A term on the table alone leaves fewer of its rows.
    fn add_term(&mut self, table: Table, term: &Expr, keys: &mut Keys) -> Result<Option<Table>> {
        if let Some(filter) = self.on_table_alone(&table, term)? {
            return Ok(Some(table.select(filter)?));
        }
        let ExprKind::Binary(BinaryOp::Eq, left, right) = &term.kind else { return Ok(None) };
        for (build, probe) in [(left, right), (right, left)] {
            let reads_table = table.schema().fields().iter().any(|field| probe.needs().contains(field.name()));
            if !reads_table && let Some(build) = self.on_table_alone(&table, build)? {
                keys.probe.push(self.expr(probe)?);
                keys.build.push(build);
                return Ok(Some(table));
            }
        }
        Ok(None)
    }

    fn on_table_alone(&mut self, table: &Table, expr: &Expr) -> Result<Option<Expr>> {
        match self.outside_rows(|session| Capture::of_fields(session, table.schema()).expr(expr)) {
            Err(fault) if fault.needs_row => Ok(None),
            captured => captured.map(Some),
        }
    }
}

/// The operands of `a && b && …`.
fn terms(condition: &Expr) -> Vec<&Expr> {
    match &condition.kind {
        ExprKind::Binary(BinaryOp::And, left, right) => deeper(|| [terms(left), terms(right)].concat()),
        _ => vec![condition],
    }
}

/// `key` in terms of the row as it was before the verb, which is what the join sees.
fn without_locals(key: &Expr, locals: &[(String, Expr)]) -> Result<Expr> {
    key.rewrite(&mut |node| match &node.kind {
        ExprKind::Name(name) if let Some(at) = locals.iter().rposition(|(local, _)| local == name) => {
            let value = without_locals(&locals[at].1, &locals[..at])?;
            if is_random(&value) {
                return Err(Fault::usage(format!("`{name}` is random: derive it in a step before the lookup")).at(node));
            }
            Ok(Some(value))
        }
        _ => Ok(None),
    })
}

fn is_random(expr: &Expr) -> bool {
    matches!(&expr.kind, ExprKind::Call(call) if function_kind(&call.name) == Some(FunctionKind::Random))
        || deeper(|| expr.children().into_iter().any(is_random))
}
