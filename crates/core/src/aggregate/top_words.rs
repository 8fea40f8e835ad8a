//! The accumulator under `top(n,x)` for a few values of 64 bits, which need no entries of bytes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;

use super::{Accumulator, Groups};
use crate::batch::nullable_field;
use crate::encoding::{native_values, primitive_array};
use crate::error::Result;

/// Every group has room for all that it may keep, and every row passes through that room.
const MOST_KEPT: usize = 8;

const WORD_BYTES: usize = size_of::<i64>();

/// Turns values into words of which the least are the best, and back. A state is a group's words in order, as bytes.
#[derive(Clone)]
pub(super) struct WordRanking {
    value_type: DataType,
    keep: usize,
    largest: bool,
}

impl WordRanking {
    /// For the `keep` least or `largest` values, if they are few and fit words.
    pub fn new(value_type: &DataType, keep: usize, largest: bool) -> Option<Self> {
        let fits = matches!(value_type, DataType::Int64 | DataType::Float64 | DataType::Timestamp(..));
        (fits && keep <= MOST_KEPT).then(|| Self { value_type: value_type.clone(), keep, largest })
    }

    pub fn accumulator(&self) -> Box<dyn Accumulator> {
        Box::new(TopWords { ranking: self.clone(), slots: Vec::new() })
    }

    /// From a value's bits to its word. As in `min` and `max`, the sign of a zero breaks a tie.
    fn flipper(&self) -> impl Fn(i64) -> i64 + use<> {
        let magnitude = if self.value_type == DataType::Float64 { i64::MAX } else { 0 };
        let direction = -i64::from(self.largest);
        move |bits| bits ^ (bits >> 63 & magnitude) ^ direction
    }

    fn words(&self, column: &dyn Array) -> Vec<i64> {
        let flip = self.flipper();
        if self.value_type != DataType::Float64 {
            return native_values(column).iter().copied().map(flip).collect();
        }
        let bits = |&value: &f64| if value.is_nan() { f64::NAN } else { value }.to_bits() as i64;
        native_values(column).iter().map(bits).map(flip).collect()
    }

    /// Each group's values, best first.
    pub fn lists(&self, states: &ArrayRef) -> Result<ArrayRef> {
        let states = || states.as_binary::<i32>().iter().map(Option::unwrap_or_default);
        let direction = -i64::from(self.largest);
        let flip = Self { largest: false, ..self.clone() }.flipper();
        let bits = states().flat_map(words_in).map(|word| flip(word ^ direction)).collect();
        let offsets = OffsetBuffer::from_lengths(states().map(|state| state.len() / WORD_BYTES));
        let values = primitive_array::<i64>(&self.value_type, bits, None)?;
        Ok(Arc::new(ListArray::try_new(nullable_field("item", self.value_type.clone()), offsets, values, None)?))
    }
}

fn words_in(state: &[u8]) -> impl Iterator<Item = i64> {
    state.as_chunks().0.iter().map(|&bytes| i64::from_ne_bytes(bytes))
}

struct TopWords {
    ranking: WordRanking,
    /// For each group, how many words it has met, and then the least in order.
    slots: Vec<i64>,
}

impl TopWords {
    fn resize(&mut self, groups: usize) {
        let stride = 1 + self.ranking.keep;
        let known = self.slots.len();
        self.slots.resize(groups * stride, i64::MAX);
        self.slots.iter_mut().skip(known).step_by(stride).for_each(|met| *met = 0);
    }

    /// An insertion without a branch: each slot keeps the lesser word and hands on the greater.
    #[inline(always)]
    fn insert(&mut self, id: u32, mut word: i64) {
        let stride = 1 + self.ranking.keep;
        let own = &mut self.slots[id as usize * stride..][..stride];
        own[0] += 1;
        for slot in &mut own[1..] {
            (*slot, word) = (word.min(*slot), word.max(*slot));
        }
    }
}

impl Accumulator for TopWords {
    fn update(&mut self, groups: Groups<'_>, inputs: &[ArrayRef], _: u64) -> Result<()> {
        self.resize(groups.count);
        let words = self.ranking.words(&inputs[0]);
        match inputs[0].nulls() {
            Some(nulls) => nulls.valid_indices().for_each(|row| self.insert(groups.ids[row], words[row])),
            None => groups.ids.iter().zip(words).for_each(|(&id, word)| self.insert(id, word)),
        }
        Ok(())
    }

    fn merge(&mut self, groups: Groups<'_>, states: &ArrayRef) -> Result<()> {
        self.resize(groups.count);
        for (&id, state) in groups.ids.iter().zip(states.as_binary::<i32>()) {
            words_in(state.unwrap_or_default()).for_each(|word| self.insert(id, word));
        }
        Ok(())
    }

    fn take(&mut self, count: usize) -> Result<ArrayRef> {
        self.resize(count);
        let (slots, keep) = (std::mem::take(&mut self.slots), self.ranking.keep);
        let kept = || slots.chunks_exact(1 + keep).map(|own| &own[1..][..keep.min(own[0] as usize)]);
        let offsets = OffsetBuffer::from_lengths(kept().map(|words| WORD_BYTES * words.len()));
        Ok(Arc::new(BinaryArray::try_new(offsets, kept().flatten().copied().collect::<Vec<_>>().into(), None)?))
    }

    fn memory(&self) -> usize {
        WORD_BYTES * self.slots.capacity()
    }
}
