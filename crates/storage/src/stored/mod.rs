//! What btx and ctx share: a head, an index, and the way to append. `docs/formats.md` gives the bytes.
//!
//! Each is a file of a public format, with our [`head`] and [`index`] in bytes that the format leaves free.
//! We read by those alone; the format's own footer is there for other tools.

mod bounds;
pub(crate) mod buffers;
mod distinct;
mod encoding;
mod entries;
pub(crate) mod head;
pub(crate) mod index;
mod reader;
mod sink;
mod writer;

pub(crate) use self::bounds::Summary;
#[cfg(feature = "parquet")]
pub(crate) use self::distinct::distinct_entries;
pub(crate) use self::distinct::{Distinct, MAX_DICTIONARY_BYTES, MAX_DICTIONARY_VALUES, distinct, without_nulls};
pub(crate) use self::encoding::{Encoding, decode_buffers};
pub(crate) use self::reader::StoredFile;
pub(crate) use self::sink::{Layout, Mode, StoredSink, written_fields};
pub(crate) use self::writer::{Claim, Writer};
