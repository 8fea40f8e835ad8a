//! The headers of a column chunk's pages, which say where each page lies and what it holds.

use std::ops::Range;

use cursorx_core::internal::{InputFile, Reservation};
use parquet::file::metadata::ColumnChunkMetaData;

use super::buffers::PAGES;
use crate::parquet::fault::{Decoded, Fault};
use crate::parquet::thrift::{Field, Parser, Thrift, kind};

/// Enough for a header, unless it has long statistics.
const HEADER_BYTES: usize = 512;

/// How a page's values are written.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Encoding {
    Plain,
    /// As keys into the chunk's dictionary.
    Keys,
    /// Booleans, in runs like those of keys.
    Runs,
    /// In a way that we leave to the `parquet` crate.
    #[default]
    Other,
}

#[derive(Clone, Default)]
pub(super) struct Header {
    /// Where the page's body lies in the file.
    pub offset: u64,
    pub stored_len: usize,
    /// The body's length once it is decompressed.
    pub len: usize,
    pub crc: Option<u32>,
    pub encoding: Encoding,
    /// Its values, nulls included, counted from the start of the chunk. In a flat column these are its rows.
    pub rows: Range<usize>,
    /// In a page of version 2, the bytes of levels, which come first and are never compressed.
    pub levels_len: Option<usize>,
    /// Whether the page is stored as it is, whatever the chunk's codec.
    pub is_raw: bool,
    /// Whether its levels are said to be packed the deprecated way. Some writers say so of every column that has none.
    pub has_old_levels: bool,
}

/// The pages of a column chunk.
pub(super) struct Directory {
    pub dictionary: Option<Header>,
    pub pages: Vec<Header>,
    _reservation: Reservation,
}

enum PageType {
    Data,
    Dictionary,
    Other,
}

impl Directory {
    pub fn read(file: &InputFile, chunk: &ColumnChunkMetaData) -> Decoded<Self> {
        let Range { start, end } = stored_range(chunk);
        if end > file.size() {
            return Err(Fault::CutShort);
        }
        let mut parser = Parser::new(file, start..end, HEADER_BYTES);
        let mut reservation = file.context().reservation();
        let mut dictionary = None;
        let mut pages = Vec::<Header>::new();
        while parser.position() < end {
            let (page_type, mut header) = parser.next(parse)?;
            header.offset = parser.position();
            parser.skip(header.stored_len)?;
            match page_type {
                PageType::Dictionary if dictionary.is_none() && pages.is_empty() => dictionary = Some(header),
                PageType::Dictionary => return Err(Fault::Damaged("a dictionary is out of place")),
                PageType::Data if !header.rows.is_empty() => {
                    let first = pages.last().map_or(0, |page| page.rows.end);
                    header.rows = first..first + header.rows.end;
                    if pages.len() == pages.capacity() {
                        let more = pages.len().max(1);
                        reservation.grow(more * size_of::<Header>(), PAGES)?;
                        pages.reserve_exact(more);
                    }
                    pages.push(header);
                }
                PageType::Data | PageType::Other => {}
            }
        }
        Ok(Self { dictionary, pages, _reservation: reservation })
    }

    pub fn values(&self) -> usize {
        self.pages.last().map_or(0, |page| page.rows.end)
    }
}

/// Where the pages of `chunk` lie.
pub(super) fn stored_range(chunk: &ColumnChunkMetaData) -> Range<u64> {
    // Some writers say 0 for a dictionary that is not there, or leave out the offset of one that is.
    let offsets = [chunk.dictionary_page_offset().unwrap_or(0), chunk.data_page_offset()];
    let start = offsets.into_iter().filter(|&offset| offset > 0).min().unwrap_or(0) as u64;
    start..start.saturating_add(chunk.compressed_size() as u64)
}

// The numbers below are those of `parquet.thrift`.

fn parse(thrift: &mut Thrift<'_>) -> Decoded<(PageType, Header)> {
    let mut header = Header::default();
    let mut page_type = PageType::Other;
    thrift.fields(|thrift, field| {
        match (field.id, field.kind) {
            (2, kind::I32) => header.len = thrift.size::<u32>()? as usize,
            (3, kind::I32) => header.stored_len = thrift.size::<u32>()? as usize,
            (4, kind::I32) => header.crc = Some(thrift.integer()? as u32),
            (5 | 7 | 8, kind::STRUCT) => {
                page_type = if field.id == 7 { PageType::Dictionary } else { PageType::Data };
                thrift.fields(|thrift, inner| parse_detail(thrift, field.id, inner, &mut header))?;
            }
            _ => _ = thrift.skip(field.kind)?,
        }
        Ok(())
    })?;
    if header.levels_len.is_some_and(|levels| levels > header.len.min(header.stored_len)) {
        return Err(Fault::Damaged("a page's levels are longer than the page"));
    }
    Ok((page_type, header))
}

/// A `field` of the struct that describes a page of version 1 (`parent` 5), a dictionary (7) or a page of version 2 (8).
fn parse_detail(thrift: &mut Thrift<'_>, parent: i16, field: Field, header: &mut Header) -> Decoded<()> {
    const PLAIN: i64 = 0;
    const PLAIN_DICTIONARY: i64 = 2;
    const RLE: i64 = 3;
    const RLE_DICTIONARY: i64 = 8;
    match (parent, field.id, field.kind) {
        (_, 1, kind::I32) => header.rows = 0..thrift.size::<u32>()? as usize,
        (5 | 7, 2, kind::I32) | (8, 4, kind::I32) => {
            header.encoding = match thrift.integer()? {
                PLAIN => Encoding::Plain,
                PLAIN_DICTIONARY if parent == 7 => Encoding::Plain,
                PLAIN_DICTIONARY | RLE_DICTIONARY => Encoding::Keys,
                RLE => Encoding::Runs,
                _ => Encoding::Other,
            }
        }
        (5, 3, kind::I32) => header.has_old_levels = thrift.integer()? != RLE,
        (8, 5 | 6, kind::I32) => *header.levels_len.get_or_insert(0) += thrift.size::<u32>()? as usize,
        (8, 7, kind::FALSE) => header.is_raw = true,
        _ => _ = thrift.skip(field.kind)?,
    }
    Ok(())
}
