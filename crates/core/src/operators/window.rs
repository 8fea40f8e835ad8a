//! Calculations along an order. Each becomes a hidden field, made by a stage of its own.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array, Int64Array, RecordBatch};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Schema};
use cursorx_expr::{Bound, Call, Expr, ExprKind, Needs, Value, col, types};

use super::neighbours::neighbours;
use crate::batch::{Hidden, needs_of, new_batch, nullable_field, schema_of};
use crate::context::Context;
use crate::encoding::{native_values, primitive_array};
use crate::error::{Error, Result};
use crate::fields::computed_field;
use crate::order::{LastKey, RunFinder};
use crate::plan::{Input, Output, Properties, Stage};
use crate::stream::Stream;

/// The farthest that `x[k]` reaches.
const MAX_OFFSET: u64 = 100_000;

/// Adds one hidden field.
pub(crate) struct Window {
    pub name: String,
    function: Function,
    /// The keys at whose every change it starts again.
    partition: Vec<Expr>,
}

enum Function {
    Seq,
    /// With the bound, and a seed for this call alone.
    Rand(Option<Expr>, u64),
    Offset(Expr, i64),
    Cum(Expr),
    Rank {
        by: Vec<Expr>,
        is_dense: bool,
    },
}

/// Replaces the windows in `expr` by their fields, adding them to `found`, inner ones first.
pub(crate) fn extract_windows(context: &Context, expr: &Expr, found: &mut Vec<Window>) -> Result<Expr> {
    expr.rewrite_in_scope(&mut |node, scope| {
        let mut argument = |arg: &Expr| extract_windows(context, &scope.close(arg), found);
        let (function, partition) = match &node.kind {
            // There, `#` counts the list's members.
            _ if scope.is_in_map => return Ok(None),
            ExprKind::RowNumber => (Function::Seq, Vec::new()),
            ExprKind::Offset(value, rows) => (Function::Offset(argument(value)?, offset(node, rows)?), Vec::new()),
            ExprKind::Call(call) => match window_call(context, node, call, &mut argument)? {
                Some(window) => window,
                None => return Ok(None),
            },
            _ => return Ok(None),
        };
        let name = Hidden::Window(found.len() + 1, &node.default_name()).name();
        found.push(Window { name: name.clone(), function, partition });
        Ok(Some(Expr { span: node.span.clone(), ..col(name) }))
    })
}

fn offset(node: &Expr, rows: &Expr) -> Result<i64> {
    match rows.bind(&Schema::empty()).ok().and_then(|rows| rows.constant()) {
        Some(Value::Int(rows)) if rows.unsigned_abs() <= MAX_OFFSET => Ok(rows),
        _ => Err(Error::usage(format!("in {node}, the offset must be a constant integer within ±{MAX_OFFSET}"))),
    }
}

/// The function and its partition, if `call` is a window's.
fn window_call(
    context: &Context,
    node: &Expr,
    call: &Call,
    argument: &mut dyn FnMut(&Expr) -> Result<Expr>,
) -> Result<Option<(Function, Vec<Expr>)>> {
    let Some(kind) = WindowKind::named(&call.name).filter(|_| call.receiver.is_none()) else { return Ok(None) };
    let mut section = |at: usize| -> Result<Vec<Expr>> {
        call.args.0.get(at).into_iter().flatten().flatten().flatten().map(&mut *argument).collect()
    };
    let (mut first, partition) = (section(0)?, section(1)?);
    let sections = if call.options.is_empty() { call.args.0.len() } else { usize::MAX };
    Ok(Some(match (kind, first.len(), sections) {
        (WindowKind::Seq, _, ..=1) => (Function::Seq, first),
        (WindowKind::Rand, ..=1, ..=1) => {
            (Function::Rand(first.pop(), mix(context.seed() ^ mix(context.next_random_call()))), Vec::new())
        }
        (WindowKind::Cum, 1, ..=2) => (Function::Cum(first.remove(0)), partition),
        (WindowKind::Rank | WindowKind::DenseRank, 1.., ..=2) => {
            (Function::Rank { by: first, is_dense: kind == WindowKind::DenseRank }, partition)
        }
        _ => {
            let forms = "cum(x;g,…), seq(g,…), rank(x;g,…), ranki(x;g,…) and rand(n)";
            return Err(Error::usage(format!("{node} has the wrong arguments or an option: the forms are {forms}")));
        }
    }))
}

#[derive(Clone, Copy, PartialEq)]
enum WindowKind {
    Seq,
    Rand,
    Cum,
    Rank,
    DenseRank,
}

impl WindowKind {
    fn named(name: &str) -> Option<Self> {
        let all = [
            ("seq", Self::Seq),
            ("rand", Self::Rand),
            ("cum", Self::Cum),
            ("rank", Self::Rank),
            ("ranki", Self::DenseRank),
        ];
        all.into_iter().find_map(|(own, kind)| (own == name).then_some(kind))
    }
}

/// Each batch with its part of the hidden column.
type Calculated = Stream<(RecordBatch, ArrayRef)>;
type Calculation = Box<dyn FnOnce(Stream) -> Calculated>;

impl Window {
    /// The hidden column's type, and how to make it from batches with these `columns`.
    fn bind(&self, fields: &Schema, columns: &Schema) -> Result<(DataType, Calculation)> {
        let bind = |expr: &Expr| -> Result<Bound> { Ok(expr.resolve(fields)?.bind(columns)?) };
        let partition = RunFinder::new(&self.partition, fields, columns)?;
        Ok(match &self.function {
            Function::Seq if self.partition.is_empty() => {
                (DataType::Int64, by_row_number(|rows| Arc::new(Int64Array::from_iter_values(rows))))
            }
            Function::Seq => (DataType::Int64, ranks(partition, None, false)),
            Function::Rank { by, is_dense } => {
                (DataType::Int64, ranks(partition, Some(RunFinder::new(by, fields, columns)?), *is_dense))
            }
            Function::Rand(below, seed) => random(below.as_ref().map(bind).transpose()?, *seed)?,
            Function::Offset(value, rows) => {
                let (value, rows) = (bind(value)?, *rows);
                (types::logical(value.data_type()), Box::new(move |stream| neighbours(stream, value, rows)))
            }
            Function::Cum(value) => {
                let value = bind(value)?;
                let data_type = value.data_type().clone();
                let calculation = match &data_type {
                    DataType::Int64 => running_sum::<i64>(value, partition, i64::checked_add),
                    DataType::Float64 => running_sum::<f64>(value, partition, |sum, value| Some(sum + value)),
                    DataType::Decimal128(..) => running_sum::<i128>(value, partition, |sum, value| {
                        sum.checked_add(value).filter(|sum| sum.unsigned_abs() < 10u128.pow(38))
                    }),
                    DataType::Null => Box::new(|stream| neighbours(stream, value, 0)),
                    other => return Err(Error::wrong_types("cum", [other])),
                };
                (data_type, calculation)
            }
        })
    }
}

impl Stage for Window {
    fn describe(&self) -> String {
        format!("window({})", self.name.split_once(':').map_or("", |(_, text)| text))
    }

    fn properties(&self, input: &Properties) -> Result<Properties> {
        let (data_type, _) = self.bind(&input.fields, &input.fields)?;
        let field = match &self.function {
            Function::Offset(value, _) => computed_field(&self.name, &value.resolve(&input.fields)?, &input.fields)?,
            _ => nullable_field(&self.name, data_type),
        };
        Ok(Properties {
            fields: schema_of(input.fields.fields().iter().cloned().chain([field])),
            order: input.order.clone(),
        })
    }

    fn reads(&self, input: &Properties, _: &Needs) -> Needs {
        let arguments = match &self.function {
            Function::Seq | Function::Rand(..) => &[],
            Function::Offset(value, _) | Function::Cum(value) => std::slice::from_ref(value),
            Function::Rank { by, .. } => &by[..],
        };
        needs_of(arguments.iter().chain(&self.partition), &input.fields)
    }

    fn open(&self, input: Input, _: &Output) -> Result<Stream> {
        let (data_type, calculation) = self.bind(&input.properties.fields, &input.schema)?;
        let schema = schema_of(input.schema.fields().iter().cloned().chain([nullable_field(&self.name, data_type)]));
        Ok(calculation(input.stream).map_items(move |(batch, column)| {
            new_batch(&schema, batch.columns().iter().cloned().chain([column]).collect(), batch.num_rows())
        }))
    }
}

/// A column that depends only on the rows' numbers, from 1.
fn by_row_number(column: impl Fn(Range<i64>) -> ArrayRef + Send + Sync + 'static) -> Calculation {
    let mut next = 1;
    let number = move |batch: RecordBatch| {
        let rows = next..next + batch.num_rows() as i64;
        next = rows.end;
        Ok((batch, rows))
    };
    Box::new(move |stream| stream.in_order(number).map_items(move |(batch, rows)| Ok((batch, column(rows)))))
}

/// Floats from 0 to 1, or integers `below` a constant.
fn random(below: Option<Bound>, seed: u64) -> Result<(DataType, Calculation)> {
    let bits = move |rows: Range<i64>| rows.map(move |row| mix(seed.wrapping_add(mix(row as u64))));
    let fraction = |bits: u64| (bits >> 11) as f64 / (1u64 << 53) as f64;
    match below.map(|below| below.constant()) {
        None => Ok((
            DataType::Float64,
            by_row_number(move |rows| Arc::new(Float64Array::from_iter_values(bits(rows).map(fraction)))),
        )),
        Some(Some(Value::Int(below @ 1..))) => {
            let scaled = move |bits: u64| ((u128::from(bits) * below as u128) >> 64) as i64;
            Ok((
                DataType::Int64,
                by_row_number(move |rows| Arc::new(Int64Array::from_iter_values(bits(rows).map(scaled)))),
            ))
        }
        Some(_) => Err(Error::usage("rand(n) takes a constant, positive integer")),
    }
}

/// The finaliser of SplitMix64.
fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let value = (value ^ value >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let value = (value ^ value >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    value ^ value >> 31
}

/// Ranks within each `partition`. Without `ties`, no two rows tie.
fn ranks(partition: RunFinder, ties: Option<RunFinder>, is_dense: bool) -> Calculation {
    let (mut last_partition, mut last_tie) = (LastKey::default(), LastKey::default());
    let (mut count, mut rank) = (0, 0);
    Box::new(move |stream| {
        let found = stream.map(move |batch, task| {
            let changes = ties.as_ref().map(|ties| ties.find(batch, task)).transpose()?;
            Ok((batch.clone(), partition.find(batch, task)?, changes))
        });
        found.in_order(move |(batch, restarts, changes)| {
            let restarts = last_partition.starts(restarts);
            let changes = changes.map_or(BooleanBuffer::new_set(restarts.len()), |changes| last_tie.starts(changes));
            let ranks = restarts.iter().zip(&changes).map(|(restarts, changes)| {
                count = if restarts { 1 } else { count + 1 };
                if restarts || changes {
                    rank = if is_dense && !restarts { rank + 1 } else { count };
                }
                rank
            });
            Ok((batch, Arc::new(Int64Array::from_iter_values(ranks)) as ArrayRef))
        })
    })
}

/// Nulls add nothing, and the sum is null until its partition has had a value.
fn running_sum<T: ArrowNativeType>(
    value: Bound,
    partition: RunFinder,
    add: impl Fn(T, T) -> Option<T> + Send + 'static,
) -> Calculation {
    let mut last_partition = LastKey::default();
    let mut sum: Option<T> = None;
    Box::new(move |stream| {
        let found = stream
            .map(move |batch, task| Ok((batch.clone(), task.evaluate(&value, batch)?, partition.find(batch, task)?)));
        found.in_order(move |(batch, column, restarts)| {
            let restarts = last_partition.starts(restarts);
            let mut sums = native_values::<T>(&column).to_vec();
            let mut valid = Vec::with_capacity(column.len());
            let nulls = column.nulls();
            for (row, (slot, restarts)) in sums.iter_mut().zip(&restarts).enumerate() {
                sum = match (sum.filter(|_| !restarts), nulls.is_none_or(|nulls| nulls.is_valid(row))) {
                    (Some(sum), true) => Some(add(sum, *slot).ok_or_else(|| Error::overflow(column.data_type()))?),
                    (None, true) => Some(*slot),
                    (sum, false) => sum,
                };
                *slot = sum.unwrap_or_default();
                valid.push(sum.is_some());
            }
            Ok((batch, primitive_array(column.data_type(), sums, Some(NullBuffer::from(valid)))?))
        })
    })
}
