//! One row for each member of a list, under `news` and `conj`.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, ListArray, RecordBatch, UInt32Array};
use arrow::datatypes::{DataType, FieldRef, Fields, Schema};
use cursorx_expr::{Expr, ExprKind, Named, Needs, original, types};

use crate::batch::{Hidden, needs_of, new_batch, project, rows_per_batch, schema_of, take_within};
use crate::error::{Error, Result};
use crate::fields::field_of_kind;
use crate::plan::{Input, Output, Properties, Stage};
use crate::stream::{Divisible, Stream, Task, items};

/// Gives the parent's fields, then the member's own, which hide those, then the member and its position.
pub(crate) struct Unnest(pub Expr);

/// `field` with `~` and `#` meaning the member and its position.
pub(crate) fn on_members(field: Named) -> Named {
    fn rewrite(expr: &Expr) -> Expr {
        let Ok(rewritten) = expr.rewrite(&mut |node| {
            Ok::<_, std::convert::Infallible>(match &node.kind {
                ExprKind::Row => Some(Hidden::Member.column()),
                ExprKind::RowNumber => Some(Hidden::MemberPosition.column()),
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

impl Unnest {
    /// The fields that each member gives.
    fn member_fields(&self, input: &Schema) -> Result<Fields> {
        let list = self.0.resolve(input)?.bind(input)?;
        let member = match list.data_type() {
            DataType::List(member) => types::logical(member.data_type()),
            DataType::Null => DataType::Null,
            other => {
                let (list, found) = (&self.0, types::name(other));
                return Err(Error::usage(format!("news and conj need a list, but {list} is of type {found}")));
            }
        };
        let own = if let DataType::Struct(fields) = &member { fields.to_vec() } else { Vec::new() };
        // Copies, since a member's field may be the very one that its parent has, and does not pass through.
        let own = own.into_iter().map(|field| Arc::new(field.as_ref().clone().with_nullable(true)));
        let mut member = field_of_kind(Hidden::Member.name(), member, list.text_kind());
        if let DataType::List(source) = list.data_type() {
            member = Arc::new(original::inherited(Arc::unwrap_or_clone(member), source));
        }
        Ok(own.chain([member, Hidden::MemberPosition.field(DataType::Int64)]).collect())
    }
}

fn unhidden<'a>(parents: &'a Schema, added: &'a Fields) -> impl Iterator<Item = FieldRef> + 'a {
    parents.fields().iter().filter(|field| added.find(field.name()).is_none()).cloned()
}

impl Stage for Unnest {
    fn describe(&self) -> String {
        format!("unnest({})", self.0)
    }

    fn properties(&self, input: &Properties) -> Result<Properties> {
        let added = self.member_fields(&input.fields)?;
        Ok(Properties::unordered(schema_of(unhidden(&input.fields, &added).chain(added.iter().cloned()))))
    }

    fn reads(&self, input: &Properties, _: &Needs) -> Needs {
        needs_of([&self.0], &input.fields)
    }

    fn open(&self, input: Input, output: &Output) -> Result<Stream> {
        let list = input.bind(&self.0)?;
        let added = self.member_fields(&input.properties.fields)?;
        let parents = schema_of(unhidden(&output.schema, &added));
        let schema = schema_of(parents.fields().iter().chain(&added).cloned());
        let step = rows_per_batch(input.context().batch_bytes(), 0);
        let pieces = input.stream.map(move |batch, task| {
            let lists = types::plain(&task.evaluate(&list, batch)?)?;
            let Some(lists) = lists.as_list_opt::<i32>() else { return Ok(items(None)) };
            let source = Arc::new((project(batch, &parents)?, lists.clone()));
            let [start, end] = [0, lists.len()].map(|row| lists.value_offsets()[row] as usize);
            Ok(items(
                (start..end)
                    .step_by(step)
                    .map(move |at| Members { source: source.clone(), range: at..end.min(at + step) }),
            ))
        });
        Ok(pieces.flatten().map_batches(move |members, task| {
            let (columns, rows) = members.columns(task)?;
            new_batch(&schema, columns, rows)
        }))
    }
}

/// Some consecutive members of a batch's lists.
struct Members {
    /// The parents' columns, and their lists.
    source: Arc<(RecordBatch, ListArray)>,
    range: Range<usize>,
}

impl Members {
    /// The columns of their rows, and how many rows that is.
    fn columns(&self, task: Task) -> Result<(Vec<ArrayRef>, usize)> {
        let (batch, lists) = &*self.source;
        let offsets = lists.value_offsets();
        let (mut parents, mut places, mut positions) = (Vec::new(), Vec::new(), Vec::new());
        let first = offsets.partition_point(|&offset| offset as usize <= self.range.start) - 1;
        let rows = (first..lists.len()).take_while(|&row| (offsets[row] as usize) < self.range.end);
        for row in rows.filter(|&row| lists.is_valid(row)) {
            let start = offsets[row] as usize;
            let own = start.max(self.range.start)..(offsets[row + 1] as usize).min(self.range.end);
            places.extend(own.start as u32..own.end as u32);
            positions.extend(own.map(|place| (place - start + 1) as i64));
            parents.resize(places.len(), row as u32);
        }
        let count = places.len();
        let mut columns = take_within(batch, &parents.into(), task.max_bytes)?.columns().to_vec();
        let members = match count == self.range.len() {
            true => lists.values().slice(self.range.start, count),
            false => arrow::compute::take(lists.values(), &UInt32Array::from(places), None)?,
        };
        columns.extend(members.as_struct_opt().into_iter().flat_map(|records| records.flatten().1));
        columns.extend([members, Arc::new(Int64Array::from(positions)) as ArrayRef]);
        Ok((columns, count))
    }
}

impl Divisible for Members {
    fn rows(&self) -> usize {
        self.range.len()
    }

    fn bytes(&self) -> usize {
        0
    }

    fn cut(&self, rows: Range<usize>) -> Self {
        Self { source: self.source.clone(), range: self.range.start + rows.start..self.range.start + rows.end }
    }
}
