//! Giving a stage no more rows than its output has room for.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use cursorx_expr::Bound;
use parking_lot::Mutex;

use super::Stream;
use super::morsel::{Content, Morsel, Pull, Source};
use crate::batch::column_bytes;
use crate::error::Result;

/// A stage whose output is measured gets up to this many rows at first, and twice as many each time that they prove to fit.
const FIRST_ROWS: usize = 512;

/// A batch holds too few rows of this many bytes for their number to matter to speed.
const LONG_ROW: usize = 4 << 10;

/// Rows that a stage can be given a few at a time.
pub trait Divisible: Send + Sized + 'static {
    /// How many there are.
    fn rows(&self) -> usize;

    /// About how many bytes they take.
    fn bytes(&self) -> usize;

    /// Some of them, without copying.
    fn cut(&self, rows: Range<usize>) -> Self;
}

impl Divisible for RecordBatch {
    fn rows(&self) -> usize {
        self.num_rows()
    }

    fn bytes(&self) -> usize {
        self.columns().iter().map(|column| column_bytes(column)).sum()
    }

    fn cut(&self, rows: Range<usize>) -> Self {
        self.slice(rows.start, rows.len())
    }
}

/// What a stage is told along with its rows.
#[derive(Clone, Copy, Debug)]
pub struct Task {
    /// A number for the first row, such that adding a row's index orders all rows of the stream.
    pub position: u64,
    /// The most that the stage may allocate for one result.
    ///
    /// If it would take more, it fails with [`Error::too_large`](crate::Error::too_large) before it changes any state,
    /// and is called again with fewer rows.
    pub max_bytes: usize,
}

impl Task {
    /// For work on a few rows outside any stream.
    pub const UNLIMITED: Self = Self { position: 0, max_bytes: usize::MAX };

    /// The value of `expr` for each row, if there is room for it.
    pub fn evaluate(&self, expr: &Bound, batch: &RecordBatch) -> Result<ArrayRef> {
        Ok(expr.evaluate_within(batch, self.max_bytes)?)
    }

    /// The rows in which `condition` holds, if there is room to work that out.
    pub fn test(&self, condition: &Bound, batch: &RecordBatch) -> Result<BooleanBuffer> {
        Ok(condition.test_within(batch, self.max_bytes)?)
    }
}

pub(super) type Work<T, U> = Box<dyn Fn(&T, Task) -> Result<U> + Send + Sync>;

/// Runs a parallel stage, cutting morsels that are too large for it.
pub(super) struct Sizer<T, U> {
    input: Stream<T>,
    work: Work<T, U>,
    /// The size of an output, if it can be told.
    measure: Option<fn(&U) -> usize>,
    /// As many rows as have lately fitted.
    max_rows: AtomicUsize,
    /// What is left of the morsels that were cut, earliest first.
    rests: Mutex<BTreeMap<u64, (Range<u64>, T)>>,
}

impl<T: Divisible, U> Sizer<T, U> {
    pub fn new(input: Stream<T>, work: Work<T, U>, measure: Option<fn(&U) -> usize>) -> Self {
        let max_rows = if measure.is_some() { FIRST_ROWS } else { usize::MAX };
        Self { input, work, measure, max_rows: max_rows.into(), rests: Mutex::default() }
    }

    /// Works on as many of the first rows as fit. The others wait for the next pull, and `span` is cut to match.
    fn run(&self, mut item: T, span: &mut Range<u64>) -> Result<U> {
        let context = self.input.context();
        let max_bytes = context.max_batch_bytes();
        let fitting = |rows: usize, bytes: usize| (rows.saturating_mul(max_bytes) / bytes.max(1)).max(1);
        let mut most = self.max_rows.load(Relaxed).min(fitting(item.rows(), item.bytes()));
        loop {
            let all = item.rows();
            // Pieces are of equal size, so that none is a crumb, and aim well below the limit, which is for exceptions.
            let rows = if all <= most { all } else { all.div_ceil(all.div_ceil(most.div_ceil(2))) };
            if rows < all {
                let rest = span.start + rows as u64..span.end;
                span.end = rest.start;
                self.rests.lock().insert(rest.start, (rest, item.cut(rows..all)));
                item = item.cut(0..rows);
            }
            let max_bytes = if rows == 1 { context.max_row_bytes() } else { max_bytes };
            let error = match (self.work)(&item, Task { position: span.start, max_bytes }) {
                Ok(output) => {
                    let bytes = self.measure.map_or(0, |measure| measure(&output));
                    context.note_row(bytes / rows);
                    let raised = self.max_rows.load(Relaxed).max(4 * rows);
                    // A batch may be oversized to spare short rows a cut, which long rows do not need.
                    let weight = if bytes / rows > LONG_ROW { 2 * bytes } else { bytes };
                    self.max_rows.store(raised.min(fitting(rows, weight)), Relaxed);
                    return Ok(output);
                }
                Err(error) => error,
            };
            match error.as_too_large() {
                None => return Err(error),
                Some(bytes) if rows == 1 => return Err(context.row_too_large("a computed row", bytes)),
                Some(bytes) => most = fitting(rows, bytes).min(rows / 2),
            }
            self.max_rows.store(most, Relaxed);
        }
    }
}

impl<T: Divisible, U> Source<U> for Sizer<T, U> {
    fn pull(&self) -> Pull<U> {
        let rest = self.rests.lock().pop_first();
        let Morsel { mut span, content } = match rest {
            Some((_, (span, item))) => Morsel { span, content: Content::Item(item) },
            None => self.input.pull()?,
        };
        let content = content.and_then(|item| match item.rows() {
            0 => Content::Empty,
            _ => self.run(item, &mut span).into(),
        });
        Ok(Morsel { span, content })
    }
}
