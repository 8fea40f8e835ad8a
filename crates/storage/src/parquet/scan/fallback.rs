//! Reading a column through the `parquet` crate: nested and rare types, and rare encodings and codecs.

use std::io::BufReader;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array, make_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field};
use bytes::Bytes;
use cursorx_core::internal::{InputFile, Reservation, rows_per_batch, schema_of};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection,
    RowSelectionPolicy,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};

use super::buffers::PAGES;
use super::column::Column;
use super::group::Group;
use super::selection::Selection;
use crate::blocks::text_dictionary;
use crate::codec::FromOffset;
use crate::foreign::contained;
use crate::parquet::fault::{Decoded, Fault};
use crate::parquet::interval;
use crate::parquet::schema::descriptor;

pub(super) struct Fallback {
    file: InputFile,
    reader: ParquetRecordBatchReader,
    with_intervals: Option<DataType>,
    /// What it gave last, and the rows of that.
    array: Option<ArrayRef>,
    rows: Range<usize>,
    _pages: Reservation,
}

impl Fallback {
    pub fn open(group: &Group, column: &Column, rows: Range<usize>) -> Decoded<Self> {
        let scanner = &group.scanner;
        let file = scanner.file.clone();
        let mut held_bytes = 0;
        let mut row_bytes = 0;
        let mut data_type = column.stored.data_type().clone();
        for leaf in column.leaves.clone() {
            let chunk = group.chunk(column, leaf)?;
            let pages = &chunk.directory.pages;
            // The crate holds a dictionary as it was read and as decoded, and a page until the next is decompressed.
            held_bytes += chunk.directory.dictionary.as_ref().map_or(0, |page| 2 * page.len);
            held_bytes += pages.iter().map(|page| page.stored_len + page.len * pages.len().min(2)).max().unwrap_or(0);
            // Batches are sized for the page with the longest values.
            let value_bytes = pages.iter().map(|page| chunk.decoded_bytes(page) / page.rows.len()).max().unwrap_or(0);
            row_bytes += value_bytes.max(size_of::<u64>()) * chunk.directory.values().div_ceil(group.rows);
            if data_type == DataType::Utf8 && chunk.is_all_keys() {
                data_type = text_dictionary();
            }
        }
        let pages = file.context().reserve(held_bytes, PAGES)?;

        let schema = descriptor([scanner.metadata.schema_descr().get_column_root_ptr(column.leaves.start)])?;
        let chunks = group.metadata().columns()[column.leaves.clone()].to_vec();
        let open = || {
            let only_group = RowGroupMetaData::builder(schema.clone()).set_num_rows(group.rows as i64);
            let only_group = only_group.set_column_metadata(chunks).build()?;
            let header = FileMetaData::new(scanner.metadata.version(), group.rows as i64, None, None, schema, None);
            let field = Arc::new(Field::clone(&column.stored).with_data_type(data_type));
            let options = ArrowReaderOptions::new().with_schema(schema_of([field]));
            let metadata =
                ArrowReaderMetadata::try_new(ParquetMetaData::new(header, vec![only_group]).into(), options)?;
            ParquetRecordBatchReaderBuilder::new_with_metadata(Chunks(file.clone()), metadata)
                .with_row_selection(RowSelection::from_consecutive_ranges(std::iter::once(rows.clone()), group.rows))
                .with_row_selection_policy(RowSelectionPolicy::Selectors)
                .with_batch_size(rows_per_batch(scanner.batch_bytes / scanner.columns.len().min(8), row_bytes))
                .build()
        };
        let reader = contained(file.path(), open)?;
        Ok(Self {
            file,
            reader,
            with_intervals: column.with_intervals.clone(),
            array: None,
            rows: rows.start..rows.start,
            _pages: pages,
        })
    }

    /// The values in the first of these `rows`, and in one at least.
    pub fn read(&mut self, rows: &Selection) -> Decoded<ArrayRef> {
        let array = loop {
            if let Some(array) = self.array.as_ref().filter(|_| rows.span().start < self.rows.end) {
                break array;
            }
            let batch = contained(self.file.path(), || self.reader.next().transpose())?.ok_or(Fault::CutShort)?;
            self.rows = self.rows.end..self.rows.end + batch.num_rows();
            self.array = Some(match &self.with_intervals {
                Some(data_type) => make_array(interval::to_records(batch.column(0).to_data(), data_type)?),
                None => batch.column(0).clone(),
            });
        };
        Ok(match rows.slice(0..rows.count_before(self.rows.end)).relative_to(self.rows.start) {
            Selection::Range(range) => array.slice(range.start, range.len()),
            Selection::Sparse(places) => take(array, &UInt32Array::new(places, None), None)?,
        })
    }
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
