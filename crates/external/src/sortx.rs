//! The sorting verb.

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use cursorx_core::encoding::PayloadCodec;
use cursorx_core::engine::{
    BoundKeys, Demand, Halt, Input, Morsel, Operator, Shape, Sink, Source, Stream, Ticket, Turnstile, Verb,
    check_orderable, conform, new_batch, plain_schema, schema_of, show_keys,
};
use cursorx_core::{Context, Result, SortKey};
use cursorx_expr::{ExprKind, Needs};

use crate::spill::{Block, Merging, Sorter, Spool};

pub(crate) struct Sortx(pub Vec<SortKey>);

impl Sortx {
    fn is_free(&self, input: &Shape) -> bool {
        SortKey::resolve_all(&self.0, &input.fields).is_ok_and(|keys| input.order.starts_with(&keys))
    }
}

impl Verb for Sortx {
    fn describe(&self) -> String {
        format!("sortx({})", show_keys(&self.0))
    }

    fn shape(&self, input: &Shape) -> Result<Shape> {
        let mut order = SortKey::resolve_all(&self.0, &input.fields)?;
        BoundKeys::new(&order, &input.fields)?;
        order.iter().try_for_each(|key| check_orderable("sortx", &key.expr, &input.fields))?;
        // The sort is stable, so ties are still in the order they came in.
        let ties: Vec<_> =
            input.order.iter().filter(|old| order.iter().all(|new| new.expr != old.expr)).cloned().collect();
        order.extend(ties);
        Ok(Shape { fields: input.fields.clone(), order })
    }

    fn reads(&self, input: &Shape) -> Needs {
        SortKey::needs(&self.0, &input.fields)
    }

    fn demand(&self, input: &Shape, wanted: &Demand) -> Demand {
        let mut demand = wanted.clone();
        if !self.is_free(input) {
            demand.needs.merge(&self.reads(input));
            (demand.limit, demand.batch_bytes) = (None, usize::MAX);
        }
        demand
    }

    fn needs_all_rows(&self) -> bool {
        true
    }

    fn open(&self, input: &Input<'_>, wanted: &Demand) -> Result<Operator> {
        if self.is_free(input.shape) {
            return if input.pushed { Spool.open(input, wanted) } else { Ok(Operator::Pass) };
        }
        let (keys, kept) =
            (SortKey::resolve_all(&self.0, &input.shape.fields)?, wanted.pick(input.shape, &input.schema)?);
        Ok(Operator::Sink(Box::new(Sorting::new(input.context, &keys, &input.schema, &kept, wanted.limit)?)))
    }

    fn keeps_field(&self, _: &Shape, _: usize) -> bool {
        true
    }

    fn yields_to_filters(&self) -> bool {
        true
    }
}

/// Takes batches and gives them back in order.
pub(crate) struct Sorting {
    context: Context,
    sorter: Sorter,
    codec: RowCodec,
}

/// Splits rows into keys and payloads. A field that can be read back from the key is left out of the payload.
struct RowCodec {
    keys: BoundKeys,
    /// Which parts of the key are read back.
    decoded: Vec<bool>,
    carried: SchemaRef,
    payload: PayloadCodec,
    /// The decoded fields and then the carried ones.
    schema: SchemaRef,
}

impl Sorting {
    /// A sort of batches with the columns `input` that keeps the columns `kept`, in any order.
    pub fn new(
        context: &Context,
        keys: &[SortKey],
        input: &SchemaRef,
        kept: &SchemaRef,
        limit: Option<u64>,
    ) -> Result<Self> {
        let bound = BoundKeys::new(keys, input)?;
        let (mut carried, mut decoded, mut fields) = (kept.fields().to_vec(), Vec::new(), Vec::new());
        for (at, key) in keys.iter().enumerate() {
            let is_key = |name: &String| matches!(&key.expr.kind, ExprKind::Name(key) if key == name);
            let found = carried.iter().position(|field| is_key(field.name())).filter(|_| bound.codec().is_lossless(at));
            decoded.push(found.is_some());
            fields.extend(found.map(|at| carried.remove(at)));
        }
        fields.extend(carried.iter().cloned());
        let (carried, schema) = (schema_of(carried), plain_schema(&schema_of(fields)));
        let codec = RowCodec { keys: bound, decoded, payload: PayloadCodec::new(carried.fields())?, carried, schema };
        Ok(Self { context: context.clone(), sorter: Sorter::new(context, limit), codec })
    }

    /// Gets ready for another stream's batches, which follow those so far.
    pub fn start_next_stream(&mut self) {
        self.sorter.turn = Turnstile::default();
    }

    /// Sorts all of `stream`.
    pub fn sort(stream: Stream, keys: &[SortKey]) -> Result<Stream> {
        let sorting = Box::new(Self::new(stream.context(), keys, stream.schema(), stream.schema(), None)?);
        let taps = stream.pour(&*sorting)?;
        Ok(sorting.finish()?.with_taps(taps))
    }
}

impl Sink for Sorting {
    type Output = Stream;

    fn push(&self, mut batch: RecordBatch, ticket: &Ticket<'_>) -> Result<()> {
        let mut keys = self.codec.keys.encode(&batch)?;
        if let Some(bar) = self.sorter.bar() {
            let may_win = BooleanBuffer::collect_bool(keys.len(), |row| keys.row(row).bytes() < &bar[..]);
            batch = filter_record_batch(&batch, &BooleanArray::new(may_win, None))?;
            keys = self.codec.keys.encode(&batch)?;
        }
        let payload = self.codec.payload.encode(conform(&batch, &self.codec.carried)?.columns(), batch.num_rows())?;
        self.sorter.push_in_order(Block::of(keys, payload), ticket)
    }

    fn finish(self: Box<Self>) -> Result<Stream> {
        let (schema, merging) = (self.codec.schema.clone(), self.sorter.finish()?);
        Ok(Stream::new(
            &self.context,
            schema,
            Sorted { is_small: merging.is_small(&self.context), merging, codec: self.codec },
        ))
    }
}

struct Sorted {
    merging: Merging,
    codec: RowCodec,
    is_small: bool,
}

impl Source for Sorted {
    fn pull(&self, halt: &Halt) -> Option<Morsel> {
        let codec = &self.codec;
        self.merging.pull(halt, |listing, _, _| {
            let mut columns: Vec<ArrayRef> = Vec::new();
            if codec.decoded.contains(&true) {
                columns = codec.keys.codec().decode(&listing.ordered_keys(), &codec.decoded)?;
            }
            columns.extend(codec.payload.decode(&listing.payload())?);
            new_batch(&codec.schema, columns, listing.order.len())
        })
    }

    fn is_small(&self) -> bool {
        self.is_small
    }
}
