//! Lists of fields as callers give them, and what becomes of an order under new names.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use cursorx_expr::{Expr, ExprKind, IntoExpr, IntoNamed, Named, Provenance, TextKind, col, original, types};

use crate::error::Result;
use crate::order::SortKey;

/// Collects the expressions that a caller gave.
pub fn exprs(exprs: impl IntoIterator<Item = impl IntoExpr>) -> Result<Vec<Expr>> {
    Ok(exprs.into_iter().map(IntoExpr::into_expr).collect::<Result<_, _>>()?)
}

/// Collects the fields that a caller gave.
pub fn named(fields: impl IntoIterator<Item = impl IntoNamed>) -> Result<Vec<Named>> {
    Ok(fields.into_iter().map(IntoNamed::into_named).collect::<Result<_, _>>()?)
}

/// The name of `field`, and its value with positions such as `#2` turned into names.
pub fn resolve_named(field: &Named, fields: &Schema) -> Result<(String, Expr)> {
    let expr = field.expr.resolve(fields)?;
    let name = match (&field.name, &expr.kind) {
        (None, ExprKind::Name(name)) => name.clone(),
        _ => field.name(),
    };
    Ok((name, expr))
}

/// A new field called `name` that holds `value`. What is known of the values of `input` goes with them.
pub fn computed_field(name: &str, value: &Expr, input: &Schema) -> Result<FieldRef> {
    fn source(value: &Expr, input: &Schema) -> Option<FieldRef> {
        let (fields, name) = match &value.kind {
            ExprKind::Name(name) => (input.fields().clone(), name),
            ExprKind::Member(record, name) => match source(record, input)?.data_type() {
                DataType::Struct(members) => (members.clone(), name),
                _ => return None,
            },
            _ => return None,
        };
        fields.find(name).map(|(_, field)| field.clone())
    }
    Ok(match source(value, input) {
        Some(field) => Arc::new(field.as_ref().clone().with_name(name).with_nullable(true)),
        None => {
            let bound = value.bind(input)?;
            field_of_kind(name, types::logical(bound.data_type()), bound.text_kind())
        }
    })
}

/// A field whose text, if it holds any, is of this `kind`.
pub fn field_of_kind(name: impl Into<String>, data_type: DataType, kind: &TextKind) -> FieldRef {
    Arc::new(Provenance::from(kind.clone()).mark(Field::new(name, data_type, true)))
}

/// A field that holds some of the values of `source`, or lists of them.
pub(crate) fn picked_field(name: String, data_type: DataType, source: &Field) -> FieldRef {
    let field = Provenance::from(Provenance::of(source).text).mark(Field::new(name, data_type, true));
    Arc::new(if field.data_type() == source.data_type() { original::inherited(field, source) } else { field })
}

/// Fields as a script would list them.
pub fn show_named(fields: &[Named]) -> String {
    let show = |field: &Named| {
        field.name.as_ref().map_or_else(|| field.expr.to_string(), |name| format!("{}:{name}", field.expr))
    };
    fields.iter().map(show).collect::<Vec<_>>().join(", ")
}

/// As much of `order` as holds after each field has got its `new_name`, or is gone.
pub fn order_after(order: &[SortKey], new_name: impl Fn(&str) -> Option<String>) -> Vec<SortKey> {
    let renamed = |key: &SortKey| {
        let expr = key.expr.rewrite(&mut |node| match &node.kind {
            ExprKind::Name(name) => new_name(name).map(|name| Some(col(name))).ok_or(()),
            ExprKind::Row | ExprKind::Assign(..) | ExprKind::Map(..) => Err(()),
            _ => Ok(None),
        });
        Some(SortKey { expr: expr.ok()?, ..*key })
    };
    order.iter().map_while(renamed).collect()
}
