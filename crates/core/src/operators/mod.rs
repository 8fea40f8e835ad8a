//! The operators that need no more than a batch of rows at a time.

mod closure;
mod conjx;
mod first_of_runs;
mod neighbours;
mod ordered;
mod project;
mod union;
mod unnest;
mod window;

pub(crate) use self::closure::MapBatches;
pub(crate) use self::conjx::Conjx;
pub(crate) use self::first_of_runs::FirstOfRuns;
pub(crate) use self::ordered::CheckOrder;
pub(crate) use self::project::Project;
pub use self::union::{union_fields, union_name};
pub(crate) use self::unnest::{Unnest, on_members};
pub(crate) use self::window::{Window, extract_windows};
