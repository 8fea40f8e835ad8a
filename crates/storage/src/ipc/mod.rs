//! Plain Arrow IPC: files, and streams such as those on standard input and output.

mod file;
mod message;
mod stream;
mod write;

pub(crate) use self::file::ArrowFile;
pub(crate) use self::stream::StreamOrigin;
pub(crate) use self::write::ArrowTarget;
