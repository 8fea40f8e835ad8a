//! Delimited text, in and out.

mod read;
mod write;

pub(crate) use self::read::TextOrigin;
pub(crate) use self::write::TextTarget;
