//! The conditions that a scan applies, and the order in which it pays to apply them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use arrow::array::{ArrayRef, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use cursorx_core::Result;
use cursorx_core::internal::{Condition, RuntimeFilter, new_batch, schema_of};
use cursorx_expr::{Bound, Expr};

use super::column::Column;
use super::dictionary::Dictionary;
use super::gather::Flags;
use super::group::Group;
use super::values::Keys;
use super::{MAX_ROWS, Scanner};

/// A filter that may be left out is worth its while if it drops more than this part of the rows.
const WORTHWHILE: f32 = 0.25;

/// What testing a row costs beside decoding its bytes, counted in such bytes.
const TEST_COST: f32 = 2.0;

pub(super) struct Filter {
    /// The places of the columns that it reads.
    pub columns: Vec<usize>,
    test: Test,
    /// Filters change places only within a tier. One that can fail has a tier to itself, so that whether it does fail
    /// does not depend on what has been measured.
    tier: usize,
    /// The part of the rows that have lately passed, as the bits of a float.
    pass_rate: AtomicU32,
    backoff: Backoff,
}

enum Test {
    /// A conjunct of the user's. An error in one of its constants counts only once a row gets to it.
    Exact(Result<Bound>, SchemaRef),
    Runtime(RuntimeFilter),
}

/// A filter as it stands for some rows.
#[derive(Clone)]
pub(super) struct Stage {
    /// Among the scan's filters.
    pub place: usize,
    condition: Option<Arc<dyn Condition>>,
}

/// Which entries of a dictionary pass a filter.
pub(super) struct Verdicts {
    /// One for each entry, and then one for null.
    passes: Flags,
}

impl Filter {
    /// The user's `conditions`, each with the places of the `columns` that it reads.
    pub fn exact<'a>(conditions: impl Iterator<Item = (&'a Expr, Vec<usize>)>, columns: &[Column]) -> Vec<Self> {
        let mut tier = 0;
        let filter = |(condition, places): (&Expr, Vec<usize>)| {
            let schema = schema_of(places.iter().map(|&place| columns[place].field.clone()));
            let bound = condition.bind(&schema).map_err(Into::into);
            let own_tier = usize::from(bound.as_ref().map_or(true, Bound::can_fail));
            tier += 2 * own_tier;
            Self::new(places, Test::Exact(bound, schema), tier - own_tier)
        };
        conditions.map(filter).collect()
    }

    pub fn runtime(filter: RuntimeFilter, place: usize) -> Self {
        Self::new(vec![place], Test::Runtime(filter), 0)
    }

    fn new(columns: Vec<usize>, test: Test, tier: usize) -> Self {
        Self { columns, test, tier, pass_rate: 0.5f32.to_bits().into(), backoff: Backoff::default() }
    }

    /// What it demands as of now, if it is a runtime filter.
    pub fn bounds(&self) -> Option<Expr> {
        if let Test::Runtime(filter) = &self.test { filter.bounds() } else { None }
    }

    /// Notes that `passed` of so many `rows` did.
    pub fn record(&self, passed: usize, rows: usize) {
        let rate = passed as f32 / rows as f32;
        self.pass_rate.store((0.75 * self.pass_rate() + 0.25 * rate).to_bits(), Relaxed);
        self.backoff.record(1.0 - rate > WORTHWHILE);
    }

    fn pass_rate(&self) -> f32 {
        f32::from_bits(self.pass_rate.load(Relaxed))
    }

    /// What it costs in `group` for each row that it drops.
    fn rank(&self, group: &Group) -> f32 {
        let leaves = self.columns.iter().flat_map(|&place| group.scanner.columns[place].leaves.clone());
        let bytes: f32 = leaves.map(|leaf| group.metadata().column(leaf).uncompressed_size() as f32).sum();
        (TEST_COST + bytes / group.rows as f32) / (1.001 - self.pass_rate())
    }
}

/// The filters to apply to the next rows of `group`, in their best order.
pub(super) fn stages(group: &Group) -> Vec<Stage> {
    let filters = &group.scanner.filters;
    let stage = |(place, filter): (usize, &Filter)| {
        let condition = match &filter.test {
            Test::Exact(..) => None,
            Test::Runtime(runtime) => Some(runtime.condition().filter(|_| filter.backoff.is_due())?),
        };
        Some((filter.tier, filter.rank(group), Stage { place, condition }))
    };
    let mut ranked: Vec<_> = filters.iter().enumerate().filter_map(stage).collect();
    ranked.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    ranked.into_iter().map(|(_, _, stage)| stage).collect()
}

impl Stage {
    /// Which of so many `rows` pass, given the filter's `columns`. It fails if it would take more than `max_bytes`.
    pub fn test(
        &self,
        scanner: &Scanner,
        columns: Vec<ArrayRef>,
        rows: usize,
        max_bytes: usize,
    ) -> Result<BooleanBuffer> {
        match (&scanner.filters[self.place].test, &self.condition) {
            (Test::Exact(bound, schema), _) => {
                let bound = bound.as_ref().map_err(Clone::clone)?;
                Ok(bound.test_within(&new_batch(schema, columns, rows)?, max_bytes)?)
            }
            (_, Some(condition)) => condition.test(&columns[0]),
            (_, None) => Ok(BooleanBuffer::new_set(rows)),
        }
    }

    /// Tests each entry of the `dictionary` of the filter's only column. `None` if that fails, since the error may
    /// come from an entry that no wanted row uses.
    pub fn verdicts(&self, scanner: &Scanner, dictionary: &Dictionary) -> Option<Verdicts> {
        let column = &scanner.columns[scanner.filters[self.place].columns[0]];
        let mut passes = Vec::with_capacity(dictionary.len() + 1);
        let mut test = |entries: ArrayRef| {
            let rows = entries.len();
            let max_bytes = scanner.file.context().max_batch_bytes();
            passes.extend(&self.test(scanner, vec![entries], rows, max_bytes).ok()?);
            Some(())
        };
        for start in (0..dictionary.len()).step_by(MAX_ROWS) {
            let entries = dictionary.entries(start..dictionary.len().min(start + MAX_ROWS)).ok()?;
            test(scanner.convert(column, &entries).ok()?)?;
        }
        test(new_null_array(column.field.data_type(), 1))?;
        Some(Verdicts { passes: Flags::new(passes) })
    }
}

impl Verdicts {
    /// The verdict on all rows, if it is the same for every entry, and for null too if there `may_be_nulls`.
    pub fn unanimous(&self, may_be_nulls: bool) -> Option<bool> {
        let verdicts = self.passes.as_slice();
        let verdicts = &verdicts[..verdicts.len() - usize::from(!may_be_nulls)];
        verdicts.first().copied().filter(|first| verdicts.iter().all(|verdict| verdict == first))
    }

    pub fn test(&self, Keys { keys, nulls, .. }: &Keys) -> BooleanBuffer {
        let passes = self.passes.look_up(keys);
        match nulls {
            None => passes,
            Some(nulls) if self.passes.as_slice().last() == Some(&true) => &passes | &!nulls.inner(),
            Some(nulls) => &passes & nulls.inner(),
        }
    }
}

/// Stops work that is optional once it has proved useless a few times, but for a probe now and then.
#[derive(Default)]
pub(super) struct Backoff {
    misses: AtomicUsize,
    chances: AtomicUsize,
}

impl Backoff {
    const PATIENCE: usize = 4;
    const PROBE_EVERY: usize = 16;

    pub fn is_due(&self) -> bool {
        self.misses.load(Relaxed) < Self::PATIENCE
            || self.chances.fetch_add(1, Relaxed).is_multiple_of(Self::PROBE_EVERY)
    }

    pub fn record(&self, was_useful: bool) {
        self.misses.store(if was_useful { 0 } else { self.misses.load(Relaxed) + 1 }, Relaxed);
    }
}
