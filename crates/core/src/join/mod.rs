//! Joining rows, the *probe* side, to a dimension, the *build* side.

mod index;
mod key_set;
mod lookup;
mod matching;
mod spec;

pub(crate) use self::index::KeyIndex;
pub use self::index::matches;
pub use self::key_set::{LISTED_BYTES, key_set};
pub(crate) use self::lookup::Lookup;
pub use self::lookup::{BuildRows, hash_join};
pub use self::matching::{Attach, BoundJoin, Matching};
pub use self::spec::{Join, Misses};
