//! Compressing a page.

use std::io::{self, Write};

use parquet::basic;

use crate::Compression;

/// Levels at which each is still quick, as for `.gz` text. Zstandard's own default is such a one.
const GZIP_LEVEL: u32 = 3;
const BROTLI_QUALITY: i32 = 3;

impl Compression {
    /// What Parquet calls it.
    pub(super) fn codec(self) -> basic::Compression {
        match self {
            Self::None => basic::Compression::UNCOMPRESSED,
            Self::Snappy => basic::Compression::SNAPPY,
            Self::Zstd => basic::Compression::ZSTD(Default::default()),
            Self::Gzip => basic::Compression::GZIP(Default::default()),
            Self::Lz4 => basic::Compression::LZ4_RAW,
            Self::Brotli => basic::Compression::BROTLI(Default::default()),
        }
    }

    pub(super) fn compress(self, body: Vec<u8>) -> io::Result<Vec<u8>> {
        match self {
            Self::None => Ok(body),
            Self::Snappy => Ok(snap::raw::Encoder::new().compress_vec(&body)?),
            Self::Zstd => zstd::bulk::compress(&body, zstd::DEFAULT_COMPRESSION_LEVEL),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(GZIP_LEVEL));
                encoder.write_all(&body)?;
                encoder.finish()
            }
            Self::Lz4 => Ok(lz4_flex::block::compress(&body)),
            Self::Brotli => {
                let settings = brotli::enc::BrotliEncoderParams { quality: BROTLI_QUALITY, ..Default::default() };
                let mut compressed = Vec::new();
                brotli::BrotliCompress(&mut &body[..], &mut compressed, &settings)?;
                Ok(compressed)
            }
        }
    }
}
