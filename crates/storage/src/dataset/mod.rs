//! Many files as one table.
//!
//! A dataset's fields are those of its files, and then those that their [`paths`] give. At first only one file is
//! opened. Before a run the dataset hears of its filters, and from then on looks only at the files that those leave.
//! What is known of these is its [`Contents`]: [`text`] files share one guess at their types, and [`typed`] ones bring
//! their own. Each file is read by a small plan of its own, which [`fill`]s in the fields that it lacks.

mod fill;
mod paths;
mod scan;
mod text;
mod typed;

use std::io;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use cursorx_core::internal::Plan;
use cursorx_core::{Cursor, Error, ErrorKind, IoOperation, Result, Table};
use cursorx_expr::Needs;

use self::paths::PathFields;
use self::scan::DatasetScan;
use crate::DataFile;
use crate::file::Segment;
use crate::listing::Listing;
use crate::url::{check_local, is_url};

/// What is known of the fields within a dataset's files. Files are named by their places in the listing.
trait Contents: Send + Sync {
    fn fields(&self) -> Result<SchemaRef>;

    /// Gets ready to read `files`. If the plan `can_restart`, it may go on guessing that they are like the others.
    fn cover(&mut self, files: &[usize], can_restart: bool) -> Result<()>;

    /// Makes the types of the needed fields hold for every row of `files`. True if they were guesses.
    fn infer(&mut self, files: &[usize], needs: &Needs) -> Result<bool>;

    /// Gives the plan of any file that has been covered.
    fn opener(&self) -> Opener;

    fn read_as_text(&mut self, _field: &str) -> bool {
        false
    }

    fn is_restartable(&self) -> bool {
        true
    }
}

type Opener = Arc<dyn Fn(usize) -> Result<Plan> + Send + Sync>;

impl DataFile {
    /// A cursor over its rows. Only the start of the file is read now, to learn its fields.
    pub fn cursor(&self) -> Result<Cursor> {
        self.text.rejects.as_deref().map_or(Ok(()), check_local)?;
        if let Some(Segment { index, count }) = self.segment.filter(|segment| segment.index >= segment.count) {
            return Err(Error::usage(format!(
                "there is no segment {} of {count}: k runs from 1 to n",
                index.wrapping_add(1)
            )));
        }
        self.text.check()?;
        let listing = self.list()?;
        if !listing.paths.is_empty() {
            self.open_listed(listing)
        } else if is_url(&self.path) {
            let source = io::Error::new(io::ErrorKind::NotFound, "there is no such file or folder");
            Err(ErrorKind::Io { operation: IoOperation::Open, path: self.path.clone(), source }.into())
        } else if self.path.is_dir() {
            Err(Error::bad_file(&self.path, "the folder holds no files to read"))
        } else {
            // It is standard input, or opening it will say what is wrong.
            self.open_listed(Listing::of_one(self))
        }
    }

    /// All its rows, as a table. It is an error if they do not fit the budget.
    pub fn import(&self) -> Result<Table> {
        self.cursor()?.collect()
    }

    fn open_listed(&self, listing: Listing) -> Result<Cursor> {
        if listing.paths.len() > 1 && self.text.rejects.is_some() {
            return Err(Error::usage("a rejects file serves one input file, not a glob"));
        }
        let path_fields = PathFields::new(self, &listing)?;
        // Without the dataset in between, a file keeps its order, and text its raw lines.
        if let ([only], true) = (&listing.paths[..], path_fields.is_empty()) {
            return self.open_alone(only);
        } else if path_fields.is_empty() && !self.union && self.are_text(&listing.paths, 0)? {
            listing.expect(0..listing.paths.len());
            return Ok(Plan::of_scan(&self.context, self.open_text(&listing.paths, None)?)?.into());
        }
        Cursor::new(&self.context, DatasetScan::new(self, listing, path_fields)?)
    }
}
