//! Writing text: workers print their own batches, and take turns only to write them.

mod append;
mod last_row;
mod print;

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use cursorx_core::engine::{Dialect, Input, Pool, Restart, Sink, Target, Ticket, Turnstile};
use cursorx_core::{Context, IoOperation, Result};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use self::last_row::LastRow;
pub(crate) use self::print::write_quoted;
use self::print::{Printer, columns};
use crate::codec::{self, Compression};
use crate::format::usual_separator;
use crate::output::{Appender, Output, open_committed};
use crate::{Destination, Format};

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
        let Destination { path, append, header, durability, .. } = &shared.destination;
        let fields = input.shape.fields.clone();
        let (names, types): (Vec<_>, Vec<_>) = columns(&fields).into_iter().unzip();
        let is_direct = Output::is_direct(path);
        let appends = *append && !is_direct;
        let output = if appends && path.exists() {
            if open_committed(&context, path)?.size() > 0 {
                shared.check_old(&context, &fields)?;
            }
            Output::for_append(&context, path)?
        } else {
            Output::create(&context, path, *durability)?
        };
        let mut start = Vec::new();
        if !(is_direct && shared.has_started.load(Relaxed)) {
            if shared.encoding == UTF_16LE || shared.encoding == UTF_16BE {
                start.extend("\u{FEFF}".bytes());
            }
            if *header && !names.is_empty() {
                shared.printer.print_header(&names, &mut start);
            }
        }
        let start = shared.encode(&context, &start)?.into_owned();
        let last_row = match &shared.printer {
            Printer::Delimited(separator) => LastRow::new(separator, &types),
            Printer::JsonLines => None,
        };
        let append = appends.then(|| Append { start_len: start.len() as u64, fields: fields.clone() });
        let progress = Turnstile::new(Progress { output, start, blank_line: None });
        Ok(Box::new(Writing { shared, context, append, last_row, progress, buffers: Pool::default() }))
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
    /// `text` as it goes into the file.
    ///
    /// A last newline is compressed on its own, so that an append can see it without decompressing the file.
    fn encode<'a>(&self, context: &Context, text: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        let encode = || {
            let Some(compression) = self.compression else { return codec::encode(text, self.encoding) };
            let mut stored = Vec::new();
            let (lines, newline) = text.split_at(text.len() - usize::from(text.ends_with(b"\n")));
            for part in [lines, newline].into_iter().filter(|part| !part.is_empty()) {
                stored.append(&mut compression.compress(&codec::encode(part, self.encoding)?)?);
            }
            Ok(stored.into())
        };
        encode().or_else(|error| context.io(IoOperation::Write, &self.destination.path, || Err(error)))
    }
}

struct Writing {
    shared: Arc<Shared>,
    context: Context,
    append: Option<Append>,
    last_row: Option<LastRow>,
    progress: Turnstile<Progress>,
    buffers: Pool<Vec<u8>>,
}

/// An append is staged as a whole file would be. Only at its end is it known whether other rows have come before.
struct Append {
    /// The bytes before the rows.
    start_len: u64,
    fields: SchemaRef,
}

struct Progress {
    output: Output,
    /// What goes before the first rows. It waits for them, so an early error prints nothing.
    start: Vec<u8>,
    /// The latest row if it is blank, until it is known whether it is the last.
    blank_line: Option<Vec<u8>>,
}

impl Progress {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() { Ok(()) } else { self.output.write(bytes) }
    }

    fn write_start(&mut self) -> Result<()> {
        let start = std::mem::take(&mut self.start);
        self.write(&start)
    }
}

impl Sink for Writing {
    type Output = ();

    fn push(&self, batch: RecordBatch, ticket: &Ticket<'_>) -> Result<()> {
        let Self { shared, context, .. } = self;
        if batch.num_rows() == 0 {
            return self.progress.pass(ticket, |_| Ok(()));
        }
        self.buffers.with(Vec::new, |buffer| {
            let text = shared.printer.print(&batch, buffer)?;
            let blank = self.last_row.as_ref().and_then(|last_row| last_row.blank_line(text));
            let bytes = shared.encode(context, &text[..blank.unwrap_or(text.len())])?;
            self.progress.pass(ticket, |progress| {
                progress.write_start()?;
                shared.has_started.store(true, Relaxed);
                let earlier = std::mem::replace(&mut progress.blank_line, blank.map(|start| text[start..].to_vec()));
                let rows = usize::from(earlier.is_some()) + batch.num_rows() - usize::from(blank.is_some());
                shared.rows_written.fetch_add(rows as u64, Relaxed);
                if let Some(line) = earlier {
                    progress.write(&shared.encode(context, &line)?)?;
                }
                progress.write(&bytes)
            })?;
            drop(bytes);
            buffer.clear();
            buffer.shrink_to(8 * context.batch_bytes());
            Ok(())
        })
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self { shared, context, append, last_row, progress, .. } = *self;
        let Destination { path, durability, .. } = &shared.destination;
        let mut progress = progress.into_inner();
        progress.write_start()?;
        if let Some((last_row, line)) = last_row.zip(progress.blank_line.take()) {
            progress.write(&shared.encode(&context, &last_row.respell(&line))?)?;
        }
        if let Some(compression) = shared.compression.filter(|_| progress.output.len() == 0 && append.is_none()) {
            // To other tools, a file of no bytes is not compressed text.
            progress.write(&context.io(IoOperation::Write, path, || compression.compress(&[]))?)?;
        }
        let output = progress.output;
        let Some(Append { start_len, fields }) = append else { return output.commit() };
        if output.is_staged() && !path.exists() {
            return output.commit_as_first();
        }
        let old = Appender::open(&context, path, *durability)?;
        if old.is_empty() {
            return old.append(&[], &output, 0);
        }
        shared.check_old(&context, &fields)?;
        let lead = shared.missing_newline(&context, &old)?;
        old.append(&lead, &output, start_len)
    }
}
