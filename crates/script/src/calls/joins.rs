//! Lookups in tables and files, and the merge join.

use cursorx::arrow::datatypes::Schema;
use cursorx::{Cursor, ExternalVerbs, Join, JoinInput, JoinKind, Misses, Strategy, Table, Verbs, col};

use super::arguments::Item;
use super::{Arguments, Method, method, verbs};
use crate::Session;
use crate::capture::Capture;
use crate::error::{Fault, Result};
use crate::object::Object;
use crate::rows::Rows;

pub(super) const METHODS: &[Method<Rows>] = &[
    method("switch(F,T:K;…)", "id", switch),
    method("join(C:…,T:K:…,x:F,…;…)", "id", join),
    method("joinx(C:…,f:K:…,x:F,…;…;n)", "iduqm", foreign_join),
];

/// One section of a join's arguments: `C:…,T:K:…,x:F,…`.
struct Clause<'a> {
    args: Arguments<'a>,
    keys: Vec<&'a cursorx::Expr>,
    dimension: &'a cursorx::Expr,
    dimension_keys: Vec<&'a cursorx::Expr>,
    fields: &'a [Item],
}

impl<'a> Clause<'a> {
    fn all(args: Arguments<'a>, sections: &'a [Vec<Item>]) -> Result<Vec<Self>> {
        let clause = |items: &'a Vec<Item>| {
            let [keys, dimension, fields @ ..] = &items[..] else { return Err(args.wrong()) };
            let mut dimension_keys = args.places(dimension)?;
            Ok(Self { args, keys: args.places(keys)?, dimension: dimension_keys.remove(0), dimension_keys, fields })
        };
        if sections.is_empty() { Err(args.wrong()) } else { sections.iter().map(clause).collect() }
    }

    fn table(&self, session: &mut Session) -> Result<Table> {
        session.evaluate(self.dimension)?.to_table(&session.context).map_err(|fault| fault.at(self.dimension))
    }

    fn cursor(&self, session: &mut Session) -> Result<Cursor> {
        match session.evaluate(self.dimension)? {
            Object::File(file) => Ok(file.open(&session.context).cursor()?),
            other => other.to_cursor(&session.context).map_err(|fault| fault.at(self.dimension)),
        }
    }

    fn join(&self, keys: Vec<cursorx::Expr>, dimension: &Schema, session: &mut Session) -> Result<Join> {
        let mut matched = Capture::of_fields(session, dimension);
        let join = Join::on(keys, matched.keys(self.dimension_keys.iter().copied())?)?;
        let misses = self.args.choice(&[('i', Misses::Drop), ('d', Misses::Only)])?;
        if self.args.has('d') && !self.fields.is_empty() {
            return Err(Fault::usage("@d keeps the rows that match nothing, so there are no fields to add"));
        }
        Ok(join.fields(matched.fields(self.args.fields_of(self.fields)?)?)?.misses(misses))
    }

    /// Attaches the clause to `rows` by way of `verb`.
    fn attach(
        &self,
        rows: Rows,
        dimension: &Schema,
        session: &mut Session,
        verb: impl FnOnce(Rows, Join) -> cursorx::Result<Rows>,
    ) -> Result<Rows> {
        let mut row = Capture::new(session, &rows);
        let keys = row.keys(self.keys.iter().copied())?;
        let join = self.join(keys, dimension, row.session)?;
        row.attach_rows(rows, |rows| verb(rows, join))
    }
}

pub(super) fn switch(mut rows: Rows, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    for clause in Clause::all(args, &args.args.0)? {
        let (&[field], []) = (&clause.keys[..], clause.fields) else { return Err(args.wrong()) };
        let field = verbs::existing(&rows, field, args)?;
        let table = clause.table(session)?;
        rows = rows.join(&table, clause.join(vec![col(&field)], table.schema(), session)?.record(field))?;
    }
    Ok(rows.into())
}

fn join(mut rows: Rows, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    for clause in Clause::all(args, &args.args.0)? {
        let table = clause.table(session)?;
        rows = clause.attach(rows, table.schema(), session, |rows, join| rows.join(&table, join))?;
    }
    Ok(rows.into())
}

fn foreign_join(rows: Rows, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let strategy = args.choice(&[('u', Strategy::AnyOrder), ('q', Strategy::FewRows), ('m', Strategy::BothOrdered)])?;
    let sections = match &args.args.0[..] {
        [clauses @ .., buffer_rows] if buffer_rows.len() <= 1 => {
            args.check_hint(clauses.len(), session)?;
            clauses
        }
        clauses => clauses,
    };
    let mut rows = rows.detach()?;
    for clause in Clause::all(args, sections)? {
        let dimension = clause.cursor(session)?;
        let fields = dimension.schema().clone();
        rows = clause.attach(rows, &fields, session, |rows, join| rows.joinx(dimension, join, strategy))?;
    }
    // A channel must keep the rows until its result is asked for.
    Ok(if matches!(rows, Rows::Channel(_)) { rows.spool()? } else { rows }.into())
}

pub(super) fn merge_join((): (), args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let kind = args.choice(&[('1', JoinKind::Left), ('f', JoinKind::Full)])?;
    let mut inputs = Vec::new();
    for section in &args.args.0 {
        let (input, keys) = section.split_at_checked(1).ok_or_else(|| args.wrong())?;
        let input = args.fields_of(input)?.remove(0);
        let rows = session.evaluate(&input.expr)?;
        let cursor = rows.to_cursor(&session.context).map_err(|fault| fault.at(&input.expr))?;
        let keys = keys.iter().map(|key| args.single(key)).collect::<Result<Vec<_>>>()?;
        let keys = match &rows {
            Object::Table(table) if keys.is_empty() => table.get()?.keys().iter().map(col).collect(),
            _ => Capture::of_fields(session, cursor.schema()).keys(keys)?,
        };
        inputs.push(JoinInput::new(cursor, input.name(), keys)?);
    }
    Ok(session.share(cursorx::joinx(kind, inputs)?))
}
