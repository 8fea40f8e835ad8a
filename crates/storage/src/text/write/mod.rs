//! Writing text: workers print their own batches, and take turns only to write them.

mod append;
mod last_row;
mod print;

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use cursorx_core::internal::{Commit, Dialect, Input, Items, Ordered, Pool, Sink, Stream, items, project, schema_of};
use cursorx_core::{Context, Error, IoOperation, Result};
use cursorx_expr::original;
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use self::last_row::LastRow;
pub(crate) use self::print::columns;
#[cfg(feature = "xlsx")]
pub(crate) use self::print::flatten;
pub(crate) use self::print::write_quoted;
use self::print::{BETWEEN_OBJECTS, Printer, Style};
use crate::codec::{self, Compression};
use crate::format::usual_separator;
use crate::options::check_separator;
use crate::output::{Appender, Output, open_committed};
use crate::{Destination, Format};

pub(crate) struct TextSink(Arc<Shared>);

struct Shared {
    destination: Destination,
    printer: Printer,
    encoding: &'static Encoding,
    compression: Option<Compression>,
}

impl TextSink {
    pub fn new(destination: Destination, format: Format) -> Result<Self> {
        let separator = destination.separator.as_deref().unwrap_or_else(|| usual_separator(&destination.path));
        check_separator(separator)?;
        let style = Style {
            separator: separator.into(),
            is_crlf: destination.crlf,
            has_decimal_comma: destination.decimal_comma,
        };
        let printer = match format {
            Format::JsonLines => Printer::JsonLines,
            Format::Json => Printer::JsonArray,
            _ => Printer::Delimited(style),
        };
        let encoding = codec::encoding(destination.encoding.as_deref())?;
        let compression = compression(&destination)?;
        Ok(Self(Arc::new(Shared { destination, printer, encoding, compression })))
    }
}

/// That which `destination` states, or else that of its name.
fn compression(destination: &Destination) -> Result<Option<Compression>> {
    let named = Compression::of(&destination.path);
    let refuse = |problem: String| Err(Error::usage(format!("cannot write {}: {problem}", destination.path.display())));
    let stated = match destination.compression {
        None => named,
        Some(crate::Compression::None) => None,
        Some(crate::Compression::Gzip) => Some(Compression::Gzip),
        Some(crate::Compression::Zstd) => Some(Compression::Zstd),
        Some(other) => return refuse(format!("text is compressed by gzip or zstd, not by {other}")),
    };
    if named.is_some() && stated != named { refuse("its name says another compression".into()) } else { Ok(stated) }
}

impl Sink for TextSink {
    fn dialect(&self) -> Option<Dialect> {
        match &self.0.printer {
            Printer::Delimited(Style { separator, is_crlf: false, has_decimal_comma: false })
                if separator.len() == 1 =>
            {
                Some(Dialect { separator: separator[0] })
            }
            _ => None,
        }
    }

    fn open(&self, input: Input) -> Result<Stream<Commit>> {
        let (shared, context) = (self.0.clone(), input.context().clone());
        let Destination { path, append, header, durability, .. } = &shared.destination;
        let fields = input.properties.fields.clone();
        let (names, types): (Vec<_>, Vec<_>) = columns(&fields).into_iter().unzip();
        let appends = *append && self.can_undo();
        let output = if appends && path.exists() {
            if open_committed(&context, path)?.size() > 0 {
                shared.check_old(&context, &fields)?;
            }
            Output::for_append(&context, path)?
        } else {
            Output::create(&context, path, *durability)?
        };
        let mut start = Vec::new();
        if shared.destination.bom || shared.encoding == UTF_16LE || shared.encoding == UTF_16BE {
            start.extend("\u{FEFF}".bytes());
        }
        if *header && !names.is_empty() {
            shared.printer.print_header(&names, &mut start);
        }
        let start = shared.encode(&context, &start)?.into_owned();
        let last_row = match &shared.printer {
            Printer::Delimited(style) => LastRow::new(&style.separator, &types),
            Printer::JsonLines | Printer::JsonArray => None,
        };
        let append = appends.then(|| Append { start_len: start.len() as u64, fields: fields.clone() });
        let printing = Arc::new(Printing { shared, context, last_row, buffers: Pool::default() });
        let writing = Writing { printing: printing.clone(), append, output, start, blank_line: None, has_rows: false };
        let rows = as_spelled(input.stream, &input.schema);
        Ok(rows.map(move |batch, _| printing.print(batch)).ordered(Some(writing)))
    }

    fn can_undo(&self) -> bool {
        !Output::is_direct(&self.0.destination.path)
    }
}

/// `fields` with 32-bit floats where they came with those, so that no digit is printed that they never had.
pub(crate) fn spelled_fields(fields: &SchemaRef) -> SchemaRef {
    schema_of(fields.fields().iter().map(|field| original::for_spelling(field).into()))
}

fn as_spelled(rows: Stream, fields: &SchemaRef) -> Stream {
    let spelled = spelled_fields(fields);
    if spelled == *fields { rows } else { rows.map_items(move |batch| project(&batch, &spelled)) }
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

/// The parallel part.
struct Printing {
    shared: Arc<Shared>,
    context: Context,
    last_row: Option<LastRow>,
    buffers: Pool<Vec<u8>>,
}

/// Some rows as they go into the file.
struct Printed {
    bytes: Buffer,
    /// The last row, not yet encoded, if it is blank.
    blank_line: Option<Vec<u8>>,
}

impl Printing {
    fn print(&self, batch: &RecordBatch) -> Result<Printed> {
        let text = self.shared.printer.print(batch, || self.buffers.take().unwrap_or_default())?;
        let blank = self.last_row.as_ref().and_then(|last_row| last_row.blank_line(&text));
        let rows = text.slice_with_length(0, blank.unwrap_or(text.len()));
        let blank_line = blank.map(|start| text[start..].to_vec());
        let Cow::Owned(encoded) = self.shared.encode(&self.context, &rows)? else {
            return Ok(Printed { bytes: rows, blank_line });
        };
        drop(rows);
        self.recycle(text);
        Ok(Printed { bytes: encoded.into(), blank_line })
    }

    /// Keeps the memory of `bytes` for another batch, unless workers have enough.
    fn recycle(&self, bytes: Buffer) {
        if let Ok(mut buffer) = bytes.into_vec() {
            buffer.clear();
            buffer.shrink_to(2 * self.context.max_batch_bytes());
            self.buffers.put_up_to(buffer, self.context.threads() + 1);
        }
    }
}

/// An append is staged as a whole file would be. Only at its end is it known whether other rows have come before.
struct Append {
    /// The bytes before the rows.
    start_len: u64,
    fields: SchemaRef,
}

/// The ordered part.
struct Writing {
    printing: Arc<Printing>,
    append: Option<Append>,
    output: Output,
    /// What goes before the first rows. It waits for them, so an early error prints nothing.
    start: Vec<u8>,
    /// The latest row if it is blank, until it is known whether it is the last.
    blank_line: Option<Vec<u8>>,
    has_rows: bool,
}

impl Ordered<Printed> for Option<Writing> {
    type Output = Commit;

    fn push(&mut self, printed: Printed) -> Result<Items<Commit>> {
        self.as_mut().map(|writing| writing.add(printed)).transpose().map(|_| items(None))
    }

    fn finish(&mut self) -> Result<Items<Commit>> {
        Ok(items(self.take().map(|writing| Box::new(|| writing.commit()) as Commit)))
    }
}

impl Writing {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() { Ok(()) } else { self.output.write(bytes) }
    }

    fn write_start(&mut self) -> Result<()> {
        let start = std::mem::take(&mut self.start);
        self.write(&start)
    }

    /// Writes the `marks` of a JSON array, if this is one.
    fn write_marks(&mut self, marks: &[u8]) -> Result<()> {
        let Printing { shared, context, .. } = &*self.printing.clone();
        if matches!(shared.printer, Printer::JsonArray) { self.write(&shared.encode(context, marks)?) } else { Ok(()) }
    }

    fn add(&mut self, Printed { bytes, blank_line }: Printed) -> Result<()> {
        let printing = self.printing.clone();
        self.write_start()?;
        if let Some(line) = std::mem::replace(&mut self.blank_line, blank_line) {
            self.write(&printing.shared.encode(&printing.context, &line)?)?;
        }
        if !bytes.is_empty() {
            self.write_marks(if self.has_rows { BETWEEN_OBJECTS } else { b"[\n" })?;
            self.has_rows = true;
        }
        self.write(&bytes).map(|()| printing.recycle(bytes))
    }

    fn commit(mut self) -> Result<()> {
        let Printing { shared, context, last_row, .. } = &*self.printing.clone();
        let Destination { path, durability, .. } = &shared.destination;
        self.write_start()?;
        self.write_marks(if self.has_rows { b"\n]\n" } else { b"[]\n" })?;
        if let Some((last_row, line)) = last_row.as_ref().zip(self.blank_line.take()) {
            self.write(&shared.encode(context, &last_row.respell(&line))?)?;
        }
        if let Some(compression) = shared.compression.filter(|_| self.output.len() == 0 && self.append.is_none()) {
            // To other tools, a file of no bytes is not compressed text.
            self.write(&context.io(IoOperation::Write, path, || compression.compress(&[]))?)?;
        }
        let output = self.output;
        let Some(Append { start_len, fields }) = self.append else { return output.commit() };
        if output.is_staged() && !path.exists() {
            return output.commit_as_first();
        }
        let old = Appender::open(context, path, *durability)?;
        if old.is_empty() {
            return old.append(&[], &output, 0);
        }
        shared.check_old(context, &fields)?;
        let lead = shared.missing_newline(context, &old)?;
        old.append(&lead, &output, start_len)
    }
}
