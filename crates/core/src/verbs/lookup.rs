//! Joining each row to at most one row of a dimension: what is asked for, and how a match is attached.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StructArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter, nullif};
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use cursorx_expr::{Bound, Expr, ExprKind, IntoExpr, IntoNamed, Named, Needs, col, types};

use super::project::{check_unique, order_after};
use super::select::keep_rows;
use super::{Dimension, exprs, named, needs_of, resolve_named, show_named};
use crate::encoding::KeyType;
use crate::engine::{
    BoundKeys, Demand, Input, LINE, MIXED_KEY, Operator, Shape, SortKey, Verb, comparable_keys, field_index, new_batch,
    nullable_field, schema_of,
};
use crate::{Error, Result, Table};

/// What a lookup does with a row that matches nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Misses {
    /// Keeps it, with nulls for the dimension's values.
    #[default]
    Keep,
    /// Drops it: `@i` in scripts.
    Drop,
    /// Keeps such rows and no others, unchanged: `@d` in scripts.
    Only,
}

/// How rows are matched with a dimension, and what they take from it.
///
/// A null key matches nothing. Numbers match exactly across types. Two dimension rows with one key
/// are an error, unless the join only filters or [`first_match`](Self::first_match) is set.
#[derive(Clone, Debug)]
#[must_use]
pub struct Join {
    pub(super) keys: Vec<Expr>,
    pub(super) dimension_keys: Vec<Expr>,
    pub(super) taken: Taken,
    pub(super) misses: Misses,
    pub(super) first_match: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Taken {
    Fields(Vec<Named>),
    Record(String),
}

impl Join {
    /// Matches `keys` of each row with `dimension_keys`; if there are none, with the dimension's own key.
    pub fn on(
        keys: impl IntoIterator<Item = impl IntoExpr>,
        dimension_keys: impl IntoIterator<Item = impl IntoExpr>,
    ) -> Result<Self> {
        let (keys, dimension_keys) = (exprs(keys)?, exprs(dimension_keys)?);
        Ok(Self { keys, dimension_keys, taken: Taken::Fields(Vec::new()), misses: Misses::Keep, first_match: false })
    }

    /// Adds these fields, computed from the matching row.
    pub fn fields(self, fields: impl IntoIterator<Item = impl IntoNamed>) -> Result<Self> {
        Ok(Self { taken: Taken::Fields(named(fields)?), ..self })
    }

    /// Puts the whole matching row into `field`, which is replaced or added. Only members that are read are gathered.
    pub fn record(self, field: impl Into<String>) -> Self {
        Self { taken: Taken::Record(field.into()), ..self }
    }

    /// Says what becomes of rows that match nothing.
    pub fn misses(self, misses: Misses) -> Self {
        Self { misses, ..self }
    }

    /// Lets the first of several dimension rows with one key be the match.
    pub fn first_match(self) -> Self {
        Self { first_match: true, ..self }
    }
}

/// What every way of running a [`Join`] shares.
#[doc(hidden)]
impl Join {
    pub fn or_keys_of(mut self, own_keys: &[String]) -> Result<Self> {
        if self.dimension_keys.is_empty() {
            self.dimension_keys = own_keys.iter().map(col).collect();
        }
        if self.dimension_keys.is_empty() {
            return Err(Error::usage("the dimension has no key: name its key fields, or set them with keys(K)"));
        }
        Ok(self)
    }

    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    pub fn dimension_key_needs(&self, dimension: &Schema) -> Needs {
        needs_of(&self.dimension_keys, dimension)
    }

    pub fn describe(&self, dimension: &str) -> String {
        let list = |exprs: &[Expr]| exprs.iter().map(Expr::to_string).collect::<Vec<_>>().join(":");
        let taken = match &self.taken {
            Taken::Fields(fields) => show_named(fields),
            Taken::Record(field) => format!("~:{field}"),
        };
        format!("{}, {dimension}:{}, {taken}", list(&self.keys), list(&self.dimension_keys))
    }

    pub fn allows_duplicates(&self) -> bool {
        self.first_match || self.only_filters()
    }

    /// If not, a later filter may rely on the rows that it drops being gone.
    pub fn keeps_every_row(&self) -> bool {
        self.misses == Misses::Keep
    }

    fn only_filters(&self) -> bool {
        self.misses == Misses::Only || matches!(&self.taken, Taken::Fields(fields) if fields.is_empty())
    }

    /// The resolved keys of the rows and of the dimension, and the types under which they compare.
    pub fn resolve_keys(
        &self,
        rows: &Schema,
        dimension: &Schema,
    ) -> Result<(Vec<SortKey>, Vec<SortKey>, Vec<KeyType>)> {
        let resolve = |keys: &[Expr], fields| {
            keys.iter().map(|key| Ok(SortKey::rising(key.resolve(fields)?))).collect::<Result<Vec<_>>>()
        };
        let (ours, theirs) = (resolve(&self.keys, rows)?, resolve(&self.dimension_keys, dimension)?);
        let key_types = comparable_keys(&[(&ours, rows), (&theirs, dimension)])?;
        Ok((ours, theirs, key_types))
    }

    /// The fields that the join adds or replaces, each with its value in the dimension's row.
    fn taken(&self, dimension: &Schema) -> Result<Vec<(String, Expr)>> {
        match &self.taken {
            _ if self.misses == Misses::Only => Ok(Vec::new()),
            Taken::Fields(fields) => fields.iter().map(|field| resolve_named(field, dimension)).collect(),
            Taken::Record(field) => Ok(vec![(field.clone(), Expr { kind: ExprKind::Row, span: None })]),
        }
    }

    pub fn replaces(&self, name: &str) -> bool {
        self.misses != Misses::Only && matches!(&self.taken, Taken::Record(field) if field == name)
    }

    pub fn shape(&self, input: &Shape, dimension: &Schema) -> Result<Shape> {
        self.resolve_keys(&input.fields, dimension)?;
        let mut fields = input.fields.fields().to_vec();
        for (name, value) in self.taken(dimension)? {
            let field = nullable_field(&name, types::logical(value.bind(dimension)?.data_type()));
            match field_index(&input.fields, &name) {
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
        let kept = input.fields.fields().iter().map(|field| field.name().as_str()).filter(|name| !self.replaces(name));
        Ok(Shape {
            order: order_after(&input.order, &kept.map(|name| (name, name)).collect::<HashMap<_, _>>()),
            fields: schema_of(fields),
        })
    }

    pub fn reads(&self, input: &Shape) -> Needs {
        needs_of(&self.keys, &input.fields)
    }

    pub fn demand(&self, input: &Shape, wanted: &Demand) -> Demand {
        let mut needs = wanted.needs.clone();
        if let Taken::Record(field) = &self.taken
            && self.replaces(field)
        {
            needs.remove(field);
        }
        needs.merge(&self.reads(input));
        wanted.of(needs)
    }

    /// What the `wanted` fields read of the matching row.
    pub fn needs_of_match(&self, dimension: &Schema, wanted: &Needs) -> Result<Needs> {
        let mut needs = Needs::none();
        for (name, value) in self.taken(dimension)? {
            match wanted.get(&name) {
                Some(members) if value.kind == ExprKind::Row => needs.merge(members),
                Some(_) => needs.merge(&value.needs()),
                None => {}
            }
        }
        Ok(needs)
    }

    /// The key fields on one side that are numbers or dates where the other side has mixed text.
    pub fn wanted_as_text(&self, rows: &Schema, dimension: &Schema) -> [Vec<String>; 2] {
        let field = |key: &Expr, fields: &Schema| match key.resolve(fields).ok().as_ref().map(|key| &key.kind) {
            Some(ExprKind::Name(name)) => fields.fields().find(name).map(|(_, field)| field.clone()),
            _ => None,
        };
        let pairs = self.keys.iter().zip(&self.dimension_keys);
        let pairs: Vec<[FieldRef; 2]> =
            pairs.filter_map(|(ours, theirs)| Some([field(ours, rows)?, field(theirs, dimension)?])).collect();
        [0, 1].map(|side| {
            let clashing = pairs.iter().filter(|pair| pair[1 - side].metadata().contains_key(MIXED_KEY));
            clashing.map(|pair| pair[side].name().clone()).collect()
        })
    }

    /// How to attach matches, which have the columns `matched`, to rows with the columns `rows`.
    pub fn attach(&self, rows: &Schema, dimension: &Schema, matched: &Schema, wanted: &Demand) -> Result<Attach> {
        let is_wanted = |name: &str| if name == LINE { wanted.wants_lines() } else { wanted.needs.contains(name) };
        let kept = rows.fields().iter().filter(|field| is_wanted(field.name()) && !self.replaces(field.name()));
        let kept = schema_of(kept.cloned());
        let (mut fields, mut values) = (kept.fields().to_vec(), Vec::new());
        for (name, value) in self.taken(dimension)?.into_iter().filter(|(name, _)| is_wanted(name)) {
            let value = (value.kind != ExprKind::Row).then(|| value.bind(matched)).transpose()?;
            let record = || DataType::Struct(matched.fields().clone());
            fields.push(nullable_field(name, value.as_ref().map_or_else(record, |value| value.data_type().clone())));
            values.push(value);
        }
        Ok(Attach { kept, schema: schema_of(fields), values, misses: self.misses })
    }
}

/// Puts rows and their matches together.
#[doc(hidden)]
pub struct Attach {
    kept: SchemaRef,
    schema: SchemaRef,
    /// `None` stands for the whole record.
    values: Vec<Option<Bound>>,
    misses: Misses,
}

impl Attach {
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// `matches` holds each row's match, or null; so do its members.
    pub fn apply(&self, rows: &RecordBatch, matches: StructArray) -> Result<RecordBatch> {
        let found =
            matches.nulls().map_or_else(|| BooleanBuffer::new_set(matches.len()), |nulls| nulls.inner().clone());
        let (rows, matches) = match self.misses {
            Misses::Only => return keep_rows(rows, &self.kept, !&found),
            Misses::Drop if matches.null_count() > 0 => {
                let matches = filter(&matches, &BooleanArray::new(found.clone(), None))?;
                (keep_rows(rows, &self.kept, found.clone())?, matches.as_struct().clone())
            }
            _ => (crate::engine::conform(rows, &self.kept)?, matches),
        };
        let matched =
            new_batch(&schema_of(matches.fields().iter().cloned()), matches.columns().to_vec(), matches.len())?;
        let values = self.values.iter().map(|value| -> Result<ArrayRef> {
            let Some(value) = value else { return Ok(Arc::new(matches.clone())) };
            let values = value.evaluate(&matched)?;
            let may_have_values_for_misses = matches.null_count() > 0 && *values.data_type() != DataType::Null;
            Ok(if may_have_values_for_misses { nullif(&values, &BooleanArray::new(!&found, None))? } else { values })
        });
        new_batch(
            &self.schema,
            rows.columns().iter().cloned().map(Ok).chain(values).collect::<Result<_>>()?,
            rows.num_rows(),
        )
    }
}

/// A join against a table in memory.
pub(super) struct Lookup {
    pub table: Table,
    pub join: Join,
}

impl Verb for Lookup {
    fn describe(&self) -> String {
        format!("join({})", self.join.describe("table"))
    }

    fn shape(&self, input: &Shape) -> Result<Shape> {
        self.join.shape(input, self.table.schema())
    }

    fn reads(&self, input: &Shape) -> Needs {
        self.join.reads(input)
    }

    fn demand(&self, input: &Shape, wanted: &Demand) -> Demand {
        self.join.demand(input, wanted)
    }

    fn open(&self, input: &Input<'_>, wanted: &Demand) -> Result<Operator> {
        let fields = self.table.schema();
        let (ours, theirs, key_types) = self.join.resolve_keys(&input.shape.fields, fields)?;
        let matched = Arc::new(self.join.needs_of_match(fields, &wanted.needs)?.prune(fields));
        let theirs = BoundKeys::with_types(&theirs, fields, &key_types)?;
        let name = self.table.name();
        let dimension = Dimension::build(
            input.context,
            name,
            self.table.batches(),
            &theirs,
            &matched,
            self.join.allows_duplicates(),
        )?;
        dimension.into_stage(
            &self.join,
            BoundKeys::with_types(&ours, &input.schema, &key_types)?,
            &input.schema,
            fields,
            wanted,
        )
    }

    fn keeps_field(&self, input: &Shape, index: usize) -> bool {
        !self.join.replaces(input.fields.field(index).name())
    }

    fn yields_to_filters(&self) -> bool {
        self.join.keeps_every_row()
    }

    fn wants_as_text(&self, input: &Shape) -> Vec<String> {
        let [ours, _] = self.join.wanted_as_text(&input.fields, self.table.schema());
        ours
    }
}
