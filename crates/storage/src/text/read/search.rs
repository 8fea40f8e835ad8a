//! Bisecting text that is ordered by a key.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::concat;
use arrow::datatypes::Schema;
use cursorx_core::internal::{InputFile, Pushdown, Reader, Stream};
use cursorx_core::internal::{KeyCodec, KeyPart};
use cursorx_core::{Expr, Result, col};

use super::layout::Layout;
use super::segments::{row_end, row_start};
use crate::Selection;
use crate::blocks::{Bounds, may_match};

/// Reading so many bytes costs about as much as one more probe.
const SHORTEST_SPAN: u64 = 128 << 10;

/// What the selection's condition calls the key.
const KEY: &str = "key";

/// Reads some whole rows of the file.
type OpenParts<'a> = dyn Fn(&Pushdown, &[Range<u64>]) -> Result<Stream> + 'a;

pub(super) struct Search<'a> {
    pub file: &'a InputFile,
    pub rows: Range<u64>,
    pub layout: &'a Layout,
    pub key: Expr,
    pub selection: &'a Selection,
    pub open: &'a OpenParts<'a>,
}

/// Whole rows, whose keys lie between two others if the file is ordered.
#[derive(Clone)]
struct Span {
    bytes: Range<u64>,
    /// One row each; null where nothing bounds the keys.
    min: ArrayRef,
    max: ArrayRef,
    can_split: bool,
}

impl Search<'_> {
    /// The parts of the file that may hold selected rows.
    pub fn parts(&self, fields: &Schema) -> Result<Vec<Range<u64>>> {
        let unknown = new_null_array(self.key.bind(fields)?.data_type(), 1);
        let condition = [self.selection.condition(col(KEY))];
        let mut spans = vec![Span { bytes: self.rows.clone(), min: unknown.clone(), max: unknown, can_split: true }];
        while spans.iter().any(|span| span.can_split) && !self.is_dense(&spans) {
            let mut halves = Vec::new();
            for span in spans {
                let Some(split) = self.split(span)? else {
                    // Reading from the top finds the first row that is out of order, and reports it.
                    return Ok(vec![self.rows.clone()]);
                };
                halves.extend(split);
            }
            let kept = may_match(&condition, halves.len(), &|_| bounds(&halves).map(Some))?;
            spans = halves.into_iter().zip(&kept).filter_map(|(span, is_kept)| is_kept.then_some(span)).collect();
        }
        let mut parts: Vec<Range<u64>> = Vec::new();
        for Span { bytes, .. } in spans {
            match parts.last_mut() {
                Some(last) if last.end == bytes.start => last.end = bytes.end,
                _ => parts.push(bytes),
            }
        }
        Ok(parts)
    }

    /// Whether so much of the file holds selected keys that further probes would cost more than they save.
    fn is_dense(&self, spans: &[Span]) -> bool {
        let bytes: u64 = spans.iter().map(|span| span.bytes.end - span.bytes.start).sum();
        spans.len() >= 256 && bytes > (self.rows.end - self.rows.start) / 10 * 9
    }

    /// The halves of `span`, or the span itself if it is best read whole. `None` if its middle is out of order.
    fn split(&self, span: Span) -> Result<Option<Vec<Span>>> {
        let Range { start, end } = span.bytes;
        let whole = || Ok(Some(vec![Span { can_split: false, ..span.clone() }]));
        if !span.can_split || end - start <= SHORTEST_SPAN || self.is_within_range(&span)? {
            return whole();
        }
        let middle = row_start(self.file, &self.rows, self.layout, start.midpoint(end))?;
        let Some(key) = (middle < end).then(|| self.key_at(middle)).transpose()?.flatten() else { return whole() };
        let keys =
            KeyCodec::new([KeyPart::rising(key.data_type())])?.encode(&[concat(&[&span.min, &key, &span.max])?], 3)?;
        if keys.row(1) < keys.row(0) || span.max.logical_null_count() == 0 && keys.row(2) < keys.row(1) {
            return Ok(None);
        }
        let before = Span { bytes: start..middle, max: key.clone(), ..span.clone() };
        // Nulls come first, so before one there are only nulls, which no unknown bound can say.
        let before = Span { can_split: key.logical_null_count() == 0, ..before };
        Ok(Some(vec![before, Span { bytes: middle..end, min: key, ..span }]))
    }

    fn is_within_range(&self, span: &Span) -> Result<bool> {
        let Selection::Range(low, high) = self.selection else { return Ok(false) };
        let holds = |selection: Selection, key: &ArrayRef| -> Result<bool> {
            let key = RecordBatch::try_from_iter([(KEY, key.clone())])?;
            Ok(selection.condition(col(KEY)).bind(key.schema_ref())?.test(&key)?.value(0))
        };
        Ok(holds(Selection::Range(low.clone(), None), &span.min)?
            && holds(Selection::Range(None, high.clone()), &span.max)?)
    }

    /// The key of the row that starts at `offset`, unless that is blank.
    fn key_at(&self, offset: u64) -> Result<Option<ArrayRef>> {
        let row = offset..row_end(self.file, &self.rows, self.layout, offset)?;
        let stream = (self.open)(&Pushdown::new(self.file.context(), self.key.needs()), &[row])?;
        let Some(row) = Reader::new(stream).next_batch()?.filter(|batch| batch.num_rows() > 0) else { return Ok(None) };
        Ok(Some(self.key.bind(row.schema_ref())?.evaluate(&row.slice(0, 1))?))
    }
}

fn bounds(spans: &[Span]) -> Result<Bounds> {
    let side = |side: fn(&Span) -> &dyn Array| concat(&spans.iter().map(side).collect::<Vec<_>>());
    Ok(Bounds {
        min: side(|span| &span.min)?,
        max: side(|span| &span.max)?,
        subtype: Default::default(),
        may_have_nulls: spans.iter().map(|span| span.min.logical_null_count() > 0).collect(),
        may_have_values: BooleanBuffer::new_set(spans.len()),
    })
}
