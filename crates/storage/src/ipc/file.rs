//! Any Arrow IPC file, with its record batches as blocks. They may be of any size, so they are read in slices.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use arrow::array::ArrayRef;
use arrow::buffer::Buffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use arrow::ipc::convert::try_fb_to_schema;
use arrow::ipc::reader::{read_dictionary, read_footer_length};
use arrow::ipc::{Block, MetadataVersion, root_as_footer};
use cursorx_core::engine::{Purpose, Reservation};
use cursorx_core::internal::{InputFile, Properties, column_bytes, schema_of};
use cursorx_core::{Error, Result};
use cursorx_expr::{original, types};
use parking_lot::Mutex;

use super::message::{self, body, with_message};
use crate::blocks::{Blocks, Column, FieldReader, Values, copy_rows};
use crate::foreign::{children, contained, foreign_properties};

/// The footer's length and the magic.
const TRAILER: usize = 10;

const DICTIONARIES: Purpose = Purpose::needed("the dictionaries of the Arrow file");

const WHOLE_COLUMN: Purpose = Purpose {
    what: "a batch of the Arrow file that can only be decoded whole",
    advice: "write the file without compression or in smaller batches",
};

/// Gives columns in the file's own types, but text views as plain text.
pub(crate) struct ArrowFile {
    file: InputFile,
    schema: SchemaRef,
    properties: Properties,
    version: MetadataVersion,
    dictionaries: Vec<Block>,
    batches: Arc<[Block]>,
    shared_dictionaries: Mutex<Weak<Dictionaries>>,
}

struct Dictionaries {
    by_id: HashMap<i64, ArrayRef>,
    _held: Reservation,
}

impl ArrowFile {
    pub fn open(file: InputFile) -> Result<Self> {
        let (path, mut trailer) = (file.path(), [0; TRAILER]);
        let footer_end = file.size().saturating_sub(TRAILER as u64);
        file.read_at(&mut trailer, footer_end)?;
        let start = read_footer_length(trailer).ok().and_then(|len| footer_end.checked_sub(len as u64));
        let start = start.ok_or_else(|| Error::bad_file(path, "it is cut short, or its footer is damaged"))?;
        let footer = message::read(&file, start..footer_end)?;
        let footer = contained(path, || root_as_footer(&footer))?;
        let schema = footer.schema().filter(|schema| schema.endianness().equals_to_target_endianness());
        let schema =
            schema.ok_or_else(|| Error::bad_file(path, "it has no schema for a machine of this byte order"))?;
        let schema = Arc::new(contained(path, || try_fb_to_schema(schema))?);
        let [dictionaries, batches] = [footer.dictionaries(), footer.recordBatches()]
            .map(|blocks| blocks.iter().flatten().copied().collect::<Vec<_>>());
        if !dictionaries.iter().chain(&batches).all(|block| {
            block.metaDataLength() >= 8 && block.offset().min(block.bodyLength()) >= 0 && body(block).end <= start
        }) {
            return Err(Error::bad_file(path, "its footer is damaged"));
        }
        let own = foreign_properties(path, &schema)?.fields;
        Ok(Self {
            properties: Properties::unordered(schema_of(own.fields().iter().map(without_views))),
            schema,
            version: footer.version(),
            dictionaries,
            batches: batches.into(),
            shared_dictionaries: Mutex::default(),
            file,
        })
    }

    fn rows(&self, block: &Block) -> Result<usize> {
        let rows =
            with_message(&self.file, block, |message| u32::try_from(message.header_as_record_batch()?.length()).ok());
        Ok(rows? as usize)
    }

    /// The columns that are open at one time share them.
    fn dictionaries(&self) -> Result<Arc<Dictionaries>> {
        let mut shared = self.shared_dictionaries.lock();
        let dictionaries = shared.upgrade().map_or_else(|| self.read_dictionaries().map(Arc::new), Ok)?;
        *shared = Arc::downgrade(&dictionaries);
        Ok(dictionaries)
    }

    fn read_dictionaries(&self) -> Result<Dictionaries> {
        let (mut dictionaries, mut held) = (HashMap::new(), self.file.context().reservation());
        for block in &self.dictionaries {
            let (buffers, is_compressed) = with_message(&self.file, block, |it| message::buffers(it, &body(block)))?;
            let bytes = message::decoded_bytes(buffers, is_compressed, |into, at| self.file.read_at(into, at))?;
            held.grow(bytes, DICTIONARIES)?;
            let bytes = Buffer::from_vec(message::read(&self.file, body(block))?);
            let read = with_message(&self.file, block, |message| {
                let batch = message.header_as_dictionary_batch()?;
                Some(read_dictionary(&bytes, batch, &self.schema, &mut dictionaries, &message.version()))
            });
            read?.map_err(|problem| Error::bad_file(self.file.path(), problem))?;
        }
        Ok(Dictionaries { by_id: dictionaries, _held: held })
    }
}

fn without_views(field: &FieldRef) -> FieldRef {
    match field.data_type() {
        DataType::Utf8View => Arc::new(original::adopt(field, types::canonical)),
        _ => field.clone(),
    }
}

fn has_dictionary(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Dictionary(..)) || children(data_type).into_iter().any(has_dictionary)
}

impl Blocks for ArrowFile {
    fn file(&self) -> &InputFile {
        &self.file
    }

    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn block_rows(&self) -> Result<Vec<usize>> {
        self.batches.iter().map(|block| self.rows(block)).collect()
    }

    fn column(&self, column: usize) -> Result<Box<dyn Column>> {
        let field = self.schema.fields()[column].clone();
        let _shared = has_dictionary(field.data_type()).then(|| self.dictionaries()).transpose()?;
        let dictionaries = _shared.as_ref().map(|shared| shared.by_id.clone()).unwrap_or_default();
        let reader = Arc::new(FieldReader { file: self.file.clone(), field, dictionaries, version: self.version });
        Ok(Box::new(ArrowColumn {
            reader,
            schema: self.schema.clone(),
            column,
            batches: self.batches.clone(),
            _shared,
        }))
    }
}

struct ArrowColumn {
    reader: Arc<FieldReader>,
    schema: SchemaRef,
    column: usize,
    batches: Arc<[Block]>,
    _shared: Option<Arc<Dictionaries>>,
}

impl Column for ArrowColumn {
    fn stored_bytes(&self, block: usize) -> u64 {
        self.batches[block].bodyLength() as u64 / self.schema.fields().len() as u64
    }

    fn decoded_bytes(&self, block: usize) -> usize {
        self.stored_bytes(block) as usize
    }

    fn read(&self, block: usize, rows: usize, _: bool) -> Result<Values> {
        let (reader, block) = (self.reader.clone(), &self.batches[block]);
        let (array, codec) = with_message(&reader.file, block, |message| {
            let array = message::place(message, body(block), self.schema.fields(), self.column)?;
            let codec = message.header_as_record_batch()?.compression().map(|compression| compression.codec());
            (array.rows == rows).then_some((array, codec))
        })?;
        if codec.is_none() && array.can_be_cut() {
            return Ok(Values::OnDemand(Box::new(move |rows| reader.read_rows(&array, rows))));
        }
        let file = &reader.file;
        let bytes = message::decoded_bytes(array.all_buffers(), codec.is_some(), |into, at| file.read_at(into, at))?;
        let mut held = file.context().reserve(bytes, WHOLE_COLUMN)?;
        let whole = reader.read(&array, codec)?;
        held.shrink(bytes.saturating_sub(column_bytes(&whole)));
        Ok(Values::OnDemand(Box::new(move |rows| {
            let _held = &held;
            match whole.data_type() {
                DataType::Utf8View => Ok(cast(&whole.slice(rows.start, rows.len()), &DataType::Utf8)?),
                _ => copy_rows(&whole, rows),
            }
        })))
    }
}
