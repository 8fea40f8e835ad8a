//! A field that a scan reads, and its reader within one split.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, make_array, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::compute::nullif;
use arrow::datatypes::{DataType, FieldRef};
use cursorx_core::Result;
use cursorx_core::internal::column_bytes;
use parquet::basic::Type;
use parquet::schema::types::SchemaDescriptor;

use super::MAX_ROWS;
use super::chunk::Chunk;
use super::fallback::Fallback;
use super::fixed::Fixed;
use super::group::Split;
use super::header::Encoding;
use super::page::Page;
use super::selection::Selection;
use super::values::Values;
use crate::parquet::fault::Decoded;
use crate::parquet::schema::Root;

pub(super) struct Column {
    /// As the scan gives it.
    pub field: FieldRef,
    /// As the `parquet` crate would.
    pub stored: FieldRef,
    /// Its type with records for intervals, if it has any.
    pub with_intervals: Option<DataType>,
    /// Among the leaf columns that are read.
    pub leaves: Range<usize>,
    /// `None` if its type is left to the `parquet` crate.
    pub decoder: Option<Decoder>,
    pub is_flat: bool,
    pub is_optional: bool,
    pub is_output: bool,
}

/// What the pages of a flat column are decoded to.
pub(super) enum Decoder {
    Fixed(Fixed),
    Text,
    Bool,
    /// Only which rows are null.
    Nulls(Blank),
}

/// An array of zeros or empty texts, which stands in for values that nobody looks at.
pub(super) struct Blank(ArrayRef);

impl Column {
    /// Its values can be left out unless someone `needs_values`.
    pub fn new(
        field: FieldRef,
        root: &Root,
        schema: &SchemaDescriptor,
        leaves: Range<usize>,
        needs_values: bool,
    ) -> Result<Self> {
        let stored = root.decoded.clone();
        let leaf = schema.column(leaves.start);
        let is_flat = schema.get_column_root(leaves.start).is_primitive() && leaf.max_rep_level() == 0;
        let decoder = match stored.data_type() {
            _ if !is_flat => None,
            DataType::Utf8 if leaf.physical_type() == Type::BYTE_ARRAY => Some(Decoder::Text),
            DataType::Boolean if leaf.physical_type() == Type::BOOLEAN => Some(Decoder::Bool),
            other => Fixed::of(&leaf, other).map(Decoder::Fixed),
        };
        let decoder = match decoder {
            Some(_) if !needs_values => Some(Decoder::Nulls(Blank::new(field.data_type())?)),
            decoder => decoder,
        };
        let with_intervals = (root.given != root.decoded).then(|| root.given.data_type().clone());
        Ok(Self {
            field,
            stored,
            with_intervals,
            leaves,
            decoder,
            is_flat,
            is_optional: leaf.max_def_level() > 0,
            is_output: false,
        })
    }
}

impl Decoder {
    pub fn as_fixed(&self) -> Option<&Fixed> {
        if let Self::Fixed(fixed) = self { Some(fixed) } else { None }
    }
}

impl Blank {
    fn new(data_type: &DataType) -> Result<Self> {
        Ok(Self(make_array(new_null_array(data_type, MAX_ROWS).into_data().into_builder().nulls(None).build()?)))
    }

    pub fn with_nulls(&self, rows: usize, nulls: Option<NullBuffer>) -> Decoded<ArrayRef> {
        let blank = self.0.slice(0, rows);
        Ok(match nulls {
            Some(nulls) => nullif(&blank, &BooleanArray::new(!nulls.inner(), None))?,
            None => blank,
        })
    }
}

/// Reads a column's rows in a split, from front to back.
pub(super) enum ColumnReader {
    /// The pages that no wanted row lies in are never read.
    Pages {
        chunk: Arc<Chunk>,
        page: Option<Box<Page>>,
    },
    /// Only nulls are wanted, and the footer says that there are none.
    NoNulls,
    Fallback(Box<Fallback>),
}

impl ColumnReader {
    /// For the column at `place`, from the row `start` on.
    pub fn open(split: &Split, place: usize, start: usize) -> Decoded<Self> {
        let column = &split.scanner().columns[place];
        if matches!(column.decoder, Some(Decoder::Nulls(_))) && split.group.has_no_nulls(column) {
            return Ok(Self::NoNulls);
        }
        let chunk = split.group.chunk(column, column.leaves.start)?;
        Ok(match column.decoder.is_some() && chunk.is_decodable() {
            true => Self::Pages { chunk, page: None },
            false => Self::Fallback(Box::new(Fallback::open(&split.group, column, start..split.rows.end)?)),
        })
    }

    /// The values in the first of these `rows`, and in one at least. It stops early once they take `max_bytes`, and
    /// where a dictionary gives way to plain values.
    pub fn read(&mut self, split: &Split, place: usize, rows: &Selection, max_bytes: usize) -> Decoded<Values> {
        let column = &split.scanner().columns[place];
        let mut rest = rows.clone();
        let mut pieces = Vec::new();
        let mut bytes = 0;
        while !rest.is_empty() && bytes <= max_bytes {
            let piece = match (&mut *self, &column.decoder) {
                (Self::Pages { chunk, page }, Some(decoder)) => {
                    let row = rest.span().start;
                    if page.as_ref().is_some_and(|page| page.rows.end <= row) {
                        // Its buffer can serve the next page.
                        *page = None;
                    }
                    let page = match page {
                        Some(page) => page,
                        None => {
                            let pages = &chunk.directory.pages;
                            let index = pages.partition_point(|page| page.rows.end <= row);
                            let has_keys = pages[index].encoding == Encoding::Keys;
                            if pieces.last().is_some_and(|last: &Values| last.as_keys().is_some() != has_keys) {
                                break;
                            }
                            let body = chunk.body(index, &split.sole_rows(), decoder)?;
                            page.insert(Box::new(Page::open(&pages[index], body, column.is_optional, chunk)?))
                        }
                    };
                    page.read(&rest.slice(0..rest.count_before(page.rows.end)), decoder, chunk, max_bytes - bytes)?
                }
                (Self::Fallback(reader), _) => Values::Array(reader.read(&rest)?),
                (_, Some(Decoder::Nulls(blank))) => Values::Array(blank.with_nulls(rest.len(), None)?),
                _ => unreachable!("only a column with a decoder gets these readers"),
            };
            rest.take_front(piece.len());
            if let Values::Array(array) = &piece {
                bytes += column_bytes(array);
            }
            pieces.push(piece);
        }
        Values::concat(&pieces.iter().collect::<Vec<_>>())
    }
}
