//! What every way of running a [`Join`] shares: its keys, its fields, and how a match is attached.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StructArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter, nullif};
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use cursorx_expr::{Bound, Expr, ExprKind, Needs, col, types};

use super::join::Taken;
use super::project::{check_unique, order_after};
use super::select::keep_rows;
use super::{Join, Misses, needs_of, resolve_named, show_named};
use crate::encoding::KeyType;
use crate::engine::{
    Demand, LINE, MIXED_KEY, Shape, SortKey, comparable_keys, field_index, new_batch, nullable_field, schema_of,
};
use crate::{Error, Result};

/// A [`Join`] whose keys are known on both sides.
#[derive(Clone)]
pub struct Matching(Join);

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

    /// The fields that the dimension's keys read.
    pub fn dimension_key_needs(&self, dimension: &Schema) -> Needs {
        needs_of(&self.0.dimension_keys, dimension)
    }

    /// The arguments as a script would write them.
    pub fn describe(&self, dimension: &str) -> String {
        let list = |exprs: &[Expr]| exprs.iter().map(Expr::to_string).collect::<Vec<_>>().join(":");
        let taken = match &self.0.taken {
            Taken::Fields(fields) => show_named(fields),
            Taken::Record(field) => format!("~:{field}"),
        };
        format!("{}, {dimension}:{}, {taken}", list(&self.0.keys), list(&self.0.dimension_keys))
    }

    /// Whether two rows of the dimension may have one key.
    pub fn allows_duplicates(&self) -> bool {
        self.0.first_match || self.only_filters()
    }

    /// If not, a later filter may rely on the rows that it drops being gone.
    pub fn keeps_every_row(&self) -> bool {
        self.0.misses == Misses::Keep
    }

    fn only_filters(&self) -> bool {
        self.0.misses == Misses::Only || matches!(&self.0.taken, Taken::Fields(fields) if fields.is_empty())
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
        let (ours, theirs) = (resolve(&self.0.keys, rows)?, resolve(&self.0.dimension_keys, dimension)?);
        let key_types = comparable_keys(&[(&ours, rows), (&theirs, dimension)])?;
        Ok((ours, theirs, key_types))
    }

    /// The fields that the join adds or replaces, each with its value in the dimension's row.
    fn taken(&self, dimension: &Schema) -> Result<Vec<(String, Expr)>> {
        match &self.0.taken {
            _ if self.0.misses == Misses::Only => Ok(Vec::new()),
            Taken::Fields(fields) => fields.iter().map(|field| resolve_named(field, dimension)).collect(),
            Taken::Record(field) => Ok(vec![(field.clone(), Expr { kind: ExprKind::Row, span: None })]),
        }
    }

    /// Whether the match takes the place of the field called `name`.
    pub fn replaces(&self, name: &str) -> bool {
        self.0.misses != Misses::Only && matches!(&self.0.taken, Taken::Record(field) if field == name)
    }

    /// As [`Verb::shape`](crate::engine::Verb::shape).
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

    /// As [`Verb::reads`](crate::engine::Verb::reads).
    pub fn reads(&self, input: &Shape) -> Needs {
        needs_of(&self.0.keys, &input.fields)
    }

    /// As [`Verb::demand`](crate::engine::Verb::demand).
    pub fn demand(&self, input: &Shape, wanted: &Demand) -> Demand {
        let mut needs = wanted.needs.clone();
        if let Taken::Record(field) = &self.0.taken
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
        let pairs = self.0.keys.iter().zip(&self.0.dimension_keys);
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
        Ok(Attach { kept, schema: schema_of(fields), values, misses: self.0.misses })
    }
}

/// Puts rows and their matches together.
pub struct Attach {
    kept: SchemaRef,
    schema: SchemaRef,
    /// `None` stands for the whole record.
    values: Vec<Option<Bound>>,
    misses: Misses,
}

impl Attach {
    /// The columns of what it gives.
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
