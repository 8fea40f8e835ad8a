//! A list whose members may be of any kinds, counted against the budget.

use std::cell::{OnceCell, RefCell};
use std::ops::Deref;
use std::rc::Rc;

use cursorx::arrow::array::{Array, ArrayRef};
use cursorx::arrow::compute::concat;
use cursorx::engine::Reservation;
use cursorx::expr::ExprKind;
use cursorx::{Context, Value, lit};

use crate::error::Result;
use crate::evaluate::{compute, deeper};
use crate::memory::{STEP, VALUES};
use crate::object::Object;

/// What a slice of an Arrow array takes besides its values, about.
const ARRAY_BYTES: usize = 128;

/// The members become an array so many at a time, since each is an array of its own on the way.
const CHUNK: usize = 1024;

pub(crate) struct List {
    members: Vec<Object>,
    /// The members as one array, kept because a loop may use the list as an operand in every turn.
    value: OnceCell<Value>,
    /// None for a list that is no longer than the script's own text.
    reservation: Option<RefCell<Reservation>>,
}

impl List {
    pub fn unreserved(members: impl IntoIterator<Item = Object>) -> Self {
        Self { members: members.into_iter().collect(), value: OnceCell::new(), reservation: None }
    }

    pub fn to_value(&self) -> Result<Value> {
        if let Some(value) = self.value.get() {
            return Ok(value.clone());
        }
        let chunks = self.members.chunks(CHUNK).map(to_array).collect::<Result<Vec<_>>>()?;
        let value = Value::List(match &chunks[..] {
            [only] => only.clone(),
            [first, rest @ ..] if rest.iter().all(|chunk| chunk.data_type() == first.data_type()) => {
                concat(&chunks.iter().map(AsRef::as_ref).collect::<Vec<_>>())?
            }
            _ => to_array(&self.members)?,
        });
        // A table among the members may yet change.
        if self.members.iter().all(|member| matches!(member, Object::Value(_))) {
            if let Some(reservation) = &self.reservation {
                reservation.borrow_mut().grow(value.heap_bytes(), VALUES)?;
            }
            self.value.get_or_init(|| value.clone());
        }
        Ok(value)
    }
}

/// The members in their common type.
fn to_array(members: &[Object]) -> Result<ArrayRef> {
    let literals = members.iter().map(|member| deeper(|| member.to_value()).map(lit)).collect::<Result<_>>()?;
    let Value::List(array) = compute(&ExprKind::List(literals).into(), usize::MAX)? else {
        unreachable!("`[…]` gives a list")
    };
    Ok(array)
}

impl Deref for List {
    type Target = [Object];

    fn deref(&self) -> &[Object] {
        &self.members
    }
}

/// Collects a list, and fails as soon as it passes the budget.
pub(crate) struct ListBuilder {
    members: Vec<Object>,
    bytes: usize,
    reservation: Reservation,
}

impl ListBuilder {
    pub fn new(context: &Context) -> Self {
        Self { members: Vec::new(), bytes: 0, reservation: context.reservation() }
    }

    pub fn push(&mut self, member: Object) -> Result<()> {
        self.bytes += size_of::<Object>()
            + match &member {
                Object::Value(value @ Value::Record(record)) => value.heap_bytes() + record.num_columns() * ARRAY_BYTES,
                Object::Value(value @ (Value::List(_) | Value::Other(_))) => value.heap_bytes() + ARRAY_BYTES,
                Object::Value(value) => value.heap_bytes(),
                // Tables and lists have reservations of their own.
                _ => 0,
            };
        if self.bytes > self.reservation.bytes() + STEP {
            self.reservation.resize(self.bytes, VALUES)?;
        }
        self.members.push(member);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Object> {
        self.reservation.resize(self.bytes, VALUES)?;
        self.members.shrink_to_fit();
        let reservation = Some(self.reservation.into());
        Ok(Object::List(Rc::new(List { members: self.members, value: OnceCell::new(), reservation })))
    }
}
