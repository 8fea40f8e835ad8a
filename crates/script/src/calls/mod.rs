//! The calls of the language that are not functions of values: one table of them for each kind of receiver.

mod arguments;
mod channels;
mod choices;
mod cursors;
mod databases;
mod entities;
mod file_options;
mod files;
mod functions;
mod grouping;
mod joins;
mod lists;
mod registry;
mod tables;
mod verbs;

use std::collections::BTreeSet;

use cursorx::expr::{self, Call, function_names, is_function};
use cursorx::{Expr, Value};

pub(crate) use self::arguments::Arguments;
pub(crate) use self::cursors::Portion;
pub(crate) use self::databases::Databases;
pub(crate) use self::file_options::FileOption;
pub(crate) use self::files::FileName;
use self::registry::{Entry, Method, Run, method};
pub(crate) use self::registry::{Role, role};
use crate::Session;
use crate::error::{Fault, Result};
use crate::object::Object;

/// Whether `name(…)` is the interpreter's own, such as one that makes a file or a table.
pub(crate) fn is_script_function(name: &str) -> bool {
    registry::function(name).is_some()
}

impl Session {
    /// `f(…)`, or `A(i)`.
    pub(crate) fn call_function(&mut self, expr: &Expr, call: &Call) -> Result<Object> {
        if let Some(function) = registry::function(&call.name) {
            return function.call((), call, self);
        } else if is_function(&call.name) {
            return self.operate(expr, None);
        }
        match (self.names.find(&call.name)?, call.args.plain().as_deref()) {
            (Some(list), Some([position])) if call.options.is_empty() => self.index(&list, position),
            (Some(_), _) => Err(expr::Error::arguments(&call.name, "one position, as in A(1)").into()),
            (None, _) => Err(unknown_function(&call.name)),
        }
    }

    /// `receiver.f(…)`.
    pub(crate) fn call_method(&mut self, receiver: Object, expr: &Expr, call: &Call) -> Result<Object> {
        let entries = registry::entries(&call.name);
        if let Some(entry) = entries.iter().find(|entry| entry.takes(&receiver)) {
            return entry.call(receiver, call, self);
        }
        let is_of_tables = |entry: &Entry| matches!(entry, Entry::Table(_) | Entry::Sequence(_) | Entry::Rows(_));
        match &receiver {
            _ if receiver.is_list() && receiver.has_records() => {
                let table = receiver.to_table(&self.context)?.into();
                self.call_method(table, expr, call)
            }
            _ if receiver.is_list()
                && let Some(verb) = registry::verb(&call.name) =>
            {
                lists::call_on_values(&receiver, verb, call, self)
            }
            // `fetch` gives null for no rows, and so does whatever is done with those.
            Object::Value(Value::Null) if entries.iter().any(is_of_tables) => Ok(receiver),
            Object::Value(_) | Object::List(_) | Object::Table(_) if is_function(&call.name) => {
                self.operate(expr, Some(&receiver))
            }
            // A record's list is indexed as `r.L(i)`.
            Object::Value(record) if record.member(&call.name).is_some() => self.operate(expr, Some(&receiver)),
            _ => Err(unknown_method(&receiver, &call.name)),
        }
    }
}

/// The error for `name(…)`, where that is no function, cell or variable.
pub(crate) fn unknown_function(name: &str) -> Fault {
    let own = registry::all().filter(|(_, entry)| matches!(entry, Entry::Function(_))).map(|(name, _)| name);
    let advice = match name {
        _ if !registry::entries(name).is_empty() => format!("it is called on something, as in x.{name}(…)"),
        "print" | "output" => "a script prints its last value, or what it returns".into(),
        _ => return expr::Error::unknown_function(name, own.chain(function_names())).into(),
    };
    expr::Error::unknown_function(name, [""; 0]).with_hint(advice).into()
}

fn unknown_method(receiver: &Object, name: &str) -> Fault {
    let takes = |entry: &Entry| entry.takes(receiver) || receiver.is_list() && matches!(entry, Entry::Rows(_));
    let own: BTreeSet<_> = registry::all().filter(|(_, entry)| takes(entry)).map(|(name, _)| name).collect();
    let is_operand = matches!(receiver, Object::Value(_) | Object::List(_) | Object::Table(_));
    let near = expr::nearest(name, own.iter().copied().chain(function_names().filter(|_| is_operand)));
    let is_verb = registry::verb(name).is_some();
    let is_of_sequences =
        registry::entries(name).iter().any(|entry| matches!(entry, Entry::Table(_) | Entry::Sequence(_)));
    let advice = match (receiver, near) {
        (Object::File(_), _) if is_verb => format!("; read it first, as in cursor@t().{name}(…)"),
        (Object::Entity(_), _) if is_verb => format!("; read it first, as in cursor().{name}(…)"),
        (Object::Cursor(_), _) if is_of_sequences => {
            "; fetch() reads it into a table, and skip() counts its rows".into()
        }
        (_, Some(near)) => format!("; did you mean `{near}`?"),
        _ if own.is_empty() => String::new(),
        _ => format!("; it has {}", Vec::from_iter(own).join(", ")),
    };
    Fault::usage(format!("{} has no function `{name}`{advice}", receiver.describe()))
}
