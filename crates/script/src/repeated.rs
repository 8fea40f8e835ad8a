//! Calls that a loop repeats, which are bound once instead of each time round.
//!
//! An argument that has changed from one call to the next becomes a field of one row. The others stay constants, as
//! a format or a pattern must.

use std::mem::discriminant;
use std::ops::Range;

use cursorx::arrow::array::{RecordBatch, RecordBatchOptions};
use cursorx::arrow::datatypes::{Field, Schema, SchemaRef};
use cursorx::expr::{Bound, ExprKind, Span};
use cursorx::{Expr, Value, col, lit};
use foldhash::HashMap;

use crate::evaluate::with_children;

/// What is remembered is not counted against the memory budget, so there is little of it.
const MAX_SITES: usize = 256;
const MAX_TEXT: usize = 1024;

/// These read the clock, or the digits of a constant, when they are bound.
const BOUND_EACH_TIME: [&str; 3] = ["now", "age", "decimal"];

/// The calls that have run, by the address of their source text and their place in it.
#[derive(Default)]
pub(crate) struct RepeatedCalls(HashMap<(*const u8, Range<usize>), Site>);

struct Site {
    /// Keeps the address from being used for another text.
    _span: Span,
    arguments: Vec<Argument>,
    binding: Binding,
}

struct Argument {
    value: Value,
    varies: bool,
}

enum Binding {
    Due,
    Ready(SchemaRef, Bound),
    /// As when a pattern varies.
    Impossible,
}

impl RepeatedCalls {
    /// The value of the call `expr` on `values`, within `limit` bytes. `None` leaves it, or its error, to the caller.
    pub fn compute(&mut self, expr: &Expr, values: &[Value], limit: usize) -> Option<Value> {
        let (ExprKind::Call(call), Some(span)) = (&expr.kind, &expr.span) else { return None };
        if BOUND_EACH_TIME.contains(&&call.name[..]) || !values.iter().all(is_same_as_field) {
            return None;
        }
        let key = (span.source().as_ptr(), span.range());
        if let Some(site) = self.0.get_mut(&key) {
            site.note(values);
            return site.compute(expr, values, limit);
        }
        if self.0.len() == MAX_SITES {
            self.0.clear();
        }
        let arguments = values.iter().map(|value| Argument { value: value.clone(), varies: false }).collect();
        self.0.insert(key, Site { _span: span.clone(), arguments, binding: Binding::Due });
        None
    }
}

/// Whether a field that holds `value` acts as the constant does. Beside a decimal, a float would not.
fn is_same_as_field(value: &Value) -> bool {
    match value {
        Value::Text(text) => text.len() <= MAX_TEXT,
        Value::Bool(_)
        | Value::Int(_)
        | Value::Float(_)
        | Value::Date(_)
        | Value::DateTime(_)
        | Value::Instant(_)
        | Value::Time(_) => true,
        _ => false,
    }
}

impl Site {
    /// Makes the binding due if `values` do not fit it.
    fn note(&mut self, values: &[Value]) {
        for (argument, value) in self.arguments.iter_mut().zip(values) {
            let fits = match (&argument.value, value) {
                (known, value) if discriminant(known) != discriminant(value) => false,
                _ if argument.varies => true,
                // -0.0 equals 0.0, but is spelled otherwise.
                (Value::Float(known), Value::Float(value)) => known.to_bits() == value.to_bits(),
                (known, value) => known == value,
            };
            if !fits {
                *argument = Argument { value: value.clone(), varies: true };
                self.binding = Binding::Due;
            }
        }
    }

    fn compute(&mut self, expr: &Expr, values: &[Value], limit: usize) -> Option<Value> {
        if let Binding::Due = self.binding {
            self.binding = self.bind(expr, limit).unwrap_or(Binding::Impossible);
        }
        let Binding::Ready(schema, bound) = &self.binding else { return None };
        let varying = values.iter().zip(&self.arguments).filter(|(_, argument)| argument.varies);
        let columns = varying.map(|(value, _)| value.to_array(1)).collect();
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        let row = RecordBatch::try_new_with_options(schema.clone(), columns, &one_row).ok()?;
        Some(Value::from_array(&bound.evaluate_within(&row, limit).ok()?, 0))
    }

    fn bind(&self, expr: &Expr, limit: usize) -> Option<Binding> {
        let mut fields = Vec::new();
        let mut operands = self.arguments.iter().map(|Argument { value, varies }| {
            if !varies {
                return lit(value.clone());
            }
            let name = fields.len().to_string();
            fields.push(Field::new(&name, value.data_type(), true));
            col(name)
        });
        let call = with_children(expr, |written| Ok(operands.next().unwrap_or_else(|| written.clone()))).ok()?;
        let schema = Schema::new(fields);
        let bound = call.bind_within(&schema, limit.min(MAX_TEXT)).ok()?;
        Some(Binding::Ready(schema.into(), bound))
    }
}
