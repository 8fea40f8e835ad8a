//! Aggregation: what is asked for, how it is accumulated, and how rows find their groups.
//!
//! A [`Grouping`] is bound to an [`Aggregation`], which breaks each aggregate into accumulators whose
//! states are plain columns. States can be spilled and merged in any order, so one set of accumulators
//! serves hashed groups, spilled groups and runs of adjacent rows.

mod accumulator;
mod adjacent;
mod aggregation;
mod direct_index;
mod finish;
mod function;
mod group_table;
mod grouping;
mod heaps;
mod moments;
mod recoder;
mod text_extreme;
mod top_k;
mod top_words;

pub use self::accumulator::{Accumulator, Groups, counter};
pub use self::adjacent::{Adjacent, Partial, RunIds, Start, close_runs};
pub use self::aggregation::{Aggregation, Holistic, HolisticKind};
pub use self::group_table::{GroupTable, equal_runs, keys_at};
pub use self::grouping::Grouping;
