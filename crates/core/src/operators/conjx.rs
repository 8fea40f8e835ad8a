//! Cursors one after another.

use cursorx_expr::Needs;

use super::{union_fields, union_name};
use crate::error::Result;
use crate::plan::{Input, Operator, Output, Properties, RowEffect, Traits};
use crate::stream::Stream;

pub(crate) struct Conjx {
    /// What messages call the inputs.
    pub names: Vec<String>,
}

impl Operator for Conjx {
    fn describe(&self) -> String {
        "conjx".into()
    }

    fn name(&self, inputs: &[&str]) -> String {
        union_name(inputs)
    }

    fn properties(&self, inputs: &[&Properties]) -> Result<Properties> {
        union_fields(inputs, &self.names).map(Properties::unordered)
    }

    fn reads(&self, _: &[&Properties], _: usize, _: &Needs) -> Needs {
        Needs::none()
    }

    fn traits(&self, _: &[&Properties]) -> Traits {
        Traits { is_union: true, ..RowEffect::Kept.into() }
    }

    fn open(&self, inputs: Vec<Input>, _: &Output) -> Result<Stream> {
        let context = inputs[0].context().clone();
        Ok(Stream::chain(&context, inputs.into_iter().map(|input| input.stream).collect(), 2 * context.threads()))
    }
}
