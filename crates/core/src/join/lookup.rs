//! The hash join: rows stream past a dimension that is held in memory.

use arrow::array::{ArrayRef, RecordBatch};
use cursorx_expr::Needs;

use super::index::INDEX;
use super::{BoundJoin, KeyIndex, Matching, key_set};
use crate::batch::{as_dictionary, batch_bytes, concat_batches, new_batch, project};
use crate::error::Result;
use crate::plan::{Input, Operator, Output, Properties, Traits};
use crate::stream::{Gatherer, Stream};

/// Some rows of a dimension, ready to be indexed.
pub struct BuildRows {
    /// As they came.
    pub batch: RecordBatch,
    keys: Vec<ArrayRef>,
}

impl BoundJoin {
    /// The dimension's rows with their keys.
    pub fn build_rows(&self, dimension: Stream) -> Stream<BuildRows> {
        let keys = self.build_keys.clone();
        dimension.map(move |batch, task| Ok(BuildRows { keys: keys.columns(batch, task)?, batch: batch.clone() }))
    }
}

/// Joins `probe` to a dimension that has come whole.
pub fn hash_join(join: BoundJoin, probe: Stream, dimension: Vec<BuildRows>) -> Result<Stream> {
    let context = probe.context();
    let (batches, keys): (Vec<_>, Vec<_>) =
        dimension.into_iter().map(|BuildRows { batch, keys }| (batch.clone(), (keys, batch.num_rows()))).unzip();
    let only_filters = join.allows_duplicates && join.matched.fields().is_empty();
    let index = match only_filters.then(|| KeyIndex::of_presence(context, &join.build_keys, &keys)).flatten() {
        Some(index) => index,
        None => KeyIndex::build(context, &join.build_name, &join.build_keys, &keys, join.allows_duplicates)?,
    };
    if let Some((filter, data_type)) = &join.filter {
        let first_parts: Vec<_> = keys.iter().map(|(columns, _)| columns[0].clone()).collect();
        key_set(context, data_type, &first_parts)?.into_iter().for_each(|keys| filter.publish(keys));
    }
    drop(keys);

    let parts = batches.into_iter().map(|batch| project(&batch, &join.matched)).collect::<Result<Vec<_>>>()?;
    let reservation = context.reserve(parts.iter().map(batch_bytes).sum(), INDEX)?;
    let all = concat_batches(&join.matched, &parts)?;
    // Matches are then codes, so later verbs work once for each of the dimension's rows.
    let columns = all.columns().iter().map(as_dictionary).collect::<Result<_>>()?;
    let all = new_batch(&join.matched, columns, all.num_rows())?;
    Ok(probe.map_batches(move |batch, task| {
        let _held = &reservation;
        let rows = index.find(join.probe_keys.codec(), &join.probe_keys.columns(batch, task)?, batch.num_rows())?;
        join.attach.apply(batch, &all, rows, task)
    }))
}

/// The join to a table, which is in memory and counted already.
pub(crate) struct Lookup(pub Matching);

impl Operator for Lookup {
    fn describe(&self) -> String {
        format!("join{}", self.0.describe(""))
    }

    fn properties(&self, inputs: &[&Properties]) -> Result<Properties> {
        self.0.properties(inputs)
    }

    fn reads(&self, inputs: &[&Properties], index: usize, wanted: &Needs) -> Needs {
        self.0.reads(inputs, index, wanted)
    }

    fn traits(&self, _: &[&Properties]) -> Traits {
        self.0.traits()
    }

    fn open(&self, inputs: Vec<Input>, output: &Output) -> Result<Stream> {
        let (join, probe, build) = self.0.bind(inputs, output)?;
        Ok(join.build_rows(build.stream).gather(Building { join, probe: probe.stream, rows: Vec::new() }))
    }
}

struct Building {
    join: BoundJoin,
    probe: Stream,
    rows: Vec<BuildRows>,
}

impl Gatherer<BuildRows> for Building {
    type Output = RecordBatch;

    fn push(&mut self, rows: BuildRows) -> Result<bool> {
        self.rows.push(rows);
        Ok(true)
    }

    fn finish(self: Box<Self>, _: Option<Stream<BuildRows>>) -> Result<Stream> {
        hash_join(self.join, self.probe, self.rows)
    }
}
