//! The aligner: cuts k ordered inputs at common keys into ranges that can be finished independently.
//!
//! To cut a range it looks `step` rows into each input, and takes the least key that it finds there as the bound. No
//! input has more than `step` rows below that bound, so a binary search in each ends the range. The step adapts until
//! ranges fit the cache. Where equal keys must stay together and one has too many rows for a range, that *hot* key is
//! given out slice by slice.
//!
//! A worker that wants a range and finds an input short of rows reads that input's next morsel itself, outside the
//! lock, so the inputs are read in parallel too.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use cursorx_core::Context;
use cursorx_core::internal::{Block, Content, Feed, NotYet, Numbering, Pull, Reservation, Share, Source, Stream};
use parking_lot::{Mutex, MutexGuard};

use super::inbox::Inbox;

/// A guess at a row's size, for the first step.
const USUAL_ROW_BYTES: usize = 64;

/// Up to this many inputs, each still has enough rows in a range of the usual size to pay for its binary search.
const INPUTS_PER_BATCH: usize = 128;

/// Some consecutive rows of one input.
pub(crate) struct Slice<P> {
    pub input: usize,
    pub block: Arc<Block<P>>,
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

struct Aligner<P> {
    context: Context,
    feeds: Vec<Feed<Block<P>>>,
    state: Mutex<State<P>>,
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
    numbering: Numbering,
    reservation: Reservation,
    previous_key: Option<Vec<u8>>,
    /// The hot key that is being given out, and the input that it has got to.
    hot: Option<(Vec<u8>, usize)>,
}

enum Next<P> {
    Cut(Cut<P>),
    End,
    /// More rows of this input are needed.
    Read(usize),
}

/// A range fits the second-level cache, unless there are so many inputs that each would give it only a few rows.
pub(crate) fn range_bytes(context: &Context, inputs: usize) -> usize {
    let affordable = context.share(Share::Morsels) / 8 / context.threads();
    (context.batch_bytes() * inputs / INPUTS_PER_BATCH).min(affordable).max(2 * context.batch_bytes())
}

/// The ranges of `inputs`, of which about `allowance` bytes are buffered. The `reservation` is held until they end.
pub(crate) fn aligned<P: Send + Sync + 'static>(
    context: &Context,
    inputs: Vec<Stream<Block<P>>>,
    ties: Ties,
    allowance: usize,
    reservation: Reservation,
) -> Stream<Cut<P>> {
    let range_bytes = range_bytes(context, inputs.len());
    let state = State {
        inputs: inputs.iter().map(|_| Inbox::new()).collect(),
        ties,
        step: range_bytes / USUAL_ROW_BYTES / inputs.len().max(1),
        range_bytes,
        allowance: allowance + range_bytes,
        short: (0..inputs.len()).rev().collect(),
        numbering: Numbering::default(),
        reservation,
        previous_key: None,
        hot: None,
    };
    let feeds = inputs.into_iter().map(Feed::new).collect();
    Stream::new(context, Aligner { context: context.clone(), feeds, state: state.into() })
}

impl<P: Send + Sync + 'static> Aligner<P> {
    fn read(&self, state: &mut MutexGuard<'_, State<P>>, input: usize) -> Result<(), NotYet> {
        let filled = MutexGuard::unlocked(state, || self.feeds[input].fill());
        state.inputs[input].receive(&self.feeds[input]);
        filled
    }

    /// Whether the input is short, with nothing on the way.
    fn is_neglected(&self, state: &State<P>, input: usize) -> bool {
        state.inputs[input].is_short(state.step) && self.feeds[input].outstanding() == 0
    }

    /// The input that this worker should read, given that the next range waits for `needed`.
    fn choose(&self, state: &State<P>, needed: usize) -> usize {
        let is_being_read = self.feeds[needed].outstanding() > 0;
        let other = is_being_read.then(|| (0..self.feeds.len()).find(|&input| self.is_neglected(state, input)));
        other.flatten().unwrap_or(needed)
    }
}

impl<P: Send + Sync + 'static> Source<Cut<P>> for Aligner<P> {
    fn pull(&self) -> Pull<Cut<P>> {
        let mut state = self.state.lock();
        while let Some(input) = state.short.pop() {
            if self.is_neglected(&state, input) && self.read(&mut state, input).is_err() {
                return Err(NotYet::Working);
            }
        }
        if state.numbering.has_ended() {
            return Err(NotYet::Waiting);
        }
        let content = match self.context.serially(|| state.advance()) {
            Next::Cut(cut) => Content::Item(cut),
            Next::End => {
                state.reservation.resize_if_free(0);
                Content::End
            }
            Next::Read(needed) => match state.inputs[needed].failure.clone() {
                Some(error) => Content::Failed(error),
                None => {
                    let input = self.choose(&state, needed);
                    return self.read(&mut state, input).and(Err(NotYet::Working));
                }
            },
        };
        Ok(state.numbering.next(content))
    }
}

impl<P: Send + Sync + 'static> State<P> {
    fn advance(&mut self) -> Next<P> {
        let mut has_shrunk = false;
        loop {
            if self.hot.is_some() {
                return self.advance_hot();
            } else if let Some(empty) = self.inputs.iter().position(|input| input.rows == 0 && !input.is_complete) {
                return Next::Read(empty);
            }
            // An input with fewer than a step's rows bounds the range by its last, since what follows is not known.
            let reaches =
                self.inputs.iter().enumerate().filter(|(_, input)| !input.is_complete || input.rows > self.step);
            let bound = reaches.map(|(at, input)| (input.key(self.step.min(input.rows - 1)), at)).min();
            let Some((key, binding)) = bound else {
                // All inputs end within the step, so what is left is the last range.
                let counts: Vec<_> = self.inputs.iter().map(|input| input.rows).collect();
                if counts.iter().all(|&count| count == 0) {
                    return Next::End;
                } else if self.should_shrink(&counts) {
                    continue;
                }
                return Next::Cut(self.cut(&counts, CutKind::Range));
            };
            let is_short = self.inputs[binding].rows <= self.step;
            if is_short && self.inputs.iter().map(|input| input.bytes).sum::<usize>() < self.allowance {
                return Next::Read(binding);
            }
            // Rows that equal the bound may go now only if no earlier input can have more of them.
            let count = |(at, input): (usize, &Inbox<P>)| match (self.ties, at.cmp(&binding)) {
                (Ties::Split, Ordering::Less) => input.count(self.step, |other| other <= key),
                (Ties::Split, Ordering::Equal) => input.rows.min(self.step + 1),
                _ => input.count(self.step, |other| other < key),
            };
            let counts: Vec<_> = self.inputs.iter().enumerate().map(count).collect();
            let key = key.bytes().to_vec();
            if counts.iter().all(|&count| count == 0) {
                // The bound is the very first key: it fills the whole step of one input.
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
                return Next::Cut(Cut { previous_key: self.previous_key.replace(key), ..cut });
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
            if input.rows == 0 && !input.is_complete {
                return Next::Read(*at);
            }
            let first_block = input.first_block_rows();
            counts[*at] = input.count(first_block, |other| other.bytes() == *key);
            if counts[*at] > 0 {
                return Next::Cut(self.cut(&counts, CutKind::HotSlice));
            }
            *at += 1;
        }
        self.hot = None;
        Next::Cut(self.cut(&counts, CutKind::HotEnd))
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
