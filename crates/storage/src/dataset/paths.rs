//! The fields that a dataset's paths give: one for each `name=` among their folders, and the `source`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::is_not_null;
use arrow::datatypes::{DataType, FieldRef, Schema};
use cursorx_core::internal::{new_batch, nullable_field, schema_of};
use cursorx_core::{Error, Expr, Result, Value};
use cursorx_expr::Needs;
use percent_encoding::percent_decode_str;

use crate::blocks::{Bounds, may_match};
use crate::fields::differing_fields;
use crate::listing::Listing;
use crate::partition::NULL_PARTITION;
use crate::text::read_values;
use crate::{DataFile, FieldSpec, FieldType};

#[derive(Clone)]
pub(super) struct PathFields {
    pub all: Vec<PathField>,
    files: usize,
}

#[derive(Clone)]
pub(super) struct PathField {
    pub field: FieldRef,
    /// One for each file.
    pub values: ArrayRef,
    /// The same as they are spelled, while their type is a guess.
    spelled: Option<StringArray>,
}

impl PathFields {
    pub fn new(request: &DataFile, listing: &Listing) -> Result<Self> {
        let paths = &listing.paths;
        let mut all = Vec::new();
        for name in if listing.is_dataset { partition_names(paths, request.union)? } else { Vec::new() } {
            let spelled: StringArray = paths.iter().map(|path| value_of(&name, path)).collect();
            let spec = request.fields.iter().find(|spec| spec.name() == Some(&name));
            let read = |all_text| {
                read_values(&name, spec, all_text, &spelled)
                    .map_err(|error| Error::bad_file(&request.path, format!("among the names of its folders, {error}")))
            };
            let is_undeclared = spec.is_none_or(|spec| spec.declared.is_none());
            let (field, values) = match read(request.text.all_text)? {
                (_, values) if is_undeclared && has_two_spellings(&values, &spelled) => read(true)?,
                typed => typed,
            };
            let is_guess = is_undeclared && *field.data_type() == DataType::Int64;
            all.push(PathField { field, values, spelled: is_guess.then_some(spelled) });
        }
        if let Some(name) = &request.source {
            let values = Arc::new(StringArray::from_iter_values(paths.iter().map(|path| path.to_string_lossy())));
            all.push(PathField { field: nullable_field(name, DataType::Utf8), values, spelled: None });
        }
        Ok(Self { all, files: paths.len() })
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn find(&self, name: &str) -> Option<&PathField> {
        self.all.iter().find(|own| own.field.name() == name)
    }

    /// Those whose names are not taken by the `stored` fields.
    pub fn beside(&self, stored: &Schema) -> Self {
        let is_free = |own: &&PathField| stored.fields().find(own.field.name()).is_none();
        Self { all: self.all.iter().filter(is_free).cloned().collect(), files: self.files }
    }

    /// Reads whole numbers as text, to match another input's codes. True if that was done.
    pub fn read_as_text(&mut self, name: &str) -> bool {
        let Some(own) = self.all.iter_mut().find(|own| own.field.name() == name) else { return false };
        let as_text = FieldSpec::named(name).typed(FieldType::Text);
        let read = own.spelled.take().and_then(|spelled| read_values(name, Some(&as_text), true, &spelled).ok());
        read.map(|read| (own.field, own.values) = read).is_some()
    }

    /// The files that may hold a row which passes `filters`, and the filters that their rows must still be put to.
    pub fn prune(&self, filters: &[Expr]) -> Result<(BooleanBuffer, Vec<Expr>)> {
        let schema = schema_of(self.all.iter().map(|own| own.field.clone()));
        let files = new_batch(&schema, self.all.iter().map(|own| own.values.clone()).collect(), self.files)?;
        let mut kept = BooleanBuffer::new_set(self.files);
        let mut undecided = Vec::new();
        for filter in filters {
            match decide(filter, &files) {
                Some(passes) => kept &= &passes,
                None => undecided.push(filter.clone()),
            }
        }
        // A filter that also reads the rows can still rule files out, as `day==1 && n>5 || day==2` does.
        let bounds = |name: &str| self.find(name).map(PathField::bounds).transpose();
        Ok((&kept & &may_match(&undecided, self.files, &bounds)?, undecided))
    }
}

impl PathField {
    fn bounds(&self) -> Result<Bounds> {
        let may_have_values = is_not_null(&self.values)?.into_parts().0;
        Ok(Bounds {
            min: self.values.clone(),
            max: self.values.clone(),
            subtype: Default::default(),
            may_have_nulls: !&may_have_values,
            may_have_values,
        })
    }
}

/// Whether two folders, such as `1.1` and `1.10`, come to one of the `values`.
fn has_two_spellings(values: &ArrayRef, spelled: &StringArray) -> bool {
    let mut spellings = BTreeMap::new();
    (0..values.len()).filter(|&file| values.is_valid(file)).any(|file| {
        let own = spelled.value(file);
        *spellings.entry(Value::from_array(values, file).to_string()).or_insert(own) != own
    })
}

/// Which `files` pass a filter that reads nothing else. One that fails is left to the rows, which may never reach it.
fn decide(filter: &Expr, files: &RecordBatch) -> Option<BooleanBuffer> {
    let Needs::Only(read) = filter.needs() else { return None };
    let is_of_paths = read.keys().all(|name| files.column_by_name(name).is_some());
    is_of_paths.then(|| filter.bind(files.schema_ref()).ok()?.test(files).ok())?
}

/// The `name=value` folders of `path`, outermost first, with their values still escaped.
fn partitions(path: &Path) -> impl DoubleEndedIterator<Item = (Cow<'_, str>, &str)> {
    let folders = path.parent().into_iter().flatten().filter_map(|folder| folder.to_str()?.split_once('='));
    folders.filter(|(name, _)| !name.is_empty()).map(|(name, value)| (unescaped(name), value))
}

/// The names of the partitions in the order in which they come. Unless it is a `union`, all paths must have them all.
fn partition_names(paths: &[PathBuf], is_union: bool) -> Result<Vec<String>> {
    let mut names = Vec::new();
    let mut first_paths = BTreeMap::new();
    for path in paths {
        for (name, _) in partitions(path) {
            first_paths.entry(name).or_insert_with_key(|name| {
                names.push(name.to_string());
                path
            });
        }
    }
    for (name, first) in first_paths.iter().filter(|_| !is_union) {
        if let Some(other) = paths.iter().find(|path| partitions(path).all(|(own, _)| own != *name)) {
            return Err(differing_fields(first.display(), other.display(), name));
        }
    }
    Ok(names)
}

fn value_of<'a>(name: &str, path: &'a Path) -> Option<Cow<'a, str>> {
    let (_, value) = partitions(path).rfind(|(own, _)| own == name)?;
    (value != NULL_PARTITION).then(|| unescaped(value))
}

/// What is no escape of UTF-8 stays as it is.
fn unescaped(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8().unwrap_or(text.into())
}
