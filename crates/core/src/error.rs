//! What can go wrong, in a form that callers can match on.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use arrow::datatypes::DataType;
use arrow::error::ArrowError;

/// The result of anything in cursorx that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error: one pointer to an [`ErrorKind`].
#[derive(Clone)]
pub struct Error(Arc<ErrorKind>);

/// The cause of an [`Error`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An expression is malformed, does not fit the fields, or failed on a row.
    #[error(transparent)]
    Expression(cursorx_expr::Error),

    /// A verb was given arguments that make no sense together, or was called at the wrong time.
    #[error("{0}")]
    Usage(String),

    /// The operating system refused a file operation.
    #[error("cannot {operation} {}: {source}", path.display())]
    Io {
        /// What was being done.
        operation: IoOperation,
        /// The file, or the temp folder for a spill file.
        path: PathBuf,
        /// The system's error.
        source: io::Error,
    },

    /// A text file cannot be split into rows and fields.
    #[error("{}, line {line}: {problem}", path.display())]
    BadLine {
        /// The file.
        path: PathBuf,
        /// The line, from 1.
        line: u64,
        /// What is wrong there.
        problem: String,
    },

    /// A value in a text file is not of its field's type.
    #[error("{}, line {line}: {value:?} in field {field} is not {expected}{}", path.display(), advice(*guessed, field))]
    BadValue {
        /// The file.
        path: PathBuf,
        /// The line, from 1.
        line: u64,
        /// The field's name.
        field: String,
        /// The value as written, cut short if it is long.
        value: String,
        /// The type, with its article.
        expected: String,
        /// Whether the type was guessed and not declared.
        guessed: bool,
    },

    /// A value from a database is not of the type that was guessed for its column.
    #[error(
        "{input}, row {row}: {value:?} in column {field} is not of type {expected}, as earlier rows were, and it is \
         too late to start again; CAST the column in the query"
    )]
    BadColumn {
        /// The query's name.
        input: String,
        /// The row, from 1.
        row: u64,
        /// The column's name.
        field: String,
        /// The value, cut short if it is long.
        value: String,
        /// The type that was guessed.
        expected: String,
    },

    /// A time in a Parquet or Arrow file has no equal among ours, and it is too late to pass its column through instead.
    #[error("cannot use {}: in field {field}, {problem}, and it is too late to start again", path.display())]
    Inexact {
        /// The file.
        path: PathBuf,
        /// The field's name.
        field: String,
        /// The value, and what it was to become.
        problem: String,
    },

    /// A stored file is cut short, corrupt, of another format, or changed while it was read.
    #[error("cannot use {}: {problem}", path.display())]
    BadFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },

    /// An input that must be ordered is not.
    #[error("{input} is not sorted by {key}: row {row} has {found} after {previous}")]
    NotSorted {
        /// The input's name.
        input: String,
        /// The key's name.
        key: String,
        /// The first row that is out of order, from 1.
        row: u64,
        /// The key of the row before.
        previous: String,
        /// The key of that row.
        found: String,
    },

    /// Two rows of a dimension have the same key.
    #[error("duplicate key in {input}: more than one row has {key} = {value}")]
    DuplicateKey {
        /// The dimension's name.
        input: String,
        /// The key's name.
        key: String,
        /// The repeated value.
        value: String,
    },

    /// Something that cannot spill does not fit the budget.
    #[error(
        "{} does not fit the memory budget of {} MiB, and needs one of at least {} MiB: {}",
        purpose.what, budget >> 20, needed.div_ceil(1 << 20).max((budget >> 20) + 1), purpose.advice
    )]
    OutOfMemory {
        /// The budget, in bytes.
        budget: usize,
        /// The least budget that would have got past this point.
        needed: usize,
        /// What the memory was for.
        purpose: Purpose,
    },

    /// A channel's result was asked for too early.
    #[error("the channel has no result: its cursor was not read to its end")]
    NotReadToEnd,

    /// The job was cancelled through its [`Context`](crate::Context).
    #[error("cancelled")]
    Cancelled,

    /// A stream stopped before its end, which is a fault in one of its operators.
    #[error("internal error: a stream stopped before its end")]
    Stalled,

    /// A database, an Arrow kernel or the caller's own code failed.
    #[error(transparent)]
    External(Box<dyn std::error::Error + Send + Sync>),
}

/// A kind of file operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IoOperation {
    /// Opening or creating.
    Open,
    /// Reading.
    Read,
    /// Writing.
    Write,
    /// Making what was written durable or visible.
    Flush,
    /// Moving a finished output into its place.
    Rename,
}

impl fmt::Display for IoOperation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Open => "open",
            Self::Read => "read",
            Self::Write => "write",
            Self::Flush => "flush",
            Self::Rename => "replace",
        })
    }
}

/// What memory is for, and what to do when there is not enough.
#[derive(Clone, Copy, Debug)]
pub struct Purpose {
    /// The thing that is held, such as "the table".
    pub what: &'static str,
    /// How to do without it.
    pub advice: &'static str,
}

impl Purpose {
    /// A purpose that only a larger budget helps.
    pub const fn needed(what: &'static str) -> Self {
        Self { what, advice: "give the job more memory" }
    }
}

fn advice(guessed: bool, field: &str) -> String {
    if !guessed {
        return String::new();
    }
    format!(
        ", as earlier rows suggested, and it is too late to start again; declare its type, as in cursor(*,{field}:float) or cursor(*,{field}:string)"
    )
}

impl Error {
    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.0
    }

    /// An [`ErrorKind::Usage`].
    pub fn usage(message: impl Into<String>) -> Self {
        ErrorKind::Usage(message.into()).into()
    }

    /// An [`ErrorKind::BadFile`].
    pub fn bad_file(path: &Path, problem: impl ToString) -> Self {
        ErrorKind::BadFile { path: path.into(), problem: problem.to_string() }.into()
    }

    /// An [`ErrorKind::External`].
    pub fn external(source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        ErrorKind::External(source.into()).into()
    }

    /// Whether the reader of our output went away, which a command line treats as success.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self.kind(), ErrorKind::Io { source, .. } if source.kind() == io::ErrorKind::BrokenPipe)
    }

    /// Whether a value broke a guessed type.
    pub fn is_wrong_guess(&self) -> bool {
        matches!(
            self.kind(),
            ErrorKind::BadValue { guessed: true, .. } | ErrorKind::BadColumn { .. } | ErrorKind::Inexact { .. }
        )
    }

    /// `operation` is not defined for the types `found`.
    pub fn wrong_types<'a>(operation: &str, found: impl IntoIterator<Item = &'a DataType>) -> Self {
        cursorx_expr::Error::wrong_types(operation, found).into()
    }

    pub(crate) fn overflow(data_type: &DataType) -> Self {
        cursorx_expr::Error::overflow(data_type).into()
    }

    /// Places an error in an expression at `expr`, unless it has a place already.
    pub(crate) fn at(self, expr: &cursorx_expr::Expr) -> Self {
        match self.kind() {
            ErrorKind::Expression(error) => error.clone().at(expr).into(),
            _ => self,
        }
    }

    /// A stage's way to say that its output would take `bytes`, so that it is given fewer rows.
    pub fn too_large(bytes: usize) -> Self {
        cursorx_expr::Error::from(cursorx_expr::ErrorKind::TooLarge { bytes }).into()
    }

    #[doc(hidden)]
    pub fn as_too_large(&self) -> Option<usize> {
        if let ErrorKind::Expression(error) = self.kind() { error.too_large() } else { None }
    }

    /// Whether other column types might have been accepted.
    pub fn is_type_error(&self) -> bool {
        matches!(self.kind(), ErrorKind::Expression(error) if error.is_type_error())
    }

    /// The name of the field that was not found, if that is what went wrong.
    pub(crate) fn unknown_field(&self) -> Option<&str> {
        let ErrorKind::Expression(error) = self.kind() else { return None };
        if let cursorx_expr::ErrorKind::UnknownField { name, .. } = error.kind() { Some(name) } else { None }
    }
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self(Arc::new(kind))
    }
}

impl From<cursorx_expr::Error> for Error {
    fn from(error: cursorx_expr::Error) -> Self {
        ErrorKind::Expression(error).into()
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(source) => source.downcast().map_or_else(Self::external, |ours| *ours),
            other => Self::external(other),
        }
    }
}

impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        ArrowError::ExternalError(Box::new(error))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source()
    }
}
