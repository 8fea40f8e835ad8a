//! Reading a split: filters first, and the other columns only for the rows that are left.
//!
//! Rows are taken a step at a time. A step's [`Part`] visits each filter, which reads its own columns for the rows that
//! the part still has. What passes all of them is gathered over several steps until it fills a batch, and only then are
//! the remaining columns read. Wherever a column proves too long for its part, the part is cut, and the tail waits on a
//! stack. So each column is asked for its rows in ascending order, which is all that its reader can do.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use cursorx_core::Result;
use cursorx_core::internal::{column_bytes, new_batch};
use cursorx_expr::types;

use super::column::{ColumnReader, Decoder};
use super::filter::{Stage, Verdicts, stages};
use super::group::Split;
use super::header::Header;
use super::part::{Next, Part, Survivors};
use super::selection::Selection;
use super::values::Values;
use crate::parquet::fault::{Decoded, Fault};

/// A dictionary this short is always worth testing entry by entry, and worth keeping in a batch.
const SHORT_DICTIONARY: usize = 1024;

pub(super) struct SplitReader {
    split: Arc<Split>,
    /// The rows that no step has taken yet and no index has ruled out.
    unread: VecDeque<Range<usize>>,
    columns: Vec<Option<ColumnReader>>,
    /// About what a row of each column takes, once that has been asked.
    row_bytes: Vec<Option<usize>>,
    /// The filters of this step, and for each column the last of them that reads it.
    stages: Vec<Stage>,
    last_stages: Vec<usize>,
    /// For each filter, once that has been decided.
    shortcuts: Vec<Option<Shortcut>>,
    /// The one with the earliest rows is last.
    parts: Vec<Part>,
    survivors: Survivors,
}

/// How a filter can use the dictionary of its column.
enum Shortcut {
    None,
    Verdicts(Verdicts),
    /// Every row of the chunk has this verdict.
    Unanimous(bool),
}

impl SplitReader {
    /// For the rows of `split` from `start` on.
    pub fn open(split: Arc<Split>, start: usize) -> Result<Self> {
        let scanner = split.scanner();
        Ok(Self {
            unread: split.group.rows_that_may_match(start..split.rows.end)?.into(),
            columns: scanner.columns.iter().map(|_| None).collect(),
            row_bytes: vec![None; scanner.columns.len()],
            stages: Vec::new(),
            last_stages: vec![0; scanner.columns.len()],
            shortcuts: scanner.filters.iter().map(|_| None).collect(),
            parts: Vec::new(),
            survivors: Survivors::default(),
            split,
        })
    }

    /// The next batch, and the row after its last.
    pub fn next(&mut self) -> Result<Option<(RecordBatch, usize)>> {
        self.advance().map_err(|fault| fault.within(self.split.scanner().file.path(), "it"))
    }

    fn advance(&mut self) -> Decoded<Option<(RecordBatch, usize)>> {
        loop {
            let Some(part) = self.parts.pop() else {
                if !self.unread.is_empty() {
                    self.step()?;
                } else if !self.flush()? {
                    return Ok(None);
                }
                continue;
            };
            match part.next {
                Next::Stage(stage) if stage < self.stages.len() => self.filter(part, stage)?,
                Next::Stage(_) => self.gather(part)?,
                Next::Output => return self.output(part).map(Some),
            }
        }
    }

    /// Starts a part with as many rows as the filters' columns make a batch of, or else the output's.
    fn step(&mut self) -> Decoded<()> {
        let split = self.split.clone();
        let scanner = split.scanner();
        scanner.file.context().check_cancelled()?;
        self.stages = stages(&split.group);
        for (index, stage) in self.stages.iter().enumerate() {
            scanner.filters[stage.place].columns.iter().for_each(|&place| self.last_stages[place] = index);
        }
        let len = match self.stages.is_empty() {
            true => self.batch_rows()?,
            false => self.fitting_rows(&scanner.filtered)?,
        };
        let unread = &mut self.unread[0];
        // Steps of equal size, so that the last is no crumb.
        let rows = unread.start..unread.start + unread.len().div_ceil(unread.len().div_ceil(len));
        unread.start = rows.end;
        self.unread.pop_front_if(|unread| Range::is_empty(unread));
        let bytes_before = |row: usize| u128::from(split.group.stored_bytes()) * row as u128 / split.group.rows as u128;
        scanner.file.context().count_read(rows.len(), (bytes_before(rows.end) - bytes_before(rows.start)) as u64);
        let columns = vec![None; scanner.columns.len()];
        self.parts.push(Part { rows: Selection::Range(rows), columns, next: Next::Stage(0) });
        Ok(())
    }

    fn filter(&mut self, mut part: Part, index: usize) -> Decoded<()> {
        let split = self.split.clone();
        let scanner = split.scanner();
        let stage = self.stages[index].clone();
        let filter = &scanner.filters[stage.place];
        if self.shortcuts[stage.place].is_none() {
            self.shortcuts[stage.place] = Some(self.shortcut(&stage, &part.rows)?);
        }
        let passes = match self.shortcuts[stage.place] {
            Some(Shortcut::Unanimous(true)) => BooleanBuffer::new_set(part.rows.len()),
            Some(Shortcut::Unanimous(false)) => {
                filter.record(0, 1);
                self.unread.clear();
                return Ok(());
            }
            _ if filter.columns.iter().any(|&place| scanner.columns[place].is_output && self.survivors.lack(place)) => {
                // Its column must first be read for the rows that passed while it was not in use.
                self.parts.push(part);
                return self.flush().map(drop);
            }
            _ => self.test(&stage, &mut part)?,
        };
        let passed = passes.count_set_bits();
        filter.record(passed, passes.len());
        for &place in &filter.columns {
            if !scanner.columns[place].is_output && self.last_stages[place] == index {
                part.columns[place] = None;
            }
        }
        if passed > 0 {
            if passed < passes.len() {
                part.keep(&passes)?;
            }
            self.parts.push(Part { next: Next::Stage(index + 1), ..part });
        }
        Ok(())
    }

    /// Which rows of `part` pass a `stage`. The part is cut if need be.
    fn test(&mut self, stage: &Stage, part: &mut Part) -> Decoded<BooleanBuffer> {
        let split = self.split.clone();
        let scanner = split.scanner();
        let context = scanner.file.context();
        let places = &scanner.filters[stage.place].columns;
        if let Some(Shortcut::Verdicts(_)) = self.shortcuts[stage.place] {
            self.load(part, places[0])?;
            let keys = part.columns[places[0]].as_ref().and_then(Values::as_keys);
            if let (Some(keys), Some(Shortcut::Verdicts(verdicts))) = (keys, &self.shortcuts[stage.place]) {
                return Ok(verdicts.test(keys));
            }
        }
        loop {
            let columns = self.arrays(part, places)?;
            let rows = part.rows.len();
            let max_bytes = if rows == 1 { context.max_row_bytes() } else { context.max_batch_bytes() };
            let error = match stage.test(scanner, columns, rows, max_bytes) {
                Ok(passes) => return Ok(passes),
                Err(error) => error,
            };
            match error.as_too_large() {
                None => return Err(error.into()),
                Some(bytes) if rows == 1 => return Err(context.row_too_large("a computed row", bytes).into()),
                Some(bytes) => self.cut(part, (rows * max_bytes / bytes.max(1)).clamp(1, rows / 2)),
            }
        }
    }

    /// Tests the dictionary of a stage's only column, if that is less work than testing rows as dense as these.
    fn shortcut(&self, stage: &Stage, rows: &Selection) -> Decoded<Shortcut> {
        let scanner = self.split.scanner();
        let &[place] = &scanner.filters[stage.place].columns[..] else { return Ok(Shortcut::None) };
        let column = &scanner.columns[place];
        let Some(decoder @ (Decoder::Fixed(_) | Decoder::Text)) = &column.decoder else { return Ok(Shortcut::None) };
        let named = |fault| scanner.name(fault, place);
        let chunk = self.split.group.chunk(column, column.leaves.start).map_err(named)?;
        let is_short = |entries: &Header| entries.rows.len() <= self.longest_useful_dictionary(rows) / 2;
        if !chunk.is_decodable() || !chunk.directory.dictionary.as_ref().is_some_and(is_short) {
            return Ok(Shortcut::None);
        }
        let dictionary = chunk.dictionary(decoder).map_err(named)?;
        let Some(verdicts) = stage.verdicts(scanner, &dictionary) else { return Ok(Shortcut::None) };
        let unanimous = verdicts.unanimous(!self.split.group.has_no_nulls(column)).filter(|_| chunk.is_all_keys());
        Ok(unanimous.map_or(Shortcut::Verdicts(verdicts), Shortcut::Unanimous))
    }

    /// As many entries as the split has wanted rows, if they are as dense throughout as these `rows` are.
    fn longest_useful_dictionary(&self, rows: &Selection) -> usize {
        let span = rows.span().len().max(super::MAX_ROWS.min(self.split.rows.len()) / 16);
        (self.split.rows.len() * rows.len() / span).max(SHORT_DICTIONARY)
    }

    fn gather(&mut self, part: Part) -> Decoded<()> {
        let batch_rows = self.batch_rows()?;
        let is_too_many = self.survivors.rows > 0 && self.survivors.rows + part.rows.len() > batch_rows;
        if is_too_many || !self.survivors.resemble(&part) {
            self.parts.push(part);
            return self.flush().map(drop);
        }
        self.survivors.add(part);
        if 2 * self.survivors.rows >= batch_rows || self.survivors.bytes >= self.split.scanner().batch_bytes {
            self.flush()?;
        }
        Ok(())
    }

    /// Makes the survivors the next to be output. False if there are none.
    fn flush(&mut self) -> Decoded<bool> {
        Ok(self.survivors.take()?.map(|part| self.parts.push(part)).is_some())
    }

    fn output(&mut self, mut part: Part) -> Decoded<(RecordBatch, usize)> {
        let split = self.split.clone();
        let scanner = split.scanner();
        let batch_rows = self.batch_rows()?;
        let len = part.rows.len().div_ceil(part.rows.len().div_ceil(batch_rows));
        self.cut(&mut part, len);
        let mut columns = self.arrays(&mut part, &scanner.outputs)?;
        // A few rows should not keep a large dictionary alive, nor have others work on all its entries.
        let longest = 8 * self.longest_useful_dictionary(&part.rows);
        for (array, &place) in columns.iter_mut().zip(&scanner.outputs) {
            if part.columns[place]
                .as_ref()
                .and_then(Values::as_keys)
                .is_some_and(|keys| keys.dictionary.len() > longest)
            {
                *array = types::plain(array).map_err(cursorx_core::Error::from)?;
            }
        }
        Ok((new_batch(&scanner.schema, columns, part.rows.len())?, part.rows.span().end))
    }

    /// The columns at these `places` for the rows of `part`, which is cut where one of them gets too long.
    fn arrays(&mut self, part: &mut Part, places: &[usize]) -> Decoded<Vec<ArrayRef>> {
        for &place in places {
            self.load(part, place)?;
            let max_bytes = self.max_bytes(place, part)?;
            if let Some(keys) = part.columns[place].as_ref().and_then(Values::as_keys) {
                let len = keys.dictionary.fitting(&keys.keys, max_bytes);
                self.cut(part, len);
            }
        }
        let scanner = self.split.scanner();
        let loaded = places.iter().filter_map(|&place| Some((&scanner.columns[place], part.columns[place].as_ref()?)));
        let arrays = loaded.map(|(column, values)| Ok(scanner.convert(column, &values.to_array()?)?));
        let arrays = arrays.collect::<Decoded<Vec<_>>>()?;
        let row_bytes = arrays.iter().map(|array| column_bytes(array)).sum::<usize>() / part.rows.len();
        let context = scanner.file.context();
        if row_bytes > context.max_row_bytes() {
            return Err(context.row_too_large("a row of a Parquet file", row_bytes).into());
        }
        context.note_row(row_bytes);
        Ok(arrays)
    }

    /// Reads the column at `place` for the rows of `part`, unless that has been done, and cuts the part to what was read.
    fn load(&mut self, part: &mut Part, place: usize) -> Decoded<()> {
        if part.columns[place].is_some() {
            return Ok(());
        }
        let max_bytes = self.max_bytes(place, part)?;
        let split = &self.split;
        let reader = &mut self.columns[place];
        let mut read = || {
            let reader = match &mut *reader {
                Some(reader) => reader,
                unset => unset.insert(ColumnReader::open(split, place, part.rows.span().start)?),
            };
            reader.read(split, place, &part.rows, max_bytes)
        };
        let values = read().map_err(|fault: Fault| split.scanner().name(fault, place))?;
        self.cut(part, values.len());
        part.columns[place] = Some(values);
        Ok(())
    }

    /// Leaves all but the first `len` rows of `part` for later.
    fn cut(&mut self, part: &mut Part, len: usize) {
        if len < part.rows.len() {
            self.parts.push(part.split_off(len));
        }
    }

    /// The most that the column at `place` may take in `part`: well above its average, so that cuts are rare.
    fn max_bytes(&mut self, place: usize, part: &Part) -> Decoded<usize> {
        let usual = self.row_bytes(place)?.saturating_mul(part.rows.len());
        Ok(usual.saturating_add(usual / 2 + self.split.scanner().batch_bytes / self.columns.len()))
    }

    fn batch_rows(&mut self) -> Decoded<usize> {
        let scanner = self.split.group.scanner.clone();
        Ok(self.fitting_rows(&scanner.outputs)?.min(scanner.max_rows))
    }

    /// How many rows of the columns at these `places` make a batch.
    fn fitting_rows(&mut self, places: &[usize]) -> Decoded<usize> {
        let mut bytes = 0usize;
        for &place in places {
            bytes = bytes.saturating_add(self.row_bytes(place)?);
        }
        // Decoding has more to gain from long batches than the steps after it have to lose.
        Ok((2 * self.split.scanner().batch_bytes / bytes.max(1)).clamp(1, super::MAX_ROWS))
    }

    fn row_bytes(&mut self, place: usize) -> Decoded<usize> {
        let scanner = self.split.scanner();
        let estimate =
            || self.split.group.row_bytes(&scanner.columns[place]).map_err(|fault| scanner.name(fault, place));
        let bytes = self.row_bytes[place].map_or_else(estimate, Ok)?;
        Ok(*self.row_bytes[place].insert(bytes))
    }
}
