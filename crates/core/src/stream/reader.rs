//! Reading a stream in order, a little at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;

use super::Stream;
use super::driver::drive;
use super::feed::Feed;
use super::morsel::Content;
use crate::batch::batch_bytes;
use crate::context::budget::Reservation;
use crate::context::shares::{Lease, Share};
use crate::error::Result;

/// Enough morsels for each worker that starting it costs about a hundredth of its work.
const MAX_BURST_PER_THREAD: usize = 24;

/// Hands over a stream's batches in order.
///
/// When it runs out, all threads read ahead for one burst and then stop, so no thread outlives a call. Bursts start at
/// one batch and double, within its part of [`Share::Reading`].
pub struct Reader {
    feed: Arc<Feed<RecordBatch>>,
    workers: usize,
    ready: VecDeque<RecordBatch>,
    /// How the stream ends after the batches that are ready, once that is known.
    end: Option<Result<()>>,
    burst: usize,
    lease: Lease,
    reservation: Reservation,
}

impl Reader {
    /// A reader at the start of `stream`.
    pub fn new(stream: Stream) -> Self {
        let context = stream.context().clone();
        Self {
            workers: stream.workers(),
            feed: Arc::new(Feed::new(stream)),
            ready: VecDeque::new(),
            end: None,
            burst: 1,
            lease: context.lease(Share::Reading),
            reservation: context.reservation(),
        }
    }

    /// The next batch that has rows, or `None` from the end on. An error is given again by every later call.
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        self.is_at_end(true);
        match self.ready.pop_front() {
            Some(batch) => {
                self.reservation.shrink(batch_bytes(&batch));
                Ok(Some(batch))
            }
            None => self.end.clone().unwrap_or(Ok(())).map(|()| None),
        }
    }

    /// Makes `batch` the next one, unless it is empty.
    pub fn put_back(&mut self, batch: RecordBatch) {
        if batch.num_rows() > 0 {
            self.reservation.resize_if_free(self.reservation.bytes() + batch_bytes(&batch));
            self.ready.push_front(batch);
        }
    }

    /// Whether no rows are left, nor any error. Unless it may `look` ahead, it may not know yet.
    pub(crate) fn is_at_end(&mut self, look: bool) -> bool {
        if look && self.ready.is_empty() && self.end.is_none() {
            let context = self.feed.context();
            let (batches, bytes) = (self.burst, self.lease.bytes().min(context.free_memory() / 2));
            self.burst = (2 * batches).min(MAX_BURST_PER_THREAD * context.threads());
            self.read_ahead(batches, bytes);
        }
        self.ready.is_empty() && matches!(self.end, Some(Ok(())))
    }

    /// Reads about `bytes` ahead, and tells whether that was all the rows.
    pub(crate) fn look_ahead(&mut self, bytes: usize) -> Result<bool> {
        self.read_ahead(usize::MAX, bytes);
        self.end.clone().map_or(Ok(false), |end| end.map(|()| true))
    }

    /// Reads at least one batch, and at most about so many `batches` and `bytes`.
    fn read_ahead(&mut self, batches: usize, bytes: usize) {
        // The first batch of a stream often takes one pull, and a second worker might block on a slow producer.
        let is_first_here = batches == 1 && self.feed.fill().is_ok();
        let mut held = 0;
        let mut take = |batch: RecordBatch| {
            if batch.num_rows() > 0 {
                held += batch_bytes(&batch);
                self.ready.push_back(batch);
            }
            Ok(self.ready.is_empty() || self.ready.len() < batches && held < bytes)
        };
        let outcome = match is_first_here.then(|| self.feed.pop()).flatten() {
            Some(Content::Item(batch)) if batch.num_rows() > 0 => take(batch).map(|_| false),
            Some(Content::End) => Ok(true),
            Some(Content::Failed(error)) => Err(error),
            _ => drive(&self.feed, self.workers, &mut take),
        };
        self.end = outcome.map(|has_ended| has_ended.then_some(())).transpose();
        self.reservation.resize_if_free(held);
    }

    /// A stream of the rows that have not been handed over.
    pub fn into_stream(self) -> Stream {
        let Self { feed, ready, end, mut reservation, .. } = self;
        let ready = ready.into_iter().inspect(move |batch| reservation.shrink(batch_bytes(batch))).map(Ok);
        match end {
            Some(end) => Stream::from_iter(feed.context(), ready.chain(end.err().map(Err))),
            None => Stream::resume(Box::new(ready), feed),
        }
    }
}
