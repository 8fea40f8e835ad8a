//! Reading several ordered inputs side by side.

mod aligner;
mod inputs;
mod spread;

pub(crate) use self::aligner::{Aligner, Cut, CutKind, Feed, Keyed, Slice, Ties, range_bytes};
pub(crate) use self::inputs::{Aligned, Checked, OrderedInput, align, is_crowded};
pub(crate) use self::spread::{HotKey, Ranges, Spread};
