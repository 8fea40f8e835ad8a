//! What can go wrong in parsing, binding and evaluating an expression.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::DataType;
use arrow::error::ArrowError;

use crate::{Expr, Span, types};

/// A result whose error is an [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An [`ErrorKind`] with the place where it arose and advice, where known. `Display` shows all three.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    span: Option<Span>,
    hint: Option<String>,
}

/// The cause of an [`Error`].
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text is not an expression.
    #[error("expected {expected}, found {found}")]
    Syntax {
        /// What the grammar allows here.
        expected: &'static str,
        /// What stands here instead.
        found: String,
    },
    /// The text passes [`MAX_NESTING`](crate::MAX_NESTING) or [`MAX_HEIGHT`](crate::MAX_HEIGHT).
    #[error("the expression is nested too deeply: the limit is {limit} levels")]
    TooDeep {
        /// The limit that was passed.
        limit: usize,
    },
    /// No field, member or local has this name.
    #[error("unknown field `{name}`{}", did_you_mean(suggestion))]
    UnknownField {
        /// The name as written.
        name: String,
        /// A known name that is nearly the same.
        suggestion: Option<String>,
    },
    /// No function has this name.
    #[error("unknown function `{name}`{}", did_you_mean(suggestion))]
    UnknownFunction {
        /// The name as written.
        name: String,
        /// A known name that is nearly the same.
        suggestion: Option<String>,
    },
    /// A letter after `@` means nothing to the function.
    #[error("unknown option @{option}: `{function}` takes {}", list_options(allowed))]
    UnknownOption {
        /// The function called.
        function: String,
        /// The letter as written.
        option: char,
        /// The letters that the function takes.
        allowed: String,
    },
    /// The arguments have the wrong number or shape.
    #[error("wrong arguments for `{function}`: expected {expected}")]
    Arguments {
        /// The function called.
        function: String,
        /// What it takes.
        expected: String,
    },
    /// An operation is not defined for these types.
    #[error("cannot apply `{operation}` to {}", list_types(found))]
    Type {
        /// The operator or function.
        operation: String,
        /// The types of the operands at fault.
        found: Vec<DataType>,
    },
    /// A result does not fit its type.
    #[error("{} overflow: the result does not fit", types::name(data_type))]
    Overflow {
        /// The type of the result.
        data_type: DataType,
    },
    /// The values would pass the limit of [`evaluate_within`](crate::Bound::evaluate_within), or 2 GiB in one column.
    #[error("the result is too large: it needs at least {bytes} bytes")]
    TooLarge {
        /// How far the count had come when the limit was passed.
        bytes: usize,
    },
    /// An integer or a decimal was divided by zero.
    #[error("division by zero")]
    DivisionByZero,
    /// A value has no exact counterpart in another type.
    #[error("cannot convert {value} to {} without loss", types::name(to))]
    Conversion {
        /// The value, spelled as JSON.
        value: String,
        /// The type wanted.
        to: DataType,
    },
    /// A regular expression, or the format of a date or number, is malformed.
    #[error("invalid pattern \"{pattern}\": {reason}")]
    Pattern {
        /// The pattern as written.
        pattern: String,
        /// What is wrong with it.
        reason: String,
    },
    /// A form that has a meaning only in certain places stands elsewhere.
    #[error("{what} can only be used {place}")]
    Misplaced {
        /// The form.
        what: String,
        /// Where it may stand.
        place: &'static str,
    },
    /// An Arrow kernel failed.
    #[error(transparent)]
    Arrow(Arc<ArrowError>),
}

impl Error {
    /// An error without a place or advice.
    pub fn new(kind: ErrorKind) -> Self {
        Self(Box::new(Details { kind, span: None, hint: None }))
    }

    /// `name` is none of the `candidates`; the nearest is suggested.
    pub fn unknown_field(name: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::new(ErrorKind::UnknownField { name: name.into(), suggestion: nearest(name, candidates) })
    }

    /// `name` is none of the `candidates`; the nearest is suggested.
    pub fn unknown_function(name: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::new(ErrorKind::UnknownFunction { name: name.into(), suggestion: nearest(name, candidates) })
    }

    /// `option` is none of the letters in `allowed`, which the message lists.
    pub fn unknown_option(function: &str, option: char, allowed: &str) -> Self {
        Self::new(ErrorKind::UnknownOption { function: function.into(), option, allowed: allowed.into() })
    }

    /// `function` was called with something other than `expected`.
    pub fn arguments(function: &str, expected: impl Into<String>) -> Self {
        Self::new(ErrorKind::Arguments { function: function.into(), expected: expected.into() })
    }

    /// `operation` is not defined for the types `found`.
    pub fn wrong_types<'a>(operation: &str, found: impl IntoIterator<Item = &'a DataType>) -> Self {
        Self::new(ErrorKind::Type { operation: operation.into(), found: found.into_iter().cloned().collect() })
    }

    /// A result does not fit `data_type`.
    pub fn overflow(data_type: &DataType) -> Self {
        Self::new(ErrorKind::Overflow { data_type: data_type.clone() })
    }

    pub(crate) fn misplaced(what: impl Into<String>, place: &'static str) -> Self {
        Self::new(ErrorKind::Misplaced { what: what.into(), place })
    }

    pub(crate) fn pattern(pattern: &str, reason: impl ToString) -> Self {
        Self::new(ErrorKind::Pattern { pattern: pattern.into(), reason: reason.to_string() })
    }

    /// Places the error at `expr`, unless it has a place already.
    #[must_use]
    pub fn at(self, expr: &Expr) -> Self {
        self.at_span(expr.span.as_ref())
    }

    pub(crate) fn at_span(mut self, span: Option<&Span>) -> Self {
        self.0.span = self.0.span.or_else(|| span.cloned());
        self
    }

    /// Adds advice on how to put the error right.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// The part of the source text at fault.
    pub fn span(&self) -> Option<&Span> {
        self.0.span.as_ref()
    }

    /// Advice on how to put the error right.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// The bytes that were needed, if the error is [`TooLarge`](ErrorKind::TooLarge). Fewer rows might then fit.
    pub fn too_large(&self) -> Option<usize> {
        if let ErrorKind::TooLarge { bytes } = self.0.kind { Some(bytes) } else { None }
    }

    /// Whether the expression is well formed, and it is its values or their types that are at fault.
    pub(crate) fn is_about_values(&self) -> bool {
        use ErrorKind::*;
        matches!(self.0.kind, Type { .. } | Overflow { .. } | DivisionByZero | Conversion { .. } | Pattern { .. })
    }

    /// Whether columns of other types might have been accepted.
    pub fn is_type_error(&self) -> bool {
        matches!(self.0.kind, ErrorKind::Type { .. })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const EXCERPT_CHARS: usize = 60;
        self.kind().fmt(f)?;
        match (self.kind(), self.span()) {
            (ErrorKind::Syntax { .. }, Some(span)) => write!(f, " at column {}", span.column())?,
            (ErrorKind::Type { .. } | ErrorKind::Overflow { .. } | ErrorKind::TooLarge { .. }, Some(span))
            | (ErrorKind::DivisionByZero | ErrorKind::Conversion { .. }, Some(span)) => {
                let cut = if span.text().chars().count() > EXCERPT_CHARS { "…" } else { "" };
                write!(f, " in `{:.EXCERPT_CHARS$}{cut}`", span.text())?;
            }
            _ => {}
        }
        self.hint().map_or(Ok(()), |hint| write!(f, "; {hint}"))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.kind().source()
    }
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self::new(kind)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::new(match error {
            ArrowError::OffsetOverflowError(bytes) => ErrorKind::TooLarge { bytes },
            error => ErrorKind::Arrow(Arc::new(error)),
        })
    }
}

/// The candidate of which `name` is most likely a misspelling: the same but for case and one edit in three letters.
pub fn nearest(name: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    let name = name.to_lowercase();
    let tolerance = name.chars().count() / 3;
    candidates
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&name, &candidate.as_ref().to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate.as_ref().to_owned())
}

fn did_you_mean(suggestion: &Option<String>) -> String {
    suggestion.as_ref().map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}

fn list_options(letters: &str) -> String {
    let options: Vec<_> = letters.chars().map(|letter| format!("@{letter}")).collect();
    if options.is_empty() { "none".into() } else { options.join(" ") }
}

fn list_types(found: &[DataType]) -> String {
    let describe = |data_type| match types::name(data_type) {
        name if types::is_number(data_type) => format!("a number ({name})"),
        name => name,
    };
    found.iter().map(describe).collect::<Vec<_>>().join(" and ")
}
