//! Rows of cells as the start of a plan.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{DataType, SchemaRef};
use cursorx_core::internal::{Properties, Pushdown, Scan, Stream, new_batch, nullable_field, schema_of};
use cursorx_core::{Context, Error, ErrorKind, Result};
use cursorx_expr::{Needs, Provenance, types};

use super::cell::{Cell, column};
use super::evidence::{Evidence, merge_by_name};
use crate::fields::{keeps_rest, pick};
use crate::file::Segment;
use crate::{DataFile, FieldSpec, FieldType};

/// A file of rows in which each value has its own type.
pub(crate) trait RowFormat: Send + Sync + 'static {
    fn name(&self) -> &Path;

    /// The first rows, and whether they are all.
    fn sample(&self) -> Result<(Chunk, bool)>;

    /// Whole rows, about `bytes` at a time. Nothing is read until the first is asked for.
    fn chunks(&self, segment: Option<Segment>, bytes: usize) -> Result<Chunks>;

    /// The fields that are `wanted`, of those that `chunk` has.
    fn parse<'a>(&self, chunk: &'a Chunk, wanted: &dyn Fn(&str) -> bool) -> Result<Parsed<'a>>;

    /// The number of the line or row that is `row` of `chunk`, for messages.
    fn line_of(&self, chunk: &Chunk, row: usize) -> Result<u64>;

    fn is_restartable(&self) -> bool {
        true
    }
}

pub(crate) type Chunks = Box<dyn Iterator<Item = Result<Chunk>> + Send>;

pub(crate) struct Chunk {
    pub bytes: Vec<u8>,
    /// The byte at which reading started, and the lines or rows from there to this chunk.
    #[cfg_attr(not(feature = "json"), allow(dead_code))]
    pub start: u64,
    pub before: u64,
}

#[derive(Default)]
pub(crate) struct Parsed<'a> {
    pub rows: usize,
    /// Each has a cell for every row.
    pub columns: Vec<(String, Vec<Cell<'a>>)>,
}

impl Parsed<'_> {
    fn evidence(&self) -> Vec<(String, Evidence)> {
        self.columns.iter().map(|(name, cells)| (name.clone(), Evidence::of(cells))).collect()
    }
}

pub(crate) struct LooseScan<F> {
    format: Arc<F>,
    request: DataFile,
    evidence: Vec<(String, Evidence)>,
    /// The fields whose evidence covers every row.
    settled: Needs,
}

impl<F: RowFormat> LooseScan<F> {
    pub fn new(format: F, request: &DataFile) -> Result<Self> {
        let (sample, is_everything) = format.sample()?;
        let evidence = format.parse(&sample, &|_| true)?.evidence();
        let settled = if is_everything { Needs::All } else { Needs::none() };
        let mut this = Self { format: Arc::new(format), request: request.clone(), evidence, settled };
        // A field that was asked for by name may first appear further down.
        if this.properties().is_err() {
            this.infer(&Needs::All)?;
        }
        Ok(this)
    }
}

/// The rows of `chunk`. If `takes_all`, a field that `schema` lacks proves it a wrong guess.
fn batch(
    context: &Context,
    format: &impl RowFormat,
    chunk: &Chunk,
    schema: &SchemaRef,
    takes_all: bool,
) -> Result<RecordBatch> {
    let parsed = format.parse(chunk, &|name| takes_all || schema.fields().find(name).is_some())?;
    let misfit = |name: &str, cells: &[Cell<'_>], row: usize, expected: String| -> Error {
        let value = String::from_utf8_lossy(&cells[row].spelled(false)).chars().take(80).collect();

        let guessed = schema.field_with_name(name).map_or(true, |field| Provenance::of(field).is_guess);
        let bad_value = |line| ErrorKind::BadValue {
            path: format.name().into(),
            line,
            field: name.into(),
            value,
            expected,
            guessed,
        };
        format.line_of(chunk, row).map_or_else(|error| error, |line| bad_value(line).into())
    };
    for (name, cells) in parsed.columns.iter().filter(|(name, _)| schema.fields().find(name).is_none()) {
        if let Some(row) = cells.iter().position(|cell| !matches!(cell, Cell::Null)) {
            return Err(misfit(name, cells, row, "absent".into()));
        }
    }
    let columns = schema.fields().iter().map(|field| {
        let Some((name, cells)) = parsed.columns.iter().find(|(name, _)| name == field.name()) else {
            return Ok(new_null_array(field.data_type(), parsed.rows));
        };
        let array = column(&cells.iter().collect::<Vec<_>>(), field.data_type());
        array.map_err(|row| misfit(name, cells, row, format!("of the type {}", types::name(field.data_type()))))
    });
    context.count_read(parsed.rows, chunk.bytes.len() as u64);
    new_batch(schema, columns.collect::<Result<_>>()?, parsed.rows)
}

impl<F: RowFormat> Scan for LooseScan<F> {
    fn name(&self) -> String {
        self.format.name().display().to_string()
    }

    fn properties(&self) -> Result<Properties> {
        let all = schema_of(self.evidence.iter().map(|(name, evidence)| nullable_field(name, evidence.data_type())));
        let fields = pick(&self.request.fields, &all)?.into_iter().map(|(at, spec)| {
            let field = all.field(at).clone();
            Ok(Arc::new(match spec.map(declared_type).transpose()?.flatten() {
                Some(declared) => field.with_data_type(declared),
                None if self.settled.contains(field.name()) => field,
                None => Provenance::GUESSED.mark(field),
            }))
        });
        Ok(Properties::unordered(schema_of(fields.collect::<Result<Vec<_>>>()?)))
    }

    fn open(&self, pushdown: &Pushdown) -> Result<Stream> {
        let schema = schema_of(
            self.properties()?.fields.fields().iter().filter(|field| pushdown.needs.contains(field.name())).cloned(),
        );
        let takes_all = pushdown.needs == Needs::All && keeps_rest(&self.request.fields);
        let (context, format, fields) = (self.request.context.clone(), self.format.clone(), schema.clone());
        let chunks = format.chunks(self.request.segment, chunk_bytes(pushdown.batch_bytes))?;
        Ok(Stream::from_iter(&self.request.context, chunks)
            .map_items(move |chunk| batch(&context, &*format, &chunk, &fields, takes_all)))
    }

    fn is_restartable(&self) -> bool {
        self.format.is_restartable()
    }

    fn infer(&mut self, needs: &Needs) -> Result<bool> {
        let is_settled = match needs {
            Needs::Only(fields) => fields.keys().all(|name| self.settled.contains(name)),
            _ => self.settled == Needs::All,
        };
        if is_settled || !self.is_restartable() {
            return Ok(false);
        }
        let (format, wanted, context) = (self.format.clone(), needs.clone(), &self.request.context);
        let chunks = Stream::from_iter(context, format.chunks(None, chunk_bytes(context.batch_bytes()))?);
        let found = chunks.map_items(move |chunk| Ok(format.parse(&chunk, &|name| wanted.contains(name))?.evidence()));
        // Late fields take their places in the order of the file, whichever worker meets them first.
        let mut all = self.evidence.clone();
        found.for_each(|evidence| {
            merge_by_name(&mut all, evidence);
            Ok(())
        })?;
        self.evidence = all;
        self.settled.merge(needs);
        Ok(true)
    }
}

fn declared_type(spec: &FieldSpec) -> Result<Option<DataType>> {
    let Some(declared) = spec.declared else { return Ok(None) };
    let scale = spec
        .format
        .as_ref()
        .and_then(|scale| scale.parse().ok())
        .filter(|scale| (0..=types::MAX_DIGITS).contains(scale));
    Ok(Some(match (declared, scale) {
        (FieldType::Decimal, Some(scale)) => types::decimal(scale),
        (FieldType::Decimal, None) => {
            return Err(Error::usage("outside delimited text, a decimal is declared with its scale"));
        }
        _ if spec.format.is_some() => return Err(Error::usage("only delimited text is read by a pattern")),
        (FieldType::Text, _) => DataType::Utf8,
        (FieldType::Int, _) => DataType::Int64,
        (FieldType::Float, _) => DataType::Float64,
        (FieldType::Date, _) => DataType::Date32,
        (FieldType::DateTime, _) => types::DATETIME,
        (FieldType::Time, _) => types::TIME,
        (FieldType::Bool, _) => DataType::Boolean,
    }))
}

/// A cell takes many times the bytes that it is parsed from.
fn chunk_bytes(batch_bytes: usize) -> usize {
    batch_bytes.div_ceil(4)
}
