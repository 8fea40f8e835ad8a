//! An Arrow IPC stream, in a file or a pipe.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use cursorx_core::internal::{InputFile, Properties, Pushdown, Scan, Stream, batch_bytes, new_batch, slices};
use cursorx_core::{Context, Error, IoOperation, Result};
use parking_lot::Mutex;

use crate::DataFile;
use crate::codec::{FromOffset, Reader};
use crate::fields::pick_stored;
use crate::foreign::{contained, foreign_properties};
use crate::format::STANDARD_STREAM;
use crate::system::Blocking;

type Batches = StreamReader<Bytes>;

/// A stream may end between two messages, but Arrow's reader also lets it end within the first word of one.
struct Bytes(BufReader<Reader>);

impl Read for Bytes {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }

    fn read_exact(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        use io::ErrorKind::{InvalidData, UnexpectedEof};
        let kind = if !buffer.is_empty() && self.0.fill_buf()?.is_empty() { UnexpectedEof } else { InvalidData };
        self.0.read_exact(buffer).map_err(|error| match error.kind() {
            UnexpectedEof => io::Error::new(kind, "the Arrow stream is cut short; did its writer fail?"),
            _ => error,
        })
    }
}

/// Gives columns in the stream's own types.
pub(crate) struct StreamScan {
    context: Context,
    name: PathBuf,
    /// `None` for a pipe.
    file: Option<InputFile>,
    /// A pipe, after its schema.
    pipe: Mutex<Option<Batches>>,
    all: Properties,
    properties: Properties,
}

impl StreamScan {
    pub fn new(file: Option<InputFile>, request: &DataFile) -> Result<Self> {
        let (context, is_stdin) = (request.context.clone(), *request.path == *STANDARD_STREAM);
        let name = if is_stdin { "standard input".into() } else { request.path.clone() };
        if request.segment.is_some() {
            return Err(Error::bad_file(&name, "an Arrow stream has no segments"));
        }
        let bytes: Reader = match &file {
            Some(file) => Box::new(FromOffset::new(file.clone(), 0)),
            None if is_stdin => Box::new(Blocking(io::stdin())),
            None => Box::new(context.io(IoOperation::Open, &name, || File::open(&name))?),
        };
        let batches = start(&name, bytes)?;
        let all = foreign_properties(&name, &batches.schema())?;
        let (properties, pipe) = (pick_stored(&request.fields, &all)?, file.is_none().then_some(batches).into());
        Ok(Self { context, name, file, pipe, all, properties })
    }
}

fn start(name: &Path, bytes: Reader) -> Result<Batches> {
    contained(name, || StreamReader::try_new(Bytes(BufReader::new(bytes)), None))
}

fn next_batch(name: &Path, batches: &mut Batches) -> Result<Option<RecordBatch>> {
    let batch = contained(name, || batches.next().transpose())?;
    if batch.is_none() && contained(name, || batches.get_mut().0.fill_buf().map(|rest| rest.starts_with(&[0xFF])))? {
        return Err(Error::bad_file(name, "a second Arrow stream follows the first; give each a file of its own"));
    }
    Ok(batch)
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
            Some(file) => start(&self.name, Box::new(FromOffset::new(file.clone(), 0)))?,
            None => {
                self.pipe.lock().take().ok_or_else(|| Error::bad_file(&self.name, "a pipe can be read only once"))?
            }
        };
        let (context, name, schema, target) =
            (self.context.clone(), self.name.clone(), self.all.fields.clone(), pushdown.batch_bytes);
        let batches = std::iter::from_fn(move || next_batch(&name, &mut batches).transpose());
        let pieces = batches.flat_map(move |batch| -> Vec<Result<RecordBatch>> {
            let batch = match batch.and_then(|batch| new_batch(&schema, batch.columns().to_vec(), batch.num_rows())) {
                Ok(batch) => batch,
                Err(error) => return vec![Err(error)],
            };
            context.count_read(batch.num_rows(), batch_bytes(&batch) as u64);
            slices(batch, target).map(Ok).collect()
        });
        Ok(Stream::from_iter(&self.context, pieces))
    }

    fn is_restartable(&self) -> bool {
        self.file.is_some()
    }
}
