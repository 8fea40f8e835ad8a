//! Having the server describe a query, and bind its arguments.

use std::io;

use fallible_iterator::FallibleIterator;
use postgres_protocol::IsNull;
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;

use super::connection::Connection;
use super::failure::{Failure, Outcome};
use super::oid::{self, Oid, UNSPECIFIED};
use super::values::Field;

/// A portal with a name outlives our own statements.
const PORTAL: &str = "cursorx";

/// The SQLSTATE for a parameter whose type nothing tells.
const INDETERMINATE_TYPE: &str = "42P18";

/// Where the transaction returns to when the server refuses a description.
pub(super) const BEFORE_DESCRIBING: &str = "savepoint describing";

pub(super) struct Description {
    pub parameters: Vec<Oid>,
    /// There are none for a statement that gives no rows.
    pub fields: Option<Vec<Field>>,
}

/// Parses `sql` without running it. An unspecified parameter that nothing gives a type is text.
pub(super) fn describe(connection: &mut Connection, sql: &str, types: &[Oid]) -> Outcome<Description> {
    let mut types = types.to_vec();
    let answers = loop {
        let outcome = connection.exchange(|out| {
            frontend::parse("", sql, types.iter().copied(), out)?;
            frontend::describe(b'S', "", out)?;
            frontend::sync(out);
            Ok(())
        });
        let failure = match outcome {
            Ok(answers) => break answers,
            Err(failure) => failure,
        };
        let Failure::Refused { message, .. } = &failure else { return Err(failure) };
        if connection.run("rollback to describing").is_err() || !failure.has_code(INDETERMINATE_TYPE) {
            return Err(failure);
        }
        match parameter_named_in(message).and_then(|index| types.get_mut(index)) {
            Some(untyped @ &mut UNSPECIFIED) => *untyped = oid::TEXT,
            _ => return Err(failure),
        }
    };
    let [Message::ParseComplete, Message::ParameterDescription(parameters), rows] = &answers[..] else {
        return Err(Failure::unexpected());
    };
    let parameters: Vec<_> = parameters.parameters().collect()?;
    if parameters.len() != types.len() {
        return Err(Failure::unexpected());
    }
    let fields = match rows {
        Message::RowDescription(rows) => Some(rows.fields().map(|field| Ok(Field::new(&field))).collect()?),
        _ => None,
    };
    Ok(Description { parameters, fields })
}

/// The index of the `$n` in a message, whatever its language.
fn parameter_named_in(message: &str) -> Option<usize> {
    let digits = message.split_once('$')?.1.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse::<usize>().ok()?.checked_sub(1)
}

/// A query with its arguments, which any connection can run.
pub(super) struct Statement {
    pub sql: String,
    pub types: Vec<Oid>,
    pub arguments: Vec<Option<String>>,
    pub fields: Vec<Field>,
}

impl Statement {
    /// Has the server plan the query and lock its tables.
    pub(super) fn bind(&self, connection: &mut Connection) -> Outcome<()> {
        let answers = connection.exchange(|out| {
            frontend::parse("", &self.sql, self.types.iter().copied(), out)?;
            let write = |argument: &Option<String>, out: &mut bytes::BytesMut| {
                out.extend_from_slice(argument.as_deref().unwrap_or_default().as_bytes());
                Ok(if argument.is_some() { IsNull::No } else { IsNull::Yes })
            };
            let formats = self.fields.iter().map(|field| i16::from(field.is_binary()));
            frontend::bind(PORTAL, "", [], &self.arguments, write, formats, out)
                .map_err(|_| io::Error::other("the arguments are too many or too long"))?;
            frontend::describe(b'P', PORTAL, out)?;
            frontend::sync(out);
            Ok(())
        })?;
        let Some(Message::RowDescription(rows)) = answers.last() else { return Err(Failure::unexpected()) };
        let fields: Vec<_> = rows.fields().map(|field| Ok(Field::new(&field))).collect()?;
        if fields == self.fields {
            Ok(())
        } else {
            Err(Failure::fatal("the query's columns changed while it was read"))
        }
    }
}

/// Starts the query that was bound.
pub(super) fn execute(connection: &mut Connection) -> Outcome<()> {
    connection.send(|out| {
        frontend::execute(PORTAL, 0, out)?;
        frontend::sync(out);
        Ok(())
    })
}
