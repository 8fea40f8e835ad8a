//! Keeping the first row of each run of equal keys.

use cursorx_expr::{Expr, Needs};

use crate::batch::{keep_rows, needs_of};
use crate::error::Result;
use crate::order::{LastKey, RunFinder};
use crate::plan::{Input, Output, Properties, Stage};
use crate::stream::Stream;

pub(crate) struct FirstOfRuns(pub Vec<Expr>);

impl Stage for FirstOfRuns {
    fn describe(&self) -> String {
        format!("group@1({})", self.0.iter().map(Expr::to_string).collect::<Vec<_>>().join(", "))
    }

    fn properties(&self, input: &Properties) -> Result<Properties> {
        RunFinder::new(&self.0, &input.fields, &input.fields).map(|_| input.clone())
    }

    fn reads(&self, input: &Properties, _: &Needs) -> Needs {
        needs_of(&self.0, &input.fields)
    }

    fn open(&self, input: Input, output: &Output) -> Result<Stream> {
        let finder = RunFinder::new(&self.0, &input.properties.fields, &input.schema)?;
        let schema = output.schema.clone();
        let mut last = LastKey::default();
        Ok(input
            .stream
            .map(move |batch, task| Ok((batch.clone(), finder.find(batch, task)?)))
            .in_order(move |(batch, starts)| Ok((batch, last.starts(starts))))
            .map_items(move |(batch, starts)| keep_rows(&batch, &schema, starts)))
    }
}
