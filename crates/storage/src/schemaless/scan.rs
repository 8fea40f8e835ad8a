//! Files of cells as the start of a plan: one table, with one guess at its types.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, SchemaRef};
use cursorx_core::internal::{Properties, Pushdown, Scan, Stream, new_batch, schema_of};
use cursorx_core::{Context, Error, ErrorKind, Result};
use cursorx_expr::infer::{Cell, MemberEvidence};
use cursorx_expr::{Needs, Provenance, types};
use foldhash::{HashMap, HashSet};

use super::arrays::array;
use super::format::{Chunk, RowFormat};
use crate::fields::{keeps_rest, pick};
use crate::file::Segment;
use crate::file_set::FileSet;
use crate::{DataFile, FieldSpec, FieldType};

pub(crate) struct SchemalessScan<F> {
    request: DataFile,
    files: Vec<Arc<F>>,
    /// The files to read, and the segment of a single one.
    picked: Range<usize>,
    segment: Option<Segment>,
    evidence: MemberEvidence,
    /// The fields whose evidence covers every row.
    certain: Needs,
    row_bytes: usize,
}

impl<F: RowFormat> SchemalessScan<F> {
    /// The table of the `first` file and of those that `open` finds at the `other` paths.
    pub fn new(
        request: &DataFile,
        first: F,
        others: &[PathBuf],
        open: impl Fn(PathBuf) -> Result<F> + Send + Sync + 'static,
    ) -> Result<Self> {
        let mut this = Self {
            request: request.clone(),
            files: Vec::new(),
            picked: 0..others.len() + 1,
            segment: None,
            evidence: MemberEvidence::default(),
            certain: Needs::All,
            row_bytes: usize::MAX,
        };
        this.add(Sampled::of(first)?);
        let paths = Stream::from_iter(&request.context, Vec::from(others).into_iter().map(Ok));
        paths.map_items(move |path| Sampled::of(open(path)?)).for_each(|sampled| {
            this.add(sampled);
            Ok(())
        })?;
        // A field that was asked for by name may first appear further down.
        if this.properties().is_err() {
            this.infer(&Needs::All)?;
        }
        let Some(segment) = request.segment.filter(|segment| segment.count > 1) else { return Ok(this) };
        if others.is_empty() {
            this.segment = Some(segment);
        } else {
            let share = segment.of(this.files.len() as u64);
            this.picked = share.start as usize..share.end as usize;
        }
        // Every segment has the fields and types of the whole.
        let mut guessed = if keeps_rest(&request.fields) { Needs::All } else { Needs::none() };
        for field in this.properties()?.fields.fields().iter().filter(|field| Provenance::of(field).is_guess) {
            guessed.add(field.name(), Needs::All);
        }
        this.infer(&guessed).map(|_| this)
    }

    fn add(&mut self, sampled: Sampled<F>) {
        self.files.push(Arc::new(sampled.file));
        self.evidence.merge(sampled.evidence);
        self.row_bytes = self.row_bytes.min(sampled.row_bytes);
        if !sampled.is_everything {
            self.certain = Needs::none();
        }
    }

    fn open_files(&self, files: Range<usize>, wanted: &Pushdown) -> Result<Stream> {
        let all = self.properties()?.fields;
        let schema = schema_of(all.fields().iter().filter(|field| wanted.needs.contains(field.name())).cloned());
        let places: HashMap<_, _> = schema.fields().iter().map(|field| field.name().clone()).zip(0..).collect();
        let is_guess = |name: &str| places.get(name).is_some_and(|&at| Provenance::of(schema.field(at)).is_guess);
        let awaiting =
            self.evidence.iter().filter(|(name, evidence)| evidence.has_only_placeholders() && is_guess(name));
        // A row takes room in each column, whether it has that field or not.
        let columns: usize = schema.fields().iter().map(|field| column_count(field.data_type())).sum();
        let rows = wanted.batch_bytes / (size_of::<u64>() * columns.max(1));
        let bytes = chunk_bytes(wanted.batch_bytes).min(rows.max(1).saturating_mul(self.row_bytes));
        let batches = Batches {
            context: self.request.context.clone(),
            takes_all: wanted.needs == Needs::All && keeps_rest(&self.request.fields),
            awaiting_values: awaiting.map(|(name, _)| name.to_owned()).collect(),
            schema,
            places,
        };
        self.map_chunks(&self.files[files], self.segment, bytes, move |file, chunk| batches.batch(file, chunk))
    }

    /// What `work` makes of each chunk of the `files`, which has about so many `bytes`.
    fn map_chunks<T: Send + 'static>(
        &self,
        files: &[Arc<F>],
        segment: Option<Segment>,
        bytes: usize,
        work: impl Fn(&F, &Chunk) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Stream<T>> {
        let chunks_of = |file: &Arc<F>| {
            let file = file.clone();
            Ok(file.chunks(segment, bytes)?.map(move |chunk| Ok((file.clone(), chunk?))))
        };
        let chunks = files.iter().map(chunks_of).collect::<Result<Vec<_>>>()?.into_iter().flatten();
        Ok(Stream::from_iter(&self.request.context, chunks).map_items(move |(file, mut chunk)| {
            file.prepare(&mut chunk);
            work(&file, &chunk)
        }))
    }
}

/// A file, and what its first rows show.
struct Sampled<F> {
    file: F,
    evidence: MemberEvidence,
    is_everything: bool,
    row_bytes: usize,
}

impl<F: RowFormat> Sampled<F> {
    fn of(file: F) -> Result<Self> {
        let (mut sample, is_everything) = file.sample()?;
        file.prepare(&mut sample);
        let parsed = file.parse(&sample, &|_| true)?;
        let row_bytes = sample.bytes.len().checked_div(parsed.rows).unwrap_or(usize::MAX);
        Ok(Self { evidence: parsed.evidence(), file, is_everything, row_bytes })
    }
}

/// Makes batches of chunks.
struct Batches {
    context: Context,
    schema: SchemaRef,
    places: HashMap<String, usize>,
    /// Whether a field that the schema lacks proves it a wrong guess.
    takes_all: bool,
    /// The fields that are text only because they have held nothing but placeholders.
    awaiting_values: HashSet<String>,
}

impl Batches {
    fn batch(&self, file: &impl RowFormat, chunk: &Chunk) -> Result<RecordBatch> {
        let parsed = file.parse(chunk, &|name| self.takes_all || self.places.contains_key(name))?;
        let mut arrays = vec![None; self.places.len()];
        for cells in &parsed.fields {
            let place = self.places.get(&cells.name).copied();
            let misfit = |row: usize, cell: &Cell<'_>, expected: String| -> Result<RecordBatch> {
                Err(Error::from(ErrorKind::BadValue {
                    path: file.name().into(),
                    line: file.line_of(chunk, row)?,
                    field: cells.name.clone(),
                    value: String::from_utf8_lossy(&cell.spelled(false)).chars().take(80).collect(),
                    expected,
                    guessed: place.is_none_or(|at| Provenance::of(self.schema.field(at)).is_guess),
                }))
            };
            let is_unforeseen = |(_, cell): &(usize, &Cell<'_>)| match cell {
                Cell::Null => false,
                Cell::Text(_) => place.is_none(),
                _ => true,
            };
            let expects_none = place.is_none() || self.awaiting_values.contains(&cells.name);
            if let Some((row, cell)) = expects_none.then(|| cells.iter().find(is_unforeseen)).flatten() {
                return misfit(row, cell, "absent".into());
            }
            let Some(at) = place else { continue };
            let dense = cells.dense(parsed.rows);
            let data_type = self.schema.field(at).data_type();
            match array(&dense, data_type) {
                Ok(array) => arrays[at] = Some(array),
                Err(row) => return misfit(row, dense[row], format!("of the type {}", types::name(data_type))),
            }
        }
        // Of many fields, most are absent from any one chunk.
        let mut nulls = HashMap::default();
        let arrays = arrays.into_iter().zip(self.schema.fields()).map(|(array, field)| {
            let make = || new_null_array(field.data_type(), parsed.rows);
            array.unwrap_or_else(|| nulls.entry(field.data_type()).or_insert_with(make).clone())
        });
        self.context.count_read(parsed.rows, chunk.bytes.len() as u64);
        new_batch(&self.schema, arrays.collect(), parsed.rows)
    }
}

impl<F: RowFormat> FileSet for SchemalessScan<F> {
    fn open_one(&self, index: usize, wanted: &Pushdown) -> Result<Stream> {
        self.open_files(index..index + 1, wanted)
    }
}

impl<F: RowFormat> Scan for SchemalessScan<F> {
    fn name(&self) -> String {
        if let [file] = &self.files[..] { file.name() } else { &self.request.path }.display().to_string()
    }

    fn properties(&self) -> Result<Properties> {
        let all = self.evidence.iter().map(|(name, evidence)| evidence.field(name, !self.certain.contains(name)));
        let all = schema_of(all.map(Arc::new));
        let fields = pick(&self.request.fields, &all)?.into_iter().map(|(at, spec)| {
            Ok(match spec.map(declared_type).transpose()?.flatten() {
                Some(declared) => Arc::new(Field::new(all.field(at).name(), declared, true)),
                None => all.fields()[at].clone(),
            })
        });
        Ok(Properties::unordered(schema_of(fields.collect::<Result<Vec<_>>>()?)))
    }

    fn open(&self, wanted: &Pushdown) -> Result<Stream> {
        self.open_files(self.picked.clone(), wanted)
    }

    fn is_restartable(&self) -> bool {
        self.files.iter().all(|file| file.is_restartable())
    }

    fn infer(&mut self, needs: &Needs) -> Result<bool> {
        let is_certain = match needs {
            Needs::Only(fields) => fields.keys().all(|name| self.certain.contains(name)),
            _ => self.certain == Needs::All,
        };
        if is_certain || !self.is_restartable() {
            return Ok(false);
        }
        let wanted = needs.clone();
        let examine = move |file: &F, chunk: &Chunk| Ok(file.parse(chunk, &|name| wanted.contains(name))?.evidence());
        // Late fields take their places in the order of the file, whichever worker meets them first.
        let mut all = MemberEvidence::default();
        self.map_chunks(&self.files, None, chunk_bytes(self.request.context.batch_bytes()), examine)?.for_each(
            |found| {
                all.merge(found);
                Ok(())
            },
        )?;
        self.evidence.replace(all);
        self.certain.merge(needs);
        Ok(true)
    }
}

fn column_count(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(members) => members.iter().map(|member| column_count(member.data_type())).sum(),
        DataType::List(member) => column_count(member.data_type()),
        _ => 1,
    }
}

fn declared_type(spec: &FieldSpec) -> Result<Option<DataType>> {
    match (spec.declared, spec.scale()) {
        (Some(FieldType::Decimal), None) => {
            Err(Error::usage("outside delimited text, a decimal is declared with its scale"))
        }
        (Some(_), None) if spec.format.is_some() => Err(Error::usage("only delimited text is read by a pattern")),
        (declared, scale) => Ok(declared.map(|declared| declared.data_type(scale.unwrap_or(0)))),
    }
}

/// A cell takes many times the bytes that it is parsed from.
fn chunk_bytes(batch_bytes: usize) -> usize {
    batch_bytes.div_ceil(4)
}
