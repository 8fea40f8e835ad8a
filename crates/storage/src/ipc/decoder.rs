//! Decoding an Arrow IPC stream one message at a time, so that each is reserved before it is read.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::convert::try_fb_to_schema;
use arrow::ipc::reader::{read_dictionary, read_record_batch};
use arrow::ipc::{Message, root_as_message};
use cursorx_core::engine::{Purpose, Reservation};
use cursorx_core::internal::column_bytes;
use cursorx_core::{Context, Error, IoOperation, Result};

use super::message;
use crate::codec::Reader;
use crate::foreign::contained;

/// Stands before each message's length, except in streams from before Arrow 0.15.
const MARKER: [u8; 4] = [0xFF; 4];

const MESSAGE: Purpose =
    Purpose { what: "a batch of the Arrow stream", advice: "write the stream in smaller batches, or as an Arrow file" };

pub(super) struct Decoder {
    context: Context,
    name: PathBuf,
    bytes: BufReader<Reader>,
    schema: SchemaRef,
    dictionaries: HashMap<i64, ArrayRef>,
    /// For the dictionaries and the latest message.
    held: Reservation,
}

impl Decoder {
    /// Reads the schema.
    pub fn new(context: &Context, name: &Path, bytes: Reader) -> Result<Self> {
        let mut this = Self {
            context: context.clone(),
            name: name.into(),
            bytes: BufReader::new(bytes),
            schema: Arc::new(Schema::empty()),
            dictionaries: HashMap::new(),
            held: context.reservation(),
        };
        let header = this.next_header()?.ok_or_else(|| this.cut_short())?;
        let schema = contained(name, || root_as_message(&header))?.header_as_schema();
        let schema = schema.filter(|schema| schema.endianness().equals_to_target_endianness());
        let schema =
            schema.ok_or_else(|| Error::bad_file(name, "it has no schema for a machine of this byte order"))?;
        this.schema = Arc::new(contained(name, || try_fb_to_schema(schema))?);
        Ok(this)
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The next batch, which counts against the budget until this is called again.
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while let Some(header) = self.next_header()? {
            let message = contained(&self.name, || root_as_message(&header))?;
            let (body, version) = (self.read_body(message)?, message.version());
            let Self { name, schema, dictionaries, .. } = self;
            if let Some(batch) = message.header_as_record_batch() {
                let decode = || read_record_batch(&body, batch, schema.clone(), dictionaries, None, &version);
                return contained(name, decode).map(Some);
            } else if let Some(batch) = message.header_as_dictionary_batch() {
                contained(name, || read_dictionary(&body, batch, schema, dictionaries, &version))?;
            }
        }
        if self.peek()? == Some(MARKER[0]) {
            return Err(self.second_stream());
        }
        Ok(None)
    }

    /// The metadata of the next message. A stream may end between two, with or without a length of 0.
    fn next_header(&mut self) -> Result<Option<Vec<u8>>> {
        self.held.resize(self.dictionaries.values().map(|values| column_bytes(values)).sum(), MESSAGE)?;
        let mut word = [0; MARKER.len()];
        if self.peek()?.is_some() {
            self.fill(&mut word)?;
        }
        if word == MARKER {
            self.fill(&mut word)?;
        }
        let len = u32::from_le_bytes(word) as usize;
        self.held.grow(len, MESSAGE)?;
        let mut header = vec![0; len];
        self.fill(&mut header)?;
        Ok((len > 0).then_some(header))
    }

    fn read_body(&mut self, message: Message<'_>) -> Result<Buffer> {
        if message.header_as_schema().is_some() {
            return Err(self.second_stream());
        }
        let len = usize::try_from(message.bodyLength()).unwrap_or(0);
        let (buffers, is_compressed) = message::buffers(message, &(0..len as u64))
            .ok_or_else(|| Error::bad_file(&self.name, "a record batch is damaged"))?;
        self.held.grow(len, MESSAGE)?;
        let mut body = MutableBuffer::from_len_zeroed(len);
        self.fill(&mut body)?;
        let decoded = message::decoded_bytes(buffers, is_compressed, |into, at| {
            into.copy_from_slice(&body[at as usize..][..into.len()]);
            Ok(())
        });
        self.held.grow(decoded?.saturating_sub(len), MESSAGE)?;
        Ok(body.into())
    }

    fn peek(&mut self) -> Result<Option<u8>> {
        self.context.io(IoOperation::Read, &self.name, || Ok(self.bytes.fill_buf()?.first().copied()))
    }

    fn fill(&mut self, buffer: &mut [u8]) -> Result<()> {
        let is_whole = self.context.io(IoOperation::Read, &self.name, || match self.bytes.read_exact(buffer) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
            read => read.map(|()| true),
        });
        if is_whole? { Ok(()) } else { Err(self.cut_short()) }
    }

    fn cut_short(&self) -> Error {
        Error::bad_file(&self.name, "the Arrow stream is cut short; did its writer fail?")
    }

    fn second_stream(&self) -> Error {
        Error::bad_file(&self.name, "a second Arrow stream follows the first; give each a file of its own")
    }
}
