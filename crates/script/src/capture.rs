//! Makes a verb's argument an expression over rows alone, by putting in the values of the cells that it names.

use cursorx::arrow::datatypes::{DataType, Fields, Schema};
use cursorx::expr::{self, ExprKind, FunctionKind, function_kind, is_function};
use cursorx::{Expr, Join, Named, Table, Value, Verbs, lit};

use crate::Session;
use crate::branches::Branches;
use crate::calls::{is_script_function, unknown_function};
use crate::error::{Fault, Result};
use crate::evaluate::{deeper, receiver_of, with_children};
use crate::names::Scope;
use crate::object::Object;
use crate::rows::Rows;
use crate::shared::SharedCursor;

/// The most fields that an error lists.
const LISTED_FIELDS: usize = 12;

/// The arguments of one verb, as they are captured from left to right.
pub(crate) struct Capture<'a> {
    pub session: &'a mut Session,
    /// The names that are found before any cell or variable.
    fields: Vec<String>,
    /// Where more fields may turn up, as they can in JSON.
    cursor: Option<SharedCursor>,
    /// The members of records among the fields, which are found too in `A.(x)` and in `news`.
    members: Vec<String>,
    /// Whether there may be more fields than those: a channel with no source has any, and so may a list's members.
    is_open: bool,
    /// The cells and variables that have been captured.
    captured: Vec<String>,
    /// What the arguments so far have assigned or added.
    pub locals: Vec<(String, Expr)>,
    /// The joins that must precede the verb, each with the hidden field that it fills. `None` where there can be none.
    pub lookups: Option<Vec<(String, Table, Join)>>,
}

/// What a chain such as `A2.find(Id).Name` comes to.
enum Chain {
    Known(Object),
    PerRow(Expr),
}

impl<'a> Capture<'a> {
    pub fn new(session: &'a mut Session, rows: &Rows) -> Self {
        let cursor = if let Rows::Cursor(cursor) = rows { Some(cursor.clone()) } else { None };
        match rows.schema() {
            Some(schema) => Self { cursor, lookups: Some(Vec::new()), ..Self::of_fields(session, &schema) },
            None => Self { is_open: true, ..Self::of_fields(session, &Schema::empty()) },
        }
    }

    /// For expressions that no lookup can be put before.
    pub fn of_fields(session: &'a mut Session, schema: &Schema) -> Self {
        let fields = schema.fields().iter().map(|field| field.name().clone()).collect();
        let members = member_names(schema.fields());
        Self {
            session,
            fields,
            cursor: None,
            members,
            is_open: false,
            captured: Vec::new(),
            locals: Vec::new(),
            lookups: None,
        }
    }

    pub fn expr(&mut self, expr: &Expr) -> Result<Expr> {
        let captured = deeper(|| self.capture(expr)).map_err(|fault| fault.at(expr))?;
        Ok(Expr { span: expr.span.clone(), ..captured })
    }

    pub fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    /// An expression that is meant to read the row, so that a field's name in double quotes is a slip.
    pub fn key(&mut self, key: &Expr) -> Result<Expr> {
        self.check_unquoted(key)?;
        self.expr(key)
    }

    pub fn keys<'e>(&mut self, keys: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Expr>> {
        keys.into_iter().map(|key| self.key(key)).collect()
    }

    pub fn condition(&mut self, condition: &Expr) -> Result<Expr> {
        if matches!(condition.kind, ExprKind::Literal(Value::Text(_))) {
            let message = "this condition is a text constant, which always holds: write it without the quotes";
            return Err(Fault::usage(message).at(condition));
        }
        self.expr(condition)
    }

    fn check_unquoted(&self, expr: &Expr) -> Result<()> {
        match &expr.kind {
            ExprKind::Literal(Value::Text(name)) if self.fields.contains(name) => {
                let message = format!("{expr} is a text constant: the field is written {}", cursorx::col(name));
                Err(Fault::usage(message).at(expr))
            }
            _ => Ok(()),
        }
    }

    /// The field keeps the name that it had as written.
    pub fn field(&mut self, field: &Named) -> Result<Named> {
        if field.name.is_none() {
            self.check_unquoted(&field.expr)?;
        }
        let expr = self.expr(&field.expr)?;
        Ok(if expr == field.expr { field.clone() } else { expr.named(field.name()) })
    }

    pub fn fields(&mut self, fields: Vec<Named>) -> Result<Vec<Named>> {
        fields.iter().map(|field| self.field(field)).collect()
    }

    /// Captures expressions that are evaluated for each member of a list.
    pub fn for_members<T>(&mut self, capture: impl FnOnce(&mut Self) -> T) -> T {
        let fields = self.fields.len();
        let lookups = self.lookups.take();
        let is_open = std::mem::replace(&mut self.is_open, true);
        self.fields.extend(self.members.clone());
        let captured = capture(self);
        self.fields.truncate(fields);
        self.lookups = lookups;
        self.is_open = is_open;
        captured
    }

    /// `rows` with the hidden fields that the captured expressions read.
    pub fn prepare(&self, rows: Rows) -> Result<Rows> {
        Ok(self.lookups.iter().flatten().try_fold(rows, |rows, (_, table, join)| rows.join(table, join.clone()))?)
    }

    /// Attaches a `verb` that reads the captured expressions.
    pub fn attach(self, rows: Rows, verb: impl FnOnce(Rows) -> cursorx::Result<Rows>) -> Result<Object> {
        self.attach_rows(rows, verb).map(Into::into)
    }

    pub fn attach_rows(self, rows: Rows, verb: impl FnOnce(Rows) -> cursorx::Result<Rows>) -> Result<Rows> {
        let rows = verb(self.prepare(rows)?)?;
        let mut hidden: Vec<_> = self.lookups.into_iter().flatten().map(|(name, ..)| name).collect();
        hidden.retain(|name| rows.schema().is_some_and(|schema| schema.fields().find(name).is_some()));
        Ok(if hidden.is_empty() { rows } else { rows.without(hidden)? })
    }

    fn capture(&mut self, expr: &Expr) -> Result<Expr> {
        match &expr.kind {
            ExprKind::Assign(name, value) => {
                let value = self.expr(value)?;
                if self.captured.contains(name) {
                    return Err(Fault::usage(format!(
                        "a verb cannot carry `{name}` from row to row: use cum(x), seq(), x[-1] or an aggregate"
                    )));
                }
                self.locals.push((name.clone(), value.clone()));
                Ok(ExprKind::Assign(name.clone(), value.into()).into())
            }
            ExprKind::Sequence(_) => {
                let outer = self.locals.len();
                let sequence = with_children(expr, |step| self.expr(step));
                self.locals.truncate(outer);
                sequence
            }
            _ => match self.chain(expr)? {
                Chain::Known(object) => object.to_value().map(lit),
                Chain::PerRow(expr) => Ok(expr),
            },
        }
    }

    fn chain(&mut self, expr: &Expr) -> Result<Chain> {
        let Some(receiver) = receiver_of(expr) else { return self.root(expr) };
        let receiver = match deeper(|| self.chain(receiver))? {
            Chain::PerRow(receiver) => receiver,
            Chain::Known(object) => match self.outside_rows(|session| session.apply(object.clone(), expr)) {
                Err(fault) if fault.needs_row && matches!(object, Object::Table(_)) => {
                    return self.lookup(&object, expr)?.map(Chain::PerRow).ok_or(fault);
                }
                Err(fault) if fault.needs_row => Expr { span: receiver.span.clone(), ..lit(object.to_value()?) },
                known => return known.map(Chain::Known).map_err(|fault| fault.at(expr)),
            },
        };
        let mut receiver = Some(receiver);
        let link = with_children(expr, |child| match (receiver.take(), &expr.kind) {
            (Some(receiver), _) => Ok(receiver),
            (None, ExprKind::Map(..)) => self.for_members(|capture| capture.expr(child)),
            (None, _) => self.expr(child),
        });
        link.map(Chain::PerRow)
    }

    /// The start of a chain.
    fn root(&mut self, expr: &Expr) -> Result<Chain> {
        match &expr.kind {
            ExprKind::Name(name) if let Some(object) = self.find(name)? => {
                self.captured.push(name.clone());
                return Ok(Chain::Known(object));
            }
            ExprKind::Name(name) if !self.is_open && self.row_names().all(|known| known != name) => {
                if !self.cursor.as_ref().map_or(Ok(false), |cursor| cursor.look_for_field(name))? {
                    return Err(self.unknown(name).at(expr));
                }
                self.fields.push(name.clone());
            }
            ExprKind::Call(call) if !is_function(&call.name) => {
                if let (Some(list), Some(&[position])) = (self.find(&call.name)?, call.args.plain().as_deref()) {
                    let list_name = Expr { span: expr.span.clone(), ..cursorx::col(&call.name) };
                    let kind = ExprKind::Index(list_name.into(), position.clone().into());
                    return if list.is_null() {
                        Ok(Chain::Known(list))
                    } else {
                        self.chain(&Expr { kind, ..expr.clone() })
                    };
                } else if is_script_function(&call.name) {
                    return self.outside_rows(|session| session.evaluate(expr)).map(Chain::Known);
                } else if !self.is_open && self.row_names().all(|known| *known != call.name) {
                    return Err(unknown_function(&call.name).at(expr));
                }
            }
            ExprKind::Call(call) if function_kind(&call.name) == Some(FunctionKind::Aggregate) => {
                // `max(a,"b")` compares with a constant.
                if let Some(&[only]) = call.args.plain().as_deref() {
                    self.check_unquoted(only)?;
                }
            }
            ExprKind::Marked(_) => return self.session.evaluate(expr).map(Chain::Known),
            ExprKind::List(members) if members.plain().is_none() => {
                return self.session.evaluate(expr).map(Chain::Known);
            }
            ExprKind::Assign(..) | ExprKind::Sequence(_) => return self.expr(expr).map(Chain::PerRow),
            _ => {}
        }
        let mut branches = Branches::of(expr);
        with_children(expr, |child| branches.next(self.expr(child))).map(Chain::PerRow)
    }

    /// The cell or variable `name`, unless a field or a local hides it.
    fn find(&self, name: &str) -> Result<Option<Object>> {
        if self.row_names().any(|known| known == name) { Ok(None) } else { self.session.names.find(name) }
    }

    fn unknown(&self, name: &str) -> Fault {
        let (listed, more) = self.fields.split_at(self.fields.len().min(LISTED_FIELDS));
        let error = expr::Error::unknown_field(name, self.row_names().chain(self.session.names.assigned()));
        match (error.kind(), listed) {
            (expr::ErrorKind::UnknownField { suggestion: Some(_), .. }, _) | (_, []) => error,
            (_, [first, ..]) if first == "_1" => error.with_hint("without @t a file's fields are _1, _2 and so on"),
            _ => error.with_hint(format!(
                "the fields are {}{}",
                listed.join(", "),
                if more.is_empty() { "" } else { ", …" }
            )),
        }
        .into()
    }

    fn row_names(&self) -> impl Iterator<Item = &String> {
        self.fields.iter().chain(self.locals.iter().map(|(name, _)| name))
    }

    /// Evaluates something once for all rows. It fails with [`Fault::needs_row`] if it reads one.
    pub fn outside_rows<T>(&mut self, evaluate: impl FnOnce(&mut Session) -> Result<T, Fault>) -> Result<T> {
        let names = self.row_names().cloned().collect();
        self.session.within(Scope::Row(names), evaluate)
    }
}

fn member_names(fields: &Fields) -> Vec<String> {
    fn collect(data_type: &DataType, names: &mut Vec<String>) {
        match data_type {
            DataType::List(member) => collect(member.data_type(), names),
            DataType::Struct(members) => members.iter().for_each(|member| {
                names.push(member.name().clone());
                collect(member.data_type(), names);
            }),
            _ => {}
        }
    }
    let mut names = Vec::new();
    fields.iter().for_each(|field| collect(field.data_type(), &mut names));
    names
}
