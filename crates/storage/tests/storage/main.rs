//! Files as users read and write them.

mod appends;
mod damage;
mod esproc;
mod foreign;
#[cfg(feature = "json")]
mod json;
mod pruning;
mod round_trips;
mod rows;
mod text;
