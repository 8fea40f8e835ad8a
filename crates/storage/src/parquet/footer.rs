//! Opening any Parquet file: its bytes as the `parquet` crate wants them, its footer, and the types to decode it as.

use std::io::BufReader;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, TimeUnit};
use bytes::Bytes;
use cursorx_core::engine::{InputFile, schema_of};
use cursorx_core::{Error, Result};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{Encoding, Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy};
use parquet::file::reader::{ChunkReader, Length};

use crate::blocks::text_dictionary;
use crate::codec::FromOffset;
use crate::foreign::contained;

/// A dictionary page of at most this many bytes is small enough for expressions and keys to gain from it.
const SMALL_DICTIONARY: i64 = 16 << 10;

pub(super) fn load(file: &InputFile, page_index: PageIndexPolicy) -> Result<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new().with_page_index_policy(page_index);
    let metadata = contained(file.path(), || ArrowReaderMetadata::load(&Chunks(file.clone()), options.clone()))?;
    let is_placed = |leaf: &ColumnChunkMetaData| {
        leaf.data_page_offset().min(leaf.compressed_size()).min(leaf.dictionary_page_offset().unwrap_or(0)) >= 0
    };
    if !metadata
        .metadata()
        .row_groups()
        .iter()
        .all(|group| group.num_rows() >= 0 && group.columns().iter().all(is_placed))
    {
        return Err(Error::bad_file(file.path(), "its footer is damaged"));
    }
    let field = |(root, field): (usize, &FieldRef)| match better_type(&metadata, root) {
        Some(data_type) => Arc::new(field.as_ref().clone().with_data_type(data_type)),
        None => field.clone(),
    };
    let fields = schema_of(metadata.schema().fields().iter().enumerate().map(field));
    if fields.fields() == metadata.schema().fields() {
        return Ok(metadata);
    }
    contained(file.path(), || ArrowReaderMetadata::try_new(metadata.metadata().clone(), options.with_schema(fields)))
}

/// The type to decode the field at `root` as, if not the one that the `parquet` crate picks.
fn better_type(metadata: &ArrowReaderMetadata, root: usize) -> Option<DataType> {
    let leaf = leaves(metadata, root).next()?;
    let has_small_dictionary = |chunk: &ColumnChunkMetaData| {
        let is_small =
            chunk.dictionary_page_offset().is_some_and(|start| chunk.data_page_offset() - start <= SMALL_DICTIONARY);
        // Keys alone take under two bytes a value; more means that the writer fell back to plain text.
        is_small && chunk.uncompressed_size() / 2 < chunk.num_values()
    };
    match metadata.schema().field(root).data_type() {
        // As nanoseconds, the timestamps of Spark and Impala would wrap around outside the years 1677 to 2262.
        DataType::Timestamp(_, zone) if metadata.parquet_schema().column(leaf).physical_type() == Type::INT96 => {
            Some(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
        }
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
            let is_coded =
                metadata.metadata().row_groups().iter().all(|group| has_small_dictionary(group.column(leaf)));
            Some(if is_coded { text_dictionary() } else { DataType::Utf8 })
        }
        _ => None,
    }
}

/// The leaf columns of the field at `root`.
pub(super) fn leaves(metadata: &ArrowReaderMetadata, root: usize) -> impl Iterator<Item = usize> {
    let schema = metadata.parquet_schema();
    (0..schema.num_columns()).filter(move |&leaf| schema.get_column_root_idx(leaf) == root)
}

pub(super) fn is_dictionary(encoding: Encoding) -> bool {
    matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY)
}

/// A file as the `parquet` crate reads it.
pub(super) struct Chunks(pub InputFile);

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.size()
    }
}

impl ChunkReader for Chunks {
    type T = BufReader<FromOffset>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(1024, FromOffset::new(self.0.clone(), start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.0.size() {
            return Err(ParquetError::EOF("the file is cut short".into()));
        }
        let mut bytes = vec![0; length];
        self.0.read_at(&mut bytes, start).map_err(|error| ParquetError::External(error.into()))?;
        Ok(bytes.into())
    }
}
