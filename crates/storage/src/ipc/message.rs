//! The messages of an Arrow IPC file, and where a record batch's arrays lie.

use std::ops::Range;

use arrow::datatypes::{DataType, Fields, UnionMode};
use arrow::ipc::{self, Block, Message, MetadataVersion, root_as_message};
use cursorx_core::Result;
use cursorx_core::internal::InputFile;

use crate::blocks::Placed;
use crate::foreign::{children, contained};

/// The bytes of the body that follows the message of `block`.
pub(super) fn body(block: &Block) -> Range<u64> {
    let start = (block.offset() as u64).saturating_add(block.metaDataLength() as u64);
    start..start.saturating_add(block.bodyLength() as u64)
}

pub(super) fn read(file: &InputFile, range: Range<u64>) -> Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.read_at(&mut bytes, range.start).map(|()| bytes)
}

/// What `take` finds in the message of `block`. If that is nothing, the file is damaged.
pub(super) fn with_message<T>(
    file: &InputFile,
    block: &Block,
    take: impl FnOnce(Message<'_>) -> Option<T>,
) -> Result<T> {
    let bytes = read(file, block.offset() as u64..body(block).start)?;
    // Writers before Arrow 0.15 put no marker before the length.
    let start = if bytes.starts_with(&[0xFF; 4]) { 8 } else { 4 };
    let message = contained(file.path(), || root_as_message(&bytes[start..]))?;
    contained(file.path(), || take(message).ok_or("a record batch is damaged"))
}

/// What `buffers` take once they are read and, if they are `compressed`, decompressed as well.
///
/// A compressed buffer starts with its full length, which `read_at` fetches, or with -1 if it was left as it is.
pub(super) fn decoded_bytes(
    buffers: impl IntoIterator<Item = Range<u64>>,
    is_compressed: bool,
    read_at: impl Fn(&mut [u8], u64) -> Result<()>,
) -> Result<usize> {
    buffers.into_iter().try_fold(0usize, |total, buffer| {
        let (stored, mut full) = ((buffer.end - buffer.start) as usize, [0; size_of::<i64>()]);
        if is_compressed && stored >= full.len() {
            read_at(&mut full, buffer.start)?;
        }
        Ok(total.saturating_add(stored).saturating_add(i64::from_le_bytes(full).max(0) as usize))
    })
}

/// Where the buffers of a record or dictionary batch lie in its `body`, and whether they are compressed.
pub(super) fn buffers(message: Message<'_>, body: &Range<u64>) -> Option<(Vec<Range<u64>>, bool)> {
    let batch = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data())?;
    let buffers = batch.buffers()?.iter().map(|buffer| within(body, buffer)).collect::<Option<_>>()?;
    Some((buffers, batch.compression().is_some()))
}

fn within(body: &Range<u64>, buffer: &ipc::Buffer) -> Option<Range<u64>> {
    let start = body.start.checked_add(buffer.offset().try_into().ok()?)?;
    let end = start.checked_add(buffer.length().try_into().ok()?)?;
    (end <= body.end).then_some(start..end)
}

/// Where the array of the field at `column` lies, in a batch of `fields` with this `body`.
pub(super) fn place(message: Message<'_>, body: Range<u64>, fields: &Fields, column: usize) -> Option<Placed> {
    let batch = message.header_as_record_batch()?;
    let mut walk = Walk {
        nodes: &mut batch.nodes()?.iter(),
        buffers: &mut batch.buffers()?.iter(),
        data_buffer_counts: &mut batch.variadicBufferCounts().into_iter().flatten(),
        version: message.version(),
        body,
    };
    fields[..column].iter().try_for_each(|field| walk.next(field.data_type()).map(drop))?;
    walk.next(fields[column].data_type())
}

/// What is left of a batch's lists, which go through its arrays depth first.
struct Walk<'a, 'b> {
    nodes: &'a mut dyn Iterator<Item = &'b ipc::FieldNode>,
    buffers: &'a mut dyn Iterator<Item = &'b ipc::Buffer>,
    data_buffer_counts: &'a mut dyn Iterator<Item = i64>,
    version: MetadataVersion,
    body: Range<u64>,
}

impl Walk<'_, '_> {
    fn next(&mut self, data_type: &DataType) -> Option<Placed> {
        use DataType::*;
        let node = self.nodes.next()?;
        let buffers = match data_type {
            Null | RunEndEncoded(..) => 0,
            Struct(_) | FixedSizeList(..) => 1,
            Utf8 | LargeUtf8 | Binary | LargeBinary | ListView(_) | LargeListView(_) => 3,
            Utf8View | BinaryView => 2 + usize::try_from(self.data_buffer_counts.next()?).ok()?,
            Union(_, mode) => {
                let has_validity = self.version < MetadataVersion::V5;
                usize::from(has_validity) + 1 + usize::from(*mode == UnionMode::Dense)
            }
            _ => 2,
        };
        Some(Placed {
            data_type: data_type.clone(),
            rows: node.length().try_into().ok()?,
            nulls: node.null_count().try_into().ok()?,
            buffers: (0..buffers).map(|_| within(&self.body, self.buffers.next()?)).collect::<Option<_>>()?,
            children: children(data_type).into_iter().map(|child| self.next(child)).collect::<Option<_>>()?,
        })
    }
}
