//! Inference: the types that values show their fields to have, and what to say of those that stay text.

mod looks;
mod moment;
mod quantity;

pub use self::looks::Looks;
