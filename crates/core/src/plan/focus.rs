//! Telling the scans of datasets which rows a run wants, before it starts.
//!
//! A dataset takes its types from its files, and must not open those that a filter rules out. Which those are is known
//! only once the filters have moved down. So the plan is rewritten once for nothing but that.

use cursorx_expr::Needs;

use super::rewrite::rewrite;
use super::{Kind, Plan, Pushdown};
use crate::error::Result;
use crate::stream::deeper;

impl Plan {
    /// The plan once each scan has been [told](super::Scan::focus) its filters.
    pub(crate) fn focused(self, needs: &Needs, can_restart: bool) -> Result<Self> {
        if !self.has_dataset() {
            return Ok(self);
        }
        let root = rewrite(&self, Pushdown::new(self.context(), needs.clone()), Vec::new())?;
        let mut steps = vec![&root];
        let mut has_changed = false;
        while let Some(step) = steps.pop() {
            steps.extend(&step.inputs);
            if let Kind::Scan(scan) = &step.plan.0.kind {
                has_changed |= scan.write().focus(&step.wanted.filters, can_restart)?;
            }
        }
        if !has_changed {
            return Ok(self);
        }
        // Under other types, a filter may not get as far down.
        self.context().note_changed_types();
        self.rebuilt()?.focused(needs, can_restart)
    }

    fn has_dataset(&self) -> bool {
        match &self.0.kind {
            Kind::Scan(scan) => scan.read().is_dataset(),
            _ => deeper(|| self.0.inputs.iter().any(Plan::has_dataset)),
        }
    }
}
