//! Pairing up the rows of one range.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StructArray, UInt32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::take;
use cursorx_core::Result;
use cursorx_core::internal::{Row, concat_batches, new_batch, widest_row};

use super::Joining;
use crate::align::{Checked, Job, Slice};

const NO_ROW: u32 = u32::MAX;

/// Gives a range's joined rows in pieces, since many-to-many keys can make them far more than the range holds.
pub(super) struct Pairing {
    joining: Arc<Joining>,
    slices: Vec<Slice<Checked>>,
    /// Each input's rows.
    records: Arc<[RecordBatch]>,
    piece_rows: usize,
    /// Each input's next row.
    heads: Vec<usize>,
    /// How many rows of the next key have been given already.
    given: u128,
}

impl Pairing {
    pub fn new(joining: Arc<Joining>, slices: Vec<Slice<Checked>>) -> Result<Self> {
        let records = joining.members.iter().enumerate().map(|(input, members)| {
            let own = slices.iter().filter(|slice| slice.input == input);
            let parts: Vec<_> =
                own.map(|slice| slice.block.payload.rows.slice(slice.rows.start, slice.rows.len())).collect();
            concat_batches(members, &parts)
        });
        let records = records.collect::<Result<Arc<[_]>, _>>()?;
        // Any row may be repeated, so it is the widest that count.
        let columns = records.iter().flat_map(RecordBatch::columns);
        let row_bytes = 4 * records.len() + columns.map(|column| widest_row(column)).sum::<usize>();
        let piece_rows = (joining.piece_bytes / row_bytes).max(1);
        Ok(Self { heads: vec![0; records.len()], joining, slices, records, piece_rows, given: 0 })
    }

    /// For each input, the row that each output row takes from it.
    fn pair(&mut self) -> Vec<Vec<u32>> {
        let (slices, inputs) = (&self.slices, self.records.len());
        let (mut has_null, mut counts) = (vec![Vec::new(); inputs], vec![0; inputs]);
        for Slice { input, block, rows } in slices {
            if let Some(nulls) = &block.payload.key_nulls {
                has_null[*input].resize(counts[*input], false);
                has_null[*input].extend(rows.clone().map(|row| nulls.is_null(row)));
            }
            counts[*input] += rows.len();
        }
        let (has_nulls, most) = (has_null.iter().any(|nulls| !nulls.is_empty()), counts.iter().max().unwrap_or(&0));
        let mut walk = Walk {
            joining: &self.joining,
            has_null,
            heads: &mut self.heads,
            given: &mut self.given,
            room: self.piece_rows,
            rows: (0..inputs).map(|_| Vec::with_capacity(self.piece_rows.min(*most))).collect(),
        };
        // Short keys compare as machine words. Without nulls, all keys start with the same marker.
        match slices.first().and_then(|slice| slice.block.keys.width()) {
            Some(..=9) if !has_nulls => walk.through(&keys_of(slices, &counts, |key| key.word(1))),
            Some(..=16) => walk.through(&keys_of(slices, &counts, Row::double_word)),
            _ => walk.through(&keys_of(slices, &counts, |key| key)),
        }
        walk.rows
    }
}

/// Each input's keys, of which it has `counts`, in some `form`.
fn keys_of<'a, K>(slices: &'a [Slice<Checked>], counts: &[usize], form: impl Fn(Row<'a>) -> K) -> Vec<Vec<K>> {
    let mut keys: Vec<_> = counts.iter().map(|&count| Vec::with_capacity(count)).collect();
    slices.iter().for_each(|slice| slice.block.keys.map_into(slice.rows.clone(), &mut keys[slice.input], &form));
    keys
}

impl Iterator for Pairing {
    type Item = Job;

    fn next(&mut self) -> Option<Job> {
        let has_rows = self.heads.iter().zip(&*self.records).any(|(&head, rows)| head < rows.num_rows());
        let rows = has_rows.then(|| self.pair())?;
        let (joining, records) = (self.joining.clone(), self.records.clone());
        Some(Box::new(move || {
            let count = rows[0].len();
            new_batch(
                &joining.schema,
                records.iter().zip(rows).map(|(records, rows)| gather(records, rows)).collect::<Result<_>>()?,
                count,
            )
        }))
    }
}

struct Walk<'a> {
    joining: &'a Joining,
    has_null: Vec<Vec<bool>>,
    heads: &'a mut [usize],
    given: &'a mut u128,
    room: usize,
    rows: Vec<Vec<u32>>,
}

impl Walk<'_> {
    fn through<K: Ord + Copy>(&mut self, keys: &[Vec<K>]) {
        let mut runs = vec![0..0; keys.len()];
        while self.room > 0 {
            if let [left, right] = keys
                && *self.given == 0
                && self.has_null.iter().all(Vec::is_empty)
            {
                self.through_simple_matches(left, right);
            }
            let heads = keys.iter().zip(&*self.heads).enumerate();
            let Some((least, first)) = heads.filter_map(|(input, (keys, &head))| Some((*keys.get(head)?, input))).min()
            else {
                return;
            };
            // A null key matches nothing, so each of its rows stands alone.
            let is_null = self.has_null[first].get(self.heads[first]) == Some(&true);
            for (input, (run, keys)) in runs.iter_mut().zip(keys).enumerate() {
                let head = self.heads[input];
                let len = if is_null {
                    usize::from(input == first)
                } else {
                    keys[head..].iter().take_while(|&&key| key == least).count()
                };
                *run = head..head + len;
            }
            if !self.joining.keeps(first == 0, runs.iter().all(|run| !run.is_empty())) || self.give(&runs) {
                self.heads.iter_mut().zip(&runs).for_each(|(head, run)| *head = run.end);
            }
        }
    }

    /// The common case without a branch that depends on the keys: two inputs, until a key repeats on both sides.
    fn through_simple_matches<K: Ord + Copy>(&mut self, left: &[K], right: &[K]) {
        let (keeps_left, keeps_right) = (self.joining.keeps(true, false), self.joining.keeps(false, false));
        let ([l, r], [lefts, rights]) = (&mut *self.heads, &mut self.rows[..]) else { return };
        let start = lefts.len();
        let (mut at, mut on_left, mut on_right) = (start, *l, *r);
        let end = at + self.room.min(left.len() - on_left + right.len() - on_right);
        if end - at < 16 || left.get(on_left + 1) == left.get(on_left) && right.get(on_right + 1) == right.get(on_right)
        {
            return;
        }
        // Short stretches keep the cost of filling the vectors small where many-to-many keys are common.
        let end = end.min(at + 256);
        lefts.resize(end, 0);
        rights.resize(end, 0);
        while at < end && on_left + 1 < left.len() && on_right + 1 < right.len() {
            let (less, greater) = (left[on_left] < right[on_right], left[on_left] > right[on_right]);
            let (left_repeats, right_repeats) =
                (left[on_left + 1] == left[on_left], right[on_right + 1] == right[on_right]);
            let equal = !less & !greater;
            if equal & left_repeats & right_repeats {
                break;
            }
            lefts[at] = if greater { NO_ROW } else { on_left as u32 };
            rights[at] = if less { NO_ROW } else { on_right as u32 };
            at += usize::from(equal | (less & keeps_left) | (greater & keeps_right));
            on_left += usize::from(less | (equal & !right_repeats));
            on_right += usize::from(greater | (equal & !left_repeats));
        }
        self.room -= at - start;
        lefts.truncate(at);
        rights.truncate(at);
        (*l, *r) = (on_left, on_right);
    }

    /// Gives as many combinations of the `runs` as there is room for, the last input varying fastest. True if that was all.
    fn give(&mut self, runs: &[Range<usize>]) -> bool {
        let total = runs.iter().fold(1u128, |total, run| total.saturating_mul(run.len().max(1) as u128));
        let wanted = *self.given..total.min(*self.given + self.room as u128);
        let (count, mut stride) = ((wanted.end - wanted.start) as usize, total);
        for (rows, run) in self.rows.iter_mut().zip(runs) {
            if run.len() <= 1 {
                rows.resize(rows.len() + count, if run.is_empty() { NO_ROW } else { run.start as u32 });
                continue;
            }
            stride /= run.len() as u128;
            let (mut row, mut repeats) =
                (run.start + (wanted.start / stride % run.len() as u128) as usize, wanted.start % stride);
            rows.extend((0..count).map(|_| {
                let current = row as u32;
                repeats += 1;
                if repeats == stride {
                    (row, repeats) = (if row + 1 == run.end { run.start } else { row + 1 }, 0);
                }
                current
            }));
        }
        self.room -= count;
        *self.given = if wanted.end == total { 0 } else { wanted.end };
        wanted.end == total
    }
}

/// The records at `rows`; null for `NO_ROW`.
pub(super) fn gather(records: &RecordBatch, rows: Vec<u32>) -> Result<ArrayRef> {
    let (fields, count) = (records.schema_ref().fields().clone(), rows.len());
    if records.num_rows() == 0 || count == 0 {
        return Ok(new_null_array(&arrow::datatypes::DataType::Struct(fields), count));
    }
    let is_stretch =
        rows[0] != NO_ROW && rows.iter().zip(&rows[1..]).fold(true, |all, (a, b)| all & (a.wrapping_add(1) == *b));
    if is_stretch {
        return Ok(Arc::new(StructArray::from(records.slice(rows[0] as usize, count))));
    }
    let found =
        rows.contains(&NO_ROW).then(|| NullBuffer::new(BooleanBuffer::collect_bool(count, |at| rows[at] != NO_ROW)));
    let rows = UInt32Array::new(rows.into(), found);
    let members = records.columns().iter().map(|member| take(member, &rows, None)).collect::<Result<_, _>>()?;
    Ok(Arc::new(StructArray::try_new_with_length(fields, members, rows.nulls().cloned(), count)?))
}
