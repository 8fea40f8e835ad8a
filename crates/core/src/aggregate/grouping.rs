//! Keys and aggregates as the caller gave them.

use cursorx_expr::{AGGREGATES, Call, Expr, ExprKind, IntoNamed, Named, Needs, col};

use super::Aggregation;
use crate::engine::{Shape, SortKey, nullable_field, schema_of};
use crate::verbs::project::check_unique;
use crate::verbs::{named, needs_of, resolve_named, show_named, with_named_windows};
use crate::{Flow, Result};

/// The keys of some groups and what is computed for each.
#[derive(Clone, Debug)]
pub struct Grouping {
    /// The keys, which become the first fields.
    pub keys: Vec<Named>,
    /// The other fields: aggregates, arithmetic over them and the keys, or values of the group's first row.
    pub outputs: Vec<Named>,
}

/// The call, if `expr` is an aggregate.
pub(super) fn as_aggregate(expr: &Expr) -> Option<&Call> {
    let ExprKind::Call(call) = &expr.kind else { return None };
    let is_scalar = matches!(&*call.name, "min" | "max") && call.args.0.iter().flatten().count() > 1;
    (call.receiver.is_none() && AGGREGATES.contains(&&*call.name) && !is_scalar).then_some(call)
}

/// Whether `expr` holds an aggregate that is `such`.
pub(super) fn has_aggregate(expr: &Expr, such: &impl Fn(&Call) -> bool) -> bool {
    as_aggregate(expr).map_or_else(|| expr.children().into_iter().any(|child| has_aggregate(child, such)), such)
}

/// Whether the call is `count(~)`, `count(1)` or `count()`, which read no field.
pub(super) fn counts_rows(call: &Call) -> bool {
    let is_every_row = |arg: &Expr| arg.kind == ExprKind::Row || *arg == cursorx_expr::lit(1);
    call.name == "count" && call.args.0.iter().flatten().flatten().flatten().all(is_every_row)
}

impl Grouping {
    /// Collects what a caller gave.
    pub fn new(
        keys: impl IntoIterator<Item = impl IntoNamed>,
        outputs: impl IntoIterator<Item = impl IntoNamed>,
    ) -> Result<Self> {
        Ok(Self { keys: named(keys)?, outputs: named(outputs)? })
    }

    /// Calls `attach` with calculations along the order made into hidden fields of `flow`.
    pub fn with_windows<F: Flow>(self, flow: F, attach: impl FnOnce(F, Self) -> Result<F>) -> Result<F> {
        let key_count = self.keys.len();
        with_named_windows(flow, [self.keys, self.outputs].concat(), |flow, mut keys| {
            let outputs = keys.split_off(key_count);
            attach(flow, Self { keys, outputs })
        })
    }

    /// The arguments as a script would write them.
    pub fn describe(&self) -> String {
        format!("{}; {}", show_named(&self.keys), show_named(&self.outputs))
    }

    /// Whether some aggregate needs every value of its group, not just a small state.
    pub fn is_holistic(&self) -> bool {
        self.outputs
            .iter()
            .any(|output| has_aggregate(&output.expr, &|call| matches!(&*call.name, "icount" | "median")))
    }

    /// The fields of the groups, and the order that they have if those of `input` are taken as they come.
    pub fn shape(&self, input: &Shape) -> Result<Shape> {
        let bound = Aggregation::bind(self, input, &input.fields, &Needs::All)?;
        let fields = bound
            .schema()
            .fields()
            .iter()
            .map(|field| nullable_field(field.name(), cursorx_expr::types::logical(field.data_type())));
        let fields = schema_of(fields);
        check_unique(fields.fields())?;
        let keys = self.resolved_keys(input)?;
        let named_key = |key: &SortKey| {
            keys.iter().find(|(_, expr)| *expr == key.expr).map(|(name, _)| SortKey { expr: col(name), ..*key })
        };
        Ok(Shape { fields, order: input.order.iter().map_while(named_key).collect() })
    }

    /// Each key's name and value.
    pub fn resolved_keys(&self, input: &Shape) -> Result<Vec<(String, Expr)>> {
        self.keys.iter().map(|key| resolve_named(key, &input.fields)).collect()
    }

    /// The input fields that the keys and the `wanted` outputs read.
    pub fn needs(&self, input: &Shape, wanted: &Needs) -> Needs {
        let mut needs = needs_of(self.keys.iter().map(|key| &key.expr), &input.fields);
        for (name, expr) in self.outputs.iter().filter_map(|output| resolve_named(output, &input.fields).ok()) {
            let Some(members) = wanted.get(&name) else { continue };
            // Aggregates that keep records need only the members that are read of them, where that can be told.
            let Ok(reading) = expr.rewrite(&mut |node| {
                let (aggregate, read) = match &node.kind {
                    ExprKind::Member(record, member) => (&**record, Needs::field(member)),
                    _ => (node, if *node == expr { members.clone() } else { Needs::All }),
                };
                let call = as_aggregate(aggregate);
                let kept = call.filter(|call| {
                    matches!(&*call.name, "maxp" | "minp") || call.name == "top" && call.args.0.len() > 1
                });
                if let Some(call) = kept {
                    needs.merge(if call.name == "top" && aggregate == node { &Needs::All } else { &read });
                    needs.merge(&needs_of(call.args.exprs(), &input.fields));
                }
                Ok::<_, std::convert::Infallible>(
                    (kept.is_some() || call.is_some_and(counts_rows)).then(|| cursorx_expr::lit(1)),
                )
            });
            needs.merge(&reading.needs());
        }
        needs
    }
}
