//! From ranges that keep equal keys together to batches, of which one range may make any number.

use std::sync::Arc;

use arrow::array::RecordBatch;
use cursorx_core::engine::{Items, Stream, items};
use cursorx_core::internal::{Spool, schema_of};
use cursorx_core::{Context, Result};
use cursorx_expr::types;

use super::{Checked, Cut, CutKind, Slice};

/// The work of making one batch.
pub(crate) type Job = Box<dyn FnOnce() -> Result<RecordBatch> + Send>;

/// What a join or a set operation makes of its inputs' rows.
pub(crate) trait Ranges: Send + Sync + 'static {
    /// The output for a range that holds every row of its keys. It is called in parallel.
    fn range(self: Arc<Self>, slices: Vec<Slice<Checked>>) -> Result<Items<Job>>;

    /// The output for one key whose rows were spooled.
    fn hot_key(self: Arc<Self>, key: HotKey) -> Items<Job>;
}

/// All the rows of one key.
#[derive(Default)]
pub(crate) struct HotKey {
    /// The inputs that have any, in order.
    pub inputs: Vec<HotRows>,
    pub has_null: bool,
}

pub(crate) struct HotRows {
    pub input: usize,
    pub count: usize,
    pub rows: Spool,
}

/// What `ranges` makes of `cuts`.
pub(crate) fn by_whole_keys(cuts: Stream<Cut<Checked>>, ranges: impl Ranges) -> Stream {
    enum Prepared {
        Jobs(Items<Job>),
        Hot(Cut<Checked>),
    }
    let (context, ranges) = (cuts.context().clone(), Arc::new(ranges));
    let prepared = cuts.map_items({
        let ranges = ranges.clone();
        move |cut| match cut.kind {
            CutKind::Range => ranges.clone().range(cut.slices).map(Prepared::Jobs),
            CutKind::HotSlice | CutKind::HotEnd => Ok(Prepared::Hot(cut)),
        }
    });
    let mut hot = HotKey::default();
    let jobs = prepared.ordered(move |prepared| match prepared {
        Prepared::Jobs(jobs) => Ok(jobs),
        Prepared::Hot(cut) if cut.kind == CutKind::HotEnd => Ok(ranges.clone().hot_key(std::mem::take(&mut hot))),
        Prepared::Hot(cut) => cut.slices.iter().try_for_each(|slice| hot.add(&context, slice)).map(|()| items(None)),
    });
    jobs.map_items(|job| job())
}

impl HotKey {
    fn add(&mut self, context: &Context, Slice { input, block, rows }: &Slice<Checked>) -> Result<()> {
        let batch = block.payload.rows.slice(rows.start, rows.len());
        if self.inputs.last().is_none_or(|last| last.input != *input) {
            let fields = batch.schema_ref().fields().iter();
            let plain =
                fields.map(|field| Arc::new(field.as_ref().clone().with_data_type(types::logical(field.data_type()))));
            self.inputs.push(HotRows {
                input: *input,
                count: 0,
                rows: Spool::new(context, &schema_of(plain), context.batch_bytes())?,
            });
        }
        self.has_null = block.payload.key_nulls.as_ref().is_some_and(|nulls| nulls.is_null(rows.start));
        let own = self.inputs.last_mut().expect("it was just added");
        own.count += rows.len();
        own.rows.append(&batch)
    }
}
