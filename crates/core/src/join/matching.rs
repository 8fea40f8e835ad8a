//! What every way of running a [`Join`] shares: its keys, its fields, and how a match is attached.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::nullif;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use cursorx_expr::{Bound, Expr, ExprKind, Needs, col, types};

use super::spec::Taken;
use super::{Join, Misses};
use crate::batch::{
    check_unique, field_index, keep_rows, needs_of, new_batch, nullable_field, project, records, schema_of, set_places,
    take_within,
};
use crate::encoding::KeyType;
use crate::error::{Error, Result};
use crate::fields::{computed_field, order_after, resolve_named, show_named};
use crate::order::{BoundKeys, SortKey, comparable_keys};
use crate::plan::{Input, Output, Properties, RowEffect, RuntimeFilter, Traits};
use crate::stream::Task;

/// A [`Join`] whose keys are known on both sides. Its inputs are the probe side and then the build side.
#[derive(Clone)]
pub struct Matching(Join);

/// A join that is bound to the columns of its inputs.
pub struct BoundJoin {
    /// The keys of the rows.
    pub probe_keys: BoundKeys,
    /// The keys of the dimension.
    pub build_keys: BoundKeys,
    /// The same two, resolved but not bound.
    pub orders: [Vec<SortKey>; 2],
    /// What messages call the dimension.
    pub build_name: String,
    /// Whether two rows of the dimension may have one key.
    pub allows_duplicates: bool,
    /// The dimension's columns that are read of a match.
    pub matched: SchemaRef,
    /// Puts rows and matches together.
    pub attach: Attach,
    /// Where the dimension's keys are wanted as a filter for the rows, and the type of the rows' first key.
    pub filter: Option<(RuntimeFilter, DataType)>,
}

impl Matching {
    /// If `join` names no keys of the dimension, they are its `own_keys`, given how many are wanted.
    pub fn new(mut join: Join, own_keys: impl FnOnce(usize) -> Vec<String>) -> Result<Self> {
        if join.dimension_keys.is_empty() {
            join.dimension_keys = own_keys(join.keys.len()).iter().map(col).collect();
        }
        if join.dimension_keys.is_empty() {
            return Err(Error::usage("the dimension has no key: name its key fields, or set them with keys(K)"));
        }
        Ok(Self(join))
    }

    /// The options, after the `letters` of its own, and the arguments, as a script would write them.
    pub fn describe(&self, letters: &str) -> String {
        let list = |exprs: &[Expr]| exprs.iter().map(Expr::to_string).collect::<Vec<_>>().join(":");
        let letters = ["", "i", "d"][self.0.misses as usize].to_owned() + letters;
        let taken = match &self.0.taken {
            Taken::Fields(fields) => show_named(fields),
            Taken::Record(field) => format!("~:{field}"),
        };
        let arguments = [list(&self.0.keys), list(&self.0.dimension_keys), taken].join(", ");
        format!("{}{letters}({})", if letters.is_empty() { "" } else { "@" }, arguments.trim_end_matches(", "))
    }

    /// The resolved keys of each input, and the types under which they compare.
    pub fn keys(&self, inputs: &[&Properties]) -> Result<([Vec<SortKey>; 2], Vec<KeyType>)> {
        let resolve = |keys: &[Expr], input: &Properties| {
            keys.iter().map(|key| Ok(SortKey::rising(key.resolve(&input.fields)?))).collect::<Result<Vec<_>>>()
        };
        let (probe, build) = (resolve(&self.0.keys, inputs[0])?, resolve(&self.0.dimension_keys, inputs[1])?);
        let key_types = comparable_keys(&[(&probe, &inputs[0].fields), (&build, &inputs[1].fields)])?;
        Ok(([probe, build], key_types))
    }

    /// The fields that the join adds or replaces, each with its value in the dimension's row.
    fn taken(&self, dimension: &Schema) -> Result<Vec<(String, Expr)>> {
        match &self.0.taken {
            _ if self.0.misses == Misses::Only => Ok(Vec::new()),
            Taken::Fields(fields) => fields.iter().map(|field| resolve_named(field, dimension)).collect(),
            Taken::Record(field) => Ok(vec![(field.clone(), ExprKind::Row.into())]),
        }
    }

    /// Whether the match takes the place of the field called `name`.
    fn replaces(&self, name: &str) -> bool {
        self.0.misses != Misses::Only && matches!(&self.0.taken, Taken::Record(field) if field == name)
    }

    /// As [`Operator::properties`](crate::plan::Operator::properties).
    pub fn properties(&self, inputs: &[&Properties]) -> Result<Properties> {
        self.keys(inputs)?;
        let (probe, build) = (&inputs[0].fields, &inputs[1].fields);
        let mut fields = probe.fields().to_vec();
        for (name, value) in self.taken(build)? {
            let field = computed_field(&name, &value, build)?;
            match field_index(probe, &name) {
                Ok(index) if self.replaces(&name) => fields[index] = field,
                Ok(_) => {
                    return Err(Error::usage(format!(
                        "the field {name} exists already: name the new one with x:F, or use run to change it"
                    )));
                }
                Err(_) => fields.push(field),
            }
        }
        check_unique(&fields)?;
        let order = order_after(&inputs[0].order, |name| (!self.replaces(name)).then(|| name.into()));
        Ok(Properties { fields: schema_of(fields), order })
    }

    /// As [`Operator::reads`](crate::plan::Operator::reads).
    pub fn reads(&self, inputs: &[&Properties], index: usize, wanted: &Needs) -> Needs {
        let fields = &inputs[index].fields;
        if index == 0 {
            return needs_of(&self.0.keys, fields);
        }
        let mut needs = needs_of(&self.0.dimension_keys, fields);
        needs.merge(&self.needs_of_match(fields, wanted));
        needs
    }

    /// The traits of a join that reads its dimension first.
    pub fn traits(&self) -> Traits {
        Traits {
            rows: if self.0.misses == Misses::Keep { RowEffect::Kept } else { RowEffect::Filtered },
            drained_inputs: &[1],
            matched_keys: vec![self.0.keys.clone(), self.0.dimension_keys.clone()],
            runtime_filter: self.0.keys.first().filter(|_| self.0.misses == Misses::Drop).map(|key| (0, key.clone())),
            ..Traits::default()
        }
    }

    /// What the `wanted` fields read of the matching row.
    fn needs_of_match(&self, dimension: &Schema, wanted: &Needs) -> Needs {
        let mut needs = Needs::none();
        for (name, value) in self.taken(dimension).unwrap_or_default() {
            match wanted.get(&name) {
                Some(members) if value.kind == ExprKind::Row => needs.merge(members),
                Some(_) => needs.merge(&value.needs()),
                None => {}
            }
        }
        needs
    }

    /// The join bound to its `inputs`, and the two of them.
    pub fn bind(&self, inputs: Vec<Input>, output: &Output) -> Result<(BoundJoin, Input, Input)> {
        let Ok([probe, build]) = <[Input; 2]>::try_from(inputs) else { unreachable!("a lookup has two inputs") };
        let (orders, key_types) = self.keys(&[&probe.properties, &build.properties])?;
        let matched =
            Arc::new(self.needs_of_match(&build.properties.fields, &output.needs).prune(&build.properties.fields));
        let mut taken = self.taken(&build.properties.fields)?;
        taken.retain(|(name, _)| output.needs.contains(name));
        let is_kept = |name: &str| output.schema.fields().find(name).is_some() && !self.replaces(name);
        let kept = schema_of(probe.schema.fields().iter().filter(|field| is_kept(field.name())).cloned());
        let first_key = orders[0][0].expr.bind(&probe.schema)?;
        let only_filters =
            self.0.misses == Misses::Only || matches!(&self.0.taken, Taken::Fields(fields) if fields.is_empty());
        let join = BoundJoin {
            probe_keys: BoundKeys::with_types(&orders[0], &probe.schema, &key_types)?,
            build_keys: BoundKeys::with_types(&orders[1], &build.schema, &key_types)?,
            orders,
            build_name: build.name.clone(),
            allows_duplicates: self.0.first_match || only_filters,
            attach: Attach::new(kept, taken, &matched, self.0.misses)?,
            matched,
            filter: output.filter.clone().map(|filter| (filter, types::logical(first_key.data_type()))),
        };
        Ok((join, probe, build))
    }
}

/// Puts rows and their matches together.
pub struct Attach {
    /// The columns of the rows that go on.
    kept: SchemaRef,
    /// The fields that are added. `None` stands for the whole record.
    added: Vec<Option<Bound>>,
    schema: SchemaRef,
    misses: Misses,
}

impl Attach {
    fn new(kept: SchemaRef, taken: Vec<(String, Expr)>, matched: &Schema, misses: Misses) -> Result<Self> {
        let (mut fields, mut added) = (kept.fields().to_vec(), Vec::new());
        for (name, value) in taken {
            let value = (value.kind != ExprKind::Row).then(|| value.bind(matched)).transpose()?;
            let record = || DataType::Struct(matched.fields().clone());
            fields.push(nullable_field(
                name,
                value.as_ref().map_or_else(record, |value| types::logical(value.data_type())),
            ));
            added.push(value);
        }
        Ok(Self { kept, added, schema: schema_of(fields), misses })
    }

    /// The columns of what it gives.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Makes it also pass on the rows' column `field`.
    pub fn pass_on(&mut self, field: arrow::datatypes::FieldRef) {
        let with_field =
            |schema: &Schema| schema_of([field.clone()].into_iter().chain(schema.fields().iter().cloned()));
        self.kept = with_field(&self.kept);
        self.schema = with_field(&self.schema);
    }

    /// Joins `batch` to `dimension`, given each row's match there, or null.
    pub fn apply(
        &self,
        batch: &RecordBatch,
        dimension: &RecordBatch,
        mut matches: UInt32Array,
        task: Task,
    ) -> Result<RecordBatch> {
        let found = matches.nulls().map(|nulls| nulls.inner().clone());
        let rows = match (self.misses, found) {
            (Misses::Only, found) => {
                return keep_rows(
                    batch,
                    &self.kept,
                    found.map_or(BooleanBuffer::new_unset(matches.len()), |found| !&found),
                );
            }
            (Misses::Drop, Some(found)) => {
                let (kept, all) = (set_places(&found), matches.values().clone());
                matches = UInt32Array::new(kept.iter().map(|&row| all[row as usize]).collect(), None);
                take_within(&project(batch, &self.kept)?, &kept.into(), usize::MAX)?
            }
            _ => project(batch, &self.kept)?,
        };
        let matched = take_within(dimension, &matches, task.max_bytes)?;
        let added = self.added.iter().map(|value| -> Result<ArrayRef> {
            let Some(value) = value else { return Ok(Arc::new(records(matched.clone(), matches.nulls().cloned())?)) };
            let values = task.evaluate(value, &matched)?;
            // An expression may have a value where all that it reads is null.
            match matches.nulls().filter(|_| *values.data_type() != DataType::Null) {
                Some(found) => Ok(nullif(&values, &BooleanArray::new(!found.inner(), None))?),
                None => Ok(values),
            }
        });
        let columns = rows.columns().iter().cloned().map(Ok).chain(added).collect::<Result<_>>()?;
        new_batch(&self.schema, columns, rows.num_rows())
    }
}
