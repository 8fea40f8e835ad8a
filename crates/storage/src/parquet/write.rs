//! Placing row groups in a plain Parquet file or a ctx, and the footer that lists them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use cursorx_core::engine::{Input, Restart, Sink, Target};
use cursorx_core::{Error, Result};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ArrowSchemaConverter, encode_arrow_schema};
use parquet::errors::ParquetError;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::schema::types::SchemaDescPtr;

use super::chunk::{Purpose, RowGroup, has_flat_fields};
use crate::Format;
use crate::blocks::{BlockSize, BlockWriter, Gather};
use crate::output::Output;
use crate::recognise::PARQUET_MAGIC;
use crate::stored::head::HEAD;
use crate::stored::index::Piece;
use crate::stored::{Layout, StoredFile, Writer, written_fields};

/// Sixteen pages: enough rows to pay for a dictionary, and for an entry in the footer.
const ROW_GROUP: BlockSize = BlockSize { rows: 16 * BlockSize::BATCH.rows, bytes: 32 << 20 };

struct Footer {
    path: PathBuf,
    schema: SchemaDescPtr,
    arrow_schema: String,
    groups: Vec<RowGroupMetaData>,
}

impl Footer {
    fn new(path: &Path, fields: &Schema) -> Result<Self> {
        let schema = ArrowSchemaConverter::new().convert(fields).map_err(|problem| Error::bad_file(path, problem))?;
        Ok(Self {
            path: path.into(),
            schema: Arc::new(schema),
            arrow_schema: encode_arrow_schema(fields),
            groups: Vec::new(),
        })
    }

    /// Lists a row group whose chunks were written at `offsets`.
    fn add(&mut self, group: &RowGroup, offsets: &[u64]) -> Result<()> {
        let place = |leaf: &ColumnChunkMetaData, offset: i64| {
            let moved = leaf.clone().into_builder().set_data_page_offset(leaf.data_page_offset() + offset);
            moved.set_dictionary_page_offset(leaf.dictionary_page_offset().map(|start| start + offset)).build()
        };
        let leaves = group
            .chunks
            .iter()
            .zip(offsets)
            .flat_map(|(chunk, &offset)| chunk.leaves.iter().map(move |leaf| place(leaf, offset as i64)));
        let listed = leaves.collect::<Result<Vec<_>, ParquetError>>().and_then(|leaves| {
            RowGroupMetaData::builder(self.schema.clone())
                .set_num_rows(group.page_rows.iter().sum::<usize>() as i64)
                .set_total_byte_size(leaves.iter().map(ColumnChunkMetaData::uncompressed_size).sum())
                .set_column_metadata(leaves)
                .build()
        });
        self.groups.push(listed.map_err(|problem| Error::bad_file(&self.path, problem))?);
        Ok(())
    }

    fn into_bytes(self) -> Result<Vec<u8>> {
        let rows = self.groups.iter().map(RowGroupMetaData::num_rows).sum();
        let created_by = format!("cursorx version {}", env!("CARGO_PKG_VERSION"));
        let pairs = vec![KeyValue::new(ARROW_SCHEMA_META_KEY.into(), self.arrow_schema)];
        let file = FileMetaData::new(1, rows, Some(created_by), Some(pairs), self.schema, None);
        let (metadata, mut bytes) = (ParquetMetaData::new(file, self.groups), Vec::new());
        ParquetMetaDataWriter::new(&mut bytes, &metadata)
            .finish()
            .map_err(|problem| Error::bad_file(&self.path, problem))?;
        Ok(bytes)
    }
}

pub(crate) struct ParquetTarget(pub PathBuf);

impl Target for ParquetTarget {
    fn open(&self, input: &Input<'_>) -> Result<Box<dyn Sink<Output = ()>>> {
        let fields = written_fields(&input.shape.fields);
        let (footer, mut output) = (Footer::new(&self.0, &fields)?, Output::create(input.context, &self.0)?);
        output.write(PARQUET_MAGIC)?;
        let writer = ParquetWriter { output, position: PARQUET_MAGIC.len() as u64, footer };
        Ok(Box::new(Gather::new(input.context, &fields, ROW_GROUP, writer)))
    }

    fn restart(&self) -> Restart {
        if Output::is_direct(&self.0) { Restart::Impossible } else { Restart::FromTheTop }
    }
}

struct ParquetWriter {
    output: Output,
    position: u64,
    footer: Footer,
}

impl BlockWriter for ParquetWriter {
    type Encoded = RowGroup;

    fn encode(batches: Vec<RecordBatch>) -> Result<RowGroup> {
        RowGroup::encode(&batches, Purpose::Exchange)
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
        self.output.write(&self.footer.into_bytes()?)?;
        self.output.commit()
    }
}

pub(crate) struct CtxWriter {
    writer: Writer,
    footer: Footer,
}

impl Layout for CtxWriter {
    const FORMAT: Format = Format::Ctx;

    fn block_size(fields: &Schema) -> BlockSize {
        if has_flat_fields(fields) { ROW_GROUP } else { BlockSize::BATCH }
    }

    fn new(mut writer: Writer, old: Option<&StoredFile>) -> Result<Self> {
        let mut footer = Footer::new(writer.path(), &writer.shape.fields)?;
        if let Some(old) = old {
            let (bytes, options) =
                (old.read(old.manifest.footer)?, ParquetMetaDataOptions::new().with_schema(footer.schema.clone()));
            let metadata = ParquetMetaDataReader::decode_metadata_with_options(
                &bytes[..bytes.len().saturating_sub(FOOTER_SIZE)],
                Some(&options),
            );
            footer.groups =
                metadata.map_err(|problem| Error::bad_file(writer.path(), problem))?.into_builder().take_row_groups();
        } else {
            writer.write(&[PARQUET_MAGIC, &[0; HEAD.end - PARQUET_MAGIC.len()]].concat())?;
        }
        Ok(Self { writer, footer })
    }
}

impl BlockWriter for CtxWriter {
    type Encoded = RowGroup;

    fn encode(batches: Vec<RecordBatch>) -> Result<RowGroup> {
        RowGroup::encode(&batches, Purpose::Scans)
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
        self.writer.commit(blocks_end, &self.footer.into_bytes()?)
    }
}
