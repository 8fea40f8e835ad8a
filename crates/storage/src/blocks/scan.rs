//! Reading blocks as batches, on all threads and within the budget.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, MutableArrayData, RecordBatch, make_array};
use arrow::datatypes::{Schema, SchemaRef};
use cursorx_core::Result;
use cursorx_core::engine::Purpose;
use cursorx_core::internal::{
    Prefetch, Pushdown, Reservation, Share, Stream, field_index, new_batch, nullable_field, rows_per_batch, schema_of,
};
use parking_lot::Mutex;

use super::{Blocks, Column, Values, may_match, text_dictionary};

/// A block of up to this many batches is as cheap to hold as the batches that are on their way.
const HELD_BATCHES: usize = 8;

/// So many blocks are asked of a store together, so that a column's pieces join where they lie side by side.
const PREFETCHED_BLOCKS: usize = 32;

/// Some columns of some rows of a file. Nothing is read until the first pull.
pub(crate) struct BlockReader {
    blocks: Arc<dyn Blocks>,
    schema: SchemaRef,
    /// Where the schema's fields are in the file.
    places: Vec<usize>,
    rows: Range<u64>,
    pushdown: Pushdown,
}

struct Queue {
    columns: Arc<[Box<dyn Column>]>,
    parts: VecDeque<Part>,
    /// The block of the first part, once some of its rows are claimed.
    open: Option<Arc<OpenBlock>>,
    _parts_held: Reservation,
}

/// The rows of a block that are left to read.
struct Part {
    block: usize,
    block_rows: usize,
    rows: Range<usize>,
    prefetch: Option<Prefetch>,
}

/// A block that the morsels cut from it share.
struct OpenBlock {
    index: usize,
    rows: usize,
    batch_rows: usize,
    stored_bytes: u64,
    columns: Arc<[Box<dyn Column>]>,
    read: Vec<Mutex<Option<Values>>>,
    /// Whether batches may keep the whole block alive.
    is_small: bool,
    /// Without it, the block stays in the file between batches.
    reservation: Option<Reservation>,
    _prefetch: Option<Prefetch>,
}

impl BlockReader {
    /// The `wanted` fields in `rows`, less the blocks that the pushdown's filters rule out.
    pub fn new(blocks: &Arc<dyn Blocks>, wanted: &Schema, rows: Range<u64>, pushdown: &Pushdown) -> Result<Self> {
        let all = &blocks.properties().fields;
        let places = wanted.fields().iter().map(|field| field_index(all, field.name())).collect::<Result<Vec<_>>>()?;
        let field = |&at: &usize| match blocks.is_dictionary(at) {
            true => nullable_field(all.field(at).name(), text_dictionary()),
            false => all.fields()[at].clone(),
        };
        Ok(Self {
            schema: schema_of(places.iter().map(field)),
            blocks: blocks.clone(),
            places,
            rows,
            pushdown: pushdown.clone(),
        })
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The rows, on all threads.
    pub fn into_stream(self) -> Stream {
        let (context, is_small) =
            (self.blocks.file().context().clone(), self.blocks.file().size() < self.pushdown.batch_bytes as u64);
        let reader = Arc::new(self);
        let start = move || {
            let (mut queue, claiming) = (reader.start()?, reader.clone());
            let claims = std::iter::from_fn(move || claiming.claim(&mut queue).map(Ok));
            Ok(Stream::from_iter(reader.blocks.file().context(), claims)
                .map_items(move |(block, rows)| reader.batch(&block, rows)))
        };
        Stream::deferred(&context, start).small_if(is_small)
    }

    fn start(&self) -> Result<Queue> {
        let (blocks, block_rows) = (&self.blocks, self.blocks.block_rows()?);
        let bounds = |name: &str| blocks.properties().fields.index_of(name).map_or(Ok(None), |at| blocks.bounds(at));
        let runtime = self.pushdown.runtime_filters.iter().filter_map(|filter| filter.bounds());
        let filters: Vec<_> = self.pushdown.filters.iter().cloned().chain(runtime).collect();
        let kept = may_match(&filters, block_rows.len(), &bounds)?;
        let (mut parts, mut first) = (VecDeque::new(), 0u64);
        for (block, block_rows) in block_rows.into_iter().enumerate() {
            let within = |row: u64| row.saturating_sub(first).min(block_rows as u64) as usize;
            let rows = within(self.rows.start)..within(self.rows.end);
            if kept.value(block) && !rows.is_empty() {
                parts.push_back(Part { block, block_rows, rows, prefetch: None });
            }
            first += block_rows as u64;
        }
        let columns: Arc<[_]> = self.places.iter().map(|&at| blocks.column(at)).collect::<Result<_>>()?;
        for run in parts.make_contiguous().chunks_mut(PREFETCHED_BLOCKS) {
            let ranges =
                run.iter().flat_map(|part| columns.iter().filter_map(|column| column.stored_ranges(part.block)));
            let prefetch = blocks.file().prefetch(ranges.flatten());
            run.iter_mut().for_each(|part| part.prefetch = prefetch.clone());
        }
        let stored = parts.iter().flat_map(|part| columns.iter().map(|column| column.stored_bytes(part.block)));
        blocks.file().context().count_expected(stored.sum());
        let purpose = Purpose::needed("the list of the file's blocks");
        let _parts_held = blocks.file().context().reserve(parts.capacity() * size_of::<Part>(), purpose)?;
        Ok(Queue { columns, parts, open: None, _parts_held })
    }

    /// The next batch's block and rows.
    fn claim(&self, queue: &mut Queue) -> Option<(Arc<OpenBlock>, Range<usize>)> {
        let part = queue.parts.front_mut()?;
        let block = queue.open.take().unwrap_or_else(|| Arc::new(self.open_block(part, &queue.columns)));
        let rows = part.rows.start..part.rows.end.min(part.rows.start + block.batch_rows);
        part.rows.start = rows.end;
        if part.rows.is_empty() {
            queue.parts.pop_front();
        } else {
            queue.open = Some(block.clone());
        }
        Some((block, rows))
    }

    fn open_block(&self, part: &Part, columns: &Arc<[Box<dyn Column>]>) -> OpenBlock {
        let context = self.blocks.file().context();
        let bytes: usize = columns.iter().map(|column| column.decoded_bytes(part.block)).sum();
        let is_small = bytes <= HELD_BATCHES * self.pushdown.batch_bytes;
        // Many files may be merged at once, and holding their blocks must not starve the merge itself.
        let is_affordable = is_small || context.has_room_to_cache(bytes + context.share(Share::Operators) / 2);
        let mut reservation = context.reservation();
        let is_held = bytes <= 2 * self.pushdown.batch_bytes || is_affordable && reservation.resize_if_free(bytes);
        // Cutting a block costs more than a batch of up to twice the size does.
        let batches =
            part.block_rows.div_ceil(rows_per_batch(2 * self.pushdown.batch_bytes, bytes.div_ceil(part.block_rows)));
        OpenBlock {
            index: part.block,
            rows: part.block_rows,
            batch_rows: part.block_rows.div_ceil(batches),
            stored_bytes: columns.iter().map(|column| column.stored_bytes(part.block)).sum(),
            columns: columns.clone(),
            read: columns.iter().map(|_| Mutex::default()).collect(),
            is_small,
            reservation: is_held.then_some(reservation),
            _prefetch: part.prefetch.clone(),
        }
    }

    fn batch(&self, block: &OpenBlock, rows: Range<usize>) -> Result<RecordBatch> {
        // Workers that share a block first each take the columns that no other is busy with.
        let mut arrays = vec![None; block.columns.len()];
        for (at, read) in block.read.iter().enumerate() {
            arrays[at] = read.try_lock().map(|mut read| block.slice(at, &mut read, &rows)).transpose()?;
        }
        let arrays = arrays.into_iter().enumerate().map(|(at, array)| match array {
            Some(array) => Ok(array),
            None => block.slice(at, &mut block.read[at].lock(), &rows),
        });
        let batch = new_batch(&self.schema, arrays.collect::<Result<_>>()?, rows.len())?;
        let bytes_before = |row: usize| (u128::from(block.stored_bytes) * row as u128 / block.rows as u128) as u64;
        self.blocks.file().context().count_read(rows.len(), bytes_before(rows.end) - bytes_before(rows.start));
        Ok(batch)
    }
}

impl OpenBlock {
    /// Some `rows` of the column `at`, given what has been `read` of it.
    fn slice(&self, at: usize, read: &mut Option<Values>, rows: &Range<usize>) -> Result<ArrayRef> {
        let is_held = self.reservation.is_some();
        let values = read.take().map_or_else(|| self.columns[at].read(self.index, self.rows, is_held), Ok)?;
        let slice = match &values {
            Values::Whole(array) if is_held && self.is_small => array.slice(rows.start, rows.len()),
            Values::Whole(array) => copy_rows(array, rows.clone())?,
            Values::OnDemand(read_rows) => read_rows(rows.clone())?,
        };
        *read = (is_held || matches!(values, Values::OnDemand(_))).then_some(values);
        Ok(slice)
    }
}

/// Some `rows` of `array`, which do not keep the rest alive.
pub(crate) fn copy_rows(array: &ArrayRef, rows: Range<usize>) -> Result<ArrayRef> {
    Ok(make_array(compact(&[array.slice(rows.start, rows.len()).to_data()])?))
}

/// The rows of `parts` in new buffers that hold nothing else.
pub(crate) fn compact(parts: &[ArrayData]) -> Result<ArrayData> {
    let mut copy = MutableArrayData::try_new(parts.iter().collect(), false, parts.iter().map(ArrayData::len).sum())?;
    parts.iter().enumerate().try_for_each(|(at, part)| copy.try_extend(at, 0, part.len()))?;
    Ok(copy.freeze())
}
