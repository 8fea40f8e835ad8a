//! A dataset as the start of a plan.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, SchemaRef};
use cursorx_core::internal::{Properties, Pushdown, Scan, Share, Stream, field_index, needs_of, schema_of};
use cursorx_core::{Context, Error, ErrorKind, Expr, Result};
use cursorx_expr::Needs;

use super::fill::Fill;
use super::paths::PathFields;
use super::text::TextFiles;
use super::typed::TypedFiles;
use super::{Contents, Opener};
use crate::fields::keeps_rest;
use crate::listing::Listing;
use crate::url::is_url;
use crate::{DataFile, FieldSpec};

/// So many files of a store are open at once, if each can have so much of the budget.
const REMOTE_FILES: usize = 16;
const REMOTE_FILE_BYTES: usize = 4 << 20;

pub(super) struct DatasetScan {
    request: DataFile,
    listing: Arc<Listing>,
    paths: PathFields,
    contents: Box<dyn Contents>,
    /// The files of its segment.
    picked: Range<usize>,
    /// The files that its types must hold for: all, until it hears of its filters.
    focus: Vec<usize>,
}

impl DatasetScan {
    pub fn new(request: &DataFile, listing: Listing, paths: PathFields) -> Result<Self> {
        let count = listing.paths.len();
        let listing = Arc::new(listing);
        // The segments of a dataset are runs of whole files, so that the parts still follow one another.
        let segment = request.segment.filter(|_| count > 1);
        let picked = segment.map_or(0..count as u64, |segment| segment.of(count as u64));
        let is_optional =
            |spec: &FieldSpec| request.union || spec.name().is_some_and(|name| paths.find(name).is_some());
        let fields = request.fields.iter().map(|spec| spec.clone().optional(is_optional(spec))).collect();
        let of_files = DataFile { fields, segment: request.segment.filter(|_| count == 1), ..request.clone() };
        let mut this = Self {
            request: request.clone(),
            contents: first_contents(&of_files, &listing)?,
            listing,
            paths,
            picked: picked.start as usize..picked.end as usize,
            focus: (0..count).collect(),
        };
        if segment.is_some() {
            // Every segment has the types of the whole.
            this.contents.infer(&this.focus, &Needs::All)?;
        } else if request.union {
            this.contents.cover(&this.focus, false)?;
        }
        Ok(this)
    }

    /// The files that may hold a row which passes `filters`, and the filters that their rows must still be put to.
    fn prune(&self, filters: &[Expr]) -> Result<(Vec<usize>, Vec<Expr>)> {
        let (kept, undecided) = self.paths.beside(&*self.contents.fields()?).prune(filters)?;
        Ok((kept.set_indices().filter(|file| self.picked.contains(file)).collect(), undecided))
    }
}

/// What the first file shows. One that is damaged is passed over for now, since a filter may rule it out.
fn first_contents(request: &DataFile, listing: &Arc<Listing>) -> Result<Box<dyn Contents>> {
    let open = |first: usize| -> Result<Box<dyn Contents>> {
        Ok(match request.are_text(&listing.paths, first)? {
            true => Box::new(TextFiles::new(request, listing, first)?),
            false => Box::new(TypedFiles::new(request, listing, first)?),
        })
    };
    let is_damage = |error: &Error| matches!(error.kind(), ErrorKind::BadFile { .. } | ErrorKind::BadLine { .. });
    open(0).or_else(|error| {
        let others = (1..listing.paths.len()).filter(|_| is_damage(&error)).map(open);
        others
            .take_while(|opened| opened.as_ref().map_or_else(is_damage, |_| true))
            .flatten()
            .next()
            .ok_or(error.clone())
    })
}

impl Scan for DatasetScan {
    fn name(&self) -> String {
        self.request.path.display().to_string()
    }

    fn describe(&self) -> String {
        format!("{} ({} files)", self.name(), self.picked.len())
    }

    fn properties(&self) -> Result<Properties> {
        let stored = self.contents.fields()?;
        let added = self.paths.beside(&stored).all.into_iter().map(|added| added.field);
        let all = schema_of(stored.fields().iter().cloned().chain(added));
        if let Some(source) = &self.request.source {
            let namesakes = self.paths.all.iter().map(|added| &added.field).chain(stored.fields());
            if namesakes.filter(|field| field.name() == source).count() > 1 {
                return Err(Error::usage(format!("{} has a field {source}: give source another name", self.name())));
            }
        }
        // The files have picked their own fields already, and give them in the order of the list.
        let specs = &self.request.fields;
        let is_named = |field: &&FieldRef| specs.iter().any(|spec| spec.name() == Some(field.name()));
        let mut by_position = stored.fields().iter().filter(|field| !is_named(field));
        let mut picked = Vec::new();
        for spec in specs {
            picked.extend(match spec.name() {
                Some(name) => Some(&all.fields()[field_index(&all, name)?]),
                None => by_position.next(),
            });
        }
        if keeps_rest(specs) {
            return Ok(Properties::unordered(all));
        }
        let source = self.request.source.iter().flat_map(|name| all.fields().find(name)).map(|(_, field)| field);
        picked.extend(source.filter(|field| !is_named(field)));
        Ok(Properties::unordered(schema_of(picked.into_iter().cloned())))
    }

    fn open(&self, wanted: &Pushdown) -> Result<Stream> {
        let (files, filters) = self.prune(&wanted.filters)?;
        self.listing.expect(files.iter().copied());
        let fields = self.properties()?.fields;
        let mut needs = needs_of(&filters, &fields);
        needs.merge(&wanted.needs);
        wanted.runtime_filters.iter().for_each(|filter| needs.add(filter.field(), Needs::All));
        let reader = Arc::new(FileReader {
            context: self.request.context.clone(),
            open: self.contents.opener(),
            read: fields.fields().iter().filter(|field| needs.contains(field.name())).cloned().collect(),
            fields,
            deciding: self.paths.beside(&*self.contents.fields()?),
            paths: Arc::new(self.paths.clone()),
            wanted: Pushdown { filters, ..wanted.clone() },
        });
        let context = self.request.context.clone();
        let at_once = 2 * context.threads();
        if is_url(&self.request.path) && wanted.limit.is_none() {
            // Opening a file sets the store to fetching its columns, so several are opened before their turn.
            let ahead = (context.share(Share::Reading) / REMOTE_FILE_BYTES).min(REMOTE_FILES);
            let failed = move |error| Stream::from_iter(&context, [Err(error)]);
            let streams = files.into_iter().map(move |file| reader.stream(file).unwrap_or_else(&failed));
            return Ok(Stream::chain_lazily(&self.request.context, streams, at_once.max(ahead)));
        }
        let streams = files.into_iter().map(move |file| {
            let reader = reader.clone();
            Stream::deferred(&context, move || reader.stream(file))
        });
        Ok(Stream::chain_lazily(&self.request.context, streams, at_once))
    }

    fn applies_filters(&self) -> bool {
        true
    }

    fn is_restartable(&self) -> bool {
        self.contents.is_restartable()
    }

    fn infer(&mut self, needs: &Needs) -> Result<bool> {
        self.contents.infer(&self.focus, needs)
    }

    fn is_dataset(&self) -> bool {
        true
    }

    fn focus(&mut self, filters: &[Expr], can_restart: bool) -> Result<bool> {
        let before = self.contents.fields()?;
        self.focus = self.prune(filters)?.0;
        self.contents.cover(&self.focus, can_restart)?;
        Ok(self.contents.fields()? != before)
    }

    fn read_as_text(&mut self, field: &str) -> bool {
        self.contents.read_as_text(field) | self.paths.read_as_text(field)
    }
}

/// What the files of one scan share.
struct FileReader {
    context: Context,
    open: Opener,
    /// The dataset's fields, and those among them that are read.
    fields: SchemaRef,
    read: Vec<FieldRef>,
    /// What the paths give, and of that what no file overrides.
    paths: Arc<PathFields>,
    deciding: PathFields,
    wanted: Pushdown,
}

impl FileReader {
    fn stream(&self, file: usize) -> Result<Stream> {
        if self.is_ruled_out(file)? {
            return Ok(Stream::from_iter(&self.context, None));
        }
        let plan = (self.open)(file)?;
        let own = plan.properties().fields.fields();
        let is_as_wanted =
            |field: &FieldRef| own.find(field.name()).is_some_and(|(_, own)| own.data_type() == field.data_type());
        let plan = match self.read.iter().all(is_as_wanted) {
            true => plan,
            false => plan.then(Fill { fields: self.fields.clone(), paths: self.paths.clone(), file })?,
        };
        plan.stream(self.wanted.clone())
    }

    /// Whether a join or a top-n has come to want none of the rows that the path of `file` stands for.
    fn is_ruled_out(&self, file: usize) -> Result<bool> {
        for filter in &self.wanted.runtime_filters {
            if let Some((given, condition)) = self.deciding.find(filter.field()).zip(filter.condition())
                && !condition.test(&given.values.slice(file, 1))?.value(0)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
