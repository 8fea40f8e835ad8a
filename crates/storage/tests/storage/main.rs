//! Files as users read and write them.

mod appends;
#[cfg(feature = "zstd")]
mod budget;
#[cfg(all(feature = "gzip", feature = "zstd"))]
mod compressed;
#[cfg(all(feature = "gzip", feature = "json", feature = "parquet", feature = "zstd"))]
mod compression_options;
mod damage;
#[cfg(all(feature = "json", feature = "parquet"))]
mod datasets;
mod esproc;
mod foreign;
#[cfg(feature = "json")]
mod json;
mod messy_text;
mod outputs;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "parquet")]
mod parquet_types;
mod pipes;
mod pruning;
mod round_trips;
mod rows;
mod slices;
#[cfg(all(feature = "gzip", feature = "json", feature = "object-store", feature = "parquet"))]
mod stores;
mod text;
mod text_appends;
#[cfg(feature = "xlsx")]
mod workbooks;
