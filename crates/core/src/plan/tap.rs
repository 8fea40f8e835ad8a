//! The points at which channels branch off a plan.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use cursorx_expr::Needs;

use super::{Opened, Plan};
use crate::error::Result;
use crate::stream::{Items, Ordered, Stream, items};

/// A channel, as plans see it: an ordinary plan whose source is pushed.
pub trait Branch: Send + Sync {
    /// Its verbs so far, on top of [`source.pushed()`](Plan::pushed).
    fn plan(&self, source: &Plan) -> Result<Plan>;

    /// What is wanted of that plan's rows.
    fn needs(&self) -> Needs;

    /// Whether the rows that it has been given can be taken back.
    fn is_restartable(&self) -> bool;

    /// Gets ready for one source's rows. `open` opens its plan on a stream of those that will be pushed.
    fn open(self: Arc<Self>, open: &mut dyn FnMut(Stream) -> Result<Opened>) -> Result<Arc<dyn Tap>>;
}

/// One source's way into a running channel.
pub trait Tap: Send + Sync {
    /// Queues a batch. It is called in row order.
    fn push(&self, batch: &RecordBatch) -> Result<()>;

    /// Takes what is queued through the channel. It is called after each push, on several threads at once.
    fn work(&self) -> Result<()>;

    /// Says that no more rows will come and that nothing failed.
    fn commit(&self) -> Result<()>;
}

/// The taps of one run of a plan. They are committed only once no error or restart can take their rows back.
#[derive(Default)]
pub(crate) struct Taps(Vec<OpenTap>);

struct OpenTap {
    tap: Arc<dyn Tap>,
    has_seen_all: Arc<AtomicBool>,
    /// Whether it lies beneath an operator that reads all its rows before giving any.
    is_drained: bool,
}

/// The rows of `stream`, which `tap` sees as they go by. It is added to `taps`.
pub(crate) fn tapped(stream: Stream, tap: Arc<dyn Tap>, taps: &mut Taps) -> Stream {
    struct Pushing(Arc<dyn Tap>, Arc<AtomicBool>);
    impl Ordered<RecordBatch> for Pushing {
        type Output = RecordBatch;

        fn push(&mut self, batch: RecordBatch) -> Result<Items<RecordBatch>> {
            self.0.push(&batch).map(|()| items([batch]))
        }

        fn finish(&mut self) -> Result<Items<RecordBatch>> {
            self.1.store(true, Relaxed);
            Ok(items(None))
        }
    }
    let has_seen_all = Arc::new(AtomicBool::new(false));
    taps.0.push(OpenTap { tap: tap.clone(), has_seen_all: has_seen_all.clone(), is_drained: false });
    stream.ordered(Pushing(tap.clone(), has_seen_all)).map_items(move |batch| tap.work().map(|()| batch))
}

impl Taps {
    /// Takes over the taps of an input, which may be one that `is_drained`.
    pub fn adopt(&mut self, other: Taps, is_drained: bool) {
        self.0.extend(other.0.into_iter().map(|tap| OpenTap { is_drained: tap.is_drained | is_drained, ..tap }));
    }

    /// Whether some tap sees its rows only as the plan's own are read.
    pub fn are_flowing(&self) -> bool {
        self.0.iter().any(|tap| !tap.is_drained)
    }

    /// Commits those that have seen all their rows: at the stream's end any, and before it the drained ones, so that
    /// whether a channel has its result does not depend on how far a reader happens to have looked.
    pub fn commit(&mut self, is_at_end: bool) -> Result<()> {
        let is_due = |tap: &mut OpenTap| (is_at_end || tap.is_drained) && tap.has_seen_all.load(Relaxed);
        self.0.extract_if(.., is_due).try_for_each(|open| open.tap.commit())
    }
}
