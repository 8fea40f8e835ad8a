//! Telling a file's format from its first bytes.

use cursorx_core::internal::InputFile;
use cursorx_core::{Error, Result};

use crate::stored::head::{self, HEAD};
use crate::{Format, btx};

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
}

/// `None` for text, and for anything unknown. A format that we know and cannot read is an error.
pub(crate) fn recognise(file: &InputFile) -> Result<Option<Found>> {
    let mut start = vec![0; file.size().min(HEAD.end as u64) as usize];
    file.read_at(&mut start, 0)?;
    let has_head = start.get(HEAD.start..).is_some_and(|head| head.starts_with(head::MAGIC));
    // A header of text could start with the same letters, but the binary formats go on with control bytes.
    let is_binary = start.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
    let starts = |magic: &[u8]| is_binary && start.starts_with(magic);
    if starts(b"rqdwgt") {
        let (path, btx) = (file.path().display(), file.path().with_extension("btx"));
        let line = format!(r#"file("{}").export@b(file("{path}").open().cursor())"#, btx.display());
        return Err(Error::bad_file(
            file.path(),
            format!("it is a composite table of esProc; convert it in esProc, with {line}"),
        ));
    }
    if starts(b"FEA1") {
        let problem = "it is a Feather file of version 1; save it again as version 2, which is Arrow";
        return Err(Error::bad_file(file.path(), problem));
    } else if starts(b"PARE") {
        return Err(Error::bad_file(file.path(), ENCRYPTED));
    }
    Ok(match (starts(btx::MAGIC), starts(PARQUET_MAGIC)) {
        (true, _) => Some(if has_head { Found::Ours(Format::Btx) } else { Found::ArrowFile }),
        (_, true) => Some(if has_head { Found::Ours(Format::Ctx) } else { Found::Parquet }),
        _ if starts(ARROW_STREAM_MAGIC) => Some(Found::ArrowStream),
        _ => starts(b"rqtbx").then_some(Found::EsprocBtx),
    })
}
