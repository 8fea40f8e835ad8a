//! An object as a source of bytes.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use cursorx_core::internal::{ByteSource, Lease, Prefetch, Share};
use parking_lot::Mutex;

use super::cache::{MAX_FETCH, MIN_FETCH};
use super::object::Object;
use super::prefetch::Plans;

/// Workers read their parts of a file out of turn, so a read this near the end of a run still belongs to it.
const DISORDER: u64 = 8 << 20;

/// More than is read of a file to learn its fields.
const SHORTEST_RUN: u64 = 256 << 10;

/// The requests among which the bytes ahead of a run are divided.
const RUN_REQUESTS: u64 = 16;

pub(super) struct Reader {
    object: Arc<Object>,
    plans: Arc<Plans>,
    run: Mutex<Run>,
}

/// Reads that follow one another, as those of text do.
#[derive(Default)]
struct Run {
    bytes: u64,
    /// How far they have come, and how far ahead of them the object has been fetched.
    end: u64,
    fetched_end: u64,
    lease: Option<Lease>,
}

impl Reader {
    pub fn new(object: Arc<Object>) -> Self {
        let plans = Arc::<Plans>::default();
        object.context.register_spillable(Arc::downgrade(&plans) as _);
        Self { object, plans, run: Mutex::default() }
    }

    /// Notes a read of `range` that was not planned. The longer the run that it belongs to, the more is fetched ahead.
    fn follow_run(&self, range: &Range<u64>) {
        let object = &self.object;
        let mut run = self.run.lock();
        if range.start.abs_diff(run.end) > DISORDER {
            *run = Run::default();
        }
        run.bytes += range.end - range.start;
        run.end = run.end.max(range.end);
        run.fetched_end = run.fetched_end.max(range.start);
        if run.bytes < SHORTEST_RUN || run.fetched_end == object.size() {
            run.lease = None;
            return;
        }
        // Together, all runs stay within half of what the cache holds.
        let share = run.lease.get_or_insert_with(|| object.context.lease(Share::Reading)).bytes() as u64 / 4;
        let distance = (8 * run.bytes).min(share).min(object.recent.capacity / 2);
        let step = (distance / RUN_REQUESTS).clamp(MIN_FETCH, MAX_FETCH);
        while run.fetched_end < object.size().min(run.end + distance) {
            let next = run.fetched_end..object.size().min(run.fetched_end + step);
            run.fetched_end = match object.fetched(&(next.start..next.start + 1)) {
                Some(fetch) => fetch.range.end,
                None => {
                    let Some(fetch) = object.fetch_ahead(next.clone()) else { return };
                    object.recent.keep(fetch);
                    next.end
                }
            };
        }
    }
}

impl ByteSource for Reader {
    fn size(&self) -> io::Result<u64> {
        Ok(self.object.size())
    }

    fn read_at(&self, mut buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let object = &self.object;
        let mut range = offset..offset.saturating_add(buffer.len() as u64);
        if range.end > object.size() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        } else if let Some(copy) = &object.copy {
            return copy.read_at(buffer, offset).map_err(io::Error::other);
        }
        object.note_opening(offset);
        if !self.plans.advance(object, &range) {
            self.follow_run(&range);
        }
        while !range.is_empty() {
            let held = object.fetched(&(range.start..range.start + 1));
            let fetch = held.map_or_else(|| object.fetch_now(range.clone()), Ok)?;
            let bytes = fetch.request.wait(&object.context)?;
            let bytes = &bytes[(range.start - fetch.range.start) as usize..];
            let (now, later) = buffer.split_at_mut(bytes.len().min(buffer.len()));
            now.copy_from_slice(&bytes[..now.len()]);
            range.start += now.len() as u64;
            buffer = later;
        }
        Ok(())
    }

    fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Vec<u8>>> {
        let _plan = (ranges.len() > 1).then(|| self.plans.add(&self.object, ranges.iter().cloned()));
        let read = |range: &Range<u64>| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            self.read_at(&mut bytes, range.start).map(|()| bytes)
        };
        ranges.iter().map(read).collect()
    }

    fn is_remote(&self) -> bool {
        self.object.copy.is_none()
    }

    fn prefetch(&self, ranges: &mut dyn Iterator<Item = Range<u64>>) -> Option<Prefetch> {
        // Finding the ranges may take reads, so it is not done under the lock of the plans.
        let ranges: Vec<_> = ranges.collect();
        self.is_remote().then(|| self.plans.add(&self.object, ranges.into_iter()) as Prefetch)
    }
}
