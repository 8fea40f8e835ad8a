//! Parquet, plain and as a ctx.
//!
//! We write row groups whose pages end at the same rows in every column ([`chunk`]), in the few encodings of
//! [`pages`]. A ctx indexes those pages as blocks and decodes them itself. Any other Parquet file is [`read`]
//! by a [`scan`] that assumes nothing of its writer.

mod annotations;
mod bits;
mod chunk;
mod compress;
mod decode;
mod fault;
mod footer;
mod interval;
mod listing;
mod pages;
mod read;
mod row_groups;
mod scan;
mod schema;
mod snappy;
mod statistics;
mod thrift;
mod write;
mod written;

pub(crate) use self::decode::CTX_PAGES;
pub(crate) use self::read::ParquetScan;
pub(crate) use self::write::{CtxWriter, ParquetSink};
