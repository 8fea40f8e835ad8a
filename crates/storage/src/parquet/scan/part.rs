//! Some rows on their way through a scan's filters, with the columns that have been read for them so far.

use arrow::buffer::BooleanBuffer;
use cursorx_core::internal::{column_bytes, set_places};

use super::selection::Selection;
use super::values::Values;
use crate::parquet::fault::Decoded;

pub(super) struct Part {
    pub rows: Selection,
    /// By their places in the scan.
    pub columns: Vec<Option<Values>>,
    pub next: Next,
}

/// What is to be done with a part.
#[derive(Clone, Copy)]
pub(super) enum Next {
    /// Apply the stage at this index; or, after the last, add the rows to those that have passed.
    Stage(usize),
    Output,
}

impl Part {
    /// Keeps the first `len` rows, and gives the others.
    pub fn split_off(&mut self, len: usize) -> Self {
        let all = self.rows.len();
        let tail = |values: &Option<Values>| values.as_ref().map(|values| values.slice(len..all));
        let tail =
            Self { rows: self.rows.slice(len..all), columns: self.columns.iter().map(tail).collect(), next: self.next };
        self.rows = self.rows.slice(0..len);
        self.columns.iter_mut().flatten().for_each(|values| *values = values.slice(0..len));
        tail
    }

    /// Keeps only the rows that are `kept`.
    pub fn keep(&mut self, kept: &BooleanBuffer) -> Decoded<()> {
        let places = set_places(kept).into();
        for values in self.columns.iter_mut().flatten() {
            *values = values.pick(kept, &places)?;
        }
        self.rows = self.rows.pick(&places);
        Ok(())
    }
}

/// The rows that have passed all filters, gathered until they are enough for a batch.
#[derive(Default)]
pub(super) struct Survivors {
    parts: Vec<Part>,
    pub rows: usize,
    pub bytes: usize,
}

impl Survivors {
    /// Whether the column at `place` is still to be read for some of them.
    pub fn lack(&self, place: usize) -> bool {
        self.parts.first().is_some_and(|part| part.columns[place].is_none())
    }

    /// Whether `part` holds the same columns as they do, in the same forms.
    pub fn resemble(&self, part: &Part) -> bool {
        let form = |values: &Option<Values>| values.as_ref().map(|values| values.as_keys().is_some());
        self.parts.first().is_none_or(|first| first.columns.iter().map(form).eq(part.columns.iter().map(form)))
    }

    pub fn add(&mut self, part: Part) {
        self.rows += part.rows.len();
        for values in part.columns.iter().flatten() {
            if let Values::Array(array) = values {
                self.bytes += column_bytes(array);
            }
        }
        self.parts.push(part);
    }

    /// All of them as one part that is ready for output, if there are any.
    pub fn take(&mut self) -> Decoded<Option<Part>> {
        let mut parts = std::mem::take(self).parts;
        if parts.len() <= 1 {
            return Ok(parts.pop().map(|part| Part { next: Next::Output, ..part }));
        }
        let column = |place: usize| {
            let pieces: Option<Vec<_>> = parts.iter().map(|part| part.columns[place].as_ref()).collect();
            pieces.map(|pieces| Values::concat(&pieces)).transpose()
        };
        Ok(Some(Part {
            rows: Selection::concat(parts.iter().map(|part| &part.rows)),
            columns: (0..parts[0].columns.len()).map(column).collect::<Decoded<_>>()?,
            next: Next::Output,
        }))
    }
}
