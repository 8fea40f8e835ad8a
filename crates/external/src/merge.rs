//! Merging ordered cursors, and their union, intersection and difference.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::compute::interleave;
use arrow::datatypes::SchemaRef;
use cursorx_core::engine::{Input, Items, Output, Properties, Stream, Traits, items};
use cursorx_core::internal::{
    BoundKeys, Operator, OrderCheck, Plan, check_orderable, comparable_keys, concat_batches, conform, line_field,
    new_batch, plans_of, schema_of, show_keys, sort_keys, union_fields, union_name,
};
use cursorx_core::{Cursor, IntoSortKey, Result, SortKey, col};
use cursorx_expr::Needs;

use crate::align::{Checked, HotKey, Job, OrderedInput, Ranges, Slice, Ties, align, by_whole_keys};
use crate::sort::{Numbered, Sort, sort};

/// When one input wins this many times in a row on average, whole ranges are copied instead of single rows.
const LONG_STRETCH: usize = 32;

/// Which rows a merge keeps of a key that its inputs have m, n, … times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MergeKind {
    /// All of them.
    #[default]
    All,
    /// As many as the input that has most, earlier inputs' rows first: `@u` in scripts.
    Union,
    /// As many of the first input's as the input that has fewest: `@i` in scripts.
    Intersection,
    /// Those of the first input's that go beyond the most that any other has: `@d` in scripts.
    Difference,
}

/// All the rows of `cursors`, which must each be ordered by `keys`, in that order. Ties go to the earlier cursor.
///
/// Fields are matched by name. With no keys, the first cursor's known order is used, or else all fields.
/// Order is checked. A few batches of each input are held; inputs too many for that go through the disk first.
///
/// ```
/// # use {cursorx_core::*, cursorx_external::*};
/// # let job = Context::builder().build()?;
/// let odd = Table::from_rows(&job, ["n"], [[1], [3]])?;
/// let even = Table::from_rows(&job, ["n"], [[2], [4]])?;
/// assert_eq!(merge([odd.cursor(), even.cursor()], ["n"])?.collect()?.to_string(), "n\n1\n2\n3\n4");
/// # Ok::<(), Error>(())
/// ```
pub fn merge(
    cursors: impl IntoIterator<Item = Cursor>,
    keys: impl IntoIterator<Item = impl IntoSortKey>,
) -> Result<Cursor> {
    merge_as(MergeKind::All, cursors, keys)
}

/// As [`merge`], keeping the rows that `kind` says. Null equals null here.
///
/// ```
/// # use {cursorx_core::*, cursorx_external::*};
/// # let job = Context::builder().build()?;
/// let all = Table::from_rows(&job, ["n"], [[1], [2], [2]])?;
/// let seen = Table::from_rows(&job, ["n"], [[2]])?;
/// let unseen = merge_as(MergeKind::Difference, [all.cursor(), seen.cursor()], ["n"])?;
/// assert_eq!(unseen.collect()?.to_string(), "n\n1\n2");
/// # Ok::<(), Error>(())
/// ```
pub fn merge_as(
    kind: MergeKind,
    cursors: impl IntoIterator<Item = Cursor>,
    keys: impl IntoIterator<Item = impl IntoSortKey>,
) -> Result<Cursor> {
    let plans = plans_of(cursors)?;
    let first = plans[0].properties();
    let mut keys = SortKey::resolve_all(&sort_keys(keys)?, &first.fields)?;
    if keys.is_empty() {
        let all_fields = || first.fields.fields().iter().map(|field| SortKey::rising(col(field.name()))).collect();
        keys = if first.order.is_empty() { all_fields() } else { first.order.clone() };
    }
    let names = plans.iter().map(|plan| plan.name().into()).collect();
    let is_by_sorting = kind == MergeKind::All && plans.len() > plans[0].context().max_open_inputs();
    Plan::combine(Arc::new(Merge { names, keys, kind, is_by_sorting }), plans).map(Cursor::from)
}

struct Merge {
    /// What messages call the inputs.
    names: Vec<String>,
    keys: Vec<SortKey>,
    kind: MergeKind,
    /// A stable sort of the inputs, one after another, is their merge, and has only a few of them open at a time.
    is_by_sorting: bool,
}

impl Operator for Merge {
    fn describe(&self) -> String {
        format!("merge{}({})", ["", "@u", "@i", "@d"][self.kind as usize], show_keys(&self.keys))
    }

    fn name(&self, inputs: &[&str]) -> String {
        format!("the merge of {}", union_name(inputs))
    }

    fn properties(&self, inputs: &[&Properties]) -> Result<Properties> {
        let fields = union_fields(inputs, &self.names)?;
        BoundKeys::new(&self.keys, &fields)?;
        self.keys.iter().try_for_each(|key| check_orderable("merge", &key.expr, &fields))?;
        Ok(Properties { fields, order: self.keys.clone() })
    }

    fn reads(&self, inputs: &[&Properties], index: usize, _: &Needs) -> Needs {
        SortKey::needs(&self.keys, &inputs[index].fields)
    }

    fn traits(&self, _: &[&Properties]) -> Traits {
        Traits { is_union: true, is_side_by_side: !self.is_by_sorting, ..Traits::default() }
    }

    fn open(&self, inputs: Vec<Input>, output: &Output) -> Result<Stream> {
        let context = inputs[0].context().clone();
        let fields = union_fields(&inputs.iter().map(|input| &input.properties).collect::<Vec<_>>(), &self.names)?;
        let mut needs = SortKey::needs(&self.keys, &fields);
        needs.merge(&output.needs);
        let lines = Some(line_field()).filter(|line| inputs[0].schema.fields().find(line.name()).is_some());
        let columns = schema_of(needs.prune(&fields).fields().iter().cloned().chain(lines));
        // Keys are computed under the common types, and rows are interleaved as plain text.
        let widened = inputs.into_iter().map(|input| {
            let schema = columns.clone();
            Input {
                stream: input.stream.map_items(move |batch| conform(&batch, &schema)),
                schema: columns.clone(),
                ..input
            }
        });
        if self.is_by_sorting {
            let keys = BoundKeys::new(&self.keys, &columns)?;
            let checked = widened.map(|input| OrderCheck::new(&input.name).apply(input.stream, keys.clone()));
            let all = Stream::chain(&context, checked.collect(), context.threads());
            return sort(all, Sort { kept: &output.schema, ..Sort::whole(&self.keys, &columns) });
        }
        let inputs: Vec<_> =
            widened.map(|input| OrderedInput { input, keys: self.keys.clone(), kept: output.schema.clone() }).collect();
        let merging = Merging { kind: self.kind, inputs: inputs.len(), schema: output.schema.clone() };
        let key_types = comparable_keys(&[(&self.keys, &fields)])?;
        Ok(match self.kind {
            MergeKind::All => align(inputs, &key_types, Ties::Split)?.map_items(move |cut| merging.merge(&cut.slices)),
            _ => by_whole_keys(align(inputs, &key_types, Ties::Together)?, merging),
        })
    }
}

struct Merging {
    kind: MergeKind,
    inputs: usize,
    schema: SchemaRef,
}

impl Merging {
    /// Which rows to keep of one key, given the inputs that have it and how often: a range for each of those.
    fn kept(&self, counts: &[(usize, usize)]) -> impl Iterator<Item = Range<usize>> {
        let mut most = 0;
        counts.iter().map(move |&(input, count)| match self.kind {
            MergeKind::All => 0..count,
            MergeKind::Union => {
                let covered = most;
                most = most.max(count);
                covered.min(count)..count
            }
            MergeKind::Intersection if input == 0 && counts.len() == self.inputs => {
                0..counts.iter().map(|(_, count)| *count).min().unwrap_or(0)
            }
            MergeKind::Difference if input == 0 => {
                counts[1..].iter().map(|(_, count)| *count).max().unwrap_or(0).min(count)..count
            }
            _ => 0..0,
        })
    }

    fn merge(&self, slices: &[Slice<Checked>]) -> Result<RecordBatch> {
        let keys = Numbered::new(slices.iter().map(|slice| (&slice.block.keys, slice.rows.clone())));
        let (mut order, mut places) = (keys.sorted_order(), Vec::new());
        slices.iter().enumerate().for_each(|(at, slice)| places.extend(slice.rows.clone().map(|row| (at, row))));
        if self.kind != MergeKind::All {
            let (mut kept, mut counts) = (Vec::new(), Vec::new());
            let input_of = |row: &u32| slices[places[*row as usize].0].input;
            for key in order.chunk_by(|&a, &b| keys.row(a) == keys.row(b)) {
                let by_input = key.chunk_by(|a, b| input_of(a) == input_of(b));
                counts.clear();
                counts.extend(by_input.clone().map(|rows| (input_of(&rows[0]), rows.len())));
                by_input.zip(self.kept(&counts)).for_each(|(rows, range)| kept.extend_from_slice(&rows[range]));
            }
            order = kept;
        }
        self.gather(slices, &order.iter().map(|&row| places[row as usize]).collect::<Vec<_>>())
    }

    /// The rows at `places`, each a slice and a row of its block.
    fn gather(&self, slices: &[Slice<Checked>], places: &[(usize, usize)]) -> Result<RecordBatch> {
        let batch = |at: usize| &slices[at].block.payload.rows;
        let stretches = places.chunk_by(|a, b| (a.0, a.1 + 1) == *b);
        if stretches.clone().count() * LONG_STRETCH <= places.len() {
            let stretches: Vec<_> =
                stretches.map(|stretch| batch(stretch[0].0).slice(stretch[0].1, stretch.len())).collect();
            return concat_batches(&self.schema, &stretches);
        }
        let column = |column| {
            interleave(&(0..slices.len()).map(|at| batch(at).column(column) as &dyn Array).collect::<Vec<_>>(), places)
        };
        new_batch(&self.schema, (0..self.schema.fields().len()).map(column).collect::<Result<_, _>>()?, places.len())
    }
}

impl Ranges for Merging {
    fn range(self: Arc<Self>, slices: Vec<Slice<Checked>>) -> Result<Items<Job>> {
        Ok(items([Box::new(move || self.merge(&slices)) as Job]))
    }

    fn hot_key(self: Arc<Self>, key: HotKey) -> Items<Job> {
        let counts: Vec<_> = key.inputs.iter().map(|rows| (rows.input, rows.count)).collect();
        let kept: Vec<_> =
            key.inputs.into_iter().zip(self.kept(&counts)).filter(|(_, range)| !range.is_empty()).collect();
        items(kept.into_iter().flat_map(|(rows, range)| {
            let mut passed = 0;
            rows.rows.replay().map(move |batch| {
                let wanted = batch.map(|batch| {
                    let [start, end] =
                        [range.start, range.end].map(|row| row.saturating_sub(passed).min(batch.num_rows()));
                    passed += batch.num_rows();
                    batch.slice(start, end - start)
                });
                Box::new(|| wanted) as Job
            })
        }))
    }
}
