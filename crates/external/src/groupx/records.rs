//! How groups look as keys and payloads.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Fields};
use cursorx_core::Result;
use cursorx_core::engine::Task;
use cursorx_core::internal::{
    Aggregation, GroupTable, Holistic, HolisticKind, KeyCodec, KeyPart, KeyTable, PayloadCodec, Row, nullable_field,
};

use super::middles;

/// Fewer rows than this do not tell whether groups are many.
const FEWEST_SAMPLED: usize = 256;

pub(super) struct Records {
    pub aggregation: Arc<Aggregation>,
    /// How many parts of a key tell its group.
    pub group_parts: usize,
    pub layers: Vec<Layer>,
    /// If so, the sorter's keys hold their layer's number, and its payloads end in how many rows they stand for.
    pub has_median: bool,
    /// As far as an `icount` is concerned.
    pub has_many_groups: bool,
    /// The layer whose states take in the rows, if any need to.
    pub fed_layer: Option<usize>,
}

pub(super) struct Layer {
    pub codec: KeyCodec,
    pub payload: PayloadCodec,
    pub has_states: bool,
    /// Whether its number follows the group in its keys.
    pub is_numbered: bool,
    /// The input column that its keys end in.
    pub values: Option<usize>,
    pub role: Role,
}

/// The numbers are places among the accumulators.
pub(super) enum Role {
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
    pub fn group_table(&self) -> GroupTable {
        GroupTable::new(&self.codec, (self.is_numbered && self.values.is_none()).into())
    }

    pub fn word_codecs(&self) -> Option<&middles::Codecs> {
        if let Role::Median { codecs, .. } = &self.role { codecs.as_ref() } else { None }
    }
}

impl Records {
    /// Laid out to suit the `first` batch.
    pub fn new(aggregation: Arc<Aggregation>, first: Option<(&RecordBatch, Task)>) -> Result<Self> {
        let holistic = aggregation.holistic();
        let has_median = holistic.iter().any(|holistic| matches!(holistic.kind, HolisticKind::Median { .. }));
        let has_icount = holistic.iter().any(|holistic| matches!(holistic.kind, HolisticKind::Distinct(_)));
        // An error in the keys is met again when the batch is pushed.
        let has_many_groups = has_icount
            && first.is_some_and(|(batch, task)| has_many_groups(&aggregation, batch, task).unwrap_or(false));
        // If there is nothing but `icount`, its layer brings every group to layer 0 in the end.
        let is_fed = holistic.is_empty() || aggregation.is_fed_by_rows();
        let fed_layer = is_fed.then_some(usize::from(has_many_groups && !has_median));
        let group: Vec<_> = aggregation.key_types().collect();
        let weight = has_median.then(|| nullable_field("", DataType::Int64));
        let states: Fields = aggregation.state_fields()?.iter().cloned().chain(weight).collect();
        let layer = |(number, own): (usize, Option<&Holistic>)| {
            let value_type = own.map(|own| aggregation.input_type(own.input));
            let role = match own.map(|own| own.kind).zip(value_type.as_ref()) {
                None => Role::States,
                Some((HolisticKind::Distinct(count), _)) => Role::Distinct { count },
                Some((HolisticKind::Median { count, middles }, of)) => {
                    Role::Median { count, middles, codecs: middles::Codecs::new(&group, of)? }
                }
            };
            let is_distinct = matches!(role, Role::Distinct { .. });
            let has_states = !is_distinct || fed_layer == Some(number);
            let is_numbered = has_median && !is_distinct;
            let parts = group.iter().cloned().chain(is_numbered.then_some(DataType::Int32)).chain(value_type);
            Ok(Layer {
                codec: KeyCodec::new(parts.map(|part| KeyPart::rising(&part)))?,
                payload: PayloadCodec::new(&if has_states { states.clone() } else { Fields::empty() })?,
                has_states,
                is_numbered,
                values: own.map(|own| own.input),
                role,
            })
        };
        let layers =
            std::iter::once(None).chain(holistic.iter().map(Some)).enumerate().map(layer).collect::<Result<_>>()?;
        Ok(Self { group_parts: group.len(), layers, has_median, has_many_groups, fed_layer, aggregation })
    }

    /// The groups of some `keys` of any layer, as columns.
    pub fn groups_of(&self, keys: &[Row<'_>], layer: usize) -> Result<Vec<ArrayRef>> {
        self.layers[layer].codec.decode(keys, &vec![true; self.group_parts])
    }
}

/// Whether most rows of `batch` are the first of their group there.
fn has_many_groups(aggregation: &Aggregation, batch: &RecordBatch, task: Task) -> Result<bool> {
    let rows = batch.num_rows();
    let codec = KeyCodec::new(aggregation.key_types().map(|part| KeyPart::rising(&part)))?;
    let mut groups = KeyTable::new(codec.width(), rows);
    groups.insert(&codec.encode(&aggregation.key_columns(batch, task)?, rows)?);
    Ok(rows >= FEWEST_SAMPLED && groups.len() > rows / 4 * 3)
}
