//! Making the types of several inputs agree.

use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use cursorx_expr::{Expr, ExprKind, Needs, types};

use super::{Demand, Dialect, MIXED_KEY, Plan, Stream, field_index, nullable_field, schema_of};
use crate::{Context, Cursor, Error, Result};

/// The context of the first of `inputs`, which the combined cursor runs in.
pub fn same_context(inputs: &[Plan]) -> Result<Context> {
    inputs.first().map(|plan| plan.context().clone()).ok_or_else(|| Error::usage("there are no cursors to combine"))
}

/// Inputs with the same set of fields, matched by name and widened to common types.
pub struct Alike(pub Vec<Plan>);

impl Alike {
    /// Checks that `inputs` are alike. Where guessed types clash, they are settled and then widened to text.
    pub fn new(inputs: impl IntoIterator<Item = Cursor>) -> Result<Self> {
        let mut this = Self(inputs.into_iter().map(Cursor::into_plan).collect::<Result<_>>()?);
        let demand = Demand::new(&same_context(&this.0)?, Needs::none());
        let clashing = this.clashing_fields()?;
        for (plan, name) in
            clashing.iter().flat_map(|name| (0..this.0.len()).map(move |plan| (plan, name))).collect::<Vec<_>>()
        {
            this.0[plan].settle(&demand.of(Needs::field(name)))?;
        }
        this.widen()?;
        this.fields()?;
        Ok(this)
    }

    /// Reads fields whose types clash as text, where those types were guessed. True if any changed.
    pub fn widen(&mut self) -> Result<bool> {
        let mut changed = false;
        for name in self.clashing_fields()? {
            for plan in &mut self.0 {
                changed |= plan.read_as_text(&name)?;
            }
        }
        Ok(changed)
    }

    fn clashing_fields(&self) -> Result<Vec<String>> {
        let fields = self.0[0].shape().fields.fields().iter().zip(self.common_fields()?);
        Ok(fields.filter(|(_, common)| common.is_err()).map(|(field, _)| field.name().clone()).collect())
    }

    /// Each field under its common type, or why it has none.
    fn common_fields(&self) -> Result<Vec<Result<FieldRef>>> {
        let first = &self.0[0].shape().fields;
        let mut common: Vec<Result<FieldRef>> = first.fields().iter().cloned().map(Ok).collect();
        for plan in self.0[1..].iter().filter(|plan| plan.shape().fields != *first) {
            let fields = &plan.shape().fields;
            let lacks = |from: &SchemaRef, to: &SchemaRef| {
                from.fields().iter().find(|field| to.fields().find(field.name()).is_none()).cloned()
            };
            if let Some(odd) = lacks(first, fields).or_else(|| lacks(fields, first)) {
                let (odd, one, other) = (odd.name(), self.0[0].name(), plan.name());
                return Err(Error::usage(format!(
                    "the fields of {one} and {other} differ: only one of them has {odd}"
                )));
            }
            for slot in &mut common {
                let Ok(ours) = slot else { continue };
                let (name, theirs) = (ours.name(), fields.field(field_index(fields, ours.name())?).data_type());
                *slot = match types::common(ours.data_type(), theirs) {
                    Some(same) if same == *ours.data_type() => continue,
                    Some(wider) => Ok(nullable_field(name, wider)),
                    None => Err(Error::wrong_types(&format!("one field, {name},"), [ours.data_type(), theirs])),
                };
            }
        }
        Ok(common)
    }

    /// The fields in the first input's order.
    pub fn fields(&self) -> Result<SchemaRef> {
        Ok(schema_of(self.common_fields()?.into_iter().collect::<Result<Vec<_>>>()?))
    }

    /// See [`Origin::line_width`](super::Origin::line_width).
    pub fn line_width(&self, dialect: &Dialect) -> Option<usize> {
        let width = self.0[0].line_width(dialect)?;
        let names = |plan: &Plan| {
            plan.shape().fields.fields()[..width].iter().map(|field| field.name().clone()).collect::<Vec<_>>()
        };
        self.0
            .iter()
            .all(|plan| plan.line_width(dialect) == Some(width) && names(plan) == names(&self.0[0]))
            .then_some(width)
    }

    /// Opens one input, with its batches cast to `schema`.
    pub fn open(&self, index: usize, demand: &Demand, schema: &SchemaRef) -> Result<Stream> {
        Ok(self.0[index].open(demand)?.conformed(schema.clone()))
    }

    /// The names of the first few inputs.
    pub fn names(&self) -> String {
        let mut names: Vec<_> = self.0.iter().take(3).map(Plan::name).collect();
        names.dedup();
        names.join(", ") + if self.0.len() > 3 { ", …" } else { "" }
    }
}

/// Where one input's key is text only because some of its numbers are codes such as `007`, reads the
/// other inputs' guessed keys as text too. Each input comes with its keys. True if any changed.
pub fn match_text_keys(inputs: &mut [Plan], keys: &[Vec<Expr>]) -> Result<bool> {
    let mut changed = false;
    for at in 0..keys.iter().map(Vec::len).min().unwrap_or(0) {
        let field = |(plan, keys): (&Plan, &Vec<Expr>)| match &keys[at].resolve(&plan.shape().fields).ok()?.kind {
            ExprKind::Name(name) => plan.shape().fields.fields().find(name).map(|(_, field)| field.clone()),
            _ => None,
        };
        let fields: Vec<_> = inputs.iter().zip(keys).map(field).collect();
        if fields.iter().flatten().any(|field| field.metadata().contains_key(MIXED_KEY)) {
            for (plan, field) in inputs.iter_mut().zip(fields) {
                if let Some(field) = field.filter(|field| *field.data_type() != DataType::Utf8) {
                    changed |= plan.read_as_text(field.name())?;
                }
            }
        }
    }
    Ok(changed)
}
