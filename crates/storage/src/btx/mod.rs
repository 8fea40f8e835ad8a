//! btx: an Arrow IPC file whose record batches are our blocks.

mod dictionary;
pub(crate) mod messages;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, make_array};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use arrow::ipc::Block;
use cursorx_core::internal::schema_of;
use cursorx_core::{Error, Result};
use cursorx_expr::types;

use self::dictionary::{Dictionary, row_keys};
use crate::Format;
use crate::blocks::{BlockSize, BlockWriter, Blocks, Encoder, compact, text_dictionary};
use crate::output::Backlog;
use crate::stored::buffers::{self, Body};
use crate::stored::head::Extent;
use crate::stored::index::Piece;
use crate::stored::{Distinct, Encoding, Layout, StoredFile, Summary, Writer, decode_buffers, distinct, without_nulls};

/// A text field gets a dictionary if the first block has this many rows for each of its distinct values.
const ROWS_PER_VALUE: usize = 8;

/// A block with more distinct values than this ends its field's dictionary.
const MAX_BLOCK_VALUES: usize = 4096;

pub(crate) struct BtxWriter {
    writer: Writer,
    /// For each field that has one. The first block decides which do.
    dictionaries: Vec<Option<Dictionary>>,
    batches: Vec<Block>,
}

pub(crate) struct EncodedBlock {
    rows: usize,
    columns: Vec<EncodedColumn>,
}

struct EncodedColumn {
    array: ArrayRef,
    /// For text with few values: those, and the place among them of each that is not null.
    distinct: Option<Distinct>,
    summary: Summary,
}

impl EncodedColumn {
    /// Of an array that is [`compact`].
    fn new(array: ArrayRef) -> Result<Self> {
        let is_text = *array.data_type() == DataType::Utf8;
        let distinct = if is_text { distinct(&without_nulls(&array)?, MAX_BLOCK_VALUES)? } else { None };
        Ok(Self { summary: Summary::of(&array, distinct.as_ref().map(|(values, _)| values)), array, distinct })
    }
}

impl BtxWriter {
    /// The fields as other tools see them.
    fn schema(&self) -> SchemaRef {
        let fields = self.writer.properties.fields.fields().iter().zip(&self.dictionaries);
        schema_of(fields.map(|(field, dictionary)| match dictionary {
            Some(_) => Arc::new(field.as_ref().clone().with_data_type(text_dictionary())),
            None => field.clone(),
        }))
    }

    /// Writes a message, and tells where it and its body are.
    fn write_message(&mut self, body: &Body, rows: usize, dictionary_id: Option<usize>) -> Result<(Block, u64)> {
        let mut lead = if self.writer.position() == 0 { messages::start(&self.schema()) } else { Vec::new() };
        let offset = (self.writer.position() + lead.len() as u64).next_multiple_of(messages::ALIGNMENT as u64);
        lead.resize((offset - self.writer.position()) as usize, 0);
        let message = messages::batch(body, rows, dictionary_id);
        self.writer.write(&[lead.as_slice(), &message].concat())?;
        Ok((Block::new(offset as i64, message.len() as i32, body.bytes.len() as i64), self.writer.write(&body.bytes)?))
    }

    /// Writes the blocks so far to a new file, in which only the fields that are `kept` have dictionaries.
    fn start_again(&mut self, kept: &[bool]) -> Result<()> {
        let dictionaries = kept.iter().map(|kept| kept.then(Dictionary::default)).collect();
        let successor = Self { writer: self.writer.successor()?, dictionaries, batches: Vec::new() };
        let Self { mut writer, dictionaries, .. } = std::mem::replace(self, successor);
        let fields = writer.properties.fields.clone();
        let values: Vec<_> =
            dictionaries.iter().map(|known| known.as_ref().map(|known| Arc::new(known.values()) as ArrayRef)).collect();
        let path = writer.path().to_owned();
        writer.replay(|rows, stored| {
            let columns = fields.fields().iter().zip(stored).zip(&values).map(|((field, bytes), values)| {
                let array = decode_buffers(&bytes, values.clone(), field.data_type());
                let array = types::plain(&array.map_err(|problem| Error::bad_file(&path, problem))?)?;
                EncodedColumn::new(make_array(compact(&[array.into_data()])?))
            });
            self.write_block(EncodedBlock { rows, columns: columns.collect::<Result<_>>()? })
        })
    }

    fn write_block(&mut self, block: EncodedBlock) -> Result<()> {
        let keys = self.dictionaries.iter_mut().zip(&block.columns).map(|(dictionary, column)| {
            let (values, places) = column.distinct.as_ref()?;
            Some(row_keys(&column.array, places, &dictionary.as_mut()?.add(values)?))
        });
        let keys: Vec<_> = keys.collect();
        if self.dictionaries.iter().zip(&keys).any(|(dictionary, keys)| dictionary.is_some() && keys.is_none()) {
            self.start_again(&keys.iter().map(Option::is_some).collect::<Vec<_>>())?;
            return self.write_block(block);
        }
        let (mut body, mut extents) = (Body::default(), Vec::new());
        body.bytes.reserve(block.columns.iter().map(|column| column.array.get_buffer_memory_size()).sum());
        for (column, keys) in block.columns.iter().zip(keys) {
            let start = body.bytes.len();
            body.put(&keys.map_or_else(|| column.array.to_data(), Array::into_data));
            extents.push(Extent::of(start as u64, &body.bytes[start..]));
        }
        let (batch, offset) = self.write_message(&body, block.rows, None)?;
        self.batches.push(batch);
        let piece = |extent: Extent| Piece {
            values: extent.shifted(offset),
            decoded_bytes: extent.len as u32,
            ..Piece::default()
        };
        let summaries = block.columns.into_iter().map(|column| column.summary);
        self.writer.add_block(block.rows, extents.into_iter().map(piece).zip(summaries))
    }
}

impl Layout for BtxWriter {
    const FORMAT: Format = Format::Btx;
    const ENCODING: Encoding = Encoding::ArrowBuffers;

    fn block_size(_: &Schema) -> BlockSize {
        BlockSize::BATCH
    }

    fn new(writer: Writer, old: Option<&StoredFile>) -> Result<Self> {
        let fields = writer.properties.fields.clone();
        if let Some(field) = fields.fields().iter().find(|field| !buffers::is_storable(field.data_type())) {
            return Err(Error::bad_file(
                writer.path(),
                format!("a btx cannot hold the field {}, which is a {}", field.name(), field.data_type()),
            ));
        }
        let mut this =
            Self { dictionaries: fields.fields().iter().map(|_| None).collect(), writer, batches: Vec::new() };
        let Some(old) = old else { return Ok(this) };
        let damaged =
            |problem: &dyn std::fmt::Display| Error::bad_file(old.file().path(), format!("it is damaged: {problem}"));
        let footer = old.read(old.manifest.footer)?;
        let footer = arrow::ipc::root_as_footer(&footer).map_err(|problem| damaged(&problem))?;
        this.batches = footer.recordBatches().iter().flatten().copied().collect();
        for (at, dictionary) in this.dictionaries.iter_mut().enumerate() {
            if let Some(piece) = old.pieces(at)?.first().filter(|piece| piece.has_dictionary()) {
                let values =
                    buffers::get(&old.read(piece.dictionary)?, &DataType::Utf8).map_err(|problem| damaged(&problem))?;
                dictionary.insert(Dictionary::default()).add(&values);
            }
        }
        Ok(this)
    }
}

impl BlockWriter for BtxWriter {
    type Encoded = EncodedBlock;

    fn encoder(&self) -> Encoder<EncodedBlock> {
        Box::new(|batches| {
            let column = |at| {
                let parts: Vec<_> = batches.iter().map(|batch| batch.column(at).to_data()).collect();
                EncodedColumn::new(make_array(compact(&parts)?))
            };
            let columns = (0..batches[0].num_columns()).map(column).collect::<Result<_>>()?;
            Ok(EncodedBlock { rows: batches.iter().map(RecordBatch::num_rows).sum(), columns })
        })
    }

    fn write(&mut self, block: EncodedBlock) -> Result<()> {
        if self.batches.is_empty() {
            let repeats = |column: &EncodedColumn| {
                column
                    .distinct
                    .as_ref()
                    .is_some_and(|(values, places)| !places.is_empty() && values.len() * ROWS_PER_VALUE <= places.len())
            };
            self.dictionaries = block.columns.iter().map(|column| repeats(column).then(Dictionary::default)).collect();
        }
        self.write_block(block)
    }

    fn finish(mut self) -> Result<()> {
        let (schema, blocks_end, mut written) = (self.schema(), self.writer.position(), Vec::new());
        if blocks_end == 0 {
            self.writer.write(&messages::start(&schema))?;
        }
        for at in 0..self.dictionaries.len() {
            let Some(values) = self.dictionaries[at].as_ref().map(Dictionary::values) else { continue };
            let mut body = Body::default();
            body.put(&values.to_data());
            let (message, offset) = self.write_message(&body, values.len(), Some(written.len()))?;
            written.push(message);
            self.writer.share_dictionary(at, Extent::of(offset, &body.bytes), values.len() as u32);
        }
        self.writer.write(&messages::END_OF_STREAM)?;
        let mut footer = Backlog::new(self.writer.context());
        footer.append(&messages::footer(&schema, &written, &self.batches))?;
        self.writer.commit(blocks_end, &footer)
    }
}
