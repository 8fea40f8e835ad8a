//! How many bytes rows take.

use std::ops::Range;

use arrow::array::{Array, AsArray, RecordBatch, make_array};
use arrow::datatypes::{DataType, Int32Type};

/// Roughly what an array's own structs and allocations cost.
const ARRAY_OVERHEAD: usize = 192;

/// Enough to hide the cost of a call, and few enough that a column of a batch stays in the first-level cache.
const MAX_BATCH_ROWS: usize = 8192;

/// The bytes of a column's own rows, whatever larger buffers it is a slice of.
///
/// It takes no longer for more rows. A dictionary counts as decoded, which anything that keeps it does, at the average
/// length of its entries.
pub fn column_bytes(column: &dyn Array) -> usize {
    range_bytes(column, 0..column.len()) + column.len() / 8
}

fn range_bytes(column: &dyn Array, rows: Range<usize>) -> usize {
    let span = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    match column.data_type() {
        DataType::Utf8 => 4 * rows.len() + span(column.as_string::<i32>().value_offsets()).len(),
        DataType::Binary => 4 * rows.len() + span(column.as_binary::<i32>().value_offsets()).len(),
        DataType::Struct(_) => {
            column.as_struct().columns().iter().map(|member| range_bytes(member, rows.clone())).sum()
        }
        DataType::List(_) => {
            let list = column.as_list::<i32>();
            4 * rows.len() + range_bytes(list.values(), span(list.value_offsets()))
        }
        DataType::Dictionary(..) => {
            let values = column.as_any_dictionary().values();
            rows.len() * (column_bytes(values) / values.len().max(1))
        }
        DataType::RunEndEncoded(..) => {
            let values = make_array(column.to_data().child_data()[1].clone());
            rows.len() * (column_bytes(&values) / values.len().max(1))
        }
        DataType::Null | DataType::Boolean => rows.len() / 8,
        other => other.primitive_width().map_or_else(
            || {
                let slice = column.slice(rows.start, rows.len());
                slice.to_data().get_slice_memory_size().unwrap_or_else(|_| slice.get_buffer_memory_size())
            },
            |width| width * rows.len(),
        ),
    }
}

/// The memory that keeping a batch costs.
pub fn batch_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| ARRAY_OVERHEAD + column_bytes(column)).sum()
}

/// The bytes of the values at `rows`, which may repeat. Rows past the column's end count as null.
pub(super) fn bytes_at(column: &dyn Array, rows: &[u32]) -> usize {
    let lengths = |offsets: &[i32]| {
        let length = |&row: &u32| offsets.get(row as usize..row as usize + 2).map_or(0, |ends| ends[1] - ends[0]);
        rows.iter().map(|row| 4 + length(row) as usize).sum()
    };
    match column.data_type() {
        DataType::Utf8 => lengths(column.as_string::<i32>().value_offsets()),
        DataType::Binary => lengths(column.as_binary::<i32>().value_offsets()),
        DataType::Struct(_) => column.as_struct().columns().iter().map(|member| bytes_at(member, rows)).sum(),
        DataType::Null | DataType::Boolean => rows.len() / 8,
        other => match (other.primitive_width(), column.as_dictionary_opt::<Int32Type>()) {
            (Some(width), _) => width * rows.len(),
            (_, Some(dictionary)) => {
                let key = |&row: &u32| dictionary.keys().values().get(row as usize).map_or(u32::MAX, |&key| key as u32);
                bytes_at(dictionary.values(), &rows.iter().map(key).collect::<Vec<_>>())
            }
            _ => {
                let rows = rows.iter().map(|&row| row as usize).filter(|&row| row < column.len());
                rows.map(|row| range_bytes(column, row..row + 1)).sum()
            }
        },
    }
}

/// At least the bytes that the longest row of `column` takes.
pub fn widest_row(column: &dyn Array) -> usize {
    let longest = |offsets: &[i32]| {
        4 + offsets.iter().zip(&offsets[1..]).map(|(start, end)| end - start).max().unwrap_or(0) as usize
    };
    match column.data_type() {
        DataType::Utf8 => longest(column.as_string::<i32>().value_offsets()),
        DataType::Binary => longest(column.as_binary::<i32>().value_offsets()),
        DataType::Struct(_) => column.as_struct().columns().iter().map(|member| widest_row(member)).sum(),
        DataType::Dictionary(..) if column.as_any_dictionary().values().len() <= column.len() => {
            widest_row(column.as_any_dictionary().values())
        }
        DataType::Null | DataType::Boolean => 1,
        other => other.primitive_width().unwrap_or_else(|| {
            let entries = column
                .as_dictionary_opt::<Int32Type>()
                .map(|dictionary| (dictionary.values(), dictionary.keys().values()));
            let bytes = |row: usize| match entries {
                Some((values, keys)) => bytes_at(values, &[keys[row] as u32]),
                None => range_bytes(column, row..row + 1),
            };
            (0..column.len()).map(bytes).max().unwrap_or(0)
        }),
    }
}

/// At least the bytes that `column` takes once decoded, and exactly those if they are more than `limit`.
pub fn decoded_bytes(column: &dyn Array, limit: usize) -> usize {
    if let Some(record) = column.as_struct_opt() {
        return record.columns().iter().map(|member| decoded_bytes(member, limit)).sum();
    }
    let Some(dictionary) = column.as_dictionary_opt::<Int32Type>() else { return column_bytes(column) };
    let texts = dictionary.values().as_string_opt::<i32>().filter(|texts| texts.len() <= column.len());
    match texts.map(|texts| column.len() * (4 + texts.offsets().lengths().max().unwrap_or(0))) {
        Some(at_most) if at_most <= limit => at_most,
        _ => {
            let keys = dictionary.keys().values().inner().typed_data::<u32>();
            bytes_at(dictionary.values(), keys)
        }
    }
}

/// How many rows of `row_bytes` each make a batch of about `batch_bytes`.
pub fn rows_per_batch(batch_bytes: usize, row_bytes: usize) -> usize {
    (batch_bytes / row_bytes.max(1)).clamp(1, MAX_BATCH_ROWS)
}

/// `batch` in pieces that take about `bytes` once decoded, however unevenly long its rows are.
pub fn slices(batch: RecordBatch, bytes: usize) -> impl Iterator<Item = RecordBatch> + Send + use<> {
    let size =
        move |rows: &RecordBatch| rows.columns().iter().map(|column| decoded_bytes(column, bytes)).sum::<usize>();
    let usual_rows = rows_per_batch(bytes, batch_bytes(&batch) / batch.num_rows().max(1));
    let mut start = 0;
    std::iter::from_fn(move || {
        let mut piece = batch.slice(start, usual_rows.min(batch.num_rows() - start));
        while piece.num_rows() > 1 && size(&piece) > 2 * bytes {
            piece = piece.slice(0, piece.num_rows() / 2);
        }
        start += piece.num_rows();
        (piece.num_rows() > 0).then_some(piece)
    })
}
