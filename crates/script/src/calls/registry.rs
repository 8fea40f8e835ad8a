//! Every call that is not a function of values, found by its name and its receiver.

use std::rc::Rc;
use std::sync::LazyLock;

use cursorx::expr::{AGGREGATES, Call};
use cursorx::{Database, EntityTable};
use foldhash::HashMap;

use super::{
    Arguments, FileName, channels, cursors, databases, entities, files, functions, grouping, joins, lists, tables,
    verbs,
};
use crate::Session;
use crate::error::Result;
use crate::object::Object;
use crate::rows::Rows;
use crate::shared::{SharedChannel, SharedCursor};
use crate::table::SharedTable;

pub(super) type Run<R> = fn(R, Arguments<'_>, &mut Session) -> Result<Object>;

/// One call on a receiver of type `R`.
pub(super) struct Method<R> {
    /// As the manual writes it, such as `groups(x:F,…;y:G,…;n)`. It gives the name and the most sections.
    form: &'static str,
    /// The letters allowed after `@`.
    options: &'static str,
    pub role: Option<Role>,
    run: Run<R>,
}

/// What the interpreter must know of a call without running it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// It finds a record by its key, and so can run as a join.
    KeyLookup,
    /// It keeps the rows that meet a condition, or with `@1` the first.
    Filter,
    /// Its arguments are conditions and their values in turn, and then perhaps a default.
    Conditional,
    /// Each argument is needed only if those before it are missing.
    Fallback,
}

pub(super) const fn method<R>(form: &'static str, options: &'static str, run: Run<R>) -> Method<R> {
    Method { form, options, role: None, run }
}

impl<R> Method<R> {
    pub const fn with_role(self, role: Role) -> Self {
        Self { role: Some(role), ..self }
    }

    fn name(&self) -> &'static str {
        self.form.split_once('(').map_or(self.form, |(name, _)| name)
    }

    pub fn call(&self, receiver: R, call: &Call, session: &mut Session) -> Result<Object> {
        call.check_options(self.options)?;
        let args = Arguments::of_call(call, self.form);
        if !self.form.contains(";…") {
            args.at_most(if self.form.ends_with("()") { 0 } else { self.form.matches(';').count() + 1 })?;
        }
        (self.run)(receiver, args, session)
    }
}

/// A method, by the kind of its receiver.
#[derive(Clone, Copy)]
pub(super) enum Entry {
    /// It has no receiver.
    Function(&'static Method<()>),
    File(&'static Method<Rc<FileName>>),
    Entity(&'static Method<Rc<EntityTable>>),
    Database(&'static Method<Database>),
    Cursor(&'static Method<SharedCursor>),
    Channel(&'static Method<SharedChannel>),
    Table(&'static Method<SharedTable>),
    /// On a list or a table.
    Sequence(&'static Method<Object>),
    /// On a cursor, a table or a channel.
    Rows(&'static Method<Rows>),
}

/// Where two entries of one name take a receiver, the earlier wins.
pub(super) fn all() -> impl Iterator<Item = (&'static str, Entry)> {
    fn of<R>(methods: &'static [Method<R>], entry: fn(&'static Method<R>) -> Entry) -> Vec<(&'static str, Entry)> {
        methods.iter().map(|method| (method.name(), entry(method))).collect()
    }
    let tables = [
        of(functions::FUNCTIONS, Entry::Function),
        of(files::METHODS, Entry::File),
        of(entities::METHODS, Entry::Entity),
        of(databases::METHODS, Entry::Database),
        of(cursors::METHODS, Entry::Cursor),
        of(channels::METHODS, Entry::Channel),
        of(tables::METHODS, Entry::Table),
        of(lists::METHODS, Entry::Sequence),
        of(verbs::METHODS, Entry::Rows),
        of(grouping::METHODS, Entry::Rows),
        of(joins::METHODS, Entry::Rows),
        AGGREGATES.iter().map(|name| (*name, Entry::Rows(&grouping::AGGREGATE))).collect(),
    ];
    tables.into_iter().flatten()
}

pub(super) fn entries(name: &str) -> &'static [Entry] {
    static BY_NAME: LazyLock<HashMap<&str, Vec<Entry>>> = LazyLock::new(|| {
        let mut by_name = HashMap::<_, Vec<_>>::default();
        all().for_each(|(name, entry)| by_name.entry(name).or_default().push(entry));
        by_name
    });
    BY_NAME.get(name).map_or(&[], Vec::as_slice)
}

pub(super) fn function(name: &str) -> Option<&'static Method<()>> {
    entries(name).iter().find_map(|entry| if let Entry::Function(function) = entry { Some(*function) } else { None })
}

pub(super) fn verb(name: &str) -> Option<&'static Method<Rows>> {
    entries(name).iter().find_map(|entry| if let Entry::Rows(verb) = entry { Some(*verb) } else { None })
}

/// The role of `call`, taken as a function or, if it has a receiver, as a call on a table.
pub(crate) fn role(call: &Call) -> Option<Role> {
    entries(&call.name).iter().find_map(|entry| match (entry, &call.receiver) {
        (Entry::Function(function), None) => function.role,
        (Entry::Table(method), Some(_)) => method.role,
        _ => None,
    })
}

impl Entry {
    pub fn takes(self, receiver: &Object) -> bool {
        match (self, receiver) {
            (Self::File(_), Object::File(_))
            | (Self::Entity(_), Object::Entity(_))
            | (Self::Database(_), Object::Database(_))
            | (Self::Cursor(_) | Self::Rows(_), Object::Cursor(_))
            | (Self::Channel(_) | Self::Rows(_), Object::Channel(_))
            | (Self::Table(_) | Self::Sequence(_) | Self::Rows(_), Object::Table(_)) => true,
            (Self::Sequence(_), _) => receiver.is_list(),
            _ => false,
        }
    }

    /// Runs it on a receiver that it [`takes`](Self::takes).
    pub fn call(self, receiver: Object, call: &Call, session: &mut Session) -> Result<Object> {
        match (self, receiver) {
            (Self::File(method), Object::File(file)) => method.call(file, call, session),
            (Self::Entity(method), Object::Entity(table)) => method.call(table, call, session),
            (Self::Database(method), Object::Database(database)) => method.call(database, call, session),
            (Self::Cursor(method), Object::Cursor(cursor)) => method.call(cursor, call, session),
            (Self::Channel(method), Object::Channel(channel)) => method.call(channel, call, session),
            (Self::Table(method), Object::Table(table)) => method.call(table, call, session),
            (Self::Sequence(method), sequence) => method.call(sequence, call, session),
            (Self::Rows(method), rows) => method.call(Rows::of(&rows, &session.context)?, call, session),
            (_, other) => Err(other.is_not("another receiver")),
        }
    }
}
