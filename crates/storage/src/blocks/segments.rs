//! The rows of a segment. They depend on the file's rows and keys alone, not on how it is cut into blocks.

use std::ops::Range;
use std::sync::Arc;

use cursorx_core::engine::{BoundKeys, Demand, Halt, Source};
use cursorx_core::{Result, SortKey};

use super::{Blocks, Scan};
use crate::file::Segment;

pub(super) fn rows(blocks: &Arc<dyn Blocks>, segment: Segment) -> Result<Range<u64>> {
    let total = blocks.block_rows()?.iter().map(|&rows| rows as u64).sum();
    let even = segment.of(total);
    Ok(next_key_start(blocks, even.start, total)?..next_key_start(blocks, even.end, total)?)
}

/// The first row, at `row` or after it, whose key differs from that of the row before.
fn next_key_start(blocks: &Arc<dyn Blocks>, row: u64, total: u64) -> Result<u64> {
    let shape = blocks.shape();
    if shape.order.is_empty() || row == 0 || row == total {
        return Ok(row);
    }
    let demand = Demand::new(blocks.file().context(), SortKey::needs(&shape.order, &shape.fields));
    let scan = Scan::new(blocks, &demand.schema(&shape.fields), row - 1..total, &demand)?;
    let bound = BoundKeys::new(&shape.order, scan.schema())?;
    let (mut start, mut before) = (row - 1, None);
    while let Some(morsel) = scan.pull(&Halt::default()) {
        blocks.file().context().check_cancelled()?;
        for key in bound.encode(&morsel.rows?)?.list() {
            if before.get_or_insert_with(|| key.bytes().to_vec()) != key.bytes() {
                return Ok(start);
            }
            start += 1;
        }
    }
    Ok(total)
}
