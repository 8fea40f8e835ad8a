//! Decoding the wanted rows of one data page.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::NullBuffer;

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
            Decoder::Text => {
                let start = || TextCursor::new(self.values.start, self.values.end, self.rows.len());
                Arc::new(self.texts.get_or_insert_with(start).read(&mut self.body, wanted, nulls, max_bytes)?)
            }
        }))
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
