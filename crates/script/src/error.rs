//! Errors, and the cell and the words at which they arose.

use std::fmt;
use std::ops::Range;

use cursorx::expr::{ExprKind, Span};
use cursorx::{Database, ErrorKind, Expr};

use crate::grid::Cell;

/// An error in a script or its data, with the cell at fault.
#[derive(Debug)]
pub struct Error {
    cell: String,
    excerpt: Option<Excerpt>,
    cause: cursorx::Error,
}

/// A cell's text, and the part of it that is at fault.
#[derive(Debug)]
pub struct Excerpt {
    /// The whole cell.
    pub text: String,
    /// The bytes of `text` that are at fault.
    pub range: Range<usize>,
}

impl Error {
    pub(crate) fn new(cell: &Cell, fault: Fault) -> Self {
        let range = match fault.place {
            Some((span, start)) if cell.text.ends_with(span.source()) => {
                let prefix = cell.text.len() - span.source().len();
                prefix + start..prefix + span.range().end
            }
            _ => 0..cell.text.len(),
        };
        let may_hold_password = Database::redact(&cell.text) != cell.text;
        let excerpt = (!may_hold_password).then(|| Excerpt { text: cell.text.clone(), range });
        Self { cell: cell.name.clone(), excerpt, cause: fault.cause }
    }

    /// The cell's name, such as `B7`. For an expression in a lazy verb, it is the cell where that was written.
    pub fn cell(&self) -> &str {
        &self.cell
    }

    /// The cell's text, unless it may hold a database's password.
    pub fn excerpt(&self) -> Option<&Excerpt> {
        self.excerpt.as_ref()
    }

    /// What went wrong.
    pub fn cause(&self) -> &cursorx::Error {
        &self.cause
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.cell, Database::redact(&self.cause.to_string()))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.source()
    }
}

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

/// An error on its way up to the cell.
pub(crate) struct Fault {
    cause: cursorx::Error,
    /// The expression at fault, and the byte of its source at which the fault starts.
    place: Option<(Span, usize)>,
    /// Whether all that went wrong is that a value differs from row to row.
    pub needs_row: bool,
}

impl Fault {
    pub fn usage(message: impl Into<String>) -> Self {
        cursorx::Error::usage(message).into()
    }

    pub fn needs_row(what: &str) -> Self {
        let message = format!(
            "`{what}` differs from row to row, and the only calls on a table that may depend on the row are \
             T.find(k) and T.select@1(K==x)"
        );
        Self { needs_row: true, ..Self::usage(message) }
    }

    /// Places it at `expr`, unless it has a place already. In a chain of calls, only the last link is at fault.
    pub fn at(mut self, expr: &Expr) -> Self {
        let after_receiver = |span: &Span| match &expr.kind {
            ExprKind::Call(call) => {
                let end = call.receiver.as_ref()?.span.as_ref()?.range().end;
                Some(end + span.source().get(end..span.range().end)?.find('.')? + 1)
            }
            _ => None,
        };
        let place = |span: &Span| (span.clone(), after_receiver(span).unwrap_or(span.range().start));
        self.place = self.place.or_else(|| expr.span.as_ref().map(place));
        self
    }

    pub fn into_cause(self) -> cursorx::Error {
        self.cause
    }

    pub fn span(&self) -> Option<&Span> {
        self.place.as_ref().map(|(span, _)| span)
    }
}

impl From<cursorx::Error> for Fault {
    fn from(cause: cursorx::Error) -> Self {
        let span = if let ErrorKind::Expression(error) = cause.kind() { error.span() } else { None };
        Self { place: span.map(|span| (span.clone(), span.range().start)), cause, needs_row: false }
    }
}

impl From<cursorx::expr::Error> for Fault {
    fn from(cause: cursorx::expr::Error) -> Self {
        cursorx::Error::from(cause).into()
    }
}

impl From<cursorx::arrow::error::ArrowError> for Fault {
    fn from(cause: cursorx::arrow::error::ArrowError) -> Self {
        cursorx::Error::from(cause).into()
    }
}
