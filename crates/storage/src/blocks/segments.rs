//! The rows of a segment. They depend on the file's rows and keys alone, not on how it is cut into blocks.

use std::ops::Range;
use std::sync::Arc;

use cursorx_core::internal::{BoundKeys, Pushdown, Reader, Task};
use cursorx_core::{Result, SortKey};

use super::{BlockReader, Blocks};
use crate::file::Segment;

pub(super) fn rows(blocks: &Arc<dyn Blocks>, segment: Segment) -> Result<Range<u64>> {
    let total = blocks.block_rows()?.iter().map(|&rows| rows as u64).sum();
    let even = segment.of(total);
    Ok(next_key_start(blocks, even.start, total)?..next_key_start(blocks, even.end, total)?)
}

/// The first row, at `row` or after it, whose key differs from that of the row before.
fn next_key_start(blocks: &Arc<dyn Blocks>, row: u64, total: u64) -> Result<u64> {
    let properties = blocks.properties();
    if properties.order.is_empty() || row == 0 || row == total {
        return Ok(row);
    }
    let pushdown = Pushdown::new(blocks.file().context(), SortKey::needs(&properties.order, &properties.fields));
    let scan = BlockReader::new(blocks, &pushdown.schema(&properties.fields), row - 1..total, &pushdown)?;
    let bound = BoundKeys::new(&properties.order, scan.schema())?;
    let (mut start, mut before) = (row - 1, None);
    let mut reader = Reader::new(scan.into_stream());
    while let Some(batch) = reader.next_batch()? {
        for key in bound.encode(&batch, Task::UNLIMITED)?.list() {
            if before.get_or_insert_with(|| key.bytes().to_vec()) != key.bytes() {
                return Ok(start);
            }
            start += 1;
        }
    }
    Ok(total)
}
