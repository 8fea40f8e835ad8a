//! A table as scripts hold it: every cell that names it sees it change, and adding a row is cheap.

use std::cell::RefCell;
use std::mem;
use std::rc::Rc;

use cursorx::arrow::datatypes::{DataType, FieldRef, SchemaRef};
use cursorx::expr::types;
use cursorx::{Table, Value, Verbs, conjx};

use crate::error::Result;

/// Appended rows wait, outside the budget, until they take this many bytes or one of them is read.
const MAX_WAITING_BYTES: usize = 256 << 10;

/// Up to this many parts are never worth merging.
const FEW_PARTS: usize = 32;

#[derive(Clone)]
pub(crate) struct SharedTable(Rc<RefCell<State>>);

/// The rows are those of `table`, then those of `parts`, then those `waiting`. All fit the types of `table`.
///
/// Merging them takes time for each batch of `table`, so it is put off until a verb needs one table or there are as
/// many parts as batches. A loop that adds rows and reads some back then takes constant time for each.
struct State {
    table: Table,
    /// Each with the index of its first row.
    parts: Vec<(usize, Table)>,
    waiting: Vec<Vec<Value>>,
    waiting_bytes: usize,
}

impl SharedTable {
    pub fn new(table: Table) -> Self {
        Self(Rc::new(RefCell::new(State::new(table))))
    }

    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    pub fn schema(&self) -> SchemaRef {
        self.0.borrow().table.schema().clone()
    }

    pub fn field_names(&self) -> Vec<String> {
        self.0.borrow().field_names()
    }

    pub fn len(&self) -> usize {
        let state = self.0.borrow();
        state.stored_rows() + state.waiting.len()
    }

    /// The record at `index`, from 0.
    pub fn row(&self, index: usize) -> Result<Option<Value>> {
        self.0.borrow_mut().read(index, Table::row)
    }

    /// One value of that record, without making the record.
    pub fn value(&self, index: usize, field: &str) -> Result<Option<Value>> {
        self.0.borrow_mut().read(index, |part, row| part.value(row, field).ok())
    }

    pub fn get(&self) -> Result<Table> {
        let mut state = self.0.borrow_mut();
        state.store_waiting()?;
        state.merge_parts()?;
        Ok(state.table.clone())
    }

    pub fn set(&self, table: Table) {
        *self.0.borrow_mut() = State::new(table);
    }

    pub fn append(&self, row: Vec<Value>) -> Result<()> {
        let mut state = self.0.borrow_mut();
        if !row.iter().zip(state.table.schema().fields()).all(|(value, field)| fits(value, field)) {
            // A field widens, or the row is refused, at the call that brought it.
            drop(state);
            return self.insert(self.len(), row);
        }
        state.waiting_bytes += row.iter().map(|value| size_of::<Value>() + value.heap_bytes()).sum::<usize>();
        state.waiting.push(row);
        if state.waiting_bytes > MAX_WAITING_BYTES { state.store_waiting() } else { Ok(()) }
    }

    /// Puts `row` after the first `before` rows.
    pub fn insert(&self, before: usize, row: Vec<Value>) -> Result<()> {
        let old = self.get()?;
        let new = Table::from_rows(old.context(), self.field_names(), [row])?;
        let mut after = old.cursor();
        after.skip(before as u64)?;
        let all = conjx([old.cursor().limit(before as u64)?, new.cursor(), after])?;
        self.set(all.collect()?.with_keys(old.keys())?);
        Ok(())
    }
}

fn fits(value: &Value, field: &FieldRef) -> bool {
    match value.data_type() {
        DataType::Null => field.is_nullable(),
        data_type => types::common(field.data_type(), &data_type).as_ref() == Some(field.data_type()),
    }
}

impl State {
    fn new(table: Table) -> Self {
        Self { table, parts: Vec::new(), waiting: Vec::new(), waiting_bytes: 0 }
    }

    fn field_names(&self) -> Vec<String> {
        self.table.schema().fields().iter().map(|field| field.name().clone()).collect()
    }

    fn stored_rows(&self) -> usize {
        self.parts.last().map_or(self.table.len(), |(start, part)| start + part.len())
    }

    fn read<T>(&mut self, index: usize, read: impl FnOnce(&Table, usize) -> T) -> Result<T> {
        if index >= self.stored_rows() {
            self.store_waiting()?;
        }
        let begun = &self.parts[..self.parts.partition_point(|(start, _)| *start <= index)];
        Ok(match begun.last() {
            Some((start, part)) => read(part, index - start),
            None => read(&self.table, index),
        })
    }

    fn store_waiting(&mut self) -> Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        let context = self.table.context();
        let batches = Table::from_rows(context, self.field_names(), mem::take(&mut self.waiting))?.batches().to_vec();
        self.waiting_bytes = 0;
        let part = Table::from_batches(context, self.table.schema().clone(), batches)?;
        self.parts.push((self.stored_rows(), part));
        if self.parts.len() > self.table.batches().len().max(FEW_PARTS) { self.merge_parts() } else { Ok(()) }
    }

    fn merge_parts(&mut self) -> Result<()> {
        if self.parts.is_empty() {
            return Ok(());
        }
        let context = self.table.context().clone();
        let schema = self.table.schema().clone();
        let keys = self.table.keys().to_vec();
        // The old tables go first, or their rows would be reserved twice.
        let mut batches =
            mem::replace(&mut self.table, Table::from_batches(&context, schema.clone(), [])?).batches().to_vec();
        for (_, part) in self.parts.drain(..) {
            batches.extend_from_slice(part.batches());
        }
        self.table = Table::from_batches(&context, schema, batches)?.with_keys(keys)?;
        Ok(())
    }
}
