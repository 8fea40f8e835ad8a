//! Evaluates a cell's expression. Operands are reduced to literals, and the expression crate does the rest.

use std::sync::LazyLock;

use cursorx::arrow::array::{RecordBatch, RecordBatchOptions};
use cursorx::arrow::datatypes::{Schema, SchemaRef};
use cursorx::expr::{Args, BinaryOp, ExprKind, UnaryOp, is_function};
use cursorx::{Expr, Value, lit};

use crate::Session;
use crate::calls::is_script_function;
use crate::error::{Fault, Result};
use crate::grid::Address;
use crate::list::ListBuilder;
use crate::memory::STEP;
use crate::names::Scope;
use crate::object::Object;
use crate::table::SharedTable;

/// More stack than one level of evaluation and the verb at its leaf use, in a debug build.
const RED_ZONE: usize = 512 << 10;
const STACK_SEGMENT: usize = 4 << 20;

/// The value of an expression that names nothing, computed in at most `limit` bytes.
pub(crate) fn compute(expr: &Expr, limit: usize) -> cursorx::expr::Result<Value> {
    static NO_FIELDS: LazyLock<SchemaRef> = LazyLock::new(|| Schema::empty().into());
    let bound = expr.bind_within(&NO_FIELDS, limit)?;
    if let Some(value) = bound.constant() {
        return Ok(value);
    }
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let row = RecordBatch::try_new_with_options(NO_FIELDS.clone(), vec![], &one_row)?;
    Ok(Value::from_array(&bound.evaluate_within(&row, limit)?, 0))
}

/// Runs one level of a recursion over a tree, on a new stack segment if need be.
pub(crate) fn deeper<R>(level: impl FnOnce() -> R) -> R {
    stacker::maybe_grow(RED_ZONE, STACK_SEGMENT, level)
}

/// What `expr` is applied to, if it is a link in a chain such as `a.b(1).c()`.
pub(crate) fn receiver_of(expr: &Expr) -> Option<&Expr> {
    match &expr.kind {
        ExprKind::Member(receiver, _) | ExprKind::Index(receiver, _) | ExprKind::Map(receiver, _) => Some(receiver),
        ExprKind::Call(call) => call.receiver.as_deref(),
        _ => None,
    }
}

/// A copy of `expr` with what `replace` gives for each expression directly inside it.
pub(crate) fn with_children(expr: &Expr, mut replace: impl FnMut(&Expr) -> Result<Expr>) -> Result<Expr> {
    expr.rewrite(&mut |node| if std::ptr::eq(node, expr) { Ok(None) } else { replace(node).map(Some) })
}

/// `if x=1` would assign, and then always hold.
pub(crate) fn check_condition(condition: &Expr) -> Result<()> {
    let ExprKind::Assign(_, value) = &condition.kind else { return Ok(()) };
    // `if (row=T.find(k))` is meant as it is written.
    let is_bare = condition.span.as_ref().is_some_and(|span| span.range().start == 0 && !span.text().starts_with('('));
    if is_bare || matches!(value.kind, ExprKind::Literal(_)) {
        return Err(Fault::usage("`=` assigns, and `==` compares").at(condition));
    }
    Ok(())
}

impl Session {
    pub(crate) fn evaluate(&mut self, expr: &Expr) -> Result<Object> {
        deeper(|| self.evaluate_form(expr)).map_err(|fault| fault.at(expr))
    }

    fn evaluate_form(&mut self, expr: &Expr) -> Result<Object> {
        if let ExprKind::Member(row, field) = &expr.kind
            && let Some((table, position)) = self.as_row_of_table(row)?
        {
            // `T(i).F` is read without making the record, which would take time for each field.
            let index = self.position_in(&Object::Table(table.clone()), position).map_err(|fault| fault.at(row))?;
            return self.field_of(&table, index, field, expr);
        }
        if let Some(receiver) = receiver_of(expr) {
            let receiver = self.evaluate(receiver)?;
            return self.apply(receiver, expr);
        }
        let truth = |holds: bool| Ok(Value::Bool(holds).into());
        let is_null = |expr: &Expr| matches!(expr.kind, ExprKind::Literal(Value::Null));
        match &expr.kind {
            ExprKind::Literal(value) => Ok(value.clone().into()),
            ExprKind::Name(name) => match self.names.get(name)? {
                Object::Cursor(cursor) => Ok(cursor.check_name(name).map(|()| Object::Cursor(cursor))?),
                object => Ok(object),
            },
            ExprKind::Marked(cell) if Address::parse(cell).is_some() => self.names.get(&format!("#{cell}")),
            ExprKind::Row => Ok(self.names.current("~")?.0),
            ExprKind::RowNumber => Ok(Object::count(self.names.current("#")?.1)),
            ExprKind::Position(position) => {
                let record = lit(self.names.current(&format!("#{position}"))?.0.to_value()?);
                self.compute(&ExprKind::Map(record.into(), expr.clone().into()).into())
            }
            ExprKind::List(members) => self.evaluate_list(members),
            ExprKind::Assign(name, source) => {
                let value = self.evaluate(source)?;
                if let Object::Cursor(cursor) = &value {
                    let is_changed = self.progress.is_plain.get() && receiver_of(source).is_some();
                    cursor.rename(is_changed.then_some(name));
                }
                self.assign(name, value.clone())?;
                Ok(value)
            }
            ExprKind::Sequence(steps) => steps.iter().try_fold(Object::NULL, |_, step| self.evaluate(step)),
            // These hold for cursors and files too, and what is not needed must not run.
            ExprKind::Unary(UnaryOp::Not, x) => truth(!self.holds(x)?),
            ExprKind::Binary(BinaryOp::And, x, y) => truth(self.holds(x)? && self.holds(y)?),
            ExprKind::Binary(BinaryOp::Or, x, y) => truth(self.holds(x)? || self.holds(y)?),
            ExprKind::Binary(op @ (BinaryOp::Eq | BinaryOp::Ne), x, y) if is_null(x) || is_null(y) => {
                truth(self.evaluate(if is_null(x) { y } else { x })?.is_null() == (*op == BinaryOp::Eq))
            }
            ExprKind::Binary(op, x, y) => self.binary(expr, *op, x, y),
            ExprKind::Call(call) => self.call_function(expr, call),
            _ => self.operate(expr, None),
        }
    }

    /// Evaluates the link `expr` of a chain, whose receiver is known.
    pub(crate) fn apply(&mut self, receiver: Object, expr: &Expr) -> Result<Object> {
        match (&expr.kind, &receiver) {
            (ExprKind::Call(call), _) => self.call_method(receiver, expr, call),
            (_, Object::Value(Value::Null)) => Ok(receiver),
            (ExprKind::Map(_, body), _) => self.map(receiver, body),
            (ExprKind::Index(_, position), _) => self.index(&receiver, position),
            (ExprKind::Member(_, field), Object::Table(table)) => match self.names.current_of(table) {
                Some(record) => self.apply(record, expr),
                None => self.field_of(table, 0, field, expr),
            },
            (ExprKind::Member(_, name), Object::Value(record)) if let Some(member) = record.member(name) => {
                Ok(member.into())
            }
            _ => self.operate(expr, Some(&receiver)),
        }
    }

    /// The table and the position, if `expr` is `T(i)`.
    fn as_row_of_table<'e>(&self, expr: &'e Expr) -> Result<Option<(SharedTable, &'e Expr)>> {
        let ExprKind::Call(call) = &expr.kind else { return Ok(None) };
        if call.receiver.is_some()
            || !call.options.is_empty()
            || is_function(&call.name)
            || is_script_function(&call.name)
        {
            return Ok(None);
        }
        Ok(match (self.names.find(&call.name)?, call.args.plain().as_deref()) {
            (Some(Object::Table(table)), Some(&[position])) => Some((table, position)),
            _ => None,
        })
    }

    /// The `field` of the row at `index`, which the expression `member` asks for.
    fn field_of(&mut self, table: &SharedTable, index: usize, field: &str, member: &Expr) -> Result<Object> {
        match table.value(index, field)? {
            Some(value) => Ok(value.into()),
            // No row gives null, and no such field an error.
            None => self.apply(table.row(index)?.into(), member),
        }
    }

    fn binary(&mut self, expr: &Expr, op: BinaryOp, left: &Expr, right: &Expr) -> Result<Object> {
        let left_value = self.value(left)?;
        let right_value = self.value(right)?;
        if let Some(value) = op.apply(&left_value, &right_value) {
            return Ok(value.into());
        }
        let literal = |value, written: &Expr| Box::new(Expr { span: written.span.clone(), ..lit(value) });
        let kind = ExprKind::Binary(op, literal(left_value, left), literal(right_value, right));
        self.compute(&Expr { kind, span: expr.span.clone() })
    }

    /// Evaluates an operator or a function of the expression language.
    pub(crate) fn operate(&mut self, expr: &Expr, receiver: Option<&Object>) -> Result<Object> {
        let mut receiver = receiver;
        let mut values = Vec::new();
        for operand in expr.children() {
            let object = receiver.take().map_or_else(|| self.evaluate(operand), |known| Ok(known.clone()))?;
            values.push(object.to_value().map_err(|fault| fault.at(operand))?);
        }
        if let Some(value) = self.repeated.compute(expr, &values, STEP) {
            return Ok(value.into());
        }
        let mut values = values.into_iter();
        self.compute(&with_children(expr, |_| Ok(lit(values.next())))?)
    }

    pub(crate) fn holds(&mut self, condition: &Expr) -> Result<bool> {
        check_condition(condition)?;
        Ok(self.evaluate(condition)?.is_true())
    }

    pub(crate) fn value(&mut self, expr: &Expr) -> Result<Value> {
        self.evaluate(expr)?.to_value().map_err(|fault| fault.at(expr))
    }

    pub(crate) fn values(&mut self, exprs: Vec<&Expr>) -> Result<Vec<Value>> {
        exprs.into_iter().map(|expr| self.value(expr)).collect()
    }

    fn typed<T>(&mut self, expr: &Expr, wanted: &str, read: impl FnOnce(&Value) -> Option<T>) -> Result<T> {
        let object = self.evaluate(expr)?;
        if let Object::Value(value) = &object { read(value) } else { None }
            .ok_or_else(|| object.is_not(wanted).at(expr))
    }

    pub(crate) fn integer(&mut self, expr: &Expr) -> Result<i64> {
        self.typed(expr, "an integer", Value::as_int)
    }

    pub(crate) fn count(&mut self, expr: &Expr) -> Result<usize> {
        let count = self.integer(expr)?;
        count.try_into().map_err(|_| Fault::usage(format!("expected a count, found {count}")).at(expr))
    }

    pub(crate) fn text(&mut self, expr: &Expr) -> Result<String> {
        self.typed(expr, "text", |value| value.as_str().map(Into::into))
    }

    /// `[a,b]`, in which `A1:B4` stands for those cells.
    pub(crate) fn evaluate_list(&mut self, args: &Args) -> Result<Object> {
        let wrong = || Fault::usage("a list holds values, or ranges of the grid's cells such as A1:A4, between commas");
        let mut members = ListBuilder::new(&self.context);
        for item in args.0.len().le(&1).then(|| args.section(0)).ok_or_else(wrong)? {
            match &item[..] {
                [member] => members.push(member.as_ref().map(|member| self.evaluate(member)).transpose()?.into())?,
                [Some(first), Some(last)] => {
                    let address = |corner: &Expr| {
                        let address = Address::parse(&corner.to_string());
                        address.filter(|cell| self.names.extent.covers(*cell)).ok_or_else(|| wrong().at(corner))
                    };
                    let (start, end) = (address(first)?, address(last)?);
                    if !end.covers(start) {
                        return Err(
                            Fault::usage("a range goes from its top left cell to its bottom right one").at(first)
                        );
                    }
                    for cell in start.through(end).filter(|cell| !self.names.continuations.contains_key(cell)) {
                        members.push(self.names.get(&cell.to_string())?)?;
                    }
                }
                _ => return Err(wrong()),
            }
        }
        members.finish()
    }

    /// `A(i)`.
    pub(crate) fn index(&mut self, list: &Object, position: &Expr) -> Result<Object> {
        if list.is_null() {
            return Ok(Object::NULL);
        }
        list.member_at(self.position_in(list, position)?)
    }

    /// The index, from 0, of the member of `list` at `position`.
    fn position_in(&mut self, list: &Object, position: &Expr) -> Result<usize> {
        let position = self.integer(position)?;
        let len = list.len()?;
        match usize::try_from(position) {
            Ok(position @ 1..) if position <= len => Ok(position - 1),
            _ => Err(Fault::usage(format!("there is no member {position} of {len}; m({position}) would give null"))),
        }
    }

    pub(crate) fn within<T>(&mut self, scope: Scope, run: impl FnOnce(&mut Self) -> T) -> T {
        self.names.scopes.push(scope);
        let outcome = run(self);
        self.names.scopes.pop();
        outcome
    }
}
