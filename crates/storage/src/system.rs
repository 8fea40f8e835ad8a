//! The two system calls that we make ourselves: waiting for a stream, and starting to write a file back.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};

/// Enough for long runs on the disk, and little for the last sync to wait for.
const WRITE_BACK_BYTES: u64 = 4 << 20;

/// A stream that waits until it is ready, even if it is in non-blocking mode.
///
/// A parent process may leave standard input or output in that mode. It shares the mode with us, so we cannot change it.
#[derive(Debug)]
pub struct Blocking<S>(pub S);

impl<S: AsFd> Blocking<S> {
    /// Tries `operation` until it finds the stream ready for these `poll` events.
    fn when_ready<T>(&mut self, events: i16, mut operation: impl FnMut(&mut S) -> io::Result<T>) -> io::Result<T> {
        loop {
            match operation(&mut self.0) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let mut stream = libc::pollfd { fd: self.0.as_fd().as_raw_fd(), events, revents: 0 };
                    // SAFETY: the pointer is to one `pollfd`, which outlives the call. The next try reports any failure.
                    unsafe { libc::poll(&raw mut stream, 1, -1) };
                }
                outcome => return outcome,
            }
        }
    }
}

impl<S: AsFd + Read> Read for Blocking<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.when_ready(libc::POLLIN, |stream| stream.read(buffer))
    }
}

impl<S: AsFd + Write> Write for Blocking<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.when_ready(libc::POLLOUT, |stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.when_ready(libc::POLLOUT, S::flush)
    }
}

/// Sends a growing file to the disk while the job goes on, so that the sync at its end is short.
pub(crate) struct WriteBack {
    /// Where the bytes start that have not been sent. `None` if none are to be.
    unsent: Option<u64>,
}

impl WriteBack {
    pub fn new(unsent: Option<u64>) -> Self {
        Self { unsent }
    }

    /// Notes that `file` is written up to `end`.
    pub fn advance(&mut self, file: &File, end: u64) {
        // A page that is still being filled would be written twice.
        let end = end - end % WRITE_BACK_BYTES;
        if let Some(start) = self.unsent.filter(|&start| start < end) {
            start_writing(file, start, end - start);
            self.unsent = Some(end);
        }
    }
}

#[cfg(target_os = "linux")]
fn start_writing(file: &File, offset: u64, len: u64) {
    // SAFETY: the call takes no pointer, and the descriptor is open. The sync reports any failure.
    unsafe { libc::sync_file_range(file.as_raw_fd(), offset as _, len as _, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
fn start_writing(_: &File, _: u64, _: u64) {}
