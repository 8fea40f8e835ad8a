//! A btx or ctx as it was committed when it was opened.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::compute::take;
use arrow::datatypes::DataType;
use arrow::ipc::MetadataVersion;
use cursorx_core::engine::{Purpose, Reservation};
use cursorx_core::internal::{InputFile, Properties, nullable_field};
use cursorx_core::{Error, Result};
use cursorx_expr::original::Subtype;
use parking_lot::Mutex;

use super::bounds::bounds_type;
use super::buffers;
use super::encoding::{Encoding, decode_buffers, look_up};
use super::head::{Extent, Head};
use super::index::{Manifest, Piece, Problem};
use crate::blocks::{BlockSize, Blocks, Bounds, Column, FieldReader, Values, text_dictionary};

/// Clones share the manifest.
#[derive(Clone)]
pub(crate) struct StoredFile {
    file: InputFile,
    encoding: Encoding,
    pub length: u64,
    pub manifest: Arc<Manifest>,
}

impl StoredFile {
    /// Reads the head and the manifest of a btx or ctx.
    pub fn open(file: InputFile, encoding: Encoding) -> Result<Self> {
        let Head { length, manifest } = Head::read(&file)?;
        // An append may have been committed since the file was opened.
        let size = file.current_size()?;
        if size < length {
            return Err(Error::bad_file(
                file.path(),
                format!("it is cut short: {size} of its {length} bytes are left"),
            ));
        }
        let manifest = Manifest::parse(&read(&file, length, manifest)?).map_err(|problem| damaged(&file, problem))?;
        Ok(Self { file, encoding, length, manifest: Arc::new(manifest) })
    }

    /// The bytes of `extent`, verified.
    pub fn read(&self, extent: Extent) -> Result<Buffer> {
        read(&self.file, self.length, extent)
    }

    pub fn pieces(&self, column: usize) -> Result<Vec<Piece>> {
        let bytes = self.read(self.manifest.columns[column].pieces)?;
        if bytes.len() != self.blocks() * Piece::BYTES {
            return Err(damaged(&self.file, "its index misses blocks"));
        }
        bytes.chunks(Piece::BYTES).map(|bytes| self.parse_piece(bytes)).collect()
    }

    /// One piece of an index that has been verified as a whole.
    fn piece(&self, column: usize, block: usize) -> Result<Piece> {
        let mut bytes = [0; Piece::BYTES];
        self.file.read_at(&mut bytes, self.manifest.columns[column].pieces.offset + (block * Piece::BYTES) as u64)?;
        self.parse_piece(&bytes)
    }

    fn parse_piece(&self, bytes: &[u8]) -> Result<Piece> {
        let piece = Piece::parse(bytes).map_err(|problem| damaged(&self.file, problem))?;
        // Their lengths are added up and shifted before any of them is read.
        check_within(&self.file, self.length, piece.values)?;
        check_within(&self.file, self.length, piece.dictionary)?;
        Ok(piece)
    }

    /// Room for so many bytes of each block's entries in the index.
    fn reserve_index(&self, bytes: usize) -> Result<Reservation> {
        self.file.context().reserve(self.blocks().saturating_mul(bytes), Purpose::needed("the index of the file"))
    }

    /// Each block's lower and upper bound in turn.
    pub fn bound_pairs(&self, column: usize) -> Result<ArrayRef> {
        let (bytes, field) = (self.read(self.manifest.columns[column].bounds)?, self.properties().fields.field(column));
        self.checked(buffers::get(&bytes, bounds_type(field.data_type())).map_err(Into::into), 2 * self.blocks())
    }

    pub fn blocks(&self) -> usize {
        self.manifest.block_rows.len as usize / size_of::<u32>()
    }

    fn checked(&self, array: Result<ArrayRef, Problem>, rows: usize) -> Result<ArrayRef> {
        match array {
            Ok(array) if array.len() == rows => Ok(array),
            Ok(_) => Err(damaged(&self.file, "a column has the wrong number of rows")),
            Err(problem) => Err(damaged(&self.file, problem)),
        }
    }
}

fn check_within(file: &InputFile, length: u64, extent: Extent) -> Result<()> {
    if extent.range().end > length { Err(damaged(file, "its index points past its end")) } else { Ok(()) }
}

fn read(file: &InputFile, length: u64, extent: Extent) -> Result<Buffer> {
    check_within(file, length, extent)?;
    let bytes = file.read_ranges(&[extent.range()])?.swap_remove(0);
    extent.verify(Buffer::from_vec(bytes), file.path())
}

fn damaged(file: &InputFile, problem: impl std::fmt::Display) -> Error {
    Error::bad_file(file.path(), format!("it is damaged: {problem}"))
}

impl Blocks for StoredFile {
    fn file(&self) -> &InputFile {
        &self.file
    }

    fn properties(&self) -> &Properties {
        &self.manifest.properties
    }

    fn block_rows(&self) -> Result<Vec<usize>> {
        let bytes = self.read(self.manifest.block_rows)?;
        let rows: Vec<_> = bytes.as_chunks().0.iter().map(|rows| u32::from_le_bytes(*rows) as usize).collect();
        let is_sane = rows.iter().all(|&rows| rows <= BlockSize::BATCH.rows);
        if is_sane { Ok(rows) } else { Err(damaged(&self.file, "a block has too many rows")) }
    }

    fn is_dictionary(&self, column: usize) -> bool {
        self.manifest.columns[column].is_dictionary
    }

    fn bounds(&self, column: usize) -> Result<Option<Bounds>> {
        let _read = self.reserve_index(4 * Piece::BYTES)?;
        let (pairs, pieces, rows) = (self.bound_pairs(column)?, self.pieces(column)?, self.block_rows()?);
        let side =
            |first: u32| take(&pairs, &UInt32Array::from_iter_values((first..pairs.len() as u32).step_by(2)), None);
        Ok(Some(Bounds {
            min: side(0)?,
            max: side(1)?,
            subtype: Subtype::of(self.properties().fields.field(column)),
            may_have_nulls: BooleanBuffer::collect_bool(rows.len(), |block| pieces[block].nulls > 0),
            may_have_values: BooleanBuffer::collect_bool(rows.len(), |block| {
                (pieces[block].nulls as usize) < rows[block]
            }),
        }))
    }

    fn column(&self, column: usize) -> Result<Box<dyn Column>> {
        let logical = self.properties().fields.field(column).data_type().clone();
        let _read = self.reserve_index(2 * Piece::BYTES)?;
        let size = |piece: &Piece| (piece.values.len.try_into().unwrap_or(u32::MAX), piece.decoded_bytes);
        Ok(Box::new(StoredColumn {
            stored: self.clone(),
            column,
            _sizes_held: self.reserve_index(size_of::<(u32, u32)>())?,
            sizes: self.pieces(column)?.iter().map(size).collect(),
            given: if self.is_dictionary(column) { text_dictionary() } else { logical.clone() },
            logical,
            dictionary: Mutex::default(),
        }))
    }
}

struct StoredColumn {
    stored: StoredFile,
    column: usize,
    /// Each piece's stored and decoded bytes. The rest of the index stays in the file, since it grows with the data.
    sizes: Vec<(u32, u32)>,
    _sizes_held: Reservation,
    logical: DataType,
    /// The type of the arrays that it gives.
    given: DataType,
    /// The furthest dictionary read so far, and where it lies.
    dictionary: Mutex<Option<(u64, ArrayRef)>>,
}

impl StoredColumn {
    fn dictionary(&self, piece: &Piece) -> Result<ArrayRef> {
        let mut latest = self.dictionary.lock();
        if let Some((_, values)) = latest.as_ref().filter(|(offset, _)| *offset == piece.dictionary.offset) {
            return Ok(values.clone());
        }
        let bytes = self.stored.read(piece.dictionary)?;
        let values = match self.stored.encoding {
            Encoding::ArrowBuffers => buffers::get(&bytes, &self.logical).map_err(Into::into),
            Encoding::Pages { decode_dictionary, .. } => decode_dictionary(bytes, piece, &self.logical),
        };
        let values = self.stored.checked(values, piece.dictionary_values as usize)?;
        if latest.as_ref().is_none_or(|(offset, _)| *offset < piece.dictionary.offset) {
            *latest = Some((piece.dictionary.offset, values.clone()));
        }
        Ok(values)
    }

    /// A piece of a btx, whose `bytes` have been verified and are read again as its rows are wanted.
    fn left_in_file(&self, bytes: &Buffer, piece: &Piece, dictionary: Option<ArrayRef>) -> Result<Values> {
        let file = self.stored.file.clone();
        let data_type = if dictionary.is_some() { DataType::Int32 } else { self.given.clone() };
        let array =
            buffers::place(bytes, piece.values.range().end, &data_type).map_err(|problem| damaged(&file, problem))?;
        let field = nullable_field("", data_type);
        let reader = FieldReader { file, field, dictionaries: Default::default(), version: MetadataVersion::V5 };
        Ok(Values::OnDemand(Box::new(move |rows| {
            let values = reader.read_rows(&array, rows)?;
            look_up(values, dictionary.clone()).map_err(|problem| damaged(&reader.file, problem))
        })))
    }
}

impl Column for StoredColumn {
    fn stored_ranges(&self, block: usize) -> Option<[std::ops::Range<u64>; 2]> {
        let piece = self.stored.piece(self.column, block).ok()?;
        Some([piece.dictionary.range(), piece.values.range()])
    }

    fn stored_bytes(&self, block: usize) -> u64 {
        self.sizes[block].0.into()
    }

    fn decoded_bytes(&self, block: usize) -> usize {
        self.sizes[block].1 as usize
    }

    fn read(&self, block: usize, rows: usize, has_room: bool) -> Result<Values> {
        let piece = &self.stored.piece(self.column, block)?;
        // A piece is verified whole even where its block is not held, so others make way for it meanwhile.
        let mut passing = self.stored.file.context().reservation();
        passing.try_resize(if has_room { 0 } else { piece.values.len as usize })?;
        let bytes = self.stored.read(piece.values)?;
        let dictionary = piece.has_dictionary().then(|| self.dictionary(piece)).transpose()?;
        let array = match self.stored.encoding {
            Encoding::ArrowBuffers if !has_room => return self.left_in_file(&bytes, piece, dictionary),
            Encoding::ArrowBuffers => decode_buffers(&bytes, dictionary, &self.given),
            Encoding::Pages { decode_page, .. } => decode_page(bytes, piece, rows, dictionary, &self.given),
        };
        Ok(Values::Whole(self.stored.checked(array, rows)?))
    }
}

#[cfg(test)]
mod tests {
    use cursorx_core::{Context, Table};

    use super::*;
    use crate::Export;

    #[test]
    fn a_piece_that_ends_past_the_file_is_damage_even_under_a_right_checksum() -> Result<()> {
        let (job, path) = (Context::builder().build()?, tempfile::NamedTempFile::with_suffix(".btx").unwrap());
        Table::from_rows(&job, ["n"], [[1]])?.export(&path)?;
        let mut stored = StoredFile::open(InputFile::open(&job, path.path())?, Encoding::ArrowBuffers)?;
        let (mut piece, mut forged) = (stored.pieces(0)?[0], Vec::new());
        piece.values.len = u64::MAX;
        piece.put(&mut forged);

        let pieces = &mut Arc::get_mut(&mut stored.manifest).unwrap().columns[0].pieces;
        *pieces = Extent::of(pieces.offset, &forged);
        let mut bytes = std::fs::read(&path).unwrap();
        bytes[pieces.offset as usize..][..forged.len()].copy_from_slice(&forged);
        std::fs::write(&path, bytes).unwrap();

        assert!(stored.pieces(0).is_err_and(|error| error.to_string().contains("points past its end")));
        Ok(())
    }
}
