//! How many bytes a copy of some rows would take. A null bitmap is too small to count.

use std::ops::Range;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{ArrowNativeType, DataType, Int32Type};

use crate::types;

/// The bytes of `rows` in a copy that shares the dictionaries of `array`.
pub(crate) fn stored_bytes(array: &dyn Array, rows: Range<usize>) -> usize {
    match array.as_any_dictionary_opt() {
        Some(dictionary) => stored_bytes(dictionary.keys(), rows),
        None => bytes(array, rows, stored_bytes),
    }
}

/// The bytes of `rows` once the text dictionaries in `array` are decoded.
pub(crate) fn decoded_bytes(array: &dyn Array, rows: Range<usize>) -> usize {
    match array.data_type() {
        data_type @ DataType::Dictionary(..) if types::is_text(data_type) => {
            let dictionary = array.as_dictionary::<Int32Type>();
            let texts = dictionary.values().as_string::<i32>();
            let length = |row| dictionary.key(row).map_or(0, |key| texts.value_length(key) as usize);
            rows.map(|row| length(row) + size_of::<i32>()).sum()
        }
        DataType::Dictionary(..) => stored_bytes(array, rows),
        _ => bytes(array, rows, decoded_bytes),
    }
}

type Measure = fn(&dyn Array, Range<usize>) -> usize;

/// The bytes of `rows` of anything but a dictionary; `nested` measures the arrays inside it.
fn bytes(array: &dyn Array, rows: Range<usize>, nested: Measure) -> usize {
    let len = rows.len();
    match array.data_type() {
        DataType::Null => 0,
        DataType::Boolean => len,
        DataType::Utf8 => with_offsets(array.as_string::<i32>().offsets(), rows, |span| span.len()),
        DataType::LargeUtf8 => with_offsets(array.as_string::<i64>().offsets(), rows, |span| span.len()),
        DataType::Binary => with_offsets(array.as_binary::<i32>().offsets(), rows, |span| span.len()),
        DataType::LargeBinary => with_offsets(array.as_binary::<i64>().offsets(), rows, |span| span.len()),
        DataType::FixedSizeBinary(width) => width.as_usize() * len,
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            with_offsets(lists.offsets(), rows, |span| nested(lists.values(), span))
        }
        DataType::LargeList(_) => {
            let lists = array.as_list::<i64>();
            with_offsets(lists.offsets(), rows, |span| nested(lists.values(), span))
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            with_offsets(maps.offsets(), rows, |span| nested(maps.entries(), span))
        }
        DataType::FixedSizeList(_, width) => {
            nested(array.as_fixed_size_list().values(), rows.start * width.as_usize()..rows.end * width.as_usize())
        }
        DataType::Struct(_) => array.as_struct().columns().iter().map(|member| nested(member, rows.clone())).sum(),
        // The rest are of one width, or are views, whose copies share their content.
        data_type => data_type.primitive_width().unwrap_or(size_of::<u128>()) * len,
    }
}

/// The offsets of `rows`, and the `content` that they span.
fn with_offsets<O: ArrowNativeType>(
    offsets: &[O],
    rows: Range<usize>,
    content: impl Fn(Range<usize>) -> usize,
) -> usize {
    size_of::<O>() * rows.len() + content(offsets[rows.start].as_usize()..offsets[rows.end].as_usize())
}
