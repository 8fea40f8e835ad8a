//! Decoding the wanted rows of one data page.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::util::bit_util::get_bit;
use cursorx_core::internal::gather;
use cursorx_expr::bitmap_of;

use super::body::Body;
use super::chunk::Chunk;
use super::column::Decoder;
use super::header::{Encoding, Header};
use super::hybrid::Runs;
use super::levels::{Validity, spread};
use super::selection::Selection;
use super::text::TextCursor;
use super::values::{Keys, Values};
use crate::parquet::fault::Decoded;

/// A page that is being read, from front to back.
pub(super) struct Page {
    /// Among those of the row group.
    pub rows: Range<usize>,
    body: Body,
    validity: Option<Validity>,
    /// The bytes after the levels.
    values: Range<usize>,
    encoding: Encoding,
    /// Each is set by the first read that needs it.
    keys: Option<Runs>,
    texts: Option<TextCursor>,
}

impl Page {
    /// Decodes the levels, which only a column that `is_optional` has.
    pub fn open(header: &Header, mut body: Body, is_optional: bool, chunk: &Chunk) -> Decoded<Self> {
        let levels = match header.levels_len {
            Some(len) => 0..len,
            None if is_optional => {
                let len = body.at(0, size_of::<u32>())?.bytes().first_chunk().map_or(0, |&len| u32::from_le_bytes(len));
                size_of::<u32>()..size_of::<u32>() + len as usize
            }
            None => 0..0,
        };
        let validity = match is_optional {
            true => {
                let levels = body.at(levels.start, levels.len())?.first(levels.len());
                Validity::decode(levels, header.rows.len(), chunk.context())?
            }
            false => None,
        };
        Ok(Self {
            rows: header.rows.clone(),
            body,
            validity,
            values: levels.end..header.len,
            encoding: header.encoding,
            keys: None,
            texts: None,
        })
    }

    /// The values in `rows`. Of text, it may give only the first ones, once they take `max_bytes`.
    pub fn read(&mut self, rows: &Selection, decoder: &Decoder, chunk: &Chunk, max_bytes: usize) -> Decoded<Values> {
        let rows = rows.relative_to(self.rows.start);
        let nulls = self.validity.as_ref().map(|validity| validity.nulls(&rows));
        let wanted = self.validity.as_ref().zip(nulls.as_ref()).map(|(validity, nulls)| validity.values(&rows, nulls));
        let wanted = wanted.as_ref().unwrap_or(&rows);
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        Ok(Values::Array(match decoder {
            Decoder::Nulls(blank) => blank.with_nulls(rows.len(), nulls)?,
            _ if self.encoding == Encoding::Keys => return self.read_keys(wanted, nulls, decoder, chunk),
            Decoder::Fixed(fixed) => fixed.read(&mut self.body, self.values.start, wanted, nulls)?,
            Decoder::Bool => Arc::new(self.read_booleans(wanted, nulls)?),
            Decoder::Text => {
                let start = || TextCursor::new(self.values.start, self.values.end, self.rows.len());
                Arc::new(self.texts.get_or_insert_with(start).read(&mut self.body, wanted, nulls, max_bytes)?)
            }
        }))
    }

    fn read_booleans(&mut self, wanted: &Selection, nulls: Option<NullBuffer>) -> Decoded<BooleanArray> {
        let values = match wanted {
            _ if wanted.is_empty() => Vec::new(),
            _ if self.encoding == Encoding::Runs => {
                let runs = self.keys.get_or_insert(Runs::new(1)?);
                // The runs follow their length.
                let start = self.values.start + size_of::<u32>();
                runs.read(self.body.at(start, self.values.end.saturating_sub(start))?, wanted)?
            }
            _ => {
                let bits = self.body.at(self.values.start, wanted.span().end.div_ceil(8))?.bytes();
                let bit = |place: u32| u32::from(get_bit(bits, place as usize));
                match wanted {
                    Selection::Range(range) if nulls.is_none() => {
                        return Ok(BooleanBuffer::from_bits(bits, range.start, range.len()).into());
                    }
                    Selection::Range(range) => (range.start as u32..range.end as u32).map(bit).collect(),
                    Selection::Sparse(places) => gather(places, bit),
                }
            }
        };
        Ok(BooleanArray::new(bitmap_of(&spread(values, nulls.as_ref()), |value| value != 0), nulls))
    }

    fn read_keys(
        &mut self,
        wanted: &Selection,
        nulls: Option<NullBuffer>,
        decoder: &Decoder,
        chunk: &Chunk,
    ) -> Decoded<Values> {
        let dictionary = chunk.dictionary(decoder)?;
        let mut keys = Vec::new();
        // A page of nulls alone need not even give the width of its keys.
        if !wanted.is_empty() {
            let runs = match &mut self.keys {
                Some(runs) => runs,
                unset => unset.insert(Runs::new(self.body.at(self.values.start, 1)?.bytes()[0])?),
            };
            keys = runs.read(self.body.at(self.values.start + 1, self.values.len() - 1)?, wanted)?;
            dictionary.check(&keys)?;
        }
        Ok(Values::Keys(Keys { keys: spread(keys, nulls.as_ref()).into(), nulls, dictionary }))
    }
}
