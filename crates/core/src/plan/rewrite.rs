//! The rewriting pass: projections, filters and limits move as far down as they can.

use std::sync::Arc;

use cursorx_expr::original::Subtype;
use cursorx_expr::{Expr, Needs};

use super::filter::{Filter, Predicate};
use super::{Kind, Limit, Operator, Plan, Pushdown, RowEffect, RuntimeFilter, Traits};
use crate::batch::needs_of;
use crate::error::Result;
use crate::stream::deeper;

/// A node of the rewritten tree, which is the one that is opened and explained.
pub(super) struct Step {
    /// Its kind, name and properties. The inputs are the steps below.
    pub plan: Plan,
    pub traits: Traits,
    pub wanted: Pushdown,
    /// Where it publishes its runtime filter.
    pub filter: Option<RuntimeFilter>,
    pub inputs: Vec<Step>,
}

impl Drop for Step {
    fn drop(&mut self) {
        deeper(|| self.inputs.clear());
    }
}

impl Step {
    fn new(plan: &Plan, wanted: Pushdown, inputs: Vec<Step>) -> Self {
        Self { plan: plan.clone(), traits: plan.traits(), wanted, filter: None, inputs }
    }

    /// Whether a scan beneath it has been given `filter`.
    fn has_scan_with(&self, filter: &RuntimeFilter) -> bool {
        self.wanted.runtime_filters.iter().any(|own| own.field() == filter.field())
            && deeper(|| {
                matches!(self.plan.0.kind, Kind::Scan(_)) || self.inputs.iter().any(|input| input.has_scan_with(filter))
            })
    }
}

/// The steps that give what is `wanted` of the rows of `plan` that pass the `predicates`.
pub(super) fn rewrite(mut plan: &Plan, mut wanted: Pushdown, mut predicates: Vec<Predicate>) -> Result<Step> {
    // Filters are taken out of the tree on the way down, and put back where they can go no further.
    let mut found = Vec::new();
    while let Some(filter) = plan.operator::<Filter>() {
        plan = &plan.0.inputs[0];
        found.push(filter.predicates(&plan.properties().fields)?);
    }
    predicates.splice(0..0, found.into_iter().rev().flatten());

    let traits = plan.traits();
    let (mut moving, staying) = partition(plan, &traits, predicates);
    let required = staying.iter().filter(|predicate| !predicate.is_hint);
    let conditions: Vec<Expr> = required.map(|predicate| predicate.condition.clone()).collect();
    if matches!(plan.0.kind, Kind::Scan(_)) {
        moving.extend(staying);
    }
    moving.extend(traits.hint.clone().map(Predicate::hint));
    if conditions.is_empty() {
        return deeper(|| rewrite_node(plan, traits, wanted, moving));
    }
    let above = wanted.clone();
    wanted.needs.merge(&needs_of(&conditions, &plan.properties().fields));
    wanted.limit = None;
    wanted.only_extremes = false;
    let input = deeper(|| rewrite_node(plan, traits, wanted, moving))?;
    let filter = Kind::Operator(Arc::new(Filter(conditions)));
    let filter = Plan::node(plan.context(), filter, vec![plan.clone()], plan.0.name.clone(), plan.properties().clone());
    Ok(Step::new(&filter, above, vec![input]))
}

/// The predicates that may go beneath `plan`'s node, and those that must stay above it.
fn partition(plan: &Plan, traits: &Traits, predicates: Vec<Predicate>) -> (Vec<Predicate>, Vec<Predicate>) {
    match &plan.0.kind {
        Kind::Scan(scan) if scan.read().applies_filters() => return (predicates, Vec::new()),
        _ if predicates.is_empty() || traits.rows == RowEffect::Opaque => return (Vec::new(), predicates),
        _ => {}
    }
    let is_unchanged = unchanged_fields(plan, traits);
    let (mut moving, mut staying) = (Vec::new(), Vec::new());
    for predicate in predicates {
        // One that can fail must not come to see rows that would have been dropped before it.
        let is_guarded = predicate.can_fail && (traits.rows == RowEffect::Filtered || !staying.is_empty());
        let reads_unchanged =
            matches!(&predicate.needs, Needs::Only(fields) if fields.keys().all(|name| is_unchanged(name)));
        if reads_unchanged && !is_guarded { moving.push(predicate) } else { staying.push(predicate) }
    }
    (moving, staying)
}

/// Tells whether a field has the same values and type beneath `plan`'s node.
fn unchanged_fields<'a>(plan: &'a Plan, traits: &Traits) -> impl Fn(&str) -> bool + use<'a> {
    let passed = plan.passed_fields(traits);
    let widened_from = if traits.is_union { &plan.0.inputs[..] } else { &[] };
    let type_in = |plan: &'a Plan, name: &str| {
        let field = plan.properties().fields.field_with_name(name).ok()?;
        Some((field.data_type(), Subtype::of(field)))
    };
    move |name| passed.contains(name) && widened_from.iter().all(|input| type_in(input, name) == type_in(plan, name))
}

fn rewrite_node(plan: &Plan, traits: Traits, mut wanted: Pushdown, predicates: Vec<Predicate>) -> Result<Step> {
    let inputs = &plan.0.inputs;
    match &plan.0.kind {
        Kind::Operator(operator) => rewrite_operator(plan, &**operator, traits, wanted, predicates),
        Kind::Tap(branch) => {
            let mut of_source =
                Pushdown { runtime_filters: Vec::new(), limit: None, only_extremes: false, ..wanted.clone() };
            of_source.needs.merge(&plan.branch_needs());
            let source = rewrite(&inputs[0], of_source, Vec::new())?;
            let branch = rewrite(&inputs[1], Pushdown::new(plan.context(), branch.needs()), Vec::new())?;
            Ok(Step::new(plan, wanted, vec![source, branch]))
        }
        Kind::Scan(_) | Kind::Pushed(_) | Kind::Resumed(_) => {
            wanted.only_extremes &= predicates.is_empty();
            wanted.filters = predicates.into_iter().map(|predicate| predicate.condition).collect();
            Ok(Step::new(plan, wanted, Vec::new()))
        }
    }
}

fn rewrite_operator(
    plan: &Plan,
    operator: &dyn Operator,
    traits: Traits,
    wanted: Pushdown,
    predicates: Vec<Predicate>,
) -> Result<Step> {
    let (context, inputs) = (plan.context(), &plan.0.inputs);
    let own_filter = traits.runtime_filter.as_ref().and_then(|(index, key)| {
        // A sort has a threshold only if few of its rows are wanted.
        let is_of_use = inputs.len() > 1 || wanted.limit.is_some();
        Some((*index, RuntimeFilter::new(inputs[*index].key_field(key).filter(|_| is_of_use)?.name())))
    });
    let mut passing_filters = wanted.runtime_filters.clone();
    if !passing_filters.is_empty() {
        let is_unchanged = unchanged_fields(plan, &traits);
        passing_filters.retain(|filter| traits.rows != RowEffect::Opaque && is_unchanged(filter.field()));
    }
    let limit = match plan.operator::<Limit>() {
        Some(limit) => limit.rows_read(wanted.limit),
        None => wanted.limit.filter(|_| traits.rows == RowEffect::Kept),
    };
    let rewrite_input = |(index, needs): (usize, Needs)| {
        let (mut of_input, mut own_predicates) = (Pushdown::new(context, needs), Vec::new());
        if index == 0 || traits.is_union {
            of_input.runtime_filters.clone_from(&passing_filters);
            of_input.limit = limit;
            let is_chain = traits.is_union && traits.rows == RowEffect::Kept;
            of_input.only_extremes = traits.reads_only_extremes || wanted.only_extremes && is_chain;
            own_predicates.clone_from(&predicates);
        }
        of_input
            .runtime_filters
            .extend(own_filter.iter().filter(|(on, _)| *on == index).map(|(_, filter)| filter.clone()));
        if !traits.drained_inputs.contains(&index) {
            let among = if traits.is_side_by_side { inputs.len() } else { 1 };
            of_input.batch_bytes = wanted.batch_bytes.min(context.batch_bytes_among(among));
        }
        rewrite(&inputs[index], of_input, own_predicates)
    };
    let needs = plan.input_needs(operator, &traits, &wanted.needs);
    let inputs = needs.into_iter().enumerate().map(rewrite_input).collect::<Result<Vec<_>>>()?;
    let filter = own_filter.filter(|(index, filter)| inputs[*index].has_scan_with(filter)).map(|(_, filter)| filter);
    Ok(Step { plan: plan.clone(), traits, wanted, filter, inputs })
}

impl Plan {
    /// Its node's operator, if that is a `T`.
    fn operator<T: Operator>(&self) -> Option<&T> {
        let Kind::Operator(operator) = &self.0.kind else { return None };
        (&**operator as &dyn std::any::Any).downcast_ref()
    }
}
