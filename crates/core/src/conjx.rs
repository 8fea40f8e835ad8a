//! Cursors one after another.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use cursorx_expr::Needs;
use parking_lot::Mutex;

use crate::engine::{
    Alike, Demand, Dialect, Halt, Morsel, Origin, Plan, Shape, Source, Stream, Taps, Ticket, Turnstile, same_context,
};
use crate::{Cursor, Result};

/// The rows of each cursor in turn. Fields are matched by name and widened to common types; differing sets of fields are an error.
///
/// ```
/// # use cursorx_core::*;
/// # let job = Context::builder().build()?;
/// let january = Table::from_rows(&job, ["Day", "Sales"], [[31, 10]])?;
/// let february = Table::from_rows(&job, ["Sales", "Day"], [[20, 1]])?;
/// assert_eq!(conjx([january.cursor(), february.cursor()])?.collect()?.to_string(), "Day\tSales\n31\t10\n1\t20");
/// # Ok::<(), Error>(())
/// ```
pub fn conjx(cursors: impl IntoIterator<Item = Cursor>) -> Result<Cursor> {
    let inputs = Alike::new(cursors)?;
    Cursor::new(&same_context(&inputs.0)?, Conjx(inputs))
}

struct Conjx(Alike);

impl Origin for Conjx {
    fn name(&self) -> String {
        self.0.names()
    }

    fn describe(&self) -> String {
        "conjx".into()
    }

    fn shape(&self) -> Result<Shape> {
        Ok(Shape::unordered(self.0.fields()?))
    }

    fn open(&self, demand: &Demand) -> Result<Stream> {
        let (schema, taps, count) = (demand.schema(&*self.0.fields()?), Taps::default(), self.0.0.len());
        let open = |index| {
            let stream = self.0.open(index, &self.demand_on(index, demand), &schema)?;
            taps.adopt(stream.taps());
            Ok(Arc::new(Part { index: index as u64, stream, turn: Turnstile::default() }))
        };
        let unclaimed = (0..count).map(open).collect::<Result<VecDeque<_>>>()?.into();
        let source = InTurn {
            unclaimed,
            count: count as u64,
            gate: Turnstile::default(),
            gate_halt: Halt::default(),
            next: 0.into(),
        };
        Ok(Stream::new(&same_context(&self.0.0)?, schema, source).with_taps(taps))
    }

    fn line_width(&self, dialect: &Dialect) -> Option<usize> {
        self.0.line_width(dialect)
    }

    fn inputs(&self) -> &[Plan] {
        &self.0.0
    }

    fn inputs_mut(&mut self) -> &mut [Plan] {
        &mut self.0.0
    }

    /// A filter was checked against the common types, so it is no use to an input with narrower ones.
    fn demand_on(&self, index: usize, demand: &Demand) -> Demand {
        let same_types = |plan: &Plan| plan.shape().fields == self.0.0[index].shape().fields;
        if demand.filters.is_empty() || self.0.0.iter().all(same_types) {
            demand.clone()
        } else {
            demand.of(demand.needs.clone())
        }
    }

    fn settle(&mut self, _: &Needs) -> Result<bool> {
        self.0.widen()
    }

    fn read_as_text(&mut self, field: &str) -> bool {
        self.0.0.iter_mut().fold(false, |any, plan| plan.read_as_text(field).unwrap_or(false) | any)
    }
}

struct Part {
    index: u64,
    stream: Stream,
    turn: Turnstile<()>,
}

/// Workers move on to the next input while others finish the one before, so many small files are read in parallel.
struct InTurn {
    unclaimed: Mutex<VecDeque<Arc<Part>>>,
    count: u64,
    /// Passed twice for each input: by its first morsel and by its last.
    gate: Turnstile<()>,
    gate_halt: Halt,
    next: AtomicU64,
}

impl Source for InTurn {
    fn pull(&self, _: &Halt) -> Option<Morsel> {
        let _guard = self.gate_halt.on_panic();
        while !self.gate_halt.is_set() {
            let part = self.unclaimed.lock().front()?.clone();
            let Some(morsel) = part.stream.pull() else {
                self.unclaimed.lock().pop_front_if(|front| front.index == part.index);
                continue;
            };
            let gate = |number| self.gate.pass(&Ticket { number, last: false, halt: &self.gate_halt }, |()| Ok(()));
            let numbered = part.turn.pass(&part.stream.ticket(&morsel), |()| {
                if morsel.number == 0 {
                    gate(2 * part.index).inspect_err(|_| part.stream.ticket(&morsel).halt.at(0))?;
                }
                let number = self.next.fetch_add(1, Relaxed);
                if morsel.rows.is_err() {
                    self.gate_halt.at(2 * part.index);
                } else if morsel.last {
                    gate(2 * part.index + 1)?;
                }
                Ok(number)
            });
            if let Ok(number) = numbered {
                return Some(Morsel { number, last: morsel.last && part.index + 1 == self.count, rows: morsel.rows });
            }
        }
        None
    }
}
