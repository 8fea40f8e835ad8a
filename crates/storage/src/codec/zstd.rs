//! Reading Zstandard within the budget.
//!
//! A decoder remembers the last *window* of its output, which `zstd --long` makes as large as 2 GiB. That memory is
//! touched only as output fills it, so it is reserved at the same pace.

use std::io::{self, BufRead, Read};

use cursorx_core::Context;
use cursorx_core::internal::{Purpose, Reservation};
use zstd::stream::raw::{DParameter, Decoder, Operation};

const WINDOW: Purpose = Purpose::needed("the window of a file that was compressed with zstd --long or --ultra");

/// No ordinary level has a larger window. So much counts among a reader's own buffers.
const ORDINARY_WINDOW: u64 = 8 << 20;

const MAX_WINDOW_LOG: u32 = if usize::BITS == 64 { 31 } else { 30 };

/// A frame's magic number, its flags and its window descriptor.
const HEAD_BYTES: usize = 6;

pub(super) struct Frames<R> {
    compressed: R,
    decoder: Decoder<'static>,
    /// The first bytes of the frame that is being read; empty between frames.
    head: Vec<u8>,
    /// What that frame has given so far.
    decoded: u64,
    reserved: u64,
    reservation: Reservation,
}

impl<R: BufRead> Frames<R> {
    pub fn new(context: &Context, compressed: R) -> io::Result<Self> {
        let mut decoder = Decoder::new()?;
        decoder.set_parameter(DParameter::WindowLogMax(MAX_WINDOW_LOG))?;
        Ok(Self { compressed, decoder, head: Vec::new(), decoded: 0, reserved: 0, reservation: context.reservation() })
    }

    /// The size of the frame's window, by RFC 8878, 3.1.1.1.2. A frame of a single segment is its own window.
    fn window(&self) -> u64 {
        const SINGLE_SEGMENT: u8 = 1 << 5;
        match self.head[..] {
            [_, _, _, _, flags, descriptor] if flags & SINGLE_SEGMENT == 0 => {
                let base = 1u64 << (10 + (descriptor >> 3));
                base + base / 8 * u64::from(descriptor & 7)
            }
            _ => u64::MAX,
        }
    }

    fn reserve_window(&mut self) -> io::Result<()> {
        let used = self.decoded.min(self.window());
        if used > self.reserved.max(ORDINARY_WINDOW) {
            self.reservation.resize(used as usize, WINDOW).map_err(io::Error::other)?;
            self.reserved = used;
        }
        Ok(())
    }
}

impl<R: BufRead> Read for Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let input = self.compressed.fill_buf()?;
            let has_ended = input.is_empty();
            if buffer.is_empty() || has_ended && self.head.is_empty() {
                return Ok(0);
            }
            let step = self.decoder.run_on_buffers(input, buffer)?;
            self.head.extend(input[..step.bytes_read].iter().take(HEAD_BYTES - self.head.len()));
            self.compressed.consume(step.bytes_read);
            self.decoded += step.bytes_written as u64;
            self.reserve_window()?;
            if step.remaining == 0 {
                self.head.clear();
                self.decoded = 0;
            }
            if step.bytes_written > 0 {
                return Ok(step.bytes_written);
            } else if has_ended && step.remaining > 0 {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it is cut short"));
            }
        }
    }
}
