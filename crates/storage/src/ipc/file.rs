//! Any Arrow IPC file, with its record batches as blocks. They may be of any size, so they are mapped.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use arrow::ipc::convert::try_fb_to_schema;
use arrow::ipc::reader::{FileDecoder, read_footer_length};
use arrow::ipc::{Block, MetadataVersion, root_as_footer, root_as_message};
use cursorx_core::engine::{InputFile, Shape};
use cursorx_core::{Error, Result};

use crate::blocks::{Blocks, Column, Mapping, Values};
use crate::foreign::{contained, foreign_shape};

/// The footer's length and the magic.
const TRAILER: usize = 10;

/// Gives columns in the file's own types.
pub(crate) struct ArrowFile {
    file: InputFile,
    schema: SchemaRef,
    shape: Shape,
    version: MetadataVersion,
    dictionaries: Vec<Block>,
    batches: Arc<[Block]>,
}

impl ArrowFile {
    pub fn open(file: InputFile) -> Result<Self> {
        let (path, mut trailer) = (file.path(), [0; TRAILER]);
        let footer_end = file.size().saturating_sub(TRAILER as u64);
        file.read_at(&mut trailer, footer_end)?;
        let start = read_footer_length(trailer).ok().and_then(|len| footer_end.checked_sub(len as u64));
        let start = start.ok_or_else(|| Error::bad_file(path, "it is cut short, or its footer is damaged"))?;
        let footer = Mapping::new(&file, start..footer_end)?;
        let footer = contained(path, || root_as_footer(footer.as_ref()))?;
        let schema = footer.schema().filter(|schema| schema.endianness().equals_to_target_endianness());
        let schema =
            schema.ok_or_else(|| Error::bad_file(path, "it has no schema for a machine of this byte order"))?;
        let schema = Arc::new(contained(path, || try_fb_to_schema(schema))?);
        let [dictionaries, batches] = [footer.dictionaries(), footer.recordBatches()]
            .map(|blocks| blocks.iter().flatten().copied().collect::<Vec<_>>());
        if !dictionaries.iter().chain(&batches).all(|block| {
            block.metaDataLength() >= 8 && block.offset().min(block.bodyLength()) >= 0 && bytes(block).end <= start
        }) {
            return Err(Error::bad_file(path, "its footer is damaged"));
        }
        Ok(Self {
            shape: foreign_shape(path, &schema)?,
            schema,
            version: footer.version(),
            dictionaries,
            batches: batches.into(),
            file,
        })
    }

    fn rows(&self, block: &Block) -> Result<usize> {
        let mut message = vec![0; block.metaDataLength() as usize];
        self.file.read_at(&mut message, block.offset() as u64)?;
        // Writers before Arrow 0.15 put no marker before the length.
        let start = if message.starts_with(&[0xFF; 4]) { 8 } else { 4 };
        let batch = contained(self.file.path(), || root_as_message(&message[start..]))?.header_as_record_batch();
        let rows = batch.and_then(|batch| u32::try_from(batch.length()).ok());
        rows.map(|rows| rows as usize).ok_or_else(|| Error::bad_file(self.file.path(), "a record batch is damaged"))
    }
}

fn bytes(block: &Block) -> Range<u64> {
    let start = block.offset() as u64;
    start..start.saturating_add(block.metaDataLength() as u64).saturating_add(block.bodyLength() as u64)
}

impl Blocks for ArrowFile {
    fn file(&self) -> &InputFile {
        &self.file
    }

    fn shape(&self) -> &Shape {
        &self.shape
    }

    fn block_rows(&self) -> Result<Vec<usize>> {
        self.batches.iter().map(|block| self.rows(block)).collect()
    }

    fn column(&self, column: usize) -> Result<Box<dyn Column>> {
        let mut decoder = FileDecoder::new(self.schema.clone(), self.version).with_projection(vec![column]);
        let data_type = self.schema.field(column).data_type();
        if data_type.is_nested() || matches!(data_type, arrow::datatypes::DataType::Dictionary(..)) {
            for block in &self.dictionaries {
                let mapping = Mapping::new(&self.file, bytes(block))?;
                contained(self.file.path(), || decoder.read_dictionary(block, &mapping.buffer()))?;
                mapping.release();
            }
        }
        let (file, batches) = (self.file.clone(), self.batches.clone());
        Ok(Box::new(ArrowColumn { file, batches, decoder, columns: self.schema.fields().len() as u64 }))
    }
}

struct ArrowColumn {
    file: InputFile,
    batches: Arc<[Block]>,
    decoder: FileDecoder,
    /// How many share each batch.
    columns: u64,
}

impl Column for ArrowColumn {
    fn stored_bytes(&self, block: usize) -> u64 {
        self.batches[block].bodyLength() as u64 / self.columns
    }

    fn decoded_bytes(&self, block: usize) -> usize {
        self.stored_bytes(block) as usize
    }

    fn read(&self, block: usize, rows: usize, _: bool) -> Result<Values> {
        let (path, block) = (self.file.path(), &self.batches[block]);
        let mapping = Mapping::new(&self.file, bytes(block))?;
        let batch = contained(path, || self.decoder.read_record_batch(block, &mapping.buffer()))?;
        let batch = batch
            .filter(|batch| batch.num_rows() == rows)
            .ok_or_else(|| Error::bad_file(path, "a record batch is damaged"))?;
        Ok(Values { array: batch.column(0).clone(), mapping: Some(mapping) })
    }
}
