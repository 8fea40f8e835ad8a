//! Reading a stream in order, a little at a time.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use parking_lot::Mutex;

use super::{Halt, Morsel, Reservation, Source, Stream, Taps, batch_bytes, on_workers};
use crate::Result;

/// Enough morsels for each worker that starting it costs about a hundredth of its work.
const MAX_BURST_PER_THREAD: usize = 24;

/// Hands over a stream's batches in order.
///
/// When it runs out, all threads read ahead for one burst and then stop, so no thread outlives a
/// call. Bursts start at one morsel and double, within the memory that is free.
pub struct Reader {
    stream: Stream,
    ready: VecDeque<Result<RecordBatch>>,
    burst: usize,
    /// How many morsels have been pulled.
    pulled: u64,
    ended: bool,
    reservation: Reservation,
}

impl Reader {
    /// A reader at the start of `stream`.
    pub fn new(stream: Stream) -> Self {
        let reservation = stream.context().reservation();
        Self { stream, ready: VecDeque::new(), burst: 1, pulled: 0, ended: false, reservation }
    }

    /// The next batch that has rows, or `None` from the end on. After an error it has ended.
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        self.is_at_end(true);
        self.ready.pop_front().transpose()
    }

    /// Makes `batch` the next one, unless it is empty.
    pub fn put_back(&mut self, batch: RecordBatch) {
        if batch.num_rows() > 0 {
            self.ready.push_front(Ok(batch));
        }
    }

    /// Whether no rows are left. Unless it may `look` ahead, it may not know yet.
    pub(crate) fn is_at_end(&mut self, look: bool) -> bool {
        while look && self.ready.is_empty() && !self.ended {
            self.read_ahead();
        }
        self.ready.is_empty() && self.ended
    }

    pub(crate) fn taps(&self) -> &Taps {
        self.stream.taps()
    }

    fn read_ahead(&mut self) {
        let context = self.stream.context();
        let morsel_bytes = 2 * context.batch_bytes();
        let room = (context.available_memory() / 8).max(self.reservation.bytes());
        let mut burst = self.burst.min(room / morsel_bytes).max(1);
        if !self.reservation.try_resize(burst * morsel_bytes).unwrap_or(false) {
            burst = 1;
        }
        self.burst = (2 * burst).min(MAX_BURST_PER_THREAD * context.threads());

        let (claimed, bytes, morsels) = (AtomicUsize::new(0), AtomicUsize::new(0), Mutex::new(Vec::new()));
        on_workers(self.stream.workers().min(burst), || {
            while claimed.fetch_add(1, Relaxed) < burst
                && bytes.load(Relaxed) < burst * morsel_bytes
                && let Some(morsel) = self.stream.pull()
            {
                bytes.fetch_add(morsel.rows.as_ref().map_or(0, batch_bytes), Relaxed);
                morsels.lock().push(morsel);
            }
        });
        let mut morsels = morsels.into_inner();
        morsels.sort_unstable_by_key(|morsel| morsel.number);
        self.pulled += morsels.len() as u64;
        self.ended = morsels.is_empty();
        for Morsel { last, rows, .. } in morsels {
            self.ended = last || rows.is_err();
            if !rows.as_ref().is_ok_and(|batch| batch.num_rows() == 0) {
                self.ready.push_back(rows);
            }
            if self.ended {
                break;
            }
        }
    }

    /// A stream of the rows that have not been handed over.
    pub fn into_stream(self) -> Stream {
        let Self { stream, mut ready, pulled, ended, reservation, .. } = self;
        let (context, schema, taps) = (stream.context().clone(), stream.schema().clone(), stream.taps().clone());
        if ended {
            ready.push_back(Ok(RecordBatch::new_empty(schema.clone())));
        }
        let held = ready.len() as u64;
        let rest = Remainder { ready: ready.into(), held, stream, pulled, ended, _reservation: reservation };
        Stream::new(&context, schema, rest).with_taps(taps)
    }
}

/// What a reader holds and then the rest of its stream, numbered afresh.
struct Remainder {
    ready: Mutex<VecDeque<Result<RecordBatch>>>,
    held: u64,
    stream: Stream,
    pulled: u64,
    ended: bool,
    _reservation: Reservation,
}

impl Source for Remainder {
    fn pull(&self, _: &Halt) -> Option<Morsel> {
        let mut ready = self.ready.lock();
        let number = self.held - ready.len() as u64;
        if let Some(rows) = ready.pop_front() {
            return Some(Morsel { number, last: self.ended && ready.is_empty(), rows });
        }
        drop(ready);
        let morsel = if self.ended { None } else { self.stream.pull() }?;
        Some(Morsel { number: morsel.number - self.pulled + self.held, ..morsel })
    }
}
