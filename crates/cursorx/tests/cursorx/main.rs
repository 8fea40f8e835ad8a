//! The library as its users see it, held to plain row-by-row answers.

mod channels;
mod cursors;
mod faults;
mod files;
mod grouping;
mod instants;
mod joins;
mod lookalikes;
mod model;
mod names;
mod original_types;
#[cfg(feature = "parquet")]
mod parquet;
mod pipelines;
#[cfg(feature = "serde")]
mod serde_rows;
mod setups;
mod sorting;
mod steps;
