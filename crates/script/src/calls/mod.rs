//! The calls of the language that are not functions of values: one table of them for each kind of receiver.

mod arguments;
mod channels;
mod cursors;
mod databases;
mod entities;
mod files;
mod functions;
mod grouping;
mod joins;
mod lists;
mod tables;
mod verbs;

use cursorx::expr::{self, AGGREGATES, Call, is_function};
use cursorx::{Expr, Value};

pub(crate) use self::arguments::Arguments;
pub(crate) use self::cursors::Portion;
pub(crate) use self::databases::Databases;
pub(crate) use self::files::FileName;
use crate::Session;
use crate::error::{Fault, Result};
use crate::object::Object;
use crate::rows::Rows;

type Run<R> = fn(R, Arguments<'_>, &mut Session) -> Result<Object>;

/// One call on a receiver of type `R`.
struct Method<R> {
    /// As the manual writes it, such as `groups(x:F,…;y:G,…;n)`. It gives the name and the most sections.
    form: &'static str,
    /// The letters allowed after `@`.
    options: &'static str,
    run: Run<R>,
}

const fn method<R>(form: &'static str, options: &'static str, run: Run<R>) -> Method<R> {
    Method { form, options, run }
}

impl<R> Method<R> {
    fn name(&self) -> &'static str {
        self.form.split_once('(').map_or(self.form, |(name, _)| name)
    }

    fn call(&self, receiver: R, call: &Call, session: &mut Session) -> Result<Object> {
        call.check_options(self.options)?;
        let args = Arguments::of_call(call, self.form);
        if !self.form.contains(";…") {
            args.at_most(if self.form.ends_with("()") { 0 } else { self.form.matches(';').count() + 1 })?;
        }
        (self.run)(receiver, args, session)
    }
}

/// The calls on cursors, tables and channels alike.
const ROW_METHODS: [&[Method<Rows>]; 3] = [verbs::METHODS, grouping::METHODS, joins::METHODS];

/// Looks through tables of methods, and remembers the names it passed so as to suggest one.
struct Search<'a> {
    name: &'a str,
    passed: Vec<&'static str>,
}

impl Search<'_> {
    fn find<R>(&mut self, methods: &'static [Method<R>]) -> Option<&'static Method<R>> {
        let found = methods.iter().find(|method| method.name() == self.name);
        if found.is_none() {
            self.passed.extend(methods.iter().map(Method::name));
        }
        found
    }

    fn find_on_rows(&mut self) -> Option<&'static Method<Rows>> {
        let aggregate = AGGREGATES.contains(&self.name).then_some(&grouping::AGGREGATE);
        aggregate.or_else(|| ROW_METHODS.iter().find_map(|methods| self.find(methods)))
    }
}

/// Whether `name(…)` makes a file, a table or the like.
pub(crate) fn is_script_function(name: &str) -> bool {
    functions::FUNCTIONS.iter().any(|function| function.name() == name)
}

impl Session {
    /// `f(…)`, or `A(i)`.
    pub(crate) fn call_function(&mut self, expr: &Expr, call: &Call) -> Result<Object> {
        let mut search = Search { name: &call.name, passed: Vec::new() };
        if let Some(function) = search.find(functions::FUNCTIONS) {
            return function.call((), call, self);
        } else if is_function(&call.name) {
            return self.operate(expr, None);
        }
        match (self.names.find(&call.name)?, call.args.plain().as_deref()) {
            (Some(list), Some([position])) if call.options.is_empty() => self.index(&list, position),
            (Some(_), _) => Err(expr::Error::arguments(&call.name, "one position, as in A(1)").into()),
            (None, _) if expr::nearest(&call.name, &search.passed).is_some() => {
                Err(expr::Error::unknown_function(&call.name, search.passed).into())
            }
            (None, _) => self.operate(expr, None),
        }
    }

    /// `receiver.f(…)`.
    pub(crate) fn call_method(&mut self, receiver: Object, expr: &Expr, call: &Call) -> Result<Object> {
        let mut search = Search { name: &call.name, passed: Vec::new() };
        let is_sequence = receiver.is_list() || matches!(receiver, Object::Table(_));
        match &receiver {
            Object::File(file) if let Some(method) = search.find(files::METHODS) => {
                method.call(file.clone(), call, self)
            }
            Object::Entity(table) if let Some(method) = search.find(entities::METHODS) => {
                method.call(table.clone(), call, self)
            }
            Object::Database(database) if let Some(method) = search.find(databases::METHODS) => {
                method.call(database.clone(), call, self)
            }
            Object::Cursor(cursor) if let Some(method) = search.find(cursors::METHODS) => {
                method.call(cursor.clone(), call, self)
            }
            Object::Channel(channel) if let Some(method) = search.find(channels::METHODS) => {
                method.call(channel.clone(), call, self)
            }
            Object::Table(table) if let Some(method) = search.find(tables::METHODS) => {
                method.call(table.clone(), call, self)
            }
            _ if is_sequence && let Some(method) = search.find(lists::METHODS) => method.call(receiver, call, self),
            Object::Table(_) | Object::Cursor(_) | Object::Channel(_) if let Some(method) = search.find_on_rows() => {
                method.call(Rows::of(&receiver, &self.context)?, call, self)
            }
            _ if receiver.is_list() && receiver.has_records() => {
                let table = receiver.to_table(&self.context)?.into();
                self.call_method(table, expr, call)
            }
            _ if receiver.is_list()
                && let Some(method) = search.find_on_rows() =>
            {
                lists::call_on_values(&receiver, method, call, self)
            }
            // `fetch` gives null for no rows, and so does whatever is done with those.
            Object::Value(Value::Null) if !is_function(&call.name) || AGGREGATES.contains(&search.name) => {
                let is_known = search.find(tables::METHODS).is_some() || search.find(lists::METHODS).is_some();
                if is_known || search.find_on_rows().is_some() { Ok(receiver) } else { Err(unknown(&receiver, search)) }
            }
            Object::Value(_) if !receiver.is_list() => self.operate(expr, Some(&receiver)),
            _ if is_sequence && is_function(&call.name) => self.operate(expr, Some(&receiver)),
            _ => Err(unknown(&receiver, search)),
        }
    }
}

fn unknown(receiver: &Object, mut search: Search<'_>) -> Fault {
    let (name, near, own) = (search.name, expr::nearest(search.name, &search.passed), search.passed.join(", "));
    let advice = match (receiver, near) {
        (Object::File(_), _) if search.find_on_rows().is_some() => format!("read it first, as in cursor@t().{name}(…)"),
        (Object::Entity(_), _) if search.find_on_rows().is_some() => format!("read it first, as in cursor().{name}(…)"),
        (Object::Cursor(_), _) if name == "len" => "skip() counts its rows".into(),
        (_, Some(near)) => format!("did you mean `{near}`?"),
        _ => format!("it has {own}"),
    };
    Fault::usage(format!("{} has no function `{name}`; {advice}", receiver.describe()))
}
