//! Stating an order, and checking it.

use cursorx_expr::Needs;

use crate::error::Result;
use crate::order::{BoundKeys, OrderCheck, SortKey, check_not_quoted, show_keys};
use crate::plan::{Input, Output, Properties, Stage};
use crate::stream::Stream;

pub(crate) struct CheckOrder(pub Vec<SortKey>);

impl Stage for CheckOrder {
    fn describe(&self) -> String {
        format!("ordered({})", show_keys(&self.0))
    }

    fn properties(&self, input: &Properties) -> Result<Properties> {
        let keys = SortKey::resolve_all(&self.0, &input.fields)?;
        keys.iter().try_for_each(|key| check_not_quoted(&key.expr, &input.fields))?;
        BoundKeys::new(&keys, &input.fields)?;
        let order = if input.order.starts_with(&keys) { input.order.clone() } else { keys };
        Ok(Properties { fields: input.fields.clone(), order })
    }

    fn reads(&self, input: &Properties, _: &Needs) -> Needs {
        SortKey::needs(&self.0, &input.fields)
    }

    fn open(&self, input: Input, _: &Output) -> Result<Stream> {
        let keys = SortKey::resolve_all(&self.0, &input.properties.fields)?;
        if input.properties.order.starts_with(&keys) {
            return Ok(input.stream);
        }
        Ok(OrderCheck::new(&input.name).apply(input.stream, BoundKeys::new(&keys, &input.schema)?))
    }
}
