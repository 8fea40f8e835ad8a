//! The external sort, on rows as bytes.

mod listing;
mod order;
mod rows;
mod sorter;
mod threshold;

pub(crate) use self::listing::{Listing, Numbered};
use self::order::sorted_order;
pub(crate) use self::rows::{Sort, sort};
pub(crate) use self::sorter::Sorter;
