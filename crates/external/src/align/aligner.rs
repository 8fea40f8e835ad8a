//! The aligner: cuts k ordered inputs at common keys into ranges that can be finished independently.
//!
//! It has no threads of its own. A worker that wants a range and finds an input short of rows reads
//! that input's next morsel itself, outside the lock, so the inputs are read in parallel too.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use cursorx_core::encoding::{Row, Rows};
use cursorx_core::engine::{Halt, Morsel, Source};
use cursorx_core::{Context, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};

/// What listing and ordering add to each row of a range.
const ROW_OVERHEAD: usize = 16;

/// Rows with their encoded keys.
#[derive(Clone)]
pub(crate) struct Keyed<P> {
    pub keys: Rows,
    pub payload: P,
    /// The memory that both take.
    pub bytes: usize,
}

/// One ordered input, which several workers may pull from at once.
pub(crate) trait Feed<P>: Send + Sync {
    fn pull(&self) -> Option<Morsel<Keyed<P>>>;
}

/// Some consecutive rows of one input.
pub(crate) struct Slice<P> {
    pub input: usize,
    pub block: Arc<Keyed<P>>,
    pub rows: Range<usize>,
}

/// One range of keys.
pub(crate) struct Cut<P> {
    /// By input, and in order within each.
    pub slices: Vec<Slice<P>>,
    pub kind: CutKind,
    /// The greatest key of the ranges before, under [`Ties::Split`].
    pub previous_key: Option<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CutKind {
    Range,
    /// One slice of a key that has too many rows for a range. Its slices come input by input.
    HotSlice,
    /// No slice: that key has ended.
    HotEnd,
}

/// Whether rows with equal keys may fall into different ranges.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ties {
    /// They may; those of an earlier input never come later.
    Split,
    Together,
}

pub(crate) struct Aligner<P> {
    feeds: Vec<Box<dyn Feed<P>>>,
    threads: usize,
    state: Mutex<State<P>>,
    delivered: Condvar,
}

struct State<P> {
    inputs: Vec<Inbox<P>>,
    ties: Ties,
    /// A range takes at most about this many rows from any input. It adapts so that ranges hold `range_bytes`.
    step: usize,
    range_bytes: usize,
    /// With more than this buffered, a small range is better than another read.
    allowance: usize,
    /// Inputs that the last cut left short. Reading them at once spares a search of all inputs for each block.
    short: Vec<usize>,
    /// The next range's number, until the last has been cut.
    next: Option<u64>,
    previous_key: Option<Vec<u8>>,
    /// The hot key that is being given out, and the input that it has got to.
    hot: Option<(Vec<u8>, usize)>,
}

/// What has come from one input and has not been cut yet.
struct Inbox<P> {
    blocks: VecDeque<Arc<Keyed<P>>>,
    /// The first row of the first block.
    start: usize,
    rows: usize,
    bytes: usize,
    /// Morsels that came before their turn, and errors, which wait until their rows are needed.
    early: BTreeMap<u64, Morsel<Keyed<P>>>,
    expected: u64,
    in_flight: usize,
    /// Every morsel has been claimed.
    exhausted: bool,
    /// Every morsel is in `blocks`.
    complete: bool,
}

enum Next<P> {
    Cut(Cut<P>, bool),
    /// More rows of this input are needed.
    Read(usize),
}

/// A range fits the second-level cache, unless there are so many inputs that each would give it only a few rows.
pub(crate) fn range_bytes(context: &Context, inputs: usize) -> usize {
    (context.batch_bytes() * inputs / 128).min(context.memory() / 32 / context.threads()).max(2 * context.batch_bytes())
}

impl<P> Aligner<P> {
    /// An aligner that buffers about `allowance` bytes of its inputs.
    pub fn new(context: &Context, feeds: Vec<Box<dyn Feed<P>>>, ties: Ties, allowance: usize) -> Self {
        let inbox = |_| Inbox {
            blocks: VecDeque::new(),
            start: 0,
            rows: 0,
            bytes: 0,
            early: BTreeMap::new(),
            expected: 0,
            in_flight: 0,
            exhausted: false,
            complete: false,
        };
        let (inputs, range_bytes) = (feeds.iter().map(inbox).collect(), range_bytes(context, feeds.len()));
        let step = range_bytes / 64 / feeds.len().max(1);
        let state = State {
            inputs,
            ties,
            step,
            range_bytes,
            allowance: allowance + range_bytes,
            short: (0..feeds.len()).rev().collect(),
            next: Some(0),
            previous_key: None,
            hot: None,
        };
        Self { feeds, threads: context.threads(), state: state.into(), delivered: Condvar::new() }
    }

    fn read(&self, state: &mut MutexGuard<'_, State<P>>, input: usize) {
        state.inputs[input].in_flight += 1;
        let morsel = MutexGuard::unlocked(state, || self.feeds[input].pull());
        state.inputs[input].receive(morsel);
        self.delivered.notify_all();
    }

    /// The input that this worker should read, given that the next range waits for `needed`.
    fn choose(&self, state: &State<P>, needed: usize) -> Option<usize> {
        let outstanding = |at: usize| state.inputs[at].in_flight + state.inputs[at].early.len();
        let is_short = |&at: &usize| state.inputs[at].is_short(state.step);
        let needed_takes =
            |most: usize| (!state.inputs[needed].exhausted && outstanding(needed) < most).then_some(needed);
        needed_takes(1).or_else(|| (0..self.feeds.len()).find(is_short)).or_else(|| needed_takes(self.threads + 1))
    }
}

impl<P: Send + Sync> Source<Cut<P>> for Aligner<P> {
    fn pull(&self, halt: &Halt) -> Option<Morsel<Cut<P>>> {
        let mut state = self.state.lock();
        while !halt.is_set() {
            let number = state.next?;
            if let Some(input) = state.short.pop() {
                if state.inputs[input].is_short(state.step) {
                    self.read(&mut state, input);
                }
                continue;
            }
            let needed = match state.advance() {
                Next::Cut(cut, last) => {
                    state.next = (!last).then_some(number + 1);
                    return Some(Morsel { number, last, rows: Ok(cut) });
                }
                Next::Read(needed) => needed,
            };
            if let Err(error) = state.inputs[needed].check() {
                state.next = None;
                return Some(Morsel { number, last: true, rows: Err(error) });
            }
            match self.choose(&state, needed) {
                Some(input) => self.read(&mut state, input),
                None => drop(self.delivered.wait_for(&mut state, Duration::from_millis(5))),
            }
        }
        None
    }
}

impl<P> State<P> {
    fn advance(&mut self) -> Next<P> {
        let mut has_shrunk = false;
        loop {
            if self.hot.is_some() {
                return self.advance_hot();
            } else if let Some(empty) = self.inputs.iter().position(|input| input.rows == 0 && !input.complete) {
                return Next::Read(empty);
            }
            // The range ends at the least key that any input has `step` rows in, or at the end of its buffer.
            let reaches = self.inputs.iter().enumerate().filter(|(_, input)| !input.complete || input.rows > self.step);
            let bound = reaches.map(|(at, input)| (input.key(self.step.min(input.rows - 1)), at)).min();
            let Some((key, binding)) = bound else {
                let counts: Vec<_> = self.inputs.iter().map(|input| input.rows).collect();
                if self.should_shrink(&counts) {
                    continue;
                }
                return Next::Cut(self.cut(&counts, CutKind::Range), true);
            };
            let is_short = self.inputs[binding].rows <= self.step;
            if is_short && self.inputs.iter().map(|input| input.bytes).sum::<usize>() < self.allowance {
                return Next::Read(binding);
            }
            let count = |(at, input): (usize, &Inbox<P>)| match (self.ties, at.cmp(&binding)) {
                (Ties::Split, std::cmp::Ordering::Less) => input.count(self.step, |other| other <= key),
                (Ties::Split, std::cmp::Ordering::Equal) => input.rows.min(self.step + 1),
                _ => input.count(self.step, |other| other < key),
            };
            let (counts, key): (Vec<_>, _) =
                (self.inputs.iter().enumerate().map(count).collect(), key.bytes().to_vec());
            if counts.iter().all(|&count| count == 0) {
                match (self.inputs[binding].bytes_of(self.step + 1) >= self.range_bytes, is_short) {
                    (true, _) => self.hot = Some((key, 0)),
                    (_, true) => return Next::Read(binding),
                    (_, false) => self.step = 2 * self.step + 1,
                }
            } else if self.should_shrink(&counts) {
                has_shrunk = true;
            } else {
                if !has_shrunk && !is_short && self.bytes_of(&counts) < self.range_bytes * 3 / 4 {
                    self.step += self.step / 2 + 1;
                }
                let cut = self.cut(&counts, CutKind::Range);
                return Next::Cut(Cut { previous_key: self.previous_key.replace(key), ..cut }, false);
            }
        }
    }

    fn bytes_of(&self, counts: &[usize]) -> usize {
        self.inputs.iter().zip(counts).map(|(input, &count)| input.bytes_of(count)).sum()
    }

    /// Shortens the step if `counts` make too large a range, and tells whether to cut again with the new one.
    fn should_shrink(&mut self, counts: &[usize]) -> bool {
        let is_large = self.step > 0 && self.bytes_of(counts) > 2 * self.range_bytes;
        if is_large {
            self.step /= 2;
        }
        // Keys that stay together might not fit a shorter step, and would lengthen it again.
        is_large && self.ties == Ties::Split
    }

    fn advance_hot(&mut self) -> Next<P> {
        let mut counts = vec![0; self.inputs.len()];
        while let Some((key, at)) = self.hot.as_mut().filter(|(_, at)| *at < counts.len()) {
            let input = &self.inputs[*at];
            if input.rows == 0 && !input.complete {
                return Next::Read(*at);
            }
            let first_block = input.blocks.front().map_or(0, |block| block.keys.len() - input.start);
            counts[*at] = input.count(first_block, |other| other.bytes() == *key);
            if counts[*at] > 0 {
                return Next::Cut(self.cut(&counts, CutKind::HotSlice), false);
            }
            *at += 1;
        }
        self.hot = None;
        Next::Cut(self.cut(&counts, CutKind::HotEnd), false)
    }

    fn cut(&mut self, counts: &[usize], kind: CutKind) -> Cut<P> {
        let mut slices = Vec::new();
        for (at, (input, &count)) in self.inputs.iter_mut().zip(counts).enumerate() {
            slices.extend(input.parts(count).map(|(block, rows)| Slice { input: at, block: block.clone(), rows }));
            input.discard(count);
            self.short.extend((count > 0 && input.is_short(self.step)).then_some(at));
        }
        Cut { slices, kind, previous_key: self.previous_key.clone() }
    }
}

impl<P> Inbox<P> {
    fn receive(&mut self, morsel: Option<Morsel<Keyed<P>>>) {
        self.in_flight -= 1;
        self.exhausted |= morsel.as_ref().is_none_or(|morsel| morsel.last || morsel.rows.is_err());
        self.early.extend(morsel.map(|morsel| (morsel.number, morsel)));
        while !self.complete
            && let Some(next) =
                self.early.first_entry().filter(|next| *next.key() == self.expected && next.get().rows.is_ok())
            && let Morsel { last, rows: Ok(block), .. } = next.remove()
        {
            (self.expected, self.complete) = (self.expected + 1, last);
            if !block.keys.is_empty() {
                (self.rows, self.bytes) = (self.rows + block.keys.len(), self.bytes + block.bytes);
                self.blocks.push_back(Arc::new(block));
            }
        }
    }

    /// Whether it has less than a step's rows, room for another block, and none on the way.
    fn is_short(&self, step: usize) -> bool {
        self.rows <= step && self.blocks.len() < 2 && !self.exhausted && self.in_flight == 0 && self.early.is_empty()
    }

    /// Fails if the next morsel did.
    fn check(&self) -> Result<()> {
        self.early
            .get(&self.expected)
            .and_then(|morsel| morsel.rows.as_ref().err())
            .map_or(Ok(()), |error| Err(error.clone()))
    }

    /// The first `count` rows, block by block.
    fn parts(&self, mut count: usize) -> impl Iterator<Item = (&Arc<Keyed<P>>, Range<usize>)> {
        let mut start = self.start;
        self.blocks.iter().map_while(move |block| {
            let rows = std::mem::take(&mut start)..block.keys.len();
            let rows = rows.start..rows.start + rows.len().min(count);
            count -= rows.len();
            (!rows.is_empty()).then_some((block, rows))
        })
    }

    fn key(&self, index: usize) -> Row<'_> {
        let (block, rows) = self.parts(index + 1).last().expect("the row is buffered");
        block.keys.row(rows.end - 1)
    }

    /// How many of the first `most` rows have keys that are `before` some point.
    fn count(&self, most: usize, before: impl Fn(Row<'_>) -> bool) -> usize {
        self.parts(most).map(|(block, rows)| block.keys.partition_point(rows.clone(), &before) - rows.start).sum()
    }

    fn bytes_of(&self, count: usize) -> usize {
        self.parts(count).map(|(block, rows)| rows.len() * (block.bytes / block.keys.len() + ROW_OVERHEAD)).sum()
    }

    fn discard(&mut self, count: usize) {
        (self.start, self.rows) = (self.start + count, self.rows - count);
        while let Some(used) = self.blocks.pop_front_if(|block| block.keys.len() <= self.start) {
            (self.start, self.bytes) = (self.start - used.keys.len(), self.bytes - used.bytes);
        }
    }
}
