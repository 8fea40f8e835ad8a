//! How the pieces of a stored file hold their values.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, Int32Type};
use cursorx_core::internal::dictionary_array;

use super::buffers;
use super::index::{Piece, Problem};

type Decoded = Result<ArrayRef, Problem>;

#[derive(Clone, Copy)]
pub(crate) enum Encoding {
    /// As Arrow lays them out, so that some rows can be read without the others.
    ArrowBuffers,
    /// As pages, which their format decodes.
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    Pages {
        decode_dictionary: fn(Buffer, &Piece, &DataType) -> Decoded,
        decode_page: fn(Buffer, &Piece, usize, Option<ArrayRef>, &DataType) -> Decoded,
    },
}

/// One piece of Arrow buffers as an array of `data_type`.
pub(crate) fn decode_buffers(bytes: &Buffer, dictionary: Option<ArrayRef>, data_type: &DataType) -> Decoded {
    let stored = if dictionary.is_some() { &DataType::Int32 } else { data_type };
    look_up(buffers::get(bytes, stored)?, dictionary)
}

/// A piece's `stored` values, which are keys if it has a dictionary.
pub(super) fn look_up(stored: ArrayRef, dictionary: Option<ArrayRef>) -> Decoded {
    let Some(values) = dictionary else { return Ok(stored) };
    Ok(Arc::new(dictionary_array(stored.as_primitive::<Int32Type>().clone(), values)?))
}
