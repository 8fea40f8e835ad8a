//! Exporting to a btx or ctx: checking rows against what the file holds, and choosing between adding to it and rewriting it.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use cursorx_core::engine::{
    BoundKeys, Demand, Halt, Input, InputFile, OrderCheck, Shape, Sink, Source, Target, Ticket, Turnstile, field_index,
    new_batch, nullable_field, schema_of, show_keys,
};
use cursorx_core::{Context, Cursor, Error, ErrorKind, Expr, Result, SortKey};
use cursorx_expr::types;

use super::reader::StoredFile;
use super::writer::{Claim, Writer};
use crate::blocks::{BlockOrigin, BlockSize, BlockWriter, Blocks, Gather, Scan};
use crate::output::{Durability, Output, WriteLock};
use crate::recognise::{Found, recognise};
use crate::{Files, Format};

/// Less waste than this is not worth a rewrite, however small the file.
const TOLERATED_WASTE: u64 = 64 << 10;

/// One of the stored formats.
pub(crate) trait Layout: BlockWriter + Sized {
    const FORMAT: Format;

    fn block_size(fields: &Schema) -> BlockSize;

    /// Writes through `writer`, which is empty or else goes on after `old`.
    fn new(writer: Writer, old: Option<&StoredFile>) -> Result<Self>;
}

pub(crate) struct StoredTarget<L> {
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

impl<L: Layout> StoredTarget<L> {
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
                return Ok((Some(StoredFile::open(file, format)?), Some(lock)));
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
    fn shape_with(&self, old: &Shape, new: &Shape) -> Result<Shape> {
        let names = |shape: &Shape| shape.fields.fields().iter().map(|field| field.name().clone()).collect::<Vec<_>>();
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
            Ok(new) => nullable_field(old.name(), filled_in(old.data_type(), new.data_type())),
            Err(_) => old.clone(),
        };
        Ok(Shape { fields: schema_of(old.fields.fields().iter().map(field)), order: old.order.clone() })
    }

    fn sink(&self, context: &Context, writer: Writer, old: Option<&StoredFile>) -> Result<Gather<L>> {
        let fields = writer.shape.fields.clone();
        Ok(Gather::new(context, &fields, L::block_size(&fields), L::new(writer, old)?))
    }

    fn append(&self, context: &Context, old: &StoredFile, lock: WriteLock, shape: &Shape) -> Result<Gather<L>> {
        let is_tidy = Writer::waste_after_append(old) <= TOLERATED_WASTE.max(old.length / 4);
        let stays = is_tidy || !Output::can_replace(&self.path);
        if stays && shape.fields == old.shape().fields && !old.block_rows()?.is_empty() {
            return self.sink(context, Writer::extend(old, lock, self.durability)?, Some(old));
        }
        let writer =
            Writer::create(context, &self.path, shape.clone(), Claim::Locked { _held: lock }, self.durability)?;
        let old_rows = Cursor::new(context, BlockOrigin::new(Arc::new(old.clone()), &context.file(&self.path))?)?;
        self.sink(context, writer, None)?.preceded_by(old_rows)
    }
}

impl<L: Layout> Target for StoredTarget<L> {
    fn open(&self, input: &Input<'_>) -> Result<Box<dyn Sink<Output = ()>>> {
        let (context, fields) = (input.context, written_fields(&input.shape.fields));
        let mut shape = Shape { order: SortKey::resolve_all(&self.keys, &fields)?, fields };
        check_recordable(&shape.order)?;
        let create = |shape: &Shape, claim| {
            self.sink(context, Writer::create(context, &self.path, shape.clone(), claim, self.durability)?, None)
        };
        let mut last_row = None;
        let gather = match &self.mode {
            Mode::Create(claim) => create(&shape, claim.clone())?,
            #[cfg(feature = "parquet")]
            Mode::Replace(old, lock) => {
                shape = self.shape_with(old.shape(), &shape)?;
                create(&shape, Claim::Locked { _held: lock.clone() })?
            }
            Mode::Append => match self.lock_old(context)? {
                (Some(old), Some(lock)) => {
                    shape = self.shape_with(old.shape(), &shape)?;
                    last_row = last_key_row(&old)?;
                    self.append(context, &old, lock, &shape)?
                }
                (_, lock) => create(&shape, lock.map_or(Claim::Nothing, |lock| Claim::Locked { _held: lock }))?,
            },
        };
        let keys = BoundKeys::new(&shape.order, &shape.fields)?;
        let same_type = |field: &FieldRef| {
            input.shape.fields.field_with_name(field.name()).is_ok_and(|given| given.data_type() == field.data_type())
        };
        let key_fields = SortKey::needs(&shape.order, &shape.fields).prune(&shape.fields);
        let is_known = input.shape.order.starts_with(&shape.order) && key_fields.fields().iter().all(same_type);
        Ok(Box::new(Checked {
            path: self.path.clone(),
            input: input.name.into(),
            fields: shape.fields,
            keys,
            order: (!is_known).then(|| OrderCheck::new(input.name)),
            last_row: last_row.map(|row| Turnstile::new(Some(row))),
            gather,
        }))
    }
}

/// Keys are recorded as text, and one built in Rust may hold a constant that has none.
fn check_recordable(keys: &[SortKey]) -> Result<()> {
    let reads_back = |text: &String| Expr::parse(text).is_ok_and(|parsed| parsed.to_string() == *text);
    let unfit = keys.iter().map(|key| key.expr.to_string()).find(|text| !reads_back(text));
    unfit.map_or(Ok(()), |text| Err(Error::usage(format!("the key {text} cannot be recorded in a file"))))
}

/// `fields` as a file holds them: plain, and without what the engine notes on them.
pub(crate) fn written_fields(fields: &Schema) -> SchemaRef {
    schema_of(fields.fields().iter().map(|field| nullable_field(field.name(), written_type(field.data_type()))))
}

fn written_type(data_type: &DataType) -> DataType {
    let member = |member: &FieldRef| nullable_field(member.name(), written_type(member.data_type()));
    match data_type {
        DataType::Struct(members) => DataType::Struct(members.iter().map(member).collect()),
        DataType::List(members) => DataType::List(member(members)),
        DataType::Dictionary(_, values) => written_type(values),
        DataType::BinaryView => DataType::Binary,
        other => types::logical(other),
    }
}

/// `old`, with the types of `new` wherever it has held only nulls.
fn filled_in(old: &DataType, new: &DataType) -> DataType {
    let member =
        |old: &FieldRef, new: &FieldRef| nullable_field(old.name(), filled_in(old.data_type(), new.data_type()));
    match (old, new) {
        (DataType::Null, _) => new.clone(),
        (DataType::List(old), DataType::List(new)) => DataType::List(member(old, new)),
        (DataType::Struct(old), DataType::Struct(new)) => {
            let filled = |old: &FieldRef| new.find(old.name()).map_or_else(|| old.clone(), |(_, new)| member(old, new));
            DataType::Struct(old.iter().map(filled).collect())
        }
        _ => old.clone(),
    }
}

/// The fields that the keys read, in the last row of an ordered file.
fn last_key_row(old: &StoredFile) -> Result<Option<RecordBatch>> {
    let (Shape { fields, order }, rows) = (old.shape(), old.block_rows()?.iter().sum::<usize>() as u64);
    if order.is_empty() || rows == 0 {
        return Ok(None);
    }
    let demand = Demand::new(old.file().context(), SortKey::needs(order, fields));
    let scan = Scan::new(&(Arc::new(old.clone()) as _), &demand.schema(fields), rows - 1..rows, &demand)?;
    scan.pull(&Halt::default()).map(|morsel| morsel.rows).transpose()
}

/// Lets through rows that fit the file's types and order.
struct Checked<L> {
    path: PathBuf,
    input: String,
    fields: SchemaRef,
    keys: BoundKeys,
    order: Option<OrderCheck>,
    /// The old file's last row, until the first new one has been compared with it.
    last_row: Option<Turnstile<Option<RecordBatch>>>,
    gather: Gather<L>,
}

impl<L> Checked<L> {
    fn cast(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let cast = |field: &FieldRef| {
            let given = batch.column(field_index(batch.schema_ref(), field.name())?);
            let misfit = |problem| {
                Error::bad_file(&self.path, format!("the rows to add do not fit its field {}: {problem}", field.name()))
            };
            cast_keeping_spelling(given, field.data_type()).map_err(misfit)
        };
        new_batch(&self.fields, self.fields.fields().iter().map(cast).collect::<Result<_>>()?, batch.num_rows())
    }

    fn check_follows(&self, last: &RecordBatch, batch: &RecordBatch) -> Result<()> {
        if self.keys.encode(last)?.row(0) <= self.keys.encode(&batch.slice(0, 1))?.row(0) {
            return Ok(());
        }
        let (input, key) = (format!("{}, appended to {},", self.input, self.path.display()), self.keys.names().into());
        let (previous, found) = (self.keys.show(last, 0)?, self.keys.show(batch, 0)?);
        Err(ErrorKind::NotSorted { input, key, row: 1, previous, found }.into())
    }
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

impl<L: Layout> Sink for Checked<L> {
    type Output = ();

    fn push(&self, batch: RecordBatch, ticket: &Ticket<'_>) -> Result<()> {
        let batch = self.cast(&batch)?;
        if let Some(last_row) = &self.last_row {
            let last = last_row.pass(ticket, |last| Ok(last.take_if(|_| batch.num_rows() > 0)))?;
            last.map_or(Ok(()), |last| self.check_follows(&last, &batch))?;
        }
        if let Some(order) = &self.order {
            order.check(&self.keys, &batch, &self.keys.encode(&batch)?, ticket)?;
        }
        self.gather.push(batch, ticket)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Box::new(self.gather).finish()
    }
}
