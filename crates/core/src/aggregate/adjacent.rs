//! Aggregating runs of adjacent rows, which may reach across morsels.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::datatypes::Schema;
use cursorx_expr::{Bound, Expr, Needs, types};
use fearless_simd::{Level, dispatch};

use super::{Accumulator, Aggregation, Grouping, Groups};
use crate::batch::{compact, concat_columns, needs_of, set_places};
use crate::context::budget::Reservation;
use crate::error::{Purpose, Result};
use crate::order::{LastKey, RunFinder, RunStarts};
use crate::plan::{Input, Output, Properties, Stage};
use crate::stream::{Items, Ordered, Stream, items};

const PURPOSE: Purpose =
    Purpose { what: "one group's aggregates", advice: "keep fewer rows in top, or use sortx and limit" };

/// Runs this long on average are filled in one at a time, and shorter ones a row at a time without a branch.
const LONG_RUN: usize = 32;

/// One morsel's rows divided into runs. The first row always opens one, which may continue the morsel before.
pub struct RunIds {
    ids: Vec<u32>,
    /// The first row of each.
    pub firsts: Vec<u32>,
}

impl RunIds {
    /// From whether each row starts a run.
    pub fn new(starts: &BooleanBuffer) -> Self {
        let mut firsts = set_places(starts);
        if !starts.is_empty() && !starts.value(0) {
            firsts.insert(0, 0);
        }
        let mut ids = vec![0; starts.len().next_multiple_of(64)];
        if firsts.len() * LONG_RUN <= starts.len() {
            let ends = firsts.iter().skip(1).map(|&next| next as usize).chain([starts.len()]);
            firsts.iter().zip(ends).zip(0..).for_each(|((&first, end), id)| ids[first as usize..end].fill(id));
        } else {
            // For each byte of `starts`, how many runs start up to each of its rows.
            static COUNTS: [[u8; 8]; 256] = {
                let (mut counts, mut at) = ([[0; 8]; 256], 0);
                while at < 256 * 8 {
                    counts[at / 8][at % 8] = (((at / 8) as u8) << (7 - at % 8)).count_ones() as u8;
                    at += 1;
                }
                counts
            };
            let mut run = u32::from(!starts.value(0)).wrapping_sub(1);
            dispatch!(Level::new(), _ => {
                for (ids, word) in ids.as_chunks_mut::<64>().0.iter_mut().zip(starts.bit_chunks().iter_padded()) {
                    for (ids, byte) in ids.as_chunks_mut::<8>().0.iter_mut().zip(word.to_le_bytes()) {
                        *ids = COUNTS[usize::from(byte)].map(|count| run.wrapping_add(count.into()));
                        run = run.wrapping_add(byte.count_ones());
                    }
                }
            });
        }
        ids.truncate(starts.len());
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
    /// A column for each accumulator.
    pub states: Vec<ArrayRef>,
    /// How many runs there are.
    pub runs: usize,
}

impl Partial {
    fn slice(&self, start: usize, runs: usize) -> Self {
        let slice = |columns: &[ArrayRef]| columns.iter().map(|column| column.slice(start, runs)).collect();
        Self { keys: slice(&self.keys), states: slice(&self.states), runs }
    }

    /// The runs of one part after another, of which there is at least one.
    fn concat(parts: &[Self]) -> Result<Self> {
        let join = |columns: fn(&Self) -> &[ArrayRef]| -> Result<Vec<_>> {
            let first = columns(&parts[0]).iter().enumerate();
            first
                .map(|(at, column)| concat_columns(column.data_type(), parts.iter().map(|part| &columns(part)[at])))
                .collect()
        };
        let runs = parts.iter().map(|part| part.runs).sum();
        Ok(Self { keys: join(|part| &part.keys)?, states: join(|part| &part.states)?, runs })
    }
}

/// Whether a morsel's first run is a new one, or goes on from the morsel before.
pub enum Start {
    /// It is known to be new, or not.
    IsNew(bool),
    /// That depends on the last key before.
    ByKeys(RunStarts),
}

/// The results for the runs of `parts`, each of which has some. With `is_total`, no rows still make one group.
pub fn close_runs(aggregation: Arc<Aggregation>, parts: Stream<(Partial, Start)>, is_total: bool) -> Stream {
    let open = is_total.then(|| OpenRun { keys: Vec::new(), accumulators: aggregation.accumulators() });
    let reservation = parts.context().reservation();
    let closer =
        RunCloser { aggregation: aggregation.clone(), open, is_total, last_key: LastKey::default(), reservation };
    aggregation.results(parts.ordered(closer).map_items(|parts| Partial::concat(&parts)))
}

/// Holds back each morsel's last run until it is known to be complete.
struct RunCloser {
    aggregation: Arc<Aggregation>,
    open: Option<OpenRun>,
    is_total: bool,
    last_key: LastKey,
    reservation: Reservation,
}

/// A run that may go on. Its accumulators stay alive, so that a long run costs no more for each morsel than a short one.
struct OpenRun {
    keys: Vec<ArrayRef>,
    accumulators: Vec<Box<dyn Accumulator>>,
}

impl OpenRun {
    /// Takes in the run of `part` at `index`.
    fn merge(&mut self, part: &Partial, index: usize) -> Result<()> {
        let mut pairs = self.accumulators.iter_mut().zip(&part.states);
        pairs.try_for_each(|(accumulator, states)| {
            accumulator.merge(Groups { ids: &[0], count: 1 }, &states.slice(index, 1))
        })
    }

    fn close(mut self) -> Result<Partial> {
        let states = self.accumulators.iter_mut().map(|accumulator| accumulator.take(1)).collect::<Result<_>>()?;
        Ok(Partial { keys: self.keys, states, runs: 1 })
    }
}

impl Ordered<(Partial, Start)> for RunCloser {
    type Output = Vec<Partial>;

    fn push(&mut self, (mut part, start): (Partial, Start)) -> Result<Items<Vec<Partial>>> {
        let continues = match start {
            Start::IsNew(is_new) => !is_new,
            Start::ByKeys(starts) => self.last_key.continues(&starts),
        };
        if let Some(open) = self.open.as_mut().filter(|_| part.runs > 0 && (continues || self.is_total)) {
            open.merge(&part, 0)?;
            part = part.slice(1, part.runs - 1);
        }
        let mut complete = None;
        if let Some(last) = part.runs.checked_sub(1) {
            let keys = part.slice(last, 1).keys.iter().map(compact).collect::<Result<_>>()?;
            let mut open = OpenRun { keys, accumulators: self.aggregation.accumulators() };
            open.merge(&part, last)?;
            let before = self.open.replace(open).map(OpenRun::close).transpose()?;
            complete = Some(before.into_iter().chain([part.slice(0, last)]).collect());
        }
        let held: usize =
            self.open.iter().flat_map(|open| &open.accumulators).map(|accumulator| accumulator.memory()).sum();
        // Closing it makes states of it, and values of those.
        self.reservation.resize(3 * held, PURPOSE)?;
        Ok(items(complete))
    }

    fn finish(&mut self) -> Result<Items<Vec<Partial>>> {
        Ok(items(self.open.take().map(OpenRun::close).transpose()?.map(|last| vec![last])))
    }
}

/// The verb that gives one row for each run. It takes no holistic aggregate.
pub struct Adjacent {
    /// The keys and aggregates.
    pub grouping: Grouping,
    /// If given, a run starts where this is true, and not where the keys change.
    pub starts_when: Option<Expr>,
}

enum Starts {
    Changes(RunFinder),
    When(Bound),
}

impl Adjacent {
    fn starts(&self, fields: &Schema, columns: &Schema) -> Result<Starts> {
        let keys: Vec<_> = self.grouping.keys.iter().map(|key| key.expr.clone()).collect();
        Ok(match &self.starts_when {
            Some(condition) => Starts::When(condition.resolve(fields)?.bind(columns)?),
            None => Starts::Changes(RunFinder::new(&keys, fields, columns)?),
        })
    }
}

impl Stage for Adjacent {
    fn describe(&self) -> String {
        match &self.starts_when {
            Some(condition) => format!("group@i({condition}{})", self.grouping.describe()),
            None => format!("group({})", self.grouping.describe()),
        }
    }

    fn properties(&self, input: &Properties) -> Result<Properties> {
        self.starts(&input.fields, &input.fields)?;
        self.grouping.properties(input)
    }

    fn reads(&self, input: &Properties, wanted: &Needs) -> Needs {
        let mut needs = self.grouping.needs(input, wanted);
        needs.merge(&needs_of(&self.starts_when, &input.fields));
        needs
    }

    fn open(&self, input: Input, output: &Output) -> Result<Stream> {
        let aggregation = Arc::new(Aggregation::bind(&self.grouping, &input.properties, &input.schema, &output.needs)?);
        let starts = self.starts(&input.properties.fields, &input.schema)?;
        let shared = aggregation.clone();
        let parts = input.stream.map(move |batch, task| {
            let (runs, start) = match &starts {
                Starts::Changes(finder) => {
                    finder.find(batch, task).map(|found| (RunIds::new(&found.rows), Start::ByKeys(found)))?
                }
                Starts::When(condition) => {
                    task.test(condition, batch).map(|found| (RunIds::new(&found), Start::IsNew(found.value(0))))?
                }
            };
            let mut accumulators = aggregation.accumulators();
            aggregation.update(
                &mut accumulators,
                runs.groups(),
                &aggregation.input_columns(batch, task)?,
                task.position,
            )?;
            let firsts = UInt32Array::from(runs.firsts);
            let keys = aggregation.key_columns(batch, task)?;
            let keys = keys.iter().map(|key| Ok(types::plain(&take(key, &firsts, None)?)?)).collect::<Result<_>>()?;
            let states =
                accumulators.iter_mut().map(|accumulator| accumulator.take(firsts.len())).collect::<Result<_>>()?;
            Ok((Partial { keys, states, runs: firsts.len() }, start))
        });
        Ok(close_runs(shared, parts, self.grouping.keys.is_empty() && self.starts_when.is_none()))
    }
}
