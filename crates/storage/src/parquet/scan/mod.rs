//! Scanning any Parquet file.
//!
//! From the outside in: [`source`] deals splits of row [`group`]s out to workers. A split's [`reader`] drops what
//! [`pruning`] rules out, applies each [`filter`], and asks each [`column`](mod@column) only for the rows that are left.
//! A column finds the [`page`]s of those rows in its [`chunk`] and decodes them itself, unless its type, encoding or
//! codec is rare: then it has a [`fallback`] in the `parquet` crate, which is also what the tests compare all this with.

mod body;
mod buffers;
mod chunk;
mod column;
mod dictionary;
mod extremes;
mod fallback;
mod filter;
mod fixed;
mod gather;
mod group;
mod header;
mod hybrid;
mod levels;
mod page;
mod part;
mod pruning;
mod reader;
mod selection;
mod source;
mod text;
mod values;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arrow::array::ArrayRef;
use arrow::datatypes::{Schema, SchemaRef};
use cursorx_core::Result;
use cursorx_core::internal::{InputFile, Pushdown, Source, Stream, schema_of};
use cursorx_expr::{Expr, Needs, Provenance};
use parquet::file::metadata::FileMetaData;

use self::buffers::Pool;
use self::column::Column;
use self::filter::{Backoff, Filter};
use self::group::{Splits, split_rows};
use self::source::SplitSource;
use super::fault::Fault;
use super::footer::Footer;
use super::row_groups::RowGroups;
use super::schema::leaves_of_roots;
use crate::blocks::required_values;
use crate::foreign::convert;

/// The most rows that are decoded at a time.
const MAX_ROWS: usize = 1 << 14;

/// What the workers of one scan share.
struct Scanner {
    file: InputFile,
    footer: Arc<Footer>,
    /// Of a file that has only the columns which are read.
    metadata: Arc<FileMetaData>,
    /// In the file's order. Their places in this list name them.
    columns: Vec<Column>,
    places: HashMap<String, usize>,
    /// The columns that batches hold, and those that filters read.
    outputs: Vec<usize>,
    filtered: Vec<usize>,
    schema: SchemaRef,
    filters: Vec<Filter>,
    /// The user's filters, and the columns that they require to hold one of some constants.
    conditions: Vec<Expr>,
    constants: Vec<(usize, ArrayRef)>,
    page_index: Backoff,
    pool: Arc<Pool>,
    batch_bytes: usize,
    /// The most rows in a batch, and about how many a split has.
    max_rows: usize,
    split_rows: usize,
    /// Set once memory has run short. Nothing is then read ahead, nor kept for other splits.
    is_frugal: AtomicBool,
}

/// What is `wanted` of some `rows` of a file, whose picked `fields` are to have these types.
pub(super) fn scan(footer: &Arc<Footer>, fields: &Schema, rows: Range<u64>, wanted: &Pushdown) -> Result<Stream> {
    let reads: Vec<_> = wanted.filters.iter().map(Expr::needs).collect();
    let mut needs = wanted.needs.clone();
    reads.iter().for_each(|read| needs.merge(read));
    wanted.runtime_filters.iter().for_each(|filter| needs.add(filter.field(), Needs::All));
    let needed = fields.fields().iter().filter(|field| needs.contains(field.name()));
    let needed: HashMap<_, _> = needed.map(|field| (field.name(), field)).collect();
    let stored = &footer.roots;
    let roots: Vec<_> = (0..stored.len()).filter(|&root| needed.contains_key(stored[root].given.name())).collect();
    let groups = RowGroups::new(footer, &roots)?;

    let descriptor = groups.metadata.schema_descr();
    let mut columns = Vec::new();
    for (&root, leaves) in roots.iter().zip(leaves_of_roots(descriptor)) {
        let name = stored[root].given.name();
        let needs_values = !needs.get(name).is_some_and(Needs::is_none);
        let column = Column::new(needed[name].clone(), &stored[root], descriptor, leaves, needs_values)?;
        columns.push(Column { is_output: wanted.needs.contains(name), ..column });
    }
    let places: HashMap<_, _> =
        columns.iter().enumerate().map(|(place, column)| (column.field.name().clone(), place)).collect();
    let places_of = |needs: &Needs| match needs {
        Needs::All => fields.fields().iter().map(|field| places[field.name()]).collect(),
        Needs::Only(names) => names.keys().filter_map(|name| places.get(name).copied()).collect(),
    };
    let mut filters = Filter::exact(wanted.filters.iter().zip(reads.iter().map(places_of)), &columns);
    let runtime = wanted.runtime_filters.iter();
    filters.extend(runtime.filter_map(|filter| Some(Filter::runtime(filter.clone(), *places.get(filter.field())?))));
    let mut filtered: Vec<_> = filters.iter().flat_map(|filter| filter.columns.clone()).collect();
    filtered.sort_unstable();
    filtered.dedup();
    let constants = wanted.filters.iter().filter_map(required_values);
    let constants = constants.filter_map(|(name, values)| Some((*places.get(name)?, values))).collect();
    let schema = schema_of(fields.fields().iter().filter(|field| wanted.needs.contains(field.name())).cloned());

    let scanner = Arc::new(Scanner {
        file: footer.file.clone(),
        footer: footer.clone(),
        metadata: groups.metadata.clone(),
        outputs: schema.fields().iter().map(|field| places[field.name()]).collect(),
        columns,
        places,
        filtered,
        schema,
        filters,
        conditions: wanted.filters.clone(),
        constants,
        page_index: Backoff::default(),
        pool: Pool::new(footer.file.context()),
        batch_bytes: wanted.batch_bytes,
        max_rows: wanted.limit.map_or(MAX_ROWS, |limit| limit.clamp(1, MAX_ROWS as u64) as usize),
        split_rows: split_rows(wanted.batch_bytes),
        is_frugal: AtomicBool::new(false),
    });
    // A type that is a guess could prove wrong in any row.
    let are_certain = || scanner.columns.iter().all(|column| !Provenance::of(&column.field).is_guess);
    if wanted.only_extremes
        && rows == (0..footer.rows)
        && are_certain()
        && let Some(extremes) = scanner.extremes(RowGroups::new(footer, &roots)?)?
    {
        return Ok(extremes);
    }
    let is_small = footer.file.size() < wanted.batch_bytes as u64 && footer.rows <= MAX_ROWS as u64;
    let mut splits = Splits::new(scanner.clone(), groups, rows);
    if footer.file.is_remote() {
        splits.list_early()?;
    }
    let source = SplitSource::new(scanner, splits);
    Ok(Stream::new(footer.file.context(), move || source.pull()).small_if(is_small))
}

impl Scanner {
    /// Decoded `values` of a `column` under its field's type. Text keeps its form.
    fn convert(&self, column: &Column, values: &ArrayRef) -> Result<ArrayRef> {
        match cursorx_expr::types::is_text(values.data_type()) {
            true => Ok(values.clone()),
            false => convert(self.file.path(), values, &column.field),
        }
    }

    /// Names the column at `place` in a `fault`.
    fn name(&self, fault: Fault, place: usize) -> Fault {
        self.footer.blame(fault, &format!("field {}", self.columns[place].field.name())).into()
    }
}
