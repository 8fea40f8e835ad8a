//! Keys and aggregates as the caller gave them.

use cursorx_expr::{Expr, ExprKind, IntoNamed, Named, Needs, col};

use super::Aggregation;
use super::function::{Aggregate, Function};
use crate::batch::{check_unique, needs_of};
use crate::error::Result;
use crate::fields::{named, resolve_named, show_named};
use crate::order::{SortKey, check_not_quoted};
use crate::plan::Properties;

/// The keys of some groups and what is computed for each.
#[derive(Clone, Debug)]
pub struct Grouping {
    /// The keys, which become the first fields.
    pub keys: Vec<Named>,
    /// The other fields: aggregates, and arithmetic over them and the keys.
    pub outputs: Vec<Named>,
    /// Whether groups are runs of adjacent rows. There, a field outside any aggregate is that of the run's first row.
    pub is_of_runs: bool,
}

impl Grouping {
    /// Collects what a caller gave.
    pub fn new(
        keys: impl IntoIterator<Item = impl IntoNamed>,
        outputs: impl IntoIterator<Item = impl IntoNamed>,
    ) -> Result<Self> {
        Ok(Self { keys: named(keys)?, outputs: named(outputs)?, is_of_runs: false })
    }

    /// The arguments as a script would write them.
    pub fn describe(&self) -> String {
        format!("{}; {}", show_named(&self.keys), show_named(&self.outputs))
    }

    /// Whether some aggregate needs every value of its group, not just a small state.
    pub fn is_holistic(&self) -> bool {
        self.outputs.iter().any(|output| Aggregate::any_in(&output.expr, &|aggregate| aggregate.is_holistic()))
    }

    /// Whether it has one group, and asks only for the count of rows and for the extremes of whole fields.
    pub fn reads_only_extremes(&self, input: &Properties) -> bool {
        let is_field = |value: &Expr| input.fields.fields().iter().any(|field| *value == col(field.name()));
        let needs_more = |aggregate: Aggregate<'_>| match aggregate.function {
            Function::Min | Function::Max => !aggregate.call.args.exprs().all(is_field),
            _ => !aggregate.counts_rows(),
        };
        self.keys.is_empty() && !self.outputs.iter().any(|output| Aggregate::any_in(&output.expr, &needs_more))
    }

    /// The fields of the groups, and the order that they have if those of `input` are taken as they come.
    pub fn properties(&self, input: &Properties) -> Result<Properties> {
        let fields = Aggregation::bind(self, input, &input.fields, &Needs::All)?.schema().clone();
        check_unique(fields.fields())?;
        let keys = self.resolved_keys(input)?;
        keys.iter().try_for_each(|(_, key)| check_not_quoted(key, &input.fields))?;
        let named_key = |key: &SortKey| {
            keys.iter().find(|(_, expr)| *expr == key.expr).map(|(name, _)| SortKey { expr: col(name), ..*key })
        };
        Ok(Properties { fields, order: input.order.iter().map_while(named_key).collect() })
    }

    /// Each key's name and value.
    pub fn resolved_keys(&self, input: &Properties) -> Result<Vec<(String, Expr)>> {
        self.keys.iter().map(|key| resolve_named(key, &input.fields)).collect()
    }

    /// The input fields that the keys and the `wanted` outputs read.
    pub fn needs(&self, input: &Properties, wanted: &Needs) -> Needs {
        let mut needs = needs_of(self.keys.iter().map(|key| &key.expr), &input.fields);
        for (name, expr) in self.outputs.iter().filter_map(|output| resolve_named(output, &input.fields).ok()) {
            let Some(members) = wanted.get(&name) else { continue };
            // Aggregates that keep records need only the members that are read of them, where that can be told.
            let Ok(reading) = expr.rewrite(&mut |node| {
                let (aggregate, read) = match &node.kind {
                    ExprKind::Member(record, member) => (&**record, Needs::field(member)),
                    _ => (node, if *node == expr { members.clone() } else { Needs::All }),
                };
                if let Some(field) = Aggregate::of(node).and_then(|found| found.counted_field(&input.fields)) {
                    needs.add(field, Needs::none());
                    return Ok(Some(cursorx_expr::lit(1)));
                }
                let Some(found) = Aggregate::of(aggregate).filter(|found| found.keeps_rows() || found.counts_rows())
                else {
                    return Ok::<_, std::convert::Infallible>(None);
                };
                if found.keeps_rows() {
                    needs.merge(if found.function == Function::Top && aggregate == node { &Needs::All } else { &read });
                    needs.merge(&needs_of(found.call.args.exprs(), &input.fields));
                }
                Ok(Some(cursorx_expr::lit(1)))
            });
            needs.merge(&reading.needs());
        }
        needs
    }
}
