//! The objects that a URL stands for. A store has no folders, but only names with `/` in them.

use std::path::Path;
use std::sync::Arc;

use cursorx_core::{Context, Error, Result};

use super::{GLOB, Listing, WILDCARDS, is_partition, is_skipped};
use crate::store::{self, Object};
use crate::url::{is_web, split_bucket};

/// About what is held for each object, beside a second and a third copy of its name.
const OBJECT_BYTES: usize = 512;

impl Listing {
    pub(super) fn add_objects(&mut self, context: &Context, url: &Path) -> Result<()> {
        let text = url.to_string_lossy();
        let wildcard = text.find(WILDCARDS).filter(|_| !is_web(url));
        let may_be_object =
            is_web(url) || wildcard.is_none() && !text.ends_with('/') && !split_bucket(url)?.1.is_empty();
        if may_be_object && let Some(object) = store::find(context, url)? {
            self.is_dataset = false;
            return self.add_object(&text, object);
        } else if is_web(url) {
            return Ok(());
        }
        let Some(wildcard) = wildcard else {
            return store::list(context, url, |name, object| match is_data_of(url, name.as_ref())? {
                true => self.add_object(name, object),
                false => Ok(()),
            });
        };
        let folder = &text[..text[..wildcard].rfind('/').unwrap_or(0)];
        let pattern = glob::Pattern::new(text.trim_end_matches('/')).map_err(|error| Error::bad_file(url, error))?;
        let mut namesake = None;
        store::list(context, folder.as_ref(), |name, object| {
            let mut folders = Path::new(name).ancestors().skip(1);
            let matched = folders.find(|folder| is_partition(folder) && pattern.matches_path_with(folder, GLOB));
            if name == text {
                namesake = Some(object);
            } else if pattern.matches_with(name, GLOB)
                || matched.map_or(Ok(false), |folder| is_data_of(folder, name.as_ref()))?
            {
                self.add_object(name, object)?;
            }
            Ok(())
        })?;
        // As on a disk, a name is a glob only if nothing has that very name.
        let Some(object) = namesake else { return Ok(()) };
        *self = Self { is_dataset: false, ..Self::new(context) };
        self.add_object(&text, object)
    }

    fn add_object(&mut self, name: &str, object: Arc<Object>) -> Result<()> {
        self.reservation.grow(OBJECT_BYTES + 2 * name.len(), super::LIST)?;
        self.add(name.into(), object.size() == 0)?;
        self.objects.insert(name.into(), object);
        Ok(())
    }
}

/// Whether `file`, which lies beneath `folder`, is part of its data.
fn is_data_of(folder: &Path, file: &Path) -> Result<bool> {
    let within = file.strip_prefix(folder).unwrap_or(file);
    within.iter().try_fold(true, |is_data, name| Ok(is_data && !is_skipped(&name.to_string_lossy(), folder)?))
}
