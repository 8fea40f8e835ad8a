//! Reading any Parquet file.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, make_array};
use arrow::datatypes::SchemaRef;
use cursorx_core::internal::{
    InputFile, Items, Properties, Purpose, Pushdown, Reservation, Scan, Share, Stream, field_index, new_batch,
    rows_per_batch, schema_of,
};
use cursorx_core::{Error, Expr, Result};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection, RowSelector,
};
use parquet::basic::Type;
use parquet::column::page::{Page, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy};
use parquet::file::reader::SerializedPageReader;

use super::footer::{Chunks, is_dictionary, leaves, load, or_encrypted};
use super::interval;
use super::statistics::ColumnStatistics;
use crate::DataFile;
use crate::blocks::may_match;
use crate::fields::pick_stored;
use crate::foreign::{contained, foreign_properties};

/// The usual size of a page, which a reader holds beside its dictionary.
const PAGE_BYTES: usize = 1 << 20;

/// Gives columns in the file's own types.
pub(crate) struct ParquetScan {
    file: InputFile,
    metadata: ArrowReaderMetadata,
    properties: Properties,
    rows: Range<u64>,
}

impl ParquetScan {
    pub fn new(file: InputFile, request: &DataFile) -> Result<Self> {
        let (metadata, fields) = load(&file, PageIndexPolicy::Skip)?;
        let properties = pick_stored(&request.fields, &foreign_properties(file.path(), &fields)?)?;
        let total =
            metadata.metadata().row_groups().iter().map(|group| group.num_rows() as u64).fold(0, u64::saturating_add);
        Ok(Self { file, metadata, properties, rows: request.segment.map_or(0..total, |segment| segment.of(total)) })
    }
}

impl Scan for ParquetScan {
    fn name(&self) -> String {
        self.file.path().display().to_string()
    }

    fn properties(&self) -> Result<Properties> {
        Ok(self.properties.clone())
    }

    fn open(&self, pushdown: &Pushdown) -> Result<Stream> {
        let schema = schema_of(
            self.properties.fields.fields().iter().filter(|field| pushdown.needs.contains(field.name())).cloned(),
        );
        // A damaged page index only costs the pages that it would have saved.
        let indexed =
            (!pushdown.filters.is_empty()).then(|| load(&self.file, PageIndexPolicy::Optional).ok()).flatten();
        let source = Columns {
            file: self.file.clone(),
            places: schema
                .fields()
                .iter()
                .map(|field| field_index(self.metadata.schema(), field.name()))
                .collect::<Result<_>>()?,

            metadata: indexed.map_or_else(|| self.metadata.clone(), |(metadata, _)| metadata),
            schema: schema.clone(),
            pushdown: pushdown.clone(),
        };
        let groups = source.groups(&self.rows)?.into_iter().rev();
        let source = Arc::new(source);
        let batches = groups.map(move |(index, rows)| Ok(source.clone().batches(source.open_group(index, rows)?)));
        Ok(Stream::from_iter(self.file.context(), batches).flatten())
    }
}

struct Columns {
    file: InputFile,
    metadata: ArrowReaderMetadata,
    schema: SchemaRef,
    /// Where the schema's fields are in the file.
    places: Vec<usize>,
    pushdown: Pushdown,
}

struct Group {
    index: usize,
    selection: RowSelection,
    rows: usize,
    batch_rows: usize,
    stored_bytes: u64,
    _pages: Reservation,
}

impl Columns {
    fn chunks(&self, group: usize) -> impl Iterator<Item = &ColumnChunkMetaData> {
        self.places
            .iter()
            .flat_map(|&root| leaves(&self.metadata, root))
            .map(move |leaf| self.metadata.metadata().row_group(group).column(leaf))
    }

    fn statistics(&self, name: &str) -> Option<ColumnStatistics<'_>> {
        let (root, field) =
            self.metadata.schema().column_with_name(name).filter(|(_, field)| !field.data_type().is_nested())?;
        ColumnStatistics::new(self.metadata.metadata(), leaves(&self.metadata, root).next()?, field)
    }

    /// The row groups that hold any of `rows` and are not ruled out, last first.
    fn groups(&self, rows: &Range<u64>) -> Result<Vec<(usize, Range<usize>)>> {
        let all = self.metadata.metadata().row_groups();
        let kept = may_match(&self.pushdown.filters, all.len(), &|name| {
            Ok(self.statistics(name).and_then(|column| column.of_row_groups()))
        })?;
        let (mut groups, mut first) = (Vec::new(), 0u64);
        for (index, group) in all.iter().enumerate() {
            let within = |row: u64| row.saturating_sub(first).min(group.num_rows() as u64) as usize;
            groups.extend(
                Some((index, within(rows.start)..within(rows.end)))
                    .filter(|(_, rows)| kept.value(index) && !rows.is_empty()),
            );
            first = first.saturating_add(group.num_rows() as u64);
        }
        let stored =
            groups.iter().flat_map(|(group, _)| self.chunks(*group)).map(|chunk| chunk.compressed_size() as u64);
        self.file.context().count_expected(stored.fold(0, u64::saturating_add));
        groups.reverse();
        Ok(groups)
    }

    /// The rows of the pages of field `name` that are not ruled out.
    fn kept_pages(&self, group: usize, name: &str, filters: &[Expr]) -> Result<Option<RowSelection>> {
        let Some((page_rows, bounds)) = self.statistics(name).and_then(|column| column.of_pages(group)) else {
            return Ok(None);
        };
        let kept = may_match(filters, page_rows.len(), &|other| Ok((other == name).then(|| bounds.clone())))?;
        let selectors = page_rows
            .iter()
            .zip(&kept)
            .map(|(&rows, is_kept)| RowSelector { row_count: rows as usize, skip: !is_kept });
        Ok(Some(selectors.collect()))
    }

    /// The row group at `index`.
    fn open_group(&self, index: usize, rows: Range<usize>) -> Result<Group> {
        let total = self.metadata.metadata().row_group(index).num_rows() as usize;
        let mut selection = RowSelection::from_consecutive_ranges(std::iter::once(rows), total);
        for field in self
            .schema
            .fields()
            .iter()
            .filter(|field| self.pushdown.filters.iter().any(|filter| filter.needs().contains(field.name())))
        {
            if let Some(kept) = self.kept_pages(index, field.name(), &self.pushdown.filters)? {
                selection = selection.intersection(&kept);
            }
        }
        let row_bytes =
            self.chunks(index).map(|chunk| self.decoded_bytes(chunk) / total).fold(0, usize::saturating_add);
        let held = self
            .chunks(index)
            .map(|chunk| chunk.uncompressed_size().clamp(0, PAGE_BYTES as i64) as usize)
            .sum::<usize>();
        let context = self.file.context();
        Ok(Group {
            index,
            rows: selection.row_count(),
            selection,
            batch_rows: rows_per_batch(2 * self.pushdown.batch_bytes, row_bytes),
            stored_bytes: self.chunks(index).map(|chunk| chunk.compressed_size() as u64).fold(0, u64::saturating_add),
            _pages: context
                .reserve(held.min(context.share(Share::Reading)), Purpose::needed("a page of each Parquet column"))?,
        })
    }

    /// About what `chunk` takes in memory. A dictionary hides that of text, unless the writer has noted it.
    fn decoded_bytes(&self, chunk: &ColumnChunkMetaData) -> usize {
        let stated = chunk.unencoded_byte_array_data_bytes();
        let average_entry = || {
            let first_page =
                || SerializedPageReader::new(Arc::new(Chunks(self.file.clone())), chunk, 0, None)?.get_next_page();
            let dictionary = contained(self.file.path(), first_page).ok()?.filter(Page::is_dictionary_page)?;
            dictionary.buffer().len().checked_div(dictionary.num_values() as usize)
        };
        let is_hidden =
            chunk.column_type() == Type::BYTE_ARRAY && stated.is_none() && chunk.encodings().any(is_dictionary);
        let value_bytes = is_hidden.then(average_entry).flatten().unwrap_or(0).max(size_of::<u64>());
        let known = chunk.uncompressed_size().max(stated.unwrap_or(0)).max(0) as usize;
        known.max((chunk.num_values().max(0) as usize).saturating_mul(value_bytes))
    }

    fn next_array(
        &self,
        reader: &mut Option<ParquetRecordBatchReader>,
        root: usize,
        group: &Group,
    ) -> Result<ArrayRef, ParquetError> {
        let mut open = match reader.take() {
            Some(open) => open,
            None => {
                ParquetRecordBatchReaderBuilder::new_with_metadata(Chunks(self.file.clone()), self.metadata.clone())
                    .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), [root]))
                    .with_row_groups(vec![group.index])
                    .with_row_selection(group.selection.clone())
                    .with_batch_size(group.batch_rows)
                    .build()?
            }
        };
        let array = open.next().transpose()?.and_then(|batch| batch.columns().first().cloned());
        *reader = Some(open);
        array.ok_or_else(|| ParquetError::EOF("a column has too few rows".into()))
    }

    fn batches(self: Arc<Self>, group: Group) -> Items<RecordBatch> {
        let mut readers: Vec<_> = self.places.iter().map(|_| None).collect();
        Box::new((0..group.rows).step_by(group.batch_rows).map(move |start| {
            let rows = group.batch_rows.min(group.rows - start);
            let columns =
                readers.iter_mut().zip(&self.places).zip(self.schema.fields()).map(|((reader, &root), field)| {
                    let array = contained(self.file.path(), || self.next_array(reader, root, &group));
                    let array = array.map_err(|error| or_encrypted(&self.file, error))?;
                    Ok(match array.data_type() == field.data_type() {
                        true => array,
                        false => make_array(interval::to_records(array.to_data(), field.data_type())?),
                    })
                });
            let batch = new_batch(&self.schema, columns.collect::<Result<_>>()?, rows);
            self.file.context().count_read(rows, group.stored_bytes / group.rows as u64 * rows as u64);
            batch.map_err(|problem| Error::bad_file(self.file.path(), problem))
        }))
    }
}
