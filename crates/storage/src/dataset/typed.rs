//! Files in a dataset that bring their own types, as those of Parquet do.
//!
//! Mostly all have the same. So those of the first are taken as a guess, and each file is opened once, when its turn
//! comes. Only if one proves wider, or the rows could not be read again, are the files surveyed beforehand.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use cursorx_core::internal::{Plan, Properties, Stream, schema_of, union_fields};
use cursorx_core::{Error, ErrorKind, Result};
use cursorx_expr::{Needs, Provenance};

use super::{Contents, Opener};
use crate::DataFile;
use crate::fields::differing_fields;
use crate::listing::Listing;

#[derive(Clone)]
pub(super) struct TypedFiles {
    request: DataFile,
    listing: Arc<Listing>,
    /// The first file that could be opened.
    first: usize,
    /// The files that `fields` were taken from, ascending.
    surveyed: Vec<usize>,
    fields: SchemaRef,
    /// Whether files that were not surveyed are to be read.
    is_guess: bool,
    /// The fields in which the files' own guesses have been held to all their rows.
    inferred: Needs,
}

impl TypedFiles {
    /// Starts from the file at `first`.
    pub fn new(request: &DataFile, listing: &Arc<Listing>, first: usize) -> Result<Self> {
        if listing.has_pipes {
            return Err(Error::usage("only text is read from a pipe as part of a dataset, or with a source"));
        }
        Ok(Self {
            request: request.clone(),
            listing: listing.clone(),
            first,
            surveyed: vec![first],
            fields: open(request, &listing.paths[first])?.properties().fields.clone(),
            is_guess: listing.paths.len() > 1,
            inferred: Needs::none(),
        })
    }

    fn are_surveyed(&self, files: &[usize]) -> bool {
        files.iter().all(|file| self.surveyed.binary_search(file).is_ok())
    }

    /// Takes the fields anew from `files` and those surveyed so far.
    fn survey(&mut self, files: &[usize]) -> Result<()> {
        let mut surveyed = [&self.surveyed, files].concat();
        surveyed.sort_unstable();
        surveyed.dedup();
        self.listing.expect(surveyed.iter().copied());
        let this = self.clone();
        let examine = move |file: usize| {
            // What cannot be opened is an error once it is read, and a filter may yet rule it out.
            let Ok(plan) = open(&this.request, &this.listing.paths[file]) else { return Ok(None) };
            Ok(Some((file, inferred(plan, &this.inferred)?.properties().fields.clone())))
        };
        let mut fields: Option<SchemaRef> = None;
        let files = Stream::from_iter(&self.request.context, surveyed.clone().into_iter().map(Ok));
        files.map_items(examine).for_each(|examined| {
            if let Some((file, own)) = examined {
                fields = Some(fields.take().map_or(Ok(own.clone()), |known| self.widened(&known, &own, file))?);
            }
            Ok(())
        })?;
        self.fields = fields.unwrap_or_else(|| self.fields.clone());
        self.surveyed = surveyed;
        Ok(())
    }

    /// The fields that hold both the `known` ones and the `own` ones of `file`.
    fn widened(&self, known: &SchemaRef, own: &SchemaRef, file: usize) -> Result<SchemaRef> {
        if known == own {
            return Ok(known.clone());
        }
        let [first, other] = [self.first, file].map(|file| self.listing.paths[file].display().to_string());
        let (shared, missing) = split_by_presence(known, own);
        let (own_shared, new) = split_by_presence(own, known);
        if let Some(odd) = missing.iter().chain(&new).next().filter(|_| !self.request.union) {
            return Err(differing_fields(first, other, odd.name()));
        }
        let [shared, own_shared] = [shared, own_shared].map(|fields| Properties::unordered(schema_of(fields)));
        let common = union_fields(&[&shared, &own_shared], &[first, other]).map_err(|clash| {
            Error::bad_file(&self.listing.paths[file], format!("it does not go with the files before it: {clash}"))
        })?;
        let widen = |field: &FieldRef| common.fields().find(field.name()).map_or(field, |(_, wide)| wide).clone();
        Ok(schema_of(known.fields().iter().map(widen).chain(new)))
    }

    /// The plan of `file`, whose fields must fit those of the dataset.
    fn open_fitting(&self, file: usize) -> Result<Plan> {
        let path = &self.listing.paths[file];
        let plan = open(&self.request, path)?;
        if plan.properties().fields == self.fields {
            return Ok(plan);
        }
        let is_overruled = |own: &FieldRef| {
            let is_other = |(_, known): (usize, &FieldRef)| known.data_type() != own.data_type();
            Provenance::of(own).is_guess && self.fields.fields().find(own.name()).is_some_and(is_other)
        };
        let must_infer = plan.properties().fields.fields().iter().any(is_overruled);
        let plan = if must_infer { inferred(plan, &self.inferred)? } else { plan };
        let widened = self.widened(&self.fields, &plan.properties().fields, file)?;
        let is_new = |(at, field): &(usize, &FieldRef)| {
            self.fields.fields().get(*at).is_none_or(|known| as_guess(known) != as_guess(field))
        };
        match widened.fields().iter().enumerate().find(is_new) {
            Some((_, field)) => {
                let problem = "the type is not that of the dataset's other files".into();
                Err(ErrorKind::Inexact { path: path.clone(), field: field.name().clone(), problem }.into())
            }
            None => Ok(plan),
        }
    }
}

impl Contents for TypedFiles {
    fn fields(&self) -> Result<SchemaRef> {
        Ok(if self.is_guess { schema_of(self.fields.fields().iter().map(as_guess)) } else { self.fields.clone() })
    }

    fn cover(&mut self, files: &[usize], can_restart: bool) -> Result<()> {
        if !can_restart && !self.are_surveyed(files) {
            self.survey(files)?;
        }
        self.is_guess = !self.are_surveyed(files);
        Ok(())
    }

    fn infer(&mut self, files: &[usize], needs: &Needs) -> Result<bool> {
        let is_open = |field: &FieldRef| Provenance::of(field).is_guess && needs.contains(field.name());
        let before = self.inferred.clone();
        if self.fields.fields().iter().any(is_open) {
            self.inferred.merge(needs);
        }
        if self.are_surveyed(files) && self.inferred == before {
            return Ok(false);
        }
        self.survey(files)?;
        self.is_guess = false;
        Ok(true)
    }

    fn opener(&self) -> Opener {
        let this = self.clone();
        Arc::new(move |file| this.open_fitting(file))
    }
}

fn open(request: &DataFile, path: &Path) -> Result<Plan> {
    request.open_alone(path)?.into_plan()
}

fn inferred(plan: Plan, needs: &Needs) -> Result<Plan> {
    if !needs.is_none() && plan.infer(needs)? { plan.rebuilt() } else { Ok(plan) }
}

fn as_guess(field: &FieldRef) -> FieldRef {
    Arc::new(Provenance { is_guess: true, ..Provenance::of(field) }.mark(field.as_ref().clone()))
}

/// The `fields` that `other` has too, and those that it lacks.
fn split_by_presence(fields: &Schema, other: &Schema) -> (Vec<FieldRef>, Vec<FieldRef>) {
    fields.fields().iter().cloned().partition(|field| other.fields().find(field.name()).is_some())
}
