//! From ranges that keep equal keys together to morsels, of which one range may make any number.

use arrow::datatypes::SchemaRef;
use cursorx_core::engine::{Dealer, Halt, Morsel, Pieces, Source, Ticket, Turnstile};
use cursorx_core::{Context, Result};

use super::{Aligner, Checked, Cut, CutKind, Slice};
use crate::spill::Spooler;

/// What a join or a set operation makes of its inputs' rows.
pub(crate) trait Ranges: Send + Sync {
    /// The output for a range that holds every row of its keys. It is called in parallel.
    fn range(&self, slices: Vec<Slice<Checked>>) -> Result<Pieces>;

    /// The output for one key whose rows were spooled.
    fn hot_key(&self, key: HotKey) -> Result<Pieces>;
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
    pub rows: Spooler,
}

pub(crate) struct Spread<R> {
    context: Context,
    aligner: Aligner<Checked>,
    aligner_halt: Halt,
    ranges: R,
    hot: Turnstile<HotKey>,
    dealer: Dealer,
}

impl<R: Ranges> Spread<R> {
    pub fn new(context: &Context, schema: SchemaRef, aligner: Aligner<Checked>, ranges: R) -> Self {
        Self {
            context: context.clone(),
            aligner,
            aligner_halt: Halt::default(),
            ranges,
            hot: Turnstile::default(),
            dealer: Dealer::new(schema),
        }
    }

    fn add(&self, Morsel { number, last, rows }: Morsel<Cut<Checked>>) -> Result<()> {
        enum Prepared {
            Pieces(Pieces),
            Hot(Cut<Checked>),
        }
        let prepared = rows.and_then(|cut| match cut.kind {
            CutKind::Range => self.ranges.range(cut.slices).map(Prepared::Pieces),
            CutKind::HotSlice | CutKind::HotEnd => Ok(Prepared::Hot(cut)),
        });
        self.hot.pass(&Ticket { number, last, halt: &self.aligner_halt }, |hot| {
            let pieces = prepared.and_then(|prepared| match prepared {
                Prepared::Pieces(pieces) => Ok(pieces),
                Prepared::Hot(cut) if cut.kind == CutKind::HotEnd => self.ranges.hot_key(std::mem::take(hot)),
                Prepared::Hot(cut) => cut
                    .slices
                    .iter()
                    .try_for_each(|slice| self.spool(hot, slice))
                    .map(|()| Box::new(std::iter::empty()) as Pieces),
            });
            self.dealer.add(pieces.inspect_err(|_| self.aligner_halt.at(number)), last);
            Ok(())
        })
    }

    fn spool(&self, hot: &mut HotKey, Slice { input, block, rows }: &Slice<Checked>) -> Result<()> {
        self.context.check_cancelled()?;
        if hot.inputs.last().is_none_or(|last| last.input != *input) {
            let spooler = Spooler::new(&self.context, block.payload.rows.schema_ref(), self.context.batch_bytes())?;
            hot.inputs.push(HotRows { input: *input, count: 0, rows: spooler });
        }
        hot.has_null = block.payload.key_nulls.as_ref().is_some_and(|nulls| nulls.is_null(rows.start));
        let own = hot.inputs.last_mut().expect("it was just added");
        own.count += rows.len();
        own.rows.append(&block.payload.rows.slice(rows.start, rows.len()))
    }
}

impl<R: Ranges> Source for Spread<R> {
    fn pull(&self, halt: &Halt) -> Option<Morsel> {
        let _guard = self.aligner_halt.on_panic();
        // Adding fails only after an earlier error, which the dealer has already.
        self.dealer.pull(halt, || self.aligner.pull(&self.aligner_halt).is_some_and(|range| self.add(range).is_ok()))
    }
}
