//! A grouping bound to its input: each aggregate broken into reducers and a way to finish them.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Fields, Schema, SchemaRef};
use cursorx_expr::{Bound, Call, Expr, ExprKind, Needs, Value, col, types};

use super::best::Ranking;
use super::finish::Finish;
use super::grouping::{as_aggregate, counts_rows, has_aggregate};
use super::reducer::{end_value, extreme, sum};
use super::{Grouping, Groups, Reducer, counter};
use crate::encoding::KeyPart;
use crate::engine::{Shape, check_orderable, conform, new_batch, nullable_field, schema_of, sort_keys};
use crate::verbs::resolve_named;
use crate::{Error, Result};

/// How to compute some groups: from rows to states, and from states to fields.
pub struct Aggregation {
    keys: Vec<Bound>,
    inputs: Vec<(Expr, InputColumn)>,
    reductions: Vec<Reduction>,
    holistic: Vec<Holistic>,
    aggregates: Vec<Finish>,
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
    /// `None` if it is fed a [`Holistic`] aggregate's sorted values instead of rows.
    inputs: Option<Vec<usize>>,
    make: Box<dyn Fn() -> Box<dyn Reducer> + Send + Sync>,
}

/// An aggregate that is computed from its group's values in sorted order.
pub struct Holistic {
    /// Its place among the [`input_columns`](Aggregation::input_columns).
    pub input: usize,
    /// What it is.
    pub kind: HolisticKind,
}

/// The numbers are places among the [`reducers`](Aggregation::reducers).
#[derive(Clone, Copy)]
pub enum HolisticKind {
    /// `icount`: the reducer is to be given a column that is true once for each distinct value.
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
    pub fn bind(grouping: &Grouping, input: &Shape, columns: &SchemaRef, wanted: &Needs) -> Result<Self> {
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
        let hidden = |kind: &str, at: usize| format!("\0{kind}{at}");
        let mut outputs: Vec<_> =
            keys.iter().enumerate().map(|(at, (name, _))| (name.clone(), col(hidden("key", at)))).collect();
        for output in &grouping.outputs {
            let (name, expr) = resolve_named(output, &input.fields)?;
            if !wanted.contains(&name) {
                continue;
            }
            let is_outer =
                |name: &str| input.fields.fields().find(name).is_some() || keys.iter().any(|(key, _)| key == name);
            let over_groups = with_outer_names_as_locals(&expr, &is_outer).rewrite_in_scope(&mut |node, scope| {
                if as_aggregate(node).is_some() && scope.is_read_by(node) {
                    return Err(Error::usage(format!(
                        "{node} reads a name that is local, or a member's: compute that inside the aggregate"
                    )));
                } else if as_aggregate(node).is_none() && (scope.is_in_map || scope.is_read_by(node)) {
                    return Ok(None);
                }
                let names_key = |name: &String| *node == col(name) && input.fields.fields().find(name).is_none();
                if let Some(at) = keys.iter().position(|(name, key)| key == node || names_key(name)) {
                    return Ok::<_, Error>(Some(col(hidden("key", at))));
                }
                let finish = match (as_aggregate(node), &node.kind) {
                    (Some(call), _) => this.plan(call, columns).map_err(|error| error.at(node))?,
                    (_, ExprKind::Name(name)) if input.fields.fields().find(name).is_none() => return Ok(None),
                    (_, ExprKind::Name(_) | ExprKind::Member(..)) if !has_aggregate(node, &|_| true) => this
                        .plan_best(&[], false, node, 1, false, columns)
                        .map(|(at, ranking)| Finish::Single(at, ranking))?,
                    (_, ExprKind::Row) => {
                        return Err(Error::usage("among groups, ~ may stand only inside an aggregate, as in count(~)"));
                    }
                    _ => return Ok(None),
                };
                this.aggregates.push(finish);
                Ok(Some(Expr { span: node.span.clone(), ..col(hidden("aggregate", this.aggregates.len() - 1)) }))
            })?;
            outputs.push((name, over_groups));
        }
        outputs.retain(|(name, _)| wanted.contains(name));

        let no_states = this.reducers().iter_mut().map(|reducer| reducer.take(0)).collect::<Result<Vec<_>>>()?;
        let mut finished: Vec<_> =
            this.key_types().enumerate().map(|(at, key)| nullable_field(hidden("key", at), key)).collect();
        for (at, aggregate) in this.aggregates.iter().enumerate() {
            finished.push(nullable_field(hidden("aggregate", at), aggregate.apply(&no_states, 0)?.data_type().clone()));
        }
        this.finished = schema_of(finished);
        let bind = |expr: &Expr| {
            expr.bind(&this.finished).map_err(|error| blame_unknown_field(expr, &input.fields).unwrap_or(error))
        };
        this.outputs = outputs.iter().map(|(_, expr)| bind(expr)).collect::<Result<_, _>>()?;
        this.schema = schema_of(
            outputs.iter().zip(&this.outputs).map(|((name, _), bound)| nullable_field(name, bound.data_type().clone())),
        );
        Ok(this)
    }

    fn plan(&mut self, call: &Call, columns: &SchemaRef) -> Result<Finish> {
        let name = &*call.name;
        let section =
            |at: usize| -> Vec<&Expr> { call.args.0.get(at).into_iter().flatten().flatten().flatten().collect() };
        let (first, second, row) = (section(0), section(1), Expr { kind: ExprKind::Row, span: None });
        if let Some(letter) = call.options.chars().find(|&letter| (name, letter) != ("top", '1')) {
            return Err(cursorx_expr::Error::unknown_option(name, letter, if name == "top" { "1" } else { "" }).into());
        }
        let single = |(at, ranking)| Finish::Single(at, ranking);
        match (name, &first[..], &second[..]) {
            _ if counts_rows(call) => Ok(Finish::State(self.reduce("count", Some(Vec::new()), counter))),
            ("top", [n, value], []) => self.plan_top(call, n, &[value], None, columns),
            ("top", [n], keys @ [_, ..]) => self.plan_top(call, n, keys, Some(&row), columns),
            ("top", ..) => Err(Error::usage("top takes (n,x) for values, or (n;x,…) for records")),
            ("maxp" | "minp", keys @ [_, ..], []) => {
                let keys: Vec<_> = keys.iter().map(|&key| (key.clone(), name == "maxp")).collect();
                self.plan_best(&keys, false, &row, 1, true, columns).map(single)
            }

            (_, [value], []) => self.plan_on_value(name, value, columns),
            _ => Err(Error::usage(format!("{name} takes one argument"))),
        }
    }

    fn plan_on_value(&mut self, name: &str, value: &Expr, columns: &SchemaRef) -> Result<Finish> {
        if matches!(name, "min" | "max" | "median") {
            check_orderable(name, value, columns)?;
        }
        let (input, of) = self.input(value, columns)?;
        let count = |this: &mut Self| this.reduce("count", Some(vec![input]), counter);
        Ok(match name {
            "count" => Finish::State(count(self)),
            "icount" => {
                let at = self.reduce(&format!("icount of {input}"), None, counter);
                self.add_holistic(input, HolisticKind::Distinct(at));
                Finish::State(at)
            }
            _ if of == DataType::Null => Finish::Null,
            "first" | "last" if end_value(&of, false).is_some() => {
                let (kept, latest) = (of.clone(), name == "last");
                Finish::EndValue(
                    self.reduce(name, Some(vec![input]), move || end_value(&kept, latest).unwrap_or_else(counter)),
                    of,
                )
            }
            "first" | "last" => self
                .plan_best(&[], name == "last", value, 1, true, columns)
                .map(|(at, ranking)| Finish::Single(at, ranking))?,
            "sum" | "avg" if !types::is_number(&of) => return Err(Error::wrong_types(name, [&of])),
            "sum" | "avg" => {
                let summed = of.clone();
                let at = self.reduce("sum", Some(vec![input]), move || sum(&summed));
                match name {
                    "avg" => Finish::Average { sum: at, count: count(self), of },
                    _ if of == DataType::Float64 => Finish::State(at),
                    _ => Finish::Sum(at, of),
                }
            }
            "median" if of == DataType::Boolean => return Err(Error::wrong_types(name, [&of])),
            "median" => {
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
            _ => self.plan_extreme(name, Some(vec![input, input]), &of, name == "max")?.1,
        })
    }

    /// The reducer's inputs are the value twice over: as the rank and as what is kept.
    fn plan_extreme(
        &mut self,
        label: &str,
        inputs: Option<Vec<usize>>,
        of: &DataType,
        largest: bool,
    ) -> Result<(usize, Finish)> {
        let ranking = Ranking::new(vec![KeyPart { descending: largest, ..KeyPart::rising(of) }], false, of, 1, true)?;
        let (fixed_width, of, best) = (extreme(of, largest).is_some(), of.clone(), ranking.clone());
        let at = self.reduce(label, inputs, move || extreme(&of, largest).unwrap_or_else(|| best.reducer()));
        Ok((at, if fixed_width { Finish::State(at) } else { Finish::Single(at, ranking) }))
    }

    /// Without a `record` to keep, the value of the only key is kept.
    fn plan_top(
        &mut self,
        call: &Call,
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
        let (at, ranking) = self.plan_best(&ranked, false, record.unwrap_or(keys[0]), keep, true, columns)?;
        Ok(if call.options.is_empty() { Finish::List(at, ranking) } else { Finish::Single(at, ranking) })
    }

    /// Keeps `value` from the best rows by `keys`, each with whether it is descending.
    fn plan_best(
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
        Ok((self.reduce(&label, Some(inputs), move || best.reducer()), ranking))
    }

    /// The place and type of the input column that holds `expr`.
    fn input(&mut self, expr: &Expr, columns: &SchemaRef) -> Result<(usize, DataType)> {
        let at = self.inputs.iter().position(|(known, _)| known == expr).unwrap_or(self.inputs.len());
        if at == self.inputs.len() {
            let visible =
                || schema_of(columns.fields().iter().filter(|field| !field.name().starts_with('\0')).cloned());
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
        make: impl Fn() -> Box<dyn Reducer> + Send + Sync + 'static,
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
    pub fn key_columns(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        Ok(self.keys.iter().map(|key| key.evaluate(batch)).collect::<Result<_, _>>()?)
    }

    /// Each row's arguments to the aggregates.
    pub fn input_columns(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let column = |(_, input): &(Expr, InputColumn)| match input {
            InputColumn::Value(bound) => Ok(bound.evaluate(batch)?),
            InputColumn::Record(fields) => Ok(Arc::new(StructArray::from(conform(batch, fields)?)) as ArrayRef),
        };
        self.inputs.iter().map(column).collect()
    }

    /// A fresh set of reducers.
    pub fn reducers(&self) -> Vec<Box<dyn Reducer>> {
        self.reductions.iter().map(|reduction| (reduction.make)()).collect()
    }

    /// The places of the reducers that are fed by rows.
    pub fn fed_by_rows(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.reductions.len()).filter(|&at| self.reductions[at].inputs.is_some())
    }

    /// The fields of those reducers' states.
    pub fn state_fields(&self) -> Result<Fields> {
        self.fed_by_rows()
            .map(|at| Ok(nullable_field("", (self.reductions[at].make)().take(0)?.data_type().clone())))
            .collect()
    }

    /// Feeds one batch's [`input_columns`](Self::input_columns) to `reducers`.
    pub fn update(
        &self,
        reducers: &mut [Box<dyn Reducer>],
        groups: Groups<'_>,
        columns: &[ArrayRef],
        position: u64,
    ) -> Result<()> {
        for (reduction, reducer) in self.reductions.iter().zip(reducers) {
            if let Some(inputs) = &reduction.inputs {
                reducer.update(groups, &inputs.iter().map(|&at| columns[at].clone()).collect::<Vec<_>>(), position)?;
            }
        }
        Ok(())
    }

    /// The result for `rows` complete groups.
    pub fn finish(&self, keys: &[ArrayRef], states: &[ArrayRef], rows: usize) -> Result<RecordBatch> {
        let aggregates = self.aggregates.iter().map(|aggregate| aggregate.apply(states, rows));
        let finished =
            new_batch(&self.finished, keys.iter().cloned().map(Ok).chain(aggregates).collect::<Result<_>>()?, rows)?;
        new_batch(
            &self.schema,
            self.outputs.iter().map(|output| output.evaluate(&finished)).collect::<Result<_, _>>()?,
            rows,
        )
    }
}

/// `expr`, with the outer names that the body of an `A.(x)` may read made locals around it.
///
/// Only the binder can tell which are the member's. It looks there first, and the locals stand for the group's values.
fn with_outer_names_as_locals(expr: &Expr, is_outer: &dyn Fn(&str) -> bool) -> Expr {
    const LIST: &str = "\0list";
    let Ok(rewritten) = expr.rewrite(&mut |node| {
        let ExprKind::Map(list, body) = &node.kind else {
            return Ok::<_, std::convert::Infallible>(as_aggregate(node).map(|_| node.clone()));
        };
        let map = Expr { kind: ExprKind::Map(col(LIST).into(), body.clone()), span: node.span.clone() };
        let Needs::Only(read) = map.needs() else { return Ok(None) };
        let assign = |name: &str, value: Expr| Expr::from(ExprKind::Assign(name.into(), value.into()));
        let outer = read.keys().filter(|name| is_outer(name)).map(|name| assign(name, col(name)));
        let steps = [assign(LIST, with_outer_names_as_locals(list, is_outer))].into_iter().chain(outer).chain([map]);
        Ok(Some(ExprKind::Sequence(steps.collect()).into()))
    });
    rewritten
}

/// An error that suggests one of the input's fields, if `expr` names a field that does not exist.
fn blame_unknown_field(expr: &Expr, input: &Schema) -> Option<cursorx_expr::Error> {
    let Needs::Only(read) = expr.needs() else { return None };
    let unknown = read.keys().find(|name| !name.starts_with('\0') && input.fields().find(name).is_none())?;
    Some(cursorx_expr::Error::unknown_field(unknown, input.fields().iter().map(|field| field.name().as_str())).at(expr))
}
