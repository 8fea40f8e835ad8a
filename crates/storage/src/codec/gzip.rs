//! Reading gzip.

use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;

/// Reads one member after another, past the zeros with which tapes and block devices pad them.
pub(super) struct Members<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Members<R> {
    pub fn new(compressed: R) -> Self {
        Self(Some(GzDecoder::new(compressed)))
    }
}

impl<R: BufRead> Read for Members<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let len = member.read(buffer)?;
            if len > 0 || buffer.is_empty() {
                return Ok(len);
            }
            let has_more = skip_zeros(member.get_mut())?;
            self.0 = self.0.take().filter(|_| has_more).map(|ended| GzDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}

/// Whether anything follows them.
fn skip_zeros(bytes: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let buffered = bytes.fill_buf()?;
        match buffered.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!buffered.is_empty()),
            zeros => bytes.consume(zeros),
        }
    }
}
