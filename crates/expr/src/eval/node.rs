//! One step of a bound expression.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;

use super::{Cost, Frame, Limit, Operand, Rows, Slot};
use crate::original::Subtype;
use crate::stack::deeper;
use crate::types::{Kind, TimeForm};
use crate::{Result, Span, TextKind, Value};

/// A typed expression. Cloning shares the kernel.
#[derive(Clone)]
pub(crate) struct Node {
    data_type: DataType,
    source: Source,
    reads: BTreeSet<Slot>,
    cost: Cost,
    /// The text for whose entries the node is computed, when that comes as a dictionary.
    pub(super) per_entry_of: Option<Slot>,
    /// Where the errors of this node are placed.
    pub(super) span: Option<Span>,
    /// What the readers found in the fields whose text it gives.
    pub(crate) text_kind: TextKind,
    /// That of the field whose values it gives.
    pub(crate) subtype: Subtype,
}

#[derive(Clone)]
enum Source {
    /// An array of one row.
    Constant(ArrayRef),
    Slot(Slot),
    Computed(Arc<Kernel>),
}

type Compute = dyn Fn(&Frame) -> Result<ArrayRef> + Send + Sync;

/// Owns the nodes below it, and drops them without exhausting the stack.
struct Kernel(Box<Compute>);

impl Drop for Kernel {
    fn drop(&mut self) {
        deeper(|| self.0 = Box::new(|_| Ok(new_empty_array(&DataType::Null))));
    }
}

impl Node {
    fn leaf(data_type: DataType, source: Source) -> Self {
        Self {
            data_type,
            source,
            reads: BTreeSet::new(),
            cost: Cost::Low,
            per_entry_of: None,
            span: None,
            text_kind: TextKind::Plain,
            subtype: Subtype::Plain,
        }
    }

    pub(crate) fn constant(row: ArrayRef) -> Self {
        Self::leaf(row.data_type().clone(), Source::Constant(row))
    }

    pub(crate) fn literal(value: impl Into<Value>) -> Self {
        Self::constant(value.into().to_array(1))
    }

    pub(crate) fn null(data_type: &DataType) -> Self {
        Self::constant(new_null_array(data_type, 1))
    }

    pub(crate) fn slot(slot: Slot, data_type: DataType) -> Self {
        Self { reads: [slot].into(), ..Self::leaf(data_type, Source::Slot(slot)) }
    }

    /// A node that evaluates its `operands` itself, when and where it chooses. It is never run on no rows.
    pub(crate) fn computed<'a>(
        cost: Cost,
        operands: impl IntoIterator<Item = &'a Node>,
        data_type: DataType,
        compute: impl Fn(&Frame) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let mut node = Self { cost, ..Self::leaf(data_type, Source::Computed(Arc::new(Kernel(Box::new(compute))))) };
        for operand in operands {
            node.reads.extend(&operand.reads);
            if holds_text(&node.data_type) {
                node.text_kind = std::mem::take(&mut node.text_kind).union(operand.text_kind.clone());
            }
            node.cost = node.cost.and(operand.cost);
        }
        node
    }

    /// A kernel over evaluated operands, of which at least one is a column and none a dictionary.
    pub(crate) fn apply<const N: usize>(
        cost: Cost,
        operands: [Node; N],
        data_type: DataType,
        kernel: impl Fn([Operand; N], &Frame) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self::computed(cost, &operands.clone(), data_type, move |frame| {
            let mut values = operands.iter().map(|node| node.operand(frame)).collect::<Result<Vec<_>>>()?;
            if values.iter().all(Operand::is_scalar) {
                values[0] = Operand::column(frame.broadcast(&values[0])?);
            }
            let Ok(values) = values.try_into() else { unreachable!("there is a value for each operand") };
            kernel(values, frame)
        })
    }

    /// Like [`apply`](Self::apply), for a result that is null wherever an operand is. No scalar is null.
    pub(crate) fn strict<const N: usize>(
        cost: Cost,
        operands: [Node; N],
        data_type: DataType,
        kernel: impl Fn([Operand; N], Rows) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        if operands.iter().any(Node::is_null) {
            return Self::null(&data_type);
        }
        Self::apply(cost, operands, data_type, move |values, frame| {
            let rows = Rows::valid_in(&values, frame.len).within(frame.limit());
            kernel(values, rows)
        })
    }

    /// `body`, after each of `locals` in turn was put into its slot.
    pub(crate) fn with_locals(locals: Vec<(Slot, Node)>, body: Node) -> Self {
        if locals.is_empty() {
            return body;
        }
        let (text_kind, subtype) = (body.text_kind.clone(), body.subtype);
        let slots: Vec<_> = locals.iter().map(|(slot, _)| *slot).collect();
        let operands: Vec<_> = locals.iter().map(|(_, node)| node).chain([&body]).cloned().collect();
        let node = Self::computed(Cost::Low, &operands, body.data_type.clone(), move |frame| {
            let mut frame = frame.clone();
            for (slot, node) in &locals {
                frame.set(*slot, node.array(&frame)?);
            }
            body.array(&frame)
        });
        node.providing(&slots).of_kind(text_kind).of_subtype(subtype)
    }

    /// The node with this kind of text, in place of the one that it took from its operands.
    pub(crate) fn of_kind(self, text_kind: TextKind) -> Self {
        Self { text_kind, ..self }
    }

    pub(crate) fn of_subtype(self, subtype: Subtype) -> Self {
        Self { subtype, ..self }
    }

    /// Notes that this node fills `slots` for its operands, and so does not read them.
    pub(crate) fn providing(mut self, slots: &[Slot]) -> Self {
        slots.iter().for_each(|slot| _ = self.reads.remove(slot));
        self
    }

    /// The node as a constant, if it reads nothing.
    pub(crate) fn folded(&self) -> Result<Node> {
        self.folded_within(Limit::NONE)
    }

    pub(super) fn folded_within(&self, limit: Limit) -> Result<Node> {
        if self.is_leaf() || !self.reads.is_empty() {
            return Ok(self.clone());
        }
        self.array(&Frame::new(1, limit)).map(|row| Self::constant(row).of_subtype(self.subtype))
    }

    /// Keeps this node and those above it from being folded, by making it read a slot that no column has.
    pub(super) fn never_folded(mut self) -> Self {
        self.reads.insert(Slot::MAX);
        self
    }

    pub(crate) fn data_type(&self) -> &DataType {
        &self.data_type
    }

    pub(crate) fn kind(&self) -> Kind {
        Kind::of(&self.data_type)
    }

    pub(crate) fn time_form(&self) -> TimeForm {
        TimeForm::of(&self.data_type)
    }

    pub(crate) fn reads(&self) -> &BTreeSet<Slot> {
        &self.reads
    }

    pub(crate) fn cost(&self) -> Cost {
        self.cost
    }

    /// Whether the node is a constant or a slot, and so takes no work.
    pub(crate) fn is_leaf(&self) -> bool {
        !matches!(self.source, Source::Computed(_))
    }

    pub(crate) fn as_slot(&self) -> Option<Slot> {
        if let Source::Slot(slot) = self.source { Some(slot) } else { None }
    }

    pub(crate) fn as_constant(&self) -> Option<&ArrayRef> {
        if let Source::Constant(row) = &self.source { Some(row) } else { None }
    }

    pub(crate) fn value(&self) -> Option<Value> {
        self.as_constant().map(|row| Value::from_array(row, 0))
    }

    /// Whether the node holds as a condition, if it is a constant.
    pub(crate) fn truth(&self) -> Option<bool> {
        self.as_constant().map(|row| Operand::scalar(row.clone()).truth(1).value(0))
    }

    /// Whether the node is known to be null in every row.
    pub(crate) fn is_null(&self) -> bool {
        self.kind() == Kind::Null || self.as_constant().is_some_and(|row| row.logical_null_count() > 0)
    }

    /// The values as they come, which may be a dictionary.
    pub(crate) fn stored(&self, frame: &Frame) -> Result<Operand> {
        Ok(match &self.source {
            Source::Constant(row) => Operand::scalar(row.clone()),
            Source::Slot(slot) => Operand::column(frame.get(*slot).clone()),
            Source::Computed(_) if frame.len == 0 => Operand::column(new_empty_array(&self.data_type)),
            Source::Computed(kernel) => {
                let column =
                    frame.check_numbers(&self.data_type).and_then(|()| frame.hold(|| deeper(|| kernel.0(frame))));
                Operand::column(column.map_err(|error| error.at_span(self.span.as_ref()))?)
            }
        })
    }

    /// The values, with text dictionaries decoded, at any depth.
    pub(crate) fn operand(&self, frame: &Frame) -> Result<Operand> {
        let values = self.stored(frame)?;
        if *values.array.data_type() == self.data_type {
            return Ok(values);
        }
        values.try_map(|texts| frame.hold(|| frame.limit().plain(texts)))
    }

    /// A value for each row, with no dictionary.
    pub(crate) fn plain_array(&self, frame: &Frame) -> Result<ArrayRef> {
        frame.broadcast(&self.operand(frame)?)
    }

    /// A value for each row, with text in either form.
    pub(crate) fn array(&self, frame: &Frame) -> Result<ArrayRef> {
        frame.broadcast(&self.stored(frame)?)
    }

    pub(crate) fn test(&self, frame: &Frame) -> Result<BooleanBuffer> {
        Ok(self.stored(frame)?.truth(frame.len))
    }
}

/// Whether the type is text, or lists of it. A record's members each have their own kind of text.
fn holds_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(member) => holds_text(member.data_type()),
        other => Kind::of(other) == Kind::Text,
    }
}
