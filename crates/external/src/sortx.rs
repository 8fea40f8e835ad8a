//! The verbs that give all their rows only after they have read all.

use cursorx_core::engine::{Input, Output, Properties, RowEffect, Stage, Stream, Traits};
use cursorx_core::internal::{BoundKeys, check_not_quoted, check_orderable, show_keys, spool};
use cursorx_core::{Result, SortKey};
use cursorx_expr::Needs;

use crate::sort::{Sort, sort};

pub(crate) struct Sortx(pub Vec<SortKey>);

impl Sortx {
    fn is_free(&self, input: &Properties) -> bool {
        SortKey::resolve_all(&self.0, &input.fields).is_ok_and(|keys| input.order.starts_with(&keys))
    }
}

impl Stage for Sortx {
    fn describe(&self) -> String {
        format!("sortx({})", show_keys(&self.0))
    }

    fn properties(&self, input: &Properties) -> Result<Properties> {
        let mut order = SortKey::resolve_all(&self.0, &input.fields)?;
        BoundKeys::new(&order, &input.fields)?;
        for key in &order {
            check_not_quoted(&key.expr, &input.fields)?;
            check_orderable("sortx", &key.expr, &input.fields)?;
        }
        // The sort is stable, so ties are still in the order they came in.
        let ties: Vec<_> =
            input.order.iter().filter(|old| order.iter().all(|new| new.expr != old.expr)).cloned().collect();
        order.extend(ties);
        Ok(Properties { fields: input.fields.clone(), order })
    }

    fn reads(&self, input: &Properties, _: &Needs) -> Needs {
        if self.is_free(input) { Needs::none() } else { SortKey::needs(&self.0, &input.fields) }
    }

    fn traits(&self, input: &Properties) -> Traits {
        if self.is_free(input) {
            return RowEffect::Kept.into();
        }
        Traits {
            drained_inputs: &[0],
            runtime_filter: Some((0, self.0[0].expr.clone())),
            ..RowEffect::Reordered.into()
        }
    }

    fn open(&self, input: Input, output: &Output) -> Result<Stream> {
        if self.is_free(&input.properties) {
            return Ok(input.stream);
        }
        let keys = &SortKey::resolve_all(&self.0, &input.properties.fields)?;
        let (limit, filter) = (output.limit, output.filter.clone());
        sort(input.stream, Sort { keys, input: &input.schema, kept: &output.schema, limit, filter })
    }
}

pub(crate) struct Spooled;

impl Stage for Spooled {
    fn describe(&self) -> String {
        "spool".into()
    }

    fn traits(&self, _: &Properties) -> Traits {
        Traits { drained_inputs: &[0], ..Traits::default() }
    }

    fn open(&self, input: Input, _: &Output) -> Result<Stream> {
        let bytes = input.context().batch_bytes();
        spool(input.stream, &input.schema, bytes)
    }
}
