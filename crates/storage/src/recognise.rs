//! Telling a file's format from its first bytes.

use std::ops::Range;
use std::path::Path;

use cursorx_core::internal::InputFile;
use cursorx_core::{Error, Result};

use crate::Format;
use crate::codec::Compression;
use crate::format::extension;

/// Where the head of a btx or ctx lies: within the first sector, so that a disk writes all of it or none.
pub(crate) const HEAD: Range<usize> = 24..72;

pub(crate) const HEAD_MAGIC: &[u8] = b"cursorx\0";
pub(crate) const ARROW_FILE_MAGIC: &[u8] = b"ARROW1";
pub(crate) const PARQUET_MAGIC: &[u8] = b"PAR1";
pub(crate) const ARROW_STREAM_MAGIC: &[u8] = &[0xFF; 4];

pub(crate) const ENCRYPTED: &str = "it is an encrypted Parquet file; decrypt it with the tool that wrote it";

pub(crate) enum Found {
    /// A btx or ctx.
    Ours(Format),
    Parquet,
    ArrowFile,
    ArrowStream,
    EsprocBtx,
    /// A workbook, or any other zip archive.
    Zip,
}

/// `None` for text, and for anything unknown. A format that we know and cannot read is an error.
pub(crate) fn recognise(file: &InputFile) -> Result<Option<Found>> {
    recognise_start(&start_of(file)?, file.path())
}

/// Enough of `file` to tell its format by.
pub(crate) fn start_of(file: &InputFile) -> Result<Vec<u8>> {
    let mut start = vec![0; file.size().min(MAGIC_BYTES as u64) as usize];
    file.read_at(&mut start, 0).map(|()| start)
}

/// As [`recognise`], for the input called `name` that has this `start`.
pub(crate) fn recognise_start(start: &[u8], name: &Path) -> Result<Option<Found>> {
    let start = &start[..start.len().min(HEAD.end)];
    let has_head = start.get(HEAD.start..).is_some_and(|head| head.starts_with(HEAD_MAGIC));
    let starts = |magic: &[u8]| is_binary(start) && start.starts_with(magic);
    if starts(b"rqdwgt") {
        let (path, btx) = (name.display(), name.with_extension("btx"));
        let line = format!(r#"file("{}").export@b(file("{path}").open().cursor())"#, btx.display());
        return Err(Error::bad_file(
            name,
            format!("it is a composite table of esProc; convert it in esProc, with {line}"),
        ));
    }
    if starts(b"FEA1") {
        let problem = "it is a Feather file of version 1; save it again as version 2, which is Arrow";
        return Err(Error::bad_file(name, problem));
    } else if starts(b"PARE") {
        return Err(Error::bad_file(name, ENCRYPTED));
    }
    Ok(match (starts(ARROW_FILE_MAGIC), starts(PARQUET_MAGIC)) {
        (true, _) => Some(if has_head { Found::Ours(Format::Btx) } else { Found::ArrowFile }),
        (_, true) => Some(if has_head { Found::Ours(Format::Ctx) } else { Found::Parquet }),
        _ if starts(ARROW_STREAM_MAGIC) => Some(Found::ArrowStream),
        _ if starts(b"PK\x03\x04") => Some(Found::Zip),
        _ => starts(b"rqtbx").then_some(Found::EsprocBtx),
    })
}

/// A header of text could start with the same letters as a binary format, but those go on with control bytes.
fn is_binary(start: &[u8]) -> bool {
    start.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
}

/// So many bytes hold the mark of any format, a tar file's included.
pub(crate) const MAGIC_BYTES: usize = 512;

/// Refuses what is to be read as text and has the `start` of another format, which it names.
pub(crate) fn check_is_text(start: &[u8], name: &Path) -> Result<()> {
    const UNPACK: &str = "unpack it first";
    const SAVE: &str = "save its rows as CSV first";
    const ALONE: &str = "it is read only as a file of its own, not compressed or among text files";
    let holds = |mark: &[u8]| memchr::memmem::find(start, mark).is_some();
    let is_html =
        |tag: &[u8]| start.trim_ascii_start().get(..tag.len()).is_some_and(|own| own.eq_ignore_ascii_case(tag));
    let (format, advice) = match start {
        [b'%', b'P', b'D', b'F', b'-', ..] => ("a PDF document", SAVE),
        [b'<', b'?', b'x', b'm', b'l', b' ', ..] => ("XML", SAVE),
        _ if is_html(b"<!doctype html") || is_html(b"<html") => ("an HTML page", SAVE),
        _ if !is_binary(start) => return Ok(()),
        [b'P', b'K', 3, 4, ..] if holds(b"opendocument") => ("an OpenDocument file, such as an ods workbook", SAVE),
        [b'P', b'K', 3, 4, ..] if holds(b"[Content_Types].xml") || holds(b"xl/") => {
            ("an Office document, but no workbook that can be read here", SAVE)
        }
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => ("a zip archive", UNPACK),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => ("compressed by bzip2", UNPACK),
        [0xFD, b'7', b'z', b'X', b'Z', ..] => ("compressed by xz", UNPACK),
        [0x04, 0x22, 0x4D, 0x18, ..] => ("compressed by lz4", UNPACK),
        [b'7', b'z', 0xBC, 0xAF, ..] => ("a 7z archive", UNPACK),
        [b'R', b'a', b'r', b'!', ..] => ("a rar archive", UNPACK),
        _ if start.get(257..262) == Some(b"ustar") => ("a tar archive", UNPACK),
        _ if Compression::of_start(start).is_some() => ("compressed twice", UNPACK),
        [0xD0, 0xCF, 0x11, 0xE0, ..] => ("an xls workbook, or another old or encrypted Office file", SAVE),
        [b'O', b'b', b'j', 1, ..] => ("an Avro file", SAVE),
        [b'O', b'R', b'C', ..] => ("an ORC file", SAVE),
        [0x89, b'H', b'D', b'F', ..] => ("an HDF5 file", SAVE),
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => ("a NumPy array", SAVE),
        [b'$', b'F', b'L', b'2' | b'3', ..] => ("an SPSS file", SAVE),
        _ if start.starts_with(b"<stata_dta>") => ("a Stata file", SAVE),
        _ if start.starts_with(b"PGDMP") => ("a dump of PostgreSQL", "restore it, and query a table"),
        _ if start.get(8..12) == Some(b"DUCK") => ("a DuckDB database", "copy a table to Parquet first"),
        _ if start.starts_with(b"SQLite format 3") => ("a SQLite database", "connect to it, and query a table"),
        _ if start.starts_with(PARQUET_MAGIC) => ("a Parquet file or a ctx", ALONE),
        _ if start.starts_with(ARROW_FILE_MAGIC) || start.starts_with(ARROW_STREAM_MAGIC) => {
            ("an Arrow file or a btx", ALONE)
        }
        _ => return Ok(()),
    };
    Err(Error::bad_file(name, format!("it is {format}; {advice}")))
}

/// Whether the text at `path`, which has this `start`, is JSON: objects, one to a line or in an array.
pub(crate) fn is_json(start: &[u8], path: &Path) -> bool {
    let marks: Vec<_> = start.iter().filter(|byte| !byte.is_ascii_whitespace()).take(3).collect();
    let first_line =
        start.trim_ascii_start().split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default().trim_ascii_end();
    // A row of text may start with a value in JSON, and go on with others.
    let is_alone = !first_line.contains(&b'\t') && first_line.last().is_some_and(|last| b"[{}],".contains(last));
    match marks[..] {
        [b'[' | b'{', ..] | [] if extension(path) == "json" => true,
        [b'{', b'"', ..] => is_alone,
        [b'[', b'{', b'"'] => !first_line.contains(&b'\t'),
        _ => false,
    }
}
