//! Rows as bytes, sorted into runs that move to disk when memory is short.

mod block;
mod listing;
mod order;
mod run;
mod sorter;
mod spool;

pub(crate) use self::block::Block;
pub(crate) use self::listing::{Listing, Numbered};
use self::order::sorted_order;
pub(crate) use self::run::Run;
pub(crate) use self::sorter::{Merging, Sorter};
pub(crate) use self::spool::{Spool, Spooler};
