//! The columns that a node runs on, and the room that is left beside them.

use std::cell::Cell;
use std::collections::BTreeMap;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::limit::is_fixed;
use super::{Limit, Node, Operand};
use crate::Result;
use crate::size::stored_bytes;

/// The number of an input or a local within a [`Frame`].
pub(crate) type Slot = usize;

/// The inputs and locals for some rows.
#[derive(Clone)]
pub(crate) struct Frame {
    columns: BTreeMap<Slot, ArrayRef>,
    pub(crate) len: usize,
    limit: Cell<Limit>,
    /// Whether the rows are the members of lists, of which there may be many more than the batch has rows.
    is_of_members: bool,
    /// Whether a run on more rows than these has failed. Trying so again in each nested branch would take exponential time.
    pub(super) has_failed: bool,
}

impl Frame {
    pub(crate) fn new(len: usize, limit: Limit) -> Self {
        Self { columns: BTreeMap::new(), len, limit: limit.into(), is_of_members: false, has_failed: false }
    }

    pub(crate) fn get(&self, slot: Slot) -> &ArrayRef {
        &self.columns[&slot]
    }

    pub(crate) fn set(&mut self, slot: Slot, column: ArrayRef) {
        self.columns.insert(slot, column);
    }

    pub(crate) fn limit(&self) -> Limit {
        self.limit.get()
    }

    /// Runs a kernel, and counts its result as held.
    ///
    /// Kernels nest like a stack. When one returns, the operands that it computed are gone, so the count goes back to
    /// where it started; its own result stays counted until the kernel that asked for it returns.
    pub(crate) fn hold(&self, kernel: impl FnOnce() -> Result<ArrayRef>) -> Result<ArrayRef> {
        let before = self.limit();
        let column = kernel();
        self.limit.set(before.holding(column.as_ref().map_or(0, |column| self.counted_bytes(column))));
        column
    }

    /// A column of `values`, in which a scalar is repeated for each row.
    pub(crate) fn broadcast(&self, values: &Operand) -> Result<ArrayRef> {
        if values.array.len() == self.len {
            return Ok(values.array.clone());
        }
        self.hold(|| self.limit().repeat(&values.array, self.len))
    }

    /// A frame of `len` rows with just the columns that `node` reads, each passed through `pick`.
    pub(crate) fn narrow(
        &self,
        node: &Node,
        len: usize,
        pick: impl Fn(&ArrayRef, Limit) -> Result<ArrayRef>,
    ) -> Result<Self> {
        let mut narrow =
            Self { is_of_members: self.is_of_members, has_failed: self.has_failed, ..Self::new(len, self.limit()) };
        narrow.is_of_members |= len > self.len;
        for (slot, column) in self.columns.iter().filter(|(slot, _)| node.reads().contains(slot)) {
            let picked = narrow.hold(|| pick(column, narrow.limit()))?;
            narrow.set(*slot, picked);
        }
        Ok(narrow)
    }

    /// Checks that there is room for one more column of numbers, where those count.
    pub(crate) fn check_numbers(&self, data_type: &DataType) -> Result<()> {
        match data_type.primitive_width() {
            Some(width) if self.is_of_members => self.limit().check(width * self.len),
            _ => Ok(()),
        }
    }

    fn counted_bytes(&self, column: &ArrayRef) -> usize {
        if is_fixed(column.data_type()) && !self.is_of_members { 0 } else { stored_bytes(column, 0..column.len()) }
    }
}
