//! A cursor, a table or a channel as one [`Flow`], so that each verb of the language is written once.

use std::sync::Arc;

use cursorx::arrow::datatypes::SchemaRef;
use cursorx::engine::Sink;
use cursorx::internal::{Operator, Plan};
use cursorx::{Context, Cursor, Flow, Pending, Table};

use crate::error::Result;
use crate::object::Object;
use crate::shared::{SharedChannel, SharedCursor};

/// A verb changes a cursor or a channel in place, and makes a new table.
#[derive(Clone)]
pub(crate) enum Rows {
    Cursor(SharedCursor),
    Table(Table),
    Channel(SharedChannel),
}

/// What a verb that ends the rows gives.
pub(crate) enum Outcome<T> {
    Now(T),
    Later(SharedChannel, Pending<T>),
}

impl Rows {
    pub fn of(object: &Object, context: &Context) -> Result<Self> {
        match object {
            Object::Cursor(cursor) => Ok(cursor.check_live().map(|()| Self::Cursor(cursor.clone()))?),
            Object::Channel(channel) => Ok(Self::Channel(channel.clone())),
            _ if object.has_records() => object.to_table(context).map(Self::Table),
            _ => Err(object.is_not("a cursor, a table or a channel")),
        }
    }

    /// The fields; a channel has none until it has a source.
    pub fn schema(&self) -> Option<SchemaRef> {
        match self {
            Self::Cursor(cursor) => Some(cursor.schema()),
            Self::Table(table) => Some(table.schema().clone()),
            Self::Channel(shared) => shared.channel.schema(),
        }
    }

    /// For the verbs that give a new cursor, and leave the old one without rows.
    pub fn detach(self) -> Result<Self> {
        if let Self::Cursor(cursor) = self { cursor.detach().map(Self::Cursor) } else { Ok(self) }
    }
}

impl Flow for Rows {
    type Outcome<T> = Outcome<T>;

    fn job(&self) -> Context {
        match self {
            Self::Cursor(cursor) => cursor.job(),
            Self::Table(table) => table.job(),
            Self::Channel(shared) => shared.channel.job(),
        }
    }

    fn kept(self) -> Self {
        if let Self::Channel(shared) = &self {
            shared.channel.clone().kept();
        }
        self
    }

    fn attach_operator(self, operator: Arc<dyn Operator>, others: Vec<Plan>) -> cursorx::Result<Self> {
        match &self {
            Self::Cursor(cursor) => cursor
                .extend(|cursor| cursor.replace_with(|cursor| cursor.attach_operator(operator, others)))
                .map(|()| self),
            Self::Table(table) => table.clone().attach_operator(operator, others).map(Self::Table),
            Self::Channel(shared) => shared.channel.clone().attach_operator(operator, others).map(|_| self),
        }
    }

    fn finish_with<T>(
        self,
        read: impl FnOnce(Cursor) -> cursorx::Result<T> + Send + 'static,
    ) -> cursorx::Result<Outcome<T>> {
        Ok(match self {
            Self::Cursor(cursor) => Outcome::Now(read(cursor.take_to_read(None)?)?),
            Self::Table(table) => Outcome::Now(table.finish_with(read)?),
            Self::Channel(shared) => Outcome::Later(shared.clone(), shared.channel.finish_with(read)?),
        })
    }

    fn write_to(self, sink: impl Sink + 'static) -> cursorx::Result<Outcome<()>> {
        Ok(match self {
            Self::Cursor(cursor) => Outcome::Now(cursor.take_to_read(sink.dialect().as_ref())?.write_to(sink)?),
            Self::Table(table) => Outcome::Now(table.write_to(sink)?),
            Self::Channel(shared) => Outcome::Later(shared.clone(), shared.channel.write_to(sink)?),
        })
    }
}

impl<T: 'static> Outcome<T> {
    /// The result, or the channel that will have it.
    pub fn into_object(self, convert: impl FnOnce(T) -> Object + 'static) -> Object {
        match self {
            Self::Now(result) => convert(result),
            Self::Later(channel, pending) => {
                channel.promise(pending, convert);
                Object::Channel(channel)
            }
        }
    }
}

impl From<Rows> for Object {
    fn from(rows: Rows) -> Self {
        match rows {
            Rows::Cursor(cursor) => Self::Cursor(cursor),
            Rows::Table(table) => table.into(),
            Rows::Channel(channel) => Self::Channel(channel),
        }
    }
}
