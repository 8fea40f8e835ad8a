//! Inference: the types that values show their fields to have, and what to say of those that stay text.
//!
//! Each kind of source gathers evidence, which can be merged across chunks and files, and then asks it for a type:
//!
//! | Values | Evidence |
//! |---|---|
//! | Text, which only spells them | [`TextEvidence`], which chooses a [`Reading`] |
//! | [`Cell`]s of JSON and esProc, each with a type of its own | [`CellEvidence`] |
//! | A database's, whose column allows a few types | [`Candidates`] |
//!
//! All three tally the [`Looks`] of their values, so one rule says which text has no order.

mod candidates;
mod cell;
mod cells;
mod looks;
mod moment;
pub mod numbers;
mod quantity;
mod reading;
mod text;

pub use self::candidates::Candidates;
pub use self::cell::Cell;
pub use self::cells::{CellEvidence, MemberEvidence};
pub use self::looks::Looks;
pub use self::reading::{NullWords, Numbers, Patterns, Reading, date, datetime, time};
pub use self::text::{Choice, Surroundings, TextEvidence};
