//! Decoding the pages of a ctx, which are those that [`super::pages`] writes.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, BooleanArray, Int32Array, NullArray, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::{concat, take};
use arrow::datatypes::{ArrowNativeType, DataType};
use bytes::{Buf, Bytes};
use cursorx_core::internal::{dictionary_array, native_values, primitive_array, text_array};
use cursorx_expr::types;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::bits;
use super::pages::{Physical, key_width};
use crate::stored::Encoding;
use crate::stored::MAX_DICTIONARY_VALUES;
use crate::stored::index::{Piece, Problem};

const CUT_SHORT: &str = "a page is cut short";

/// No Snappy stream grows by more.
const MAX_EXPANSION: usize = 32;

/// Each key as itself.
static KEYS: [i32; MAX_DICTIONARY_VALUES] = {
    let (mut keys, mut key) = ([0; MAX_DICTIONARY_VALUES], 0);
    while key < keys.len() {
        keys[key] = key as i32;
        key += 1;
    }
    keys
};

pub(crate) const CTX_PAGES: Encoding = Encoding::Pages { decode_dictionary, decode_page };

fn decode_dictionary(bytes: Buffer, piece: &Piece, data_type: &DataType) -> Result<ArrayRef, Problem> {
    let (physical, count) = (Physical::of(data_type), piece.dictionary_values as usize);
    let physical =
        physical.filter(|_| (1..=MAX_DICTIONARY_VALUES).contains(&count)).ok_or("a dictionary is malformed")?;
    plain(decompress(bytes, piece)?, physical, count, data_type)
}

/// The `rows` of one page as an array of `data_type`.
fn decode_page(
    bytes: Buffer,
    piece: &Piece,
    rows: usize,
    dictionary: Option<ArrayRef>,
    data_type: &DataType,
) -> Result<ArrayRef, Problem> {
    let Some(physical) = Physical::of(&types::logical(data_type)) else { return embedded_file(bytes, rows, data_type) };
    if *data_type == DataType::Null {
        return Ok(Arc::new(NullArray::new(rows)));
    }
    let page = decompress(bytes, piece)?;
    let levels_end = size_of::<u32>() + page.as_slice().try_get_u32_le()? as usize;
    let levels = page.get(..levels_end).ok_or(CUT_SHORT)?;
    let nulls = (piece.nulls > 0).then(|| last(levels, rows.div_ceil(8))).transpose()?;
    let nulls = nulls.map(|bits| NullBuffer::new(BooleanBuffer::new(bits.into(), 0, rows)));
    let (encoded, count) = (page.slice(levels_end), rows - nulls.as_ref().map_or(0, NullBuffer::null_count));
    let Some(dictionary) = dictionary else { return spread(plain(encoded, physical, count, data_type)?, nulls) };
    let width = key_width(dictionary.len());
    let packed = last(&encoded, bits::packed_len(count, width))?;
    let values = match physical {
        Physical::Bits32 => look_up::<i32>(packed, width, count, &dictionary)?,
        Physical::Bits64 => look_up::<i64>(packed, width, count, &dictionary)?,
        Physical::Decimal(_) => look_up::<i128>(packed, width, count, &dictionary)?,
        Physical::Bool | Physical::Text => {
            let keys = Int32Array::from(bits::unpack(packed, width, &KEYS)).slice(0, count);
            types::cast_exact(&(Arc::new(dictionary_array(keys, dictionary)?) as _), data_type)?
        }
    };
    spread(values, nulls)
}

fn last(bytes: &[u8], len: usize) -> Result<&[u8], Problem> {
    Ok(&bytes[bytes.len().checked_sub(len).ok_or(CUT_SHORT)?..])
}

fn decompress(bytes: Buffer, piece: &Piece) -> Result<Buffer, Problem> {
    if !piece.is_compressed {
        return Ok(bytes);
    } else if snap::raw::decompress_len(&bytes)? > bytes.len() * MAX_EXPANSION {
        return Err(CUT_SHORT.into());
    }
    Ok(Buffer::from_vec(snap::raw::Decoder::new().decompress_vec(&bytes)?))
}

fn plain(bytes: Buffer, physical: Physical, count: usize, data_type: &DataType) -> Result<ArrayRef, Problem> {
    Ok(match physical {
        Physical::Bool => {
            Arc::new(BooleanArray::from(BooleanBuffer::new(last(&bytes, count.div_ceil(8))?.into(), 0, count)))
        }
        Physical::Bits32 | Physical::Bits64 => {
            make_array(ArrayData::builder(data_type.clone()).len(count).add_buffer(bytes).align_buffers(true).build()?)
        }
        Physical::Decimal(_) => {
            let digits =
                last(&bytes, count * size_of::<i128>())?.as_chunks().0.iter().copied().map(i128::from_be_bytes);
            primitive_array(data_type, digits.collect(), None)?
        }
        Physical::Text => {
            let (mut rest, mut offsets, mut text) = (bytes.as_slice(), vec![0], Vec::with_capacity(bytes.len()));
            offsets.reserve(count);
            for _ in 0..count {
                let len = rest.try_get_u32_le()? as usize;
                text.extend_from_slice(rest.split_off(..len).ok_or(CUT_SHORT)?);
                offsets.push(i32::try_from(text.len())?);
            }
            Arc::new(text_array(offsets, text, None)?)
        }
    })
}

fn look_up<T: ArrowNativeType>(
    packed: &[u8],
    width: u8,
    count: usize,
    dictionary: &ArrayRef,
) -> Result<ArrayRef, Problem> {
    // With an entry for every key of this width, no key needs a check.
    let mut table = native_values::<T>(dictionary).to_vec();
    table.resize(1 << width, T::default());
    let mut values = bits::unpack(packed, width, &table);
    values.truncate(count);
    Ok(primitive_array(dictionary.data_type(), values, None)?)
}

/// Puts the `values` in the rows that are not null.
fn spread(values: ArrayRef, nulls: Option<NullBuffer>) -> Result<ArrayRef, Problem> {
    let Some(nulls) = nulls else { return Ok(values) };
    let mut places = vec![0; nulls.len()];
    nulls.valid_indices().zip(0..).for_each(|(row, place)| places[row] = place);
    Ok(take(&values, &Int32Array::new(places.into(), Some(nulls)), None)?)
}

/// A column that the `parquet` crate wrote, as a whole file of that one column.
fn embedded_file(bytes: Buffer, rows: usize, data_type: &DataType) -> Result<ArrayRef, Problem> {
    let batches =
        ParquetRecordBatchReader::try_new(Bytes::copy_from_slice(&bytes), rows)?.collect::<Result<Vec<_>, _>>()?;
    let columns: Vec<_> = batches.iter().flat_map(|batch| batch.columns().first()).map(AsRef::as_ref).collect();
    Ok(types::cast_exact(&concat(&columns)?, data_type)?)
}
