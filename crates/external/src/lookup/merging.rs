//! Looking ordered rows up in an ordered dimension, in one pass over both.
//!
//! Each batch of rows is paired with the few batches of the dimension that its keys reach over. Only that pairing is
//! serial, and it looks at no more than the batches' last keys. Both inputs are read, and the matches found, in parallel.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use cursorx_core::Result;
use cursorx_core::engine::{Divisible, Stream};
use cursorx_core::internal::{
    BoundJoin, BoundKeys, Content, Feed, KeyedBatch, Keys, NotYet, Numbering, Pull, Source, any_null, concat_batches,
    matches, project,
};
use parking_lot::Mutex;

/// If one batch's keys reach over more of the dimension's batches than this, it is cut.
const WINDOW_BATCHES: usize = 4;

/// Integer keys are matched through a table while their range is at most so many times their number. That has no
/// branches to mispredict, as a walk has.
const TABLE_SPARSENESS: u64 = 16;

const NO_ROW: u32 = u32::MAX;

/// The rows of `probe` with their matches in `build`. If that `must_be_read`, it is so even after the rows have ended.
pub(super) fn merge_join(
    join: BoundJoin,
    probe: Stream<KeyedBatch>,
    build: Stream<KeyedBatch>,
    must_be_read: bool,
) -> Stream {
    let (context, join) = (probe.context().clone(), Arc::new(join));
    let pairer = Pairer {
        probe: Feed::new(probe),
        build: Feed::new(build),
        keys: join.probe_keys.clone(),
        must_be_read,
        state: Mutex::default(),
    };
    let shared = join.clone();
    Stream::new(&context, pairer)
        .map_items(move |pair| pair.find_matches(&shared))
        .map_batches(move |found, task| join.attach.apply(&found.batch, &found.dimension, found.rows.clone(), task))
}

struct Pairer {
    probe: Feed<KeyedBatch>,
    build: Feed<KeyedBatch>,
    /// Either side's, since both encode alike.
    keys: BoundKeys,
    must_be_read: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The batch of rows that is due, and its first row that has not been paired.
    probe: Option<(Arc<KeyedBatch>, usize)>,
    /// The dimension's batches from the first that may hold that row's key.
    window: VecDeque<Arc<KeyedBatch>>,
    has_probe_ended: bool,
    has_build_ended: bool,
    numbering: Numbering,
}

/// Some rows, and all of the dimension that they may match.
struct Pair {
    probe: Arc<KeyedBatch>,
    rows: Range<usize>,
    window: Vec<Arc<KeyedBatch>>,
}

enum Next {
    Is(Content<Pair>),
    NeedsProbe,
    NeedsBuild,
}

impl Source<Pair> for Pairer {
    fn pull(&self) -> Pull<Pair> {
        let next = || {
            let state = &mut *self.state.lock();
            if state.numbering.has_ended() {
                return Err([None, None]);
            }
            match self
                .probe
                .context()
                .serially(|| self.advance(state))
                .unwrap_or_else(|error| Next::Is(Content::Failed(error)))
            {
                Next::Is(content) => Ok(state.numbering.next(content)),
                Next::NeedsProbe => Err([Some(&self.probe), Some(&self.build)]),
                Next::NeedsBuild => Err([Some(&self.build), Some(&self.probe)]),
            }
        };
        next().or_else(|feeds| {
            feeds.into_iter().flatten().find(|feed| feed.fill() != Err(NotYet::Waiting)).ok_or(NotYet::Waiting)?;
            next().or(Err(NotYet::Working))
        })
    }
}

impl Pairer {
    fn advance(&self, state: &mut State) -> Result<Next> {
        loop {
            if state.probe.is_none() && !state.has_probe_ended {
                match self.probe.pop() {
                    None => return Ok(Next::NeedsProbe),
                    Some(Content::Item(batch)) => state.probe = Some((Arc::new(batch), 0)),
                    Some(Content::Failed(error)) => return Err(error),
                    Some(Content::End | Content::Empty) => state.has_probe_ended = true,
                }
            }
            match state.probe.clone() {
                Some((probe, start)) => {
                    if let Some(pair) = self.pair(state, probe, start)? {
                        return Ok(Next::Is(Content::Item(pair)));
                    }
                }
                None if state.has_build_ended || !self.must_be_read => return Ok(Next::Is(Content::End)),
                None => state.window.clear(),
            }
            match self.build.pop() {
                None => return Ok(Next::NeedsBuild),
                Some(Content::Item(batch)) => state.window.push_back(Arc::new(batch)),
                Some(Content::Failed(error)) => return Err(error),
                Some(Content::End | Content::Empty) => state.has_build_ended = true,
            }
        }
    }

    /// The rows of `probe` from `start` that the window decides, unless it should be longer first.
    fn pair(&self, state: &mut State, probe: Arc<KeyedBatch>, start: usize) -> Result<Option<Pair>> {
        let reach = |build: &KeyedBatch| rows_up_to_last(&probe.keys, &build.keys, &self.keys);
        while let Some(first) = state.window.front()
            && reach(first)? <= start
        {
            state.window.pop_front();
        }
        let all = probe.keys.len();
        let end =
            if state.has_build_ended { all } else { state.window.back().map_or(Ok(start), |last| reach(last))? };
        if end < all && state.window.len() < WINDOW_BATCHES {
            return Ok(None);
        }
        state.probe = (end < all).then(|| (probe.clone(), end));
        Ok(Some(Pair { probe, rows: start..end, window: state.window.iter().cloned().collect() }))
    }
}

/// How many of the `probe` keys are at most the last of `build`.
fn rows_up_to_last(probe: &Keys, build: &Keys, bound: &BoundKeys) -> Result<usize> {
    if let Some((probe, build)) = probe.integers().zip(build.integers()) {
        return Ok(probe.partition_point(|key| *key <= build[build.len() - 1]));
    }
    let (_, last) = build.ends(bound)?;
    Ok(probe.encoded(bound)?.partition_point(0..probe.len(), |key| key.bytes() <= &last[..]))
}

/// Some rows and, for each, its row in a part of the dimension.
struct Matched {
    batch: RecordBatch,
    dimension: RecordBatch,
    rows: UInt32Array,
}

impl Pair {
    fn find_matches(self, join: &BoundJoin) -> Result<Matched> {
        let Self { probe, rows, window } = self;
        let mut found = vec![NO_ROW; rows.len()];
        let (mut parts, mut offset) = (Vec::new(), 0);
        // Only keys that are still unmatched are looked for, so the first of several equal rows wins.
        let mut done = 0;
        for build in &window {
            let end = rows_up_to_last(&probe.keys, &build.keys, &join.probe_keys)?.clamp(rows.start + done, rows.end);
            let (keys, found) = (rows.start + done..end, &mut found[done..end - rows.start]);
            done = end - rows.start;
            let used = match probe.keys.integers().zip(build.keys.integers()) {
                _ if keys.is_empty() => continue,
                Some((probe, build)) => match_integers(&probe[keys], build, found, offset),
                None => {
                    let (probe, build) = (probe.keys.encoded(&join.probe_keys)?, build.keys.encoded(&join.build_keys)?);
                    let mut listed = Vec::new();
                    probe.list_into(keys, &mut listed);
                    let build = build.list();
                    let used = reached(&listed, &build);
                    walk(&listed, &build[used.clone()], found, offset);
                    used
                }
            };
            offset += used.len() as u32;
            parts.push(project(&build.batch, &join.matched)?.slice(used.start, used.len()));
        }
        let key_nulls = any_null(probe.keys.columns()).map(|nulls| nulls.slice(rows.start, rows.len()));
        let dimension = concat_batches(&join.matched, &parts)?;
        Ok(Matched { batch: probe.batch.cut(rows), dimension, rows: matches(found, key_nulls) })
    }
}

/// The rows of `build` from the first of the `probe` keys to the last.
fn reached<K: Ord>(probe: &[K], build: &[K]) -> Range<usize> {
    build.partition_point(|key| *key < probe[0])..build.partition_point(|key| *key <= probe[probe.len() - 1])
}

/// Sets `found` to each key's first row in `build`, plus `offset`.
fn walk<K: Ord>(probe: &[K], build: &[K], found: &mut [u32], offset: u32) {
    let mut at = 0;
    for (key, found) in probe.iter().zip(found) {
        at += build[at..].iter().take_while(|other| *other < key).count();
        if build.get(at) == Some(key) {
            *found = offset + at as u32;
        }
    }
}

/// As [`walk`], in the rows of `build` that are [`reached`], which it gives.
fn match_integers(probe: &[i64], build: &[i64], found: &mut [u32], offset: u32) -> Range<usize> {
    let used = reached(probe, build);
    let (build, least) = (&build[used.clone()], probe[0]);
    let spread = probe[probe.len() - 1].abs_diff(least);
    if spread / TABLE_SPARSENESS > (probe.len() + build.len()) as u64 {
        walk(probe, build, found, offset);
        return used;
    }
    let mut table = vec![NO_ROW; spread as usize + 1];
    build.iter().enumerate().rev().for_each(|(row, key)| table[key.wrapping_sub(least) as usize] = offset + row as u32);
    found.iter_mut().zip(probe).for_each(|(found, key)| *found = table[key.wrapping_sub(least) as usize]);
    used
}

impl Divisible for Matched {
    fn rows(&self) -> usize {
        self.batch.num_rows()
    }

    fn bytes(&self) -> usize {
        self.batch.bytes()
    }

    fn cut(&self, rows: Range<usize>) -> Self {
        Self {
            batch: self.batch.cut(rows.clone()),
            dimension: self.dimension.clone(),
            rows: self.rows.slice(rows.start, rows.len()),
        }
    }
}
