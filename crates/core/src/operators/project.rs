//! Verbs that change the fields and keep the rows.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Schema};
use cursorx_expr::{Bound, Expr, ExprKind, Named, Needs, col};

use crate::batch::{
    LINE, check_unique, column_bytes, field_index, line_field, needs_of, new_batch, nullable_field, schema_of,
};
use crate::error::{Error, Result};
use crate::fields::{computed_field, order_after, resolve_named, show_named};
use crate::order::SortKey;
use crate::plan::{Input, Output, Properties, RowEffect, Stage, Traits};
use crate::stream::{Stream, Task};

/// Marks, in its metadata, a field that only holds one of `run`'s local names.
const LOCAL_KEY: &str = "cursorx:local";

pub(crate) enum Project {
    Only(Vec<Named>),
    Append(Named),
    Assign { name: String, value: Expr, may_be_local: bool },
    DropLocals,
    Rename(Vec<(String, String)>),
    Drop { names: Vec<String>, must_exist: bool },
    Expand(Named),
}

/// One output field.
struct Column {
    name: String,
    from: From,
}

enum From {
    Field(FieldRef),
    Expr(Expr),
    Local(Expr),
}

impl Project {
    fn columns(&self, input: &Schema) -> Result<Vec<Column>> {
        let kept = |field: &FieldRef| Column { name: field.name().clone(), from: From::Field(field.clone()) };
        let all = || input.fields().iter().map(kept).collect::<Vec<_>>();
        let computed = |name: String, expr: Expr| {
            let field = if let ExprKind::Name(name) = &expr.kind { input.fields().find(name) } else { None };
            Column { name, from: field.map_or(From::Expr(expr), |(_, field)| From::Field(field.clone())) }
        };
        let mut columns = Vec::new();
        match self {
            Self::Only(fields) => {
                for field in fields {
                    let (name, expr) = resolve_named(field, input)?;
                    columns.push(computed(name, reading_earlier(&expr, &columns, input)));
                }
            }
            Self::Append(field) => {
                let (name, expr) = resolve_named(field, input)?;
                if input.fields().find(&name).is_some() {
                    return Err(Error::usage(format!(
                        "the field {name} exists already: to change it, use run({name}=…)"
                    )));
                }
                columns = all();
                columns.push(computed(name, expr));
            }
            Self::Assign { name, value, may_be_local } => {
                let value = value.resolve(input)?;
                columns = all();
                match field_index(input, name) {
                    Ok(index) if is_local(&input.fields()[index]) => columns[index].from = From::Local(value),
                    Ok(index) => columns[index].from = From::Expr(value),
                    Err(_) if *may_be_local => columns.push(Column { name: name.clone(), from: From::Local(value) }),
                    Err(unknown) => return Err(unknown),
                }
            }
            Self::DropLocals => columns.extend(input.fields().iter().filter(|field| !is_local(field)).map(kept)),
            Self::Rename(pairs) => {
                columns = all();
                for (from, to) in pairs {
                    columns[field_index(input, from)?].name.clone_from(to);
                }
            }
            Self::Drop { names, must_exist } => {
                for name in names.iter().filter(|_| *must_exist) {
                    field_index(input, name)?;
                }
                columns.extend(input.fields().iter().filter(|field| !names.contains(field.name())).map(kept));
            }
            Self::Expand(value) => {
                let (name, expr) = resolve_named(value, input)?;
                match expr.bind(input)?.data_type() {
                    DataType::Struct(members) => columns.extend(
                        members
                            .iter()
                            .map(|member| computed(member.name().clone(), expr.clone().member(member.name()))),
                    ),
                    _ => columns.push(computed(name, expr)),
                }
            }
        }
        Ok(columns)
    }
}

fn is_local(field: &FieldRef) -> bool {
    field.metadata().contains_key(LOCAL_KEY)
}

/// `expr` with the names of `earlier` new fields, where the input has none such, replaced by their values.
fn reading_earlier(expr: &Expr, earlier: &[Column], input: &Schema) -> Expr {
    expr.substitute(|name| {
        let column =
            input.fields().find(name).is_none().then(|| earlier.iter().find(|column| column.name == name))??;
        Some(match &column.from {
            From::Field(field) => col(field.name()),
            From::Expr(expr) | From::Local(expr) => expr.clone(),
        })
    })
}

impl Stage for Project {
    fn describe(&self) -> String {
        match self {
            Self::Only(fields) => format!("new({})", show_named(fields)),
            Self::Append(field) => format!("derive({})", show_named(std::slice::from_ref(field))),
            Self::Assign { name, value, .. } => format!("run({name}={value})"),
            Self::DropLocals => "drop(local names)".into(),
            Self::Rename(pairs) => {
                format!(
                    "rename({})",
                    pairs.iter().map(|(from, to)| format!("{from}:{to}")).collect::<Vec<_>>().join(", ")
                )
            }
            Self::Drop { names, .. } => format!("drop({})", names.join(", ")),
            Self::Expand(value) => format!("({})", value.expr),
        }
    }

    fn properties(&self, input: &Properties) -> Result<Properties> {
        let columns = self.columns(&input.fields)?;
        let fields = columns.iter().map(|Column { name, from }| match from {
            From::Field(field) if field.name() == name => Ok(field.clone()),
            From::Field(field) => Ok(Arc::new(field.as_ref().clone().with_name(name))),
            From::Expr(expr) | From::Local(expr) => {
                let mut field = Arc::unwrap_or_clone(computed_field(name, expr, &input.fields)?);
                match from {
                    From::Local(_) => field.metadata_mut().insert(LOCAL_KEY.to_string(), String::new()),
                    _ => field.metadata_mut().remove(LOCAL_KEY),
                };
                Ok(Arc::new(field))
            }
        });
        let fields = fields.collect::<Result<Vec<_>>>()?;
        check_unique(&fields)?;
        let mut order = order_after(&input.order, |old| {
            let is_it = |column: &&Column| matches!(&column.from, From::Field(field) if field.name() == old);
            columns.iter().find(is_it).map(|column| column.name.clone())
        });
        // A key that is computed outright, as in `new(o.id:id)` after a join, goes on under its new name.
        for key in &input.order[order.len()..] {
            let is_key = |column: &&Column| match &column.from {
                From::Field(field) => key.expr == col(field.name()),
                From::Expr(expr) | From::Local(expr) => *expr == key.expr,
            };
            let Some(column) = columns.iter().find(is_key) else { break };
            order.push(SortKey { expr: col(&column.name), ..*key });
        }
        Ok(Properties { fields: schema_of(fields), order })
    }

    fn reads(&self, input: &Properties, wanted: &Needs) -> Needs {
        let Ok(columns) = self.columns(&input.fields) else {
            return if let Self::Expand(value) = self { needs_of([&value.expr], &input.fields) } else { Needs::none() };
        };
        let mut needs = Needs::none();
        for Column { name, from } in columns {
            match (from, wanted.get(&name)) {
                (_, None) => {}
                (From::Field(field), _) if *field.name() == name => {}
                (From::Field(field), Some(members)) => needs.add(field.name(), members.clone()),
                (From::Expr(expr) | From::Local(expr), _) => needs.merge(&expr.needs()),
            }
        }
        needs
    }

    fn traits(&self, _: &Properties) -> Traits {
        RowEffect::Kept.into()
    }

    fn open(&self, input: Input, output: &Output) -> Result<Stream> {
        let found = input.schema.fields();
        let places: HashMap<&str, usize> = found.iter().map(|field| field.name().as_str()).zip(0..).collect();
        let mut columns = self.columns(&input.properties.fields)?;
        columns.retain(|column| output.needs.contains(&column.name));
        columns
            .extend(places.contains_key(LINE).then(|| Column { name: LINE.into(), from: From::Field(line_field()) }));
        let (mut fields, mut steps) = (Vec::new(), Vec::new());
        for Column { name, from } in columns {
            let step = match from {
                From::Field(field) => Step::Copy(places[field.name().as_str()]),
                From::Expr(expr) | From::Local(expr) => Step::Evaluate(expr.bind(&input.schema)?),
            };
            let data_type = match &step {
                Step::Copy(at) => found[*at].data_type(),
                Step::Evaluate(expr) => expr.data_type(),
            };
            fields.push(nullable_field(name, data_type.clone()));
            steps.push(step);
        }
        let schema = schema_of(fields);
        let only_copies = steps.iter().all(|step| matches!(step, Step::Copy(_))) && steps.len() <= found.len();
        let project =
            move |batch: &RecordBatch, task| new_batch(&schema, evaluate(&steps, batch, task)?, batch.num_rows());
        Ok(match only_copies {
            true => input.stream.map_items(move |batch| project(&batch, Task::UNLIMITED)),
            false => input.stream.map_batches(project),
        })
    }
}

enum Step {
    Copy(usize),
    Evaluate(Bound),
}

/// The column of each step. Those that are computed share the task's room.
fn evaluate(steps: &[Step], batch: &RecordBatch, task: Task) -> Result<Vec<ArrayRef>> {
    let mut made = 0;
    let column = |step: &Step| match step {
        Step::Copy(at) => Ok(batch.column(*at).clone()),
        Step::Evaluate(_) if made > task.max_bytes => Err(Error::too_large(2 * made)),
        Step::Evaluate(expr) => task.evaluate(expr, batch).inspect(|column| made += column_bytes(column)),
    };
    steps.iter().map(column).collect()
}
