//! Ruling rows out before they are read: by the footer's statistics, bloom filters and the page index.
//!
//! A damaged filter or index only costs the rows that it would have saved.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Date32Type, Int64Type};
use cursorx_core::Result;
use cursorx_core::internal::Reservation;
use cursorx_expr::Expr;
use parquet::basic::Type;
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::page_index::PageIndexBuilder;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};
use parquet::file::reader::ChunkReader;

use super::Scanner;
use super::fallback::Chunks;
use super::filter::Filter;
use super::group::Group;
use crate::blocks::{Bounds, may_match};
use crate::foreign::contained;
use crate::parquet::statistics::ColumnStatistics;

impl Scanner {
    /// Which of these row `groups` may hold a row that passes all the `conditions`.
    pub fn groups_that_may_match(&self, groups: &[RowGroupMetaData], conditions: &[Expr]) -> Result<BooleanBuffer> {
        may_match(conditions, groups.len(), &|name| {
            Ok(self.places.get(name).and_then(|&place| self.statistics(place, groups)?.of_row_groups()))
        })
    }

    pub fn statistics<'a>(&'a self, place: usize, groups: &'a [RowGroupMetaData]) -> Option<ColumnStatistics<'a>> {
        let column = Some(&self.columns[place]).filter(|column| column.is_flat && column.with_intervals.is_none())?;
        ColumnStatistics::new(&self.metadata, groups, column.leaves.start, &column.stored)
    }
}

impl Group {
    /// The parts of `rows` that may pass the scan's filters as they stand now.
    pub fn rows_that_may_match(&self, rows: Range<usize>) -> Result<Vec<Range<usize>>> {
        let scanner = &self.scanner;
        let mut conditions: Vec<_> = scanner.filters.iter().filter_map(Filter::bounds).collect();
        let may_pass = scanner.groups_that_may_match(std::slice::from_ref(self.metadata()), &conditions)?.value(0);
        if rows.is_empty() || !may_pass || !*self.may_hold_constants.get_or_init(|| self.ask_bloom_filters()) {
            return Ok(Vec::new());
        }
        let mut kept = vec![rows.clone()];
        if !scanner.filters.is_empty() && scanner.page_index.is_due() {
            conditions.extend(scanner.conditions.iter().cloned());
            for &place in &scanner.filtered {
                if let Some(pages) = self.pages_that_may_match(place, &conditions)? {
                    kept = intersection(&kept, &pages);
                }
            }
            scanner.page_index.record(kept != [rows]);
        }
        Ok(kept)
    }

    fn chunk_metadata(&self, place: usize) -> &ColumnChunkMetaData {
        self.metadata().column(self.scanner.columns[place].leaves.start)
    }

    /// False if, for some column that must equal one of a few constants, its bloom filter knows none of them.
    fn ask_bloom_filters(&self) -> bool {
        let may_hold = |(place, constants): &(usize, ArrayRef)| {
            let chunk = self.chunk_metadata(*place);
            // A filter that is longer than its column would cost more to read than it could save.
            let len = chunk.bloom_filter_length().map_or(0, i64::from);
            chunk.bloom_filter_offset().filter(|_| len < chunk.compressed_size().max(4096))?;
            let _reservation = self.reserve_if_free(2 * len.max(0) as usize)?;
            let file = &self.scanner.file;
            let filter =
                contained(file.path(), || Sbbf::read_from_column_chunk(chunk, &Chunks(file.clone()))).ok()??;
            may_hold_any(&filter, chunk.column_type(), self.scanner.columns[*place].stored.data_type(), constants)
        };
        self.scanner.constants.iter().all(|constants| may_hold(constants).unwrap_or(true))
    }

    /// The rows of the pages of the column at `place` that may pass the `conditions`, if it has a page index.
    fn pages_that_may_match(&self, place: usize, conditions: &[Expr]) -> Result<Option<Vec<Range<usize>>>> {
        let Some((pages, page_bounds)) = self.page_index(place) else { return Ok(None) };
        let name = self.scanner.columns[place].field.name();
        let kept = may_match(conditions, pages.len(), &|other| Ok((other == name).then(|| page_bounds.clone())))?;
        Ok(Some(kept.set_slices().map(|(first, end)| pages[first].start..pages[end - 1].end).collect()))
    }

    fn page_index(&self, place: usize) -> Option<(Vec<Range<usize>>, Bounds)> {
        let chunk = self.chunk_metadata(place);
        let statistics = self.scanner.statistics(place, std::slice::from_ref(self.metadata()))?;
        let bounds = chunk.column_index_range()?;
        let offsets = chunk.offset_index_range()?;
        let len = |range: &Range<u64>| (range.end - range.start) as usize;
        // The bytes, and the two forms that they are decoded into.
        let _reservation = self.reserve_if_free(4 * (len(&bounds) + len(&offsets)))?;
        let leaf = self.scanner.columns[place].leaves.start;
        let read = |range: &Range<u64>| Chunks(self.scanner.file.clone()).get_bytes(range.start, len(range));
        let decode = || {
            let mut index = PageIndexBuilder::try_new(1, leaf + 1)?;
            index.try_put_column_index(decode_column_index(&read(&bounds)?, chunk.column_type())?, 0, leaf)?;
            index.try_put_offset_index(decode_offset_index(&read(&offsets)?)?, 0, leaf)?;
            index.try_build().map(|index| statistics.of_pages(&index))
        };
        contained(self.scanner.file.path(), decode).ok()?
    }

    fn reserve_if_free(&self, bytes: usize) -> Option<Reservation> {
        let mut reservation = self.scanner.file.context().reservation();
        reservation.resize_if_free(bytes).then_some(reservation)
    }
}

/// Whether a bloom `filter` may hold any of the `constants`. `None` if we do not know how they would be stored.
fn may_hold_any(filter: &Sbbf, physical: Type, stored: &DataType, constants: &ArrayRef) -> Option<bool> {
    let integers = || Some(constants.as_primitive_opt::<Int64Type>()?.values().iter());
    Some(match physical {
        _ if constants.logical_null_count() > 0 || filter.num_blocks() == 0 => return None,
        // A constant that does not fit may be taken for one that does, which only loses a chance to skip.
        Type::INT32 if stored.is_integer() => integers()?.any(|&integer| filter.check(&(integer as i32))),
        Type::INT64 if stored.is_integer() => integers()?.any(|integer| filter.check(integer)),
        Type::INT32 if *stored == DataType::Date32 => {
            constants.as_primitive_opt::<Date32Type>()?.values().iter().any(|day| filter.check(day))
        }
        Type::BYTE_ARRAY if *stored == DataType::Utf8 => {
            constants.as_string_opt::<i32>()?.iter().flatten().any(|text| filter.check(text))
        }
        _ => return None,
    })
}

/// The rows that lie in both lists, each of which ascends.
fn intersection(mut ours: &[Range<usize>], mut theirs: &[Range<usize>]) -> Vec<Range<usize>> {
    let mut common = Vec::new();
    while let ([a, our_rest @ ..], [b, their_rest @ ..]) = (ours, theirs) {
        common.extend(Some(a.start.max(b.start)..a.end.min(b.end)).filter(|rows| !rows.is_empty()));
        if a.end <= b.end {
            ours = our_rest;
        } else {
            theirs = their_rest;
        }
    }
    common
}
