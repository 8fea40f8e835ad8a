//! What stops the reading of a Parquet file, before it is known which file and field to name.

use std::path::Path;

use arrow::error::ArrowError;
use cursorx_core::Error;

pub(super) type Decoded<T> = Result<T, Fault>;

#[derive(Clone, Debug)]
pub(super) enum Fault {
    /// The bytes end before what they describe does.
    CutShort,
    /// The bytes make no sense; this says how.
    Damaged(&'static str),
    /// The file is not to blame, or is already named.
    Other(Error),
}

impl Fault {
    /// The error for a fault in some `part` of the file at `path`.
    pub fn within(self, path: &Path, part: &str) -> Error {
        match self {
            Self::CutShort => Error::bad_file(path, format!("{part} is damaged: it is cut short")),
            Self::Damaged(how) => Error::bad_file(path, format!("{part} is damaged: {how}")),
            Self::Other(error) => error,
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<ArrowError> for Fault {
    fn from(error: ArrowError) -> Self {
        Self::Other(error.into())
    }
}
