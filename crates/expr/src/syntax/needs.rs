//! Which fields, and which of their members, an expression reads.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields, Schema};

use super::{BinaryOp, Expr, ExprKind};
use crate::stack::deeper;
use crate::{Value, is_function};

/// The part of a row or record that is read, so that the rest need not be.
#[derive(Clone, Debug, PartialEq)]
pub enum Needs {
    /// Every field, with every member.
    All,
    /// These fields, and of each that is a record, these members.
    Only(BTreeMap<String, Needs>),
}

impl Needs {
    /// No field.
    pub fn none() -> Self {
        Self::Only(BTreeMap::new())
    }

    /// All of one field.
    pub fn field(name: impl Into<String>) -> Self {
        Self::member(name, Self::All)
    }

    fn member(name: impl Into<String>, part: Needs) -> Self {
        Self::Only([(name.into(), part)].into())
    }

    /// Adds `part` of the field `name`.
    pub fn add(&mut self, name: impl Into<String>, part: Needs) {
        if let Self::Only(fields) = self {
            fields.entry(name.into()).and_modify(|known| known.merge(&part)).or_insert(part);
        }
    }

    /// Adds all that `other` needs.
    pub fn merge(&mut self, other: &Needs) {
        deeper(|| match (self, other) {
            (Self::All, _) => {}
            (this, Self::All) => *this = Self::All,
            (Self::Only(fields), Self::Only(others)) => {
                for (name, part) in others {
                    fields.entry(name.clone()).or_insert_with(Self::none).merge(part);
                }
            }
        });
    }

    /// What is needed of the field `name`, if it is needed.
    pub fn get(&self, name: &str) -> Option<&Needs> {
        match self {
            Self::All => Some(self),
            Self::Only(fields) => fields.get(name),
        }
    }

    /// Whether the field `name` is needed.
    pub fn contains(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Takes out the field `name` and gives what was needed of it. [`All`](Self::All) stays as it is.
    pub fn remove(&mut self, name: &str) -> Option<Needs> {
        match self {
            Self::All => Some(Self::All),
            Self::Only(fields) => fields.remove(name),
        }
    }

    /// Whether no field is needed.
    pub fn is_none(&self) -> bool {
        matches!(self, Self::Only(fields) if fields.is_empty())
    }

    /// The needed fields of `schema` in its order. Records keep their needed members, which may be none.
    pub fn prune(&self, schema: &Schema) -> Schema {
        Schema::new_with_metadata(self.prune_fields(schema.fields()), schema.metadata().clone())
    }

    fn prune_fields(&self, fields: &Fields) -> Fields {
        let prune = |field: &FieldRef| match (self.get(field.name())?, field.data_type()) {
            (part @ Self::Only(_), DataType::Struct(members)) => {
                Some(Arc::new(field.as_ref().clone().with_data_type(DataType::Struct(part.prune_fields(members)))))
            }
            _ => Some(field.clone()),
        };
        fields.iter().filter_map(prune).collect()
    }
}

impl Expr {
    /// The fields that this expression may read. `~` and an unresolved `#2` need them all.
    ///
    /// A name inside `A.(x)` is listed although it may turn out to be a field of the member.
    pub fn needs(&self) -> Needs {
        let mut walk = Walk { needs: Needs::none(), locals: Vec::new(), maps: 0 };
        walk.visit(self, Needs::All);
        walk.needs
    }
}

struct Walk<'a> {
    needs: Needs,
    locals: Vec<&'a str>,
    /// How many bodies of `A.(x)` surround the node; there, `~` is the member.
    maps: usize,
}

impl<'a> Walk<'a> {
    /// Notes what it takes to compute `part` of `expr`.
    fn visit(&mut self, expr: &'a Expr, part: Needs) {
        let is_null = |expr: &Expr| matches!(expr.kind, ExprKind::Literal(Value::Null));
        deeper(|| match &expr.kind {
            ExprKind::Name(name) => self.name(name, part),
            ExprKind::Row if self.maps == 0 => self.needs.merge(&part),
            ExprKind::Position(_) if self.maps == 0 => self.needs = Needs::All,
            ExprKind::Member(record, name) => self.visit(record, Needs::member(name, part)),
            ExprKind::Binary(BinaryOp::Eq | BinaryOp::Ne, x, y) if is_null(x) || is_null(y) => {
                self.visit(x, Needs::none());
                self.visit(y, Needs::none());
            }
            ExprKind::Sequence(steps) => {
                let outer = self.locals.len();
                for step in steps {
                    self.visit(step, Needs::All);
                    if let ExprKind::Assign(name, _) = &step.kind {
                        self.locals.push(name);
                    }
                }
                self.locals.truncate(outer);
            }
            ExprKind::Map(list, body) => {
                self.visit(list, Needs::All);
                self.maps += 1;
                self.visit(body, Needs::All);
                self.maps -= 1;
            }
            kind => {
                if let ExprKind::Call(call) = kind {
                    self.indexed_list(call);
                }
                expr.children().into_iter().for_each(|child| self.visit(child, Needs::All));
            }
        });
    }

    /// `L(1)` reads the list `L`. In `r.L(1)`, all of the receiver is read anyway.
    fn indexed_list(&mut self, call: &super::Call) {
        if call.receiver.is_none() && !is_function(&call.name) {
            self.name(&call.name, Needs::All);
        }
    }

    fn name(&mut self, name: &str, part: Needs) {
        if !self.locals.contains(&name) {
            self.needs.add(name, part);
        }
    }
}
