//! The files that a folder or a glob stands for.

#[cfg(feature = "object-store")]
mod objects;

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use cursorx_core::internal::{Purpose, Reservation};
use cursorx_core::{Context, Error, IoOperation, Result};

use crate::DataFile;
use crate::format::is_pipe;
use crate::url::{check_readable, is_url};

const LIST: Purpose =
    Purpose { what: "the list of a dataset's files", advice: "name fewer, or give the job more memory" };

/// About what a dataset holds for each file, beside its name.
const FILE_BYTES: usize = 96;

const WILDCARDS: [char; 3] = ['*', '?', '['];

const GLOB: glob::MatchOptions =
    glob::MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// Folders by which a table format says which files count. Read without them, deleted rows would come back.
const LOGS: [(&str, &str); 2] = [("_delta_log", "Delta Lake"), (".hoodie", "Hudi")];

/// The files that a name stands for, in name order.
pub(crate) struct Listing {
    pub paths: Vec<PathBuf>,
    /// Whether the name is that of a folder or a glob.
    pub is_dataset: bool,
    pub has_pipes: bool,
    /// A file of no bytes has no fields to match the others', and no rows to lose. It counts only if all are so.
    empty: Option<PathBuf>,
    /// What a store has said of its files.
    #[cfg(feature = "object-store")]
    objects: std::collections::HashMap<PathBuf, std::sync::Arc<crate::store::Object>>,
    reservation: Reservation,
}

impl DataFile {
    /// Whether it exists; for a glob, whether anything matches.
    pub fn exists(&self) -> bool {
        self.try_exists().unwrap_or(false)
    }

    /// The same, but a store that will not say is an error.
    pub fn try_exists(&self) -> Result<bool> {
        let has_files = || self.list().map(|listing| !listing.paths.is_empty());
        if is_url(&self.path) { has_files() } else { Ok(self.path.exists() || has_files().unwrap_or(false)) }
    }

    pub(crate) fn list(&self) -> Result<Listing> {
        check_readable(&self.path)?;
        let mut listing = Listing::new(&self.context);
        if is_url(&self.path) {
            #[cfg(feature = "object-store")]
            listing.add_objects(&self.context, &self.path)?;
        } else {
            match self.path.metadata() {
                Ok(found) if found.is_dir() => listing.add_folder(&self.context, &self.path)?,
                Ok(_) => return Ok(Listing::of_one(self)),
                Err(_) => listing.add_matches(&self.context, &self.path)?,
            }
        }
        if listing.paths.is_empty() {
            listing.paths.extend(listing.empty.take());
        }
        listing.paths.sort_unstable();
        listing.paths.dedup();
        Ok(listing)
    }
}

impl Listing {
    fn new(context: &Context) -> Self {
        Self {
            paths: Vec::new(),
            is_dataset: true,
            has_pipes: false,
            empty: None,
            #[cfg(feature = "object-store")]
            objects: Default::default(),
            reservation: context.reservation(),
        }
    }

    /// The single file that `request` names.
    pub fn of_one(request: &DataFile) -> Self {
        let paths = vec![request.path.clone()];
        Self { paths, is_dataset: false, has_pipes: is_pipe(&request.path), ..Self::new(&request.context) }
    }

    /// Says that these `files` are about to be opened, in this order. A store then fetches ahead.
    #[cfg_attr(not(feature = "object-store"), expect(unused_variables))]
    pub fn expect(&self, files: impl DoubleEndedIterator<Item = usize>) {
        #[cfg(feature = "object-store")]
        crate::store::Object::read_in_turn(files.filter_map(|file| self.objects.get(&self.paths[file])));
    }

    fn add(&mut self, path: PathBuf, is_empty: bool) -> Result<()> {
        if is_empty {
            self.empty = self.empty.take().into_iter().chain([path]).min();
            return Ok(());
        }
        self.reservation.grow(FILE_BYTES + path.capacity(), LIST)?;
        self.paths.push(path);
        Ok(())
    }

    fn add_local(&mut self, path: PathBuf, found: &Metadata) -> Result<()> {
        let is_pipe = found.len() == 0 && is_pipe(&path);
        self.has_pipes |= is_pipe;
        self.add(path, found.len() == 0 && !is_pipe)
    }

    fn add_folder(&mut self, context: &Context, folder: &Path) -> Result<()> {
        // One folder is open at a time, however deep they lie.
        let mut folders = vec![folder.to_owned()];
        while let Some(folder) = folders.pop() {
            context.check_cancelled()?;
            let names = || fs::read_dir(&folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>();
            for name in context.io(IoOperation::Open, &folder, names)? {
                if is_skipped(&name.to_string_lossy(), &folder)? {
                    continue;
                }
                let path = folder.join(name);
                match path.metadata().or_else(|error| context.io(IoOperation::Open, &path, || Err(error)))? {
                    found if found.is_dir() => folders.push(path),
                    found => self.add_local(path, &found)?,
                }
            }
        }
        Ok(())
    }

    fn add_matches(&mut self, context: &Context, glob: &Path) -> Result<()> {
        let Some(pattern) = glob.to_str().filter(|name| name.contains(WILDCARDS)) else { return Ok(()) };
        for path in glob::glob_with(pattern, GLOB).map_err(|error| Error::bad_file(glob, error))? {
            let path = path.map_err(|error| Error::bad_file(glob, error))?;
            match path.metadata() {
                Ok(found) if found.is_dir() && is_partition(&path) => self.add_folder(context, &path)?,
                Ok(found) if found.is_dir() => {}
                Ok(found) => self.add_local(path, &found)?,
                // Reading it will say what is wrong.
                Err(_) => self.add(path, false)?,
            }
        }
        Ok(())
    }
}

/// Whether a folder that a glob matches stands for its files.
fn is_partition(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'='))
}

/// Whether `name` is no part of the data in `folder`. As in Spark, `_id=1` is.
fn is_skipped(name: &str, folder: &Path) -> Result<bool> {
    if let Some((_, format)) = LOGS.iter().find(|(log, _)| *log == name) {
        let problem =
            format!("it is a table of {format}, whose log says which files count; export it to plain Parquet");
        return Err(Error::bad_file(folder, problem));
    }
    Ok(name.starts_with('.') || name.starts_with('_') && !name.contains('='))
}
