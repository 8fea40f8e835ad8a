//! Writing an Arrow IPC file whose batches each bring their own dictionaries.
//!
//! A file has one dictionary for each field, and Polars refuses additions to it. So keys are numbered anew as the
//! batches pass, and the dictionaries follow the last of them, where the format allows them to be.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt64Array, make_array, new_empty_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use arrow::ipc::Block;
use arrow::ipc::writer::{DictionaryTracker, EncodedData, IpcDataGenerator, IpcWriteOptions, write_message};
use arrow::row::{RowConverter, SortField};
use cursorx_core::engine::{Purpose, Reservation};
use cursorx_core::internal::{new_batch, nullable_field, schema_of};
use cursorx_core::{Context, Error, Result};
use foldhash::HashMap;

use crate::btx::messages::{ALIGNMENT, END_OF_STREAM, footer};
use crate::output::Output;
use crate::recognise::ARROW_FILE_MAGIC;

const DICTIONARY: Purpose = Purpose {
    what: "a dictionary of the Arrow file",
    advice: "write its field F as plain text, with run(F=string(F))",
};

/// What an entry costs besides its value: a place in a hash table that may have just grown, and an allocation.
const ENTRY_BYTES: usize = 96;

pub(super) struct FileWriter {
    output: Output,
    position: usize,
    schema: SchemaRef,
    /// For each field that has one. No member of a field may.
    dictionaries: Vec<Option<Dictionary>>,
    tracker: DictionaryTracker,
    batches: Vec<Block>,
}

impl FileWriter {
    pub fn new(context: &Context, mut output: Output, schema: SchemaRef) -> Result<Self> {
        let mut magic = ARROW_FILE_MAGIC.to_vec();
        magic.resize(ALIGNMENT, 0);
        output.write(&magic)?;
        let mut tracker = DictionaryTracker::new(true);
        let start = IpcDataGenerator::default().schema_to_bytes_with_dictionary_tracker(
            &schema,
            &mut tracker,
            &IpcWriteOptions::default(),
        );
        let dictionaries = schema.fields().iter().map(|field| Dictionary::of(context, field)).collect::<Result<_>>()?;
        let mut this = Self { output, position: magic.len(), schema, dictionaries, tracker, batches: Vec::new() };
        this.write_message(start).map(|_| this)
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = batch.columns().iter().zip(&mut self.dictionaries).map(|(column, dictionary)| match dictionary {
            Some(dictionary) => dictionary.keys(column),
            None => Ok(column.clone()),
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        // A batch's message does not say that its integers are keys.
        let schema = schema_of(columns.iter().map(|column| nullable_field("", column.data_type().clone())));
        let (_, message) = self.encode(&new_batch(&schema, columns, batch.num_rows())?)?;
        self.write_message(message).map(|block| self.batches.push(block))
    }

    pub fn finish(mut self) -> Result<()> {
        let columns = self.schema.fields().iter().zip(&self.dictionaries).map(|(field, dictionary)| match dictionary {
            Some(dictionary) => dictionary.without_rows(),
            None => Ok(new_empty_array(field.data_type())),
        });
        let no_rows = new_batch(&self.schema, columns.collect::<Result<_>>()?, 0)?;
        let (dictionaries, _) = self.encode(&no_rows)?;
        let dictionaries = dictionaries.into_iter().map(|message| self.write_message(message));
        let dictionaries = dictionaries.collect::<Result<Vec<_>>>()?;
        self.output.write(&END_OF_STREAM)?;
        self.output.write(&footer(&self.schema, &dictionaries, &self.batches))?;
        self.output.commit()
    }

    /// The messages of the dictionaries of `batch`, and its own.
    fn encode(&mut self, batch: &RecordBatch) -> Result<(Vec<EncodedData>, EncodedData)> {
        let options = IpcWriteOptions::default();
        Ok(IpcDataGenerator::default().encode(batch, &mut self.tracker, &options, &mut Default::default())?)
    }

    fn write_message(&mut self, mut message: EncodedData) -> Result<Block> {
        // The body is padded already, and need not be copied.
        let (body, mut header) = (std::mem::take(&mut message.arrow_data), Vec::new());
        write_message(&mut header, message, &IpcWriteOptions::default())?;
        self.output.write(&header)?;
        self.output.write(&body)?;
        let block = Block::new(self.position as i64, header.len() as i32, body.len() as i64);
        self.position += header.len() + body.len();
        Ok(block)
    }
}

/// The distinct values of a field so far.
struct Dictionary {
    field: FieldRef,
    converter: RowConverter,
    keys: HashMap<Box<[u8]>, u64>,
    reservation: Reservation,
}

impl Dictionary {
    fn of(context: &Context, field: &FieldRef) -> Result<Option<Self>> {
        let DataType::Dictionary(_, values) = field.data_type() else { return Ok(None) };
        let converter = RowConverter::new(vec![SortField::new(DataType::clone(values))])?;
        Ok(Some(Self { field: field.clone(), converter, keys: HashMap::default(), reservation: context.reservation() }))
    }

    /// The keys of the rows of `column`, whose values are added if they are new.
    fn keys(&mut self, column: &ArrayRef) -> Result<ArrayRef> {
        let column = column.as_any_dictionary();
        let mut keys = Vec::with_capacity(column.values().len());
        for value in &self.converter.convert_columns(std::slice::from_ref(column.values()))? {
            if !self.keys.contains_key(value.data()) {
                // In the end it is also held as an array, and as a message.
                self.reservation.grow(3 * value.data().len() + ENTRY_BYTES, DICTIONARY)?;
                self.keys.insert(value.data().into(), self.keys.len() as u64);
            }
            keys.push(self.keys[value.data()]);
        }
        let keys = arrow::compute::cast(&UInt64Array::from(keys), column.keys().data_type())?;
        if keys.null_count() > 0 {
            return Err(too_many_values(&self.field));
        }
        Ok(take(&keys, column.keys(), None)?)
    }

    /// A column of no rows that has all the values.
    fn without_rows(&self) -> Result<ArrayRef> {
        let mut values = vec![&[][..]; self.keys.len()];
        self.keys.iter().for_each(|(value, &key)| values[key as usize] = value);
        let parser = self.converter.parser();
        let values = self.converter.convert_rows(values.into_iter().map(|value| parser.parse(value)))?.remove(0);
        let empty = new_empty_array(self.field.data_type()).into_data();
        Ok(make_array(empty.into_builder().child_data(vec![values.into_data()]).build()?))
    }
}

fn too_many_values(field: &FieldRef) -> Error {
    let (name, data_type) = (cursorx_core::col(field.name()), field.data_type());
    Error::usage(format!(
        "{name} has more values than its {data_type} can number: write it with run({name}=string({name}))"
    ))
}
