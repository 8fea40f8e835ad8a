//! Files of text or JSON in a dataset. The start of each one that is to be read adds to one guess at the types.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use cursorx_core::Result;
use cursorx_core::internal::{Plan, Properties, Pushdown, Scan, Stream};
use cursorx_expr::Needs;

use super::{Contents, Opener};
use crate::DataFile;
use crate::file_set::SharedFileSet;
use crate::listing::Listing;

pub(super) struct TextFiles {
    request: DataFile,
    listing: Arc<Listing>,
    /// The files in `set`, ascending.
    covered: Arc<[usize]>,
    set: SharedFileSet,
}

impl TextFiles {
    /// Starts from the file at `first`.
    pub fn new(request: &DataFile, listing: &Arc<Listing>, first: usize) -> Result<Self> {
        let set = request.open_text(&listing.paths[first..=first], None)?;
        Ok(Self { request: request.clone(), listing: listing.clone(), covered: [first].into(), set })
    }

    /// Opens those of `files` that are new. True if there were any.
    fn add(&mut self, files: &[usize]) -> Result<bool> {
        let mut covered = [&self.covered, files].concat();
        covered.sort_unstable();
        covered.dedup();
        if covered.len() == self.covered.len() {
            return Ok(false);
        }
        self.listing.expect(covered.iter().copied());
        let paths: Vec<_> = covered.iter().map(|&file| self.listing.paths[file].clone()).collect();
        self.set = self.request.open_text(&paths, None)?;
        self.covered = covered.into();
        Ok(true)
    }
}

impl Contents for TextFiles {
    fn fields(&self) -> Result<SchemaRef> {
        Ok(self.set.read().properties()?.fields)
    }

    fn cover(&mut self, files: &[usize], _: bool) -> Result<()> {
        self.add(files).map(drop)
    }

    fn infer(&mut self, files: &[usize], needs: &Needs) -> Result<bool> {
        Ok(self.add(files)? | self.set.write().infer(needs)?)
    }

    fn opener(&self) -> Opener {
        let (context, covered, set) = (self.request.context.clone(), self.covered.clone(), self.set.clone());
        Arc::new(move |file| {
            let index = covered.binary_search(&file).expect("a scan is focused before it is opened");
            Plan::scan(&context, Member { set: set.clone(), index })
        })
    }

    fn read_as_text(&mut self, field: &str) -> bool {
        self.set.write().read_as_text(field)
    }

    fn is_restartable(&self) -> bool {
        self.set.read().is_restartable()
    }
}

/// One file of a set, under the fields of all.
struct Member {
    set: SharedFileSet,
    index: usize,
}

impl Scan for Member {
    fn name(&self) -> String {
        self.set.read().name()
    }

    fn properties(&self) -> Result<Properties> {
        self.set.read().properties()
    }

    fn open(&self, wanted: &Pushdown) -> Result<Stream> {
        self.set.read().open_one(self.index, wanted)
    }
}
