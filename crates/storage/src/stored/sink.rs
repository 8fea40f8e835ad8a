//! Exporting to a btx or ctx: checking rows against what the file holds, and choosing between adding to it and rewriting it.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use cursorx_core::internal::{
    BoundKeys, Commit, Input, InputFile, OrderCheck, Properties, Pushdown, Reader, Scan, Sink, Stream, Task,
    field_index, new_batch, schema_of, show_key, show_keys,
};
use cursorx_core::{Context, Error, ErrorKind, Expr, Result, SortKey};
use cursorx_expr::{Needs, Provenance, TextKind, original, types};

use super::encoding::Encoding;
use super::reader::StoredFile;
use super::writer::{Claim, Writer};
use crate::blocks::{BlockReader, BlockScan, BlockSize, BlockWriter, Blocks, write_blocks};
use crate::output::{Durability, Output, WriteLock};
use crate::recognise::{Found, recognise};
use crate::{Files, Format};

/// Less waste than this is not worth a rewrite, however small the file.
const TOLERATED_WASTE: u64 = 64 << 10;

/// One of the stored formats.
pub(crate) trait Layout: BlockWriter + Sized {
    const FORMAT: Format;
    const ENCODING: Encoding;

    fn block_size(fields: &Schema) -> BlockSize;

    /// Writes through `writer`, which is empty or else goes on after `old`.
    fn new(writer: Writer, old: Option<&StoredFile>) -> Result<Self>;
}

pub(crate) struct StoredSink<L> {
    path: PathBuf,
    keys: Vec<SortKey>,
    mode: Mode,
    durability: Durability,
    layout: PhantomData<fn() -> L>,
}

pub(crate) enum Mode {
    /// Writes a new file.
    Create(Claim),
    /// Adds to the file, if there is one.
    Append,
    /// Replaces the rows of a file, and keeps its keys and types.
    #[cfg(feature = "parquet")]
    Replace(StoredFile, WriteLock),
}

impl<L: Layout> StoredSink<L> {
    pub fn new(path: &Path, keys: Vec<SortKey>, mode: Mode, durability: Durability) -> Result<Self> {
        if Output::is_direct(path) {
            let problem = format!("{} must be a regular file: write Arrow or Parquet to a pipe", L::FORMAT.name());
            return Err(Error::bad_file(path, problem));
        }
        Ok(Self { path: path.into(), keys, mode, durability, layout: PhantomData })
    }

    /// The file to append to, locked. One of no bytes has nothing to keep.
    fn lock_old(&self, context: &Context) -> Result<(Option<StoredFile>, Option<WriteLock>)> {
        let Some(lock) = WriteLock::take(context, &self.path)? else { return Ok((None, None)) };
        let file = InputFile::open(context, &self.path)?;
        let problem = match recognise(&file)? {
            _ if file.size() == 0 => return Ok((None, Some(lock))),
            Some(Found::Ours(format)) if format == L::FORMAT => {
                return Ok((Some(StoredFile::open(file, L::ENCODING)?), Some(lock)));
            }
            Some(Found::EsprocBtx) => {
                let name = self.path.display();
                format!(r#"esProc wrote it; convert it first, with file("{name}").export@b(file("{name}").cursor@b())"#)
            }
            _ => format!("it is not {} that cursorx wrote, so nothing can be appended to it", L::FORMAT.name()),
        };
        Err(Error::bad_file(&self.path, problem))
    }

    /// The shape of `old` once it also holds rows of `new`: a column of nulls alone takes its type from them.
    fn properties_with(&self, old: &Properties, new: &Properties) -> Result<Properties> {
        let names = |properties: &Properties| {
            properties.fields.fields().iter().map(|field| field.name().clone()).collect::<Vec<_>>()
        };
        let (had, given) = (names(old), names(new));
        if had.len() != given.len() || !had.iter().all(|name| given.contains(name)) {
            let problem = format!("its fields are {}, but the rows to add have {}", had.join(", "), given.join(", "));
            return Err(Error::bad_file(&self.path, problem));
        } else if !old.order.starts_with(&new.order) {
            let recorded =
                if old.order.is_empty() { "no order".into() } else { format!("the order {}", show_keys(&old.order)) };
            return Err(Error::bad_file(&self.path, format!("it records {recorded}, not {}", show_keys(&new.order))));
        }
        let field = |old: &FieldRef| match new.fields.field_with_name(old.name()) {
            Ok(new) => with_values_of(old, new),
            Err(_) => old.clone(),
        };
        Ok(Properties { fields: schema_of(old.fields.fields().iter().map(field)), order: old.order.clone() })
    }

    /// The writer that adds to `old`, and the old rows if they must be written again before the new ones.
    fn append(
        &self,
        context: &Context,
        old: &StoredFile,
        lock: WriteLock,
        properties: &Properties,
    ) -> Result<(L, Option<Stream>)> {
        let is_tidy = Writer::waste_after_append(old) <= TOLERATED_WASTE.max(old.length / 4);
        let stays = is_tidy || !Output::can_replace(&self.path);
        if stays && properties.fields == old.properties().fields && !old.block_rows()?.is_empty() {
            return Ok((L::new(Writer::extend(old, lock, self.durability)?, Some(old))?, None));
        }
        let old_rows = BlockScan::new(Arc::new(old.clone()), &context.file(&self.path))?
            .open(&Pushdown::new(context, Needs::All))?;
        Ok((self.create(context, properties, Claim::Locked { _held: lock })?, Some(old_rows)))
    }

    fn create(&self, context: &Context, properties: &Properties, claim: Claim) -> Result<L> {
        L::new(Writer::create(context, &self.path, properties.clone(), claim, self.durability)?, None)
    }
}

impl<L: Layout> Sink for StoredSink<L> {
    fn open(&self, input: Input) -> Result<Stream<Commit>> {
        let context = &input.context().clone();
        let fields = stored_fields(&input.properties.fields);
        let mut properties = Properties { order: SortKey::resolve_all(&self.keys, &fields)?, fields };
        check_recordable(&properties.order)?;
        let mut last_row = None;
        let (writer, old_rows) = match &self.mode {
            Mode::Create(claim) => (self.create(context, &properties, claim.clone())?, None),
            #[cfg(feature = "parquet")]
            Mode::Replace(old, lock) => {
                properties = self.properties_with(old.properties(), &properties)?;
                (self.create(context, &properties, Claim::Locked { _held: lock.clone() })?, None)
            }
            Mode::Append => match self.lock_old(context)? {
                (Some(old), Some(lock)) => {
                    properties = self.properties_with(old.properties(), &properties)?;
                    last_row = last_key_row(&old)?;
                    self.append(context, &old, lock, &properties)?
                }
                (_, lock) => (
                    self.create(
                        context,
                        &properties,
                        lock.map_or(Claim::Nothing, |lock| Claim::Locked { _held: lock }),
                    )?,
                    None,
                ),
            },
        };
        let mut rows = checked(input, &self.path, &properties, last_row)?;
        if let Some(old_rows) = old_rows {
            rows = Stream::chain(context, vec![old_rows, rows], 1);
        }
        Ok(write_blocks(rows, &properties.fields, L::block_size(&properties.fields), writer))
    }
}

/// Keys are recorded as text, and one built in Rust may hold a constant that has none.
fn check_recordable(keys: &[SortKey]) -> Result<()> {
    let reads_back = |text: &String| Expr::parse(text).is_ok_and(|parsed| parsed.to_string() == *text);
    let unfit = keys.iter().map(|key| key.expr.to_string()).find(|text| !reads_back(text));
    unfit.map_or(Ok(()), |text| Err(Error::usage(format!("the key {text} cannot be recorded in a file"))))
}

/// `fields` as a file for other tools holds them. Text that looks like numbers is still marked, but not with its own
/// advice, which quotes a value that may not be among the rows.
pub(crate) fn written_fields(fields: &Schema) -> SchemaRef {
    const ADVICE: &str = "it was read as text that looks like numbers, dates or times: convert it where it is first read, or write string(x) for the order of text";
    let kind = |field: &Field| match Provenance::of(field).text {
        TextKind::Lookalike { has_codes, .. } => TextKind::Lookalike { advice: ADVICE.into(), has_codes },
        _ => TextKind::Plain,
    };
    schema_of(
        fields
            .fields()
            .iter()
            .map(|field| written_field(field, &|field| marked(field, kind(field))).with_nullable(true).into()),
    )
}

/// `fields` as a btx or ctx holds them. No type is a guess there, but text that looks like numbers still does.
fn stored_fields(fields: &Schema) -> SchemaRef {
    let stored = |field: &Field| marked(field, Provenance::of(field).text).with_nullable(true);
    schema_of(fields.fields().iter().map(|field| written_field(field, &stored).into()))
}

/// What `mark` makes of `field` and of the members of its lists and records.
fn written_field(field: &Field, mark: &dyn Fn(&Field) -> Field) -> Field {
    let data_type = match field.data_type() {
        nested @ (DataType::Struct(_) | DataType::List(_)) => {
            types::map_members(nested, &|member| written_field(member, mark))
        }
        other => types::logical(other),
    };
    mark(field).with_data_type(data_type)
}

/// `field` with text of this `kind`, and with no guess.
fn marked(field: &Field, kind: TextKind) -> Field {
    Provenance::from(kind).mark(field.clone())
}

/// The field `old` once it also holds values of `new`. Plain text stays so, as a declared type would.
fn with_values_of(old: &Field, new: &Field) -> FieldRef {
    let added = Provenance::of(new).text;
    let kind = match Provenance::of(old).text {
        _ if old.data_type().is_null() => added,
        TextKind::Codes { .. } if added.is_lookalike() => added,
        own => own,
    };
    let field = marked(old, kind).with_data_type(filled_in(old.data_type(), new.data_type()));
    Arc::new(if old.data_type().is_null() { original::inherited(field, new) } else { field })
}

/// `old`, with the types of `new` wherever it has held only nulls.
fn filled_in(old: &DataType, new: &DataType) -> DataType {
    match (old, new) {
        (DataType::Null, _) => new.clone(),
        (DataType::List(old), DataType::List(new)) => DataType::List(with_values_of(old, new)),
        (DataType::Struct(old), DataType::Struct(new)) => {
            let filled =
                |old: &FieldRef| new.find(old.name()).map_or_else(|| old.clone(), |(_, new)| with_values_of(old, new));
            DataType::Struct(old.iter().map(filled).collect())
        }
        _ => old.clone(),
    }
}

/// The fields that the keys read, in the last row of an ordered file.
fn last_key_row(old: &StoredFile) -> Result<Option<RecordBatch>> {
    let (Properties { fields, order }, rows) = (old.properties(), old.block_rows()?.iter().sum::<usize>() as u64);
    if order.is_empty() || rows == 0 {
        return Ok(None);
    }
    let pushdown = Pushdown::new(old.file().context(), SortKey::needs(order, fields));
    let scan = BlockReader::new(&(Arc::new(old.clone()) as _), &pushdown.schema(fields), rows - 1..rows, &pushdown)?;
    Reader::new(scan.into_stream()).next_batch()
}

/// The rows of `input`, as long as they fit the types and order of the `file` at `path`, and follow its `last_row`.
fn checked(input: Input, path: &Path, file: &Properties, mut last_row: Option<RecordBatch>) -> Result<Stream> {
    let Input { stream, name, properties: given, .. } = input;
    let keys = BoundKeys::new(&file.order, &file.fields)?;
    let (fields, misfit_path) = (file.fields.clone(), path.to_owned());
    // Rows that did not come with a field's original type must be seen to fit it.
    let own = stored_fields(&given.fields);
    let is_unproven =
        |field: &FieldRef| original::restored(field) != **field && !own.fields().iter().any(|own| own == field);
    let unproven: Vec<_> = fields.fields().iter().map(is_unproven).collect();
    let mut rows = stream.map_items(move |batch| cast_to_file(&batch, &fields, &unproven, &misfit_path));
    if last_row.is_some() {
        let (keys, appended) = (keys.clone(), format!("{name}, appended to {},", path.display()));
        rows = rows.in_order(move |batch| {
            last_row.take().map_or(Ok(()), |last| check_follows(&keys, &last, &batch, &appended)).map(|()| batch)
        });
    }
    let same_type = |field: &FieldRef| {
        let is_same = |given: &Field| original::restored(given).data_type() == original::restored(field).data_type();
        given.fields.field_with_name(field.name()).is_ok_and(is_same)
    };
    let key_fields = SortKey::needs(&file.order, &file.fields).prune(&file.fields);
    let is_known = given.order.starts_with(&file.order) && key_fields.fields().iter().all(same_type);
    Ok(if is_known { rows } else { OrderCheck::new(&name).apply(rows, keys) })
}

fn cast_to_file(batch: &RecordBatch, fields: &SchemaRef, unproven: &[bool], path: &Path) -> Result<RecordBatch> {
    let cast = |(at, field): (usize, &FieldRef)| {
        let is_in_place = batch.schema_ref().field(at).name() == field.name();
        let given = batch.column(if is_in_place { at } else { field_index(batch.schema_ref(), field.name())? });
        let misfit = |problem| {
            Error::bad_file(path, format!("the rows to add do not fit its field {}: {problem}", field.name()))
        };
        let column = cast_keeping_spelling(given, field.data_type()).map_err(misfit)?;
        if unproven[at] {
            original::fitted(&column, field).map_err(|error| misfit(error.to_string()))
        } else {
            Ok(column)
        }
    };
    new_batch(fields, fields.fields().iter().enumerate().map(cast).collect::<Result<_>>()?, batch.num_rows())
}

fn check_follows(keys: &BoundKeys, last: &RecordBatch, batch: &RecordBatch, input: &str) -> Result<()> {
    let [previous, found] = [last, &batch.slice(0, 1)].map(|row| keys.columns(row, Task::UNLIMITED));
    let (previous, found) = (previous?, found?);
    if keys.codec().encode(&previous, 1)?.row(0) <= keys.codec().encode(&found, 1)?.row(0) {
        return Ok(());
    }
    let (previous, found) = (show_key(&previous, 0), show_key(&found, 0));
    Err(ErrorKind::NotSorted { input: input.into(), key: keys.names().into(), row: 1, previous, found }.into())
}

/// Casts without loss, of which turning `007` into 7 is one, as is turning a float that was read from `1.50` into text.
fn cast_keeping_spelling(given: &ArrayRef, to: &DataType) -> Result<ArrayRef, String> {
    let given = types::plain(given).map_err(|error| error.to_string())?;
    let cast = types::cast_exact(&given, to).map_err(|error| error.to_string())?;
    let is_same = match (given.data_type(), to) {
        (from, to) if from == to || given.logical_null_count() == given.len() => true,
        (DataType::Utf8, _) => types::cast_exact(&cast, &DataType::Utf8).is_ok_and(|back| *back == *given),
        (from, DataType::Utf8) => *from == DataType::Int64,
        _ => true,
    };
    let (had, new) = (types::name(to), types::name(given.data_type()));
    if is_same {
        Ok(cast)
    } else {
        Err(format!("it holds {had}, and their {new} would change its spelling; declare or convert it"))
    }
}
