//! Evaluation. The binder turns a tree into [`Node`]s, each of which has chosen its kernel for the types at hand.

pub(crate) mod arithmetic;
mod binder;
mod bound;
pub(crate) mod branch;
mod coerce;
pub(crate) mod compare;
mod cost;
mod dictionary;
pub(crate) mod digits;
mod foreign;
mod frame;
mod limit;
pub(crate) mod loops;
pub(crate) mod nested;
mod node;
mod operand;
mod partial;
mod rows;
mod scalar;
pub(crate) mod search;
pub(crate) mod texts;
mod utf8;

pub(crate) use binder::{Binder, WHERE_WINDOWS_STAND};
pub use bound::Bound;
pub(crate) use coerce::{mismatch, unify};
pub(crate) use cost::Cost;
pub(crate) use frame::{Frame, Slot};
pub(crate) use limit::Limit;
pub(crate) use nested::Members;
pub use nested::member_column;
pub(crate) use node::Node;
pub(crate) use operand::{Operand, booleans};
pub(crate) use rows::Rows;
pub(crate) use utf8::text_column;
