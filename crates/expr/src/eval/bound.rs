//! An expression that is ready to run on batches.

use std::fmt;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, FieldRef, Fields, Schema};

use super::{Binder, Frame, Limit, Node, Slot, member_column};
use crate::{Error, Expr, Result, TextKind, Value, types};

/// An [`Expr`] checked against a schema. Threads may share it.
///
/// Where the schema says text, each batch may hold plain `Utf8` or a `Dictionary(Int32, Utf8)`, in a column or in a
/// member of one. What reads just one such field is computed once for each entry of the dictionary, when that pays,
/// and is remembered for the batches that follow with the same buffers.
#[derive(Clone)]
pub struct Bound {
    root: Node,
    inputs: Vec<Input>,
    is_constant: bool,
}

/// A column of the batch, or a member of one, and the slot that it is loaded into.
#[derive(Clone)]
pub(super) struct Input {
    pub(super) slot: Slot,
    /// The column and then the members that lead to the value, each with its index in the schema.
    pub(super) path: Vec<(usize, FieldRef)>,
    /// The field's type, with all text as `Utf8`.
    pub(super) data_type: DataType,
}

impl Expr {
    /// Looks up the fields by name, checks the types, and computes what is constant.
    ///
    /// An error in a constant, such as `1\0`, is raised here unless it stands in a branch that may not be taken.
    pub fn bind(&self, fields: &Schema) -> Result<Bound> {
        self.bind_within(fields, usize::MAX)
    }

    /// Like [`bind`](Self::bind), with the limit of [`Bound::evaluate_within`] on each constant that is computed.
    pub fn bind_within(&self, fields: &Schema, limit: usize) -> Result<Bound> {
        let mut binder = Binder::new(fields.fields(), Limit::new(limit));
        let root = binder.bind(self)?;
        let mut inputs = binder.into_inputs();
        let is_constant = inputs.is_empty();
        inputs.retain(|input| root.reads().contains(&input.slot));
        Ok(Bound { root, inputs, is_constant })
    }
}

impl Bound {
    /// The type of the column that [`evaluate`](Self::evaluate) gives, with all text as `Utf8`.
    pub fn data_type(&self) -> &DataType {
        self.root.data_type()
    }

    /// What is known of the text that it gives. That of a field stays known wherever its values come out again.
    pub fn text_kind(&self) -> &TextKind {
        &self.root.text_kind
    }

    /// The value for each row. The batch needs the fields that are read, and may have them in any order.
    ///
    /// Text may come as a dictionary, also within a record; [`types::plain`] decodes it. A field comes as it is.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        self.evaluate_within(batch, usize::MAX)
    }

    /// Like [`evaluate`](Self::evaluate), but fails with [`TooLarge`](crate::ErrorKind::TooLarge) rather than hold more
    /// than `limit` bytes of new texts, lists and records at once, the result included.
    ///
    /// The batch's own columns are not counted, nor are numbers and dates of which there is one for each of its rows.
    pub fn evaluate_within(&self, batch: &RecordBatch, limit: usize) -> Result<ArrayRef> {
        self.root.array(&self.load(batch, limit)?)
    }

    /// The rows in which the value is neither null nor `false`.
    pub fn test(&self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        self.test_within(batch, usize::MAX)
    }

    /// Like [`test`](Self::test), with the limit of [`evaluate_within`](Self::evaluate_within).
    pub fn test_within(&self, batch: &RecordBatch, limit: usize) -> Result<BooleanBuffer> {
        self.root.test(&self.load(batch, limit)?)
    }

    /// Whether some row could raise an error other than [`TooLarge`](crate::ErrorKind::TooLarge).
    pub fn can_fail(&self) -> bool {
        self.root.cost().can_fail()
    }

    /// The value, if the expression names no field and cannot fail.
    pub fn constant(&self) -> Option<Value> {
        self.root.value().filter(|_| self.is_constant).map(|value| self.root.subtype.detach(value))
    }

    fn load(&self, batch: &RecordBatch, limit: usize) -> Result<Frame> {
        let mut frame = Frame::new(batch.num_rows(), Limit::new(limit));
        for input in &self.inputs {
            frame.set(input.slot, input.load(batch, frame.limit())?);
        }
        Ok(frame)
    }
}

impl fmt::Debug for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bound").field("data_type", self.data_type()).finish_non_exhaustive()
    }
}

impl Input {
    pub(super) fn new(slot: Slot, path: Vec<(usize, FieldRef)>) -> Self {
        let data_type = types::logical(path[path.len() - 1].1.data_type());
        Self { slot, path, data_type }
    }

    pub(super) fn field(&self) -> &FieldRef {
        &self.path[self.path.len() - 1].1
    }

    fn load(&self, batch: &RecordBatch, limit: Limit) -> Result<ArrayRef> {
        let mut column = batch.column(locate(batch.schema_ref().fields(), &self.path[0])?).clone();
        for step in &self.path[1..] {
            let not_a_record = || Error::wrong_types(&format!(".{}", step.1.name()), [column.data_type()]);
            let record = column.as_struct_opt().ok_or_else(not_a_record)?;
            column = member_column(record, locate(record.fields(), step)?)?;
        }
        if *column.data_type() == self.data_type || types::logical(column.data_type()) == self.data_type {
            return Ok(column);
        }
        limit.check_decoded(&column)?;
        // Kernels rely on the type that they were chosen for.
        types::cast_exact(&column, &self.data_type)
    }
}

fn locate(fields: &Fields, (index, field): &(usize, FieldRef)) -> Result<usize> {
    match fields.get(*index) {
        Some(found) if found.name() == field.name() => Ok(*index),
        _ => find(fields, field.name()).map(|(index, _)| index),
    }
}

pub(super) fn find<'a>(fields: &'a Fields, name: &str) -> Result<(usize, &'a FieldRef)> {
    fields.find(name).ok_or_else(|| Error::unknown_field(name, fields.iter().map(|field| field.name())))
}
