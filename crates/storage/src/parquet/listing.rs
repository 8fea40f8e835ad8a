//! The footer of a Parquet file that is being written.
//!
//! A row group's metadata takes seven times as much memory as its Thrift encoding does, and a large file has tens of
//! thousands. So the `parquet` crate encodes a footer for each one alone, and their entries are spliced together.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::datatypes::Schema;
use cursorx_core::engine::Purpose;
use cursorx_core::{Context, Error, Result};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ArrowSchemaConverter, encode_arrow_schema};
use parquet::errors::ParquetError;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::schema::types::SchemaDescPtr;

use super::annotations::annotated;
use super::bits::put_varint;
use super::chunk::RowGroup;
use crate::output::Backlog;
use crate::recognise::PARQUET_MAGIC;
use crate::stored::StoredFile;

/// How much larger a footer is when it is decoded, its bytes included.
const DECODED_GROWTH: usize = 8;

pub(super) struct Footer {
    context: Context,
    path: PathBuf,
    schema: SchemaDescPtr,
    file: FileMetaData,
    /// The encoded footer around its row count and row groups.
    before: Vec<u8>,
    after: Vec<u8>,
    rows: usize,
    groups: usize,
    entries: Backlog,
}

impl Footer {
    pub fn new(context: &Context, path: &Path, fields: &Schema) -> Result<Self> {
        let schema = ArrowSchemaConverter::new().convert(fields).map_err(|problem| Error::bad_file(path, problem))?;
        let (schema, created_by) =
            (Arc::new(annotated(&schema, fields)), format!("cursorx version {}", env!("CARGO_PKG_VERSION")));
        let pairs = vec![KeyValue::new(ARROW_SCHEMA_META_KEY.into(), encode_arrow_schema(fields))];
        let file = FileMetaData::new(1, 0, Some(created_by), Some(pairs), schema.clone(), None);
        let (context, [before, after], entries) = (context.clone(), Default::default(), Backlog::new(context));
        Ok(Self { context, path: path.into(), schema, file, before, after, rows: 0, groups: 0, entries })
    }

    /// Lists the row groups of an `old` ctx.
    pub fn inherit(&mut self, old: &StoredFile) -> Result<()> {
        let purpose = Purpose::needed("the footer of the file that is appended to");
        let _held = self.context.reserve(old.manifest.footer.len as usize * DECODED_GROWTH, purpose)?;
        let old = old.read(old.manifest.footer)?;
        let options = ParquetMetaDataOptions::new().with_schema(self.schema.clone());
        let old = ParquetMetaDataReader::decode_metadata_with_options(
            &old[..old.len().saturating_sub(FOOTER_SIZE)],
            Some(&options),
        );
        let groups = old.map_err(|problem| Error::bad_file(&self.path, problem))?.into_builder().take_row_groups();
        groups.into_iter().try_for_each(|group| self.list(group.num_rows() as usize, group.columns().to_vec()))
    }

    /// Lists a row group whose chunks were written at `offsets`.
    pub fn add(&mut self, group: &RowGroup, offsets: &[u64]) -> Result<()> {
        let place = |leaf: &ColumnChunkMetaData, offset: i64| {
            let moved = leaf.clone().into_builder().set_data_page_offset(leaf.data_page_offset() + offset);
            moved.set_dictionary_page_offset(leaf.dictionary_page_offset().map(|start| start + offset)).build()
        };
        let leaves = group
            .chunks
            .iter()
            .zip(offsets)
            .flat_map(|(chunk, &offset)| chunk.leaves.iter().map(move |leaf| place(leaf, offset as i64)));
        let leaves =
            leaves.collect::<Result<_, ParquetError>>().map_err(|problem| Error::bad_file(&self.path, problem))?;
        self.list(group.page_rows.iter().sum(), leaves)
    }

    fn list(&mut self, rows: usize, leaves: Vec<ColumnChunkMetaData>) -> Result<()> {
        let group = RowGroupMetaData::builder(self.schema.clone())
            .set_num_rows(rows as i64)
            .set_total_byte_size(leaves.iter().map(ColumnChunkMetaData::uncompressed_size).sum())
            .set_column_metadata(leaves);
        let group = group.build().map_err(|problem| Error::bad_file(&self.path, problem))?;
        let alone = self.encode(vec![group])?;
        if self.groups == 0 {
            // A footer without rows differs first in its row count.
            let empty = self.encode(Vec::new())?;
            let start = empty.iter().zip(&alone).take_while(|(empty, alone)| empty == alone).count();
            (self.before, self.after) =
                (empty[..start].to_vec(), empty.get(start + counts(0, 0).len()..).unwrap_or_default().to_vec());
        }
        let entry = alone
            .strip_prefix(&[&self.before[..], &counts(rows, 1)].concat()[..])
            .and_then(|rest| rest.strip_suffix(&self.after[..]));
        self.entries.append(entry.ok_or_else(|| Error::bad_file(&self.path, "a row group cannot be listed"))?)?;
        (self.rows, self.groups) = (self.rows + rows, self.groups + 1);
        Ok(())
    }

    /// The Thrift part of a footer with these `groups`.
    fn encode(&self, groups: Vec<RowGroupMetaData>) -> Result<Vec<u8>> {
        let (metadata, mut bytes) = (ParquetMetaData::new(self.file.clone(), groups), Vec::new());
        ParquetMetaDataWriter::new(&mut bytes, &metadata)
            .finish()
            .map_err(|problem| Error::bad_file(&self.path, problem))?;
        bytes.truncate(bytes.len() - FOOTER_SIZE);
        Ok(bytes)
    }

    /// All its bytes.
    pub fn finish(self) -> Result<Backlog> {
        let (start, mut end) = match self.groups {
            0 => (Vec::new(), self.encode(Vec::new())?),
            groups => ([self.before, counts(self.rows, groups)].concat(), self.after),
        };
        state_type_defined_orders(&mut end, self.schema.num_columns());
        let mut whole = Backlog::new(&self.context);
        whole.append(&start)?;
        self.entries.replay(|entries| whole.append(entries))?;
        whole.append(&end)?;
        let len = u32::try_from(whole.len()).map_err(|_| Error::bad_file(&self.path, "its footer would pass 4 GiB"))?;
        whole.append(&[&len.to_le_bytes()[..], PARQUET_MAGIC].concat())?;
        Ok(whole)
    }
}

/// The `parquet` crate says that floats are in IEEE 754's total order, and readers that predate it then ignore their bounds.
///
/// An encoded footer ends with the order of each of its `leaves`: a union, whose first byte tells which it is.
fn state_type_defined_orders(footer: &mut [u8], leaves: usize) {
    const TYPE_DEFINED: [u8; 3] = [0x1C, 0, 0];
    const TOTAL: [u8; 3] = [0x2C, 0, 0];
    let Some((_stop, fields)) = footer.split_last_mut() else { return };
    let orders = fields.as_rchunks_mut().1.iter_mut().rev().take(leaves);
    orders.filter(|order| **order == TOTAL).for_each(|order| *order = TYPE_DEFINED);
}

/// In Thrift's compact protocol: the value of the field `num_rows`, and the next field's header, a list of structs.
fn counts(rows: usize, groups: usize) -> Vec<u8> {
    const NEXT_IS_LIST: u8 = 0x19;
    const STRUCTS: u8 = 0x0C;
    const LONG: usize = 15;
    let mut bytes = Vec::new();
    put_varint(&mut bytes, 2 * rows);
    bytes.extend([NEXT_IS_LIST, (groups.min(LONG) as u8) << 4 | STRUCTS]);
    if groups >= LONG {
        put_varint(&mut bytes, groups);
    }
    bytes
}

#[cfg(test)]
mod tests {
    use arrow::array::{Int64Array, RecordBatch};

    use super::super::chunk::Purpose;
    use super::*;

    #[test]
    fn the_parquet_crate_reads_a_spliced_footer_of_any_length() {
        let rows = |count| {
            RecordBatch::try_from_iter_with_nullable([(
                "n",
                Arc::new(Int64Array::from_iter_values(0..count)) as _,
                true,
            )])
            .unwrap()
        };
        for groups in [0, 1, 14, 15, 200] {
            let mut footer =
                Footer::new(&Context::builder().build().unwrap(), "t".as_ref(), rows(0).schema_ref()).unwrap();
            for count in 1..=groups {
                footer
                    .add(
                        &RowGroup::encode(&[rows(count)], Purpose::Exchange(crate::Compression::Snappy)).unwrap(),
                        &[4],
                    )
                    .unwrap();
            }
            let whole = footer.finish().unwrap();
            let read = ParquetMetaDataReader::new()
                .parse_and_finish(&bytes::Bytes::from(whole.read(0..whole.len()).unwrap()))
                .unwrap();
            assert!(read.row_groups().iter().map(RowGroupMetaData::num_rows).eq(1..=groups));
            assert_eq!(read.file_metadata().num_rows(), groups * (groups + 1) / 2);
        }
    }
}
