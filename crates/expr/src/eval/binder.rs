//! Walks a tree, resolves its names, and has each operator and function choose its kernel.

use arrow::datatypes::{DataType, Field, FieldRef, Fields};

use super::bound::{Input, find};
use super::{Limit, Node, Slot, arithmetic, branch, compare, dictionary, mismatch, nested};
use crate::original::Subtype;
use crate::stack::deeper;
use crate::syntax::field_at;
use crate::types::{self, Kind};
use crate::{BinaryOp, Error, Expr, ExprKind, Provenance, Result, TextKind, UnaryOp, functions};

pub(crate) struct Binder<'a> {
    fields: &'a Fields,
    inputs: Vec<Input>,
    slots: usize,
    /// Innermost last.
    scopes: Vec<Scope>,
    /// How many branches that may not be taken surround the node.
    branches: usize,
    /// The room for computing a constant.
    limit: Limit,
}

/// What hides the fields of the row.
#[derive(Clone)]
enum Scope {
    Local(String, Node),
    /// The body of `A.(x)`: the values of `~` and, for a list, of `#`.
    Member(Node, Option<Node>),
}

/// Where the forms that look at neighbouring rows may stand.
pub(crate) const WHERE_WINDOWS_STAND: &str = "in the verbs of a cursor or table, such as select, new and derive";

impl<'a> Binder<'a> {
    pub(super) fn new(fields: &'a Fields, limit: Limit) -> Self {
        Self { fields, inputs: Vec::new(), slots: 0, scopes: Vec::new(), branches: 0, limit }
    }

    pub(super) fn into_inputs(self) -> Vec<Input> {
        self.inputs
    }

    pub(crate) fn bind(&mut self, expr: &Expr) -> Result<Node> {
        let mut node = deeper(|| self.bind_form(expr)).map_err(|error| error.at(expr))?;
        node.span = node.span.or_else(|| expr.span.clone());
        // An error in a constant is raised now if every row would raise it, and is otherwise left to the rows.
        // A column of nulls passes for a constant, but its errors are still those of rows, of which there may be none.
        let is_certain = || self.branches == 0 && self.inputs.iter().all(|input| !input.field().data_type().is_null());
        let node = match node.folded_within(self.limit) {
            Ok(folded) => folded,
            Err(error) if is_certain() => return Err(error),
            Err(error) if error.too_large().is_some() => node.never_folded(),
            Err(_) => node,
        };
        Ok(match self.only_text(&node) {
            Some(slot) => dictionary::once_per_entry(node, slot),
            None => node,
        })
    }

    /// Binds an expression that is evaluated only for some rows, and so perhaps never.
    pub(crate) fn bind_branch(&mut self, expr: &Expr) -> Result<Node> {
        self.branches += 1;
        let node = self.bind(expr);
        self.branches -= 1;
        node
    }

    /// Binds a branch. If it `is_skipped` in every row, it is null where its values or types would be an error.
    ///
    /// So `p=="all" || v>p` serves a parameter of either type. A misspelt name is still an error.
    pub(crate) fn unless_skipped(
        &mut self,
        is_skipped: bool,
        bind: impl FnOnce(&mut Self) -> Result<Node>,
    ) -> Result<Node> {
        let scopes = self.scopes.len();
        match bind(self) {
            Err(error) if is_skipped && error.is_about_values() => {
                self.scopes.truncate(scopes);
                Ok(Node::null(&DataType::Null))
            }
            bound => bound,
        }
    }

    /// Lets `body` use `value` several times while it is computed once.
    pub(crate) fn share(&mut self, value: Node, body: impl FnOnce(&mut Self, Node) -> Result<Node>) -> Result<Node> {
        let mut locals = Vec::new();
        let value = self.store(value, &mut locals);
        Ok(Node::with_locals(locals, body(self, value)?))
    }

    /// The field or local `name`.
    pub(crate) fn name(&mut self, name: &str) -> Result<Node> {
        let mut known = Vec::new();
        for scope in self.scopes.clone().into_iter().rev() {
            match scope {
                Scope::Local(local, node) if local == name => return Ok(node),
                Scope::Local(local, _) => known.push(local),
                Scope::Member(member, _) => match member.data_type() {
                    DataType::Struct(fields) if fields.find(name).is_some() => return self.member(member, name),
                    DataType::Struct(fields) => known.extend(fields.iter().map(|field| field.name().clone())),
                    _ => {}
                },
            }
        }
        match self.fields.find(name) {
            Some((index, field)) => Ok(self.input(vec![(index, field.clone())])),
            None => Err(Error::unknown_field(name, known.iter().chain(self.fields.iter().map(|field| field.name())))),
        }
    }

    /// `value.name`, of a record or of each record in a list.
    pub(crate) fn member(&mut self, value: Node, name: &str) -> Result<Node> {
        match value.data_type() {
            DataType::Null => Ok(value),
            DataType::List(_) => self.map(value, |binder, member| binder.member(member, name)),
            DataType::Struct(fields) => {
                let (index, field) = find(fields, name)?;
                // A member of an input is an input itself, so that picking rows does not copy its siblings.
                Ok(match self.inputs.iter().find(|input| value.as_slot() == Some(input.slot)) {
                    Some(record) => self.input([&record.path[..], &[(index, field.clone())]].concat()),
                    None => giving(field, nested::member(value.clone(), index, field.data_type())),
                })
            }
            _ => Err(mismatch(&format!(".{name}"), [&value])),
        }
    }

    fn bind_form(&mut self, expr: &Expr) -> Result<Node> {
        match &expr.kind {
            ExprKind::Literal(value) => Ok(Node::constant(value.to_array(1))),
            ExprKind::Name(name) => self.name(name),
            ExprKind::Position(position) => self.position(*position),
            ExprKind::Row => Ok(self.row()),
            ExprKind::RowNumber => self
                .current()
                .and_then(|(_, position)| position)
                .ok_or_else(|| Error::misplaced("`#`", WHERE_WINDOWS_STAND)),
            ExprKind::Offset(..) => Err(Error::misplaced("`x[k]`", WHERE_WINDOWS_STAND)),
            ExprKind::Marked(name) => Err(Error::misplaced(format!("`#{name}`"), "to mark a key in create")),
            ExprKind::Star => Err(Error::misplaced("`*`", "in a list of fields")),
            ExprKind::Assign(..) => {
                Err(Error::misplaced("`=`", "in run, or as a step of `(a=x, y)`").with_hint("`==` compares"))
            }
            ExprKind::List(members) => {
                let members =
                    members.plain().ok_or_else(|| Error::arguments("[…]", "values with commas between them"))?;
                nested::list(members.into_iter().map(|member| self.bind(member)).collect::<Result<_>>()?)
            }
            ExprKind::Unary(UnaryOp::Neg, x) => arithmetic::negate(self.bind(x)?),
            ExprKind::Unary(UnaryOp::Not, x) => Ok(branch::not(self.bind(x)?)),
            ExprKind::Binary(op, x, y) => self.binary(*op, x, y),
            ExprKind::Sequence(steps) => self.sequence(steps),
            ExprKind::Member(row, name) if row.kind == ExprKind::Row && self.current().is_none() => {
                let (index, field) = find(self.fields, name)?;
                Ok(self.input(vec![(index, field.clone())]))
            }
            ExprKind::Member(value, name) => self.bind(value).and_then(|value| self.member(value, name)),
            ExprKind::Index(list, position) => nested::index(self.bind(list)?, self.bind(position)?),
            ExprKind::Map(value, body) => {
                self.bind(value).and_then(|value| self.map(value, |b, _| b.bind_branch(body)))
            }
            ExprKind::Call(call) => functions::bind(self, call),
        }
    }

    fn binary(&mut self, op: BinaryOp, left: &Expr, right: &Expr) -> Result<Node> {
        use BinaryOp::*;
        let left = self.bind(left)?;
        match op {
            And | Or => {
                let is_skipped = left.truth() == Some(op == Or);
                let right = self.unless_skipped(is_skipped, |binder| binder.bind_branch(right))?;
                Ok(if op == And { branch::and(left, right) } else { branch::or(left, right) })
            }
            Eq | Ne | Lt | Le | Gt | Ge => compare::bind(op, left, self.bind(right)?),
            Add | Sub | Mul | Div | IntDiv | Rem => {
                Ok(arithmetic::bind(op, left, self.bind(right)?)?.of_kind(TextKind::Plain))
            }
        }
    }

    fn sequence(&mut self, steps: &[Expr]) -> Result<Node> {
        let outer = self.scopes.len();
        let mut locals = Vec::new();
        let mut last = Node::null(&DataType::Null);
        for (index, step) in steps.iter().enumerate() {
            let (name, value) = match &step.kind {
                ExprKind::Assign(name, value) => (Some(name), &**value),
                _ if index + 1 < steps.len() => {
                    let error = Error::arguments("(a=x, y)", "an assignment in every step but the last").at(step);
                    return Err(error.with_hint("`&&` joins conditions, and `[a,b]` is a list"));
                }
                _ => (None, step),
            };
            let value = self.bind(value)?;
            last = self.store(value, &mut locals);
            self.scopes.extend(name.map(|name| Scope::Local(name.clone(), last.clone())));
        }
        self.scopes.truncate(outer);
        Ok(Node::with_locals(locals, last))
    }

    /// `value.(body)` for a record, a list, or a count `n` that stands for the list 1 to `n`.
    pub(crate) fn map(&mut self, value: Node, body: impl FnOnce(&mut Self, Node) -> Result<Node>) -> Result<Node> {
        let within = |binder: &mut Self, member: Node, position| {
            binder.scopes.push(Scope::Member(member.clone(), position));
            let node = body(binder, member);
            binder.scopes.pop();
            node
        };
        let list = match value.kind() {
            Kind::Null => return Ok(value),
            Kind::Record => {
                return self.share(value, |binder, record| {
                    let body = within(binder, record.clone(), None)?;
                    branch::choose(".(x)", vec![(record, body)], None)
                });
            }
            Kind::Int => nested::count_up(value),
            _ => value,
        };
        let member_type = nested::member_type(".(x)", &list)?;
        let slots @ [member, position] = [self.new_slot(), self.new_slot()];
        let member = Node::slot(member, member_type).of_kind(list.text_kind.clone()).of_subtype(list.subtype);
        let body = within(self, member, Some(Node::slot(position, DataType::Int64)))?;
        let text_kind = body.text_kind.clone();
        Ok(nested::map(list, slots, body).of_kind(text_kind))
    }

    /// The values of `~` and `#` in the innermost `A.(x)`.
    fn current(&self) -> Option<(Node, Option<Node>)> {
        self.scopes.iter().rev().find_map(|scope| match scope {
            Scope::Member(member, position) => Some((member.clone(), position.clone())),
            Scope::Local(..) => None,
        })
    }

    fn row(&mut self) -> Node {
        if let Some((member, _)) = self.current() {
            return member;
        }
        // A field whose name starts with NUL is a verb's own, and no part of the row.
        let shown = self.fields.iter().cloned().enumerate().filter(|(_, field)| !field.name().starts_with('\0'));
        let (fields, columns): (Vec<_>, _) = shown.map(|step| (step.1.clone(), self.input(vec![step]))).unzip();
        nested::record(&fields.into(), columns)
    }

    fn position(&mut self, position: usize) -> Result<Node> {
        let Some((member, _)) = self.current() else {
            field_at(self.fields, position)?;
            return Ok(self.input(vec![(position - 1, self.fields[position - 1].clone())]));
        };
        let DataType::Struct(fields) = member.data_type() else { return Err(mismatch("#", [&member])) };
        self.member(member.clone(), field_at(fields, position)?)
    }

    fn input(&mut self, path: Vec<(usize, FieldRef)>) -> Node {
        let is_same = |input: &Input| input.path.iter().map(|step| step.0).eq(path.iter().map(|step| step.0));
        let known = self.inputs.iter().position(is_same);
        let index = known.unwrap_or_else(|| {
            let slot = self.new_slot();
            self.inputs.push(Input::new(slot, path));
            self.inputs.len() - 1
        });
        let input = &self.inputs[index];
        giving(input.field(), Node::slot(input.slot, input.data_type.clone()))
    }

    /// A node that reads `value` back after `locals` were computed.
    fn store(&mut self, value: Node, locals: &mut Vec<(Slot, Node)>) -> Node {
        if value.is_leaf() {
            return value;
        }
        let slot = self.new_slot();
        let stored =
            Node::slot(slot, value.data_type().clone()).of_kind(value.text_kind.clone()).of_subtype(value.subtype);
        locals.push((slot, value));
        stored
    }

    fn new_slot(&mut self) -> Slot {
        self.slots += 1;
        self.slots
    }

    /// The slot of the text field from which `node` is computed, if it reads nothing else.
    fn only_text(&self, node: &Node) -> Option<Slot> {
        let slot = *node.reads().first().filter(|_| node.reads().len() == 1 && !node.is_leaf())?;
        let input = self.inputs.iter().find(|input| input.slot == slot)?;
        types::is_text(&input.data_type).then_some(slot)
    }
}

/// `node`, with what is known of the `field` whose values it gives.
fn giving(field: &Field, node: Node) -> Node {
    node.of_kind(Provenance::of(field).text).of_subtype(Subtype::of(field))
}
