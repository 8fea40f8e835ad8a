//! The one record of a stored file that is ever overwritten. Writing it commits an append.

use std::hash::Hasher;
use std::ops::Range;

use arrow::buffer::Buffer;
use bytes::{Buf, BufMut, TryGetError};
use cursorx_core::internal::InputFile;
use cursorx_core::{Error, Result};
use twox_hash::XxHash3_64;

use crate::output::Backlog;
use crate::recognise::{HEAD, HEAD_MAGIC};

const VERSION: u32 = 1;

/// A read of the head can overlap its write, and then see a part of it.
const READ_ATTEMPTS: usize = 3;

#[derive(Clone, Copy)]
pub(crate) struct Head {
    /// Where the committed file ends. Anything beyond is left from an append that failed.
    pub length: u64,
    pub manifest: Extent,
}

/// Some bytes of the file, and their checksum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    pub offset: u64,
    pub len: u64,
    pub checksum: u64,
}

impl Head {
    pub fn read(file: &InputFile) -> Result<Self> {
        let mut bytes = [0; HEAD.end - HEAD.start];
        for _ in 0..READ_ATTEMPTS {
            file.read_at(&mut bytes, HEAD.start as u64)?;
            let mut rest = &bytes[HEAD_MAGIC.len()..];
            let (version, _checksum, length) = (rest.get_u32_le(), rest.get_u32_le(), rest.get_u64_le());
            if version > VERSION {
                let problem =
                    format!("its format is version {version}, and this cursorx reads up to version {VERSION}");
                return Err(Error::bad_file(file.path(), problem));
            }
            let head = Self { length, manifest: Extent::get(&mut rest).unwrap_or_default() };
            if head.to_bytes() == bytes {
                return Ok(head);
            }
            std::thread::yield_now();
        }
        Err(Error::bad_file(file.path(), "its head is damaged"))
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let mut body = self.length.to_le_bytes().to_vec();
        self.manifest.put(&mut body);
        [HEAD_MAGIC, &VERSION.to_le_bytes(), &(XxHash3_64::oneshot(&body) as u32).to_le_bytes(), &body].concat()
    }
}

impl Extent {
    pub fn of(offset: u64, bytes: &[u8]) -> Self {
        Self { offset, len: bytes.len() as u64, checksum: XxHash3_64::oneshot(bytes) }
    }

    pub fn of_backlog(offset: u64, backlog: &Backlog) -> Result<Self> {
        let mut hasher = XxHash3_64::new();
        backlog.replay(|bytes| {
            hasher.write(bytes);
            Ok(())
        })?;
        Ok(Self { offset, len: backlog.len(), checksum: hasher.finish() })
    }

    pub fn range(self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.len)
    }

    /// The same bytes, moved `distance` towards the end.
    pub fn shifted(self, distance: u64) -> Self {
        Self { offset: self.offset + distance, ..self }
    }

    pub fn verify(self, bytes: Buffer, path: &std::path::Path) -> Result<Buffer> {
        if Self::of(self.offset, &bytes) == self {
            return Ok(bytes);
        }
        Err(Error::bad_file(
            path,
            format!("it is damaged: the {} bytes at {} fail their checksum", self.len, self.offset),
        ))
    }

    pub fn put(self, out: &mut Vec<u8>) {
        [self.offset, self.len, self.checksum].into_iter().for_each(|word| out.put_u64_le(word));
    }

    pub fn get(bytes: &mut &[u8]) -> Result<Self, TryGetError> {
        Ok(Self { offset: bytes.try_get_u64_le()?, len: bytes.try_get_u64_le()?, checksum: bytes.try_get_u64_le()? })
    }
}
