//! `T.find(k)` and `T.select@1(K==x)` inside a verb, as a join that runs before it.

use cursorx::expr::{BinaryOp, ExprKind};
use cursorx::{Expr, Join, Table, Verbs, col};

use crate::capture::Capture;
use crate::error::{Fault, Result};
use crate::evaluate::deeper;
use crate::object::Object;

/// The two sides of the equalities that a match must meet.
#[derive(Default)]
struct Keys {
    ours: Vec<Expr>,
    theirs: Vec<Expr>,
}

impl Capture<'_> {
    /// The hidden field that will hold the record that `link` finds in `table`, if it is a lookup.
    pub(crate) fn lookup(&mut self, table: &Object, link: &Expr) -> Result<Option<Expr>> {
        let ExprKind::Call(call) = &link.kind else { return Ok(None) };
        let (mut table, mut keys) = (table.to_table(&self.session.context)?, Keys::default());
        match (&*call.name, &*call.options, call.args.plain().as_deref()) {
            ("find", "", Some(values)) => keys.ours = self.exprs(values.iter().copied())?,
            ("select", "1", Some([condition])) => {
                for term in terms(condition) {
                    let Some(rest) = self.add_term(table, term, &mut keys)? else { return Ok(None) };
                    table = rest;
                }
            }
            _ => return Ok(None),
        }
        let ours = keys.ours.iter().map(|key| without_locals(key, &self.locals)).collect::<Result<Vec<_>>>()?;
        let misplaced = || Fault::usage("a table cannot be looked up here: derive the value in a step of its own");
        let lookups = self.lookups.as_mut().ok_or_else(|| misplaced().at(link))?;
        let field = format!("\0lookup {}", lookups.len() + 1);
        lookups.push((field.clone(), table, Join::on(ours, keys.theirs)?.record(&field).first_match()));
        Ok(Some(Expr { span: link.span.clone(), ..col(field) }))
    }

    /// An equality between the table and the row is a key. A term on the table alone leaves fewer of its rows.
    fn add_term(&mut self, table: Table, term: &Expr, keys: &mut Keys) -> Result<Option<Table>> {
        if let Some(filter) = self.on_table_alone(&table, term)? {
            return Ok(Some(table.select(filter)?));
        }
        let ExprKind::Binary(BinaryOp::Eq, left, right) = &term.kind else { return Ok(None) };
        for (theirs, ours) in [(left, right), (right, left)] {
            let reads_table = table.schema().fields().iter().any(|field| ours.needs().contains(field.name()));
            if !reads_table && let Some(theirs) = self.on_table_alone(&table, theirs)? {
                keys.ours.push(self.expr(ours)?);
                keys.theirs.push(theirs);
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
    matches!(&expr.kind, ExprKind::Call(call) if call.name == "rand")
        || deeper(|| expr.children().into_iter().any(is_random))
}
