//! Reading several ordered inputs side by side.

mod aligner;
mod inbox;
mod inputs;
mod whole_keys;

pub(crate) use self::aligner::{Cut, CutKind, Slice, Ties, aligned, range_bytes};
pub(crate) use self::inputs::{Checked, OrderedInput, align};
pub(crate) use self::whole_keys::{HotKey, Job, Ranges, by_whole_keys};
