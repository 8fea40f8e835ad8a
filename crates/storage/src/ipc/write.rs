//! Writing an Arrow IPC file, or a stream where the output is a pipe.

use std::io::{self, BufWriter, Write};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::error::ArrowError;
use arrow::ipc::writer::{FileWriter, StreamWriter};
use cursorx_core::internal::{Commit, Input, Sink, Stream};
use cursorx_core::{Error, Result};

use crate::Destination;
use crate::blocks::{BlockSize, BlockWriter, Encoder, write_blocks};
use crate::output::Output;
use crate::recognise::ARROW_STREAM_MAGIC;
use crate::stored::written_fields;

pub(crate) struct ArrowSink(pub Destination);

impl Sink for ArrowSink {
    fn open(&self, input: Input) -> Result<Stream<Commit>> {
        let fields = written_fields(&input.properties.fields);
        let output = Output::create(input.context(), &self.0.path, self.0.durability)?;
        let writer = match Output::is_direct(&self.0.path) {
            true => ArrowWriter::Stream(Messages::start(output, StreamWriter::try_new(Vec::new(), &fields)?)?),
            false => ArrowWriter::File(FileWriter::try_new_buffered(Bytes(output), &fields).map_err(ours)?),
        };
        Ok(write_blocks(input.stream, &fields, BlockSize::BATCH, writer))
    }

    fn can_undo(&self) -> bool {
        !Output::is_direct(&self.0.path)
    }
}

enum ArrowWriter {
    File(FileWriter<BufWriter<Bytes>>),
    Stream(Messages),
}

impl BlockWriter for ArrowWriter {
    type Encoded = RecordBatch;

    fn encoder(&self) -> Encoder<RecordBatch> {
        Box::new(|batches| Ok(concat_batches(batches[0].schema_ref(), &batches)?))
    }

    fn write(&mut self, batch: RecordBatch) -> Result<()> {
        match self {
            Self::File(writer) => writer.write(&batch).map_err(ours),
            Self::Stream(stream) => stream.write(&batch),
        }
    }

    fn finish(self) -> Result<()> {
        match self {
            Self::File(writer) => {
                let buffered = writer.into_inner().map_err(ours)?;
                buffered.into_inner().map_err(|error| ours(error.into_error().into()))?.0.commit()
            }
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

/// An output whose errors travel through Arrow's writers.
struct Bytes(Output);

impl Write for Bytes {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn ours(error: ArrowError) -> Error {
    match error {
        ArrowError::IoError(_, source) => source.downcast().unwrap_or_else(Error::external),
        other => other.into(),
    }
}
