//! An Arrow IPC stream, in a file or a pipe.

use std::path::PathBuf;

use arrow::array::RecordBatch;
use cursorx_core::internal::{
    InputFile, Items, Properties, Pushdown, Scan, Share, Stream, batch_bytes, new_batch, slices,
};
use cursorx_core::{Context, Error, Result};
use parking_lot::Mutex;

use super::decoder::Decoder;
use crate::DataFile;
use crate::blocks::copy_rows;
use crate::codec::{FromOffset, Reader};
use crate::fields::pick_stored;
use crate::foreign::foreign_properties;
use crate::pipe::Pipe;

/// Gives columns in the stream's own types.
pub(crate) struct StreamScan {
    context: Context,
    name: PathBuf,
    /// `None` for a pipe.
    file: Option<InputFile>,
    /// A pipe, after its schema.
    pipe: Mutex<Option<Decoder>>,
    all: Properties,
    properties: Properties,
}

impl StreamScan {
    pub fn of_file(file: InputFile, request: &DataFile) -> Result<Self> {
        Self::new(file.path().into(), Box::new(FromOffset::new(file.clone(), 0)), Some(file), request)
    }

    pub fn of_pipe(pipe: Pipe, request: &DataFile) -> Result<Self> {
        Self::new(pipe.name, pipe.bytes, None, request)
    }

    fn new(name: PathBuf, bytes: Reader, file: Option<InputFile>, request: &DataFile) -> Result<Self> {
        let context = request.context.clone();
        if request.segment.is_some() {
            return Err(Error::bad_file(&name, "an Arrow stream has no segments"));
        }
        let batches = Decoder::new(&context, &name, bytes)?;
        let all = foreign_properties(&name, batches.schema())?;
        let (properties, pipe) = (pick_stored(&request.fields, &all)?, file.is_none().then_some(batches).into());
        Ok(Self { context, name, file, pipe, all, properties })
    }
}

/// The rows of `piece`, which do not keep the rest of their batch alive.
fn detached(piece: &RecordBatch) -> Result<RecordBatch> {
    let columns = piece.columns().iter().map(|column| copy_rows(column, 0..column.len())).collect::<Result<_>>()?;
    new_batch(piece.schema_ref(), columns, piece.num_rows())
}

impl Scan for StreamScan {
    fn name(&self) -> String {
        self.name.display().to_string()
    }

    fn properties(&self) -> Result<Properties> {
        Ok(self.properties.clone())
    }

    fn open(&self, pushdown: &Pushdown) -> Result<Stream> {
        let mut batches = match &self.file {
            Some(file) => Decoder::new(&self.context, &self.name, Box::new(FromOffset::new(file.clone(), 0)))?,
            None => {
                self.pipe.lock().take().ok_or_else(|| Error::bad_file(&self.name, "a pipe can be read only once"))?
            }
        };
        let (context, schema, target) = (self.context.clone(), self.all.fields.clone(), pushdown.batch_bytes);
        let batches = std::iter::from_fn(move || batches.next_batch().transpose());
        let pieces = batches.flat_map(move |batch| -> Items<RecordBatch> {
            let batch = match batch.and_then(|batch| new_batch(&schema, batch.columns().to_vec(), batch.num_rows())) {
                Ok(batch) => batch,
                Err(error) => return Box::new(std::iter::once(Err(error))),
            };
            let bytes = batch_bytes(&batch);
            context.count_read(batch.num_rows(), bytes as u64);
            // Its last pieces are still in workers' hands when the next batch takes over its reservation.
            let is_large = bytes > context.share(Share::Reading);
            Box::new(slices(batch, target).map(move |piece| if is_large { detached(&piece) } else { Ok(piece) }))
        });
        Ok(Stream::from_iter(&self.context, pieces))
    }

    fn is_restartable(&self) -> bool {
        self.file.is_some()
    }
}
