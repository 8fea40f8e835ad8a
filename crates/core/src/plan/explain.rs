//! Printing a rewritten plan, and after a run what each node did.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::rewrite::{Step, rewrite};
use super::{Dialect, Kind, Plan, Pushdown};
use crate::batch::LINE;
use crate::context::Context;
use crate::error::Result;
use crate::order::show_keys;
use crate::stream::deeper;

/// What one node has done.
#[derive(Default)]
pub(super) struct Meter {
    pub rows: AtomicU64,
    /// The time in its pulls, those of its inputs included.
    pub nanos: AtomicU64,
    pub spilled: Arc<AtomicU64>,
}

impl Plan {
    /// Its nodes from last to first, each with the fields that are read from it and its known order.
    ///
    /// With a `dialect`, it is the plan of an export to text of that kind.
    pub fn explain(&self, dialect: Option<&Dialect>) -> Result<String> {
        let plan = self.rebuilt()?;
        let root = rewrite(&plan, Pushdown::new(plan.context(), plan.export_needs(dialect)), Vec::new())?;
        let mut text = String::new();
        root.walk(0, &mut |step, depth| text += &(step.line(depth) + "\n"));
        Ok(text)
    }
}

impl Step {
    /// Visits it and all beneath it. The rows that a verb was called on keep its depth, and its other inputs go deeper.
    fn walk(&self, depth: usize, visit: &mut dyn FnMut(&Step, usize)) {
        visit(self, depth);
        let are_peers = self.traits.is_union || self.traits.is_side_by_side;
        let (main, others) = self.inputs.split_at(usize::from(!are_peers).min(self.inputs.len()));
        deeper(|| {
            others.iter().for_each(|input| input.walk(depth + 1, visit));
            main.iter().for_each(|input| input.walk(depth, visit));
        });
    }

    fn line(&self, depth: usize) -> String {
        let (plan, wanted) = (&self.plan, &self.wanted);
        let node = match &plan.0.kind {
            Kind::Scan(scan) => scan.read().describe(),
            Kind::Operator(operator) => operator.describe(),
            Kind::Tap(_) => "channel".into(),
            Kind::Pushed(_) => "the rows that are pushed".into(),
            Kind::Resumed(_) => format!("the rest of {}", plan.name()),
        };
        let schema = wanted.schema(&plan.properties().fields);
        let names = schema.fields().iter().map(|field| if field.name() == LINE { "<raw line>" } else { field.name() });
        let mut line = format!("{}{node}  fields: [{}]", "  ".repeat(depth), names.collect::<Vec<_>>().join(", "));
        if !plan.properties().order.is_empty() {
            let _ = write!(line, "  order: [{}]", show_keys(&plan.properties().order));
        }
        let runtime = wanted.runtime_filters.iter().map(|filter| format!("{} at run time", filter.field()));
        let filters: Vec<_> = wanted.filters.iter().map(ToString::to_string).chain(runtime).collect();
        if matches!(plan.0.kind, Kind::Scan(_)) && !filters.is_empty() {
            let _ = write!(line, "  filters: [{}]", filters.join(", "));
        }
        line.replace('\0', "_")
    }
}

/// Reports the meters of a run to the job's hook when it is dropped.
pub(crate) struct Profile {
    context: Context,
    lines: Vec<Line>,
}

struct Line {
    text: String,
    meter: Arc<Meter>,
    inputs: Vec<Arc<Meter>>,
}

impl Profile {
    /// The `meters` are found by the addresses of their steps.
    pub(super) fn new(root: &Step, meters: &HashMap<*const Step, Arc<Meter>>) -> Self {
        let meter = |step: &Step| meters.get(&std::ptr::from_ref(step)).cloned().unwrap_or_default();
        let mut lines = Vec::new();
        root.walk(0, &mut |step, depth| {
            lines.push(Line {
                text: step.line(depth),
                meter: meter(step),
                inputs: step.inputs.iter().map(meter).collect(),
            });
        });
        Self { context: root.plan.context().clone(), lines }
    }
}

impl Drop for Profile {
    fn drop(&mut self) {
        let mut report = String::new();
        for Line { text, meter, inputs } in &self.lines {
            let of_inputs: u64 = inputs.iter().map(|input| input.nanos.load(Relaxed)).sum();
            let milliseconds = meter.nanos.load(Relaxed).saturating_sub(of_inputs) as f64 / 1e6;
            let _ = write!(report, "{text}  rows: {}  time: {milliseconds:.1} ms", meter.rows.load(Relaxed));
            if let spilled @ 1.. = meter.spilled.load(Relaxed) {
                let _ = write!(report, "  spilled: {:.1} MiB", spilled as f64 / f64::from(1 << 20));
            }
            report.push('\n');
        }
        self.context.profile_hook().inspect(|hook| hook(&report));
    }
}
