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

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use cursorx_core::internal::Plan;
use cursorx_core::{Cursor, Error, Result, Table};
use cursorx_expr::Needs;

use self::paths::PathFields;
use self::scan::DatasetScan;
use crate::DataFile;
use crate::file::Segment;
use crate::format::check_local;
use crate::listing::Listing;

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
        [&self.path].into_iter().chain(&self.text.rejects).try_for_each(|path| check_local(path))?;
        if let Some(Segment { index, count }) = self.segment.filter(|segment| segment.index >= segment.count) {
            return Err(Error::usage(format!(
                "there is no segment {} of {count}: k runs from 1 to n",
                index.wrapping_add(1)
            )));
        }
        self.text.check()?;
        match self.list()? {
            Some(listing) => self.open_dataset(listing, true),
            None if self.source.is_some() => self.open_dataset(Listing::of_one(self), false),
            None => self.open_alone(&self.path),
        }
    }

    /// All its rows, as a table. It is an error if they do not fit the budget.
    pub fn import(&self) -> Result<Table> {
        self.cursor()?.collect()
    }

    fn open_dataset(&self, listing: Listing, has_partitions: bool) -> Result<Cursor> {
        if listing.paths.len() > 1 && self.text.rejects.is_some() {
            return Err(Error::usage("a rejects file serves one input file, not a glob"));
        }
        let path_fields = PathFields::new(self, &listing.paths, has_partitions)?;
        if path_fields.is_empty() && !self.union {
            // Without the dataset in between, a file keeps its order, and text its raw lines.
            if let [only] = &listing.paths[..] {
                return self.open_alone(only);
            } else if self.are_text(&listing.paths, 0)? {
                return Ok(Plan::of_scan(&self.context, self.open_text(&listing.paths, None)?)?.into());
            }
        }
        Cursor::new(&self.context, DatasetScan::new(self, listing, path_fields)?)
    }
}
