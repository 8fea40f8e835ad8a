//! The ways to compress an output.

use std::fmt;
use std::str::FromStr;

use cursorx_core::{Error, Result};

/// How a [`Destination`](crate::Destination) is compressed. Parquet takes each; text and JSON take gzip and zstd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    None,
    /// Snappy, which is Parquet's default: the quickest to write and to read.
    Snappy,
    /// Zstandard: much smaller, and nearly as quick.
    Zstd,
    /// gzip.
    Gzip,
    /// LZ4, as Parquet's `LZ4_RAW`.
    Lz4,
    /// Brotli.
    Brotli,
}

impl Compression {
    const ALL: [Self; 6] = [Self::None, Self::Snappy, Self::Zstd, Self::Gzip, Self::Lz4, Self::Brotli];
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "none",
            Self::Snappy => "snappy",
            Self::Zstd => "zstd",
            Self::Gzip => "gzip",
            Self::Lz4 => "lz4",
            Self::Brotli => "brotli",
        })
    }
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let names = Self::ALL.map(|known| known.to_string());
        match names.iter().position(|known| known.eq_ignore_ascii_case(name)) {
            Some(at) => Ok(Self::ALL[at]),
            None => Err(Error::usage(format!("unknown compression {name:?}: use one of {}", names.join(", ")))),
        }
    }
}
