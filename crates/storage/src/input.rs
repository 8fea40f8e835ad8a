//! Opening a file to read it by position, wherever it lies.

use std::path::Path;

use cursorx_core::internal::InputFile;
use cursorx_core::{Context, Result};

use crate::output::open_committed;

pub(crate) fn open_input(context: &Context, path: &Path) -> Result<InputFile> {
    #[cfg(feature = "object-store")]
    if crate::url::is_url(path) {
        return crate::store::open(context, path);
    }
    InputFile::open(context, path)
}

/// The same for text, without what an unfinished append has added.
pub(crate) fn open_text_input(context: &Context, path: &Path) -> Result<InputFile> {
    if crate::url::is_url(path) { open_input(context, path) } else { open_committed(context, path) }
}
