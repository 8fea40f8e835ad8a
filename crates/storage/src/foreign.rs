//! Parquet and Arrow files of other tools, under the types that we compute on.
//!
//! Most types widen to ours. A time may not, if it has nanoseconds or lies too far off: our type is then a guess,
//! and where a value proves it wrong the column keeps the file's type, which is passed through.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, TimeUnit};
use cursorx_core::internal::{
    GUESSED_KEY, Properties, Pushdown, Scan, Stream, decoded_bytes, new_batch, nullable_field, schema_of,
};
use cursorx_core::{Context, Error, ErrorKind, Result};
use cursorx_expr::{Needs, types};

pub(crate) struct Foreign {
    context: Context,
    /// Gives the file's own types.
    raw: Box<dyn Scan>,
    fields: Vec<FieldRef>,
    keeps_dictionaries: bool,
}

impl Foreign {
    pub fn new(context: &Context, raw: impl Scan + 'static) -> Result<Self> {
        let field = |raw: &FieldRef| {
            let field = Field::new(raw.name(), our_type(raw.data_type()), true);
            Arc::new(if may_lose(raw.data_type()) { field.with_metadata([(GUESSED_KEY, "")]) } else { field })
        };
        Ok(Self {
            context: context.clone(),
            fields: raw.properties()?.fields.fields().iter().map(field).collect(),
            raw: Box::new(raw),
            keeps_dictionaries: false,
        })
    }

    /// Passes text dictionaries on as they are, for a format in which none holds a null.
    #[cfg(feature = "parquet")]
    pub fn keeping_dictionaries(self) -> Self {
        Self { keeps_dictionaries: true, ..self }
    }
}

fn our_type(raw: &DataType) -> DataType {
    match raw {
        DataType::Dictionary(_, values) => our_type(values),
        _ => types::logical(&types::canonical(raw)),
    }
}

/// Whether a value of this type can have no equal in the canonical one.
fn may_lose(data_type: &DataType) -> bool {
    match data_type {
        DataType::Timestamp(unit, _) | DataType::Time64(unit) => *unit != TimeUnit::Microsecond,
        DataType::Date64 => true,
        DataType::Dictionary(_, values) => may_lose(values),
        DataType::List(member) | DataType::LargeList(member) => may_lose(member.data_type()),
        DataType::Struct(members) => members.iter().any(|member| may_lose(member.data_type())),
        _ => false,
    }
}

fn is_guess(field: &FieldRef) -> bool {
    field.metadata().contains_key(GUESSED_KEY)
}

impl Scan for Foreign {
    fn name(&self) -> String {
        self.raw.name()
    }

    fn properties(&self) -> Result<Properties> {
        Ok(Properties::unordered(schema_of(self.fields.iter().cloned())))
    }

    fn open(&self, pushdown: &Pushdown) -> Result<Stream> {
        let (path, stream) = (PathBuf::from(self.name()), self.raw.open(pushdown)?);
        let wanted = self.fields.iter().filter(|field| pushdown.needs.contains(field.name()));
        let schema = schema_of(wanted.cloned());
        let convert = move |column: &ArrayRef, field: &FieldRef| {
            types::cast_exact(column, field.data_type()).map_err(|error| match is_guess(field) {
                true => {
                    ErrorKind::Inexact { path: path.clone(), field: field.name().clone(), problem: error.to_string() }
                        .into()
                }
                false => Error::bad_file(&path, format!("in field {}: {error}", field.name())),
            })
        };
        let keeps_dictionaries = self.keeps_dictionaries;
        Ok(stream.map_batches(move |batch, task| {
            let bytes = batch.columns().iter().map(|column| decoded_bytes(column, task.max_bytes)).sum();
            if bytes > task.max_bytes {
                return Err(Error::too_large(bytes));
            }
            let columns = schema.fields().iter().enumerate().map(|(at, field)| {
                let is_in_place = batch.schema_ref().fields().get(at).is_some_and(|found| found.name() == field.name());
                let column = batch.column(if is_in_place { at } else { batch.schema_ref().index_of(field.name())? });
                if keeps_dictionaries && types::is_text(column.data_type()) {
                    Ok(column.clone())
                } else {
                    convert(column, field)
                }
            });
            new_batch(&schema, columns.collect::<Result<_>>()?, batch.num_rows())
        }))
    }

    fn is_restartable(&self) -> bool {
        self.raw.is_restartable()
    }

    fn infer(&mut self, needs: &Needs) -> Result<bool> {
        let open: Vec<_> =
            self.fields.iter_mut().filter(|field| is_guess(field) && needs.contains(field.name())).collect();
        if open.is_empty() || !self.raw.is_restartable() {
            return Ok(false);
        }
        let mut wanted = Needs::none();
        open.iter().for_each(|field| wanted.add(field.name(), Needs::All));
        let mut settled: Vec<_> = open.iter().map(|field| field.data_type().clone()).collect();
        self.raw.open(&Pushdown::new(&self.context, wanted))?.for_each(|batch| {
            for (at, field) in open.iter().enumerate() {
                let column = batch.column(batch.schema_ref().index_of(field.name())?);
                if types::cast_exact(column, field.data_type()).is_err() {
                    settled[at] = column.data_type().clone();
                }
            }
            Ok(())
        })?;
        open.into_iter().zip(settled).for_each(|(field, data_type)| *field = nullable_field(field.name(), data_type));
        Ok(true)
    }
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
    Ok(Properties::unordered(schema_of(
        schema.fields().iter().map(|field| nullable_field(field.name(), field.data_type().clone())),
    )))
}

/// Runs a library's decoder on the file at `path`. Decoders trust some of what they read, and can panic on damage.
pub(crate) fn contained<T, E: std::fmt::Display>(path: &Path, decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(decode)) {
        Ok(decoded) => decoded.map_err(|problem| Error::bad_file(path, problem)),
        Err(_) => Err(Error::bad_file(path, "it is damaged")),
    }
}
