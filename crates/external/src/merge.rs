//! Merging ordered cursors, and their union, intersection and difference.

use std::ops::Range;

use arrow::array::{Array, RecordBatch};
use arrow::compute::{concat_batches, interleave};
use arrow::datatypes::SchemaRef;
use cursorx_core::engine::{
    Alike, BoundKeys, Demand, Dialect, Halt, Job, Morsel, OrderCheck, Origin, Pieces, Plan, Shape, Sink, Source,
    Stream, Taps, comparable_keys, new_batch, ready_pieces, same_context, show_keys, sort_keys,
};
use cursorx_core::{Context, Cursor, IntoSortKey, Result, SortKey, col};
use cursorx_expr::Needs;

use crate::align::{Aligned, Aligner, Checked, HotKey, OrderedInput, Ranges, Slice, Spread, Ties, align, is_crowded};
use crate::sortx::Sorting;
use crate::spill::Numbered;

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
    let inputs = Alike::new(cursors)?;
    let first = inputs.0[0].shape();
    let mut keys = SortKey::resolve_all(&sort_keys(keys)?, &first.fields)?;
    if keys.is_empty() {
        let all_fields = || first.fields.fields().iter().map(|field| SortKey::rising(col(field.name()))).collect();
        keys = if first.order.is_empty() { all_fields() } else { first.order.clone() };
    }
    Cursor::new(&same_context(&inputs.0)?, Merge { inputs, keys, kind })
}

struct Merge {
    inputs: Alike,
    keys: Vec<SortKey>,
    kind: MergeKind,
}

impl Merge {
    /// A stable sort of the inputs, one after another, is their merge. It has only one of them open at a time.
    fn by_sorting(&self, context: &Context, demand: &Demand, cast: &SchemaRef, kept: &SchemaRef) -> Result<Stream> {
        let mut sorting = Box::new(Sorting::new(context, &self.keys, cast, kept, None)?);
        let (keys, taps) = (BoundKeys::new(&self.keys, cast)?, Taps::default());
        for (at, plan) in self.inputs.0.iter().enumerate() {
            let (stream, check) = (self.inputs.open(at, demand, cast)?, OrderCheck::new(&plan.name()));
            stream.drain(|batch, ticket| {
                check.check(&keys, &batch, &keys.encode(&batch)?, ticket)?;
                sorting.push(batch, ticket)
            })?;
            taps.adopt(stream.taps());
            sorting.start_next_stream();
        }
        taps.mark_drained();
        Ok(sorting.finish()?.with_taps(taps))
    }
}

impl Origin for Merge {
    fn name(&self) -> String {
        format!("the merge of {}", self.inputs.names())
    }

    fn describe(&self) -> String {
        let option = match self.kind {
            MergeKind::All => "",
            MergeKind::Union => "@u",
            MergeKind::Intersection => "@i",
            MergeKind::Difference => "@d",
        };
        format!("merge{option}({})", show_keys(&self.keys))
    }

    fn shape(&self) -> Result<Shape> {
        let fields = self.inputs.fields()?;
        BoundKeys::new(&self.keys, &fields)?;
        Ok(Shape { fields, order: self.keys.clone() })
    }

    fn open(&self, demand: &Demand) -> Result<Stream> {
        let (context, fields, on_inputs) =
            (same_context(&self.inputs.0)?, self.inputs.fields()?, self.demand_on(0, demand));
        let (cast, schema) = (on_inputs.schema(&fields), demand.schema(&fields));
        if self.kind == MergeKind::All && is_crowded(&context, self.inputs.0.len()) {
            return self.by_sorting(&context, &on_inputs, &cast, &schema);
        }
        let input = |plan| OrderedInput {
            plan,
            keys: self.keys.clone(),
            demand: on_inputs.clone(),
            cast: Some(cast.clone()),
            kept: schema.clone(),
        };
        let ties = if self.kind == MergeKind::All { Ties::Split } else { Ties::Together };
        let Aligned { aligner, taps, .. } = align(
            &context,
            self.inputs.0.iter().map(input).collect(),
            &comparable_keys(&[(&self.keys, &fields)])?,
            ties,
        )?;
        let merging = Merging { kind: self.kind, inputs: self.inputs.0.len(), schema: schema.clone() };
        let stream = match ties {
            Ties::Split => Stream::new(&context, schema, Interleaving(aligner, merging)),
            Ties::Together => Stream::new(&context, schema.clone(), Spread::new(&context, schema, aligner, merging)),
        };
        Ok(stream.with_taps(taps))
    }

    fn line_width(&self, dialect: &Dialect) -> Option<usize> {
        self.inputs
            .line_width(dialect)
            .filter(|_| SortKey::needs(&self.keys, &self.inputs.0[0].shape().fields) != Needs::All)
    }

    fn inputs(&self) -> &[Plan] {
        &self.inputs.0
    }

    fn inputs_mut(&mut self) -> &mut [Plan] {
        &mut self.inputs.0
    }

    fn demand_on(&self, index: usize, demand: &Demand) -> Demand {
        let mut needs = SortKey::needs(&self.keys, &self.inputs.0[index].shape().fields);
        needs.merge(&demand.needs);
        demand.of(needs)
    }

    fn settle(&mut self, _: &Needs) -> Result<bool> {
        self.inputs.widen()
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
            return Ok(concat_batches(&self.schema, &stretches)?);
        }
        let column = |column| {
            interleave(&(0..slices.len()).map(|at| batch(at).column(column) as &dyn Array).collect::<Vec<_>>(), places)
        };
        new_batch(&self.schema, (0..self.schema.fields().len()).map(column).collect::<Result<_, _>>()?, places.len())
    }
}

impl Ranges for Merging {
    fn range(&self, slices: Vec<Slice<Checked>>) -> Result<Pieces> {
        Ok(ready_pieces(std::iter::once(self.merge(&slices)?)))
    }

    fn hot_key(&self, key: HotKey) -> Result<Pieces> {
        let counts: Vec<_> = key.inputs.iter().map(|rows| (rows.input, rows.count)).collect();
        let kept: Vec<_> =
            key.inputs.into_iter().zip(self.kept(&counts)).filter(|(_, range)| !range.is_empty()).collect();
        Ok(Box::new(kept.into_iter().flat_map(|(rows, range)| {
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
        })))
    }
}

/// A merge that keeps every row, and so may cut between equal keys.
struct Interleaving(Aligner<Checked>, Merging);

impl Source for Interleaving {
    fn pull(&self, halt: &Halt) -> Option<Morsel> {
        let Morsel { number, last, rows } = self.0.pull(halt)?;
        Some(Morsel { number, last, rows: rows.and_then(|cut| self.1.merge(&cut.slices)) })
    }
}
