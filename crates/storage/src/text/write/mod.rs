//! Writing text: workers print their own batches, and take turns only to write them.

mod print;

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use cursorx_core::engine::{Dialect, Input, Origin, Pool, Restart, Sink, Target, Ticket, Turnstile};
use cursorx_core::{Context, Error, IoOperation, Result};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

pub(crate) use self::print::write_quoted;
use self::print::{Printer, column_names};
use super::TextOrigin;
use crate::codec::{self, Compression};
use crate::format::usual_separator;
use crate::output::Output;
use crate::{Destination, Files, Format};

pub(crate) struct TextTarget(Arc<Shared>);

struct Shared {
    destination: Destination,
    printer: Printer,
    encoding: &'static Encoding,
    compression: Option<Compression>,
    /// What has left for good, where the output is a pipe or the like.
    has_started: AtomicBool,
    rows_written: AtomicU64,
}

impl TextTarget {
    pub fn new(destination: Destination, format: Format) -> Result<Self> {
        let separator = destination.separator.as_deref().unwrap_or_else(|| usual_separator(&destination.path));
        let printer = if format == Format::JsonLines { Printer::JsonLines } else { Printer::delimited(separator)? };
        let (encoding, compression) =
            (codec::encoding(destination.encoding.as_deref())?, Compression::of(&destination.path));
        Ok(Self(Arc::new(Shared {
            destination,
            printer,
            encoding,
            compression,
            has_started: false.into(),
            rows_written: 0.into(),
        })))
    }
}

impl Target for TextTarget {
    fn dialect(&self) -> Option<Dialect> {
        match &self.0.printer {
            Printer::Delimited(separator) if separator.len() == 1 => Some(Dialect { separator: separator[0] }),
            _ => None,
        }
    }

    fn open(&self, input: &Input<'_>) -> Result<Box<dyn Sink<Output = ()>>> {
        let (shared, context) = (self.0.clone(), input.context.clone());
        let Destination { path, append, header, .. } = &shared.destination;
        let (names, is_direct) = (column_names(&input.shape.fields), Output::is_direct(path));
        let adds_to_old = *append && !is_direct && path.metadata().is_ok_and(|old| old.len() > 0);
        let mut start = Vec::new();
        if adds_to_old {
            shared.check_old_encoding(&context)?;
            shared.check_old_fields(&context, &input.shape.fields)?;
        } else if !(is_direct && shared.has_started.load(Relaxed)) {
            if shared.encoding == UTF_16LE || shared.encoding == UTF_16BE {
                start.extend("\u{FEFF}".bytes());
            }
            if *header && !names.is_empty() {
                shared.printer.print_header(&names, &mut start);
            }
        }
        let output = Turnstile::new((Output::create(&context, path)?, Some(start)));
        let commit = match append {
            false => Commit::Replace,
            true if path.exists() => Commit::Append,
            true => Commit::Create,
        };
        Ok(Box::new(Writing { shared, context, commit, output, buffers: Pool::default() }))
    }

    fn restart(&self) -> Restart {
        if Output::is_direct(&self.0.destination.path) {
            Restart::After(self.0.rows_written.load(Relaxed))
        } else {
            Restart::FromTheTop
        }
    }
}

impl Shared {
    /// Checks that the file to be added to has as many fields as the `new` rows, under a header these very ones, and their spelling.
    fn check_old_fields(&self, context: &Context, new: &Schema) -> Result<()> {
        let names = &column_names(new)[..];
        let (Printer::Delimited(separator), Destination { path, header, encoding, .. }) =
            (&self.printer, &self.destination)
        else {
            return Ok(());
        };
        let old = context.file(path).header(*header).separator(String::from_utf8_lossy(separator));
        let old = TextOrigin::new(encoding.iter().fold(old, |old, label| old.encoding(label)))?;
        let fields = old.shape()?.fields;
        let found: Vec<_> = fields.fields().iter().map(|field| field.name().as_str()).collect();
        let is_text = |at: usize| new.fields().get(at).is_some_and(|field| *field.data_type() == DataType::Utf8);
        if let Some(at) = old.fields_in_other_spellings().find(|&at| !is_text(at)) {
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

    /// Checks that the file to be added to has no byte order mark of another encoding.
    fn check_old_encoding(&self, context: &Context) -> Result<()> {
        let (path, mut start) = (&self.destination.path, Vec::new());
        context.io(IoOperation::Read, path, || File::open(path)?.take(3).read_to_end(&mut start))?;
        match Encoding::for_bom(&start) {
            Some((old, _)) if old != self.encoding => Err(Error::bad_file(
                path,
                format!("it is in {0}; to append to it, name that encoding, as in file(path:\"{0}\")", old.name()),
            )),
            _ => Ok(()),
        }
    }

    /// `text` as it goes into the file.
    fn encode<'a>(&self, text: &'a [u8]) -> io::Result<std::borrow::Cow<'a, [u8]>> {
        let encoded = codec::encode(text, self.encoding)?;
        self.compression.map_or(Ok(encoded.clone()), |compression| Ok(compression.compress(&encoded)?.into()))
    }

    /// A newline, if the text in `old` does not end in one.
    fn missing_newline(&self, old: &File) -> io::Result<Vec<u8>> {
        let newline = codec::encode(b"\n", self.encoding)?;
        let mut end = vec![0; newline.len()];
        match self.compression {
            _ if old.metadata()?.len() == 0 => return Ok(Vec::new()),
            None => old.read_exact_at(&mut end, old.metadata()?.len().saturating_sub(newline.len() as u64))?,
            Some(compression) => {
                let (mut text, mut piece) =
                    (compression.decompress(Box::new(File::open(&self.destination.path)?))?, Vec::new());
                while text.by_ref().take(1 << 20).read_to_end(&mut piece)? > 0 {
                    end = piece.split_off(piece.len().saturating_sub(newline.len()));
                    piece.clear();
                }
            }
        }
        Ok(if end == *newline { Vec::new() } else { self.encode(b"\n")?.into() })
    }
}

enum Commit {
    Replace,
    /// An append to no file, which must not take the place of another's that ends sooner.
    Create,
    Append,
}

struct Writing {
    shared: Arc<Shared>,
    context: Context,
    commit: Commit,
    /// The output, and what goes before the first rows. That waits for them, so an early error prints nothing.
    output: Turnstile<(Output, Option<Vec<u8>>)>,
    buffers: Pool<Vec<u8>>,
}

impl Writing {
    fn encode<'a>(&self, text: &'a [u8]) -> Result<std::borrow::Cow<'a, [u8]>> {
        self.shared
            .encode(text)
            .or_else(|error| self.context.io(IoOperation::Write, &self.shared.destination.path, || Err(error)))
    }
}

impl Sink for Writing {
    type Output = ();

    fn push(&self, batch: RecordBatch, ticket: &Ticket<'_>) -> Result<()> {
        if batch.num_rows() == 0 && !ticket.last {
            return self.output.pass(ticket, |_| Ok(()));
        }
        self.buffers.with(Vec::new, |buffer| {
            let bytes = self.encode(self.shared.printer.print(&batch, buffer)?)?;
            self.output.pass(ticket, |(output, start)| {
                if let Some(start) = start.take().filter(|start| !start.is_empty()) {
                    output.write(&self.encode(&start)?)?;
                }
                self.shared.has_started.store(true, Relaxed);
                self.shared.rows_written.fetch_add(batch.num_rows() as u64, Relaxed);
                output.write(&bytes)
            })?;
            drop(bytes);
            buffer.clear();
            buffer.shrink_to(8 * self.context.batch_bytes());
            Ok(())
        })
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let (output, _) = self.output.into_inner();
        match self.commit {
            Commit::Replace => output.commit(),
            Commit::Create => output.commit_as_first(),
            Commit::Append => output.commit_to_end(|old| self.shared.missing_newline(old)),
        }
    }
}
