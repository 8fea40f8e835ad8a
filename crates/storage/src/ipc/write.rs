//! Writing an Arrow IPC file, or a stream where the output is a pipe.

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use arrow::ipc::writer::StreamWriter;
use cursorx_core::Result;
use cursorx_core::internal::{Commit, Input, Sink, Stream, concat_batches, conform, schema_of};
use cursorx_expr::{original, types};

use super::file_writer::FileWriter;
use crate::Destination;
use crate::blocks::{BlockSize, BlockWriter, Encoder, write_blocks};
use crate::output::Output;
use crate::recognise::ARROW_STREAM_MAGIC;
use crate::stored::written_fields;

pub(crate) struct ArrowSink(pub Destination);

impl Sink for ArrowSink {
    fn open(&self, input: Input) -> Result<Stream<Commit>> {
        let fields = written_fields(&input.properties.fields);
        let schema = original_schema(&fields);
        let output = Output::create(input.context(), &self.0.path, self.0.durability)?;
        let writer = match Output::is_direct(&self.0.path) {
            true => ArrowWriter::Stream(Messages::start(output, StreamWriter::try_new(Vec::new(), &schema)?)?.into()),
            false => ArrowWriter::File(FileWriter::new(input.context(), output, schema)?.into()),
        };
        Ok(write_blocks(input.stream, &fields, BlockSize::BATCH, writer))
    }

    fn can_undo(&self) -> bool {
        !Output::is_direct(&self.0.path)
    }
}

/// `fields` as they came, but that the members of lists, records and maps have no dictionaries.
fn original_schema(fields: &Schema) -> SchemaRef {
    let field = |field: &FieldRef| {
        let field = original::restored(field);
        let data_type = types::map_members(field.data_type(), &original::without_encodings);
        field.with_data_type(data_type).into()
    };
    schema_of(fields.fields().iter().map(field))
}

enum ArrowWriter {
    File(Box<FileWriter>),
    Stream(Box<Messages>),
}

impl BlockWriter for ArrowWriter {
    type Encoded = RecordBatch;

    fn encoder(&self) -> Encoder<RecordBatch> {
        Box::new(|batches| {
            let fields = batches[0].schema_ref();
            conform(&concat_batches(fields, &batches)?, &original_schema(fields))
        })
    }

    fn write(&mut self, batch: RecordBatch) -> Result<()> {
        match self {
            Self::File(writer) => writer.write(&batch),
            Self::Stream(stream) => stream.write(&batch),
        }
    }

    fn finish(self) -> Result<()> {
        match self {
            Self::File(writer) => writer.finish(),
            Self::Stream(stream) => stream.finish(),
        }
    }
}

/// A stream that is never seen to stop between two messages, which any reader would take for its end.
///
/// Every message starts with the same marker, and so does the true end. Each write therefore ends with the marker of
/// what comes next, and after a failure or a kill the stream is plainly cut short.
struct Messages {
    output: Output,
    encoder: StreamWriter<Vec<u8>>,
}

impl Messages {
    fn start(output: Output, encoder: StreamWriter<Vec<u8>>) -> Result<Self> {
        let mut stream = Self { output, encoder };
        stream.send(0, ARROW_STREAM_MAGIC).map(|()| stream)
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.encoder.write(batch)?;
        self.send(ARROW_STREAM_MAGIC.len(), ARROW_STREAM_MAGIC)
    }

    fn finish(mut self) -> Result<()> {
        self.encoder.finish()?;
        self.send(ARROW_STREAM_MAGIC.len(), &[])
    }

    /// Writes what has been encoded, less the bytes that were `sent` ahead, and then `next`.
    fn send(&mut self, sent: usize, next: &[u8]) -> Result<()> {
        let encoded = self.encoder.get_mut();
        encoded.extend(next);
        self.output.write(&encoded[sent..])?;
        encoded.clear();
        Ok(())
    }
}
