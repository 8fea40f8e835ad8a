//! Counts the texts and arrays that a script holds or computes against the job's budget.

use std::sync::Arc;

use cursorx::arrow::array::ArrayRef;
use cursorx::engine::Purpose;
use cursorx::{Expr, Value};
use foldhash::HashMap;

use crate::Session;
use crate::error::Result;
use crate::evaluate::compute;
use crate::object::Object;

pub(crate) const VALUES: Purpose = Purpose {
    what: "a list or text of the script",
    advice: "stream the values with a cursor, or take them one by one with `for`",
};

/// Reservations follow the values in steps of this size, so that small changes never reach the shared budget.
pub(crate) const STEP: usize = 64 << 10;

/// A computed text is an array and then a value, while its operands are still held as both.
const COPIES: usize = 3;

/// The bytes of the values in cells and variables. Tables and mixed lists have reservations of their own.
#[derive(Default)]
pub(crate) struct HeldBytes {
    total: usize,
    /// How many names hold each array, by its address. Unlike text, an array is shared and so counts once.
    holders: HashMap<usize, usize>,
}

impl HeldBytes {
    pub fn total(&self) -> usize {
        self.total
    }

    pub fn add(&mut self, object: &Object) {
        match object {
            Object::Value(Value::Text(text)) => self.total += text.len(),
            Object::Value(list @ Value::List(members)) => {
                let holders = self.holders.entry(address(members)).or_default();
                self.total += if *holders == 0 { list.heap_bytes() } else { 0 };
                *holders += 1;
            }
            _ => {}
        }
    }

    pub fn remove(&mut self, object: &Object) {
        match object {
            Object::Value(Value::Text(text)) => self.total -= text.len(),
            Object::Value(list @ Value::List(members)) => match self.holders.get_mut(&address(members)) {
                Some(holders @ 2..) => *holders -= 1,
                _ => {
                    self.holders.remove(&address(members));
                    self.total -= list.heap_bytes();
                }
            },
            _ => {}
        }
    }
}

fn address(array: &ArrayRef) -> usize {
    Arc::as_ptr(array).addr()
}

impl Session {
    /// Gives a cell or variable its value, or fails if that passes the budget.
    pub(crate) fn assign(&mut self, name: &str, value: Object) -> Result<()> {
        self.names.assign(name, value);
        let held = self.names.held_bytes();
        if held.abs_diff(self.reservation.bytes()) > STEP {
            self.reservation.resize(held, VALUES)?;
        }
        Ok(())
    }

    /// The value of an expression that names nothing. Room is reserved only once it has proved to need some.
    pub(crate) fn compute(&self, expr: &Expr) -> Result<Object> {
        let mut limit = STEP;
        let mut room = None;
        loop {
            match compute(expr, limit) {
                Err(error)
                    if let Some(bytes) =
                        error.too_large().filter(|bytes| (limit + 1..i32::MAX as usize).contains(bytes)) =>
                {
                    // The count stops where the limit was passed, so doubling bounds the number of tries.
                    limit = bytes.max(2 * limit);
                    room.get_or_insert_with(|| self.context.reservation()).resize(limit * COPIES, VALUES)?;
                }
                result => return Ok(result?.into()),
            }
        }
    }
}
