//! Row groups, and the splits that they are cut into so that several workers can read a large one.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use cursorx_core::internal::{Prefetch, Share};
use cursorx_core::{Error, Result};
use parking_lot::Mutex;
use parquet::file::metadata::RowGroupMetaData;

use super::Scanner;
use super::chunk::Chunk;
use super::column::{Column, Decoder};
use super::header::stored_range;
use crate::parquet::fault::{Decoded, Fault};
use crate::parquet::row_groups::{GroupList, RowGroups};

/// Long enough that few pages lie in two splits, and short enough that a whole one can be read ahead.
const SPLIT_ROWS: usize = 1 << 17;

pub(super) struct Group {
    pub scanner: Arc<Scanner>,
    pub rows: usize,
    list: Arc<GroupList>,
    index: usize,
    /// For each leaf column, once it has been read from.
    chunks: Vec<OnceLock<Arc<Chunk>>>,
    /// The rows of the splits that still exist.
    unfinished: Mutex<Vec<Range<usize>>>,
    /// What its bloom filters say, once they have been asked.
    pub may_hold_constants: OnceLock<bool>,
    _prefetch: Option<Prefetch>,
}

impl Group {
    pub fn metadata(&self) -> &RowGroupMetaData {
        &self.list.groups[self.index]
    }

    /// The chunk of one `leaf` of a `column`.
    pub fn chunk(&self, column: &Column, leaf: usize) -> Decoded<Arc<Chunk>> {
        if let Some(chunk) = self.chunks[leaf].get() {
            return Ok(chunk.clone());
        }
        let chunk = Chunk::open(&self.scanner.file, &self.scanner.pool, self.metadata().column(leaf))?;
        if column.is_flat && chunk.directory.values() != self.rows {
            return Err(Fault::Damaged("its pages hold other rows than their row group"));
        }
        Ok(self.chunks[leaf].get_or_init(|| Arc::new(chunk)).clone())
    }

    /// Whether the footer proves that a flat `column` has no nulls.
    pub fn has_no_nulls(&self, column: &Column) -> bool {
        let statistics = self.metadata().column(column.leaves.start).statistics();
        !column.is_optional || statistics.is_some_and(|statistics| statistics.null_count_opt() == Some(0))
    }

    /// About what a row of `column` takes in memory.
    pub fn row_bytes(&self, column: &Column) -> Decoded<usize> {
        let width = column.field.data_type().primitive_width();
        let width = width.or(matches!(column.decoder, Some(Decoder::Bool)).then_some(1));
        if let Some(width) = width.or(matches!(column.decoder, Some(Decoder::Nulls(_))).then_some(size_of::<i32>())) {
            return Ok(width);
        }
        let mut bytes = 0usize;
        for leaf in column.leaves.clone() {
            let chunk = self.chunk(column, leaf)?;
            let pages = chunk.directory.pages.iter();
            let decoded = pages.map(|page| chunk.decoded_bytes(page).max(size_of::<u64>() * page.rows.len()));
            bytes = decoded.fold(bytes, usize::saturating_add);
        }
        Ok(bytes.div_ceil(self.rows))
    }

    /// The bytes that its columns take in the file.
    pub fn stored_bytes(&self) -> u64 {
        stored_bytes(self.metadata())
    }

    /// Whether reading can start in its middle at little cost. A row within a nested column is found only by decoding
    /// all before it, and a page that lies in several splits is held whole.
    fn can_split(&self) -> bool {
        let largest_page = self.scanner.file.context().share(Share::Reading) / 4;
        let has_small_pages = |chunk: Arc<Chunk>| chunk.directory.pages.iter().all(|page| page.len <= largest_page);
        let mut columns = self.scanner.columns.iter();
        columns.all(|column| column.is_flat && self.chunk(column, column.leaves.start).is_ok_and(has_small_pages))
    }

    /// Lets go of the pages that are kept for other splits, or only of those that no split is left to read.
    pub fn release_pages(&self) {
        let is_frugal = self.scanner.is_frugal.load(Relaxed);
        let unfinished = self.unfinished.lock();
        let is_wanted = |rows: &Range<usize>| {
            !is_frugal && unfinished.iter().any(|split| split.start < rows.end && rows.start < split.end)
        };
        self.chunks.iter().filter_map(OnceLock::get).for_each(|chunk| chunk.release(is_wanted));
    }
}

fn stored_bytes(group: &RowGroupMetaData) -> u64 {
    group.columns().iter().map(|chunk| chunk.compressed_size() as u64).fold(0, u64::saturating_add)
}

/// Some rows of a row group, which one reader goes through.
pub(super) struct Split {
    pub group: Arc<Group>,
    pub rows: Range<usize>,
}

impl Split {
    pub fn scanner(&self) -> &Scanner {
        &self.group.scanner
    }

    /// The rows whose pages need not be kept for any other split.
    pub fn sole_rows(&self) -> Range<usize> {
        let is_alone = self.scanner().is_frugal.load(Relaxed) || self.group.unfinished.lock().len() == 1;
        if is_alone { 0..self.group.rows } else { self.rows.clone() }
    }
}

impl Drop for Split {
    fn drop(&mut self) {
        self.group.unfinished.lock().retain(|rows| *rows != self.rows);
        self.group.release_pages();
    }
}

/// The splits of a scan in their order, less the row groups that the footer's statistics rule out.
pub(super) struct Splits {
    scanner: Arc<Scanner>,
    unlisted: RowGroups,
    /// The rows that are wanted, and the first of the row groups that are not listed yet.
    wanted: Range<u64>,
    first_row: u64,
    groups: VecDeque<Listed>,
    splits: VecDeque<Split>,
}

/// A row group that is not cut yet, by its list and its index there, with its wanted rows.
struct Listed {
    list: Arc<GroupList>,
    index: usize,
    rows: Range<usize>,
    prefetch: Option<Prefetch>,
}

impl Splits {
    pub fn new(scanner: Arc<Scanner>, unlisted: RowGroups, wanted: Range<u64>) -> Self {
        Self { scanner, unlisted, wanted, first_row: 0, groups: VecDeque::new(), splits: VecDeque::new() }
    }

    pub fn next(&mut self) -> Result<Option<Split>> {
        while self.splits.is_empty() {
            match self.groups.pop_front() {
                Some(group) => self.cut(group),
                None if self.first_row >= self.wanted.end => break,
                None => match self.unlisted.next_list()? {
                    Some(list) => self.enter(Arc::new(list))?,
                    None => break,
                },
            }
        }
        Ok(self.splits.pop_front())
    }

    /// Lists the first row groups before they are wanted, which sets a store to fetching them.
    pub fn list_early(&mut self) -> Result<()> {
        self.unlisted.next_list()?.map_or(Ok(()), |list| self.enter(Arc::new(list)))
    }

    fn enter(&mut self, list: Arc<GroupList>) -> Result<()> {
        let file = &self.scanner.file;
        let kept = self.scanner.groups_that_may_match(&list.groups, &self.scanner.conditions)?;
        for (index, group) in list.groups.iter().enumerate() {
            let too_many = |_| Error::bad_file(file.path(), "a row group has more than 4 billion rows");
            let rows = u64::from(u32::try_from(group.num_rows()).map_err(too_many)?);
            let within = |row: u64| row.saturating_sub(self.first_row).min(rows) as usize;
            let wanted = within(self.wanted.start)..within(self.wanted.end);
            if kept.value(index) && !wanted.is_empty() {
                file.context().count_expected(stored_bytes(group));
                let prefetch = file.prefetch(group.columns().iter().map(stored_range));
                self.groups.push_back(Listed { list: list.clone(), index, rows: wanted, prefetch });
            }
            self.first_row += rows;
        }
        Ok(())
    }

    fn cut(&mut self, Listed { list, index, rows, prefetch }: Listed) {
        let group = Arc::new(Group {
            scanner: self.scanner.clone(),
            rows: list.groups[index].num_rows() as usize,
            chunks: list.groups[index].columns().iter().map(|_| OnceLock::new()).collect(),
            list,
            index,
            unfinished: Mutex::default(),
            may_hold_constants: OnceLock::new(),
            _prefetch: prefetch,
        });
        let count = rows.len() / self.scanner.split_rows;
        let has_helpers = self.scanner.file.context().threads() > 1 && !self.scanner.is_frugal.load(Relaxed);
        let len = if count > 2 && has_helpers && group.can_split() { rows.len().div_ceil(count) } else { rows.len() };
        let parts: Vec<_> = rows.clone().step_by(len).map(|start| start..rows.end.min(start + len)).collect();
        self.splits.extend(parts.iter().map(|rows| Split { group: group.clone(), rows: rows.clone() }));
        *group.unfinished.lock() = parts;
    }
}

/// The rows of a split, for batches of about `batch_bytes`.
pub(super) fn split_rows(batch_bytes: usize) -> usize {
    (batch_bytes / 2).clamp(1, SPLIT_ROWS)
}
