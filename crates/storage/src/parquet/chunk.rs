//! Encoding a row group, apart from where it will lie in the file.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat;
use arrow::datatypes::{DataType, FieldRef, Schema};
use bytes::Bytes;
use cursorx_core::internal::{column_bytes, concat_columns, new_batch, nullable_field, schema_of};
use cursorx_core::{Error, Result};
use cursorx_expr::types;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::pages::{Physical, put_keys, put_levels};
use super::snappy::Compressor;
use super::statistics::chunk_statistics;
use super::written::{self, at_physical_width, encoded};
use crate::Compression;
use crate::blocks::BlockSize;
use crate::stored::head::Extent;
use crate::stored::index::Piece;
use crate::stored::{Distinct, Summary, distinct, distinct_entries, without_nulls};

/// A dictionary pays if each of its values stands for this many rows.
const ROWS_PER_VALUE: usize = 4;

/// Choosing a compressor costs as much as compressing a page or two.
const PAGES_WORTH_A_TRIAL: usize = 4;

/// What the file is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Other tools: every page is compressed so.
    Exchange(Compression),
    /// A ctx: pages are indexed, and compressed only where that saves enough to be worth undoing on every scan.
    Scans,
}

impl Purpose {
    fn compression(self) -> Compression {
        if let Self::Exchange(compression) = self { compression } else { Compression::Snappy }
    }

    /// How `field` is encoded, and how its values lie in a page if we write those ourselves.
    fn form(self, field: &FieldRef) -> Result<(FieldRef, Option<Physical>)> {
        if self == Self::Scans {
            let data_type = types::logical(field.data_type());
            return Ok((nullable_field(field.name(), data_type.clone()), Physical::of(&data_type)));
        }
        let field = Arc::new(encoded(field));
        let physical = Physical::of_column(&*descriptor(&field)?, field.data_type());
        Ok((field, physical))
    }
}

pub(crate) struct RowGroup {
    /// The rows in each page of every column.
    pub(super) page_rows: Vec<usize>,
    pub(super) chunks: Vec<Chunk>,
}

/// One field of a row group. Offsets count from the start of its bytes.
pub(super) struct Chunk {
    pub bytes: Vec<u8>,
    pub leaves: Vec<ColumnChunkMetaData>,
    /// For [`Purpose::Scans`], one for each page.
    pub pieces: Vec<(Piece, Summary)>,
}

impl RowGroup {
    /// Text may be in dictionaries, but only for [`Purpose::Exchange`].
    pub(super) fn encode(batches: &[RecordBatch], purpose: Purpose) -> Result<Self> {
        let forms = batches[0].schema_ref().fields().iter().map(|field| purpose.form(field));
        let forms = forms.collect::<Result<Vec<_>>>()?;
        let rows = batches.iter().map(RecordBatch::num_rows).sum::<usize>();
        let bytes: usize = batches.iter().flat_map(RecordBatch::columns).map(|column| column_bytes(column)).sum();
        let step = if forms.iter().all(|(_, physical)| physical.is_some()) {
            (BlockSize::BATCH.bytes / (bytes / rows).max(1)).clamp(1, BlockSize::BATCH.rows)
        } else {
            rows
        };
        let page_rows: Vec<_> = (0..rows).step_by(step).map(|start| step.min(rows - start)).collect();
        let chunks = forms.iter().enumerate().map(|(at, (field, physical))| {
            let parts: Vec<_> = batches.iter().map(|batch| batch.column(at)).collect();
            let Some(physical) = *physical else {
                return embedded_file(field, written::column(field, &parts)?, purpose.compression());
            };
            let flat = match physical {
                Physical::Text => Flat::new(field, &parts)?,
                _ => Flat::new(field, &[&at_physical_width(written::column(field, &parts)?, physical)?])?,
            };
            flat_chunk(field, physical, &flat, &page_rows, purpose)
        });
        Ok(Self { chunks: chunks.collect::<Result<_>>()?, page_rows })
    }
}

/// Whether a row group of these fields can be cut into pages that are read one by one.
pub(super) fn has_flat_fields(fields: &Schema) -> bool {
    fields.fields().iter().all(|field| Physical::of(field.data_type()).is_some())
}

/// A flat column, ready for its pages.
struct Flat {
    /// Its rows. Of text that came in dictionaries, they tell only which are null.
    column: ArrayRef,
    /// Those that are not null, where there is no dictionary.
    values: ArrayRef,
    dictionary: Option<Distinct>,
}

impl Flat {
    fn new(field: &FieldRef, parts: &[&ArrayRef]) -> Result<Self> {
        let count: usize = parts.iter().map(|part| part.len() - part.logical_null_count()).sum();
        let most = count.div_ceil(ROWS_PER_VALUE);
        let is_coded = count > 0 && parts.iter().all(|part| part.as_any_dictionary_opt().is_some());
        if is_coded && let Some(distinct) = distinct_entries(parts, most)? {
            let column = concat(&parts.iter().map(|part| part.as_any_dictionary().keys()).collect::<Vec<_>>())?;
            return Ok(Self { column, values: distinct.0.clone(), dictionary: Some(distinct) });
        }
        let column = types::plain(&concat_columns(field.data_type(), parts.iter().copied())?)?;
        let values = without_nulls(&column)?;
        let dictionary = if count > 0 && !is_coded { distinct(&values, most)? } else { None };
        Ok(Self { column, values, dictionary })
    }

    /// The length of all its texts.
    fn text_bytes(&self) -> i64 {
        let Some((texts, places)) = &self.dictionary else {
            let offsets = self.values.as_string::<i32>().value_offsets();
            return (offsets[offsets.len() - 1] - offsets[0]).into();
        };
        let lengths: Vec<_> = texts.as_string::<i32>().offsets().lengths().collect();
        places.iter().map(|&place| lengths[usize::from(place)] as i64).sum()
    }
}

fn flat_chunk(
    field: &FieldRef,
    physical: Physical,
    flat: &Flat,
    page_rows: &[usize],
    purpose: Purpose,
) -> Result<Chunk> {
    let Flat { column, values, dictionary } = flat;
    let (mut row, mut value) = (0, 0);
    // Each is made just before it is compressed, and is then still in the cache.
    let bodies = page_rows.iter().map(|&rows| {
        let (page, mut body) = (column.slice(row, rows), Vec::new());
        let count = rows - page.logical_null_count();
        put_levels(&mut body, &page);
        let start = body.len();
        match dictionary {
            Some((distinct, keys)) => put_keys(&mut body, &keys[value..value + count], distinct.len()),
            None => physical.put_plain(&mut body, &values.slice(value, count)),
        }
        (row, value) = (row + rows, value + count);
        (page, body, start)
    });
    let mut bodies = bodies.peekable();
    let (first, start) = bodies.peek().map_or((&[][..], 0), |(_, body, start)| (body, *start));
    let is_compressed = purpose != Purpose::Scans || is_worth_compressing(first, physical)?;
    let compression = if is_compressed { purpose.compression() } else { Compression::None };
    let compressor = match (physical, dictionary) {
        _ if compression != Compression::Snappy || page_rows.len() < PAGES_WORTH_A_TRIAL => Compressor::General,
        (Physical::Bits64, None) => Compressor::for_integers(first, start)?,
        (Physical::Text, None) => Compressor::for_texts(first, start)?,
        _ => Compressor::for_bytes(first)?,
    };
    let out = TrackedWrite::new(Vec::with_capacity((page_rows.len() + 1) * first.len()));
    let mut pages = Pages { out, compression, purpose, uncompressed_len: 0 };
    let (mut shared, distinct) =
        (Piece { is_compressed, ..Piece::default() }, dictionary.as_ref().map(|(distinct, _)| distinct));
    if let Some(distinct) = distinct {
        let (mut body, num_values) = (Vec::new(), distinct.len() as u32);
        physical.put_plain(&mut body, distinct);
        let (len, stored) = (body.len(), pages.compress(body)?);
        shared.dictionary = pages.add(len, stored, |buf| Page::DictionaryPage {
            buf,
            num_values,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        })?;
        shared.dictionary_values = num_values;
    }
    let (data_offset, mut pieces) = (pages.out.bytes_written(), Vec::new());
    let encoding = if distinct.is_some() { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN };
    for (page, body, start) in bodies {
        let (num_values, levels) = (page.len() as u32, Encoding::RLE);
        let len = body.len();
        let stored = compressor.compress(&body, start).map_or_else(|| pages.compress(body), Ok)?;
        let values = pages.add(len, stored, |buf| Page::DataPage {
            buf,
            num_values,
            encoding,
            def_level_encoding: levels,
            rep_level_encoding: levels,
            statistics: None,
        })?;
        if purpose == Purpose::Scans {
            pieces.push((
                Piece { values, decoded_bytes: column_bytes(&page) as u32, ..shared },
                Summary::of(&page, None),
            ));
        }
    }
    let mut bytes = pages.out.into_inner().map_err(Error::external)?;
    bytes.shrink_to_fit();
    let mut leaf = ColumnChunkMetaData::builder(descriptor(field)?)
        .set_compression(compression.codec())
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
        .set_num_values(column.len() as i64)
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(pages.uncompressed_len as i64)
        .set_dictionary_page_offset(distinct.map(|_| 0))
        .set_data_page_offset(data_offset as i64);
    if *field.data_type() != DataType::Null {
        leaf = leaf.set_statistics(chunk_statistics(physical, column, distinct));
    }
    if physical == Physical::Text {
        leaf = leaf.set_unencoded_byte_array_data_bytes(Some(flat.text_bytes()));
    }
    Ok(Chunk { bytes, leaves: vec![leaf.build().map_err(Error::external)?], pieces })
}

/// Decompressing numbers takes many times as long as reading them, so they must shrink by more than text.
fn is_worth_compressing(body: &[u8], physical: Physical) -> Result<bool> {
    let len = snap::raw::Encoder::new().compress_vec(body).map_err(Error::external)?.len();
    Ok(len < if physical == Physical::Text { body.len() / 4 * 3 } else { body.len() / 2 })
}

fn descriptor(field: &FieldRef) -> Result<ColumnDescPtr> {
    Ok(ArrowSchemaConverter::new().convert(&schema_of([field.clone()])).map_err(Error::external)?.column(0))
}

/// The pages of a chunk so far.
struct Pages {
    out: TrackedWrite<Vec<u8>>,
    compression: Compression,
    purpose: Purpose,
    uncompressed_len: usize,
}

impl Pages {
    fn compress(&self, body: Vec<u8>) -> Result<Vec<u8>> {
        self.compression.compress(body).map_err(Error::external)
    }

    /// Adds the page that `describe` makes of the `stored` form of `len` bytes, and tells where that lies.
    fn add(&mut self, len: usize, stored: Vec<u8>, describe: impl FnOnce(Bytes) -> Page) -> Result<Extent> {
        let stored = Bytes::from(stored);
        let page = CompressedPage::new(describe(stored.clone()), len);
        self.uncompressed_len +=
            SerializedPageWriter::new(&mut self.out).write_page(page).map_err(Error::external)?.uncompressed_size;
        let offset = (self.out.bytes_written() - stored.len()) as u64;
        Ok(if self.purpose == Purpose::Scans { Extent::of(offset, &stored) } else { Extent::default() })
    }
}

/// Has the `parquet` crate write a file of this one column. Its chunks lie within it, and a ctx reads it back whole.
fn embedded_file(field: &FieldRef, column: ArrayRef, compression: Compression) -> Result<Chunk> {
    let (schema, mut bytes) = (schema_of([field.clone()]), Vec::new());
    let properties = WriterProperties::builder()
        .set_compression(compression.codec())
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    let mut writer =
        ArrowWriter::try_new(&mut bytes, Arc::clone(&schema), Some(properties.build())).map_err(Error::external)?;
    writer.write(&new_batch(&schema, vec![column.clone()], column.len())?).map_err(Error::external)?;
    let leaves = writer.close().map_err(Error::external)?.row_group(0).columns().to_vec();
    let piece =
        Piece { values: Extent::of(0, &bytes), decoded_bytes: column_bytes(&column) as u32, ..Piece::default() };
    Ok(Chunk { bytes, leaves, pieces: vec![(piece, Summary::of(&column, None))] })
}
