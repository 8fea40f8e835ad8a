//! The library as its users see it, held to plain row-by-row answers.

mod channels;
mod cursors;
mod faults;
mod grouping;
mod joins;
mod model;
mod pipelines;
mod setups;
mod sorting;
