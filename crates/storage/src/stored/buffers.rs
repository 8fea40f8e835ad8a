//! An array as one run of bytes: its Arrow buffers as they lie in memory, each node's after a few lengths.
//!
//! An Arrow IPC message can point at the buffers, and we can rebuild the array without that message.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, StringArray, layout, make_array};
use arrow::buffer::{Buffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::ipc;
use bytes::{Buf, BufMut};

use crate::blocks::Placed;
use crate::foreign::children;

const ALIGNMENT: usize = 16;

/// A node's rows, and the bytes of its validity and of up to two more buffers.
const LENGTHS: usize = 4 * size_of::<u64>();

/// Arrays one after another, and where an IPC message finds them.
#[derive(Default)]
pub(crate) struct Body {
    pub bytes: Vec<u8>,
    pub nodes: Vec<ipc::FieldNode>,
    pub buffers: Vec<ipc::Buffer>,
}

impl Body {
    /// Adds an array that is [`compact`](crate::blocks::compact) and of a type that [`is_storable`].
    pub fn put(&mut self, array: &ArrayData) {
        let validity = array.nulls().filter(|nulls| nulls.null_count() > 0).map(|nulls| nulls.inner().sliced());
        let buffers: Vec<&[u8]> = [validity.as_deref().unwrap_or_default()]
            .into_iter()
            .chain(array.buffers().iter().map(Buffer::as_slice))
            .collect();
        self.bytes.put_u64_le(array.len() as u64);
        (0..3).for_each(|at| self.bytes.put_u64_le(buffers.get(at).map_or(0, |buffer| buffer.len() as u64)));
        if *array.data_type() == DataType::Null {
            return self.nodes.push(ipc::FieldNode::new(array.len() as i64, array.len() as i64));
        }
        self.nodes.push(ipc::FieldNode::new(array.len() as i64, array.null_count() as i64));
        for buffer in buffers {
            self.buffers.push(ipc::Buffer::new(self.bytes.len() as i64, buffer.len() as i64));
            self.bytes.extend_from_slice(buffer);
            self.bytes.resize(self.bytes.len().next_multiple_of(ALIGNMENT), 0);
        }
        array.child_data().iter().for_each(|child| self.put(child));
    }
}

/// Whether arrays of this type can be [put](Body::put).
pub(crate) fn is_storable(data_type: &DataType) -> bool {
    use DataType::*;
    let has_own_layout = matches!(
        data_type,
        Dictionary(..) | Union(..) | RunEndEncoded(..) | Utf8View | BinaryView | ListView(_) | LargeListView(_)
    );
    !has_own_layout && children(data_type).into_iter().all(is_storable)
}

/// The array that `bytes` holds. It is validated, and shares them.
pub(crate) fn get(bytes: &Buffer, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    let mut rest = bytes.clone();
    node(&mut rest, data_type)
}

fn node(rest: &mut Buffer, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    let (rows, lengths) = take_lengths(rest)?;
    let [validity, first, second] = lengths.map(|len| take(rest, len));
    let validity = Some(validity?).filter(|bits| !bits.is_empty());
    let buffers = [first?, second?];
    if *data_type == DataType::Utf8
        && validity.is_none()
        && let Some(offsets) = rising_offsets(&buffers[0], rows)
    {
        // The typed constructor validates several times as fast as the general one.
        return Ok(Arc::new(StringArray::try_new(offsets, buffers[1].clone(), None)?));
    }
    let children = children(data_type).into_iter().map(|child| Ok(node(rest, child)?.into_data()));
    let builder = ArrayData::builder(data_type.clone())
        .len(rows)
        .null_bit_buffer(validity)
        .buffers(buffers.into_iter().take(layout(data_type).buffers.len()).collect())
        .child_data(children.collect::<Result<_, ArrowError>>()?);
    Ok(make_array(builder.align_buffers(true).build()?))
}

/// Where the array that `bytes` holds lies in a file, in which they end at `end`.
pub(crate) fn place(bytes: &Buffer, end: u64, data_type: &DataType) -> Result<Placed, ArrowError> {
    place_node(&mut bytes.clone(), end, data_type)
}

fn place_node(rest: &mut Buffer, end: u64, data_type: &DataType) -> Result<Placed, ArrowError> {
    let (rows, lengths) = take_lengths(rest)?;
    let mut buffers = Vec::new();
    for len in lengths {
        let start = end - rest.len() as u64;
        take(rest, len)?;
        buffers.push(start..start + len as u64);
    }
    let children = children(data_type).into_iter().map(|child| place_node(rest, end, child));
    Ok(Placed {
        data_type: data_type.clone(),
        rows,
        nulls: usize::from(!buffers[0].is_empty()),
        buffers,
        children: children.collect::<Result<_, _>>()?,
    })
}

/// A node's rows, and the lengths of its buffers.
fn take_lengths(rest: &mut Buffer) -> Result<(usize, [usize; 3]), ArrowError> {
    let lengths = take(rest, LENGTHS)?;
    let mut lengths = lengths.as_slice();
    let [rows, lengths @ ..] = [(); 4].map(|()| lengths.get_u64_le() as usize);
    Ok((rows, lengths))
}

fn rising_offsets(bytes: &Buffer, rows: usize) -> Option<OffsetBuffer<i32>> {
    let is_whole = bytes.len() / 4 > rows && bytes.as_ptr().cast::<i32>().is_aligned();
    let offsets = is_whole.then(|| ScalarBuffer::<i32>::new(bytes.clone(), 0, rows + 1))?;
    let rises = offsets.iter().zip(&offsets[1..]).fold(offsets[0] >= 0, |rises, (start, end)| rises & (start <= end));
    rises.then(|| OffsetBuffer::new(offsets))
}

fn take(rest: &mut Buffer, len: usize) -> Result<Buffer, ArrowError> {
    let padded = len.checked_next_multiple_of(ALIGNMENT).filter(|&padded| padded <= rest.len());
    let padded = padded.ok_or_else(|| ArrowError::ParseError("a buffer runs past its block".into()))?;
    let taken = rest.slice_with_length(0, len);
    rest.advance(padded);
    Ok(taken)
}
