//! Calculations along an order: each becomes a hidden field, made by an ordered stage.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array, Int64Array, RecordBatch, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{concat, concat_batches};
use arrow::datatypes::{ArrowNativeType, DataType, Schema, SchemaRef};
use cursorx_expr::{Bound, Expr, ExprKind, Needs, Value, col, types};

use super::project::Project;
use super::{Flow, needs_of};
use crate::encoding::{native_values, primitive_array};
use crate::engine::{
    Demand, Input, Operator, Purpose, Reservation, RunStarts, Shape, Stage, Ticket, Turnstile, Verb, batch_bytes,
    column_bytes, new_batch, nullable_field, schema_of,
};
use crate::{Error, Result};

/// The farthest that `x[k]` reaches.
const MAX_OFFSET: u64 = 100_000;

const NEIGHBOURS: Purpose = Purpose { what: "the rows between x and x[k]", advice: "use a smaller k" };

/// Attaches a hidden field for each calculation along the order in `exprs`, calls `attach` with
/// expressions that read those fields instead, and drops the fields again.
pub fn with_windows<F: Flow>(flow: F, exprs: Vec<Expr>, attach: impl FnOnce(F, Vec<Expr>) -> Result<F>) -> Result<F> {
    let mut found = Vec::new();
    let exprs = exprs.iter().map(|expr| extract(expr, &mut found)).collect::<Result<_>>()?;
    let names: Vec<_> = found.iter().map(|along| along.name.clone()).collect();
    let flow = attach(found.into_iter().try_fold(flow, F::attach)?, exprs)?;
    if names.is_empty() { Ok(flow) } else { flow.attach(Project::Drop { names, must_exist: false }) }
}

/// Replaces the windows in `expr` by their fields, adding them to `found`, inner ones first.
fn extract(expr: &Expr, found: &mut Vec<Along>) -> Result<Expr> {
    expr.rewrite_in_scope(&mut |node, scope| {
        let window = match &node.kind {
            // There, `#` counts the list's members.
            _ if scope.is_in_map => return Ok(None),
            ExprKind::RowNumber => Window::Seq(Vec::new()),
            ExprKind::Offset(value, rows) => match rows.bind(&Schema::empty()).ok().and_then(|rows| rows.constant()) {
                Some(Value::Int(rows)) if rows.unsigned_abs() <= MAX_OFFSET => {
                    Window::Offset(extract(&scope.close(value), found)?, rows)
                }
                _ => {
                    return Err(Error::usage(format!(
                        "in {node}, the offset must be a constant integer within ±{MAX_OFFSET}"
                    )));
                }
            },
            ExprKind::Call(call)
                if call.receiver.is_none() && ["cum", "seq", "rank", "ranki", "rand"].contains(&&*call.name) =>
            {
                let mut section = |at: usize| -> Result<Vec<Expr>> {
                    call.args
                        .0
                        .get(at)
                        .into_iter()
                        .flatten()
                        .flatten()
                        .flatten()
                        .map(|arg| extract(&scope.close(arg), found))
                        .collect()
                };
                let (mut first, restart) = (section(0)?, section(1)?);
                match (&*call.name, first.len(), call.args.0.len(), call.options.is_empty()) {
                    ("seq", _, ..=1, true) => Window::Seq(first),
                    ("rand", ..=1, ..=1, true) => Window::Rand(first.pop()),
                    ("cum", 1, ..=2, true) => Window::Cum(first.remove(0), restart),
                    ("rank" | "ranki", 1.., ..=2, true) => {
                        Window::Rank { by: first, restart, dense: call.name == "ranki" }
                    }
                    _ => {
                        let forms = "cum(x;g,…), seq(g,…), rank(x;g,…), ranki(x;g,…) and rand(n)";
                        return Err(Error::usage(format!(
                            "{node} has the wrong arguments or an option: the forms are {forms}"
                        )));
                    }
                }
            }
            _ => return Ok(None),
        };
        let name = format!("\0{}:{}", found.len() + 1, node.default_name());
        found.push(Along { name: name.clone(), window });
        Ok(Some(Expr { span: node.span.clone(), ..col(name) }))
    })
}

/// Adds one hidden field.
struct Along {
    name: String,
    window: Window,
}

/// The lists are the keys at whose every change it starts again.
enum Window {
    Seq(Vec<Expr>),
    Rand(Option<Expr>),
    Offset(Expr, i64),
    Cum(Expr, Vec<Expr>),
    Rank { by: Vec<Expr>, restart: Vec<Expr>, dense: bool },
}

/// Makes the hidden column of one morsel.
type Calculate = Box<dyn Fn(&RecordBatch, &Ticket<'_>) -> Result<ArrayRef> + Send + Sync>;

impl Along {
    /// The hidden column's type and how to make it. For `x[k]` with a positive k it is just `x`.
    fn bind(
        &self,
        input: &Shape,
        columns: &Schema,
        seed: u64,
        reservation: Option<Reservation>,
    ) -> Result<(DataType, Calculate)> {
        let bind = |expr: &Expr| -> Result<Bound> { Ok(expr.resolve(&input.fields)?.bind(columns)?) };
        let starts = |keys: &[Expr]| {
            RunStarts::new(keys.iter().map(|key| key.resolve(&input.fields)).collect::<Result<Vec<_>, _>>()?, columns)
        };
        Ok(match &self.window {
            Window::Seq(restart) if restart.is_empty() => {
                let numbers = row_numbers();
                (
                    DataType::Int64,
                    Box::new(move |batch, ticket| Ok(Arc::new(Int64Array::from_iter_values(numbers(batch, ticket)?)))),
                )
            }
            Window::Seq(restart) => (DataType::Int64, ranks(starts(restart)?, None, false)),
            Window::Rank { by, restart, dense } => {
                (DataType::Int64, ranks(starts(restart)?, Some(starts(by)?), *dense))
            }
            Window::Rand(below) => {
                // Each call adds a field, so the count of fields tells the calls of one plan apart.
                let (numbers, seed) = (row_numbers(), mix(seed ^ mix(input.fields.fields().len() as u64)));
                let below = match below.as_ref().map(|below| bind(below).map(|below| below.constant())).transpose()? {
                    None => None,
                    Some(Some(Value::Int(below @ 1..))) => Some(below as u128),
                    Some(_) => return Err(Error::usage("rand(n) takes a constant, positive integer")),
                };
                let calculate = move |batch: &RecordBatch, ticket: &Ticket<'_>| -> Result<ArrayRef> {
                    let bits = numbers(batch, ticket)?.map(|row| mix(seed.wrapping_add(mix(row as u64))));
                    Ok(match below {
                        Some(below) => Arc::new(Int64Array::from_iter_values(
                            bits.map(|bits| ((u128::from(bits) * below) >> 64) as i64),
                        )),
                        None => Arc::new(Float64Array::from_iter_values(
                            bits.map(|bits| (bits >> 11) as f64 / (1u64 << 53) as f64),
                        )),
                    })
                };
                (below.map_or(DataType::Float64, |_| DataType::Int64), Box::new(calculate))
            }
            Window::Offset(value, rows) => {
                let (value, back) = (bind(value)?, (-rows).max(0) as usize);
                let data_type = types::logical(value.data_type());
                let earlier = Turnstile::new((new_null_array(&data_type, back), reservation));
                let calculate = move |batch: &RecordBatch, ticket: &Ticket<'_>| {
                    let values = types::plain(&value.evaluate(batch)?)?;
                    let before = earlier.pass(ticket, |(earlier, reservation)| {
                        let fresh = back.min(values.len());
                        let latest =
                            concat(&[&earlier.slice(fresh, back - fresh), &values.slice(values.len() - fresh, fresh)])?;
                        reservation
                            .iter_mut()
                            .try_for_each(|reservation| reservation.resize(column_bytes(&latest), NEIGHBOURS))?;
                        Ok(std::mem::replace(earlier, latest).slice(0, fresh))
                    })?;
                    Ok(concat(&[&before, &values.slice(0, values.len() - before.len())])?)
                };
                (data_type, Box::new(calculate))
            }
            Window::Cum(value, restart) => {
                let (value, starts) = (bind(value)?, starts(restart)?);
                let data_type = value.data_type().clone();
                let calculate = match &data_type {
                    DataType::Int64 => running_sum::<i64>(value, starts, i64::checked_add),
                    DataType::Float64 => running_sum::<f64>(value, starts, |sum, value| Some(sum + value)),
                    DataType::Decimal128(..) => running_sum::<i128>(value, starts, |sum, value| {
                        sum.checked_add(value).filter(|sum| sum.unsigned_abs() < 10u128.pow(38))
                    }),
                    DataType::Null => Box::new(move |batch: &RecordBatch, _: &Ticket<'_>| Ok(value.evaluate(batch)?)),
                    other => return Err(Error::wrong_types("cum", [other])),
                };
                (data_type, calculate)
            }
        })
    }
}

/// The finaliser of SplitMix64.
fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let value = (value ^ value >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let value = (value ^ value >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    value ^ value >> 31
}

fn row_numbers() -> impl Fn(&RecordBatch, &Ticket<'_>) -> Result<std::ops::Range<i64>> {
    let next = Turnstile::new(1);
    move |batch, ticket| {
        next.pass(ticket, |next| {
            let first = std::mem::replace(next, *next + batch.num_rows() as i64);
            Ok(first..*next)
        })
    }
}

/// Ranks within runs. Without `changes`, no two rows tie.
fn ranks(restarts: RunStarts, changes: Option<RunStarts>, dense: bool) -> Calculate {
    let carry = Turnstile::new((0, 0));
    Box::new(move |batch, ticket| {
        let restarts = restarts.find(batch, ticket)?;
        let changes = changes
            .as_ref()
            .map_or(Ok(BooleanBuffer::new_set(batch.num_rows())), |changes| changes.find(batch, ticket))?;
        carry.pass(ticket, |(count, rank): &mut (i64, i64)| {
            let ranks = restarts.iter().zip(&changes).map(|(restarts, changes)| {
                (*count, *rank) = match (restarts, changes) {
                    (true, _) => (1, 1),
                    (_, true) => (*count + 1, if dense { *rank } else { *count } + 1),
                    _ => (*count + 1, *rank),
                };
                *rank
            });
            Ok(Arc::new(Int64Array::from_iter_values(ranks)) as ArrayRef)
        })
    })
}

/// Nulls add nothing, and the sum is null until its run has had a value.
fn running_sum<T: ArrowNativeType>(
    value: Bound,
    restarts: RunStarts,
    add: impl Fn(T, T) -> Option<T> + Send + Sync + 'static,
) -> Calculate {
    let carry = Turnstile::new(None);
    Box::new(move |batch, ticket| {
        let (column, restarts) = (value.evaluate(batch)?, restarts.find(batch, ticket)?);
        let (mut sums, mut valid) = (native_values::<T>(&column).to_vec(), Vec::with_capacity(column.len()));
        let nulls = column.nulls();
        carry.pass(ticket, |sum: &mut Option<T>| {
            for (row, (slot, restarts)) in sums.iter_mut().zip(&restarts).enumerate() {
                *sum = match (sum.filter(|_| !restarts), nulls.is_none_or(|nulls| nulls.is_valid(row))) {
                    (Some(sum), true) => Some(add(sum, *slot).ok_or_else(|| Error::overflow(column.data_type()))?),
                    (None, true) => Some(*slot),
                    (sum, false) => sum,
                };
                *slot = sum.unwrap_or_default();
                valid.push(sum.is_some());
            }
            Ok(())
        })?;
        primitive_array(column.data_type(), sums, Some(NullBuffer::from(valid)))
    })
}

impl Verb for Along {
    fn describe(&self) -> String {
        format!("along({})", self.name.split_once(':').map_or("", |(_, text)| text))
    }

    fn shape(&self, input: &Shape) -> Result<Shape> {
        let field = nullable_field(&self.name, self.bind(input, &input.fields, 0, None)?.0);
        Ok(Shape {
            fields: schema_of(input.fields.fields().iter().cloned().chain([field])),
            order: input.order.clone(),
        })
    }

    fn reads(&self, input: &Shape) -> Needs {
        let exprs: Vec<&Expr> = match &self.window {
            Window::Seq(restart) => restart.iter().collect(),
            Window::Rand(_) => Vec::new(),
            Window::Offset(value, _) => vec![value],
            Window::Cum(value, restart) => restart.iter().chain([value]).collect(),
            Window::Rank { by, restart, .. } => by.iter().chain(restart).collect(),
        };
        needs_of(exprs, &input.fields)
    }

    fn open(&self, input: &Input<'_>, _: &Demand) -> Result<Operator> {
        let context = input.context;
        let (data_type, calculate) =
            self.bind(input.shape, &input.schema, context.seed(), Some(context.reservation()))?;
        let schema = schema_of(input.schema.fields().iter().cloned().chain([nullable_field(&self.name, data_type)]));
        let ahead = if let Window::Offset(_, rows @ 1..) = self.window { rows as usize } else { 0 };
        let held = Turnstile::new((RecordBatch::new_empty(schema.clone()), context.reservation()));
        Ok(Operator::Stage(schema.clone(), Box::new(Calculating { schema, calculate, ahead, held })))
    }

    fn keeps_field(&self, _: &Shape, _: usize) -> bool {
        true
    }
}

struct Calculating {
    schema: SchemaRef,
    calculate: Calculate,
    /// How far the last column is moved up.
    ahead: usize,
    /// The rows whose later neighbour has not come yet.
    held: Turnstile<(RecordBatch, Reservation)>,
}

impl Stage for Calculating {
    fn apply(&self, batch: RecordBatch, ticket: &mut Ticket<'_>) -> Result<RecordBatch> {
        let columns = batch.columns().iter().cloned().chain([(self.calculate)(&batch, ticket)?]).collect();
        let batch = new_batch(&self.schema, columns, batch.num_rows())?;
        if self.ahead == 0 {
            return Ok(batch);
        }
        let tail = |batch: &RecordBatch, rows: usize| {
            batch.slice(batch.num_rows().saturating_sub(rows), rows.min(batch.num_rows()))
        };
        let before = self.held.pass(ticket, |(held, reservation)| {
            let fresh = tail(&batch, self.ahead);
            let latest = concat_batches(&self.schema, [&tail(held, self.ahead - fresh.num_rows()), &fresh])?;
            reservation.resize(batch_bytes(&latest), NEIGHBOURS)?;
            Ok(std::mem::replace(held, latest))
        })?;
        let all = concat_batches(&self.schema, [&before, &batch])?;
        let complete = all.num_rows().saturating_sub(self.ahead);
        let rows = if ticket.last { all.num_rows() } else { complete };
        let later = tail(&all, complete).column(all.num_columns() - 1).clone();
        let mut columns = all.slice(0, rows).columns().to_vec();
        columns[all.num_columns() - 1] = concat(&[&later, &new_null_array(later.data_type(), rows - complete)])?;
        new_batch(&self.schema, columns, rows)
    }
}
