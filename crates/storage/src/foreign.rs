//! Parquet and Arrow files of other tools, under the types that we compute on.
//!
//! Most types widen to ours. Times are guessed to fit microseconds. Where a value proves that wrong they get
//! nanoseconds, or keep the file's type if they lie too far off.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use cursorx_core::internal::{Properties, Pushdown, Scan, Stream, decoded_bytes, new_batch, schema_of};
use cursorx_core::{Context, Error, ErrorKind, Result};
use cursorx_expr::types::{self, TimeForm};
use cursorx_expr::{Needs, Provenance, original};

/// A scan that converts the columns of another.
pub(crate) struct Foreign {
    context: Context,
    /// Gives the file's own types.
    raw: Box<dyn Scan>,
    fields: SchemaRef,
}

impl Foreign {
    pub fn new(context: &Context, raw: impl Scan + 'static) -> Result<Self> {
        let own = raw.properties()?.fields;
        // A guess that is wrong cannot be mended on a pipe.
        let certain = || schema_of(own.fields().iter().map(|field| original::adopt(field, types::canonical).into()));
        let fields = if raw.is_restartable() { our_fields(&own) } else { certain() };
        Ok(Self { context: context.clone(), fields, raw: Box::new(raw) })
    }
}

/// A file's fields under our types. Each remembers its own.
pub(crate) fn our_fields(raw: &Schema) -> SchemaRef {
    schema_of(raw.fields().iter().map(|raw| {
        let provenance = Provenance { is_guess: may_lose(raw.data_type()), ..Provenance::of(raw).text.into() };
        Arc::new(provenance.mark(original::adopt(raw, in_microseconds)))
    }))
}

fn in_microseconds(raw: &DataType) -> DataType {
    match raw {
        DataType::Timestamp(..) => TimeForm { has_nanos: false, ..TimeForm::of(raw) }.datetime(),
        DataType::Time64(_) => types::TIME,
        _ => types::canonical(raw),
    }
}

/// Whether a value of this type can have no equal in microseconds or days.
fn may_lose(data_type: &DataType) -> bool {
    match data_type {
        DataType::Timestamp(unit, _) | DataType::Time64(unit) => *unit != TimeUnit::Microsecond,
        DataType::Date64 => true,
        DataType::Dictionary(_, values) => may_lose(values),
        DataType::Union(..) => false,
        other => children(other).into_iter().any(may_lose),
    }
}

fn is_guess(field: &FieldRef) -> bool {
    Provenance::of(field).is_guess
}

impl Scan for Foreign {
    fn name(&self) -> String {
        self.raw.name()
    }

    fn properties(&self) -> Result<Properties> {
        Ok(Properties::unordered(self.fields.clone()))
    }

    fn open(&self, pushdown: &Pushdown) -> Result<Stream> {
        let (path, stream) = (PathBuf::from(self.name()), self.raw.open(pushdown)?);
        let wanted = self.fields.fields().iter().filter(|field| pushdown.needs.contains(field.name()));
        let schema = schema_of(wanted.cloned());
        Ok(stream.map_batches(move |batch, task| {
            let bytes = batch.columns().iter().map(|column| decoded_bytes(column, task.max_bytes)).sum();
            if bytes > task.max_bytes {
                return Err(Error::too_large(bytes));
            }
            let columns = schema.fields().iter().enumerate().map(|(at, field)| {
                let is_in_place = batch.schema_ref().fields().get(at).is_some_and(|found| found.name() == field.name());
                let column = batch.column(if is_in_place { at } else { batch.schema_ref().index_of(field.name())? });
                convert(&path, column, field)
            });
            new_batch(&schema, columns.collect::<Result<_>>()?, batch.num_rows())
        }))
    }

    fn is_restartable(&self) -> bool {
        self.raw.is_restartable()
    }

    fn infer(&mut self, needs: &Needs) -> Result<bool> {
        Ok(self.raw.is_restartable() && infer(&mut self.fields, needs, &self.context, |wanted| self.raw.open(wanted))?)
    }
}

/// A `column` of the file at `path` under the type of our `field`.
pub(crate) fn convert(path: &Path, column: &ArrayRef, field: &FieldRef) -> Result<ArrayRef> {
    types::cast_exact(column, field.data_type()).map_err(|error| match is_guess(field) {
        true => {
            ErrorKind::Inexact { path: path.into(), field: field.name().clone(), problem: error.to_string() }.into()
        }
        false => Error::bad_file(path, format!("in field {}: {error}", field.name())),
    })
}

/// Settles the guesses among the needed `fields` by reading them in the file's own types. True if there were any.
pub(crate) fn infer(
    fields: &mut SchemaRef,
    needs: &Needs,
    context: &Context,
    open_raw: impl FnOnce(&Pushdown) -> Result<Stream>,
) -> Result<bool> {
    let guesses = fields.fields().iter().filter(|field| is_guess(field) && needs.contains(field.name()));
    let mut choices: HashMap<_, _> = guesses.map(|field| (field.name().clone(), choices_for(field))).collect();
    if choices.is_empty() {
        return Ok(false);
    }
    let wanted = Needs::Only(choices.keys().map(|name| (name.clone(), Needs::All)).collect());
    open_raw(&Pushdown::new(context, wanted))?.for_each(|batch| {
        for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let Some(left) = choices.get_mut(field.name()) else { continue };
            while left.len() > 1 && types::cast_exact(column, left[0].data_type()).is_err() {
                left.remove(0);
            }
        }
        Ok(())
    })?;
    let settle = |field: &FieldRef| choices.get(field.name()).map_or(field, |left| &left[0]).clone();
    *fields = schema_of(fields.fields().iter().map(settle));
    Ok(true)
}

/// What a field that is a `guess` may turn out to be. Each choice holds all that those before it do.
fn choices_for(guess: &Field) -> Vec<FieldRef> {
    let own = Provenance::from(Provenance::of(guess).text).mark(original::restored(guess));
    [in_microseconds, types::canonical, DataType::clone].map(|scalar| original::adopt(&own, scalar).into()).into()
}

/// The types of the arrays within one of `data_type`. A dictionary's values lie apart, and are not among them.
pub(crate) fn children(data_type: &DataType) -> Vec<&DataType> {
    use DataType::*;
    match data_type {
        List(member) | LargeList(member) | ListView(member) | LargeListView(member) => vec![member.data_type()],
        FixedSizeList(member, _) | Map(member, _) => vec![member.data_type()],
        Struct(members) => members.iter().map(|member| member.data_type()).collect(),
        Union(members, _) => members.iter().map(|(_, member)| member.data_type()).collect(),
        RunEndEncoded(ends, values) => vec![ends.data_type(), values.data_type()],
        _ => Vec::new(),
    }
}

/// The shape of a file with this `schema`, in its own types.
pub(crate) fn foreign_properties(path: &Path, schema: &Schema) -> Result<Properties> {
    let mut names = HashSet::new();
    if let Some(field) = schema.fields().iter().find(|field| !names.insert(field.name())) {
        return Err(Error::bad_file(path, format!("it has two fields called {}", field.name())));
    }
    let field = |field: &FieldRef| {
        Arc::new(Provenance::from(Provenance::of(field).text).mark(original::forgotten(field).with_nullable(true)))
    };
    Ok(Properties::unordered(schema_of(schema.fields().iter().map(field))))
}

/// Runs a library's decoder on the file at `path`. Decoders trust some of what they read, and can panic on damage.
pub(crate) fn contained<T, E: std::fmt::Display>(path: &Path, decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(decode)) {
        Ok(decoded) => decoded.map_err(|problem| Error::bad_file(path, problem)),
        Err(_) => Err(Error::bad_file(path, "it is damaged")),
    }
}
