//! Aggregation: what is asked for, how it is reduced, and how rows find their groups.
//!
//! A [`Grouping`] is bound to an [`Aggregation`], which breaks each aggregate into reducers whose
//! states are plain columns. States can be spilled and merged in any order, so one set of reducers
//! serves hashed groups, spilled groups and runs of adjacent rows.

mod adjacent;
mod aggregation;
mod best;
mod finish;
mod group_table;
mod grouping;
mod kept;
mod reducer;

pub use self::adjacent::{Adjacent, Partial, RunCloser, Runs};
pub use self::aggregation::{Aggregation, Holistic, HolisticKind};
pub use self::group_table::GroupTable;
pub use self::grouping::Grouping;
pub use self::reducer::{Groups, Reducer, counter};
