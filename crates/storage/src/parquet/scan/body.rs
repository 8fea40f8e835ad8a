//! The bytes of a page: decompressed whole, or a window at a time.
//!
//! Some writers put a whole column chunk in one page of many megabytes. Through a window, such a page takes little
//! memory, is decoded while it is still in the cache, and is not decompressed past the last row that is wanted.

use std::cell::RefCell;
use std::sync::Arc;

use cursorx_core::internal::InputFile;
use parquet::basic::Compression;

use super::buffers::{Buffer, PADDING, Padded, Pool};
use super::header::Header;
use crate::parquet::fault::{Decoded, Fault};
use crate::parquet::snappy;

/// How much is read, and how much is decompressed, at a time.
const STEP: usize = 64 << 10;

/// A window takes several steps before it is full, since its history must then be moved.
pub(super) const WINDOW: usize = snappy::HISTORY + 3 * STEP;

const UNREADABLE: Fault = Fault::Damaged("a page cannot be decompressed");

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Codec {
    None,
    Snappy,
    Zstd,
}

impl Codec {
    /// `None` for the codecs that we leave to the `parquet` crate.
    pub fn of(compression: Compression) -> Option<Self> {
        match compression {
            Compression::UNCOMPRESSED => Some(Self::None),
            Compression::SNAPPY => Some(Self::Snappy),
            Compression::ZSTD(_) => Some(Self::Zstd),
            _ => None,
        }
    }
}

/// A page as it lies in its file.
#[derive(Clone)]
pub(super) struct StoredPage {
    pub file: InputFile,
    pub pool: Arc<Pool>,
    pub codec: Codec,
    pub header: Header,
}

impl StoredPage {
    fn codec(&self) -> Codec {
        // A page of version 2 that holds only nulls may have no compressed stream at all.
        let is_empty = self.header.len == self.header.levels_len.unwrap_or(0);
        if self.header.is_raw || is_empty { Codec::None } else { self.codec }
    }

    /// Whether a window can serve. A checksum must be tested before any row is given out.
    pub fn can_stream(&self) -> bool {
        self.codec() != Codec::Zstd && self.header.crc.is_none()
    }

    pub fn whole(&self) -> Decoded<Buffer> {
        let Header { offset, stored_len, len, crc, .. } = self.header;
        let codec = self.codec();
        let mut stored = self.pool.take(stored_len)?;
        self.file.read_at(&mut stored[..stored_len], offset)?;
        if crc.is_some_and(|crc| crc != crc32fast::hash(&stored[..stored_len])) {
            return Err(Fault::Damaged("a page does not match its checksum"));
        } else if codec == Codec::None {
            return if stored_len < len { Err(Fault::CutShort) } else { Ok(stored) };
        }
        let levels = self.header.levels_len.unwrap_or(0);
        let mut page = self.pool.take(len)?;
        page[..levels].copy_from_slice(&stored[..levels]);
        let stream = &stored[levels..stored_len];
        let is_sound = match codec {
            Codec::Zstd => unzstd(stream, &mut page[levels..len]),
            _ => snappy::decompress(stream, &mut page[levels..], len - levels),
        };
        if is_sound { Ok(page) } else { Err(UNREADABLE) }
    }
}

/// Whether `stream` decompressed to exactly `out`.
fn unzstd(stream: &[u8], out: &mut [u8]) -> bool {
    thread_local!(static CONTEXT: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default());
    CONTEXT.with_borrow_mut(|context| context.decompress_to_buffer(stream, out)).is_ok_and(|len| len == out.len())
}

/// The decompressed bytes of a page, read from front to back.
pub(super) enum Body {
    Whole { bytes: Arc<Buffer>, len: usize },
    Streamed(Box<Window>),
}

impl Body {
    pub fn streamed(page: StoredPage) -> Decoded<Self> {
        Ok(Self::Streamed(Box::new(Window::new(page)?)))
    }

    /// The bytes from `start` on: at least `len`, and as many more as are at hand. `start` may never go back.
    pub fn at(&mut self, start: usize, len: usize) -> Decoded<Padded<'_>> {
        if let Self::Streamed(window) = self
            && !window.advance(start, len)?
        {
            *self = Self::Whole { bytes: Arc::new(window.page.whole()?), len: window.page.header.len };
        }
        let rest = match self {
            Self::Whole { bytes, len: end } if start.saturating_add(len) <= *end => &bytes[start..*end + PADDING],
            Self::Whole { .. } => return Err(Fault::CutShort),
            Self::Streamed(window) => &window.bytes[start - window.start..window.decoder.written + PADDING],
        };
        Ok(Padded::new(rest))
    }
}

pub(super) struct Window {
    page: StoredPage,
    /// The page from `start` on, up to where the decoder has written.
    bytes: Buffer,
    start: usize,
    decoder: snappy::Decoder,
    /// The compressed bytes at hand, which end at `stored_end` in the stored page.
    input: Buffer,
    input_len: usize,
    stored_end: usize,
}

impl Window {
    fn new(page: StoredPage) -> Decoded<Self> {
        let is_compressed = page.codec() == Codec::Snappy;
        if !is_compressed && page.header.stored_len < page.header.len {
            return Err(Fault::CutShort);
        }
        let levels = if is_compressed { page.header.levels_len.unwrap_or(0) } else { 0 };
        let mut window = Self {
            bytes: page.pool.take(WINDOW.max(levels) + snappy::SLACK)?,
            start: 0,
            decoder: snappy::Decoder::default(),
            input: page.pool.take(if is_compressed { STEP } else { 0 })?,
            input_len: 0,
            stored_end: levels,
            page,
        };
        if is_compressed {
            window.page.file.read_at(&mut window.bytes[..levels], window.page.header.offset)?;
            window.decoder.written = levels;
            window.read_input()?;
            let elements = snappy::after_length(&window.input[..window.input_len], window.page.header.len - levels);
            window.decoder.read = window.input_len - elements.ok_or(UNREADABLE)?.len();
        }
        Ok(window)
    }

    fn end(&self) -> usize {
        self.start + self.decoder.written
    }

    fn capacity(&self) -> usize {
        self.bytes.len() - PADDING - snappy::SLACK
    }

    /// Makes the window hold `len` bytes from `start`. False if the page refers further back than a window reaches.
    fn advance(&mut self, start: usize, len: usize) -> Decoded<bool> {
        let page_len = self.page.header.len;
        let end = start.checked_add(len).filter(|&end| end <= page_len).ok_or(Fault::CutShort)?;
        let is_compressed = self.page.codec() == Codec::Snappy;
        if !is_compressed && start > self.end() {
            self.start = start;
            self.decoder.written = 0;
        }
        while self.end() < end {
            let step = STEP.min(page_len - self.end());
            if self.decoder.written + step > self.capacity() {
                self.slide(start, end)?;
            }
            let goal = self.decoder.written + step;
            if !is_compressed {
                let offset = self.page.header.offset + self.end() as u64;
                self.page.file.read_at(&mut self.bytes[self.decoder.written..goal], offset)?;
                self.decoder.written = goal;
            } else if !self.decompress(goal)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Drops what lies before both the history and `start`, and makes room for a step past `end`.
    fn slide(&mut self, start: usize, end: usize) -> Decoded<()> {
        let first = start.min(self.end().saturating_sub(snappy::HISTORY)).max(self.start);
        let kept = first - self.start..self.decoder.written;
        let needed = (end - start).max(kept.len()) + STEP;
        if needed > self.capacity() {
            let mut larger = self.page.pool.take(needed + snappy::HISTORY + snappy::SLACK)?;
            larger[..kept.len()].copy_from_slice(&self.bytes[kept.clone()]);
            self.bytes = larger;
        } else {
            self.bytes.copy_within(kept.clone(), 0);
        }
        self.start = first;
        self.decoder.written = kept.len();
        Ok(())
    }

    fn decompress(&mut self, goal: usize) -> Decoded<bool> {
        loop {
            if self.decoder.run(&self.input[..self.input_len], &mut self.bytes, goal).is_err() {
                return Ok(false);
            }
            let is_all_read = self.stored_end == self.page.header.stored_len;
            if self.end() >= self.page.header.len {
                let has_ended =
                    is_all_read && self.decoder.read == self.input_len && self.decoder.is_between_elements();
                return if has_ended && self.end() == self.page.header.len { Ok(true) } else { Err(UNREADABLE) };
            } else if self.decoder.written >= goal {
                return Ok(true);
            } else if is_all_read {
                return Err(UNREADABLE);
            }
            self.read_input()?;
        }
    }

    fn read_input(&mut self) -> Decoded<()> {
        let kept = self.input_len - self.decoder.read;
        self.input.copy_within(self.decoder.read..self.input_len, 0);
        let len = (STEP - kept).min(self.page.header.stored_len - self.stored_end);
        self.page.file.read_at(&mut self.input[kept..kept + len], self.page.header.offset + self.stored_end as u64)?;
        self.decoder.read = 0;
        self.input_len = kept + len;
        self.stored_end += len;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use cursorx_core::Context;

    use super::*;
    use crate::parquet::bits::put_varint;

    fn stored(folder: &tempfile::TempDir, codec: Codec, bytes: &[u8], len: usize) -> StoredPage {
        let context = Context::builder().memory(16 << 20).build().unwrap();
        let path = folder.path().join("page");
        std::fs::write(&path, bytes).unwrap();
        let header = Header { stored_len: bytes.len(), len, ..Header::default() };
        StoredPage { file: InputFile::open(&context, &path).unwrap(), pool: Pool::new(&context), codec, header }
    }

    #[test]
    fn a_window_shows_the_page_however_it_is_moved() {
        let folder = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let page: Vec<u8> = (0..400_000).flat_map(|_| random.u32(..900).to_string().into_bytes()).collect();
        let compressed = snap::raw::Encoder::new().compress_vec(&page).unwrap();
        for (codec, bytes) in [(Codec::None, &page), (Codec::Snappy, &compressed)].repeat(5) {
            let mut body = Body::streamed(stored(&folder, codec, bytes, page.len())).unwrap();
            let mut start = 0;
            while start < page.len() {
                let [len, step] = [(); 2].map(|()| random.usize(..400_000) >> random.u8(..12));
                let len = len.min(page.len() - start);
                let found = body.at(start, len).unwrap().bytes();
                assert!(found.len() >= len && page[start..].starts_with(found));
                start += step;
            }
            assert!(matches!(body.at(page.len(), 1), Err(Fault::CutShort)));
        }
    }

    #[test]
    fn a_copy_from_before_the_window_is_found_in_the_whole_page() {
        let literal: Vec<u8> = (0..2 * WINDOW).map(|at| (at % 251) as u8).collect();
        let mut stream = Vec::new();
        put_varint(&mut stream, literal.len() + 5);
        stream.push(63 << 2);
        stream.extend((literal.len() as u32 - 1).to_le_bytes().iter().chain(&literal));
        stream.push(4 << 2 | 3);
        stream.extend((literal.len() as u32).to_le_bytes());
        let folder = tempfile::tempdir().unwrap();
        let mut body = Body::streamed(stored(&folder, Codec::Snappy, &stream, literal.len() + 5)).unwrap();
        assert_eq!(body.at(literal.len(), 5).unwrap().bytes(), [0, 1, 2, 3, 4]);
    }

    #[test]
    fn a_checksum_is_tested() {
        let folder = tempfile::tempdir().unwrap();
        for (bytes, is_sound) in [(b"123456789", true), (b"123456788", false)] {
            let mut page = stored(&folder, Codec::None, bytes, 9);
            page.header.crc = Some(0xcbf4_3926);
            assert!(!page.can_stream());
            assert_eq!(page.whole().is_ok(), is_sound);
        }
    }
}
