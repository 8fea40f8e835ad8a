//! Grouping at any size: pre-aggregation in front of the external sort, or of hash partitions.
//!
//! Each worker reduces rows in a hash table for as long as that pays, and sends keys and states on. If the groups must
//! come in order they go to the sorter, whose ranges are reduced again as runs of adjacent keys. If not, they go to
//! partitions, which are reduced again one by one.
//!
//! `icount` and `median` need every value of a group, which may not fit in memory. So each has a *layer* of its own,
//! whose keys end in the value. Layer 0 carries the ordinary states.
//!
//! - An `icount`'s layer goes to partitions. Each distinct key that comes out is then counted in layer 0. Where
//!   groups are many, layer 0 would send most rows out a second time, so the states travel with those keys instead.
//! - A median's layer shares the sorter with layer 0: a key is the group, then the layer's number, then the value.

mod collect;
mod combine;
mod middles;
mod partitions;
mod records;
mod selection;
mod states;

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use cursorx_core::engine::{Input, Output, Properties, Stage, Stream, Task, Traits};
use cursorx_core::internal::{Adjacent, Aggregation, Grouping};
use cursorx_core::{Result, SortKey, col};
use cursorx_expr::Needs;

use self::collect::Collecting;
use self::records::{Layer, Records, Role};

pub(crate) struct Groupx {
    pub grouping: Grouping,
    pub any_order: bool,
}

impl Groupx {
    /// Whether the input's own order brings each group's rows together, in an order that will do.
    fn can_stream(&self, input: &Properties) -> Result<bool> {
        let keys: Vec<_> =
            self.grouping.resolved_keys(input)?.into_iter().map(|(_, key)| SortKey::rising(key)).collect();
        let leading = input.order.get(..keys.len()).unwrap_or_default();
        let is_permutation = || keys.iter().all(|key| leading.iter().any(|known| known.expr == key.expr));
        Ok(!self.grouping.is_holistic()
            && (leading == keys
                || self.any_order
                    && is_permutation()
                    && leading.iter().all(|known| keys.iter().any(|key| key.expr == known.expr))))
    }
}

impl Stage for Groupx {
    fn describe(&self) -> String {
        format!("groupx{}({})", if self.any_order { "@u" } else { "" }, self.grouping.describe())
    }

    fn properties(&self, input: &Properties) -> Result<Properties> {
        let fields = self.grouping.properties(input)?.fields;
        let keys = &fields.fields()[..if self.any_order { 0 } else { self.grouping.keys.len() }];
        Ok(Properties { order: keys.iter().map(|key| SortKey::rising(col(key.name()))).collect(), fields })
    }

    fn reads(&self, input: &Properties, wanted: &Needs) -> Needs {
        self.grouping.needs(input, wanted)
    }

    fn traits(&self, input: &Properties) -> Traits {
        let streams = !self.grouping.keys.is_empty() && self.can_stream(input).unwrap_or(false);
        Traits {
            drained_inputs: if streams { &[] } else { &[0] },
            reads_only_extremes: !self.grouping.is_of_runs && self.grouping.reads_only_extremes(input),
            ..Traits::default()
        }
    }

    fn open(&self, input: Input, output: &Output) -> Result<Stream> {
        if self.can_stream(&input.properties)? {
            return Adjacent { grouping: self.grouping.clone(), starts_when: None }.open(input, output);
        }
        let aggregation = Aggregation::bind(&self.grouping, &input.properties, &input.schema, &output.needs)?;
        let (context, aggregation, any_order) = (input.context().clone(), Arc::new(aggregation), self.any_order);
        let started = OnceLock::<Result<_>>::new();
        let collecting = Arc::new(move |first: Option<(&RecordBatch, Task)>| {
            let start = || {
                let records = Records::new(aggregation.clone(), first)?;
                Ok(Arc::new(Collecting::new(&context, Arc::new(records), any_order)))
            };
            started.get_or_init(start).clone()
        });
        let collected = input.stream.map({
            let collecting = collecting.clone();
            move |batch, task| collecting(Some((batch, task)))?.push(batch, task)
        });
        Ok(collected.then(move || collecting(None)?.finish()))
    }
}
