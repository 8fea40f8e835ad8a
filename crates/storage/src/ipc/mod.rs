//! Plain Arrow IPC: files, and streams such as those on standard input and output.

mod decoder;
mod file;
mod file_writer;
mod message;
mod stream;
mod write;

pub(crate) use self::file::ArrowFile;
pub(crate) use self::stream::StreamScan;
pub(crate) use self::write::ArrowSink;
