//! `A.(x)`: a column at a time where `x` only computes, and member by member where it may do more.

use std::sync::Arc;

use cursorx::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use cursorx::expr::{ExprKind, is_function};
use cursorx::{Context, Expr, Named, Table, Value, Verbs, col};

use crate::Session;
use crate::capture::Capture;
use crate::error::{Fault, Result};
use crate::evaluate::{deeper, with_children};
use crate::list::ListBuilder;
use crate::names::Scope;
use crate::object::Object;
use crate::rows::Rows;

/// The one field of the table that stands for a list of values.
pub(crate) const MEMBER: &str = "~";

impl Session {
    pub(crate) fn map(&mut self, subject: Object, body: &Expr) -> Result<Object> {
        let members: Box<dyn Iterator<Item = Object>> = match &subject {
            Object::Cursor(_) | Object::Channel(_) => {
                let rows = Rows::of(&subject, &self.context)?;
                let mut row = Capture::new(self, &rows);
                let value = row.field(&Named { expr: body.clone(), name: None })?;
                return row.attach(rows, |rows| rows.expand(value));
            }
            Object::Table(table) if self.is_columnar(body, &table.field_names()) => {
                return self.map_rows(table.get()?, body);
            }
            Object::Value(Value::Record(_)) => return self.visit(&subject, subject.clone(), 1, body),
            Object::Value(Value::Int(count)) => {
                if usize::try_from(*count).is_ok_and(|count| count > self.context.memory() / size_of::<Object>()) {
                    return Err(Fault::usage(format!("a list of {count} does not fit the memory budget: use `for`")));
                } else if self.is_columnar(body, &[]) {
                    let numbers = table_of_members(&self.context, Arc::new(Int64Array::from_iter_values(1..=*count)))?;
                    return self.map_rows(numbers, &with_member(body)?);
                }
                Box::new((1..=*count).map(Object::count))
            }
            _ => subject.members()?,
        };
        let mut values = ListBuilder::new(&self.context);
        for (member, position) in members.zip(1..) {
            values.push(self.visit(&subject, member, position, body)?)?;
        }
        values.finish()
    }

    fn map_rows(&mut self, table: Table, body: &Expr) -> Result<Object> {
        let body = Capture::of_fields(self, table.schema()).expr(body)?;
        Ok(Value::List(table.project([body.named(MEMBER)])?.column(MEMBER)?).into())
    }

    fn visit(&mut self, of: &Object, member: Object, position: i64, body: &Expr) -> Result<Object> {
        self.context.check_cancelled()?;
        let of = if let Object::Table(table) = of { Some(table.clone()) } else { None };
        self.within(Scope::Member { of, member, position }, |session| session.evaluate(body))
    }

    /// Whether `expr` reads only `fields` and values, and changes nothing. A list's members may differ in type.
    fn is_columnar(&self, expr: &Expr, fields: &[String]) -> bool {
        let is_value = |name| matches!(self.names.find(name), Ok(Some(Object::Value(_))));
        let is_plain = match &expr.kind {
            ExprKind::Name(name) => fields.contains(name) || is_value(name),
            ExprKind::Call(call) => is_function(&call.name),
            ExprKind::Assign(..) | ExprKind::Sequence(_) | ExprKind::List(_) => false,
            _ => true,
        };
        is_plain && deeper(|| expr.children().into_iter().all(|child| self.is_columnar(child, fields)))
    }
}

pub(crate) fn table_of_members(context: &Context, members: ArrayRef) -> Result<Table> {
    let batch = RecordBatch::try_from_iter_with_nullable([(MEMBER, members, true)])?;
    Ok(Table::from_values(context, batch)?)
}

/// `expr` with the field [`MEMBER`] in place of each `~` that is not that of an inner `A.(x)`.
pub(crate) fn with_member(expr: &Expr) -> Result<Expr> {
    match &expr.kind {
        ExprKind::Row => Ok(Expr { span: expr.span.clone(), ..col(MEMBER) }),
        ExprKind::Map(list, body) => {
            let list = deeper(|| with_member(list))?;
            Ok(Expr { kind: ExprKind::Map(list.into(), body.clone()), span: expr.span.clone() })
        }
        _ => with_children(expr, |child| deeper(|| with_member(child))),
    }
}
