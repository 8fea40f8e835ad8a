//! Writing an Arrow IPC file, or a stream where the output is a pipe.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::error::ArrowError;
use arrow::ipc::writer::{FileWriter, StreamWriter};
use cursorx_core::engine::{Input, Restart, Sink, Target};
use cursorx_core::{Error, Result};

use crate::blocks::{BlockSize, BlockWriter, Gather};
use crate::output::Output;
use crate::stored::written_fields;

pub(crate) struct ArrowTarget(pub PathBuf);

impl Target for ArrowTarget {
    fn open(&self, input: &Input<'_>) -> Result<Box<dyn Sink<Output = ()>>> {
        let (fields, out) =
            (written_fields(&input.shape.fields), BufWriter::new(Bytes(Output::create(input.context, &self.0)?)));
        let writer = match Output::is_direct(&self.0) {
            true => StreamWriter::try_new(out, &fields).map(ArrowWriter::Stream),
            false => FileWriter::try_new(out, &fields).map(ArrowWriter::File),
        };
        Ok(Box::new(Gather::new(input.context, &fields, BlockSize::BATCH, writer.map_err(ours)?)))
    }

    fn restart(&self) -> Restart {
        if Output::is_direct(&self.0) { Restart::Impossible } else { Restart::FromTheTop }
    }
}

enum ArrowWriter {
    File(FileWriter<BufWriter<Bytes>>),
    Stream(StreamWriter<BufWriter<Bytes>>),
}

impl BlockWriter for ArrowWriter {
    type Encoded = RecordBatch;

    fn encode(batches: Vec<RecordBatch>) -> Result<RecordBatch> {
        Ok(concat_batches(batches[0].schema_ref(), &batches)?)
    }

    fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let written = match self {
            Self::File(writer) => writer.write(&batch),
            Self::Stream(writer) => writer.write(&batch).and_then(|()| writer.flush()),
        };
        written.map_err(ours)
    }

    fn finish(self) -> Result<()> {
        let out = match self {
            Self::File(writer) => writer.into_inner(),
            Self::Stream(writer) => writer.into_inner(),
        };
        out.map_err(ours)?.into_inner().map_err(|error| ours(error.into_error().into()))?.0.commit()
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
