//! The ways in which talking to a server fails.

use std::{fmt, io};

use cursorx_core::Error;
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::ErrorResponseBody;

use crate::secrets::redact;

pub(super) enum Failure {
    /// The server said no.
    Refused {
        /// The SQLSTATE.
        code: String,
        message: String,
        /// The server's detail and the place, such as a key that is repeated and the line of a `copy`.
        details: Vec<String>,
    },
    /// The connection broke, or what came over it made no sense.
    Broken(io::Error),
    /// Our own error, which is passed on as it is.
    Ours(Error),
}

pub(super) type Outcome<T> = Result<T, Failure>;

impl Failure {
    pub(super) fn refusal(response: &ErrorResponseBody) -> Self {
        let field = |kind| {
            let field = response.fields().find(|field| Ok(field.type_() == kind)).ok()??;
            Some(String::from_utf8_lossy(field.value_bytes()).into_owned())
        };
        let message_and_hint: Vec<_> = [b'M', b'H'].into_iter().filter_map(field).collect();
        let details = [b'D', b'W'].into_iter().filter_map(field).collect();
        Self::Refused { code: field(b'C').unwrap_or_default(), message: message_and_hint.join("; "), details }
    }

    /// It with all that the server said.
    pub(super) fn in_detail(self) -> Self {
        let Self::Refused { message, details, .. } = self else { return self };
        Self::fatal([vec![message], details].concat().join("; "))
    }

    pub(super) fn unexpected() -> Self {
        io::Error::other("the server sent an unexpected message").into()
    }

    /// An error that trying again would not mend.
    pub(super) fn fatal(message: impl fmt::Display) -> Self {
        Self::Ours(Error::external(redact(&format!("PostgreSQL: {message}"))))
    }

    /// Whether the server's SQLSTATE starts with `prefix`.
    pub(super) fn has_code(&self, prefix: &str) -> bool {
        matches!(self, Self::Refused { code, .. } if code.starts_with(prefix))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused { message, .. } => message.fmt(f),
            Self::Broken(error) => error.fmt(f),
            Self::Ours(error) => error.fmt(f),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        error.downcast().map_or_else(Self::Broken, Self::Ours)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Ours(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Ours(error) => error,
            other => Failure::fatal(other).into(),
        }
    }
}
