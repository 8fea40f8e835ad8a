//! Placing row groups in a plain Parquet file or a ctx.

use arrow::datatypes::Schema;
use cursorx_core::Result;
use cursorx_core::internal::{Commit, Input, Sink, Stream, schema_of};

use super::chunk::{Purpose, RowGroup, has_flat_fields};
use super::decode::CTX_PAGES;
use super::listing::Footer;
use super::written;
use crate::blocks::{BlockSize, BlockWriter, Encoder, write_blocks};
use crate::output::Output;
use crate::recognise::{HEAD, PARQUET_MAGIC};
use crate::stored::index::Piece;
use crate::stored::{Encoding, Layout, StoredFile, Writer, written_fields};
use crate::{Compression, Destination, Format};

/// Sixteen pages: enough rows to pay for a dictionary, and for an entry in the footer.
const ROW_GROUP: BlockSize = BlockSize { rows: 16 * BlockSize::BATCH.rows, bytes: 32 << 20 };

pub(crate) struct ParquetSink(pub Destination);

impl Sink for ParquetSink {
    fn open(&self, input: Input) -> Result<Stream<Commit>> {
        let fields = written_fields(&input.properties.fields);
        let declared = schema_of(fields.fields().iter().map(|field| written::declared(field).into()));
        let footer = Footer::new(input.context(), &self.0.path, &declared)?;
        let mut output = Output::create(input.context(), &self.0.path, self.0.durability)?;
        output.write(PARQUET_MAGIC)?;
        let compression = self.0.compression.unwrap_or(Compression::Snappy);
        let writer = ParquetWriter { output, position: PARQUET_MAGIC.len() as u64, footer, compression };
        Ok(write_blocks(input.stream, &fields, ROW_GROUP, writer))
    }

    fn can_undo(&self) -> bool {
        !Output::is_direct(&self.0.path)
    }
}

struct ParquetWriter {
    output: Output,
    position: u64,
    footer: Footer,
    compression: Compression,
}

impl BlockWriter for ParquetWriter {
    const TAKES_DICTIONARIES: bool = true;

    type Encoded = RowGroup;

    fn encoder(&self) -> Encoder<RowGroup> {
        let purpose = Purpose::Exchange(self.compression);
        Box::new(move |batches| RowGroup::encode(&batches, purpose))
    }

    fn write(&mut self, group: RowGroup) -> Result<()> {
        let mut offsets = Vec::new();
        for chunk in &group.chunks {
            self.output.write(&chunk.bytes)?;
            offsets.push(self.position);
            self.position += chunk.bytes.len() as u64;
        }
        self.footer.add(&group, &offsets)
    }

    fn finish(mut self) -> Result<()> {
        self.footer.finish()?.replay(|bytes| self.output.write(bytes))?;
        self.output.commit()
    }
}

pub(crate) struct CtxWriter {
    writer: Writer,
    footer: Footer,
}

impl Layout for CtxWriter {
    const FORMAT: Format = Format::Ctx;
    const ENCODING: Encoding = CTX_PAGES;

    fn block_size(fields: &Schema) -> BlockSize {
        if has_flat_fields(fields) { ROW_GROUP } else { BlockSize::BATCH }
    }

    fn new(mut writer: Writer, old: Option<&StoredFile>) -> Result<Self> {
        let mut footer = Footer::new(writer.context(), writer.path(), &writer.properties.fields)?;
        if let Some(old) = old {
            footer.inherit(old)?;
        } else {
            writer.write(&[PARQUET_MAGIC, &[0; HEAD.end - PARQUET_MAGIC.len()]].concat())?;
        }
        Ok(Self { writer, footer })
    }
}

impl BlockWriter for CtxWriter {
    type Encoded = RowGroup;

    fn encoder(&self) -> Encoder<RowGroup> {
        Box::new(|batches| RowGroup::encode(&batches, Purpose::Scans))
    }

    fn write(&mut self, group: RowGroup) -> Result<()> {
        let offsets = group.chunks.iter().map(|chunk| self.writer.write(&chunk.bytes)).collect::<Result<Vec<_>>>()?;
        self.footer.add(&group, &offsets)?;
        let placed = group.chunks.into_iter().zip(offsets).map(|(chunk, offset)| {
            chunk.pieces.into_iter().map(move |(piece, summary)| {
                (
                    Piece {
                        values: piece.values.shifted(offset),
                        dictionary: piece.dictionary.shifted(offset),
                        ..piece
                    },
                    summary,
                )
            })
        });
        let mut columns: Vec<_> = placed.collect();
        group
            .page_rows
            .iter()
            .try_for_each(|&rows| self.writer.add_block(rows, columns.iter_mut().flat_map(Iterator::next)))
    }

    fn finish(self) -> Result<()> {
        let blocks_end = self.writer.position();
        self.writer.commit(blocks_end, &self.footer.finish()?)
    }
}
