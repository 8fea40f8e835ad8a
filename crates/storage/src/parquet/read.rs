//! Reading any Parquet file.
//!
//! A worker decodes a *window* of some batches at a time, which is a whole row group if that fits. A row group can be
//! far larger than the budget, though, and its pages end at different rows in each column. So each of its columns has
//! one reader, and its windows visit the readers in turn, one column behind each other.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, make_array};
use arrow::datatypes::SchemaRef;
use cursorx_core::engine::{
    Dealt, Demand, Halt, InputFile, Morsel, Origin, Pieces, Purpose, Reservation, Shape, Source, Stream, Ticket,
    Turnstile, field_index, new_batch, ready_pieces, rows_per_batch, schema_of,
};
use cursorx_core::{Error, Expr, Result};
use parking_lot::Mutex;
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
use crate::foreign::{contained, foreign_shape};

/// The usual size of a page, which a reader holds beside its dictionary.
const PAGE_BYTES: usize = 1 << 20;

/// Decoding a page takes as long as many batches do. A window this long keeps the workers from waiting for each other.
const WINDOW_BATCHES: usize = 32;

/// Gives columns in the file's own types.
pub(crate) struct ParquetOrigin {
    file: InputFile,
    metadata: ArrowReaderMetadata,
    shape: Shape,
    rows: Range<u64>,
}

impl ParquetOrigin {
    pub fn new(file: InputFile, request: &DataFile) -> Result<Self> {
        let (metadata, fields) = load(&file, PageIndexPolicy::Skip)?;
        let shape = pick_stored(&request.fields, &foreign_shape(file.path(), &fields)?)?;
        let total =
            metadata.metadata().row_groups().iter().map(|group| group.num_rows() as u64).fold(0, u64::saturating_add);
        Ok(Self { file, metadata, shape, rows: request.segment.map_or(0..total, |segment| segment.of(total)) })
    }
}

impl Origin for ParquetOrigin {
    fn name(&self) -> String {
        self.file.path().display().to_string()
    }

    fn shape(&self) -> Result<Shape> {
        Ok(self.shape.clone())
    }

    fn open(&self, demand: &Demand) -> Result<Stream> {
        let schema =
            schema_of(self.shape.fields.fields().iter().filter(|field| demand.needs.contains(field.name())).cloned());
        // A damaged page index only costs the pages that it would have saved.
        let indexed = (!demand.filters.is_empty()).then(|| load(&self.file, PageIndexPolicy::Optional).ok()).flatten();
        let source = Columns {
            file: self.file.clone(),
            places: schema
                .fields()
                .iter()
                .map(|field| field_index(self.metadata.schema(), field.name()))
                .collect::<Result<_>>()?,

            metadata: indexed.map_or_else(|| self.metadata.clone(), |(metadata, _)| metadata),
            schema: schema.clone(),
            demand: demand.clone(),
            progress: Mutex::default(),
        };
        source.progress.lock().groups = source.groups(&self.rows)?;
        Ok(Stream::new(self.file.context(), schema.clone(), Dealt::new(schema, source)))
    }
}

struct Columns {
    file: InputFile,
    metadata: ArrowReaderMetadata,
    schema: SchemaRef,
    /// Where the schema's fields are in the file.
    places: Vec<usize>,
    demand: Demand,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The rows to read in each row group, last first.
    groups: Vec<(usize, Range<usize>)>,
    /// The row group that is being read, and how many of its selected rows are claimed.
    open: Option<(Arc<Group>, usize)>,
    number: u64,
    has_ended: bool,
}

struct Group {
    index: usize,
    selection: RowSelection,
    rows: usize,
    batch_rows: usize,
    row_bytes: usize,
    stored_bytes: u64,
    readers: Vec<Turnstile<Option<ParquetRecordBatchReader>>>,
    _pages: Reservation,
}

struct Window {
    group: Arc<Group>,
    /// Among the group's selected rows.
    rows: Range<usize>,
    /// For all its batches but one.
    reservation: Reservation,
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
        let kept = may_match(&self.demand.filters, all.len(), &|name| {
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

    /// The row group at `index`, whose first window will have this `number`.
    fn open_group(&self, index: usize, rows: Range<usize>, number: u64) -> Result<Group> {
        let total = self.metadata.metadata().row_group(index).num_rows() as usize;
        let mut selection = RowSelection::from_consecutive_ranges(std::iter::once(rows), total);
        for field in self
            .schema
            .fields()
            .iter()
            .filter(|field| self.demand.filters.iter().any(|filter| filter.needs().contains(field.name())))
        {
            if let Some(kept) = self.kept_pages(index, field.name(), &self.demand.filters)? {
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
            batch_rows: rows_per_batch(2 * self.demand.batch_bytes, row_bytes),
            row_bytes,
            readers: self.places.iter().map(|_| Turnstile::starting_at(number, None)).collect(),
            stored_bytes: self.chunks(index).map(|chunk| chunk.compressed_size() as u64).fold(0, u64::saturating_add),
            _pages: context
                .reserve(held.min(context.memory() / 8), Purpose::needed("a page of each Parquet column"))?,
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

    fn claim(&self, progress: &mut Progress) -> Result<Option<Window>> {
        while progress.open.is_none() {
            let Some((index, rows)) = progress.groups.pop() else { return Ok(None) };
            let group = self.open_group(index, rows, progress.number)?;
            progress.open = (group.rows > 0).then(|| (Arc::new(group), 0));
        }
        Ok(progress.open.take().map(|(group, start)| {
            let (context, batch_bytes) = (self.file.context(), group.batch_rows.saturating_mul(group.row_bytes));
            let room = context.free_memory().saturating_sub(context.memory() / 4).min(context.memory() / 8);
            let left = (group.rows - start).div_ceil(group.batch_rows).min(WINDOW_BATCHES);
            let more = (room / context.threads() / batch_bytes.max(1)).min(left - 1);
            let mut reservation = context.reservation();
            let batches = if reservation.resize_if_free(more * batch_bytes) { 1 + more } else { 1 };
            let end = group.rows.min(start + batches * group.batch_rows);
            progress.open = (end < group.rows).then(|| (group.clone(), end));
            Window { group, rows: start..end, reservation }
        }))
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

    fn decode(&self, Window { group, rows, reservation }: Window, ticket: &Ticket<'_>) -> Result<Pieces> {
        let starts = rows.clone().step_by(group.batch_rows);
        let mut batches = vec![Vec::new(); starts.len()];
        for ((reader, &root), field) in group.readers.iter().zip(&self.places).zip(self.schema.fields()) {
            reader.pass(ticket, |reader| {
                for columns in &mut batches {
                    let array = contained(self.file.path(), || self.next_array(reader, root, &group));
                    let array = array.map_err(|error| or_encrypted(&self.file, error))?;
                    columns.push(match array.data_type() == field.data_type() {
                        true => array,
                        false => make_array(interval::to_records(array.to_data(), field.data_type())?),
                    });
                }
                reader.take_if(|_| rows.end == group.rows);
                Ok(())
            })?;
        }
        self.file.context().count_read(rows.len(), group.stored_bytes / group.rows as u64 * rows.len() as u64);
        let batch =
            |(columns, start): (_, usize)| new_batch(&self.schema, columns, group.batch_rows.min(rows.end - start));
        let batches = batches.into_iter().zip(starts).map(batch).collect::<Result<Vec<_>>>();
        let batches = batches.map_err(|problem| Error::bad_file(self.file.path(), problem))?;
        Ok(ready_pieces(batches.into_iter().inspect(move |_| _ = &reservation)))
    }
}

impl Source<Pieces> for Columns {
    fn pull(&self, halt: &Halt) -> Option<Morsel<Pieces>> {
        let mut progress = self.progress.lock();
        if progress.has_ended {
            return None;
        }
        let (number, claimed) = (progress.number, self.claim(&mut progress));
        let last = claimed.is_err() || progress.open.is_none() && progress.groups.is_empty();
        (progress.number, progress.has_ended) = (number + 1, last);
        drop(progress);
        let rows = claimed.and_then(|claimed| match claimed {
            Some(window) => self.decode(window, &Ticket { number, last, halt }),
            None => Ok(ready_pieces(std::iter::empty())),
        });
        Some(Morsel { number, last, rows })
    }
}
