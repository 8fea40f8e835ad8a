//! Fetched bytes. They lie within the budget, and give way to any other use of it, since they can be fetched again.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use cursorx_core::Context;
use cursorx_core::internal::{Reservation, Share, Spillable};
use parking_lot::Mutex;

use super::Stores;
use super::network::Request;

/// A request of fewer bytes takes no less time.
pub(super) const MIN_FETCH: u64 = 128 << 10;

/// More bytes than this come sooner through several connections.
pub(super) const MAX_FETCH: u64 = 4 << 20;

/// At 30 ms a round trip, reading so far ahead allows two gigabytes a second.
pub(super) const MAX_AHEAD: u64 = 64 << 20;

/// Keeps the search among an object's fetches short.
const MAX_RECENT: usize = 512;

/// A range of an object that has been asked for. It is kept for as long as anyone holds it.
pub(super) struct Fetch {
    pub range: Range<u64>,
    pub request: Request<Bytes>,
    pub reservation: Reservation,
}

/// Holds the latest fetches of a job that no plan does.
pub(super) struct Recent {
    pub capacity: u64,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    fetches: VecDeque<Arc<Fetch>>,
    bytes: usize,
}

impl Recent {
    pub fn of(context: &Context) -> Arc<Self> {
        let create = || {
            let capacity = MAX_AHEAD.min(context.share(Share::Reading) as u64 / 2);
            let recent = Arc::new(Self { capacity, queue: Mutex::default() });
            context.register_spillable(Arc::downgrade(&recent) as _);
            recent
        };
        Stores::of(context).recent.get_or_init(create).clone()
    }

    /// Adds `fetch`, in place of the oldest if need be.
    pub fn keep(&self, fetch: Arc<Fetch>) {
        let Queue { fetches, bytes } = &mut *self.queue.lock();
        *bytes += fetch.reservation.bytes();
        fetches.push_back(fetch);
        while *bytes as u64 > self.capacity || fetches.len() > MAX_RECENT {
            *bytes -= fetches.pop_front().map_or(0, |oldest| oldest.reservation.bytes());
        }
    }
}

impl Spillable for Recent {
    fn held(&self) -> usize {
        self.queue.lock().bytes
    }

    fn spill(&self) -> cursorx_core::Result<()> {
        *self.queue.lock() = Queue::default();
        Ok(())
    }
}
