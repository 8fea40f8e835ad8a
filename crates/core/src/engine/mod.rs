//! The traits that the other crates meet at, and the machinery that drives them.
//!
//! A [`Plan`] is an [`Origin`] and a list of [`Verb`]s. Opening it gives a [`Stream`]: a [`Source`]
//! of numbered [`Morsel`]s and the [`Stage`]s that they pass through. Workers pull morsels at the
//! same time, and each takes its own through every stage and into a [`Sink`] while it is in cache.
//! Whatever must happen in row order happens inside a [`Turnstile`].

mod batch;
mod combine;
mod dealer;
mod driver;
mod morsel;
mod order;
mod plan;
mod pool;
pub(crate) mod reader;
mod shapes;
mod source;
mod stream;

pub use self::batch::{
    LINE, batch_bytes, canonical_schema, column_bytes, conform, field_index, line_field, new_batch, nullable_field,
    plain_schema, rows_per_batch, schema_of,
};
pub use self::combine::{Alike, match_text_keys, same_context};
pub use self::dealer::{Dealer, Dealt, Pieces, ready_pieces};
pub use self::driver::{drive, on_workers};
pub use self::morsel::{Halt, Morsel, Ticket, Turnstile};
pub use self::order::{
    BoundKeys, IntoSortKey, OrderCheck, RunStarts, SortKey, check_orderable, comparable_keys, show_keys, sort_keys,
};
pub use self::plan::Plan;
pub use self::pool::Pool;
pub use self::reader::Reader;
pub use self::shapes::{
    Demand, Dialect, GUESSED_KEY, Input, MIXED_KEY, Operator, Origin, Restart, Shape, Sink, Stage, Tap, Target, Verb,
};
pub use self::source::{Job, Jobs, Source};
pub use self::stream::{Stream, Taps, tap_stage};
pub use crate::context::budget::{Purpose, Reservation, Share, Spillable};
pub use crate::context::io::InputFile;
pub use crate::context::tape::Tape;
