//! The join against a table in memory.

use std::sync::Arc;

use cursorx_expr::Needs;

use super::{Dimension, Matching};
use crate::engine::{BoundKeys, Demand, Input, Operator, Shape, Verb};
use crate::{Result, Table};

pub(super) struct Lookup {
    pub table: Table,
    pub join: Matching,
}

impl Verb for Lookup {
    fn describe(&self) -> String {
        format!("join({})", self.join.describe("table"))
    }

    fn shape(&self, input: &Shape) -> Result<Shape> {
        self.join.shape(input, self.table.schema())
    }

    fn reads(&self, input: &Shape) -> Needs {
        self.join.reads(input)
    }

    fn demand(&self, input: &Shape, wanted: &Demand) -> Demand {
        self.join.demand(input, wanted)
    }

    fn open(&self, input: &Input<'_>, wanted: &Demand) -> Result<Operator> {
        let fields = self.table.schema();
        let (ours, theirs, key_types) = self.join.resolve_keys(&input.shape.fields, fields)?;
        let matched = Arc::new(self.join.needs_of_match(fields, &wanted.needs)?.prune(fields));
        let theirs = BoundKeys::with_types(&theirs, fields, &key_types)?;
        let name = self.table.name();
        let dimension = Dimension::build(
            input.context,
            name,
            self.table.batches(),
            &theirs,
            &matched,
            self.join.allows_duplicates(),
        )?;
        dimension.into_stage(
            &self.join,
            BoundKeys::with_types(&ours, &input.schema, &key_types)?,
            &input.schema,
            fields,
            wanted,
        )
    }

    fn keeps_field(&self, input: &Shape, index: usize) -> bool {
        !self.join.replaces(input.fields.field(index).name())
    }

    fn yields_to_filters(&self) -> bool {
        self.join.keeps_every_row()
    }

    fn wants_as_text(&self, input: &Shape) -> Vec<String> {
        let [ours, _] = self.join.wanted_as_text(&input.fields, self.table.schema());
        ours
    }
}
