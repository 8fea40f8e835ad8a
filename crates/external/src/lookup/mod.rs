//! Joining rows in any order to a dimension of any size.

mod merging;
mod strategies;

use cursorx_core::engine::{Input, Output, Properties, RowEffect, Stream, Traits};
use cursorx_core::internal::{Matching, Operator, Plan};
use cursorx_core::{Join, Result, SortKey};
use cursorx_expr::{ExprKind, Needs};

use self::strategies::{Side, Sides};

/// What the caller knows that can make [`joinx`](crate::ExternalVerbs::joinx) faster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    /// Nothing. The rows keep their order.
    #[default]
    KeepOrder,
    /// The rows may come out in any order, which saves sorting them back: `@u` in scripts.
    AnyOrder,
    /// There are few rows, so only the dimension's blocks that hold their keys are read: `@q` in scripts.
    FewRows,
    /// The rows and the dimension are both ordered by the key, which is checked: `@m` in scripts.
    BothOrdered,
}

pub(crate) struct ExternalLookup {
    join: Matching,
    strategy: Strategy,
}

impl ExternalLookup {
    pub fn new(dimension: &Plan, join: Join, strategy: Strategy) -> Result<Self> {
        let name = |key: &SortKey| if let ExprKind::Name(name) = &key.expr.kind { Some(name.clone()) } else { None };
        let join =
            Matching::new(join, |count| dimension.properties().order.iter().map_while(name).take(count).collect())?;
        Ok(Self { join, strategy })
    }

    /// Whether each input is known to be in the order of its keys.
    fn are_ordered(&self, inputs: &[&Properties]) -> [bool; 2] {
        let keys = self.join.keys(inputs).ok();
        [0, 1].map(|side| keys.as_ref().is_some_and(|(keys, _)| inputs[side].order.starts_with(&keys[side])))
    }
}

impl Operator for ExternalLookup {
    fn describe(&self) -> String {
        format!("joinx{}", self.join.describe(["", "u", "q", "m"][self.strategy as usize]))
    }

    fn properties(&self, inputs: &[&Properties]) -> Result<Properties> {
        let joined = self.join.properties(inputs)?;
        Ok(if self.strategy == Strategy::AnyOrder { Properties::unordered(joined.fields) } else { joined })
    }

    fn reads(&self, inputs: &[&Properties], index: usize, wanted: &Needs) -> Needs {
        self.join.reads(inputs, index, wanted)
    }

    fn traits(&self, inputs: &[&Properties]) -> Traits {
        let hashed = self.join.traits();
        // An ordered dimension that is too large streams past the rows.
        let is_streamed = self.are_ordered(inputs)[1];
        match self.strategy {
            // Rows that were dropped first would not have their order checked.
            Strategy::BothOrdered => Traits { matched_keys: hashed.matched_keys, ..Traits::default() },
            Strategy::FewRows => Traits {
                drained_inputs: if is_streamed { &[0] } else { &[0, 1] },
                runtime_filter: hashed.matched_keys[1].first().map(|key| (1, key.clone())),
                // A limit would hide none of the rows from it.
                rows: if hashed.rows == RowEffect::Kept { RowEffect::Reordered } else { hashed.rows },
                ..hashed
            },
            Strategy::KeepOrder | Strategy::AnyOrder => Traits {
                drained_inputs: if is_streamed { &[] } else { &[1] },
                rows: if hashed.rows == RowEffect::Kept { RowEffect::Reordered } else { hashed.rows },
                ..hashed
            },
        }
    }

    fn open(&self, inputs: Vec<Input>, output: &Output) -> Result<Stream> {
        let are_ordered = self.are_ordered(&[&inputs[0].properties, &inputs[1].properties]);
        let (join, probe, build) = self.join.bind(inputs, output)?;
        let sides = Sides {
            join,
            probe: Side { input: probe, is_ordered: are_ordered[0] },
            build: Side { input: build, is_ordered: are_ordered[1] },
            keeps_order: self.strategy != Strategy::AnyOrder,
        };
        match self.strategy {
            Strategy::BothOrdered => Ok(sides.merge()),
            Strategy::FewRows => sides.rows_first(),
            Strategy::KeepOrder | Strategy::AnyOrder => Ok(sides.dimension_first()),
        }
    }
}
