//! Rows as bytes: keys that compare like their values, and payloads that move with one copy.

mod columns;
mod key_table;
mod keys;
mod layout;
mod numbers;
mod payload;
mod rows;
mod validated;

pub use self::columns::{Texts, native_values, primitive_array};
pub use self::key_table::{KeyHasher, KeyTable};
pub use self::keys::{KeyCodec, KeyPart, KeyType};
pub(crate) use self::numbers::float_rank;
pub use self::payload::{LINE, PayloadCodec};
use self::rows::RowsBuilder;
pub(crate) use self::rows::prefetch;
pub use self::rows::{PADDING, Row, Rows};
pub use self::validated::{dictionary_array, text_array, without_empty_texts};
