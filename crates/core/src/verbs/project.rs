//! Verbs that change the fields and keep the rows.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Schema};
use cursorx_expr::{Bound, Expr, ExprKind, Named, Needs, col, types};

use super::{needs_of, resolve_named, show_named};
use crate::engine::{
    Demand, Input, LINE, Operator, Shape, SortKey, Verb, field_index, line_field, new_batch, nullable_field, schema_of,
};
use crate::{Error, Result};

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
    let Ok(inlined) = expr.rewrite(&mut |node| {
        let ExprKind::Name(name) = &node.kind else { return Ok::<_, std::convert::Infallible>(None) };
        let column = earlier.iter().find(|column| column.name == *name).filter(|_| input.fields().find(name).is_none());
        Ok(column.map(|column| match &column.from {
            From::Field(field) => col(field.name()),
            From::Expr(expr) | From::Local(expr) => expr.clone(),
        }))
    });
    inlined
}

/// As much of `order` as holds after input fields were given the `new_names` and all others were dropped.
pub(super) fn order_after(order: &[SortKey], new_names: &HashMap<&str, &str>) -> Vec<SortKey> {
    let renamed = |key: &SortKey| {
        let expr = key.expr.rewrite(&mut |node| match &node.kind {
            ExprKind::Name(name) => new_names.get(name.as_str()).map(|name| Some(col(*name))).ok_or(()),
            ExprKind::Row | ExprKind::Assign(..) | ExprKind::Map(..) => Err(()),
            _ => Ok(None),
        });
        Some(SortKey { expr: expr.ok()?, ..*key })
    };
    order.iter().map_while(renamed).collect()
}

/// Fails if two of `fields` have one name.
pub(crate) fn check_unique(fields: &[FieldRef]) -> Result<()> {
    let mut seen = HashSet::new();
    match fields.iter().find(|field| !seen.insert(field.name())) {
        Some(field) => {
            Err(Error::usage(format!("two fields would be called {}: give one another name with x:F", field.name())))
        }
        None => Ok(()),
    }
}

impl Verb for Project {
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

    fn shape(&self, input: &Shape) -> Result<Shape> {
        let columns = self.columns(&input.fields)?;
        let fields = columns.iter().map(|Column { name, from }| match from {
            From::Field(field) if field.name() == name => Ok(field.clone()),
            From::Field(field) => Ok(Arc::new(field.as_ref().clone().with_name(name))),
            From::Expr(expr) => Ok(nullable_field(name, types::logical(expr.bind(&input.fields)?.data_type()))),
            From::Local(expr) => {
                let field = nullable_field(name, types::logical(expr.bind(&input.fields)?.data_type()));
                Ok(Arc::new(
                    field.as_ref().clone().with_metadata(HashMap::from([(LOCAL_KEY.to_string(), String::new())])),
                ))
            }
        });
        let fields = fields.collect::<Result<Vec<_>>>()?;
        check_unique(&fields)?;
        let kept = columns.iter().rev().filter_map(|column| match &column.from {
            From::Field(field) => Some((field.name().as_str(), column.name.as_str())),
            _ => None,
        });
        let mut order = order_after(&input.order, &kept.collect());
        // A key that is computed outright, as in `new(o.id:id)` after a join, goes on under its new name.
        for key in &input.order[order.len()..] {
            let is_key = |column: &&Column| match &column.from {
                From::Field(field) => key.expr == col(field.name()),
                From::Expr(expr) | From::Local(expr) => *expr == key.expr,
            };
            let Some(column) = columns.iter().find(is_key) else { break };
            order.push(SortKey { expr: col(&column.name), ..*key });
        }
        Ok(Shape { fields: schema_of(fields), order })
    }

    fn reads(&self, input: &Shape) -> Needs {
        match self {
            Self::Only(fields) => needs_of(fields.iter().map(|field| &field.expr), &input.fields),
            Self::Append(Named { expr, .. }) | Self::Expand(Named { expr, .. }) | Self::Assign { value: expr, .. } => {
                needs_of([expr], &input.fields)
            }
            Self::DropLocals | Self::Rename(_) | Self::Drop { .. } => Needs::none(),
        }
    }

    fn demand(&self, input: &Shape, wanted: &Demand) -> Demand {
        let mut needs = if wanted.wants_lines() { Needs::field(LINE) } else { Needs::none() };
        for Column { name, from } in self.columns(&input.fields).unwrap_or_default() {
            match (from, wanted.needs.get(&name)) {
                (_, None) => {}
                (From::Field(field), Some(members)) => needs.add(field.name(), members.clone()),
                (From::Expr(expr) | From::Local(expr), _) => needs.merge(&expr.needs()),
            }
        }
        Demand { limit: wanted.limit, ..wanted.of(needs) }
    }

    fn open(&self, input: &Input<'_>, wanted: &Demand) -> Result<Operator> {
        enum Step {
            Copy(usize),
            Evaluate(Bound),
        }
        let found = input.schema.fields();
        let positions: HashMap<&str, usize> =
            found.iter().enumerate().map(|(at, field)| (field.name().as_str(), at)).collect();
        let mut columns = self.columns(&input.shape.fields)?;
        columns.retain(|column| wanted.needs.contains(&column.name));
        columns.extend(wanted.wants_lines().then(|| Column { name: LINE.into(), from: From::Field(line_field()) }));
        let (mut fields, mut steps) = (Vec::new(), Vec::new());
        for Column { name, from } in columns {
            let (data_type, step) = match from {
                From::Field(field) => {
                    let at = positions[field.name().as_str()];
                    (found[at].data_type().clone(), Step::Copy(at))
                }
                From::Expr(expr) | From::Local(expr) => {
                    let bound = expr.bind(&input.schema)?;
                    (bound.data_type().clone(), Step::Evaluate(bound))
                }
            };
            fields.push(nullable_field(name, data_type));
            steps.push(step);
        }
        let schema = schema_of(fields);
        Ok(Operator::Stage(
            schema.clone(),
            Box::new(move |batch: RecordBatch| {
                let columns = steps.iter().map(|step| match step {
                    Step::Copy(at) => Ok(batch.column(*at).clone()),
                    Step::Evaluate(expr) => expr.evaluate(&batch),
                });
                new_batch(&schema, columns.collect::<Result<Vec<ArrayRef>, _>>()?, batch.num_rows())
            }),
        ))
    }

    fn keeps_field(&self, input: &Shape, index: usize) -> bool {
        let fields = input.fields.fields();
        let name = fields[index].name();
        match self {
            Self::Only(new) => new.get(index).is_some_and(|new| new.expr == col(name) && new.name() == *name),
            Self::Append(_) => true,
            Self::Assign { name: assigned, .. } => assigned != name,
            Self::DropLocals => !is_local(&fields[index]),
            Self::Rename(pairs) => pairs.iter().all(|(from, _)| from != name),
            Self::Drop { names, .. } => fields[..=index].iter().all(|field| !names.contains(field.name())),
            Self::Expand(_) => false,
        }
    }

    fn yields_to_filters(&self) -> bool {
        true
    }
}
