//! One row for each member of a list, under `news` and `conj`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Schema};
use cursorx_expr::{Expr, ExprKind, Named, Needs, col, types};

use super::needs_of;
use crate::engine::{
    Demand, Input, Operator, Purpose, Shape, Verb, column_bytes, new_batch, nullable_field, schema_of,
};
use crate::{Error, Result};

/// The hidden field that holds the member.
pub(super) const MEMBER: &str = "\0member";
const POSITION: &str = "\0position";

const PURPOSE: Purpose = Purpose {
    what: "one batch of rows, repeated for each member of their lists",
    advice: "keep fewer of the parent's fields",
};

/// Gives the parent's fields, then the member and its position. A member's own fields hide the parent's.
pub(super) struct Unnest(pub Expr);

/// `field` with `~` and `#` meaning the member and its position.
pub(super) fn on_members(field: Named) -> Named {
    fn rewrite(expr: &Expr) -> Expr {
        let Ok(rewritten) = expr.rewrite(&mut |node| {
            Ok::<_, std::convert::Infallible>(match &node.kind {
                ExprKind::Row => Some(col(MEMBER)),
                ExprKind::RowNumber => Some(col(POSITION)),
                ExprKind::Map(list, body) => {
                    Some(Expr { kind: ExprKind::Map(Box::new(rewrite(list)), body.clone()), span: node.span.clone() })
                }
                _ => None,
            })
        });
        rewritten
    }
    rewrite(&field.expr).named(field.name())
}

enum From {
    Parent(usize),
    Member,
    MemberField(usize),
    Position,
}

impl Unnest {
    fn member_type(&self, input: &Schema) -> Result<DataType> {
        match self.0.resolve(input)?.bind(input)?.data_type() {
            DataType::List(member) => Ok(types::logical(member.data_type())),
            DataType::Null => Ok(DataType::Null),
            other => Err(Error::usage(format!(
                "news and conj need a list, but {} is of type {}",
                self.0,
                types::name(other)
            ))),
        }
    }

    fn columns(&self, input: &Shape, parents: &Schema) -> Result<Vec<(arrow::datatypes::FieldRef, From)>> {
        let member = self.member_type(&input.fields)?;
        let own = if let DataType::Struct(fields) = &member { fields.clone() } else { Default::default() };
        let parents = parents.fields().iter().enumerate().filter(|(_, field)| own.find(field.name()).is_none());
        let mut columns: Vec<_> = parents.map(|(at, field)| (field.clone(), From::Parent(at))).collect();
        columns.extend(
            own.iter()
                .enumerate()
                .map(|(at, field)| (nullable_field(field.name(), field.data_type().clone()), From::MemberField(at))),
        );
        columns.push((nullable_field(MEMBER, member), From::Member));
        columns.push((nullable_field(POSITION, DataType::Int64), From::Position));
        Ok(columns)
    }
}

impl Verb for Unnest {
    fn describe(&self) -> String {
        format!("unnest({})", self.0)
    }

    fn shape(&self, input: &Shape) -> Result<Shape> {
        Ok(Shape::unordered(schema_of(self.columns(input, &input.fields)?.into_iter().map(|(field, _)| field))))
    }

    fn reads(&self, input: &Shape) -> Needs {
        needs_of([&self.0], &input.fields)
    }

    fn demand(&self, input: &Shape, wanted: &Demand) -> Demand {
        let mut needs = self.reads(input);
        for (field, from) in self.columns(input, &input.fields).unwrap_or_default() {
            if let (From::Parent(_), Some(members)) = (from, wanted.needs.get(field.name())) {
                needs.add(field.name(), members.clone());
            }
        }
        wanted.of(needs)
    }

    fn open(&self, input: &Input<'_>, wanted: &Demand) -> Result<Operator> {
        let list = self.0.resolve(&input.shape.fields)?.bind(&input.schema)?;
        let mut columns = self.columns(input.shape, &input.schema)?;
        columns.retain(|(field, _)| wanted.needs.contains(field.name()));
        let (schema, context) = (schema_of(columns.iter().map(|(field, _)| field.clone())), input.context.clone());
        Ok(Operator::Stage(
            schema.clone(),
            Box::new(move |batch: RecordBatch| {
                let lists = types::plain(&list.evaluate(&batch)?)?;
                let Some(lists) = lists.as_list_opt::<i32>() else { return Ok(RecordBatch::new_empty(schema.clone())) };
                let (mut parents, mut members, mut positions) = (Vec::new(), Vec::new(), Vec::new());
                for (row, bounds) in
                    lists.value_offsets().windows(2).enumerate().filter(|(row, _)| lists.is_valid(*row))
                {
                    members.extend(bounds[0] as u32..bounds[1] as u32);
                    parents.resize(members.len(), row as u32);
                    positions.extend(1..=i64::from(bounds[1] - bounds[0]));
                }
                let repeated = columns
                    .iter()
                    .filter_map(|(_, from)| if let From::Parent(at) = from { Some(batch.column(*at)) } else { None });
                let row_bytes = repeated.map(|column| column_bytes(column)).sum::<usize>() / batch.num_rows().max(1);
                let _while_repeating = context.reserve(row_bytes * parents.len(), PURPOSE)?;
                let (parents, positions) = (UInt32Array::from(parents), Arc::new(Int64Array::from(positions)));
                let members = take(lists.values(), &UInt32Array::from(members), None)?;
                let made = columns.iter().map(|(_, from)| {
                    Ok(match from {
                        From::Parent(at) => take(batch.column(*at), &parents, None)?,
                        From::Member => members.clone(),
                        From::MemberField(at) => members.as_struct().flatten().1.swap_remove(*at),
                        From::Position => positions.clone() as ArrayRef,
                    })
                });
                new_batch(&schema, made.collect::<Result<_>>()?, parents.len())
            }),
        ))
    }
}
