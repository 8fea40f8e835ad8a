//! Grouping at any size: pre-aggregation in front of the external sort, or of hash partitions.
//!
//! Each worker reduces rows in a hash table for as long as that pays, and sends keys and states on. If the groups must
//! come in order they go to the sorter, whose ranges are reduced again as runs of adjacent keys. If not, they go to
//! partitions, which are reduced again one by one.
//!
//! `icount` and `median` need every value of a group, which may not fit in memory. So each has a *layer* of its own,
//! whose keys end in the value. Layer 0 carries the ordinary states.
//!
//! - An `icount`'s layer goes to partitions. Each distinct key that comes out is then counted in layer 0.
//! - A median's layer shares the sorter with layer 0: a key is the group, then the layer's number, then the value.

mod collect;
mod combine;
mod middles;
mod partitions;
mod selection;
mod states;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Fields};
use cursorx_core::engine::{Input, Output, Properties, Stage, Stream, Traits};
use cursorx_core::internal::{
    Adjacent, Aggregation, GroupTable, Grouping, Holistic, HolisticKind, KeyCodec, KeyPart, PayloadCodec, Row,
    nullable_field,
};
use cursorx_core::{Result, SortKey, col};
use cursorx_expr::Needs;

use self::collect::Collecting;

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
        let records = Arc::new(Records::new(Arc::new(aggregation))?);
        let collecting = Arc::new(Collecting::new(input.context(), records, self.any_order));
        let collected = input.stream.map({
            let collecting = collecting.clone();
            move |batch, task| collecting.push(batch, task)
        });
        Ok(collected.then(move || collecting.finish()))
    }
}

/// How groups look as keys and payloads.
struct Records {
    aggregation: Arc<Aggregation>,
    /// How many parts of a key tell its group.
    group_parts: usize,
    layers: Vec<Layer>,
    /// If so, the sorter's keys hold their layer's number, and its payloads end in how many rows they stand for.
    has_median: bool,
}

struct Layer {
    codec: KeyCodec,
    payload: PayloadCodec,
    /// Whether its number follows the group in its keys.
    is_numbered: bool,
    /// The input column that its keys end in.
    values: Option<usize>,
    role: Role,
}

/// The numbers are places among the accumulators.
enum Role {
    States,
    Distinct {
        count: usize,
    },
    Median {
        count: usize,
        middles: [usize; 2],
        /// If its values can be held as words.
        codecs: Option<middles::Codecs>,
    },
}

impl Layer {
    fn group_table(&self) -> GroupTable {
        GroupTable::new(&self.codec, (self.is_numbered && self.values.is_none()).into())
    }

    fn word_codecs(&self) -> Option<&middles::Codecs> {
        if let Role::Median { codecs, .. } = &self.role { codecs.as_ref() } else { None }
    }
}

impl Records {
    fn new(aggregation: Arc<Aggregation>) -> Result<Self> {
        let holistic = aggregation.holistic();
        let has_median = holistic.iter().any(|holistic| matches!(holistic.kind, HolisticKind::Median { .. }));
        let group: Vec<_> = aggregation.key_types().collect();
        let weight = has_median.then(|| nullable_field("", DataType::Int64));
        let states: Fields = aggregation.state_fields()?.iter().cloned().chain(weight).collect();
        let layer = |own: Option<&Holistic>| {
            let value_type = own.map(|own| aggregation.input_type(own.input));
            let role = match own.map(|own| own.kind).zip(value_type.as_ref()) {
                None => Role::States,
                Some((HolisticKind::Distinct(count), _)) => Role::Distinct { count },
                Some((HolisticKind::Median { count, middles }, of)) => {
                    Role::Median { count, middles, codecs: middles::Codecs::new(&group, of)? }
                }
            };
            let is_distinct = matches!(role, Role::Distinct { .. });
            let is_numbered = has_median && !is_distinct;
            let parts = group.iter().cloned().chain(is_numbered.then_some(DataType::Int32)).chain(value_type);
            Ok(Layer {
                codec: KeyCodec::new(parts.map(|part| KeyPart::rising(&part)))?,
                payload: PayloadCodec::new(&if is_distinct { Fields::empty() } else { states.clone() })?,
                is_numbered,
                values: own.map(|own| own.input),
                role,
            })
        };
        let layers = std::iter::once(None).chain(holistic.iter().map(Some)).map(layer).collect::<Result<_>>()?;
        Ok(Self { group_parts: group.len(), layers, has_median, aggregation })
    }

    /// The groups of some `keys` of any layer, as columns.
    fn groups_of(&self, keys: &[Row<'_>], layer: usize) -> Result<Vec<ArrayRef>> {
        self.layers[layer].codec.decode(keys, &vec![true; self.group_parts])
    }
}
