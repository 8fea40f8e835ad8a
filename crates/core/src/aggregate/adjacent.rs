//! Aggregating runs of adjacent rows, which may reach across morsels.

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat, take};
use cursorx_expr::{Bound, Expr, Needs, types};

use super::{Aggregation, Grouping, Groups};
use crate::engine::{
    Demand, Input, Operator, Purpose, Reservation, RunStarts, Shape, Stage, Ticket, Turnstile, Verb, column_bytes,
};
use crate::verbs::needs_of;
use crate::{Context, Result};

const PURPOSE: Purpose =
    Purpose { what: "one group's aggregates", advice: "keep fewer rows in top, or use sortx and limit" };

/// Runs this long on average are filled in one at a time, and shorter ones a row at a time without a branch.
const LONG_RUN: usize = 32;

/// One morsel's rows divided into runs. The first row always opens one, which may continue the morsel before.
pub struct Runs {
    ids: Vec<u32>,
    /// The first row of each.
    pub firsts: Vec<u32>,
}

impl Runs {
    /// From whether each row starts a run.
    pub fn new(starts: &BooleanBuffer) -> Self {
        if starts.count_set_bits() * LONG_RUN <= starts.len() {
            let later = starts.set_indices_u32().filter(|&row| row > 0);
            let (firsts, mut ids): (Vec<u32>, _) =
                ((!starts.is_empty()).then_some(0).into_iter().chain(later).collect(), vec![0; starts.len()]);
            let ends = firsts.iter().skip(1).map(|&next| next as usize).chain([starts.len()]);
            firsts.iter().zip(ends).zip(0..).for_each(|((&first, end), id)| ids[first as usize..end].fill(id));
            return Self { ids, firsts };
        }
        let (mut ids, mut firsts, mut count) = (vec![0; starts.len()], vec![0; starts.len() + 1], 0);
        for (row, (id, starts)) in ids.iter_mut().zip(starts).enumerate() {
            firsts[count] = row as u32;
            count += usize::from(starts | (row == 0));
            *id = count as u32 - 1;
        }
        firsts.truncate(count);
        Self { ids, firsts }
    }

    /// The runs as groups.
    pub fn groups(&self) -> Groups<'_> {
        Groups { ids: &self.ids, count: self.firsts.len() }
    }
}

/// The keys and states of some runs.
#[derive(Clone)]
pub struct Partial {
    /// A column for each key.
    pub keys: Vec<ArrayRef>,
    /// A column for each reducer.
    pub states: Vec<ArrayRef>,
    /// How many runs there are.
    pub runs: usize,
}

impl Partial {
    fn slice(&self, start: usize, runs: usize) -> Self {
        let slice = |columns: &[ArrayRef]| columns.iter().map(|column| column.slice(start, runs)).collect();
        Self { keys: slice(&self.keys), states: slice(&self.states), runs }
    }

    fn followed_by(&self, next: &Self) -> Result<Self> {
        let join = |ours: &[ArrayRef], theirs: &[ArrayRef]| {
            ours.iter()
                .zip(theirs)
                .map(|(ours, theirs)| concat(&[ours as &dyn Array, theirs]))
                .collect::<Result<Vec<_>, _>>()
        };
        Ok(Self {
            keys: join(&self.keys, &next.keys)?,
            states: join(&self.states, &next.states)?,
            runs: self.runs + next.runs,
        })
    }
}

/// Holds back each morsel's last run until it is known to be complete.
pub struct RunCloser {
    open: Turnstile<(Option<Partial>, Reservation)>,
    /// Whether no rows still make one group, as when there are no keys.
    is_total: bool,
}

impl RunCloser {
    /// A closer at the start of a stream.
    pub fn new(context: &Context, is_total: bool) -> Self {
        Self { open: Turnstile::new((None, context.reservation())), is_total }
    }

    /// The result for the runs that are complete once `partial` has come, whose first run `continues` the open one or not.
    pub fn close(
        &self,
        aggregation: &Aggregation,
        partial: Partial,
        continues: bool,
        ticket: &Ticket<'_>,
    ) -> Result<RecordBatch> {
        let (before, rest) = self.open.pass(ticket, |(open, reservation)| {
            let (mut before, mut rest) = (open.take(), partial);
            if let Some(before) = before.as_mut().filter(|_| continues && rest.runs > 0) {
                *before = merged(aggregation, before, &rest.slice(0, 1))?;
                rest = rest.slice(1, rest.runs - 1);
            }
            if !ticket.last {
                *open = if rest.runs == 0 { before.take() } else { Some(rest.slice(rest.runs - 1, 1)) };
                rest = rest.slice(0, rest.runs.saturating_sub(1));
                let held = open.iter().flat_map(|open| &open.states).map(|state| column_bytes(state)).sum::<usize>();
                reservation.resize(3 * held, PURPOSE)?;
            }
            Ok((before, rest))
        })?;
        let complete = match before {
            Some(before) => before.followed_by(&rest)?,
            None if self.is_total && ticket.last && rest.runs == 0 => {
                let states = aggregation.reducers().iter_mut().map(|reducer| reducer.take(1)).collect::<Result<_>>()?;
                Partial { keys: Vec::new(), states, runs: 1 }
            }
            None => rest,
        };
        aggregation.finish(&complete.keys, &complete.states, complete.runs)
    }
}

/// Two parts of one run, as one.
fn merged(aggregation: &Aggregation, earlier: &Partial, later: &Partial) -> Result<Partial> {
    let states = aggregation.reducers().into_iter().enumerate().map(|(at, mut reducer)| {
        [earlier, later].iter().try_for_each(|part| reducer.merge(Groups { ids: &[0], count: 1 }, &part.states[at]))?;
        reducer.take(1)
    });
    Ok(Partial { keys: earlier.keys.clone(), states: states.collect::<Result<_>>()?, runs: 1 })
}

/// The verb that gives one row for each run. It takes no holistic aggregate.
pub struct Adjacent {
    /// The keys and aggregates.
    pub grouping: Grouping,
    /// If given, a run starts where this is true, and not where the keys change.
    pub starts_when: Option<Expr>,
}

enum Starts {
    Changes(RunStarts),
    When(Bound),
}

impl Adjacent {
    fn starts(&self, input: &Shape, columns: &arrow::datatypes::Schema) -> Result<Starts> {
        Ok(match &self.starts_when {
            Some(condition) => Starts::When(condition.resolve(&input.fields)?.bind(columns)?),
            None => Starts::Changes(RunStarts::new(
                self.grouping.resolved_keys(input)?.into_iter().map(|(_, key)| key),
                columns,
            )?),
        })
    }

    fn needs(&self, input: &Shape, wanted: &Needs) -> Needs {
        let mut needs = self.grouping.needs(input, wanted);
        needs.merge(&needs_of(&self.starts_when, &input.fields));
        needs
    }
}

impl Verb for Adjacent {
    fn describe(&self) -> String {
        match &self.starts_when {
            Some(condition) => format!("group@i({condition}{})", self.grouping.describe()),
            None => format!("group({})", self.grouping.describe()),
        }
    }

    fn shape(&self, input: &Shape) -> Result<Shape> {
        self.starts(input, &input.fields)?;
        self.grouping.shape(input)
    }

    fn reads(&self, input: &Shape) -> Needs {
        self.needs(input, &Needs::All)
    }

    fn demand(&self, input: &Shape, wanted: &Demand) -> Demand {
        wanted.of(self.needs(input, &wanted.needs))
    }

    fn open(&self, input: &Input<'_>, wanted: &Demand) -> Result<Operator> {
        let aggregation = Aggregation::bind(&self.grouping, input.shape, &input.schema, &wanted.needs)?;
        let closer = RunCloser::new(input.context, self.grouping.keys.is_empty() && self.starts_when.is_none());
        let starts = self.starts(input.shape, &input.schema)?;
        Ok(Operator::Stage(aggregation.schema().clone(), Box::new(Reducing { aggregation, starts, closer })))
    }
}

struct Reducing {
    aggregation: Aggregation,
    starts: Starts,
    closer: RunCloser,
}

impl Stage for Reducing {
    fn apply(&self, batch: RecordBatch, ticket: &mut Ticket<'_>) -> Result<RecordBatch> {
        let starts = match &self.starts {
            Starts::Changes(changes) => changes.find(&batch, ticket)?,
            Starts::When(condition) => condition.test(&batch)?,
        };
        let (runs, mut reducers) = (Runs::new(&starts), self.aggregation.reducers());
        self.aggregation.update(
            &mut reducers,
            runs.groups(),
            &self.aggregation.input_columns(&batch)?,
            ticket.position(),
        )?;
        let firsts = UInt32Array::from(runs.firsts);
        let keys = self.aggregation.key_columns(&batch)?;
        let keys = keys.iter().map(|key| Ok(types::plain(&take(key, &firsts, None)?)?)).collect::<Result<_>>()?;
        let states = reducers.iter_mut().map(|reducer| reducer.take(firsts.len())).collect::<Result<_>>()?;
        let continues = starts.iter().next() == Some(false);
        self.closer.close(&self.aggregation, Partial { keys, states, runs: firsts.len() }, continues, ticket)
    }
}
