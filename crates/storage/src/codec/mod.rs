//! Compression and character encodings around text.

#[cfg(feature = "gzip")]
mod gzip;
#[cfg(feature = "zstd")]
mod zstd;

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use cursorx_core::internal::InputFile;
use cursorx_core::{Context, Error, Result};
use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

pub(crate) type Reader = Box<dyn Read + Send>;

/// Reads on from an offset in a file, through the job's pool of handles.
pub(crate) struct FromOffset {
    file: InputFile,
    offset: u64,
}

impl FromOffset {
    pub fn new(file: InputFile, offset: u64) -> Self {
        Self { file, offset }
    }
}

impl Read for FromOffset {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.file.size().saturating_sub(self.offset).min(buffer.len() as u64) as usize;
        if len > 0 {
            self.file.read_at(&mut buffer[..len], self.offset).map_err(io::Error::other)?;
        }
        self.offset += len as u64;
        Ok(len)
    }
}

impl io::Seek for FromOffset {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        let offset = match to {
            io::SeekFrom::Start(offset) => Some(offset),
            io::SeekFrom::End(distance) => self.file.size().checked_add_signed(distance),
            io::SeekFrom::Current(distance) => self.offset.checked_add_signed(distance),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "gz" => Some(Self::Gzip),
            "zst" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// That of a file which has this `start`.
    pub fn of_start(start: &[u8]) -> Option<Self> {
        match start {
            [0x1F, 0x8B, 0x08, ..] => Some(Self::Gzip),
            // A frame of data, or one to be skipped, as `pzstd` starts with.
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    pub fn decompress(self, _context: &Context, compressed: Reader) -> io::Result<Reader> {
        let _compressed = BufReader::with_capacity(64 << 10, compressed);
        match self {
            #[cfg(feature = "gzip")]
            Self::Gzip => Ok(Box::new(gzip::Members::new(_compressed))),
            #[cfg(feature = "zstd")]
            Self::Zstd => Ok(Box::new(zstd::Frames::new(_context, _compressed)?)),
            #[allow(unreachable_patterns, reason = "it is reached without the features")]
            _ => Err(self.missing_feature()),
        }
    }

    /// One complete member or frame. Both formats read a sequence of them as one stream, so workers compress on their own.
    pub fn compress(self, _bytes: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            #[cfg(feature = "gzip")]
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(3));
                io::Write::write_all(&mut encoder, _bytes)?;
                encoder.finish()
            }
            #[cfg(feature = "zstd")]
            Self::Zstd => {
                let mut compressor = ::zstd::bulk::Compressor::new(0)?;
                compressor.include_checksum(true)?;
                compressor.compress(_bytes)
            }
            #[allow(unreachable_patterns, reason = "it is reached without the features")]
            _ => Err(self.missing_feature()),
        }
    }

    fn missing_feature(self) -> io::Error {
        io::Error::new(
            io::ErrorKind::Unsupported,
            format!("this build lacks the `{}` feature", ["gzip", "zstd"][self as usize]),
        )
    }
}

/// The encoding called `label`, or UTF-8.
pub(crate) fn encoding(label: Option<&str>) -> Result<&'static Encoding> {
    let unknown =
        |label| Error::usage(format!("unknown encoding {label:?}: use a name such as windows-1252, GBK or UTF-16LE"));
    label.map_or(Ok(UTF_8), |label| Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| unknown(label)))
}

/// `text`, which is UTF-8, in `encoding`.
pub(crate) fn encode<'a>(text: &'a [u8], encoding: &'static Encoding) -> io::Result<Cow<'a, [u8]>> {
    if encoding == UTF_8 {
        return Ok(text.into());
    }
    let text = std::str::from_utf8(text).map_err(io::Error::other)?;
    if encoding == UTF_16LE || encoding == UTF_16BE {
        let to_bytes = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        return Ok(text.encode_utf16().flat_map(to_bytes).collect());
    }
    match encoding.encode(text) {
        (bytes, _, false) => Ok(bytes),
        _ => {
            let lacking =
                text.chars().find(|letter| encoding.encode(letter.encode_utf8(&mut [0; 4])).2).unwrap_or_default();
            Err(io::Error::other(format!("{} has no character {lacking:?}", encoding.name())))
        }
    }
}

/// Reads text in some encoding as UTF-8. Bytes that are not of that encoding are an error, never replaced.
pub(crate) struct Decoding {
    encoded: BufReader<Reader>,
    decoder: encoding_rs::Decoder,
    decoded: io::Cursor<Vec<u8>>,
    has_ended: bool,
}

impl Decoding {
    pub fn new(encoded: Reader, encoding: &'static Encoding) -> Self {
        Self {
            encoded: BufReader::with_capacity(32 << 10, encoded),
            decoder: encoding.new_decoder(),
            decoded: io::Cursor::default(),
            has_ended: false,
        }
    }
}

impl Read for Decoding {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty() && !self.has_ended {
            let encoded = self.encoded.fill_buf()?;
            let mut decoded = vec![0; 3 * encoded.len() + 16];
            self.has_ended = encoded.is_empty();
            let (result, read, written) =
                self.decoder.decode_to_utf8_without_replacement(encoded, &mut decoded, self.has_ended);
            if let DecoderResult::Malformed(..) = result {
                let problem = format!("it is not valid {}: name its real encoding", self.decoder.encoding().name());
                return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
            }
            self.encoded.consume(read);
            decoded.truncate(written);
            self.decoded = io::Cursor::new(decoded);
        }
        self.decoded.read(buffer)
    }
}
