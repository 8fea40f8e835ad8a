//! Grouping at any size: pre-aggregation in front of the external sort.
//!
//! Each worker reduces rows in a hash table for as long as that pays, and sends keys and states to
//! the sorter. Sorted ranges are then reduced again as runs of adjacent keys.
//!
//! `icount` and `median` need every value of a group, which may not fit in memory. So their values
//! become part of the key, in *layers*: a key is the group, then the layer's number, then the value.
//! Layer 0 carries the ordinary states, and the values of the first `icount` if there is one.

mod collect;
mod combine;
mod middles;

use std::sync::Arc;

use arrow::datatypes::{DataType, Fields};
use cursorx_core::engine::{Input, Output, Properties, Stage, Stream, Traits};
use cursorx_core::internal::{
    Adjacent, Aggregation, GroupTable, Grouping, HolisticKind, KeyCodec, KeyPart, PayloadCodec, nullable_field,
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
        Traits { drained_inputs: if streams { &[] } else { &[0] }, ..Traits::default() }
    }

    fn open(&self, input: Input, output: &Output) -> Result<Stream> {
        if self.can_stream(&input.properties)? {
            return Adjacent { grouping: self.grouping.clone(), starts_when: None }.open(input, output);
        }
        let aggregation = Aggregation::bind(&self.grouping, &input.properties, &input.schema, &output.needs)?;
        let records = Arc::new(Records::new(Arc::new(aggregation), self.any_order)?);
        let collecting = Arc::new(Collecting::new(input.context(), records.clone()));
        let collected = input.stream.map({
            let collecting = collecting.clone();
            move |batch, task| collecting.push(batch, task)
        });
        Ok(combine::combine(records, collected.then(move || collecting.finish())))
    }
}

/// How groups look as the sorter's keys and payloads.
struct Records {
    aggregation: Arc<Aggregation>,
    /// Whether keys start with a hash of their text, which sorts faster than the text does.
    is_hashed: bool,
    /// How many parts of a key tell its group.
    group_parts: usize,
    layers: Vec<Layer>,
    /// Whether payloads end in the number of rows that they stand for, which a median needs.
    is_weighted: bool,
    payload: PayloadCodec,
}

struct Layer {
    codec: KeyCodec,
    /// The input column that its keys end in, and the aggregate that it is for.
    values: Option<(usize, HolisticKind)>,
    /// For a median whose values can be held as words.
    middles: Option<middles::Codecs>,
}

impl Records {
    fn group_table(&self, layer: &Layer) -> GroupTable {
        let ends_in_its_number = self.layers.len() > 1 && layer.values.is_none();
        GroupTable::new(&layer.codec, ends_in_its_number.into())
    }

    fn new(aggregation: Arc<Aggregation>, any_order: bool) -> Result<Self> {
        let mut values: Vec<_> =
            aggregation.holistic().iter().map(|holistic| Some((holistic.input, holistic.kind))).collect();
        let is_median = |values: &Option<_>| matches!(values, Some((_, HolisticKind::Median { .. })));
        values.sort_by_key(is_median);
        if values.first().is_none_or(is_median) {
            values.insert(0, None);
        }
        let is_hashed = any_order && aggregation.key_types().any(|key| key == DataType::Utf8);
        let group: Vec<_> = is_hashed.then_some(DataType::Int32).into_iter().chain(aggregation.key_types()).collect();
        let layer = |own: &Option<(usize, HolisticKind)>| {
            let rest = (values.len() > 1)
                .then_some(DataType::Int32)
                .into_iter()
                .chain(own.map(|(input, _)| aggregation.input_type(input)));
            Ok(Layer {
                codec: KeyCodec::new(group.iter().cloned().chain(rest).map(|part| KeyPart::rising(&part)))?,
                values: *own,
                middles: own
                    .filter(|_| is_median(own))
                    .map_or(Ok(None), |(input, _)| middles::Codecs::new(&group, &aggregation.input_type(input)))?,
            })
        };
        let (layers, is_weighted) = (values.iter().map(layer).collect::<Result<_>>()?, values.iter().any(is_median));
        let weight = is_weighted.then(|| nullable_field("", DataType::Int64));
        let payload =
            PayloadCodec::new(&aggregation.state_fields()?.iter().cloned().chain(weight).collect::<Fields>())?;
        Ok(Self { aggregation, is_hashed, group_parts: group.len(), layers, is_weighted, payload })
    }
}
