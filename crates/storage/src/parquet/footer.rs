//! Opening any Parquet file: its bytes as the `parquet` crate wants them, its footer, and the types to decode it as.

use std::io::BufReader;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, SchemaRef, TimeUnit};
use bytes::Bytes;
use cursorx_core::internal::{InputFile, schema_of};
use cursorx_core::{Error, Result};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, Encoding, Type};
use parquet::errors::ParquetError;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::SchemaDescriptor;

use super::interval;
use crate::blocks::text_dictionary;
use crate::codec::FromOffset;
use crate::foreign::contained;
use crate::recognise::ENCRYPTED;

/// A dictionary page of at most this many bytes is small enough for expressions and keys to gain from it.
const SMALL_DICTIONARY: i64 = 16 << 10;

/// The nonce and the tag that follow the footer of a file whose columns are encrypted.
const SIGNATURE_BYTES: usize = 28;

/// The footer, with the types to decode, and the fields as we give them.
pub(super) fn load(file: &InputFile, page_index: PageIndexPolicy) -> Result<(ArrowReaderMetadata, SchemaRef)> {
    let read = |options: &ArrowReaderOptions| {
        contained(file.path(), || ArrowReaderMetadata::load(&Chunks(file.clone()), options.clone()))
            .map_err(|error| or_encrypted(file, error))
    };
    let mut options = ArrowReaderOptions::new().with_page_index_policy(page_index);
    let mut metadata = read(&options)?;
    let intervals = bare_intervals(&metadata);
    if !intervals.is_empty() {
        let root = contained(file.path(), || interval::as_bytes(&metadata.parquet_schema().root_schema_ptr()))?;
        options = options.with_parquet_schema(Arc::new(SchemaDescriptor::new(root)));
        metadata = read(&options)?;
    }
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
    let decoded = retyped(&metadata, |leaf, data_type, is_nested| better_type(&metadata, leaf, data_type, is_nested));
    if decoded.fields() != metadata.schema().fields() {
        let options = options.with_schema(decoded);
        metadata = contained(file.path(), || ArrowReaderMetadata::try_new(metadata.metadata().clone(), options))?;
    }
    let given = retyped(&metadata, |leaf, _, _| intervals.contains(&leaf).then(interval::record_type));
    Ok((metadata, given))
}

/// The leaves that are intervals, unless an Arrow schema says which of their parts are used.
fn bare_intervals(metadata: &ArrowReaderMetadata) -> Vec<usize> {
    let pairs = metadata.metadata().file_metadata().key_value_metadata();
    let has_arrow_schema = pairs.into_iter().flatten().any(|pair| pair.key == ARROW_SCHEMA_META_KEY);
    let schema = metadata.parquet_schema();
    let is_interval = |&leaf: &usize| schema.column(leaf).converted_type() == ConvertedType::INTERVAL;
    (0..schema.num_columns()).filter(|leaf| !has_arrow_schema && is_interval(leaf)).collect()
}

/// `error`, unless the cause is that the file's columns are encrypted under a plain footer.
pub(super) fn or_encrypted(file: &InputFile, error: Error) -> Error {
    let is_signed = || {
        let chunks = Chunks(file.clone());
        let end = file.size().checked_sub(FOOTER_SIZE as u64)?;
        let len = u32::from_le_bytes(*chunks.get_bytes(end, size_of::<u32>()).ok()?.first_chunk()?);
        let footer =
            chunks.get_bytes(end.checked_sub(len.into())?, (len as usize).checked_sub(SIGNATURE_BYTES)?).ok()?;
        contained(file.path(), || ParquetMetaDataReader::decode_metadata(&footer)).ok()
    };
    if is_signed().is_some() { Error::bad_file(file.path(), ENCRYPTED) } else { error }
}

/// The file's fields, with the types that `change` gives for a leaf's number, its type, and whether it is nested.
fn retyped(metadata: &ArrowReaderMetadata, change: impl Fn(usize, &DataType, bool) -> Option<DataType>) -> SchemaRef {
    let mut leaves = 0..metadata.parquet_schema().num_columns();
    schema_of(metadata.schema().fields().iter().map(|field| {
        let is_nested = field.data_type().is_nested();
        map_leaves(field, &mut |data_type| change(leaves.next()?, data_type, is_nested))
    }))
}

/// `field`, with the types that `change` gives for its leaves, in the order of the file.
fn map_leaves(field: &FieldRef, change: &mut impl FnMut(&DataType) -> Option<DataType>) -> FieldRef {
    use DataType::*;
    let data_type = match field.data_type() {
        Struct(members) => Struct(members.iter().map(|member| map_leaves(member, change)).collect()),
        List(member) => List(map_leaves(member, change)),
        LargeList(member) => LargeList(map_leaves(member, change)),
        ListView(member) => ListView(map_leaves(member, change)),
        LargeListView(member) => LargeListView(map_leaves(member, change)),
        FixedSizeList(member, len) => FixedSizeList(map_leaves(member, change), *len),
        Map(entries, is_sorted) => Map(map_leaves(entries, change), *is_sorted),
        leaf => change(leaf).unwrap_or_else(|| leaf.clone()),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// The type to decode `leaf` as, if not the one that the `parquet` crate has `picked`.
fn better_type(metadata: &ArrowReaderMetadata, leaf: usize, picked: &DataType, is_nested: bool) -> Option<DataType> {
    let has_small_dictionary = |chunk: &ColumnChunkMetaData| {
        let is_small =
            chunk.dictionary_page_offset().is_some_and(|start| chunk.data_page_offset() - start <= SMALL_DICTIONARY);
        // Keys alone take under two bytes a value; more means that the writer fell back to plain text.
        is_small && chunk.uncompressed_size() / 2 < chunk.num_values()
    };
    let is_int96 = metadata.parquet_schema().column(leaf).physical_type() == Type::INT96;
    match picked {
        // As nanoseconds, the timestamps of Spark and Impala would wrap around outside the years 1677 to 2262.
        DataType::Timestamp(_, zone) if is_int96 => Some(DataType::Timestamp(TimeUnit::Microsecond, zone.clone())),
        DataType::Dictionary(_, values) if is_int96 => better_type(metadata, leaf, values, is_nested),
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View if !is_nested => {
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
