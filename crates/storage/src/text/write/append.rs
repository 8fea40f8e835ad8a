//! What an append must know of the text that is there. It looks only at the file's start and end.

use std::io::Read;

use arrow::datatypes::{DataType, Schema};
use cursorx_core::internal::Scan;
use cursorx_core::{Context, Error, IoOperation, Result};
use encoding_rs::Encoding;

use super::Shared;
use super::print::{Printer, columns};
use crate::codec::{self, Compression, FromOffset, Reader};
use crate::output::{Appender, open_committed};
use crate::recognise::start_of;
use crate::text::{TextInput, TextScan};
use crate::{Destination, Files, Format};

/// A gzip member ends in fewer zeros than this, even if it is empty.
const PADDING: [u8; 10] = [0; 10];

impl Shared {
    /// Checks that rows of these `fields` can follow those of the file.
    pub(super) fn check_old(&self, context: &Context, fields: &Schema) -> Result<()> {
        self.check_old_compression(context)?;
        self.check_old_encoding(context)?;
        self.check_old_fields(context, fields)
    }

    /// Checks that the file has as many fields as the `new` rows, under a header these very ones, and their spelling.
    fn check_old_fields(&self, context: &Context, new: &Schema) -> Result<()> {
        let Printer::Delimited(style) = &self.printer else { return Ok(()) };
        let Destination { path, header, encoding, .. } = &self.destination;
        let (names, types): (Vec<_>, Vec<_>) = columns(new).into_iter().unzip();
        let old = context.file(path).header(*header).separator(String::from_utf8_lossy(&style.separator)).footer(0);
        let old = encoding.iter().fold(old, |old, label| old.encoding(label));
        let opened = TextInput::open(context, path, Some(Format::Text), &old.text)?;
        let old = TextScan::of_samples(&old, opened, std::slice::from_ref(path))?;
        if !old.has_standard_syntax() {
            return Err(Error::bad_file(
                path,
                "it quotes or spaces its fields otherwise than new rows would; write it anew first",
            ));
        }
        let mark = if style.has_decimal_comma { b',' } else { b'.' };
        let fields = old.properties()?.fields;
        let found: Vec<_> = fields.fields().iter().map(|field| field.name().as_str()).collect();
        if let Some(at) = old.fields_in_other_spellings(mark).find(|&at| types.get(at) != Some(&&DataType::Utf8)) {
            let problem = format!(
                "its field {} is not spelled as new values would be; append them as text, made by string(x,format)",
                found[at]
            );
            return Err(Error::bad_file(path, problem));
        } else if found.len() == names.len() && (!header || found == names) {
            return Ok(());
        }
        Err(Error::bad_file(
            path,
            format!("its fields are {}, but the rows to append have {}", found.join(", "), names.join(", ")),
        ))
    }

    fn check_old_compression(&self, context: &Context) -> Result<()> {
        let path = &self.destination.path;
        if Compression::of_start(&start_of(&open_committed(context, path)?)?) == self.compression {
            return Ok(());
        }
        Err(Error::bad_file(path, "it is not compressed as the rows to append would be: state its compression"))
    }

    /// Checks that the file has no byte order mark of another encoding.
    fn check_old_encoding(&self, context: &Context) -> Result<()> {
        let path = &self.destination.path;
        let mut start = Vec::new();
        let text = self.old_text(context)?;
        context.io(IoOperation::Read, path, || text.take(3).read_to_end(&mut start))?;
        match Encoding::for_bom(&start) {
            Some((old, _)) if old != self.encoding => Err(Error::bad_file(
                path,
                format!("it is in {0}; to append to it, name that encoding, as in file(path:\"{0}\")", old.name()),
            )),
            _ => Ok(()),
        }
    }

    /// A newline as it goes into the file, if the text in `old` does not end in one.
    pub(super) fn missing_newline(&self, context: &Context, old: &Appender<'_>) -> Result<Vec<u8>> {
        let path = &self.destination.path;
        let stored = self.encode(context, b"\n")?.into_owned();
        if old.is_empty() || old.last_bytes(stored.len())? == stored {
            return Ok(Vec::new());
        } else if self.compression.is_none() {
            return Ok(stored);
        } else if matches!(self.compression, Some(Compression::Gzip)) && old.last_bytes(PADDING.len())? == PADDING {
            return Err(Error::bad_file(
                path,
                "it is padded with zeros, and gzip would not read rows added after them",
            ));
        }
        // Another tool compressed it, so only this once its end has to be found from its start.
        let mut text = self.old_text(context)?;
        let has_newline = context.io(IoOperation::Read, path, || {
            let newline = codec::encode(b"\n", self.encoding)?;
            let mut end = newline.to_vec();
            while text.by_ref().take(1 << 20).read_to_end(&mut end)? > 0 {
                end.drain(..end.len() - newline.len());
            }
            Ok(end == *newline)
        })?;
        Ok(if has_newline { Vec::new() } else { stored })
    }

    /// The file's text, in its own encoding.
    fn old_text(&self, context: &Context) -> Result<Reader> {
        let path = &self.destination.path;
        let bytes = Box::new(FromOffset::new(open_committed(context, path)?, 0));
        match self.compression {
            Some(compression) => context.io(IoOperation::Read, path, || compression.decompress(context, bytes)),
            None => Ok(bytes),
        }
    }
}
