//! A grouping bound to its input: each aggregate broken into accumulators and a way to finish them.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray};
use arrow::datatypes::{DataType, FieldRef, Fields, Schema, SchemaRef};
use cursorx_expr::{Bound, Expr, ExprKind, Needs, Value, col, types};

use super::accumulator::{end_value, extreme, sum};
use super::finish::Finish;
use super::function::{Aggregate, Function};
use super::moments::{Statistic, moments};
use super::top_k::Ranking;
use super::top_words::WordRanking;
use super::{Accumulator, Grouping, Groups, Partial, counter};
use crate::batch::{Hidden, conform, new_batch, nullable_field, schema_of};
use crate::encoding::KeyPart;
use crate::error::{Error, Result};
use crate::fields::{computed_field, picked_field, resolve_named};
use crate::order::{check_orderable, sort_keys};
use crate::plan::Properties;
use crate::stream::{Stream, Task};

/// How to compute some groups: from rows to states, and from states to fields.
pub struct Aggregation {
    keys: Vec<Bound>,
    inputs: Vec<(Expr, InputColumn)>,
    reductions: Vec<Reduction>,
    holistic: Vec<Holistic>,
    /// Each with the field whose values it picks from, or else one of nulls.
    aggregates: Vec<(Finish, FieldRef)>,
    /// The keys and then the aggregates, which the outputs are computed from.
    finished: SchemaRef,
    outputs: Vec<Bound>,
    schema: SchemaRef,
}

enum InputColumn {
    Value(Bound),
    /// The row without its hidden fields.
    Record(SchemaRef),
}

struct Reduction {
    /// Equal for reductions that would keep the same states from the same inputs.
    label: String,
    /// `None` if it is fed a [`Holistic`] aggregate's chosen values instead of rows.
    inputs: Option<Vec<usize>>,
    make: Box<dyn Fn() -> Box<dyn Accumulator> + Send + Sync>,
}

/// An aggregate that is computed from all of its group's values.
pub struct Holistic {
    /// Its place among the [`input_columns`](Aggregation::input_columns).
    pub input: usize,
    /// What it is.
    pub kind: HolisticKind,
}

/// The numbers are places among the [`accumulators`](Aggregation::accumulators).
#[derive(Clone, Copy)]
pub enum HolisticKind {
    /// `icount`: the accumulator is to be given a column that is true once for each distinct value.
    Distinct(usize),
    /// `median`.
    Median {
        /// Counts the values, as an ordinary aggregate.
        count: usize,
        /// To be given the lower and the upper middle value.
        middles: [usize; 2],
    },
}

impl Aggregation {
    /// Binds the keys and the `wanted` outputs of `grouping` to `columns`, which are some of the fields of `input`.
    pub fn bind(grouping: &Grouping, input: &Properties, columns: &SchemaRef, wanted: &Needs) -> Result<Self> {
        let keys = grouping.resolved_keys(input)?;
        let mut this = Self {
            keys: keys.iter().map(|(_, key)| key.bind(columns)).collect::<Result<_, _>>()?,
            inputs: Vec::new(),
            reductions: Vec::new(),
            holistic: Vec::new(),
            aggregates: Vec::new(),
            finished: schema_of([]),
            outputs: Vec::new(),
            schema: schema_of([]),
        };
        let mut outputs: Vec<_> =
            keys.iter().zip(0..).map(|((name, _), at)| (name.clone(), Hidden::Key(at).column())).collect();
        for output in &grouping.outputs {
            let (name, expr) = resolve_named(output, &input.fields)?;
            if wanted.contains(&name) {
                outputs.push((name, this.over_groups(&expr, grouping, &keys, &input.fields, columns)?));
            }
        }
        outputs.retain(|(name, _)| wanted.contains(name));

        let no_states =
            this.accumulators().iter_mut().map(|accumulator| accumulator.take(0)).collect::<Result<Vec<_>>>()?;
        let key_fields =
            keys.iter().zip(0..).map(|((_, key), at)| computed_field(&Hidden::Key(at).name(), key, columns));
        let mut finished = key_fields.collect::<Result<Vec<_>>>()?;
        for (at, (aggregate, source)) in this.aggregates.iter().enumerate() {
            let data_type = aggregate.apply(&no_states, 0)?.data_type().clone();
            finished.push(picked_field(Hidden::Aggregate(at).name(), data_type, source));
        }
        this.finished = schema_of(finished);
        let bind = |expr: &Expr| {
            expr.bind(&this.finished).map_err(|error| blame_unknown_field(expr, &input.fields).unwrap_or(error))
        };
        this.outputs = outputs.iter().map(|(_, expr)| bind(expr)).collect::<Result<_, _>>()?;
        let fields = outputs.iter().map(|(name, expr)| computed_field(name, expr, &this.finished));
        this.schema = schema_of(fields.collect::<Result<Vec<_>>>()?);
        Ok(this)
    }

    /// Plans the aggregates in `expr`, and gives it with hidden fields in the place of those and of the `keys`.
    fn over_groups(
        &mut self,
        expr: &Expr,
        grouping: &Grouping,
        keys: &[(String, Expr)],
        fields: &Schema,
        columns: &SchemaRef,
    ) -> Result<Expr> {
        let is_field = |name: &str| fields.fields().find(name).is_some();
        let is_outer = |name: &str| is_field(name) || keys.iter().any(|(key, _)| key == name);
        with_outer_names_as_locals(expr, &is_outer).rewrite_in_scope(&mut |node, scope| {
            let aggregate = Aggregate::of(node);
            if aggregate.is_some() && scope.is_read_by(node) {
                return Err(Error::usage(format!(
                    "{node} reads a name that is local, or a member's: compute that inside the aggregate"
                )));
            } else if aggregate.is_none() && (scope.is_in_map || scope.is_read_by(node)) {
                return Ok(None);
            }
            let names_key = |name: &String| *node == col(name) && !is_field(name);
            if let Some(at) = keys.iter().position(|(name, key)| key == node || names_key(name)) {
                return Ok(Some(Hidden::Key(at).column()));
            }
            let finish = match (aggregate, &node.kind) {
                (Some(aggregate), _) => self.plan(aggregate, columns).map_err(|error| error.at(node))?,
                (_, ExprKind::Name(name)) if !is_field(name) => return Ok(None),
                (_, ExprKind::Name(_) | ExprKind::Member(..)) if !Aggregate::any_in(node, &|_| true) => {
                    let Needs::Only(read) = node.needs() else { return Ok(None) };
                    let is_of_key = read.keys().all(|name| keys.iter().any(|(key, value)| key == name || *value == col(name)));
                    // One that is made a local for an `A.(x)` has no span, and may well be the member's.
                    let is_for_map = node.span.is_none() && has_map(expr);
                    if is_of_key && matches!(node.kind, ExprKind::Member(..)) {
                        return Ok(None);
                    } else if !grouping.is_of_runs && !is_for_map {
                        return Err(Error::usage(format!(
                            "{node} is neither a key nor inside an aggregate, and a group has many rows: make it a key, or write first({node})"
                        )));
                    }
                    let (at, ranking) = self.plan_top_k(&[], false, node, 1, false, columns)?;
                    Finish::Single(at, ranking)
                }
                (_, ExprKind::Row) => {
                    return Err(Error::usage("among groups, ~ may stand only inside an aggregate, as in count(~)"));
                }
                _ => return Ok(None),
            };
            let picked = aggregate.map_or(Some(node), Aggregate::picks_from);
            let source = picked.filter(|_| !matches!(finish, Finish::Midway(_))).map(|value| computed_field("", value, columns));
            self.aggregates.push((finish, source.transpose()?.unwrap_or_else(|| nullable_field("", DataType::Null))));
            Ok(Some(Expr { span: node.span.clone(), ..Hidden::Aggregate(self.aggregates.len() - 1).column() }))
        })
    }

    fn plan(&mut self, aggregate: Aggregate<'_>, columns: &SchemaRef) -> Result<Finish> {
        let Aggregate { function, call } = aggregate;
        let options = match function {
            Function::Top => "1",
            Function::Stdev | Function::Variance | Function::Corr => "p",
            _ => "",
        };
        if let Some(letter) = call.options.chars().find(|&letter| !options.contains(letter)) {
            return Err(cursorx_expr::Error::unknown_option(&call.name, letter, options).into());
        }
        let row = Expr::from(ExprKind::Row);
        let is_single = !call.options.is_empty();
        match (function, &aggregate.section(0)[..], &aggregate.section(1)[..]) {
            _ if call.args.0.len() > 2 => {
                Err(Error::usage(format!("{} takes no arguments after a second ;", call.name)))
            }
            _ if aggregate.counts_rows() => Ok(Finish::State(self.reduce("count", Some(Vec::new()), counter))),
            (Function::Top, [n, value], []) => self.plan_top(is_single, n, &[value], None, columns),
            (Function::Top, [n], keys @ [_, ..]) => self.plan_top(is_single, n, keys, Some(&row), columns),
            (Function::Top, ..) => Err(Error::usage("top takes (n,x) for values, or (n;x,…) for records")),
            (Function::Maxp | Function::Minp, keys @ [_, ..], []) => {
                let keys: Vec<_> = keys.iter().map(|&key| (key.clone(), function == Function::Maxp)).collect();
                self.plan_top_k(&keys, false, &row, 1, true, columns).map(|(at, ranking)| Finish::Single(at, ranking))
            }
            (Function::Stdev | Function::Variance, values @ [_], []) | (Function::Corr, values @ [_, _], []) => {
                self.plan_statistic(aggregate, values, columns)
            }
            (Function::Corr, ..) => Err(Error::usage("corr takes two arguments")),
            (_, [value], []) => self.plan_on_value(function, &call.name, value, columns),
            _ => Err(Error::usage(format!("{} takes one argument", call.name))),
        }
    }

    fn plan_on_value(&mut self, function: Function, name: &str, value: &Expr, columns: &SchemaRef) -> Result<Finish> {
        if matches!(function, Function::Min | Function::Max | Function::Median) {
            check_orderable(name, value, columns)?;
        }
        let (input, of) = self.input(value, columns)?;
        let count = |this: &mut Self| this.reduce("count", Some(vec![input]), counter);
        Ok(match function {
            Function::Count => Finish::State(count(self)),
            Function::Icount => {
                let at = self.reduce(&format!("icount of {input}"), None, counter);
                self.add_holistic(input, HolisticKind::Distinct(at));
                Finish::State(at)
            }
            _ if of == DataType::Null => Finish::Null,
            Function::First | Function::Last if end_value(&of, false).is_some() => {
                let (kept, latest) = (of.clone(), function == Function::Last);
                Finish::EndValue(
                    self.reduce(name, Some(vec![input]), move || end_value(&kept, latest).unwrap_or_else(counter)),
                    of,
                )
            }
            Function::First | Function::Last => self
                .plan_top_k(&[], function == Function::Last, value, 1, true, columns)
                .map(|(at, ranking)| Finish::Single(at, ranking))?,
            Function::Sum | Function::Avg if !types::is_number(&of) => {
                let error = cursorx_expr::Error::wrong_types(name, [&of]);
                let bound = value.bind(columns)?;
                return Err(bound.text_kind().advice().into_iter().fold(error, cursorx_expr::Error::with_hint).into());
            }
            Function::Sum | Function::Avg => {
                let summed = of.clone();
                let at = self.reduce("sum", Some(vec![input]), move || sum(&summed));
                match function {
                    Function::Avg => Finish::Average { sum: at, count: count(self), of },
                    _ if of == DataType::Float64 => Finish::State(at),
                    _ => Finish::Sum(at, of),
                }
            }
            Function::Median if of == DataType::Boolean => return Err(Error::wrong_types(name, [&of])),
            Function::Median => {
                let (lower, lower_finish) = self.plan_extreme(&format!("lower middle of {input}"), None, &of, false)?;
                let (upper, upper_finish) = self.plan_extreme(&format!("upper middle of {input}"), None, &of, false)?;
                let count = count(self);
                self.add_holistic(input, HolisticKind::Median { count, middles: [lower, upper] });
                if types::is_number(&of) {
                    Finish::Midway(Box::new([lower_finish, upper_finish]))
                } else {
                    lower_finish
                }
            }
            _ => self.plan_extreme(name, Some(vec![input, input]), &of, function == Function::Max)?.1,
        })
    }

    fn plan_statistic(&mut self, aggregate: Aggregate<'_>, values: &[&Expr], columns: &SchemaRef) -> Result<Finish> {
        let inputs = values.iter().map(|value| self.input(value, columns));
        let (inputs, of): (Vec<_>, Vec<_>) = inputs.collect::<Result<_>>()?;
        if of.iter().any(|of| *of != DataType::Null && !types::is_number(of)) {
            return Err(Error::wrong_types(&aggregate.call.name, &of));
        } else if of.contains(&DataType::Null) {
            return Ok(Finish::Null);
        } else if aggregate.function == Function::Corr {
            return Ok(Finish::Statistic(self.reduce("moments", Some(inputs), moments::<2>), Statistic::Correlation));
        }
        let spread = Statistic::Spread {
            scale: if let DataType::Decimal128(_, scale) = of[0] { scale } else { 0 },
            is_of_population: !aggregate.call.options.is_empty(),
            is_root: aggregate.function == Function::Stdev,
        };
        Ok(Finish::Statistic(self.reduce("moments", Some(inputs), moments::<1>), spread))
    }

    /// The accumulator's inputs are the value twice over: as the rank and as what is kept.
    fn plan_extreme(
        &mut self,
        label: &str,
        inputs: Option<Vec<usize>>,
        of: &DataType,
        largest: bool,
    ) -> Result<(usize, Finish)> {
        let ranking = Ranking::new(vec![KeyPart { descending: largest, ..KeyPart::rising(of) }], false, of, 1, true)?;
        let (is_own_state, of, best) = (extreme(of, largest).is_some(), of.clone(), ranking.clone());
        let at = self.reduce(label, inputs, move || extreme(&of, largest).unwrap_or_else(|| best.accumulator()));
        Ok((at, if is_own_state { Finish::State(at) } else { Finish::Single(at, ranking) }))
    }

    /// Without a `record` to keep, the value of the only key is kept.
    fn plan_top(
        &mut self,
        is_single: bool,
        n: &Expr,
        keys: &[&Expr],
        record: Option<&Expr>,
        columns: &SchemaRef,
    ) -> Result<Finish> {
        let Some(Value::Int(n @ (..=-1 | 1..))) = n.bind(&Schema::empty())?.constant() else {
            return Err(Error::usage("the n of top must be a constant integer other than 0"));
        };
        let ranked = match record {
            Some(_) => {
                sort_keys(keys.iter().copied())?.into_iter().map(|key| (key.expr, key.descending != (n < 0))).collect()
            }
            None => vec![(keys[0].clone(), n < 0)],
        };
        let keep = usize::try_from(n.unsigned_abs()).unwrap_or(usize::MAX);
        if record.is_none() && !is_single {
            let (input, of) = self.input(keys[0], columns)?;
            if let Some(ranking) = WordRanking::new(&of, keep, n < 0) {
                let best = ranking.clone();
                let at = self.reduce(&format!("top {n}"), Some(vec![input]), move || best.accumulator());
                return Ok(Finish::WordList(at, ranking));
            }
        }
        let (at, ranking) = self.plan_top_k(&ranked, false, record.unwrap_or(keys[0]), keep, true, columns)?;
        Ok(if is_single { Finish::Single(at, ranking) } else { Finish::List(at, ranking) })
    }

    /// Keeps `value` from the best rows by `keys`, each with whether it is descending.
    fn plan_top_k(
        &mut self,
        keys: &[(Expr, bool)],
        latest: bool,
        value: &Expr,
        keep: usize,
        skips_nulls: bool,
        columns: &SchemaRef,
    ) -> Result<(usize, Arc<Ranking>)> {
        let (mut inputs, mut parts) = (Vec::new(), Vec::new());
        for (key, descending) in keys {
            check_orderable("ranking", key, columns)?;
            let (input, of) = self.input(key, columns)?;
            inputs.push(input);
            parts.push(KeyPart { descending: *descending, ..KeyPart::rising(&of) });
        }
        let (input, of) = self.input(value, columns)?;
        inputs.push(input);
        let label = format!("best {:?}", (&parts, latest, keep, skips_nulls));
        let ranking = Ranking::new(parts, latest, &of, keep, skips_nulls)?;
        let best = ranking.clone();
        Ok((self.reduce(&label, Some(inputs), move || best.accumulator()), ranking))
    }

    /// The place and type of the input column that holds `expr`.
    fn input(&mut self, expr: &Expr, columns: &SchemaRef) -> Result<(usize, DataType)> {
        let at = self.inputs.iter().position(|(known, _)| known == expr).unwrap_or(self.inputs.len());
        if at == self.inputs.len() {
            let visible = || schema_of(columns.fields().iter().filter(|field| !Hidden::is_name(field.name())).cloned());
            let column = if expr.kind == ExprKind::Row {
                InputColumn::Record(visible())
            } else {
                InputColumn::Value(expr.bind(columns)?)
            };
            self.inputs.push((expr.clone(), column));
        }
        Ok((at, self.input_type(at)))
    }

    fn reduce(
        &mut self,
        label: &str,
        inputs: Option<Vec<usize>>,
        make: impl Fn() -> Box<dyn Accumulator> + Send + Sync + 'static,
    ) -> usize {
        self.reductions.iter().position(|known| known.label == label && known.inputs == inputs).unwrap_or_else(|| {
            self.reductions.push(Reduction { label: label.into(), inputs, make: Box::new(make) });
            self.reductions.len() - 1
        })
    }

    fn add_holistic(&mut self, input: usize, kind: HolisticKind) {
        let same_kind = |known: &Holistic| std::mem::discriminant(&known.kind) == std::mem::discriminant(&kind);
        if !self.holistic.iter().any(|known| known.input == input && same_kind(known)) {
            self.holistic.push(Holistic { input, kind });
        }
    }

    /// The columns of the result.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The type of each key.
    pub fn key_types(&self) -> impl Iterator<Item = DataType> + '_ {
        self.keys.iter().map(|key| types::logical(key.data_type()))
    }

    /// The type of the input column at `index`.
    pub fn input_type(&self, index: usize) -> DataType {
        types::logical(&match &self.inputs[index].1 {
            InputColumn::Value(bound) => bound.data_type().clone(),
            InputColumn::Record(fields) => DataType::Struct(fields.fields().clone()),
        })
    }

    /// The aggregates that [`update`](Self::update) does not complete.
    pub fn holistic(&self) -> &[Holistic] {
        &self.holistic
    }

    /// Each row's keys.
    pub fn key_columns(&self, batch: &RecordBatch, task: Task) -> Result<Vec<ArrayRef>> {
        self.keys.iter().map(|key| task.evaluate(key, batch)).collect()
    }

    /// Each row's arguments to the aggregates.
    pub fn input_columns(&self, batch: &RecordBatch, task: Task) -> Result<Vec<ArrayRef>> {
        let column = |(_, input): &(Expr, InputColumn)| match input {
            InputColumn::Value(bound) => task.evaluate(bound, batch),
            InputColumn::Record(fields) => Ok(Arc::new(StructArray::from(conform(batch, fields)?)) as ArrayRef),
        };
        self.inputs.iter().map(column).collect()
    }

    /// A fresh set of accumulators.
    pub fn accumulators(&self) -> Vec<Box<dyn Accumulator>> {
        self.reductions.iter().map(|reduction| (reduction.make)()).collect()
    }

    /// Whether [`update`](Self::update) has anything to do.
    pub fn is_fed_by_rows(&self) -> bool {
        self.reductions.iter().any(|reduction| reduction.inputs.is_some())
    }

    /// The places of the accumulators that have a state for any part of a group: all but the middles of medians.
    pub fn partial_states(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.reductions.len()).filter(|at| {
            let has_it = |kind| matches!(kind, HolisticKind::Median { middles, .. } if middles.contains(at));
            !self.holistic.iter().any(|holistic| has_it(holistic.kind))
        })
    }

    /// The fields of those accumulators' states.
    pub fn state_fields(&self) -> Result<Fields> {
        self.partial_states()
            .map(|at| Ok(nullable_field("", (self.reductions[at].make)().take(0)?.data_type().clone())))
            .collect()
    }

    /// Feeds one batch's [`input_columns`](Self::input_columns) to `accumulators`.
    pub fn update(
        &self,
        accumulators: &mut [Box<dyn Accumulator>],
        groups: Groups<'_>,
        columns: &[ArrayRef],
        position: u64,
    ) -> Result<()> {
        for (reduction, accumulator) in self.reductions.iter().zip(accumulators) {
            if let Some(inputs) = &reduction.inputs {
                accumulator.update(
                    groups,
                    &inputs.iter().map(|&at| columns[at].clone()).collect::<Vec<_>>(),
                    position,
                )?;
            }
        }
        Ok(())
    }

    /// The results for complete `groups`.
    pub fn results(self: Arc<Self>, groups: Stream<Partial>) -> Stream {
        let this = self.clone();
        let finished = groups.map_items(move |Partial { keys, states, runs }| {
            let aggregates = this.aggregates.iter().map(|(aggregate, _)| aggregate.apply(&states, runs));
            new_batch(&this.finished, keys.into_iter().map(Ok).chain(aggregates).collect::<Result<_>>()?, runs)
        });
        finished.map(move |finished, task| {
            let outputs = self.outputs.iter().map(|output| task.evaluate(output, finished));
            new_batch(&self.schema, outputs.collect::<Result<_>>()?, finished.num_rows())
        })
    }
}

fn has_map(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Map(..)) || expr.children().into_iter().any(has_map)
}

/// `expr`, with the outer names that the body of an `A.(x)` may read made locals around it.
///
/// Only the binder can tell which are the member's. It looks there first, and the locals stand for the group's values.
fn with_outer_names_as_locals(expr: &Expr, is_outer: &dyn Fn(&str) -> bool) -> Expr {
    let Ok(rewritten) = expr.rewrite(&mut |node| {
        let ExprKind::Map(list, body) = &node.kind else {
            return Ok::<_, std::convert::Infallible>(Aggregate::of(node).map(|_| node.clone()));
        };
        let map = Expr { kind: ExprKind::Map(Hidden::List.column().into(), body.clone()), span: node.span.clone() };
        let Needs::Only(read) = map.needs() else { return Ok(None) };
        let assign = |name: &str, value: Expr| Expr::from(ExprKind::Assign(name.into(), value.into()));
        let outer = read.keys().filter(|name| is_outer(name)).map(|name| assign(name, col(name)));
        let steps = [assign(&Hidden::List.name(), with_outer_names_as_locals(list, is_outer))]
            .into_iter()
            .chain(outer)
            .chain([map]);
        Ok(Some(ExprKind::Sequence(steps.collect()).into()))
    });
    rewritten
}

/// An error that suggests one of the input's fields, if `expr` names a field that does not exist.
fn blame_unknown_field(expr: &Expr, input: &Schema) -> Option<cursorx_expr::Error> {
    let Needs::Only(read) = expr.needs() else { return None };
    let unknown = read.keys().find(|name| !Hidden::is_name(name) && input.fields().find(name).is_none())?;
    Some(cursorx_expr::Error::unknown_field(unknown, input.fields().iter().map(|field| field.name().as_str())).at(expr))
}
