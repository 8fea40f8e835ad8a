//! Fetching the ranges that a scan has said it will read.
//!
//! A scan announces each group of ranges, such as the needed columns of a row group, and holds the [`Plan`] until it is
//! done with them. The earliest plans are fetched, as far as a window allows. That starts small and grows with what is
//! read, so that the first few rows cost little.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Weak};

use cursorx_core::internal::{Lease, Share, Spillable};
use parking_lot::Mutex;

use super::cache::{Fetch, MAX_AHEAD, MAX_FETCH};
use super::network::REQUESTS;
use super::object::Object;

/// Ranges with no more than this between them are fetched as one.
const MAX_GAP: u64 = 16 << 10;

const FIRST_WINDOW: u64 = 16 << 20;

/// Enough to keep every connection busy.
const PLANS_AHEAD: usize = 4 * REQUESTS;

/// The plans for one object.
#[derive(Default)]
pub(super) struct Plans(Mutex<State>);

#[derive(Default)]
struct State {
    /// In the order in which they will be read.
    plans: VecDeque<Weak<Plan>>,
    lease: Weak<Lease>,
    bytes_read: u64,
}

pub(super) struct Plan {
    ranges: Vec<Range<u64>>,
    /// For the first few of them.
    fetches: Mutex<Vec<Arc<Fetch>>>,
    _lease: Arc<Lease>,
}

impl Plans {
    /// Adds a plan, and fetches what is due.
    pub fn add(&self, object: &Object, ranges: impl Iterator<Item = Range<u64>>) -> Arc<Plan> {
        let mut state = self.0.lock();
        let lease = state.lease.upgrade().unwrap_or_else(|| object.context.lease(Share::Reading).into());
        state.lease = Arc::downgrade(&lease);
        let ranges = coalesced(ranges.map(|range| range.start..range.end.min(object.size())).collect());
        let plan = Arc::new(Plan { ranges, fetches: Mutex::default(), _lease: lease });
        state.plans.push_back(Arc::downgrade(&plan));
        if state.plans.len() <= PLANS_AHEAD {
            state.fill_window(object);
        }
        plan
    }

    /// Notes a read of `range`, and fetches what is due. Tells whether the read was planned.
    pub fn advance(&self, object: &Object, range: &Range<u64>) -> bool {
        let mut state = self.0.lock();
        while state.plans.pop_front_if(|plan| plan.strong_count() == 0).is_some() {}
        let Some(current) = state.live().find(|plan| plan.ranges.iter().any(|own| own.contains(&range.start))) else {
            return false;
        };
        // It is needed now, so only the budget limits it.
        current.fetch(object, u64::MAX);
        state.fill_window(object);
        state.bytes_read += range.end - range.start;
        true
    }

    fn live(&self) -> Vec<Arc<Plan>> {
        self.0.lock().live().collect()
    }
}

impl State {
    fn live(&self) -> impl Iterator<Item = Arc<Plan>> {
        self.plans.iter().filter_map(Weak::upgrade)
    }

    fn fill_window(&self, object: &Object) {
        let share = self.lease.upgrade().map_or(0, |lease| lease.bytes() as u64);
        let window = (FIRST_WINDOW + 2 * self.bytes_read).min(MAX_AHEAD).min(share);
        self.live().take(PLANS_AHEAD).try_fold(window, |room, plan| plan.fetch(object, room));
    }
}

impl Plan {
    /// Sees to it that as many of its ranges as fit in `room` are fetched. If all do, tells what room is left.
    fn fetch(&self, object: &Object, mut room: u64) -> Option<u64> {
        let mut fetches = self.fetches.lock();
        for (at, range) in self.ranges.iter().enumerate() {
            room = room.checked_sub(range.end - range.start)?;
            if at == fetches.len() {
                fetches.push(object.fetched(range).or_else(|| object.fetch_ahead(range.clone()))?);
            }
        }
        Some(room)
    }
}

impl Spillable for Plans {
    fn held(&self) -> usize {
        let held = |plan: &Arc<Plan>| plan.fetches.lock().iter().map(|fetch| fetch.reservation.bytes()).sum::<usize>();
        self.live().iter().map(held).sum()
    }

    fn spill(&self) -> cursorx_core::Result<()> {
        self.live().iter().for_each(|plan| plan.fetches.lock().clear());
        Ok(())
    }
}

/// The requests for `ranges`: near ones joined, and long ones cut.
fn coalesced(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let is_near = next.start <= last.end + MAX_GAP;
        if is_near {
            last.end = last.end.max(next.end);
        }
        is_near
    });
    let cut = |range: Range<u64>| {
        range.clone().step_by(MAX_FETCH as usize).map(move |start| start..range.end.min(start + MAX_FETCH))
    };
    ranges.into_iter().flat_map(cut).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_ranges_are_joined_and_long_ones_cut() {
        const FAR: u64 = 1 << 30;
        let ranges = vec![FAR..FAR + MAX_FETCH + 1, 100 + MAX_GAP..200 + MAX_GAP, 0..100, 20..30, FAR / 2..FAR / 2];
        assert_eq!(coalesced(ranges), [0..200 + MAX_GAP, FAR..FAR + MAX_FETCH, FAR + MAX_FETCH..FAR + MAX_FETCH + 1]);
    }
}
