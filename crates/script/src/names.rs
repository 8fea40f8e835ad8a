//! What names, `~` and `#` stand for.

use foldhash::HashMap;

use crate::error::{Fault, Result};
use crate::grid::Address;
use crate::memory::HeldBytes;
use crate::object::Object;
use crate::table::SharedTable;

/// Cells and variables, under the members and rows that are being visited.
#[derive(Default)]
pub(crate) struct Names {
    /// A cell is a variable named for its address.
    variables: HashMap<String, Object>,
    held: HeldBytes,
    /// The places in which the text of another cell goes on, each with that cell.
    pub continuations: HashMap<Address, Address>,
    /// Cells up to here are null until they are assigned.
    pub extent: Address,
    /// Innermost last.
    pub scopes: Vec<Scope>,
}

pub(crate) enum Scope {
    /// The body of `A.(x)`, with `A` if that is a table.
    Member { of: Option<SharedTable>, member: Object, position: i64 },
    /// An argument of a verb. These names have a value only in a row, so none yet.
    Row(Vec<String>),
}

impl Names {
    pub fn assign(&mut self, name: &str, value: Object) {
        self.held.add(&value);
        match self.variables.get_mut(name) {
            Some(variable) => self.held.remove(&std::mem::replace(variable, value)),
            None => _ = self.variables.insert(name.into(), value),
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.held.total()
    }

    pub fn assigned(&self) -> impl Iterator<Item = &String> {
        self.variables.keys()
    }

    /// A field of what is being visited, else a variable or cell.
    pub fn find(&self, name: &str) -> Result<Option<Object>> {
        for scope in self.scopes.iter().rev() {
            match scope {
                Scope::Row(names) if names.iter().any(|known| known == name) => return Err(Fault::needs_row(name)),
                Scope::Member { member: Object::Value(record), .. } if let Some(value) = record.member(name) => {
                    return Ok(Some(value.into()));
                }
                _ => {}
            }
        }
        if let Some(value) = self.variables.get(name) {
            return Ok(Some(value.clone()));
        }
        let blank = Address::parse(name).filter(|cell| self.extent.covers(*cell));
        match blank.and_then(|cell| self.continuations.get(&cell)) {
            Some(start) => Err(Fault::usage(format!("{name} only goes on from {start}, which holds the value"))),
            None => Ok(blank.map(|_| Object::NULL)),
        }
    }

    pub fn get(&self, name: &str) -> Result<Object> {
        self.find(name)?.ok_or_else(|| {
            let advice = match cursorx::expr::nearest(name, self.assigned()) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "text goes in double quotes, and a parameter is given as name=value".into(),
            };
            Fault::usage(format!("unknown name `{name}`; {advice}"))
        })
    }

    /// `~` and `#`. Either is named by `sign`, for the error.
    pub fn current(&self, sign: &str) -> Result<(Object, i64)> {
        match self.scopes.last() {
            Some(Scope::Member { member, position, .. }) => Ok((member.clone(), *position)),
            Some(Scope::Row(_)) => Err(Fault::needs_row(sign)),
            None => Err(Fault::usage(format!("`{sign}` can only be used in A.(x) or in a verb"))),
        }
    }

    /// The record at which a visit of `table` stands.
    pub fn current_of(&self, table: &SharedTable) -> Option<Object> {
        self.scopes.iter().rev().find_map(|scope| match scope {
            Scope::Member { of: Some(of), member, .. } if of.is(table) => Some(member.clone()),
            _ => None,
        })
    }
}
