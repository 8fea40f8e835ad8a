//! Files of text or JSON that share one guess at their types.

use std::sync::Arc;

use cursorx_core::Result;
use cursorx_core::internal::{Pushdown, Scan, Stream};
use parking_lot::RwLock;

/// A scan of several files, any of which can be read alone.
pub(crate) trait FileSet: Scan {
    /// As [`Scan::open`], for the file at `index` only.
    fn open_one(&self, index: usize, wanted: &Pushdown) -> Result<Stream>;
}

pub(crate) type SharedFileSet = Arc<RwLock<dyn FileSet>>;

pub(crate) fn shared(set: impl FileSet + 'static) -> SharedFileSet {
    Arc::new(RwLock::new(set))
}
